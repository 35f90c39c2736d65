"""Count documents by term and class: in memory, in threads or with Dask."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from termweight._count.cells import (
    CellCounts,
    add_cells,
    concatenate_cells,
    count_cells,
    count_dense,
    sum_dense_counts,
)
from termweight._count.counts import TermCounts
from termweight._count.dask import rechunk_to_row_blocks
from termweight._count.dask_alignment import (
    Partition,
    align_partitions,
    name_partition_in_errors,
)
from termweight._count.validation import LabeledMatrix, check_labeled_matrix
from termweight._persistence import set_public_module
from termweight._utils.arrays import Array, compute_offsets, split_by_nnz, sum_by_index
from termweight._utils.containers import is_dask
from termweight._utils.parallel import map_in_threads, reduce_pairwise
from termweight._utils.parameters import check_n_jobs
from termweight._utils.sparse import binarize_csr, has_duplicate_entries
from termweight._utils.types import ArrayLike, MatrixLike

#: The minimum number of stored values that justifies a separate block.
MIN_BLOCK_NNZ = 2**21
#: The stored values per block when merging blocks is cheap. They fit the CPU cache.
CACHE_BLOCK_NNZ = 2**18


@set_public_module
def count_terms(
    X: MatrixLike,
    y: MatrixLike,
    *,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> TermCounts:
    """Count how often each term occurs in each class.

    Every score function takes the result in place of ``X, y``, as does
    :meth:`TermWeightSelector.fit_counts`, so the documents are read only once.

    Parameters
    ----------
    X : {sparse matrix, array-like, Dask array} of shape (n_documents, n_terms)
        Non-negative values. A document contains a term if its value is positive.
    y : array-like of shape (n_documents,) or (n_documents, n_labels)
        Labels, or an indicator matrix, dense or sparse. One class is enough.
    sample_weight : array-like of shape (n_documents,), default=None
        Frequency weights: 2 counts the row twice, and 0 excludes it.
    n_jobs : int, default=None
        The number of threads for large in-memory input. It does not affect the result.

    Returns
    -------
    counts : TermCounts

    See Also
    --------
    keyness : Compare two classes of the counts.

    Examples
    --------
    >>> from termweight import chi2, count_terms
    >>> counts = count_terms([[3, 1], [1, 0], [0, 1], [0, 0]], ["a", "a", "b", "b"])
    >>> counts.tp.toarray()
    array([[2, 1],
           [0, 1]])
    >>> chi2(counts)[0]
    array([4., 0.])
    """
    check_n_jobs(n_jobs)
    return validate_and_count(
        X, y, sample_weight, with_term_frequency=True, n_jobs=n_jobs
    ).counts


class CountResult(NamedTuple):
    """Counts, and the validated matrix that was counted, if it is in memory."""

    counts: TermCounts
    documents: LabeledMatrix | None = None


def validate_and_count(
    X: MatrixLike | TermCounts,
    y: MatrixLike | None,
    sample_weight: ArrayLike | None,
    with_term_frequency: bool,
    n_jobs: int | None = None,
    requires_X: bool = False,
) -> CountResult:
    """Validate and count `X`, in memory or with Dask. Pass a `TermCounts` through.

    If `with_term_frequency` is true, also count term frequencies. If `requires_X` is
    true, `X` must be an in-memory matrix, so that the result can include it.
    """
    if isinstance(X, TermCounts) and not requires_X:
        if y is not None or sample_weight is not None:
            raise ValueError(
                "X is a TermCounts, which already contains the labels and weights. "
                "Pass y and sample_weight to count_terms instead."
            )
        return CountResult(X)
    if is_dask(X) and not requires_X:
        return CountResult(_count_dask_array(X, y, sample_weight, with_term_frequency))
    labeled = check_labeled_matrix(X, y, sample_weight)
    return CountResult(
        count_labeled_matrix(labeled, with_term_frequency, n_jobs), labeled
    )


def _count_dask_array(
    X: object, y: object, sample_weight: object, with_term_frequency: bool
) -> TermCounts:
    """Count each row block of `X` in a task, and sum the results pairwise."""
    from dask import delayed

    count_partition = delayed(_count_partition)
    partitions = align_partitions(rechunk_to_row_blocks(X), y, sample_weight)
    total = reduce_pairwise(
        count_partition(index, partition, with_term_frequency)
        for index, partition in enumerate(partitions)
    )
    return total.compute()


def _count_partition(
    index: int, partition: Partition, with_term_frequency: bool
) -> TermCounts:
    with name_partition_in_errors(index):
        labeled = check_labeled_matrix(
            partition.X, partition.y, partition.sample_weight
        )
        return count_labeled_matrix(labeled, with_term_frequency)


def count_labeled_matrix(
    labeled: LabeledMatrix, with_term_frequency: bool, n_jobs: int | None = None
) -> TermCounts:
    """Count `labeled` with the algorithm for its sparse format, in `n_jobs` threads."""
    class_sizes = sum_by_index(
        labeled.class_index,
        labeled.get_membership_weights(),
        labeled.schema.n_table_rows,
    )
    n_threads = effective_n_jobs(n_jobs) if labeled.X.nnz > MIN_BLOCK_NNZ else 1
    count_blocks = _count_csc if labeled.X.format == "csc" else _count_csr
    cells = count_blocks(labeled, with_term_frequency, n_threads)
    return TermCounts._from_schema(labeled.schema, class_sizes, cells, labeled.n_rows)


def _count_csr(
    labeled: LabeledMatrix, with_term_frequency: bool, n_threads: int
) -> CellCounts:
    """Count a CSR matrix in blocks of class memberships, and sum the blocks."""
    X = labeled.X if with_term_frequency else binarize_csr(labeled.X)
    n_terms = labeled.schema.n_terms
    n_classes = labeled.schema.n_table_rows

    def count_block[T](
        count: Callable[[sparse.csr_array, Array, Array | None, bool], T], block: slice
    ) -> T:
        rows = labeled.row_index[block]
        weights = None if labeled.sample_weight is None else labeled.sample_weight[rows]
        return count(X[rows], labeled.class_index[block], weights, with_term_frequency)

    # Adding two sparse blocks takes a pass over the terms, which a block must amortize.
    min_block_nnz = max(MIN_BLOCK_NNZ, 8 * n_terms)
    indptr = compute_offsets(np.diff(X.indptr)[labeled.row_index])

    # Dense tables are faster (1.8 times on sorted input) if they are about as small as
    # X, but require that X has no duplicate entries. Searching unsorted rows for those
    # pays off only if X is so large that transposing it is slow.
    dense_size = n_classes * (1 + with_term_frequency) * n_terms
    if not labeled.n_rows or dense_size > 1.5 * X.nnz:
        use_dense_tables = False
    elif X.nnz > min_block_nnz:
        use_dense_tables = not has_duplicate_entries(X)
    else:
        use_dense_tables = X.has_canonical_format

    if use_dense_tables:
        blocks = split_by_nnz(indptr, max(CACHE_BLOCK_NNZ, 2 * n_terms))
        dense_counts = map_in_threads(
            lambda block: count_block(count_dense, block), blocks, n_threads
        )
        return sum_dense_counts(dense_counts, n_classes)

    n_blocks = max(1, X.nnz // min_block_nnz)
    blocks = split_by_nnz(indptr, indptr[-1] // n_blocks + 1)
    sparse_counts = map_in_threads(
        lambda block: count_block(count_cells, block), blocks, n_threads
    )
    return reduce_pairwise(
        sparse_counts, partial(add_cells, n_terms=n_terms, n_classes=n_classes)
    )


def _count_csc(
    labeled: LabeledMatrix, with_term_frequency: bool, n_threads: int
) -> CellCounts:
    """Count a CSC matrix in column blocks. A CSR copy would take 50% more memory."""

    def count_columns(columns: slice) -> CellCounts:
        cells = count_cells(
            labeled.X[:, columns],
            labeled.class_index,
            labeled.sample_weight,
            with_term_frequency,
        )
        return cells._replace(term=cells.term + columns.start)

    blocks = split_by_nnz(labeled.X.indptr, CACHE_BLOCK_NNZ // 2)
    return concatenate_cells(list(map_in_threads(count_columns, blocks, n_threads)))
