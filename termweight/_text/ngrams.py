"""Count all n-grams of token sequences by sorting.

The n-grams form a trie with one level for each n. A node's key combines the index of
its parent with the id of its last token, so it fits in one integer for any n. Each
block of rows gets its own trie, and the tries are then merged.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from termweight._inference.text.token_sequences import TokenSequences, split_rows
from termweight._text.postings import Postings, PostingsBlock, stack_postings
from termweight._utils.arrays import (
    Array,
    compute_offsets,
    downcast_integers,
    find_unique,
    get_index_dtype,
    mark_run_starts,
    sum_by_index,
)
from termweight._utils.parallel import map_in_threads

#: Converts a Boolean mask over the columns of a matrix to the terms of those columns.
type TermDecoder = Callable[[Array], Array]


class TrieLevel(NamedTuple):
    """The unique n-grams of one length, sorted. Each is a node of the trie."""

    #: The index of each node's parent in the previous level.
    parents: Array
    #: The id of each node's last token.
    token_ids: Array
    #: False for a node that is only a prefix of longer terms.
    is_term: Array


class BlockCounts(NamedTuple):
    """The trie of one block of rows, and the postings of the terms of each level."""

    levels: list[TrieLevel]
    postings: list[Postings]


def count_ngrams(
    sequences: TokenSequences,
    row_order: Array,
    ngram_range: tuple[int, int],
    n_threads: int,
    keep_short_sequences: bool = False,
) -> tuple[sparse.csc_array, TermDecoder]:
    """Count the n-grams of `sequences`, and return the matrix and its term decoder.

    Row i is document ``row_order[i]``, and the columns are sorted by term. If
    `keep_short_sequences` is true, a document with fewer than ``ngram_range[0]`` tokens
    is counted as one term.
    """
    starts = compute_offsets(sequences.lengths)[row_order]
    lengths = sequences.lengths[row_order]
    alphabet_size = sequences.find_max_token_id() + 1

    def count_rows(row_slice: slice) -> BlockCounts:
        token_ids, token_rows = sequences.gather_documents(
            starts[row_slice], lengths[row_slice]
        )
        return _count_block(
            token_ids, token_rows, alphabet_size, ngram_range, keep_short_sequences
        )

    row_slices = split_rows(lengths)
    blocks = list(map_in_threads(count_rows, row_slices, n_threads))
    levels, merged_nodes = _merge_tries(
        [block.levels for block in blocks], alphabet_size
    )
    node_columns, n_terms = _assign_columns(levels)
    postings_blocks = [
        PostingsBlock(
            first_row=row_slice.start,
            columns=node_columns[depth].take(merged_nodes[depth][i][level.is_term]),
            postings=block.postings[depth],
        )
        for i, (row_slice, block) in enumerate(zip(row_slices, blocks, strict=True))
        for depth, level in enumerate(block.levels)
    ]
    del blocks, merged_nodes  # so that stack_postings can free each block after use
    X = stack_postings(postings_blocks, shape=(len(row_order), n_terms))
    # The decoder does not reference `sequences`, so that its token ids can be freed.
    decode_terms = partial(
        _decode_terms,
        levels=levels,
        node_columns=node_columns,
        decode_tokens=sequences.decode_tokens,
        separator=sequences.separator,
    )
    return X, decode_terms


def _count_block(
    token_ids: Array,
    token_rows: Array,
    alphabet_size: int,
    ngram_range: tuple[int, int],
    keep_short_sequences: bool,
) -> BlockCounts:
    """Count the n-grams in `token_ids`, where `token_rows` gives the row of each id.

    The document "a b a" has the token ids 1 2 1 and the sentinel 0. Sorting its
    positions by id gives node 0 for "a", at positions 0 and 2, and node 1 for "b", at
    position 1. Each position then gets the key (its node, the next id), unless that id
    is the sentinel. Sorting again gives the bigrams (0, 2), which is "a b", and (1, 1),
    which is "b a".

    >>> token_ids, token_rows = np.array([1, 2, 1, 0]), np.zeros(4, int)
    >>> block = _count_block(token_ids, token_rows, 3, (1, 2), False)
    >>> block.postings[0].tf.tolist()
    [2, 1]
    >>> bigrams = block.levels[1]
    >>> bigrams.parents.tolist(), bigrams.token_ids.tolist()
    ([0, 1], [2, 1])
    """
    min_n, max_n = ngram_range
    n_token_bits = alphabet_size.bit_length()
    n_position_bits = len(token_ids).bit_length()
    block = BlockCounts(levels=[], postings=[])
    # Each occurrence of an n-gram has a start position and the key of its node.
    positions = np.flatnonzero(token_ids != 0)
    keys = token_ids.take(positions).astype(np.int64)
    for n in range(1, max_n + 1):
        keys, positions = _sort_key_position_pairs(keys, positions, n_position_bits)
        is_node_start = mark_run_starts(keys)
        node_offsets = np.flatnonzero(is_node_start)
        if n >= min_n:
            # A posting is a run of occurrences with the same node and the same row.
            rows = token_rows.take(positions)
            posting_offsets = np.flatnonzero(is_node_start | mark_run_starts(rows))
            df = np.diff(np.flatnonzero(is_node_start.take(posting_offsets)))
            postings = Postings.from_arrays(
                df=df, rows=rows.take(posting_offsets[:-1]), tf=np.diff(posting_offsets)
            )
        else:
            # An n-gram below min_n is a term only where it is an entire document.
            short_documents = np.empty(0, np.intp)
            if keep_short_sequences:
                short_documents = np.flatnonzero(
                    (token_ids[positions - 1] == 0) & (token_ids[positions + n] == 0)
                )
            df = np.diff(short_documents.searchsorted(node_offsets))
            postings = Postings.from_arrays(
                df=df[df > 0],
                rows=token_rows[positions[short_documents]],
                tf=np.ones_like(short_documents),
            )
        node_keys = keys.take(node_offsets[:-1])
        token_mask = 2**n_token_bits - 1
        level = TrieLevel(
            parents=downcast_integers(node_keys >> n_token_bits, len(token_ids)),
            token_ids=downcast_integers(node_keys & token_mask, alphabet_size),
            is_term=df > 0,
        )
        block.levels.append(level)
        block.postings.append(postings)
        if n < max_n:
            # Extend each occurrence by one token, unless its document ends there.
            next_token_ids = token_ids[n:].take(positions)
            keys = np.arange(len(node_keys), dtype=np.int64) << n_token_bits
            keys = keys.repeat(np.diff(node_offsets))
            keys |= next_token_ids
            has_next = next_token_ids != 0
            keys = keys[has_next]
            positions = positions[has_next]
    return block


def _sort_key_position_pairs(
    keys: Array, positions: Array, n_position_bits: int
) -> tuple[Array, Array]:
    """Sort the pairs by key and then by position. `keys` may be overwritten.

    If a pair fits in an int64 it is packed into one, which sorts faster.
    """
    n_key_bits = int(keys.max(initial=0)).bit_length()
    if n_key_bits + n_position_bits > 63:
        order = np.lexsort((positions, keys))
        return keys[order], positions[order]
    keys <<= n_position_bits
    keys |= positions
    keys.sort()
    return keys >> n_position_bits, keys & (2**n_position_bits - 1)


def _merge_tries(
    tries: list[list[TrieLevel]], alphabet_size: int
) -> tuple[list[TrieLevel], list[list[Array]]]:
    """Merge `tries`, and return the merged levels and the mapping of nodes to them.

    ``merged_nodes[depth][i]`` maps the nodes of ``tries[i][depth]`` to their indices in
    the merged level.
    """
    merged_levels = []
    merged_nodes = []
    # The parent of every unigram is the root, which is node 0 in every trie.
    parent_mappings = [np.zeros(1, np.intp)] * len(tries)
    n_parents = 1
    for levels in zip(*tries, strict=True):
        keys = np.concatenate(
            [
                mapping.take(level.parents).astype(np.int64) * alphabet_size
                + level.token_ids
                for mapping, level in zip(parent_mappings, levels, strict=True)
            ]
        )
        unique = find_unique(keys)
        parents, token_ids = np.divmod(keys.take(unique.indices), alphabet_size)
        del keys
        is_term = np.concatenate([level.is_term for level in levels])
        is_term = is_term.take(unique.indices)
        merged_levels.append(
            TrieLevel(
                parents=downcast_integers(parents, n_parents),
                token_ids=downcast_integers(token_ids, alphabet_size),
                is_term=is_term,
            )
        )
        level_sizes = [len(level.token_ids) for level in levels]
        split_points = np.cumsum(level_sizes[:-1], dtype=np.intp)
        parent_mappings = np.split(unique.inverse, split_points)
        n_parents = len(unique.indices)
        merged_nodes.append(parent_mappings)
    return merged_levels, merged_nodes


def _assign_columns(levels: list[TrieLevel]) -> tuple[list[Array], int]:
    """Return the column of each node in `levels`, and the number of terms.

    Columns follow depth-first order, which is alphabetical. A node's column is its
    parent's, plus one for the parent, plus the terms in the subtrees of its earlier
    siblings. A cumulative sum over the level includes those, but also the terms below
    other parents, which `parent_offsets` subtracts. Here the order is "a", "a b", "b",
    "b a", "b b":

    >>> unigrams = TrieLevel(np.array([0, 0]), np.array([1, 2]), np.ones(2, bool))
    >>> bigrams = TrieLevel(np.array([0, 1, 1]), np.array([2, 1, 2]), np.ones(3, bool))
    >>> node_columns, n_terms = _assign_columns([unigrams, bigrams])
    >>> [columns.tolist() for columns in node_columns]
    [[0, 2], [1, 3, 4]]
    """
    n_terms = sum(int(np.count_nonzero(level.is_term)) for level in levels)
    index_dtype = get_index_dtype(n_terms)

    # Count the terms among the descendants of each node, from the leaves up.
    descendant_counts = [np.zeros(len(levels[-1].token_ids), index_dtype)]
    for level, parent_level in pairwise(reversed(levels)):
        subtree_sizes = descendant_counts[0] + level.is_term
        descendant_counts.insert(
            0, sum_by_index(level.parents, subtree_sizes, len(parent_level.token_ids))
        )

    node_columns = []
    parent_offsets = np.zeros(1, index_dtype)
    for level, n_descendants in zip(levels, descendant_counts, strict=True):
        subtree_sizes = n_descendants + level.is_term
        columns = (
            parent_offsets.take(level.parents)
            + subtree_sizes.cumsum(dtype=index_dtype)
            - subtree_sizes
        )
        node_columns.append(columns)
        parent_offsets = (
            columns + subtree_sizes - n_descendants.cumsum(dtype=index_dtype)
        )
    return node_columns, n_terms


def _decode_terms(
    support_mask: Array,
    *,
    levels: list[TrieLevel],
    node_columns: list[Array],
    decode_tokens: Callable[[Array], Array],
    separator: str,
) -> Array:
    """Return the terms of the columns in `support_mask`.

    An n-gram is its parent's string plus one token, so only the selected nodes and
    their ancestors are decoded.
    """
    required_nodes, selected_masks = _find_required_nodes(
        support_mask, levels, node_columns
    )
    token_ids = np.concatenate(
        [
            level.token_ids[nodes]
            for level, nodes in zip(levels, required_nodes, strict=True)
        ],
        dtype=np.intp,
    )
    unique = find_unique(token_ids)
    tokens = decode_tokens(token_ids[unique.indices])

    selected_columns = np.flatnonzero(support_mask)
    terms = np.empty(len(selected_columns), object)
    level_start = 0
    for depth, nodes in enumerate(required_nodes):
        token_indices = unique.inverse[level_start : level_start + len(nodes)]
        level_start += len(nodes)
        if depth == 0:
            ngrams = tokens[token_indices]
            if len(levels) > 1:  # otherwise the tokens need not be strings
                tokens = separator + tokens
        else:
            parents = levels[depth].parents[nodes]
            ngrams = ngrams[required_nodes[depth - 1].searchsorted(parents)]
            ngrams += tokens[token_indices]
        is_selected = selected_masks[depth]
        columns = node_columns[depth][nodes[is_selected]]
        terms[selected_columns.searchsorted(columns)] = ngrams[is_selected]
    return terms


def _find_required_nodes(
    support_mask: Array, levels: list[TrieLevel], node_columns: list[Array]
) -> tuple[list[Array], list[Array]]:
    """Find the nodes of the columns in `support_mask`, and their ancestors.

    Return, for each level, the sorted indices of those nodes, and a mask over them that
    is false for a node that is only an ancestor.
    """
    required_nodes: list[Array] = []
    selected_masks: list[Array] = []
    # A node that is not a term may have a column one past the last.
    padded_mask = np.append(support_mask, False)
    ancestors = np.empty(0, np.intp)
    for level, columns in zip(levels[::-1], node_columns[::-1], strict=True):
        is_selected = level.is_term & padded_mask[columns]
        is_required = is_selected.copy()
        is_required[ancestors] = True
        nodes = np.flatnonzero(is_required)
        required_nodes.insert(0, nodes)
        selected_masks.insert(0, is_selected[nodes])
        ancestors = level.parents[nodes]
    return required_nodes, selected_masks
