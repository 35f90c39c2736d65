"""Validate a selector's parameters, and rank the terms of its input."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_array, check_X_y

from termweight._count.counting import CountResult, validate_and_count
from termweight._count.counts import TermCounts
from termweight._count.validation import check_sample_weight
from termweight._persistence import StateDict
from termweight._score.evaluator import MetricEvaluator
from termweight._score.registry import bind_metric
from termweight._selection.coverage import select_by_coverage
from termweight._selection.round_robin import select_round_robin
from termweight._selection.top_k import ScoredTerms, argsort_top_k, select_top_k
from termweight._utils.arrays import Array
from termweight._utils.columns import ColumnSelector
from termweight._utils.parameters import (
    check_choice,
    check_n_jobs,
    check_parameter,
    is_integer,
    is_number,
    resolve_k,
)
from termweight._utils.types import ArrayLike, MatrixLike, Params, TermBudget
from termweight._utils.validation import check_input_types


class Strategy(NamedTuple):
    """A selection function and its requirements."""

    #: Returns the indices of the first n terms, in selection order.
    select_terms: Callable[[ScoredTerms, int], Array]
    #: Whether it requires the document-term matrix in addition to the counts.
    requires_X: bool = False
    #: The aggregate of ``scores_``, or None to use that of the metric.
    aggregate: str | None = None


STRATEGIES = {
    "round_robin": Strategy(select_round_robin),
    "coverage": Strategy(select_by_coverage, requires_X=True),
    "top_k": Strategy(select_top_k),
    "max": Strategy(select_top_k, aggregate="max"),
    "weighted": Strategy(select_top_k, aggregate="weighted"),
}


class SelectorParams:
    """A validated snapshot of an estimator's selection parameters at fit time."""

    NAMES = ("score_func", "strategy", "score_params", "pos_label", "min_df", "n_jobs")

    def __init__(self, params: Mapping[str, Any]) -> None:
        #: The constructor argument that recreates this object.
        self.raw_params: Params = {name: params[name] for name in self.NAMES}
        self.raw_params["score_params"] = copy(params["score_params"])
        self.min_df = params["min_df"]
        self.n_jobs = params["n_jobs"]
        strategy_name = params["strategy"]
        pos_label = params["pos_label"]

        resolve_k(params.get("k", 0), 1)  # Only validates k, which is not stored.
        check_choice("strategy", strategy_name, STRATEGIES)
        _check_min_df(self.min_df)
        check_n_jobs(self.n_jobs)

        strategy = STRATEGIES[strategy_name]
        self.select_terms = strategy.select_terms
        self.requires_X = strategy.requires_X
        #: None if ``score_func`` is a generic ``f(X, y)``.
        self.metric = bind_metric(
            params["score_func"],
            self.raw_params["score_params"],
            pos_label=pos_label,
            aggregate=strategy.aggregate,
        )
        requires_class_scores = (
            strategy.requires_X
            or strategy.aggregate is not None
            or pos_label is not None
        )
        if requires_class_scores and self.metric is None:
            setting = (
                f"strategy={strategy_name!r}" if pos_label is None else "pos_label"
            )
            raise ValueError(
                f"{setting} requires per-class scores, which a generic f(X, y) does "
                "not return. Use strategy='top_k' without pos_label, or a termweight "
                "metric: 'count_chi2' is scikit-learn's chi2."
            )

    def compute_min_df_mask(self, counts: TermCounts) -> Array:
        """Compute the mask of the terms of `counts` that satisfy ``min_df``."""
        scale = counts._unit_weight if is_integer(self.min_df) else counts.n
        return counts.df >= self.min_df * scale * (1 - 1e-12)


def _check_min_df(min_df: float) -> None:
    is_valid = is_number(min_df) and min_df >= 0 and (is_integer(min_df) or min_df <= 1)
    expected = "a non-negative integer number of documents, or a fraction in [0, 1]"
    check_parameter(is_valid, "min_df", min_df, expected)


