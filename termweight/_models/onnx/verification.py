"""Run an exported model in onnxruntime, and compare it with scikit-learn's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

from termweight._inference.classifier import CompactClassifier, get_linear_model
from termweight._inference.output_layer import OutputLayer
from termweight._models.extract_classifier import (
    UnsupportedModelError,
    extract_linear_heads,
)
from termweight._models.probes import compute_expected_scores
from termweight._models.verification import (
    Predictions,
    check_close,
    check_predictions,
    compute_predictions,
)
from termweight._utils.arrays import Array
from termweight._utils.types import MatrixLike

if TYPE_CHECKING:
    from onnx import ModelProto


class OnnxRunner:
    """An onnxruntime session that takes its inputs by position."""

    def __init__(self, onnx_model: ModelProto) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # A failure is raised, so do not print it too.
        self._session = onnxruntime.InferenceSession(
            onnx_model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def compute_outputs(self, inputs: Sequence[Array]) -> list[Array]:
        """Run the model on `inputs`, one array for each graph input."""
        names = [node_arg.name for node_arg in self._session.get_inputs()]
        return self._session.run(None, dict(zip(names, inputs, strict=True)))


def check_outputs(
    outputs: Sequence[Array], model: BaseEstimator, X: MatrixLike
) -> None:
    """Raise `MismatchError` unless `outputs` are the results of `model` for `X`.

    A classifier has two outputs, labels and scores. Any other estimator has one.
    """
    if len(outputs) == 1:
        expected_scores = compute_expected_scores(model, X)
        check_close(outputs[0].reshape(expected_scores.shape), expected_scores)
        return
    labels, scores = outputs
    if hasattr(model, "predict_proba"):
        actual = Predictions(labels, probabilities=scores)
    else:
        actual = Predictions(labels, decision_values=scores)
    expected = compute_predictions(model, X)
    output_layer = _find_output_layer(model)
    if output_layer is not None and output_layer.calibration is not None:
        # A compact model's decision values precede calibration, and decide no label.
        expected = expected._replace(decision_values=None)
    check_predictions(actual, expected, output_layer=output_layer)


def _find_output_layer(model: BaseEstimator) -> OutputLayer | None:
    if isinstance(model, CompactClassifier):
        return get_linear_model(model).output_layer
    try:
        _, output_layer = extract_linear_heads(model)
    except UnsupportedModelError:
        return None
    return output_layer
