"""The term frequency transforms of tf-idf weighting."""

from collections.abc import Callable

import numpy as np

from termweight._utils.arrays import Array

#: An array, since numpy takes a microsecond to convert a scalar.
_ONE = np.array(1.0)


def _compute_sublinear_tf(values: Array) -> Array:
    return np.log(values) + _ONE


def _binarize_values(values: Array) -> Array:
    return (values > 0).astype(np.float64)


#: Functions of positive float64 values, by the names that compact files store.
TF_TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "log": _compute_sublinear_tf,
    "raw": np.asarray,
    "binary": _binarize_values,
}
