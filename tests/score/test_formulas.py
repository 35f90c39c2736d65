"""Test the formulas against published tables, scipy, scikit-learn and `Reference`."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import feature_selection
from sklearn.feature_selection import SelectKBest

import termweight as tw

from support.datasets import (
    CHI2_BINARY,
    DOCUMENT_METRICS,
    METRICS,
    X_BINARY,
    Y_BINARY,
    compute_scores,
    make_count_matrix,
    parse_columns,
)
from support.reference import Reference

LECTURE_TABLE_TEXT = """
tp fp df acc accr pr   oddr oddn f1   ig   chi2  bns
6  0  6  6   1.00 1e8  24   24   1.00 0.29 10.00 6.58
0  4  4  -4  1.00 0    0    0    0.00 0.29 10.00 6.58
6  4  10 2   0.00 1    0    0    0.75 0.00 0.00  0.00
6  2  8  4   0.50 2    6    12   0.86 0.10 3.75  3.29
3  4  7  -1  0.50 0.5  0    0    0.46 0.08 2.86  3.29
3  0  3  3   0.50 5e7  4    12   0.67 0.08 2.86  3.29
0  2  2  -2  0.50 0    0    0    0.00 0.10 3.75  3.29
3  2  5  1   0.00 1    1    6    0.55 0.00 0.00  0.00
3  1  4  2   0.25 2    3    9    0.60 0.01 0.63  0.67
1  2  3  -1  0.33 0.33 0.2  2    0.22 0.03 1.27  0.97
"""
LECTURE_TABLE = np.genfromtxt(LECTURE_TABLE_TEXT.strip().splitlines(), names=True)


def make_binary_dataset(pos, neg, tp, fp):
    """Make X and y with these class sizes, and one column per `tp` and `fp`."""
    X = np.vstack([np.arange(pos)[:, None] < tp, np.arange(neg)[:, None] < fp])
    return X, np.repeat(["Pos", "Neg"], [pos, neg])


def make_nonconstant_dataset(n_classes):
    """Make X and y in which each term occurs in some but not all documents."""
    X, y = make_count_matrix(3, classes=n_classes)
    return X[:, X.any(axis=0) & ~X.all(axis=0)], y


@cache
def make_reference_case(kind):
    """Make data in which rare terms have equal counts, to exercise every fast path."""
    n_classes = {"binary": 2, "many": 9}.get(kind, 3)
    # The seed is the length of the name.
    X, y = make_count_matrix(
        len(kind),
        rows=50,
        terms=250,
        classes=n_classes,
        multilabel=kind.startswith("multilabel"),
    )
    X[:, 5] = 1
    X[:, 6] = 0
    X[:, 7] = 1
    X[0, 7] = 0
    rng = np.random.default_rng(1)
    sample_weight = None
    if kind == "int64":
        sample_weight = rng.integers(1, 4, 50).tolist()
    if kind.endswith("fractional"):
        sample_weight = rng.uniform(0.1, 2, 50).tolist()
    if kind == "floats":
        X = X * rng.uniform(0.05, 1.5, X.shape)
    return X, y, sample_weight, Reference(X, y, sample_weight)


def build_contingency_tables(X, y):
    """Count the documents with and without each term, as (n_terms, n_classes, 2)."""
    labels, class_sizes = np.unique(y, return_counts=True)
    n_present = np.array([(X[y == label] > 0).sum(axis=0) for label in labels])
    n_absent = class_sizes[:, None] - n_present
    return np.stack([n_present, n_absent], axis=-1).transpose(1, 0, 2)


@pytest.mark.parametrize("name", LECTURE_TABLE.dtype.names[2:])
def test_metric_lecture_counts_match_published_table(name):
    params = {"base": 10} if name == "ig" else None
    selector = tw.TermWeightSelector(name, pos_label="Pos", score_params=params)
    X, y = make_binary_dataset(
        pos=6, neg=4, tp=LECTURE_TABLE["tp"], fp=LECTURE_TABLE["fp"]
    )
    selector.fit(X, y)
    assert_allclose(selector.scores_, LECTURE_TABLE[name], rtol=0, atol=0.0051)


def test_chi2_lecture_review_counts_match_published_score():
    X, y = make_binary_dataset(pos=14, neg=6, tp=[12], fp=[3])
    assert_allclose(compute_scores("chi2", X, y), 2.857143, atol=1e-6)


def test_ichi_worked_example_matches_expected_scores():
    X = parse_columns("222001", "300000", "111111", "001121")
    scores = tw.ichi(X, [0, 0, 0, 1, 1, 1])
    assert_allclose(scores, [0.960784, 0, 0, 0.892857], atol=1e-6)


@pytest.mark.parametrize(
    "kind",
    [
        "binary",
        "three",
        "many",
        "int64",
        "fractional",
        "floats",
        "multilabel",
        "multilabel fractional",
    ],
)
@pytest.mark.parametrize("name", METRICS)
def test_metric_each_target_and_aggregate_matches_reference(name, kind):
    X, y, sample_weight, reference = make_reference_case(kind)
    counts = tw.count_terms(sparse.csr_array(X), y, sample_weight=sample_weight)
    if name == "fisher_exact" and "fractional" in kind:
        with pytest.raises(ValueError, match="integer sample weights"):
            tw.fisher_exact(counts)
        return
    tolerances = {"rtol": 1e-9, "atol": 1e-9 if "fractional" in kind else 1e-12}
    class_scores = reference.per_class(name)
    assert_allclose(getattr(tw, name).per_class(counts), class_scores, **tolerances)
    for aggregate in "auto", "max", "weighted":
        scores = compute_scores(
            name, X, y, sample_weight=sample_weight, aggregate=aggregate
        )
        assert scores.dtype == np.float64
        expected = reference.aggregated(name, class_scores, aggregate)
        assert_allclose(scores, expected, **tolerances)
    scores = compute_scores(name, counts, pos_label=1)
    assert_allclose(scores, reference.demote_unseen(class_scores[1]), **tolerances)


@pytest.mark.parametrize(
    ("name", "power", "n_classes"),
    [("chi2", 1, 2), ("log_likelihood", 0, 2), ("log_likelihood", 0, 5)],
)
def test_power_divergence_metric_nonconstant_terms_match_scipy(name, power, n_classes):
    X, y = make_nonconstant_dataset(n_classes)
    expected = [
        stats.chi2_contingency(table, correction=False, lambda_=power)[:2]
        for table in build_contingency_tables(X, y)
    ]
    assert_allclose(getattr(tw, name)(X, y), np.transpose(expected), atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_fisher_exact_small_tables_match_scipy(n_classes):
    X, y = make_nonconstant_dataset(n_classes)
    class_pvalues = [
        [
            stats.fisher_exact(table[::-1], "greater").pvalue
            for table in build_contingency_tables(X, y == label)
        ]
        for label in range(n_classes)
    ]
    expected = (n_classes * np.min(class_pvalues, axis=0)).clip(max=1)
    assert_allclose(tw.fisher_exact(X, y)[1], expected)
    assert_allclose(tw.fisher_exact(X, y, pos_label=1)[1], class_pvalues[1])


def test_fisher_exact_large_tables_with_underflow_match_scipy_logsf():
    tp = np.array([9000, 8000, 5050, 5000, 4900, 1])
    fp = np.array([0, 0, 5000, 5000, 5000, 0])
    X, y = make_binary_dataset(pos=10000, neg=10000, tp=tp, fp=fp)
    scores = compute_scores("fisher_exact", X, y, pos_label="Pos")
    expected = -stats.hypergeom.logsf(tp - 1, 20000, 10000, tp + fp)
    assert_allclose(scores, expected, rtol=1e-8)
    assert scores[0] > scores[1] > 1000


def test_information_metrics_multiclass_match_sklearn_and_scipy():
    X, y = make_nonconstant_dataset(4)
    mutual_info = feature_selection.mutual_info_classif(
        sparse.csr_matrix((X > 0) * 1), y
    )
    assert_allclose(tw.information_gain(X, y, base=np.e), mutual_info, atol=1e-13)
    presence_entropy = stats.entropy(build_contingency_tables(X, y).sum(axis=1), axis=1)
    assert_allclose(tw.gain_ratio(X, y), mutual_info / presence_entropy, atol=1e-12)


@pytest.mark.parametrize("options", [{"classes": 2}, {}, {"multilabel": True}])
def test_count_chi2_each_target_matches_sklearn_chi2(options):
    X, y = make_count_matrix(**options)
    X[:, 3] = 0
    scores, pvalues = feature_selection.chi2(X, y)
    expected = np.nan_to_num(scores), np.nan_to_num(pvalues, nan=1)
    assert_allclose(tw.count_chi2(X, y), expected, atol=1e-12)


def test_count_chi2_pos_label_returns_one_vs_rest_pvalues():
    X, y = make_nonconstant_dataset(4)
    assert_allclose(
        tw.count_chi2(X, y, pos_label=2)[1], feature_selection.chi2(X, y == 2)[1]
    )


@pytest.mark.parametrize(
    ("columns", "expected_chi2", "expected_count_chi2"),
    [
        (["11111000", "11000000"], [4.8, 8 / 3], [1.8, 2]),
        (["90000000", "11110000"], [8 / 7, 8], [9, 4]),
    ],
)
def test_chi2_and_count_chi2_same_input_rank_terms_differently(
    columns, expected_chi2, expected_count_chi2
):
    X = parse_columns(*columns)
    assert_allclose(compute_scores("chi2", X, Y_BINARY), expected_chi2)
    assert_allclose(compute_scores("count_chi2", X, Y_BINARY), expected_count_chi2)


def test_chi2_constant_and_unseen_terms_have_pvalue_one():
    scores, pvalues = tw.chi2(X_BINARY, Y_BINARY)
    assert_allclose(scores, CHI2_BINARY)
    assert_array_equal(pvalues[2:5], 1)


@pytest.mark.parametrize("name", DOCUMENT_METRICS)
def test_document_metric_scaled_counts_give_same_scores(name):
    for X in 7 * X_BINARY, 0.1 * X_BINARY:
        assert_array_equal(
            compute_scores(name, X, Y_BINARY), compute_scores(name, X_BINARY, Y_BINARY)
        )


def test_chi2_large_counts_do_not_overflow():
    X, y = make_binary_dataset(pos=10000, neg=10000, tp=[10000], fp=[0])
    assert compute_scores("chi2", X, y) == 20000


def test_information_gain_independent_term_is_non_negative():
    assert 0 <= tw.information_gain(parse_columns("101100"), [0, 0, 1, 1, 1, 1]) < 1e-12


def test_chi2_integer_sample_weights_match_expected_scores():
    scores = compute_scores(
        "chi2", X_BINARY, Y_BINARY, sample_weight=[2, 1, 1, 0, 1, 1, 1, 3]
    )
    assert_allclose(scores, [10, 20 / 3, 5 / 3, 0, 0, 5 / 3])


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix, sparse.coo_array])
def test_chi2_per_class_multilabel_target_scores_each_label(container):
    Y = container(np.array([[1, 1], [1, 0], [0, 1], [0, 0]]))
    class_scores = tw.chi2.per_class(parse_columns("1100", "1010", "1001", "1111"), Y)
    assert_allclose(class_scores, [[4, 0, 0, 0], [0, 4, 0, 0]])


@pytest.mark.parametrize("name", ["pmi", "log_odds_ratio", "log_count_ratio"])
def test_smoothed_metric_term_absent_from_class_scores_at_most_neutral(name):
    X, y = make_binary_dataset(pos=100, neg=10000, tp=[50, 0, 0], fp=[300, 0, 1])
    selector = SelectKBest(getattr(tw, name), k=1).fit(X, y)
    assert_array_equal(selector.get_support(), [True, False, False])
    assert tw.probability_ratio(X, y, smoothing=0.5, pos_label="Pos")[2] == 1


def test_metric_nondefault_parameters_match_expected_scores():
    X, y = make_binary_dataset(pos=6, neg=4, tp=[3], fp=[0])
    assert_allclose(tw.bns(X, y, clip=0.1, pos_label="Pos"), stats.norm.ppf(0.9))
    assert_allclose(
        tw.probability_ratio(X, y, smoothing=1, pos_label="Pos"), (4 / 8) / (1 / 6)
    )
    assert_allclose(
        tw.pmi(X, y, smoothing=1, pos_label="Pos"), np.log(4 * 14 / (5 * 8))
    )
    assert_allclose(tw.log_odds_ratio(X, y, smoothing=1, pos_label="Pos"), np.log(5))
    assert tw.weighted_log_odds(X, y, prior=1) == 0  # there is only one term
    X, y = make_binary_dataset(pos=6, neg=4, tp=[3, 1], fp=[0, 2])
    assert_allclose(
        tw.log_count_ratio(X, y, alpha=2, pos_label="Pos")[0], np.log(5 / 8 * 6 / 2)
    )
    z_score = np.log(4 / 2 * 3 / 1) / np.sqrt(1 / 4 + 1)
    assert_allclose(tw.weighted_log_odds(X, y, prior=1, pos_label="Pos")[0], z_score)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("bns", "clip", 0),
        ("bns", "clip", 0.5),
        ("bns", "clip", np.nan),
        ("pmi", "smoothing", 0),
        ("log_odds_ratio", "smoothing", True),
        ("probability_ratio", "smoothing", -1),
        ("log_count_ratio", "alpha", 0),
        ("weighted_log_odds", "prior", "1"),
        ("information_gain", "base", 1),
    ],
)
def test_metric_out_of_range_parameter_raises(name, parameter, value):
    with pytest.raises(ValueError, match=f"{parameter} must be a finite number"):
        compute_scores(name, X_BINARY, Y_BINARY, **{parameter: value})