@dataclass(eq=False)
class Ranking:
    """The scores of the terms, and their selection order, computed on demand.

    Fields are replaced but never mutated, so threads can share it without a lock.
    """

    params: SelectorParams
    scores: Array
    #: The terms that satisfy ``min_df``, or None if that is 0.
    min_df_mask: Array | None
    #: The term indices for the largest k so far. Those for a smaller k are a prefix.
    order: Array
    #: Set for a termweight metric.
    counts: TermCounts | None = None
    #: Set for a generic ``f(X, y)`` that returns p-values.
    pvalues: Array | None = None
    #: `ScoringTable.totals` of the complete vocabulary, for reports on selected terms.
    totals: dict[str, Array] | None = None
    #: The last result of `get_column_selector`, after its resolved k.
    _selector_cache: tuple[int, ColumnSelector] | None = None

    def get_top_k(self, k: TermBudget) -> Array:
        """Return the indices of the first `k` terms, extending `order` if necessary."""
        n_to_select = resolve_k(k, len(self.scores))
        if self.min_df_mask is not None:
            n_to_select = min(n_to_select, int(self.min_df_mask.sum()))
        order = self.order  # Read it once, since another thread may replace it.
        if n_to_select <= len(order):
            return order[:n_to_select]
        if self.params.requires_X:
            strategy_name = self.params.raw_params["strategy"]
            raise ValueError(
                f"strategy={strategy_name!r} requires X to select more terms than it "
                f"was fitted for. Call fit again with k={k!r}."
            )
        order = self._compute_order(n_to_select)
        self.order = order
        return order

    def _compute_order(self, n_to_select: int) -> Array:
        metric = self.params.metric
        if metric is None or self.counts is None:
            scores = self.scores.astype(np.float64)
            scores[np.isnan(scores)] = np.finfo(np.float64).min  # As in SelectKBest.
            return argsort_top_k(scores, n_to_select, mask=self.min_df_mask)
        metric.check_density(self.counts, raise_error=n_to_select < len(self.scores))
        evaluator = MetricEvaluator(self.counts, metric)  # Too large to cache.
        terms = ScoredTerms(evaluator, self.scores, self.min_df_mask)
        return self.params.select_terms(terms, n_to_select)

    def get_column_selector(self, k: TermBudget) -> ColumnSelector:
        """Return the selector of the first `k` terms, which is cached for one `k`."""
        n_terms = len(self.scores)
        n_to_select = resolve_k(k, n_terms)
        cache = self._selector_cache  # Read it once, as another thread may replace it.
        if cache is not None:
            n_cached, selector = cache
            if n_cached == n_to_select:
                return selector
        if n_to_select < n_terms:
            support_mask = np.zeros(n_terms, dtype=bool)
            support_mask[self.get_top_k(k)] = True
        elif self.min_df_mask is not None:  # Selecting all terms requires no order.
            support_mask = self.min_df_mask
        else:
            support_mask = np.ones(n_terms, dtype=bool)
        selector = ColumnSelector(support_mask)
        self._selector_cache = (n_to_select, selector)
        return selector

    def to_state_dict(self, k: TermBudget) -> StateDict:
        """Convert to primitive values that do not depend on what has been cached.

        They include the order for `k`, so that no later release can change the
        selected terms.
        """
        n_terms = len(self.scores)
        order = self.order if self.params.requires_X else self.order[:0]
        with suppress(ValueError):  # An invalid k raises in transform instead.
            if not len(order) and resolve_k(k, n_terms) < n_terms:
                order = self.get_top_k(k)
        return {
            "scores": self.scores,
            "min_df_mask": self.min_df_mask,
            "order": order.copy(),
            "pvalues": self.pvalues,
        }

    @classmethod
    def from_state_dict(
        cls, saved: StateDict, params: SelectorParams, counts: TermCounts | None
    ) -> Self:
        """Invert `to_state_dict`, whose result omits `params` and `counts`."""
        return cls(
            params=params,
            scores=saved["scores"],
            min_df_mask=saved["min_df_mask"],
            order=saved["order"],
            counts=counts,
            pvalues=saved["pvalues"],
        )


