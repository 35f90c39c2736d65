"""Assemble a CSC matrix from blocks of rows, without transposing any of them.

Counting n-grams sorts them, so each block is already in column order, which is also the
order that the per-class counts need. Stacking CSR blocks and transposing would store
the matrix twice, and take about 1.5 times the memory.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from termweight._utils.arrays import (
    Array,
    concatenate_ranges,
    downcast_integers,
    get_index_dtype,
)


class Postings(NamedTuple):
    """The concatenated postings lists of a sequence of terms."""

    #: The document frequency of each term, which is the length of its list.
    df: Array
    #: The row of each posting, relative to the start of its block.
    rows: Array
    #: The term frequency of each posting.
    tf: Array

    @classmethod
    def from_arrays(cls, df: Array, rows: Array, tf: Array) -> Self:
        """Create postings with each array downcast to the smallest integer dtype."""
        return cls(
            df=downcast_integers(df, int(df.max(initial=0))),
            rows=downcast_integers(rows, int(rows.max(initial=0))),
            tf=downcast_integers(tf, int(tf.max(initial=0))),
        )


class PostingsBlock(NamedTuple):
    """The postings of some `columns`, in the block of rows from `first_row`."""

    first_row: int
    columns: Array
    postings: Postings


def stack_postings(
    blocks: list[PostingsBlock], shape: tuple[int, int]
) -> sparse.csc_array:
    """Build a matrix of `shape` from `blocks`, which must be in row order.

    `blocks` is emptied, so that each block is freed as soon as it is copied.
    """
    n_rows, n_columns = shape
    nnz = sum(len(block.postings.rows) for block in blocks)
    index_dtype = get_index_dtype(max(nnz, n_rows, n_columns))
    indptr = np.zeros(n_columns + 1, index_dtype)
    for block in blocks:
        indptr[1:][block.columns] += block.postings.df.astype(index_dtype)
    indptr.cumsum(out=indptr)

    tf_dtypes = {block.postings.tf.dtype for block in blocks}
    data = np.empty(nnz, np.result_type(np.uint8, *tf_dtypes))
    indices = np.empty(nnz, index_dtype)
    write_offsets = indptr[:-1].copy()
    while blocks:
        block = blocks.pop(0)
        postings = block.postings
        positions = concatenate_ranges(write_offsets[block.columns], postings.df)
        write_offsets[block.columns] += postings.df.astype(index_dtype)
        indices[positions] = postings.rows.astype(index_dtype) + block.first_row
        data[positions] = postings.tf
    return sparse.csc_array((data, indices, indptr), shape=shape)
