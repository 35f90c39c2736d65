"""The 2 x 2 contingency tables that a metric's formula receives as `t`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from termweight._score.summation import RELATIVE_TOLERANCE
from termweight._utils.arrays import Array

#: Fields that are available only if term frequencies were counted.
TERM_FREQUENCY_FIELDS = frozenset(
    {"tf", "term_tf", "class_tf", "total_tf", "excess_entropy"}
)
#: Fields whose value depends on the class.
CLASS_FIELDS = frozenset({"tp", "tf", "pos", "class_df", "class_tf", "excess_entropy"})


class ContingencyTable:
    """The one-vs-rest contingency tables of a batch of (class, term) cells.

    The formula of a :func:`metric` receives an instance as ``t``. The attributes are
    float64 arrays that broadcast together. All counts are weighted by
    ``sample_weight``.

    Parameters
    ----------
    fields : mapping of str to array-like
        Attribute values by name. ``fp``, ``fn``, ``tn``, ``neg``, ``tpr`` and ``fpr``
        are derived on first access from ``tp``, ``df``, ``pos`` and ``n``.
    exact : bool
        Whether the counts are free of rounding error. Pass False for sums of
        fractional weights, so that a derived count within rounding error of 0 is 0.

    Attributes
    ----------
    tp : ndarray
        Number of documents in the class that contain the term.
    fn : ndarray
        Number of documents in the class that do not contain the term.
    fp : ndarray
        Number of documents outside the class that contain the term.
    tn : ndarray
        Number of documents outside the class that do not contain the term.
    pos : ndarray
        Number of documents in the class, ``tp + fn``.
    neg : ndarray
        Number of documents outside the class, ``fp + tn``.
    df : ndarray
        Document frequency of the term, ``tp + fp``.
    n : ndarray
        Total number of documents, ``pos + neg``.
    tpr : ndarray
        True positive rate, ``tp / pos``.
    fpr : ndarray
        False positive rate, ``fp / neg``.
    tf : ndarray
        Number of occurrences of the term in the class.
    term_tf : ndarray
        Number of occurrences of the term in the corpus.
    class_tf : ndarray
        Number of tokens in the class.
    total_tf : ndarray
        Number of tokens in the corpus.
    class_df : ndarray
        Sum of ``tp`` over all terms.
    total_df : ndarray
        Sum of ``df`` over all terms.
    excess_entropy : ndarray
        Entropy of the term's occurrences over the documents of the class, minus the
        mean of that entropy over the classes, clipped at 0.
    n_terms : ndarray
        Size of the vocabulary.
    n_classes : ndarray
        Number of classes, excluding labels that no document or every document has.
    """

    tp: Array
    fn: Array
    fp: Array
    tn: Array
    pos: Array
    neg: Array
    df: Array
    n: Array
    tpr: Array
    fpr: Array
    tf: Array
    term_tf: Array
    class_tf: Array
    total_tf: Array
    class_df: Array
    total_df: Array
    excess_entropy: Array
    n_terms: Array
    n_classes: Array

    def __init__(self, fields: Mapping[str, object], exact: bool) -> None:
        self._fields: Mapping[str, Any] = fields
        self._tolerance = 0 if exact else RELATIVE_TOLERANCE

    def __getattr__(self, name: str) -> Array:
        """Compute the field `name` on first access, and cache it as an attribute."""
        if name in _DERIVED_FIELDS:
            value = _DERIVED_FIELDS[name](self)
        elif name not in FIELD_NAMES:
            raise AttributeError(
                f"A metric's t has no attribute {name!r}. Its attributes are "
                f"{', '.join(FIELD_NAMES)}."
            )
        elif name not in self._fields:
            raise ValueError(
                f"t.{name} was not computed, because the metric accesses it only "
                "conditionally. Access it before any if statement."
            )
        else:
            value = np.asarray(self._fields[name], np.float64)
        setattr(self, name, value)
        return value

    def _subtract_counts(self, total: Array, subset: Array, scale: Array) -> Array:
        """Compute ``total - subset``, or 0 if that is rounding error at `scale`."""
        difference = total - subset
        if not self._tolerance:
            return difference
        return np.where(difference > self._tolerance * scale, difference, 0.0)


FIELD_NAMES = tuple(ContingencyTable.__annotations__)
_DERIVED_FIELDS: dict[str, Callable[[ContingencyTable], Array]] = {
    "neg": lambda t: t.n - t.pos,
    "fp": lambda t: t._subtract_counts(t.df, t.tp, scale=t.df),
    "fn": lambda t: t._subtract_counts(t.pos, t.tp, scale=t.pos),
    "tn": lambda t: t._subtract_counts(t.neg, t.fp, scale=t.n),
    "tpr": lambda t: t.tp / (t.tp + t.fn),
    "fpr": lambda t: t.fp / (t.fp + t.tn),
}


def get_accessed_fields(t: ContingencyTable) -> frozenset[str]:
    """Return the fields of `t` accessed so far, and those they are derived from."""
    return frozenset(vars(t).keys() & FIELD_NAMES)


def select_cells(
    t: ContingencyTable,
    shape: tuple[int, ...],
    index: Array | tuple[Array, ...],
    **overrides: Array,
) -> ContingencyTable:
    """Select the cells at `index` from `t`, whose fields broadcast to `shape`.

    `overrides` replaces fields by name, and has values for the selected cells only.
    """
    fields = {
        name: np.broadcast_to(values, shape)[index] if np.ndim(values) else values
        for name, values in t._fields.items()
        if name not in overrides
    }
    return ContingencyTable(fields | overrides, exact=not t._tolerance)


def is_overrepresented(t: ContingencyTable) -> Array:
    """Test whether each term is more frequent in its class than outside it."""
    return t.tpr > t.fpr * (1 + t._tolerance)
