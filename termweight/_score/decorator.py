"""Decorators that convert a formula to a scikit-learn score function."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Concatenate, Protocol, cast, overload

from termweight._count.counting import validate_and_count
from termweight._count.counts import TermCounts
from termweight._persistence import set_public_module
from termweight._score.contingency import ContingencyTable
from termweight._score.definition import BoundMetric, Metric, PValueFunction
from termweight._score.evaluator import MetricEvaluator
from termweight._utils.arrays import Array
from termweight._utils.parameters import check_choice
from termweight._utils.types import ArrayLike, Label, MatrixLike

#: A function of `t` and of the parameters `P`.
type Formula[**P] = Callable[Concatenate[ContingencyTable, P], Array]

#: The built-in metrics, by name and by abbreviation. Importing `formulas` fills it, so
#: access it through `registry`, which does that.
BUILT_IN_METRICS: dict[str, Metric] = {}


class ScoreFunction[**P](Protocol):
    """The static type of a score function whose formula has the parameters `P`."""

    def __call__(
        self,
        X: MatrixLike | TermCounts,
        y: MatrixLike | None = None,
        sample_weight: ArrayLike | None = None,
        aggregate: str = "auto",
        pos_label: Label | None = None,
        *args: P.args,
        **params: P.kwargs,
    ) -> Any: ...  # Either scores or (scores, pvalues), depending on the metric.

    def per_class(
        self,
        X: MatrixLike | TermCounts,
        y: MatrixLike | None = None,
        sample_weight: ArrayLike | None = None,
        *args: P.args,
        **params: P.kwargs,
    ) -> Array: ...


@overload
def metric[**P](
    formula: Formula[P], /, *, aggregate: str = ...
) -> ScoreFunction[P]: ...
@overload
def metric[**P](
    *, aggregate: str = ...
) -> Callable[[Formula[P]], ScoreFunction[P]]: ...
@set_public_module
def metric(
    formula: Callable[..., Array] | None = None, /, *, aggregate: str = "max"
) -> Callable[..., object]:
    """Convert a formula to a score function that can replace any built-in metric.

    Parameters
    ----------
    formula : callable
        ``formula(t, **params)`` scores terms for one class against the rest. The
        attributes of ``t`` are float arrays that broadcast together: the document
        counts and rates ``tp``, ``fp``, ``fn``, ``tn``, ``pos``, ``neg``, ``df``,
        ``n``, ``tpr`` and ``fpr``; the token counts ``tf``, ``term_tf``, ``class_tf``
        and ``total_tf``; and ``n_terms`` and ``n_classes``. They cover an arbitrary
        batch of (class, term) cells, so the formula must be elementwise. A NaN score,
        as from 0/0, is replaced with 0, and an infinite score raises ValueError.
        So does a formula that scores a cell differently outside its batch. A dry run
        on synthetic counts detects the attributes that it needs, so access the token
        counts before any ``if`` statement.
    aggregate : {"max", "sum", "weighted"}, default="max"
        How the per-class scores are reduced to one score per term. Multilabel targets
        use the maximum.

    Examples
    --------
    >>> import termweight
    >>> @termweight.metric
    ... def lift(t, *, prior=1.0):
    ...     return t.tp / (t.fp + prior)
    >>> lift([[1, 1], [1, 0], [0, 1]], ["a", "a", "b"], prior=0.5)
    array([4.        , 0.66666667])
    """
    check_choice("aggregate", aggregate, ("max", "sum", "weighted"))
    if formula is None:
        return partial(metric, aggregate=aggregate)
    if not inspect.isfunction(formula):
        raise ValueError(
            f"metric decorates a function of t, got {formula!r}. Write @metric or "
            "@metric(aggregate=...) above a def."
        )
    return _make_score_function(Metric(formula, aggregate=aggregate))


def register_metric[**P](
    abbreviation: str | None = None,
    *,
    aggregate: str = "max",
    summand: Callable[..., Array] | None = None,
    sum_multilabel: bool = False,
    pvalues: PValueFunction | None = None,
    requires_integer_weights: bool = False,
    is_zero_if_absent: bool = False,
) -> Callable[[Formula[P]], ScoreFunction[P]]:
    """Make a decorator like `metric` that also adds the metric to `BUILT_IN_METRICS`.

    The keys are the name of the formula and `abbreviation`. The keyword-only
    parameters are fields of `Metric`.
    """

    def register_formula(formula: Formula[P]) -> ScoreFunction[P]:
        definition = Metric(
            formula,
            aggregate=aggregate,
            summand=summand,
            sum_multilabel=sum_multilabel,
            pvalues=pvalues,
            requires_integer_weights=requires_integer_weights,
            is_zero_if_absent=is_zero_if_absent,
            is_built_in=True,
        )
        BUILT_IN_METRICS[definition.name] = definition
        if abbreviation is not None:
            BUILT_IN_METRICS[abbreviation] = definition
        score_function = set_public_module(_make_score_function(definition))
        return cast(ScoreFunction[P], score_function)

    return register_formula


def _make_score_function(definition: Metric) -> Callable[..., object]:
    """Wrap `definition` in a function of (X, y) that has a `per_class` attribute."""

    def build_evaluator(
        X: MatrixLike | TermCounts,
        y: MatrixLike | None,
        sample_weight: ArrayLike | None,
        options: Mapping[str, object],
    ) -> MetricEvaluator:
        bound_metric = BoundMetric(definition, options)
        counts = validate_and_count(
            X, y, sample_weight, bound_metric.with_term_frequency
        ).counts
        evaluator = MetricEvaluator(counts, bound_metric)
        bound_metric.check_density(counts, raise_error=False)
        return evaluator

    def score_terms(
        X: MatrixLike | TermCounts,
        y: MatrixLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        aggregate: str = "auto",
        pos_label: Label | None = None,
        **params: object,
    ) -> Array | tuple[Array, Array]:
        options = {"aggregate": aggregate, "pos_label": pos_label, **params}
        evaluator = build_evaluator(X, y, sample_weight, options)
        scores = evaluator.score_terms(aggregate)
        pvalues = evaluator.compute_pvalues(scores)
        return scores if pvalues is None else (scores, pvalues)

    def per_class(
        X: MatrixLike | TermCounts,
        y: MatrixLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        **params: object,
    ) -> Array:
        """Score each class against the rest, as an array of shape (n_classes, n_terms).

        The rows follow the sorted labels. Raises MemoryError if the array would
        exceed 4 GiB.
        """
        for name in ("aggregate", "pos_label"):
            if name in params:
                raise ValueError(
                    f"per_class scores all classes separately. Omit {name}."
                )
        return build_evaluator(X, y, sample_weight, params).score_classes()

    _set_function_metadata(score_terms, definition)
    _set_function_metadata(per_class, definition, qualname_suffix=".per_class")
    score_terms.__name__ = definition.name
    score_terms.__doc__ = _build_docstring(definition)
    vars(score_terms).update(per_class=per_class, _metric=definition)
    definition.score_function = score_terms
    return score_terms


def _set_function_metadata(
    function: Callable[..., object], definition: Metric, qualname_suffix: str = ""
) -> None:
    """Give `function` the parameters and the import path of the formula.

    The parameters replace ``**params`` in the signature. Pickle uses the import path.
    """
    common_parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is not parameter.VAR_KEYWORD
    ]
    formula_parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in definition.parameters
    ]
    unannotated_parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in common_parameters + formula_parameters
    ]
    vars(function)["__signature__"] = inspect.Signature(unannotated_parameters)
    function.__module__ = definition.formula.__module__
    function.__qualname__ = definition.formula.__qualname__ + qualname_suffix


_PARAMETERS_HEADER = "Parameters\n----------\n"
_COMMON_PARAMETERS_DOC = """\
X : {sparse matrix, array-like} of shape (n_documents, n_terms), or TermCounts
    Non-negative term counts or weights, or the result of :func:`count_terms`.
