"""Test the top-k strategies, and the top-k step with which every strategy ends."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_selection import SelectKBest

import termweight as tw

from support.datasets import METRICS, STRATEGIES, X_BINARY, Y_BINARY, make_count_matrix
from support.reference import Reference


@pytest.mark.parametrize("k", [1, 10, 50, 200])
@pytest.mark.parametrize("name", ["bns", "chi2", "document_frequency"])
def test_top_k_each_k_matches_select_k_best(name, k):
    X, y = make_count_matrix(rows=300, terms=900)
    expected = SelectKBest(getattr(tw, name), k=k).fit(X, y).get_support(indices=True)
    selector = tw.TermWeightSelector(name, k=k, strategy="top_k").fit(X, y)
    assert sorted(selector.get_ranking().tolist()) == expected.tolist()


@pytest.mark.parametrize("strategy", ["max", "weighted"])
def test_top_k_aggregate_strategy_ranks_by_that_aggregate(strategy):
    X, y = make_count_matrix()
    selector = tw.TermWeightSelector(strategy=strategy).fit(X, y)
    assert_array_equal(selector.scores_, tw.information_gain(X, y, aggregate=strategy))
    assert selector.get_ranking().tolist() == Reference(X, y).by_score(selector.scores_)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", METRICS)
def test_strategy_unseen_term_ranks_last(name, strategy):
    for y in Y_BINARY, [1, 0, 0, 0, 0, 0, 0, 0], [2, 1, 1, 0, 0, 0, 0, 0]:
        selector = tw.TermWeightSelector(name, strategy=strategy).fit(X_BINARY, y)
        assert selector.get_ranking()[-1] == 4


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("min_df", "min_count"), [(5, 5), (0.1, 6), (61, 61)])
def test_strategy_large_k_excludes_terms_below_min_df(strategy, min_df, min_count):
    X, y = make_count_matrix()
    expected = np.flatnonzero((X > 0).sum(axis=0) >= min_count)
    for k in "all", 39:
        selector = tw.TermWeightSelector(k=k, min_df=min_df, strategy=strategy)
        selector.fit(X, y)
        assert_array_equal(selector.get_support(indices=True), expected)
        assert_array_equal(np.sort(selector.get_ranking()), expected)
