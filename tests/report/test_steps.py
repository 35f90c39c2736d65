"""Test how `top_terms` finds the termweight steps of a model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from termweight import TermWeightSelector, TermWeightSelectorCV, top_terms

from support import composite_models
from support.datasets import LONG_TEXTS, LONG_Y, TEXTS, TOPICS

STEP_NAMES_BY_MODEL = {
    "selectors in a union": {
        "featureunion__words",
        "featureunion__pairs__termweightselector",
    },
    "selectors in columns": {
        "columntransformer__subject",
        "columntransformer__body__termweightselector",
    },
    "calibrated outside": {"fold0__termweightselector", "fold1__termweightselector"},
}


@pytest.mark.parametrize(
    "selector",
    [TermWeightSelector(k=2), TermWeightSelectorCV(param_grid={"k": [2]}, cv=2)],
)
def test_step_search_nested_pipeline_finds_selector_and_vocabulary(selector):
    feature_pipeline = make_pipeline(
        CountVectorizer(), "passthrough", SelectKBest(chi2, k=5)
    )
    pipeline = make_pipeline(feature_pipeline, selector, MultinomialNB())
    search = GridSearchCV(pipeline, {"multinomialnb__alpha": [1]}, cv=2)
    for model in pipeline, search:
        model.fit(TEXTS * 4, TOPICS * 4)
        assert top_terms(model).to_dict()["term"] == ["vote", "goal"]


@pytest.mark.parametrize("name", composite_models.NAMES)
def test_step_search_composite_model_reports_expected_steps(name):
    frame = pd.DataFrame(top_terms(composite_models.fit_model(name)[0]).to_dict())
    assert len(set(frame.label)) > 2
    assert set(frame.label) <= set(composite_models.LABELS)
    assert frame.term.str.contains("wörd|rd|the|channel_|age").mean() > 0.8
    assert not frame.term.str.match(r"x\d").any() or "function" in name
    if name in STEP_NAMES_BY_MODEL:
        assert set(frame.step) == STEP_NAMES_BY_MODEL[name]
    assert ("step" in frame) == (
        name in STEP_NAMES_BY_MODEL or name.endswith(("ted inside", ", calibrated"))
    )


def test_step_search_union_reports_each_selector_separately():
    model, _ = composite_models.fit_model("selectors in a union")
    report = top_terms(model, 2)
    frame = pd.DataFrame(report.to_dict())
    expected = pd.DataFrame(top_terms(model[0]["pairs"], 2).to_dict())
    assert frame.iloc[-len(expected) :, 1:].values.tolist() == expected.values.tolist()
    assert str(report).count("featureunion__words") == 1
    assert "featureunion__words: cards" in {
        text.get_text() for text in report.plot().texts
    }


@pytest.mark.parametrize("n_classes", [2, 4])
def test_step_search_one_vs_rest_maps_estimators_to_classes(n_classes):
    y = composite_models.LABELS if n_classes == 4 else np.where(LONG_Y, "no", "yes")
    model = OneVsRestClassifier(composite_models.make_selector_pipeline()).fit(
        LONG_TEXTS, y
    )
    frame = pd.DataFrame(top_terms(model).to_dict())
    for label in set(y):
        binary_model = composite_models.make_selector_pipeline().fit(
            LONG_TEXTS, y == label
        )
        expected = top_terms(binary_model, labels=[True]).to_dict()["term"]
        assert frame.term[frame.label == label].tolist() == expected
    report = top_terms(model, class_names=list("ABCD"[:n_classes]), labels=["B"])
    assert set(report.to_dict()["label"]) == {"B"}


@pytest.mark.parametrize("direction", [1, -1])
def test_step_search_union_with_function_preserves_term_names(direction):
    transformers = [
        CountVectorizer(),
        FunctionTransformer(composite_models.compute_length_features),
    ]
    model = make_pipeline(
        make_union(*transformers[::direction]), TermWeightSelector(k=2)
    )
    assert top_terms(model.fit(TEXTS, TOPICS)).to_dict()["term"] == ["vote", "goal"]
