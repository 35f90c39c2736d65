"""Weight the error of each score by how likely it is to change a predicted label."""

import numpy as np

from termweight._inference.output_layer import OutputLayer
from termweight._utils.arrays import Array

#: The importance of a score that is far from its boundary. It keeps all scores, and so
#: the probabilities, near their original values.
MIN_IMPORTANCE = 0.02


class ScoreImportance:
    """The decision boundary of each of the original `scores`, and the typical margin.

    With scores of (1, -0.8, -3) in three classes, the boundary is 0.1. At a typical
    margin of 0.9, the importances are `MIN_IMPORTANCE` plus (1, 0.37, 0.03).
    """

    def __init__(self, scores: Array, output_layer: OutputLayer) -> None:
        self._is_binary = scores.shape[2] == 1
        self._boundaries = _find_boundaries(scores, output_layer)
        margins = abs((scores - self._boundaries).max(axis=2))
        self._typical_margin = margins.mean() or 1.0

    def compute_importance(self, scores: Array) -> Array:
        """Compute the float32 importance of `scores`, with one row for each text."""
        distances = self._boundaries - scores
        distances = abs(distances) if self._is_binary else distances.clip(min=0)
        importance = MIN_IMPORTANCE + np.exp(-distances / self._typical_margin)
        return importance.reshape(len(scores), -1).astype(np.float32)


def _find_boundaries(scores: Array, output_layer: OutputLayer) -> Array:
    """Find the value at which each score changes a label. It broadcasts to `scores`."""
    if output_layer.is_multiclass:
        top_two = np.partition(scores, -2, axis=2)[..., -2:]
        return top_two.mean(axis=2, keepdims=True)
    # A threshold may apply to calibrated probabilities, so it is not inverted. The
    # boundary is between the highest negative and the lowest positive score.
    is_negative = output_layer.compute_decision_values(scores) <= output_layer.threshold
    n_negatives = is_negative.sum(axis=0)
    ranks = np.array([n_negatives - 1, n_negatives]).clip(0, len(scores) - 1)
    neighbors = np.take_along_axis(np.sort(scores, axis=0), ranks[:, None], axis=0)
    return neighbors.mean(axis=0)
