"""Base classes of the estimators: persistence, tags and column selection."""

import warnings
from abc import abstractmethod
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from termweight._count.dask import rechunk_to_row_blocks, select_dask_columns
from termweight._count.validation import is_valid_sparse
from termweight._estimators.callbacks import has_callbacks, remove_callback_state
from termweight._estimators.subclassing import find_overrides
from termweight._persistence import (
    PublicPickleMixin,
    StateDict,
    add_format_version,
    read_versioned_state,
)
from termweight._score.evaluator import MetricEvaluator
from termweight._selection.ranking import Ranking
from termweight._utils.arrays import Array
from termweight._utils.columns import ColumnSelector
from termweight._utils.containers import is_dask
from termweight._utils.types import MatrixLike, TermBudget
from termweight._utils.validation import check_input_types


class FittedMetric(NamedTuple):
    """An estimator's metric on its training counts, and its selected terms."""

    evaluator: MetricEvaluator
    support_mask: Array


class BaseTermEstimator(PublicPickleMixin, AutoRequestMixin, BaseEstimator):
    """An estimator of labeled term counts, which is saved with a format version.

    Annotate ``fit`` with `Self`, not with the name of the class. scikit-learn evaluates
    the signature while the class is created, and on a `NameError` it silently omits
    ``set_fit_request``.
    """

    #: All private fitted state. It is saved through `_save_fitted_state`.
    _fitted_state: object = None

    @abstractmethod
    def _get_fitted_metric(self) -> FittedMetric | None:
        """Return the fitted metric, or None if there are no per-class scores."""

    def _save_fitted_state(self) -> StateDict | None:
        """Convert `_fitted_state` to primitive values, or return None without one."""
        return None

    def _load_fitted_state(self, saved: StateDict) -> None:
        """Restore `_fitted_state` from the result of `_save_fitted_state`."""

    def __getstate__(self) -> StateDict:
        # These are public, or belong to scikit-learn or to a subclass.
        attributes = {
            name: value
            for name, value in super().__getstate__().items()
            if value is None or value is not self._fitted_state
        }
        # An unfitted clone retains its callbacks, since joblib pickles it for a worker.
        attributes = remove_callback_state(
            attributes, keep_registered=has_callbacks(self) and not _is_fitted(self)
        )
        return add_format_version(
            {"attributes": attributes, "fitted": self._save_fitted_state()}
        )

    def __setstate__(self, saved: StateDict) -> None:
        state = read_versioned_state(self, saved)
        super().__setstate__(dict(state["attributes"]))
        if state["fitted"] is not None:
            self._load_fitted_state(state["fitted"])

    def _commit_fit(self, X: MatrixLike, **fitted_attributes: object) -> Self:
        """Set `fitted_attributes`, and the number and names of the columns of `X`.

        It takes one assignment, so that no error or interrupt leaves a partial update.
        """
        recorder = BaseEstimator()
        validate_data(recorder, X, skip_check_array=True)
        attributes = dict(vars(self))
        attributes.pop("feature_names_in_", None)
        self.__dict__ = attributes | vars(recorder) | fitted_attributes
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.target_tags.required = True
        return tags

    def _check_columns(self, X: MatrixLike) -> None:
        """Raise ValueError if the columns of `X` differ from those seen in ``fit``."""
        shape = getattr(X, "shape", ())
        # The common case skips validate_data, which is slow for a small X.
        if (
            sparse.issparse(X)
            and not hasattr(self, "feature_names_in_")
            and shape[1:] == (self.n_features_in_,)
        ):
            return
        check_input_types(X=X)
        if not hasattr(X, "shape"):
            shape = np.asarray(X).shape
        if len(shape) == 2:
            validate_data(self, X, reset=False, skip_check_array=True)


class BaseTermSelector(SelectorMixin, BaseTermEstimator):
    """A selector that outputs the first k columns of a `Ranking`."""

    @abstractmethod
    def _get_ranking_and_k(self) -> tuple[Ranking, TermBudget]:
        """Return the fitted ranking and the current k, or raise NotFittedError."""

    @abstractmethod
    def _mark_transformed(self) -> None:
        """Record that ``transform`` has returned the selected columns."""

    def _get_fitted_metric(self) -> FittedMetric | None:
        ranking, _ = self._get_ranking_and_k()
        metric = ranking.params.metric
        if ranking.counts is None or metric is None:
            return None
        return FittedMetric(MetricEvaluator(ranking.counts, metric), self.get_support())

    def _get_support_mask(self) -> Array:
        ranking, k = self._get_ranking_and_k()
        return ranking.get_column_selector(k).mask.copy()

    def get_ranking(self) -> Array:
        """List the selected columns in order of selection. A smaller k gives a prefix.

        Returns
        -------
        columns : ndarray of shape (n_selected,)
        """
        ranking, k = self._get_ranking_and_k()
        return ranking.get_top_k(k).copy()

    def transform(self, X: MatrixLike) -> MatrixLike:
        """Reduce X to the selected columns, in their original order.

        Parameters
        ----------
        X : {sparse matrix, array-like, Dask array} of shape (n_documents, n_terms)

        Returns
        -------
        X_new : {sparse matrix, ndarray, Dask array} of shape (n_documents, n_selected)
            Of the dtype of X, sparse if X is, and lazy if X is.
        """
        ranking, k = self._get_ranking_and_k()
        if find_overrides(self, BaseTermSelector, ("get_support", "_get_support_mask")):
            column_selector = ColumnSelector(self.get_support())
        else:
            column_selector = ranking.get_column_selector(k)
        X_selected = self._select_columns(X, column_selector)
        self._mark_transformed()
        return X_selected

    def _select_columns(
        self, X: MatrixLike, column_selector: ColumnSelector
    ) -> MatrixLike:
        """Validate `X` as its type requires, and apply `column_selector` to it."""
        if is_valid_sparse(X):
            self._check_columns(X)
        elif is_dask(X):
            X = rechunk_to_row_blocks(X)
            validate_data(self, X, reset=False, skip_check_array=True)
        else:
            check_input_types(X=X)
            if hasattr(X, "columns"):  # under set_output, columns retain their dtypes
                return super().transform(X)
            X = validate_data(self, X, accept_sparse="csr", dtype=None, reset=False)
        if not len(column_selector.indices):
            warn_empty_selection()
        if is_dask(X):
            return select_dask_columns(X, column_selector)
        return column_selector.select_columns(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _is_fitted(estimator: BaseTermEstimator) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def get_fitted_metric(estimator: BaseTermEstimator) -> FittedMetric | None:
    """Return the metric of a fitted `estimator`, or None without per-class scores."""
    return estimator._get_fitted_metric()


def warn_empty_selection() -> None:
    """Issue scikit-learn's warning for an empty selection, with the remedy."""
    warnings.warn(
        "No features were selected: either the data is too noisy or the selection "
        "test too strict. Raise k, or lower min_df.",
        UserWarning,
        stacklevel=4,
    )
