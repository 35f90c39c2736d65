"""Compute accuracy as scikit-learn's `accuracy_score` does, with numpy alone."""

from typing import Any

import numpy as np

from termweight._utils.arrays import Array
from termweight._utils.containers import decode_arrow_dictionaries
from termweight._utils.labels import is_missing_value
from termweight._utils.types import ArrayLike


def compute_accuracy(
    y: Any, predicted: Array, sample_weight: ArrayLike | None
) -> float:
    """Return the weighted fraction of the rows in which `predicted` equals `y`."""
    expected = y.toarray() if hasattr(y, "toarray") else decode_arrow_dictionaries(y)
    # As objects, or numpy would turn a NaN or a number among strings into a string.
    expected = np.asarray(expected, object if isinstance(y, list | tuple) else None)
    if predicted.ndim == 1 and expected.shape[1:] == (1,):
        expected = expected[:, 0]
    if expected.shape != predicted.shape or not len(predicted):
        raise ValueError(
            f"y has shape {expected.shape}, but the predictions have shape "
            f"{predicted.shape}. Pass at least one document, and a label for each, or "
            "a row of 0 and 1 if the model is multilabel."
        )
    _check_label_types(expected, predicted)
    is_correct = (expected == predicted).reshape(len(predicted), -1).all(axis=1)
    if sample_weight is None:
        return float(is_correct.mean())
    weights = np.asarray(sample_weight, np.float64)
    total_weight = weights.sum()
    if weights.shape != is_correct.shape or not 0 < abs(total_weight) < np.inf:
        raise ValueError(
            f"sample_weight must have shape {is_correct.shape} and a finite, nonzero "
            f"sum, got shape {weights.shape} and sum {total_weight:g}."
        )
    return float(weights @ is_correct / total_weight)


def _check_label_types(expected: Array, predicted: Array) -> None:
    """Raise ValueError for a label that could never equal a prediction."""
    has_string_classes = isinstance(predicted.flat[0], str)
    for label in set(expected.ravel().tolist()):
        if is_missing_value(label):
            raise ValueError("y has a missing label. Drop those rows, or label them.")
        if isinstance(label, float) and not label.is_integer():
            raise ValueError(f"y is continuous, with the value {label}. Pass labels.")
        if isinstance(label, str) != has_string_classes:
            raise ValueError(
                f"y has the label {label!r}, but the model's classes are like "
                f"{predicted.item(0)!r}. Convert y to the type of classes_."
            )
