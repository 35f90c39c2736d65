"""Test temperature scaling, threshold classifiers and `SVC` against scikit-learn."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import termweight as tw
from termweight._models.extract_features import extract_linear_model

from support.datasets import LONG_TEXTS
from support.linear_models import (
    DECISION_RULE_MODELS,
    DOCUMENTS,
    STRING_TARGETS,
    TARGETS,
    THRESHOLD_BASES,
    fit_decision_rule_model,
    make_temperature_scaled,
    make_tfidf_pipeline,
)

BINARY_Y = TARGETS["two"]


def assert_predictions_match(model, X=DOCUMENTS):
    linear_model = extract_linear_model(model)
    scores = linear_model.score_documents(X)
    output_layer = linear_model.output_layer
    assert_array_equal(output_layer.predict_labels(scores), model.predict(X))
    if hasattr(model, "predict_proba"):
        actual = output_layer.compute_class_probabilities(scores)
        assert_allclose(actual, model.predict_proba(X), atol=1e-6)


@pytest.fixture(scope="module", params=DECISION_RULE_MODELS)
def model(request):
    return fit_decision_rule_model(request.param)


def test_extraction_any_decision_rule_matches_original(model):
    assert_predictions_match(model)


def test_explain_any_decision_rule_defaults_to_predicted_label(model):
    documents = DOCUMENTS[::8]
    labels = [tw.explain(model, document).label for document in documents]
    assert labels == model.predict(documents).tolist()


@pytest.mark.parametrize("by", ["score", "weight"])
def test_top_terms_any_decision_rule_lists_original_classes(model, by):
    labels = tw.top_terms(model, by=by).to_dict()["label"]
    assert set(labels) == set(model.classes_)


def test_compact_pipeline_any_decision_rule_matches_original_after_load(model):
    file = io.BytesIO()
    tw.compact_pipeline(model).save(file)
    loaded = tw.CompactClassifier.load(file.getvalue())
    assert np.mean(loaded.predict(DOCUMENTS) == model.predict(DOCUMENTS)) > 0.95
    if hasattr(model, "predict_proba"):
        expected = model.predict_proba(DOCUMENTS)
        assert abs(loaded.predict_proba(DOCUMENTS) - expected).mean() < 0.01


def test_prune_pipeline_any_decision_rule_matches_original(model):
    serialized = pickle.dumps(tw.prune_pipeline(model))
    assert b"termweight." not in serialized
    pruned = pickle.loads(serialized)
    assert_array_equal(pruned.predict(DOCUMENTS), model.predict(DOCUMENTS))
    assert_predictions_match(pruned)


@pytest.mark.parametrize(
    "fit_wrapper",
    [
        FixedThresholdClassifier,
        lambda base: FixedThresholdClassifier(base).fit(LONG_TEXTS, BINARY_Y),
        lambda base: FixedThresholdClassifier(FrozenEstimator(base)).fit(
            LONG_TEXTS, BINARY_Y
        ),
        lambda base: TunedThresholdClassifierCV(base, cv="prefit", refit=False).fit(
            LONG_TEXTS, BINARY_Y
        ),
    ],
    ids=["prefit", "refitted", "frozen", "tuned prefit"],
)
def test_prune_pipeline_threshold_of_fitted_pipeline_has_no_dropped_terms(fit_wrapper):
    texts = [f"{LONG_TEXTS[0]} droppedterm", *LONG_TEXTS[1:]]
    base = make_pipeline(CountVectorizer(), tw.TermWeightSelector(k=5), MultinomialNB())
    model = fit_wrapper(base.fit(texts, BINARY_Y))
    pruned = tw.prune_pipeline(model)
    assert b"droppedterm" in pickle.dumps(model)
    assert b"droppedterm" not in pickle.dumps(pruned)
    assert_array_equal(pruned.predict(DOCUMENTS), model.predict(DOCUMENTS))


@pytest.mark.parametrize("pos_label", ["no", "yes"])
@pytest.mark.parametrize("name", THRESHOLD_BASES)
def test_extraction_boundary_and_tied_thresholds_match_original(name, pos_label):
    base = make_tfidf_pipeline(THRESHOLD_BASES[name]()).fit(LONG_TEXTS, BINARY_Y)
    is_second = pos_label == "yes"
    tied_thresholds = {}
    if hasattr(base, "predict_proba"):
        tied_thresholds["predict_proba"] = base.predict_proba([""])[0, int(is_second)]
    if hasattr(base, "decision_function"):
        score = base.decision_function([""])[0]
        tied_thresholds["decision_function"] = score if is_second else -score
    for method_name, tied_threshold in tied_thresholds.items():
        for threshold in ["auto", 0, 1, 1.5, -np.inf, tied_threshold]:
            model = FixedThresholdClassifier(
                base,
                threshold=threshold,
                pos_label=pos_label,
                response_method=method_name,
            )
            assert_predictions_match(model)
        assert tw.explain(model, "").label == model.predict([""])[0]


@pytest.mark.parametrize("threshold", [0, 1.5])
def test_compact_pipeline_unreachable_threshold_predicts_one_class(threshold):
    base = make_tfidf_pipeline(LogisticRegression()).fit(LONG_TEXTS, BINARY_Y)
    model = FixedThresholdClassifier(base, threshold=threshold)
    compact = tw.compact_pipeline(model)
    assert_array_equal(compact.predict(DOCUMENTS), model.predict(DOCUMENTS))


@pytest.mark.parametrize("name", ["logistic", "multinomial", "calibrated"])
def test_verification_ignored_threshold_raises_naming_step(name, monkeypatch):
    classifier = FixedThresholdClassifier(THRESHOLD_BASES[name](), threshold=0.7)
    model = make_tfidf_pipeline(classifier).fit(LONG_TEXTS, BINARY_Y)
    monkeypatch.setattr(
        FixedThresholdClassifier, "predict", lambda self, X: self.estimator_.predict(X)
    )
    with pytest.raises(ValueError, match=r"FixedThresholdClassifier in .* labels"):
        tw.explain(model, "")


@pytest.mark.parametrize(
    ("params", "target", "message"),
    [
        ({"pos_label": "other"}, "two", "pos_label='other'"),
        ({"response_method": "decision_function"}, "two", "response_method='auto'"),
        ({}, "many", "not binary"),
    ],
)
def test_extraction_invalid_threshold_classifier_raises(params, target, message):
    base = make_tfidf_pipeline(MultinomialNB()).fit(LONG_TEXTS, TARGETS[target])
    with pytest.raises(ValueError, match=message):
        extract_linear_model(FixedThresholdClassifier(base, **params))


@pytest.mark.parametrize("function", [extract_linear_model, tw.prune_pipeline])
@pytest.mark.parametrize("cls", [FixedThresholdClassifier, TunedThresholdClassifierCV])
def test_threshold_classifier_unfitted_raises(cls, function):
    with pytest.raises(NotFittedError):
        function(cls(make_tfidf_pipeline(MultinomialNB())))


@pytest.mark.parametrize("target", STRING_TARGETS)
@pytest.mark.parametrize("classifier", [LogisticRegression, MultinomialNB])
def test_extraction_temperature_with_float32_features_passes_verification(
    classifier, target
):
    model = make_pipeline(
        TfidfVectorizer(dtype=np.float32), make_temperature_scaled(classifier())
    ).fit(LONG_TEXTS, STRING_TARGETS[target])
    linear_model = extract_linear_model(model)
    scores = linear_model.score_documents(DOCUMENTS)
    actual = linear_model.output_layer.compute_class_probabilities(scores)
    assert_allclose(actual, model.predict_proba(DOCUMENTS), atol=1e-3)


def test_top_terms_temperature_around_pipeline_matches_uncalibrated():
    y = STRING_TARGETS["many"]
    base = make_tfidf_pipeline(MultinomialNB()).fit(LONG_TEXTS, y)
    model = CalibratedClassifierCV(base, method="temperature", ensemble=False, cv=2)
    actual = tw.top_terms(model.fit(LONG_TEXTS, y))
    assert actual.to_dict() == tw.top_terms(base).to_dict()


def test_extraction_svc_fitted_on_dense_input_matches_original():
    columns = ColumnTransformer([("text", TfidfVectorizer(), 0)], sparse_threshold=0)
    X = np.array(LONG_TEXTS, object)[:, None]
    model = make_pipeline(columns, SVC(kernel="linear")).fit(X, BINARY_Y)
    assert isinstance(model[-1].coef_, np.ndarray)
    assert_predictions_match(model, X)


def test_extraction_svc_with_decision_value_of_zero_matches_original():
    model = make_pipeline(CountVectorizer(), SVC(kernel="linear"))
    model.fit(["goal", "vote"], [0, 1])
    assert model.decision_function([""]) == 0
    assert_predictions_match(model, [""])


@pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning")
def test_extraction_svc_with_probabilities_raises():
    model = make_tfidf_pipeline(SVC(kernel="linear", probability=True))
    with pytest.raises(ValueError, match="SVC has probability=True"):
        extract_linear_model(model.fit(LONG_TEXTS, BINARY_Y))
