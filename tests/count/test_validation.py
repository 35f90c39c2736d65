"""Validation of X, y and sample_weight: supported containers, and invalid input."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.feature_selection import f_classif

import termweight as tw

from support.datasets import (
    CHI2_BINARY,
    TEXTS,
    TOPICS,
    X_BINARY,
    Y_BINARY,
    compute_scores,
    get_storage_arrays,
    make_count_matrix,
    make_noncanonical_csr,
)

STRING_LABELS = np.array(["ham", "spam"])[Y_BINARY].tolist()
SHUFFLED_INDEX = [3, 1, 4, 0, 7, 5, 2, 6]
ESTIMATOR_CLASSES = [
    tw.TermWeightSelector,
    tw.TermWeightTransformer,
    tw.TermWeightSelectorCV,
]


def test_matrix_duplicate_uint8_entries_do_not_overflow():
    X = sparse.csr_array((np.full(2, 128, np.uint8), [0, 0], [0, 2]), shape=(1, 1))
    assert tw.count_terms(X, [0]).tf.sum() == 256


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.float16, np.float32])
def test_matrix_narrow_dtype_is_counted_exactly(dtype):
    assert_allclose(
        compute_scores("chi2", X_BINARY.astype(dtype), Y_BINARY), CHI2_BINARY
    )
    X = np.ones((300, 1), dtype)
    for X_input in [X] if dtype is np.float16 else [X, sparse.csr_matrix(X)]:
        counts = tw.count_terms(X_input, np.zeros(300))
        assert counts.tp.sum() == counts.tf.sum() == 300


def to_int64_indices(X):
    X = sparse.csr_array(X)
    X.indices = X.indices.astype(np.int64)
    X.indptr = X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize(
    "container",
    [
        make_noncanonical_csr,
        lambda X: sparse.csr_array(make_noncanonical_csr(X)),
        lambda X: make_noncanonical_csr(X).tocoo(),
        lambda X: sparse.coo_array(make_noncanonical_csr(X).tocoo()),
        lambda X: make_noncanonical_csr(X.T).T,
        lambda X: to_int64_indices(make_noncanonical_csr(X)),
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    ],
)
def test_matrix_noncanonical_storage_is_read_without_mutation(container):
    X, y = make_count_matrix()
    X_input = container(X)
    original_arrays = [array.copy() for array in get_storage_arrays(X_input)]
    for array in get_storage_arrays(X_input):
        array.flags.writeable = False
    for metric_name, k in ("ig", 0.1), ("ichi", 0.9):
        for strategy in "round_robin", "coverage":
            selector = tw.TermWeightSelector(metric_name, k=k, strategy=strategy)
            expected = selector.fit_transform(X, y)
            assert_array_equal(
                sparse.csr_array(selector.fit_transform(X_input, y)).toarray(), expected
            )
    fit_transform = tw.TermWeightTransformer().fit_transform
    assert_allclose(fit_transform(X_input, y).toarray(), fit_transform(X, y).toarray())
    for array, original in zip(
        get_storage_arrays(X_input), original_arrays, strict=True
    ):
        assert_array_equal(array, original)


@pytest.mark.parametrize(
    "container",
    [
        sparse.lil_matrix,
        sparse.dok_array,
        sparse.bsr_array,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda X: pd.DataFrame(X, dtype="Int64"),
        lambda X: pd.DataFrame.sparse.from_spmatrix(sparse.csr_matrix(X)),
        pl.DataFrame,
        lambda X: pa.table(list(X.T), names=list("abcdef")),
    ],
)
def test_matrix_in_any_container_gives_same_scores(container):
    assert_allclose(
        tw.TermWeightSelector("chi2").fit(container(X_BINARY), Y_BINARY).scores_,
        CHI2_BINARY,
    )


def test_validation_in_partial_fit_does_not_mutate_y_or_weights():
    y = Y_BINARY.copy()
    weight = np.arange(8.0)
    tw.TermWeightSelector().partial_fit(X_BINARY, y, sample_weight=weight).get_support()
    assert y.flags.writeable
    assert_array_equal(weight, np.arange(8))


def fill_diagonal(value):
    return np.where(np.eye(8, 6), value, X_BINARY)


@pytest.mark.parametrize(
    "estimator_class", [tw.TermWeightSelector, tw.TermWeightTransformer]
)
@pytest.mark.parametrize(
    ("X", "y", "weight", "message"),
    [
        (X_BINARY, None, None, "y is None. Pass a label"),
        (X_BINARY, np.ones(8), None, "one class.*Add documents"),
        (X_BINARY, np.ones((8, 2)), None, "one class"),
        (X_BINARY, Y_BINARY, Y_BINARY, "one class"),
        (X_BINARY, np.linspace(0, 1, 8), None, "continuous.*f_regression"),
        (X_BINARY, [*STRING_LABELS[:7], None], None, "missing label.*Drop"),
        (X_BINARY, [*STRING_LABELS[:7], np.nan], None, "missing label"),
        (X_BINARY, np.array([*Y_BINARY[:7], np.nan]), None, "missing label"),
        (
            X_BINARY,
            pd.Series([*STRING_LABELS[:7], pd.NA], dtype="string"),
            None,
            "missing label",
        ),
        (
            X_BINARY,
            pd.Series([*Y_BINARY[:7], pd.NA], dtype="Int64"),
            None,
            "missing label",
        ),
        (X_BINARY, pl.Series([*STRING_LABELS[:7], None]), None, "missing label"),
        (X_BINARY, np.array([1] * 7 + ["NaT"], "m8[D]"), None, "missing label"),
        (X_BINARY, np.ma.masked_equal(Y_BINARY, 1), None, "masked"),
        (np.ma.masked_equal(X_BINARY, 1), Y_BINARY, None, "masked"),
        (X_BINARY, Y_BINARY, [1] * 7 + [pd.NA], "NaN"),
        (X_BINARY * 1e308, Y_BINARY, None, "no value above"),
        (X_BINARY - 0.5, Y_BINARY, None, "ColumnTransformer"),
        (X_BINARY, [*STRING_LABELS[:7], 1], None, "int and str.*Convert"),
        (X_BINARY, [["a"], ["a", "b"]] * 4, None, "MultiLabelBinarizer"),
        (X_BINARY, [["a", "b"]] * 8, None, "MultiLabelBinarizer"),
        (X_BINARY, X_BINARY[:, :2] * 2, None, "only 0 and 1"),
        (X_BINARY, Y_BINARY[:7], None, r"8 rows and y has shape \(7,\)"),
        (fill_diagonal(np.nan), Y_BINARY, None, "NaN or infinity. Use 0"),
        (sparse.csr_array(fill_diagonal(np.inf)), Y_BINARY, None, "NaN or infinity"),
        (X_BINARY[:0], Y_BINARY[:0], None, "no rows"),
        (X_BINARY[:, 0], Y_BINARY, None, "Reshape"),
        (X_BINARY, Y_BINARY, -np.ones(8), "negative.*use 0"),
        (X_BINARY, Y_BINARY, np.full(8, np.nan), "NaN"),
        (X_BINARY, Y_BINARY, np.zeros(8), "weight is zero"),
        (X_BINARY, Y_BINARY, np.full(8, 1e200), "Scale sample_weight"),
        (X_BINARY, Y_BINARY, np.ones(7), "one weight for each row"),
        (HashingVectorizer().transform(TEXTS), TOPICS, None, "alternate_sign=False"),
    ],
)
def test_validation_invalid_input_raises_and_leaves_estimator_unfitted(
    estimator_class, X, y, weight, message
):
    estimator = estimator_class()
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y, sample_weight=weight)
    assert vars(estimator) == vars(estimator_class())


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
@pytest.mark.parametrize(
    "container", [list, np.array, pd.Series, pd.DataFrame, pl.Series]
)
def test_validation_raw_text_raises_and_suggests_vectorizer(estimator_class, container):
    with pytest.raises(ValueError, match=r"TermWeightVectorizer.*CountVectorizer"):
        estimator_class().fit(container(TEXTS), TOPICS)
    with pytest.raises(ValueError, match=r"TermWeightVectorizer.*CountVectorizer"):
        estimator_class().fit(
            np.tile(X_BINARY, (2, 1)), np.tile(Y_BINARY, 2)
        ).transform(container(TEXTS))


def test_matrix_without_zeros_warns_only_for_presence_metric():
    with pytest.warns(UserWarning, match="presence cannot tell these columns apart"):
        tw.TermWeightSelector().fit(X_BINARY + 1, Y_BINARY)
    # count_chi2 reads term frequencies, not presence, so it does not warn.
    tw.count_chi2(X_BINARY + 1, Y_BINARY)


def test_sample_weight_near_zero_raises_unless_normalized():
    with pytest.raises(ValueError, match="Scale sample_weight"):
        tw.TermWeightSelector().fit(X_BINARY, Y_BINARY, 1e-200)
    weighted = tw.TermWeightTransformer().fit(X_BINARY, Y_BINARY, 1e-200)
    unweighted = tw.TermWeightTransformer().fit(X_BINARY, Y_BINARY)
    assert_allclose(weighted.weights_, unweighted.weights_, atol=1e-12)


@pytest.mark.parametrize(
    "frame_type", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]
)
def test_column_names_equal_to_frame_attributes_are_read(frame_type):
    names = ("column_names", "columns", "shape", "head", "iloc", "index")
    frame = frame_type(dict(zip(names, (X_BINARY.T > 0).astype(int), strict=True)))
    counts = tw.count_terms(frame, frame)
    assert counts.feature_names == counts.label_names == names
    assert_array_equal(
        counts.tp.toarray(), (X_BINARY.T > 0).astype(int) @ (X_BINARY > 0)
    )


def test_series_with_index_label_columns_has_no_label_names():
    y = pd.Series(Y_BINARY, index=["columns", "column_names", *"abcdef"])
    assert tw.count_terms(X_BINARY, y).label_names is None


def to_dictionary_column(values, null_encoding="mask"):
    return pa.chunked_array([values]).dictionary_encode(null_encoding)


@pytest.mark.parametrize(
    "container",
    [
        to_dictionary_column,
        lambda values: to_dictionary_column(values, "encode"),
        lambda values: to_dictionary_column(values).chunk(0),
        lambda values: pd.Series(
            pd.arrays.ArrowExtensionArray(to_dictionary_column(values))
        ),
        pa.array,
        pl.Series,
    ],
)
def test_validation_null_label_or_weight_raises_with_position(container):
    for labels in STRING_LABELS, Y_BINARY.tolist():
        with pytest.raises(ValueError, match=r"missing label.*position 7"):
            tw.count_terms(X_BINARY, container([*labels[:7], None]))
    with pytest.raises(ValueError, match=r"NaN.*position 7"):
        tw.count_terms(X_BINARY, Y_BINARY, sample_weight=container([1] * 7 + [None]))
    with pytest.raises(ValueError, match=r"missing|NaN"):
        tw.TermWeightSelector(f_classif).fit(
            X_BINARY, container([*Y_BINARY[:7].tolist(), None])
        )


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_validation_null_in_dictionary_encoded_table_raises(estimator_class):
    table = pa.table({"a": to_dictionary_column([1, 0] * 3 + [1, None]), "b": Y_BINARY})
    with pytest.raises(ValueError, match="X has missing values"):
        estimator_class().fit(table, Y_BINARY)
    with pytest.raises(ValueError, match="none missing"):
        estimator_class().fit(X_BINARY, table)
    with pytest.raises(ValueError, match="missing label"):
        estimator_class().fit(X_BINARY, table.select(["a"]))


def test_validation_lazy_frame_raises_with_remedy():
    with pytest.raises(ValueError, match="y is a polars LazyFrame"):
        tw.count_terms(X_BINARY, pl.LazyFrame({"label": STRING_LABELS}))


def test_validation_invalid_series_row_reports_position_and_index_label():
    values = pd.Series([1, 1, 0, np.nan, 0, 0, 1, 1], index=SHUFFLED_INDEX)
    row_pattern = r"position 3 \(index label 0\)"
    with pytest.raises(ValueError, match=f"missing label.*{row_pattern}"):
        tw.count_terms(X_BINARY, values, sample_weight=[0, 0, 1, 1, 1, 1, 1, 1])
    with pytest.raises(ValueError, match=f"missing label.*{row_pattern}"):
        tw.TermWeightVectorizer().fit(STRING_LABELS, values)
    with pytest.raises(ValueError, match=f"sample_weight.*{row_pattern}"):
        tw.count_terms(X_BINARY, Y_BINARY, sample_weight=values)
    with pytest.raises(ValueError, match="one number for each row, got 'spam'"):
        tw.count_terms(X_BINARY, Y_BINARY, sample_weight=["spam"] * 8)
