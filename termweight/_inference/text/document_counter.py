"""Count the terms of fixed vocabularies in one document."""

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.ngrams import extract_padded_ngrams
from termweight._utils.arrays import Array
from termweight._utils.types import Term

#: The number of words whose "char_wb" columns are cached, and their maximum length.
WORD_CACHE_SIZE = 4096
MAX_CACHED_WORD_LENGTH = 30
#: Up to this many terms, a histogram counts one document's columns faster than a sort.
MAX_HISTOGRAM_SIZE = 20_000

type Vocabulary = Mapping[Term, int]
type AnalyzeFunction = Callable[[Any], Iterable[Term]]
#: Returns the float64 counts and the columns of the known terms in a decoded document.
type DocumentCounter = Callable[[Any], tuple[Array, Array]]
#: Returns the column of each occurrence of a known term, as the bytes of int64 values.
type ColumnFinder = Callable[[Any], bytes]


def build_document_counter(
    extractors: Sequence[tuple[Analyzer, Vocabulary]],
) -> DocumentCounter:
    """Return a counter whose columns are those of the `extractors`, concatenated.

    A dict is the fastest way to count the dozen words of a message. With character
    n-grams it has a hundred terms, which numpy counts faster.
    """
    analyzer, vocabulary = extractors[0]
    if len(extractors) == 1 and analyzer.options["analyzer"] != "char_wb":
        return partial(_count_in_dict, analyzer.backend.analyze, vocabulary)
    finders = []
    n_columns = 0
    for analyzer, vocabulary in extractors:
        if n_columns:
            vocabulary = {term: n_columns + i for term, i in vocabulary.items()}
        finders.append(_build_column_finder(analyzer, vocabulary))
        n_columns += len(vocabulary)
    return partial(_count_in_array, finders, n_columns)


def _count_in_dict(
    analyze: AnalyzeFunction, vocabulary: Vocabulary, document: object
) -> tuple[Array, Array]:
    counts: dict[int | None, int] = {}
    for column in map(vocabulary.get, analyze(document)):
        counts[column] = counts.get(column, 0) + 1
    counts.pop(None, None)  # the unknown terms
    n_terms = len(counts)
    return (
        np.fromiter(counts.values(), np.float64, n_terms),
        np.fromiter(counts, np.int64, n_terms),
    )


def _count_in_array(
    finders: list[ColumnFinder], n_columns: int, document: object
) -> tuple[Array, Array]:
    buffer = b"".join([find_columns(document) for find_columns in finders])
    occurrences = np.frombuffer(buffer, np.int64)
    if n_columns > MAX_HISTOGRAM_SIZE:
        columns, counts = np.unique(occurrences, return_counts=True)
    else:
        histogram = np.bincount(occurrences)
        (columns,) = histogram.astype(bool).nonzero()
        counts = histogram.take(columns)
    return counts.astype(np.float64), columns


def _build_column_finder(analyzer: Analyzer, vocabulary: Vocabulary) -> ColumnFinder:
    if analyzer.options["analyzer"] != "char_wb":
        return partial(_find_columns, analyzer.backend.analyze, vocabulary)

    # Words repeat across documents, so caching their columns saves most of the time.
    analyze_word = partial(extract_padded_ngrams, ngram_range=analyzer.ngram_range)
    find_uncached = partial(_find_columns, analyze_word, vocabulary)
    find_cached = lru_cache(WORD_CACHE_SIZE)(find_uncached)

    def find_columns_by_word(document: object) -> bytes:
        words = analyzer.preprocess_text(document).split()
        has_long_word = words and max(map(len, words)) > MAX_CACHED_WORD_LENGTH
        return b"".join(map(find_uncached if has_long_word else find_cached, words))

    return find_columns_by_word


def _find_columns(
    analyze: AnalyzeFunction, vocabulary: Vocabulary, document: object
) -> bytes:
    columns = [vocabulary[term] for term in analyze(document) if term in vocabulary]
    return array("q", columns).tobytes()
