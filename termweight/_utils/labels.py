"""Convert and look up class labels of any dtype."""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np

from termweight._utils.arrays import Array

_MAX_LISTED_CLASSES = 20


def to_label_list(labels: Array) -> list:
    """Convert `labels` to scalars. ``tolist`` would turn some dates into integers."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def get_label_key(label: object) -> object:
    """Return a key that is equal for a label's Python, numpy and pandas types."""
    if isinstance(label, date | timedelta) and not getattr(label, "tzinfo", None):
        if hasattr(label, "to_numpy"):  # pandas, which has nanoseconds
            label = label.to_numpy()
        elif isinstance(label, date):
            label = np.datetime64(label)
        else:
            label = np.timedelta64(label)
    if isinstance(label, np.datetime64 | np.timedelta64):
        return label.dtype.kind, label  # never equal to an integer
    return label.item() if isinstance(label, np.generic) else label


def find_label(classes: Sequence[object], label: object, parameter_name: str) -> int:
    """Return the index of `label` in `classes`, or raise ValueError."""
    class_keys = list(map(get_label_key, classes))
    key = get_label_key(label)
    if np.asarray(label, dtype=object).ndim or key not in class_keys:
        formatted_classes = ", ".join(map(repr, classes[:_MAX_LISTED_CLASSES]))
        if len(classes) > _MAX_LISTED_CLASSES:
            formatted_classes += " and so on"
        raise ValueError(
            f"{parameter_name}={label!r} is not a class of y. Use one of "
            f"{formatted_classes}."
        )
    return class_keys.index(key)


def is_missing_value(value: object) -> bool:
    """Test whether `value` is None, NaN, NaT or ``pandas.NA``."""
    # NaN and NaT differ from themselves. NA == NA is NA, which has no truth value.
    return value is None or str(value == value) != "True"
