"""Test the contingency tables that are built from the counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import termweight as tw

from support.datasets import (
    METRICS,
    X_BINARY,
    Y_BINARY,
    compute_scores,
    make_count_matrix,
)


def test_zero_tables_frequent_terms_have_non_negative_counts():
    @tw.metric(aggregate="sum")
    def checked_tp(t):
        assert (np.minimum(np.minimum(t.fp, t.fn), t.tn) >= 0).all()
        return t.tp

    assert_array_equal(checked_tp(X_BINARY, Y_BINARY), X_BINARY.sum(axis=0))


def test_zero_tables_rounding_error_adds_no_tokens_to_empty_class():
    X = np.array([[0, 0.1, 0.5, 0], [0, 0, 0, 0]])
    y = [0, 1]
    assert_allclose(compute_scores("count_chi2", X, y), [0, 0.1, 0.5, 0])


def test_contingency_table_fractional_weights_give_exact_zero_counts():
    @tw.metric
    def encode_zero_counts(t):
        return 1 * (t.tp == 0) + 2 * (t.fp == 0) + 4 * (t.fn == 0) + 8 * (t.tn == 0)

    y = np.arange(3000) % 3
    X = np.column_stack([y == 0, y != 0, y >= 0, y != 1])
    weights = np.random.default_rng(0).random(3000)
    chunk_counts = [
        tw.count_terms(X[i::7], y[i::7], sample_weight=weights[i::7]) for i in range(7)
    ]
    assert_array_equal(
        encode_zero_counts.per_class(sum(chunk_counts))[0], [6, 9, 12, 4]
    )


@pytest.mark.parametrize("name", METRICS)
def test_scoring_table_constant_labels_are_excluded(name):
    X, Y = make_count_matrix(multilabel=True)
    Y_padded = np.column_stack([np.zeros(len(Y)), Y, np.ones(len(Y))])
    score_func = getattr(tw, name)
    for aggregate in "auto", "weighted":
        expected = score_func(X, Y, aggregate=aggregate)
        assert_array_equal(score_func(X, Y_padded, aggregate=aggregate), expected)
    assert not score_func.per_class(X, Y_padded)[[0, -1]].any()
    assert not compute_scores(name, X, Y_padded, pos_label=0).any()
