"""`CompactClassifier`: a quantized linear text model that needs numpy alone."""

import io
import os
from collections.abc import Buffer, Callable
from functools import cached_property, update_wrapper
from typing import Any, BinaryIO, NoReturn, Self

import numpy as np

from termweight._inference.accuracy import compute_accuracy
from termweight._inference.file_format import (
    MAX_DECOMPRESSED_BYTES,
    SerializedModel,
    decode_pickle_state,
    deserialize_model,
    encode_pickle_state,
)
from termweight._inference.linear_model import LinearModel
from termweight._inference.message_model import build_message_model, is_message
from termweight._persistence import (
    PublicPickleMixin,
    StateDict,
    add_format_version,
    check_format_version,
)
from termweight._utils.arrays import Array
from termweight._utils.files import write_file_atomically
from termweight._utils.types import ArrayLike, MatrixLike, Params, RawDocuments


class _ProbabilityMethod:
    """A method that exists only on a model with probabilities, as `hasattr` expects."""

    def __init__(self, function: Callable[[Any, RawDocuments], Array]) -> None:
        self._function = function
        update_wrapper(self, function)  # type: ignore[arg-type]

    def __get__(
        self, model: CompactClassifier | None, owner: type | None = None
    ) -> Callable[..., Array]:
        if model is not None and not model._linear_model.output_layer.activations:
            raise AttributeError(
                "This CompactClassifier has no predict_proba, since the original model "
                "had none. Use decision_function, or compact a calibrated model."
            )
        return self._function.__get__(model, owner)


