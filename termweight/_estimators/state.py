"""The fitted state that the selector and the vectorizer share, and its transitions.

``fit`` creates a state with a selection. ``partial_fit`` creates one without, through
`add_chunk`, and the selection is computed when it is first read. ``transform`` sets
``was_transformed``, after which `add_chunk` raises. No transition modifies the counts
of an existing state, so an estimator is unchanged until it is assigned the new one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sklearn.exceptions import NotFittedError

from termweight._count.accumulator import CountAccumulator, CountFunction
from termweight._count.counting import count_labeled_matrix
from termweight._count.counts import TermCounts
from termweight._count.validation import LabeledMatrix, check_partial_fit_classes
from termweight._persistence import StateDict
from termweight._selection.ranking import SelectorParams
from termweight._utils.types import ArrayLike


@dataclass(eq=False)
class SelectionState[Selection]:
    """The counts seen so far, and the terms selected from them."""

    params: SelectorParams
    #: The counts of all terms. None if ``fit`` did not store them.
    accumulator: CountAccumulator | None
    #: None after ``partial_fit``, until it is first read.
    selection: Selection | None = None
    #: The ``classes`` argument of ``partial_fit``.
    declared_classes: list | None = None
    #: Whether ``transform`` has returned the selected columns.
    was_transformed: bool = False

    def compute_counts(self) -> TermCounts | None:
        """Return the counts of all terms, if they were stored."""
        if self.accumulator is None:
            return None
        return self.accumulator.compute_counts(self.params.n_jobs)

    def mark_transformed(self) -> None:
        """Record that ``transform`` has returned the selected columns."""
        # Without counts no chunk can follow, so the pickle need not change.
        self.was_transformed = self.accumulator is not None

    def check_not_transformed(self) -> None:
        """Raise ValueError if another chunk could change columns that are in use."""
        if self.was_transformed:
            raise ValueError(
                "transform has used the selected columns, and partial_fit would change "
                "them, which invalidates any model trained on them. Take two passes "
                "over the data: one to select, and one to transform and train. A "
                "selector can start again with "
                "fit_counts(selector.counts_ + count_terms(X, y))."
            )

    def to_state_dict(self, saved_selection: StateDict | None) -> StateDict:
        """Convert to primitive values, given those of the selection."""
        return {
            "params": self.params.raw_params,
            "counts": self.compute_counts(),
            "selection": saved_selection,
            "declared_classes": self.declared_classes,
            "is_used": self.was_transformed,
        }


def load_selection_state[Selection](
    saved: StateDict,
    params: SelectorParams,
    selection: Selection | None,
    count_function: CountFunction = count_labeled_matrix,
) -> SelectionState[Selection]:
    """Invert `SelectionState.to_state_dict`, given loaded `params` and `selection`."""
    accumulator = None
    if saved["counts"] is not None:
        accumulator = CountAccumulator(saved["counts"], count_function)
    return SelectionState(
        params=params,
        accumulator=accumulator,
        selection=selection,
        declared_classes=saved["declared_classes"],
        was_transformed=saved["is_used"],
    )


def add_chunk[Selection](
    previous: SelectionState[Selection] | None,
    params: SelectorParams,
    chunk: LabeledMatrix,
    *,
    nnz: int,
    classes: ArrayLike | None,
    count_function: CountFunction = count_labeled_matrix,
) -> SelectionState[Selection]:
    """Return the state after a `chunk` of `nnz` stored values, or raise ValueError."""
    metric = params.metric
    assert metric is not None
    has_integer_weights = (
        chunk.sample_weight is None or chunk.sample_weight.dtype.kind == "i"
    )
    metric.check_weights(has_integer_weights)
    if previous is None:
        declared_classes = check_partial_fit_classes(classes, chunk.schema.classes)
        counts = count_function(chunk, metric.with_term_frequency, params.n_jobs)
        accumulator = CountAccumulator(counts, count_function)
        return SelectionState(params, accumulator, declared_classes=declared_classes)

    previous.check_not_transformed()
    if previous.accumulator is None or (
        metric.with_term_frequency and not previous.accumulator.has_term_frequency
    ):
        raise ValueError(
            "score_func has changed, and requires counts that were not stored for the "
            "earlier documents. Restore score_func, or start again with a clone."
        )
    declared_classes = check_partial_fit_classes(
        previous.declared_classes if classes is None else classes, chunk.schema.classes
    )
    accumulator = previous.accumulator.add_chunk(chunk, nnz, params.n_jobs)
    return SelectionState(params, accumulator, declared_classes=declared_classes)


@contextmanager
def reraise_as_not_fitted() -> Iterator[None]:
    """Convert the ValueError of counts that cannot be scored yet, for `hasattr`."""
    try:
        yield
    except ValueError as error:
        raise NotFittedError(str(error)) from None