y : array-like of shape (n_documents,) or (n_documents, n_labels)
    Class labels, or a label indicator matrix. Omit it if `X` is a TermCounts.
sample_weight : array-like of shape (n_documents,), default=None
    Frequency weight of each document. Smoothing constants and p-values depend on the
    scale of the weights, so use a mean of 1.
aggregate : {"auto", "max", "weighted"}, default="auto"
    How the per-class scores are reduced: by the metric's published multiclass form,
    by their maximum, or by their mean weighted by class frequency. The ``per_class``
    attribute returns them unreduced.
pos_label : label, default=None
    Score only this class against the rest.
"""
_RETURNS_DOC = """

Returns
-------
scores : ndarray of shape (n_terms,)
    Finite scores. Higher is better. A term that occurs in no document gets the minimum
    of 0 and all other scores.
"""
_PVALUES_DOC = """\
pvalues : ndarray of shape (n_terms,)
    P-values for the null hypothesis that the term is independent of the label.
"""


def _build_docstring(definition: Metric) -> str:
    """Add the common parameters and return values to the docstring of the formula."""
    formula_doc = inspect.getdoc(definition.formula) or ""
    description, _, formula_parameters = formula_doc.partition(_PARAMETERS_HEADER)
    parameters = _PARAMETERS_HEADER + _COMMON_PARAMETERS_DOC + formula_parameters
    docstring = f"{description.rstrip()}\n\n{parameters.rstrip()}{_RETURNS_DOC}"
    if definition.pvalues is not None:
        docstring += _PVALUES_DOC
    return docstring
