"""The round-robin strategy: in each round, every class selects its best candidate."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from termweight._score.contingency import ContingencyTable, is_overrepresented
from termweight._score.evaluator import CellFunction
from termweight._score.formulas import compute_g_statistic
from termweight._score.summation import RELATIVE_TOLERANCE
from termweight._score.table import ScoringTable
from termweight._selection.top_k import ScoredTerms, select_top_k
from termweight._utils.arrays import Array, compute_offsets, find_unique

#: A G statistic of at least this value, about p = 0.0001, is always significant.
G_CRITICAL_VALUE = 15
#: In a small corpus, this fraction of the G statistic of a perfect predictor suffices.
MAX_G_FRACTION = 0.01
#: A candidate may have ``tp`` = 1 only if the median class size is at most this.
MAX_SMALL_CLASS_SIZE = 20


class Candidates(NamedTuple):
    """Parallel arrays of the (class, term) cells that are eligible for selection."""

    term: Array
    class_index: Array
    #: The term's score for the class. Only the order of the scores is used.
    score: Array


def select_round_robin(terms: ScoredTerms, n_to_select: int) -> Array:
    """Return the indices of the first `n_to_select` terms in round-robin order.

    This is the top-k order for a binary target, for a single target class, and for a
    metric that does not depend on the class.
    """
    evaluator = terms.evaluator
    if (
        evaluator.table.is_binary
        or len(evaluator.table.target_classes) < 2
        or not evaluator.depends_on_class()
    ):
        return select_top_k(terms, n_to_select)
    candidates = find_candidates(terms)[1]
    selected = interleave_rankings(candidates, n_to_select)
    del candidates
    return select_top_k(terms, n_to_select, preselected=selected)


def find_candidates(terms: ScoredTerms) -> tuple[Array, Candidates]:
    """Find the cells that satisfy ``min_df`` and the significance filter.

    Return them both as a mask over the nonzero cells of the table and as `Candidates`.
    """
    evaluator = terms.evaluator
    table = evaluator.table
    cells = table.cells
    unique_cells = table.unique_cells

    cell_filter = (
        is_overrepresented if table.is_binary else _make_significance_filter(table)
    )
    is_eligible = evaluator.score_cells(cell_filter, unique_cells.indices) > 0
    if terms.min_df_mask is not None:
        # Duplicate cells have the same df, so testing the unique ones is sufficient.
        is_eligible &= terms.min_df_mask.take(cells.term.take(unique_cells.indices))

    scores = np.zeros(len(unique_cells.indices))
    scores[is_eligible] = evaluator.score_cells(
        evaluator.metric, unique_cells.indices[is_eligible]
    )
    # Only the order of the scores matters, and integer ranks are faster to process.
    score_ranks = find_unique(scores).inverse
    del scores

    candidate_mask = is_eligible.take(unique_cells.inverse)
    cell_indices = np.flatnonzero(candidate_mask)
    candidates = Candidates(
        term=cells.term.take(cell_indices),
        class_index=cells.class_index.take(cell_indices),
        score=score_ranks.take(unique_cells.inverse.take(cell_indices)),
    )
    return candidate_mask, candidates


def _make_significance_filter(table: ScoringTable) -> CellFunction:
    """Make a predicate that tests whether a term is significantly overrepresented.

    Without it, a misspelled label or the middle of a rating scale would use its full
    share of the selected terms on noise.
    """
    median_size = _compute_median_class_size(table)
    prior = median_size / table.n
    perfect_g_statistic = 2 * table.n * (entr(prior) + entr(1 - prior))
    unit_weight = table.counts._unit_weight
    min_g_statistic = min(
        G_CRITICAL_VALUE * unit_weight, MAX_G_FRACTION * perfect_g_statistic
    )
    min_tp = 0.0
    if median_size > MAX_SMALL_CLASS_SIZE * unit_weight * (1 + RELATIVE_TOLERANCE):
        min_tp = 2 * unit_weight * (1 - RELATIVE_TOLERANCE)

    def is_significant(t: ContingencyTable) -> Array:
        with np.errstate(all="ignore"):
            passes_g_test = compute_g_statistic(t) >= min_g_statistic
        return passes_g_test & (t.tp >= min_tp) & is_overrepresented(t)

    return is_significant


def _compute_median_class_size(table: ScoringTable) -> float:
    """Compute the median, over the documents, of the size of the document's class."""
    class_sizes = np.sort(table.counts.pos[table.nonconstant_classes])
    half_total = class_sizes.sum() / 2 * (1 - RELATIVE_TOLERANCE)
    return class_sizes[class_sizes.cumsum().searchsorted(half_total)]


def interleave_rankings(candidates: Candidates, n_to_select: int) -> Array:
    """Interleave the per-class rankings of `candidates`, skipping duplicate terms.

    Return the term indices in selection order. Rounds continue until `n_to_select`
    terms are selected or no candidate remains. The last round is always completed, so
    the result can be longer than `n_to_select`.
    """
    n_columns = int(candidates.term.max(initial=0)) + 1
    class_rankings = _build_class_rankings(candidates, n_columns)
    # Iterating over a memoryview yields Python integers without building a list.
    active_iterators = [iter(sort_keys.data) for sort_keys in class_rankings]
    selected_terms: dict[int, None] = {}  # An insertion-ordered set.
    while active_iterators and len(selected_terms) < n_to_select:
        round_iterators = active_iterators
        active_iterators = []
        for class_iterator in round_iterators:
            for sort_key in class_iterator:
                term_index = sort_key % n_columns
                if term_index not in selected_terms:
                    selected_terms[term_index] = None
                    active_iterators.append(class_iterator)
                    break
    return np.fromiter(selected_terms, np.intp, len(selected_terms))


def _build_class_rankings(candidates: Candidates, n_columns: int) -> list[Array]:
    """Build one array of descending sort keys for each class of `candidates`.

    A key is ``score rank * n_columns + term index``. The arrays are in descending
    lexicographic order, so that the result does not depend on the class labels.
    """
    sort_keys = find_unique(candidates.score).inverse.astype(np.int64)
    sort_keys *= n_columns
    sort_keys += candidates.term
    sort_keys = sort_keys[candidates.class_index.argsort(kind="stable")]
    class_offsets = compute_offsets(np.bincount(candidates.class_index)).tolist()
    class_rankings = [
        np.sort(sort_keys[start:stop])[::-1] for start, stop in pairwise(class_offsets)
    ]
    # Big-endian bytes compare in the same order as the integers.
    class_rankings.sort(key=lambda keys: keys.astype(">u8").tobytes(), reverse=True)
    return class_rankings
