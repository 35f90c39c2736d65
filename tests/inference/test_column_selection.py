"""A compact model of several text columns takes any table."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import termweight as tw

from support.composite_models import FRAME, LABELS

COLUMNS = FRAME[["channel", "body", "subject"]].to_dict("list")


def fit_pipeline(X, subject="subject", body=("body",)):
    columns = ColumnTransformer(
        [
            ("subject", CountVectorizer(), subject),
            ("body", tw.TermWeightVectorizer(k=30), list(body)),
            ("again", CountVectorizer(analyzer="char_wb"), subject),
        ]
    )
    model = make_pipeline(columns, TfidfTransformer(), LinearSVC(dual=False))
    return model.fit(X, LABELS)


def compact_and_reload(model):
    buffer = io.BytesIO()
    tw.compact_pipeline(model).save(buffer)
    return tw.CompactClassifier.load(buffer.getvalue())


@pytest.fixture(scope="module")
def pipeline():
    return fit_pipeline(FRAME)


@pytest.fixture(scope="module")
def compact(pipeline):
    return compact_and_reload(pipeline)


def to_iterator_columns(columns):
    return {name: iter(values) for name, values in columns.items()}


@pytest.mark.parametrize(
    "make_table", [dict, to_iterator_columns, pd.DataFrame, pl.DataFrame, pa.table]
)
def test_compact_text_columns_by_name_match_pipeline(pipeline, compact, make_table):
    actual = compact.decision_function(make_table(COLUMNS))
    assert_allclose(actual, pipeline.decision_function(FRAME), atol=0.02)


@pytest.mark.parametrize("make_table", [np.asarray, np.ndarray.tolist, pd.DataFrame])
def test_compact_text_columns_by_index_match_pipeline(make_table):
    X = FRAME.to_numpy()
    model = fit_pipeline(X, subject=0, body=[1])
    actual = compact_and_reload(model).decision_function(make_table(X))
    assert_allclose(actual, model.decision_function(X), atol=0.02)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (["one text"], "columns of a table"),
        ({"body": ["text"]}, r"missing the columns \['subject'\]"),
        (pl.DataFrame({"body": ["text"]}), r"missing the columns \['subject'\]"),
        ({"body": ["a"], "subject": ["a", "b"]}, "different numbers of documents"),
        ({"body": "text", "subject": "text"}, "iterable of documents"),
        ({"body": [None], "subject": ["text"]}, "row 0"),
    ],
)
def test_compact_text_columns_invalid_table_raises(compact, X, message):
    with pytest.raises(ValueError, match=message):
        compact.predict(X)


def test_reports_on_compact_text_columns_name_each_column(pipeline, compact):
    row = {name: values[5] for name, values in COLUMNS.items()}
    expected = tw.explain(pipeline, FRAME.iloc[[5]])
    for document in row, {name: [value] for name, value in row.items()}:
        actual = tw.explain(compact, document)
        assert actual.label == expected.label
        assert set(actual.to_dict()["step"]) == set(expected.to_dict()["step"])
    steps = set(tw.top_terms(compact, "all").to_dict()["step"])
    assert steps == {"subject: word", "subject: char_wb", "body: word"}
    assert_array_equal(
        tw.prune_pipeline(pipeline).predict(FRAME), pipeline.predict(FRAME)
    )
