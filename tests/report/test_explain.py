"""Test `explain` and its `Explanation`."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from inference.helpers import fit_multilabel_frame_model, reload_compact_model
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from termweight import (
    CompactClassifier,
    TermWeightVectorizer,
    compact_pipeline,
    explain,
    prune_pipeline,
    top_terms,
)

from support import composite_models, linear_models
from support.datasets import LONG_TEXTS, LONG_Y, TEXTS, TOPICS

DOCUMENT = LONG_TEXTS[5]
TABLE = {"size": [1.0, 2.0, 3.0, 5.0], "text": TEXTS[:4], "other": TEXTS[:4][::-1]}
FRAME_TYPES = [pd.DataFrame, pl.DataFrame, pa.table]


def compute_total(report):
    return report.intercept + sum(report.to_dict()["contribution"])


def compute_class_scores(model, X):
    """Return each class's decision value or log-probability, before any calibration."""
    if hasattr(model, "calibrated_classifiers_"):
        fold_scores = [
            compute_class_scores(fold.estimator, X)
            for fold in model.calibrated_classifiers_
        ]
        return np.mean(fold_scores, axis=0)
    if not hasattr(model, "decision_function"):
        return model.predict_log_proba(X)[0]
    scores = model.decision_function(X)[0]
    return scores if np.ndim(scores) else np.array([0, scores])


def fit_table_model(table, text_column, numeric_columns):
    transformer = make_column_transformer(
        (CountVectorizer(), text_column), (StandardScaler(), numeric_columns)
    )
    return make_pipeline(transformer, LinearSVC()).fit(table, [0, 0, 1, 1])


@pytest.mark.parametrize("target", ["two", "many"])
@pytest.mark.parametrize(
    ("name", "wrapper"),
    [
        *((name, "alone") for name in linear_models.CLASSIFIERS),
        ("svm", "one-vs-rest outside"),
        ("svm", "calibrated outside"),
        ("multinomial", "calibrated outside"),
    ],
)
def test_explain_contributions_sum_to_score_difference(name, wrapper, target):
    model = linear_models.fit_model(name, wrapper, target)
    classes = model.classes_.tolist()
    scores = compute_class_scores(model, [DOCUMENT])
    report = explain(model, DOCUMENT)
    assert report.label == model.predict([DOCUMENT])[0]
    if wrapper == "alone":
        assert report.against == classes[scores.argsort()[-2]]
    for label, against in (
        (report.label, report.against),
        classes[:2],
        classes[::-1][:2],
    ):
        report = explain(model, DOCUMENT, label=label, against=against)
        expected = scores[classes.index(label)] - scores[classes.index(against)]
        assert_allclose(compute_total(report), expected, atol=1e-8)


def test_explain_tfidf_contribution_equals_value_times_weight():
    model = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(LONG_TEXTS, LONG_Y)
    frame = pd.DataFrame(explain(model, DOCUMENT, label=1, against=3).to_dict())
    term_indices = [model[0].vocabulary_[term] for term in frame.term]
    expected = model[0].transform([DOCUMENT]).toarray()[0] * (
        model[1].coef_[1] - model[1].coef_[3]
    )
    assert_allclose(frame.contribution, expected[term_indices])
    assert frame.contribution.is_monotonic_decreasing
    assert frame.set_index("term")["count"].to_dict() == (
        pd.Series(DOCUMENT.lower().split()).value_counts().to_dict()
    )


def test_explain_multilabel_model_compares_label_with_absence():
    model = linear_models.fit_model("svm", "one-vs-rest", "multilabel")
    scores = model.decision_function([DOCUMENT])[0]
    report = explain(model, DOCUMENT)
    assert (report.label, report.against) == (scores.argmax(), None)
    assert_allclose(compute_total(explain(model, DOCUMENT, label=2)), scores[2])
    assert str(explain(model, DOCUMENT, label=2)).startswith("2 against not 2")


@pytest.mark.parametrize("name", ["selectors in columns", "a list of one column"])
def test_explain_column_transformer_accepts_exactly_one_row(name):
    model, frame = composite_models.fit_model(name)
    scores = np.sort(compute_class_scores(model, frame.iloc[[5]]))
    for row in frame.iloc[5], frame.iloc[[5]], pl.from_pandas(frame)[5]:
        for variant in model, prune_pipeline(model):
            report = explain(variant, row)
            assert_allclose(compute_total(report), scores[-1] - scores[-2])
            assert {"body: word", "age: other"} <= set(report.to_dict()["step"])
    for invalid_document in "a text", frame:
        with pytest.raises(ValueError, match="one row"):
            explain(model, invalid_document)


