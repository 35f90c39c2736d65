"""A linear text model as numpy arrays, which scores one document or a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from termweight._inference.column_selection import ColumnSelection
from termweight._inference.output_layer import EPSILON, OutputLayer
from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.vocabulary import VocabularyCounter
from termweight._utils.arrays import Array
from termweight._utils.columns import ColumnSelector
from termweight._utils.csr import CsrArrays
from termweight._utils.term_frequency import TF_TRANSFORMS
from termweight._utils.types import Term

#: Adding and then subtracting this rounds a score to 30 fractional bits. It is an
#: array, since numpy takes a microsecond to convert a scalar.
_ROUNDING_OFFSET = np.array(1.5 * 2**22)


@dataclass(eq=False)
class FeatureSource:
    """A feature extractor that counts the terms of a vocabulary in the model input."""

    #: The column index of each term.
    vocabulary: dict[Term, int]
    #: None only in a subclass whose features are not term counts.
    analyzer: Analyzer | None
    #: The input columns that it reads, if the model takes a table.
    selection: ColumnSelection | None = None
    #: False for a user's vocabulary, whose terms may not be n-grams of `analyzer`.
    allow_vectorized: bool = True

    def __post_init__(self) -> None:
        if self.analyzer:
            self._counter = VocabularyCounter(
                self.analyzer, self.vocabulary, self.allow_vectorized
            )

    @property
    def input_columns(self) -> str | int | list[str] | list[int] | None:
        """The names, or else the indices, of the input columns that it reads."""
        if self.selection is None:
            return None
        names = self.selection.names
        return self.selection.indices if names is None else names

    def select_input(self, X: object) -> Any:
        """Return this source's part of the model input `X`: documents or a table."""
        return X if self.selection is None else self.selection.select_columns(X)

    def count_features(self, X: object) -> CsrArrays:
        """Compute this source's document-term matrix for the model input `X`."""
        documents = X if self.selection is None else self.select_input(X)
        return self._counter.count_documents(documents)


class QuantizedWeights(NamedTuple):
    """Weights that equal ``integers * steps[:, None] + offset / idf[:, None]``."""

    integers: Array
    steps: Array
    offset: Array


@dataclass(eq=False)
class WeightBlock:
    """The tf-idf parameters and classifier weights of a subset of a source's terms."""

    source: FeatureSource
    #: The sorted indices of the terms in the source.
    columns: Array
    #: A key of `TF_TRANSFORMS`.
    tf: str
    idf: Array
    #: 1 for the L1 norm, 2 for the L2 norm, or 0 for no normalization.
    norm: int
    #: The norm is computed jointly over all blocks with the same value of this.
    group: int
    #: Of shape (n_terms, n_block_outputs).
    weights: Array
    #: The index of the block's first output in the flattened (n_folds, n_outputs).
    output_offset: int
    #: The estimated fraction of documents that contain each term, or 1 if it is
    #: unknown. Only quantization reads it, so it is empty in a dequantized block.
    frequency: Array = field(default_factory=lambda: np.empty(0))
    #: The form in which a compact model stores `weights`, which an export keeps.
    quantized_weights: QuantizedWeights | None = None

    def __post_init__(self) -> None:
        #: Whether some terms of the source are not in the block.
        self.is_subset = len(self.columns) < len(self.source.vocabulary)
        output_stop = self.output_offset + self.weights.shape[1]
        self.output_slice = np.s_[..., self.output_offset : output_stop]

    @cached_property
    def scaled_weights(self) -> Array:
        """The weights times the idf, which apply to tf values."""
        return self.idf[:, None] * self.weights

    @cached_property
    def column_selector(self) -> ColumnSelector:
        """The selector of `columns` from the counts of the source."""
        mask = np.zeros(len(self.source.vocabulary), bool)
        mask[self.columns] = True
        return ColumnSelector(mask)


