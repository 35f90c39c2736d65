"""`TermWeightSelector`: select the columns of a document-term matrix."""

from contextlib import suppress
from copy import copy
from typing import Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from termweight._count.accumulator import CountAccumulator
from termweight._count.counts import TermCounts
from termweight._count.validation import check_labeled_matrix
from termweight._estimators.base import BaseTermSelector
from termweight._estimators.state import (
    SelectionState,
    add_chunk,
    load_selection_state,
    reraise_as_not_fitted,
)
from termweight._persistence import StateDict
from termweight._score.evaluator import MetricEvaluator
from termweight._score.registry import is_generic_score_func
from termweight._selection.ranking import (
    STRATEGIES,
    Ranking,
    SelectorParams,
    rank_terms,
)
from termweight._utils.arrays import Array
from termweight._utils.types import (
    ArrayLike,
    Label,
    MatrixLike,
    Params,
    ScoreFunctionLike,
    TermBudget,
)


def _supports_partial_fit(selector: TermWeightSelector) -> bool:
    """Return True if counts suffice to select, or raise AttributeError with the cause.

    This is the ``available_if`` predicate of ``partial_fit`` and ``fit_counts``.
    """
    strategy = STRATEGIES.get(str(selector.strategy))
    requires_documents = strategy is not None and strategy.requires_X
    if requires_documents or is_generic_score_func(selector.score_func):
        raise AttributeError(
            f"strategy={selector.strategy!r} with this score_func requires all the "
            "documents in memory. Call fit, or use strategy='round_robin' with a "
            "termweight metric."
        )
    return True


