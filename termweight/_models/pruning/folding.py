"""Fold selectors into vectorizers: remove the unselected terms from each vocabulary."""

from copy import copy
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
)
from sklearn.feature_selection import RFE, SelectorMixin
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import Normalizer

from termweight._estimators.base import BaseTermSelector
from termweight._estimators.vectorizer import (
    TermWeightVectorizer,
    was_fitted_on_2d_input,
)
from termweight._models.feature_names import get_output_slices
from termweight._models.pruning.errors import PruningError, check_no_output_override
from termweight._models.pruning.sklearn_equivalents import (
    get_output_config,
    restrict_vectorizer,
    to_count_vectorizer,
    to_select_k_best,
)
from termweight._models.traversal import (
    ANALYSIS_METHODS,
    UNION_TYPES,
    flatten_steps,
    get_children,
    get_first_steps,
    get_leaf_estimators,
    has_termweight_step,
    replace_children,
    replace_steps,
)
from termweight._utils.arrays import Array
from termweight._utils.overrides import find_overridden_method

_TEXT_STEP_TYPES = CountVectorizer, HashingVectorizer, TfidfTransformer


def fold_selectors(
    model: BaseEstimator,
    errors: list[PruningError],
    *,
    in_column_transformer: bool = False,
) -> BaseEstimator:
    """Rebuild `model` with each selector folded into the step before it.

    Each `TermWeightVectorizer` becomes a `CountVectorizer`. A termweight selector that
    cannot be folded raises `PruningError`. Any other remains in the result, and its
    error is appended to `errors`.

    `in_column_transformer` is whether a `ColumnTransformer` passes `model` its input.
    """
    steps = [
        _fold_within_step(
            step, errors, in_column_transformer=in_column_transformer and i == 0
        )
        for i, step in enumerate(flatten_steps(model))
    ]
    for i in range(1, len(steps)):
        required_mask = _get_required_columns(steps[i])
        if required_mask is None:
            continue
        # A selector that is already folded has become None.
        previous = max(index for index in range(i) if steps[index] is not None)
        is_renormalized = _is_normalized_after_selection(steps[i:])
        try:
            steps[previous], output_mask = _restrict_outputs(
                steps[previous], required_mask, is_renormalized=is_renormalized
            )
        except PruningError as error:
            selectors = get_first_steps(steps[i])
            if any(isinstance(selector, BaseTermSelector) for selector in selectors):
                raise
            errors.append(error)
        else:
            is_last = i == len(steps) - 1
            steps[i] = _restrict_inputs(steps[i], output_mask, is_last=is_last)
    return replace_steps(model, iter(steps))


def has_text_step(model: BaseEstimator) -> bool:
    """Return whether `model` contains a scikit-learn vectorizer or tf-idf step."""
    leaves = get_leaf_estimators(model)
    return any(isinstance(leaf, _TEXT_STEP_TYPES) for leaf in leaves)


def get_support_mask(selector: SelectorMixin) -> Array:
    """Return the support mask of `selector`. Raise if it is empty or unreliable."""
    check_no_output_override(selector)
    support_mask = selector.get_support()
    if not support_mask.any():
        raise ValueError("The selector selects no terms. Increase k, or reduce min_df.")
    return support_mask


def _fold_within_step(
    step: BaseEstimator, errors: list[PruningError], *, in_column_transformer: bool
) -> BaseEstimator:
    """Convert `step` if it is a `TermWeightVectorizer`, or else fold its children."""
    if isinstance(step, TermWeightVectorizer):
        check_no_output_override(step)
        _check_no_analysis_override(step)
        accept_2d = was_fitted_on_2d_input(step) and not in_column_transformer
        return to_count_vectorizer(step, accept_2d=accept_2d)
    if isinstance(step, ColumnTransformer):
        in_column_transformer = True
        if has_termweight_step(step):
            step = _use_scalar_text_columns(step)
    children = [
        fold_selectors(child, errors, in_column_transformer=in_column_transformer)
        for child in get_children(step)
    ]
    return replace_children(step, children)


def _check_no_analysis_override(vectorizer: TermWeightVectorizer) -> None:
    """Raise `PruningError` for an override that a `CountVectorizer` would not have."""
    method_name = find_overridden_method(vectorizer, ANALYSIS_METHODS)
    if method_name:
        raise PruningError(
            f"{type(vectorizer).__name__} overrides {method_name}, which the pruned "
            "CountVectorizer would not call. Pass that logic to TermWeightVectorizer "
            "as analyzer, preprocessor, tokenizer or stop_words, and refit."
        )


def _use_scalar_text_columns(union: ColumnTransformer) -> ColumnTransformer:
    """Copy `union`, with ``"text"`` for each `TermWeightVectorizer`'s ``["text"]``.

    A list selects a data frame, which `CountVectorizer` does not accept.
    """
    union = copy(union)
    union.transformers = list(union.transformers)
    union.transformers_ = list(union.transformers_)
    for i, (name, child, columns) in enumerate(union.transformers_):
        starts_with_vectorizer = any(
            isinstance(step, TermWeightVectorizer) for step in get_first_steps(child)
        )
        if not starts_with_vectorizer or isinstance(columns, str | Integral):
            continue
        if isinstance(columns, slice) or name == "remainder" or len(columns) != 1:
            raise ValueError(
                f"Transformer {name!r} has columns={columns!r}, which cannot be "
                "pruned. Specify its text column by name, and refit."
            )
        union.transformers[i] = (name, child, columns[0])
        union.transformers_[i] = (name, child, columns[0])
    return union


