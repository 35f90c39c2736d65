"""Traverse scikit-learn's meta-estimators, and rebuild them with other children.

As in scikit-learn, a child may be ``"drop"``, ``"passthrough"`` or None in place of an
estimator. The functions of this module accept and return those values too.
"""

from collections.abc import Iterable, Iterator
from copy import copy

from sklearn import feature_selection
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import (
    CountVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer, Normalizer
from sklearn.utils.validation import check_is_fitted

from termweight._estimators.base import BaseTermEstimator
from termweight._estimators.selector import TermWeightSelector
from termweight._estimators.selector_cv import TermWeightSelectorCV
from termweight._estimators.transformer import TermWeightTransformer
from termweight._estimators.vectorizer import TermWeightVectorizer
from termweight._utils.overrides import find_overridden_method

#: The exact types of the feature steps of a linear model. A subclass may differ.
VECTORIZER_TYPES = TermWeightVectorizer, CountVectorizer, TfidfVectorizer
SELECTOR_TYPES = (
    TermWeightSelector,
    TermWeightSelectorCV,
    feature_selection.GenericUnivariateSelect,
    feature_selection.RFE,
    feature_selection.RFECV,
    feature_selection.SelectFdr,
    feature_selection.SelectFpr,
    feature_selection.SelectFromModel,
    feature_selection.SelectFwe,
    feature_selection.SelectKBest,
    feature_selection.SelectPercentile,
    feature_selection.SequentialFeatureSelector,
    feature_selection.VarianceThreshold,
)
WEIGHTING_TYPES = TfidfTransformer, TermWeightTransformer, Normalizer, Binarizer
#: The meta-estimators that change the decision threshold of a binary classifier.
THRESHOLD_TYPES = FixedThresholdClassifier, TunedThresholdClassifierCV
#: The meta-estimators that concatenate the output columns of their children.
UNION_TYPES = FeatureUnion, ColumnTransformer
#: The meta-estimators that `flatten_steps` unwraps, besides fitted searches.
SEQUENTIAL_TYPES = Pipeline, FrozenEstimator
#: The meta-estimators that have children, besides fitted searches.
META_ESTIMATOR_TYPES = (
    *SEQUENTIAL_TYPES,
    *UNION_TYPES,
    OneVsRestClassifier,
    CalibratedClassifierCV,
    *THRESHOLD_TYPES,
)
#: The methods that determine which terms a vectorizer extracts from a document.
ANALYSIS_METHODS = (
    "build_analyzer",
    "build_preprocessor",
    "build_tokenizer",
    "get_stop_words",
    "decode",
)
#: The base class of scikit-learn's searches, which other libraries subclass too.
_BaseSearchCV = GridSearchCV.__base__

type NamedChildren = list[tuple[str, BaseEstimator]]


def format_type_names(types: Iterable[type]) -> str:
    """Join the names of `types` with commas, for an error message."""
    return ", ".join(cls.__name__ for cls in types)


def is_constant_predictor(child: object, model: object) -> bool:
    """Return whether `child` predicts a constant label of a one-vs-rest `model`.

    Such a child ignores its input.
    """
    is_one_vs_rest = isinstance(model, OneVsRestClassifier)
    return is_one_vs_rest and type(child).__name__ == "_ConstantPredictor"


def has_termweight_step(model: BaseEstimator) -> bool:
    """Return whether `model` is or contains a termweight estimator."""
    leaves = get_leaf_estimators(model)
    return any(isinstance(leaf, BaseTermEstimator) for leaf in leaves)


def get_named_children(model: BaseEstimator) -> NamedChildren:
    """Return the name and the fitted estimator of each child of `model`.

    The name is empty for the child of a search, a `FrozenEstimator` or a threshold
    classifier, for one-vs-rest estimators, and for a single calibration fold.
    Unsupported types have no children.
    """
    if _is_delegating_wrapper(model):
        is_frozen = isinstance(model, FrozenEstimator)
        return [("", model.estimator if is_frozen else model.best_estimator_)]
    if isinstance(model, Pipeline):
        return list(model.steps)
    if isinstance(model, FeatureUnion):
        return list(model.transformer_list)
    if isinstance(model, ColumnTransformer):
        check_is_fitted(model)
        return [(name, child) for name, child, _ in model.transformers_]
    if isinstance(model, OneVsRestClassifier):
        check_is_fitted(model)
        return [("", child) for child in model.estimators_]
    if isinstance(model, CalibratedClassifierCV):
        check_is_fitted(model)
        folds = model.calibrated_classifiers_
        if len(folds) == 1:
            return [("", folds[0].estimator)]
        return [(f"fold{i}", fold.estimator) for i, fold in enumerate(folds)]
    if isinstance(model, THRESHOLD_TYPES):
        if isinstance(model, TunedThresholdClassifierCV):
            check_is_fitted(model)
        # A FixedThresholdClassifier of a fitted estimator needs no fit of its own.
        return [("", getattr(model, "estimator_", model.estimator))]
    return []


def get_children(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the fitted children of `model`, or none if it is no meta-estimator."""
    return [child for _, child in get_named_children(model)]


def get_leaf_estimators(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the estimators in `model`, at any depth, that have no children."""
    children = get_children(model)
    if not children:
        return [model]
    return [leaf for child in children for leaf in get_leaf_estimators(child)]


def flatten_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the steps that `model` applies in sequence when it predicts.

    Nested pipelines, searches and frozen estimators are unwrapped, and no-op steps are
    omitted.
    """
    if _is_sequential(model):
        return [step for child in get_children(model) for step in flatten_steps(child)]
    return [] if _is_noop_step(model) else [model]


def get_first_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the steps that receive the input of `model` unchanged."""
    steps = flatten_steps(model)
    first_step = steps[0] if steps else model
    children = [
        child
        for child in get_children(first_step)
        if child != "drop" and not is_constant_predictor(child, first_step)
    ]
    # A Pipeline that flatten_steps has not unwrapped is empty or has an override.
    if (
        not children
        or isinstance(first_step, ColumnTransformer | Pipeline)
        or find_overridden_method(first_step)
    ):
        return [first_step]
    return [step for child in children for step in get_first_steps(child)]


def replace_steps(
    model: BaseEstimator, new_steps: Iterator[BaseEstimator]
) -> BaseEstimator:
    """Rebuild `model` with `new_steps` in place of ``flatten_steps(model)``.

    The result has the nesting of `model`. See `replace_children` for the exceptions.
    """
    if _is_sequential(model):
        children = [replace_steps(child, new_steps) for child in get_children(model)]
        return replace_children(model, children)
    return model if _is_noop_step(model) else next(new_steps)


def replace_children(
    model: BaseEstimator, new_children: list[BaseEstimator]
) -> BaseEstimator:
    """Return a shallow copy of `model` with `new_children`, or `model` if none differs.

    A child of None removes a step from a pipeline, and a pipeline without steps becomes
    None. A search is replaced by its best estimator. The unfitted estimators among the
    parameters are replaced by clones of the new children.
    """
    named_children = []
    changed_children = []
    old_children = get_named_children(model)
    for (name, old_child), child in zip(old_children, new_children, strict=True):
        named_children.append((name, child))
        if child is not old_child:
            changed_children.append(child)
    if not changed_children:
        return model
    if _is_delegating_wrapper(model):
        child = new_children[0]
        if isinstance(model, FrozenEstimator) and child is not None:
            return FrozenEstimator(child)
        return child

    model = copy(model)
    if isinstance(model, Pipeline):
        model.steps = [
            (name, step) for name, step in named_children if step is not None
        ]
        return model if model.steps else None
    if isinstance(model, UNION_TYPES):
        _set_transformers(model, named_children)
        return model
    if isinstance(model, THRESHOLD_TYPES):
        (child,) = new_children
        is_prefit = model.estimator is old_children[0][1]
        model.estimator = child if is_prefit else clone(child)
        if hasattr(model, "estimator_"):
            model.estimator_ = child
        return model
    model.estimator = clone(changed_children[0])
    if isinstance(model, OneVsRestClassifier):
        model.estimators_ = new_children
    else:
        folds = [copy(fold) for fold in model.calibrated_classifiers_]
        for fold, child in zip(folds, new_children, strict=True):
            fold.estimator = child
        model.calibrated_classifiers_ = folds
    return model


def _set_transformers(
    union: FeatureUnion | ColumnTransformer, named_children: NamedChildren
) -> None:
    """Set the children of `union` in place. None becomes ``"passthrough"``."""
    named_children = [
        (name, "passthrough" if child is None else child)
        for name, child in named_children
    ]
    if isinstance(union, FeatureUnion):
        union.transformer_list = named_children
        return
    children = dict(named_children)
    union.transformers_ = [
        (name, children[name], columns) for name, _, columns in union.transformers_
    ]
    union.transformers = [
        (name, clone(children[name], safe=False), columns)
        for name, _, columns in union.transformers
    ]
    if not isinstance(union.remainder, str) and "remainder" in children:
        _set_remainder(union, clone(children["remainder"], safe=False))


def _set_remainder(union: ColumnTransformer, remainder: BaseEstimator | str) -> None:
    """Set ``remainder``, also in the (name, transformer, columns) that `fit` stores."""
    for name, value in list(vars(union).items()):
        if isinstance(value, tuple):
            items = (remainder if item is union.remainder else item for item in value)
            setattr(union, name, tuple(items))
    union.remainder = remainder


def _is_delegating_wrapper(model: BaseEstimator) -> bool:
    """Return whether `model` is a frozen estimator or fitted search, not overridden."""
    is_search = isinstance(model, _BaseSearchCV) and hasattr(model, "best_estimator_")
    is_wrapper = is_search or isinstance(model, FrozenEstimator)
    return is_wrapper and not find_overridden_method(model)


def _is_sequential(model: BaseEstimator) -> bool:
    """Return whether `model` only applies its children in sequence."""
    if _is_delegating_wrapper(model):
        return True
    return isinstance(model, Pipeline) and not find_overridden_method(model)


def _is_noop_step(step: BaseEstimator) -> bool:
    """Return whether `step` leaves its input unchanged at prediction time."""
    is_identity = type(step) is FunctionTransformer and step.func is None
    is_sampler = hasattr(step, "fit_resample") and not hasattr(step, "transform")
    return step is None or step == "passthrough" or is_identity or is_sampler
