"""Test the ``feature_names`` and ``class_names`` parameters."""

import pandas as pd
import pytest
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.pipeline import make_pipeline

from termweight import TermWeightSelector, keyness, top_terms

from support.datasets import TEXTS, TOPICS, X_MULTICLASS, Y_MULTICLASS

SELECTOR = TermWeightSelector("chi2").fit(X_MULTICLASS, Y_MULTICLASS)


def test_feature_names_dataframe_and_hashed_input_are_resolved():
    frame = pd.DataFrame(X_MULTICLASS, columns=list("pqrs"))
    selector = TermWeightSelector().fit(frame, Y_MULTICLASS)
    assert top_terms(selector, 1).to_dict()["term"] == list("qrs")
    hashing = HashingVectorizer(alternate_sign=False)
    pipeline = make_pipeline(hashing, TermWeightSelector(k=2)).fit(TEXTS, TOPICS)
    goal, vote = hashing.transform(["goal", "vote"]).indices
    terms = top_terms(pipeline, feature_names={goal: "goal"}).to_dict()["term"]
    assert terms == [f"x{vote}", "goal"]
    assert top_terms(pipeline).to_dict()["term"] == [f"x{vote}", f"x{goal}"]


@pytest.mark.parametrize("class_names", [["A", "B", "C"], {"a": "A", "c": "C"}])
def test_class_names_are_displayed_and_accepted_as_labels(class_names):
    report = top_terms(SELECTOR, 1, labels=["c", "A"], class_names=class_names)
    assert report.to_dict()["label"] == ["C", "A"]


def test_names_in_series_are_matched_by_index():
    report = top_terms(
        SELECTOR,
        1,
        class_names=pd.Series({"c": "C", "b": "B", "a": "A"}),
        feature_names=pd.Series(list("pqrs"))[::-1],
    ).to_dict()
    assert (report["label"], report["term"]) == (list("ABC"), list("qrs"))
    with pytest.raises(ValueError, match="index matches no column index"):
        top_terms(SELECTOR, class_names=pd.Series({"x": "X", "y": "Y", "z": "Z"}))


def test_class_names_dataframe_y_defaults_to_column_names():
    selector = TermWeightSelector().fit(X_MULTICLASS, pd.get_dummies(Y_MULTICLASS))
    assert top_terms(selector, 1).to_dict()["label"] == list("abc")
    assert top_terms(selector, labels=["c"]).to_dict()["term"] == ["x3"]
    selector.set_params(pos_label="b").fit(X_MULTICLASS, pd.get_dummies(Y_MULTICLASS))
    assert top_terms(selector).to_dict()["term"] == ["x2"]


@pytest.mark.parametrize(
    "names", [{"b": 1, "a": 0}.keys(), {"a", "b"}, "ab", iter("ab")]
)
def test_feature_names_non_sequence_raises(names):
    with pytest.raises(ValueError, match="get_feature_names_out"):
        keyness([[1, 2], [2, 1]], [0, 1], 0, feature_names=names)
