"""The coverage strategy: round robin with document reweighting, as in boosting.

A selected term that is a candidate of class c covers each document of c that contains
it by ``g = (P(c | term) - P(c)) / (1 - P(c))``. The residual of a document is the
product of ``1 - g`` over its selected terms. Its weight is the square root of the
residual plus a constant, normalized so that the total weight of each class is
unchanged. The square root compensates for correlation between terms. Before each batch
of rounds, the candidates are counted and scored again with these weights.

Weights are per membership, which is a (document, class) pair of the `LabeledMatrix`.

Only the stopping condition depends on k, so the result for a smaller k is a prefix.
"""

import numpy as np
from scipy import sparse

from termweight._count.cells import find_cells
from termweight._count.validation import LabeledMatrix
from termweight._score.contingency import select_cells
from termweight._score.summation import round_sums, round_weights
from termweight._score.table import ScoringTable
from termweight._selection.round_robin import (
    Candidates,
    find_candidates,
    interleave_rankings,
)
from termweight._selection.top_k import ScoredTerms, select_top_k
from termweight._utils.arrays import (
    Array,
    compute_offsets,
    concatenate_ranges,
    search_equal_ranges,
    split_by_nnz,
    sum_by_index,
)
from termweight._utils.sparse import binarize_csr, build_csr

#: The weight of a fully covered document. An uncovered one has this weight plus 1.
MIN_SAMPLE_WEIGHT = 0.05
#: The size of a batch, as a fraction of the number of terms already selected.
BATCH_FRACTION = 0.25
#: The length of the prefix of the round-robin order that is rescored at first.
INITIAL_POOL_SIZE = 4000
#: The pool grows by this factor whenever it is less than this multiple of the number of
#: selected terms, or is exhausted.
POOL_GROWTH_FACTOR = 4
#: The approximate number of stored entries in each block of a `PoolMatrix`.
BLOCK_NNZ = 2**16


def select_by_coverage(terms: ScoredTerms, n_to_select: int) -> Array:
    """Return the indices of the first `n_to_select` terms in coverage order."""
    if not terms.evaluator.depends_on_class():
        return select_top_k(terms, n_to_select)
    table = terms.evaluator.table
    matrix = terms.matrix
    assert matrix is not None
    candidate_mask, candidates = find_candidates(terms)
    residuals = MembershipResiduals(matrix, table)
    is_available = np.zeros(table.n_terms, bool)
    is_available[candidates.term] = True
    candidate_terms = np.flatnonzero(is_available)

    selected = np.empty(0, np.intp)
    pool_size = INITIAL_POOL_SIZE
    pool = None
    while len(selected) < min(n_to_select, len(candidate_terms)):
        can_grow = pool_size < len(candidate_terms)
        if pool is None:
            pool_terms = candidate_terms
            if can_grow:
                pool_terms = np.sort(interleave_rankings(candidates, pool_size))
            pool = CandidatePool(terms, matrix, pool_terms, candidate_mask)

        rescored = pool.rescore_candidates(residuals.compute_weights(), is_available)
        batch_size = max(1, int(BATCH_FRACTION * len(selected)))
        batch = interleave_rankings(rescored, batch_size)
        is_available[batch] = False
        selected = np.concatenate([selected, batch])
        residuals.log_residuals += pool.compute_log_residuals(batch)

        is_exhausted = not len(batch)
        is_too_small = POOL_GROWTH_FACTOR * len(selected) > pool_size
        if can_grow and (is_too_small or is_exhausted):
            pool_size *= POOL_GROWTH_FACTOR
            pool = None
        elif is_exhausted:
            break
    return select_top_k(terms, n_to_select, preselected=selected)


