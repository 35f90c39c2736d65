"""Run the scripts in examples/ as subprocesses, as users do."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from termweight import CompactClassifier, TermWeightVectorizer, compact_pipeline

EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "examples"
TICKET_TEXTS = ["refund invoice", "password locked", "parcel tracking", "crash freeze"]
TICKET_LABELS = ["billing", "login", "shipping", "software"]


@pytest.fixture
def run_example(tmp_path):
    """Return a function that runs an example in `tmp_path`, and returns its output."""

    def run_script(name, *args, expected_returncode=0, stdin=None):
        result = subprocess.run(
            [sys.executable, EXAMPLES_DIRECTORY / f"{name}.py", *args],
            capture_output=True,
            stdin=stdin,
            text=True,
            cwd=tmp_path,
            env={**os.environ, "MPLBACKEND": "Agg"},
        )
        assert result.returncode == expected_returncode, result.stderr
        return result.stdout + result.stderr

    return run_script


def find_numbers(pattern, text):
    return [float(match) for match in re.findall(pattern, text)]


def test_quickstart_example_reports_higher_accuracy_and_smaller_model(run_example):
    output = run_example("quickstart")
    baseline_accuracy, accuracy = find_numbers(r"\n +50 +\S+ +(\S+)%", output)
    assert accuracy > baseline_accuracy
    size_pattern = r"\n(?:pipeline|compact) +\S+ +(\d+)"
    pipeline_size, compact_size = find_numbers(size_pattern, output)
    assert compact_size < pipeline_size / 5
    assert "signal against" in output


def test_lecture_table_example_prints_expected_term4_scores(run_example):
    row = run_example("lecture_table").splitlines()[4].split()
    assert " ".join(row) == "Term4 8.00 4.00 0.50 2.00 6.00 12.00 0.86 0.10 3.75 3.29"


@pytest.mark.parametrize("name", ["streaming", "dask_bag"])
def test_two_pass_example_saves_loadable_compact_model(run_example, name, tmp_path):
    assert "selected 500 terms" in run_example(name)
    model = CompactClassifier.load(tmp_path / "model.xz")
    assert model.predict(["Design a digital filter"]).tolist() == ["signal"]


def test_movie_reviews_example_reproduces_nltk_results(run_example, corpora):
    output = run_example("movie_reviews", corpora / "movie_reviews.jsonl.gz")
    assert "all 39,768 terms: 0.810" in output
    assert find_numbers(r"on 1,000 terms: (\S+)", output)[0] >= 0.810
    assert dict(re.findall(r"(\S+)  (?:neg|pos)  (\S+) : 1", output)) == {
        "uninvolving": "13.03",
        "uplifting": "12.31",
        "schumacher": "11.69",
        "slip": "11.64",
        "astounding": "10.98",
        "avoids": "10.98",
        "outstanding": "10.43",
        "3000": "10.36",
        "palpable": "10.31",
        "seamless": "10.31",
    }
    assert '"It was too scared": neg on all terms' in output


def test_ichi_paper_example_shows_gain_only_with_rbf_svc(run_example, corpora):
    output = run_example("ichi_paper", corpora / "fudan5.jsonl.gz")
    chi2_scores = find_numbers(r"\nchi2 .* (\S+) \+-", output)  # At 1,300 terms.
    ichi_scores = find_numbers(r"\nichi .* (\S+) \+-", output)
    # The tables are accuracy and macro-F1 for the RBF SVC, and then for LinearSVC.
    assert chi2_scores == pytest.approx([83, 83, 96, 96], abs=1)
    assert ichi_scores == pytest.approx([87, 87, 96, 96], abs=1)


@pytest.mark.parametrize(
    ("name", "source"), [("movie_reviews", "NLTK"), ("ichi_paper", "Fudan")]
)
def test_example_with_missing_corpus_reports_data_source(run_example, name, source):
    assert source in run_example(name, "missing.jsonl.gz", expected_returncode=2)


def save_ticket_model(path, classifier, y=TICKET_LABELS):
    pipeline = make_pipeline(TermWeightVectorizer(k="all"), classifier)
    compact_pipeline(pipeline.fit(TICKET_TEXTS, y)).save(path)
    return path


@pytest.fixture
def model_path(tmp_path):
    return save_ticket_model(tmp_path / "model.xz", LogisticRegression(alpha=0.001))


@pytest.fixture
def serve(model_path, monkeypatch):
    """Return the namespace of a new import of serve.py, with MODEL_PATH set."""
    monkeypatch.setenv("MODEL_PATH", str(model_path))
    monkeypatch.delenv("THRESHOLD", raising=False)
    monkeypatch.delenv("MIN_KNOWN_TERMS", raising=False)
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES_DIRECTORY / "serve.py")))


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines()]


def test_serve_with_known_terms_returns_three_most_probable_labels(serve, model_path):
    text = "refund the invoice for my parcel"
    response = serve.Handler(model_path, threshold=0).classify_text(text)
    probabilities = CompactClassifier.load(model_path).predict_proba([text])[0]
    top_labels = response["top_labels"]
    assert (response["label"], response["reason"]) == ("billing", None)
    assert [item["label"] for item in top_labels[:2]] == ["billing", "shipping"]
    assert [item["probability"] for item in top_labels] == pytest.approx(
        sorted(probabilities, reverse=True)[:3], abs=1e-4
    )


def test_serve_below_threshold_returns_unknown_with_top_labels(serve):
    response = serve.handle_event({"text": "refund parcel"})
    assert (response["label"], response["reason"]) == ("unknown", "below_threshold")
    assert len(response["top_labels"]) == 3


@pytest.mark.parametrize(
    ("text", "min_known_terms"),
    [("", 1), ("qwerty", 1), ("\ud800\0", 1), ("refund refund", 2)],
    ids=["empty", "out_of_vocabulary", "surrogate", "repeated_term"],
)
def test_serve_with_too_few_known_terms_returns_unknown(
    serve, monkeypatch, text, min_known_terms
):
    monkeypatch.setenv("THRESHOLD", "0")
    monkeypatch.setenv("MIN_KNOWN_TERMS", str(min_known_terms))
    expected = {"label": "unknown", "reason": "too_few_known_terms", "top_labels": []}
    assert serve.handle_event({"text": text}) == expected


def test_serve_with_two_integer_classes_returns_two_string_labels(serve, model_path):
    save_ticket_model(model_path, LogisticRegression(), y=[7, 7, 3, 3])
    response = serve.handle_event({"text": "refund invoice"})
    assert [item["label"] for item in response["top_labels"]] == ["7", "3"]


def test_serve_with_multilabel_model_returns_column_name(serve, model_path):
    classifier = OneVsRestClassifier(LogisticRegression(alpha=0.001))
    save_ticket_model(model_path, classifier, pd.get_dummies(TICKET_LABELS, dtype=int))
    assert serve.handle_event({"text": "parcel tracking"})["label"] == "shipping"


def test_serve_on_second_event_reuses_loaded_model(serve, model_path):
    first_response = serve.handle_event({"text": "refund invoice"})
    model_path.unlink()
    assert serve.handle_event({"text": "refund invoice"}) == first_response


@pytest.mark.parametrize(
    ("event", "expected_message"),
    [
        (None, 'the key "text"'),
        ({"body": "refund"}, 'the key "text"'),
        ({"text": None}, "must be a string, got NoneType"),
        ({"text": ["refund"]}, "must be a string, got list"),
        ({"text": "a" * 100_001}, "at most 100,000 characters"),
    ],
)
def test_serve_with_invalid_event_returns_error(serve, event, expected_message):
    assert expected_message in serve.handle_event(event)["error"]


def test_serve_without_model_path_raises_runtime_error(serve, monkeypatch):
    monkeypatch.delenv("MODEL_PATH")
    with pytest.raises(RuntimeError, match="MODEL_PATH"):
        serve.handle_event({"text": "refund"})


def test_serve_without_probabilities_raises_value_error(serve, model_path):
    save_ticket_model(model_path, LinearSVC())
    with pytest.raises(ValueError, match="CalibratedClassifierCV"):
        serve.Handler(model_path)


def test_serve_command_with_texts_imports_neither_sklearn_nor_scipy(
    run_example, model_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    output = run_example("serve", model_path, "--threshold", "0.5", *TICKET_TEXTS)
    assert re.findall(r'^{"label": "(\w+)"', output, re.MULTILINE) == TICKET_LABELS
    imported_packages = set(re.findall(r"\| +(\w+)", output))
    assert "numpy" in imported_packages
    assert not {"sklearn", "scipy"} & imported_packages


def test_serve_command_with_invalid_stdin_line_responds_to_every_line(
    run_example, model_path, tmp_path
):
    input_path = tmp_path / "messages.txt"
    input_path.write_bytes(b"a" * 100_001 + b"\n\nrefund \xff invoice\r\n")
    with input_path.open("rb") as stdin:
        output = run_example("serve", model_path, stdin=stdin, expected_returncode=1)
    too_long, empty, invalid_utf8 = parse_json_lines(output)
    assert "at most 100,000 characters" in too_long["error"]
    assert (empty["label"], invalid_utf8["label"]) == ("unknown", "billing")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["missing.xz"], "No such file"),
        ([__file__], "Cannot serve"),
        (["model.xz", "--threshold=70"], "threshold must be from 0 to 1"),
        (["model.xz", "--threshold=nan"], "threshold must be from 0 to 1"),
        (["model.xz", "--min-known-terms=0"], "min_known_terms must be at least 1"),
    ],
)
@pytest.mark.usefixtures("model_path")
def test_serve_command_with_invalid_argument_exits_without_traceback(
    run_example, arguments, expected_message
):
    output = run_example("serve", *arguments, "refund", expected_returncode=1)
    assert expected_message in output
    assert "Traceback" not in output
