"""`TermCounts`: the additive table on which every metric is computed."""

from dataclasses import dataclass, replace
from itertools import chain
from types import EllipsisType
from typing import Self

import numpy as np
from scipy import sparse

from termweight._count.cells import CellCounts, add_cells
from termweight._count.labels import find_class_indices
from termweight._count.schema import CountsSchema
from termweight._persistence import (
    PublicPickleMixin,
    StateDict,
    add_format_version,
    read_versioned_state,
)
from termweight._utils.arrays import (
    Array,
    downcast_integers,
    get_index_dtype,
    mark_run_starts,
    search_equal_ranges,
    sum_by_index,
)
from termweight._utils.labels import find_label, to_label_list


@dataclass(frozen=True, eq=False, repr=False)
class TermCounts(PublicPickleMixin):
    """How often each term occurs in each class: all that a metric needs.

    Returned by :func:`count_terms`, and immutable. ``a + b`` and ``sum(parts)`` return
    the counts of all the documents, aligning classes by label. The counts of
    vectorizers are aligned by term, which raises ``ValueError`` if one of them dropped
    terms. Memory is proportional to the number of (class, term) pairs that occur.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The sorted labels. For a multilabel target, the column indices.
    n_terms : int
        The number of columns of X.
    multilabel : bool
        Whether the target was an indicator matrix.
    feature_names, label_names : tuple or None
        The column names of X, and of a multilabel y, if they were data frames.
    terms : tuple or None
        The sorted terms, if these are the ``counts_`` of a vectorizer.

    Examples
    --------
    >>> from termweight import count_terms
    >>> counts = count_terms([[2, 0]], ["spam"]) + count_terms([[1, 1]], ["ham"])
    >>> counts
    TermCounts(2 documents, 2 classes, 2 terms)
    >>> counts.tf.toarray()
    array([[1., 1.],
           [2., 0.]])
    """

    n_terms: int
    multilabel: bool
    classes: Array
    feature_names: tuple | None
    label_names: tuple | None
    # For a multilabel target, these two end with an extra class of all the documents.
    class_sizes: Array
    cells: CellCounts
    # The unweighted number of rows that were counted.
    n_rows: int
    terms: tuple | None = None
    # Identifies the analyzer options. None unless `terms` has every extracted term.
    _analyzer_fingerprint: str | None = None
    # For chunks of raw text: the unweighted df and row count, which ``min_df`` uses.
    _unweighted_df: tuple[Array, int] | None = None

    def __post_init__(self) -> None:
        for array in (self.classes, self.class_sizes, *self.cells):
            if array is not None:
                array.flags.writeable = False

    @classmethod
    def _from_schema(
        cls, schema: CountsSchema, class_sizes: Array, cells: CellCounts, n_rows: int
    ) -> Self:
        """Build counts that have the metadata in `schema`, and no vocabulary."""
        return cls(
            n_terms=schema.n_terms,
            multilabel=schema.multilabel,
            classes=schema.classes,
            feature_names=schema.feature_names,
            label_names=schema.label_names,
            class_sizes=class_sizes,
            cells=cells,
            n_rows=n_rows,
        )

    @property
    def n(self) -> float:
        """The number of documents, or their total weight."""
        total_rows = self._get_total_rows_index(np.arange(len(self.class_sizes)))
        return self.class_sizes[total_rows].sum().item()

    @property
    def pos(self) -> Array:
        """The number of documents in each class, of shape (n_classes,)."""
        return self.class_sizes[: len(self.classes)]

    @property
    def df(self) -> Array:
        """The number of documents that contain each term, of shape (n_terms,)."""
        return self._sum_by_term(self.cells.tp)

    @property
    def tp(self) -> sparse.csr_array:
        """The document frequency of each term in each class, as a sparse array."""
        return self._to_csr(self.cells.tp)

    @property
    def tf(self) -> sparse.csr_array | None:
        """The token count of each term in each class, as a sparse array.

        None in the ``counts_`` of an estimator whose metric does not use token counts.
        """
        return None if self.cells.tf is None else self._to_csr(self.cells.tf)

    @property
    def _schema(self) -> CountsSchema:
        return CountsSchema(
            n_terms=self.n_terms,
            multilabel=self.multilabel,
            classes=self.classes,
            feature_names=self.feature_names,
            label_names=self.label_names,
        )

    @property
    def _unit_weight(self) -> float:
        """The weight of one document, which scales thresholds given in documents.

        It is 1, or the mean sample weight if that is less, as when weights sum to 1.
        """
        n = self.n
        return n / self.n_rows if self.n_rows > n * (1 + 1e-10) else 1

    def _get_term_frequencies(self) -> Array:
        """Return the tf of each cell. Raise ValueError if it was not counted."""
        if self.cells.tf is None:
            raise ValueError(
                "Token counts are required, but these counts come from an estimator "
                "whose metric does not use them. Count with count_terms, or fit "
                "again. For keyness, you can also pass unit='documents'."
            )
        return self.cells.tf

    def _find_class(self, label: object, parameter: str) -> int:
        """Return the class index of `label`, a label or a column name of y.

        If it is unknown, raise ValueError with a message that names `parameter`.
        """
        if isinstance(label, str) and self.label_names:
            return find_label(self.label_names, label, parameter)
        return find_label(to_label_list(self.classes), label, parameter)

    def _get_total_rows_index(self, class_index: Array) -> Array | EllipsisType:
        """Return an index of the items of `class_index` that sum to the corpus total.

        Single-label classes partition the documents, so the index is ``...``.
        Multilabel classes overlap, so it is a mask of the extra all-documents class.
        """
        return class_index == len(self.classes) if self.multilabel else ...

    def _sum_by_term(self, values: Array) -> Array:
        """Sum the per-cell `values` by term, counting each document once."""
        total_rows = self._get_total_rows_index(self.cells.class_index)
        return sum_by_index(
            self.cells.term[total_rows], values[total_rows], self.n_terms
        )

    def _normalize_weights(self) -> TermCounts:
        """Return the counts rescaled so that the mean sample weight is at least 1."""
        unit_weight = self._unit_weight
        if unit_weight == 1:
            return self
        cells = self.cells._replace(tp=self.cells.tp / unit_weight)
        if cells.tf is not None:
            cells = cells._replace(
                tf=cells.tf / unit_weight, xlogx=cells.xlogx / unit_weight
            )
        return replace(self, class_sizes=self.class_sizes / unit_weight, cells=cells)

    def _reindex_terms(self, terms: tuple, columns: Array) -> TermCounts:
        """Map term i to index ``columns[i]`` of the larger vocabulary `terms`."""
        cells = self.cells._replace(term=columns.take(self.cells.term))
        unweighted_df = None
        if self._unweighted_df is not None:
            df, n_rows = self._unweighted_df
            unweighted_df = sum_by_index(columns, df, len(terms)), n_rows
        return replace(
            self,
            n_terms=len(terms),
            terms=terms,
            cells=cells,
            _unweighted_df=unweighted_df,
        )

    def _select_terms(self, term_indices: Array) -> TermCounts:
        """Return the counts of the ascending `term_indices`, without term names."""
        n_terms = len(term_indices)
        cell_indices, n_cells = search_equal_ranges(self.cells.term, term_indices)
        term = np.arange(n_terms, dtype=self.cells.term.dtype).repeat(n_cells)
        cells = self.cells.take(cell_indices)._replace(term=term)
        schema = self._schema._replace(n_terms=n_terms, feature_names=None)
        return TermCounts._from_schema(schema, self.class_sizes, cells, self.n_rows)

    def _to_csr(self, values: Array) -> sparse.csr_array:
        """Arrange the per-cell `values` in an array of shape (n_classes, n_terms)."""
        coordinates = self.cells.class_index, self.cells.term
        shape = len(self.class_sizes), self.n_terms
        return sparse.csr_array((values, coordinates), shape=shape)[: len(self.classes)]

    def __add__(self, other: TermCounts | int) -> TermCounts:
        if not isinstance(other, TermCounts):
            # sum() starts from 0.
            return self if isinstance(other, int) and other == 0 else NotImplemented
        if self.terms is None or other.terms is None or self.terms == other.terms:
            return self._add_aligned_counts(other)
        fingerprint = self._analyzer_fingerprint
        if fingerprint is None or fingerprint != other._analyzer_fingerprint:
            raise ValueError(
                "Cannot add counts of different terms: a vectorizer dropped terms, or "
                "the two have different analyzer options. Fit both with k='all', no "
                "min_df or max_df, and the same options."
            )
        terms, own_columns, other_columns = _merge_terms(self.terms, other.terms)
        left = self._reindex_terms(terms, own_columns)
        right = other._reindex_terms(terms, other_columns)
        return left._add_aligned_counts(right)

    __radd__ = __add__

    def _add_aligned_counts(self, other: TermCounts) -> TermCounts:
        """Add `other`, which has the same term indices but can have other classes."""
        schema = self._schema.merge(other._schema)
        own_sizes, own_cells = self._reindex_classes(schema)
        other_sizes, other_cells = other._reindex_classes(schema)
        total = TermCounts._from_schema(
            schema,
            class_sizes=own_sizes + other_sizes,
            cells=add_cells(own_cells, other_cells, schema.n_terms, len(own_sizes)),
            n_rows=self.n_rows + other.n_rows,
        )
        fingerprint = self._analyzer_fingerprint
        if fingerprint != other._analyzer_fingerprint:
            fingerprint = None
        unweighted_df = None
        if self._unweighted_df and other._unweighted_df:
            own_df, own_n_rows = self._unweighted_df
            other_df, other_n_rows = other._unweighted_df
            unweighted_df = own_df + other_df, own_n_rows + other_n_rows
        return replace(
            total,
            terms=other.terms if self.terms is None else self.terms,
            _analyzer_fingerprint=fingerprint,
            _unweighted_df=unweighted_df,
        )

    def _reindex_classes(self, schema: CountsSchema) -> tuple[Array, CellCounts]:
        """Return the class sizes and the cells, indexed by the classes of `schema`."""
        n_classes = len(schema.classes)
        if n_classes == len(self.classes):
            return self.class_sizes, self.cells
        if not len(self.classes):
            return np.zeros(schema.n_table_rows, np.int64), self.cells
        new_indices = find_class_indices(schema.classes, self.classes)
        new_indices = downcast_integers(new_indices, n_classes)
        class_sizes = sum_by_index(new_indices, self.class_sizes, n_classes)
        class_index = new_indices.take(self.cells.class_index)
        return class_sizes, self.cells._replace(class_index=class_index)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TermCounts):
            return NotImplemented
        if self.terms != other.terms:
            return False
        own_values = self._get_comparison_values()
        other_values = other._get_comparison_values()
        return all(map(np.array_equal, own_values, other_values, strict=True))

    def _get_comparison_values(self) -> list:
        """Return the values, apart from `terms`, that determine equality."""
        return [*self._schema, self.class_sizes, *self.cells, self._unit_weight]

    def __repr__(self) -> str:
        return (
            f"TermCounts({self.n:,.12g} documents, {len(self.classes):,} "
            f"{'labels' if self.multilabel else 'classes'}, {self.n_terms:,} terms)"
        )

    def __getstate__(self) -> StateDict:
        # These keys, and the order within "cells", are the saved format.
        cells = self.cells
        state = {
            "n_terms": self.n_terms,
            "multilabel": self.multilabel,
            "classes": self.classes,
            "feature_names": self.feature_names,
            "label_names": self.label_names,
            "class_sizes": self.class_sizes,
            "cells": [cells.term, cells.class_index, cells.tp, cells.tf, cells.xlogx],
            "n_rows": self.n_rows,
            "terms": self.terms,
            "analysis": self._analyzer_fingerprint,
            "unweighted": self._unweighted_df,
        }
        return add_format_version(state)

    def __setstate__(self, saved: StateDict) -> None:
        state = read_versioned_state(self, saved)
        term, class_index, tp, tf, xlogx = state["cells"]
        cells = CellCounts(
            term=term, class_index=class_index, tp=tp, tf=tf, xlogx=xlogx
        )
        TermCounts.__init__(
            self,
            n_terms=state["n_terms"],
            multilabel=state["multilabel"],
            classes=state["classes"],
            feature_names=state["feature_names"],
            label_names=state["label_names"],
            class_sizes=state["class_sizes"],
            cells=cells,
            n_rows=state["n_rows"],
            # Formats 1 and 2 do not have these keys.
            terms=state.get("terms"),
            _analyzer_fingerprint=state.get("analysis"),
            _unweighted_df=state.get("unweighted"),
        )


def _merge_terms(left: tuple, right: tuple) -> tuple[tuple, Array, Array]:
    """Merge the sorted vocabularies `left` and `right`.

    Return their sorted union, and the indices in it of `left` and of `right`.
    """
    terms = np.fromiter(chain(left, right), object, len(left) + len(right))
    order = terms.argsort(kind="stable")  # Merges the two sorted runs in linear time.
    terms = terms.take(order)
    is_first = mark_run_starts(terms)[:-1]
    columns = np.empty(len(terms), get_index_dtype(len(terms)))
    columns[order] = is_first.cumsum(dtype=columns.dtype) - 1
    return tuple(terms[is_first].tolist()), columns[: len(left)], columns[len(left) :]
