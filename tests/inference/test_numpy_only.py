"""Test inference in an interpreter that has numpy, but not scikit-learn or scipy.

TERMWEIGHT_NUMPY_ONLY_PYTHON names the interpreter of a virtual environment with only
numpy and the wheel, as ``.ci/run`` builds it. Without that variable, the tests use a
subprocess of the current interpreter that blocks the imports.
"""

import io
import json
import os
import pickle
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline, make_union

import termweight
from termweight import TermWeightVectorizer, compact_pipeline, explain

from . import numpy_only_worker as worker
from support import linear_models
from support.datasets import LONG_TEXTS, LONG_Y

SAVED_DIRECTORY = Path(__file__).parent.parent / "saved"
RECORDED = json.loads((SAVED_DIRECTORY / "compact-1-outputs.json").read_text("utf-8"))
TEXTS = [
    f"{text[:90]} {suffix}"
    for text, suffix in zip(
        LONG_TEXTS,
        np.array(["Café™ of 한국어", "naïve a-b", "ΟΔΟΣ\tहिन्दी", "THE  end."])[LONG_Y],
        strict=True,
    )
]
DOCUMENTS = [*TEXTS, "", " ", "unknown", "café"]
VECTORIZERS = {
    "word": lambda: TermWeightVectorizer(k=40, analyzer="word", ngram_range=(1, 2)),
    "char": lambda: TermWeightVectorizer(k=40, analyzer="char", ngram_range=(1, 3)),
    "char_wb": lambda: TermWeightVectorizer(
        k=40, analyzer="char_wb", ngram_range=(2, 4)
    ),
    "sklearn word": lambda: TfidfVectorizer(ngram_range=(1, 3), sublinear_tf=True),
    "sklearn char": lambda: TfidfVectorizer(analyzer="char", ngram_range=(2, 3)),
    "sklearn char_wb": lambda: TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5)),
    "ascii accents": lambda: TfidfVectorizer(strip_accents="ascii", norm="l1"),
    "unicode accents": lambda: TermWeightVectorizer(k=40, strip_accents="unicode"),
    "english stop words": lambda: TfidfVectorizer(
        stop_words="english", ngram_range=(1, 2)
    ),
    "token_pattern": lambda: TermWeightVectorizer(
        k=40, token_pattern=r"\S+", lowercase=False, binary=True
    ),
    "fixed vocabulary": lambda: CountVectorizer(vocabulary=["café", "naïve", "end"]),
    "union": lambda: make_union(VECTORIZERS["word"](), VECTORIZERS["char_wb"]()),
}


def run_numpy_only(function, *arguments):
    """Call `function` of the worker module without scipy, and return its result."""
    environment = dict(os.environ)
    if interpreter := environment.get("TERMWEIGHT_NUMPY_ONLY_PYTHON"):
        # -I ignores PYTHONPATH, so that termweight comes from the installed wheel.
        command = [interpreter, "-I", "-Werror", worker.__file__]
    else:
        command = [sys.executable, "-P", "-Werror", worker.__file__, "--block-imports"]
        environment["PYTHONPATH"] = str(Path(termweight.__file__).parent.parent)
    result = subprocess.run(
        command,
        input=pickle.dumps((function.__name__, arguments)),
        capture_output=True,
        env=environment,
    )
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return pickle.loads(result.stdout)


def fit_pipeline(vectorizer, documents=TEXTS):
    return make_pipeline(vectorizer, LogisticRegression()).fit(documents, LONG_Y)


def serialize_pipeline(pipeline):
    file = io.BytesIO()
    compact_pipeline(pipeline).save(file)
    return file.getvalue()


def compute_outputs_in_both_environments(source, batches, as_files=False):
    """Return the outputs without scipy, and assert that they equal those with it."""
    actual = run_numpy_only(worker.compute_outputs, source, batches, as_files)
    expected = worker.compute_outputs(source, batches, as_files)
    for outputs, expected_outputs in zip(actual, expected, strict=True):
        assert outputs.keys() == expected_outputs.keys()
        for name, values in expected_outputs.items():
            if values.dtype.kind == "f":  # the order of summation differs
                assert_allclose(outputs[name], values, 0, 1e-10, strict=True)
            else:
                assert_array_equal(outputs[name], values, strict=True)
    return actual


