"""Test the gap coding of sparse arrays."""

import numpy as np
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

from termweight._inference.gap_coding import gap_decode_array, gap_encode_array

RUN_LENGTHS = st.sampled_from([0, 1, 254, 255, 256, 257, 511, 512, 1000])


@given(st.lists(st.tuples(RUN_LENGTHS, st.integers(-128, 127)), max_size=8))
def test_gap_coding_with_any_zero_runs_round_trips(runs):
    array = np.array(
        [x for length, value in runs for x in [0] * length + [value]], "i1"
    )
    gaps, values = gap_encode_array(array)
    assert_array_equal(gap_decode_array(gaps, values, len(array)), array, strict=True)
