"""Decompose a linear model's prediction for one document into term contributions."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from termweight._inference.linear_model import BlockFeatures, LinearModel
from termweight._inference.output_layer import OutputLayer
from termweight._inference.text.vocabulary import get_vocabulary_terms
from termweight._persistence import set_public_module
from termweight._report.linear import FeatureKey, get_step_name, to_linear_model
from termweight._report.report import (
    BaseTwoSidedTable,
    TableColumns,
    escape_html,
    escape_invisible_characters,
)
from termweight._report.shading import (
    StepInput,
    TextAttribution,
    compute_attributions,
    render_attributions,
)
from termweight._utils.arrays import Array
from termweight._utils.labels import find_label, to_label_list
from termweight._utils.types import Label


class Explanation(BaseTwoSidedTable):
    """The result of :func:`explain`. It prints its first and last ten rows.

    Its columns are ``term``, ``count`` and ``contribution``. If the model has several
    analyzer types, or reads several columns, a first column ``step`` distinguishes
    them. A notebook also shows the start of the text, shaded by the contributions.

    Attributes
    ----------
    label, against
        The explained class, and the class that it is compared with. For a multilabel
        model, ``against`` is None, which means the absence of the label.
    intercept : float
        The constant that the model adds to the contributions of any document.
    """

    _value_column = "contribution"

    def __init__(
        self,
        columns: TableColumns,
        label: Label,
        against: Label,
        intercept: float,
        attributions: list[TextAttribution],
    ) -> None:
        against_name = f"not {label}" if against is None else str(against)
        super().__init__(columns, side_names=(str(label), against_name))
        self.label = label
        self.against = against
        self.intercept = intercept
        self._attributions = attributions

    def _format_heading(self, escape: Callable[[str], str] = str) -> str:
        label, against = (
            escape(escape_invisible_characters(name)) for name in self._side_names
        )
        total = self.intercept + sum(self._columns["contribution"])
        return (
            f"{label} against {against}: {total:+.3f}, "
            f"with an intercept of {self.intercept:+.3f}"
        )

    def __repr__(self) -> str:
        return f"{self._format_heading()}\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{self._format_heading(escape_html)}</p>"
            f"{render_attributions(self._attributions)}"
            f"{super()._repr_html_()}</div>"
        )


class _Contrast(NamedTuple):
    """The two classes that an explanation compares."""

    label: Label
    against: Label
    #: The coefficient of each score of each fold in ``label`` minus ``against``.
    vector: Array


@set_public_module
def explain(
    model: object, document: object, *, label: Label = None, against: Label = None
) -> Explanation:
    """Explain why a linear model gives one document a label, and not another.

    Parameters
    ----------
    model : estimator
        A fitted linear model of text: vectorizers, any selectors and tf-idf, and a
        linear classifier or naive Bayes, which may be one-vs-rest or calibrated. It may
        be pruned or compact, or have no termweight step at all.
    document : str, or a row of a data frame or as a dict
        The text or, for a model that starts with a ``ColumnTransformer``, one row.
    label : label, default=None
        The class to explain. None is the predicted class or, for a multilabel model,
        the label with the highest score.
    against : label, default=None
        The class to compare it with. None is the other class with the highest score
        or, for a multilabel model, the absence of the label.

    Returns
    -------
    report : Explanation
        A row for each of the model's terms in the document, in descending order of
        contribution. With ``intercept``, the contributions sum to the difference of
        the two decision values or log-probabilities. For a calibrated model those are
        the mean values before calibration.

    See Also
    --------
    top_terms : List each class's terms, by their scores or their weights.

    Examples
    --------
    >>> from sklearn.naive_bayes import MultinomialNB
    >>> from sklearn.pipeline import make_pipeline
    >>> from termweight import TermWeightVectorizer, explain
    >>> texts = ["goal match the", "goal team the", "vote law the", "vote tax the"]
    >>> model = make_pipeline(TermWeightVectorizer(k=2), MultinomialNB())
    >>> explain(model.fit(texts, ["sport"] * 2 + ["news"] * 2), "Goal, goal, vote")
    sport against news: +1.099, with an intercept of +0.000
    term  count  contribution
    goal      2        +2.197
    vote      1        -1.099
    """
    linear_model = to_linear_model(model)
    output_layer = linear_model.output_layer
    X = _to_batch(document, linear_model)
    features = linear_model.compute_features(X)
    scores = linear_model.compute_scores(features)
    decision_values = output_layer.compute_decision_values(scores)[0]
    contrast = _resolve_contrast(output_layer, decision_values, label, against)
    counts, contributions = _compute_contributions(
        linear_model, features, contrast.vector
    )

    sorted_keys = sorted(contributions, key=lambda key: -contributions[key])
    columns: TableColumns = {
        "step": [step_name for step_name, _ in sorted_keys],
        "term": [term for _, term in sorted_keys],
        "count": [counts[key] for key in sorted_keys],
        "contribution": [contributions[key] for key in sorted_keys],
    }
    step_names = {source: get_step_name(source) for source in linear_model.sources}
    if len(set(step_names.values())) == 1:
        del columns["step"]

    step_inputs = [
        StepInput(step_name, source.analyzer, source.select_input(X))
        for source, step_name in step_names.items()
        if source.analyzer
    ]
    contributions_per_occurrence = {
        key: contributions[key] / count for key, count in counts.items()
    }
    return Explanation(
        columns,
        label=contrast.label,
        against=contrast.against,
        intercept=float(output_layer.intercept.ravel() @ contrast.vector),
        attributions=compute_attributions(step_inputs, contributions_per_occurrence),
    )


def _to_batch(document: Any, linear_model: LinearModel) -> Any:
    """Convert `document` to the model's input: a list of one text, or a 1-row table."""
    expects_table = linear_model.sources[0].selection is not None
    if expects_table and isinstance(document, Mapping):
        return {name: _to_column(name, value) for name, value in document.items()}
    if hasattr(document, "iloc") and document.ndim == 1:  # a row of pandas
        document = document.to_frame().T.infer_objects()
    elif not expects_table and not hasattr(document, "columns"):
        return [document]
    shape: tuple[int, ...] = getattr(document, "shape", ())
    if len(shape) != 2 or shape[0] != 1:
        raise ValueError(
            "The model reads the columns of a table, so document must be one row of "
            f"it, such as frame.iloc[[0]]. Got {shape or type(document).__name__}."
        )
    return document


