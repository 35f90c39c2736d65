"""The labels and scores of exported linear classifiers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

import termweight as tw
from termweight._models.extract_features import extract_linear_model
from termweight._models.onnx.graph import GraphBuilder
from termweight._models.onnx.output_nodes import add_output_layer

from .helpers import assert_export_matches, export_and_run
from support import composite_models, linear_models
from support.datasets import LONG_TEXTS, LONG_Y


@pytest.mark.parametrize(("name", "wrap", "target"), linear_models.LINEAR_MODEL_CASES)
def test_to_onnx_linear_classifier_matches_original(name, wrap, target):
    assert_export_matches(linear_models.fit_model(name, wrap, target))


@pytest.mark.parametrize("name", linear_models.DECISION_RULE_MODELS)
def test_to_onnx_any_decision_rule_matches_original(name):
    assert_export_matches(linear_models.fit_decision_rule_model(name))


@pytest.mark.parametrize("threshold", [0, 1, 1.5])
def test_to_onnx_boundary_threshold_matches_original(threshold):
    classifier = FixedThresholdClassifier(LogisticRegression(), threshold=threshold)
    model = linear_models.make_tfidf_pipeline(classifier)
    assert_export_matches(model.fit(LONG_TEXTS, LONG_Y > 1))


@pytest.mark.parametrize("is_last_step", [True, False])
def test_to_onnx_threshold_of_nonlinear_classifier_raises_naming_it(is_last_step):
    forest = RandomForestClassifier(n_estimators=2)
    if is_last_step:
        model = linear_models.make_tfidf_pipeline(FixedThresholdClassifier(forest))
    else:
        model = FixedThresholdClassifier(linear_models.make_tfidf_pipeline(forest))
    with pytest.raises(ValueError, match=r"FixedThresholdClassifier.*linear"):
        tw.to_onnx(model.fit(LONG_TEXTS, LONG_Y > 1))


def test_to_onnx_probabilities_tied_in_float32_preserve_labels():
    model = make_pipeline(CountVectorizer(), OneVsRestClassifier(MultinomialNB()))
    model.fit(["aa " * 9 + "bb", "bb " * 9 + "aa", "cc " * 999], [0, 1, 2])
    texts = ["aa " * n_aa + "bb " * n_bb for n_aa, n_bb in [(4, 3), (3, 4)]]
    for estimator in model[-1].estimators_[:2]:
        probabilities = estimator.predict_proba(model[0].transform(texts))
        assert (np.float32(probabilities[:, 1]) == 1).all()
    assert (
        export_and_run(model, texts)[0].tolist()
        == model.predict(texts).tolist()
        == [0, 1]
    )


def test_to_onnx_saturated_probabilities_tie_as_in_sklearn():
    model = make_pipeline(CountVectorizer(), OneVsRestClassifier(MultinomialNB()))
    model.fit(["aa " * 9 + "bb", "bb " * 9 + "aa", "cc " * 999], [0, 1, 2])
    texts = ["aa " * n_aa + "bb " * n_bb for n_aa, n_bb in [(40, 30), (30, 40)]]
    assert_array_equal(export_and_run(model, texts)[0], model.predict(texts))


def test_to_onnx_boolean_counts_int64_labels_and_sparse_coef_match_original():
    model = make_pipeline(composite_models.make_vectorizer(dtype=bool), LinearSVC())
    model.fit(LONG_TEXTS, LONG_Y.astype(np.int64) + 2**40)[-1].sparsify()
    assert_export_matches(model)


def test_add_output_layer_unknown_activation_raises():
    model = linear_models.fit_model("svm", "calibrated", "two")
    output_layer = extract_linear_model(model).output_layer
    output_layer.activations = ("probit", "mean")
    with pytest.raises(ValueError, match="activation 'probit'"):
        add_output_layer(GraphBuilder(), "scores", output_layer)


def test_to_onnx_all_zero_probabilities_stay_zero():
    model = linear_models.fit_model("huber", "one-vs-rest", "many")
    for estimator in model[-1].estimators_:
        estimator.intercept_[:] = -2
    assert not model.predict_proba([""]).any()
    assert_export_matches(model)


@pytest.mark.parametrize("classifier_type", [MultinomialNB, LogisticRegression])
def test_to_onnx_calibrated_float32_model_matches_original(classifier_type):
    classifier = CalibratedClassifierCV(classifier_type(), cv=2)
    vectorizer = composite_models.make_vectorizer(dtype=np.float32)
    model = make_pipeline(vectorizer, TfidfTransformer(), classifier)
    assert_export_matches(model.fit(LONG_TEXTS, LONG_Y))


@pytest.mark.parametrize(
    "classifier", [LinearSVC(), SVC(), RandomForestClassifier(3, random_state=0)]
)
@pytest.mark.parametrize(
    "classes",
    [
        np.array([2**63 + 1, 2**63 + 2], np.uint64),
        np.array([-(2**40), 2**40]),
        np.array([False, True]),
        np.array([1.0, 2.0**40]),
    ],
    ids=lambda classes: classes.dtype.name,
)
def test_to_onnx_numeric_labels_preserve_values_and_dtype(classes, classifier):
    model = linear_models.make_tfidf_pipeline(classifier).fit(
        LONG_TEXTS, classes[LONG_Y % 2]
    )
    labels, _ = export_and_run(model, LONG_TEXTS)
    assert labels.dtype == classes.dtype
    assert labels.tolist() == model.predict(LONG_TEXTS).tolist()


@pytest.mark.parametrize("classifier", [MultinomialNB(), RandomForestClassifier(3)])
def test_to_onnx_datetime_labels_raise(classifier):
    model = make_pipeline(CountVectorizer(), classifier)
    with pytest.raises(ValueError, match="labels of dtype datetime64"):
        tw.to_onnx(model.fit(LONG_TEXTS, LONG_Y.astype("datetime64[D]")))
