"""Test `compact_pipeline` against the original models."""

import numpy as np
import pytest
from inference.helpers import assert_predictions_close, build_topic_model
from sklearn.base import clone
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from termweight import TermWeightVectorizer, compact_pipeline

import common
from support import composite_models, linear_models
from support.datasets import TEXTS, TOPICS


@pytest.mark.parametrize(
    ("name", "meta_estimator", "target"), linear_models.LINEAR_MODEL_CASES
)
def test_compact_pipeline_linear_model_matches_original(name, meta_estimator, target):
    model = linear_models.fit_model(name, meta_estimator, target)
    assert_predictions_close(compact_pipeline(model), model)


@pytest.mark.parametrize("name", composite_models.NAMES)
def test_compact_pipeline_composite_model_matches_original_or_raises(name):
    model, X = composite_models.fit_model(name)
    if name in composite_models.OF_FRAME or "function" in name:
        with pytest.raises(ValueError, match="text alone"):
            compact_pipeline(model)
    else:
        assert_predictions_close(compact_pipeline(model), model, X)


def test_compact_pipeline_compact_input_raises_naming_original():
    with pytest.raises(ValueError, match="on the original model"):
        compact_pipeline(build_topic_model())


@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize("name", ["svm", "logistic", "multinomial", "bernoulli"])
def test_compact_pipeline_on_sst5_preserves_accuracy(name):
    texts, y, train, test = common.load_corpus("sst5")
    model = linear_models.make_tfidf_pipeline(linear_models.CLASSIFIERS[name]())
    model.set_params(termweightvectorizer__k=2000).fit(texts[train], y[train])
    compact = compact_pipeline(model)
    assert compact.score(texts[test], model.predict(texts[test])) >= 0.99
    expected_accuracy = model.score(texts[test], y[test])
    assert abs(compact.score(texts[test], y[test]) - expected_accuracy) <= 0.002


def test_compact_pipeline_declared_class_without_samples_matches_original():
    vectorizer = TermWeightVectorizer(k=2).fit(TEXTS, TOPICS)
    with np.errstate(divide="ignore"):
        classifier = MultinomialNB().partial_fit(
            vectorizer.transform(TEXTS), TOPICS, classes=["art", "news", "sport"]
        )
    model = make_pipeline(vectorizer, classifier)
    assert_predictions_close(clone(compact_pipeline(model)), model, TEXTS)
