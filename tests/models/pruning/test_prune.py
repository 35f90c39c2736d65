"""`prune_pipeline` on supported and unsupported models."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union

from termweight import (
    TermWeightSelector,
    TermWeightSelectorCV,
    TermWeightTransformer,
    TermWeightVectorizer,
    prune_pipeline,
)

from .helpers import RelativeFrequencyVectorizer, fit_svm_pipeline
from support import composite_models
from support.datasets import LONG_TEXTS as TEXTS, LONG_Y as Y


@pytest.mark.parametrize(
    "vectorizer",
    [
        CountVectorizer(),
        CountVectorizer(
            ngram_range=(1, 3), stop_words="english", strip_accents="ascii"
        ),
        CountVectorizer(analyzer="char_wb", ngram_range=(2, 4), binary=True),
        CountVectorizer(lowercase=False, min_df=2, max_df=0.9, max_features=60),
        CountVectorizer(
            tokenizer=str.split, token_pattern=None, preprocessor=str.upper
        ),
        CountVectorizer(analyzer=str.split, dtype=np.float32),
        CountVectorizer(vocabulary={f"wörd{i}": 49 - i for i in range(50)}),
        TfidfVectorizer(norm=None, sublinear_tf=True, ngram_range=(1, 2)),
        TfidfVectorizer(norm=None, use_idf=False),
        TfidfVectorizer(norm=None, smooth_idf=False),
    ],
)
def test_prune_pipeline_vectorizer_options_preserve_scores_and_original(vectorizer):
    pipeline = fit_svm_pipeline(vectorizer, "passthrough")
    original_vocabulary = pickle.dumps(pipeline[0].vocabulary_)
    n_original_steps = len(pipeline)
    pruned = prune_pipeline(pipeline)
    serialized = pickle.dumps(pruned)
    expected = pipeline.decision_function(TEXTS)
    assert_allclose(
        pickle.loads(serialized).decision_function(TEXTS), expected, atol=1e-12
    )
    assert_array_equal(
        pruned[0].get_feature_names_out(), pipeline[:-1].get_feature_names_out()
    )
    assert b"termweight" not in serialized
    pruned[-1].coef_[:] = 0
    assert pickle.dumps(pipeline[0].vocabulary_) == original_vocabulary
    assert len(pipeline) == n_original_steps
    assert_array_equal(pipeline.decision_function(TEXTS), expected)


def test_prune_pipeline_filename_input_preserves_predictions(tmp_path):
    paths = [tmp_path / f"{i}.txt" for i in range(len(TEXTS))]
    for path, text in zip(paths, TEXTS, strict=True):
        path.write_text(text, encoding="latin-1")
    vectorizer = CountVectorizer(input="filename", encoding="latin-1")
    pipeline = make_pipeline(vectorizer, TermWeightSelector(k=9), MultinomialNB())
    expected = pipeline.fit(paths, Y).predict(paths)
    assert_array_equal(prune_pipeline(pipeline).predict(paths), expected)


def test_prune_pipeline_nested_in_search_preserves_predictions():
    selector = make_pipeline(TermWeightSelectorCV(param_grid={"k": [5, 9]}, cv=2))
    pipeline = make_pipeline(
        make_pipeline(CountVectorizer(), selector), MultinomialNB()
    )
    search = GridSearchCV(pipeline, {"multinomialnb__alpha": [1]}, cv=2).fit(TEXTS, Y)
    assert_array_equal(prune_pipeline(search).predict(TEXTS), search.predict(TEXTS))


def test_prune_pipeline_search_after_vectorizer_preserves_predictions():
    inner_pipeline = make_pipeline(TermWeightSelector(), MultinomialNB())
    search = GridSearchCV(inner_pipeline, {"termweightselector__k": [5, 9]}, cv=2)
    pipeline = make_pipeline(CountVectorizer(), search).fit(TEXTS, Y)
    assert_array_equal(prune_pipeline(pipeline).predict(TEXTS), pipeline.predict(TEXTS))


def test_prune_pipeline_search_after_selector_is_retained():
    search = GridSearchCV(MultinomialNB(), {"alpha": [0.5]}, cv=2)
    pipeline = make_pipeline(CountVectorizer(), TermWeightSelector(k=9), search)
    pruned = prune_pipeline(pipeline.fit(TEXTS, Y))
    assert pruned[-1].best_params_ == {"alpha": 0.5}
    assert_array_equal(pruned.predict(TEXTS), pipeline.predict(TEXTS))


@pytest.mark.parametrize("name", composite_models.NAMES)
def test_prune_pipeline_composite_model_preserves_scores_and_type(name):
    model, data = composite_models.fit_model(name)
    expected = composite_models.compute_scores(model, data)
    original_hash = joblib.hash(model)
    pruned = prune_pipeline(model)
    assert joblib.hash(model) == original_hash
    assert_allclose(composite_models.compute_scores(pruned, data), expected, atol=1e-12)
    assert type(pruned) is type(getattr(model, "best_estimator_", model))
    refitted = clone(pruned).fit(data, composite_models.LABELS)
    assert refitted.predict(data).shape == (120,)
    assert pickle.dumps(pruned).count("wörd".encode()) < 120


def test_pruned_composite_models_without_termweight_load_and_predict(tmp_path):
    names = [
        name
        for name in composite_models.NAMES
        if name != "sampler" and "function" not in name
    ]
    cases = [
        (prune_pipeline(model), data, model.predict(data))
        for model, data in map(composite_models.fit_model, names)
    ]
    (tmp_path / "models").write_bytes(pickle.dumps(cases))
    program = """
