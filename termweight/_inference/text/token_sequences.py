"""Represent tokenized documents as a ragged array of integer token ids."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from termweight._utils.arrays import (
    Array,
    compute_offsets,
    concatenate_ranges,
    downcast_integers,
    split_by_nnz,
)

#: The bounds on the target number of tokens in a block of rows.
MIN_BLOCK_TOKENS = 2**14
MAX_BLOCK_TOKENS = 2**19


class TokenSequences(NamedTuple):
    """Documents as sequences of token ids. A token is a word or a character.

    Ids start at 1 and sort in the same order as their tokens. 0 is the sentinel that
    marks the end of a document.
    """

    #: The token ids of all documents, concatenated.
    token_ids: Array
    #: The number of tokens in each document.
    lengths: Array
    #: Converts an array of token ids to an object array of tokens.
    decode_tokens: Callable[[Array], Array]
    #: The string between the tokens of an n-gram.
    separator: str

    def find_max_token_id(self) -> int:
        """Return the largest token id, or 0 if there are no tokens."""
        return int(self.token_ids.max(initial=0))

    def decode_unique_tokens(self) -> Array:
        """Return the token of each id from 1 to the largest."""
        return self.decode_tokens(np.arange(1, self.find_max_token_id() + 1))

    def gather_documents(self, starts: Array, lengths: Array) -> tuple[Array, Array]:
        """Concatenate the documents at offsets `starts`, each followed by a 0.

        Return the token ids, and for each of them the index of its document in
        `starts`.
        """
        n_documents = len(lengths)
        padded_lengths = lengths + 1
        token_ids = np.zeros(padded_lengths.sum(), self.token_ids.dtype)
        if len(self.token_ids):
            # Read one id past each document. The sentinel then overwrites it.
            self.token_ids.take(
                concatenate_ranges(starts, padded_lengths), out=token_ids, mode="clip"
            )
        token_ids[padded_lengths.cumsum() - 1] = 0
        rows = downcast_integers(np.arange(n_documents), n_documents)
        return token_ids, rows.repeat(padded_lengths)


#: Tokenizes and encodes batches of preprocessed documents, in a number of threads.
type TokenEncoder = Callable[[Iterable[list], int], TokenSequences]


def split_rows(lengths: Array) -> list[slice]:
    """Split documents with `lengths` tokens into blocks of consecutive rows.

    A block has about 1/16 of the tokens, which keeps the temporary arrays small.
    """
    offsets = compute_offsets(lengths + 1)
    block_size = np.clip(offsets[-1] // 16, MIN_BLOCK_TOKENS, MAX_BLOCK_TOKENS)
    return split_by_nnz(offsets, block_size)
