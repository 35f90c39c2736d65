"""Convert a pruned model that is not linear in its terms, step by step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import (
    CountVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import Binarizer, MaxAbsScaler, Normalizer, StandardScaler

from termweight._models.extract_classifier import (
    UnsupportedModelError,
    extract_linear_heads,
)
from termweight._models.onnx.errors import wrap_conversion_errors
from termweight._models.onnx.graph import GraphBuilder
from termweight._models.onnx.output_nodes import add_head_scores, add_output_layer
from termweight._models.onnx.skl2onnx_fallback import convert_with_skl2onnx
from termweight._models.onnx.text_nodes import add_term_counts
from termweight._models.onnx.tfidf_nodes import (
    add_row_normalization,
    add_tfidf_weighting,
)
from termweight._models.pruning.sklearn_equivalents import is_column_extractor
from termweight._models.traversal import UNION_TYPES, flatten_steps, get_named_children
from termweight._utils.overrides import find_overridden_method


class TracedData(NamedTuple):
    """The input or output of a step, both in the graph and for sample documents."""

    #: The name of one tensor, or of one for each column of a data frame.
    names: list[str]
    #: An array, a sparse matrix, or a data frame of any library.
    sample: Any


class ConvertedStep(NamedTuple):
    """A transformer whose nodes are in the graph."""

    step: BaseEstimator
    output: TracedData


class ModelConverter:
    """A converter that adds the steps of a pruned model to its `graph`."""

    def __init__(self) -> None:
        self.graph = GraphBuilder()
        #: By step id and input names, in conversion order. Classifiers that share a
        #: transformer thus share its nodes.
        self.converted_steps: dict[tuple[int, tuple[str, ...]], ConvertedStep] = {}

    def convert_model(self, model: BaseEstimator, X: TracedData) -> list[str]:
        """Add `model` on the input `X`, and return the names of the graph's outputs."""
        return name_outputs(self.graph, self._convert_estimator(model, X), X.names)

    def _convert_estimator(self, model: BaseEstimator, X: TracedData) -> list[str]:
        try:
            heads, output_layer = extract_linear_heads(model)
        except UnsupportedModelError:
            return self._convert_nonlinear_model(model, X)
        features = [self.convert_steps(head.steps, X).names[0] for head in heads]
        with wrap_conversion_errors(flatten_steps(model)[-1]):
            scores = add_head_scores(
                self.graph, features, heads, output_layer.intercept
            )
            return add_output_layer(self.graph, scores, output_layer)

    def _convert_nonlinear_model(
        self, model: BaseEstimator, X: TracedData
    ) -> list[str]:
        """Add a `model` whose last step is anything but a linear classifier."""
        steps = flatten_steps(model)
        if not hasattr(steps[-1], "predict"):
            return self.convert_steps(steps, X).names
        X = self.convert_steps(steps[:-1], X)
        return convert_with_skl2onnx(self.graph, steps[-1], X.names, X.sample)

    def convert_steps(
        self, steps: Sequence[BaseEstimator], X: TracedData
    ) -> TracedData:
        """Add the transformers `steps` in sequence, unless they are already added."""
        for step in steps:
            key = (id(step), tuple(X.names))
            if key not in self.converted_steps:
                output_name = self._convert_step(step, X)
                output = TracedData([output_name], step.transform(X.sample))
                self.converted_steps[key] = ConvertedStep(step, output)
            X = self.converted_steps[key].output
        return X

    def _convert_step(self, step: BaseEstimator, X: TracedData) -> str:
        """Add the transformer `step` on `X`, and return the name of its output."""
        graph = self.graph
        step_type = type(step)  # Compared exactly, since a subclass may differ.
        if step_type in UNION_TYPES:
            return self._convert_union(step, X)
        if is_column_extractor(step):
            return X.names[0]
        if step_type in (CountVectorizer, TfidfVectorizer):
            return _add_vectorizer(graph, X.names[0], step)
        if isinstance(step, SelectorMixin) and not find_overridden_method(step):
            indices = step.get_support(True).tolist()
            return graph.add_node("Gather", graph.add_hstack(X.names), indices, axis=1)
        if step_type is Binarizer:
            threshold = np.float32(step.threshold)
            is_above = graph.add_node("Greater", graph.add_hstack(X.names), threshold)
            return graph.add_cast(is_above, np.float32)
        if step_type is Normalizer:
            return add_row_normalization(graph, graph.add_hstack(X.names), step.norm)
        if step_type is MaxAbsScaler and not step.clip:
            scale = step.scale_.astype(np.float32)
            return graph.add_node("Div", graph.add_hstack(X.names), scale)
        if step_type is StandardScaler:
            return _add_standard_scaler(graph, graph.add_hstack(X.names), step)
        if step_type is TfidfTransformer:
            return add_tfidf_weighting(graph, graph.add_hstack(X.names), step)
        outputs = convert_with_skl2onnx(graph, step, X.names, X.sample)
        return graph.add_cast(outputs[0], np.float32)

    def _convert_union(
        self, union: FeatureUnion | ColumnTransformer, X: TracedData
    ) -> str:
        """Add the children of `union`, and concatenate their weighted outputs."""
        transformer_weights = union.transformer_weights or {}
        outputs = []
        for i, (name, child) in enumerate(get_named_children(union)):
            if child == "drop":
                continue
            child_input = X
            if type(union) is ColumnTransformer:
                _, _, columns = union.transformers_[i]
                with wrap_conversion_errors(union):
                    column_names = np.atleast_1d(columns).tolist()
                    child_input = TracedData(column_names, X.sample[columns])
            if not child_input.names:
                continue
            child_output = self.convert_steps(flatten_steps(child), child_input)
            features = self.graph.add_hstack(child_output.names)
            weight = np.float32(transformer_weights.get(name, 1))
            outputs.append(self.graph.add_node("Mul", features, weight))
        return self.graph.add_hstack(outputs)


def name_outputs(
    graph: GraphBuilder, outputs: list[str], input_names: list[str]
) -> list[str]:
    """Give the tensors `outputs` their public names, and return those."""
    names = ["label", "probabilities"] if len(outputs) == 2 else ["variable"]
    # An input column may have one of these names.
    names = [f"output_{name}" if name in input_names else name for name in names]
    for output, name in zip(outputs, names, strict=True):
        graph.add_node("Identity", output, output_name=name)
    return names


def _add_vectorizer(
    graph: GraphBuilder, texts: str, vectorizer: CountVectorizer
) -> str:
    with wrap_conversion_errors(vectorizer):
        counts = add_term_counts(graph, texts, vectorizer)
    if type(vectorizer) is TfidfVectorizer:
        return add_tfidf_weighting(graph, counts, vectorizer)
    return counts


def _add_standard_scaler(graph: GraphBuilder, X: str, scaler: StandardScaler) -> str:
    if scaler.with_mean:
        X = graph.add_node("Sub", X, scaler.mean_.astype(np.float32))
    if scaler.with_std:
        X = graph.add_node("Div", X, scaler.scale_.astype(np.float32))
    return X
