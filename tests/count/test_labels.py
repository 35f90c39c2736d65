"""Label containers and dtypes."""

import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import termweight as tw

from support.datasets import CHI2_BINARY, X_BINARY, Y_BINARY

STRING_LABELS = np.array(["ham", "spam"])[Y_BINARY].tolist()
SHUFFLED_INDEX = [3, 1, 4, 0, 7, 5, 2, 6]


@pytest.mark.parametrize(
    "y",
    [
        Y_BINARY.tolist(),
        tuple(STRING_LABELS),
        Y_BINARY.astype(bool),
        Y_BINARY.astype(float),
        Y_BINARY.astype(object),
        2 * Y_BINARY - 1,
        Y_BINARY[:, None],
        [[label] for label in STRING_LABELS],
        sparse.csr_matrix(Y_BINARY[:, None]),
        np.array(STRING_LABELS, dtype="S"),
        pd.Series(STRING_LABELS, index=SHUFFLED_INDEX),
        pd.Series(STRING_LABELS, dtype="string"),
        pd.Series(pd.Categorical(STRING_LABELS, categories=["spam", "unused", "ham"])),
        pd.Series(Y_BINARY, dtype="Int64"),
        pd.Series(Y_BINARY.astype(bool), dtype="boolean"),
        pd.DataFrame({"label": STRING_LABELS}),
        pl.Series(STRING_LABELS),
        pl.Series(STRING_LABELS, dtype=pl.Categorical),
        pl.Series(Y_BINARY),
        pl.DataFrame({"label": STRING_LABELS}),
        pa.array(STRING_LABELS).dictionary_encode(),
        pa.chunked_array([STRING_LABELS[:3], STRING_LABELS[3:]]).dictionary_encode(),
        pa.table({"label": STRING_LABELS}),
    ],
)
def test_labels_in_any_container_give_same_scores(y):
    selector = tw.TermWeightSelector("chi2").fit(X_BINARY, y)
    assert_allclose(selector.scores_, CHI2_BINARY)
    assert len(selector.classes_) == 2


Color = enum.Enum("Color", {"RED": "r", "GREEN": "g"}, type=str)


@pytest.mark.parametrize(
    "labels",
    [(Color.GREEN, Color.RED), (2**63, 2**63 + 1), (-1, 2**63 + 1), ("a", "a\0")],
)
def test_labels_without_lossless_native_dtype_stay_distinct(labels):
    y = [labels[i] for i in Y_BINARY]
    incremental = tw.TermWeightSelector("chi2").partial_fit(X_BINARY[:4], y[:4])
    for selector in (
        tw.TermWeightSelector("chi2").fit(X_BINARY, y),
        incremental.partial_fit(X_BINARY[4:], y[4:]),
    ):
        assert selector.classes_.tolist() == list(labels)
        assert_allclose(selector.scores_, CHI2_BINARY)


def test_labels_occurring_once_in_long_vector_are_counted():
    y = np.array(["b", "d"] * 2000)
    y[[1, 1003, 3999]] = "a", "c", "e"
    counts = tw.count_terms(np.ones((4000, 1)), y)
    assert_array_equal(counts.classes, list("abcde"))
    assert_array_equal(counts.pos, [1, 2000, 1, 1997, 1])


LABEL_PAIRS = [
    np.array([2**63, 2**63 + 1], np.uint64),
    np.array([1, 2**63], np.uint64),
    np.array([1, 2**64 - 1], np.uint64),
    np.array(["2020-01-01", "2020-01-01T00:00:00.000000001"], "M8[ns]"),
    np.array(["2020-01-01", "2021-01-01"], "M8[s]"),
    np.array([1, 2], "m8[ns]"),
]


@pytest.mark.parametrize("classes", LABEL_PAIRS, ids=str)
@pytest.mark.parametrize(
    "container", [np.array, list, pd.Series, lambda y: pd.Series(y).tolist(), pa.array]
)
def test_labels_of_uint64_and_temporal_dtypes_are_preserved(classes, container):
    y = classes[Y_BINARY]
    incremental = tw.TermWeightSelector("chi2")
    for rows in slice(4), slice(4, 8):
        incremental.partial_fit(
            X_BINARY[rows], container(y[rows]), classes=container(classes)
        )
    for selector in (
        tw.TermWeightSelector("chi2").fit(X_BINARY, container(y)),
        incremental,
    ):
        assert selector.classes_.dtype.kind != "f"
        assert list(selector.classes_) == list(classes)
        assert_allclose(selector.scores_, CHI2_BINARY)
    expected = tw.accuracy(X_BINARY, Y_BINARY, pos_label=1)
    for label in classes[1], pd.Series(classes).tolist()[1]:
        assert_array_equal(
            tw.accuracy(X_BINARY, container(y), pos_label=label), expected
        )
    with pytest.raises(ValueError, match="not in classes"):
        tw.TermWeightSelector().partial_fit(X_BINARY, y, classes=container(classes[:1]))


@pytest.mark.parametrize("dtype", ["<U30", ">U30"])
@pytest.mark.parametrize("has_collisions", [False, True])
def test_count_terms_wide_string_labels_match_numpy_unique(
    monkeypatch, dtype, has_collisions
):
    if has_collisions:  # With a base of 1, anagrams have equal hashes.
        monkeypatch.setattr("termweight._count.labels.HASH_BASE", 1)
    labels = ["listen", "silent", "", "a\0b", "a", "\U0001f600", "环境", "z" * 30]
    y = np.random.default_rng(0).choice(labels, 200).astype(dtype)[::2]
    expected_classes, expected_index = np.unique(y, return_inverse=True)
    counts = tw.count_terms(np.eye(len(y)), y)
    assert counts.classes.tolist() == expected_classes.tolist()
    assert_array_equal(counts.tp.toarray().argmax(axis=0), expected_index)