def _get_required_columns(model: BaseEstimator) -> Array | None:
    """Return the mask of the input columns that `model` uses.

    Return None unless all the first steps of `model` are foldable selectors.
    """
    first_steps = get_first_steps(model)
    if not all(_is_foldable_selector(step) for step in first_steps):
        return None
    return np.any([get_support_mask(step) for step in first_steps], axis=0)


def _is_foldable_selector(step: BaseEstimator) -> bool:
    if not isinstance(step, SelectorMixin):
        return False
    if hasattr(step, "predict") and not isinstance(step, RFE):
        return False
    # Data frame output names the columns by input index, which folding would change.
    return not get_output_config(step)


def _is_normalized_after_selection(steps: list[BaseEstimator]) -> bool:
    """Return whether the first of `steps` that is not a selector is a `Normalizer`."""
    for step in steps:
        if not isinstance(step, SelectorMixin):
            return type(step) is Normalizer
    return False


def _restrict_outputs(
    model: BaseEstimator, required_mask: Array, *, is_renormalized: bool
) -> tuple[BaseEstimator, Array]:
    """Rebuild `model` to output the columns of `required_mask`, and few others.

    Return the new model, and the mask of the original columns that it outputs.
    `is_renormalized` is whether a later step scales the selected rows to unit norm.
    """
    *earlier_steps, step = flatten_steps(model)
    if step is not model:
        step, output_mask = _restrict_outputs(
            step, required_mask, is_renormalized=is_renormalized
        )
        return replace_steps(model, iter([*earlier_steps, step])), output_mask
    check_no_output_override(step)
    if isinstance(step, UNION_TYPES):
        return _restrict_union_outputs(step, required_mask)
    if isinstance(step, CountVectorizer):
        step = restrict_vectorizer(step, required_mask, is_renormalized=is_renormalized)
        return step, required_mask
    if isinstance(step, HashingVectorizer):
        cause = (
            "HashingVectorizer has no vocabulary: any term may hash to a selected "
            "column."
        )
    else:
        cause = (
            "Pruning needs a CountVectorizer directly before the selector, and found "
            f"{type(step).__name__} there, whose output may depend on dropped terms."
        )
    raise PruningError(
        f"{cause} Save the unpruned model, or fit this instead: "
        "make_pipeline(CountVectorizer(), selector, TfidfTransformer(), classifier)."
    )


def _restrict_union_outputs(
    union: FeatureUnion | ColumnTransformer, required_mask: Array
) -> tuple[BaseEstimator, Array]:
    """Apply `_restrict_outputs` to each child of `union` that outputs terms.

    Other children, such as those of numeric features, retain all their columns.
    """
    children = get_children(union)
    output_mask = np.ones_like(required_mask)
    for i, columns in enumerate(get_output_slices(union, len(required_mask))):
        child = children[i]
        if columns is None or not has_text_step(child):
            continue
        if not required_mask[columns].any():
            children[i] = "drop"
            output_mask[columns] = False
        elif isinstance(flatten_steps(child)[-1], _TEXT_STEP_TYPES + UNION_TYPES):
            children[i], output_mask[columns] = _restrict_outputs(
                child, required_mask[columns], is_renormalized=False
            )
    union = replace_children(union, children)
    if isinstance(union, ColumnTransformer) and not output_mask.all():
        union.output_indices_ = {
            name: _reindex_slice(columns, output_mask)
            for name, columns in union.output_indices_.items()
        }
    return union, output_mask


def _reindex_slice(columns: slice, mask: Array) -> slice:
    """Convert a slice of all `columns` to a slice of the columns of `mask`."""
    return slice(int(mask[: columns.start].sum()), int(mask[: columns.stop].sum()))


def _restrict_inputs(
    model: BaseEstimator, input_mask: Array, *, is_last: bool
) -> BaseEstimator:
    """Rebuild `model`, which starts with selectors, for the columns of `input_mask`.

    A selector that would select all of its input is removed, so the result may be
    None. `is_last` is whether no step follows `model`.
    """
    step, *later_steps = flatten_steps(model)
    is_last = is_last and not later_steps
    if isinstance(step, RFE) and is_last:  # As the last step, it is the classifier too.
        step = copy(step)
        step.support_ = step.support_[input_mask]
        step.ranking_ = step.ranking_[input_mask]
    elif isinstance(step, SelectorMixin):
        support_mask = step.get_support()[input_mask]
        step = None if support_mask.all() else to_select_k_best(step, support_mask)
    else:
        children = [
            _restrict_inputs(child, input_mask, is_last=is_last)
            for child in get_children(step)
        ]
        step = replace_children(step, children)
    if "n_features_in_" in getattr(step, "__dict__", ()):
        step = copy(step)
        step.n_features_in_ = int(input_mask.sum())
    return replace_steps(model, iter([step, *later_steps]))
