"""Test the score functions that the decorators create."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import SelectKBest

import termweight as tw

from support.datasets import (
    METRICS,
    X_BINARY,
    Y_BINARY,
    compute_scores,
    lift,
    make_count_matrix,
)
from support.reference import Reference


@pytest.mark.parametrize("name", METRICS)
def test_score_function_built_in_is_picklable_documented_and_sklearn_compatible(name):
    score_func = getattr(tw, name)
    assert pickle.loads(pickle.dumps(score_func)) is score_func
    assert pickle.loads(pickle.dumps(score_func.per_class)) is score_func.per_class
    for parameter in inspect.signature(score_func).parameters:
        assert f"\n{parameter} : " in score_func.__doc__
    selector = SelectKBest(score_func, k=2).fit(X_BINARY, Y_BINARY)
    assert_array_equal(selector.scores_, compute_scores(name, X_BINARY, Y_BINARY))


def test_score_function_signature_includes_formula_parameters():
    assert str(inspect.signature(tw.bns)) == (
        "(X, y=None, *, sample_weight=None, aggregate='auto', pos_label=None, "
        "clip=0.0005)"
    )


def test_score_function_custom_formula_matches_reference():
    X, y = make_count_matrix()
    reference = Reference(X, y)
    class_scores = np.divide(reference.tp, np.add(reference.fp, 2))
    assert_allclose(lift.per_class(X, y, prior=2), class_scores)
    assert_allclose(lift(X, y, prior=2), class_scores.max(axis=0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tw.metric(aggregate="mean"), "Unknown aggregate"),
        (lambda: tw.metric("sum"), "decorates a function"),
        (lambda: tw.bns(X_BINARY, Y_BINARY, aggregate="sum"), "Unknown aggregate"),
        (
            lambda: tw.bns(X_BINARY, Y_BINARY, clp=0.1),
            "no parameter 'clp'. It takes clip",
        ),
        (
            lambda: tw.bns(X_BINARY, Y_BINARY, pos_label="1"),
            "not a class of y. Use one of 0, 1",
        ),
        (
            lambda: tw.bns(tw.count_terms(X_BINARY, Y_BINARY), Y_BINARY),
            "already contains the labels",
        ),
        (
            lambda: tw.bns.per_class(X_BINARY, Y_BINARY, pos_label=1),
            "Omit pos_label",
        ),
        (
            lambda: tw.ichi(tw.TermWeightSelector().fit(X_BINARY, Y_BINARY).counts_),
            "count_terms",
        ),
    ],
)
def test_score_function_invalid_arguments_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call()