def _to_column(name: object, value: object) -> list:
    """Wrap the `value` of a row in a list, unless it is a list of one value."""
    column = value if isinstance(value, list) else [value]
    if len(column) != 1:
        raise ValueError(
            f"document must be one row, but column {name!r} has {len(column)} values."
        )
    return column


def _resolve_contrast(
    output_layer: OutputLayer, decision_values: Array, label: Label, against: Label
) -> _Contrast:
    """Look up `label` and `against`, or default to the top `decision_values`."""
    classes = to_label_list(output_layer.classes)
    class_names = to_label_list(output_layer.get_class_names())

    def find_class(value: Label, parameter_name: str) -> int:
        is_name = output_layer.class_names is not None and value not in classes
        return find_label(class_names if is_name else classes, value, parameter_name)

    margins = output_layer.expand_to_classes(decision_values - output_layer.threshold)
    ranking = np.argsort(-margins, kind="stable").tolist()
    against_index = None if against is None else find_class(against, "against")
    if label is None:
        label_index = next(i for i in ranking if i != against_index)
    else:
        label_index = find_class(label, "label")
    if label_index == against_index:
        raise ValueError(
            f"label and against are both {label!r}. Pass two different classes."
        )
    if against_index is None and not output_layer.multilabel:
        against_index = next(i for i in ranking if i != label_index)

    n_folds, n_outputs = output_layer.intercept.shape
    coefficients = np.zeros(n_outputs)
    if n_outputs == 1:
        # The single score of a binary model is already class 1 minus class 0.
        coefficients[0] = 1 if label_index else -1
    else:
        coefficients[label_index] = 1
        if against_index is not None:
            coefficients[against_index] = -1
    return _Contrast(
        label=class_names[label_index],
        against=None if against_index is None else class_names[against_index],
        vector=np.tile(coefficients / n_folds, n_folds),
    )


def _compute_contributions(
    linear_model: LinearModel, features: list[BlockFeatures], contrast_vector: Array
) -> tuple[dict[FeatureKey, float], dict[FeatureKey, float]]:
    """Return each term's count, and its contribution summed over the blocks."""
    terms_by_source = {
        source: get_vocabulary_terms(source.vocabulary)
        for source in linear_model.sources
    }
    counts: dict[FeatureKey, float] = {}
    contributions: dict[FeatureKey, float] = {}
    for block, row, values, norm in features:
        step_name = get_step_name(block.source)
        source_columns = block.columns[row.indices]
        terms = terms_by_source[block.source][source_columns]
        block_contrast = contrast_vector[block.output_slice[1]]
        weights = block.weights[row.indices] @ block_contrast
        block_contributions = values * weights / norm
        for term, count, contribution in zip(
            terms, row.data.tolist(), block_contributions.tolist(), strict=True
        ):
            key = (step_name, term)
            counts.setdefault(key, count)
            contributions[key] = contributions.get(key, 0.0) + contribution
    return counts, contributions
