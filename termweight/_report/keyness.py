"""Test which terms distinguish a target class from a reference, with p-values."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import false_discovery_control

from termweight._count.counting import validate_and_count
from termweight._count.counts import TermCounts
from termweight._persistence import set_public_module
from termweight._report.names import NamesLike, resolve_term_names
from termweight._report.report import KeynessReport, TableColumns
from termweight._score.contingency import ContingencyTable
from termweight._score.pvalues import compute_chi2_sf
from termweight._score.registry import bind_metric
from termweight._score.summation import RELATIVE_TOLERANCE
from termweight._utils.arrays import MAX_EXACT_INTEGER, Array, sum_by_index
from termweight._utils.parameters import check_choice
from termweight._utils.types import ArrayLike, Label, MatrixLike


class _Side(NamedTuple):
    """The target or the reference, counted in tokens or in documents."""

    #: The count of each term.
    counts: Array
    #: The total number of tokens or documents.
    size: float

    @property
    def rates(self) -> Array:
        return self.counts / self.size

    def select_terms(self, term_indices: Array) -> _Side:
        """Return the counts of `term_indices`, with the same `size`."""
        return _Side(self.counts.take(term_indices), self.size)


@set_public_module
def keyness(
    X: MatrixLike | TermCounts,
    y: Any = None,
    target: Label = None,
    *,
    reference: Label = None,
    unit: str = "tokens",
    test: str = "log_likelihood",
    feature_names: NamesLike = None,
    sample_weight: ArrayLike | None = None,
) -> KeynessReport:
    """List the terms that distinguish one class from another, or from all the rest.

    Parameters
    ----------
    X : {sparse matrix, array-like} of shape (n_documents, n_terms), or TermCounts
        Term counts. One row for each corpus is enough.
    y : array-like of shape (n_documents,) or (n_documents, n_labels)
        Labels. Omit it if X is a TermCounts: ``keyness(counts, target)``.
    target : label
        The class to describe.
    reference : label, default=None
        The class to compare it with. None is all the other documents.
    unit : {"tokens", "documents"}, default="tokens"
        The unit that each term's 2 x 2 contingency table counts.
    test : {"log_likelihood", "chi2"}, default="log_likelihood"
        The test statistic. Neither has a continuity correction.
    feature_names : sequence or mapping, default=None
        A name for each column. None uses the column names of a data frame, the terms
        of a vectorizer's ``counts_``, or x0, x1, ...
    sample_weight : array-like of shape (n_documents,), default=None
        The weight of each row, as a number of repetitions.

    Returns
    -------
    report : KeynessReport
        A row for each term that occurs on either side, from the most typical of the
        target to the most typical of the reference, for which ``score`` is negative.
        ``log_ratio`` is the base-2 logarithm of the ratio of the two rates. A count of
        0 is replaced with 0.5, or with half the count expected at the other side's
        rate if that is smaller.
        ``p_value`` is two-sided, and ``q_value`` is its Benjamini-Hochberg adjustment
        over all the rows.

    See Also
    --------
    top_terms : List the terms that a fitted model selected.

    Examples
    --------
    >>> from termweight import keyness
    >>> X = [[30, 2, 68], [5, 25, 70]]
    >>> words = ["goal", "vote", "the"]
    >>> keyness(X, ["sport", "news"], "sport", feature_names=words)
    term     score  in_target  in_reference  log_ratio  p_value  q_value
    goal     23.61         30             5       2.58  1.2e-06  1.8e-06
    the   -0.09351         68            70      -0.04     0.76     0.76
    vote    -26.24          2            25      -3.64    3e-07  9.1e-07
    """
    check_choice("unit", unit, ("tokens", "documents"))
    check_choice("test", test, ("log_likelihood", "chi2"))
    if isinstance(X, TermCounts) and target is None:
        target = y
        y = None
    counts = validate_and_count(
        X, y, sample_weight, with_term_frequency=unit == "tokens"
    ).counts
    target_side, reference_side = _count_sides(counts, target, reference, unit)
    term_indices = np.flatnonzero(target_side.counts + reference_side.counts)
    target_side = target_side.select_terms(term_indices)
    reference_side = reference_side.select_terms(term_indices)

    statistics = _compute_statistics(target_side, reference_side, test)
    scores = np.where(target_side.rates < reference_side.rates, -statistics, statistics)
    order = (-scores).argsort(kind="stable")
    target_side = target_side.select_terms(order)
    reference_side = reference_side.select_terms(order)
    p_values = compute_chi2_sf(statistics.take(order), 1)

    pseudocount = counts._unit_weight / 2
    target_rates = _smooth_rates(target_side, reference_side, pseudocount)
    reference_rates = _smooth_rates(reference_side, target_side, pseudocount)
    if feature_names is None:
        feature_names = counts.terms or counts.feature_names
    terms = resolve_term_names(feature_names, counts.n_terms, term_indices.take(order))
    columns: TableColumns = {
        "term": terms,
        "score": scores.take(order),
        "in_target": target_side.counts,
        "in_reference": reference_side.counts,
        "log_ratio": np.log2(target_rates / reference_rates),
        "p_value": p_values,
        "q_value": np.atleast_1d(false_discovery_control(p_values)),
    }
    reference_name = "the rest" if reference is None else str(reference)
    return KeynessReport(columns, side_names=(str(target), reference_name))


def _count_sides(
    counts: TermCounts, target: Label, reference: Label, unit: str
) -> tuple[_Side, _Side]:
    """Count `target` and `reference` in `unit`. A `reference` of None is the rest."""
    cells = counts.cells
    cell_counts = counts._get_term_frequencies() if unit == "tokens" else cells.tp
    is_integral = (cell_counts == np.rint(cell_counts)).all()
    if is_integral and cell_counts.sum() < MAX_EXACT_INTEGER:
        cell_counts = cell_counts.astype(np.int64, copy=False)

    def count_class(class_index: int) -> _Side:
        cell_indices = np.flatnonzero(cells.class_index == class_index)
        class_counts = sum_by_index(
            cells.term[cell_indices], cell_counts[cell_indices], counts.n_terms
        )
        return _Side(class_counts, size=counts.pos[class_index])

    target_index = counts._find_class(target, "target")
    target_side = count_class(target_index)
    if reference is None:
        total_counts = counts._sum_by_term(cell_counts)
        rest_counts = total_counts - target_side.counts
        # With sample weights, the subtraction can leave a rounding error in place of 0.
        rest_counts *= rest_counts > RELATIVE_TOLERANCE * total_counts
        reference_side = _Side(rest_counts, size=counts.n - target_side.size)
    else:
        reference_index = counts._find_class(reference, "reference")
        if reference_index == target_index:
            raise ValueError(
                f"{target!r} is both the target and the reference. Pass two different "
                "classes."
            )
        if counts.multilabel:
            raise ValueError(
                "Two labels of a multilabel y can share documents, but the tests need "
                "disjoint samples. Pass reference=None, or one class per document."
            )
        reference_side = count_class(reference_index)

    if unit == "tokens":
        target_side = target_side._replace(size=target_side.counts.sum())
        reference_side = reference_side._replace(size=reference_side.counts.sum())
    total_size = target_side.size + reference_side.size
    for name, side in [("target", target_side), ("reference", reference_side)]:
        if side.size <= RELATIVE_TOLERANCE * total_size:
            raise ValueError(
                f"The {name} is empty: it has no {unit}. Pass X and y with {unit} in "
                "both the target and the reference."
            )
    return target_side, reference_side


def _compute_statistics(target: _Side, reference: _Side, test: str) -> Array:
    """Compute the unsigned `test` statistic of each term's 2 x 2 table."""
    fields = {
        "tp": target.counts,
        "df": target.counts + reference.counts,
        "pos": target.size,
        "n": target.size + reference.size,
    }
    metric = bind_metric(test, None)
    assert metric is not None
    return metric(ContingencyTable(fields, exact=target.counts.dtype.kind == "i"))


def _smooth_rates(side: _Side, other_side: _Side, pseudocount: float) -> Array:
    """Return the rates of `side`, with `pseudocount` in place of a count of 0.

    Such a rate is capped at half the rate of `other_side`, so that the log ratio has
    the correct sign even if the two sizes are very different.
    """
    zero_count_rates = np.minimum(pseudocount / side.size, other_side.rates / 2)
    return np.where(side.counts > 0, side.rates, zero_count_rates)
