"""Convert the scores of a linear model to probabilities and labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from termweight._utils.arrays import Array

#: Prevents 0 / 0 in a normalization. It is too small to change any other result.
EPSILON = 1e-300
#: For each logit activation, how far from 0 and 1 it clips probabilities. scikit-learn
#: uses the machine epsilon of their dtype.
LOGIT_EPSILONS = {"logit": 2.0**-52, "logit32": 2.0**-23}
#: The same for each activation that takes the logarithm of probabilities.
LOG_EPSILONS = {"log": LOGIT_EPSILONS["logit"], "log32": LOGIT_EPSILONS["logit32"]}


def _compute_sigmoid(scores: Array) -> Array:
    """Compute ``1 / (1 + exp(-scores))`` without overflow."""
    exponentials = np.exp(-abs(scores))
    return np.where(scores >= 0, 1, exponentials) / (1 + exponentials)


def _compute_softmax(scores: Array) -> Array:
    exponentials = np.exp(scores - scores.max(axis=2, keepdims=True))
    return exponentials / exponentials.sum(axis=2, keepdims=True)


def _compute_clipped_logit(probabilities: Array, epsilon: float) -> Array:
    clipped = probabilities.clip(epsilon, 1 - epsilon)
    return np.log(clipped / (1 - clipped))


def _compute_clipped_log(probabilities: Array, epsilon: float) -> Array:
    return np.log(probabilities.clip(epsilon, 1 - epsilon))


def _normalize_probabilities(probabilities: Array) -> Array:
    """Scale each row to sum to 1. A row of zeros becomes uniform."""
    smoothed = probabilities + EPSILON
    return smoothed / smoothed.sum(axis=2, keepdims=True)


def _normalize_nonzero(probabilities: Array) -> Array:
    """Scale each row to sum to 1, and leave a row of zeros unchanged."""
    totals = probabilities.sum(axis=2, keepdims=True)
    return probabilities / np.where(totals == 0, 1, totals)


#: The names of the activations whose parameters are in `OutputLayer.calibration`.
PARAMETRIC_ACTIVATIONS = ("calibrate", "temperature")
#: The other activations, which are functions of an array of shape (n_documents,
#: n_folds, n_outputs). Compact files store the names of both kinds, so different
#: arithmetic needs a new name.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "double": lambda scores: 2 * scores,
    "sigmoid": _compute_sigmoid,
    "huber": lambda scores: (scores.clip(-1, 1) + 1) / 2,
    "softmax": _compute_softmax,
    "normalize": _normalize_probabilities,
    "normalize_nonzero": _normalize_nonzero,
    "mean": lambda probabilities: probabilities.mean(axis=1, keepdims=True),
    **{
        name: partial(_compute_clipped_logit, epsilon=epsilon)
        for name, epsilon in LOGIT_EPSILONS.items()
    },
    **{
        name: partial(_compute_clipped_log, epsilon=epsilon)
        for name, epsilon in LOG_EPSILONS.items()
    },
}


@dataclass
class OutputLayer:
    """The parameters that map a document's scores to its probabilities and label.

    Scores have the shape (n_documents, n_folds, n_outputs). Only a calibrated model has
    several folds. A binary model has one output, which is positive for the second
    class. Any other model has one output for each class.
    """

    classes: Array
    #: Of shape (n_folds, n_outputs).
    intercept: Array
    #: The names of the activations, in order. Empty if there are no probabilities.
    activations: tuple[str, ...] = ()
    multilabel: bool = False
    #: The slopes and offsets, of shape (2, n_folds, n_outputs). Of the result of that
    #: affine map, "calibrate" takes the sigmoid of the negative (Platt scaling), and
    #: "temperature" the softmax.
    calibration: Array | None = None
    #: The decision value above which a binary or multilabel output is positive.
    threshold: float = 0.0
    #: For each class, the score from which its probability is 1, so that classes tie.
    saturation_limit: Array | None = None
    #: The column names of a multilabel y, if they are known.
    class_names: tuple[str | int, ...] | None = None

    @property
    def is_multiclass(self) -> bool:
        """Whether the label is the argmax of several outputs."""
        return self.intercept.shape[1] > 1 and not self.multilabel

    def get_class_names(self) -> Array:
        """Return `class_names` as an array, or `classes` if there are none."""
        if self.class_names is None:
            return self.classes
        return np.array(self.class_names, dtype=object)

    def expand_to_classes(self, scores: Array) -> Array:
        """Return `scores` with one entry for each class along the last axis."""
        if scores.shape[-1] > 1:
            return scores
        return np.concatenate([-scores, scores], axis=-1)

    def compute_probabilities(self, scores: Array) -> Array:
        """Convert `scores` to probabilities of shape (n_documents, n_outputs)."""
        for name in self.activations:
            scores = self.apply_activation(name, scores)
        return scores[:, 0]

    def compute_class_probabilities(self, scores: Array) -> Array:
        """Convert `scores` to probabilities of shape (n_documents, n_classes)."""
        probabilities = self.compute_probabilities(scores)
        if probabilities.shape[1] > 1:
            return probabilities
        return np.hstack([1 - probabilities, probabilities])

    def apply_activation(self, name: str, values: Array) -> Array:
        """Apply the activation `name` to `values`, which have the shape of scores."""
        if name in ACTIVATIONS:
            return ACTIVATIONS[name](values)
        if self.calibration is None:
            return values
        slopes, offsets = self.calibration
        if name == "temperature":
            return _compute_softmax(slopes * values + offsets)
        return _compute_sigmoid(-(slopes * values + offsets))

    def compute_decision_values(self, scores: Array) -> Array:
        """Return the values that determine labels, of shape (n_documents, n_outputs).

        They are the probabilities of a calibrated model, and otherwise the `scores`.
        """
        if self.calibration is not None:
            return self.compute_probabilities(scores)
        if self.saturation_limit is None:
            return scores[:, 0]
        return np.minimum(scores[:, 0], self.saturation_limit)

    def predict_labels(self, scores: Array) -> Array:
        """Convert `scores` to class labels, or to an indicator matrix if multilabel."""
        decision_values = self.compute_decision_values(scores)
        if self.is_multiclass:
            return self.classes.take(decision_values.argmax(1))
        indicators = (decision_values > self.threshold).astype(np.int64)
        return indicators if self.multilabel else self.classes.take(indicators[:, 0])
