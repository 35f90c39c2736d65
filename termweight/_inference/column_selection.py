"""Select the input columns of a feature source from a table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class ColumnSelection(NamedTuple):
    """The columns that a `ColumnTransformer` passes to one of its transformers."""

    #: One index, which selects a vector, or a list, which selects a table.
    indices: int | list[int]
    #: Their names, if the model was fitted on a data frame that has names.
    names: str | list[str] | None
    #: The number of columns in the training table.
    n_input_columns: int

    def to_single_column(self) -> ColumnSelection:
        """Return the selection, as a vector, of the one column that this selects."""
        index = np.ravel(self.indices).item()
        name = None if self.names is None else np.ravel(self.names).item()
        return ColumnSelection(index, name, self.n_input_columns)

    def select_columns(self, X: Any) -> object:
        """Select by name if both the model and `X` have names, and else by index.

        `X` is a data frame, a 2-D array or a list of rows. For a single column, it may
        also be a dict of lists.
        """
        is_dataframe = hasattr(X, "columns")
        if isinstance(X, Mapping) or (is_dataframe and isinstance(self.names, str)):
            return self._look_up_column(X)
        if not is_dataframe:
            table = X if hasattr(X, "shape") else np.array(X, dtype=object)
            self._check_shape(table.shape)
            return table[:, self.indices]

        import narwhals.stable.v2 as nw  # prediction by column name does not need it

        dataframe = nw.from_native(X, eager_only=True)
        if self.names is None:
            self._check_shape(dataframe.shape)
            return dataframe[:, self.indices].to_native()
        missing_names = set(self.names) - set(dataframe.columns)
        if missing_names:
            raise ValueError(_describe_missing_columns(sorted(missing_names)))
        return dataframe[:, self.names].to_native()

    def _look_up_column(self, X: Any) -> object:
        column = self.to_single_column()
        key = column.indices if column.names is None else column.names
        try:
            return X[key]
        except Exception as error:  # each library has its own type of KeyError
            raise ValueError(_describe_missing_columns([key])) from error

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 2:
            raise ValueError(
                f"The model reads the columns of a table, but X has shape {shape}. "
                "Pass a data frame, or a dict with a list of documents for each column."
            )
        if shape[1] != self.n_input_columns:
            raise ValueError(
                f"The table has {shape[1]} columns, but the model was fitted on "
                f"{self.n_input_columns}. Pass the same columns in the same order."
            )


def _describe_missing_columns(keys: list) -> str:
    return (
        f"The table is missing the columns {keys}, which the model reads. Pass the "
        "columns that it was fitted on."
    )
