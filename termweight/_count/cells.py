"""The sparse class-term table. A cell is a (class, term) pair with a nonzero count."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from termweight._utils.arrays import (
    CACHE_BLOCK_SIZE,
    Array,
    compute_offsets,
    downcast_integers,
    get_index_dtype,
    sum_by_index,
)
from termweight._utils.sparse import build_csr, to_canonical_format

#: `_sum_repeated_entries` is faster if at most this fraction of the entries exceeds 1.
MAX_REPEATED_FRACTION = 1 / 8


class CellCounts(NamedTuple):
    """The counts of each cell, sorted by term and then by class."""

    term: Array
    class_index: Array
    #: The document frequency. Its dtype is integer unless a sample weight is not.
    tp: Array
    #: The sums of x and of x log x over the documents of the cell: two arrays, or
    #: both None if term frequencies were not counted.
    tf: Any = None
    xlogx: Any = None

    def take(self, indices: Array) -> CellCounts:
        """Return the cells at `indices`."""
        return CellCounts._make(
            None if field is None else field.take(indices) for field in self
        )

    def iter_block_slices(self, n_terms: int) -> Iterator[tuple[slice, slice]]:
        """Split `n_terms` terms into cache-sized (term slice, cell slice) pairs."""
        split_terms = self.term[CACHE_BLOCK_SIZE::CACHE_BLOCK_SIZE]
        split_cells = self.term.searchsorted(split_terms)
        term_slices = _make_slices(split_terms, n_terms)
        cell_slices = _make_slices(split_cells, len(self.term))
        return zip(term_slices, cell_slices, strict=True)


def _make_slices(split_points: Array, length: int) -> Iterator[slice]:
    bounds = [0, *split_points.tolist(), length]
    return (slice(start, stop) for start, stop in pairwise(bounds))


class CellEntries(NamedTuple):
    """A CSC matrix whose entries ``bounds[i]:bounds[i + 1]`` belong to cell i."""

    term: Array
    class_index: Array
    bounds: Array
    X: sparse.csc_array


def find_cells(
    X: sparse.csr_array | sparse.csc_array, class_index: Array
) -> CellEntries:
    """Group the entries of `X` by cell. Its rows must be sorted by `class_index`.

    Conversion to CSC preserves the row order within each column, so the entries of a
    cell are contiguous without a sort.
    """
    X = X.tocsc()
    is_term_start = np.zeros(X.nnz + 1, dtype=bool)
    is_term_start[X.indptr] = True
    # A duplicate has the row of the previous entry and does not start a column. For
    # Boolean arrays, a > b computes a & ~b in one pass.
    if ((X.indices[1:] == X.indices[:-1]) > is_term_start[1:-1]).any():
        return find_cells(to_canonical_format(X), class_index)

    entry_class = class_index.take(X.indices)
    is_cell_start = is_term_start.copy()
    is_cell_start[1:-1] |= entry_class[1:] != entry_class[:-1]
    bounds = np.flatnonzero(is_cell_start)
    cell_starts = bounds[:-1]
    nonempty_columns = np.flatnonzero(X.indptr[1:] != X.indptr[:-1])
    nonempty_columns = nonempty_columns.astype(X.indices.dtype)
    return CellEntries(
        term=nonempty_columns.take(is_term_start.take(cell_starts).cumsum() - 1),
        class_index=entry_class.take(cell_starts),
        bounds=bounds,
        X=X,
    )


def count_cells(
    X: sparse.csr_array | sparse.csc_array,
    class_index: Array,
    sample_weight: Array | None,
    with_term_frequency: bool,
) -> CellCounts:
    """Count the cells of `X`, whose rows must be sorted by `class_index`."""
    entries = find_cells(X, class_index)
    X = entries.X
    n_rows = len(class_index)
    row_weights = np.ones(n_rows) if sample_weight is None else sample_weight

    def sum_by_cell(entry_values: Array) -> Array:
        return build_csr(entry_values, X.indices, entries.bounds, n_rows) @ row_weights

    if sample_weight is None:
        tp = np.diff(entries.bounds)
    else:
        tp = sum_by_cell(np.ones(X.nnz, sample_weight.dtype))
    if not with_term_frequency:
        return CellCounts(entries.term, entries.class_index, tp)
    if sample_weight is None and _is_mostly_binary(X):
        tf, xlogx = _sum_repeated_entries(entries, tp)
    else:
        tf, xlogx = map(sum_by_cell, _iter_frequency_values(X))
    return CellCounts(entries.term, entries.class_index, tp, tf, xlogx)


def _is_mostly_binary(X: sparse.csc_array) -> bool:
    """Test whether `X` stores integers of which few exceed 1, as for short texts."""
    if X.dtype.kind == "f":
        return False
    return bool(np.count_nonzero(X.data > 1) <= MAX_REPEATED_FRACTION * X.nnz)


def _sum_repeated_entries(entries: CellEntries, tp: Array) -> tuple[Array, Array]:
    """Compute the unweighted tf and xlogx of each cell from its entries above 1.

    An entry of 1 adds the same to tf as to `tp`, and adds 0 to xlogx.
    """
    repeated = np.flatnonzero(entries.X.data > 1)
    cell_indices = entries.bounds.searchsorted(repeated, side="right") - 1
    x = entries.X.data.take(repeated).astype(np.float64)
    tf = tp.astype(np.float64)
    np.add.at(tf, cell_indices, x - 1)
    return tf, sum_by_index(cell_indices, x * np.log(x), len(tp))


def _iter_frequency_values(X: sparse.csr_array | sparse.csc_array) -> Iterator[Array]:
    """Yield x, and then x log x, for the stored values x of `X`."""
    x = X.data.astype(np.float64, copy=False)
    yield x
    yield x * np.log(x)


class DenseCounts(NamedTuple):
    """The counts of consecutive classes, as dense class-term tables."""

    #: The class index of row 0 of each table.
    first_class: int
    #: The table of tp, followed by those of tf and xlogx if they were counted.
    tables: list[Array]


def count_dense(
    X: sparse.csr_array,
    class_index: Array,
    sample_weight: Array | None,
    with_term_frequency: bool,
) -> DenseCounts:
    """Count `X` into dense tables, which avoids the transposition in `count_cells`.

    `X` must have no duplicate entries, and its rows must be sorted by `class_index`.
    """
    addends: list[Array] = [np.ones(X.nnz, np.int32)]
    if with_term_frequency:
        addends.extend(_iter_frequency_values(X))
    if sample_weight is not None:
        entry_weights = sample_weight.repeat(np.diff(X.indptr))
        addends = [values * entry_weights for values in addends]
    # Merge the rows of each class into one CSR row. toarray sums its duplicates.
    class_bounds = np.arange(class_index[0], int(class_index[-1]) + 2, dtype=np.intp)
    indptr = X.indptr[class_index.searchsorted(class_bounds)]
    tables = [
        build_csr(values, X.indices, indptr, X.shape[1]).toarray() for values in addends
    ]
    return DenseCounts(first_class=class_bounds[0], tables=tables)


def sum_dense_counts(blocks: Iterable[DenseCounts], n_classes: int) -> CellCounts:
    """Sum `blocks` into tables of `n_classes` rows, and return the nonzero cells."""
    totals: list[Array] = []
    for block in blocks:
        if not totals:
            totals = [
                np.zeros((n_classes, table.shape[1]), table.dtype)
                for table in block.tables
            ]
        for total, table in zip(totals, block.tables, strict=True):
            total[block.first_class : block.first_class + len(table)] += table

    tp_table = totals[0]
    n_terms = tp_table.shape[1]
    # Searching the transpose sorts the cells by term and then by class.
    flat_index = np.flatnonzero((tp_table != 0).T).astype(
        get_index_dtype(tp_table.size)
    )
    term = flat_index // n_classes
    class_index = flat_index - term * n_classes
    flat_index = class_index * n_terms + term
    tp = tp_table.take(flat_index)
    tp = tp.astype(np.result_type(tp, np.int64))
    cells = CellCounts(term, downcast_integers(class_index, n_classes + 1), tp)
    if len(totals) == 1:
        return cells
    _, tf_table, xlogx_table = totals
    return cells._replace(
        tf=tf_table.take(flat_index), xlogx=xlogx_table.take(flat_index)
    )


def concatenate_cells(blocks: Sequence[CellCounts]) -> CellCounts:
    """Concatenate `blocks`, whose term ranges must be disjoint and ascending."""
    return CellCounts._make(
        None if arrays[0] is None else np.concatenate(arrays)
        for arrays in zip(*blocks, strict=True)
    )


def add_cells(
    left: CellCounts, right: CellCounts, n_terms: int, n_classes: int
) -> CellCounts:
    """Add the tables `left` and `right`, both of `n_terms` by `n_classes`."""
    left_indptr = compute_offsets(np.bincount(left.term, minlength=n_terms))
    right_indptr = compute_offsets(np.bincount(right.term, minlength=n_terms))

    def add_as_csr(left_values: Array, right_values: Array) -> sparse.csr_array:
        left_csr = build_csr(left_values, left.class_index, left_indptr, n_classes)
        right_csr = build_csr(right_values, right.class_index, right_indptr, n_classes)
        return left_csr + right_csr

    tp = add_as_csr(left.tp, right.tp).tocoo(copy=False)
    total = CellCounts(
        term=tp.row, class_index=downcast_integers(tp.col, n_classes), tp=tp.data
    )
    del tp  # Free the class indices that were not downcast.
    if left.tf is None or right.tf is None:
        return total

    # Sparse addition drops zeros, and xlogx can be 0. So add flags instead, which
    # give the origin of each cell: 1 for left, 2 for right and 3 for both.
    origin = add_as_csr(
        np.full(len(left.tp), 1, np.int8), np.full(len(right.tp), 2, np.int8)
    ).data
    left_mask = origin != 2
    right_indices = np.flatnonzero(origin != 1)

    def add_by_origin(left_values: Array, right_values: Array) -> Array:
        sums = np.zeros(len(origin))
        sums[left_mask] = left_values
        np.add.at(sums, right_indices, right_values)
        return sums

    return total._replace(
        tf=add_by_origin(left.tf, right.tf),
        xlogx=add_by_origin(left.xlogx, right.xlogx),
    )
