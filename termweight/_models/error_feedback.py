"""Choose terms and integer weights that reproduce a model's scores on example texts.

This is coordinate descent, one term at a time, on the rate-distortion objective

    sum(importance * score_error**2) + sum(damping * weight_change**2) + bit_cost * bits

As in GPTQ (Frantar et al. 2022), the error of rounding or dropping one term is fed back
into the weights of the terms that occur with it. If " card" and "card " both have the
weight 0.4 and always occur together, the first is dropped, and the second becomes 0.8.
Unlike GPTQ, it keeps the score errors and not the Hessian, so its memory is linear in
the number of terms, each score has its own importance, and a dropped term can return.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from termweight._inference.linear_model import LinearModel, WeightBlock
from termweight._inference.quantized_model import QuantizedBlock, QuantizedModel
from termweight._inference.text.vocabulary import get_vocabulary_terms
from termweight._models.quantization import (
    CenteredBlock,
    WeightQuantizer,
    compute_geometric_means,
)
from termweight._models.score_importance import ScoreImportance
from termweight._models.text_sample import CountsBySource, get_n_texts
from termweight._utils.arrays import Array
from termweight._utils.term_frequency import TF_TRANSFORMS

#: The weights are pulled toward their original values as by this many further texts.
N_PRIOR_TEXTS = 2000
#: The value of ``curvature * step**2 / bit_cost``. At high rates, theory gives 8.7.
STEP_FACTOR = 10.0
#: The width of a bin in log(idf).
BIN_WIDTH = 0.3
#: The estimated compressed bits of a term, and the further bits for each of its bytes.
TERM_BITS = 10
TERM_BITS_PER_BYTE = 4
#: A norm below this is that of a text without terms.
_MIN_NORM = 1e-30


class FeedbackQuantizer:
    """Holds the current terms, weights and intercept, which each sweep improves."""

    def __init__(
        self, quantizer: WeightQuantizer, counts_by_source: CountsBySource
    ) -> None:
        self._quantizer = quantizer
        self._counts_by_source = counts_by_source
        self._output_layer = quantizer.model.output_layer
        self._blocks = [
            _FeedbackBlock(centered, counts_by_source)
            for centered in quantizer.centered_blocks
        ]
        self._target_scores = self._update_features()
        self._score_importance = ScoreImportance(
            self._target_scores, self._output_layer
        )
        self._base_importance = self._score_importance.compute_importance(
            self._target_scores
        )
        self._importance = self._base_importance
        for block in self._blocks:
            block.prepare_quantization(self._base_importance)

    def find_saliency(self, rank: int) -> float:
        """Return the `rank`-th largest saliency of a weight, or at least the median."""
        saliencies = np.concatenate([block.saliency.ravel() for block in self._blocks])
        saliencies = np.sort(saliencies[saliencies > 0])[::-1]
        if not len(saliencies):
            return 1.0
        return float(saliencies[min(rank, len(saliencies) // 2)])

    def set_steps(self, bit_cost: float) -> None:
        """Set the quantization steps that suit `bit_cost`, for the following sweeps."""
        for block in self._blocks:
            block.set_steps(bit_cost)

    def run_sweep(self, bit_cost: float) -> QuantizedModel:
        """Update the intercept and then every term, and return the resulting model."""
        scores = self._update_features()
        # A score that was far from its boundary matters once its error brings it near.
        current_importance = self._score_importance.compute_importance(scores)
        self._importance = np.maximum(
            self._base_importance, (self._importance + current_importance) / 2
        )
        errors = (self._target_scores - scores).reshape(len(scores), -1)
        errors -= self._update_intercept(errors)
        weighted_errors = self._importance * errors.astype(np.float32)
        for block in self._blocks:
            block.update_terms(weighted_errors, self._importance, bit_cost)
        return self._quantizer.assemble_model(
            [block.build_quantized_block() for block in self._blocks],
            self._output_layer,
        )

    def build_linear_model(self) -> LinearModel:
        """Build the current model, over the sources of the original."""
        blocks = [block.build_weight_block() for block in self._blocks]
        return LinearModel(blocks, self._output_layer)

    def _update_features(self) -> Array:
        """Normalize the features over the current terms, and return the scores."""
        model = self.build_linear_model()
        features = model.compute_features_from_counts(self._counts_by_source)
        for block, (_, _, _, norms) in zip(self._blocks, features, strict=True):
            block.normalize_features(norms)
        return model.compute_scores(features)

    def _update_intercept(self, errors: Array) -> Array:
        """Move the intercept to its damped optimum, and return the flattened change."""
        intercept = self._output_layer.intercept
        drift = (intercept - self._quantizer.model.output_layer.intercept).ravel()
        damping = N_PRIOR_TEXTS * self._base_importance.mean()
        gradient = (self._importance * errors).sum(axis=0) - damping * drift
        change = gradient / (self._importance.sum(axis=0) + damping)
        updated = _round_to_float16(intercept + change.reshape(intercept.shape))
        self._output_layer = replace(self._output_layer, intercept=updated)
        return (updated - intercept).ravel()


class _FeedbackBlock:
    """The state of one block. Its weights include the idf, and its features do not."""

    def __init__(
        self, centered: CenteredBlock, counts_by_source: CountsBySource
    ) -> None:
        self._centered = centered
        block = centered.block
        counts = counts_by_source[block.source].to_scipy(len(block.source.vocabulary))
        self._tf = sparse.csc_array(counts[:, block.columns], dtype=np.float32)
        self._tf.data = TF_TRANSFORMS[block.tf](self._tf.data)
        self._norms = np.ones(get_n_texts(counts_by_source), np.float32)
        self._original_weights = centered.residual.astype(np.float32)
        self._weights = self._original_weights.copy()
        self._support_mask = block.idf != 0
        self._idf = np.where(self._support_mask, abs(block.idf), 1)
        terms = get_vocabulary_terms(block.source.vocabulary)[block.columns]
        n_bytes = np.array([_count_term_bytes(term) for term in terms])
        self._term_bits = TERM_BITS + TERM_BITS_PER_BYTE * n_bytes
        self._term_bits = np.where(self._support_mask, self._term_bits, np.inf)
        #: The estimated bits of a weight of 1 or -1, beyond those of a zero.
        self._nonzero_bits = 4.0

    def normalize_features(self, norms: Array | float) -> None:
        """Divide the tf values by `norms`. A text without terms keeps its last norm."""
        row_norms = np.ravel(norms)
        np.copyto(self._norms, row_norms, where=row_norms > _MIN_NORM)
        self._features = self._tf.copy()
        self._features.data /= self._norms[self._tf.indices]

    def prepare_quantization(self, importance: Array) -> None:
        """Set the damping, the bins and their relative steps, from the full model."""
        block = self._centered.block
        importance = importance[block.output_slice]
        n_texts = len(importance)
        document_counts = np.diff(self._tf.indptr)
        bin_keys = [np.rint(np.log(self._idf) / BIN_WIDTH)]
        if self._centered.has_frequency:
            frequency = block.frequency
            # The original weight stands in for the occurrences that the texts lack.
            n_missing = np.maximum(frequency * n_texts - document_counts, 0)
        else:
            smoothing = document_counts.sum() / max(len(document_counts), 1) + 1
            frequency = (document_counts + smoothing) / n_texts
            n_missing = np.zeros(len(frequency))
            bin_keys.append(np.rint(np.log(frequency)))
        self._term_order = frequency.argsort(kind="stable")  # the rarest first

        squares = self._features.power(2)
        mean_square = squares.data.mean() if squares.nnz else 1.0
        n_prior_occurrences = N_PRIOR_TEXTS * frequency + n_missing
        damping = n_prior_occurrences * mean_square * importance.mean()
        self._damping = damping.astype(np.float32)[:, None]
        curvature = squares.T @ importance + self._damping
        power = self._original_weights**2
        #: The distortion that results if one original weight becomes zero.
        self.saliency = curvature * power

        # A bin's step suits the curvature at its large weights, since the rest are 0.
        term_curvature = damping + self.saliency.sum(1) / (power.sum(1) + _MIN_NORM)
        _, self._bin_indices = np.unique(bin_keys, axis=1, return_inverse=True)
        self._bin_curvature = compute_geometric_means(term_curvature, self._bin_indices)
        self._bin_idf = _round_to_float16(
            compute_geometric_means(self._idf, self._bin_indices)
        )
        self._idf = self._bin_idf[self._bin_indices]

    def set_steps(self, bit_cost: float) -> None:
        """Set each bin's step, so that all bins trade bits for error at `bit_cost`."""
        scaled_steps = np.sqrt(STEP_FACTOR * bit_cost / self._bin_curvature)
        self._bin_steps = _round_to_float16(scaled_steps / self._bin_idf)
        steps = self._bin_steps[self._bin_indices] * self._idf
        self._steps = steps.astype(np.float32)[:, None]

    def update_terms(
        self, weighted_errors: Array, importance: Array, bit_cost: float
    ) -> None:
        """Requantize or drop each term, and update `weighted_errors` in place."""
        output_slice = self._centered.block.output_slice
        weighted_errors = weighted_errors[output_slice]
        importance = importance[output_slice]
        features = self._features
        curvature = features.power(2).T @ importance + self._damping
        # Only the term itself changes its own weights, so this stays valid in the loop.
        drift = self._weights - self._original_weights
        damped_weights = self._weights - self._damping * drift / curvature
        term_costs = bit_cost * self._term_bits

        # One product finds the dropped terms that could return. The rest are skipped.
        optimum = damped_weights + (features.T @ weighted_errors) / curvature
        _, gains = self._round_weights(optimum, curvature, self._steps, bit_cost)
        is_candidate = self._support_mask | (gains > term_costs)
        for term in self._term_order[is_candidate[self._term_order]].tolist():
            entries = slice(features.indptr[term], features.indptr[term + 1])
            rows = features.indices[entries]
            values = features.data[entries]
            row_errors = weighted_errors[rows]
            optimum = damped_weights[term] + values @ row_errors / curvature[term]
            weights, gain = self._round_weights(
                optimum, curvature[term], self._steps[term], bit_cost
            )
            self._support_mask[term] = gain > term_costs[term]
            weights *= self._support_mask[term]
            change = weights - self._weights[term]
            if change.any():
                row_errors -= importance[rows] * values[:, None] * change
                weighted_errors[rows] = row_errors
                self._weights[term] = weights

        kept_weights = self._weights[self._support_mask]
        density = (np.count_nonzero(kept_weights) + 1) / (kept_weights.size + 2)
        self._nonzero_bits = max(math.log2((1 - density) / density) + 2, 1.0)

    def _round_weights(
        self, optimum: Array, curvature: Array, steps: Array, bit_cost: float
    ) -> tuple[Array, Array]:
        """Round `optimum` to multiples of `steps`, or to 0 if not worth the bits.

        Also return each term's decrease in the objective, relative to zero weights.
        """
        integers = np.rint(optimum / steps)
        weights = integers * steps
        bits = self._nonzero_bits + 2 * np.log2(np.maximum(abs(integers), 1))
        gains = curvature * weights * (2 * optimum - weights) - bit_cost * bits
        is_nonzero = gains > 0
        return weights * is_nonzero, (gains * is_nonzero).sum(axis=-1)

    def build_weight_block(self) -> WeightBlock:
        """Build the block of the current terms, with floating-point weights."""
        block = self._centered.block
        idf = self._idf[self._support_mask]
        scaled_weights = self._weights[self._support_mask] + self._centered.offset
        return replace(
            block,
            columns=block.columns[self._support_mask],
            idf=idf,
            weights=scaled_weights / idf[:, None],
        )

    def build_quantized_block(self) -> QuantizedBlock:
        """Build the block of the current terms, with integer weights."""
        mask = self._support_mask
        used_bins, bin_indices = np.unique(self._bin_indices[mask], return_inverse=True)
        return self._centered.build_quantized_block(
            term_indices=np.flatnonzero(mask),
            bin_parameters=np.column_stack([self._bin_idf, self._bin_steps])[used_bins],
            bin_indices=bin_indices,
            quantized=np.rint(self._weights[mask] / self._steps[mask]),
        )


def _count_term_bytes(term: object) -> int:
    return len(str(term).encode("utf-8", "surrogatepass"))


def _round_to_float16(values: Array) -> Array:
    """Round the `values` that are in the normal range of float16, to save bytes."""
    limits = np.finfo(np.float16)
    is_in_range = (abs(values) >= limits.smallest_normal) & (abs(values) <= limits.max)
    rounded = values.astype(np.float64)
    rounded[is_in_range] = values[is_in_range].astype(np.float16)
    return rounded
