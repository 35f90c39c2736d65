"""Test the selection order of the round-robin strategy."""

import numpy as np
import pytest

import termweight as tw

from support.datasets import (
    METRICS,
    X_MULTICLASS,
    Y_MULTICLASS,
    make_count_matrix,
    parse_columns,
)
from support.reference import Reference


def compute_ranking(X, y, *args, **params):
    return tw.TermWeightSelector(*args, **params).fit(X, y).get_ranking().tolist()


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("name", sorted(set(METRICS) - {"document_frequency"}))
def test_round_robin_each_metric_matches_reference(name, multilabel):
    X, y = make_count_matrix(
        len(name), rows=40, terms=150, classes=5, multilabel=multilabel
    )
    selector = tw.TermWeightSelector(name, k=1).fit(X, y)
    class_scores = getattr(tw, name).per_class(X, y)
    expected = Reference(X, y).round_robin(class_scores, selector.scores_)
    for k in 1, 7, 30, 150:
        assert selector.set_params(k=k).get_ranking().tolist() == expected[:k]


def test_round_robin_overlapping_rankings_match_reference():
    X, _ = make_count_matrix(rows=40, terms=900)
    Y = np.repeat(np.arange(40)[:, None] < 20, 30, axis=1) * 1
    Y[np.arange(20), np.arange(20)] = 0
    expected = Reference(X, Y).round_robin(tw.bns.per_class(X, Y), tw.bns(X, Y))
    assert compute_ranking(X, Y, "bns", k=90) == expected[:90]


def test_round_robin_small_class_gets_term_that_max_strategy_omits():
    by_max = compute_ranking(X_MULTICLASS, Y_MULTICLASS, "chi2", k=3, strategy="max")
    by_round_robin = compute_ranking(X_MULTICLASS, Y_MULTICLASS, "chi2", k=3)
    assert sorted(by_max) == [0, 1, 2]
    assert sorted(by_round_robin) == [1, 2, 3]


@pytest.mark.parametrize(
    ("n_classes", "params"), [(2, {}), (4, {"pos_label": 1}), (4, {"score_func": "df"})]
)
def test_round_robin_single_ranking_equals_top_k(n_classes, params):
    X, y = make_count_matrix(classes=n_classes)
    expected = compute_ranking(X, y, k=15, strategy="top_k", **params)
    assert compute_ranking(X, y, k=15, **params) == expected


@pytest.mark.parametrize("name", METRICS)
def test_round_robin_permuted_labels_give_same_order(name):
    X = parse_columns("001011", "001001", "010001", "110111")
    y = np.array([0, 0, 1, 1, 2, 2])
    for k in range(1, 5):
        assert compute_ranking(X, y, name, k=k) == compute_ranking(X, 2 - y, name, k=k)


@pytest.mark.parametrize("n_rows", [70, 300, 2000])
def test_significance_filter_each_corpus_size_matches_reference(n_rows):
    X, y = make_count_matrix(rows=n_rows, terms=50, rate=1)
    y[:3] = 7, 8, 8
    scores, _ = tw.chi2(X, y)
    expected = Reference(X, y).round_robin(tw.chi2.per_class(X, y), scores)
    assert compute_ranking(X, y, "chi2") == expected


@pytest.mark.parametrize("strategy", ["round_robin", "coverage"])
def test_significance_filter_singleton_class_selects_no_terms(strategy):
    X, y = make_count_matrix(rows=600, terms=200)
    # Document 0 has a misspelled label, and 9 terms that no other document has.
    y[0] = 99
    X = np.hstack([X, np.eye(600, 9, dtype=int)[:, [0] * 9]])
    assert max(compute_ranking(X, y, k=20, strategy=strategy)) < 200
