"""Test `TermWeightSelectorCV` against `GridSearchCV`."""

import sys
from functools import partial
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import chi2
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

import termweight as tw
from termweight import TermWeightSelector, TermWeightSelectorCV
from termweight._estimators import search as search_module

from support.datasets import lift, make_count_matrix

GRID = [
    {
        "score_func": ["ig", "ichi", lift],
        "k": [9, 2, 0.5],
        "strategy": ["round_robin", "coverage"],
    },
    {"score_func": ["bns"], "score_params": [{"clip": 0.1}, None], "min_df": [0, 9]},
]
X, Y = make_count_matrix(rows=150)


def make_grid_search(estimator, grid=GRID, selector=None, **options):
    prefixed_grid = [
        {f"selector__{name}": values for name, values in subgrid.items()}
        for subgrid in grid
    ]
    pipeline = Pipeline(
        [("selector", selector or TermWeightSelector()), ("estimator", estimator)]
    )
    return GridSearchCV(pipeline, prefixed_grid, error_score="raise", **options)


def assert_same_search(actual, expected):
    expected_keys = {key.replace("selector__", "") for key in expected.cv_results_}
    assert actual.cv_results_.keys() == expected_keys
    for key, values in expected.cv_results_.items():
        if key.endswith("test_score"):
            assert_allclose(actual.cv_results_[key], values, atol=1e-12)
    best_params = {
        f"selector__{name}": value for name, value in actual.best_params_.items()
    }
    assert best_params == expected.best_params_
    assert actual.best_score_ == pytest.approx(expected.best_score_)
    assert_array_equal(actual.get_ranking(), expected.best_estimator_[0].get_ranking())


@pytest.mark.parametrize(
    ("container_type", "n_jobs"), [(np.array, None), (sparse.csr_matrix, 2)]
)
def test_selector_cv_default_estimator_matches_grid_search(container_type, n_jobs):
    grid = [*GRID, {"score_func": [chi2], "k": [3, 8]}]
    y = pd.Series(np.array(list("wxyz"))[Y], index=np.arange(150)[::-1])
    actual = TermWeightSelectorCV(param_grid=grid, n_jobs=n_jobs).fit(
        container_type(X), y
    )
    assert_same_search(
        actual, make_grid_search(MultinomialNB(), grid).fit(container_type(X), y)
    )
    assert len(pd.DataFrame(actual.cv_results_)) == 24


def test_selector_cv_groups_and_pipeline_match_grid_search():
    svm = make_pipeline(TfidfTransformer(), LinearSVC(random_state=0))
    options = {"cv": GroupKFold(3), "scoring": "f1_macro"}
    groups = np.arange(150) % 7
    actual = TermWeightSelectorCV(svm, GRID, **options).fit(X, Y, groups=groups)
    assert_same_search(
        actual, make_grid_search(svm, **options).fit(X, Y, groups=groups)
    )


@pytest.mark.parametrize("container_type", [np.array, sparse.csr_array])
def test_selector_cv_multilabel_target_matches_grid_search(container_type):
    X, Y = make_count_matrix(rows=150, multilabel=True)
    actual = TermWeightSelectorCV(param_grid=GRID, cv=3).fit(X, container_type(Y))
    expected = make_grid_search(OneVsRestClassifier(MultinomialNB()), cv=3).fit(X, Y)
    assert_same_search(actual, expected)


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("enable_routing", [False, True])
def test_selector_cv_sample_weight_matches_grid_search(multilabel, enable_routing):
    X, Y = make_count_matrix(rows=150, multilabel=multilabel)
    weight = np.random.default_rng(0).uniform(0.1, 3, 150)
    with config_context(enable_metadata_routing=True):
        scoring = make_scorer(f1_score, average="micro")
        options = {"cv": 3, "scoring": scoring.set_score_request(sample_weight=True)}
        naive_bayes = MultinomialNB().set_fit_request(sample_weight=True)
        selector = TermWeightSelector().set_fit_request(sample_weight=True)
        model = OneVsRestClassifier(naive_bayes) if multilabel else naive_bayes
        expected = make_grid_search(model, selector=selector, **options)
        expected.fit(X, Y, sample_weight=weight)
    with config_context(enable_metadata_routing=enable_routing):
        actual = TermWeightSelectorCV(param_grid=GRID, **options)
        assert_same_search(actual.fit(X, Y, sample_weight=weight), expected)


