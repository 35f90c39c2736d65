"""Counting n-grams at the limits of integer dtypes and of memory."""

import tracemalloc

import numpy as np
import pytest

from termweight import TermWeightVectorizer
from termweight._text.ngrams import _sort_key_position_pairs

from support.datasets import LONG_TEXTS

pytestmark = pytest.mark.filterwarnings(
    "ignore:X has no zeros", "ignore:The parameter", "ignore:Your stop_words"
)


def test_sort_key_position_pairs_over_63_bits_returns_sorted_pairs():
    keys, positions = _sort_key_position_pairs(
        keys=np.array([2**60, 5, 2**60]),
        positions=np.array([9, 7, 8]),
        n_position_bits=4,
    )
    assert keys.tolist() == [5, 2**60, 2**60]
    assert positions.tolist() == [7, 8, 9]


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_ngram_counts_above_uint16_match_pipeline(assert_matches_pipeline, analyzer):
    texts = ["aa " * 70_000, "aa bb", "bb " + "c" * 300]
    assert_matches_pipeline(
        texts, [0, 1, 1], texts, analyzer=analyzer, ngram_range=(1, 2)
    )


def test_ngram_counting_long_document_uses_linear_memory():
    text = " ".join(LONG_TEXTS) * 20
    tracemalloc.start()
    TermWeightVectorizer(ngram_range=(1, 2)).fit([text, "other"], [0, 1])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 30 * len(text)
