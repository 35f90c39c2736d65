"""Counting a fixed vocabulary with a trie."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from termweight import TermWeightVectorizer
from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.vocabulary import VocabularyCounter
from termweight._text.options import check_options

pytestmark = pytest.mark.filterwarnings(
    "ignore:X has no zeros", "ignore:The parameter", "ignore:Your stop_words"
)


@pytest.mark.parametrize("n_copies", [1, 5000])
@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        (["goal", "goal\U00050000"], [3, 0]),
        (["goal\U00050000 vote", "vote", "\U00050000\U00050001"], [0, 1, 0]),
        (["\U00050000\U00050001"], [0]),
    ],
)
def test_trie_terms_with_unassigned_letters_match_nothing(terms, expected, n_copies):
    """A newer Unicode version may assign a letter that this one does not know."""
    params = TermWeightVectorizer(analyzer="word", ngram_range=(1, 2)).get_params()
    vocabulary = {term: column for column, term in enumerate(terms)}
    counter = VocabularyCounter(Analyzer(check_options(params)), vocabulary)
    arrays = counter.count_documents(["goal goal goal\U00050000 vote"] * n_copies)
    actual = sparse.csr_array(arrays, shape=(n_copies, len(terms))).toarray()
    assert_array_equal(actual, [expected] * n_copies)


def test_trie_large_vocabulary_matches_pipeline(assert_matches_pipeline):
    """Use over 2**15 words, whose bigram keys are too large for a lookup table."""
    rng = np.random.default_rng(0)
    words = np.array([f"w{i}" for i in range(40_000)])

    def make_texts():
        return list(map(" ".join, rng.permuted(words).reshape(40, -1)))

    texts = make_texts()
    unseen_texts = make_texts()
    assert_matches_pipeline(
        texts, np.arange(40) % 2, texts + unseen_texts, k="all", ngram_range=(1, 2)
    )
