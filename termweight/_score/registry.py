"""Look up a metric by name or by score function, and bind its parameters."""

from collections.abc import Mapping
from functools import partial

import termweight._score.formulas  # noqa: F401 (fills BUILT_IN_METRICS)
from termweight._persistence import set_public_module
from termweight._score.decorator import BUILT_IN_METRICS
from termweight._score.definition import BoundMetric, Metric
from termweight._utils.parameters import check_parameter
from termweight._utils.types import Params


def _find_metric(score_func: object) -> tuple[Metric | None, Params]:
    """Find the metric of a name, a score function or a partial of a score function.

    Return the metric, or None if there is none, and the keywords of the partial.
    """
    if isinstance(score_func, str):
        return BUILT_IN_METRICS.get(score_func.lower()), {}
    keywords = {}
    if isinstance(score_func, partial) and not score_func.args:
        keywords = dict(score_func.keywords)
        score_func = score_func.func
    definition = getattr(score_func, "_metric", None)
    # functools.wraps copies `_metric` to wrappers, which may return other scores.
    if isinstance(definition, Metric) and definition.score_function is score_func:
        return definition, keywords
    return None, {}


def is_generic_score_func(score_func: object) -> bool:
    """Test whether `score_func` is a callable ``f(X, y)`` but no termweight metric."""
    definition, _ = _find_metric(score_func)
    return callable(score_func) and definition is None


def bind_metric(
    score_func: object,
    score_params: Mapping[str, object] | None,
    **estimator_options: object,
) -> BoundMetric | None:
    """Validate `score_func`, and bind `score_params` and `estimator_options` to it.

    `estimator_options` are the "aggregate" and "pos_label" that the estimator
    requires, or None for no requirement. Return None for a generic ``f(X, y)``.
    """
    is_valid = isinstance(score_params, Mapping | None)
    check_parameter(is_valid, "score_params", score_params, "a dict or None")
    definition, options = _find_metric(score_func)
    if definition is None:
        if callable(score_func):
            return None
        raise ValueError(
            f"Unknown metric {score_func!r}. score_func must be a callable or one of "
            f"{', '.join(get_metric_names())}."
        )
    options.update(score_params or {})
    for name, value in estimator_options.items():
        if value is None:
            continue
        default = "auto" if name == "aggregate" else None
        if options.get(name) not in (None, default, value):
            raise ValueError(
                f"The metric has {name}={options[name]!r}, but the estimator requires "
                f"{name}={value!r}. Remove it from the partial or score_params."
            )
        options[name] = value
    return BoundMetric(definition, options)


@set_public_module
def get_metric_names() -> list[str]:
    """List the names of the built-in metrics, which are valid as ``score_func``.

    Examples
    --------
    >>> from termweight import get_metric_names
    >>> get_metric_names()[:3]
    ['accuracy', 'accuracy_ratio', 'bns']
    """
    return sorted({definition.name for definition in BUILT_IN_METRICS.values()})
