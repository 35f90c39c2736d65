"""Select the terms with the highest scores. Every strategy ends with this step."""

from typing import NamedTuple

import numpy as np

from termweight._count.validation import LabeledMatrix
from termweight._score.evaluator import MetricEvaluator
from termweight._utils.arrays import Array


class ScoredTerms(NamedTuple):
    """The input of a selection strategy."""

    evaluator: MetricEvaluator
    #: One score per term.
    scores: Array
    #: The terms that satisfy ``min_df``, or None for all terms.
    min_df_mask: Array | None
    #: The matrix that was counted. Set if the strategy requires it.
    matrix: LabeledMatrix | None = None


def select_top_k(
    terms: ScoredTerms, n_to_select: int, preselected: Array | None = None
) -> Array:
    """Return the indices of the first `n_to_select` terms.

    The order is: the `preselected` terms, the other terms by descending score, and the
    terms that occur in no document by descending index.
    """
    selected = np.empty(0, np.intp) if preselected is None else preselected
    if len(selected) >= n_to_select:
        return selected[:n_to_select]
    is_seen = terms.evaluator.table.df > 0
    if terms.min_df_mask is None:
        is_available = np.ones_like(is_seen)
    else:
        is_available = terms.min_df_mask.copy()
    is_available[selected] = False

    n_missing = n_to_select - len(selected)
    top_terms = argsort_top_k(terms.scores, n_missing, mask=is_available & is_seen)
    selected = np.concatenate([selected, top_terms])
    n_missing = n_to_select - len(selected)
    if not n_missing:
        return selected
    unseen_terms = np.flatnonzero(is_available & ~is_seen)[::-1]
    return np.concatenate([selected, unseen_terms[:n_missing]])


def argsort_top_k(scores: Array, k: int, mask: Array | None = None) -> Array:
    """Return the indices of the `k` highest `scores` within `mask`, highest first.

    The higher index wins a tie.
    """
    indices = np.arange(len(scores)) if mask is None else np.flatnonzero(mask)
    if 0 < k < len(indices):
        kth_score = -np.partition(-scores.take(indices), k - 1)[k - 1]
        indices = indices[scores.take(indices) >= kth_score]
    descending_order = scores.take(indices).argsort(kind="stable")[::-1]
    return indices[descending_order[:k]]
