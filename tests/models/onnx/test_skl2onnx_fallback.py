"""The export of steps through skl2onnx, and its optional dependencies."""

import pickle
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, StandardScaler
from sklearn.svm import SVC, LinearSVC

import termweight as tw

from .helpers import assert_export_matches, export_and_run
from support import composite_models, linear_models
from support.datasets import LONG_TEXTS, LONG_Y


def fit_forest():
    forest = RandomForestClassifier(3, random_state=0)
    return make_pipeline(composite_models.make_vectorizer(), forest).fit(
        LONG_TEXTS, LONG_Y
    )


@pytest.mark.parametrize(
    "steps",
    [
        [RandomForestClassifier(9, random_state=0)],
        [MaxAbsScaler(), SGDClassifier(random_state=0)],
        [TruncatedSVD(5), StandardScaler(), LogisticRegression()],
        [SVC()],
        [GradientBoostingClassifier(n_estimators=5, random_state=0)],
        [MLPClassifier(4, tol=0.1, random_state=0)],
        [Normalizer("max"), StandardScaler(with_mean=False), LinearSVC(tol=0.1)],
        [TruncatedSVD(5, random_state=0), Normalizer("max"), LinearSVC()],
    ],
)
@pytest.mark.parametrize("y", [LONG_Y, LONG_Y > 1])
def test_to_onnx_nonlinear_steps_and_scalers_match_original(steps, y):
    assert_export_matches(
        make_pipeline(composite_models.make_vectorizer(), *steps).fit(LONG_TEXTS, y)
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "classifier",
    [
        OneVsRestClassifier(SVC()),
        OneVsOneClassifier(LinearSVC()),
        CalibratedClassifierCV(method="isotonic", cv=2),
        BaggingClassifier(LinearSVC(), 3, random_state=0),
        StackingClassifier([("a", MultinomialNB()), ("b", LinearSVC())], cv=2),
        KNeighborsClassifier(),
    ],
)
def test_to_onnx_nonlinear_classifier_matches_or_raises_with_name(classifier):
    model = linear_models.make_tfidf_pipeline(classifier).fit(LONG_TEXTS, LONG_Y)
    try:
        assert_export_matches(model, LONG_TEXTS)
    except ValueError as error:
        assert str(error).startswith(type(classifier).__name__)  # noqa: PT017


def test_to_onnx_regressor_matches_original():
    model = make_pipeline(composite_models.make_vectorizer(), Ridge()).fit(
        LONG_TEXTS, LONG_Y
    )
    assert_allclose(
        export_and_run(model, LONG_TEXTS)[0][:, 0], model.predict(LONG_TEXTS), atol=1e-4
    )


@pytest.mark.parametrize("module_name", ["onnx", "onnxruntime", "skl2onnx"])
def test_to_onnx_missing_package_names_extra(monkeypatch, module_name):
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(ImportError, match=rf"needs {module_name} .*termweight\[onnx\]"):
        tw.to_onnx(fit_forest())


def test_to_onnx_broken_package_reports_cause(monkeypatch, tmp_path):
    (tmp_path / "skl2onnx.py").write_text("from sklearn import RemovedClass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "skl2onnx", raising=False)
    with pytest.raises(ImportError, match=r"name 'RemovedClass'.*Upgrade"):
        tw.to_onnx(fit_forest())


def test_to_onnx_imports_skl2onnx_only_for_nonlinear_models_without_warning():
    linear_steps = [
        [TfidfTransformer(), LinearSVC()],
        [BernoulliNB()],
        [tw.TermWeightTransformer(tf="binary"), CalibratedClassifierCV(cv=2)],
        [MaxAbsScaler(), StandardScaler(with_mean=False), Normalizer(), LinearSVC()],
    ]
    linear_pipelines = [
        make_pipeline(composite_models.make_vectorizer(), *steps).fit(
            LONG_TEXTS, LONG_Y
        )
        for steps in linear_steps
    ]
    program = """
import pickle, sys, termweight
linear_pipelines, forest = pickle.load(sys.stdin.buffer)
for model in linear_pipelines:
    termweight.to_onnx(model)
assert "skl2onnx" not in sys.modules
termweight.to_onnx(forest)
"""
    result = subprocess.run(
        [sys.executable, "-W", "error", "-c", program],
        input=pickle.dumps((linear_pipelines, fit_forest())),
        capture_output=True,
    )
    assert (result.returncode, result.stderr.decode()) == (0, "")
