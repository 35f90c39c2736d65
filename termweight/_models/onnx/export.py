"""`to_onnx`: export a text classifier, and verify the export."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

from termweight._inference.classifier import CompactClassifier, get_linear_model
from termweight._inference.linear_model import FeatureSource, LinearModel
from termweight._models.compact import compact_pipeline
from termweight._models.extract_classifier import UnsupportedModelError
from termweight._models.extract_features import TransformerSource, extract_linear_model
from termweight._models.onnx.conversion import ModelConverter, TracedData, name_outputs
from termweight._models.onnx.errors import (
    ExportError,
    import_dependency,
    wrap_conversion_errors,
)
from termweight._models.onnx.graph import OPSETS, GraphBuilder
from termweight._models.onnx.inputs import (
    InputSpec,
    declare_batch_tensor,
    describe_source_inputs,
    describe_step_inputs,
    get_source_input_names,
    to_onnx_inputs,
)
from termweight._models.onnx.linear_nodes import (
    add_linear_scores,
    group_blocks_by_source,
)
from termweight._models.onnx.output_nodes import add_output_layer
from termweight._models.onnx.text_nodes import (
    check_analyzer_options,
    get_vectorizer_analyzer,
)
from termweight._models.onnx.verification import OnnxRunner, check_outputs
from termweight._models.probes import (
    compute_expected_scores,
    make_probe_documents,
    to_probe_model,
)
from termweight._models.pruning.prune import (
    check_vectorizers_are_reachable,
    prune_model,
    prune_pipeline,
)
from termweight._models.pruning.sklearn_equivalents import is_column_extractor
from termweight._models.traversal import (
    VECTORIZER_TYPES,
    flatten_steps,
    get_leaf_estimators,
)
from termweight._models.verification import MismatchError, check_close
from termweight._persistence import set_public_module
from termweight._utils.sparse import to_dense
from termweight._utils.types import MatrixLike, RawDocuments

if TYPE_CHECKING:
    from onnx import ModelProto


@set_public_module
def to_onnx(
    fitted_model: BaseEstimator, *, texts: RawDocuments | MatrixLike | None = None
) -> ModelProto:
    """Export a fitted model to ONNX, to run in onnxruntime. It needs the onnx extra.

    Only the terms that the model uses are exported. The export is then run on documents
    generated from them. If its results differ from those of `fitted_model`, a
    ValueError names the step that causes the difference.

    ONNX cannot normalize Unicode. Where the model does, as ``TermWeightVectorizer``
    does by default, pass the export ``unicodedata.normalize("NFC", text)``.

    Parameters
    ----------
    fitted_model : estimator or CompactClassifier
        A model from text to labels, of the types that :func:`prune_pipeline` takes, or
        a compact model, whose weights stay integers.
    texts : iterable of str, or data frame, default=None
        Additional documents on which to verify the export.

    Returns
    -------
    model : onnx.ModelProto
        Its input ``"text"`` is a vector of strings. If the model starts with a
        ``ColumnTransformer``, it has an input of shape (n, 1) for each column instead.
        Its outputs are the labels, and the result of ``predict_proba`` or, if the model
        has no such method, of ``decision_function``. Labels may be strings, booleans,
        floats or integers, which are int64 unless they were uint64.

    See Also
    --------
    compact_pipeline : A smaller and faster model, for Python.
    prune_pipeline : A smaller model that consists of scikit-learn estimators.

    Notes
    -----
    skl2onnx converts only the steps that are not linear. Do not pass it a whole text
    pipeline instead: it splits n-grams and computes ``sublinear_tf`` differently.
    """
    import_dependency("onnx")
    import_dependency("onnxruntime")
    try:
        linear_model = _find_linear_model(fitted_model)
        if linear_model is None:
            return _export_steps(fitted_model, texts)
        return _export_linear_model(fitted_model, linear_model, texts)
    except ExportError as error:
        message = f"{error} {_suggest_alternative(fitted_model)}"
        raise ValueError(message) from error.__cause__


def _find_linear_model(model: BaseEstimator) -> LinearModel | None:
    """Return the verified linear model of `model`, or None if it is not linear."""
    if isinstance(model, CompactClassifier):
        return get_linear_model(model)
    try:
        return extract_linear_model(model)
    except UnsupportedModelError:
        return None


def _export_linear_model(
    original: BaseEstimator, linear_model: LinearModel, texts: object
) -> ModelProto:
    """Convert the `linear_model` of `original`, and verify the result against that."""
    sources = list(group_blocks_by_source(linear_model))
    if not sources:
        raise ValueError("The model has no terms. Raise k, and fit it again.")
    inputs = describe_source_inputs(sources)
    leaves = get_leaf_estimators(original)
    vectorizers = [step for step in leaves if type(step) in VECTORIZER_TYPES] or leaves
    # Check the analyzers first, since one that reads files must not run on probes.
    with wrap_conversion_errors(*vectorizers):
        for source in linear_model.sources:
            if source.analyzer:
                check_analyzer_options(source.analyzer)
    is_compact = isinstance(original, CompactClassifier)
    with wrap_conversion_errors(*leaves):
        probes = make_probe_documents(linear_model if is_compact else original)
    batches = _make_batches(inputs, probes, texts)

    converter = ModelConverter()
    graph = converter.graph

    def add_source_input(source: FeatureSource) -> str:
        names = get_source_input_names(source)
        if not isinstance(source, TransformerSource):
            return names[0]
        X = TracedData(names, source.select_input(batches[0]))
        features = converter.convert_steps(flatten_steps(source.transformer), X)
        return graph.add_hstack(features.names)

    n_documents = graph.add_node("Shape", inputs.names[0], end=1)
    with wrap_conversion_errors(*vectorizers):
        scores = add_linear_scores(graph, linear_model, n_documents, add_source_input)
    with wrap_conversion_errors(leaves[-1]):
        outputs = add_output_layer(graph, scores, linear_model.output_layer)
    output_names = name_outputs(graph, outputs, inputs.names)

    def find_mismatching_steps(X: object) -> list[BaseEstimator]:
        # The weights are verified already, which leaves the conversion of the features.
        return vectorizers + [step for step, _ in converter.converted_steps.values()]

    onnx_model = _build_onnx_model(graph, original, inputs, batches[0], output_names)
    _verify_export(onnx_model, original, inputs, batches, find_mismatching_steps)
    return onnx_model


def _export_steps(original: BaseEstimator, texts: object) -> ModelProto:
    """Prune `original`, convert it step by step, and verify the result."""
    pruned = prune_model(original, errors=[])
    check_vectorizers_are_reachable(pruned)
    inputs = describe_step_inputs(pruned)
    leaves = get_leaf_estimators(pruned)
    # Check the vectorizers first, since one that reads files must not run on probes.
    for step in leaves:
        if isinstance(step, CountVectorizer | HashingVectorizer):
            with wrap_conversion_errors(step):
                get_vectorizer_analyzer(step)
    # This replaces only vectorizers that the loop above rejects unless they are pruned.
    original = to_probe_model(original)
    with wrap_conversion_errors(*leaves):
        probes = make_probe_documents(original)
    batches = _make_batches(inputs, probes, texts)

    converter = ModelConverter()
    output_names = converter.convert_model(pruned, TracedData(inputs.names, batches[0]))
    onnx_model = _build_onnx_model(
        converter.graph, original, inputs, batches[0], output_names
    )
    find_mismatching_steps = partial(_find_mismatching_steps, original, pruned, inputs)
    _verify_export(onnx_model, original, inputs, batches, find_mismatching_steps)
    return onnx_model


def _make_batches(inputs: InputSpec, probes: object, texts: object) -> list:
    """Return batches of the `probes`, and then of the user's `texts`."""
    batches = inputs.split_batches(probes)
    return batches if texts is None else batches + inputs.split_batches(texts)


