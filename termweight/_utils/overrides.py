"""Detect the methods that a user's subclass or instance overrides."""

from collections.abc import Sequence

_OUTPUT_METHODS = (
    "transform",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
)
#: The packages whose method definitions do not count as a user's overrides.
_KNOWN_PACKAGES = "sklearn", "imblearn", "termweight", "builtins"


def find_overridden_method(
    step: object, names: Sequence[str] = _OUTPUT_METHODS
) -> str | None:
    """Return the first of `names` that the instance `step` or a user class defines."""
    namespaces = [getattr(step, "__dict__", {})]
    for cls in type(step).__mro__:
        if cls.__module__.partition(".")[0] not in _KNOWN_PACKAGES:
            namespaces.append(vars(cls))
    for name in names:
        if any(name in namespace for namespace in namespaces):
            return name
    return None