@pytest.mark.parametrize("frame_type", FRAME_TYPES)
@pytest.mark.parametrize(
    ("text_column", "numeric_columns"),
    [
        ("text", ["size"]),
        (1, [0]),
        (-2, [True, False, False]),
        (1, slice(0, 1)),
        ("text", slice("size", "size")),
        ("text", lambda frame: ["size"]),
    ],
)
def test_explain_reordered_frame_selects_columns_by_name(
    text_column, numeric_columns, frame_type
):
    frame = pd.DataFrame(TABLE)
    model = fit_table_model(frame, text_column, numeric_columns)
    row = frame_type({name: TABLE[name][:1] for name in ["text", "other", "size"]})
    report = explain(model, row, label=1)
    assert_allclose(
        compute_total(report), model.decision_function(frame[:1]), atol=1e-8
    )
    assert set(report.to_dict()["step"]) == {"text: word", "size: other"}


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_explain_model_without_column_names_selects_by_index(container):
    table = pd.DataFrame(TABLE).to_numpy()
    model = fit_table_model(container(table), 1, [0])
    for row in table[:1], pd.DataFrame(table[:1], columns=[2, 0, 1]):
        report = explain(model, row, label=1)
        assert_allclose(compute_total(report), model.decision_function(row), atol=1e-8)
    with pytest.raises(ValueError, match=r"2 columns.*fitted on 3"):
        explain(model, table[:1, :2])


@pytest.mark.parametrize("frame_type", FRAME_TYPES)
def test_explain_missing_column_raises(frame_type):
    model = fit_table_model(pd.DataFrame(TABLE), "text", ["size"])
    with pytest.raises(ValueError, match=r"is missing the columns \['size'\]"):
        explain(model, frame_type({"text": ["goal"]}))


def test_explain_compact_subclass_with_override_raises(tmp_path):
    class Overriding(CompactClassifier):
        def predict(self, X):
            return super().predict(X)[::-1]

    compact_pipeline(linear_models.fit_model("svm", "alone", "two")).save(
        tmp_path / "model"
    )
    with pytest.raises(ValueError, match="Overriding overrides predict"):
        explain(Overriding.load(tmp_path / "model"), DOCUMENT)


def test_reports_with_many_classes_use_linear_memory():
    n_classes = 8000  # an identity matrix would take 512 MB
    model = make_pipeline(CountVectorizer(), LinearSVC()).fit(["aa", "bb"], [0, 1])
    model[-1].classes_ = np.arange(n_classes)
    model[-1].coef_ = np.random.default_rng(0).normal(size=(n_classes, 2))
    model[-1].intercept_ = np.zeros(n_classes)
    tracemalloc.start()
    try:
        report = explain(model, "aa")
        top_terms(model, by="weight")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert report.label == model.predict(["aa"])[0]
    assert peak_bytes < 100e6


def test_explain_array_input_selects_text_column_by_index():
    table = np.array([TEXTS, TEXTS[::-1]], dtype=object).T
    transformer = make_column_transformer((TermWeightVectorizer(k=2), 1))
    model = make_pipeline(transformer, MultinomialNB()).fit(table, TOPICS)
    assert explain(model, table[:1]).to_dict()["term"] == ["vote"]


@pytest.mark.parametrize(
    ("document", "options", "message"),
    [
        (["goal"], {}, "not text"),
        (None, {}, "not text"),
        ("goal", {"label": "art"}, "label='art' is not a class"),
        ("goal", {"against": "art"}, "against='art' is not a class"),
        ("goal", {"label": "news", "against": "news"}, "both"),
    ],
)
def test_explain_invalid_arguments_raise(document, options, message):
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(TEXTS, TOPICS)
    with pytest.raises(ValueError, match=message):
        explain(model, document, **options)


def test_explanation_long_markup_is_escaped_and_truncated():
    union = make_union(CountVectorizer(), CountVectorizer(analyzer="char"))
    model = make_pipeline(union, MultinomialNB()).fit(["<b>$x$", "go"], ["<i>", "$^$"])
    report = explain(model, "<b>$x$ go " * 100_000)
    html = report._repr_html_()
    assert "<b>" not in html
    assert "<i>" not in html
    assert len(html) < 200_000
    assert set(report.to_dict()["step"]) == {"word", "char"}
    report.plot().figure.canvas.draw()
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_explain_empty_document_reports_only_intercept():
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(TEXTS[1:], TOPICS[1:])
    report = explain(model, "")
    assert (report.label, report.to_dict()["term"]) == ("news", [])
    assert_allclose(report.intercept, np.log(2))
    assert "<bdi>news</bdi> against" in report._repr_html_()
    assert not report.plot().patches


@pytest.mark.parametrize(
    "convert", [lambda model: model, reload_compact_model], ids=["original", "compact"]
)
def test_explain_multilabel_frame_shows_and_accepts_column_names(convert):
    model = convert(fit_multilabel_frame_model())
    assert str(explain(model, "goal")).startswith("sport against not sport:")
    report = explain(model, "vote tax", label="économie", against="sport")
    assert (report.label, report.against) == ("économie", "sport")
    assert "<bdi>économie</bdi>" in report._repr_html_()
    assert str(explain(model, "vote tax", label=2, against=0)) == str(report)
    with pytest.raises(ValueError, match="économie"):
        explain(model, "goal", label="art")
