"""Export fitted models to ONNX."""