import pickle, sys
sys.modules["termweight"] = None
with open("models", "rb") as file:
    print(sum((model.predict(X) == y).all() for model, X, y in pickle.load(file)))
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert int(output) == len(names)


@pytest.mark.parametrize(
    "union",
    [
        make_union(TermWeightVectorizer(k=9)).set_params(
            transformer_weights={"termweightvectorizer": 0.1}
        ),
        make_union(TermWeightVectorizer(k=9), RelativeFrequencyVectorizer()),
    ],
)
def test_prune_pipeline_log_tf_of_fractional_input_preserves_probabilities(union):
    model = make_pipeline(union, TermWeightTransformer(), LogisticRegression())
    pruned = prune_pipeline(model.fit(TEXTS, Y))
    assert_allclose(pruned.predict_proba(TEXTS), model.predict_proba(TEXTS))


@pytest.mark.parametrize(
    ("vectorizer", "new_params", "message"),
    [
        (TfidfVectorizer(), {"tfidfvectorizer__norm": None}, "changed since"),
        (
            TfidfVectorizer(norm=None),
            {"tfidfvectorizer__use_idf": False},
            "changed since",
        ),
        (
            TfidfVectorizer(norm=None),
            {"tfidfvectorizer__sublinear_tf": True},
            "changed since",
        ),
        (
            CountVectorizer(),
            {"termweightselector__k": 100},
            "100 columns.*fitted to 25",
        ),
    ],
)
def test_prune_pipeline_parameter_changed_after_fit_raises(
    vectorizer, new_params, message
):
    with pytest.raises(ValueError, match=message):
        prune_pipeline(fit_svm_pipeline(vectorizer).set_params(**new_params))


def test_prune_pipeline_unfitted_or_unprunable_model_raises():
    with pytest.raises(ValueError, match="takes a fitted Pipeline"):
        prune_pipeline(TermWeightSelector().fit(np.eye(2), [0, 1]))
    with pytest.raises(ValueError, match="Got CountVectorizer, MultinomialNB"):
        prune_pipeline(make_pipeline(CountVectorizer(), MultinomialNB()))
    with pytest.raises(NotFittedError):
        prune_pipeline(make_pipeline(CountVectorizer(), TermWeightSelector()))


def test_prune_pipeline_unsupported_wrapper_raises_with_working_advice():
    vectorizer = TermWeightVectorizer(k=9)
    classifier = MultinomialNB()
    pipeline = make_pipeline(vectorizer, classifier)
    model = VotingClassifier([("only", pipeline)]).fit(TEXTS, Y > 1)
    advice = r"make_pipeline\(vectorizer, VotingClassifier.*FixedThresholdClassifier"
    with pytest.raises(ValueError, match=advice):
        prune_pipeline(model)
    model = make_pipeline(vectorizer, VotingClassifier([("only", classifier)]))
    pruned = prune_pipeline(model.fit(TEXTS, Y > 1))
    assert_array_equal(pruned.predict(TEXTS), model.predict(TEXTS))
