"""Gap coding: store a sparse array as its nonzero values and the zeros between them."""

import numpy as np

from termweight._utils.arrays import Array

#: The number of elements that one entry can cover: 255 zeros and its value.
_MAX_SPAN = 256


def gap_encode_array(array: Array) -> tuple[Array, Array]:
    """Encode a 1-D `array` as uint8 counts of zeros, and the value after each run.

    A run of over 255 zeros is split by entries whose value is 0.

    >>> gaps, values = gap_encode_array(np.array([0, 0, 7, -1] + [0] * 300 + [2, 0]))
    >>> gaps.tolist(), values.tolist()
    ([2, 0, 255, 44], [7, -1, 0, 2])
    """
    indices = np.flatnonzero(array)
    n_fillers, last_gaps = np.divmod(np.diff(indices, prepend=-1) - 1, _MAX_SPAN)
    entry_indices = (n_fillers + 1).cumsum() - 1
    n_entries = len(indices) + n_fillers.sum()
    gaps = np.full(n_entries, _MAX_SPAN - 1, np.uint8)
    gaps[entry_indices] = last_gaps
    values = np.zeros(n_entries, array.dtype)
    values[entry_indices] = array[indices]
    return gaps, values


def gap_decode_array(gaps: Array, values: Array, size: int) -> Array:
    """Invert `gap_encode_array`. Raise IndexError if the entries exceed `size`."""
    array = np.zeros(size, values.dtype)
    array[(gaps.astype(np.int64) + 1).cumsum() - 1] = values
    return array
