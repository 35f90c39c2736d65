"""Add the nodes that count the terms of ``analyzer="word"``."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.characters import JOINERS, build_word_pattern
from termweight._models.onnx.character_nodes import (
    CONTEXTUAL_LOWERCASE,
    DOTTED_CAPITAL_I,
    iter_dotted_variants,
)
from termweight._models.onnx.graph import GraphBuilder
from termweight._models.onnx.ngram_nodes import Ngram, add_ngram_counts, add_tokenizer

#: Python's \w in RE2 syntax, which onnxruntime uses.
_WORD_CHARACTERS = r"\p{L}\p{N}_"
#: Python's lowercasing produces these where that of onnxruntime does not.
_SPECIAL_LOWERCASE_CHARACTERS = (
    CONTEXTUAL_LOWERCASE + "\N{LATIN SMALL LETTER DOTLESS I}"
)
#: Matches scikit-learn's default token_pattern, and its variants such as \w+.
_SKLEARN_PATTERN = re.compile(r"(\(\?u\))?(\\b)?(?P<extra_character>\\w)?\\w\+(\\b)?")
#: Matches the part of `build_word_pattern` that lists the ranges of combining marks.
_WORD_CLASS = re.compile(r"\[\\w(?:[^\x00-\x7f]-[^\x00-\x7f])+\]\+")
#: A token that no term contains.
_PADDING_TOKEN = "#"


def add_word_counts(
    graph: GraphBuilder, text: str, analyzer: Analyzer, terms: Sequence[str]
) -> str:
    """Add the vector of the counts of `terms` in `text`, of shape (1,)."""
    lowercase = analyzer.options["lowercase"]
    pattern = analyzer.options["token_pattern"] or build_word_pattern()
    if analyzer.stop_words and any(" " in term for term in terms):
        raise ValueError("ONNX cannot express stop_words together with n-grams")
    tokens = add_tokenizer(graph, text, _build_token_regex(pattern, lowercase))
    # The next operators need at least one token.
    padding = np.array([_PADDING_TOKEN], object)
    tokens = graph.add_node("Concat", tokens, padding, axis=0)
    if lowercase:
        locale = _select_lowercase_locale(set("".join(terms)))
        tokens = graph.add_node(
            "StringNormalizer", tokens, case_change_action="LOWER", locale=locale
        )

    # scikit-learn's patterns end a token at the combining dot of a lowercased "İ".
    with_dotted_i = lowercase and not _is_word_pattern(pattern)
    min_n, max_n = analyzer.ngram_range
    ngrams = []
    for column, term in enumerate(terms):
        words = term.split(" ")
        # A user's vocabulary may have terms that the analyzer never produces.
        is_excluded = term in analyzer.stop_words or _PADDING_TOKEN in words
        if min_n <= len(words) <= max_n and not is_excluded:
            variants = [iter_dotted_variants(word, with_dotted_i) for word in words]
            ngrams += [Ngram(variant, column) for variant in product(*variants)]
    return add_ngram_counts(graph, tokens, ngrams, len(terms))


def _build_token_regex(pattern: str, lowercase: bool) -> str:
    """Translate the ``token_pattern`` `pattern` to RE2 syntax, or raise ValueError."""
    word_class = f"[{_WORD_CHARACTERS}]"
    match = _SKLEARN_PATTERN.fullmatch(pattern)
    if match:
        leading_class = word_class
        if lowercase:  # The dotted I can only be a token's last character.
            leading_class = rf"(?:[^\P{{L}}{DOTTED_CAPITAL_I}]|[\p{{N}}_])"
        quantifier = "+" if match["extra_character"] else "*"
        return f"{leading_class}{quantifier}{word_class}"
    if not _is_word_pattern(pattern):
        raise ValueError(f"ONNX cannot express token_pattern={pattern!r}")
    # Only the first \w is outside a character class.
    return word_class + pattern.removeprefix(r"\w").replace(r"\w", _WORD_CHARACTERS)


def _is_word_pattern(pattern: str) -> bool:
    """Return whether `build_word_pattern` gives `pattern` in some Unicode version."""
    match = _WORD_CLASS.search(pattern)
    if match is None:
        return False
    word = match[0]
    with_joiners = rf"\w[{JOINERS}]*{word}(?:[{JOINERS}]+{word})*"
    return pattern in (with_joiners, rf"\w{word}")


def _select_lowercase_locale(characters: set[str]) -> str:
    """Return a locale that lowercases like Python, for a vocabulary's `characters`."""
    if not characters.isdisjoint(_SPECIAL_LOWERCASE_CHARACTERS):
        raise ValueError(
            "with lowercase=True, ONNX and Python differ on Greek or Turkish text"
        )
    # The locale "C" is on every system, but lowercases only ASCII letters.
    if all(char.isascii() or char == char.upper() for char in characters):
        return "C"
    return "C.UTF-8"
