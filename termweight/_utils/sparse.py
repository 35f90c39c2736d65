"""Build and convert sparse matrices, without modifying the caller's."""

from contextlib import AbstractContextManager

import numpy as np
import scipy
from scipy import sparse
from sklearn import config_context, get_config

from termweight._utils.arrays import (
    CACHE_BLOCK_SIZE,
    Array,
    get_index_dtype,
    split_by_nnz,
)
from termweight._utils.csr import CsrArrays
from termweight._utils.types import MatrixLike, SparseMatrix


def build_csr(
    data: Array, indices: Array, indptr: Array, n_columns: int
) -> sparse.csr_array:
    """Build a CSR array, with the int32 indices that `LinearSVC` needs if they fit."""
    return CsrArrays(data, indices, indptr).to_scipy(n_columns)


def convert_dense_to_csr(X: Array) -> sparse.csr_array:
    """Convert a dense array, several times faster than through `numpy.nonzero`."""
    if X.flags.f_contiguous and not X.flags.c_contiguous:
        return convert_dense_to_csr(X.T).T.tocsr()
    n_rows, n_columns = X.shape
    flat_indices = np.flatnonzero(X != 0)
    dtype = np.float32 if X.dtype == np.float16 else X.dtype
    data = X.take(flat_indices).astype(dtype)
    row_starts = np.arange(n_rows + 1, dtype=np.int64) * n_columns
    indptr = flat_indices.searchsorted(row_starts)
    return build_csr(data, flat_indices % n_columns, indptr, n_columns)


def to_canonical_format(X: SparseMatrix) -> SparseMatrix:
    """Return a copy of `X` without duplicate entries or explicit zeros."""
    X = X.copy()
    if X.dtype.kind in "iu" and X.dtype.itemsize < 8:  # the sums could overflow
        X.data = X.data.astype(np.int64)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def binarize_csr(X: sparse.csr_array) -> sparse.csr_array:
    """Return the sparsity pattern of `X` as Booleans, which are faster to copy."""
    return build_csr(np.ones(len(X.data), bool), X.indices, X.indptr, X.shape[1])


def has_duplicate_entries(X: sparse.csr_array) -> bool:
    """Return whether `X` stores an entry twice, without sorting it in place."""
    if X.has_canonical_format:
        return False
    n_columns = X.shape[1]
    for rows in split_by_nnz(X.indptr, CACHE_BLOCK_SIZE):
        indptr = X.indptr[rows.start : rows.stop + 1]
        index_dtype = get_index_dtype(len(indptr) * n_columns)
        row_starts = np.arange(len(indptr) - 1, dtype=index_dtype) * n_columns
        flat_indices = row_starts.repeat(np.diff(indptr))
        flat_indices += X.indices[indptr[0] : indptr[-1]]
        flat_indices.sort()
        if (flat_indices[1:] == flat_indices[:-1]).any():
            return True
    return False


def get_sparse_container(like: object = None) -> type:
    """Return the CSR class that ``sparse_interface`` requests, else that of `like`."""
    if sparse.issparse(like):
        use_array = isinstance(like, sparse.sparray)
    else:
        use_array = not scipy.__version__.startswith("1.")  # 2.0 deprecates csr_matrix
    if use_array or get_config()["sparse_interface"] == "sparray":
        return sparse.csr_array
    return sparse.csr_matrix


def use_sparse_arrays() -> AbstractContextManager:
    """Prevent scikit-learn from creating the matrices that scipy 2.0 deprecates."""
    return config_context(sparse_interface="sparray")


def to_dense(X: MatrixLike) -> Array:
    """Convert `X`, which may be sparse, to a numpy array."""
    if isinstance(X, sparse.sparray | sparse.spmatrix):
        return X.toarray()
    return np.asarray(X)
