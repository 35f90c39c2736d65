"""Resolve the input columns of a `ColumnTransformer`."""

import numpy as np
from sklearn.compose import ColumnTransformer

from termweight._inference.column_selection import ColumnSelection
from termweight._utils.arrays import Array


def get_column_selection(union: ColumnTransformer, index: int) -> ColumnSelection:
    """Resolve the columns of ``union.transformers_[index]`` to indices and names."""
    _, _, specifier = union.transformers_[index]
    indices = get_column_indices(union, specifier)
    names = None
    if hasattr(union, "feature_names_in_"):
        names = union.feature_names_in_.astype(str)[indices].tolist()
    return ColumnSelection(indices.tolist(), names, union.n_features_in_)


def get_column_indices(union: ColumnTransformer, specifier: object) -> Array:
    """Return the input indices of a column `specifier` in ``union.transformers_``.

    The result has no dimension if `specifier` is a single name or index.
    """
    names = list(getattr(union, "feature_names_in_", []))
    all_indices = np.arange(union.n_features_in_)
    if isinstance(specifier, slice):
        start = specifier.start
        if isinstance(start, str):
            start = names.index(start)
        stop = specifier.stop
        if isinstance(stop, str):
            stop = names.index(stop) + 1  # a slice of names includes its stop
        return all_indices[start : stop : specifier.step]
    keys = np.asarray(specifier)
    if keys.dtype.kind in "biu":
        return all_indices[keys]
    indices = [names.index(key) if isinstance(key, str) else key for key in keys.flat]
    return all_indices[np.array(indices, np.intp).reshape(keys.shape)]