class CompactClassifier(PublicPickleMixin):
    """A linear text classifier with quantized weights, from :func:`compact_pipeline`.

    Loading, predicting and :func:`explain` need only numpy. It accepts the same
    documents as :class:`TermWeightVectorizer`, and works with scikit-learn's scorers
    and as the last step of a pipeline. It is immutable, so threads may share it.

    A model of several text columns takes a table: a data frame, or a dict of lists.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels. For a multilabel model, the column indices.
    class_names_ : ndarray of shape (n_classes,)
        The column names of a multilabel y, if a termweight step saw them. Otherwise
        ``classes_``.
    """

    @classmethod
    def _from_serialized(cls, serialized: SerializedModel) -> Self:
        model = cls()
        model._load_serialized(serialized)
        return model

    def _load_serialized(self, serialized: SerializedModel) -> None:
        self._linear_model = deserialize_model(serialized)
        self._serialized = serialized
        self.classes_ = self._linear_model.output_layer.classes.copy()
        self.class_names_ = self._linear_model.output_layer.get_class_names().copy()

    @cached_property
    def _message_model(self) -> LinearModel:
        return build_message_model(self._linear_model)

    def _compute_scores(self, X: RawDocuments) -> Array:
        model = self._message_model if is_message(X) else self._linear_model
        return model.score_documents(X)

    @classmethod
    def load(cls, source: str | os.PathLike | Buffer | BinaryIO) -> Self:
        """Read a model that :meth:`save` wrote. This runs no code from the file.

        Parameters
        ----------
        source : str, path, bytes or binary file object
            A path, the content of a file, or a file that is open for reading.

        Returns
        -------
        model : CompactClassifier
        """
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:
                data = _read_file(file)
        elif hasattr(source, "read"):
            data = _read_file(source)
        elif isinstance(source, Buffer):
            data = bytes(source)
        else:
            raise TypeError(
                "source must be a path, bytes or a binary file object, got "
                f"{type(source).__name__}."
            )
        return cls._from_serialized(SerializedModel(data, objects=[]))

    def save(self, destination: str | os.PathLike | BinaryIO) -> None:
        """Write the model to a file, which contains only data.

        A path is written atomically, so a failure leaves an existing file intact. That
        file keeps its permissions, a symbolic link is followed, and a FIFO or a device
        is written to.

        Parameters
        ----------
        destination : str, path or binary file object
        """
        if self._serialized.objects:
            value = self._serialized.objects[0]
            name = getattr(value, "__qualname__", f"a {type(value).__name__}")
            raise ValueError(
                f"A compact file contains only data, and cannot store {name}. Fit the "
                "model without your function, and apply that to the texts beforehand. "
                "Or use pickle, if the function is defined at the top level of a "
                "module."
            )
        if isinstance(destination, str | os.PathLike):
            write_file_atomically(destination, self._serialized.data)
        else:
            _write_file(destination, self._serialized.data)

    def predict(self, X: RawDocuments) -> Array:
        """Predict the labels of the documents in `X`.

        Parameters
        ----------
        X : iterable of str, bytes, file names or files, or a table

        Returns
        -------
        y : ndarray of shape (n_documents,), or (n_documents, n_labels) if multilabel
        """
        return self._linear_model.output_layer.predict_labels(self._compute_scores(X))

    def decision_function(self, X: RawDocuments) -> Array:
        """Compute the decision values of the documents in `X`.

        For a calibrated model, they are the means over its folds before calibration.

        Parameters
        ----------
        X : iterable of str, bytes, file names or files, or a table

        Returns
        -------
        scores : ndarray of shape (n_documents, n_classes), or (n_documents,) if binary
            For naive Bayes, only the differences between classes are meaningful.
        """
        scores = self._compute_scores(X)
        scores = scores[:, 0] if scores.shape[1] == 1 else scores.mean(axis=1)
        return scores if scores.shape[1] > 1 else scores[:, 0]

    @_ProbabilityMethod
    def predict_proba(self, X: RawDocuments) -> Array:
        """Predict class probabilities for `X`, if the original model has this method.

        Parameters
        ----------
        X : iterable of str, bytes, file names or files, or a table

        Returns
        -------
        probabilities : ndarray of shape (n_documents, n_classes)
        """
        scores = self._compute_scores(X)
        return self._linear_model.output_layer.compute_class_probabilities(scores)

    def score(
        self, X: RawDocuments, y: MatrixLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the accuracy on `X`. A multilabel row counts only if it is all right.

        Parameters
        ----------
        X : iterable of str, bytes, file names or files, or a table
        y : array-like of shape (n_documents,) or (n_documents, n_labels)
        sample_weight : array-like of shape (n_documents,), default=None

        Returns
        -------
        accuracy : float
        """
        return compute_accuracy(y, self.predict(X), sample_weight)

    def count_known_terms(self, texts: RawDocuments) -> Array:
        """Count the distinct terms of the vocabulary in each document.

        At 0, the prediction comes from the intercept alone.

        Parameters
        ----------
        texts : iterable of str, bytes, file names or files

        Returns
        -------
        n_known_terms : ndarray of shape (n_documents,)
        """
        counts_by_source = self._linear_model.count_features(texts)
        row_nnz = [np.diff(counts.indptr) for counts in counts_by_source.values()]
        return np.sum(row_nnz, axis=0, dtype=np.int64)

    def fit(self, X: RawDocuments, y: ArrayLike | None = None) -> NoReturn:
        """Raise ValueError. scikit-learn requires ``fit`` of every pipeline step."""
        raise ValueError(
            "A CompactClassifier cannot be trained. Fit the original model, and call "
            "compact_pipeline on it."
        )

    def get_params(self, deep: bool = True) -> Params:
        """Return an empty dict, since the model has no parameters."""
        return {}

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(two_d_array=False, string=True),
        )

    def __repr__(self) -> str:
        if not hasattr(self, "classes_"):
            return "CompactClassifier()"
        n_terms = sum(len(source.vocabulary) for source in self._linear_model.sources)
        return (
            f"CompactClassifier({len(self.classes_):,} classes, {n_terms:,} terms, "
            f"{len(self._serialized.data):,} bytes)"
        )

    def __getstate__(self) -> StateDict:
        return add_format_version(encode_pickle_state(self._serialized))

    def __setstate__(self, saved: StateDict) -> None:
        # This state is the same in every format, so it needs no migration.
        check_format_version(saved)
        self._load_serialized(decode_pickle_state(saved["state"]))


def get_linear_model(model: CompactClassifier) -> LinearModel:
    """Return the linear model with which the compact `model` predicts."""
    return model._linear_model


def _read_file(file: Any) -> bytes:
    """Read the binary `file` to its end, or to `MAX_DECOMPRESSED_BYTES`."""
    _check_binary_file(file, "source")
    data = bytearray()
    while len(data) < MAX_DECOMPRESSED_BYTES:
        chunk = file.read(2**20)  # a pipe or a socket may return less before its end
        if not chunk:
            break
        data += chunk
    return bytes(data)


def _write_file(file: Any, data: bytes) -> None:
    """Write all of `data` to the binary `file`."""
    if not hasattr(file, "write"):
        raise TypeError(
            "destination must be a path or a binary file object, got "
            f"{type(file).__name__}."
        )
    _check_binary_file(file, "destination")
    if not isinstance(file, io.RawIOBase):
        file.write(data)
        return
    while data:  # an unbuffered file may write only a part
        data = data[file.write(data) :]


def _check_binary_file(file: object, parameter_name: str) -> None:
    if isinstance(file, io.TextIOBase):
        raise TypeError(
            f"{parameter_name} is a file in text mode. Open it in binary mode, with "
            "'rb' to load or 'wb' to save."
        )