def assert_outputs_close(outputs, pipeline, documents):
    """Assert that `outputs` are those of `pipeline` within quantization error."""
    assert ("predict_proba" in outputs) == hasattr(pipeline, "predict_proba")
    if "predict_proba" in outputs:
        expected = pipeline.predict_proba(documents)
        assert_allclose(outputs["predict_proba"], expected, atol=0.03)
    if hasattr(pipeline, "decision_function"):
        expected = pipeline.decision_function(documents)
        tolerance = 0.02 * abs(expected).max()
        assert_allclose(outputs["decision_function"], expected, atol=tolerance)
    assert (outputs["predict"] == pipeline.predict(documents)).mean() > 0.975


def assert_matches_at_each_batch_size(pipeline, documents):
    """Check one document, the per-document path, and the vectorized path."""
    batches = [documents[:1], documents[:5], documents * 5, []]
    *small_outputs, large_outputs, empty_outputs = compute_outputs_in_both_environments(
        serialize_pipeline(pipeline), batches
    )
    assert_outputs_close(large_outputs, pipeline, documents * 5)
    for name, values in large_outputs.items():
        assert empty_outputs[name].shape == (0, *values.shape[1:])
        for outputs in small_outputs:
            expected = values[: len(outputs[name])]
            assert outputs[name] == pytest.approx(expected, abs=1e-10)


def test_numpy_only_interpreter_cannot_import_training_packages():
    assert run_numpy_only(worker.list_importable_training_packages) == []


@pytest.mark.parametrize("name", VECTORIZERS)
def test_numpy_only_each_analyzer_matches_pipeline(name):
    decomposed = [unicodedata.normalize("NFD", text) for text in TEXTS[:20]]
    pipeline = fit_pipeline(VECTORIZERS[name]())
    assert_matches_at_each_batch_size(pipeline, decomposed + DOCUMENTS)


@pytest.mark.parametrize(
    ("name", "meta_estimator", "target"),
    [
        ("svm", "alone", "many"),
        ("logistic", "alone", "two"),
        ("logistic", "alone", "many"),
        ("log loss", "alone", "many"),
        ("huber", "alone", "two"),
        ("huber", "alone", "many"),
        ("bernoulli", "alone", "many"),
        ("complement", "alone", "two"),
        ("multinomial", "one-vs-rest", "many"),
        ("svm", "calibrated", "two"),
        ("multinomial", "calibrated", "many"),
        ("svm", "calibrated outside", "many"),
        ("logistic", "one-vs-rest", "multilabel"),
        ("svm", "one-vs-rest calibrated", "multilabel"),
        ("ridge", "alone", "multilabel"),
    ],
)
def test_numpy_only_each_probability_type_matches_pipeline(
    name, meta_estimator, target
):
    pipeline = linear_models.fit_model(name, meta_estimator, target)
    assert_matches_at_each_batch_size(pipeline, linear_models.DOCUMENTS)


def test_numpy_only_bytes_documents_follow_encoding_options():
    documents = [text.encode("utf-16") for text in DOCUMENTS]
    pipeline = fit_pipeline(TfidfVectorizer(encoding="utf-16"), documents[: len(TEXTS)])
    assert_matches_at_each_batch_size(pipeline, documents)


def test_numpy_only_filename_documents_match_pipeline(tmp_path):
    paths = [tmp_path / f"{index}.txt" for index in range(len(TEXTS))]
    for path, text in zip(paths, TEXTS, strict=True):
        path.write_text(text, encoding="utf-8")
    pipeline = fit_pipeline(TermWeightVectorizer(k=40, input="filename"), paths)
    assert_matches_at_each_batch_size(pipeline, paths)


def test_numpy_only_file_object_documents_match_pipeline():
    contents = [text.encode() for text in TEXTS]
    pipeline = fit_pipeline(TfidfVectorizer(input="file"), map(io.BytesIO, contents))
    [outputs] = compute_outputs_in_both_environments(
        serialize_pipeline(pipeline), [contents], as_files=True
    )
    assert_outputs_close(outputs, fit_pipeline(TfidfVectorizer()), TEXTS)


