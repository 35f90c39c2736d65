"""The counts arranged for scoring: cells, margins, and groups with equal scores.

A cell is a (class, term) pair. It is nonzero if the term occurs in the class, and zero
otherwise. Only nonzero cells are stored.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from termweight._count.cells import CellCounts
from termweight._count.counts import TermCounts
from termweight._count.labels import InvalidTargetError
from termweight._score.contingency import TERM_FREQUENCY_FIELDS, ContingencyTable
from termweight._score.summation import RELATIVE_TOLERANCE, round_sums
from termweight._utils.arrays import (
    MAX_EXACT_INTEGER,
    Array,
    UniqueResult,
    downcast_integers,
    find_unique,
    get_index_dtype,
    sum_by_index,
)
from termweight._utils.types import Label


class ScoringTable:
    """The sparse table of target classes x terms.

    The target classes exclude constant labels, which no document or every document
    has. If `pos_label` is set, they also exclude every other class. `required_fields`
    names the fields of `ContingencyTable` to compute. If `counts` covers a subset of
    the vocabulary, pass the `totals` of the table of the complete vocabulary.
    """

    def __init__(
        self,
        counts: TermCounts,
        required_fields: frozenset[str],
        pos_label: Label | None = None,
        totals: Mapping[str, object] | None = None,
    ) -> None:
        self.counts = counts
        self.required_fields = required_fields
        self.integer_weights = counts.class_sizes.dtype.kind == "i"
        self.with_term_frequency = bool(required_fields & TERM_FREQUENCY_FIELDS)
        self.n_terms = counts.n_terms
        self.n = round_sums(np.asarray(counts.n))

        #: Indices into ``counts.classes``.
        self.nonconstant_classes = _find_nonconstant_classes(counts)
        self.n_classes = len(self.nonconstant_classes)
        #: The subset of `nonconstant_classes` to score.
        self.target_classes = self.nonconstant_classes
        if pos_label is not None:
            pos_class_index = counts._find_class(pos_label, "pos_label")
            is_pos_class = self.nonconstant_classes == pos_class_index
            self.target_classes = self.nonconstant_classes[is_pos_class]
        #: Whether there are two classes and each is the complement of the other.
        self.is_binary = self.n_classes == 2 and not counts.multilabel

        self.pos = round_sums(counts.pos[self.target_classes])
        #: The nonzero cells. Their ``class_index`` indexes `target_classes`.
        self.cells = self._select_class_cells(self.target_classes)
        self.df = round_sums(counts.df)

        #: The fields of `ContingencyTable` that have one value per term.
        self.margins: dict[str, Array] = {"df": self.df}
        #: The fields that have one value per target class, or are scalars.
        self.totals: dict[str, Any] = {
            "n": self.n,
            "pos": self.pos,
            "n_terms": self.n_terms,
            "n_classes": self.n_classes,
        }
        if required_fields & {"class_df", "total_df"}:
            self.totals["class_df"] = self._sum_by_class(self.cells.tp)
            self.totals["total_df"] = self.df.sum()
        if self.with_term_frequency:
            term_tf = round_sums(counts._sum_by_term(counts._get_term_frequencies()))
            self.margins["term_tf"] = term_tf
            self.totals["class_tf"] = self._sum_by_class(self.cells.tf)
            self.totals["total_tf"] = term_tf.sum()
        self.totals.update(totals or {})

    def build_nonzero_tables(self, cell_indices: Array) -> ContingencyTable:
        """Build the contingency tables of the `cells` at `cell_indices`."""
        cells = self.cells
        fields = self._gather_marginal_fields(
            cells.class_index.take(cell_indices), cells.term.take(cell_indices)
        )
        fields["tp"] = round_sums(cells.tp.take(cell_indices))
        if self.with_term_frequency:
            fields["tf"] = round_sums(cells.tf.take(cell_indices))
        if "excess_entropy" in self.required_fields:
            fields["excess_entropy"] = self.excess_entropy.take(cell_indices)
        return ContingencyTable(fields, exact=self.integer_weights)

    def build_zero_tables(
        self, class_indices: Array, term_indices: Array
    ) -> ContingencyTable:
        """Build the contingency tables that these cells would have if they were zero.

        `class_indices` and `term_indices` broadcast together. If a term is too frequent
        to be absent from a class, its count is the minimum that the margins allow, so
        that a formula never receives an infeasible table.
        """
        fields = self._gather_marginal_fields(class_indices, term_indices)
        fields["excess_entropy"] = np.zeros(())
        fields["tp"] = _compute_min_count(fields["df"], self.n - fields["pos"])
        if self.with_term_frequency:
            n_other_tokens = fields["total_tf"] - fields["class_tf"]
            fields["tf"] = _compute_min_count(fields["term_tf"], n_other_tokens)
        return ContingencyTable(fields, exact=self.integer_weights)

    @cached_property
    def excess_entropy(self) -> Array:
        """The ``excess_entropy`` field of each of the `cells`."""
        all_cells = self._select_class_cells(self.nonconstant_classes)
        entropy = _compute_entropy(all_cells)
        mean = sum_by_index(all_cells.term, entropy, self.n_terms) / self.n_classes
        if len(self.target_classes) < self.n_classes:
            entropy = _compute_entropy(self.cells)
        return np.maximum(entropy - mean.take(self.cells.term), 0)

    @cached_property
    def unique_cells(self) -> UniqueResult:
        """The `cells` deduplicated by their counts, which speeds up scoring 1.4 times.

        Most cells belong to rare terms, and those have few unique (df, tp, class)
        triples. Every other cell is treated as unique.
        """
        cells = self.cells
        n_cells = len(cells.term)
        n_classes = len(self.target_classes)
        if not self.integer_weights:
            return UniqueResult(np.arange(n_cells), np.arange(n_cells))

        # A term is rare if df < df_limit and, where it matters, term_tf == df.
        df_limit = min(128, math.isqrt(n_cells // (2 * n_classes + 1)))
        df = self.df
        if self.with_term_frequency:
            df = np.where(self.margins["term_tf"] == df, df, df_limit)
        n_shared_keys = df_limit * df_limit * n_classes
        key_dtype = get_index_dtype(n_cells + n_shared_keys)
        keys = np.minimum(df, df_limit).astype(key_dtype).take(cells.term)
        is_singleton = keys == df_limit
        if self.with_term_frequency:
            is_singleton |= cells.tf != cells.tp
        if "excess_entropy" in self.required_fields:
            is_singleton |= self.excess_entropy > 0

        # Pack (df, tp, class) in place. Only the keys of singletons can overflow, and
        # those are overwritten.
        keys *= df_limit
        np.add(keys, cells.tp, out=keys, casting="unsafe")
        keys *= n_classes
        keys += cells.class_index
        singletons = np.flatnonzero(is_singleton)
        keys[singletons] = np.arange(len(singletons), dtype=key_dtype) + n_shared_keys
        return find_unique(keys)

    @cached_property
    def unique_margins(self) -> UniqueResult:
        """The terms deduplicated by `margins`, which determine zero cells' scores."""
        unique_df = find_unique(self.df)
        if not self.with_term_frequency:
            return unique_df
        term_tf = self.margins["term_tf"]
        if term_tf.max(initial=0) < MAX_EXACT_INTEGER:
            integer_tf = term_tf.astype(np.int64)
            if (integer_tf == term_tf).all():
                term_tf = integer_tf  # find_unique need not sort small integers.
        tf_ranks = find_unique(term_tf).inverse.astype(np.int64)
        return find_unique(tf_ranks * len(unique_df.indices) + unique_df.inverse)

    def _select_class_cells(self, classes: Array) -> CellCounts:
        """Select the cells of `classes`, with ``class_index`` indexing `classes`."""
        cells = self.counts.cells
        n_selected = len(classes)
        n_total = len(self.counts.class_sizes)
        if n_selected == n_total:
            return cells
        # Unselected classes map to the sentinel n_selected.
        index_map = np.full(n_total, n_selected)
        index_map[classes] = np.arange(n_selected)
        class_index = downcast_integers(index_map, n_selected).take(cells.class_index)
        cells = cells._replace(class_index=class_index)
        return cells.take(np.flatnonzero(class_index < n_selected))

    def _sum_by_class(self, cell_values: Array) -> Array:
        n_classes = len(self.target_classes)
        return round_sums(sum_by_index(self.cells.class_index, cell_values, n_classes))

    def _gather_marginal_fields(
        self, class_indices: Array, term_indices: Array
    ) -> dict[str, Array]:
        """Gather `margins` at `term_indices` and `totals` at `class_indices`."""
        fields = {name: sums.take(term_indices) for name, sums in self.margins.items()}
        for name, sums in self.totals.items():
            fields[name] = sums.take(class_indices) if np.ndim(sums) else sums
        return fields


