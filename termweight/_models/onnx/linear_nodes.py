"""Add the nodes that compute the scores of a `LinearModel`.

A loop over the documents sums the weights of the terms that occur in each, so memory
grows as documents times classes, and not as documents times terms.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce

import numpy as np

from termweight._inference.linear_model import FeatureSource, LinearModel, WeightBlock
from termweight._inference.text.vocabulary import get_vocabulary_terms
from termweight._models.onnx.graph import GraphBuilder, RowLoop
from termweight._models.onnx.output_nodes import add_positive_floor
from termweight._models.onnx.text_nodes import add_document_counts
from termweight._utils.arrays import Array, downcast_integers


def add_linear_scores(
    graph: GraphBuilder,
    model: LinearModel,
    n_documents: str,
    add_source_input: Callable[[FeatureSource], str],
) -> str:
    """Add the float64 scores of `model`, of shape (n_documents, n_folds, n_outputs).

    `add_source_input` returns the tensor of a source's texts or, if the source has no
    analyzer, of its features.
    """
    loop = RowLoop(graph)
    products: list[tuple[WeightBlock, str]] = []
    power_sums_by_group: dict[int, list[str]] = defaultdict(list)
    for source, blocks in group_blocks_by_source(model).items():
        # Only the columns that some block uses are counted, which prunes the terms.
        columns = np.unique(np.concatenate([block.columns for block in blocks]))
        counts = _add_source_row(loop, source, add_source_input(source), columns)
        for block in blocks:
            product, power_sum = _add_block(loop, block, counts, columns)
            products.append((block, product))
            if power_sum:
                power_sums_by_group[block.group].append(power_sum)
    loop.add_to_parent(n_rows=n_documents)

    intercept = model.output_layer.intercept
    shape = graph.add_node("Concat", n_documents, [intercept.size], axis=0)
    scores = graph.add_node("Expand", intercept.ravel().astype(np.float64), shape)
    addends = [scores]
    for block, product in products:
        if block.norm:
            power_sums = _add_sum(graph, power_sums_by_group[block.group])
            norms = add_positive_floor(graph, power_sums)
            if block.norm == 2:
                norms = graph.add_node("Sqrt", norms)
            product = graph.add_node("Div", product, norms)
        n_later_outputs = intercept.size - block.output_offset - block.weights.shape[1]
        if block.output_offset or n_later_outputs:
            pads = [0, block.output_offset, 0, n_later_outputs]
            product = graph.add_node("Pad", product, pads)
        addends.append(product)
    return graph.add_node("Reshape", _add_sum(graph, addends), [-1, *intercept.shape])


def group_blocks_by_source(
    model: LinearModel,
) -> dict[FeatureSource, list[WeightBlock]]:
    """Return the blocks of each source, without those that have no terms."""
    blocks_by_source = defaultdict(list)
    for block in model.blocks:
        if len(block.columns):
            blocks_by_source[block.source].append(block)
    return blocks_by_source


def _add_sum(graph: GraphBuilder, addends: list[str]) -> str:
    return reduce(lambda left, right: graph.add_node("Add", left, right), addends)


def _add_source_row(
    loop: RowLoop, source: FeatureSource, source_input: str, columns: Array
) -> str:
    """Add the vector of one document's values in the `columns` of `source`."""
    if source.analyzer is None:
        features = loop.parent.add_node("Gather", source_input, columns, axis=1)
        return loop.add_current_row(features)
    terms = get_vocabulary_terms(source.vocabulary)[columns].tolist()
    return add_document_counts(loop, source_input, source.analyzer, terms)


def _add_block(
    loop: RowLoop, block: WeightBlock, counts: str, columns: Array
) -> tuple[str, str | None]:
    """Add the product of `block` with `counts`, a vector with the source's `columns`.

    Return the stacked products, and the stacked sums under the norm if it has one.
    """
    body = loop.body
    if len(block.columns) < len(columns):
        counts = body.add_node("Gather", counts, columns.searchsorted(block.columns))
    indices = body.add_node("Reshape", body.add_node("NonZero", counts), [-1])
    values = body.add_node("Gather", counts, indices)
    if block.tf == "binary":
        values = body.add_node("Greater", values, np.float32(0))
    values = body.add_cast(values, np.float64)
    if block.tf == "log":
        values = body.add_node("Add", body.add_node("Log", values), 1.0)
    if (block.idf != 1).any():
        idf = body.add_node("Gather", _add_table(loop.parent, block.idf), indices)
        values = body.add_node("Mul", values, idf)

    weights = body.add_node("Gather", _add_weights(loop.parent, block), indices)
    product = body.add_node("MatMul", values, weights)
    products = loop.stack_rows(product, np.float64, [block.weights.shape[1]])
    if not block.norm:
        return products, None
    reduction = "ReduceSumSquare" if block.norm == 2 else "ReduceL1"
    return products, loop.stack_rows(body.add_node(reduction, values), np.float64, [1])


def _add_weights(graph: GraphBuilder, block: WeightBlock) -> str:
    """Add the float64 weights of `block`. onnxruntime folds them into a constant."""
    quantized = block.quantized_weights
    if quantized is None:
        return _add_table(graph, block.weights)
    steps = _add_table(graph, quantized.steps[:, None])
    weights = graph.add_node(
        "Mul", graph.add_cast(quantized.integers, np.float64), steps
    )
    if not quantized.offset.any():
        return weights
    idf = _add_table(graph, block.idf[:, None])
    offsets = graph.add_node("Div", quantized.offset.astype(np.float64), idf)
    return graph.add_node("Add", weights, offsets)


def _add_table(graph: GraphBuilder, table: Array) -> str:
    """Add `table` as float64. The file has float32, and each distinct row only once.

    Rows repeat for terms of equal idf, and for terms that count only in a norm.
    """
    table = table.astype(np.float32)
    unique_rows, row_indices = np.unique(table, axis=0, return_inverse=True)
    if 2 * len(unique_rows) > len(table):
        return graph.add_cast(table, np.float64)
    row_indices = downcast_integers(row_indices, len(unique_rows))
    return graph.add_node(
        "Gather",
        graph.add_cast(unique_rows, np.float64),
        graph.add_cast(row_indices, np.int64),
    )
