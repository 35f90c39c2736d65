"""Read the ``texts`` of `compact_pipeline`, and count the terms of a sample of them."""

import heapq
import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, zip_longest
from operator import length_hint

import numpy as np

from termweight._inference.linear_model import (
    FeatureSource,
    LinearModel,
    materialize_iterators,
)
from termweight._inference.text.analyzer import Analyzer
from termweight._utils.arrays import Array
from termweight._utils.csr import CsrArrays

type CountsBySource = dict[FeatureSource, CsrArrays]
#: One decoded document for each source of a model.
type _Row = tuple[object, ...]

#: Fewer distinct texts than this do not improve a model, so no limit cuts below it.
MIN_TEXTS = 500
#: Limits on the sample, which bound the time and the memory of error feedback.
MAX_TEXTS = 20_000
MAX_CHARACTERS = 30_000_000
MAX_NNZ = 3_000_000
#: The limits on ``n_texts * n_scores``, and on ``nnz * n_scores``.
MAX_SCORES = 4_000_000
MAX_PRODUCTS = 150_000_000


def count_text_sample(model: LinearModel, texts: object) -> CountsBySource:
    """Validate all `texts`, and count the terms of a random sample of distinct ones."""
    n_scores = model.output_layer.intercept.size
    max_texts = min(MAX_TEXTS, max(MIN_TEXTS, MAX_SCORES // n_scores))
    rng = random.Random(0)
    distinct_rows = _skip_duplicates(_read_rows(model, texts))
    rows = heapq.nsmallest(max_texts, distinct_rows, key=lambda _: rng.random())
    if not rows:
        raise ValueError("texts is empty. Pass example documents, or texts=None.")
    lengths = np.array([sum(map(length_hint, row)) for row in rows])
    rows = rows[: _count_rows_within(lengths, MAX_CHARACTERS)]

    matrices = {}
    for source, documents in zip(model.sources, zip(*rows, strict=True), strict=True):
        counts = _count_decoded_documents(source, list(documents))
        matrices[source] = counts.to_scipy(len(source.vocabulary))
    # Texts that differ only outside the vocabulary are duplicates too. They have equal
    # products with a random vector.
    projection_rng = np.random.default_rng(0)
    fingerprints = sum(
        X @ projection_rng.integers(2**40, size=X.shape[1], dtype=np.int64)
        for X in matrices.values()
    )
    row_indices = np.sort(np.unique(fingerprints, return_index=True)[1])
    row_nnz = np.sum([np.diff(X.indptr) for X in matrices.values()], axis=0)
    max_nnz = min(MAX_NNZ, MAX_PRODUCTS // n_scores)
    row_indices = row_indices[: _count_rows_within(row_nnz[row_indices], max_nnz)]
    samples = {source: X[row_indices] for source, X in matrices.items()}
    return {
        source: CsrArrays(X.data, X.indices, X.indptr) for source, X in samples.items()
    }


def get_n_texts(counts_by_source: CountsBySource) -> int:
    """Return the number of rows that each matrix in `counts_by_source` has."""
    return len(next(iter(counts_by_source.values())).indptr) - 1


def _get_analyzer(source: FeatureSource) -> Analyzer:
    if source.analyzer is None:
        raise ValueError("the source does not read text")
    return source.analyzer


def _read_rows(model: LinearModel, texts: object) -> Iterator[_Row]:
    """Validate and decode `texts` in one pass, with the reader of each source."""
    if len(model.sources) > 1:
        texts = materialize_iterators(texts)
    columns = [
        chain.from_iterable(
            _get_analyzer(source).reader.iter_batches(source.select_input(texts))
        )
        for source in model.sources
    ]
    missing = object()
    for row in zip_longest(*columns, fillvalue=missing):
        if any(document is missing for document in row):
            raise ValueError(
                "The columns of texts have different numbers of documents. Pass one "
                "list of the same length for each column."
            )
        yield row


def _skip_duplicates(rows: Iterable[_Row]) -> Iterator[_Row]:
    """Yield the first of equal `rows` of strings, and all rows of other documents."""
    seen_hashes = set()
    for row in rows:
        if all(isinstance(document, str) for document in row):
            if hash(row) in seen_hashes:
                continue
            seen_hashes.add(hash(row))
        yield row


def _count_rows_within(row_sizes: Array, max_total: int) -> int:
    """Count the leading rows that total at most `max_total`, or return `MIN_TEXTS`."""
    return max(MIN_TEXTS, int(row_sizes.cumsum().searchsorted(max_total, "right")))


def _count_decoded_documents(source: FeatureSource, documents: list) -> CsrArrays:
    """Count `documents` that are already selected from a table, or read from files."""
    analyzer = Analyzer(_get_analyzer(source).options | {"input": "content"})
    return replace(source, analyzer=analyzer, selection=None).count_features(documents)
