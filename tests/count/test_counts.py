"""`TermCounts`: addition, immutability and pickling."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import termweight as tw

from support.datasets import X_BINARY, Y_BINARY, compute_scores


def test_term_counts_sum_with_different_classes_aligns_by_label():
    y = np.array(["ham", "spammy"])[Y_BINARY]
    first = tw.count_terms(X_BINARY[:4], y[:4])
    second = tw.count_terms(X_BINARY[4:], ["ham"] * 4)
    empty = tw.count_terms(X_BINARY[:0], [])
    assert first + second == second + first == tw.count_terms(X_BINARY, y)
    assert sum([empty, first, empty, second]) == first + second
    assert first != second


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X_BINARY[:, :5], Y_BINARY, "numbers of columns differ"),
        (X_BINARY, Y_BINARY.astype(str), "str labels to counts with numeric"),
        (X_BINARY, X_BINARY[:, :2], "multilabel y of 2 columns"),
    ],
)
def test_term_counts_sum_with_incompatible_schema_raises(X, y, message):
    with pytest.raises(ValueError, match=message):
        tw.count_terms(X_BINARY, Y_BINARY) + tw.count_terms(X, y)


def test_term_counts_original_and_unpickled_are_immutable():
    counts = tw.count_terms(X_BINARY, Y_BINARY)
    for instance in counts, pickle.loads(pickle.dumps(counts)):
        with pytest.raises(AttributeError):
            instance.n_terms = 3
        with pytest.raises(ValueError, match="read-only"):
            instance.pos[0] = 0
        instance.tp.data[:] = 0
        assert instance == tw.count_terms(X_BINARY, Y_BINARY)


def test_term_counts_pickle_of_wide_sparse_matrix_is_small():
    counts = tw.count_terms(sparse.eye(100, 2**22), np.arange(100))
    assert len(pickle.dumps(counts)) < 10_000


@pytest.mark.parametrize("large_weight", [2**24, 2**31, 2**45])
def test_term_counts_large_integer_weights_stay_exact(large_weight):
    counts = tw.count_terms(
        [[1], [1], [0]], [0, 0, 1], sample_weight=[large_weight, 1, large_weight]
    )
    assert (counts + counts).tp[0, 0] == 2 * large_weight + 2
    assert tw.accuracy(counts, pos_label=0) == large_weight + 1
    assert_allclose(compute_scores("chi2", counts), 2 * large_weight + 1, rtol=1e-14)


@pytest.mark.parametrize("n_classes", [255, 256, 257, 65535, 65536, 65537])
def test_term_counts_classes_at_dtype_limits_stay_distinct(n_classes):
    X = sparse.identity(n_classes, format="csr")
    y = np.arange(n_classes)[::-1]
    counts = tw.count_terms(X[:100], y[:100]) + tw.count_terms(X[100:], y[100:])
    assert (counts.tp != X[::-1]).nnz == 0
    selector = tw.TermWeightSelector("chi2", k=3).fit(X, y)
    assert_allclose(selector.scores_, n_classes)
    assert_array_equal(
        selector.get_ranking(), [n_classes - 1, n_classes - 2, n_classes - 3]
    )


def test_term_counts_saved_state_has_pinned_keys_and_cell_order():
    counts = tw.count_terms([[0, 0, 3], [0, 0, 1], [0, 0, 0]], ["b", "b", "a"])
    state = counts.__getstate__()["state"]
    assert list(state) == [
        "n_terms",
        "multilabel",
        "classes",
        "feature_names",
        "label_names",
        "class_sizes",
        "cells",
        "n_rows",
        "terms",
        "analysis",
        "unweighted",
    ]
    # term, class_index, tp, tf and xlogx.
    assert_allclose(state["cells"], [[2], [1], [2], [4], [3 * np.log(3)]])
