"""Test that a mismatch with scikit-learn raises, and that a correct model passes."""

import io
import re
from functools import wraps

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.feature_extraction.text import (
    CountVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

from termweight import TermWeightVectorizer, compact_pipeline, explain, top_terms
from termweight._models.extract_features import extract_linear_model
from termweight._models.probes import make_probe_documents, score_probe_documents
from termweight._models.verification import (
    MismatchError,
    Predictions,
    check_close,
    check_predictions,
)

from support.datasets import LONG_TEXTS, LONG_Y
from support.linear_models import TARGETS, make_calibrated

# Verification does not depend on how well a model has been fitted.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ENTRY_POINTS = {
    "explain": lambda model: explain(model, LONG_TEXTS[0]),
    "top_terms": lambda model: top_terms(model, by="weight"),
    "compact_pipeline": compact_pipeline,
}


def patch_output(monkeypatch, cls, method_name, modify_output):
    original = getattr(cls, method_name)

    @wraps(original)
    def call_patched(*args, **kwargs):
        return modify_output(original(*args, **kwargs))

    monkeypatch.setattr(cls, method_name, call_patched)


def scale_values(values):
    return values * 0.9


def fit_nested_model(classifier):
    union = make_union(TfidfTransformer(), SelectKBest(chi2))
    return make_pipeline(CountVectorizer(), union, classifier).fit(LONG_TEXTS, LONG_Y)


def assert_explains(model, document, expected):
    report = explain(model, document, label=model.classes_[1])
    total = report.intercept + sum(report.to_dict()["contribution"])
    assert_allclose(total, expected, atol=1e-7)


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize(
    ("classifier", "cls", "method_name"),
    [
        (LinearSVC(), CountVectorizer, "transform"),
        (LinearSVC(), TfidfTransformer, "transform"),
        (LinearSVC(), SelectKBest, "transform"),
        (LinearSVC(), FeatureUnion, "transform"),
        (LinearSVC(), LinearSVC, "decision_function"),
        (LinearSVC(), LinearSVC, "predict"),
        (LinearSVC(), Pipeline, "predict"),
        (LogisticRegression(), LogisticRegression, "predict_proba"),
        (MultinomialNB(), MultinomialNB, "predict_proba"),
        (make_calibrated(MultinomialNB()), MultinomialNB, "predict_proba"),
        (make_calibrated(LinearSVC()), CalibratedClassifierCV, "predict_proba"),
        (OneVsRestClassifier(LinearSVC()), LinearSVC, "decision_function"),
        (OneVsRestClassifier(LinearSVC()), OneVsRestClassifier, "predict"),
    ],
)
def test_verification_patched_method_raises_naming_step(
    classifier, cls, method_name, entry_point, monkeypatch
):
    model = fit_nested_model(classifier)
    explain(model, "")  # a model that has passed before must be verified again
    patch_output(monkeypatch, cls, method_name, scale_values)
    message = f"with {cls.__name__} in scikit-learn {sklearn.__version__}"
    with pytest.raises(ValueError, match=re.escape(message)):
        ENTRY_POINTS[entry_point](model)


@pytest.mark.parametrize("cls", [TfidfVectorizer, ColumnTransformer])
def test_verification_patched_table_step_raises_naming_step(cls, monkeypatch):
    dataframe = pd.DataFrame({"text": LONG_TEXTS, "size": LONG_Y})
    columns = make_column_transformer(
        (CountVectorizer() if cls is ColumnTransformer else cls(), "text"),
        remainder="passthrough",
    )
    model = make_pipeline(columns, LinearSVC()).fit(dataframe, LONG_Y)
    patched_class = cls if cls is ColumnTransformer else TfidfTransformer
    patch_output(monkeypatch, patched_class, "transform", scale_values)
    with pytest.raises(ValueError, match=f"with {cls.__name__} in|has changed since"):
        explain(model, dataframe[:1])


def test_verification_method_replaced_on_instance_raises():
    model = fit_nested_model(LinearSVC())
    explain(model, "")
    model[0].build_analyzer = lambda: str.split
    with pytest.raises(ValueError, match="with CountVectorizer in"):
        explain(model, "")


def test_verification_unchanged_model_runs_once(monkeypatch):
    model = fit_nested_model(LinearSVC())
    calls = []
    patch_output(monkeypatch, LinearSVC, "predict", lambda y: calls.append(y) or y)
    explain(model, "")
    explain(model, "")
    assert len(calls) == 1
    explain(model.fit(LONG_TEXTS, TARGETS["two"]), "")
    assert len(calls) == 2


