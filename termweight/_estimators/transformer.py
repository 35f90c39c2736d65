"""`TermWeightTransformer`: supervised term weighting."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, sparsefuncs_fast
from sklearn.utils.validation import check_is_fitted

from termweight._count.counting import validate_and_count
from termweight._count.counts import TermCounts
from termweight._count.validation import LabeledMatrix, check_matrix
from termweight._estimators.base import BaseTermEstimator, FittedMetric
from termweight._estimators.subclassing import (
    fit_then_transform,
    requires_separate_transform,
)
from termweight._persistence import StateDict
from termweight._score.evaluator import MetricEvaluator
from termweight._score.registry import bind_metric
from termweight._utils.arrays import Array, generate_block_slices
from termweight._utils.parameters import check_choice
from termweight._utils.sparse import (
    get_sparse_container,
    has_duplicate_entries,
    to_canonical_format,
)
from termweight._utils.term_frequency import TF_TRANSFORMS
from termweight._utils.types import (
    ArrayLike,
    MatrixLike,
    Params,
    ScoreFunctionLike,
    SparseMatrix,
)

ROW_NORMALIZERS = {
    "l2": sparsefuncs_fast.inplace_csr_row_normalize_l2,
    "l1": sparsefuncs_fast.inplace_csr_row_normalize_l1,
}


def _compute_nonnegative_log_tf(values: Array) -> Array:
    """Return ``1 + log(x)``, or x itself below 1, where that would turn negative."""
    return np.log(np.maximum(values, 1.0)) + np.minimum(values, 1.0)


#: On counts, these equal `TF_TRANSFORMS`.
_TF_TRANSFORMS = TF_TRANSFORMS | {"log": _compute_nonnegative_log_tf}


class MetricParams(NamedTuple):
    """The parameters of the metric, as they were at ``fit``."""

    score_func: ScoreFunctionLike
    score_params: Params


class TermWeightTransformer(
    OneToOneFeatureMixin,
    TransformerMixin,
    BaseTermEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """A supervised ``TfidfTransformer``: weight each term by its score, not its idf.

    A value becomes ``tf`` times the term's score in its best class, floored at 0. The
    output is sparse, finite and non-negative.

    Parameters
    ----------
    score_func : str or callable, default="log_odds_ratio"
        A metric's name or abbreviation, or a termweight score function.
    tf : {"log", "raw", "binary"}, default="log"
        The transform of a value x: ``1 + log(x)`` (x itself below 1), x, or 1.
    norm : {"l2", "l1"} or None, default="l2"
        The norm to which each row is scaled.
    score_params : dict, default=None
        Keyword arguments of the metric.

    Attributes
    ----------
    weights_ : ndarray of shape (n_terms,)
        Each term's weight. It is 0 for a term that is in no training document.
    counts_ : TermCounts
        The counts that the weights come from.
    n_features_in_ : int
        The number of terms seen in fitting.
    feature_names_in_ : ndarray of shape (n_terms,)
        The column names, if X had any.

    See Also
    --------
    TermWeightSelector : Select terms instead of weighting them.
    top_terms : List the terms with the highest weight in each class.

    Examples
    --------
    >>> from termweight import TermWeightTransformer
    >>> X, y = [[1, 1], [1, 1], [0, 1], [0, 1]], ["a", "a", "b", "b"]
    >>> TermWeightTransformer().fit(X, y).weights_.round(2)
    array([3.22, 0.  ])
    """

    weights_: Array
    counts_: TermCounts | None
    _fitted_state: MetricParams | None = None

    def __init__(
        self,
        score_func: ScoreFunctionLike = "log_odds_ratio",
        *,
        tf: str = "log",
        norm: str | None = "l2",
        score_params: Params | None = None,
    ) -> None:
        self.score_func = score_func
        self.tf = tf
        self.norm = norm
        self.score_params = score_params

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn each term's weight.

        Parameters
        ----------
        X : {sparse matrix, array-like} of shape (n_documents, n_terms)
        y : array-like of shape (n_documents,) or (n_documents, n_labels)
        sample_weight : array-like of shape (n_documents,), default=None

        Returns
        -------
        self : TermWeightTransformer
        """
        self._fit_weights(X, y, sample_weight, return_matrix=False)
        return self

    def fit_transform(
        self,
        X: MatrixLike,
        y: MatrixLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> SparseMatrix:
        """Fit to X and transform it. The parameters are those of ``fit``.

        Returns
        -------
        X_weighted : CSR matrix of shape (n_documents, n_terms)
        """
        if requires_separate_transform(self, TermWeightTransformer):
            return fit_then_transform(self, X, y, sample_weight)
        labeled = self._fit_weights(X, y, sample_weight, return_matrix=True)
        assert labeled is not None
        X_weighted = _apply_weights(labeled.X, self.weights_, self.tf, self.norm)
        return get_sparse_container(like=X)(X_weighted)

    def _fit_weights(
        self,
        X: MatrixLike,
        y: MatrixLike | None,
        sample_weight: ArrayLike | None,
        *,
        return_matrix: bool,
    ) -> LabeledMatrix | None:
        """Fit. The result is the validated input, or may be None if not requested."""
        self._check_tf_and_norm()
        metric = bind_metric(self.score_func, self.score_params, aggregate="max")
        if metric is None:
            raise ValueError(
                "TermWeightTransformer requires a score for each class, which a "
                "generic f(X, y) does not return. Set score_func to a termweight "
                "metric, or define one with @termweight.metric."
            )
        n_jobs = None
        counts, labeled = validate_and_count(
            X, y, sample_weight, metric.with_term_frequency, n_jobs, return_matrix
        )
        # Otherwise the metric's smoothing could dominate counts of small weights.
        counts = counts._normalize_weights()
        evaluator = MetricEvaluator(counts, metric)
        metric.check_density(counts, raise_error=True)
        weights = evaluator.score_terms("max").clip(min=0)
        state = MetricParams(self.score_func, dict(self.score_params or {}))
        self._commit_fit(X, weights_=weights, counts_=counts, _fitted_state=state)
        return labeled

    def transform(self, X: MatrixLike) -> SparseMatrix:
        """Apply ``tf``, the term weights and ``norm`` to X.

        Parameters
        ----------
        X : {sparse matrix, array-like} of shape (n_documents, n_terms)

        Returns
        -------
        X_weighted : CSR matrix of shape (n_documents, n_terms)
            float32 if X is, else float64.
        """
        check_is_fitted(self)
        self._check_tf_and_norm()
        self._check_columns(X)
        X_weighted = _apply_weights(check_matrix(X), self.weights_, self.tf, self.norm)
        return get_sparse_container(like=X)(X_weighted)

    def _get_fitted_metric(self) -> FittedMetric | None:
        check_is_fitted(self)
        state = self._fitted_state
        if state is None or self.counts_ is None:  # loaded from format 1
            return None
        metric = bind_metric(state.score_func, state.score_params)
        assert metric is not None
        return FittedMetric(MetricEvaluator(self.counts_, metric), self.weights_ > 0)

    def _save_fitted_state(self) -> StateDict | None:
        state = self._fitted_state
        if state is None:
            return None
        return {"score_func": state.score_func, "score_params": state.score_params}

    def _load_fitted_state(self, saved: StateDict) -> None:
        self._fitted_state = MetricParams(saved["score_func"], saved["score_params"])

    def _check_tf_and_norm(self) -> None:
        check_choice("tf", self.tf, _TF_TRANSFORMS)
        check_choice("norm", self.norm, ("l2", "l1", None))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _apply_weights(
    X: sparse.csr_array, weights: Array, tf: str, norm: str | None
) -> sparse.csr_array:
    """Return a new matrix of ``tf(X) * weights``, with rows of unit `norm`."""
    if has_duplicate_entries(X):
        X = to_canonical_format(X)
    data = np.empty(X.nnz, np.float32 if X.dtype == np.float32 else np.float64)
    for block in generate_block_slices(X.nnz):
        tf_values = _TF_TRANSFORMS[tf](X.data[block].astype(np.float64, copy=False))
        np.multiply(tf_values, weights.take(X.indices[block]), out=data[block])
    X = sparse.csr_array((data, X.indices.copy(), X.indptr.copy()), shape=X.shape)
    if not data.all():
        X.eliminate_zeros()
    if norm:
        ROW_NORMALIZERS[norm](X)
    return X
