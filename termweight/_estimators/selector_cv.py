"""`TermWeightSelectorCV`: a selector that tunes itself by cross-validation."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.callback import CallbackSupportMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import BaseCrossValidator, ParameterGrid, check_cv
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils import check_array, metadata_routing
from sklearn.utils.validation import check_is_fitted

from termweight._count.labels import encode_labels
from termweight._count.validation import check_sample_weight, check_target
from termweight._estimators.base import BaseTermSelector
from termweight._estimators.callbacks import create_root_task, tear_down_callbacks
from termweight._estimators.search import (
    Candidate,
    CandidateSearch,
    format_cv_results,
    select_best_index,
)
from termweight._estimators.selector import TermWeightSelector
from termweight._plotting import draw_curves, mark_best_candidate
from termweight._score.registry import is_generic_score_func
from termweight._selection.ranking import Ranking
from termweight._utils.arrays import Array
from termweight._utils.parameters import check_n_jobs, check_number, resolve_k
from termweight._utils.types import (
    ArrayLike,
    MatrixLike,
    Params,
    SparseMatrix,
    TermBudget,
)
from termweight._utils.validation import check_input_types, describe_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The default grid's values of k: 100, 200, 300, 500, 1000 and so on.
DEFAULT_K_VALUES = [step * 10**power for power in range(2, 9) for step in (1, 2, 3, 5)]


class RoutedMetadata(NamedTuple):
    """The metadata of ``fit``, by consumer."""

    split_params: Params
    selector_weight: Array | None
    fit_params: Params
    score_params: Params


class TermWeightSelectorCV(BaseTermSelector, CallbackSupportMixin):
    """A :class:`TermWeightSelector` that finds its metric and k by cross-validation.

    The scores are those of ``GridSearchCV`` over ``Pipeline(selector, estimator)``, but
    each fold is counted once, and ranked once for each metric.

    Parameters
    ----------
    estimator : estimator, default=None
        The classifier that evaluates a selection. Pass the one that you will deploy, as
        the best k depends on it. None is ``MultinomialNB()``, one-vs-rest for
        multilabel targets.
    param_grid : dict or list of dicts, default=None
        Lists of values for the parameters of :class:`TermWeightSelector`, and for the
        estimator's, as in ``"estimator__C"``. None tries ``information_gain`` in
        round robin with k = 100, 200, 300, 500, 1000 and so on up to all the terms.
        It also tries coverage: up to 5000 with that metric, and 2000 with ``chi2``.
    cv : int, splitter or iterable, default=5
        As in ``GridSearchCV``.
    scoring : str or callable, default=None
        One score, as in ``GridSearchCV``. None is the estimator's own.
    tolerance : float, default=0.0
        If above 0, choose the smallest k that scores within this of the highest. With
        the default grid, 0.01 is within a point of the model of all the terms.
    n_jobs : int, default=None
        The number of folds to run in parallel.
    verbose : int, default=0
        If above 0, print a line as each fold ends.
    error_score : float or "raise", default=np.nan
        The score of a candidate that fails in a fold, with a warning.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As in ``GridSearchCV``, with no step prefix. The times exclude the counting
        and ranking that candidates share.
    best_index_ : int
        The best candidate's index in ``cv_results_``.
    best_params_ : dict
        Its parameters.
    best_score_ : float
        Its mean score over the folds.
    best_selector_ : TermWeightSelector
        Its selector, refitted on all the documents, which ``transform`` uses.
    n_features_in_ : int
        The number of terms seen in fitting.
    feature_names_in_ : ndarray of shape (n_terms,)
        The column names, if X had any.

    See Also
    --------
    TermWeightSelector : The selector that this tunes.
    TermWeightVectorizer : With ``k="all"``, a fast source of this step's input.

    Notes
    -----
    ``set_callbacks(ProgressBar())``, from ``sklearn.callback``, shows a bar for each
    fold, which advances with each candidate, for any ``n_jobs``. It requires ``rich``.
    The subtasks of ``"fit"`` are one ``"fold"`` per split, and then ``"refit"``. Those
    of a fold are one ``"candidate"`` per row of ``cv_results_``, failed or not, with
    that row's index as its ``task_id``.

    Callbacks are not propagated to ``estimator``, and cannot stop the search. Only the
    hooks of ``"fit"`` receive X and y, and none receives metadata or a
    ``fitted_estimator``. Pickling or copying a fitted instance omits its callbacks.

    Examples
    --------
    >>> from termweight import TermWeightSelectorCV
    >>> X = [[1, 0, 1], [1, 0, 0], [0, 1, 1], [0, 1, 0]] * 3
    >>> search = TermWeightSelectorCV(param_grid={"k": [1, 2, 3]}, cv=3)
    >>> search.fit(X, ["a", "a", "b", "b"] * 3).best_params_
    {'k': 2}
    """

    __metadata_request__fit: ClassVar[dict] = {"sample_weight": True, "groups": False}

    cv_results_: dict[str, Any]
    best_index_: int
    best_params_: Params
    best_score_: float
    best_selector_: TermWeightSelector

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        param_grid: Params | list[Params] | None = None,
        *,
        cv: int | BaseCrossValidator | Iterable = 5,
        scoring: str | Callable[..., float] | None = None,
        tolerance: float = 0.0,
        n_jobs: int | None = None,
        verbose: int = 0,
        error_score: float | str = np.nan,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.tolerance = tolerance
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.error_score = error_score

    @tear_down_callbacks
    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike | None = None,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Score every candidate, and fit the best on all the documents.

        Parameters
        ----------
        X : {sparse matrix, array-like} of shape (n_documents, n_terms)
        y : array-like of shape (n_documents,) or (n_documents, n_labels)
        groups : array-like of shape (n_documents,), default=None
            For a splitter such as ``GroupKFold``.
        sample_weight : array-like of shape (n_documents,), default=None
            Used in selecting, in fitting the estimator and in scoring. With metadata
            routing on, the estimator and the scorer get it only if they request it.
        **params : dict
            More metadata to route, if routing is on.

        Returns
        -------
        self : TermWeightSelectorCV
        """
        check_number("tolerance", self.tolerance, at_least=0)
        check_n_jobs(self.n_jobs)
        if self.error_score != "raise" and not isinstance(self.error_score, Real):
            raise ValueError("error_score must be 'raise' or a number.")
        X_checked, y_checked, weight = _check_training_data(X, y, sample_weight)
        n_terms = X_checked.shape[1]

        param_grid = self.param_grid
        if param_grid is None:
            param_grid = _build_default_grid(n_terms)
        candidate_params = list(ParameterGrid(param_grid))
        if not candidate_params:
            raise ValueError("param_grid is empty. Pass a dict of lists, or None.")
        estimator, scorer = self._resolve_estimator_and_scorer(
            is_multilabel=y_checked.ndim == 2
        )
        candidates = [
            Candidate.from_params(grid_point, estimator)
            for grid_point in candidate_params
        ]

        metadata = self._route_metadata(groups, weight, params)
        splitter = check_cv(self.cv, y_checked, classifier=is_classifier(estimator))
        splits = list(splitter.split(X_checked, y_checked, **metadata.split_params))
        if not splits:
            raise ValueError(
                "cv gave no folds: it is empty, or an exhausted generator. Pass a "
                "number of folds, a splitter, or a list of (train, test) indices."
            )

        search = CandidateSearch(
            candidates=candidates,
            scorer=scorer,
            error_score=self.error_score,
            X=X_checked,
            y=y_checked,
            sample_weight=metadata.selector_weight,
            fit_params=metadata.fit_params,
            score_params=metadata.score_params,
        )
        task = create_root_task(self, n_subtasks=len(splits) + 1)
        task.call_begin_hooks(X=X, y=y)
        search_task = task
        if task.context is not None and isinstance(self.cv, Iterator):
            # Workers receive the estimator for the hooks, and generators do not pickle.
            search_task = task._replace(estimator=copy(self).set_params(cv=splits))
        fold_results = search.evaluate_folds(
            splits, self.n_jobs, bool(self.verbose), search_task
        )
        cv_results = format_cv_results(candidate_params, fold_results)
        mean_scores = cv_results["mean_test_score"]
        k_values = np.array(
            [
                _resolve_candidate_k(grid_point, n_terms)
                for grid_point in candidate_params
            ]
        )
        best_index = select_best_index(mean_scores, k_values, self.tolerance)
        best_selector = candidates[best_index].selector
        with task.create_subtask("refit", len(splits)).call_hooks():
            best_selector.fit(X, y, metadata.selector_weight)
        self._commit_fit(
            X,
            cv_results_=cv_results,
            best_index_=best_index,
            best_params_=candidate_params[best_index],
            best_selector_=best_selector,
            best_score_=float(mean_scores[best_index]),
        )
        task.call_end_hooks(X=X, y=y)
        return self

    def _resolve_estimator_and_scorer(
        self, is_multilabel: bool = False
    ) -> tuple[BaseEstimator, Callable[..., float]]:
        """Return ``estimator`` or its default, and the scorer of ``scoring``."""
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError(
                "scoring must be one name or callable: candidates are ranked by a "
                "single score."
            )
        estimator = self.estimator
        if estimator is None:
            with config_context(enable_metadata_routing=True):
                estimator = MultinomialNB().set_fit_request(sample_weight=True)
                if is_multilabel:
                    estimator = OneVsRestClassifier(estimator)
                estimator.set_score_request(sample_weight=True)
        return estimator, check_scoring(estimator, self.scoring)

    def _route_metadata(
        self, groups: ArrayLike | None, sample_weight: Array | None, params: Params
    ) -> RoutedMetadata:
        """Distribute the metadata to the splitter, selector, estimator and scorer."""
        weight_params: Params = {}
        if sample_weight is not None:
            weight_params["sample_weight"] = sample_weight
        split_params: Params = {} if groups is None else {"groups": groups}
        if not get_config()["enable_metadata_routing"]:
            if params:
                raise ValueError(
                    f"Passing {', '.join(params)} requires "
                    "enable_metadata_routing=True."
                )
            return RoutedMetadata(
                split_params=split_params,
                selector_weight=sample_weight,
                fit_params=weight_params,
                score_params=weight_params,
            )
        metadata = weight_params | split_params | params
        routed = metadata_routing.process_routing(self, "fit", **metadata)
        weight_request = super().get_metadata_routing().fit.requests["sample_weight"]
        return RoutedMetadata(
            split_params=routed.splitter.split,
            selector_weight=None if weight_request is False else sample_weight,
            fit_params=routed.estimator.fit,
            score_params=routed.scorer.score,
        )

    def get_metadata_routing(self) -> metadata_routing.MetadataRouter:
        """Return the routing from ``fit`` to the estimator, splitter and scorer."""
        estimator, scorer = self._resolve_estimator_and_scorer()
        splitter = self.cv if hasattr(self.cv, "split") else None
        router = metadata_routing.MetadataRouter(type(self).__name__)
        for name, callee, consumer in (
            ("estimator", "fit", estimator),
            ("splitter", "split", splitter),
            ("scorer", "score", scorer),
        ):
            mapping = metadata_routing.MethodMapping()
            mapping.add(caller="fit", callee=callee)
            mapping.add(caller="fit_transform", callee=callee)
            router.add(method_mapping=mapping, **{name: consumer})
        return router.add_self_request(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the score against k, and mark the best candidate and the full model.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a figure.

        Returns
        -------
        ax : matplotlib Axes
        """
        check_is_fitted(self)
        n_terms = self.n_features_in_
        curves: dict[str, list[tuple[int, float, float]]] = {}
        full_model_scores = []
        for params, mean_score, std_score in zip(
            self.cv_results_["params"],
            self.cv_results_["mean_test_score"],
            self.cv_results_["std_test_score"],
            strict=True,
        ):
            k = _resolve_candidate_k(params, n_terms)
            curve = curves.setdefault(_format_legend_label(params), [])
            curve.append((k, mean_score, std_score))
            if k == n_terms:
                full_model_scores.append(mean_score)
        score_name = self.scoring if isinstance(self.scoring, str) else "score"
        axes = draw_curves(curves, f"cross-validated {score_name}", ax)

        best_k = _resolve_candidate_k(self.best_params_, n_terms)
        full_model_point = None
        if full_model_scores:
            full_model_point = n_terms, float(np.fmax.reduce(full_model_scores))
        mark_best_candidate(axes, (best_k, self.best_score_), full_model_point)
        return axes

    def _get_ranking_and_k(self) -> tuple[Ranking, TermBudget]:
        check_is_fitted(self)
        return self.best_selector_._get_ranking_and_k()

    def _mark_transformed(self) -> None:
        self.best_selector_._mark_transformed()


def _build_default_grid(n_terms: int) -> list[Params]:
    """Return the combinations of metric and strategy that lead the benchmarks."""
    k_values = [k for k in DEFAULT_K_VALUES if k < n_terms]
    # Coverage gains little beyond a few thousand terms.
    combinations = [
        ("information_gain", "coverage", [k for k in k_values if k <= 5000]),
        ("chi2", "coverage", [k for k in k_values if k <= 2000]),
        ("information_gain", "round_robin", [*k_values, "all"]),
    ]
    return [
        {"score_func": [score_func], "strategy": [strategy], "k": k_grid}
        for score_func, strategy, k_grid in combinations
        if k_grid
    ]


def _check_training_data(
    X: MatrixLike, y: MatrixLike | None, sample_weight: ArrayLike | None
) -> tuple[Array | SparseMatrix, Array, Array | None]:
    """Convert the input to forms that support row indexing and suit any classifier."""
    check_input_types(X=X)
    X_checked = check_array(X, accept_sparse="csr", input_name="X")
    n_rows = X_checked.shape[0]
    target = check_target(y, n_rows)
    if isinstance(target, np.ndarray):
        classes, class_indices = encode_labels(target, partial(describe_row, y))
        y_checked = classes[class_indices]
    else:  # a sparse indicator matrix
        y_checked = target.astype(np.int8).toarray()
    return X_checked, y_checked, check_sample_weight(sample_weight, n_rows)


def _resolve_candidate_k(params: Params, n_terms: int) -> int:
    """Return how many of `n_terms` terms a candidate with `params` selects."""
    return resolve_k(params.get("k", TermWeightSelector().k), n_terms)


def _format_legend_label(params: Params) -> str:
    """Return the name of the metric in `params`, and every other parameter but k."""
    score_func = params.get("score_func", TermWeightSelector().score_func)
    # Unwrap a functools.partial.
    bound_params = getattr(score_func, "keywords", {})
    score_func = getattr(score_func, "func", score_func)
    metric_name = getattr(score_func, "__name__", str(score_func))
    if is_generic_score_func(score_func):
        package_name = score_func.__module__.partition(".")[0]
        metric_name = f"{package_name}.{metric_name}"
    assignments = [
        f"{name}={value}"
        for name, value in (bound_params | params).items()
        if name not in ("score_func", "k")
    ]
    return ", ".join([metric_name, *assignments])
