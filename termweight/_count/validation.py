"""Validate X, y and sample_weight once, and convert them to a `LabeledMatrix`."""

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from termweight._count.labels import (
    InvalidTargetError,
    encode_labels,
    find_class_indices,
)
from termweight._count.schema import CountsSchema
from termweight._utils.arrays import MAX_EXACT_INTEGER, Array, downcast_integers
from termweight._utils.containers import check_in_memory, decode_arrow_dictionaries
from termweight._utils.labels import get_label_key, is_missing_value, to_label_list
from termweight._utils.sparse import convert_dense_to_csr, to_canonical_format, to_dense
from termweight._utils.validation import (
    check_input_types,
    describe_row,
    get_column_names,
    to_numpy,
)

#: The largest valid value in X. Above it, sums and powers in a metric could overflow.
MAX_FEATURE_VALUE = 1e30


class LabeledMatrix(NamedTuple):
    """A validated matrix and its class memberships.

    Membership i assigns row ``row_index[i]`` to class ``class_index[i]``. The
    memberships are sorted by class, and a row of weight 0 has none. A multilabel target
    ends with an extra class of all the documents, because its own classes do not sum to
    the totals.
    """

    #: CSR, or CSC with one row per membership. In a chunk of raw text that is not
    #: counted yet, it is an array with one column of documents.
    X: sparse.csr_array | sparse.csc_array
    #: The sample weight of each row of X.
    sample_weight: Array | None
    schema: CountsSchema
    row_index: Array
    class_index: Array
    #: The number of rows with a positive weight.
    n_rows: int

    def get_membership_weights(self) -> Array:
        """Return the sample weight of each class membership."""
        if self.sample_weight is None:
            return np.ones(len(self.row_index), np.int64)
        return self.sample_weight[self.row_index]


def check_labeled_matrix(
    X: object, y: object, sample_weight: object = None
) -> LabeledMatrix:
    """Validate `X`, `y` and `sample_weight`, which are allowed to have no rows."""
    matrix = check_matrix(X)
    feature_names = get_column_names(X)
    label_names = get_column_names(y)
    n_rows, n_terms = matrix.shape
    target = check_target(y, n_rows)
    weights = check_sample_weight(sample_weight, n_rows)

    rows: Array = np.arange(n_rows, dtype=np.intp)
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights)
        target = target[rows]

    multilabel = sparse.issparse(target)
    if multilabel:
        n_labels = target.shape[1]
        classes: Array = np.arange(n_labels)
        target_rows, target_columns = target.nonzero()
        # Every row also belongs to the all-documents class, whose index is n_labels.
        class_index = np.concatenate([target_columns, np.full(len(rows), n_labels)])
        rows = np.concatenate([rows[target_rows], rows])
    else:
        classes, class_index = encode_labels(
            target, lambda position: describe_row(y, int(rows[position]))
        )
    schema = CountsSchema(
        n_terms=n_terms,
        multilabel=multilabel,
        classes=classes,
        feature_names=feature_names,
        label_names=label_names if multilabel else None,
    )
    return _build_labeled_matrix(matrix, weights, schema, rows, class_index)


def concatenate_chunks(
    chunks: Sequence[LabeledMatrix], schema: CountsSchema
) -> LabeledMatrix:
    """Stack `chunks` vertically. `schema` is the result of merging their schemas."""
    rows = []
    class_indices = []
    row_offset = 0
    for chunk in chunks:
        rows.append(chunk.row_index + row_offset)
        row_offset += chunk.X.shape[0]
        new_indices = find_class_indices(schema.classes, chunk.schema.classes)
        # The all-documents class of a multilabel target stays last.
        new_indices = np.append(new_indices, len(schema.classes))
        class_indices.append(new_indices[chunk.class_index])

    matrices = [chunk.X for chunk in chunks]
    if sparse.issparse(matrices[-1]):
        X = sparse.vstack(matrices, format="csr")
    else:
        X = np.vstack(matrices)
    return _build_labeled_matrix(
        X,
        weights=_concatenate_weights(chunks),
        schema=schema,
        rows=np.concatenate(rows),
        class_index=np.concatenate(class_indices),
    )


def _concatenate_weights(chunks: Sequence[LabeledMatrix]) -> Array | None:
    """Concatenate the weights of `chunks`, or return None if all are unweighted."""
    if all(chunk.sample_weight is None for chunk in chunks):
        return None
    weights = [
        np.ones(chunk.X.shape[0], np.int64)
        if chunk.sample_weight is None
        else chunk.sample_weight
        for chunk in chunks
    ]
    return np.concatenate(weights)


def _build_labeled_matrix(
    X: sparse.csr_array,
    weights: Array | None,
    schema: CountsSchema,
    rows: Array,
    class_index: Array,
) -> LabeledMatrix:
    """Build a `LabeledMatrix`, sorting the pairs of `rows` and `class_index`."""
    class_index = downcast_integers(class_index, len(schema.classes) + 1)
    order = class_index.argsort(kind="stable")
    return LabeledMatrix(
        X=X,
        sample_weight=weights,
        schema=schema,
        row_index=rows[order],
        class_index=class_index[order],
        n_rows=X.shape[0] if weights is None else int(np.count_nonzero(weights)),
    )


