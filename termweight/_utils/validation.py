"""Inspect and validate input containers: pandas, polars, Arrow and Dask."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from termweight._utils.arrays import Array
from termweight._utils.containers import check_in_memory, decode_arrow_dictionaries


def to_eager_narwhals(values: Any) -> nw.DataFrame | nw.Series | None:
    """Wrap an in-memory data frame or series. Return None for any other container."""
    if isinstance(values, np.ndarray | list | tuple) or sparse.issparse(values):
        return None
    if (
        nw.dependencies.is_pandas_like_dataframe(values)
        and not values.columns.is_unique
    ):
        return None  # narwhals requires unique column names
    wrapped = nw.from_native(
        decode_arrow_dictionaries(values), allow_series=True, pass_through=True
    )
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def to_numpy(values: object) -> Array:
    """Convert `values` to an array in which each null is None, NaN, NaT or NA."""
    # As objects, or numpy would turn a NaN or a number among strings into a string.
    dtype = object if isinstance(values, list | tuple) else None
    return np.asarray(decode_arrow_dictionaries(values), dtype=dtype)


def get_column_names(values: Any) -> tuple | None:
    """Return the column names of a data frame, or None for any other container."""
    if nw.dependencies.is_pandas_like_dataframe(values):  # whose names can repeat
        return tuple(values.columns)
    frame = to_eager_narwhals(values)
    return tuple(frame.columns) if isinstance(frame, nw.DataFrame) else None


def get_index(values: Any) -> Any:
    """Return the index of a pandas object, or None for any other container."""
    is_frame = nw.dependencies.is_pandas_like_dataframe(values)
    is_series = nw.dependencies.is_pandas_like_series(values)
    return values.index if is_frame or is_series else None


def describe_row(values: object, position: int) -> str:
    """Name a row of `values` by its `position` and, in pandas, its index label."""
    index = get_index(values)
    if index is None:
        return f"position {position}"
    label = index[position : position + 1].tolist()[0]
    return f"position {position} (index label {label!r})"


def check_input_types(**inputs: Any) -> None:
    """Raise for `inputs` that conversion to an array would corrupt or compute."""
    for name, values in inputs.items():
        if sparse.issparse(values):
            continue
        check_in_memory(name, values)
        if name == "X" and _contains_text(values):
            raise ValueError(
                "X contains strings, not a documents x terms matrix of numbers. Use "
                "TermWeightVectorizer, which takes raw text, or put CountVectorizer "
                "before this step."
            )
        # Converting a pandas X turns its nulls into NaN, which later checks find.
        is_pandas_y = name == "y" and nw.dependencies.is_pandas_like_series(values)
        if (is_pandas_y and values.hasnans) or (
            name in ("X", "y") and _has_arrow_nulls(values)
        ):
            raise ValueError(
                f"{name} has missing values (null or NaN). Fill them, or drop those "
                "rows."
            )


def _has_arrow_nulls(values: object) -> bool:
    decoded = decode_arrow_dictionaries(values)
    if nw.dependencies.is_pyarrow_table(decoded):
        return any(column.null_count for column in decoded.columns)
    return nw.dependencies.is_pyarrow_chunked_array(decoded) and decoded.null_count > 0


def _contains_text(X: Any) -> bool:
    # Convert no more than a row.
    if isinstance(X, list | tuple) or nw.dependencies.is_pyarrow_table(X):
        X = X[:1]
    head = np.asarray(X.head(1) if hasattr(X, "head") else X).flat[:1]
    return bool(head.size) and isinstance(head[0], str | bytes)
