"""Fixtures that compare the vectorizer with `CountVectorizer` plus the selector."""

import re
from unittest import mock

import pytest
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from termweight import TermWeightSelector, TermWeightVectorizer
from termweight._inference.text import reader, token_sequences, vocabulary

SKLEARN_TOKEN_PATTERN = CountVectorizer().token_pattern
SELECTOR_PARAM_NAMES = ("score_func", "k", "strategy", "score_params", "pos_label")
TEXT_FRAGMENTS = [
    *"ab Σσİé™한中_1\0\n\t.😀\u0301\u093e\ufe0f\u2003\ud800\U00020000\u200c\u200d",
    *["  ", " the ", " of ", "ab ", "abcdefg", "abcdefgh", "abcdefghijklmno"],
]


def make_reference_pipeline(**params):
    selector_params = {"strategy": "coverage"}
    for name in SELECTOR_PARAM_NAMES:
        if name in params:
            selector_params[name] = params.pop(name)
    return make_pipeline(
        CountVectorizer(**params), TermWeightSelector(**selector_params)
    )


def _assert_csr_equal(actual, expected):
    assert actual.shape == expected.shape
    assert actual.dtype == expected.dtype
    assert actual.format == "csr"
    assert actual.has_canonical_format
    assert (actual != expected).nnz == 0


def _assert_matches_pipeline(
    texts, y, test_texts=(), sample_weight=None, n_jobs=None, **params
):
    reference = make_reference_pipeline(**params)
    params = {"token_pattern": SKLEARN_TOKEN_PATTERN} | params
    vectorizer = TermWeightVectorizer(n_jobs=n_jobs, **params)
    try:
        expected = reference.fit_transform(
            texts, y, termweightselector__sample_weight=sample_weight
        )
    except ValueError as error:
        cause = re.search("vocabulary|_df|zeros", str(error)).group()
        with pytest.raises(ValueError, match=cause):
            vectorizer.fit(texts, y, sample_weight)
        return
    _assert_csr_equal(vectorizer.fit_transform(texts, y, sample_weight), expected)
    expected_names = list(reference.get_feature_names_out())
    assert list(vectorizer.get_feature_names_out()) == expected_names
    if not len(test_texts):
        return
    expected = reference.transform(test_texts)
    # Force the vectorized path, and then the per-document path.
    for threshold in (-(10**6), 10**9):
        with mock.patch.object(vocabulary, "MIN_VECTORIZED_CHARACTERS", threshold):
            _assert_csr_equal(vectorizer.transform(test_texts), expected)


@pytest.fixture
def assert_csr_equal():
    """Return a function that asserts that a matrix is the expected, canonical CSR."""
    return _assert_csr_equal


@pytest.fixture
def assert_matches_pipeline():
    """Return a function that asserts that the vectorizer matches the reference."""
    return _assert_matches_pipeline


@pytest.fixture
def corpus_strategy():
    """Return a Hypothesis strategy for lists of texts with Unicode edge cases."""
    fragments = st.sampled_from(TEXT_FRAGMENTS) | st.characters()
    texts = st.lists(fragments, max_size=25).map("".join)
    return st.lists(texts, min_size=3, max_size=9)


@pytest.fixture
def small_blocks(monkeypatch):
    """Split small inputs into several batches and blocks, as large inputs are."""
    monkeypatch.setattr(reader, "MIN_BATCH_CHARACTERS", 60)
    monkeypatch.setattr(token_sequences, "MIN_BLOCK_TOKENS", 25)
