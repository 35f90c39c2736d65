"""Add the nodes of tf-idf weighting and row normalization.

skl2onnx's converter is approximate: it takes another logarithm for ``sublinear_tf``.
"""

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

from termweight._models.onnx.graph import GraphBuilder


def add_tfidf_weighting(
    graph: GraphBuilder, X: str, tfidf: TfidfTransformer | TfidfVectorizer
) -> str:
    """Add the weighting that `tfidf` applies to the term counts `X`."""
    if tfidf.sublinear_tf:
        log_tf = graph.add_node("Add", graph.add_node("Log", X), np.float32(1))
        is_positive = graph.add_node("Greater", X, np.float32(0))
        X = graph.add_node("Where", is_positive, log_tf, X)
    if hasattr(tfidf, "idf_"):
        X = graph.add_node("Mul", X, tfidf.idf_.astype(np.float32))
    return add_row_normalization(graph, X, tfidf.norm) if tfidf.norm else X


def add_row_normalization(graph: GraphBuilder, X: str, norm: str) -> str:
    """Add the scaling of each nonzero row of `X` to unit "l1", "l2" or "max" `norm`."""
    if norm != "max":
        return graph.add_node("Normalizer", X, norm=norm.upper(), domain="ai.onnx.ml")
    # ONNX's MAX divides by the largest value, and not by the largest magnitude.
    magnitudes = graph.add_node("Abs", X)
    scaled = graph.add_node("Normalizer", magnitudes, norm="MAX", domain="ai.onnx.ml")
    return graph.add_node("Mul", scaled, graph.add_node("Sign", X))
