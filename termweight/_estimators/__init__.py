"""The scikit-learn estimators, which count, score and select terms."""