def check_matrix(X: Any) -> sparse.csr_array:
    """Validate `X`, and convert it to CSR with only positive stored values.

    The result can share memory with `X`, and have unsorted and duplicate entries.
    """
    if not is_valid_sparse(X):
        check_input_types(X=X)
        X = check_array(
            X,
            accept_sparse="csr",
            ensure_all_finite=False,
            ensure_min_samples=0,
            input_name="X",
        )
    X = sparse.csr_array(X) if sparse.issparse(X) else convert_dense_to_csr(X)
    # The comparison is negated so that NaN fails it too.
    if X.dtype.kind == "f" and not X.data.max(initial=0) <= MAX_FEATURE_VALUE:
        raise ValueError(
            "X contains NaN or infinity. Use 0 for a term that is absent from a "
            f"document, and no value above {MAX_FEATURE_VALUE:g}."
        )
    if X.data.min(initial=1) <= 0:
        X = to_canonical_format(X)
        if X.data.min(initial=1) < 0:
            raise ValueError(
                "Negative values in data: X must contain term counts or weights. If "
                "it comes from HashingVectorizer, set alternate_sign=False. Exclude "
                "numeric columns from this step with a ColumnTransformer."
            )
    return X


def is_valid_sparse(X: Any) -> bool:
    """Test whether `X` is CSR or CSC that `check_array` would accept unchanged.

    That function is slower than selecting columns of a row or buffering a small chunk.
    """
    if not sparse.issparse(X) or X.format not in ("csr", "csc"):
        return False
    if X.ndim != 2 or 0 in X.shape:
        return False
    if X.dtype.kind == "f":
        return bool(np.isfinite(X.data).all())
    return X.dtype.kind in "biu"


def check_sample_weight(sample_weight: object, n_rows: int) -> Array | None:
    """Validate `sample_weight`, and convert it to a vector of length `n_rows`.

    The dtype is int64 if all weights are integers, so counts are exact, else float64.
    """
    if sample_weight is None:
        return None
    check_in_memory("sample_weight", sample_weight)
    weights = _convert_weights(sample_weight)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. Pass "
            "one weight for each row."
        )
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        position = int(is_valid.argmin())
        raise ValueError(
            "sample_weight has negative, NaN or infinite values, first at "
            f"{describe_row(sample_weight, position)}: {weights[position]}. Weights "
            "are row frequencies: use 0 to exclude a row."
        )
    if (weights == np.rint(weights)).all() and weights.sum() < MAX_EXACT_INTEGER:
        return weights.astype(np.int64)
    return weights


def _convert_weights(sample_weight: object) -> Array:
    """Convert `sample_weight` to float64, with NaN for each missing value."""
    try:
        return np.asarray(decode_arrow_dictionaries(sample_weight), dtype=np.float64)
    except TypeError, ValueError:
        values = to_numpy(sample_weight).astype(object)
    weights = np.full(values.shape, np.nan)
    for position, value in enumerate(values.flat):
        try:
            weights.flat[position] = np.nan if is_missing_value(value) else float(value)
        except TypeError, ValueError:
            raise ValueError(
                "sample_weight must contain one number for each row, got "
                f"{value!r:.60}. Pass one numeric column."
            ) from None
    return weights


def check_target(y: object, n_rows: int) -> Array | sparse.csr_array:
    """Convert `y` to a vector of `n_rows` labels, or to CSR if it is multilabel."""
    if y is None:
        raise InvalidTargetError(
            "Scoring terms requires y to be passed, but the target y is None. Pass a "
            "label for each document, or count without selecting terms: "
            "TermWeightVectorizer(k='all')."
        )
    check_in_memory("y", y)
    target: Any = y if sparse.issparse(y) else to_numpy(y)
    if target.ndim not in (1, 2) or target.shape[0] != n_rows or 0 in target.shape[1:]:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows} rows and y "
            f"has shape {target.shape}. Pass one label, or one row of an indicator "
            "matrix, for each row of X."
        )
    if target.ndim == 1 or target.shape[1] == 1:
        return to_dense(target).ravel()
    indicator = _convert_indicator_matrix(target)
    if indicator is None:
        raise InvalidTargetError(
            "y has several columns, so it is multilabel and must contain only 0 and "
            "1, with none missing. Encode lists of labels with MultiLabelBinarizer."
        )
    return indicator


def _convert_indicator_matrix(y: Array | sparse.sparray) -> sparse.csr_array | None:
    """Convert `y` to canonical CSR, or return None unless all its values are 0 or 1."""
    try:
        if isinstance(y, np.ndarray):
            y = convert_dense_to_csr(y if y.dtype.kind in "biuf" else y.astype(float))
        indicator = to_canonical_format(sparse.csr_array(y))
        return indicator if (indicator.data == 1).all() else None
    except TypeError, ValueError:
        return None


def check_partial_fit_classes(classes: object, chunk_classes: Array) -> list | None:
    """Convert `partial_fit`'s `classes` to a list that must include `chunk_classes`."""
    if classes is None:
        return None
    if isinstance(classes, Set):
        classes = list(classes)
    declared_classes = to_label_list(to_numpy(classes).ravel())
    declared_keys = set(map(get_label_key, declared_classes))
    unknown_labels = [
        label
        for label in to_label_list(chunk_classes)
        if get_label_key(label) not in declared_keys
    ]
    if unknown_labels:
        raise ValueError(
            f"y has labels that are not in classes: {unknown_labels}. Add them to "
            "classes, or omit classes."
        )
    return declared_classes
