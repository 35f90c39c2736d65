"""Add the node that counts n-grams in a vector of tokens."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from termweight._models.onnx.graph import GraphBuilder


class Ngram(NamedTuple):
    """A sequence of tokens, as strings or ids, that counts as the term of `column`."""

    tokens: tuple[str, ...] | tuple[int, ...]
    column: int


def add_tokenizer(graph: GraphBuilder, text: str, regex: str) -> str:
    """Add the vector of the matches of the RE2 `regex` in `text`, of shape (1,)."""
    tokens = graph.add_node(
        "Tokenizer",
        text,
        tokenexp=regex,
        mark=0,
        mincharnum=1,
        pad_value="",
        domain="com.microsoft",
    )
    return graph.add_node("Reshape", tokens, [-1])


def add_ngram_counts(
    graph: GraphBuilder, tokens: str, ngrams: Iterable[Ngram], n_columns: int
) -> str:
    """Add the float32 vector of `n_columns` counts of `ngrams` in `tokens`."""
    pool = sorted(ngrams, key=lambda ngram: len(ngram.tokens))
    if not pool:
        return graph.add_node("Identity", np.zeros(n_columns, np.float32))
    lengths = [len(ngram.tokens) for ngram in pool]
    pool_tokens = [token for ngram in pool for token in ngram.tokens]
    pool_name = "pool_strings" if isinstance(pool_tokens[0], str) else "pool_int64s"
    pool_attribute: dict[str, Any] = {pool_name: pool_tokens}
    # The offset in the pool at which the n-grams of each length start.
    n_tokens_by_length = np.bincount(lengths) * np.arange(lengths[-1] + 1)
    columns = [ngram.column for ngram in pool]
    counts = graph.add_node(
        "TfIdfVectorizer",
        tokens,
        mode="TF",
        min_gram_length=lengths[0],
        max_gram_length=lengths[-1],
        max_skip_count=0,
        ngram_counts=n_tokens_by_length.cumsum()[:-1].tolist(),
        ngram_indexes=columns,
        **pool_attribute,
    )
    n_missing_columns = n_columns - 1 - max(columns)
    if n_missing_columns:  # the last terms can never occur
        return graph.add_node("Pad", counts, [0, n_missing_columns])
    return counts