class MembershipResiduals:
    """The residual of each membership of `matrix`, and the weight derived from it."""

    def __init__(self, matrix: LabeledMatrix, table: ScoringTable) -> None:
        self.log_residuals = np.zeros(len(matrix.row_index))
        self._matrix = matrix
        self._sample_weights = matrix.get_membership_weights()
        self._is_target = np.isin(matrix.class_index, table.target_classes)
        _, self._n_members = np.unique(matrix.class_index, return_counts=True)
        self._class_starts = compute_offsets(self._n_members)[:-1]
        self._class_sizes = self._sum_by_class(self._sample_weights)

    def compute_weights(self) -> Array:
        """Multiply the sample weight of each membership by a factor of its residual.

        For a multilabel target, all memberships of a document use the mean factor over
        its target classes, or 1 if it has none.
        """
        factors = round_weights(np.exp(self.log_residuals / 2) + MIN_SAMPLE_WEIGHT)
        reweighted_sizes = self._sum_by_class(self._sample_weights * factors)
        class_scales = self._class_sizes / reweighted_sizes
        factors = round_weights(factors * class_scales.repeat(self._n_members))
        if self._matrix.schema.multilabel:
            rows = self._matrix.row_index
            n_labels = np.bincount(rows, weights=self._is_target)
            factor_sums = np.bincount(rows, weights=factors * self._is_target)
            mean_factors = round_weights(factor_sums / np.maximum(n_labels, 1))
            factors = np.where(n_labels > 0, mean_factors, 1)[rows]
        return self._sample_weights * factors

    def _sum_by_class(self, weights: Array) -> Array:
        return round_sums(np.add.reduceat(weights, self._class_starts))


class PoolMatrix:
    """The `columns` of `matrix`, arranged for recounting cells with new weights."""

    def __init__(
        self, matrix: LabeledMatrix, columns: Array, table: ScoringTable
    ) -> None:
        X = matrix.X
        if X.format == "csr" and not table.with_term_frequency:
            X = binarize_csr(X)
        X = X[:, columns]
        if X.format == "csr":  # A CSC matrix already has one row per membership.
            X = X[matrix.row_index]
        #: Its ``term`` indexes `columns`, and its ``X`` is memberships x columns.
        self.cells = find_cells(X, matrix.class_index)
        X = self.cells.X
        #: Selects the cells that sum to the column totals.
        self._total_index = table.counts._get_total_rows_index(self.cells.class_index)

        # Store the cells x memberships matrices in blocks of rows, so that the "tp"
        # blocks can share one small array of ones as their data.
        bounds = self.cells.bounds
        block_bounds = [
            bounds[block.start : block.stop + 1]
            for block in split_by_nnz(bounds, BLOCK_NNZ)
        ]
        ones = np.ones(max(offsets[-1] - offsets[0] for offsets in block_bounds))
        n_memberships = X.shape[0]
        self._blocks: dict[str, list[sparse.csr_array]] = {"tp": [], "tf": []}
        for offsets in block_bounds:
            entries = slice(offsets[0], offsets[-1])
            indices = X.indices[entries]
            indptr = offsets - offsets[0]
            tp_block = build_csr(ones[: len(indices)], indices, indptr, n_memberships)
            self._blocks["tp"].append(tp_block)
            if table.with_term_frequency:
                frequencies = X.data[entries].astype(float)
                tf_block = build_csr(frequencies, indices, indptr, n_memberships)
                self._blocks["tf"].append(tf_block)

    def count_cells(self, field: str, weights: Array) -> tuple[Array, Array]:
        """Count `field`, "tp" or "tf", with `weights`, per cell and per column."""
        cell_counts = np.concatenate([block @ weights for block in self._blocks[field]])
        column_totals = np.bincount(
            self.cells.term[self._total_index], weights=cell_counts[self._total_index]
        )
        return cell_counts, column_totals

    def find_duplicate_columns(self, scores: Array) -> Array:
        """Mask the columns with the same documents as one ranked higher by `scores`."""
        X = self.cells.X
        column_nnz = np.diff(X.indptr)
        random_weights = np.random.default_rng(0).random(X.shape[0])
        fingerprints = self.count_cells("tp", random_weights)[1]
        order = np.lexsort((scores, fingerprints))
        matches_next = np.diff(fingerprints[order]) == 0
        matches_next &= np.diff(column_nnz[order]) == 0
        duplicates = order[:-1][matches_next]
        originals = order[1:][matches_next]
        is_duplicate = np.zeros(len(scores), dtype=bool)
        is_duplicate[duplicates] = True

        # Fingerprints can collide, so compare the row indices too.
        is_mismatch = X[:, duplicates].indices != X[:, originals].indices
        entry_columns = duplicates.repeat(column_nnz[duplicates])
        is_duplicate[entry_columns[is_mismatch]] = False
        return is_duplicate


