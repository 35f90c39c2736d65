"""Tokenization and term counts in exported models."""

import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import termweight as tw
from termweight._inference.text.characters import build_word_pattern

from .helpers import assert_export_matches, export_and_run

MULTISCRIPT_TEXTS = [
    "Élan ÉLAN élan_2 the ½² x",
    "ПРИВЕТ мир, Привет! the end",
    "किताब पानी, भारत की किताब",
    "영화 정말 좋다 计算机 网络 ok❤️ok",
    "",
    "# a#b the\nthe the END of it",
]


@pytest.mark.parametrize(
    "steps",
    [
        [tw.TermWeightVectorizer(k="all", ngram_range=(1, 3))],
        [tw.TermWeightVectorizer(k=9, ngram_range=(2, 3), lowercase=False)],
        [tw.TermWeightVectorizer(k=20, stop_words="english", binary=True)],
        [CountVectorizer(ngram_range=(1, 2)), tw.TermWeightSelector(k=15)],
        [CountVectorizer(token_pattern=r"\w+"), tw.TermWeightTransformer(norm="l1")],
        [TfidfVectorizer(sublinear_tf=True), SelectKBest(chi2, k=9)],
        [TfidfVectorizer(norm=None, use_idf=False), tw.TermWeightSelector(k=20)],
    ],
)
def test_to_onnx_vectorizer_options_on_multiscript_text_match_original(steps):
    model = make_pipeline(*steps, MultinomialNB()).fit(
        MULTISCRIPT_TEXTS, [0, 1, 2, 0, 1, 2]
    )
    for batch in (
        MULTISCRIPT_TEXTS,
        [text.upper() for text in MULTISCRIPT_TEXTS],
        [""],
        ["?", "!"],
    ):
        assert_allclose(
            export_and_run(model, batch)[1], model.predict_proba(batch), atol=1e-5
        )


@pytest.mark.parametrize("extra_word", ["cat", "café"])
def test_to_onnx_dotted_capital_i_matches_original(extra_word):
    texts = ["İstanbul İZMİR", f"istanbul {extra_word}", "ALİ gel", "izmir"]
    for ngram_range in (1, 1), (1, 2):
        model = make_pipeline(CountVectorizer(ngram_range=ngram_range), MultinomialNB())
        assert_export_matches(model.fit(texts, range(4)), texts)


@pytest.mark.parametrize("has_joiners", [True, False])
def test_to_onnx_word_pattern_of_other_unicode_version_matches_original(has_joiners):
    # An earlier version of Unicode has fewer combining marks.
    pattern = build_word_pattern(has_joiners, code_point_limit=0x11000)
    assert pattern != build_word_pattern(has_joiners)
    model = make_pipeline(CountVectorizer(token_pattern=pattern), MultinomialNB())
    assert_export_matches(
        model.fit(MULTISCRIPT_TEXTS, [0, 1, 2, 0, 1, 2]), MULTISCRIPT_TEXTS
    )


class StemmingVectorizer(CountVectorizer):
    def build_tokenizer(self):
        return lambda text: [word[:5] for word in text.split()]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (tw.TermWeightVectorizer(analyzer=str.split), "analyzer="),
        (tw.TermWeightVectorizer(analyzer="char_wb", k="all"), "Greek or Turkish"),
        (tw.TermWeightVectorizer(tokenizer=str.split), "tokenizer"),
        (tw.TermWeightVectorizer(preprocessor=str.upper), "preprocessor"),
        (tw.TermWeightVectorizer(strip_accents="ascii"), "strip_accents"),
        (tw.TermWeightVectorizer(token_pattern=r"\S+"), "token_pattern"),
        (tw.TermWeightVectorizer(stop_words=["the"], ngram_range=(1, 2)), "stop_words"),
        (tw.TermWeightVectorizer(), "Greek or Turkish"),
        (HashingVectorizer(alternate_sign=False, n_features=64), "HashingVectorizer"),
        (StemmingVectorizer(), "StemmingVectorizer"),
        (
            make_pipeline(TfidfVectorizer(lowercase=False), tw.TermWeightTransformer()),
            "TermWeightTransformer",
        ),
    ],
)
def test_to_onnx_unsupported_text_step_raises_with_cause(step, message):
    model = make_pipeline(step, MultinomialNB()).fit(["ΟΔΟΣ the end", "ab cd"], [0, 1])
    with pytest.raises(ValueError, match=message):
        tw.to_onnx(model)


def test_to_onnx_filename_input_raises():
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(["ab", "cd"], [0, 1])
    with pytest.raises(ValueError, match="input='filename'"):
        tw.to_onnx(model.set_params(countvectorizer__input="filename"))