class TermWeightSelector(BaseTermSelector):
    """Select the k terms that best discriminate between the classes.

    Parameters
    ----------
    score_func : str or callable, default="information_gain"
        A metric's name or abbreviation in any letter case, a termweight score function
        or a ``functools.partial`` of one. With a generic ``f(X, y)``, such as
        scikit-learn's ``f_classif``, the selector is exactly ``SelectKBest``.
    k : int, float or "all", default=1000
        The number of terms to select, or a fraction of them in (0, 1]. A k above the
        number of terms selects all. A new k takes effect without a refit, except a
        higher one under ``strategy="coverage"``.
    strategy : str, default="round_robin"
        How to select k terms from their scores. Ties go to the later column, and terms
        that occur in no training document are ranked last.

        - ``"round_robin"``: each class in turn selects its best remaining term, among
          those that are significantly more frequent in it than outside it. Once none is
          left, the rest are ranked by ``scores_``. With two classes, ``pos_label`` or
          ``document_frequency`` this is ``"top_k"``.
        - ``"coverage"``: the same, for two classes too, but the terms are rescored
          during selection, with more weight on the documents that no selected term
          explains yet.
        - ``"top_k"``: the highest scores of the metric as published.
        - ``"max"``, ``"weighted"``: the highest of that aggregate over the classes.
    score_params : dict, default=None
        Keyword arguments of the metric, such as ``{"clip": 1e-4}`` for ``bns``.
    pos_label : label, default=None
        Score only this class against the rest.
    min_df : int or float, default=0
        Never select a term that is in fewer documents, or a smaller fraction of them.
    n_jobs : int, default=None
        The number of threads for counting large input. The result is the same for any
        value. A plain function as `score_func`, such as ``f_classif``, ignores it.

    Attributes
    ----------
    n_features_in_ : int
        The number of terms seen in fitting.
    feature_names_in_ : ndarray of shape (n_terms,)
        The column names, if X had any.

    See Also
    --------
    TermWeightVectorizer : Vectorize and select in one step, several times faster.
    TermWeightSelectorCV : Choose the metric and k by cross-validation.
    top_terms : List the selected terms of each class.

    Examples
    --------
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.pipeline import make_pipeline
    >>> from termweight import TermWeightSelector
    >>> texts = ["goal match the", "goal team the", "vote law the", "vote tax the"]
    >>> pipeline = make_pipeline(CountVectorizer(), TermWeightSelector("bns", k=2))
    >>> pipeline.fit(texts, ["sport", "sport", "news", "news"]).get_feature_names_out()
    array(['goal', 'vote'], dtype=object)
    """

    _fitted_state: SelectionState[Ranking] | None = None

    def __init__(
        self,
        score_func: ScoreFunctionLike = "information_gain",
        *,
        k: TermBudget = 1000,
        strategy: str = "round_robin",
        score_params: Params | None = None,
        pos_label: Label | None = None,
        min_df: int | float = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.score_func = score_func
        self.k = k
        self.strategy = strategy
        self.score_params = score_params
        self.pos_label = pos_label
        self.min_df = min_df
        self.n_jobs = n_jobs

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Count, score and select the terms.

        Parameters
        ----------
        X : {sparse matrix, array-like, Dask array} of shape (n_documents, n_terms)
            Non-negative values. A document contains a term if its value is positive.
        y : array-like of shape (n_documents,) or (n_documents, n_labels)
            Labels, or an indicator matrix, dense or sparse.
        sample_weight : array-like of shape (n_documents,), default=None
            Frequency weights: 2 counts the row twice, and 0 removes it.

        Returns
        -------
        self : TermWeightSelector
        """
        params = SelectorParams(vars(self))
        ranking = rank_terms(params, self.k, X, y, sample_weight)
        accumulator = None
        if ranking.counts is not None:
            accumulator = CountAccumulator(ranking.counts)
        attributes: dict[str, object] = {"n_features_in_": len(ranking.scores)}
        feature_names = X.feature_names if isinstance(X, TermCounts) else None
        if feature_names and all(type(name) is str for name in feature_names):
            attributes["feature_names_in_"] = np.array(feature_names, dtype=object)
        state = SelectionState(params, accumulator, selection=ranking)
        return self._commit_fit(X, _fitted_state=state, **attributes)

    @available_if(_supports_partial_fit)
    def fit_counts(self, counts: TermCounts) -> Self:
        """Score and select from counts, as ``fit`` would from their documents.

        Parameters
        ----------
        counts : TermCounts
            From :func:`count_terms`, or a sum of those.

        Returns
        -------
        self : TermWeightSelector
        """
        if not isinstance(counts, TermCounts):
            raise ValueError(
                f"fit_counts takes a TermCounts, got {type(counts).__name__}. Create "
                "one with count_terms(X, y), or call fit(X, y)."
            )
        return self.fit(counts)

    @available_if(_supports_partial_fit)
    def partial_fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a chunk of documents to those seen so far.

        Any split of the documents gives the result of ``fit``. A chunk that raises an
        error leaves the selector unchanged. The selected columns change from chunk to
        chunk, so select in one pass and train in a second: once ``transform`` has been
        called, this method raises ``ValueError``.

        Parameters
        ----------
        X : {sparse matrix, array-like} of shape (n_documents, n_terms)
        y : array-like of shape (n_documents,) or (n_documents, n_labels)
            A chunk may contain one class, and a class may first appear in any chunk.
        classes : array-like, default=None
            If given, any other label is an error, in this chunk and in later ones.
        sample_weight : array-like of shape (n_documents,), default=None

        Returns
        -------
        self : TermWeightSelector
        """
        params = SelectorParams(vars(self))
        previous = self._fitted_state
        if previous is not None:
            self._check_columns(X)
        chunk = check_labeled_matrix(X, y, sample_weight)
        state = add_chunk(previous, params, chunk, nnz=chunk.X.nnz, classes=classes)
        if previous is None:
            return self._commit_fit(X, _fitted_state=state)
        self._fitted_state = state
        return self

    def _get_fitted_state(self) -> SelectionState[Ranking]:
        if self._fitted_state is None:
            raise NotFittedError("This TermWeightSelector is not fitted yet. Call fit.")
        return self._fitted_state

    def _get_ranking_and_k(self) -> tuple[Ranking, TermBudget]:
        state = self._get_fitted_state()
        if state.selection is None:
            state.selection = rank_terms(state.params, self.k, state.compute_counts())
        return state.selection, self.k

    def _mark_transformed(self) -> None:
        self._get_fitted_state().mark_transformed()

    def _get_fitted_ranking(self) -> Ranking:
        """Return the ranking. Raise NotFittedError if the counts cannot be scored."""
        with reraise_as_not_fitted():
            ranking, _ = self._get_ranking_and_k()
        return ranking

    @property
    def scores_(self) -> Array:
        """Each term's score: the aggregate that ``strategy`` names, else "auto"."""
        return self._get_fitted_ranking().scores.copy()

    @property
    def pvalues_(self) -> Array | None:
        """Each term's p-value, or None if the metric is not a statistical test."""
        ranking = self._get_fitted_ranking()
        metric = ranking.params.metric
        if metric and metric.definition.pvalues and ranking.counts:
            return MetricEvaluator(ranking.counts, metric).compute_pvalues(
                ranking.scores
            )
        return copy(ranking.pvalues)

    @property
    def classes_(self) -> Array | None:
        """The sorted labels seen, or None with a generic ``score_func``."""
        accumulator = self._get_fitted_state().accumulator
        return None if accumulator is None else accumulator.schema.classes.copy()

    @property
    def counts_(self) -> TermCounts | None:
        """The training counts, or None with a generic ``score_func``.

        They include term frequencies if the metric uses them.
        """
        return self._get_fitted_state().compute_counts()

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_state is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if is_generic_score_func(self.score_func):
            tags.input_tags.positive_only = False
            tags.target_tags.required = False
        return tags

    def _save_fitted_state(self) -> StateDict | None:
        if self._fitted_state is None:
            return None
        saved_ranking = None
        with suppress(NotFittedError):  # for example, only one class has been seen
            saved_ranking = self._get_fitted_ranking().to_state_dict(self.k)
        return self._fitted_state.to_state_dict(saved_ranking)

    def _load_fitted_state(self, saved: StateDict) -> None:
        params = SelectorParams(saved["params"])
        ranking = None
        if saved["selection"] is not None:
            ranking = Ranking.from_state_dict(
                saved["selection"], params, saved["counts"]
            )
        self._fitted_state = load_selection_state(saved, params, ranking)
