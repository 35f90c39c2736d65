"""Test `TermWeightVectorizer.partial_fit` against one `fit` in round robin."""

import pickle
from unittest import mock

import joblib
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import chi2
from sklearn.utils import estimator_html_repr

from termweight import TermWeightVectorizer, prune_pipeline, top_terms
from termweight._count import accumulator

from support.datasets import LONG_TEXTS, LONG_Y, METRICS, TEXTS, TOPICS

pytestmark = pytest.mark.filterwarnings("ignore:X has no zeros", "ignore:The parameter")


def assert_same_vectorizer(actual, expected, texts):
    assert actual.vocabulary_ == expected.vocabulary_
    assert (actual.transform(texts) != expected.transform(texts)).nnz == 0
    if expected.counts_ is None:
        assert actual.counts_ is None
        return
    actual_report = top_terms(actual, "all").to_dict()
    expected_report = top_terms(expected, "all").to_dict()
    for name in "score", "docs_in_class", "docs_elsewhere", "ratio":
        assert_allclose(actual_report.pop(name), expected_report.pop(name), atol=1e-9)
    assert actual_report == expected_report


WORDS = ["ab", "abc", "the", "é한", "b", "late", "x y", "", "!"]
#: Rows of (text, label, weight).
ROWS = st.tuples(
    st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join),
    st.integers(0, 3),
    st.sampled_from([0, 0.5, 1, 2]),
)
VECTORIZER_PARAMS = st.fixed_dictionaries(
    {"k": st.sampled_from([2, 5, 0.5, "all"]), "score_func": st.sampled_from(METRICS)},
    optional={
        "analyzer": st.sampled_from(["word", "char", "char_wb", str.split]),
        "ngram_range": st.sampled_from([(1, 2), (2, 3)]),
        "token_pattern": st.just(r"x y|\w+"),
        "stop_words": st.just(["the"]),
        "binary": st.booleans(),
        "min_df": st.sampled_from([2, 0.2]),
        "max_df": st.sampled_from([5, 0.6]),
    },
)


