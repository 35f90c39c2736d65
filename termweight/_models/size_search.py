"""Find the most accurate quantization whose serialized model fits a size limit."""

import math
import warnings
from typing import NamedTuple

from termweight._inference.file_format import SerializedModel, serialize_model
from termweight._inference.linear_model import LinearModel
from termweight._inference.quantized_model import QuantizedModel
from termweight._models.error_feedback import FeedbackQuantizer
from termweight._models.quantization import (
    MAX_CHANGE_RATE,
    WeightQuantizer,
    measure_change_rate,
    predict_labels,
)
from termweight._models.text_coverage import find_coverage_defect
from termweight._models.text_sample import CountsBySource

#: The upper bound of the search, as a multiple of the base step.
MAX_STEP_RATIO = 1e6
#: The number of times that the search interval is halved, on a logarithmic scale.
N_BISECTION_STEPS = 12
#: The number of sweeps of error feedback that may change the steps, the number after
#: which a full model is final, and the limit if there is none by then.
N_STEP_SWEEPS = 12
N_SWEEPS = 18
MAX_SWEEPS = 30
#: The first bit cost, relative to the saliency of the last weight that could fit. It is
#: low, so that terms are dropped gradually and the others can absorb their weights.
INITIAL_COST_RATIO = 0.01
#: The sweeps aim at this fraction of ``max_bytes``, so that most of the last ones fit.
TARGET_SIZE_RATIO = 0.995
#: A model is full from this fraction of ``max_bytes``. A later one is more converged.
FULL_SIZE_RATIO = 0.97
#: Error feedback must change fewer labels than this, relative to plain rounding. It is
#: below 1, since the comparison is on the texts to which the weights were fitted.
MAX_CHANGE_RATIO = 0.9


class _Candidate(NamedTuple):
    """A quantized model as a file, and as a model over the original sources."""

    serialized: SerializedModel
    simulated: LinearModel


def quantize_to_size(
    model: LinearModel, max_bytes: int | None, text_counts: CountsBySource | None
) -> SerializedModel:
    """Quantize and serialize `model`, with the default step if that fits `max_bytes`.

    Otherwise use a larger step, or error feedback on `text_counts` if that is better.
    """
    quantizer = WeightQuantizer(model)
    defect = None
    if text_counts is not None:
        defect = find_coverage_defect(model, quantizer.centered_blocks, text_counts)
    if defect:
        warnings.warn(
            f"compact_pipeline ignores texts, because {defect}. Pass a random sample "
            "of documents like the training texts, or texts=None.",
            stacklevel=3,
        )
        text_counts = None
    default_multiplier = quantizer.find_default_multiplier(text_counts)
    default = serialize_model(quantizer.quantize_model(default_multiplier))
    if max_bytes is None or len(default.data) <= max_bytes:
        return default
    rounded = _bisect_step(quantizer, max_bytes, default_multiplier, len(default.data))
    if text_counts is None:
        return rounded.serialized
    labels = predict_labels(model, text_counts)
    change_rate = measure_change_rate(rounded.simulated, text_counts, labels)
    if change_rate <= MAX_CHANGE_RATE:
        return rounded.serialized
    refitted = _search_bit_cost(FeedbackQuantizer(quantizer, text_counts), max_bytes)
    if refitted is None:
        return rounded.serialized
    refitted_rate = measure_change_rate(refitted.simulated, text_counts, labels)
    is_better = refitted_rate < MAX_CHANGE_RATIO * change_rate
    return (refitted if is_better else rounded).serialized


def _bisect_step(
    quantizer: WeightQuantizer, max_bytes: int, lower_bound: float, min_bytes: int
) -> _Candidate:
    """Bisect for the smallest step that fits `max_bytes` and leaves at least one term.

    The step multiplier `lower_bound` is known to give a size of `min_bytes`.
    """
    upper_bound = quantizer.base_multiplier * MAX_STEP_RATIO
    best = None
    for _ in range(N_BISECTION_STEPS):
        step_multiplier = math.sqrt(lower_bound * upper_bound)
        quantized = quantizer.quantize_model(step_multiplier)
        if not _has_terms(quantized):
            upper_bound = step_multiplier
            continue
        candidate = serialize_model(quantized)
        min_bytes = min(min_bytes, len(candidate.data))
        if len(candidate.data) > max_bytes:
            lower_bound = step_multiplier
        else:
            upper_bound = step_multiplier
            best = candidate
            best_multiplier = step_multiplier
    if best is None:
        raise ValueError(
            f"max_bytes={max_bytes} is below the minimum serialized size of this "
            f"model, {min_bytes} bytes, at which it has almost no terms. Set "
            f"max_bytes >= {min_bytes}."
        )
    return _Candidate(best, quantizer.simulate_quantization(best_multiplier))


def _search_bit_cost(quantizer: FeedbackQuantizer, max_bytes: int) -> _Candidate | None:
    """Adjust the bit cost after each sweep. Return the last full or largest model."""
    # A nonzero weight takes about two bytes, with its share of the term.
    bit_cost = INITIAL_COST_RATIO * quantizer.find_saliency(rank=int(max_bytes) // 2)
    full_bytes = FULL_SIZE_RATIO * max_bytes
    best = None
    best_bytes = 0
    for sweep_index in range(MAX_SWEEPS):
        if sweep_index >= N_SWEEPS and best_bytes >= full_bytes:
            break
        if sweep_index < N_STEP_SWEEPS:
            quantizer.set_steps(bit_cost)
        quantized = quantizer.run_sweep(bit_cost)
        candidate = serialize_model(quantized)
        n_bytes = len(candidate.data)
        if min(best_bytes, full_bytes) <= n_bytes <= max_bytes and _has_terms(
            quantized
        ):
            best_bytes = n_bytes
            best = _Candidate(candidate, quantizer.build_linear_model())
        # The size falls about as the square root of the bit cost. Once the steps are
        # fixed it falls more slowly, so the corrections grow.
        size_ratio = n_bytes / (TARGET_SIZE_RATIO * max_bytes)
        exponent = 2 + max(0, sweep_index - N_STEP_SWEEPS)
        bit_cost *= min(max(size_ratio**exponent, 0.5), 2)
    return best


def _has_terms(model: QuantizedModel) -> bool:
    return any(source.terms for source in model.sources)
