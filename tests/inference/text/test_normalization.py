"""Composed (NFC) and decomposed (NFD) text have the same terms."""

import pickle
import unicodedata

import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer

from termweight import TermWeightVectorizer

COMPOSED = ["Café crème à Paris", "ÉTÉ très chaud", "한국어 영화", "Tiếng Việt"]
DECOMPOSED = [unicodedata.normalize("NFD", text) for text in COMPOSED]


@pytest.mark.parametrize("n_copies", [1, 1000])
@pytest.mark.parametrize("training_texts", [COMPOSED, DECOMPOSED])
@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_normalization_either_form_gives_counts_of_composed_text(
    analyzer, lowercase, training_texts, n_copies
):
    options = {"analyzer": analyzer, "lowercase": lowercase, "ngram_range": (1, 2)}
    reference = CountVectorizer(**options).fit(COMPOSED)
    expected = reference.transform(COMPOSED * n_copies).toarray()
    vectorizer = TermWeightVectorizer(k="all", **options).fit(training_texts)
    vectorizer = pickle.loads(pickle.dumps(vectorizer))
    assert vectorizer.vocabulary_ == reference.vocabulary_
    for texts in COMPOSED, DECOMPOSED:
        assert_array_equal(vectorizer.transform(texts * n_copies).toarray(), expected)
    analyze = vectorizer.build_analyzer()
    assert analyze(DECOMPOSED[0]) == reference.build_analyzer()(COMPOSED[0])


@pytest.mark.parametrize(
    "options",
    [
        {"token_pattern": r"\S+"},
        {"tokenizer": str.split, "token_pattern": None},
        {"preprocessor": str.upper, "analyzer": "char"},
        {"strip_accents": str.swapcase, "analyzer": "char"},
        {"analyzer": str.split},
    ],
)
def test_normalization_with_custom_analysis_is_disabled(options):
    vectorizer = TermWeightVectorizer(k="all", **options).fit(DECOMPOSED)
    reference = CountVectorizer(**options).fit(DECOMPOSED)
    assert vectorizer.vocabulary_ == reference.vocabulary_


def test_normalization_decomposed_stop_words_are_removed():
    stop_words = [unicodedata.normalize("NFD", "très")]
    vectorizer = TermWeightVectorizer(k="all", stop_words=stop_words)
    assert list(vectorizer.fit(COMPOSED[1:2]).vocabulary_) == ["chaud", "été"]