def _verify_export(
    onnx_model: ModelProto,
    original: BaseEstimator,
    inputs: InputSpec,
    batches: list,
    find_mismatching_steps: Callable[[object], list[BaseEstimator]],
) -> None:
    """Compare `onnx_model` with `original` on `batches`, and declare its outputs."""
    with wrap_conversion_errors(*get_leaf_estimators(original)):
        runner = OnnxRunner(onnx_model)
        for X in batches:
            outputs = runner.compute_outputs(to_onnx_inputs(X, inputs.column_names))
            try:
                check_outputs(outputs, original, X)
            except MismatchError:
                with wrap_conversion_errors(*find_mismatching_steps(X)):
                    raise
    # The types and shapes of the outputs are known only after a run.
    for value_info, values in zip(onnx_model.graph.output, outputs, strict=True):
        value_info.CopyFrom(declare_batch_tensor(value_info.name, values))


def _suggest_alternative(fitted_model: BaseEstimator) -> str:
    """Return advice that names only the functions that accept `fitted_model`."""
    if isinstance(fitted_model, CompactClassifier):
        return "Use the compact model in Python instead."
    function_names = []
    for function in prune_pipeline, compact_pipeline:
        try:
            function(fitted_model)
        except Exception:  # This must not replace the error that is being reported.
            continue
        function_names.append(function.__name__)
    if not function_names:
        return "Save the model with pickle instead."
    return f"Use {' or '.join(function_names)} instead."