@pytest.mark.parametrize("name", ["word", "char_wb"])
def test_numpy_only_batch_of_100000_documents_matches_pipeline(name):
    pipeline = fit_pipeline(VECTORIZERS[name]())
    unique_texts = [text[-24:] for text in DOCUMENTS]
    rows = np.random.default_rng(0).integers(len(unique_texts), size=100_000)
    unique_outputs, outputs = compute_outputs_in_both_environments(
        serialize_pipeline(pipeline), [unique_texts, [unique_texts[i] for i in rows]]
    )
    assert_outputs_close(unique_outputs, pipeline, unique_texts)
    for method_name, values in unique_outputs.items():
        assert_allclose(outputs[method_name], values[rows], atol=1e-10)


@pytest.mark.parametrize("target", ["two", "multilabel"])
def test_numpy_only_weighted_score_matches_accuracy_score(target):
    pipeline = linear_models.fit_model("svm", "one-vs-rest", target)
    y, weights = linear_models.TARGETS[target], np.arange(120) % 4
    predicted = compact_pipeline(pipeline).predict(LONG_TEXTS)
    actual = run_numpy_only(
        worker.compute_score, serialize_pipeline(pipeline), LONG_TEXTS, y, weights
    )
    assert actual == pytest.approx(accuracy_score(y, predicted, sample_weight=weights))
    assert actual == pytest.approx(pipeline.score(LONG_TEXTS, y, weights), abs=0.03)


@pytest.mark.parametrize("name", ["word", "char", "union", "unicode accents"])
def test_numpy_only_explain_matches_pipeline(name):
    pipeline = fit_pipeline(VECTORIZERS[name]())
    data, text = serialize_pipeline(pipeline), f"<b> {TEXTS[0]}"
    actual = run_numpy_only(worker.render_explanation, data, text)
    assert actual == worker.render_explanation(data, text)
    assert "&lt;" in actual["html"]
    expected = explain(pipeline, text)
    assert actual["classes"] == (expected.label, expected.against)
    expected_total = sum(expected.to_dict()["contribution"])
    total = sum(actual["columns"]["contribution"])
    assert total == pytest.approx(expected_total, abs=0.1)


def test_numpy_only_pickle_round_trip_preserves_model():
    pipeline = fit_pipeline(VECTORIZERS["union"]())
    compact = compact_pipeline(pipeline)
    predicted, pickled, saved = run_numpy_only(
        worker.round_trip_pickle, pickle.dumps(compact), DOCUMENTS
    )
    assert_array_equal(predicted, compact.predict(DOCUMENTS))
    assert_array_equal(pickle.loads(pickled).predict(DOCUMENTS), predicted)
    assert saved == serialize_pipeline(pipeline)


@pytest.mark.parametrize("name", RECORDED["outputs"])
def test_numpy_only_released_file_gives_recorded_outputs(name):
    [outputs] = compute_outputs_in_both_environments(
        SAVED_DIRECTORY / f"compact-1-{name}.xz", [RECORDED["texts"]]
    )
    expected = dict(RECORDED["outputs"][name])
    assert outputs["predict"].tolist() == expected.pop("predict")
    for method_name, values in expected.items():
        assert_allclose(outputs[method_name], values, atol=1e-8)


def test_numpy_only_invalid_documents_raise_same_errors():
    path = SAVED_DIRECTORY / "compact-1.xz"
    inputs = ["goal", None, ["goal", None], [["goal"], 1], np.full((2, 2), "goal")]
    messages = run_numpy_only(worker.collect_error_messages, path, inputs)
    assert len(messages) == len(inputs)
    assert messages == worker.collect_error_messages(path, inputs)


def test_numpy_only_training_names_raise_import_error_naming_package():
    messages = run_numpy_only(worker.collect_import_errors)
    inference_names = {"CompactClassifier", "Explanation", "explain"}
    result_class_names = {"ContingencyTable", "KeynessReport", "TermReport"}
    importable_names = set(termweight.__all__) - set(messages)
    assert importable_names - result_class_names == inference_names
    for name, message in messages.items():
        assert f"termweight.{name} " in message
        assert "pip install scikit-learn" in message
