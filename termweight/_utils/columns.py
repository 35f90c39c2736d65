"""Select the same columns of many matrices."""

from functools import cached_property

import numpy as np

from termweight._utils.arrays import Array
from termweight._utils.types import SparseMatrix


class ColumnSelector:
    """The columns of a Boolean mask, prepared for repeated selection.

    scipy's indexing builds a table of all the columns on each call, which for one
    row of a large vocabulary is nearly all the work.
    """

    def __init__(self, mask: Array) -> None:
        self.mask = mask
        self.indices = np.flatnonzero(mask)

    @cached_property
    def _output_indices(self) -> Array:
        """The output column of each selected input column."""
        output_indices = np.zeros(len(self.mask), np.int32)
        output_indices[self.indices] = np.arange(len(self.indices))
        return output_indices

    def select_columns(self, X: Array | SparseMatrix) -> Array | SparseMatrix:
        """Select from a dense array or, returning CSR, from a CSR or CSC matrix."""
        if isinstance(X, np.ndarray):
            # Each method is by far the faster one for its memory layout.
            if X.flags.c_contiguous:
                return X.take(self.indices, axis=1)
            return X[:, self.indices]
        # scipy is faster for a large batch that keeps over a quarter of the columns.
        if X.format == "csc" or len(self.mask) < min(4 * len(self.indices), X.nnz):
            return X[:, self.indices].tocsr()
        arrays = self.select_csr_arrays(X.data, X.indices, X.indptr)
        return type(X)(arrays, shape=(X.shape[0], len(self.indices)))

    def select_csr_arrays(
        self, data: Array, indices: Array, indptr: Array
    ) -> tuple[Array, Array, Array]:
        """Return the data, indices and indptr of a CSR matrix's selected columns."""
        entries = np.flatnonzero(self.mask.take(indices))
        return (
            data.take(entries),
            self._output_indices.take(indices.take(entries)),
            entries.searchsorted(indptr).astype(indptr.dtype),
        )