@pytest.mark.parametrize("target", ["classes", "weighted", "multilabel"])
@given(
    st.lists(st.lists(ROWS, max_size=5), min_size=1, max_size=6),
    VECTORIZER_PARAMS,
    st.data(),
)
def test_vectorizer_partial_fit_any_split_and_order_matches_fit(
    target, chunks, params, data
):
    def build_fit_arguments(rows):
        texts = [text for text, _, _ in rows]
        y = [label for _, label, _ in rows]
        weights = [weight for _, _, weight in rows]
        if target == "multilabel":
            y = np.array([[label % 2, label // 2, label == 1] for label in y]).reshape(
                -1, 3
            )
        return {
            "raw_documents": texts,
            "y": y,
            "sample_weight": weights if target == "weighted" else None,
        }

    fit_arguments = build_fit_arguments([row for chunk in chunks for row in chunk])
    actual = TermWeightVectorizer(**params)
    expected = TermWeightVectorizer(strategy="round_robin", **params)

    def fit_all_chunks():
        buffer_size = data.draw(st.sampled_from([0, 10**6]))
        with mock.patch.object(accumulator, "MAX_UNFLUSHED_SIZE", buffer_size):
            for chunk in data.draw(st.permutations(chunks)):
                actual.partial_fit(**build_fit_arguments(chunk))
        return actual.vocabulary_

    if params["score_func"] == "fisher_exact" and target == "weighted":
        return
    try:
        expected.fit(**fit_arguments)
    except ValueError:
        with pytest.raises(ValueError, match=r"vocabulary|_df|class|no documents"):
            fit_all_chunks()
        return
    fit_all_chunks()
    assert_same_vectorizer(actual, expected, fit_arguments["raw_documents"])


def make_partially_fitted_vectorizer(**params):
    return TermWeightVectorizer(**{"k": 2} | params).partial_fit(TEXTS[:2], TOPICS[:2])


def assert_final_vocabulary(vectorizer):
    """Add the second half of `TEXTS`, and check the result of all four."""
    vectorizer.partial_fit(TEXTS[2:], TOPICS[2:])
    assert vectorizer.vocabulary_ == {"goal": 0, "vote": 1}
    assert vectorizer.counts_.n == 4


def tokenize_or_raise(text):
    """Split `text` at whitespace, and raise ValueError on the word "bad"."""
    return [word if word != "bad" else int(word) for word in text.split()]


@pytest.mark.parametrize(
    ("texts", "y", "message"),
    [
        (["fine", None], ["news"] * 2, "row 1"),
        (["fine"], [7], "same label type"),
        (["fine"], ["news"] * 2, "inconsistent"),
        (["fine"], None, "y is None"),
        (["fine"], ["art"], "not in classes"),
        (["fine", "bad"], ["news"] * 2, "invalid literal"),
    ],
)
def test_vectorizer_partial_fit_invalid_chunk_raises_and_preserves_counts(
    texts, y, message
):
    vectorizer = make_partially_fitted_vectorizer(tokenizer=tokenize_or_raise)
    if y == ["art"]:
        vectorizer.partial_fit([], [], classes={"news", "sport"})
    with pytest.raises(ValueError, match=message):
        vectorizer.partial_fit(texts, y)
    assert_final_vocabulary(vectorizer)


def test_vectorizer_partial_fit_after_inspection_or_unpickling_continues():
    vectorizer = make_partially_fitted_vectorizer()
    assert not hasattr(vectorizer, "vocabulary_")
    estimator_html_repr(vectorizer)
    assert_final_vocabulary(pickle.loads(pickle.dumps(vectorizer)))
    assert_final_vocabulary(vectorizer)
    expected_hash = joblib.hash(vectorizer)
    top_terms(vectorizer)
    vectorizer.get_feature_names_out()
    assert joblib.hash(vectorizer) == expected_hash


def test_vectorizer_partial_fit_ignores_later_mutation_of_input():
    tokens = [text.split() for text in TEXTS]
    y = np.array(TOPICS)
    vectorizer = TermWeightVectorizer(k=2, analyzer=lambda words: words)
    vectorizer.partial_fit(tokens[:1], y[:1]).partial_fit(tokens[1:], y[1:])
    tokens[2].clear()
    tokens[3].clear()
    y[:] = "art"
    assert vectorizer.vocabulary_ == {"goal": 0, "vote": 1}


@pytest.mark.parametrize(
    ("vectorizer", "message"),
    [
        (TermWeightVectorizer().fit(TEXTS, TOPICS), "cannot follow fit"),
        (
            make_partially_fitted_vectorizer().set_params(lowercase=False),
            "options for text",
        ),
        (
            make_partially_fitted_vectorizer().set_params(score_func="ichi"),
            "score_func has changed",
        ),
        (TermWeightVectorizer(strategy="coverage"), "coverage.*partial_fit"),
        (TermWeightVectorizer(chi2), "generic score_func"),
    ],
)
def test_vectorizer_partial_fit_incompatible_state_or_params_raise(vectorizer, message):
    with pytest.raises(ValueError, match=message):
        vectorizer.partial_fit(TEXTS, TOPICS)


def test_vectorizer_partial_fit_after_transform_raises():
    vectorizer = make_partially_fitted_vectorizer().partial_fit(TEXTS, TOPICS)
    vectorizer.transform(TEXTS)
    with pytest.raises(ValueError, match="two passes"):
        vectorizer.partial_fit(TEXTS, TOPICS)
    assert vectorizer.fit(TEXTS, TOPICS).counts_.n == 4


def test_vectorizer_partial_fit_empty_chunk_applies_new_k():
    vectorizer = TermWeightVectorizer(k=5).partial_fit(LONG_TEXTS, LONG_Y)
    assert len(vectorizer.set_params(k=9).vocabulary_) == 5
    assert len(vectorizer.partial_fit([], []).vocabulary_) == 9


@pytest.mark.parametrize(
    ("valid_term", "invalid_document"),
    [
        ("a", ["a", None]),
        ("a", [7]),
        ("a", [b"a"]),
        ("a", [["a"]]),
        (7, ["a"]),
        (("a", "b"), [("a", None)]),
    ],
)
def test_vectorizer_partial_fit_unsortable_terms_raise_and_preserve_counts(
    valid_term, invalid_document
):
    vectorizer = TermWeightVectorizer(k="all", analyzer=list).partial_fit([[]], [0])
    vectorizer.partial_fit([[valid_term]], [0]).partial_fit([[valid_term]], [1])
    with pytest.raises(ValueError, match="one sortable type"):
        vectorizer.partial_fit([invalid_document], [1])
    loaded = pickle.loads(pickle.dumps(vectorizer))
    assert (loaded.vocabulary_, loaded.counts_.n) == ({valid_term: 0}, 3)


@pytest.mark.parametrize("analyzer", ["auto", "word", "char", "char_wb"])
@pytest.mark.parametrize("result", [None, b"bytes", ["list"]])
def test_vectorizer_partial_fit_invalid_preprocessor_result_preserves_counts(
    analyzer, result
):
    vectorizer = TermWeightVectorizer(
        analyzer=analyzer, preprocessor=lambda text: result if text == "bad" else text
    ).partial_fit(TEXTS, TOPICS)
    for texts in ["fine", "bad"], ["bad", "bad"]:
        with pytest.raises((ValueError, TypeError, AttributeError)):
            vectorizer.partial_fit(texts, ["news"] * 2)
    assert vectorizer.counts_.n == 4


@pytest.mark.parametrize("analyzer", ["auto", "char", "char_wb", str.split])
def test_vectorizer_partial_fit_valid_chunks_are_buffered(analyzer):
    vectorizer = TermWeightVectorizer(analyzer=analyzer).partial_fit(TEXTS, TOPICS)
    concatenate_spy = mock.Mock(wraps=accumulator.concatenate_chunks)
    with mock.patch.object(accumulator, "concatenate_chunks", concatenate_spy):
        for _ in range(5):
            vectorizer.partial_fit([*TEXTS, "\ud800\0 x"], [*TOPICS, "news"])
        assert vectorizer.counts_.n == 29
    assert concatenate_spy.call_count == 1


def test_vectorizer_partial_fit_without_labels_matches_count_vectorizer():
    vectorizer = TermWeightVectorizer(k="all", min_df=2)
    for text in LONG_TEXTS:
        vectorizer.partial_fit([text])
    assert (
        vectorizer.vocabulary_ == CountVectorizer(min_df=2).fit(LONG_TEXTS).vocabulary_
    )


def test_vectorizer_pruned_after_partial_fit_omits_unselected_terms(capsys):
    vectorizer = make_partially_fitted_vectorizer(verbose=1).partial_fit(
        TEXTS[2:], TOPICS[2:]
    )
    assert b"match" in pickle.dumps(vectorizer)
    assert b"match" not in pickle.dumps(prune_pipeline(vectorizer))
    assert_array_equal(
        prune_pipeline(vectorizer).transform(["goal"]).toarray(), [[1, 0]]
    )
    output = capsys.readouterr().out
    assert "added 2 documents" in output
    assert "selected 2 terms" in output