def _build_onnx_model(
    graph: GraphBuilder,
    model: BaseEstimator,
    inputs: InputSpec,
    X: object,
    output_names: list[str],
) -> ModelProto:
    """Create the export of `model`, for batches like `X` and with untyped outputs."""
    from onnx import helper

    outputs = [helper.make_empty_tensor_value_info(output) for output in output_names]
    opsets = OPSETS | {"com.microsoft": 1}  # The domain of the Tokenizer operator.
    opset_imports = [
        helper.make_opsetid(domain, version) for domain, version in opsets.items()
    ]
    return helper.make_model(
        graph.build_graph(type(model).__name__, inputs.declare_inputs(X), outputs),
        opset_imports=opset_imports,
        ir_version=9,
    )


def _find_mismatching_steps(
    original: BaseEstimator,
    pruned: BaseEstimator,
    inputs: InputSpec,
    X: object,
) -> list[BaseEstimator]:
    """Return the steps because of which the export differs from `original` on `X`."""
    try:
        check_close(
            compute_expected_scores(pruned, X), compute_expected_scores(original, X)
        )
    except MismatchError:  # The cause is a step that pruning has replaced.
        return _get_leaves_except(original, get_leaf_estimators(pruned))

    converter = ModelConverter()
    converter.convert_model(pruned, TracedData(inputs.names, X))
    converted_steps = converter.converted_steps.values()
    for converted in converted_steps:
        if is_column_extractor(converted.step):
            continue
        graph = converter.graph
        output_name = graph.add_node("Identity", converted.output.names[0])
        runner = OnnxRunner(_build_onnx_model(graph, pruned, inputs, X, [output_name]))
        (actual,) = runner.compute_outputs(to_onnx_inputs(X, inputs.column_names))
        try:
            check_close(actual, to_dense(converted.output.sample).astype(np.float64))
        except MismatchError:
            return [converted.step]

    # All the transformers match, so the cause is the final estimator.
    last_step = flatten_steps(pruned)[-1]
    transformers = [converted.step for converted in converted_steps]
    return [last_step, *_get_leaves_except(last_step, transformers)]


def _get_leaves_except(
    model: BaseEstimator, excluded_steps: list[BaseEstimator]
) -> list[BaseEstimator]:
    excluded_ids = {id(step) for step in excluded_steps}
    return [leaf for leaf in get_leaf_estimators(model) if id(leaf) not in excluded_ids]
