"""Count all terms of encoded documents, with the method that suits their analyzer."""

import re

import numpy as np
from scipy import sparse

from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.ngrams import join_word_ngrams
from termweight._inference.text.token_sequences import TokenSequences
from termweight._inference.text.tokenizer import encode_tokens
from termweight._text.char_wb import count_char_wb_ngrams
from termweight._text.ngrams import TermDecoder, count_ngrams
from termweight._utils.arrays import Array

#: Up to this many tokens, one thread counts faster than several.
MIN_TOKENS_FOR_THREADS = 2**18


def count_all_terms(
    analyzer: Analyzer, sequences: TokenSequences, row_order: Array, n_threads: int
) -> tuple[sparse.csc_array, TermDecoder]:
    """Count all terms of `sequences`, and return the matrix and its term decoder.

    Row i is document ``row_order[i]``, and the columns are sorted by term.
    """
    if len(sequences.token_ids) <= MIN_TOKENS_FOR_THREADS:
        n_threads = 1
    analyzer_type = analyzer.options["analyzer"]
    ngram_range = analyzer.ngram_range
    if callable(analyzer_type):  # its tokens are the terms
        ngram_range = (1, 1)
    elif analyzer.backend.encode is encode_tokens and _has_separator_tokens(
        sequences, ngram_range
    ):
        sequences = _join_ngrams(sequences, ngram_range)
        ngram_range = (1, 1)
    count = count_char_wb_ngrams if analyzer_type == "char_wb" else count_ngrams
    X, decode_terms = count(sequences, row_order, ngram_range, n_threads)
    if analyzer.options["binary"]:
        X.data.fill(1)
    return X, decode_terms


def _has_separator_tokens(
    sequences: TokenSequences, ngram_range: tuple[int, int]
) -> bool:
    """Return whether the n-grams have tokens with spaces or control characters.

    With such tokens, the trie's order is not the order of the joined strings.
    """
    _, max_n = ngram_range
    if max_n == 1:
        return False
    return bool(re.search("[\0- ]", "".join(sequences.decode_unique_tokens())))


def _join_ngrams(
    sequences: TokenSequences, ngram_range: tuple[int, int]
) -> TokenSequences:
    """Return sequences whose tokens are the joined n-grams of `sequences`."""
    tokens = sequences.decode_tokens(sequences.token_ids)
    documents = np.split(tokens, sequences.lengths.cumsum())[:-1]
    return encode_tokens(
        [join_word_ngrams(document.tolist(), ngram_range)] for document in documents
    )
