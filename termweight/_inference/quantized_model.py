"""The records of a quantized model, which the quantizer creates and a file stores."""

from dataclasses import dataclass

from termweight._inference.column_selection import ColumnSelection
from termweight._inference.linear_model import (
    FeatureSource,
    QuantizedWeights,
    WeightBlock,
)
from termweight._inference.output_layer import OutputLayer
from termweight._utils.arrays import Array
from termweight._utils.types import AnalyzerOptions


@dataclass(frozen=True)
class QuantizedBlock:
    """A `WeightBlock` whose weights are ``integer_weights * step + offset / idf``."""

    #: The index of its source in `QuantizedModel.sources`.
    source_index: int
    #: The sorted indices of its terms in that source.
    columns: Array
    tf: str
    norm: int
    group: int
    output_offset: int
    #: Of shape (n_block_outputs,).
    offset: Array
    #: The idf and the step of each idf bin, of shape (n_bins, 2).
    bin_parameters: Array
    #: Each term's row in `bin_parameters`.
    bin_indices: Array
    #: Of shape (n_terms, n_block_outputs).
    integer_weights: Array

    def dequantize_weights(self, source: FeatureSource) -> WeightBlock:
        """Build the block with floating-point weights, over the terms of `source`."""
        idf, step = self.bin_parameters[self.bin_indices].T
        weights = self.integer_weights * step[:, None] + self.offset / idf[:, None]
        return WeightBlock(
            source=source,
            columns=self.columns,
            tf=self.tf,
            idf=idf,
            norm=self.norm,
            group=self.group,
            weights=weights,
            output_offset=self.output_offset,
            quantized_weights=QuantizedWeights(self.integer_weights, step, self.offset),
        )


@dataclass(frozen=True)
class QuantizedSource:
    """The sorted terms that some blocks use, and the options of their analyzer."""

    terms: list
    options: AnalyzerOptions
    allow_vectorized: bool
    #: The one input column that it reads, if the model takes a table.
    selection: ColumnSelection | None = None


@dataclass(frozen=True)
class QuantizedModel:
    """The contents of a compact model."""

    sources: list[QuantizedSource]
    blocks: list[QuantizedBlock]
    output_layer: OutputLayer
