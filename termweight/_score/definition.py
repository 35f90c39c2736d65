"""The definition of a metric, and a metric with values bound to its parameters."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from termweight._count.counts import TermCounts
from termweight._score.contingency import (
    FIELD_NAMES,
    TERM_FREQUENCY_FIELDS,
    ContingencyTable,
    get_accessed_fields,
    select_cells,
)
from termweight._score.table import ScoringTable
from termweight._utils.arrays import Array
from termweight._utils.parameters import check_choice
from termweight._utils.types import ArrayLike, Params

#: Computes p-values from the scores for ``aggregate="auto"`` and their table.
type PValueFunction = Callable[[Array, ScoringTable], Array]

#: Above this fraction of nonzero entries, X is assumed to have continuous features.
MAX_DENSITY = 0.95

#: One cell of a synthetic corpus, for a dry run of a formula. Every scalar is 200.
_PROBE_FIELDS: dict[str, ArrayLike] = {
    **dict.fromkeys(FIELD_NAMES, 200),
    "tp": [3],
    "df": [5],
    "pos": [40],
    "tf": [4],
    "term_tf": [7],
    "class_tf": [90],
    "class_df": [60],
    "excess_entropy": [1],
}


@dataclass
class Metric:
    """A one-vs-rest formula, and the rule that aggregates it over the classes."""

    formula: Callable[..., Array]
    #: The value that ``aggregate="auto"`` resolves to: "max", "sum" or "weighted".
    aggregate: str = "max"
    #: The per-class term of the "sum" aggregate, if it differs from `formula`.
    summand: Callable[..., Array] | None = None
    #: Whether "sum" also applies to multilabel targets, which otherwise use "max".
    sum_multilabel: bool = False
    #: Set only if the metric is a statistical test.
    pvalues: PValueFunction | None = None
    requires_integer_weights: bool = False
    #: Whether no score is negative and every zero cell scores 0, so that the maximum
    #: over the classes can skip the zero cells.
    is_zero_if_absent: bool = False
    is_built_in: bool = False
    #: The public function that wraps `formula`.
    score_function: Callable[..., object] | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.formula.__name__

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        """The parameters of `formula`, excluding `t`."""
        return list(inspect.signature(self.formula).parameters.values())[1:]


class BoundMetric:
    """A metric with values for its parameters, validated before any counting.

    `options` has the parameters of the formula, and optionally "aggregate" and
    "pos_label".
    """

    def __init__(self, definition: Metric, options: Mapping[str, object]) -> None:
        self.definition = definition
        self.params: Params = dict(options)
        self.aggregate = self.params.pop("aggregate", "auto")
        self.pos_label = self.params.pop("pos_label", None)
        check_choice("aggregate", self.aggregate, ("auto", "max", "weighted"))
        self._check_parameter_names()
        #: The fields of `t` that the formula accesses. They determine what is counted.
        self.required_fields = self._trace_required_fields()
        self.with_term_frequency = bool(self.required_fields & TERM_FREQUENCY_FIELDS)

    def __call__(self, t: ContingencyTable) -> Array:
        """Score the batch of cells `t`."""
        scores = self.evaluate_formula(self.definition.formula, t)
        if not self.definition.is_built_in:
            self._check_elementwise(t, scores)
        return scores

    def evaluate_formula(
        self, formula: Callable[..., Array], t: ContingencyTable
    ) -> Array:
        """Call `formula` on `t` with the bound parameters.

        Replace NaN with 0, and raise ValueError if a score is infinite.
        """
        with np.errstate(all="ignore"):
            scores = np.asarray(formula(t, **self.params), dtype=np.float64)
        if np.isfinite(scores).all():
            return scores
        if np.isinf(scores).any():
            tp, fp, fn, tn, scores = np.broadcast_arrays(t.tp, t.fp, t.fn, t.tn, scores)
            index = np.isinf(scores).argmax()
            raise ValueError(
                f"{self.definition.name} is infinite for tp={tp.flat[index]:g}, "
                f"fp={fp.flat[index]:g}, fn={fn.flat[index]:g}, tn={tn.flat[index]:g}. "
                "Add a smoothing constant, or a larger one, to its denominators and "
                "to the arguments of its logarithms."
            )
        return np.where(np.isnan(scores), 0, scores)  # Define 0/0 and 0 log 0 as 0.

    def check_weights(self, integer_weights: bool) -> None:
        """Raise ValueError if the metric requires `integer_weights` and it is false."""
        if self.definition.requires_integer_weights and not integer_weights:
            raise ValueError(
                f"{self.definition.name} requires integer sample weights. Round "
                "sample_weight, or use log_likelihood."
            )

    def check_density(self, counts: TermCounts, raise_error: bool) -> None:
        """Warn if X is more than 95% nonzero and the metric accesses `tp` or `df`.

        Such a metric would drop continuous features arbitrarily. If `raise_error` is
        true and X has more than 10 columns (30 if it has fewer than 100 rows), raise
        ValueError instead.
        """
        density = counts.cells.tp.sum() / (counts.class_sizes.sum() * counts.n_terms)
        if density <= MAX_DENSITY or self.required_fields.isdisjoint({"tp", "df"}):
            return
        message = (
            "X has no zeros, or almost none: it looks like continuous measurements, "
            "and term presence cannot tell these columns apart. Pass term counts, or "
            "use a score_func that depends on the values, such as "
            "sklearn.feature_selection.f_classif or 'count_chi2'."
        )
        # scikit-learn's estimator checks fit dense data with up to this many columns.
        max_dense_columns = 30 if counts.n_rows < 100 else 10
        if raise_error and counts.n_terms > max_dense_columns:
            raise ValueError(message)
        warnings.warn(message, UserWarning, stacklevel=4)

    def _check_parameter_names(self) -> None:
        """Raise ValueError if `params` has an unknown name or omits a required one."""
        definition = self.definition
        valid_names = [parameter.name for parameter in definition.parameters]
        for name in self.params:
            if name not in valid_names:
                raise ValueError(
                    f"{definition.name} has no parameter {name!r}. "
                    f"It takes {', '.join(valid_names) or 'none'}."
                )
        for parameter in definition.parameters:
            is_required = parameter.default is parameter.empty
            if is_required and parameter.name not in self.params:
                raise ValueError(
                    f"{definition.name} has no default for {parameter.name!r}. "
                    "Pass a value for it."
                )

    def _trace_required_fields(self) -> frozenset[str]:
        """Call the formula on a probe table, and return the fields that it accessed.

        The call also runs the formula's validation of its parameter values.
        """
        t = ContingencyTable(_PROBE_FIELDS, exact=True)
        self(t)
        return get_accessed_fields(t)

    def _check_elementwise(self, t: ContingencyTable, scores: Array) -> None:
        """Raise ValueError if a cell of `t` has a different score in isolation.

        Only the cells with the minimum and maximum of `scores` and `df` are checked.
        """
        scores, df, _ = np.broadcast_arrays(scores, t._fields["df"], t._fields["tp"])
        if not scores.size:
            return
        for index in {scores.argmin(), scores.argmax(), df.argmin(), df.argmax()}:
            coordinates = np.unravel_index([index], scores.shape)
            cell = select_cells(t, scores.shape, coordinates)
            isolated_score = self.evaluate_formula(self.definition.formula, cell)
            if abs(isolated_score - scores.flat[index]) > 1e-9 * abs(scores).max():
                raise ValueError(
                    f"{self.definition.name} is not elementwise: the score of a cell "
                    "must not depend on the other cells of t. Use the totals in t (n, "
                    "df, class_tf, ...) instead of reducing over its arrays."
                )
