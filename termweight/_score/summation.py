"""Reproducible summation: sums that do not depend on the order of the addends.

Many terms tie exactly, and the higher column index wins a tie. If rounding error broke
ties instead, shuffling the rows or renaming a class would change the selected terms.
"""

import math
import sys

import numpy as np

from termweight._utils.arrays import Array

#: With fractional weights, a difference below this fraction of its operands is treated
#: as rounding error.
RELATIVE_TOLERANCE = 1e-10
#: Veltkamp splitting with this factor drops 13 of the 53 significand bits.
_VELTKAMP_FACTOR = 2**13 + 1
#: A float64 of this magnitude has 20 fractional bits.
_ROUNDING_OFFSET = 1.5 * 2**32


def round_sums(sums: Array) -> Array:
    """Round non-integer `sums` to 40 bits, which hides the order of summation."""
    if sums.dtype.kind != "f":
        return sums
    is_integer = sums == np.rint(sums)
    if is_integer.all():
        return sums
    scaled = sums * _VELTKAMP_FACTOR
    return np.where(is_integer, sums, scaled - (scaled - sums))


def round_weights(weights: Array) -> Array:
    """Round `weights` near 1 to 20 fractional bits, so that their sums are exact."""
    return (weights + _ROUNDING_OFFSET) - _ROUNDING_OFFSET


def split_for_exact_sum(values: Array, max_magnitude: float, n_addends: int) -> Array:
    """Convert `values` to complex numbers of which any `n_addends` sum exactly.

    Each value, at most `max_magnitude` in absolute value, is split into a high-order
    real part and a low-order imaginary part, both rounded to a fixed grid (Demmel and
    Nguyen 2013). The result of a summation is ``total.real + total.imag``.
    """
    headroom = 2.0 ** (n_addends.bit_length() + 4)
    _, exponent = math.frexp(max_magnitude)
    high_offset = 1.5 * headroom * 2.0**exponent
    low_offset = high_offset * headroom * sys.float_info.epsilon / 2
    parts = np.empty(values.shape, complex)
    high_part = (values + high_offset) - high_offset
    parts.real = high_part
    parts.imag = (values - high_part + low_offset) - low_offset
    return parts
