"""Count a fixed vocabulary: vectorized for large inputs, or else per document."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from operator import length_hint
from typing import Any

import numpy as np

from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.document_counter import build_document_counter
from termweight._utils.arrays import Array
from termweight._utils.csr import CsrArrays

#: Below this many characters, plus `CHARACTERS_PER_TERM` for each term of the
#: vocabulary, a loop over the documents is faster than the vectorized path.
MIN_VECTORIZED_CHARACTERS = 10_000
CHARACTERS_PER_TERM = 5


class VocabularyCounter:
    """Count the terms of `vocabulary`, a mapping to columns, with `analyzer`.

    Pass ``allow_vectorized=False`` for a user-supplied vocabulary. The vectorized path
    requires terms that the analyzer produced.
    """

    def __init__(
        self,
        analyzer: Analyzer,
        vocabulary: dict[Any, int],
        allow_vectorized: bool = True,
    ) -> None:
        self.vocabulary = vocabulary
        self._analyzer = analyzer
        self._count_vectorized = None
        if vocabulary and allow_vectorized:
            self._count_vectorized = analyzer.backend.count_vocabulary

        self._extra_characters = CHARACTERS_PER_TERM * len(vocabulary)

        self._count_terms = build_document_counter([(analyzer, vocabulary)])

    def count_documents(
        self, documents: Any, get_n_threads: Callable[[], int] = lambda: 1
    ) -> CsrArrays:
        """Count the terms in `documents`. The indices within a row may be unsorted.

        `get_n_threads` is called only for input that is large enough to use threads.
        """
        analyzer = self._analyzer
        min_characters = MIN_VECTORIZED_CHARACTERS + self._extra_characters
        batches = analyzer.reader.iter_batches(documents)
        if self._count_vectorized is None:
            return self._count_per_document(chain.from_iterable(batches))

        # Read ahead until the input ends, or is large enough for the vectorized path.
        buffered_batches = []
        n_characters = 0
        for batch in batches:
            buffered_batches.append(batch)
            n_characters += sum(map(length_hint, batch))
            if n_characters >= min_characters:
                matrix = self._count_vectorized(
                    analyzer.backend.encode,
                    analyzer.preprocess_batches(chain(buffered_batches, batches)),
                    get_vocabulary_terms(self.vocabulary).tolist(),
                    get_n_threads(),
                )
                return matrix._replace(data=analyzer.cast_counts(matrix.data))
        return self._count_per_document(chain.from_iterable(buffered_batches))

    def _count_per_document(self, documents: Iterable[object]) -> CsrArrays:
        all_counts = [np.empty(0)]
        all_columns = [np.empty(0, np.int64)]
        for counts, columns in map(self._count_terms, documents):
            all_counts.append(counts)
            all_columns.append(columns)
        return CsrArrays(
            data=self._analyzer.cast_counts(np.concatenate(all_counts)),
            indices=np.concatenate(all_columns),
            indptr=np.cumsum(list(map(len, all_columns))),
        )


def get_vocabulary_terms[T](vocabulary: Mapping[T, int]) -> Array:
    """Return the terms of `vocabulary` in column order.

    This is faster than ``get_feature_names_out``, and supports terms that are tuples.
    """
    terms = np.empty(len(vocabulary), dtype=object)
    terms[list(vocabulary.values())] = np.fromiter(vocabulary, object)
    return terms
