"""Add the nodes that compute the scores, probabilities and labels of a linear model.

skl2onnx's converters are approximate: they derive labels from rounded probabilities.
"""

import numpy as np

from termweight._inference.output_layer import (
    EPSILON,
    LOG_EPSILONS,
    LOGIT_EPSILONS,
    PARAMETRIC_ACTIVATIONS,
    OutputLayer,
)
from termweight._models.extract_classifier import LinearHead
from termweight._models.onnx.graph import GraphBuilder
from termweight._utils.arrays import Array


def add_output_layer(
    graph: GraphBuilder, scores: str, output_layer: OutputLayer
) -> list[str]:
    """Add `output_layer` on `scores`, of shape (n_documents, n_folds, n_outputs).

    Return the names of the labels and of the probabilities. Without activations, the
    second output has the decision scores.
    """
    outputs = scores
    for activation in output_layer.activations:
        outputs = _add_activation(graph, activation, outputs, output_layer)
    # Remove the fold axis. If there are several folds, "mean" has averaged them.
    scores = graph.add_node("Gather", scores, 0, axis=1)
    outputs = graph.add_node("Gather", outputs, 0, axis=1)

    if output_layer.calibration is not None:
        decision_values = outputs
    elif output_layer.saturation_limit is not None:
        decision_values = graph.add_node("Min", scores, output_layer.saturation_limit)
    else:
        decision_values = scores
    labels = _add_labels(graph, decision_values, output_layer)

    is_binary = not (output_layer.is_multiclass or output_layer.multilabel)
    if is_binary and output_layer.activations:
        negative_probabilities = graph.add_node("Sub", 1.0, outputs)
        outputs = graph.add_hstack([negative_probabilities, outputs])
    elif is_binary:
        outputs = graph.add_node("Reshape", outputs, [-1])
    return [labels, graph.add_cast(outputs, np.float32)]


def add_head_scores(
    graph: GraphBuilder, features: list[str], heads: list[LinearHead], intercept: Array
) -> str:
    """Add the float64 scores of `heads`, of shape (documents, folds, classes)."""
    # The column of each (fold, class) in the concatenated products. Column 0 is zero
    # padding, for the constant scores that have no head.
    column_indices = np.zeros(intercept.shape, np.int64)
    products = []
    for X, head in zip(features, heads, strict=True):
        n_outputs = head.weights.shape[1]
        outputs = slice(head.output_offset, head.output_offset + n_outputs)
        first_column = column_indices.max() + 1
        column_indices[head.fold, outputs] = first_column + np.arange(n_outputs)
        X = graph.add_cast(X, np.float64)
        # The file stores the weights as float32.
        weights = graph.add_cast(head.weights.astype(np.float32), np.float64)
        products.append(graph.add_node("MatMul", X, weights))
    padded = graph.add_node("Pad", graph.add_hstack(products), [0, 1, 0, 0])
    scores = graph.add_node("Gather", padded, column_indices, axis=1)
    return graph.add_node("Add", scores, intercept)


def _add_labels(
    graph: GraphBuilder, decision_values: str, output_layer: OutputLayer
) -> str:
    """Add each document's class, or its indicator row if the model is multilabel."""
    if output_layer.is_multiclass:
        return add_argmax_labels(graph, decision_values, output_layer.classes)
    is_positive = graph.add_node("Greater", decision_values, output_layer.threshold)
    indicators = graph.add_cast(is_positive, np.int64)
    if output_layer.multilabel:
        return indicators
    class_indices = graph.add_node("Reshape", indicators, [-1])
    return add_label_lookup(graph, class_indices, output_layer.classes)


def add_argmax_labels(graph: GraphBuilder, scores: str, classes: Array) -> str:
    """Add the lookup of the first of `classes` that has a row's highest `scores`."""
    class_indices = graph.add_node("ArgMax", scores, axis=1, keepdims=0)
    return add_label_lookup(graph, class_indices, classes)


def add_label_lookup(graph: GraphBuilder, class_indices: str, classes: Array) -> str:
    """Add the lookup of `classes` at the tensor `class_indices`."""
    return graph.add_node("Gather", to_onnx_labels(classes), class_indices)


def to_onnx_labels(classes: Array) -> Array:
    """Convert `classes` without loss to a dtype that ONNX has, or raise ValueError."""
    if all(isinstance(label, str) for label in classes):
        return classes.astype(object)
    if classes.dtype.kind in "iu" and np.can_cast(classes.dtype, np.int64):
        return classes.astype(np.int64)
    if classes.dtype in (bool, np.uint64, np.float16, np.float32, np.float64):
        return classes
    raise ValueError(
        f"ONNX has no type for labels of dtype {classes.dtype}. Fit the model on "
        "string or integer labels"
    )


def _add_activation(
    graph: GraphBuilder, activation: str, values: str, output_layer: OutputLayer
) -> str:
    """Add one `activation` on `values` of shape (documents, folds, classes)."""
    if activation == "double":
        return graph.add_node("Mul", values, 2.0)
    if activation == "huber":
        clipped = graph.add_node("Clip", values, -1.0, 1.0)
        return graph.add_node("Div", graph.add_node("Add", clipped, 1.0), 2.0)
    if activation == "softmax":
        return graph.add_node("Softmax", values, axis=2)
    if activation == "mean":
        return graph.add_node("ReduceMean", values, [1])
    if activation == "normalize":
        values = add_positive_floor(graph, values)
        totals = graph.add_node("ReduceSum", values, [2])
        return graph.add_node("Div", values, totals)
    if activation == "normalize_nonzero":
        totals = graph.add_node("ReduceSum", values, [2])
        is_positive = graph.add_node("Greater", totals, 0.0)
        divisors = graph.add_node("Where", is_positive, totals, 1.0)
        return graph.add_node("Div", values, divisors)
    if epsilon := (LOGIT_EPSILONS | LOG_EPSILONS).get(activation):
        clipped = graph.add_node("Clip", values, epsilon, 1 - epsilon)
        if activation in LOG_EPSILONS:
            return graph.add_node("Log", clipped)
        odds = graph.add_node("Div", clipped, graph.add_node("Sub", 1.0, clipped))
        return graph.add_node("Log", odds)
    if activation == "sigmoid":
        return _add_sigmoid(graph, graph.add_node("Neg", values))
    if activation in PARAMETRIC_ACTIVATIONS and output_layer.calibration is not None:
        slopes, offsets = output_layer.calibration.astype(np.float64)
        scaled = graph.add_node("Mul", values, slopes)
        logits = graph.add_node("Add", scaled, offsets)
        if activation == "temperature":
            return graph.add_node("Softmax", logits, axis=2)
        return _add_sigmoid(graph, logits)
    raise ValueError(f"the activation {activation!r} has no ONNX implementation")


def add_positive_floor(graph: GraphBuilder, values: str) -> str:
    """Add the maximum of `values` and `EPSILON`, which prevents 0 / 0.

    onnxruntime's optimizer would remove an addition of `EPSILON`, as if it were 0.
    """
    return graph.add_node("Max", values, EPSILON)


def _add_sigmoid(graph: GraphBuilder, negated_logits: str) -> str:
    """Add ``1 / (1 + exp(negated_logits))``.

    onnxruntime's Sigmoid is inaccurate for small probabilities, which a later
    normalization can scale up.
    """
    exponentials = graph.add_node("Exp", negated_logits)
    return graph.add_node("Div", 1.0, graph.add_node("Add", exponentials, 1.0))
