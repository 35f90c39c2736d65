"""Extract the n-grams of one document, in the order that `CountVectorizer` has."""

import re
from collections.abc import Iterable

_WHITESPACE_RUN = re.compile(r"\s\s+")


def join_word_ngrams(tokens: list[str], ngram_range: tuple[int, int]) -> list[str]:
    """Return the n-grams of `tokens`, each joined by spaces.

    >>> join_word_ngrams(["new", "york", "city"], (1, 2))
    ['new', 'york', 'city', 'new york', 'york city']
    """
    min_n, max_n = ngram_range
    ngrams = tokens.copy() if min_n == 1 else []
    shifted_tokens: list[Iterable[str]] = [tokens]
    for n in range(2, min(max_n, len(tokens)) + 1):
        shifted_tokens.append(tokens[n - 1 :])
        if n >= min_n:
            ngrams += map(" ".join, zip(*shifted_tokens, strict=False))
    return ngrams


def extract_char_ngrams(text: str, ngram_range: tuple[int, int]) -> list[str]:
    """Return the character n-grams of `text`. A run of whitespace is one space."""
    return _slice_ngrams(_WHITESPACE_RUN.sub(" ", text), ngram_range)


def extract_padded_ngrams(word: str, ngram_range: tuple[int, int]) -> list[str]:
    """Return the "char_wb" n-grams of `word`, which is padded with a space each side.

    A padded word that is too short for any n-gram is itself one term.

    >>> extract_padded_ngrams("ab", (3, 4)), extract_padded_ngrams("a", (4, 5))
    ([' ab', 'ab ', ' ab '], [' a '])
    """
    padded_word = f" {word} "
    return _slice_ngrams(padded_word, ngram_range) or [padded_word]


def _slice_ngrams(text: str, ngram_range: tuple[int, int]) -> list[str]:
    min_n, max_n = ngram_range
    return [
        text[start : start + n]
        for n in range(min_n, min(max_n, len(text)) + 1)
        for start in range(len(text) - n + 1)
    ]
