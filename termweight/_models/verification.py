"""Compare a re-implementation of a model with the original, on probe documents."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import ColumnTransformer

from termweight._inference.linear_model import BlockFeatures, LinearModel
from termweight._inference.output_layer import OutputLayer
from termweight._models.column_selection import get_column_selection
from termweight._models.extract_classifier import (
    MAX_LOGIT,
    LinearHead,
    Steps,
    extract_linear_heads,
)
from termweight._models.probes import (
    has_vectorizer,
    make_probe_documents,
    to_probe_linear_model,
    to_probe_model,
)
from termweight._models.pruning.sklearn_equivalents import is_column_extractor
from termweight._models.traversal import (
    flatten_steps,
    get_children,
    is_constant_predictor,
)
from termweight._utils.arrays import Array
from termweight._utils.sparse import to_dense

#: The default absolute and relative tolerance. It allows for float32 arithmetic.
TOLERANCE = 1e-3
#: The minimum tolerance of a linear model. `_estimate_tolerance` adds rounding error.
LINEAR_TOLERANCE = 1e-6
#: The relative error allowed in a sum, which scikit-learn may compute in float32.
SUM_ERROR = 1e-5
#: For each logit activation, the relative error allowed in its input probabilities.
PROBABILITY_ERRORS = {"logit": 1e-9, "logit32": 1e-5}
#: The sigmoid of a lower score underflows, or has few significant digits.
MIN_SIGMOID_SCORE = -700


#: Builds an unverified linear model. It is a parameter since its module imports this.
type ModelBuilder = Callable[[list[LinearHead], OutputLayer], LinearModel]

#: The fingerprint of each model when it last passed. One prediction in scikit-learn
#: takes several times as long as `explain`, so that cannot verify on every call.
_verified_fingerprints: WeakKeyDictionary[BaseEstimator, int] = WeakKeyDictionary()


class MismatchError(ValueError):
    """Raised when a re-implementation does not give the results of the original."""


class Predictions(NamedTuple):
    """A model's outputs for some documents. None marks one that is not available."""

    labels: Array | None = None
    decision_values: Array | None = None
    probabilities: Array | None = None


def compute_predictions(model: BaseEstimator, X: object) -> Predictions:
    """Call each prediction method of the classifier `model` on `X`."""

    def call_optional_method(name: str) -> Array | None:
        # One-vs-rest exposes both methods if its first label is constant, so only
        # the call shows whether they work.
        try:
            return to_dense(getattr(model, name)(X))
        except AttributeError:
            return None

    return Predictions(
        labels=to_dense(model.predict(X)),
        decision_values=call_optional_method("decision_function"),
        probabilities=call_optional_method("predict_proba"),
    )


def check_close(
    actual: Array,
    expected: Array,
    tolerance: float | Array = TOLERANCE,
    name: str = "values",
) -> None:
    """Raise `MismatchError` if `actual` and `expected` differ by over `tolerance`.

    `tolerance` is both absolute and relative, and is a scalar or one value per row.
    The message refers to the arrays by `name`.
    """
    if actual.shape != expected.shape:
        raise MismatchError(
            f"it gives {name} of shape {actual.shape}, and not {expected.shape}"
        )
    tolerance = np.reshape(tolerance, (-1,) + (1,) * (expected.ndim - 1))
    errors = abs(actual - expected)
    if not (errors <= tolerance * (1 + abs(expected))).all():
        raise MismatchError(f"its {name} are off by up to {errors.max():.2g}")


def check_predictions(
    actual: Predictions,
    expected: Predictions,
    tolerance: float | Array = TOLERANCE,
    output_layer: OutputLayer | None = None,
) -> None:
    """Raise `MismatchError` unless each output of `actual` matches `expected`.

    Labels may differ where the expected scores are within `tolerance` of a tie.
    `output_layer` gives the threshold of a binary label, if the model is linear.
    """
    if actual.decision_values is not None and expected.decision_values is not None:
        check_close(
            actual.decision_values,
            expected.decision_values,
            tolerance,
            "decision values",
        )
    if actual.probabilities is not None and expected.probabilities is not None:
        check_close(
            actual.probabilities, expected.probabilities, tolerance, "probabilities"
        )
    if actual.labels is None or expected.labels is None:
        return
    mismatch_mask = actual.labels.reshape(expected.labels.shape) != expected.labels
    if not mismatch_mask.any():
        return
    mismatch_mask = mismatch_mask.reshape(len(mismatch_mask), -1)
    is_multilabel = mismatch_mask.shape[1] > 1
    margins = _compute_margins(expected, is_multilabel, output_layer)
    mismatch_mask &= margins > 2 * np.reshape(tolerance, (-1, 1))
    if mismatch_mask.any():
        raise MismatchError(
            f"{mismatch_mask.sum()} of its {mismatch_mask.size} labels differ"
        )


