"""Merging the classes and column names of two chunks."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import termweight as tw

from support.datasets import X_BINARY, Y_BINARY


def test_schema_merge_large_signed_and_unsigned_labels_stay_distinct():
    signed = np.full(8, 2**62 + 1)
    unsigned = np.full(8, 2**62, np.uint64)
    counts = tw.count_terms(X_BINARY, signed) + tw.count_terms(X_BINARY, unsigned)
    assert counts.classes.tolist() == [2**62, 2**62 + 1]
    assert_array_equal(counts.pos, [8, 8])


def test_schema_merge_negative_and_uint64_labels_stay_integers():
    counts = tw.count_terms(X_BINARY, np.full(8, -1))
    counts += tw.count_terms(X_BINARY, np.full(8, 2**63, np.uint64))
    assert list(map(repr, counts.classes)) == ["-1", str(2**63)]


def test_schema_merge_datetimes_aligns_units_and_rejects_integers():
    days = np.array(["2020-01-01", "2021-01-01"], "M8[D]")
    counts = tw.count_terms(X_BINARY, days[Y_BINARY].astype("M8[ns]"))
    assert_array_equal((counts + tw.count_terms(X_BINARY, days[[1] * 8])).pos, [4, 12])
    expected = tw.accuracy(X_BINARY, Y_BINARY, pos_label=1)
    assert_array_equal(
        tw.accuracy(counts, pos_label=datetime.date(2021, 1, 1)), expected
    )
    with pytest.raises(ValueError, match="numeric labels to counts with datetime64"):
        counts + tw.count_terms(X_BINARY, Y_BINARY)


@pytest.mark.parametrize("names", [list("abcdef"), range(6)])
@pytest.mark.parametrize("reversed_index", [0, 1])
def test_schema_merge_reordered_columns_raises(names, reversed_index):
    first = [pd.DataFrame(X_BINARY, columns=names)] * 2
    second = [
        frame.iloc[:, ::-1] if i == reversed_index else frame
        for i, frame in enumerate(first)
    ]
    with pytest.raises(ValueError, match="another order"):
        tw.count_terms(*first) + tw.count_terms(*second)
    with pytest.raises(ValueError, match="order"):
        tw.TermWeightSelector().partial_fit(*first).partial_fit(*second)
