"""Convert with skl2onnx the steps for which termweight has no converter."""

import warnings
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from termweight._models.onnx.errors import import_dependency, wrap_conversion_errors
from termweight._models.onnx.graph import OPSETS, GraphBuilder
from termweight._models.onnx.inputs import to_onnx_inputs
from termweight._models.onnx.output_nodes import (
    add_argmax_labels,
    add_label_lookup,
    to_onnx_labels,
)
from termweight._models.onnx.verification import OnnxRunner, check_outputs
from termweight._models.probes import compute_expected_scores
from termweight._models.traversal import (
    THRESHOLD_TYPES,
    get_children,
    get_leaf_estimators,
)
from termweight._utils.arrays import Array
from termweight._utils.overrides import find_overridden_method
from termweight._utils.types import MatrixLike

if TYPE_CHECKING:
    from onnx import ModelProto

_FOREST_TYPES = RandomForestClassifier, ExtraTreesClassifier
#: A forest's probabilities are rounded to multiples of 1 / this, to detect ties.
_VOTE_RESOLUTION = np.float32(1e5)


def convert_with_skl2onnx(
    graph: GraphBuilder, step: BaseEstimator, input_names: list[str], X: MatrixLike
) -> list[str]:
    """Add `step` on the tensors `input_names`, and return the names of its outputs.

    The step is verified in isolation on its sample input `X`, so that an error can
    name it.
    """
    method_name = find_overridden_method(step)
    if method_name:
        with wrap_conversion_errors(step):
            raise ValueError(f"it overrides {method_name}")
    _check_no_threshold_classifier(step)
    with warnings.catch_warnings():
        # skl2onnx 1.21 imports a scikit-learn module that warns that it is obsolete.
        warnings.filterwarnings("ignore", ".*enable_iterative_imputer", UserWarning)
        import_dependency("skl2onnx")
    leaves = get_leaf_estimators(step)
    # skl2onnx reads attributes that scikit-learn deprecates, which users cannot fix.
    with (
        wrap_conversion_errors(step, *leaves),
        warnings.catch_warnings(action="ignore"),
    ):
        return _add_verified_step(graph, step, input_names, X)


def _check_no_threshold_classifier(step: BaseEstimator) -> None:
    """Raise `ExportError` if `step` is or contains a threshold classifier.

    Its labels could be wrong in a range of scores that no probe document falls in.
    """
    if isinstance(step, THRESHOLD_TYPES):
        with wrap_conversion_errors(step, *get_leaf_estimators(step)):
            raise ValueError("a threshold is supported only around a linear classifier")
    for child in get_children(step):
        _check_no_threshold_classifier(child)


def _add_verified_step(
    graph: GraphBuilder, step: BaseEstimator, input_names: list[str], X: MatrixLike
) -> list[str]:
    """Add `step`, and correct skl2onnx's outputs to those of scikit-learn.

    Each correction applies both to the graph and to the outputs for `X`, which are
    then verified.
    """
    encoded_step = _encode_classes(step)
    inputs = to_onnx_inputs(X, input_names if len(input_names) > 1 else [])
    if len({array.dtype for array in inputs}) == 1:
        input_names = [graph.add_hstack(input_names)]
        inputs = [np.hstack(inputs)]
    onnx_model = _run_converter(encoded_step, inputs)
    outputs = OnnxRunner(onnx_model).compute_outputs(inputs)
    output_names = graph.add_model(onnx_model, input_names)
    if encoded_step is not step:
        outputs[0] = step.classes_[outputs[0]]
        output_names[0] = add_label_lookup(graph, output_names[0], step.classes_)
    if len(outputs) == 2:
        labels, scores = output_names
        expected_scores = compute_expected_scores(step, X)
        if expected_scores.ndim == 1:
            # skl2onnx outputs a binary decision score with both signs, in either order.
            candidates = outputs[1].reshape(len(outputs[1]), -1)
            column = _find_closest_column(candidates, expected_scores)
            outputs[1] = candidates[:, column]
            scores = graph.add_node("Flatten", scores)
            scores = graph.add_node("Gather", scores, column, axis=1)
        if step.predict(X).ndim == 1:
            labels = _add_label_vector(graph, step, labels, scores)
        output_names = [labels, scores]
    check_outputs(outputs, step, X)
    return output_names


def _encode_classes(step: BaseEstimator) -> BaseEstimator:
    """Return `step`, or a copy with classes 0, 1, ... if skl2onnx would alter them.

    skl2onnx preserves only strings and 32-bit integers.
    """
    if not is_classifier(step):
        return step
    classes = to_onnx_labels(np.asarray(step.classes_))
    if classes.dtype == object:
        return step
    if classes.dtype == np.int64 and (classes.astype(np.int32) == classes).all():
        return step
    step = copy(step)
    step.classes_ = np.arange(len(classes))
    return step


def _run_converter(step: BaseEstimator, inputs: list[Array]) -> ModelProto:
    """Convert `step` to a separate model that takes arrays like `inputs`."""
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import guess_data_type

    initial_types = []
    for i, array in enumerate(inputs):
        _, tensor_type = guess_data_type(array)[0]
        initial_types.append((f"X{i}", type(tensor_type)([None, array.shape[1]])))
    convert_step = partial(
        convert_sklearn, step, initial_types=initial_types, target_opset=OPSETS
    )
    try:
        return convert_step(options={id(step): {"zipmap": False}})
    except NameError, TypeError:  # Only some classifiers have the zipmap option.
        return convert_step()


def _find_closest_column(candidates: Array, expected: Array) -> int:
    distances = abs(candidates - expected[:, None]).sum(axis=0)
    return int(distances.argmin())


def _add_label_vector(
    graph: GraphBuilder, classifier: BaseEstimator, labels: str, scores: str
) -> str:
    """Add the 1-D labels of `classifier`, from skl2onnx's `labels` and `scores`."""
    labels = graph.add_node("Reshape", labels, [-1])
    if not all(type(leaf) in _FOREST_TYPES for leaf in get_leaf_estimators(classifier)):
        return labels
    # Votes often tie. The first class must then win, despite float32 rounding errors.
    votes = graph.add_node("Round", graph.add_node("Mul", scores, _VOTE_RESOLUTION))
    return add_argmax_labels(graph, votes, classifier.classes_)
