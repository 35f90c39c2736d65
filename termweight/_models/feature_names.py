"""Compute the names and the positions of the output columns of a fitted model."""

from itertools import pairwise

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import FeatureUnion

from termweight._inference.text.vocabulary import get_vocabulary_terms
from termweight._models.traversal import (
    UNION_TYPES,
    flatten_steps,
    get_children,
    get_named_children,
)
from termweight._utils.arrays import Array


def get_n_features_in(model: BaseEstimator) -> int | None:
    """Return ``n_features_in_`` of the first step of `model`, or None if unknown."""
    steps = flatten_steps(model)
    return getattr(steps[0], "n_features_in_", None) if steps else None


def get_output_names(
    model: BaseEstimator,
    input_names: Array | None = None,
    n_features_out: int | None = None,
) -> Array | None:
    """Return the names of the output columns of `model`, or None if they are unknown.

    Pass the `input_names` and the number of output columns, `n_features_out`, if known.
    """
    steps = flatten_steps(model)
    output_widths = [get_n_features_in(step) for step in steps[1:]] + [n_features_out]
    names = input_names
    for step, output_width in zip(steps, output_widths, strict=False):
        names = getattr(step, "feature_names_in_", names)
        if isinstance(step, UNION_TYPES):
            names = _get_union_output_names(step, names, output_width)
        elif isinstance(step, CountVectorizer) and hasattr(step, "vocabulary_"):
            names = get_vocabulary_terms(step.vocabulary_)
        elif isinstance(step, SelectorMixin) and names is not None:
            names = names[step.get_support()]
        elif not isinstance(getattr(step, "func", None), np.ufunc):
            try:
                names = step.get_feature_names_out(names)
            except AttributeError:  # A HashingVectorizer or a user's function.
                names = None
    return names


def get_output_slices(
    union: FeatureUnion | ColumnTransformer, n_features_out: int | None
) -> list[slice | None]:
    """Return each child's slice of the `n_features_out` output columns of `union`.

    The slice is None if it cannot be determined.
    """
    if isinstance(union, ColumnTransformer):
        return [union.output_indices_[name] for name, _ in get_named_children(union)]
    names_by_child = [
        () if child == "drop" else get_output_names(child)
        for child in get_children(union)
    ]
    widths = np.array(
        [np.nan if names is None else len(names) for names in names_by_child]
    )
    # NaN propagates from a child of unknown width, so accumulate from both ends.
    prefix_sums = np.concatenate([[0], widths.cumsum()])
    suffix_sums = np.concatenate([widths[::-1].cumsum()[::-1], [0]])
    offsets_from_end = (n_features_out or np.nan) - suffix_sums
    offsets = np.where(np.isnan(prefix_sums), offsets_from_end, prefix_sums)
    return [
        None if np.isnan(start + stop) else slice(int(start), int(stop))
        for start, stop in pairwise(offsets)
    ]


def _get_union_output_names(
    union: FeatureUnion | ColumnTransformer,
    input_names: Array | None,
    n_features_out: int | None,
) -> Array | None:
    """Concatenate the output names of the children of `union`.

    If several children have names, each name gets its child's prefix. Unnamed columns
    are called x0, x1 and so on, by index.
    """
    slices = get_output_slices(union, n_features_out)
    if slices[-1] is not None:
        n_features_out = max(columns.stop for columns in slices if columns is not None)
    if n_features_out is None:
        return None
    if isinstance(union, ColumnTransformer):
        input_names = None  # Each child receives only a subset of the columns.

    named_outputs = []
    children = get_named_children(union)
    for (child_name, child), columns in zip(children, slices, strict=True):
        if columns is None or columns.stop <= columns.start:
            continue
        names = get_output_names(child, input_names, columns.stop - columns.start)
        if names is not None:
            named_outputs.append((child_name, columns, names))

    is_verbose = getattr(union, "verbose_feature_names_out", True)
    use_prefix = len(named_outputs) > 1 and is_verbose
    output_names = np.array([f"x{i}" for i in range(n_features_out)], dtype=object)
    for child_name, columns, names in named_outputs:
        n_expected = columns.stop - columns.start
        if len(names) != n_expected:
            message = describe_width_mismatch(child_name, len(names), n_expected)
            raise ValueError(message)
        if use_prefix:
            output_names[columns] = [f"{child_name}__{name}" for name in names]
        else:
            output_names[columns] = names
    return output_names


def describe_width_mismatch(step_name: str, n_actual: int, n_expected: int) -> str:
    """Format the error for a step that outputs `n_actual` columns, not `n_expected`."""
    return (
        f"Step {step_name!r} outputs {n_actual:,} columns, but the model was fitted to "
        f"{n_expected:,}. A parameter such as k has changed since fit. Restore its "
        "value, or refit the model."
    )
