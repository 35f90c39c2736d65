"""The built-in tokenizer keeps combining marks and joiners inside words."""

import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from termweight import TermWeightVectorizer

pytestmark = pytest.mark.filterwarnings(
    "ignore:X has no zeros", "ignore:The parameter", "ignore:Your stop_words"
)

JOINERS = "\u200c\u200d"


def tokenize_reference(text):
    words = []
    word = ""
    for character in text + " ":
        name = unicodedata.name(character, "")
        is_emoji_mark = "VARIATION SELECTOR-" in name or character == "\u20e3"
        is_mark = unicodedata.category(character)[0] == "M" and not is_emoji_mark
        continues_word = word and (is_mark or character in JOINERS)
        if character.isalnum() or character == "_" or continues_word:
            word += character
        else:
            word = word.rstrip(JOINERS)
            if len(word) > 1:
                words.append(word)
            word = ""
    return words


@pytest.fixture
def assert_matches_reference_tokenizer(assert_csr_equal):
    def assert_matches(texts):
        reference = CountVectorizer(
            tokenizer=tokenize_reference,
            preprocessor=lambda text: unicodedata.normalize("NFC", text.lower()),
        )
        expected = reference.fit_transform(texts)
        vectorizer = TermWeightVectorizer(k="all", analyzer="word")
        assert_csr_equal(vectorizer.fit_transform(texts), expected)
        assert vectorizer.vocabulary_ == reference.vocabulary_
        rows = [vectorizer.transform([text]) for text in texts]
        assert_csr_equal(sparse.vstack(rows), expected)

    return assert_matches


@pytest.mark.usefixtures("small_blocks")
@given(data=st.data())
def test_tokenizer_random_text_matches_reference(
    assert_matches_reference_tokenizer, corpus_strategy, data
):
    assert_matches_reference_tokenizer([*data.draw(corpus_strategy), "one word"])


def test_tokenizer_keeps_marks_and_drops_emoji():
    text = "किताब पानी भारत ok❤️ ❤️ok 1️⃣2️⃣ \u0301go"
    words = TermWeightVectorizer(k="all").fit([text]).get_feature_names_out()
    assert list(words) == ["go", "ok", "किताब", "पानी", "भारत"]


def test_tokenizer_keeps_joiners_only_inside_words():
    words = ["ශ්\u200dරී", "می\u200cخندم"]
    text = f"{words[0]} {words[1]}\u200c ok\u200d👩\u200d💻go"
    vectorizer = TermWeightVectorizer(k="all").fit([text])
    assert sorted(vectorizer.vocabulary_) == sorted([*words, "ok", "go"])
    assert vectorizer.build_tokenizer()(text) == [*words, "ok", "go"]


def test_tokenizer_every_code_point_matches_reference(
    assert_matches_reference_tokenizer, assert_csr_equal
):
    blocks = np.arange(sys.maxunicode + 1).reshape(-1, 2**10)
    # The planes of unassigned and private-use code points are uniform, so sample them.
    blocks = [
        block
        for block in blocks
        if block[0] < 0x34000 or block[0] in (0xE0000, 0x10FC00)
    ]
    texts = [
        " ".join(f"a{character}b {character}" for character in map(chr, block))
        for block in blocks
    ]
    assert_matches_reference_tokenizer(texts[:128] + texts[-2:])
    for analyzer in "word", "char", "char_wb":
        reference = CountVectorizer(analyzer=analyzer)
        vectorizer = TermWeightVectorizer(
            k="all", analyzer=analyzer, token_pattern=reference.token_pattern
        )
        expected = reference.fit_transform(texts)
        assert_csr_equal(vectorizer.fit_transform(texts), expected)
        assert vectorizer.vocabulary_ == reference.vocabulary_
