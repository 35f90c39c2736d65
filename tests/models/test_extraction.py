"""Test `extract_linear_model` against the prediction methods of the originals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegressionCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MaxAbsScaler, Normalizer
from sklearn.svm import SVC, LinearSVC

from termweight import TermWeightSelector, prune_pipeline
from termweight._models.extract_features import extract_linear_model

from support import composite_models, linear_models
from support.datasets import LONG_TEXTS, LONG_Y
from support.linear_models import DOCUMENTS, TARGETS


def assert_extraction_matches(model, X=DOCUMENTS, has_constant_labels=False):
    linear_model = extract_linear_model(model)
    output_layer = linear_model.output_layer
    scores = linear_model.compute_scores(linear_model.compute_features(X))
    if not has_constant_labels and hasattr(model, "decision_function"):
        expected = model.decision_function(X)
        assert_allclose(scores.reshape(expected.shape), expected, atol=1e-8)
    if output_layer.activations or not has_constant_labels:
        assert bool(output_layer.activations) == hasattr(model, "predict_proba")
    if output_layer.activations:
        actual = output_layer.compute_probabilities(scores)
        expected = model.predict_proba(X)[:, -actual.shape[1] :]
        assert_allclose(actual, expected, atol=1e-7)
    rows = (
        slice(None)
        if has_constant_labels
        else linear_models.has_decision_margin(model, X)
    )
    assert_array_equal(
        output_layer.predict_labels(scores)[rows], model.predict(X)[rows]
    )


@pytest.mark.parametrize(
    ("name", "meta_estimator", "target"), linear_models.LINEAR_MODEL_CASES
)
def test_extraction_linear_model_matches_original(name, meta_estimator, target):
    assert_extraction_matches(linear_models.fit_model(name, meta_estimator, target))


@pytest.mark.parametrize("target", ["two", "many"])
@pytest.mark.parametrize("name", linear_models.CLASSIFIERS)
def test_extraction_calibrated_classifier_matches_original(name, target):
    assert_extraction_matches(linear_models.fit_model(name, "calibrated", target))


@pytest.mark.parametrize("name", ["svm", "logistic", "log loss"])
def test_extraction_sparsified_coefficients_match_original(name):
    model = linear_models.fit_model(name, "alone", "many")
    model[-1].sparsify()
    assert_extraction_matches(model)


@pytest.mark.parametrize("target", ["two", "many"])
def test_extraction_logistic_regression_cv_matches_original(target):
    classifier = LogisticRegressionCV(alphas=[0.1, 1], cv=2, scoring="accuracy")
    assert_extraction_matches(
        linear_models.make_tfidf_pipeline(classifier).fit(LONG_TEXTS, TARGETS[target])
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("target", ["two", "many"])
@pytest.mark.parametrize("name", ["logistic", "multinomial"])
def test_extraction_calibrated_saturated_probabilities_match_original(
    name, target, dtype
):
    classifier = linear_models.make_calibrated(linear_models.CLASSIFIERS[name]())
    model = make_pipeline(CountVectorizer(dtype=dtype), classifier)
    model.fit(LONG_TEXTS, TARGETS[target])
    documents = [f"{text} " * 3000 for text in LONG_TEXTS[:5]]
    linear_model = extract_linear_model(model)
    scores = linear_model.compute_scores(linear_model.compute_features(documents))
    actual = linear_model.output_layer.compute_probabilities(scores)
    expected = model.predict_proba(documents)[:, -actual.shape[1] :]
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("meta_estimator", ["alone", "one-vs-rest"])
def test_extraction_all_zero_probabilities_match_original(meta_estimator):
    model = linear_models.fit_model("huber", meta_estimator, "many")
    for classifier in getattr(model[-1], "estimators_", [model[-1]]):
        classifier.intercept_ -= 100
    expected = 0 if meta_estimator == "one-vs-rest" else 1 / len(model.classes_)
    assert_allclose(model.predict_proba(DOCUMENTS), expected)
    assert_extraction_matches(model)


@pytest.mark.parametrize("norm", ["l1", "l2"])
@pytest.mark.parametrize(
    "steps",
    [
        [make_union(SelectKBest(chi2), TermWeightSelector(k=20))],
        [make_union(SelectKBest(chi2), "passthrough"), Normalizer()],
        [make_union(Normalizer(), "passthrough", SelectKBest(chi2))],
        [make_union("passthrough", make_union("passthrough", SelectKBest(chi2)))],
        [make_union("passthrough", "passthrough") for _ in range(2)],
    ],
)
def test_extraction_norm_before_union_matches_original(steps, norm):
    model = make_pipeline(TfidfVectorizer(norm=norm), *steps, LinearSVC())
    assert_extraction_matches(model.fit(LONG_TEXTS, LONG_Y))


@pytest.mark.filterwarnings("ignore:Label")
@pytest.mark.parametrize("label_index", [0, 2])
@pytest.mark.parametrize("name", ["svm", "logistic", "multinomial"])
def test_extraction_constant_labels_match_original(name, label_index):
    y = np.insert(TARGETS["multilabel"], [label_index, 3], [0, 1], axis=1)
    model = linear_models.META_ESTIMATORS["one-vs-rest"](
        linear_models.CLASSIFIERS[name]()
    )
    assert_extraction_matches(model.fit(LONG_TEXTS, y), has_constant_labels=True)


@pytest.mark.parametrize("name", composite_models.NAMES)
def test_extraction_composite_model_and_pruned_copy_match_original(name):
    model, X = composite_models.fit_model(name)
    assert_extraction_matches(model, X)
    assert_extraction_matches(prune_pipeline(model), X)


@pytest.mark.parametrize(
    "steps",
    [
        [TfidfVectorizer(sublinear_tf=True), SelectKBest(chi2, k=20), LinearSVC()],
        [TfidfVectorizer(norm="l1", use_idf=False, binary=True), MultinomialNB()],
        [TfidfVectorizer(), BernoulliNB()],
        [CountVectorizer(), BernoulliNB(binarize=None)],
        [CountVectorizer(dtype=bool), TfidfTransformer(norm=None), MultinomialNB()],
        [CountVectorizer(vocabulary=["wörd1", "wörd0-the", "-"]), MultinomialNB()],
        [make_union(TfidfVectorizer(), TfidfVectorizer(analyzer="char")), LinearSVC()],
        [
            CountVectorizer(),
            make_union(TfidfTransformer(), SelectKBest(chi2, k=5)),
            MultinomialNB(),
        ],
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_extraction_sklearn_only_pipeline_matches_original(steps):
    if getattr(steps[-1], "binarize", 0) is None:
        steps[0].set_params(binary=True)
    assert_extraction_matches(make_pipeline(*steps).fit(LONG_TEXTS, LONG_Y))


class SubclassedSVC(LinearSVC):
    pass


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([CountVectorizer(), SVC(kernel="linear")], "SVC has 4 classes"),
        ([TfidfVectorizer(), SubclassedSVC()], "SubclassedSVC is not"),
        ([HashingVectorizer(n_features=64), LinearSVC()], "HashingVectorizer"),
        ([TfidfVectorizer(), TruncatedSVD(), LinearSVC()], "TruncatedSVD"),
        ([TfidfVectorizer(), MaxAbsScaler(), LinearSVC()], "MaxAbsScaler"),
        ([TfidfVectorizer(), BernoulliNB(binarize=0.2)], "binarize=0 in"),
        ([CountVectorizer(), Normalizer("max"), LinearSVC()], "has norm='max'"),
        ([TfidfVectorizer(), OneVsRestClassifier(SVC())], "SVC has kernel='rbf'"),
        (
            [TfidfVectorizer(), TfidfTransformer(sublinear_tf=True), LinearSVC()],
            "not counts",
        ),
        (
            [
                make_union(TfidfVectorizer(), TfidfVectorizer()),
                Normalizer(),
                LinearSVC(),
            ],
            "Normalizer normalizes",
        ),
        (
            [TfidfVectorizer(), CalibratedClassifierCV(method="isotonic", cv=2)],
            "isotonic",
        ),
    ],
)
def test_extraction_unsupported_step_raises_naming_step(steps, message):
    with pytest.raises(ValueError, match=message) as error:
        extract_linear_model(make_pipeline(*steps).fit(LONG_TEXTS, LONG_Y))
    error.match("(?s)CountVectorizer.*SelectKBest.*Normalizer.*Perceptron.*Tuned")


def test_extraction_unfitted_model_raises():
    with pytest.raises(NotFittedError):
        extract_linear_model(composite_models.make_selector_pipeline())


def test_extraction_model_without_vectorizer_raises():
    with pytest.raises(ValueError, match="not a vectorizer"):
        extract_linear_model(MultinomialNB().fit(np.eye(2), [0, 1]))


def test_extraction_k_changed_after_fit_raises():
    model = composite_models.make_selector_pipeline().fit(LONG_TEXTS, LONG_Y)
    with pytest.raises(ValueError, match=r"20 columns.*fitted to 12"):
        extract_linear_model(model.set_params(termweightselector__k=20))


def test_extraction_norm_changed_after_fit_raises():
    model = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(LONG_TEXTS, LONG_Y)
    with pytest.raises(ValueError, match="changed since"):
        extract_linear_model(model.set_params(tfidfvectorizer__norm=None))


def test_extraction_unnamed_branch_that_reads_files_raises(tmp_path):
    paths = [tmp_path / "first", tmp_path / "second"]
    for path in paths:
        path.write_text(path.name)
    union = make_union(
        CountVectorizer(input="filename"),
        HashingVectorizer(input="filename", n_features=4),
    )
    with pytest.raises(ValueError, match="HashingVectorizer reads files"):
        extract_linear_model(make_pipeline(union, LinearSVC()).fit(paths, [0, 1]))


def test_extracted_sublinear_tf_of_fractional_column_matches_pipeline():
    """Below 1, ``1 + log(x)`` differs from the transformer's non-negative variant."""
    frame = composite_models.FRAME.assign(age=np.linspace(0.1, 0.9, 120))
    columns = ColumnTransformer(
        [("body", CountVectorizer(), "body"), ("age", "passthrough", ["age"])]
    )
    model = make_pipeline(columns, TfidfTransformer(sublinear_tf=True), LinearSVC())
    model.fit(frame, composite_models.LABELS)
    actual = extract_linear_model(model).score_documents(frame)[:, 0]
    np.testing.assert_allclose(actual, model.decision_function(frame), atol=1e-7)