#: A block, its counts, their tf-idf values, and the norm of each document, as a column
#: or one number. A named tuple would take longer to create, on every prediction.
type BlockFeatures = tuple[WeightBlock, CsrArrays, Array, Array | float]


@dataclass
class LinearModel:
    """The sum of ``tf * idf / norm @ weights`` over blocks, and an output layer."""

    blocks: list[WeightBlock]
    output_layer: OutputLayer

    def __post_init__(self) -> None:
        self.sources = list(dict.fromkeys(block.source for block in self.blocks))
        self._shifted_intercept = self.output_layer.intercept + _ROUNDING_OFFSET

    def score_documents(self, X: object) -> Array:
        """Compute the scores of the model input `X`. See `compute_scores`."""
        return self.compute_scores(
            self.compute_features_from_counts(self.count_features(X))
        )

    def count_features(self, X: object) -> dict[FeatureSource, CsrArrays]:
        """Compute the document-term matrix of each source for the model input `X`."""
        if type(X) is not list and len(self.sources) > 1:
            X = materialize_iterators(X)
        counts_by_source = {source: source.count_features(X) for source in self.sources}
        if len(self.sources) > 1:
            _check_equal_lengths(counts_by_source)
        return counts_by_source

    def compute_features(self, X: object) -> list[BlockFeatures]:
        """Compute the features of each block for the model input `X`."""
        return self.compute_features_from_counts(self.count_features(X))

    def compute_features_from_counts(
        self, counts_by_source: dict[FeatureSource, CsrArrays]
    ) -> list[BlockFeatures]:
        """Compute the features of each block from the counts of its source."""
        unnormalized = []
        group_sums: dict[int, Array | float] = {}
        for block in self.blocks:
            counts = counts_by_source[block.source]
            if block.is_subset:
                counts = CsrArrays(*block.column_selector.select_csr_arrays(*counts))
            tf = TF_TRANSFORMS[block.tf](counts.data.astype(np.float64, copy=False))
            values = tf * block.idf.take(counts.indices)
            unnormalized.append((block, counts, values))
            if block.norm:
                sums = counts.sum_row_powers(values, block.norm)
                group_sums[block.group] = sums + group_sums.get(block.group, EPSILON)
        features = []
        for block, counts, values in unnormalized:
            norms = group_sums[block.group] ** (1 / block.norm) if block.norm else 1.0
            features.append((block, counts, values, norms))
        return features

    def compute_scores(self, features: list[BlockFeatures]) -> Array:
        """Convert `features` to scores of shape (n_documents, n_folds, n_outputs)."""
        intercept = self.output_layer.intercept
        sums = None
        for block, counts, values, norms in features:
            block_scores = counts.multiply_dense(values, block.weights) / norms
            if block_scores.shape[-1] == intercept.size:
                sums = block_scores if sums is None else sums + block_scores
                continue
            if sums is None:
                sums = np.zeros((len(counts.indptr) - 1, intercept.size))
            sums[block.output_slice] += block_scores
        if sums is None:
            raise ValueError("the model has no weight blocks")
        n_folds, n_outputs = intercept.shape
        scores = sums.reshape(-1, n_folds, n_outputs)
        # One document and a batch are summed in different orders. Rounding removes the
        # difference.
        return (scores + self._shifted_intercept) - _ROUNDING_OFFSET


def _check_equal_lengths(counts_by_source: dict[FeatureSource, CsrArrays]) -> None:
    """Raise ValueError if the lists in a dict of columns had different lengths."""
    lengths = {len(counts.indptr) - 1 for counts in counts_by_source.values()}
    if len(lengths) > 1:
        raise ValueError(
            f"The columns have different numbers of documents: {sorted(lengths)}. Pass "
            "one list of the same length for each column."
        )


def materialize_iterators(X: object) -> object:
    """Convert `X`, or its columns, to lists if several sources could not read them."""
    if isinstance(X, Mapping):
        return {name: materialize_iterators(column) for name, column in X.items()}
    return list(X) if isinstance(X, Iterator) else X
