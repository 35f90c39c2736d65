"""Deduplicate and sort tokens in a byte buffer, with no Python object per token."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from termweight._utils.arrays import (
    Array,
    UniqueResult,
    compute_offsets,
    concatenate_ranges,
    get_index_dtype,
    mark_run_starts,
)

#: Follows the last token, so that a 16-byte read never passes the end of the buffer.
PADDING = b" " * 16
#: Element n, for n from 0 to 16, is a 16-byte mask that selects the first n bytes.
_PREFIX_MASKS = (
    (np.tri(17, 16, -1, np.uint8) * np.uint8(255)).view(np.complex128).ravel()
)
#: Once at most this many tokens are tied, Python sorts them, whatever their length.
_MAX_PYTHON_SORT_SIZE = 100


class TokenBuffer(NamedTuple):
    """Tokens as byte ranges in a UTF-8 buffer. UTF-8 sorts as Python's strings do.

    Each byte is stored plus 1, so that 0 can mark the end of a token in a sort key.
    """

    buffer: Array
    starts: Array
    lengths: Array

    @classmethod
    def from_strings(cls, tokens: Sequence[str]) -> Self:
        """Create a buffer that contains `tokens`."""
        encoded = [token.encode("utf-8", "surrogatepass") for token in tokens]
        lengths = np.fromiter(map(len, encoded), np.int64, len(tokens))
        buffer = np.frombuffer(b"".join(encoded) + PADDING, np.uint8) + 1
        return cls(buffer, compute_offsets(lengths)[:-1], lengths)

    @classmethod
    def concatenate_buffers(cls, parts: Sequence[Self]) -> Self:
        """Create one buffer that contains the tokens of all `parts`, in order."""
        buffer_sizes = np.array([len(part.buffer) for part in parts], np.int64)
        offsets = compute_offsets(buffer_sizes)[:-1]
        shifted_starts = [
            part.starts + offset for part, offset in zip(parts, offsets, strict=True)
        ]
        return cls(
            buffer=np.concatenate([part.buffer for part in parts]),
            starts=np.concatenate(shifted_starts),
            lengths=np.concatenate([part.lengths for part in parts]),
        )

    def select_tokens(self, indices: Array) -> TokenBuffer:
        """Copy the tokens at `indices` to a new buffer, in chunks of 8 bytes."""
        lengths = self.lengths.take(indices)
        n_chunks = (lengths + 7) >> 3
        offsets = 8 * compute_offsets(n_chunks)
        positions = np.repeat(self.starts.take(indices) - offsets[:-1], n_chunks)
        positions += np.arange(0, offsets[-1], 8)
        padding = np.zeros(len(PADDING) // 8, np.uint64)
        chunks = np.concatenate([self._read_unaligned(positions, np.uint64), padding])
        return TokenBuffer(chunks.view(np.uint8), offsets[:-1], lengths)

    def decode_tokens(self, indices: Array) -> Array:
        """Return the tokens at `indices` as strings. They must not contain a space."""
        # Read one byte past each token, and overwrite it with a space to split on.
        lengths = self.lengths.take(indices) + 1
        starts = self.starts.take(indices)
        encoded = self.buffer.take(concatenate_ranges(starts, lengths)) - 1
        del starts
        encoded[lengths.cumsum() - 1] = ord(" ")
        tokens = encoded.tobytes().decode("utf-8", "surrogatepass").split(" ")
        return np.array(tokens[:-1], dtype=object)

    def deduplicate_by_hash(self) -> UniqueResult:
        """Remove most duplicate tokens, in one pass through a hash table.

        Each token is compared with the last token in its slot. If the two differ, or
        have 16 bytes or more, the token remains for `sort_unique` to deduplicate.

        >>> tokens = TokenBuffer.from_strings(["ab", "ab", "ab", "x" * 16, "x" * 16])
        >>> unique = tokens.deduplicate_by_hash()
        >>> unique.indices.tolist(), unique.inverse.tolist()
        ([2, 3, 4], [0, 0, 0, 1, 2])
        """
        # complex128 is used only because it is numpy's fastest 16-byte dtype to move.
        prefixes = self._read_unaligned(self.starts, np.complex128)
        halves = prefixes.view(np.uint64)
        halves &= _PREFIX_MASKS.take(self.lengths, mode="clip").view(np.uint64)
        representatives = _find_last_in_hash_slot(halves)
        half_differs = prefixes.take(representatives).view(np.uint64) != halves
        del prefixes, halves
        # The two Boolean values of a token are tested together, as one uint16.
        unmatched = np.flatnonzero(
            (half_differs.view(np.uint16) != 0) | (self.lengths >= 16)
        )
        representatives[unmatched] = unmatched

        n_tokens = len(representatives)
        unique_indices = np.flatnonzero(representatives == np.arange(n_tokens))
        new_indices = np.empty(n_tokens, np.min_scalar_type(len(unique_indices)))
        new_indices[unique_indices] = np.arange(len(unique_indices))
        return UniqueResult(unique_indices, new_indices.take(representatives))

    def sort_unique(self) -> UniqueResult:
        """Find the unique tokens in sorted order, with an MSD radix sort.

        The first 8 bytes of each token form an integer key that numpy can sort. Below,
        that puts "cat" first, and leaves the two tokens that start with "internat"
        tied. Tied tokens form a group. The next pass sorts only those, by a key made of
        the group index and as many further bytes as fit: "ional" and "ionally".

        >>> words = ["international", "cat", "internationally", "cat"]
        >>> TokenBuffer.from_strings(words).sort_unique().inverse.tolist()
        [1, 0, 2, 0]
        """
        order = np.arange(len(self.starts))
        # Whether each token in `order` is known to differ from its predecessor.
        is_distinct = order == 0
        tied_positions = order.copy()
        group_bits = np.zeros(len(order), np.uint64)
        byte_offset = 0
        n_key_bytes = 8
        while len(tied_positions) > _MAX_PYTHON_SORT_SIZE:
            indices = order.take(tied_positions)
            keys = self._read_sort_keys(indices, byte_offset, n_key_bytes) | group_bits
            key_order = keys.argsort()
            order[tied_positions] = indices.take(key_order)
            keys = keys.take(key_order)
            is_group_start = mark_run_starts(keys)
            is_distinct[tied_positions] = is_group_start[:-1]

            # Continue with the tokens that equal a neighbor so far and have not ended.
            is_singleton = is_group_start[1:] & is_group_start[:-1]
            still_tied = np.flatnonzero(~is_singleton & (keys.astype(np.uint8) > 0))
            tied_positions = tied_positions.take(still_tied)
            byte_offset += n_key_bytes
            n_key_bytes = (64 - len(tied_positions).bit_length()) // 8
            group_bits = is_group_start.take(still_tied).cumsum(dtype=np.uint64)
            group_bits <<= np.uint64(8 * n_key_bytes)

        indices = order[tied_positions]
        tokens = self._read_tokens(indices)
        order[tied_positions] = indices[
            sorted(range(len(tokens)), key=tokens.__getitem__)
        ]
        tokens.sort()
        is_distinct[tied_positions] = [
            i == 0 or token != tokens[i - 1] for i, token in enumerate(tokens)
        ]
        inverse = np.empty(len(order), np.intp)
        inverse[order] = is_distinct.cumsum() - 1
        return UniqueResult(order[is_distinct], inverse)

    def _read_unaligned(self, positions: Array, dtype: type[np.generic]) -> Array:
        """Read one value of `dtype` at each of the byte `positions`."""
        n_positions = len(self.buffer) - np.dtype(dtype).itemsize + 1
        return np.ndarray(n_positions, dtype, self.buffer, strides=1)[positions]

    def _read_sort_keys(self, indices: Array, byte_offset: int, n_bytes: int) -> Array:
        """Read `n_bytes` from `byte_offset` in each token, as a big-endian integer.

        Bytes past the end of a token are 0.
        """
        n_valid_bytes = np.minimum(self.lengths.take(indices) - byte_offset, n_bytes)
        positions = self.starts.take(indices) + byte_offset
        chunks = self._read_unaligned(positions, np.uint64)
        chunks &= _PREFIX_MASKS.view(np.uint64).take(2 * n_valid_bytes)
        return chunks.view(">u8") >> np.uint64(64 - 8 * n_bytes)

    def _read_tokens(self, indices: Array) -> list[bytes]:
        """Return the stored bytes of the tokens at `indices`."""
        starts = self.starts[indices]
        stops = starts + self.lengths[indices]
        return [
            self.buffer[start:stop].tobytes()
            for start, stop in zip(starts, stops, strict=True)
        ]


def _find_last_in_hash_slot(halves: Array) -> Array:
    """Return, for each pair of `halves`, the index of the last pair with its hash."""
    n_hash_bits = (len(halves) // 2).bit_length()
    # This is a multiplicative hash, with two odd constants that mix the bits.
    slots = halves[1::2] * np.uint64(0xC2B2AE3D27D4EB4F)
    slots += halves[::2]
    slots *= np.uint64(0x9E3779B97F4A7C15)
    slots >>= np.uint64(64 - n_hash_bits)
    table = np.empty(1 << n_hash_bits, get_index_dtype(len(slots)))
    table[slots.view(np.int64)] = np.arange(len(slots), dtype=table.dtype)
    return table.take(slots.view(np.int64)).astype(np.intp)
