"""Test the p-values of the metrics that are tests of independence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import feature_selection

import termweight as tw

from support.datasets import X_BINARY, Y_BINARY, make_count_matrix


@pytest.mark.parametrize(
    "name", ["chi2", "log_likelihood", "fisher_exact", "count_chi2"]
)
def test_pvalues_any_aggregate_equal_auto_pvalues(name):
    X, y = make_count_matrix()
    score_func = getattr(tw, name)
    for aggregate in "max", "weighted":
        assert_array_equal(
            score_func(X, y, aggregate=aggregate)[1], score_func(X, y)[1]
        )


@pytest.mark.parametrize(
    ("name", "multilabel"), [("chi2", False), ("chi2", True), ("log_likelihood", True)]
)
def test_pvalues_max_over_classes_are_bonferroni_corrected(name, multilabel):
    X, y = make_count_matrix(multilabel=multilabel)
    scores, pvalues = getattr(tw, name)(X, y)
    assert_allclose(pvalues, (4 * stats.chi2.sf(scores, 1)).clip(max=1))
    scores, pvalues = getattr(tw, name)(X, y, pos_label=2)
    assert_allclose(pvalues, stats.chi2.sf(scores, 1))


@pytest.mark.parametrize(
    "selector_class",
    [
        feature_selection.SelectFpr,
        feature_selection.SelectFdr,
        feature_selection.SelectFwe,
    ],
)
@pytest.mark.parametrize(
    "name", ["chi2", "log_likelihood", "fisher_exact", "count_chi2"]
)
def test_pvalues_in_sklearn_selector_select_significant_term(selector_class, name):
    X = np.tile(X_BINARY[:, [0, 2, 3, 4]], (10, 1))
    y = np.tile(Y_BINARY, 10)
    assert_array_equal(
        selector_class(getattr(tw, name)).fit(X, y).get_support(indices=True), [0]
    )
