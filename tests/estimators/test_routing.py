"""Metadata routing gives each estimator the ``sample_weight`` of a direct call."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

import termweight as tw

from support.datasets import LONG_TEXTS, LONG_Y, make_count_matrix

X_COUNTS, Y_COUNTS = make_count_matrix()
CASES = [
    (tw.TermWeightVectorizer(k=9), LONG_TEXTS, LONG_Y),
    (tw.TermWeightSelector(k=9), X_COUNTS, Y_COUNTS),
    (tw.TermWeightTransformer(), X_COUNTS, Y_COUNTS),
    (tw.TermWeightSelectorCV(param_grid={"k": [5, 9]}, cv=2), X_COUNTS, Y_COUNTS),
]


@pytest.fixture(autouse=True)
def enable_routing():
    with config_context(enable_metadata_routing=True):
        yield


def get_total_weight(estimator):
    return getattr(estimator, "best_selector_", estimator).counts_.n


@pytest.mark.parametrize(("estimator", "X", "y"), CASES)
def test_routing_without_request_passes_sample_weight(estimator, X, y):
    weight = np.where(y == 1, 9, 1)
    model = make_pipeline(clone(estimator), MultinomialNB())
    assert get_total_weight(model.fit(X, y, sample_weight=weight)[0]) == weight.sum()


@pytest.mark.parametrize(("estimator", "X", "y"), CASES)
def test_routing_with_false_request_omits_sample_weight(estimator, X, y):
    estimator = clone(estimator).set_fit_request(sample_weight=False)
    make_pipeline(estimator, MultinomialNB()).fit(
        X, y, sample_weight=np.full(len(y), 2)
    )
    assert get_total_weight(estimator) == len(y)


@pytest.mark.parametrize(("estimator", "X", "y"), CASES[:3])
def test_routing_without_auto_requests_requires_explicit_request(estimator, X, y):
    classifier = MultinomialNB().set_fit_request(sample_weight=True)
    model = make_pipeline(clone(estimator), classifier)
    with (
        config_context(enable_metadata_auto_requests=False),
        pytest.raises(UnsetMetadataPassedError, match=type(estimator).__name__),
    ):
        model.fit(X, y, sample_weight=np.ones(len(y)))


@pytest.mark.parametrize("cls", [tw.TermWeightVectorizer, tw.TermWeightSelector])
def test_routing_to_partial_fit_requests_sample_weight_by_default(cls):
    assert get_routing_for_object(cls()).consumes("partial_fit", ["sample_weight"])
    assert hasattr(cls(), "set_partial_fit_request")


def test_selector_cv_routing_without_requests_matches_grid_search():
    rows = np.arange(len(Y_COUNTS))
    metadata = {"sample_weight": 1 + rows % 5, "groups": rows % 7}
    pipeline = make_pipeline(tw.TermWeightSelector(), MultinomialNB())
    expected = GridSearchCV(
        pipeline, {"termweightselector__k": [5, 9]}, cv=GroupKFold(3)
    )
    actual = tw.TermWeightSelectorCV(MultinomialNB(), {"k": [5, 9]}, cv=GroupKFold(3))
    for search in expected, actual:
        search.fit(X_COUNTS, Y_COUNTS, **metadata)
    key = "mean_test_score"
    assert_allclose(actual.cv_results_[key], expected.cv_results_[key])
