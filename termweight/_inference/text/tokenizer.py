"""Tokenize texts into words, and assign token ids in alphabetical order.

The built-in tokenizer works on arrays of UTF-8 bytes, and creates no string per token.
That is 1.6 to 3.3 times as fast as a regular expression.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from termweight._inference.text.characters import (
    JOINER,
    MARK,
    SKLEARN_TOKEN_PATTERN,
    SPACE,
    WORD,
    build_word_pattern,
    classify_characters,
    to_code_points,
)
from termweight._inference.text.token_buffer import PADDING, TokenBuffer
from termweight._inference.text.token_sequences import TokenSequences
from termweight._utils.arrays import Array, compute_offsets, downcast_integers
from termweight._utils.parallel import map_in_threads

#: The number of bytes in a UTF-8 character, indexed by its lead byte.
_UTF8_LENGTHS = np.repeat([1, 2, 3, 4], [0xC0, 0x20, 0x10, 0x10])
#: A `bytes.translate` table from ASCII to character classes. Other bytes map to 0.
_ASCII_CLASSES = classify_characters(np.arange(128)).tobytes() + bytes(128)
_ASCII_BYTES = bytes(range(128))


class TokenizerMode(Enum):
    """The definition of a word in the built-in tokenizer."""

    #: Two or more word characters, as in scikit-learn.
    WORD_CHARACTERS = auto()
    #: As WORD_CHARACTERS, but any character after the first may be a combining mark.
    WITH_MARKS = auto()
    #: As WITH_MARKS, but a word may also have joiners inside it.
    WITH_JOINERS = auto()
    #: One or more characters between whitespace.
    BETWEEN_SPACES = auto()


class TokenizedBatch(NamedTuple):
    """The tokens of one batch of texts."""

    #: The words of the batch, with most duplicates removed.
    words: TokenBuffer
    #: The index in `words` of each token.
    word_indices: Array
    #: The number of tokens in each text.
    lengths: Array


def get_tokenizer_mode(token_pattern: str | None) -> TokenizerMode | None:
    """Return the mode that is equivalent to `token_pattern`, or None if none is."""
    if token_pattern == SKLEARN_TOKEN_PATTERN:
        return TokenizerMode.WORD_CHARACTERS
    if token_pattern is None or token_pattern == build_word_pattern():
        return TokenizerMode.WITH_JOINERS
    if token_pattern == build_word_pattern(with_joiners=False):
        return TokenizerMode.WITH_MARKS
    return None


def encode_words(
    batches: Iterable[list[str]],
    n_threads: int,
    mode: TokenizerMode,
    stop_words: Sequence[str],
) -> TokenSequences:
    """Tokenize `batches` of texts under `mode`, and drop `stop_words`."""
    tokenized = map_in_threads(partial(_tokenize_batch, mode=mode), batches, n_threads)
    batch_words, batch_word_indices, batch_lengths = zip(*tokenized, strict=True)
    # The stop words are encoded with the texts, so that they can be dropped by id.
    buffers = [TokenBuffer.from_strings(stop_words), *batch_words]
    buffer_sizes = [len(buffer.starts) for buffer in buffers]
    words = TokenBuffer.concatenate_buffers(buffers)
    del buffers, batch_words

    deduplicated = words.deduplicate_by_hash()
    words = words.select_tokens(deduplicated.indices)
    sorted_indices, ranks = words.sort_unique()
    word_ids = downcast_integers(ranks + 1, len(sorted_indices) + 1)
    word_ids = word_ids.take(deduplicated.inverse)
    del deduplicated

    split_points = np.cumsum(buffer_sizes[:-1], dtype=np.intp)
    stop_word_ids, *batch_word_ids = np.split(word_ids, split_points)
    token_ids = np.concatenate(
        list(map(np.take, batch_word_ids, batch_word_indices, strict=True))
    )
    offsets = compute_offsets(np.concatenate(batch_lengths))
    if stop_words:
        retained = np.flatnonzero(np.isin(token_ids, stop_word_ids, invert=True))
        token_ids = token_ids.take(retained)
        offsets = retained.searchsorted(offsets)

    def decode_tokens(ids: Array) -> Array:
        return words.decode_tokens(sorted_indices[ids - 1])

    return TokenSequences(token_ids, np.diff(offsets), decode_tokens, separator=" ")


def encode_tokens(batches: Iterable[list[list]], n_threads: int = 1) -> TokenSequences:
    """Encode `batches` of token lists from a custom analyzer, tokenizer or pattern.

    This is slower than `encode_words`, and ignores `n_threads`. Tokens may be of any
    hashable and sortable type.
    """
    # Each token gets an index on its first occurrence, and an id after sorting.
    token_to_index: dict[Any, int] = defaultdict(count().__next__)
    batch_indices = []
    lengths: list[int] = []
    for token_lists in batches:
        indices = map(token_to_index.__getitem__, chain.from_iterable(token_lists))
        batch_indices.append(np.fromiter(indices, np.uint32))
        lengths += map(len, token_lists)

    tokens = sorted(token_to_index)
    index_to_id = np.empty(len(tokens), np.uint32)
    index_to_id[[token_to_index[token] for token in tokens]] = np.arange(
        1, len(tokens) + 1
    )
    id_to_token = np.fromiter([None, *tokens], object)
    return TokenSequences(
        token_ids=index_to_id[np.concatenate(batch_indices)],
        lengths=np.array(lengths, np.int64),
        decode_tokens=id_to_token.take,
        separator=" ",
    )


def _tokenize_batch(texts: list[str], mode: TokenizerMode) -> TokenizedBatch:
    """Tokenize `texts` at the positions where the mask of word bytes changes."""
    encoded_texts = [text.encode("utf-8", "surrogatepass") for text in texts]
    joined = b" ".join([b"", *encoded_texts, PADDING])
    buffer = np.frombuffer(joined, np.uint8)
    is_word_byte = _mark_word_bytes(joined, mode)
    boundaries = np.flatnonzero(is_word_byte[1:] != is_word_byte[:-1])
    starts = boundaries[::2] + 1
    lengths = boundaries[1::2] - boundaries[::2]
    if mode is not TokenizerMode.BETWEEN_SPACES:
        # Drop the tokens of one character.
        first_character_lengths = (
            1 if joined.isascii() else _UTF8_LENGTHS.take(buffer.take(starts))
        )
        retained = np.flatnonzero(lengths > first_character_lengths)
        starts = starts.take(retained)
        lengths = lengths.take(retained)

    tokens = TokenBuffer(buffer + 1, starts, lengths)
    deduplicated = tokens.deduplicate_by_hash()
    text_sizes = np.fromiter(map(len, encoded_texts), np.int64, len(texts))
    text_offsets = compute_offsets(text_sizes + 1)
    return TokenizedBatch(
        words=tokens.select_tokens(deduplicated.indices),
        word_indices=deduplicated.inverse,
        lengths=np.diff(starts.searchsorted(text_offsets)),
    )


def _mark_word_bytes(text: bytes, mode: TokenizerMode) -> Array:
    """Return a mask of the bytes of `text` that are part of a word under `mode`.

    `text` must be UTF-8 that starts and ends with a space.
    """
    classes = _classify_bytes(text)
    if mode is TokenizerMode.BETWEEN_SPACES:
        return classes != SPACE
    is_word_byte = classes == WORD
    if mode is not TokenizerMode.WORD_CHARACTERS and not text.isascii():
        # Marks and joiners belong to a word if they follow one.
        if mode is TokenizerMode.WITH_JOINERS:
            is_continuation = classes >= MARK
        else:
            is_continuation = classes == MARK
        _forward_fill_runs(is_word_byte, is_continuation)
        # A backward fill removes the joiners at the end of a word.
        is_word_joiner = is_word_byte & (classes == JOINER)
        _forward_fill_runs(is_word_byte[::-1], is_word_joiner[::-1])
    return is_word_byte


def _classify_bytes(text: bytes) -> Array:
    """Return, for each byte of the UTF-8 `text`, the class of its character."""
    classes = np.frombuffer(text.translate(_ASCII_CLASSES), np.uint8)
    if text.isascii():
        return classes
    classes = classes.copy()
    buffer = np.frombuffer(text, np.uint8)
    non_ascii = text.translate(None, _ASCII_BYTES).decode("utf-8", "surrogatepass")
    lead_positions = np.flatnonzero(buffer >= 0xC0)
    classes[lead_positions] = classify_characters(to_code_points(non_ascii))
    # Propagate the class of each lead byte to its up to 3 continuation bytes.
    is_continuation_byte = (buffer[1:] & 0xC0) == 0x80
    for _ in range(3):
        classes[1:] |= classes[:-1] * is_continuation_byte
    return classes


def _forward_fill_runs(values: Array, run_mask: Array) -> None:
    """Fill `values` in place, in each run of `run_mask`, with the preceding value."""
    positions = np.flatnonzero(run_mask)
    run_starts = np.flatnonzero(np.diff(positions, prepend=-1) > 1)
    run_lengths = np.diff(run_starts, append=len(positions))
    values[positions] = values[positions[run_starts] - 1].repeat(run_lengths)
