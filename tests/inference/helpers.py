"""Helpers for the tests of compact models."""

import io

import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from termweight import CompactClassifier, TermWeightVectorizer, compact_pipeline

from support.datasets import TEXTS, TOPICS
from support.linear_models import DOCUMENTS


def assert_predictions_close(compact, model, X=DOCUMENTS):
    assert hasattr(compact, "predict_proba") == hasattr(model, "predict_proba")
    assert_array_equal(compact.classes_, model.classes_)
    if hasattr(model, "predict_proba"):
        assert_allclose(compact.predict_proba(X), model.predict_proba(X), atol=0.03)
    if hasattr(model, "decision_function"):
        expected = model.decision_function(X)
        actual = compact.decision_function(X)
        assert_allclose(actual, expected, atol=0.02 * abs(expected).max())
    assert (compact.predict(X) == model.predict(X)).mean() > 0.975


def build_topic_model(labels=TOPICS, **options):
    model = make_pipeline(TermWeightVectorizer(k=2, **options), MultinomialNB())
    return compact_pipeline(model.fit(TEXTS, labels))


def fit_multilabel_frame_model(frame_type=pd.DataFrame):
    """Fit a pipeline on a multilabel y whose column names are not sorted."""
    y = {"sport": [1, 1, 0, 0], "news": [0, 0, 1, 1], "économie": [0, 0, 0, 1]}
    model = make_pipeline(TermWeightVectorizer(k="all"), RidgeClassifier())
    return model.fit(TEXTS, frame_type(y))


def reload_compact_model(model):
    """Compact `model`, save it and load it."""
    file = io.BytesIO()
    compact_pipeline(model).save(file)
    return CompactClassifier.load(file.getvalue())
