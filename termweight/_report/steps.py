"""Find the termweight estimators in a fitted model whose scores `top_terms` reports."""

from typing import NamedTuple

from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline

from termweight._estimators.base import (
    BaseTermEstimator,
    FittedMetric,
    get_fitted_metric,
)
from termweight._estimators.transformer import TermWeightTransformer
from termweight._estimators.vectorizer import TermWeightVectorizer
from termweight._models.feature_names import get_n_features_in, get_output_names
from termweight._models.traversal import (
    get_leaf_estimators,
    get_named_children,
    has_termweight_step,
)
from termweight._utils.arrays import Array
from termweight._utils.labels import to_label_list
from termweight._utils.types import Label

# Of the steps that are in sequence, only those with the highest priority are reported.
PRIORITY_ALL_TERMS = 0
PRIORITY_WEIGHTING = 1
PRIORITY_SELECTION = 2


class PathSegment(NamedTuple):
    """The name of an estimator in its parent meta-estimator."""

    name: str
    is_pipeline_step: bool


class Step(NamedTuple):
    """A termweight estimator inside a model."""

    estimator: BaseTermEstimator
    #: The names of its input columns, if known.
    input_names: Array | None
    #: Its location, from the outermost meta-estimator inward.
    path: tuple[PathSegment, ...] = ()
    #: The classes of the enclosing meta-estimator that encodes the labels, if any.
    outer_classes: list[Label] | None = None
    #: The outer class that each of the estimator's encoded labels represents.
    outer_class_by_label: dict[int, Label] | None = None
    #: Whether it is in a `FrozenEstimator`, so that no outer estimator has fitted it.
    is_frozen: bool = False

    @property
    def name(self) -> str:
        """The path in the notation of ``get_params``."""
        return "__".join(segment.name for segment in self.path)

    def is_sequential_with(self, other: Step) -> bool:
        """Return whether one step feeds the other, in a common pipeline."""
        for segment, other_segment in zip(self.path, other.path, strict=False):
            if segment.name != other_segment.name:
                return segment.is_pipeline_step
        return False


class ScoredStep(NamedTuple):
    """A step that has a score for each class."""

    step: Step
    fitted_metric: FittedMetric


def find_scored_steps(model: BaseEstimator) -> list[ScoredStep]:
    """Find the steps of `model` that have per-class scores, or raise ValueError.

    Omit a step that is in sequence with one of higher priority, such as a vectorizer
    that passes all its terms to a selector.
    """
    steps = _find_steps(model)
    if not steps:
        type_names = [type(leaf).__name__ for leaf in get_leaf_estimators(model)]
        raise ValueError(
            "Expected a fitted termweight estimator, alone or in a model such as a "
            f"Pipeline or a fitted GridSearchCV, but got {', '.join(type_names)}. To "
            "rank terms by a classifier's weights, pass by='weight'."
        )
    scored_steps = []
    for step in steps:
        fitted_metric = get_fitted_metric(step.estimator)
        if fitted_metric:
            scored_steps.append(ScoredStep(step, fitted_metric))
    if not scored_steps:
        raise ValueError(
            "top_terms needs a score for each class. Fit with class labels as y, and "
            "with a termweight metric in place of a generic score_func(X, y): "
            "'count_chi2' equals scikit-learn's chi2. A TermWeightTransformer without "
            "counts_ has to be fitted again."
        )
    return [
        scored
        for scored in scored_steps
        if not any(_is_superseded(scored, other) for other in scored_steps)
    ]


def _is_superseded(scored: ScoredStep, other: ScoredStep) -> bool:
    is_sequential = scored.step.is_sequential_with(other.step)
    return is_sequential and _get_priority(other) > _get_priority(scored)


def _get_priority(scored: ScoredStep) -> int:
    if isinstance(scored.step.estimator, TermWeightTransformer):
        return PRIORITY_WEIGHTING
    if isinstance(scored.step.estimator, TermWeightVectorizer):
        n_candidate_terms = scored.fitted_metric.evaluator.table.totals["n_terms"]
        if n_candidate_terms <= len(scored.fitted_metric.support_mask):
            return PRIORITY_ALL_TERMS
    return PRIORITY_SELECTION


def _find_steps(model: BaseEstimator, input_names: Array | None = None) -> list[Step]:
    """Find the termweight estimators in `model`, whose input has `input_names`."""
    input_names = getattr(model, "feature_names_in_", input_names)
    if isinstance(model, BaseTermEstimator):
        return [Step(model, input_names)]
    steps = []
    for child_index, (name, child) in enumerate(get_named_children(model)):
        if not has_termweight_step(child):
            continue
        child_input_names = _get_child_input_names(model, child_index, input_names)
        for step in _find_steps(child, child_input_names):
            if name:
                segment = PathSegment(name, isinstance(model, Pipeline))
                step = step._replace(path=(segment, *step.path))
            if isinstance(model, OneVsRestClassifier):
                step = _set_outer_classes(step, model, child_index)
            elif isinstance(model, FrozenEstimator):
                step = step._replace(is_frozen=True)
            elif _encodes_labels(model) and not step.is_frozen:
                step = _decode_labels(step, to_label_list(model.classes_))
            steps.append(step)
    return steps


def _get_child_input_names(
    parent: BaseEstimator, child_index: int, input_names: Array | None
) -> Array | None:
    """Return the names of the columns that `parent` passes to a child, if known."""
    if isinstance(parent, Pipeline):
        n_child_features = get_n_features_in(parent[child_index:])
        return get_output_names(parent[:child_index], input_names, n_child_features)
    return None if isinstance(parent, ColumnTransformer) else input_names


def _encodes_labels(model: BaseEstimator) -> bool:
    """Return whether `model` fits its children on the indices of its classes."""
    return isinstance(model, CalibratedClassifierCV) and model.method == "temperature"


def _decode_labels(step: Step, classes: list[Label]) -> Step:
    """Return `step`, whose classes are indices, with them mapped to `classes`."""
    class_by_label = dict(enumerate(classes))
    if step.outer_class_by_label is not None:
        class_by_index = dict[Label, Label](enumerate(classes))
        class_by_label = {
            label: class_by_index[index]
            for label, index in step.outer_class_by_label.items()
        }
    return step._replace(outer_classes=classes, outer_class_by_label=class_by_label)


def _set_outer_classes(
    step: Step, one_vs_rest: OneVsRestClassifier, child_index: int
) -> Step:
    """Return `step` with its binary labels mapped to the classes of `one_vs_rest`."""
    classes = to_label_list(one_vs_rest.classes_)
    if len(one_vs_rest.estimators_) == 1:  # two classes share one estimator
        class_by_label = dict(enumerate(classes))
    else:
        class_by_label = {1: classes[child_index]}
    return step._replace(outer_classes=classes, outer_class_by_label=class_by_label)