def _compute_margins(
    predictions: Predictions, is_multilabel: bool, output_layer: OutputLayer | None
) -> Array | float:
    """Return each label's distance from a tie, with one row for each document."""
    if output_layer is not None and output_layer.intercept.shape[1] == 1:
        return _compute_binary_margins(predictions, output_layer)
    threshold = 0.0 if output_layer is None else output_layer.threshold
    if predictions.decision_values is not None:
        scores = predictions.decision_values - threshold
    elif predictions.probabilities is not None:
        scores = predictions.probabilities - 0.5
    else:
        return np.inf
    if is_multilabel or scores.ndim == 1:
        return abs(scores).reshape(len(scores), -1)
    return np.diff(np.sort(scores)[:, -2:])


def _compute_binary_margins(
    predictions: Predictions, output_layer: OutputLayer
) -> Array:
    """Return each document's distance from the threshold, as a column.

    scikit-learn may compare decision values or probabilities, so take the minimum.
    """
    threshold = output_layer.threshold
    margins = []
    if predictions.decision_values is not None:
        margins.append(abs(predictions.decision_values.ravel() - threshold))
    if predictions.probabilities is not None:
        if output_layer.calibration is None:
            scores = np.full((1, 1, 1), threshold)
            threshold = output_layer.compute_probabilities(scores).item()
        margins.append(abs(predictions.probabilities[:, -1] - threshold))
    return np.min(margins, axis=0)[:, None]


def verify_linear_model(
    model: BaseEstimator,
    linear_model: LinearModel,
    build_model: ModelBuilder,
    *,
    use_cache: bool,
) -> None:
    """Raise `MismatchError`, naming a step, unless `linear_model` matches `model`.

    With `use_cache`, skip a `model` that has passed and has not changed since.
    """
    if use_cache:
        fingerprint = _compute_fingerprint(model, linear_model)
        if _verified_fingerprints.get(model) == fingerprint:
            return
    probe_model = to_probe_model(model, linear_model.sources)
    probes = make_probe_documents(probe_model, per_class=False)
    expected = compute_predictions(probe_model, probes)
    try:
        _check_linear_model(to_probe_linear_model(linear_model), probes, expected)
    except MismatchError as error:
        _verified_fingerprints.pop(model, None)
        raise _make_step_error(probe_model, build_model, probes, error) from None
    _verified_fingerprints[model] = _compute_fingerprint(model, linear_model)


def _compute_fingerprint(model: BaseEstimator, linear_model: LinearModel) -> int:
    """Hash the identities of the attributes and methods of every step of `model`.

    Fitting, ``set_params`` and replacing a method all change the result. The intercept
    and threshold are included since a new attribute may reuse the `id` of an old one.
    """
    steps = [model]
    for step in steps:  # a breadth-first traversal, which extends the list
        steps.extend(get_children(step))
    classes = dict.fromkeys(cls for step in steps for cls in type(step).__mro__[:-1])
    namespaces = (getattr(owner, "__dict__", {}) for owner in chain(steps, classes))
    values = chain.from_iterable(namespace.values() for namespace in namespaces)
    layer = linear_model.output_layer
    return hash((layer.intercept.tobytes(), layer.threshold, *map(id, values)))


def _check_linear_model(
    linear_model: LinearModel, X: object, expected: Predictions
) -> None:
    """Compare the outputs of `linear_model` for `X` with the `expected` ones."""
    output_layer = linear_model.output_layer
    features = linear_model.compute_features(X)
    scores = linear_model.compute_scores(features)
    decision_values = None
    if expected.decision_values is not None:
        decision_values = _to_sklearn_decision_values(output_layer, scores)
    probabilities = None
    if output_layer.activations:
        probabilities = output_layer.compute_class_probabilities(scores)
    labels = output_layer.predict_labels(scores)
    actual = Predictions(labels, decision_values, probabilities)
    try:
        # Most models pass this, which saves the time for estimating a tolerance.
        check_predictions(actual, expected, LINEAR_TOLERANCE, output_layer)
    except MismatchError:
        tolerance = _estimate_tolerance(output_layer, features, scores)
        check_predictions(actual, expected, tolerance, output_layer)


def _to_sklearn_decision_values(output_layer: OutputLayer, scores: Array) -> Array:
    """Convert `scores` to the result of scikit-learn's ``decision_function``."""
    decision_values = scores[:, 0] if scores.shape[2] > 1 else scores[:, 0, 0]
    # A constant label has the decision value 0 or 1, whatever its probability.
    is_constant_label = abs(output_layer.intercept[0]) == MAX_LOGIT
    if output_layer.multilabel and is_constant_label.any():
        return np.where(is_constant_label, decision_values > 0, decision_values)
    return decision_values


