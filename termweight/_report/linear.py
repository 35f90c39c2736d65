"""Get the `LinearModel` that a report describes, and name its feature sources."""

import numpy as np

from termweight._inference.classifier import CompactClassifier, get_linear_model
from termweight._inference.linear_model import FeatureSource, LinearModel
from termweight._utils.overrides import find_overridden_method
from termweight._utils.types import Term

#: A step name and a term, which identify a feature across the sources of a model.
type FeatureKey = tuple[str, Term]


def to_linear_model(model: object) -> LinearModel:
    """Return the linear model of a compact `model`, or extract that of any other."""
    if not isinstance(model, CompactClassifier):
        # This imports scikit-learn, which explaining a compact model must not need.
        from termweight._models.extract_features import extract_linear_model

        return extract_linear_model(model, use_cache=True)
    method_name = find_overridden_method(model)
    if method_name:
        raise ValueError(
            f"{type(model).__name__} overrides {method_name}, so its weights may not "
            "describe its predictions. Load the file with CompactClassifier itself."
        )
    return get_linear_model(model)


def get_step_name(source: FeatureSource) -> str:
    """Return the value of a report's ``step`` column for the terms of `source`.

    It distinguishes equal strings from different analyzer types or input columns.
    """
    analyzer_type = source.analyzer.options["analyzer"] if source.analyzer else "other"
    if not isinstance(analyzer_type, str):
        analyzer_type = "tokens"
    if source.input_columns is None:
        return analyzer_type
    column_names = ", ".join(map(str, np.atleast_1d(source.input_columns)))
    return f"{column_names}: {analyzer_type}"
