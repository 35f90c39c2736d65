"""Quantize the weights of a linear model to small integers, which compress well.

The error that a weight causes is proportional to the frequency of its term. So rare
terms, identified by their idf, get a larger quantization step than common ones. Terms
of similar idf form a bin, which has one idf and one step. A larger `step_multiplier`
scales all steps, and quantizes more weights to zero.

How much error changes a label depends on the model's margins. So the default multiplier
is reduced until the labels of synthetic probe documents stay the same.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from termweight._inference.linear_model import FeatureSource, LinearModel, WeightBlock
from termweight._inference.output_layer import EPSILON, OutputLayer
from termweight._inference.quantized_model import (
    QuantizedBlock,
    QuantizedModel,
    QuantizedSource,
)
from termweight._inference.text.vocabulary import get_vocabulary_terms
from termweight._models.term_sampler import TermSampler
from termweight._models.text_sample import CountsBySource
from termweight._text.options import get_canonical_options
from termweight._utils.arrays import Array, downcast_integers
from termweight._utils.csr import CsrArrays

#: The error of one score at the base step, relative to the L2 norm of all scores.
RELATIVE_ERROR = 0.001
#: The limit on that error relative to a typical score, for models of many classes.
MAX_RELATIVE_ERROR = 0.008
#: The step is proportional to this power of a term's frequency. The theoretical value
#: is -0.5, but the rarest terms are more frequent in new text than their idf predicts.
FREQUENCY_EXPONENT = -0.4
#: Above the base step, the fractional part from which a magnitude is rounded up. It
#: exceeds 0.5 to favor zeros, which compress to almost nothing.
DEAD_ZONE_THRESHOLD = 0.6
#: Above the base step, a term is dropped unless its quantized weights reduce the
#: squared error by more than this, in units of step**2. That offsets its bytes.
MIN_DISTORTION_GAIN = 0.5
#: The power of the decrease in a multilabel model's norm by which its steps are scaled.
#: At 1 it predicts too few labels, since the dropped terms also had weights.
NORM_COMPENSATION = 0.5
#: The width of a bin in log(idf), at the base step and above it.
FINE_BIN_WIDTH = 0.02
COARSE_BIN_WIDTH = 0.15
#: The fraction of the probes of any one length whose prediction may change by default.
#: It is below the documented 1%, since probes only approximate real documents.
MAX_CHANGE_RATE = 0.005
#: Below this many terms, that rate falls in proportion. Many real documents then have
#: the same few terms, so one changed probe can represent several percent of them.
SMALL_VOCABULARY_SIZE = 1000
#: The token counts of the probe documents.
PROBE_LENGTHS = (1, 2, 4, 8, 32, 128)
#: The number of probe documents of each length.
N_PROBES = 1000
#: The limit on dividing the base step, since no step preserves an exact tie.
MAX_REFINEMENT = 4096


class _MergedSources(NamedTuple):
    """The sources of a model, after merging those that have equal options."""

    sources: list[QuantizedSource]
    #: For each original source, the index of its merged source.
    source_indices: dict[FeatureSource, int]
    #: For each original source, the columns of its terms in the merged source.
    columns: dict[FeatureSource, Array]


class CenteredBlock(NamedTuple):
    """A block whose ``scaled_weights`` are split into a residual and an offset."""

    block: WeightBlock
    #: Of shape (n_terms, n_block_outputs).
    residual: Array
    #: Of shape (n_block_outputs,).
    offset: Array
    #: The norm that divides the features of a typical document.
    typical_norm: float

    @property
    def has_frequency(self) -> bool:
        """Whether the frequencies of the terms are known from an idf."""
        return bool((self.block.frequency < 1).any())

    def count_documents(self, counts_by_source: CountsBySource) -> Array:
        """Count the documents in `counts_by_source` that contain each term."""
        source = self.block.source
        columns = counts_by_source[source].indices
        return np.bincount(columns, minlength=len(source.vocabulary))[
            self.block.columns
        ]

    def build_quantized_block(
        self,
        *,
        term_indices: Array,
        bin_parameters: Array,
        bin_indices: Array,
        quantized: Array,
    ) -> QuantizedBlock:
        """Build the block of `term_indices`, whose weights are `quantized` steps.

        Its `source_index` and `columns` are final only after `assemble_model`.
        """
        max_magnitude = int(abs(quantized).max(initial=0))
        return QuantizedBlock(
            source_index=0,
            columns=self.block.columns[term_indices],
            tf=self.block.tf,
            norm=self.block.norm,
            group=self.block.group,
            output_offset=self.block.output_offset,
            offset=self.offset,
            bin_parameters=bin_parameters,
            bin_indices=downcast_integers(bin_indices, len(bin_parameters)),
            integer_weights=quantized.astype(np.min_scalar_type(-max_magnitude - 1)),
        )


class WeightQuantizer:
    """Quantizes one linear model, with any step multiplier."""

    def __init__(self, model: LinearModel) -> None:
        self.model = model
        self._merged = _merge_sources(model)
        self.centered_blocks = _center_blocks(model)
        signal = EPSILON
        noise = EPSILON
        for block, residual, _, typical_norm in self.centered_blocks:
            signal += (block.frequency @ residual**2).sum() / typical_norm**2
            # The variance of uniform quantization error is step**2 / 12.
            squared_steps = (block.frequency ** (1 + 2 * FREQUENCY_EXPONENT)).sum()
            noise += squared_steps * residual.shape[1] / 12
        n_outputs = model.output_layer.intercept.shape[1]
        relative_error = min(RELATIVE_ERROR * n_outputs**0.5, MAX_RELATIVE_ERROR)
        #: The multiplier at which the scores have that relative error. Above it, terms
        #: with small weights are dropped.
        self.base_multiplier = relative_error * (signal / noise) ** 0.5

    def find_default_multiplier(self, text_counts: CountsBySource | None) -> float:
        """Reduce `base_multiplier` until few predictions for probe documents change.

        The texts of `text_counts` are further probes.
        """
        probes = list(self._generate_probe_counts())
        if text_counts is not None:
            probes.append(text_counts)
        expected = [predict_labels(self.model, counts) for counts in probes]
        n_terms = sum(len(source.terms) for source in self._merged.sources)
        max_change_rate = MAX_CHANGE_RATE * min(1, n_terms / SMALL_VOCABULARY_SIZE)
        step_multiplier = self.base_multiplier
        while step_multiplier > self.base_multiplier / MAX_REFINEMENT:
            candidate = self.simulate_quantization(step_multiplier)
            change_rate = max(
                measure_change_rate(candidate, counts, labels)
                for counts, labels in zip(probes, expected, strict=True)
            )
            if change_rate <= max_change_rate:
                break
            # The rate is about proportional to the step.
            step_multiplier *= np.clip(max_change_rate / change_rate, 0.25, 0.75)
        return step_multiplier

    def quantize_model(self, step_multiplier: float) -> QuantizedModel:
        """Quantize with `step_multiplier`, and remove the terms that no block uses."""
        blocks = self._quantize_blocks(step_multiplier)
        return self.assemble_model(blocks, self.model.output_layer)

    def assemble_model(
        self, blocks: list[QuantizedBlock], output_layer: OutputLayer
    ) -> QuantizedModel:
        """Point `blocks` at the merged sources, reduced to the terms that they use."""
        blocks = [
            replace(block, source_index=self._merged.source_indices[original.source])
            for original, block in zip(self.model.blocks, blocks, strict=True)
        ]
        merged_columns = [
            self._merged.columns[original.source][block.columns]
            for original, block in zip(self.model.blocks, blocks, strict=True)
        ]
        used_masks = [
            np.zeros(len(source.terms), bool) for source in self._merged.sources
        ]
        for block, columns in zip(blocks, merged_columns, strict=True):
            used_masks[block.source_index][columns] = True
        used_columns = [np.flatnonzero(mask) for mask in used_masks]
        sources = [
            replace(source, terms=[source.terms[i] for i in columns.tolist()])
            for source, columns in zip(self._merged.sources, used_columns, strict=True)
        ]
        reindexed_blocks = []
        for block, columns in zip(blocks, merged_columns, strict=True):
            order = columns.argsort()
            reindexed = replace(
                block,
                columns=used_columns[block.source_index].searchsorted(columns[order]),
                bin_indices=block.bin_indices[order],
                integer_weights=block.integer_weights[order],
            )
            reindexed_blocks.append(reindexed)
        return QuantizedModel(sources, reindexed_blocks, output_layer)

    def simulate_quantization(self, step_multiplier: float) -> LinearModel:
        """Quantize and dequantize the weights. The result has the original sources."""
        quantized_blocks = self._quantize_blocks(step_multiplier)
        blocks = [
            block.dequantize_weights(original.source)
            for original, block in zip(self.model.blocks, quantized_blocks, strict=True)
        ]
        return LinearModel(blocks, self.model.output_layer)

    def _quantize_blocks(self, step_multiplier: float) -> list[QuantizedBlock]:
        """Quantize each block. Its `columns` still index its original source."""
        blocks = [
            _quantize_block(
                centered,
                base_step=self.base_multiplier * centered.typical_norm,
                step_ratio=step_multiplier / self.base_multiplier,
            )
            for centered in self.centered_blocks
        ]
        if (
            self.model.output_layer.multilabel
            and step_multiplier > self.base_multiplier
        ):
            return _compensate_norms(self.model.blocks, blocks)
        return blocks

    def _generate_probe_counts(self) -> Iterator[CountsBySource]:
        """Yield each source's counts in random documents, for each of `PROBE_LENGTHS`.

        Sampling counts, not text, gives every kind of analyzer the intended lengths.
        """
        merged = self._merged
        rng = np.random.default_rng(0)
        n_classes = len(self.model.output_layer.classes)
        class_indices = rng.integers(n_classes, size=N_PROBES)
        samplers = [self._build_sampler(i) for i in range(len(merged.sources))]
        for length in PROBE_LENGTHS:
            merged_counts = [
                sampler.sample_counts(class_indices, length, rng)
                for sampler in samplers
            ]
            counts_by_source = {}
            for source, source_index in merged.source_indices.items():
                X = merged_counts[source_index][:, merged.columns[source]]
                if merged.sources[source_index].options["binary"]:
                    X = X.sign()
                counts_by_source[source] = CsrArrays(X.data, X.indices, X.indptr)
            yield counts_by_source

    def _build_sampler(self, source_index: int) -> TermSampler:
        """Find the frequency and top class of each term of one merged source."""
        n_terms = len(self._merged.sources[source_index].terms)
        n_outputs = self.model.output_layer.intercept.shape[1]
        frequencies = np.zeros(n_terms)
        top_weights = np.full(n_terms, -np.inf)
        top_classes = np.zeros(n_terms, np.intp)
        for block in self.model.blocks:
            if self._merged.source_indices[block.source] != source_index:
                continue
            columns = self._merged.columns[block.source][block.columns]
            frequencies[columns] = block.frequency
            max_weights = block.scaled_weights.max(axis=1)
            if n_outputs == 1:  # two classes share one output
                classes = (max_weights > 0).astype(np.intp)
            else:
                outputs = block.output_offset + block.scaled_weights.argmax(axis=1)
                classes = outputs % n_outputs
            is_higher = max_weights > top_weights[columns]
            updated_columns = columns[is_higher]
            top_weights[updated_columns] = max_weights[is_higher]
            top_classes[updated_columns] = classes[is_higher]
        return TermSampler(frequencies, top_classes)


def predict_labels(model: LinearModel, counts_by_source: CountsBySource) -> Array:
    """Predict a row of one or more labels for each document."""
    features = model.compute_features_from_counts(counts_by_source)
    labels = model.output_layer.predict_labels(model.compute_scores(features))
    return labels.reshape(len(labels), -1)


def measure_change_rate(
    model: LinearModel, counts_by_source: CountsBySource, expected_labels: Array
) -> float:
    """Measure the fraction of documents whose labels are not `expected_labels`."""
    is_changed = predict_labels(model, counts_by_source) != expected_labels
    return float(is_changed.any(axis=1).mean())


def _merge_sources(model: LinearModel) -> _MergedSources:
    """Merge the sources with equal options, so that their terms are counted once."""
    options = {
        source: get_canonical_options(
            source.analyzer, is_learned=source.allow_vectorized
        )
        for source in model.sources
        if source.analyzer
    }
    groups: dict[tuple, list[FeatureSource]] = defaultdict(list)
    for source in model.sources:
        selection = source.selection and source.selection.to_single_column()
        groups[repr((options[source], source.allow_vectorized)), selection].append(
            source
        )
    merged = _MergedSources(sources=[], source_indices={}, columns={})
    for source_index, ((_, selection), group) in enumerate(groups.items()):
        terms: list = list(set(chain.from_iterable(item.vocabulary for item in group)))
        terms.sort()
        vocabulary = dict(zip(terms, count()))
        merged.sources.append(
            QuantizedSource(
                terms, options[group[0]], group[0].allow_vectorized, selection
            )
        )
        for source in group:
            columns = map(vocabulary.get, get_vocabulary_terms(source.vocabulary))
            merged.source_indices[source] = source_index
            merged.columns[source] = np.fromiter(columns, np.intp)
    return merged


def _center_blocks(model: LinearModel) -> list[CenteredBlock]:
    """Center the weights of each block of `model`, and estimate its typical norm."""
    group_sums: dict[int, float] = defaultdict(float)
    for block in model.blocks:
        norm_weights = abs(block.idf) ** block.norm
        group_sums[block.group] += block.frequency @ norm_weights + EPSILON
    centered_blocks = []
    for block in model.blocks:
        residual, offset = _center_weights(block.scaled_weights, model.output_layer)
        typical_norm = group_sums[block.group] ** (1 / block.norm) if block.norm else 1
        centered_blocks.append(CenteredBlock(block, residual, offset, typical_norm))
    return centered_blocks


def _center_weights(weights: Array, output_layer: OutputLayer) -> tuple[Array, Array]:
    """Split `weights` into a residual and a per-class offset, if that halves the power.

    In naive Bayes, a class has the same weight for all terms that did not occur in it,
    which are most terms. That weight becomes its offset. Each term's median over the
    classes is then discarded, since softmax is invariant to it.
    """
    if "softmax" in output_layer.activations and len(weights):
        offset = np.median(weights, axis=0)
        residual = weights - offset
        residual -= np.median(residual, axis=1, keepdims=True)
        if 2 * (residual**2).sum() < (weights**2).sum():
            return residual, offset - offset.mean()
    return weights, np.zeros(weights.shape[1])


def _quantize_block(
    centered: CenteredBlock, *, base_step: float, step_ratio: float
) -> QuantizedBlock:
    """Quantize the residual of a block. A `step_ratio` above 1 also drops terms."""
    block = centered.block
    is_above_base_step = step_ratio > 1
    bin_width = COARSE_BIN_WIDTH if is_above_base_step else FINE_BIN_WIDTH * step_ratio
    round_up_threshold = DEAD_ZONE_THRESHOLD if is_above_base_step else 0.5

    term_indices = np.flatnonzero(block.idf)
    log_idf = np.log(abs(block.idf[term_indices]))
    _, bin_indices = np.unique(np.rint(log_idf / bin_width), return_inverse=True)
    bin_sizes = np.bincount(bin_indices)
    bin_idf = compute_geometric_means(abs(block.idf[term_indices]), bin_indices)
    bin_frequency = np.bincount(bin_indices, block.frequency[term_indices]) / bin_sizes
    bin_step = step_ratio * base_step * bin_frequency**FREQUENCY_EXPONENT

    scaled = centered.residual[term_indices] / bin_step[bin_indices, None]
    quantized = np.sign(scaled) * np.floor(abs(scaled) + 1 - round_up_threshold)
    if is_above_base_step:
        distortion_gain = (scaled**2 - (scaled - quantized) ** 2).sum(axis=1)
        support_mask = distortion_gain > MIN_DISTORTION_GAIN
    else:  # a term with zero weights still contributes to the norm and the offset
        support_mask = quantized.any(axis=1) | bool(block.norm or centered.offset.any())
    return centered.build_quantized_block(
        term_indices=term_indices[support_mask],
        bin_parameters=np.column_stack([bin_idf, bin_step / bin_idf]),
        bin_indices=bin_indices[support_mask],
        quantized=quantized[support_mask],
    )


def _compensate_norms(
    originals: list[WeightBlock], blocks: list[QuantizedBlock]
) -> list[QuantizedBlock]:
    """Scale the steps by the expected decrease of each norm, from the dropped terms.

    A smaller norm inflates all scores relative to the intercept, which adds labels. If
    the remaining terms have 81% of the expected squared L2 norm, the norm falls to 0.9
    of its value, and the scale is ``0.9 ** NORM_COMPENSATION``.
    """
    original_sums: dict[int, float] = defaultdict(float)
    remaining_sums: dict[int, float] = defaultdict(float)
    for original, block in zip(originals, blocks, strict=True):
        powers = original.frequency * abs(original.idf) ** block.norm
        original_sums[block.group] += powers.sum() + EPSILON
        remaining_sums[block.group] += powers[
            np.isin(original.columns, block.columns)
        ].sum()
    compensated = []
    for block in blocks:
        fraction = remaining_sums[block.group] / original_sums[block.group]
        scale = fraction ** (NORM_COMPENSATION / block.norm) if block.norm else 1.0
        bin_parameters = block.bin_parameters * [1, scale]
        compensated.append(replace(block, bin_parameters=bin_parameters))
    return compensated


def compute_geometric_means(values: Array, bin_indices: Array) -> Array:
    """Compute the geometric mean of the positive `values` in each bin."""
    return np.exp(np.bincount(bin_indices, np.log(values)) / np.bincount(bin_indices))