@pytest.mark.parametrize("cls", [TfidfVectorizer, TermWeightVectorizer])
@pytest.mark.parametrize("input_type", ["file", "filename"])
def test_verification_file_input_reads_only_document(
    input_type, cls, tmp_path, monkeypatch
):
    def make_document(index):
        if input_type == "file":
            return io.StringIO(LONG_TEXTS[index])
        path = tmp_path / f"{index}.txt"
        path.write_text(LONG_TEXTS[index], "utf-8")
        return str(path)

    model = make_pipeline(cls(input=input_type, ngram_range=(1, 2)), LinearSVC())
    model.fit([make_document(i) for i in range(len(LONG_TEXTS))], TARGETS["two"])
    expected = model.decision_function([make_document(0)])
    assert_explains(model, make_document(0), expected)
    compact_pipeline(model)
    patch_output(monkeypatch, LinearSVC, "decision_function", scale_values)
    with pytest.raises(ValueError, match="with LinearSVC in"):
        top_terms(model, by="weight")


@pytest.mark.parametrize("cls", [TfidfVectorizer, TermWeightVectorizer])
@pytest.mark.parametrize(
    ("options", "make_document"),
    [
        ({"analyzer": list}, str.split),
        ({"analyzer": list}, lambda text: iter(text.split())),
        ({"analyzer": list}, lambda text: [(word, "N") for word in text.split()]),
        ({"preprocessor": lambda row: row["text"]}, lambda text: {"text": text}),
        (
            {
                "tokenizer": lambda text: text.split("|")[1].split(),
                "token_pattern": None,
            },
            lambda text: f"header|{text}",
        ),
    ],
)
def test_verification_user_function_is_not_given_probes(options, make_document, cls):
    model = make_pipeline(cls(**options), LinearSVC())
    model.fit([make_document(text) for text in LONG_TEXTS], TARGETS["two"])
    expected = model.decision_function([make_document(LONG_TEXTS[0])])
    assert_explains(model, make_document(LONG_TEXTS[0]), expected)
    linear_model = extract_linear_model(model)
    scores = score_probe_documents(linear_model, make_probe_documents(linear_model))
    assert len(np.unique(scores)) > 20


def test_verification_table_with_restricted_values_passes():
    n_rows = len(LONG_TEXTS)
    dataframe = pd.DataFrame(
        {
            "text": LONG_TEXTS,
            "channel": np.resize(["mail", "chat"], n_rows),
            "date": pd.date_range("2020-01-01", periods=n_rows),
            "unused": None,
        }
    )
    get_month = FunctionTransformer(lambda dates: dates.dt.month.to_frame())
    columns = make_column_transformer(
        (TfidfVectorizer(), "text"), (OneHotEncoder(), ["channel"]), (get_month, "date")
    )
    model = make_pipeline(columns, LogisticRegression()).fit(dataframe, TARGETS["two"])
    assert_explains(model, dataframe[:1], model.decision_function(dataframe[:1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("target", ["two", "many"])
@pytest.mark.parametrize(
    "meta_estimator",
    [lambda classifier: classifier, make_calibrated, OneVsRestClassifier],
)
@pytest.mark.parametrize(
    "classifier",
    [
        MultinomialNB(alpha=1e-9),
        ComplementNB(norm=True),
        BernoulliNB(alpha=1e-3),
        LogisticRegression(alpha=1e-6),
        LinearSVC(C=1e-9),
        SGDClassifier("modified_huber", random_state=0),
        SGDClassifier("log_loss", random_state=0),
    ],
    ids=repr,
)
def test_verification_saturated_or_tied_scores_pass(
    classifier, meta_estimator, target, dtype
):
    model = make_pipeline(CountVectorizer(dtype=dtype), meta_estimator(classifier))
    extract_linear_model(model.fit(LONG_TEXTS, TARGETS[target]))


@pytest.mark.parametrize("actual", [[1.0, 2.1], [1.0, np.nan], [[1.0, 2.0]]])
def test_check_close_different_values_raise(actual):
    with pytest.raises(MismatchError):
        check_close(np.array(actual), np.array([1.0, 2.0]))


def test_check_predictions_labels_may_differ_only_near_tie():
    expected = Predictions(np.array([1, 1]), np.array([1e-5, 1.0]))
    check_predictions(Predictions(np.array([0, 1])), expected)
    with pytest.raises(MismatchError, match="1 of its 2 labels"):
        check_predictions(Predictions(np.array([1, 0])), expected)
