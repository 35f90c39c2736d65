"""Count a fixed vocabulary of character n-grams inside word boundaries.

The documents x n-grams matrix is the product of a documents x words matrix and a
words x n-grams matrix. So the n-grams of each unique word are matched only once.
"""

from collections.abc import Iterable

import numpy as np

from termweight._inference.text.characters import encode_characters
from termweight._inference.text.token_sequences import TokenEncoder, TokenSequences
from termweight._inference.text.trie import match_ngrams
from termweight._utils.arrays import compute_offsets
from termweight._utils.csr import CsrArrays


def match_char_wb_ngrams(
    encode: TokenEncoder, batches: Iterable[list[str]], terms: list[str], n_threads: int
) -> CsrArrays:
    """Count `terms` inside the space-padded words that `encode` finds in `batches`.

    The result is that of `match_ngrams`.
    """
    words = encode(batches, n_threads)
    word_ngram_counts = match_ngrams(
        encode_characters, [pad_unique_words(words)], terms, n_threads
    )
    word_counts = CsrArrays(
        data=np.ones(len(words.token_ids), np.int64),
        indices=words.token_ids - 1,
        indptr=compute_offsets(words.lengths),
    )
    return word_counts.multiply_sparse(word_ngram_counts, n_columns=len(terms))


def pad_unique_words(words: TokenSequences) -> list[str]:
    """Return each unique word with a space on each side, in the order of their ids."""
    return [f" {word} " for word in words.decode_unique_tokens()]
