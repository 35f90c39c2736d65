"""Property-based tests of every metric, strategy and container type.

For more examples: pytest tests/test_properties.py --hypothesis-profile long
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import termweight as tw

from support.datasets import (
    METRICS,
    STRATEGIES,
    get_storage_arrays,
    make_noncanonical_csr,
)
from support.reference import Reference

pytestmark = pytest.mark.filterwarnings(
    "ignore:X has no zeros", "ignore:No features were"
)

CONTAINER_FACTORIES = [
    make_noncanonical_csr,
    sparse.csc_array,
    sparse.coo_matrix,
    pd.DataFrame,
    lambda X: X.astype(np.float32),
    lambda X: sparse.csr_array(X.astype(np.uint8)),
]
INCREMENTAL_STRATEGIES = [strategy for strategy in STRATEGIES if strategy != "coverage"]


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray | None
    metric: str
    strategy: str

    def make_selector(self, k="all"):
        return tw.TermWeightSelector(self.metric, k=k, strategy=self.strategy)

    def fit_selector(self, k="all"):
        return self.make_selector(k).fit(self.X, self.y, self.sample_weight)

    def select_rows(self, rows):
        return replace(
            self, X=self.X[rows], y=self.y[rows], sample_weight=self.sample_weight[rows]
        )


def generate_arrays(shape, values):
    """Return a Hypothesis strategy for arrays with elements sampled from `values`."""
    dtype = np.array(values).dtype
    return arrays(dtype, shape, elements=st.sampled_from(values), fill=st.nothing())


@st.composite
def generate_cases(draw, strategies=STRATEGIES, allow_fractional_weights=True):
    n_documents = draw(st.integers(2, 14))
    n_terms = draw(st.integers(1, 12))
    metric = draw(st.sampled_from(METRICS))
    X = draw(generate_arrays((n_documents, n_terms), [0, 0, 0, 1, 1, 2, 7]))

    binary_targets = generate_arrays(n_documents, [0, 1])
    multiclass_targets = generate_arrays(n_documents, [0, 1, 2, 3, 4])
    multilabel_targets = generate_arrays((n_documents, 3), [0, 1])
    y = draw(binary_targets | multiclass_targets | multilabel_targets)

    weights = generate_arrays(n_documents, [1])
    weights |= generate_arrays(n_documents, [1, 0, 2, 5])
    if allow_fractional_weights and metric != "fisher_exact":
        weights |= generate_arrays(n_documents, [0.1, 0.2, 0.3, 0, 1.7])
    sample_weight = draw(weights)
    assume(len(np.unique(y[sample_weight > 0], axis=0)) > 1)

    strategy = draw(st.sampled_from(strategies))
    return Case(X, y, sample_weight, metric, strategy)


def assert_same_selection(actual, expected):
    assert_array_equal(actual.scores_, expected.scores_)
    assert_array_equal(actual.get_ranking(), expected.get_ranking())


@given(generate_cases(), st.integers(0, 13))
def test_selector_with_any_k_has_finite_scores_and_ranking_prefix(case, k):
    selector = case.fit_selector(k)
    full_ranking = case.fit_selector().get_ranking()
    assert np.isfinite(selector.scores_).all()
    if selector.pvalues_ is not None:
        assert ((selector.pvalues_ >= 0) & (selector.pvalues_ <= 1)).all()
    assert sorted(full_ranking) == list(range(case.X.shape[1]))
    assert_array_equal(selector.get_ranking(), full_ranking[:k])
    X_selected = selector.transform(sparse.csr_array(case.X))
    assert_array_equal(X_selected.toarray(), case.X[:, np.sort(full_ranking[:k])])


@given(generate_cases(["top_k", "max", "weighted"]))
def test_selector_scores_on_random_input_match_reference(case):
    nonzero_case = case.select_rows(case.sample_weight > 0)
    y = nonzero_case.y
    if y.ndim == 2:
        y = y[:, y.std(axis=0) > 0]
    reference = Reference(nonzero_case.X, y, nonzero_case.sample_weight.tolist())
    aggregate = "auto" if case.strategy == "top_k" else case.strategy
    class_scores = reference.per_class(case.metric)
    expected = reference.aggregated(case.metric, class_scores, aggregate)
    assert_allclose(case.fit_selector().scores_, expected, rtol=1e-9, atol=1e-9)


@given(generate_cases(), st.data())
def test_selection_is_invariant_to_row_permutation(case, data):
    permutation = data.draw(st.permutations(range(len(case.X))))
    permuted_case = case.select_rows(list(permutation))
    assert_same_selection(permuted_case.fit_selector(), case.fit_selector())


@given(generate_cases(), st.permutations("abcde"), st.permutations(range(3)))
def test_selection_is_invariant_to_class_renaming(case, class_names, column_order):
    y = np.array(class_names)[case.y] if case.y.ndim == 1 else case.y[:, column_order]
    assert_same_selection(replace(case, y=y).fit_selector(), case.fit_selector())


@given(generate_cases(), st.sampled_from(CONTAINER_FACTORIES))
def test_selection_is_invariant_to_container_and_preserves_input(case, make_container):
    X = make_container(case.X)
    assert_same_selection(replace(case, X=X).fit_selector(), case.fit_selector())
    actual_arrays = get_storage_arrays(X)
    expected_arrays = get_storage_arrays(make_container(case.X))
    for actual, expected in zip(actual_arrays, expected_arrays, strict=True):
        assert_array_equal(actual, expected)


@given(generate_cases(allow_fractional_weights=False))
def test_selection_with_integer_weights_matches_repeated_rows(case):
    repeated_rows = np.repeat(np.arange(len(case.X)), case.sample_weight)
    repeated_case = replace(case.select_rows(repeated_rows), sample_weight=None)
    assert_same_selection(repeated_case.fit_selector(), case.fit_selector())


@given(generate_cases(INCREMENTAL_STRATEGIES), st.data())
def test_partial_fit_and_summed_counts_on_any_partition_match_fit(case, data):
    chunk_indices = data.draw(generate_arrays(len(case.X), [0, 1, 2, 3]))
    chunks = [case.select_rows(chunk_indices == i) for i in range(4)]
    selector = case.make_selector()
    for chunk in chunks:
        selector.partial_fit(chunk.X, chunk.y, sample_weight=chunk.sample_weight)
    counts = sum(
        tw.count_terms(chunk.X, chunk.y, sample_weight=chunk.sample_weight)
        for chunk in chunks
    )
    assert_same_selection(selector, case.fit_selector())
    assert_same_selection(selector.fit_counts(counts), case.fit_selector())
