"""Test strategy="coverage". Its invariances are tested in test_properties.py."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import termweight as tw
from termweight._selection import coverage

from support.datasets import make_count_matrix, parse_columns
from support.reference import Reference


def fit_coverage_selector(X, y, *args, **params):
    return tw.TermWeightSelector(*args, strategy="coverage", **params).fit(X, y)


@pytest.mark.parametrize("redundant_column", ["1111110000", "1111100000"])
def test_coverage_redundant_term_ranks_below_weaker_complementary_term(
    redundant_column,
):
    zeros = "0" * 10
    X = parse_columns(
        redundant_column + zeros, "1111110000" + zeros, "0000001111" + zeros
    )
    y = np.repeat([0, 1], 10)
    assert_array_equal(tw.TermWeightSelector(k=2).fit(X, y).get_ranking(), [1, 0])
    assert_array_equal(fit_coverage_selector(X, y, k=2).get_ranking(), [1, 2])
    assert_array_equal(
        fit_coverage_selector(X, y, k=2, pos_label=0).get_ranking(), [1, 2]
    )
    assert_array_equal(
        fit_coverage_selector(X, np.eye(2)[y], k=2).get_ranking(), [1, 2]
    )


def test_coverage_duplicate_columns_rank_below_other_candidates():
    X, y = make_count_matrix(rows=200, terms=30)
    n_candidates = len(set().union(*Reference(X, y).candidates()))
    order = fit_coverage_selector(np.hstack([X, X]), y, k=n_candidates).get_ranking()
    assert len(set(order % 30)) == n_candidates > 10


@pytest.mark.parametrize(
    ("name", "options", "total_weight", "pool_size"),
    [
        ("information_gain", {"classes": 2}, None, 10_000),
        ("chi2", {"classes": 3}, None, 8),
        ("information_gain", {"multilabel": True}, None, 10_000),
        ("count_chi2", {"classes": 3}, None, 10_000),
        ("count_chi2", {"multilabel": True}, None, 10_000),
        ("accuracy_ratio", {"classes": 2}, None, 2),
        ("f1", {"classes": 2}, None, 4),
        ("f1", {"classes": 3}, None, 6),
        ("cmfs", {"classes": 3}, 200, 10_000),
        ("chi2", {"classes": 3}, 1, 10_000),
    ],
)
def test_coverage_each_target_and_pool_size_matches_reference(
    name, options, total_weight, pool_size, monkeypatch
):
    monkeypatch.setattr(coverage, "INITIAL_POOL_SIZE", pool_size)
    X, y = make_count_matrix(1, rows=90, terms=60, rate=15, **options)
    weights = None
    if total_weight is not None:
        weights = total_weight * np.random.default_rng(0).dirichlet([9] * 90)
    selector = tw.TermWeightSelector(name, k="all", strategy="coverage")
    selector.fit(X, y, sample_weight=weights)
    class_scores = getattr(tw, name).per_class(X, y, sample_weight=weights)
    reference = Reference(X, y, weights)
    expected = reference.coverage(name, class_scores, selector.scores_, pool_size)
    assert selector.get_ranking().tolist() == expected


@pytest.mark.parametrize("pool_size", [2, 4, 7])
def test_coverage_pool_of_duplicates_grows_and_matches_reference(
    pool_size, monkeypatch
):
    monkeypatch.setattr(coverage, "INITIAL_POOL_SIZE", pool_size)
    X, y = make_count_matrix(1, rows=60, terms=24, classes=2, rate=8)
    X = np.repeat(X, 5, axis=1)
    selector = fit_coverage_selector(X, y, "f1", k="all")
    expected = Reference(X, y).coverage(
        "f1", tw.f1.per_class(X, y), selector.scores_, pool_size
    )
    assert selector.get_ranking().tolist() == expected


def test_coverage_smaller_k_with_growing_pool_gives_prefix(monkeypatch):
    monkeypatch.setattr(coverage, "INITIAL_POOL_SIZE", 16)
    X, y = make_count_matrix(rows=300, terms=400)
    full_ranking = fit_coverage_selector(X, y, k="all").get_ranking()
    assert sorted(full_ranking) == list(range(400))
    for k in 3, 17, 70, 250:
        assert_array_equal(
            fit_coverage_selector(X, y, k=k).get_ranking(), full_ranking[:k]
        )


def test_coverage_without_refit_accepts_smaller_k_and_rejects_larger_k():
    X, y = make_count_matrix()
    selector = fit_coverage_selector(X, y, k=10)
    assert selector.set_params(k=4).transform(X).shape == (60, 4)
    with pytest.raises(ValueError, match="fit again with k=11"):
        selector.set_params(k=11).transform(X)


def test_coverage_large_sparse_input_is_not_densified():
    X = sparse.identity(100_000, format="csr")  # 80 GB if dense
    y = np.arange(100_000) % 2
    assert fit_coverage_selector(X, y, k=20).get_support().sum() == 20
