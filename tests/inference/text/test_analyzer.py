"""Every analyzer backend gives the matrix of `CountVectorizer` plus the selector."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import chi2

from termweight import TermWeightVectorizer

import common
from support.datasets import (
    LONG_TEXTS,
    LONG_Y,
    STRATEGIES,
    TEXTS,
    TOPICS,
    make_count_matrix,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore:X has no zeros", "ignore:The parameter", "ignore:Your stop_words"
)

ANALYZERS = ["word", "char", "char_wb"]
TOKEN_PATTERNS = [CountVectorizer().token_pattern, r"\w*", r"[^.]+", r"(\w)\w"]
PARAMS_STRATEGY = st.fixed_dictionaries(
    {"k": st.sampled_from([1, 5, 0.5, "all"])},
    optional={
        "score_func": st.sampled_from(["chi2", "ichi", "log_count_ratio"]),
        "strategy": st.sampled_from(STRATEGIES),
        "analyzer": st.sampled_from([*ANALYZERS, str.split]),
        "ngram_range": st.lists(st.integers(1, 6), min_size=2, max_size=2).map(
            lambda bounds: tuple(sorted(bounds))
        ),
        "token_pattern": st.sampled_from(TOKEN_PATTERNS),
        "stop_words": st.sampled_from(["english", ["ab", "한中", "", "a b"]]),
        "strip_accents": st.sampled_from(["ascii", "unicode", str.swapcase]),
        "lowercase": st.booleans(),
        "binary": st.booleans(),
        "dtype": st.sampled_from([np.float32, np.uint16]),
        "min_df": st.sampled_from([1, 2, 0.3]),
        "max_df": st.sampled_from([1.0, 3, 0.8]),
        "n_jobs": st.just(2),
    },
)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("analyzer", [*ANALYZERS, None])
@given(data=st.data(), params=PARAMS_STRATEGY)
def test_analyzer_random_text_and_params_match_pipeline(
    assert_matches_pipeline, corpus_strategy, analyzer, data, params
):
    texts = data.draw(corpus_strategy)
    unseen_texts = data.draw(corpus_strategy)
    if analyzer:
        params |= {"analyzer": analyzer}
    y = np.arange(len(texts)) % 3
    assert_matches_pipeline(texts, y, texts + unseen_texts, **params)


@pytest.mark.parametrize(
    ("text", "params"),
    [
        ("ΟΔΟΣ ΟΔΟΣ. ΣΑΣ İSTANBUL", {}),
        ("Acme™ café", {"strip_accents": "unicode"}),
        ("king of spain", {"stop_words": "english", "ngram_range": (2, 2)}),
        ("a b,c,a,b c,,a!", {"token_pattern": "[^,]*", "ngram_range": (1, 3)}),
        ("a bb cccccc", {"analyzer": "char_wb", "ngram_range": (5, 6)}),
        ("a\nb\n\nc \t", {"analyzer": "char", "ngram_range": (1, 3)}),
        ("Up down", {"tokenizer": str.split, "preprocessor": str.upper}),
        ("ab " * 120, {"ngram_range": (98, 100)}),
    ],
)
def test_analyzer_edge_cases_match_pipeline(assert_matches_pipeline, text, params):
    texts = [text, "other words here", "", text[::-1]]
    assert_matches_pipeline(texts, [0, 1, 1, 0], texts, k="all", **params)


@pytest.mark.parametrize("analyzer", ANALYZERS)
@pytest.mark.parametrize(
    ("y", "sample_weight", "params"),
    [
        (LONG_Y, np.linspace(0.1, 3, 120), {"score_func": "ichi"}),
        (LONG_Y, np.arange(120) % 3, {"min_df": 3}),
        (make_count_matrix(rows=120, multilabel=True)[1], np.arange(120) % 3, {}),
        (LONG_Y.astype(str), None, {"pos_label": "2"}),
        (LONG_Y, None, {"score_func": chi2, "strategy": "top_k"}),
    ],
)
def test_analyzer_with_targets_and_sample_weights_matches_pipeline(
    assert_matches_pipeline, analyzer, y, sample_weight, params
):
    ngram_range = (1, 2) if analyzer == "word" else (2, 4)
    params = params | {"analyzer": analyzer, "ngram_range": ngram_range}
    assert_matches_pipeline(LONG_TEXTS, y, LONG_TEXTS, sample_weight, k=30, **params)


@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize("corpus_name", common.TEXT_CORPORA)
def test_analyzer_corpus_sample_matches_pipeline(assert_matches_pipeline, corpus_name):
    """Use a sample, for speed. ``benchmarks/text.py agreement`` uses full corpora."""
    texts, y, train_rows, test_rows = common.load_corpus(corpus_name)
    rows = np.random.default_rng(0).permutation(train_rows)
    n_rows = np.cumsum([len(text) for text in texts[rows]]).searchsorted(150_000)
    rows = rows[:n_rows]
    test_texts = texts[test_rows[: len(rows) // 2]]
    for params in (
        {"ngram_range": (1, 3), "stop_words": "english"},
        {"analyzer": "char", "ngram_range": (2, 3)},
        {"analyzer": "char_wb", "ngram_range": (3, 4)},
    ):
        assert_matches_pipeline(texts[rows], y[rows], test_texts, **params)


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_analyzer_two_threads_match_one_thread(assert_csr_equal, analyzer):
    texts = LONG_TEXTS * 25
    y = np.tile(LONG_Y, 25)
    params = {"k": 50, "analyzer": analyzer, "ngram_range": (2, 3)}
    serial = TermWeightVectorizer(n_jobs=1, **params)
    parallel = TermWeightVectorizer(n_jobs=2, **params)
    assert_csr_equal(parallel.fit_transform(texts, y), serial.fit_transform(texts, y))
    assert_csr_equal(parallel.transform(texts), serial.transform(texts))
    assert serial.vocabulary_ == parallel.vocabulary_


def test_analyzer_callable_accepts_non_string_documents_and_terms():
    documents = [[(1, 2), (3, 4)], [(1, 2)], [(0, 9), (3, 4)], [(0, 9)]]
    vectorizer = TermWeightVectorizer(k=2, analyzer=list).fit(documents, TOPICS)
    assert vectorizer.vocabulary_ == {(0, 9): 0, (1, 2): 1}
    assert_array_equal(vectorizer.transform([[(1, 2)] * 3]).toarray(), [[0, 3]])


def test_analyzer_binary_option_passes_binary_tf_to_metric(assert_matches_pipeline):
    assert_matches_pipeline(
        LONG_TEXTS, LONG_Y, k=15, score_func="count_chi2", binary=True
    )
    vectorizer = TermWeightVectorizer("count_chi2", binary=True)
    assert vectorizer.fit(["ab ab ab", "cd"], [0, 1]).counts_.tf.sum() == 2


def test_analyzer_count_overflowing_dtype_raises():
    vectorizer = TermWeightVectorizer(dtype=np.uint8).fit(TEXTS, TOPICS)
    assert vectorizer.transform(["goal " * 255]).max() == 255
    for texts in ["goal " * 256], ["goal " * 256] * 100:
        with pytest.raises(ValueError, match=r"256 times.*wider"):
            vectorizer.transform(texts)
    with pytest.raises(ValueError, match="256 times"):
        vectorizer.fit(["goal " * 256, "vote"], [0, 1])
