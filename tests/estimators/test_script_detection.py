"""Test how `TermWeightVectorizer.partial_fit` resolves ``analyzer="auto"``."""

import pickle
from copy import deepcopy

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer

from termweight import TermWeightVectorizer

from support.datasets import TEXTS, TOPICS

pytestmark = pytest.mark.filterwarnings("ignore:X has no zeros", "ignore:The parameter")

CHINESE = ["我喜欢这部电影", "这部电影很糟糕"]


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("is_reloaded", [False, True])
@pytest.mark.parametrize(
    ("chunks", "analyzer", "ngram_range"),
    [
        ([[], [""], ["OK"], CHINESE, TEXTS], "char", (1, 3)),
        ([CHINESE[:1], TEXTS, TEXTS * 10], "word", (1, 1)),
        ([["OK"], CHINESE, TEXTS * 10, CHINESE * 300, TEXTS], "char", (1, 3)),
        ([TEXTS * 200, CHINESE, TEXTS], "word", (1, 1)),
    ],
)
def test_script_detection_over_chunks_matches_count_vectorizer(
    chunks, analyzer, ngram_range, is_reloaded, multilabel
):
    texts = [text for chunk in chunks for text in chunk]
    indicators = np.eye(2, dtype=int)[np.arange(len(texts)) % 2]
    y = indicators if multilabel else indicators[:, 1]
    weight = np.arange(len(texts))
    vectorizer = TermWeightVectorizer(k="all")
    start = 0
    for chunk in chunks:
        rows = slice(start, start + len(chunk))
        vectorizer.partial_fit(chunk, y[rows], sample_weight=weight[rows])
        start = rows.stop
        if is_reloaded:
            vectorizer = pickle.loads(pickle.dumps(vectorizer))
    reference = CountVectorizer(analyzer=analyzer, ngram_range=ngram_range, binary=True)
    expected_tp = (indicators.T * weight) @ reference.fit_transform(texts).toarray()
    assert (vectorizer.analyzer_, vectorizer.ngram_range_) == (analyzer, ngram_range)
    assert vectorizer.vocabulary_ == reference.vocabulary_
    assert_array_equal(vectorizer.counts_.tp.toarray(), expected_tp)


@pytest.mark.parametrize(
    ("first_chunk", "second_chunk", "analyzer"),
    [
        (TEXTS * 150, CHINESE * 150, "word"),
        (CHINESE * 300, TEXTS * 10_000, "char"),
        (["goal " * 2**19] * 2, CHINESE, "word"),
        (["", "goal"] + [""] * 5000, CHINESE, "word"),
    ],
    ids=["words", "characters", "character bound", "document bound"],
)
def test_script_detection_contradicting_chunk_raises_and_preserves_state(
    first_chunk, second_chunk, analyzer
):
    vectorizer = TermWeightVectorizer().partial_fit(
        first_chunk, np.arange(len(first_chunk)) % 2
    )
    expected_hash = joblib.hash(vectorizer)
    for model in vectorizer, pickle.loads(pickle.dumps(vectorizer)):
        with pytest.raises(ValueError, match=f"analyzer='auto' chose '{analyzer}'"):
            model.partial_fit(second_chunk, np.arange(len(second_chunk)) % 2)
    assert joblib.hash(vectorizer) == expected_hash


def test_script_detection_with_explicit_analyzer_is_skipped():
    vectorizer = TermWeightVectorizer(k="all", analyzer="word").partial_fit(TEXTS * 200)
    assert CHINESE[0] in vectorizer.partial_fit(CHINESE * 500).vocabulary_


def test_script_detection_after_decision_or_transform_pickles_no_documents():
    vectorizer = TermWeightVectorizer().partial_fit(TEXTS, TOPICS)
    document = TEXTS[0].lower().encode()
    assert document in pickle.dumps(vectorizer)
    decided = deepcopy(vectorizer).partial_fit(TEXTS * 150, TOPICS * 150)
    assert document not in pickle.dumps(decided)
    vectorizer.transform(TEXTS)
    assert document not in pickle.dumps(vectorizer)
