"""Check that example texts resemble the documents on which a model was fitted.

Error feedback spends the bytes on what the texts contain. If they lack some classes, or
are on another subject, the result is worse than without them. The only evidence of the
training documents is in the model: its weights, and its idf if it has one.
"""

import numpy as np
from scipy.stats import rankdata

from termweight._inference.linear_model import LinearModel
from termweight._inference.output_layer import EPSILON
from termweight._models.quantization import CenteredBlock, predict_labels
from termweight._models.text_sample import MIN_TEXTS, CountsBySource, get_n_texts
from termweight._utils.arrays import Array

#: A class is underrepresented below this fraction of its expected number of texts.
MIN_CLASS_RATIO = 0.1
#: The limit on the total expected share of the underrepresented classes.
MAX_MISSING_CLASS_SHARE = 0.1
#: The limit on the fraction of the expected term occurrences that the texts lack.
MAX_MISSING_TERM_SHARE = 0.15
#: Without an idf, the least rank correlation of a term's frequency and weight norm.
#: Texts on another subject reached 0.42, through function words.
MIN_FREQUENCY_CORRELATION = 0.5


def find_coverage_defect(
    model: LinearModel, blocks: list[CenteredBlock], counts_by_source: CountsBySource
) -> str | None:
    """Describe why the counted texts do not represent `model`, or return None."""
    n_texts = get_n_texts(counts_by_source)
    if n_texts < MIN_TEXTS:
        return f"only {n_texts} of them are distinct, and {MIN_TEXTS} are required"
    term_defect = _find_term_defect(blocks, counts_by_source)
    if term_defect:
        return term_defect
    missing_share = _estimate_missing_class_share(model, blocks, counts_by_source)
    if missing_share > MAX_MISSING_CLASS_SHARE:
        return "the model predicts some of its classes for few or none of them"
    return None


def _find_term_defect(
    blocks: list[CenteredBlock], counts_by_source: CountsBySource
) -> str | None:
    """Compare the terms' document counts with their idf, or else with their weights."""
    observed = np.concatenate(
        [centered.count_documents(counts_by_source) for centered in blocks]
    )
    power = np.concatenate([(centered.residual**2).sum(axis=1) for centered in blocks])
    if not all(centered.has_frequency for centered in blocks):
        # Regularization and smoothing keep the weights of rare terms small.
        if _compute_rank_correlation(observed, power) >= MIN_FREQUENCY_CORRELATION:
            return None
        return (
            "the model has no idf, and its weights do not confirm that their term "
            "frequencies are those of the training documents"
        )
    frequency = np.concatenate([centered.block.frequency for centered in blocks])
    expected = frequency * get_n_texts(counts_by_source)
    # One standard deviation of a Poisson count is sampling noise.
    deficit = np.maximum(expected - np.sqrt(expected) - observed, 0)
    if power @ deficit <= MAX_MISSING_TERM_SHARE * (power @ expected):
        return None
    return "their term frequencies differ from those of the training documents"


def _compute_rank_correlation(first: Array, second: Array) -> float:
    """Compute Spearman's correlation, or 0 if either array is constant."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0.0
    return float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])


def _estimate_missing_class_share(
    model: LinearModel, blocks: list[CenteredBlock], counts_by_source: CountsBySource
) -> float:
    """Sum the expected shares of the classes that too few of the texts have.

    A class's share is taken to be proportional to its squared positive weights, each
    times the frequency of its term.
    """
    output_layer = model.output_layer
    n_folds, n_outputs = output_layer.intercept.shape
    if n_outputs == 1:
        shares = np.array([0.5, 0.5])
    else:
        power = np.zeros(n_folds * n_outputs)
        for block, residual, _, _ in blocks:
            power[block.output_slice] += block.frequency @ residual.clip(min=0) ** 2
        shares = power.reshape(n_folds, n_outputs).sum(axis=0) / (power.sum() + EPSILON)
    labels = predict_labels(model, counts_by_source)
    is_indicator = output_layer.multilabel and n_outputs > 1
    class_counts = (labels if is_indicator else labels == output_layer.classes).sum(0)
    return float(shares @ (class_counts < MIN_CLASS_RATIO * shares * len(labels)))
