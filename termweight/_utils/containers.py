"""Recognize Dask, polars, Arrow and masked containers, without importing them."""

import sys
from typing import Any

import numpy as np


def is_dask(values: object) -> bool:
    """Return whether `values` is a Dask collection."""
    return type(values).__module__.startswith("dask")


def check_in_memory(name: str, values: object) -> None:
    """Raise if the argument `name` is a lazy collection, or has masked values."""
    if is_dask(values):
        raise ValueError(
            f"{name} is a Dask collection, but strategy='coverage', a generic "
            "score_func(X, y), TermWeightSelectorCV, partial_fit, weighting and an X "
            "in memory take no Dask input. Call .compute() on it, or on a sample of "
            "it. To stay on the cluster, call fit with round robin and a termweight "
            "metric."
        )
    if type(values).__module__.startswith("polars.lazyframe"):
        raise ValueError(f"{name} is a polars LazyFrame. Call .collect() on it.")
    # numpy imports numpy.ma on first use, which only a subclass of ndarray justifies.
    is_subclass = isinstance(values, np.ndarray) and type(values) is not np.ndarray
    if is_subclass and np.ma.is_masked(values):
        raise ValueError(f"{name} has missing (masked) values. Fill or drop them.")


def decode_arrow_dictionaries(values: Any) -> Any:
    """Cast dictionary-encoded Arrow columns, whose nulls numpy would read as values.

    Return Arrow data as a Table or a ChunkedArray, and any other container unchanged.
    """
    pyarrow = sys.modules.get("pyarrow")
    if pyarrow is None:
        return values
    if isinstance(values, pyarrow.Table | pyarrow.RecordBatch):
        columns = list(map(decode_arrow_dictionaries, values.columns))
        return pyarrow.table(columns, names=values.column_names)
    if isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    is_column = isinstance(values, pyarrow.ChunkedArray)
    if is_column and pyarrow.types.is_dictionary(values.type):
        return values.cast(values.type.value_type)
    return values