def rank_terms(
    params: SelectorParams,
    k: TermBudget,
    X: MatrixLike | TermCounts | None,
    y: MatrixLike | None = None,
    sample_weight: ArrayLike | None = None,
    count_result: CountResult | None = None,
) -> Ranking:
    """Score the terms of `X`, and compute the order of the first `k`.

    If `count_result` is given, a termweight metric uses it instead of counting `X`.
    """
    metric = params.metric
    if metric is None:
        return _rank_with_generic_score_func(params, X, y, sample_weight)
    if count_result is None:
        count_result = validate_and_count(
            X,
            y,
            sample_weight,
            metric.with_term_frequency,
            params.n_jobs,
            params.requires_X,
        )
    counts, matrix = count_result
    evaluator = MetricEvaluator(counts, metric)
    n_to_select = resolve_k(k, counts.n_terms)
    drops_terms = n_to_select < counts.n_terms
    metric.check_density(counts, raise_error=drops_terms)
    scores = evaluator.score_terms(metric.aggregate)
    min_df_mask = params.compute_min_df_mask(counts) if params.min_df else None
    order = np.empty(0, np.intp)
    if drops_terms or params.requires_X:
        terms = ScoredTerms(evaluator, scores, min_df_mask, matrix)
        order = params.select_terms(terms, n_to_select)
    return Ranking(
        params=params,
        scores=scores,
        min_df_mask=min_df_mask,
        order=order,
        counts=counts,
        totals=evaluator.table.totals,
    )


def _rank_with_generic_score_func(
    params: SelectorParams,
    raw_X: MatrixLike | TermCounts | None,
    y: MatrixLike | None,
    sample_weight: ArrayLike | None,
) -> Ranking:
    """Validate the input, and score it with a ``score_func`` that is no metric."""
    score_func = params.raw_params["score_func"]
    kwargs = dict(params.raw_params["score_params"] or {})
    check_input_types(X=raw_X, y=y)
    if y is None:
        X = check_array(raw_X, accept_sparse=["csr", "csc"], input_name="X")
    else:
        X, y = check_X_y(raw_X, y, accept_sparse=["csr", "csc"], multi_output=True)
    n_samples, n_terms = X.shape
    if sample_weight is not None:
        kwargs["sample_weight"] = check_sample_weight(sample_weight, n_samples)
    if kwargs:
        try:
            inspect.signature(score_func).bind(X, y, **kwargs)
        except TypeError as error:
            raise ValueError(
                f"score_func cannot be called with {', '.join(kwargs)} ({error}). Omit "
                "the argument, or use a termweight metric, which accepts sample_weight."
            ) from None
    if not isinstance(X, np.ndarray):
        # scikit-learn's score functions and `!=` both sort sparse indices in place.
        X = X.copy()

    min_df_mask = None
    if params.min_df:
        constant_y = np.zeros(n_samples)
        counts = validate_and_count(X != 0, constant_y, sample_weight, False).counts
        min_df_mask = params.compute_min_df_mask(counts)

    result = score_func(X, y, **kwargs)
    scores, pvalues = result if isinstance(result, list | tuple) else (result, None)
    if np.shape(scores) != (n_terms,):
        raise ValueError(
            f"score_func returned scores of shape {np.shape(scores)} for {n_terms} "
            "terms. It must return one score for each column, or (scores, pvalues)."
        )
    return Ranking(
        params=params,
        scores=np.asarray(scores),
        min_df_mask=min_df_mask,
        order=np.empty(0, np.intp),
        pvalues=None if pvalues is None else np.asarray(pvalues),
    )
