"""Report the tasks of a fit to scikit-learn's callbacks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from sklearn.callback import (
    CallbackContext,
    CallbackSupportMixin,
    FitCallback,
    with_callbacks,
)

#: The number of subtasks of a pass over a known number of documents.
N_PROGRESS_STEPS = 100


class FitTask(NamedTuple):
    """A node in the task tree of a fit. Without a `context`, it calls no hooks."""

    estimator: CallbackSupportMixin | None = None
    context: CallbackContext | None = None

    def create_subtask(
        self, name: str, task_id: int, n_subtasks: int | None = 0
    ) -> FitTask:
        """Create a child task. `n_subtasks` is 0 for a leaf, and None if unknown."""
        if self.context is None:
            return self
        context = self.context.subcontext(
            name, task_id, max_subtasks=n_subtasks, sequential_subtasks=False
        )
        return FitTask(self.estimator, context)

    def call_begin_hooks(self, **data: object) -> None:
        """Call ``on_fit_task_begin``, with the X and y in `data`."""
        if self.context is not None:
            self.context.call_on_fit_task_begin(estimator=self.estimator, **data)

    def call_end_hooks(self, **data: object) -> None:
        """Call ``on_fit_task_end``, and ignore a request to stop."""
        if self.context is not None:
            self.context.call_on_fit_task_end(estimator=self.estimator, **data)

    @contextmanager
    def call_hooks(self, **data: object) -> Iterator[None]:
        """Call the hooks around a block. If the block raises, the task does not end."""
        self.call_begin_hooks(**data)
        yield
        self.call_end_hooks(**data)


def create_root_task(estimator: CallbackSupportMixin, n_subtasks: int) -> FitTask:
    """Set up the callbacks of `estimator`, in a method with `tear_down_callbacks`."""
    if not has_callbacks(estimator):
        return FitTask()
    # Despite the underscore, this is scikit-learn's documented API for estimators.
    context = estimator._init_callback_context(
        max_subtasks=n_subtasks, sequential_subtasks=False
    )
    return FitTask(estimator, context)


def tear_down_callbacks[**P, R](method: Callable[P, R]) -> Callable[P, R]:
    """Apply scikit-learn's `with_callbacks`, which has no type annotations."""
    return with_callbacks(method)


def track_batches(
    batches: Iterator[list],
    parent: FitTask,
    name: str,
    task_id: int,
    n_documents: int,
    *,
    next_task: FitTask | None = None,
) -> Iterator[list]:
    """Begin a subtask of `parent`, and return `batches` that report to it.

    It has a step for each 1% of `n_documents`, or for each batch if `n_documents` is 0
    for unknown. After the last batch, it ends and `next_task` begins.
    """
    if parent.context is None:
        return batches
    n_steps = N_PROGRESS_STEPS if n_documents else None
    task = parent.create_subtask(name, task_id, n_steps)
    task.call_begin_hooks()
    return _report_steps(batches, task, n_documents, next_task)


def _report_steps(
    batches: Iterator[list], task: FitTask, n_documents: int, next_task: FitTask | None
) -> Iterator[list]:
    """Yield each batch, and report its steps once the consumer has processed it."""
    n_processed = 0
    n_reported_steps = 0
    for batch in batches:
        if n_documents:
            # A length hint may be too low.
            n_processed = min(n_processed + len(batch), n_documents)
            n_completed_steps = N_PROGRESS_STEPS * n_processed // n_documents
        else:
            n_completed_steps = n_reported_steps + bool(batch)
        yield batch
        for step in range(n_reported_steps, n_completed_steps):
            step_task = task.create_subtask("step", step)
            step_task.call_begin_hooks()
            step_task.call_end_hooks()
        n_reported_steps = n_completed_steps
    task.call_end_hooks()
    if next_task is not None:
        next_task.call_begin_hooks()


class CallbackAttributeNames(NamedTuple):
    """The names of the attributes that callback support adds to an estimator."""

    #: Those that ``set_callbacks`` adds.
    registered: frozenset[str]
    #: Those that exist only during a fit.
    transient: frozenset[str]


@cache
def find_callback_attribute_names() -> CallbackAttributeNames:
    """Find the names, which are private to scikit-learn, on a probe object."""
    probe = CallbackSupportMixin().set_callbacks(FitCallback())
    registered = frozenset(vars(probe))
    with probe._init_callback_context().propagate_callback_context(probe):
        return CallbackAttributeNames(registered, frozenset(vars(probe)) - registered)


def has_callbacks(estimator: object) -> bool:
    """Return whether `estimator` has callbacks, its own or propagated ones."""
    return not find_callback_attribute_names().registered.isdisjoint(vars(estimator))


def remove_callback_state(
    attributes: Mapping[str, object], *, keep_registered: bool = False
) -> dict[str, object]:
    """Return the `attributes` of an estimator without those of callback support."""
    registered, transient = find_callback_attribute_names()
    excluded = transient if keep_registered else transient | registered
    return {name: value for name, value in attributes.items() if name not in excluded}