def test_selector_cv_sample_weight_reaches_final_step_or_raises():
    weight = np.where(Y == 0, 20, 1)

    def compute_best_score(estimator):
        search = TermWeightSelectorCV(estimator, {"k": [5]})
        return search.fit(X, Y, sample_weight=weight).best_score_

    pipeline = make_pipeline("passthrough", MultinomialNB())
    assert compute_best_score(MultinomialNB()) == compute_best_score(pipeline)
    with pytest.raises(ValueError, match="does not take sample_weight"):
        TermWeightSelectorCV(KNeighborsClassifier()).fit(X, Y, sample_weight=weight)


@pytest.mark.parametrize(
    ("selector_request", "estimator_request", "scorer_request"),
    [(True, False, True), (True, True, False), (False, True, True)],
)
def test_selector_cv_routing_requests_in_pipeline_match_grid_search(
    selector_request, estimator_request, scorer_request
):
    weight = np.random.default_rng(0).gamma(1, size=150)
    groups = np.arange(150) % 7
    with config_context(enable_metadata_routing=True):
        naive_bayes = MultinomialNB().set_fit_request(sample_weight=estimator_request)
        scorer = make_scorer(f1_score, average="macro")
        scorer.set_score_request(sample_weight=scorer_request)
        options = {"cv": GroupKFold(3), "scoring": scorer}
        selector = TermWeightSelector().set_fit_request(sample_weight=selector_request)
        expected = make_grid_search(naive_bayes, selector=selector, **options)
        actual = TermWeightSelectorCV(naive_bayes, GRID, **options)
        if not selector_request:
            actual.set_fit_request(sample_weight=False)
        for model in expected, make_pipeline(actual, "passthrough"):
            model.fit(X, Y, sample_weight=weight, groups=groups)
    assert_same_search(actual, expected)


def test_selector_cv_positional_or_unrouted_metadata_raises():
    with pytest.raises(TypeError, match="positional"):
        TermWeightSelectorCV().fit(X, Y, np.ones(150))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        TermWeightSelectorCV().fit(X, Y, cost=np.ones(150))


@pytest.mark.parametrize(
    "scoring",
    [
        lambda estimator, X, y: estimator.score(X, y),
        make_scorer(lambda y, y_pred: np.mean(y == y_pred)),
    ],
)
def test_selector_cv_scorer_without_weights_warns_and_scores_unweighted(scoring):
    search = TermWeightSelectorCV(param_grid={"k": [5]}, scoring=scoring)
    expected_score = search.fit(X, Y).best_score_
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        assert (
            search.fit(X, Y, sample_weight=np.ones(150)).best_score_ == expected_score
        )


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")
@pytest.mark.parametrize(
    "config",
    [{"backend": "multiprocessing"}, {"backend": "threading"}, {"prefer": "processes"}],
)
def test_selector_cv_each_joblib_backend_matches_grid_search(config):
    search = TermWeightSelectorCV(param_grid=GRID, cv=2, n_jobs=2)
    with joblib.parallel_config(**config):
        search.fit(X, Y)
    assert_same_search(search, make_grid_search(MultinomialNB(), cv=2).fit(X, Y))


def test_selector_cv_random_labels_score_at_chance_level():
    # A higher score would mean that the selection has seen the test fold.
    X_random = np.random.default_rng(0).random((200, 5000)) < 0.1
    y = np.arange(200) % 2
    search = TermWeightSelectorCV(param_grid={"k": [100]}).fit(X_random, y)
    assert search.best_score_ < 0.62


@pytest.mark.parametrize(("tolerance", "k"), [(0, 30), (0.015, 20), (0.1, 10)])
def test_selector_cv_tolerance_selects_smallest_eligible_k(tolerance, k):
    def score_by_column_count(model, X, y):
        return {5: 0.5, 10: 0.85, 20: 0.89, 30: 0.9}[X.shape[1]]

    grid = {"k": [30, 5, 0.25, 20]}
    search = TermWeightSelectorCV(
        param_grid=grid, scoring=score_by_column_count, tolerance=tolerance
    )
    assert search.fit_transform(X, Y).shape[1] == k


def test_selector_cv_tolerance_with_equal_k_selects_best_score():
    grid = {"score_func": ["df", "ig", "pmi"], "k": [4]}
    search = TermWeightSelectorCV(param_grid=grid, tolerance=1).fit(X, Y)
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()


