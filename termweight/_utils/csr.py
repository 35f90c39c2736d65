"""CSR matrices as three arrays, with products that do not require scipy."""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from termweight._utils.arrays import (
    Array,
    compute_offsets,
    concatenate_ranges,
    get_index_dtype,
    mark_run_starts,
    split_by_nnz,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: From this many entries, a product uses scipy if it is installed, which is up to 3
#: times as fast. Below it, numpy is about as fast, and needs no slow import.
MIN_SCIPY_NNZ = 2000
#: The number of elements in the temporary arrays of one block of a numpy product.
PRODUCT_BLOCK_SIZE = 2**18


class CsrArrays(NamedTuple):
    """The arrays of a CSR matrix. Building a matrix costs more than scoring a row."""

    data: Array
    indices: Array
    indptr: Array

    def to_scipy(self, n_columns: int, container: type | None = None) -> csr_array:
        """Build a `container`, with the int32 indices that `LinearSVC` needs."""
        from scipy.sparse import csr_array

        index_dtype = get_index_dtype(max(len(self.data), n_columns))
        indices = self.indices.astype(index_dtype, copy=False)
        indptr = self.indptr.astype(index_dtype, copy=False)
        shape = (len(indptr) - 1, n_columns)
        return (container or csr_array)((self.data, indices, indptr), shape=shape)

    def sum_row_powers(self, data: Array, exponent: int) -> Array | float:
        """Sum ``abs(data) ** exponent`` over each row, for an `exponent` of 1 or 2.

        The result is a column or, for a matrix of one row, a number.
        """
        if len(self.indptr) == 2:
            return float(data.dot(data) if exponent == 2 else abs(data).sum())
        powers = data * data if exponent == 2 else abs(data)
        return _sum_rows(powers, self.indptr)[:, None]

    def multiply_dense(self, data: Array, dense: Array) -> Array:
        """Multiply the matrix, with `data` in place of its values, by 2-D `dense`.

        For a matrix of one row the result is 1-D, which broadcasts as that row would.
        """
        if len(self.indptr) == 2:
            return data.dot(dense.take(self.indices, 0))
        if _should_use_scipy(len(data)):
            return self._replace(data=data).to_scipy(len(dense)) @ dense
        product = np.zeros((len(self.indptr) - 1, dense.shape[1]))
        block_nnz = max(1, PRODUCT_BLOCK_SIZE // dense.shape[1])
        for rows in split_by_nnz(self.indptr, block_nnz):
            indptr = self.indptr[rows.start : rows.stop + 1]
            entries = slice(indptr[0], indptr[-1])
            addends = dense.take(self.indices[entries], 0) * data[entries, None]
            product[rows] = _sum_rows(addends, indptr - indptr[0])
        return product

    def multiply_sparse(self, other: CsrArrays, n_columns: int) -> CsrArrays:
        """Multiply two matrices of counts. The result has sorted indices."""
        if _should_use_scipy(len(self.data)):
            left = self.to_scipy(len(other.indptr) - 1)
            # The round trip through CSC is the fastest way to sort each row.
            product = (left @ other.to_scipy(n_columns)).tocsc().tocsr()
            return CsrArrays(product.data, product.indices, product.indptr)

        # With each entry of `other` repeated by its count, a product row is the
        # histogram of the columns in the rows of `other` that it selects.
        other_columns = other.indices.repeat(other.data)
        other_offsets = compute_offsets(other.data).take(other.indptr)
        selected_rows = self.indices.repeat(self.data)
        selected_offsets = compute_offsets(self.data).take(self.indptr)
        lengths = np.diff(other_offsets).take(selected_rows)
        row_offsets = compute_offsets(lengths).take(selected_offsets)
        blocks = []
        for rows in split_by_nnz(row_offsets, PRODUCT_BLOCK_SIZE):
            entries = slice(selected_offsets[rows.start], selected_offsets[rows.stop])
            starts = other_offsets.take(selected_rows[entries])
            columns = other_columns.take(concatenate_ranges(starts, lengths[entries]))
            row_lengths = np.diff(row_offsets[rows.start : rows.stop + 1])
            n_rows = len(row_lengths)
            row_starts = np.arange(n_rows, dtype=np.int64) * n_columns
            flat_indices = row_starts.repeat(row_lengths) + columns
            blocks.append(count_flat_indices([flat_indices], n_rows, n_columns))
        return stack_rows(blocks)


def count_flat_indices(
    flat_indices: list[Array], n_rows: int, n_columns: int
) -> CsrArrays:
    """Count the values of ``row * n_columns + column`` in `flat_indices`.

    >>> count_flat_indices([np.array([4, 1, 4])], n_rows=2, n_columns=3).data.tolist()
    [1, 2]
    """
    keys: Array = np.concatenate(
        flat_indices, dtype=get_index_dtype(n_rows * n_columns)
    )
    keys.sort()
    run_offsets = np.flatnonzero(mark_run_starts(keys))
    keys = keys.take(run_offsets[:-1])
    rows = keys // n_columns
    return CsrArrays(
        data=np.diff(run_offsets),
        indices=keys - rows * n_columns,
        indptr=compute_offsets(np.bincount(rows, minlength=n_rows)),
    )


def stack_rows(blocks: list[CsrArrays]) -> CsrArrays:
    """Concatenate `blocks` of rows, with int32 indices if they fit."""
    data = np.concatenate([block.data for block in blocks])
    indices = np.concatenate([block.indices for block in blocks])
    row_nnz = np.concatenate([np.diff(block.indptr) for block in blocks])
    index_dtype = get_index_dtype(max(len(data), int(indices.max(initial=0))))
    return CsrArrays(
        data=data,
        indices=indices.astype(index_dtype, copy=False),
        indptr=compute_offsets(row_nnz).astype(index_dtype, copy=False),
    )


def _sum_rows(values: Array, indptr: Array) -> Array:
    """Sum ``values[indptr[i] : indptr[i + 1]]`` for each row i."""
    sums = np.zeros((len(indptr) - 1, *values.shape[1:]))
    nonempty_rows = np.flatnonzero(np.diff(indptr))  # reduceat has no empty sum
    sums[nonempty_rows] = np.add.reduceat(values, indptr[nonempty_rows])
    return sums


def _should_use_scipy(nnz: int) -> bool:
    return nnz >= MIN_SCIPY_NNZ and _is_scipy_installed()


@cache
def _is_scipy_installed() -> bool:
    try:
        import scipy.sparse  # noqa: F401
    except ImportError:
        return False
    return True