class CandidatePool:
    """The candidate cells of the terms `columns`, which can be rescored.

    For example, a class has the documents a, b and c. Its candidates are "new" and
    "york", both in a and b, and "city", in c, so their initial ``tp`` are 2, 2 and 1.
    After "york" is selected, the log residuals of a and b are negative. Suppose that
    their weights become 0.5 each, so that the weight of c is 2. Then
    `rescore_candidates` counts a ``tp`` of 1 for "new" and of 2 for "city", which is
    therefore selected next.
    """

    def __init__(
        self,
        terms: ScoredTerms,
        matrix: LabeledMatrix,
        columns: Array,
        candidate_mask: Array,
    ) -> None:
        table = terms.evaluator.table
        self._evaluator = terms.evaluator
        self._membership_classes = matrix.class_index
        self._pool_matrix = PoolMatrix(matrix, columns, table)
        cells = self._pool_matrix.cells

        # The pool's cells in target classes match the table's cells, in the same order.
        pool_indices = np.flatnonzero(np.isin(cells.class_index, table.target_classes))
        table_indices, _ = search_equal_ranges(table.cells.term, columns)
        is_duplicate = self._pool_matrix.find_duplicate_columns(terms.scores[columns])
        is_candidate = candidate_mask[table_indices]
        is_candidate &= ~is_duplicate.take(cells.term[pool_indices])

        # The following attributes have one element per candidate.
        self._cell_indices = pool_indices[is_candidate]
        self._term_indices = columns.take(cells.term[self._cell_indices])
        t = table.build_nonzero_tables(table_indices[is_candidate])
        self._initial_tables = t
        # 1 - g = P(not c | term) / P(not c). The numerator is shrunk toward the prior
        # by one document, so that g < 1.
        unit_weight = table.counts._unit_weight
        negative_prior = t.neg / t.n
        posterior = (t.fp + unit_weight * negative_prior) / (t.df + unit_weight)
        self._log_residuals = np.log(posterior / negative_prior)

    def rescore_candidates(self, weights: Array, is_available: Array) -> Candidates:
        """Score the candidates whose term `is_available`, with membership `weights`."""
        table = self._evaluator.table
        pool_matrix = self._pool_matrix
        remaining = np.flatnonzero(is_available[self._term_indices])
        cell_indices = self._cell_indices[remaining]
        columns = pool_matrix.cells.term[cell_indices]
        class_indices = pool_matrix.cells.class_index[cell_indices]

        class_sizes = np.bincount(self._membership_classes, weights=weights)
        total_index = table.counts._get_total_rows_index(np.arange(len(class_sizes)))
        tp, df = pool_matrix.count_cells("tp", weights)
        fields: dict[str, Array] = {
            "tp": tp[cell_indices],
            "df": df[columns],
            "pos": class_sizes[class_indices],
            "n": np.asarray(class_sizes[total_index].sum()),
        }
        if not table.integer_weights:
            fields = {name: round_sums(sums) for name, sums in fields.items()}
        if table.with_term_frequency:
            tf, term_tf = pool_matrix.count_cells("tf", weights)
            fields["tf"] = round_sums(tf)[cell_indices]
            fields["term_tf"] = round_sums(term_tf)[columns]

        # The totals over the vocabulary retain their initial values.
        shape = self._term_indices.shape
        t = select_cells(self._initial_tables, shape, remaining, **fields)
        scores = self._evaluator.metric(t)
        return Candidates(
            term=self._term_indices[remaining],
            class_index=class_indices,
            score=np.broadcast_to(scores, remaining.shape),
        )

    def compute_log_residuals(self, term_indices: Array) -> Array:
        """Sum ``log(1 - g)`` for each membership over its terms in `term_indices`."""
        cells = self._pool_matrix.cells
        positions, _ = search_equal_ranges(self._term_indices, np.sort(term_indices))
        cell_indices = self._cell_indices[positions]
        starts = cells.bounds[cell_indices]
        lengths = cells.bounds[cell_indices + 1] - starts
        memberships = cells.X.indices.take(concatenate_ranges(starts, lengths))
        log_residuals = self._log_residuals[positions].repeat(lengths)
        return sum_by_index(memberships, log_residuals, cells.X.shape[0])
