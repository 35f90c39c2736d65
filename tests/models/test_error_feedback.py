"""Test the ``texts`` parameter of `compact_pipeline`, against the original pipeline."""

import io
import lzma
import tracemalloc
from functools import cache
from string import ascii_lowercase

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from termweight import CompactClassifier, compact_pipeline
from termweight._inference.file_format import serialize_model
from termweight._models import text_sample
from termweight._models.error_feedback import FeedbackQuantizer
from termweight._models.extract_features import extract_linear_model
from termweight._models.quantization import WeightQuantizer

from support import linear_models
from support.datasets import LONG_TEXTS

N_CLASSES = 12
N_PHRASES = 600
_LETTERS = np.random.default_rng(0).choice(list(ascii_lowercase), (N_PHRASES, 2, 6))
#: Pairs of random words. Each pair always occurs together, so its terms are redundant.
PHRASES = np.array([" ".join(map("".join, pair)) for pair in _LETTERS])


def generate_texts(n_texts, *, seed):
    """Generate texts with Zipf frequencies. Half of the phrases depend on the class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(N_CLASSES, size=n_texts)
    probabilities = 1 / np.arange(1, N_PHRASES + 1)
    ranks = rng.choice(N_PHRASES, (n_texts, 8), p=probabilities / probabilities.sum())
    ranks[:, :4] = (ranks[:, :4] + 17 * (y[:, None] + 1)) % N_PHRASES
    return [" ".join(PHRASES[row]) for row in ranks], y


TEXTS, Y = generate_texts(2000, seed=0)
TEST_TEXTS, _ = generate_texts(3000, seed=1)
INDICATORS = np.eye(N_CLASSES, dtype=int)[Y] | np.eye(N_CLASSES, dtype=int)[Y // 2]
SVM = LinearSVC(random_state=0)
BALANCED_SVM = LinearSVC(class_weight="balanced", random_state=0)
#: The vectorizer, classifier, y and a tight ``max_bytes`` of each model.
MODELS = {
    "multiclass": (TfidfVectorizer(), SVM, Y, 1800),
    "binary": (TfidfVectorizer(), SVM, Y % 2, 1000),
    "bayes": (CountVectorizer(), MultinomialNB(), Y, 1800),
    "calibrated": (TfidfVectorizer(), CalibratedClassifierCV(SVM, cv=2), Y, 2400),
    "multilabel": (
        TfidfVectorizer(),
        OneVsRestClassifier(BALANCED_SVM),
        INDICATORS,
        1800,
    ),
    "union": (
        make_union(TfidfVectorizer(norm="l1"), TfidfVectorizer(max_features=50)),
        SVM,
        Y,
        1800,
    ),
}


@cache
def fit_model(name):
    vectorizer, classifier, y, _ = MODELS[name]
    return clone(make_pipeline(vectorizer, classifier)).fit(TEXTS, y)


def get_max_bytes(name):
    return MODELS[name][-1]


def save_to_bytes(compact):
    buffer = io.BytesIO()
    compact.save(buffer)
    return buffer.getvalue()


def compact_to_bytes(model, texts, max_bytes=1800):
    return save_to_bytes(compact_pipeline(model, max_bytes=max_bytes, texts=texts))


@pytest.fixture(scope="module")
def expected_bytes():
    return compact_to_bytes(fit_model("multiclass"), TEXTS)


@pytest.mark.parametrize("name", MODELS)
def test_texts_under_size_limit_increase_agreement_on_new_texts(name):
    model = fit_model(name)
    max_bytes = get_max_bytes(name)
    expected = model.predict(TEST_TEXTS)
    without_texts = compact_pipeline(model, max_bytes=max_bytes)
    with_texts = compact_pipeline(model, max_bytes=max_bytes, texts=TEXTS)
    assert 0.95 * max_bytes < len(save_to_bytes(with_texts)) <= max_bytes
    baseline = without_texts.score(TEST_TEXTS, expected)
    assert with_texts.score(TEST_TEXTS, expected) > baseline + 0.01


@pytest.mark.parametrize("name", MODELS)
def test_texts_without_size_limit_change_under_one_percent(name):
    model = fit_model(name)
    compact = compact_pipeline(model, texts=TEXTS)
    assert compact.score(TEST_TEXTS, model.predict(TEST_TEXTS)) > 0.99


@pytest.mark.parametrize("texts", [None, TEXTS], ids=["without texts", "with texts"])
def test_multilabel_model_under_size_limit_keeps_tag_count(texts):
    model = fit_model("multilabel")
    compact = compact_pipeline(model, max_bytes=1800, texts=texts)
    ratio = compact.predict(TEST_TEXTS).sum() / model.predict(TEST_TEXTS).sum()
    assert 0.8 < ratio < 1.2


UNREPRESENTATIVE_TEXTS = {
    "ten": TEXTS[:10],
    "duplicated": TEXTS[:10] * 1000,
    "duplicated but for unknown words": [f"{TEXTS[0]} id{i}" for i in range(1000)],
    "half of the classes": np.array(TEXTS)[Y % 2 == 0],
    "rare words": [
        " ".join(PHRASES[[300 + i % 300, 400 + i // 10]]) for i in range(2000)
    ],
}


@pytest.mark.parametrize("name", ["multiclass", "bayes"])
@pytest.mark.parametrize("kind", UNREPRESENTATIVE_TEXTS)
def test_texts_unrepresentative_warn_and_give_model_without_texts(name, kind):
    model = fit_model(name)
    with pytest.warns(UserWarning, match="ignores texts") as warnings:
        actual = compact_to_bytes(model, UNREPRESENTATIVE_TEXTS[kind])
    assert warnings[0].filename == __file__
    assert actual == compact_to_bytes(model, None)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        iter,
        np.array,
        lambda texts: [text.encode() for text in texts],
        lambda texts: texts + texts[:5] * 20_000,
    ],
    ids=["list", "iterator", "array", "bytes", "repeats"],
)
def test_texts_in_any_container_give_same_bytes(convert, expected_bytes):
    assert compact_to_bytes(fit_model("multiclass"), convert(TEXTS)) == expected_bytes


def test_texts_as_files_give_labels_similar_to_strings(expected_bytes):
    model = make_pipeline(TfidfVectorizer(input="file"), clone(SVM))
    model.fit(map(io.StringIO, TEXTS), Y)
    compact = compact_pipeline(model, max_bytes=1800, texts=map(io.StringIO, TEXTS))
    reference = CompactClassifier.load(expected_bytes)
    labels = reference.predict(TEST_TEXTS)
    assert compact.score(map(io.StringIO, TEST_TEXTS), labels) > 0.8


def test_texts_as_table_of_generators_give_same_bytes_as_array():
    table = np.array([TEXTS, TEXTS[::-1]], object).T
    columns = make_column_transformer((TfidfVectorizer(), 0), (TfidfVectorizer(), 1))
    model = make_pipeline(columns, clone(SVM)).fit(table, Y)
    expected = compact_to_bytes(model, table)
    assert expected != compact_to_bytes(model, None)
    assert compact_to_bytes(model, {0: iter(TEXTS), 1: reversed(TEXTS)}) == expected
    with pytest.raises(ValueError, match="different numbers of documents"):
        compact_pipeline(model, texts={0: TEXTS, 1: TEXTS[1:]})


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "iterable of documents"),
        ([], "texts is empty"),
        ([*TEXTS * 20, None], "row 40000 is not text"),
        (np.array([["a", "b"]]), "one column"),
    ],
    ids=["string", "empty", "missing value", "two columns"],
)
def test_texts_invalid_raise(texts, message):
    with pytest.raises(ValueError, match=message):
        compact_pipeline(fit_model("multiclass"), texts=texts)


def test_texts_with_unknowN_PHRASES_leave_no_trace_in_file(expected_bytes):
    texts = [f"{text} secret{index}" for index, text in enumerate(TEXTS)]
    actual = compact_to_bytes(fit_model("multiclass"), texts)
    assert b"secret" not in lzma.decompress(actual)
    assert actual == expected_bytes


def test_texts_from_long_generator_are_not_held_in_memory(monkeypatch):
    monkeypatch.setattr(text_sample, "MAX_TEXTS", 1000)
    padding = " " * 1000
    n_texts = 100_000
    texts = (f"{TEXTS[i % len(TEXTS)]} {i}{padding}" for i in range(n_texts))
    model = fit_model("multiclass")
    tracemalloc.start()
    try:
        compact_pipeline(model, texts=texts)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < n_texts * len(padding) / 2


@pytest.mark.parametrize("case", linear_models.LINEAR_MODEL_CASES, ids=str)
def test_feedback_sweeps_with_low_bit_cost_reproduce_any_linear_model(case):
    model = linear_models.fit_model(*case)
    linear_model = extract_linear_model(model)
    counts = text_sample.count_text_sample(linear_model, linear_models.DOCUMENTS)
    quantizer = FeedbackQuantizer(WeightQuantizer(linear_model), counts)
    bit_cost = 1e-5 * quantizer.find_saliency(rank=10**6)
    quantizer.set_steps(bit_cost)
    for _ in range(3):
        quantized = quantizer.run_sweep(bit_cost)
    compact = CompactClassifier.load(serialize_model(quantized).data)
    assert np.mean(compact.predict(LONG_TEXTS) == model.predict(LONG_TEXTS)) > 0.9
