"""The scikit-learn steps that replace termweight's in a pruned model."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from termweight import TermWeightSelector, TermWeightVectorizer, prune_pipeline

from .helpers import (
    assert_pruning_preserves_scores,
    fit_svm_pipeline,
    make_selecting_pipeline,
)
from support.datasets import LONG_TEXTS as TEXTS

ASCII_TEXTS = [text.replace("ö", "o").replace("Ö", "O") for text in TEXTS]
NFC_TYPES = ["functools.partial", "unicodedata.normalize"]
COLUMN_FUNCTION = "sklearn.utils.validation.column_or_1d"


def test_pruned_vectorizer_on_combining_marks_matches_original():
    texts = ["किताब पानी", "भारत ok❤️", "पानी ok", "भारत"]
    vectorizer = TermWeightVectorizer().fit(texts, [0, 1, 0, 1]).set_params(binary=True)
    repeated_texts = [f"{text} {text}" for text in texts]
    actual = prune_pipeline(vectorizer).transform(repeated_texts)
    assert (actual != vectorizer.transform(repeated_texts)).nnz == 0


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        (["café thé", "영화 좋다", "cafe the", "naïve"], {}),
        (["café thé", "영화 좋다", "cafe the", "naïve"], {"analyzer": "char_wb"}),
        (["aa bb", "bb aa", "cafe", "the"], {"ngram_range": (1, 2)}),
        (["aa bb", "bb aa", "cafe", "the"], {}),
    ],
)
def test_pruned_vectorizer_on_nfd_text_matches_original_on_nfc(texts, options):
    vectorizer = TermWeightVectorizer(k="all", **options).fit(texts, [0, 1, 0, 1])
    pruned = pickle.loads(pickle.dumps(prune_pipeline(vectorizer)))
    composed = [*texts, "aa é bb", "CAFÉ thé"]
    decomposed = [unicodedata.normalize("NFD", text) for text in composed]
    assert_array_equal(
        pruned.transform(decomposed).toarray(), vectorizer.transform(composed).toarray()
    )


def test_pruned_model_cross_validation_does_not_leak_labels():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{i}" for i in rng.integers(3000, size=60)) for _ in range(200)]
    y = np.arange(200) % 2
    model = make_pipeline(CountVectorizer(), TermWeightSelector(k=200), MultinomialNB())
    assert cross_val_score(prune_pipeline(model.fit(texts, y)), texts, y).mean() < 0.62


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"text": TEXTS}),
        pl.DataFrame({"text": TEXTS}),
        np.array(TEXTS, dtype=object)[:, None],
    ],
    ids=type,
)
def test_pruned_model_fitted_on_single_column_accepts_1d_and_2d_input(X):
    model = make_pipeline(TermWeightVectorizer(k=9), MultinomialNB())
    pruned = assert_pruning_preserves_scores(model, X)
    assert_array_equal(pruned.predict(TEXTS), model.predict(TEXTS))
    assert list(pruned[:-1].get_feature_names_out()) == list(model[0].vocabulary_)


@pytest.mark.parametrize("dataframe_type", [pd.DataFrame, pl.DataFrame])
def test_pruned_model_with_extra_input_column_raises(dataframe_type):
    model = make_pipeline(TermWeightVectorizer(k=9), MultinomialNB())
    pruned = assert_pruning_preserves_scores(model, dataframe_type({"text": TEXTS}))
    two_columns = dataframe_type({"text": TEXTS, "subject": TEXTS})
    for X in two_columns, two_columns.to_numpy():
        with pytest.raises(ValueError, match=r"should be a 1d array.*\(120, 2\)"):
            pruned.predict(X)


@pytest.mark.parametrize(
    ("texts", "options", "expected_types"),
    [
        (ASCII_TEXTS, {}, []),
        (ASCII_TEXTS, {"ngram_range": (2, 2)}, NFC_TYPES),
        (TEXTS, {}, NFC_TYPES),
        (pd.DataFrame({"text": ASCII_TEXTS}), {}, [COLUMN_FUNCTION]),
    ],
)
def test_pruned_model_in_skops_has_only_documented_untrusted_types(
    texts, options, expected_types
):
    model = make_pipeline(TermWeightVectorizer(k=9, **options), MultinomialNB())
    serialized = skops.io.dumps(assert_pruning_preserves_scores(model, texts))
    assert skops.io.get_untrusted_types(data=serialized) == expected_types
    loaded = skops.io.loads(serialized, trusted=expected_types)
    assert_allclose(loaded.predict_proba(texts), model.predict_proba(texts))


def test_pruned_vectorizer_with_ngrams_retains_stop_words():
    stop_word = "confidential"
    texts = [text.replace(" ", f" {stop_word} ") for text in TEXTS]
    vectorizer = CountVectorizer(stop_words=[stop_word], ngram_range=(2, 2))
    pruned = assert_pruning_preserves_scores(make_selecting_pipeline(vectorizer), texts)
    assert pruned[0].stop_words == [stop_word]


class LearnedStopWordsVectorizer(TfidfVectorizer):
    def fit_transform(self, texts, y=None):
        self.learned_stop_words_ = {texts[0].split()[1]}
        return super().fit_transform(texts)

    def get_stop_words(self):
        return self.learned_stop_words_


@pytest.mark.parametrize(
    "vectorizer",
    [
        LearnedStopWordsVectorizer(norm=None, ngram_range=(1, 2)),
        CountVectorizer(analyzer=lambda text: map(hash, text.split())),
        TfidfVectorizer(norm=None, analyzer=lambda text: enumerate(text.split())),
    ],
)
def test_pruned_vectorizer_with_learned_state_or_nonstring_terms_preserves_scores(
    vectorizer,
):
    model = fit_svm_pipeline(vectorizer)
    assert_allclose(
        prune_pipeline(model).decision_function(TEXTS), model.decision_function(TEXTS)
    )


class TruncatingVectorizer(CountVectorizer):
    def build_analyzer(self):
        analyze = super().build_analyzer()
        return lambda text: [term[:5] for term in analyze(text)]


class FallbackVectorizer(CountVectorizer):
    """Truncate the terms that are not in the vocabulary."""

    def build_analyzer(self):
        analyze = super().build_analyzer()
        vocabulary = getattr(self, "vocabulary_", None)
        return lambda text: [
            term if vocabulary is None or term in vocabulary else term[:5]
            for term in analyze(text)
        ]


def test_pruned_count_vectorizer_subclass_retains_override():
    assert_pruning_preserves_scores(make_selecting_pipeline(TruncatingVectorizer()))


def test_pruning_override_that_reads_vocabulary_raises():
    with pytest.raises(ValueError, match=r"build_analyzer.*depends on the dropped"):
        prune_pipeline(fit_svm_pipeline(FallbackVectorizer()))
