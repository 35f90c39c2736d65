"""Replace termweight steps with fitted scikit-learn equivalents."""
