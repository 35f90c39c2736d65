"""Test the fast paths and the memory limits of the evaluator."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import termweight as tw

from support.datasets import METRICS, compute_scores, lift, make_count_matrix
from support.reference import ALL_CLASSES, SUMMED, Reference, compute_information


@pytest.mark.parametrize("aggregate", ["max", "sum"])
def test_evaluator_custom_metric_with_varying_zero_cells_matches_reference(aggregate):
    @tw.metric(aggregate=aggregate)
    def nonmonotonic_metric(t):
        tf_residual = t.tf - t.class_tf / t.total_tf * t.term_tf
        return np.cos(t.fn + 2 * t.tn + t.n_terms + t.n_classes) - tf_residual

    X, y = make_count_matrix(rows=80, terms=400, classes=6)
    reference = Reference(X, y)
    tf = np.array(reference.tf)
    tf_residual = tf - np.outer(tf.sum(axis=1), tf.sum(axis=0)) / tf.sum()
    fn = np.array(reference.fn)
    tn = np.array(reference.tn)
    class_scores = np.cos(fn + 2 * tn + 406) - tf_residual
    expected = reference.demote_unseen(getattr(class_scores, aggregate)(axis=0))
    assert_allclose(nonmonotonic_metric(X, y), expected, atol=1e-12)


@pytest.mark.parametrize("name", sorted(set(METRICS) - {"fisher_exact"}))
def test_evaluator_many_classes_with_fractional_weights_match_dense_scores(name):
    """Exercise the fast paths that do not score each zero cell separately."""
    X, y = make_count_matrix(rows=500, terms=400, classes=150, rate=30)
    y[250:] = 0
    X[:, 0] = y != 7
    X[:, 1] = 1
    weights = np.random.default_rng(0).uniform(0.5, 2, 500)
    class_scores = getattr(tw, name).per_class(X, y, sample_weight=weights)
    is_seen = X.any(axis=0)

    expected = class_scores.max(axis=0)
    actual = compute_scores(name, X, y, sample_weight=weights, aggregate="max")
    assert_allclose(actual[is_seen], expected[is_seen], rtol=1e-9, atol=1e-12)

    if name in SUMMED:
        expected = class_scores.sum(axis=0)
    if name in ALL_CLASSES:
        membership_weights = (np.unique(y)[:, None] == y) * weights
        n_present = (membership_weights @ (X > 0)).T
        n_absent = (membership_weights @ (X == 0)).T
        expected = np.array(
            [
                compute_information(name, list(present), list(absent))
                for present, absent in zip(n_present, n_absent, strict=True)
            ]
        )
    actual = compute_scores(name, X, y, sample_weight=weights)
    assert_allclose(actual[is_seen], expected[is_seen], rtol=1e-8, atol=1e-10)


def test_evaluator_branching_formula_is_detected_as_class_dependent():
    branching = tw.metric(lambda t: t.df if t.n_classes == 3 else t.tp / (t.fp + 1))
    X, y = make_count_matrix(rows=200)
    actual = tw.TermWeightSelector(branching, k=12).fit(X, y)
    expected = tw.TermWeightSelector(lift, k=12).fit(X, y)
    assert_array_equal(actual.get_ranking(), expected.get_ranking())


def test_evaluator_many_classes_allocates_no_dense_array():
    X = sparse.identity(5000, format="csr")
    y = np.arange(5000)
    tracemalloc.start()
    selector = tw.TermWeightSelector("chi2").fit(X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(selector.scores_, 5000)
    assert peak_bytes < 20e6


def test_per_class_above_size_limit_raises_memory_error():
    with pytest.raises(MemoryError, match=r"39\.1 GiB.*pos_label"):
        tw.chi2.per_class(sparse.eye(5000, 2**20, format="csr"), np.arange(5000))


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_per_class_above_address_space_limit_reports_size():
    program = """
import resource, numpy, scipy.sparse, termweight
n_pages = int(open("/proc/self/statm").read().split()[0])
limit = n_pages * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
termweight.chi2.per_class(scipy.sparse.eye(384, 2**20), numpy.arange(384))
"""
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True
    )
    assert "takes 3.0 GiB" in result.stderr.splitlines()[-1]
