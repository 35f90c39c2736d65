"""Extract the classifiers of a fitted model as linear heads and an output layer.

However the classifiers are nested, a document's scores are ``features @ weights +
intercept``, of shape (n_folds, n_outputs). Only calibration gives more than one fold,
and a binary model has one output, which is positive for the second class. Activations
then convert the scores to probabilities. `extract_features.py` extracts the steps that
compute the features.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    Perceptron,
    RidgeClassifier,
    RidgeClassifierCV,
    SGDClassifier,
)
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.preprocessing import Binarizer
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.validation import check_is_fitted

from termweight._inference.output_layer import OutputLayer
from termweight._models.traversal import (
    META_ESTIMATOR_TYPES,
    SELECTOR_TYPES,
    VECTORIZER_TYPES,
    WEIGHTING_TYPES,
    flatten_steps,
    format_type_names,
    get_children,
    get_leaf_estimators,
    is_constant_predictor,
)
from termweight._utils.arrays import Array
from termweight._utils.sparse import to_dense

#: The sigmoid of this is exactly 1 in float64, and that of its negative is exactly 0.
MAX_LOGIT = 750.0
#: A finite replacement for log(0).
MIN_LOG_PROBABILITY = -1e6
#: The approximate log-odds from which naive Bayes gives a probability of exactly 1.
NAIVE_BAYES_SATURATION_LIMIT = 30.5
#: A score this close to a threshold ties with it, since `LinearModel` rounds scores.
TIE_TOLERANCE = 2.0**-29
#: A finite replacement for an infinite threshold, which a compact file cannot store.
MAX_THRESHOLD = 1e300

_LOGISTIC_TYPES = (LogisticRegression, LogisticRegressionCV)
_NAIVE_BAYES_TYPES = (BernoulliNB, ComplementNB, MultinomialNB)
_RIDGE_TYPES = (RidgeClassifier, RidgeClassifierCV)

#: Fitted transformers, in the order in which they are applied.
type Steps = tuple[BaseEstimator, ...]


class UnsupportedModelError(ValueError):
    """Raised for a step that cannot be expressed in a `LinearModel`."""

    def __init__(
        self, step: object, cause: str | None = None, remedy: str | None = None
    ) -> None:
        supported_types = _get_supported_types()
        cause = cause or _describe_unsupported_type(type(step), supported_types)
        sentences = [
            f"Expected a linear model of text, but {type(step).__name__} {cause}",
            *([remedy] if remedy else []),
            "The supported steps, in order, are:",
        ]
        lines = [
            f"  {category}: {format_type_names(types)}"
            for category, types in supported_types.items()
        ]
        super().__init__("\n".join([". ".join(sentences), *lines]))


def _get_supported_types() -> dict[str, Sequence[type]]:
    """Return the types of the steps of a linear model, by category."""
    return {
        "vectorizers": VECTORIZER_TYPES,
        "selectors": SELECTOR_TYPES,
        "weighting": WEIGHTING_TYPES,
        "classifiers": [cls for cls in _EXTRACTORS if cls not in META_ESTIMATOR_TYPES],
        "around them, a fitted search or": META_ESTIMATOR_TYPES,
    }


def _describe_unsupported_type(
    step_type: type, supported_types: dict[str, Sequence[type]]
) -> str:
    all_types = {cls for types in supported_types.values() for cls in types}
    if step_type in all_types:
        return "is not supported at this position in the model"
    for base in step_type.__mro__:
        if base in all_types:
            return (
                f"is not a supported step, since a subclass of {base.__name__} may "
                "compute differently"
            )
    return "is not a supported step"


class LinearHead(NamedTuple):
    """The weights of one classifier, and the position of its outputs in the scores."""

    #: The steps from the model input to the classifier's features.
    steps: Steps
    #: Of shape (n_features, n_head_outputs).
    weights: Array
    fold: int = 0
    #: The index of its first output within the fold.
    output_offset: int = 0
    #: The dtype of the classifier's probabilities. `weights` is always float64.
    dtype: np.dtype = np.dtype(np.float64)


type _Extraction = tuple[list[LinearHead], OutputLayer]
#: The activations that follow those of a fold's classifier, and their parameters.
type _Calibration = tuple[list[str], Array]


def extract_linear_heads(
    model: BaseEstimator, previous_steps: Steps = ()
) -> tuple[list[LinearHead], OutputLayer]:
    """Extract the heads and output layer of `model`, which follows `previous_steps`."""
    steps = (*previous_steps, *(flatten_steps(model) or [model]))
    classifier = steps[-1]
    extract_heads = _EXTRACTORS.get(type(classifier))
    if extract_heads is None:
        raise UnsupportedModelError(classifier)
    if type(classifier) is not FixedThresholdClassifier:  # only its child needs a fit
        check_is_fitted(classifier)
    heads, output_layer = extract_heads(classifier, steps[:-1])
    if not all(np.isfinite(head.weights).all() for head in heads):
        raise UnsupportedModelError(
            classifier, "has weights that are not finite, as alpha=0 gives"
        )
    return heads, output_layer


def _get_probability_dtype(model: BaseEstimator, coefficients: Array) -> np.dtype:
    """Return the dtype of ``predict_proba``. float32 weights may still give float64."""
    if coefficients.dtype == np.float64 or not hasattr(model, "predict_proba"):
        return coefficients.dtype
    empty_row = csr_array((1, coefficients.shape[1]), dtype=coefficients.dtype)
    return model.predict_proba(empty_row).dtype


def _extract_linear_classifier(model: BaseEstimator, steps: Steps) -> _Extraction:
    """Extract a classifier that has ``coef_`` and ``intercept_``."""
    weights = np.atleast_2d(to_dense(model.coef_)).T.astype(np.float64)
    n_features, n_outputs = weights.shape
    activations: tuple[str, ...] = ()
    if type(model) in _LOGISTIC_TYPES and n_outputs > 1:
        activations = ("softmax",)
    elif hasattr(model, "predict_proba"):
        is_huber = getattr(model, "loss", "") == "modified_huber"
        activations = ("huber" if is_huber else "sigmoid",)
        if n_outputs > 1:
            activations += ("normalize",)
    # Only the shape of its predictions shows whether a ridge classifier is multilabel.
    is_multilabel = (
        type(model) in _RIDGE_TYPES
        and model.predict(np.zeros((1, n_features))).ndim == 2
    )
    intercept = np.zeros((1, n_outputs)) + model.intercept_
    head = LinearHead(steps, weights, dtype=_get_probability_dtype(model, model.coef_))
    return [head], OutputLayer(model.classes_, intercept, activations, is_multilabel)


def _extract_svc(model: SVC, steps: Steps) -> _Extraction:
    if model.kernel != "linear":
        raise UnsupportedModelError(
            model, f"has kernel={model.kernel!r}", "Fit LinearSVC instead"
        )
    if len(model.classes_) > 2:
        raise UnsupportedModelError(
            model,
            f"has {len(model.classes_)} classes, and votes on each pair of them",
            "Fit LinearSVC or OneVsRestClassifier(SVC(kernel='linear')) instead",
        )
    if hasattr(model, "predict_proba"):
        raise UnsupportedModelError(
            model,
            "has probability=True",
            "Fit CalibratedClassifierCV(SVC(kernel='linear')) instead",
        )
    heads, output_layer = _extract_linear_classifier(model, steps)
    # libsvm predicts the second class for a decision value of 0.
    return heads, replace(output_layer, threshold=-TIE_TOLERANCE)


def _extract_naive_bayes(model: BaseEstimator, steps: Steps) -> _Extraction:
    weights = model.feature_log_prob_.T.astype(np.float64, copy=False)
    # A class that was declared to partial_fit, but has no samples, has a prior of 0.
    intercept = model.class_log_prior_[None].clip(min=MIN_LOG_PROBABILITY)
    if type(model) is ComplementNB:
        intercept = np.zeros_like(intercept)
    if type(model) is BernoulliNB:
        absence_log_probabilities = np.log1p(-np.exp(weights))
        weights = weights - absence_log_probabilities
        intercept = intercept + absence_log_probabilities.sum(axis=0)
        if model.binarize is not None:
            steps += (Binarizer(threshold=model.binarize),)
    n_classes = len(model.classes_)
    if n_classes < 2:
        raise UnsupportedModelError(model, "has only one class")
    if n_classes == 2:
        weights = np.diff(weights)
        intercept = np.diff(intercept)
    activations = ("softmax" if n_classes > 2 else "sigmoid",)
    dtype = _get_probability_dtype(model, model.feature_log_prob_)
    head = LinearHead(steps, weights, dtype=dtype)
    return [head], OutputLayer(model.classes_, intercept, activations)


def _extract_one_vs_rest(model: OneVsRestClassifier, steps: Steps) -> _Extraction:
    heads = []
    nonconstant_layers: dict[int, OutputLayer] = {}
    for index, estimator in enumerate(model.estimators_):
        if not is_constant_predictor(estimator, model):
            label_heads, label_layer = extract_linear_heads(estimator, steps)
            heads += [head._replace(output_offset=index) for head in label_heads]
            nonconstant_layers[index] = label_layer
    if not nonconstant_layers:
        raise UnsupportedModelError(model, "has only constant labels")
    signatures = {
        (layer.activations, layer.intercept.shape)
        for layer in nonconstant_layers.values()
    }
    if len(signatures) > 1:
        raise UnsupportedModelError(model, "has classifiers of different types")
    first_index = min(nonconstant_layers)
    template = nonconstant_layers[first_index]
    label_layers = [
        nonconstant_layers[index]
        if index in nonconstant_layers
        else _make_constant_layer(estimator.y_.item(), template)
        for index, estimator in enumerate(model.estimators_)
    ]
    output_layer = replace(
        _concatenate_layers(label_layers, axis=1),
        classes=model.classes_,
        multilabel=model.multilabel_,
        # scikit-learn never calls the estimators' predict, so ignore their thresholds.
        threshold=0.0 if template.calibration is None else 0.5,
    )
    if output_layer.is_multiclass and template.activations:
        output_layer.activations += ("normalize_nonzero",)
    if hasattr(model.estimators_[first_index], "decision_function"):
        # If the first label is constant, scikit-learn uses the probability threshold.
        output_layer.threshold = 0.5 if first_index > 0 else 0.0
    elif output_layer.is_multiclass:
        # scikit-learn compares probabilities, and breaks a tie by the first class.
        output_layer.saturation_limit = np.full(
            len(label_layers), NAIVE_BAYES_SATURATION_LIMIT
        )
    return heads, output_layer


def _make_constant_layer(label: int, template: OutputLayer) -> OutputLayer:
    """Create a layer like `template` that always predicts `label`, which is 0 or 1."""
    score = MAX_LOGIT * (2 * label - 1) if template.activations else label
    intercept = np.full_like(template.intercept, score)
    calibration = None
    if template.calibration is not None:
        calibration = np.array([0 * intercept, -intercept])
    return replace(template, intercept=intercept, calibration=calibration)


def _extract_calibrated(model: CalibratedClassifierCV, steps: Steps) -> _Extraction:
    if model.method not in _CALIBRATION_EXTRACTORS:
        methods = " or ".join(map(repr, _CALIBRATION_EXTRACTORS))
        raise UnsupportedModelError(
            model, f"has method={model.method!r}", f"Fit it with method={methods}"
        )
    extract_calibration = _CALIBRATION_EXTRACTORS[model.method]
    heads = []
    fold_layers = []
    for index, fold in enumerate(model.calibrated_classifiers_):
        fold_heads, layer = extract_linear_heads(fold.estimator, steps)
        if layer.calibration is not None or len(layer.classes) < len(model.classes_):
            raise UnsupportedModelError(
                model, "is calibrated twice, or has a fold with a missing class"
            )
        dtype_suffix = "32" if fold_heads[0].dtype == np.float32 else ""
        fold_activations, calibration = extract_calibration(
            fold.calibrators, layer, dtype_suffix
        )
        activations = (*layer.activations, *fold_activations, "mean")
        heads += [head._replace(fold=index) for head in fold_heads]
        fold_layers.append(
            replace(layer, activations=activations, calibration=calibration)
        )
    output_layer = _concatenate_layers(fold_layers, axis=0)
    return heads, replace(output_layer, classes=model.classes_, threshold=0.5)


def _extract_platt_scaling(
    calibrators: list[BaseEstimator], layer: OutputLayer, dtype_suffix: str
) -> _Calibration:
    # The calibrators take the logits of any probabilities, or else the scores.
    activations = [f"logit{dtype_suffix}"] if layer.activations else []
    activations.append("calibrate")
    if layer.is_multiclass:
        activations.append("normalize")
    parameters = [(calibrator.a_, calibrator.b_) for calibrator in calibrators]
    return activations, np.array(parameters).T[:, None]


def _extract_temperature_scaling(
    calibrators: list[BaseEstimator], layer: OutputLayer, dtype_suffix: str
) -> _Calibration:
    slope = float(calibrators[0].beta_)
    if layer.is_multiclass:
        input_activation, activation = "log", "temperature"
    else:
        # A softmax of two logits is the sigmoid of their difference. A classifier
        # without probabilities has the logits -score and score.
        input_activation, activation = "logit", "calibrate"
        slope *= -1 if layer.activations else -2
    activations = [input_activation + dtype_suffix] if layer.activations else []
    calibration = np.zeros((2, *layer.intercept.shape))
    calibration[0] = slope
    return [*activations, activation], calibration


def _extract_threshold_classifier(model: BaseEstimator, steps: Steps) -> _Extraction:
    """Extract a classifier that predicts its positive class at or above a threshold."""
    (estimator,) = get_children(model)
    heads, layer = extract_linear_heads(estimator, steps)
    if layer.intercept.shape[1] > 1:
        raise UnsupportedModelError(model, "has an estimator that is not binary")
    method_name = model.response_method
    if method_name == "auto":
        method_name = "predict_proba" if layer.activations else "decision_function"
    if not hasattr(estimator, method_name):
        raise UnsupportedModelError(
            model,
            f"has response_method={method_name!r}, which its estimator does not have",
            "Set response_method='auto'",
        )
    is_probability = method_name == "predict_proba"
    if type(model) is TunedThresholdClassifierCV:
        threshold, pos_label = model.best_threshold_, _find_tuned_pos_label(model)
    else:
        threshold, pos_label = model.threshold, model.pos_label
    if threshold == "auto":
        threshold = 0.5 if is_probability else 0.0
    if pos_label is not None and pos_label not in layer.classes.tolist():
        raise UnsupportedModelError(
            model, f"has pos_label={pos_label!r}, which is not one of its classes"
        )
    is_first_positive = pos_label == layer.classes.tolist()[0]

    threshold = float(threshold)
    if layer.calibration is not None:
        threshold = _to_calibrated_threshold(
            threshold, layer.calibration[0], is_first_positive
        )
    else:
        if is_probability:
            limit = _get_saturation_limit(estimator, heads[0].dtype, is_first_positive)
            threshold = _invert_activation(layer.activations[0], threshold, limit)
        threshold = (threshold - TIE_TOLERANCE) * (-1 if is_first_positive else 1)
    threshold = float(np.clip(threshold, -MAX_THRESHOLD, MAX_THRESHOLD))
    return heads, replace(layer, threshold=threshold)


class _ConstantScorer(ClassifierMixin, BaseEstimator):
    """A fitted binary classifier whose decision value is 0 for any input."""

    def fit(self, X: None, y: Array) -> Self:
        self.classes_ = y
        return self

    def decision_function(self, X: None) -> Array:
        return np.zeros(1)


def _find_tuned_pos_label(model: TunedThresholdClassifierCV) -> object:
    """Return the class that `model` predicts above its threshold.

    Its scorer determines that class, and no public attribute stores it.
    """
    probe_model = copy(model)
    probe_model.estimator_ = _ConstantScorer().fit(None, model.classes_)
    probe_model.response_method = "decision_function"
    probe_model.best_threshold_ = -1.0
    return TunedThresholdClassifierCV.predict(probe_model, None).tolist()[0]


def _to_calibrated_threshold(
    threshold: float, slopes: Array, is_first_positive: bool
) -> float:
    """Convert an inclusive probability `threshold` to that of an `OutputLayer`.

    The result is exclusive, and applies to the probability of the second class.
    """
    if 0 < threshold < 1:
        derivative = threshold * (1 - threshold) * max(1, abs(slopes).max())
        threshold -= TIE_TOLERANCE * derivative
    if is_first_positive:
        # The first class has the probability 1 - p, which rounds to 1 up to this p.
        return 1 - threshold + 2.0**-54
    return np.nextafter(threshold, -np.inf)


def _get_saturation_limit(
    estimator: BaseEstimator, dtype: np.dtype, is_first_positive: bool
) -> float:
    """Return the log-odds from which the positive class has a probability of 1."""
    limit = -np.log(float(np.finfo(dtype).epsneg) / (2 if is_first_positive else 1))
    if type(get_leaf_estimators(estimator)[-1]) in _NAIVE_BAYES_TYPES:
        return min(limit, NAIVE_BAYES_SATURATION_LIMIT)
    return limit


def _invert_activation(name: str, probability: float, saturation_limit: float) -> float:
    """Return the lowest score at which "huber" or "sigmoid" reaches `probability`."""
    if probability <= 0:
        return -np.inf
    if probability > 1:
        return np.inf
    if name == "huber":
        return 2 * probability - 1
    return min(logit(probability), saturation_limit)


def _concatenate_layers(layers: list[OutputLayer], axis: int) -> OutputLayer:
    """Join `layers` of equal activations along the folds (`axis` 0) or outputs (1)."""
    intercept = np.concatenate([layer.intercept for layer in layers], axis)
    calibrations = [
        layer.calibration for layer in layers if layer.calibration is not None
    ]
    calibration = np.concatenate(calibrations, axis + 1) if calibrations else None
    return replace(layers[0], intercept=intercept, calibration=calibration)


def _extract_rfe(model: RFE, steps: Steps) -> _Extraction:
    """Extract the final estimator of `model`, which is also its feature selector."""
    return extract_linear_heads(model.estimator_, (*steps, model))


#: The extractor for each ``method`` of `CalibratedClassifierCV`.
_CALIBRATION_EXTRACTORS = {
    "sigmoid": _extract_platt_scaling,
    "temperature": _extract_temperature_scaling,
}
#: The extractor for each exact type. A subclass may predict differently.
_EXTRACTORS: dict[type, Callable[[BaseEstimator, Steps], _Extraction]] = {
    LinearSVC: _extract_linear_classifier,
    LogisticRegression: _extract_linear_classifier,
    LogisticRegressionCV: _extract_linear_classifier,
    Perceptron: _extract_linear_classifier,
    RidgeClassifier: _extract_linear_classifier,
    RidgeClassifierCV: _extract_linear_classifier,
    SGDClassifier: _extract_linear_classifier,
    SVC: _extract_svc,
    BernoulliNB: _extract_naive_bayes,
    ComplementNB: _extract_naive_bayes,
    MultinomialNB: _extract_naive_bayes,
    RFE: _extract_rfe,
    RFECV: _extract_rfe,
    OneVsRestClassifier: _extract_one_vs_rest,
    CalibratedClassifierCV: _extract_calibrated,
    FixedThresholdClassifier: _extract_threshold_classifier,
    TunedThresholdClassifierCV: _extract_threshold_classifier,
}