def _compute_min_count(term_total: Array, complement_size: Array) -> Array:
    """Compute the Fréchet lower bound, ``max(term_total - complement_size, 0)``.

    `complement_size` is the number of documents or tokens outside the class.
    """
    tolerance = RELATIVE_TOLERANCE * term_total if term_total.dtype.kind == "f" else 0
    exceeds_complement = term_total - tolerance > np.maximum(complement_size, 0)
    return np.where(exceeds_complement, term_total - complement_size, 0)


def _find_nonconstant_classes(counts: TermCounts) -> Array:
    """Find the classes with some but not all documents, and raise if there is none."""
    n = counts.n
    if not n:
        raise InvalidTargetError(
            "There are no documents to score: X has no rows (0 samples), or every "
            "sample weight is zero. Pass at least one document from each of two "
            "classes."
        )
    if not 1e-30 < n < 1e30:  # chi2 computes products of the order of n**5.
        raise ValueError(
            f"The sample weights sum to {n:g}, outside the range (1e-30, 1e30) that "
            "is safe in floating point. Scale sample_weight to a mean of 1."
        )
    size_limit = n if isinstance(n, int) else n * (1 - RELATIVE_TOLERANCE)
    classes = np.flatnonzero((counts.pos > 0) & (counts.pos < size_limit))
    if not len(classes):
        raise InvalidTargetError(
            "y has only one class, or only labels that are constant over all "
            "documents, so no term is discriminative. Add documents of another class."
        )
    return classes


def _compute_entropy(cells: CellCounts) -> Array:
    """Compute the entropy of each cell's term occurrences over its documents."""
    return np.maximum(np.log(cells.tf) - cells.xlogx / cells.tf, 0)
