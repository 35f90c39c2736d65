"""Evaluate a metric on the counts without materializing classes x terms scores.

Each unique nonzero cell is scored once. The score of a zero cell, whose term is absent
from its class, depends only on the margins, so each unique margin is scored once per
class. Both are scored in blocks, so that a formula's temporaries fit in the CPU cache.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from termweight._count.counts import TermCounts
from termweight._score.contingency import (
    CLASS_FIELDS,
    ContingencyTable,
    get_accessed_fields,
)
from termweight._score.definition import BoundMetric
from termweight._score.summation import split_for_exact_sum
from termweight._score.table import ScoringTable
from termweight._utils.arrays import (
    CACHE_BLOCK_SIZE,
    Array,
    generate_block_slices,
    search_equal_ranges,
    sum_by_index,
)

#: An elementwise function of a batch of cells, with its parameters already bound.
type CellFunction = Callable[[ContingencyTable], Array]

GIB = 2**30
#: The maximum size of the array that `score_classes` returns.
MAX_DENSE_BYTES = 4 * GIB


class MetricEvaluator:
    """The evaluation of `metric` on `counts`. See `ScoringTable` for `totals`."""

    def __init__(
        self,
        counts: TermCounts,
        metric: BoundMetric,
        totals: Mapping[str, object] | None = None,
    ) -> None:
        self.metric = metric
        self.table = ScoringTable(
            counts, metric.required_fields, pos_label=metric.pos_label, totals=totals
        )
        metric.check_weights(self.table.integer_weights)

    def score_terms(self, aggregate: str) -> Array:
        """Compute one score per term, reducing over the classes by `aggregate`."""
        table = self.table
        if not len(table.target_classes):  # pos_label is a constant label.
            return np.zeros(table.n_terms)
        aggregate = self._resolve_aggregate(aggregate)
        if aggregate == "max":
            scores = self._compute_max_scores()
        elif aggregate == "sum":
            scores = self._compute_summed_scores()
        else:
            scores = self._compute_weighted_scores()
        if not table.df.all():
            # Unseen terms score the minimum of 0 and the scores of all other terms.
            is_unseen = table.df == 0
            np.putmask(scores, is_unseen, 0)
            np.putmask(scores, is_unseen, scores.min())
        return scores

    def compute_pvalues(self, scores: Array) -> Array | None:
        """Compute the p-values, or return None if the metric is not a test.

        They are always those of ``aggregate="auto"``. `scores` are the scores for the
        metric's bound aggregate, and are reused if that is equivalent.
        """
        compute_pvalues = self.metric.definition.pvalues
        if compute_pvalues is None:
            return None
        if not len(self.table.target_classes):
            return np.ones(self.table.n_terms)
        aggregate = self._resolve_aggregate(self.metric.aggregate)
        if aggregate != self._resolve_aggregate("auto"):
            scores = self.score_terms("auto")
        return compute_pvalues(scores, self.table)

    def score_classes(self) -> Array:
        """Compute a dense array of scores, with one row per class of the counts."""
        table = self.table
        cells = table.cells
        scores = _allocate_dense_scores(len(table.counts.classes), table.n_terms)

        # Score one term per unique margin as a zero cell, and copy it to the others.
        unique_margins = table.unique_margins
        unique_cells = table.unique_cells
        margin_terms = unique_margins.indices
        for block, zero_scores in self._iter_zero_scores(self.metric, margin_terms):
            scores[table.target_classes[:, None], margin_terms[block]] = zero_scores
        source_columns = margin_terms.take(unique_margins.inverse)
        for row in table.target_classes:
            scores[row] = scores[row].take(source_columns)

        # Overwrite the nonzero cells.
        nonzero_scores = self.score_cells(self.metric, unique_cells.indices)
        nonzero_scores = nonzero_scores.take(unique_cells.inverse)
        rows = table.target_classes.take(cells.class_index)
        scores[rows, cells.term] = nonzero_scores
        return scores

    def score_cells(self, formula: CellFunction, cell_indices: Array) -> Array:
        """Evaluate `formula` on the nonzero cells at `cell_indices`."""
        table = self.table
        scores = np.empty(len(cell_indices))
        for block in generate_block_slices(len(cell_indices)):
            scores[block] = formula(table.build_nonzero_tables(cell_indices[block]))
        return scores

    def depends_on_class(self) -> bool:
        """Test whether the formula accesses a class-specific field on these counts."""
        accessed_fields = self.metric.required_fields
        if not self.metric.definition.is_built_in:
            # A custom formula may branch on the totals, so trace it on a real cell.
            first_cell = np.arange(min(1, len(self.table.cells.term)))
            t = self.table.build_nonzero_tables(first_cell)
            self.metric(t)
            accessed_fields = get_accessed_fields(t)
        return not accessed_fields.isdisjoint(CLASS_FIELDS)

    def _resolve_aggregate(self, aggregate: str) -> str:
        """Resolve `aggregate` to "max", "sum" or "weighted"."""
        definition = self.metric.definition
        if self.metric.pos_label is not None:
            return "max"
        if aggregate != "auto":
            return aggregate
        if self.table.counts.multilabel and not definition.sum_multilabel:
            return "max"
        return definition.aggregate

    def _iter_zero_scores(
        self, formula: CellFunction, terms: Array, classes: Array | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """Score `terms` as if absent from each of `classes`, by default all classes.

        Yield slices of `terms`, each with scores of shape (n_classes, block size).
        """
        table = self.table
        if classes is None:
            classes = np.arange(len(table.target_classes))
        for block in generate_block_slices(len(terms), len(classes)):
            block_terms = terms[block]
            scores = np.empty((len(classes), len(block_terms)))
            scores[:] = formula(table.build_zero_tables(classes[:, None], block_terms))
            yield block, scores

    def _compute_max_scores(self) -> Array:
        """Compute each term's maximum score over the classes."""
        table = self.table
        cells = table.cells
        unique_cells = table.unique_cells

        # The maximum over each term's nonzero cells.
        nonzero_scores = self.score_cells(self.metric, unique_cells.indices)
        nonzero_max = np.full(table.n_terms, -np.inf)
        for block in generate_block_slices(len(cells.term)):
            block_scores = nonzero_scores.take(unique_cells.inverse[block])
            np.maximum.at(nonzero_max, cells.term[block], block_scores)
        if self.metric.definition.is_zero_if_absent:
            return np.maximum(nonzero_max, 0)

        # The maximum for each unique margin, as if all its cells were zero.
        unique_margins = table.unique_margins
        classes, frequent_terms = self._find_zero_max_classes()
        margin_terms = unique_margins.indices
        zero_max = np.empty(len(margin_terms))
        zero_argmax = np.empty(len(margin_terms), np.intp)
        for block, zero_scores in self._iter_zero_scores(
            self.metric, margin_terms, classes
        ):
            zero_max[block] = zero_scores.max(axis=0)
            zero_argmax[block] = classes[zero_scores.argmax(axis=0)]
        scores = np.maximum(nonzero_max, zero_max.take(unique_margins.inverse))

        # That overestimates a term that in fact occurs in the class of `zero_argmax`.
        cell_margins = unique_margins.inverse.take(
            cells.term.take(unique_cells.indices)
        )
        cell_classes = cells.class_index.take(unique_cells.indices)
        is_conflict = cell_classes == zero_argmax.take(cell_margins)
        del cell_classes
        is_conflict &= nonzero_scores < zero_max.take(cell_margins)
        terms = cells.term[is_conflict.take(unique_cells.inverse)]
        is_overestimated = scores.take(terms) > nonzero_max.take(terms)
        terms = np.concatenate([terms[is_overestimated], frequent_terms])
        self._recompute_max_scores(terms, nonzero_max, out=scores)
        return scores

    def _find_zero_max_classes(self) -> tuple[Array, Array]:
        """Find the classes in which the score of a zero cell can be maximal.

        If a built-in metric depends on the class only through its size, the score of a
        zero cell is monotonic in that size, so the smallest and the largest class
        suffice. Also return the terms to which this does not apply, because they are
        too frequent to be absent from the largest class.
        """
        table = self.table
        n_classes = len(table.target_classes)
        is_monotonic = self.metric.definition.is_built_in and (
            self.metric.required_fields.isdisjoint({"tf", "class_df", "class_tf"})
        )
        if not is_monotonic or n_classes <= 2:
            return np.arange(n_classes), np.empty(0, np.intp)
        extreme_classes = np.array([table.pos.argmin(), table.pos.argmax()])
        frequent_terms = np.flatnonzero(table.df > table.n - table.pos.max())
        return extreme_classes, frequent_terms

    def _recompute_max_scores(
        self, terms: Array, nonzero_max: Array, out: Array
    ) -> None:
        """Set ``out[terms]`` to the maximum of `nonzero_max` and the zero cells."""
        cells = self.table.cells
        out[terms] = nonzero_max[terms]
        n_cells_per_term = search_equal_ranges(cells.term, terms)[1]
        has_zero_cells = n_cells_per_term < len(self.table.target_classes)
        terms = terms[has_zero_cells]
        for block, zero_scores in self._iter_zero_scores(self.metric, terms):
            block_terms = terms[block]
            cell_indices, n_cells = search_equal_ranges(cells.term, block_terms)
            rows = cells.class_index[cell_indices]
            columns = np.arange(len(block_terms)).repeat(n_cells)
            zero_scores[rows, columns] = -np.inf  # Mask the nonzero cells.
            zero_max = zero_scores.max(axis=0)
            out[block_terms] = np.maximum(nonzero_max.take(block_terms), zero_max)

    def _compute_summed_scores(self) -> Array:
        """Sum the metric's summand, by default its formula, over the classes."""
        table = self.table
        definition = self.metric.definition
        summand: CellFunction = self.metric
        if definition.summand is not None:
            summand = partial(self.metric.evaluate_formula, definition.summand)
        n_zero_scores = len(table.target_classes) * len(table.unique_margins.indices)
        is_pooling_faster = (
            n_zero_scores > CACHE_BLOCK_SIZE + len(table.cells.term) // 4
        )
        if is_pooling_faster and definition.is_built_in:
            return self._sum_with_pooled_zeros(summand)
        return self._sum_over_classes(summand)

    def _compute_weighted_scores(self) -> Array:
        """Average the per-class scores, clipped at 0 and weighted by class size."""
        scores = self._sum_over_classes(lambda t: t.pos * np.maximum(self.metric(t), 0))
        # Sorting makes the sum independent of the order of the classes.
        scores /= np.sort(self.table.pos).sum()
        return scores

    def _sum_over_classes(self, formula: CellFunction) -> Array:
        """Sum `formula` over the classes for each term.

        The sum is a baseline that treats all cells as zero, plus a correction for each
        nonzero cell.
        """
        table = self.table
        cells = table.cells
        unique_cells = table.unique_cells
        unique_margins = table.unique_margins

        # Score each unique nonzero cell twice: as it is, and as if it were zero.
        nonzero_scores = self.score_cells(formula, unique_cells.indices)
        zeroed_scores = np.empty_like(nonzero_scores)
        for block in generate_block_slices(len(nonzero_scores)):
            indices = unique_cells.indices[block]
            zeroed_scores[block] = formula(
                table.build_zero_tables(cells.class_index[indices], cells.term[indices])
            )

        max_magnitude = max(
            np.abs(nonzero_scores).max(initial=0), np.abs(zeroed_scores).max(initial=0)
        )
        split_scores = partial(
            split_for_exact_sum,
            max_magnitude=max_magnitude,
            n_addends=len(table.target_classes),
        )
        baselines = np.empty(len(unique_margins.indices), complex)
        for block, zero_scores in self._iter_zero_scores(
            formula, unique_margins.indices
        ):
            baselines[block] = split_scores(zero_scores).sum(axis=0)
        corrections = np.empty(len(nonzero_scores), complex)
        for block in generate_block_slices(len(nonzero_scores)):
            corrections[block] = split_scores(nonzero_scores[block])
            corrections[block] -= split_scores(zeroed_scores[block])

        scores = np.empty(table.n_terms)
        for term_block, cell_block in cells.iter_block_slices(table.n_terms):
            sums = baselines.take(unique_margins.inverse[term_block])
            term_offsets = cells.term[cell_block] - term_block.start
            block_corrections = corrections.take(unique_cells.inverse[cell_block])
            np.add.at(sums, term_offsets, block_corrections)
            scores[term_block] = sums.real + sums.imag
        return scores

    def _sum_with_pooled_zeros(self, formula: CellFunction) -> Array:
        """Sum `formula` over the classes, at a cost independent of classes x margins.

        In a zero cell, every built-in summand is proportional to the class size. So
        the classes from which a term is absent can be pooled and scored as one class.
        """
        table = self.table
        cells = table.cells
        unique_cells = table.unique_cells
        n_classes = len(table.target_classes)
        nonzero_scores = self.score_cells(formula, unique_cells.indices)
        max_magnitude = np.abs(nonzero_scores).max(initial=0)
        class_sizes = split_for_exact_sum(table.pos, table.pos.max(), n_classes)

        scores = np.empty(table.n_terms)
        for term_block, cell_block in cells.iter_block_slices(table.n_terms):
            term_offsets = cells.term[cell_block] - term_block.start
            n_terms = term_block.stop - term_block.start
            addends = nonzero_scores.take(unique_cells.inverse[cell_block])
            addends = split_for_exact_sum(addends, max_magnitude, n_classes)
            sums = sum_by_index(term_offsets, addends, n_terms)

            addends = class_sizes.take(cells.class_index[cell_block])
            pooled_size = class_sizes.sum() - sum_by_index(
                term_offsets, addends, n_terms
            )
            fields = dict(table.totals)
            for name, margin in table.margins.items():
                fields[name] = margin[term_block]
            fields.update(tp=0, tf=0, pos=pooled_size.real + pooled_size.imag)
            t = ContingencyTable(fields, exact=table.integer_weights)
            scores[term_block] = sums.real + sums.imag + formula(t)
        return scores


def _allocate_dense_scores(n_classes: int, n_terms: int) -> Array:
    """Allocate zeros of shape (n_classes, n_terms), up to `MAX_DENSE_BYTES`."""
    n_bytes = 8 * n_classes * n_terms
    if n_bytes <= MAX_DENSE_BYTES:
        with suppress(MemoryError):
            return np.zeros((n_classes, n_terms))
    raise MemoryError(
        f"A dense array of {n_classes:,} classes x {n_terms:,} terms takes "
        f"{n_bytes / GIB:,.1f} GiB, which exceeds the available memory or the limit "
        f"of {MAX_DENSE_BYTES // GIB} GiB. Score one class at a time with pos_label, "
        "or list the top terms of each class with top_terms."
    )
