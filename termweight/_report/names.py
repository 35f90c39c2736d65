"""Resolve the ``feature_names`` and ``class_names`` parameters, in any container."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np

from termweight._utils.arrays import Array
from termweight._utils.containers import decode_arrow_dictionaries
from termweight._utils.labels import get_label_key
from termweight._utils.parameters import is_integer
from termweight._utils.types import ArrayLike, Label

#: Unvalidated names: in order, or by column index or label.
type NamesLike = ArrayLike | Sequence[Hashable] | Mapping | None

#: The number of leading index labels of a Series that are searched for a known key.
MAX_INDEX_LABELS_CHECKED = 1000


def resolve_term_names(
    feature_names: NamesLike, n_terms: int, term_indices: Array
) -> list[str]:
    """Return the names of `term_indices`, with x0, x1, ... as the defaults."""
    names = _validate_names(feature_names, range(n_terms), "feature_names")
    if not isinstance(names, Mapping):
        return list(map(str, names.take(term_indices).tolist()))
    if not all(map(is_integer, names)):
        raise ValueError(
            "feature_names must map column indices to names. In place of a "
            "vocabulary_, pass the vectorizer's get_feature_names_out()."
        )
    return [str(names[i]) if i in names else f"x{i}" for i in term_indices.tolist()]


def resolve_class_names(
    class_names: NamesLike, classes: Sequence[Label], default_names: Sequence[Label]
) -> list[Label]:
    """Return the name of each of `classes`.

    If `class_names` is a mapping, its keys may be labels or `default_names`.
    """
    names = _validate_names(class_names, classes, "class_names", aliases=default_names)
    if not isinstance(names, Mapping):
        return names.tolist()
    name_by_key = {get_label_key(label): name for label, name in names.items()}
    resolved_names = []
    for label, default_name in zip(classes, default_names, strict=True):
        fallback_name = name_by_key.get(get_label_key(default_name), default_name)
        resolved_names.append(name_by_key.get(get_label_key(label), fallback_name))
    return resolved_names


def _validate_names(
    names: Any,
    keys: Sequence[Hashable],
    parameter_name: str,
    aliases: Sequence[Hashable] = (),
) -> Mapping | Array:
    """Convert `names` to a mapping, or to an array with one name for each of `keys`.

    A pandas Series is a mapping from `keys` or `aliases`, unless its index is
    ``range(len(keys))``.
    """
    if names is None:
        return {}
    if isinstance(names, Mapping):
        return names or {}
    if nw.dependencies.is_pandas_like_series(names) and not np.array_equal(
        names.index, np.arange(len(keys))
    ):
        known_keys = set(map(get_label_key, chain(keys, aliases)))
        index_labels = names.index[:MAX_INDEX_LABELS_CHECKED].tolist()
        if known_keys.isdisjoint(map(get_label_key, index_labels)):
            raise ValueError(
                f"{parameter_name} is a Series whose index matches no column index or "
                "class label. To use its values in order, pass it as a list."
            )
        return names.to_dict()
    if hasattr(names, "__array__"):
        name_array = np.asarray(decode_arrow_dictionaries(names), dtype=object)
    elif isinstance(names, Sequence) and not isinstance(names, str):
        name_array = np.fromiter(names, object)
    else:
        raise ValueError(
            f"{parameter_name} must be a list or array in column or class order, got "
            f"a {type(names).__name__} object. The keys of a vocabulary_ are not in "
            "column order: pass the vectorizer's get_feature_names_out()."
        )
    if name_array.shape != (len(keys),):
        raise ValueError(
            f"{parameter_name} has {name_array.size} names, but needs {len(keys)}: one "
            "for each column or class seen in fit, whether or not it was selected."
        )
    return name_array
