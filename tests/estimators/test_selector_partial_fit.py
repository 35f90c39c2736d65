"""Test `TermWeightSelector.partial_fit` and `fit_counts`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import f_classif
from sklearn.utils import estimator_html_repr

import termweight as tw

from common import make_zipf_counts
from support.datasets import CHI2_BINARY, X_BINARY, Y_BINARY, make_count_matrix


def make_partially_fitted_selector():
    return tw.TermWeightSelector("chi2", k=2).partial_fit(X_BINARY[:4], Y_BINARY[:4])


def test_selector_partial_fit_single_class_chunk_is_accepted():
    selector = make_partially_fitted_selector()
    with pytest.raises(ValueError, match="one class"):
        selector.transform(X_BINARY)
    selector.partial_fit(X_BINARY[4:], Y_BINARY[4:])
    assert_allclose(selector.scores_, CHI2_BINARY)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X_BINARY[:, :5], Y_BINARY, "5 features"),
        (X_BINARY, Y_BINARY.astype(str), "same label type"),
        (X_BINARY, X_BINARY[:, :2], "same label type"),
        (-X_BINARY, Y_BINARY, "Negative"),
    ],
)
def test_selector_partial_fit_invalid_chunk_raises_and_preserves_counts(X, y, message):
    selector = make_partially_fitted_selector()
    with pytest.raises(ValueError, match=message):
        selector.partial_fit(X, y)
    selector.partial_fit(X_BINARY[4:], Y_BINARY[4:])
    assert_allclose(selector.scores_, CHI2_BINARY)


def test_selector_partial_fit_after_unpickling_continues():
    selector = make_partially_fitted_selector().partial_fit(
        X_BINARY[4:6], Y_BINARY[4:6]
    )
    selector = pickle.loads(pickle.dumps(selector))
    selector.partial_fit(X_BINARY[6:], Y_BINARY[6:])
    assert_allclose(selector.scores_, CHI2_BINARY)


def test_selector_partial_fit_continues_fit_and_fit_resets():
    selector = tw.TermWeightSelector("chi2").fit(X_BINARY[:6], Y_BINARY[:6])
    selector.partial_fit(X_BINARY[6:], Y_BINARY[6:])
    assert_allclose(selector.scores_, CHI2_BINARY)
    assert selector.fit(X_BINARY, Y_BINARY).counts_.n == 8


def test_selector_partial_fit_ignores_later_mutation_of_input():
    X = sparse.csr_matrix(X_BINARY[4:])
    y = Y_BINARY[4:].copy()
    weight = np.full(4, 0.5)
    selector = make_partially_fitted_selector()
    for _ in range(2):
        selector.partial_fit(X, y, sample_weight=weight)
    X.indices[:] = 0
    y[:] = 1
    weight[:] = 9
    assert_allclose(selector.scores_, CHI2_BINARY)


def test_selector_partial_fit_empty_or_zero_weight_chunk_has_no_effect():
    selector = tw.TermWeightSelector("chi2").partial_fit(X_BINARY[:0], [])
    selector.partial_fit(X_BINARY, list("aaaabbbb"))
    selector.partial_fit(X_BINARY, Y_BINARY, sample_weight=0)
    assert_allclose(selector.scores_, CHI2_BINARY)


def test_selector_partial_fit_after_transform_raises():
    selector = tw.TermWeightSelector(k=2).partial_fit(X_BINARY, Y_BINARY)
    selector.transform(X_BINARY)
    with pytest.raises(ValueError, match=r"two passes.*fit_counts"):
        selector.partial_fit(X_BINARY, Y_BINARY)
    assert selector.counts_.n == 8
    selector.fit_counts(selector.counts_).partial_fit(X_BINARY, Y_BINARY)
    assert selector.counts_.n == 16


def test_selector_inspection_between_chunks_has_no_effect():
    selector = make_partially_fitted_selector()
    assert not hasattr(selector, "scores_")
    assert not hasattr(selector, "pvalues_")
    estimator_html_repr(selector)
    selector.partial_fit(X_BINARY[4:6], Y_BINARY[4:6])
    estimator_html_repr(selector)
    selector.get_support()
    selector.get_ranking()
    tw.top_terms(selector)
    selector.partial_fit(X_BINARY[6:], Y_BINARY[6:])
    assert_allclose(selector.scores_, CHI2_BINARY)


def test_selector_partial_fit_unsupported_weights_raise_immediately():
    selector = tw.TermWeightSelector("fisher_exact")
    for _ in range(2):
        with pytest.raises(ValueError, match="integer"):
            selector.partial_fit(X_BINARY, Y_BINARY, sample_weight=np.full(8, 0.5))
        selector.partial_fit(X_BINARY, Y_BINARY)
    assert selector.counts_.n == 16


def test_selector_partial_fit_undeclared_class_raises():
    selector = tw.TermWeightSelector().partial_fit(
        X_BINARY, Y_BINARY, classes=[0, 1, 2]
    )
    assert_array_equal(selector.classes_, [0, 1])
    with pytest.raises(ValueError, match=r"not in classes: \[3\]"):
        selector.partial_fit(X_BINARY, Y_BINARY + 2)


def test_selector_partial_fit_after_switch_to_term_frequency_metric_raises():
    with pytest.raises(ValueError, match="score_func has changed"):
        make_partially_fitted_selector().set_params(score_func="ichi").partial_fit(
            X_BINARY, Y_BINARY
        )


def test_selector_partial_fit_many_chunks_give_exact_counts():
    X, y = make_zipf_counts(60_000, 2000, 5)
    selector = tw.TermWeightSelector("ichi")
    for start in range(0, 60_000, 1000):
        selector.partial_fit(X[start : start + 1000], y[start : start + 1000])
    assert_array_equal(selector.counts_.tf.toarray(), np.eye(5)[y].T @ X)


def test_selector_fit_counts_class_balanced_weights_preserve_ties():
    X, y = make_count_matrix(rows=200, terms=600)
    weight = 50 / np.bincount(y)[y]
    expected = tw.TermWeightSelector(k="all").fit(X, y, weight)
    chunk_counts = [
        tw.count_terms(X[i::9], y[i::9], sample_weight=weight[i::9]) for i in range(9)
    ]
    actual = tw.TermWeightSelector(k="all").fit_counts(sum(chunk_counts))
    assert_array_equal(actual.get_ranking(), expected.get_ranking())


@pytest.mark.parametrize(
    "params", [{"strategy": "coverage"}, {"score_func": f_classif}]
)
def test_selector_requiring_documents_hides_partial_fit_and_fit_counts(params):
    selector = tw.TermWeightSelector(**params)
    assert not hasattr(selector, "partial_fit")
    assert not hasattr(selector, "fit_counts")


def test_selector_fit_counts_matrix_input_raises():
    with pytest.raises(ValueError, match="count_terms"):
        tw.TermWeightSelector().fit_counts(X_BINARY)


def test_selector_partial_fit_normalized_weights_preserve_min_df():
    X, y = make_count_matrix(rows=300, terms=400)
    selector = tw.TermWeightSelector(k=390, min_df=2)
    for i in range(3):
        selector.partial_fit(X[i::3], y[i::3], sample_weight=1 / 300)
    assert_array_equal(selector.get_support(), (X > 0).sum(axis=0) >= 2)
