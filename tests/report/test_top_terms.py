"""Test the rows of `top_terms`, by score and by weight."""

import numpy as np
import pandas as pd
import pytest
from inference.helpers import fit_multilabel_frame_model, reload_compact_model
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import chi2
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from termweight import (
    TermWeightSelector,
    TermWeightTransformer,
    TermWeightVectorizer,
    prune_pipeline,
    top_terms,
)

from support import composite_models, linear_models
from support.datasets import (
    LONG_TEXTS,
    LONG_Y,
    METRICS,
    X_MULTICLASS,
    Y_MULTICLASS,
    make_count_matrix,
)
from support.reference import Reference

SELECTOR = TermWeightSelector("chi2").fit(X_MULTICLASS, Y_MULTICLASS)


def test_top_terms_by_score_lists_only_overrepresented_terms():
    columns = top_terms(SELECTOR).to_dict()
    assert columns["label"] == ["a", "a", "b", "c"]
    assert columns["term"] == ["x1", "x0", "x2", "x3"]
    assert columns["docs_in_class"] == [4, 4, 4, 1]
    assert_allclose(columns["ratio"][3], (1.5 / 3) / (0.5 / 9))


@pytest.mark.parametrize("multilabel", [False, True])
def test_top_terms_by_score_matches_reference(multilabel):
    X, y = make_count_matrix(multilabel=multilabel)
    selector = TermWeightSelector("bns", k=15).fit(X, y)
    reference = Reference(X, y)
    scores = reference.per_class("bns")
    overrepresented = reference.per_class("ngl") > 0
    frame = pd.DataFrame(top_terms(selector, 3, feature_names=range(40)).to_dict())
    for label in range(4):
        rows = frame[frame.label == label]
        expected = np.sort(
            scores[label, overrepresented[label] & selector.get_support()]
        )[::-1][:3]
        assert_allclose(rows.score, expected)
        assert rows.docs_elsewhere.tolist() == [
            reference.fp[label][int(term)] for term in rows.term
        ]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (MultinomialNB(), {}, "got MultinomialNB"),
        (GridSearchCV(SELECTOR, {}), {}, "fitted GridSearchCV"),
        (TermWeightSelector(), {}, "not fitted"),
        (
            TermWeightSelector(chi2).fit(X_MULTICLASS, Y_MULTICLASS),
            {},
            "generic score_func",
        ),
        (SELECTOR, {"feature_names": ["a", "b"]}, "2 names, but needs 4"),
        (SELECTOR, {"feature_names": {"goal": 0}}, "get_feature_names_out"),
        (SELECTOR, {"class_names": ["a"]}, "1 names, but needs 3"),
        (SELECTOR, {"labels": ["d"]}, "not a class"),
        (SELECTOR, {"n": 0}, "n must be"),
    ],
)
def test_top_terms_invalid_arguments_raise(model, options, message):
    with pytest.raises(ValueError, match=message):
        top_terms(model, **options)


def test_top_terms_ratio_is_invariant_to_sample_weight_scale():
    report = top_terms(
        TermWeightSelector().fit(X_MULTICLASS, Y_MULTICLASS, sample_weight=0.1)
    )
    assert_allclose(report.to_dict()["ratio"], [12.6, 12.6, 12.6, 9])


@pytest.mark.parametrize("k", [15, "all"])
@pytest.mark.parametrize("name", METRICS)
def test_top_terms_vectorizer_matches_equivalent_pipeline(name, k):
    selector = TermWeightSelector(name, k=k, strategy="coverage")
    pipeline = make_pipeline(CountVectorizer(), selector).fit(LONG_TEXTS, LONG_Y)
    vectorizer = TermWeightVectorizer(name, k=k).fit(LONG_TEXTS, LONG_Y)
    expected = top_terms(pipeline, "all").to_dict()
    assert top_terms(vectorizer, "all").to_dict() == expected


def test_top_terms_transformer_lists_all_weighted_terms():
    X, y = make_count_matrix()
    reference = Reference(X, y)
    scores = reference.per_class("log_odds_ratio")
    overrepresented = reference.per_class("ngl") > 0
    report = top_terms(TermWeightTransformer().fit(X, y), "all", labels=[1])
    expected = scores[1, overrepresented[1] & (scores.max(axis=0) > 0)]
    assert_allclose(report.to_dict()["score"], np.sort(expected)[::-1])


@pytest.mark.parametrize("by", ["score", "weight"])
def test_top_terms_nanosecond_date_labels_are_preserved(by):
    dates = np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]")
    model = make_pipeline(TermWeightVectorizer(k=2), MultinomialNB())
    model.fit(["goal team", "goal match", "vote law", "vote tax"], dates.repeat(2))
    report = top_terms(model, by=by, labels=dates[1:]).to_dict()
    assert (report["label"], report["term"]) == ([dates[1]], ["vote"])
    assert isinstance(report["label"][0], np.datetime64)


@pytest.mark.parametrize(
    ("name", "wrapper", "target"),
    [
        ("svm", "alone", "many"),
        ("svm", "alone", "two"),
        ("multinomial", "alone", "many"),
        ("ridge", "alone", "multilabel"),
    ],
)
def test_top_terms_by_weight_matches_coefficients(name, wrapper, target):
    model = linear_models.fit_model(name, wrapper, target)
    weights = getattr(model[-1], "coef_", None)
    weights = model[-1].feature_log_prob_ if weights is None else weights
    weights = np.vstack([-weights, weights]) if target == "two" else weights
    weights = weights - weights.mean(axis=0) * (target == "many")
    terms = model[0].get_feature_names_out()
    for variant in model, prune_pipeline(model):
        frame = pd.DataFrame(top_terms(variant, 3, by="weight").to_dict())
        assert list(frame) == ["label", "term", "weight"]
        for label, class_weights in zip(model.classes_, weights, strict=True):
            top_indices = class_weights.argsort()[::-1][:3]
            assert (
                frame.term[frame.label == label].tolist() == terms[top_indices].tolist()
            )
            assert_allclose(
                frame.weight[frame.label == label], class_weights[top_indices]
            )


@pytest.mark.parametrize("name", composite_models.NAMES)
def test_top_terms_by_weight_composite_model_lists_requested_label(name):
    model = composite_models.fit_model(name)[0]
    report = top_terms(
        model, 2, by="weight", labels=["fraud"], class_names={"fraud": "F"}
    )
    assert report.to_dict()["label"] == ["F", "F"]
    assert len(report.plot().patches) == 2


@pytest.mark.parametrize(
    "convert", [lambda model: model, reload_compact_model], ids=["original", "compact"]
)
def test_top_terms_by_weight_multilabel_frame_shows_and_accepts_column_names(convert):
    model = convert(fit_multilabel_frame_model())
    columns = top_terms(model, 1, by="weight").to_dict()
    assert columns["label"] == ["sport", "news", "économie"]
    assert columns["term"] == ["goal", "vote", "tax"]
    for label in "économie", 2:
        columns = top_terms(model, 1, by="weight", labels=[label]).to_dict()
        assert (columns["label"], columns["term"]) == (["économie"], ["tax"])
