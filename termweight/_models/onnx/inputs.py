"""The inputs of an exported model, and the batches of documents that verify it."""

from collections.abc import Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

from termweight._inference.linear_model import FeatureSource
from termweight._inference.text.normalization import is_nfc_function, normalize_nfc
from termweight._inference.text.reader import DocumentReader
from termweight._models.onnx.graph import make_value_info
from termweight._models.pruning.sklearn_equivalents import is_column_extractor
from termweight._models.traversal import get_first_steps, get_leaf_estimators
from termweight._utils.arrays import Array
from termweight._utils.sparse import to_dense

if TYPE_CHECKING:
    from onnx import ValueInfoProto

#: The name of the input of a model that takes texts, and not a table.
TEXT_INPUT_NAME = "text"
#: The number of documents that are verified at a time. Their features may be dense.
_BATCH_SIZE = 256
_UNNAMED_COLUMNS_MESSAGE = "to_onnx needs the ColumnTransformer's columns by name."


class InputSpec(NamedTuple):
    """The inputs of a graph: one vector of texts, or one (n, 1) tensor per column."""

    #: Empty if the model takes texts.
    column_names: list[str]
    #: The inputs that the model normalizes to NFC, which the graph cannot do.
    normalized_names: frozenset[str]

    @property
    def names(self) -> list[str]:
        """The names of the graph's inputs."""
        return self.column_names or [TEXT_INPUT_NAME]

    def split_batches(self, X: Any) -> list[Any]:
        """Normalize the model input `X` as the graph's caller must, and split it."""
        if not self.column_names:
            texts = self._read_texts(X, TEXT_INPUT_NAME)
            return [texts[rows] for rows in _slice_batches(len(texts))]
        if isinstance(X, Mapping):
            columns = {name: self._read_texts(X[name], name) for name in self.names}
            return [
                {name: column[rows] for name, column in columns.items()}
                for rows in _slice_batches(len(columns[self.names[0]]))
            ]
        dataframe = nw.from_native(X, eager_only=True)
        for name in self.normalized_names:
            texts = self._read_texts(X[name], name)
            backend = dataframe.implementation
            column = nw.new_series(name, texts.tolist(), backend=backend)
            dataframe = dataframe.with_columns(column)
        return [dataframe[rows].to_native() for rows in _slice_batches(len(dataframe))]

    def _read_texts(self, documents: Any, name: str) -> Array:
        batches = DocumentReader(vars(CountVectorizer())).iter_batches(documents)
        texts = list(chain.from_iterable(batches))
        if name in self.normalized_names:
            texts = list(map(normalize_nfc, texts))
        return np.array(texts, object)

    def declare_inputs(self, X: object) -> list[ValueInfoProto]:
        """Declare the graph's inputs for batches like `X`."""
        arrays = to_onnx_inputs(X, self.column_names)
        return list(map(declare_batch_tensor, self.names, arrays, strict=True))


def _slice_batches(n_rows: int) -> list[slice]:
    return [slice(i, i + _BATCH_SIZE) for i in range(0, n_rows, _BATCH_SIZE)]


def declare_batch_tensor(name: str, example: Array) -> ValueInfoProto:
    """Declare a tensor like `example`, with any number of rows."""
    return make_value_info(name, example.dtype, ["n_documents", *example.shape[1:]])


def to_onnx_inputs(X: Any, column_names: list[str]) -> list[Array]:
    """Convert `X` to the object or float32 arrays that onnxruntime takes.

    With `column_names`, `X` is a table, and each column gives an (n, 1) array.
    """
    if column_names:
        arrays = [to_dense(X[name])[:, None] for name in column_names]
    else:
        arrays = [to_dense(X)]
    return [
        array.astype(object if array.dtype.kind in "OUT" else np.float32)
        for array in arrays
    ]


def get_source_input_names(source: FeatureSource) -> list[str]:
    """Return the names of the graph inputs that `source` reads."""
    if source.selection is None:
        return [TEXT_INPUT_NAME]
    if source.selection.names is None:
        raise ValueError(_UNNAMED_COLUMNS_MESSAGE)
    return np.atleast_1d(source.selection.names).tolist()


def describe_source_inputs(sources: list[FeatureSource]) -> InputSpec:
    """Describe the inputs of a linear model that has these `sources`."""
    column_names: dict[str, None] = {}
    normalized_names: set[str] = set()
    for source in sources:
        names = get_source_input_names(source)
        if source.selection is not None:
            column_names |= dict.fromkeys(names)
        if source.analyzer and source.analyzer.options["normalize"]:
            normalized_names.update(names)
    return InputSpec(list(column_names), frozenset(normalized_names))


def describe_step_inputs(model: BaseEstimator) -> InputSpec:
    """Describe the inputs of the pruned `model`, from its first steps."""
    first_steps = get_first_steps(model)
    for step in first_steps:
        is_vectorizer = isinstance(step, CountVectorizer | HashingVectorizer)
        if is_vectorizer or is_column_extractor(step):
            names = [TEXT_INPUT_NAME] if _has_normalization(model) else []
            return InputSpec([], frozenset(names))

    column_names: dict[str, None] = {}
    normalized_names: set[str] = set()
    for step in first_steps:
        is_column_transformer = isinstance(step, ColumnTransformer)
        if not (is_column_transformer and hasattr(step, "feature_names_in_")):
            raise ValueError(
                "to_onnx takes a model that starts with a vectorizer, or with a "
                f"ColumnTransformer fitted to a data frame. Got {type(step).__name__}."
            )
        for _, child, columns in step.transformers_:
            names = [] if child == "drop" else np.atleast_1d(columns).tolist()
            column_names |= dict.fromkeys(names)
            if _has_normalization(child):
                normalized_names.update(names)
    if not all(isinstance(name, str) for name in column_names):
        raise ValueError(_UNNAMED_COLUMNS_MESSAGE)
    return InputSpec(list(column_names), frozenset(normalized_names))


def _has_normalization(model: BaseEstimator) -> bool:
    """Return whether a vectorizer in the pruned `model` normalizes to NFC."""
    return any(
        isinstance(step, CountVectorizer) and is_nfc_function(step.strip_accents)
        for step in get_leaf_estimators(model)
    )
