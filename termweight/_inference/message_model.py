"""Rearrange a linear model for one short text, whose time is all call overhead.

The model's sources become one source, and its blocks one block, so that each numpy
call is made once. With words and characters, that takes a third off a prediction.
"""

from dataclasses import dataclass, field

import numpy as np

from termweight._inference.linear_model import FeatureSource, LinearModel, WeightBlock
from termweight._inference.text.document_counter import (
    DocumentCounter,
    build_document_counter,
)
from termweight._inference.text.vocabulary import MIN_VECTORIZED_CHARACTERS
from termweight._utils.csr import CsrArrays


def is_message(X: object) -> bool:
    """Return whether `X` is a list of one short string."""
    return (
        type(X) is list
        and len(X) == 1
        and type(X[0]) is str
        and len(X[0]) < MIN_VECTORIZED_CHARACTERS
    )


@dataclass(eq=False)
class _MessageSource(FeatureSource):
    """Counts the concatenated vocabularies of several sources in one message."""

    count_terms: DocumentCounter = field(kw_only=True)

    def count_features(self, X: list[str]) -> CsrArrays:  # type: ignore[override]
        counts, columns = self.count_terms(X[0])
        return CsrArrays(counts, columns, np.array((0, len(columns))))


def build_message_model(model: LinearModel) -> LinearModel:
    """Return a model with the scores of `model` for input that `is_message`.

    That is `model` itself, unless its blocks differ only in their source.
    """
    extractors = []
    parameters = set()
    for block in model.blocks:
        source = block.source
        if source.analyzer is None or source.selection or block.is_subset:
            return model
        options = source.analyzer.options
        if options["input"] != "content":
            return model
        extractors.append((source.analyzer, source.vocabulary))
        tf = "binary" if options["binary"] else block.tf
        group = block.group if block.norm else 0
        n_outputs = block.weights.shape[1]
        parameters.add((tf, block.norm, group, block.output_offset, n_outputs))
    if len(parameters) > 1:
        return model

    tf, norm, group, output_offset, _ = parameters.pop()
    source = _MessageSource(
        vocabulary={}, analyzer=None, count_terms=build_document_counter(extractors)
    )
    idf = np.concatenate([block.idf for block in model.blocks])
    weights = [block.weights for block in model.blocks]
    block = WeightBlock(
        source=source,
        columns=np.arange(len(idf)),
        tf=tf,
        idf=idf,
        norm=norm,
        group=group,
        weights=np.vstack(weights) if len(weights) > 1 else weights[0],
        output_offset=output_offset,
    )
    return LinearModel([block], model.output_layer)
