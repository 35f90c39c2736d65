"""Count the terms of a fixed vocabulary in token sequences, by traversing a trie."""

from collections.abc import Callable, Iterable
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from termweight._inference.text.token_sequences import (
    TokenEncoder,
    TokenSequences,
    split_rows,
)
from termweight._utils.arrays import (
    Array,
    compute_offsets,
    concatenate_ranges,
    find_unique,
)
from termweight._utils.csr import CsrArrays, count_flat_indices, stack_rows
from termweight._utils.parallel import map_in_threads

#: A level whose keys are all below this uses a lookup table, not a binary search.
MAX_LOOKUP_TABLE_SIZE = 2**21


class LookupLevel(NamedTuple):
    """One level of the trie of a vocabulary."""

    #: Maps keys to node indices, or to -1 where there is no such node.
    find_nodes: Callable[[Array], Array]
    #: The index of the term that ends at each node, or -1 if the node is only a prefix.
    term_indices: Array


def match_ngrams(
    encode: TokenEncoder, batches: Iterable[list[str]], terms: list[str], n_threads: int
) -> CsrArrays:
    """Count `terms` in `batches` of texts. Column i of the result is ``terms[i]``.

    `encode` tokenizes the terms together with the texts, so that both share token ids.
    """
    n_terms = len(terms)
    sequences = encode(chain([terms], batches), n_threads)
    offsets = compute_offsets(sequences.lengths)
    document_starts = offsets[n_terms:-1]
    document_lengths = sequences.lengths[n_terms:]
    matchable_columns = _find_matchable_terms(sequences, terms)
    if not len(matchable_columns):
        no_matches = [np.empty(0, np.int64)]
        return count_flat_indices(no_matches, len(document_lengths), n_terms)

    # Map the tokens of the terms to consecutive ids from 1, and all other tokens to 0.
    term_lengths = sequences.lengths[matchable_columns]
    term_token_ids = sequences.token_ids[
        concatenate_ranges(offsets[matchable_columns], term_lengths)
    ]
    alphabet = np.unique(term_token_ids)
    alphabet_size = len(alphabet) + 1
    id_mapping = np.zeros(sequences.find_max_token_id() + 1, np.int64)
    id_mapping[alphabet] = np.arange(1, alphabet_size)
    trie = _build_trie(
        id_mapping[term_token_ids], compute_offsets(term_lengths), alphabet_size
    )

    def count_rows(row_slice: slice) -> CsrArrays:
        token_ids, token_rows = sequences.gather_documents(
            document_starts[row_slice], document_lengths[row_slice]
        )
        token_rows = token_rows.astype(np.int64)
        token_ids = id_mapping.take(token_ids)
        # Start one traversal at each known token, and advance them all together.
        positions = np.flatnonzero(token_ids != 0)
        nodes = np.zeros(len(positions), np.int64)
        flat_indices = []
        for depth, level in enumerate(trie):
            nodes = level.find_nodes(
                nodes * alphabet_size + token_ids[depth:].take(positions)
            )
            active = np.flatnonzero(nodes >= 0)
            positions = positions.take(active)
            nodes = nodes.take(active)
            term_indices = level.term_indices.take(nodes)
            matches = np.flatnonzero(term_indices >= 0)
            flat_indices.append(
                token_rows.take(positions.take(matches)) * n_terms
                + matchable_columns.take(term_indices.take(matches))
            )
        n_rows = row_slice.stop - row_slice.start
        return count_flat_indices(flat_indices, n_rows, n_terms)

    blocks = map_in_threads(count_rows, split_rows(document_lengths), n_threads)
    return stack_rows(list(blocks))


def _find_matchable_terms(sequences: TokenSequences, terms: list[str]) -> Array:
    """Return the indices of the `terms` that equal their own tokens, joined.

    `sequences` starts with the terms. A term that was learned under a newer Unicode
    version may have a letter that is unassigned here. No text contains that term, and
    the tokens that remain of it must not be matched instead.
    """
    lengths = sequences.lengths[: len(terms)]
    offsets = compute_offsets(lengths)
    tokens = sequences.decode_tokens(sequences.token_ids[: offsets[-1]]).tolist()
    join_tokens = sequences.separator.join
    if lengths.all() and join_tokens(tokens) == join_tokens(terms):
        return np.arange(len(terms))
    return np.flatnonzero(
        [
            start < stop and join_tokens(tokens[start:stop]) == term
            for term, (start, stop) in zip(terms, pairwise(offsets), strict=True)
        ]
    )


def _build_trie(
    token_ids: Array, offsets: Array, alphabet_size: int
) -> list[LookupLevel]:
    """Build the trie of the terms ``token_ids[offsets[i] : offsets[i + 1]]``.

    A node's key is its parent's index times `alphabet_size`, plus its own token id.
    Below, the terms are "a b" and "b". The first level has the nodes "a", which is only
    a prefix, and "b". The second has "a b", with the key 0 * 3 + 2, and no "b a".

    >>> first, second = _build_trie(np.array([1, 2, 2]), np.array([0, 2, 3]), 3)
    >>> first.term_indices.tolist(), second.term_indices.tolist()
    ([-1, 1], [0])
    >>> second.find_nodes(np.array([0 * 3 + 2, 1 * 3 + 1])).tolist()
    [0, -1]
    """
    levels: list[LookupLevel] = []
    lengths = np.diff(offsets)
    active_terms = np.arange(len(lengths))
    parents = np.zeros(len(lengths), np.int64)
    while len(active_terms):
        depth = len(levels)
        keys = parents * alphabet_size + token_ids[offsets[active_terms] + depth]
        unique_indices, nodes = find_unique(keys)
        is_complete = lengths[active_terms] == depth + 1
        term_indices = np.full(len(unique_indices), -1)
        term_indices[nodes[is_complete]] = active_terms[is_complete]
        find_nodes = _make_node_lookup(keys[unique_indices])
        levels.append(LookupLevel(find_nodes, term_indices))
        active_terms = active_terms[~is_complete]
        parents = nodes[~is_complete].astype(np.int64)
    return levels


def _make_node_lookup(sorted_keys: Array) -> Callable[[Array], Array]:
    """Return a function that maps keys to their indices in `sorted_keys`, or to -1."""
    max_key = sorted_keys[-1]
    if max_key < MAX_LOOKUP_TABLE_SIZE:
        # Keys above max_key are clipped to the last entry, which stays -1.
        table = np.full(max_key + 2, -1, np.min_scalar_type(-len(sorted_keys)))
        table[sorted_keys] = np.arange(len(sorted_keys))
        return lambda keys: table.take(keys, mode="clip").astype(np.int64)

    def search_keys(keys: Array) -> Array:
        indices = sorted_keys.searchsorted(keys)
        return np.where(sorted_keys.take(indices, mode="clip") == keys, indices, -1)

    return search_keys
