"""Pruned models reference neither termweight nor the dropped terms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.callback import ScoringMonitor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.feature_extraction.text import (
    CountVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectKBest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from termweight import TermWeightSelector, TermWeightVectorizer, bns, prune_pipeline

from .helpers import assert_pruning_preserves_scores, make_selecting_pipeline
from support.datasets import LONG_TEXTS as TEXTS, LONG_Y as Y

SECRET = "confidential"
SECRET_TEXTS = [f"{text} {SECRET}" for text in TEXTS]
VOCABULARY = [SECRET, *(f"wörd{index}" for index in range(50))]


def assert_secret_is_removed(model, data=SECRET_TEXTS):
    pruned = assert_pruning_preserves_scores(model, data)
    assert SECRET.encode() in pickle.dumps(model)
    assert SECRET.encode() not in pickle.dumps(pruned)
    return pruned


def make_selector_and_classifier():
    return make_pipeline(TermWeightSelector(k=5), MultinomialNB())


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (
            [VotingClassifier([("a", make_selector_and_classifier())])],
            "VotingClassifier.*TermWeightSelector",
        ),
        ([BaggingClassifier(make_selector_and_classifier(), 2)], "BaggingClassifier"),
        ([TfidfTransformer(), SelectKBest(bns), LinearSVC()], "SelectKBest.*bns"),
    ],
)
def test_standalone_copy_with_remaining_termweight_object_raises(steps, message):
    model = make_pipeline(TermWeightVectorizer(k=30), *steps).fit(TEXTS, Y)
    with pytest.raises(ValueError, match=message):
        prune_pipeline(model)


@pytest.mark.parametrize("wrap", [clone, OneVsRestClassifier])
@pytest.mark.parametrize(
    "vectorizer",
    [
        CountVectorizer(vocabulary=VOCABULARY),
        TfidfVectorizer(vocabulary=VOCABULARY, norm=None),
        CountVectorizer(stop_words=[SECRET]),
        CountVectorizer(vocabulary=VOCABULARY, stop_words=[SECRET, "wörd1"]),
        TermWeightVectorizer(k=20, stop_words=[SECRET]),
    ],
)
def test_pruned_pickle_omits_terms_in_parameters(vectorizer, wrap):
    assert_secret_is_removed(wrap(make_selecting_pipeline(vectorizer)))


def test_pruned_pickle_omits_terms_in_column_transformer_remainder():
    remainder = make_pipeline(
        FunctionTransformer(np.ravel),
        CountVectorizer(vocabulary=VOCABULARY),
        TermWeightSelector(k=9),
    )
    columns = make_column_transformer(("drop", ["id"]), remainder=remainder)
    dataframe = pd.DataFrame({"id": Y, "text": SECRET_TEXTS})
    assert_secret_is_removed(make_pipeline(columns, MultinomialNB()), dataframe)


@pytest.mark.parametrize("vectorizer_type", [CountVectorizer, TermWeightVectorizer])
def test_pruned_pickle_omits_owners_of_metadata_requests(vectorizer_type):
    with config_context(enable_metadata_routing=True):
        model = make_selecting_pipeline(vectorizer_type())
        model.set_score_request(sample_weight=True)
        model[-1].set_score_request(sample_weight="weight")
        pruned = assert_secret_is_removed(model)
        weight = np.arange(len(Y))
        expected_score = model.score(SECRET_TEXTS, Y, weight=weight)
        assert pruned.score(SECRET_TEXTS, Y, weight=weight) == expected_score
        # The requests of a clone refer to the fitted model that it was cloned from.
        assert_secret_is_removed(clone(model))


class RecordingMonitor(ScoringMonitor):
    def setup(self, estimator, context):
        super().setup(estimator, context)
        self.estimator = estimator


def test_pruned_pickle_omits_callbacks():
    model = make_selecting_pipeline(CountVectorizer())
    model.set_callbacks(RecordingMonitor(scoring_train="accuracy"))
    model[-1].set_callbacks(RecordingMonitor(scoring_train="accuracy"))
    pruned = assert_pruning_preserves_scores(model, SECRET_TEXTS)
    assert SECRET.encode() not in pickle.dumps(pruned)
    assert b"RecordingMonitor" not in pickle.dumps(pruned)
    assert b"RecordingMonitor" in pickle.dumps(model)
