"""Validate scalar parameters, with errors that state the accepted values."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import TypeGuard


def check_parameter(is_valid: object, name: str, value: object, expected: str) -> None:
    """Raise ValueError, with the `expected` values of `name`, unless `is_valid`."""
    if not is_valid:
        raise ValueError(f"{name} must be {expected}, got {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    """Raise ValueError unless `value` is one of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        formatted_choices = ", ".join(map(repr, choices))
        raise ValueError(f"Unknown {name} {value!r}. Use one of {formatted_choices}.")


def check_number(
    name: str,
    value: object,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    below: float = math.inf,
) -> None:
    """Raise ValueError unless `value` is a finite number within the bounds.

    scikit-learn's `check_scalar` would accept True and NaN.
    """
    if is_number(value) and above < value < below and value >= at_least:
        return
    bounds = {"above": above, "of at least": at_least, "below": below}
    conditions = " and ".join(
        f"{relation} {bound}"
        for relation, bound in bounds.items()
        if math.isfinite(bound)
    )
    raise ValueError(f"{name} must be a finite number {conditions}, got {value!r}.")


def is_integer(value: object) -> TypeGuard[int]:
    """Return whether `value` is a Python or numpy integer, and not a bool."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: object) -> TypeGuard[float]:
    """Return whether `value` is a real number, and not a bool."""
    return isinstance(value, Real) and not isinstance(value, bool)


def resolve_k(k: object, n_terms: int) -> int:
    """Validate `k`, and convert it to a number of terms of at most `n_terms`."""
    if is_integer(k) and k >= 0:
        return min(int(k), n_terms)
    if isinstance(k, str) and k == "all":
        return n_terms
    if is_number(k) and 0 < k <= 1:
        return max(1, math.floor(round(k * n_terms, 6)))  # 0.29 * 100 is just below 29
    raise ValueError(
        f"k must be a non-negative integer, a fraction in (0, 1] or 'all', got {k!r}."
    )


def check_n_jobs(n_jobs: object) -> None:
    """Validate `n_jobs`, which joblib would only do for input that uses threads."""
    is_valid = n_jobs is None or (is_integer(n_jobs) and n_jobs != 0)
    expected = "None, a number of workers, or -1 for all"
    check_parameter(is_valid, "n_jobs", n_jobs, expected)
