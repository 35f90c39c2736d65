"""Reading documents from containers and files, and rejecting invalid input."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from termweight import TermWeightVectorizer

from support.datasets import LONG_TEXTS, LONG_Y, TEXTS, TOPICS

pytestmark = pytest.mark.filterwarnings(
    "ignore:X has no zeros", "ignore:The parameter", "ignore:Your stop_words"
)


@pytest.mark.parametrize(
    "make_container",
    [
        iter,
        tuple,
        np.array,
        lambda texts: np.array(texts)[:, None],
        lambda texts: pd.Series(texts, index=[3, 1, 0, 2]),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pd.DataFrame({"text": texts}),
        pl.Series,
        lambda texts: pl.DataFrame({"text": texts}),
        pa.array,
        lambda texts: pa.chunked_array([texts[:1], texts[1:]]).dictionary_encode(),
        lambda texts: pa.chunked_array([texts[:1], texts[1:]]),
        lambda texts: pa.table({"text": texts}),
        lambda texts: [text.encode() for text in texts],
        lambda texts: io.StringIO("\r\n".join(texts)),
    ],
)
def test_reader_supported_containers_give_same_matrix(make_container):
    expected = [[1, 0], [1, 0], [0, 1], [0, 1]]
    vectorizer = TermWeightVectorizer(k=2)
    X = vectorizer.fit_transform(make_container(TEXTS), TOPICS)
    assert_array_equal(X.toarray(), expected)
    assert_array_equal(vectorizer.transform(make_container(TEXTS)).toarray(), expected)


def test_reader_filenames_follow_encoding_options(assert_matches_pipeline, tmp_path):
    paths = [tmp_path / f"{i}.txt" for i in range(120)]
    for path, text in zip(paths, LONG_TEXTS, strict=True):
        path.write_text(text, encoding="latin-1")
    for params in {"encoding": "latin-1", "k": 9}, {"decode_error": "replace"}:
        assert_matches_pipeline(paths, LONG_Y, paths, input="filename", **params)
    with pytest.raises(UnicodeDecodeError):
        TermWeightVectorizer(input="filename").fit(paths, LONG_Y)


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        *(
            ([*TEXTS[:2], non_text, TEXTS[3]], r"row 2 .*fillna")
            for non_text in (None, float("nan"), pd.NA, 7, np.float32(1))
        ),
        ([text.split() for text in TEXTS], "row 0 .*analyzer=list"),
        (pd.Series([*TEXTS[:3], None], dtype="string"), "row 3"),
        (pl.Series([*TEXTS[:3], None]), "row 3"),
        (pa.array([*TEXTS[:3], None]), "row 3"),
        (pa.array([*TEXTS[:3], None]).dictionary_encode(), "row 3"),
        (pa.chunked_array([TEXTS[:2], [TEXTS[2], None]]).dictionary_encode(), "row 3"),
        (pa.table({"text": pa.array([*TEXTS[:3], None]).dictionary_encode()}), "row 3"),
        ("text", r"one str.*\[text\]"),
        (b"text", "one bytes"),
        (None, "one NoneType"),
        (dict.fromkeys(TEXTS), "one dict"),
        (pd.DataFrame({"a": TEXTS, "b": TEXTS}), "ColumnTransformer"),
        (pl.DataFrame({"a": TEXTS, "b": TEXTS}), "ColumnTransformer"),
    ],
)
def test_reader_invalid_documents_raise_in_fit_and_transform(documents, message):
    with pytest.raises(ValueError, match=message):
        TermWeightVectorizer().fit(documents, TOPICS)
    with pytest.raises(ValueError, match=message):
        TermWeightVectorizer().fit(TEXTS, TOPICS).transform(documents)


@pytest.mark.parametrize("container_type", [pd.Series, pd.DataFrame])
def test_reader_missing_document_error_gives_position_and_index_label(container_type):
    texts = container_type(["goal", np.nan, "vote"], index=[7, 519, 3])
    with pytest.raises(ValueError, match="row 1 by position, with index label 519,"):
        TermWeightVectorizer(k="all").fit(texts)
