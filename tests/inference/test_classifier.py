"""Test the loading, prediction and scikit-learn interface of `CompactClassifier`."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score, get_scorer
from sklearn.model_selection import cross_validate
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.utils.validation import check_is_fitted

from termweight import (
    CompactClassifier,
    TermWeightVectorizer,
    compact_pipeline,
    explain,
    top_terms,
)

from .helpers import (
    assert_predictions_close,
    build_topic_model,
    fit_multilabel_frame_model,
    reload_compact_model,
)
from support import composite_models, linear_models
from support.datasets import LONG_TEXTS, LONG_Y, TEXTS, TOPICS
from support.linear_models import DOCUMENTS

FORMAT_1_PATH = Path(__file__).parent.parent / "saved" / "compact-1.xz"


EDGE_CASE_TEXTS = [
    "a\nb \ud800é\0 " + "x" * 300,
    "ΟΔΟΣ می\u200cخندم " + "x" * 301,
    "the cat of it",
]


@pytest.mark.parametrize(
    "vectorizer",
    [
        TermWeightVectorizer(k="all", stop_words="english", ngram_range=(1, 2)),
        TermWeightVectorizer(k="all", analyzer="char", ngram_range=(1, 3), dtype=bool),
        TermWeightVectorizer(k="all", token_pattern=r"\S+", lowercase=False),
        TfidfVectorizer(strip_accents="unicode", stop_words=["the"], norm="l1"),
        CountVectorizer(vocabulary=["wörd1", "wörd0-the", "the"], stop_words=["the"]),
        make_union(TfidfVectorizer(), TfidfVectorizer(analyzer="char_wb", binary=True)),
    ],
)
def test_compact_model_single_batch_and_reloaded_scores_are_equal(vectorizer, tmp_path):
    texts = LONG_TEXTS + EDGE_CASE_TEXTS
    model = make_pipeline(vectorizer, LinearSVC(dual=False))
    compact = compact_pipeline(model.fit(texts, [*LONG_Y, 0, 1, 2]))
    assert_predictions_close(compact, model, texts)
    path = tmp_path / "model"
    compact.save(path)
    expected = compact.decision_function(texts * 3)[: len(texts)]
    for reloaded in CompactClassifier.load(path), pickle.loads(pickle.dumps(compact)):
        with ThreadPoolExecutor(4) as executor:
            batches = ([text] for text in texts)
            single_scores = list(executor.map(reloaded.decision_function, batches))
        assert_array_equal(np.vstack(single_scores), expected)
    assert_array_equal(compact.decision_function(iter(texts)), expected)
    assert len(pickle.dumps(compact)) < path.stat().st_size + 200


def test_compact_model_input_types_are_handled_as_in_vectorizer():
    compact = build_topic_model()
    for texts in pd.DataFrame({"text": TEXTS}), [text.encode() for text in TEXTS]:
        assert compact.predict(texts).tolist() == TOPICS
    assert compact.predict_proba([]).shape == (0, 2)
    assert compact.score(TEXTS, TOPICS) == 1
    assert get_scorer("f1_macro")(compact, TEXTS, TOPICS) == 1
    for invalid_input, message in ("goal", r"\[text\]"), (["goal", None], "row 1"):
        with pytest.raises(ValueError, match=message):
            compact.predict(invalid_input)


def test_compact_model_as_last_pipeline_step_predicts_but_rejects_fit():
    model = make_pipeline(FunctionTransformer(sorted), build_topic_model())
    assert model.predict(["vote", "goal"]).tolist() == ["sport", "news"]
    assert "CompactClassifier" in model._repr_html_()
    with pytest.raises(ValueError, match="cannot be trained"):
        model[-1].fit(TEXTS, TOPICS)


@pytest.mark.parametrize(
    "labels", [[True, True, False, False], [2**40, 2**40, -1, -1], [1.0, 1.0, 0.0, 0.0]]
)
def test_compact_model_numeric_labels_keep_type(labels):
    predicted = build_topic_model(labels).predict(TEXTS).tolist()
    assert predicted == labels
    assert type(predicted[0]) is type(labels[0])


def test_compact_model_explain_and_top_terms_match_original():
    model = linear_models.fit_model("svm", "alone", "many")
    compact = compact_pipeline(model)
    actual = explain(compact, LONG_TEXTS[0]).to_dict()
    expected = explain(model, LONG_TEXTS[0]).to_dict()
    assert_allclose(actual["contribution"], expected["contribution"], atol=0.01)
    expected_terms = top_terms(model, 1, by="weight").to_dict()["term"]
    assert top_terms(compact, 1, by="weight").to_dict()["term"] == expected_terms
    assert top_terms(compact, 1).to_dict()["term"] == expected_terms


def extract_tuple_terms(text):
    return [(len(word), word) for word in text.split()]


@pytest.mark.parametrize(
    "options", [{"analyzer": extract_tuple_terms}, {"preprocessor": str.upper}]
)
def test_compact_model_with_user_function_pickles_but_save_raises(options, tmp_path):
    compact = build_topic_model(**options)
    assert pickle.loads(pickle.dumps(compact)).predict(TEXTS).tolist() == TOPICS
    message = r"cannot store (extract_tuple_terms|str\.upper)"
    with pytest.raises(ValueError, match=message):
        compact.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def fit_format_1_model():
    """Fit the model of `FORMAT_1_PATH`. A release wrote that file: never rewrite it."""
    union = make_union(
        TermWeightVectorizer(k=9, ngram_range=(1, 2), stop_words=["the"]),
        TermWeightVectorizer(k=9, analyzer="char_wb", ngram_range=(2, 4)),
    )
    classifier = linear_models.make_calibrated(LinearSVC(dual=False))
    model = linear_models.make_tfidf_pipeline(classifier).set_params(
        termweightvectorizer=union
    )
    return model.fit(LONG_TEXTS, composite_models.LABELS)


def test_compact_model_from_format_1_file_matches_original():
    compact = CompactClassifier.load(FORMAT_1_PATH)
    assert_predictions_close(compact, fit_format_1_model())


def test_compact_model_sklearn_introspection_reports_fitted_classifier():
    compact = build_topic_model()
    for model in compact, make_pipeline(FunctionTransformer(), compact):
        assert is_classifier(model)
        check_is_fitted(model)
        assert clone(model).classes_.tolist() == ["news", "sport"]
    assert clone(compact).predict(TEXTS).tolist() == TOPICS


@pytest.mark.parametrize(
    "scorer_name", ["accuracy", "f1_macro", "roc_auc", "neg_log_loss"]
)
def test_compact_model_with_sklearn_scorer_matches_original(scorer_name):
    original = linear_models.fit_model("logistic", "alone", "two")
    compact, scorer = compact_pipeline(original), get_scorer(scorer_name)
    y = linear_models.TARGETS["two"]
    expected = scorer(original, LONG_TEXTS, y)
    for model in compact, make_pipeline(FunctionTransformer(), compact):
        assert scorer(model, LONG_TEXTS, y) == pytest.approx(expected, abs=0.01)


def test_compact_model_frozen_in_cross_validate_scores_each_fold():
    frozen = FrozenEstimator(build_topic_model())
    result = cross_validate(frozen, TEXTS, TOPICS, cv=2, error_score="raise")
    assert result["test_score"].tolist() == [1, 1]


@pytest.mark.parametrize("enable_metadata_routing", [False, True])
def test_compact_model_in_pipeline_score_returns_accuracy(enable_metadata_routing):
    model = make_pipeline(FunctionTransformer(), build_topic_model())
    with config_context(enable_metadata_routing=enable_metadata_routing):
        assert model.score(TEXTS, ["sport"] * 4) == 0.5


def test_compact_model_skops_round_trip_needs_one_trusted_type():
    data = skops.io.dumps(build_topic_model())
    trusted = ["termweight._inference.classifier.CompactClassifier"]
    loaded = skops.io.loads(data, trusted=trusted)
    assert loaded.predict(TEXTS).tolist() == TOPICS


@pytest.mark.parametrize("sample_weight", [None, [0, 1, 2.5] * 40])
@pytest.mark.parametrize(
    ("target", "make_container"),
    [
        ("two", np.ndarray.tolist),
        ("two", lambda y: pd.Series(y, index=range(120, 0, -1))),
        ("two", lambda y: pd.Series(y, dtype="category")),
        ("two", pl.Series),
        ("two", lambda y: pa.array(y).dictionary_encode()),
        ("many", np.asarray),
        ("many", lambda y: y.astype(float)),
        ("many", lambda y: y[:, None]),
        ("many", lambda y: pd.Series(y, dtype="Int64")),
        ("multilabel", np.ndarray.tolist),
        ("multilabel", lambda y: y.astype(bool)),
        ("multilabel", pd.DataFrame),
        ("multilabel", sparse.csr_array),
        ("multilabel", sparse.coo_matrix),
    ],
)
def test_compact_score_supported_y_matches_accuracy_score(
    target, make_container, sample_weight
):
    compact = compact_pipeline(linear_models.fit_model("ridge", "alone", target))
    y = np.roll(linear_models.TARGETS[target], 1, axis=0)
    predicted = compact.predict(LONG_TEXTS)
    expected = accuracy_score(y, predicted, sample_weight=sample_weight)
    assert 0 < expected < 1
    actual = compact.score(LONG_TEXTS, make_container(y), sample_weight)
    assert type(actual) is float
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "y", "sample_weight", "message"),
    [
        (TOPICS, TOPICS[:3], None, "shape"),
        (TOPICS, TOPICS[:1], None, "shape"),
        (TOPICS, np.eye(4, 2), None, "shape"),
        (TOPICS, [1, 1, 0, 0], None, "type"),
        (TOPICS, [*TOPICS[:3], 0], None, "type"),
        (TOPICS, [*TOPICS[:3], None], None, "missing"),
        (TOPICS, pd.Series([*TOPICS[:3], np.nan]), None, "missing"),
        (TOPICS, TOPICS, [1, 1], "sample_weight"),
        (TOPICS, TOPICS, [0] * 4, "sample_weight"),
        pytest.param(
            TOPICS,
            TOPICS,
            [1, 1, 1, np.nan],
            "sample_weight",
        ),
        ([1, 1, 0, 0], list("1100"), None, "type"),
        pytest.param(
            [1, 1, 0, 0],
            [0.9, 0.8, 0.1, 0.2],
            None,
            "continuous",
        ),
    ],
)
def test_compact_score_invalid_y_or_weights_raises(labels, y, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        build_topic_model(labels).score(TEXTS, y, sample_weight)


class PartialIOStream(io.RawIOBase):
    """A stream that, like a pipe, transfers at most 7 bytes in each call."""

    def __init__(self, data=b""):
        self.buffer = io.BytesIO(data)

    def read(self, size=-1):
        return self.buffer.read(7)

    def write(self, data):
        return self.buffer.write(data[:7])


@pytest.mark.parametrize(
    "make_source", [bytes, bytearray, memoryview, io.BytesIO, PartialIOStream]
)
def test_compact_load_from_memory_matches_load_from_path(make_source):
    expected = CompactClassifier.load(FORMAT_1_PATH).predict_proba(DOCUMENTS)
    loaded = CompactClassifier.load(make_source(FORMAT_1_PATH.read_bytes()))
    assert_array_equal(loaded.predict_proba(DOCUMENTS), expected)


def test_compact_load_from_binary_file_leaves_file_open():
    expected = CompactClassifier.load(str(FORMAT_1_PATH)).predict(DOCUMENTS)
    with FORMAT_1_PATH.open("rb") as file:
        assert_array_equal(CompactClassifier.load(file).predict(DOCUMENTS), expected)
        assert not file.closed


def test_compact_load_from_bytearray_is_unaffected_by_later_mutation():
    data, file = bytearray(FORMAT_1_PATH.read_bytes()), io.BytesIO()
    loaded = CompactClassifier.load(data)
    data.clear()
    loaded.save(file)
    assert file.getvalue() == FORMAT_1_PATH.read_bytes()


def test_compact_load_and_save_with_text_mode_file_raise(tmp_path):
    with (tmp_path / "model").open("w+", encoding="utf-8") as file:
        for method in CompactClassifier.load, build_topic_model().save:
            with pytest.raises(TypeError, match="binary mode"):
                method(file)


@pytest.mark.parametrize("value", [None, 3])
def test_compact_load_with_unsupported_type_raises(value):
    with pytest.raises(TypeError, match="binary file object"):
        CompactClassifier.load(value)


def test_compact_save_with_unsupported_type_raises():
    with pytest.raises(TypeError, match="binary file object"):
        build_topic_model().save(None)


def test_compact_save_to_file_object_writes_same_bytes_as_to_path(tmp_path):
    compact, file = build_topic_model(), io.BytesIO()
    for destination in tmp_path / "model", file:
        compact.save(destination)
    assert file.getvalue() == (tmp_path / "model").read_bytes()


def test_compact_save_to_raw_stream_with_partial_writes_writes_all_bytes():
    stream = PartialIOStream()
    CompactClassifier.load(FORMAT_1_PATH).save(stream)
    assert stream.buffer.getvalue() == FORMAT_1_PATH.read_bytes()


@pytest.mark.parametrize("n_copies", [1, 50])
@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_count_known_terms_each_analyzer_matches_count_vectorizer(analyzer, n_copies):
    vectorizer = CountVectorizer(analyzer=analyzer, ngram_range=(1, 2))
    model = make_pipeline(vectorizer, MultinomialNB()).fit(TEXTS, TOPICS)
    texts = ["", "zzz", "Goal goal GOAL", "vote law, goal team"] * n_copies * 9
    expected = (vectorizer.transform(texts).toarray() > 0).sum(axis=1)
    assert_array_equal(compact_pipeline(model).count_known_terms(texts), expected)


@pytest.mark.parametrize("meta_estimator", linear_models.META_ESTIMATORS)
def test_count_known_terms_term_in_several_folds_or_heads_counts_once(meta_estimator):
    model = linear_models.META_ESTIMATORS[meta_estimator](MultinomialNB())
    compact = compact_pipeline(model.fit(TEXTS * 3, [0, 1, 2, 2] * 3))
    texts = ["goal goal", "goal tax", "unknown"]
    assert compact.count_known_terms(iter(texts)).tolist() == [1, 2, 0]


def test_count_known_terms_union_sums_word_and_character_terms():
    union = make_union(CountVectorizer(), CountVectorizer(analyzer="char"))
    model = make_pipeline(union, MultinomialNB()).fit(TEXTS, TOPICS)
    assert compact_pipeline(model).count_known_terms(["goal", "z"]).tolist() == [5, 0]


@pytest.mark.parametrize("target", linear_models.TARGETS)
def test_compact_class_names_without_column_names_equal_classes(target):
    compact = compact_pipeline(linear_models.fit_model("ridge", "alone", target))
    assert_array_equal(compact.class_names_, compact.classes_, strict=True)


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_compact_class_names_multilabel_frame_equal_column_names(frame_type):
    original = fit_multilabel_frame_model(frame_type)
    compact = reload_compact_model(original)
    for model in compact, pickle.loads(pickle.dumps(compact)):
        assert model.class_names_.tolist() == ["sport", "news", "économie"]
        assert model.classes_.tolist() == [0, 1, 2]
