"""Character n-grams in exported models, against scikit-learn's analyzers."""

import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC, LinearSVC

import termweight as tw

import common
from .helpers import assert_export_matches, export_and_run

TRAINING_TEXTS = [
    "a cab, a bad ink",
    "Élan  ÉLAN\tkick",
    "ПРИВЕТ мир\n\nab",
    "สวัสดี ครับ 计算机",
    "ok❤️ok 😀😀 b\N{NO-BREAK SPACE}a",
    "i a\nb ki",
]
EDGE_CASE_TEXTS = [
    "",
    " ",
    "\t\n ",
    "a",
    "  a   cab \t\n bad  ",
    "b\N{NO-BREAK SPACE}a a\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}cab\x1fa",
    "A CAB élan привет",
    "😀😀😀 👩‍👩‍👧 ❤️",
    "KİCK İNK \N{KELVIN SIGN}ick",
]


def make_random_texts(n_texts):
    alphabet = [*"abckiAKİÉé😀\t\n\N{NO-BREAK SPACE}", " ", " ", " "]
    rng = np.random.default_rng(0)
    return ["".join(rng.choice(alphabet, rng.integers(12))) for _ in range(n_texts)]


def assert_counts_match(vectorizer):
    """Compare the export of a model with random weights, which reveal any count."""
    model = make_pipeline(vectorizer, LinearSVC()).fit(TRAINING_TEXTS, [0, 1, 2] * 2)
    model[-1].coef_ = np.random.default_rng(0).uniform(1, 2, model[-1].coef_.shape)
    texts = TRAINING_TEXTS + EDGE_CASE_TEXTS + make_random_texts(300)
    _, scores = export_and_run(model, texts)
    assert_allclose(scores, model.decision_function(texts), atol=1e-3)


@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 3), (2, 5), (4, 5)])
@pytest.mark.parametrize("analyzer", ["char", "char_wb"])
def test_to_onnx_character_counts_match_sklearn(analyzer, ngram_range, lowercase):
    assert_counts_match(
        CountVectorizer(analyzer=analyzer, ngram_range=ngram_range, lowercase=lowercase)
    )


@pytest.mark.parametrize("analyzer", ["char", "char_wb"])
def test_to_onnx_terms_that_analyzer_cannot_produce_count_zero(analyzer):
    vocabulary = [" ", "a", "ab", "a c", "a  c", " a ", "cab,", "b\ta", "  "]
    assert_counts_match(
        CountVectorizer(analyzer=analyzer, ngram_range=(2, 3), vocabulary=vocabulary)
    )


def test_to_onnx_characters_before_nonlinear_classifier_match_original():
    vectorizer = tw.TermWeightVectorizer(analyzer="char_wb", ngram_range=(1, 3), k=40)
    model = make_pipeline(vectorizer, TfidfTransformer(), SVC())
    assert_export_matches(model.fit(TRAINING_TEXTS, [0, 1] * 3), EDGE_CASE_TEXTS)


@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize("corpus_name", ["banking77", "wisesight", "nsmc", "fudan5"])
def test_to_onnx_characters_on_real_corpus_match_original(corpus_name):
    texts, y, train, test = common.load_corpus(corpus_name)
    n_documents = 2000
    if corpus_name == "fudan5":
        texts = np.array([text[:3000].replace(" ", "") for text in texts], object)
        n_documents = 200
    rng = np.random.default_rng(0)
    train, test = (rng.permutation(rows)[:n_documents] for rows in (train, test))
    features = make_union(
        tw.TermWeightVectorizer(k=1000),
        tw.TermWeightVectorizer(k=1000, analyzer="char_wb", ngram_range=(2, 5)),
    )
    model = make_pipeline(features, TfidfTransformer(sublinear_tf=True), LinearSVC())
    model.fit(texts[train], y[train])
    normalized = [unicodedata.normalize("NFC", text) for text in texts[test]]
    labels, scores = export_and_run(model, normalized)
    assert np.mean(labels == model.predict(texts[test])) >= 0.997
    assert_allclose(scores, model.decision_function(texts[test]), atol=1e-3)