def test_selector_cv_estimator_params_match_grid_search_with_one_count_per_fold(
    monkeypatch,
):
    count_spy = mock.Mock(wraps=search_module.validate_and_count)
    monkeypatch.setattr(search_module, "validate_and_count", count_spy)
    selector_grid = {"k": [3, 9], "score_func": ["ig", "chi2"]}
    estimator_grid = {"estimator__C": [0.001, 1]}
    actual = TermWeightSelectorCV(LinearSVC(dual=False), selector_grid | estimator_grid)
    actual.fit(X, Y)
    assert count_spy.call_count == 5
    expected = make_grid_search(LinearSVC(dual=False), [selector_grid])
    expected.param_grid[0] |= estimator_grid
    expected.fit(X, Y)
    assert_allclose(
        actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"]
    )
    assert actual.best_params_["estimator__C"] == expected.best_params_["estimator__C"]
    legend = [text.get_text() for text in actual.plot().legend_.texts]
    assert "estimator__C=1" in str(legend)


@pytest.mark.filterwarnings("ignore:One or more of the test", "ignore:No features")
@pytest.mark.parametrize("error_score", [np.nan, 0])
def test_selector_cv_failed_fits_receive_error_score(error_score):
    grid = [{"k": [5], "pos_label": [9, 1]}, {"k": [0, 8]}]
    actual = TermWeightSelectorCV(param_grid=grid, error_score=error_score)
    expected = make_grid_search(MultinomialNB(), grid).set_params(
        error_score=error_score
    )
    for model in actual, expected:
        with pytest.warns(FitFailedWarning, match="10 fits failed"):
            model.fit(X, Y)
    assert_same_search(actual, expected)
    with pytest.raises(ValueError, match=r"^pos_label=9 is not a class"):
        actual.set_params(error_score="raise").fit(X, Y)


def test_selector_cv_default_grid_includes_all_terms():
    X, y = make_count_matrix(rows=100, terms=600)
    search = TermWeightSelectorCV(tolerance=0.01, cv=2).fit(X, y)
    results = pd.DataFrame(search.cv_results_)
    assert set(results.param_k) == {100, 200, 300, 500, "all"}
    full_model_score = cross_val_score(MultinomialNB(), X, y, cv=2).mean()
    assert results.mean_test_score[results.param_k == "all"].item() == full_model_score
    assert search.best_score_ >= full_model_score - 0.01
    annotations = {text.get_text() for text in search.plot().texts}
    assert annotations == {"all 600 terms", f"chosen: {search.get_support().sum()}"}


def test_selector_cv_verbose_prints_each_fold(capsys):
    TermWeightSelectorCV(cv=2).fit(X, Y)
    assert not capsys.readouterr().out
    TermWeightSelectorCV(cv=2, verbose=1).fit(X, Y)
    assert "fold 2/2" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"param_grid": {"select__k": [1]}}, "Invalid parameter"),
        ({"param_grid": {"k": [1, -1]}}, "k must be"),
        ({"param_grid": []}, "empty"),
        ({"tolerance": -1}, "tolerance"),
        ({"error_score": "ignore"}, "error_score"),
        ({"param_grid": {"estimator__C": [1]}}, "Invalid parameter"),
        ({"param_grid": {"pos_label": [9]}}, "All the 5 fits failed"),
        ({"scoring": ["f1", "accuracy"]}, "one name"),
        ({"scoring": lambda *_: np.nan}, "NaN"),
    ],
)
def test_selector_cv_invalid_parameter_raises_and_stays_unfitted(params, message):
    search = TermWeightSelectorCV(**params)
    with pytest.raises(ValueError, match=message):
        search.fit(X, Y)
    assert not [name for name in vars(search) if name.endswith("_")]


def test_selector_cv_plot_draws_one_curve_per_metric(monkeypatch):
    grid = {
        "score_func": ["chi2", chi2, partial(tw.bns, clip=0.1)],
        "k": ["all", 3, 0.5],
    }
    search = TermWeightSelectorCV(param_grid=grid).fit(X, Y)
    ax = pyplot.subplots()[1]
    assert search.plot(ax=ax) is ax
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == ["chi2", "sklearn.chi2", "bns, clip=0.1"]
    assert_array_equal(ax.lines[0].get_xdata(), [3, 20, 40])
    assert_array_equal(
        ax.lines[0].get_ydata(), search.cv_results_["mean_test_score"][[3, 6, 0]]
    )
    search.plot().figure.canvas.draw()
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"termweight\[plot\]"):
        search.plot()


@pytest.mark.parametrize("cv", [[], iter([])])
def test_selector_cv_empty_splits_raise(cv):
    with pytest.raises(ValueError, match="cv gave no folds"):
        tw.TermWeightSelectorCV(cv=cv).fit(*make_count_matrix())
