"""Cross-validate many selectors, counting once per fold and ranking once per metric."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from termweight._count.counting import validate_and_count
from termweight._estimators.callbacks import FitTask
from termweight._estimators.selector import TermWeightSelector
from termweight._selection.ranking import SelectorParams, rank_terms
from termweight._utils.arrays import Array
from termweight._utils.columns import ColumnSelector
from termweight._utils.parameters import resolve_k
from termweight._utils.types import MatrixLike, Params, SparseMatrix

_ESTIMATOR_PREFIX = "estimator__"


class Candidate(NamedTuple):
    """A point of the grid: an unfitted selector, and the estimator to evaluate it."""

    selector: TermWeightSelector
    estimator: BaseEstimator

    @classmethod
    def from_params(cls, params: Params, estimator: BaseEstimator) -> Candidate:
        """Split and validate `params`. ``estimator__C`` sets C on the `estimator`."""
        estimator = clone(params.get("estimator", estimator))
        selector_params = {}
        for name, value in params.items():
            if name.startswith(_ESTIMATOR_PREFIX):
                estimator.set_params(**{name.removeprefix(_ESTIMATOR_PREFIX): value})
            elif name != "estimator":
                selector_params[name] = value
        selector = TermWeightSelector().set_params(**selector_params)
        SelectorParams(vars(selector))  # raises before any fold is run
        return cls(selector, estimator)


class CandidateGroup(NamedTuple):
    """Candidates whose selectors differ only in k, and so share one ranking."""

    params: SelectorParams
    #: The number of terms to select, by candidate index.
    k_by_candidate: dict[int, int]


class FoldResult(NamedTuple):
    """The results of one fold. Each array has one element per candidate."""

    test_scores: Array
    fit_times: Array
    score_times: Array
    #: One message per failed candidate.
    errors: list[str]


class CandidateSearch(NamedTuple):
    """The candidates, the validated data, and the metadata for fitting and scoring."""

    candidates: list[Candidate]
    scorer: Callable[..., float]
    error_score: float | str
    X: Array | SparseMatrix
    y: Array
    #: The weights for the selectors. Those for the estimator are in `fit_params`.
    sample_weight: Array | None
    fit_params: Params
    score_params: Params

    def evaluate_folds(
        self,
        splits: list[tuple[Array, Array]],
        n_jobs: int | None,
        verbose: bool,
        parent_task: FitTask,
    ) -> list[FoldResult]:
        """Evaluate every candidate on each (train, test) pair of `splits`."""
        fold_tasks = [
            parent_task.create_subtask("fold", i, len(self.candidates))
            for i in range(len(splits))
        ]
        results = _create_parallel(n_jobs, is_lazy=verbose)(
            delayed(self._evaluate_fold)(train, test, task)
            for (train, test), task in zip(splits, fold_tasks, strict=True)
        )
        fold_results = []
        for number, result in enumerate(results, 1):
            fold_results.append(result)
            if verbose:  # a progress bar would overwrite the output of a worker process
                print(
                    f"[TermWeightSelectorCV] fold {number}/{len(splits)}: the best "
                    f"score is {np.fmax.reduce(result.test_scores):.4f}",
                    flush=True,
                )
        errors = [error for result in fold_results for error in result.errors]
        if errors:
            n_fits = len(splits) * len(self.candidates)
            causes = "\n".join(dict.fromkeys(errors))
            if len(errors) == n_fits:
                raise ValueError(f"All the {n_fits} fits failed:\n{causes}")
            warnings.warn(
                f"{len(errors)} fits failed out of {n_fits}, and their score is set to "
                f"{self.error_score}. Pass error_score='raise' for a traceback.\n"
                f"{causes}",
                FitFailedWarning,
                stacklevel=4,
            )
        return fold_results

    def _evaluate_fold(self, train: Array, test: Array, task: FitTask) -> FoldResult:
        task.call_begin_hooks()
        X_train = self.X[train]
        X_test = self.X[test]
        y_train = self.y[train]
        train_weight = None if self.sample_weight is None else self.sample_weight[train]
        n_terms = X_train.shape[1]
        n_candidates = len(self.candidates)
        result = FoldResult(
            test_scores=np.zeros(n_candidates),
            fit_times=np.zeros(n_candidates),
            score_times=np.zeros(n_candidates),
            errors=[],
        )

        groups = self._group_candidates()
        metrics = [group.params.metric for group in groups if group.params.metric]
        count_result = None
        if metrics:
            with_term_frequency = any(metric.with_term_frequency for metric in metrics)
            count_result = validate_and_count(
                X_train, y_train, train_weight, with_term_frequency
            )

        for group in groups:
            k_values = group.k_by_candidate.values()
            is_ranked = False
            with self._record_failure(result, list(group.k_by_candidate)):
                # Selecting every term requires no ordering.
                n_ranked = max((k for k in k_values if k < n_terms), default=0)
                ranking = rank_terms(
                    group.params, n_ranked, X_train, y_train, train_weight, count_result
                )
                # Slice the full vocabulary once, and each smaller k from the result.
                superset = ranking.get_column_selector(max(k_values))
                X_train_superset = superset.select_columns(X_train)
                X_test_superset = superset.select_columns(X_test)
                is_ranked = True
            for i, k in group.k_by_candidate.items():
                # An exception in a hook is not a failure of the candidate.
                with (
                    task.create_subtask("candidate", i).call_hooks(),
                    self._record_failure(result, [i]),
                ):
                    if not is_ranked:
                        continue
                    start_time = time.perf_counter()
                    estimator = clone(self.candidates[i].estimator)
                    support_mask = ranking.get_column_selector(k).mask
                    subset = ColumnSelector(support_mask[superset.mask])
                    self._fit_estimator(
                        estimator, subset.select_columns(X_train_superset), train
                    )
                    fit_end_time = time.perf_counter()
                    result.test_scores[i] = self._score_estimator(
                        estimator, subset.select_columns(X_test_superset), test
                    )
                    result.fit_times[i] = fit_end_time - start_time
                    result.score_times[i] = time.perf_counter() - fit_end_time
        task.call_end_hooks()
        return result

    @contextmanager
    def _record_failure(
        self, result: FoldResult, candidate_indices: list[int]
    ) -> Iterator[None]:
        """Record an exception in `result` as a failure of the `candidate_indices`."""
        try:
            yield
        except Exception as error:
            if self.error_score == "raise":
                raise
            result.test_scores[candidate_indices] = self.error_score
            message = f"{type(error).__name__}: {error}"
            result.errors.extend([message] * len(candidate_indices))

    def _group_candidates(self) -> list[CandidateGroup]:
        groups: dict[tuple[int, ...], CandidateGroup] = {}
        for i, candidate in enumerate(self.candidates):
            params = vars(candidate.selector)
            # Values may be unhashable, but ParameterGrid reuses the same objects.
            key = tuple(id(value) for name, value in params.items() if name != "k")
            if key not in groups:
                groups[key] = CandidateGroup(SelectorParams(params), k_by_candidate={})
            groups[key].k_by_candidate[i] = resolve_k(params["k"], self.X.shape[1])
        return list(groups.values())

    def _index_metadata(self, metadata: Params, rows: Array) -> Params:
        """Restrict to `rows` each value of `metadata` that has one element per row."""
        indexed = dict(metadata)
        for name, value in metadata.items():
            if np.shape(value)[:1] == self.y.shape[:1]:
                indexed[name] = np.asarray(value)[rows]
        return indexed

    def _fit_estimator(
        self, estimator: BaseEstimator, X: MatrixLike, rows: Array
    ) -> BaseEstimator:
        """Fit `estimator` on `X`, with the labels and the metadata of `rows`."""
        y = self.y[rows]
        params = self._index_metadata(self.fit_params, rows)
        if not params or get_config()["enable_metadata_routing"]:
            return estimator.fit(X, y, **params)
        final_step = estimator
        prefix = ""
        while isinstance(final_step, Pipeline):
            step_name, final_step = final_step.steps[-1]
            prefix += f"{step_name}__"
        if has_fit_parameter(final_step, "sample_weight"):
            prefixed_params = {prefix + name: value for name, value in params.items()}
            return estimator.fit(X, y, **prefixed_params)
        # A meta-estimator, such as OneVsRestClassifier, takes weights only by routing.
        with config_context(enable_metadata_routing=True):
            if get_routing_for_object(estimator).consumes("fit", params):
                return estimator.fit(X, y, **params)
        raise ValueError(
            f"{type(final_step).__name__}.fit does not take sample_weight. Omit it, "
            "or call set_fit_request(sample_weight=True) on the inner estimator."
        )

    def _score_estimator(
        self, estimator: BaseEstimator, X: MatrixLike, rows: Array
    ) -> float:
        """Score `estimator` on `X`, with the labels and the metadata of `rows`."""
        y = self.y[rows]
        params = self._index_metadata(self.score_params, rows)
        try:
            return self.scorer(estimator, X, y, **params)
        except TypeError as error:
            if "unexpected keyword argument 'sample_weight'" not in str(error):
                raise
        warnings.warn(
            f"{self.scorer} does not support sample_weight, so scores are unweighted.",
            stacklevel=2,
        )
        return self.scorer(estimator, X, y)


def _create_parallel(n_jobs: int | None, is_lazy: bool) -> Parallel:
    """Create a `Parallel` that yields each result once it is ready, if `is_lazy`."""
    if is_lazy:
        with suppress(ValueError):  # the "multiprocessing" backend returns only lists
            return Parallel(n_jobs, return_as="generator")
    return Parallel(n_jobs)


def format_cv_results(
    candidate_params: list[Params], fold_results: list[FoldResult]
) -> dict[str, Any]:
    """Build ``cv_results_`` from `fold_results`, in the format of `GridSearchCV`."""
    cv_results: dict[str, Any] = {"params": candidate_params}
    for name in sorted(set().union(*candidate_params)):
        column = np.ma.masked_all(len(candidate_params), dtype=object)
        for i, params in enumerate(candidate_params):
            if name in params:
                column[i] = params[name]
        cv_results[f"param_{name}"] = column
    for i, result in enumerate(fold_results):
        cv_results[f"split{i}_test_score"] = result.test_scores
    measurements = {
        "test_score": [result.test_scores for result in fold_results],
        "fit_time": [result.fit_times for result in fold_results],
        "score_time": [result.score_times for result in fold_results],
    }
    for name, values_by_fold in measurements.items():
        # One C-contiguous row per candidate, so that sums round as in GridSearchCV.
        values = np.ascontiguousarray(np.transpose(values_by_fold))
        cv_results[f"mean_{name}"] = values.mean(axis=1)
        cv_results[f"std_{name}"] = values.std(axis=1)
    losses = np.nan_to_num(-cv_results["mean_test_score"], nan=np.inf)
    cv_results["rank_test_score"] = rankdata(losses, method="min").astype(np.int32)
    return cv_results


def select_best_index(scores: Array, k_values: Array, tolerance: float) -> int:
    """Return the candidate of the smallest k within `tolerance` of the best score.

    If `tolerance` is 0, return the first candidate with the best score.
    """
    if np.isnan(scores).all():
        raise ValueError(
            "Every candidate scored NaN. Use a scoring that is defined on every fold, "
            "or fewer folds."
        )
    eligible_indices = np.flatnonzero(scores >= np.nanmax(scores) - tolerance)
    if not tolerance:
        return int(eligible_indices[0])
    return int(min(eligible_indices, key=lambda i: (k_values[i], -scores[i])))