def _estimate_tolerance(
    output_layer: OutputLayer, features: list[BlockFeatures], scores: Array
) -> Array:
    """Estimate the rounding error of each document's outputs in scikit-learn."""
    magnitudes = np.zeros((len(scores), output_layer.intercept.size))
    for block, counts, values, norms in features:
        absolute_sums = counts.multiply_dense(abs(values), abs(block.weights))
        magnitudes[block.output_slice] += absolute_sums / norms
    tolerance = LINEAR_TOLERANCE + SUM_ERROR * (1 + magnitudes.max(axis=1))
    if output_layer.calibration is not None:
        slopes = output_layer.calibration[0]
        tolerance *= max(1, abs(slopes).max())
        # The logit magnifies the rounding error of a probability that is close to 1.
        probabilities = output_layer.compute_probabilities(scores)
        for sign in (-1, 1):
            perturbed = scores
            for name in output_layer.activations:
                error = sign * PROBABILITY_ERRORS.get(name, 0)
                perturbed = output_layer.apply_activation(name, perturbed * (1 + error))
            tolerance += abs(perturbed[:, 0] - probabilities).max(axis=1)
    if "normalize_nonzero" in output_layer.activations:
        has_underflow = (scores.max(axis=2) < MIN_SIGMOID_SCORE).any(axis=1)
        tolerance[has_underflow] += 1
    return tolerance


def _make_step_error(
    model: BaseEstimator, build_model: ModelBuilder, X: object, error: MismatchError
) -> MismatchError:
    """Create the error for the user, which names the first step that disagrees."""
    mismatches = _iter_mismatches(model, build_model, X, features=X, previous_steps=())
    step, error = next(mismatches, (model, error))
    return MismatchError(
        f"The linear model that termweight extracted disagrees with "
        f"{type(step).__name__} in scikit-learn {sklearn.__version__}: {error}. If the "
        "model was changed after fit, or fitted with another version, fit it again. "
        "Otherwise upgrade termweight, or install an earlier scikit-learn."
    )


def _iter_mismatches(
    model: BaseEstimator,
    build_model: ModelBuilder,
    X: object,
    features: object,
    previous_steps: Steps,
) -> Iterator[tuple[BaseEstimator, MismatchError]]:
    """Yield the steps of `model` that disagree, in order, and children before parents.

    `features` is the input of `model`, which `previous_steps` computed from `X`.
    """
    steps = flatten_steps(model)
    for step in steps:
        yield from _iter_child_mismatches(
            step, build_model, X, features, previous_steps
        )
        try:
            if is_classifier(step) and step is steps[-1]:
                heads, output_layer = extract_linear_heads(step, previous_steps)
                linear_model = build_model(heads, output_layer)
                expected = compute_predictions(step, features)
                _check_linear_model(linear_model, X, expected)
                return
            features = step.transform(features)
            previous_steps += (step,)
            if not is_column_extractor(step):
                _check_features(previous_steps, build_model, X, features)
        except MismatchError as error:
            yield step, error
            return


def _iter_child_mismatches(
    parent: BaseEstimator,
    build_model: ModelBuilder,
    X: object,
    features: object,
    previous_steps: Steps,
) -> Iterator[tuple[BaseEstimator, MismatchError]]:
    """Apply `_iter_mismatches` to each child of `parent` that was extracted."""
    for index, child in enumerate(get_children(parent)):
        if isinstance(parent, ColumnTransformer):
            if has_vectorizer(child):
                columns = get_column_selection(parent, index).select_columns(features)
                yield from _iter_mismatches(
                    child, build_model, X=columns, features=columns, previous_steps=()
                )
        elif child == "drop" or is_constant_predictor(child, parent):
            continue
        elif previous_steps or has_vectorizer(child):
            yield from _iter_mismatches(child, build_model, X, features, previous_steps)


def _check_features(
    steps: Steps, build_model: ModelBuilder, X: object, features: Any
) -> None:
    """Compare a random projection of `features` with that of the extracted `steps`."""
    weights = np.random.default_rng(0).uniform(0.5, 1.5, (features.shape[1], 1))
    output_layer = OutputLayer(classes=np.arange(2), intercept=np.zeros((1, 1)))
    linear_model = build_model([LinearHead(steps, weights)], output_layer)
    actual = linear_model.compute_scores(linear_model.compute_features(X))[:, 0]
    check_close(actual, np.asarray(features @ weights), SUM_ERROR, "feature sums")
