"""Export a model and run it in onnxruntime. Importing this skips without that."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import termweight as tw

from support import linear_models

onnxruntime = pytest.importorskip(
    "onnxruntime",
    reason="onnxruntime has no build for Python 3.15"
    if sys.version_info >= (3, 15)
    else None,
)


def export_and_run(model, data):
    """Export `model`, and return its labels and scores for `data` in onnxruntime."""
    session = onnxruntime.InferenceSession(tw.to_onnx(model).SerializeToString())
    assert session.get_outputs()[0].shape[0] != 1
    if not isinstance(data, pd.DataFrame):
        return session.run(None, {"text": np.array(data, dtype=object)})
    dtypes = {"tensor(string)": object, "tensor(float)": np.float32}
    inputs = {
        node_arg.name: data[[node_arg.name]].to_numpy(dtypes[node_arg.type])
        for node_arg in session.get_inputs()
    }
    return session.run(None, inputs)


def assert_export_matches(model, data=linear_models.DOCUMENTS):
    labels, scores = export_and_run(model, data)
    has_margin = linear_models.has_decision_margin(model, data)
    assert_array_equal(labels[has_margin], model.predict(data)[has_margin])
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    assert_allclose(scores, getattr(model, method)(data), atol=1e-4)
