"""Encode class labels as indices, without a dtype cast that could merge two labels."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from termweight._utils.arrays import Array, find_unique
from termweight._utils.labels import get_label_key, is_missing_value, to_label_list
from termweight._utils.parameters import is_integer

#: Strings of more bytes than this are encoded by hashing, because they sort slowly.
MAX_SORTED_ITEMSIZE = 48
#: The base of the polynomial hash of a string's code points: the 32-bit FNV prime.
HASH_BASE = 16_777_619


class InvalidTargetError(ValueError):
    """Raised if y is not a classification target, so that no term can be scored."""


def encode_labels(
    y: Array, describe_position: Callable[[int], str] = "position {}".format
) -> tuple[Array, Array]:
    """Return the sorted classes of the vector `y`, and the class index of each label.

    `describe_position` formats a position in `y` for an error message.
    """
    is_wide = y.itemsize > MAX_SORTED_ITEMSIZE
    if is_wide and y.dtype.kind == "U" and (encoded := _encode_unicode_labels(y)):
        return encoded
    if y.dtype.kind in "OT" or is_wide:
        classes, class_index = _encode_by_hashing(y, describe_position)
    else:
        classes = np.unique(y)
        class_index = classes.searchsorted(y)
    if classes.dtype.kind in "fcmM" and np.isnan(classes).any():
        _raise_missing_label(y, describe_position)
    if classes.dtype.kind in "fc" and (
        (classes != np.rint(classes)).any() or np.isinf(classes).any()
    ):
        raise InvalidTargetError(
            "Unknown label type: y is continuous, but these metrics require classes. "
            "Discretize y, or use score_func=sklearn.feature_selection.f_regression."
        )
    return classes, class_index


def _encode_unicode_labels(y: Array) -> tuple[Array, Array] | None:
    """Encode the fixed-width strings `y`, or return None if two hashes collide.

    Hashing the code points in numpy avoids creating a Python string for each label.
    """
    code_points = np.ascontiguousarray(y).view(np.uint32).reshape(-1, y.itemsize // 4)
    powers = np.full(code_points.shape[1], HASH_BASE, np.uint32).cumprod(
        dtype=np.uint32
    )
    indices, inverse = find_unique(np.einsum("ij,j->i", code_points, powers))
    if not np.array_equal(code_points.take(indices.take(inverse), axis=0), code_points):
        return None
    # The conversion through a list narrows the dtype to the longest label.
    unique_labels = np.array(y.take(indices).tolist())
    classes = np.sort(unique_labels)
    return classes, classes.searchsorted(unique_labels).take(inverse)


def _encode_by_hashing(
    y: Array, describe_position: Callable[[int], str]
) -> tuple[Array, Array]:
    """Encode `y` as `encode_labels` does, but sort only the unique labels."""
    labels = y.tolist()
    try:
        unique_labels = set(labels)
    except TypeError:  # Lists and sets are not hashable.
        has_collections = True
    else:
        has_collections = any(
            isinstance(label, tuple | frozenset) for label in unique_labels
        )
    if has_collections:
        raise ValueError(
            "y contains collections of labels. Encode them with MultiLabelBinarizer."
        )
    if any(map(is_missing_value, unique_labels)):
        _raise_missing_label(y, describe_position)
    try:
        classes = sorted(unique_labels)
    except TypeError:
        type_names = sorted({type(label).__name__ for label in unique_labels})
        raise ValueError(
            f"y mixes labels that cannot be sorted ({' and '.join(type_names)}). "
            "Convert them all to strings or all to integers."
        ) from None
    index_by_label = {label: index for index, label in enumerate(classes)}
    class_index = np.fromiter(
        map(index_by_label.__getitem__, labels), dtype=np.intp, count=len(labels)
    )
    return to_label_array(classes), class_index


def _raise_missing_label(y: Array, describe_position: Callable[[int], str]) -> NoReturn:
    position = next(index for index, label in enumerate(y) if is_missing_value(label))
    raise ValueError(
        "y has a missing label (None, NaN or NA), first at "
        f"{describe_position(position)}. Drop those rows, or label them."
    )


def to_label_array(labels: list) -> Array:
    """Convert `labels` to a native dtype if that preserves them, else to objects."""
    native_array = np.array(labels)
    if native_array.dtype.kind == "f" and labels and all(map(is_integer, labels)):
        # numpy promotes a mix of int64 and uint64 to float64.
        integers = list(map(int, labels))
        if max(integers) <= np.iinfo(np.int64).max:
            return np.array(integers, np.int64)
        return np.array(integers, np.uint64 if min(integers) >= 0 else object)
    expected_keys = list(map(get_label_key, labels))
    native_keys = list(map(get_label_key, to_label_list(native_array)))
    if native_keys == expected_keys:
        return native_array
    return np.array(labels, dtype=object)


def find_class_indices(classes: Array, labels: Array) -> Array:
    """Return the index of each of the `labels` in the sorted array `classes`."""
    if classes.dtype.kind != labels.dtype.kind:
        # Promotion to a common numeric dtype could merge two large integers.
        classes = classes.astype(object)
        labels = labels.astype(object)
    return classes.searchsorted(labels)
