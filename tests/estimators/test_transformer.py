"""Test `TermWeightTransformer`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.feature_selection import chi2
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from termweight import TermWeightTransformer

from support.datasets import METRICS, X_BINARY, Y_BINARY, make_count_matrix
from support.reference import Reference


@pytest.mark.parametrize(("norm", "norm_order"), [("l2", 2), ("l1", 1), (None, None)])
@pytest.mark.parametrize(
    ("tf", "tf_function"),
    [
        ("log", lambda value: value if value < 1 else 1 + np.log(value)),
        ("raw", float),
        ("binary", np.sign),
    ],
)
def test_transformer_each_tf_and_norm_matches_formula(
    tf, tf_function, norm, norm_order
):
    X, y = make_count_matrix()
    X = X / 2
    reference = Reference(X, y)
    expected_weights = (
        reference.per_class("log_odds_ratio").max(axis=0).clip(0) * reference.seen
    )
    expected = np.vectorize(tf_function, otypes=[float])(X) * expected_weights
    if norm:
        expected /= np.linalg.norm(expected, norm_order, axis=1, keepdims=True).clip(
            1e-300
        )
    transformer = TermWeightTransformer(tf=tf, norm=norm)
    assert_allclose(
        transformer.fit_transform(sparse.csr_array(X), y).toarray(), expected
    )
    assert_allclose(transformer.weights_, expected_weights)


@pytest.mark.parametrize("metric_name", METRICS)
def test_transformer_each_metric_gives_valid_classifier_input(metric_name):
    transformer = TermWeightTransformer(metric_name)
    X_weighted = transformer.fit_transform(X_BINARY, Y_BINARY)
    assert sparse.issparse(X_weighted)
    assert transformer.weights_[4] == 0
    MultinomialNB().fit(X_weighted, Y_BINARY)
    LinearSVC().fit(X_weighted, Y_BINARY)


def test_transformer_document_of_unseen_terms_gives_zero_row():
    transformer = TermWeightTransformer().fit(X_BINARY, Y_BINARY)
    assert_array_equal(transformer.transform([[0, 0, 0, 0, 3, 0]]).toarray(), 0)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"tf": "sqrt"}, "Unknown tf"),
        ({"norm": "l3"}, "Unknown norm"),
        ({"score_func": chi2}, "generic f"),
    ],
)
def test_transformer_invalid_parameter_raises(params, message):
    with pytest.raises(ValueError, match=message):
        TermWeightTransformer(**params).fit(X_BINARY, Y_BINARY)


def test_transformer_normalized_uniform_weights_match_unweighted():
    X, y = make_count_matrix()
    scaled = TermWeightTransformer().fit(X, y, sample_weight=np.full(60, 1 / 60))
    assert_allclose(scaled.weights_, TermWeightTransformer().fit(X, y).weights_)


@pytest.mark.parametrize("container_type", [np.array, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize(
    "config", [{"transform_output": "pandas"}, {"sparse_interface": "sparray"}]
)
def test_transformer_sklearn_config_preserves_values(config, container_type):
    expected = TermWeightTransformer().fit_transform(X_BINARY, Y_BINARY).toarray()
    with config_context(**config):
        X_weighted = TermWeightTransformer().fit_transform(
            container_type(X_BINARY), Y_BINARY
        )
    assert_array_equal(X_weighted.toarray(), expected)
    assert isinstance(X_weighted, sparse.csr_array) or "transform_output" in config
