"""Analyze text as `CountVectorizer` does, one document at a time or in batches."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from termweight._inference.text.char_wb import match_char_wb_ngrams
from termweight._inference.text.characters import encode_characters, find_words
from termweight._inference.text.ngrams import (
    extract_char_ngrams,
    extract_padded_ngrams,
    join_word_ngrams,
)
from termweight._inference.text.preprocessing import build_preprocessor
from termweight._inference.text.reader import DocumentReader
from termweight._inference.text.token_sequences import TokenEncoder, TokenSequences
from termweight._inference.text.tokenizer import (
    TokenizerMode,
    encode_tokens,
    encode_words,
    get_tokenizer_mode,
)
from termweight._inference.text.trie import match_ngrams
from termweight._utils.arrays import Array
from termweight._utils.csr import CsrArrays
from termweight._utils.types import AnalyzerOptions, Term

#: A function with the signature of `match_ngrams`.
type NgramMatcher = Callable[
    [TokenEncoder, Iterable[list[str]], list[str], int], CsrArrays
]


class AnalyzerBackend(NamedTuple):
    """The functions that extract terms, for one type of analyzer."""

    #: Returns the terms of one decoded document.
    analyze: Callable[[Any], Iterable[Term]]
    #: Does the per-document work of a batch, and returns a text or a list of tokens.
    preprocess: Callable[[Any], Any]
    #: Converts batches of preprocessed documents to `TokenSequences`.
    encode: TokenEncoder
    #: Counts a fixed vocabulary. None if the backend has no vectorized way to do so.
    count_vocabulary: NgramMatcher | None = None


class Analyzer:
    """Convert documents to terms, under the text `options` of a `CountVectorizer`."""

    def __init__(self, options: AnalyzerOptions) -> None:
        self.options = options
        self.reader = DocumentReader(options)
        self.ngram_range: tuple[int, int] = tuple(options["ngram_range"])
        self.stop_words = _resolve_stop_words(options["stop_words"])
        self.preprocess_text = build_preprocessor(options)
        #: Splits a preprocessed text into words. Only ``analyzer="word"`` uses it.
        self.tokenize: Callable[[str], Iterable[str]] = str.split
        self.backend = self._select_backend()

    def _select_backend(self) -> AnalyzerBackend:
        """Return the fastest backend for the options, and set `tokenize` for words."""
        analyzer_type = self.options["analyzer"]
        if callable(analyzer_type):
            return AnalyzerBackend(
                analyze=analyzer_type,
                preprocess=lambda document: list(analyzer_type(document)),
                encode=encode_tokens,
            )
        if analyzer_type == "char":
            return AnalyzerBackend(
                analyze=self._analyze_characters,
                preprocess=self.preprocess_text,
                encode=encode_characters,
                count_vocabulary=match_ngrams,
            )
        if analyzer_type == "char_wb":
            return AnalyzerBackend(
                analyze=self._analyze_padded_words,
                preprocess=self.preprocess_text,
                encode=partial(
                    encode_words, mode=TokenizerMode.BETWEEN_SPACES, stop_words=[]
                ),
                count_vocabulary=match_char_wb_ngrams,
            )

        mode = None
        if self.options["tokenizer"]:
            self.tokenize = self.options["tokenizer"]
        else:
            mode = get_tokenizer_mode(self.options["token_pattern"])
            self.tokenize = _build_tokenizer(self.options["token_pattern"], mode)
        if mode is None:
            return AnalyzerBackend(
                analyze=self._analyze_words,
                preprocess=self._extract_words,
                encode=encode_tokens,
            )
        is_unigram = self.ngram_range == (1, 1)
        return AnalyzerBackend(
            analyze=self._extract_words if is_unigram else self._analyze_words,
            preprocess=self.preprocess_text,
            encode=partial(encode_words, mode=mode, stop_words=list(self.stop_words)),
            count_vocabulary=match_ngrams,
        )

    def _extract_words(self, document: object) -> list[str]:
        tokens = self.tokenize(self.preprocess_text(document))
        if self.stop_words:
            return [token for token in tokens if token not in self.stop_words]
        return list(tokens)

    def _analyze_words(self, document: object) -> list[str]:
        return join_word_ngrams(self._extract_words(document), self.ngram_range)

    def _analyze_characters(self, document: object) -> list[str]:
        return extract_char_ngrams(self.preprocess_text(document), self.ngram_range)

    def _analyze_padded_words(self, document: object) -> list[str]:
        return [
            ngram
            for word in self.preprocess_text(document).split()
            for ngram in extract_padded_ngrams(word, self.ngram_range)
        ]

    def preprocess_batches(self, batches: Iterable[list]) -> Iterator[list]:
        """Preprocess `batches` of decoded documents. No later step calls user code."""
        return (list(map(self.backend.preprocess, batch)) for batch in batches)

    def encode_batches(self, batches: Iterable[list], n_threads: int) -> TokenSequences:
        """Convert `batches` of preprocessed documents to sequences of token ids."""
        return self.backend.encode(batches, n_threads)

    def cast_counts(self, counts: Array) -> Array:
        """Cast `counts` to the output dtype, or raise ValueError on overflow."""
        dtype = self.options["dtype"]
        if self.options["binary"]:
            return np.ones(counts.shape, dtype)
        if dtype.kind in "iu" and dtype.itemsize < 8:
            max_count = counts.max(initial=0)
            if max_count > np.iinfo(dtype).max:
                raise ValueError(
                    f"A term occurs {max_count:.0f} times in one document, which "
                    f"overflows dtype={dtype}. Use a wider dtype, or binary=True."
                )
        return counts.astype(dtype, copy=False)


def _resolve_stop_words(stop_words: str | Collection[str] | None) -> frozenset[str]:
    if isinstance(stop_words, str):
        # A compact file lists its stop words, so this needs scikit-learn only in a fit.
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(stop_words=stop_words).get_stop_words()
    return frozenset(() if stop_words is None else stop_words)


def _build_tokenizer(
    token_pattern: str, mode: TokenizerMode | None
) -> Callable[[str], list[str]]:
    """Return the function that finds the matches of `token_pattern`, of this `mode`."""
    if mode is TokenizerMode.WITH_JOINERS:
        return find_words
    compiled_pattern = re.compile(token_pattern)
    if compiled_pattern.groups > 1:
        raise ValueError(
            f"token_pattern={token_pattern!r} has more than 1 capturing group. Make "
            "the others non-capturing, as in (?:...)."
        )
    return compiled_pattern.findall
