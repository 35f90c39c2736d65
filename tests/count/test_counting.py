"""`count_terms` on in-memory input."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import termweight as tw

from common import make_zipf_counts
from support.datasets import X_BINARY, make_count_matrix, make_noncanonical_csr


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize(
    "weights", [None, np.arange(60) % 3 + 1, np.linspace(0.1, 2, 60)]
)
def test_count_terms_noncanonical_csr_matches_dense_products(multilabel, weights):
    X, y = make_count_matrix(multilabel=multilabel)
    counts = tw.count_terms(make_noncanonical_csr(X), y, sample_weight=weights)
    weights = np.ones(60) if weights is None else weights
    Y = (y if multilabel else np.eye(4)[y]).T * weights
    assert_allclose(counts.tp.toarray(), Y @ (X > 0))
    assert_allclose(counts.tf.toarray(), Y @ X)
    assert_allclose(counts.df, weights @ (X > 0))
    assert_allclose(counts.pos, Y.sum(axis=1))
    assert_allclose(counts.n, weights.sum())


def test_count_terms_zero_weight_class_is_excluded():
    counts = tw.count_terms(X_BINARY, list("aaaabbbc"), sample_weight=[1] * 7 + [0])
    assert_array_equal(counts.classes, ["a", "b"])


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("has_duplicates", [False, True])
def test_count_terms_any_n_jobs_gives_equal_counts(multilabel, has_duplicates):
    X, y = make_zipf_counts(210_000, 5000, 3)  # Large enough for four blocks.
    if has_duplicates:  # Duplicate entries disable the dense counting path.
        X = sparse.csr_array((X.data, X.indices // 2, X.indptr))
    Y = np.eye(3)[y]
    weights = np.random.default_rng(0).random(len(y))
    with joblib.parallel_config(prefer="processes"):
        serial, two_threads, three_threads = (
            tw.count_terms(
                X, Y if multilabel else y, sample_weight=weights, n_jobs=n_jobs
            )
            for n_jobs in (1, 2, 3)
        )
    assert serial == two_threads == three_threads
    assert_allclose(two_threads.tf.toarray(), (Y.T * weights) @ X)
    assert_allclose(two_threads.df, weights @ (X > 0))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
@pytest.mark.parametrize("repeated_fraction", [0, 0.05, 0.5])
def test_count_terms_integer_matrix_equals_float_matrix(dtype, repeated_fraction):
    """Cover the fast path for integer matrices with few entries above 1."""
    rng = np.random.default_rng(0)
    X = (rng.random((300, 200)) < 0.05).astype(dtype)
    is_repeated = (X > 0) & (rng.random(X.shape) < repeated_fraction)
    X[is_repeated] = rng.integers(2, 256, is_repeated.sum())
    y = np.arange(300) % 20
    counts = tw.count_terms(X, y)
    assert counts == tw.count_terms(X.astype(float), y)
    assert_array_equal(counts.tf.toarray(), np.eye(20)[y].T @ X)
