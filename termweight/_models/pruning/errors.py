"""The exception of pruning, and the check that several of its passes share."""

from sklearn.base import BaseEstimator

from termweight._utils.overrides import find_overridden_method


class PruningError(ValueError):
    """Raised when a step cannot be pruned without changing the model's predictions."""


def check_no_output_override(step: BaseEstimator) -> None:
    """Raise `PruningError` if `step` overrides ``transform`` or a predict method."""
    method_name = find_overridden_method(step)
    if method_name:
        raise PruningError(
            f"{type(step).__name__} overrides {method_name}, which may depend on the "
            "dropped terms. Move that logic to a step after the selector."
        )
