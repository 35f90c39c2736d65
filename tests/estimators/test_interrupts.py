"""A `KeyboardInterrupt` at any line leaves the old state or the new one."""

import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import joblib
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.callback import FitCallback

import termweight as tw
from termweight._count import accumulator

from support.datasets import (
    TEXTS,
    TOPICS,
    X_BINARY,
    X_MULTICLASS,
    Y_BINARY,
    Y_MULTICLASS,
)

PACKAGE_DIRECTORY = Path(tw.__file__).parent
#: Only code in these files can modify an estimator.
TRACED_PREFIXES = str(PACKAGE_DIRECTORY / "_estimators"), accumulator.__file__
DATAFRAME = pd.DataFrame(X_BINARY).add_prefix("w")
CHINESE = ["我喜欢这部电影", "这部电影很糟糕"] * 2


def run_with_interrupt(function, arguments, line_index):
    """Interrupt a call at distinct line `line_index`, and return whether it did."""
    visited_lines = set()

    def trace_line(frame, event, argument):
        if event == "line":
            visited_lines.add((frame.f_code, frame.f_lineno))
            if len(visited_lines) > line_index:
                raise KeyboardInterrupt
        return trace_line

    def trace_call(frame, event, argument):
        is_traced = frame.f_code.co_filename.startswith(TRACED_PREFIXES)
        return trace_line if is_traced else None

    previous_trace = sys.gettrace()
    with suppress(KeyboardInterrupt):
        sys.settrace(trace_call)
        try:
            function(*arguments)
        finally:
            sys.settrace(previous_trace)
    return len(visited_lines) > line_index


def assert_atomic(create_estimator, method, arguments):
    old_hash = joblib.hash(create_estimator())
    new_hash = joblib.hash(getattr(create_estimator(), method)(*arguments))
    assert old_hash != new_hash
    for line_index in count():
        estimator = create_estimator()
        if not run_with_interrupt(getattr(estimator, method), arguments, line_index):
            break
        assert joblib.hash(estimator) in (old_hash, new_hash), line_index
    assert line_index > 10


@pytest.mark.parametrize(
    ("estimator", "previous_chunks", "chunk", "buffer_size"),
    [
        (tw.TermWeightSelector(k=2), [], (DATAFRAME, Y_BINARY), 10**6),
        (
            tw.TermWeightSelector(k=2),
            [(X_BINARY, Y_BINARY)] * 2,
            (X_BINARY, Y_BINARY + 1),
            10**6,
        ),
        (
            tw.TermWeightSelector(k=2),
            [(X_BINARY, Y_BINARY)],
            (X_BINARY, Y_BINARY + 1),
            0,
        ),
        (tw.TermWeightVectorizer(k=2), [(TEXTS, TOPICS)], (CHINESE, TOPICS), 0),
    ],
    ids=["first chunk", "buffered chunk", "flushed chunk", "new analyzer"],
)
def test_partial_fit_interrupted_at_any_line_is_atomic(
    estimator, previous_chunks, chunk, buffer_size, monkeypatch
):
    def create_estimator():
        result = clone(estimator)
        for X, y in previous_chunks:
            result.partial_fit(X, y)
        return result

    monkeypatch.setattr(accumulator, "MAX_UNFLUSHED_SIZE", buffer_size)
    assert_atomic(create_estimator, "partial_fit", chunk)


@pytest.mark.parametrize(
    ("estimator", "method", "old_data", "new_data"),
    [
        (
            tw.TermWeightSelector(k=2),
            "fit",
            (DATAFRAME, Y_BINARY),
            (X_MULTICLASS, Y_MULTICLASS),
        ),
        (
            tw.TermWeightSelector(k=2),
            "fit_counts",
            (X_MULTICLASS, Y_MULTICLASS),
            (tw.count_terms(DATAFRAME, Y_BINARY),),
        ),
        (
            tw.TermWeightTransformer(),
            "fit",
            (DATAFRAME, Y_BINARY),
            (X_MULTICLASS, Y_MULTICLASS),
        ),
        (tw.TermWeightVectorizer(k=2), "fit", (TEXTS, TOPICS), (CHINESE, [0, 1] * 2)),
        (
            tw.TermWeightVectorizer(k=2).set_callbacks(FitCallback()),
            "fit",
            (TEXTS, TOPICS),
            (TEXTS, [0, 1] * 2),
        ),
    ],
)
def test_fit_interrupted_at_any_line_is_atomic(estimator, method, old_data, new_data):
    assert_atomic(lambda: clone(estimator).fit(*old_data), method, new_data)


def test_chunk_flush_interrupted_at_any_line_counts_each_chunk_once():
    for line_index in count():
        selector = (
            tw.TermWeightSelector()
            .partial_fit(X_BINARY, Y_BINARY)
            .partial_fit(X_BINARY, Y_BINARY)
        )
        if not run_with_interrupt(getattr, (selector, "scores_"), line_index):
            break
        assert selector.counts_.n == 2 * len(X_BINARY)


@pytest.mark.parametrize(
    "estimator",
    [
        tw.TermWeightSelector(k=2),
        tw.TermWeightSelectorCV(param_grid={"k": [2]}, cv=2),
        tw.TermWeightTransformer(),
    ],
)
def test_fit_with_invalid_column_names_changes_nothing(estimator):
    estimator = clone(estimator).fit(DATAFRAME, Y_BINARY)
    expected_hash = joblib.hash(estimator)
    with pytest.raises(TypeError, match="string names"):
        estimator.fit(pd.DataFrame(X_MULTICLASS, columns=["a", 1, 2, 3]), Y_MULTICLASS)
    assert joblib.hash(estimator) == expected_hash
