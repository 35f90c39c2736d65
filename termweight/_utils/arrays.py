"""Array routines that numpy does not provide."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_INT32_MAX = np.iinfo(np.int32).max

#: The number of elements that fit the CPU cache, along with a formula's temporaries.
CACHE_BLOCK_SIZE = 2**14
#: float64 represents every integer below this exactly.
MAX_EXACT_INTEGER = 2**53


def generate_block_slices(n_columns: int, n_rows: int = 1) -> Iterator[slice]:
    """Yield slices of the columns, of about `CACHE_BLOCK_SIZE` elements each."""
    step = max(1, CACHE_BLOCK_SIZE // max(1, n_rows))
    return (slice(start, start + step) for start in range(0, n_columns, step))


def split_by_nnz(indptr: Array, block_nnz: int) -> list[slice]:
    """Split CSR rows, or CSC columns, into slices of about `block_nnz` entries.

    >>> split_by_nnz(np.array([0, 2, 4, 5, 6]), block_nnz=4)
    [slice(0, 2, None), slice(2, 4, None)]
    """
    targets = np.arange(block_nnz, indptr[-1], block_nnz, dtype=indptr.dtype)
    stops = sorted({*indptr.searchsorted(targets).tolist(), len(indptr) - 1})
    starts = [0, *stops[:-1]]
    return list(map(slice, starts, stops, strict=True))


def downcast_integers(values: Array, max_value: int) -> Array:
    """Cast to the smallest dtype for `max_value`. numpy radix-sorts up to 16 bits."""
    return values.astype(np.min_scalar_type(max_value), copy=False)


def get_index_dtype(max_value: int) -> type[np.signedinteger]:
    """Return the smallest index dtype of sparse matrices that holds `max_value`."""
    return np.int32 if max_value <= _INT32_MAX else np.int64


def compute_offsets(lengths: Array) -> Array:
    """Return the prefix sums of `lengths`, from 0 to their total, like an indptr."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def concatenate_ranges(starts: Array, lengths: Array) -> Array:
    """Concatenate ``arange(start, start + length)`` for each start and length.

    >>> concatenate_ranges(np.array([10, 3]), np.array([2, 3])).tolist()
    [10, 11, 3, 4, 5]
    """
    indices = np.repeat(starts - compute_offsets(lengths)[:-1], lengths)
    indices += np.arange(len(indices))
    return indices


def search_equal_ranges(sorted_array: Array, values: Array) -> tuple[Array, Array]:
    """Return the indices in `sorted_array` of each value, and each value's count.

    >>> indices, counts = search_equal_ranges(np.array([1, 1, 4, 7]), np.array([7, 1]))
    >>> indices.tolist(), counts.tolist()
    ([3, 0, 1], [1, 2])
    """
    values = values.astype(sorted_array.dtype)  # or numpy would cast the longer array
    starts = sorted_array.searchsorted(values)
    counts = sorted_array.searchsorted(values, side="right") - starts
    return concatenate_ranges(starts, counts), counts


def mark_run_starts(values: Array) -> Array:
    """Mark each value that differs from the previous one, and append a last True."""
    is_start = np.ones(len(values) + 1, dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:-1])
    return is_start


def sum_by_index(indices: Array, values: Array, length: int) -> Array:
    """Compute a weighted `numpy.bincount` of `indices` in the dtype of `values`."""
    sums = np.zeros(length, values.dtype)
    np.add.at(sums, indices, values)
    return sums


class UniqueResult(NamedTuple):
    """The index and inverse of `numpy.unique`, with any one occurrence as the index."""

    indices: Array
    inverse: Array


def find_unique(values: Array) -> UniqueResult:
    """Find the sorted unique non-negative `values`. Small integers need no sort."""
    table_size = values.max(initial=0) + 1
    index_dtype = get_index_dtype(len(values))
    if values.dtype.kind != "i" or table_size > 4 * len(values) + CACHE_BLOCK_SIZE:
        order = values.argsort()
        is_first = mark_run_starts(values.take(order))[:-1]
        inverse = np.empty(len(values), index_dtype)
        inverse[order] = is_first.cumsum(dtype=index_dtype) - 1
        return UniqueResult(order[is_first], inverse)
    values = values.astype(np.intp, copy=False)
    # The table first maps each value to an index at which it occurs, then to its rank.
    table = np.full(table_size, -1, index_dtype)
    table[values] = np.arange(len(values), dtype=index_dtype)
    unique_values = np.flatnonzero(table >= 0)
    indices = table[unique_values].astype(np.intp)
    table[unique_values] = np.arange(len(unique_values))
    return UniqueResult(indices, table.take(values))
