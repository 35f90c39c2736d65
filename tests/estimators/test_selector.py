"""Test `TermWeightSelector` as an estimator."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, feature_selection
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import LinearSVC

import termweight as tw
from termweight import TermWeightSelector

from support.datasets import (
    CHI2_BINARY,
    METRICS,
    TEXTS,
    TOPICS,
    X_BINARY,
    Y_BINARY,
    lift,
    make_count_matrix,
    make_noncanonical_csr,
)


@pytest.mark.parametrize(
    ("k", "n_expected"),
    [
        (99, 6),
        ("all", 6),
        (0.5, 3),
        (1, 1),
        (1.0, 6),
        (np.int32(4), 4),
        (0.01, 1),
    ],
)
def test_selector_valid_k_selects_expected_count(k, n_expected):
    selector = TermWeightSelector(k=k)
    X_selected = selector.fit_transform(sparse.csr_array(X_BINARY), Y_BINARY)
    assert X_selected.shape == (8, n_expected)
    assert len(selector.get_ranking()) == n_expected


def test_selector_fractional_k_tolerates_rounding_error():
    X, y = make_count_matrix(terms=100)
    selector = TermWeightSelector(k=0.29).fit(X, y)
    assert selector.get_support().sum() == 29


@pytest.mark.parametrize(
    ("params", "message"),
    [
        *(({"k": k}, "k must be") for k in (True, -1, np.nan, 0.0, 2.0, "most", None)),
        *(({"min_df": min_df}, "min_df must be") for min_df in (True, -1, 1.5, np.nan)),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"strategy": "best"}, "Unknown strategy 'best'. Use one of"),
        ({"score_func": "chi"}, "Unknown metric 'chi'.*chi2"),
        ({"score_func": 3}, "Unknown metric"),
        ({"score_params": {"clip": 0.1}}, "no parameter 'clip'"),
        ({"score_params": 0.1}, "must be a dict"),
        ({"pos_label": 2}, "not a class"),
        (
            {"score_func": partial(tw.bns, pos_label=0), "pos_label": 1},
            "Remove it from",
        ),
        ({"score_func": feature_selection.chi2, "strategy": "max"}, "generic f"),
        ({"score_func": feature_selection.chi2, "strategy": "coverage"}, "generic f"),
        ({"score_func": feature_selection.chi2, "pos_label": 1}, "generic f"),
        (
            {"score_func": feature_selection.chi2, "score_params": {"a": 1}},
            "cannot be called with a",
        ),
        ({"score_func": lambda X, y: X[:1]}, "one score for each column"),
    ],
)
def test_selector_invalid_parameter_raises_and_preserves_last_fit(params, message):
    selector = TermWeightSelector().fit(X_BINARY[:, :3], Y_BINARY)
    expected_scores = selector.scores_
    with pytest.raises(ValueError, match=message):
        selector.set_params(**params).fit(X_BINARY, Y_BINARY)
    assert selector.n_features_in_ == 3
    assert_array_equal(selector.scores_, expected_scores)


@pytest.mark.parametrize(
    "params",
    [
        {"score_func": "BNS", "score_params": {"clip": 0.1}, "pos_label": 2},
        {"score_func": tw.bns, "score_params": {"clip": 0.1}, "pos_label": 2},
        {"score_func": partial(tw.bns, clip=0.1, pos_label=2)},
    ],
)
def test_selector_metric_as_name_function_or_partial_gives_same_scores(params):
    X, y = make_count_matrix()
    selector = TermWeightSelector(**params).fit(X, y)
    assert_array_equal(selector.scores_, tw.bns(X, y, clip=0.1, pos_label=2))
    assert selector.pvalues_ is None


def test_selector_pvalues_match_metric_function():
    X, y = make_count_matrix()
    selector = TermWeightSelector("g2", strategy="weighted").fit(X, y)
    assert_array_equal(selector.pvalues_, tw.log_likelihood(X, y)[1])


def test_selector_set_params_without_refit_applies_only_k():
    X, y = make_count_matrix()
    selector = TermWeightSelector(k=3).fit(X, y)
    selector.set_params(k=20, score_func="df", strategy="top_k")
    assert_array_equal(
        selector.transform(X), TermWeightSelector(k=20).fit_transform(X, y)
    )


def test_selector_transform_does_not_rescore():
    calls = []

    @tw.metric
    def record_call(t):
        calls.append(1)
        return t.tp

    selector = TermWeightSelector(record_call, k=5)
    X, y = make_count_matrix()
    selector.fit(X, y)
    calls.clear()
    selector.transform(X)
    selector.set_params(k=3).transform(X)
    assert not calls


def test_selector_returned_arrays_are_copies():
    selector = TermWeightSelector("chi2", k=2).fit(X_BINARY, Y_BINARY)
    selector.get_support()[:] = False
    selector.get_ranking()[:] = 3
    selector.scores_.sort()
    selector.pvalues_.sort()
    selector.classes_[:] = 9
    assert_allclose(selector.scores_, CHI2_BINARY)
    assert selector.pvalues_[2] == 1
    assert_array_equal(selector.classes_, [0, 1])
    assert_array_equal(selector.get_ranking(), [0, 5])
    assert_array_equal(selector.transform(X_BINARY), X_BINARY[:, [0, 5]])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
@pytest.mark.parametrize(
    "container_type", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
)
@pytest.mark.parametrize("k", [0.1, 0.9])
def test_selector_transform_preserves_dtype_and_sparse_interface(
    container_type, dtype, k
):
    X, y = make_count_matrix()
    X = X.astype(dtype)
    selector = TermWeightSelector(k=k).fit(X, y)
    X_selected = selector.transform(container_type(X))
    assert X_selected.dtype == dtype
    assert sparse.isspmatrix(X_selected) == sparse.isspmatrix(container_type(X))
    X_restored = selector.inverse_transform(X_selected).toarray()
    assert_array_equal(X_restored, X * selector.get_support())
    LinearSVC().fit(X_selected, y)  # raises on 64-bit indices


def test_selector_transform_wrong_column_count_or_nan_raises():
    selector = TermWeightSelector().fit(X_BINARY, Y_BINARY)
    with pytest.raises(ValueError, match="5 features"):
        selector.transform(sparse.csr_array(X_BINARY[:, :5]))
    with pytest.raises(ValueError, match="NaN"):
        selector.transform(sparse.csr_array(X_BINARY * np.nan))


def test_selector_feature_names_follow_last_input():
    pipeline = make_pipeline(
        CountVectorizer(), TermWeightSelector(k=2), MultinomialNB()
    )
    names = pipeline.fit(TEXTS, TOPICS)[:-1].get_feature_names_out()
    assert_array_equal(names, ["goal", "vote"])
    selector = TermWeightSelector().fit(
        pd.DataFrame(X_BINARY, columns=list("abcdef")), Y_BINARY
    )
    assert selector.fit_counts(selector.counts_).feature_names_in_[-1] == "f"
    assert not hasattr(
        selector.fit_counts(tw.count_terms(X_BINARY, Y_BINARY)), "feature_names_in_"
    )


def test_selector_unfitted_attribute_raises():
    for name in "scores_", "pvalues_", "classes_", "counts_":
        with pytest.raises(NotFittedError):
            getattr(TermWeightSelector(), name)


@pytest.mark.parametrize("enable_routing", [False, True])
def test_selector_in_pipeline_receives_sample_weight(enable_routing):
    weight = [2, 1, 1, 0, 1, 1, 1, 3]
    selector = TermWeightSelector("chi2")
    with config_context(enable_metadata_routing=enable_routing):
        if enable_routing:
            selector.set_fit_request(sample_weight=True)
        name = (
            "sample_weight" if enable_routing else "termweightselector__sample_weight"
        )
        make_pipeline(selector, "passthrough").fit(X_BINARY, Y_BINARY, **{name: weight})
    assert_allclose(selector.scores_, [10, 20 / 3, 5 / 3, 0, 0, 5 / 3])


def test_selector_parallel_grid_search_over_metrics_matches_serial():
    local_metric = tw.metric(lambda t: t.tpr - t.fpr)
    score_funcs = [getattr(tw, name) for name in METRICS]
    score_funcs += [
        partial(tw.bns, clip=0.01),
        lift,
        partial(lift, prior=3),
        local_metric,
    ]
    param_grid = {"termweightselector__score_func": score_funcs}
    pipeline = make_pipeline(TermWeightSelector(k=5), MultinomialNB())
    X, y = make_count_matrix(rows=200)

    def compute_mean_scores(n_jobs):
        search = GridSearchCV(pipeline, param_grid, cv=2, n_jobs=n_jobs)
        return search.fit(X, y).cv_results_["mean_test_score"]

    assert_array_equal(compute_mean_scores(n_jobs=1), compute_mean_scores(n_jobs=2))


def test_selector_concurrent_first_transforms_match_fit():
    X, y = make_count_matrix(rows=400, terms=2000)
    X = sparse.csr_array(X)
    expected = TermWeightSelector(k=50).fit_transform(X, y).toarray()
    with ThreadPoolExecutor(8) as executor:
        for _ in range(10):
            selector = TermWeightSelector(k=50).partial_fit(X[:9], y[:9])
            selector.partial_fit(X[9:], y[9:])
            for X_selected in executor.map(selector.transform, [X] * 8):
                assert_array_equal(X_selected.toarray(), expected)
            assert selector.counts_.n == 400


def score_with_ties_and_nan(X, y):
    return np.resize([1, np.nan, 2, -np.inf, 1], X.shape[1])


@pytest.mark.parametrize("k", [0, 3, 30, 38, "all"])
@pytest.mark.parametrize(
    "score_func",
    [feature_selection.chi2, feature_selection.f_classif, score_with_ties_and_nan],
)
def test_selector_generic_score_func_matches_select_k_best(score_func, k):
    X, y = make_count_matrix(rows=200)
    actual = TermWeightSelector(score_func, k=k)
    expected = feature_selection.SelectKBest(score_func, k=k)
    assert_array_equal(actual.fit(X, y).scores_, expected.fit(X, y).scores_)
    assert_array_equal(actual.pvalues_, expected.pvalues_)
    assert_array_equal(actual.get_support(), expected.get_support())


def test_selector_generic_score_func_accepts_continuous_or_missing_target():
    X = np.random.default_rng(0).normal(size=(30, 4))
    assert TermWeightSelector(feature_selection.r_regression, k=1).fit(
        X, X[:, 2]
    ).get_ranking() == [2]
    unsupervised = TermWeightSelector(lambda X, y: X[0], k=1).fit(X)
    assert unsupervised.get_ranking() == [X[0].argmax()]


def test_selector_generic_score_func_receives_params_and_weights():
    def compute_weighted_sum(X, y, sample_weight, sign):
        return sign * (sample_weight @ X)

    selector = TermWeightSelector(
        compute_weighted_sum, score_params={"sign": -1}, min_df=8
    )
    selector.fit(X_BINARY, Y_BINARY, sample_weight=np.full(8, 2))
    assert_array_equal(selector.scores_, -2 * X_BINARY.sum(axis=0))
    assert_array_equal(selector.get_support(True), [0, 1, 2, 3])
    with pytest.raises(ValueError, match="cannot be called with sample_weight"):
        TermWeightSelector(feature_selection.chi2).fit(
            X_BINARY, Y_BINARY, sample_weight=np.ones(8)
        )


def test_selector_generic_score_func_leaves_input_unsorted():
    X, y = make_count_matrix(rows=200)
    X_noncanonical = make_noncanonical_csr(X)
    TermWeightSelector(feature_selection.chi2, min_df=2).fit(X_noncanonical, y)
    assert_array_equal(X_noncanonical.indices, make_noncanonical_csr(X).indices)


@pytest.mark.parametrize("container_type", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("params", [{"k": 0}, {"k": 5, "min_df": 500}])
def test_selector_empty_selection_warns(params, container_type):
    selector = TermWeightSelector(**params)
    with pytest.warns(UserWarning, match="No features were selected"):
        X_selected = selector.fit_transform(container_type(X_BINARY), Y_BINARY)
    assert X_selected.shape == (8, 0)


@pytest.mark.parametrize("n_features", [20, 200])
def test_selector_presence_metric_on_continuous_features_raises(n_features):
    X, y = make_classification(1000, n_features, n_informative=5, random_state=0)
    X = MinMaxScaler().fit_transform(X)
    with pytest.warns(UserWarning, match="measurements"):
        lowered_k_selector = TermWeightSelector(k="all").fit(X, y).set_params(k=10)
    for run_case in (
        lambda: TermWeightSelector(k=10).fit(X, y),
        lambda: TermWeightSelector(k=10, strategy="coverage").fit(X, y),
        lambda: TermWeightSelector(k=10).partial_fit(X, y).transform(X),
        lambda: lowered_k_selector.transform(X),
        lambda: tw.TermWeightTransformer().fit(X, y),
    ):
        with pytest.raises(ValueError, match=r"f_classif.*count_chi2"):
            run_case()
    support_mask = TermWeightSelector("count_chi2", k=10).fit(X, y).get_support()
    assert_array_equal(
        support_mask,
        feature_selection.SelectKBest(feature_selection.chi2, k=10)
        .fit(X, y)
        .get_support(),
    )


@pytest.mark.parametrize("strategy", ["round_robin", "coverage", "top_k"])
def test_selector_normalized_uniform_weights_match_unweighted(strategy):
    X, y = make_count_matrix(rows=300, terms=400)
    selector = TermWeightSelector(k=390, min_df=2, strategy=strategy)
    expected = selector.fit(X, y).get_ranking()
    assert_array_equal(
        selector.fit(X, y, np.full(300, 1 / 300)).get_ranking(), expected
    )
