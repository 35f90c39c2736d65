"""`to_onnx`: its inputs, its verification and its error messages."""

import re
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
)
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, LinearSVC

import termweight as tw

import common
from .helpers import assert_export_matches, export_and_run, onnxruntime
from support import composite_models, linear_models
from support.datasets import LONG_TEXTS, LONG_Y


@pytest.mark.parametrize("name", composite_models.NAMES)
def test_to_onnx_composite_model_matches_labels(name):
    model, data = composite_models.fit_model(name)
    assert_array_equal(export_and_run(model, data)[0].ravel(), model.predict(data))


def test_to_onnx_used_function_of_text_raises_naming_it():
    lengths = FunctionTransformer(composite_models.compute_length_features)
    model = make_pipeline(make_union(CountVectorizer(), lengths), MultinomialNB())
    with pytest.raises(ValueError, match="FunctionTransformer"):
        tw.to_onnx(model.fit(LONG_TEXTS, LONG_Y))


def test_to_onnx_size_grows_linearly_with_class_count():
    def compute_size(n_classes):
        texts = [f"w{i} v{i}" for i in range(n_classes)]
        model = OneVsRestClassifier(
            make_pipeline(CountVectorizer(), tw.TermWeightSelector(k=4), LinearSVC())
        )
        return tw.to_onnx(model.fit(texts, range(n_classes))).ByteSize()

    assert compute_size(16) < 4.4 * compute_size(4)


def test_to_onnx_mismatch_on_user_texts_raises():
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(["ok", "no"], [0, 1])
    tw.to_onnx(model, texts=pd.Series(["OK then"]))
    with pytest.raises(ValueError, match=r"CountVectorizer.*off by"):
        tw.to_onnx(model, texts=iter(["O\N{KELVIN SIGN}"]))


def test_to_onnx_empty_batch_and_arbitrary_column_names_are_accepted():
    assert export_and_run(composite_models.fit_model("pipeline")[0], [])[1].shape == (
        0,
        4,
    )
    dataframe = pd.DataFrame({"review text": LONG_TEXTS, "label": LONG_Y})
    columns = make_column_transformer(
        (composite_models.make_vectorizer(), "review text"), ("passthrough", ["label"])
    )
    assert_export_matches(
        make_pipeline(columns, MultinomialNB()).fit(dataframe, LONG_Y), dataframe
    )
    model = make_pipeline(composite_models.make_vectorizer(), MultinomialNB())
    assert_export_matches(model.fit(dataframe[["review text"]], LONG_Y))


def test_to_onnx_model_without_vectorizer_raises():
    model = make_pipeline(tw.TermWeightSelector(k=1), MultinomialNB())
    with pytest.raises(ValueError, match="starts with a vectorizer"):
        tw.to_onnx(model.fit(np.eye(2), [0, 1]))


@pytest.mark.parametrize(
    ("step_type", "method_name"),
    [
        (LogisticRegression, "predict_proba"),
        (LogisticRegression, "predict"),
        (TfidfTransformer, "transform"),
        (tw.TermWeightVectorizer, "transform"),
    ],
)
def test_to_onnx_changed_method_raises_with_step_and_version(
    monkeypatch, step_type, method_name
):
    model = linear_models.make_tfidf_pipeline(LogisticRegression()).fit(
        LONG_TEXTS, LONG_Y
    )
    method = getattr(step_type, method_name)

    def compute_scaled_values(self, X):
        values = method(self, X)
        return 3 * values

    monkeypatch.setattr(step_type, method_name, compute_scaled_values)
    version = re.escape(sklearn.__version__)
    message = f"{step_type.__name__} in scikit-learn {version}: "
    with pytest.raises(ValueError, match=message):
        tw.to_onnx(model)


@pytest.mark.parametrize("dataframe_type", [None, pd.DataFrame, pl.DataFrame])
def test_to_onnx_normalizes_texts_before_verification(dataframe_type):
    composed = ["café thé", "영화 좋다", "cafe the"]
    decomposed = [unicodedata.normalize("NFD", text) for text in composed]
    first_step = tw.TermWeightVectorizer(k="all")
    training_data = composed
    texts = decomposed
    if dataframe_type:
        first_step = make_column_transformer((first_step, "body"))
        training_data = dataframe_type({"body": composed})
        texts = dataframe_type({"body": decomposed})
    model = make_pipeline(first_step, MultinomialNB()).fit(training_data, range(3))
    exported = tw.to_onnx(model, texts=texts).SerializeToString()
    column = np.array(composed, object)
    inputs = {"body": column[:, None]} if dataframe_type else {"text": column}
    _, probabilities = onnxruntime.InferenceSession(exported).run(None, inputs)
    assert_allclose(probabilities, model.predict_proba(texts), atol=1e-6)


@pytest.mark.parametrize(
    ("steps", "advice"),
    [
        ([HashingVectorizer(n_features=64), SVC()], "Save the model with pickle"),
        ([CountVectorizer(strip_accents="ascii"), LinearSVC()], "Use compact_pipeline"),
        (
            [composite_models.make_vectorizer(strip_accents="ascii"), SVC()],
            "Use prune_pipeline",
        ),
    ],
)
def test_to_onnx_error_advises_only_functions_that_accept_model(steps, advice):
    model = make_pipeline(*steps).fit(["ab ab", "cd cd"], [0, 1])
    with pytest.raises(ValueError, match=rf"\. {advice} instead\.$"):
        tw.to_onnx(model)


def test_to_onnx_wrapped_pipeline_raises_without_advice_to_prune():
    model = VotingClassifier([("only", linear_models.make_tfidf_pipeline(LinearSVC()))])
    with pytest.raises(ValueError, match="VotingClassifier") as error:
        tw.to_onnx(model.fit(LONG_TEXTS, LONG_Y > 1))
    assert "prune_pipeline" not in str(error.value)


@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize("selection", ["selector", "cv", "vectorizer"])
@pytest.mark.parametrize("max_n", [1, 2])
@pytest.mark.parametrize("corpus_name", ["banking77", "sms_spam"])
def test_to_onnx_on_real_corpus_matches_labels(corpus_name, max_n, selection):
    texts, y, train, test = common.load_corpus(corpus_name)
    count_vectorizer = CountVectorizer(ngram_range=(1, max_n))
    first_steps = {
        "selector": [count_vectorizer, tw.TermWeightSelector()],
        "cv": [
            count_vectorizer,
            tw.TermWeightSelectorCV(param_grid={"k": [300, 1000]}, cv=2),
        ],
        "vectorizer": [tw.TermWeightVectorizer(ngram_range=(1, max_n))],
    }[selection]
    X = make_pipeline(*first_steps).fit_transform(texts[train], y[train])
    for classifier in MultinomialNB(), LogisticRegression(tol=0.01), LinearSVC(tol=0.1):
        for weighting in [], [TfidfTransformer(sublinear_tf=True)]:
            make_pipeline(*weighting, classifier).fit(X, y[train])
            model = make_pipeline(*first_steps, *weighting, classifier)
            is_equal = export_and_run(model, texts[test])[0] == model.predict(
                texts[test]
            )
            assert is_equal.mean() >= 0.999
