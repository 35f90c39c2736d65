"""Add the nodes that count the terms of ``analyzer="char"`` and ``"char_wb"``.

The text is split into single characters and runs of whitespace. Each becomes an
integer id, which is the same for both cases of a letter, so no locale is needed.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.ngrams import extract_padded_ngrams
from termweight._models.onnx.graph import GraphBuilder
from termweight._models.onnx.ngram_nodes import Ngram, add_ngram_counts, add_tokenizer

#: Python lowercases this to two characters: "i" and a combining dot.
DOTTED_CAPITAL_I = "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}"
#: Python's lowercasing produces these from the context, or as a second character.
CONTEXTUAL_LOWERCASE = "\N{GREEK SMALL LETTER FINAL SIGMA}\N{COMBINING DOT ABOVE}"
_UNKNOWN_ID = 0


@cache
def _get_whitespace_class() -> str:
    """List Python's whitespace as an RE2 class, since RE2's own is only ASCII."""
    spaces = filter(str.isspace, map(chr, range(0x10000)))
    return "[" + "".join(rf"\x{{{ord(space):x}}}" for space in spaces) + "]"


@cache
def _get_lowercase_pairs() -> dict[str, str]:
    """Map each character that lowercasing changes to its result."""
    characters = map(chr, range(sys.maxunicode + 1))
    return {char: char.lower() for char in characters if char != char.lower()}


def add_character_counts(
    graph: GraphBuilder, text: str, analyzer: Analyzer, terms: Sequence[str]
) -> str:
    """Add the vector of the counts of `terms` in `text`, of shape (1,)."""
    is_within_words = analyzer.options["analyzer"] == "char_wb"
    lowercase = analyzer.options["lowercase"]
    alphabet = sorted({" ", DOTTED_CAPITAL_I, *"".join(terms)})
    if lowercase and not set(alphabet).isdisjoint(CONTEXTUAL_LOWERCASE):
        raise ValueError(
            "with lowercase=True, ONNX and Python differ on Greek or Turkish text"
        )
    id_by_character = {char: i for i, char in enumerate(alphabet, _UNKNOWN_ID + 1)}
    id_by_token = dict(id_by_character)
    if lowercase:
        for char, lowered in _get_lowercase_pairs().items():
            if char != DOTTED_CAPITAL_I:
                id_by_token[char] = id_by_character.get(lowered, _UNKNOWN_ID)

    # "char" keeps a single whitespace character, but "char_wb" splits at it.
    run_regex = _get_whitespace_class() + ("+" if is_within_words else "{2,}")
    if is_within_words:
        # No term has a space inside it, so one space can pad the words on both sides.
        space = np.array([" "], object)
        text = graph.add_node("StringConcat", space, text)
        text = graph.add_node("StringConcat", text, space)
    tokens = add_tokenizer(graph, text, f"{run_regex}|(?s:.)")
    known_tokens = {token: i for token, i in id_by_token.items() if i != _UNKNOWN_ID}
    token_ids = graph.add_node(
        "LabelEncoder",
        tokens,
        keys_strings=list(known_tokens),
        values_int64s=list(known_tokens.values()),
        default_int64=_UNKNOWN_ID,
        domain="ai.onnx.ml",
    )
    is_run = graph.add_node("RegexFullMatch", tokens, pattern=run_regex)
    token_ids = graph.add_node("Where", is_run, id_by_character[" "], token_ids)

    ngrams = [
        Ngram(tuple(id_by_character[char] for char in variant), column)
        for column, term in enumerate(terms)
        if _can_occur(term, analyzer)
        for variant in iter_dotted_variants(term, lowercase)
    ]
    counts = add_ngram_counts(graph, token_ids, ngrams, len(terms))
    if is_within_words and " " in terms and _can_occur(" ", analyzer):
        # n words are padded with 2n spaces, and here with n + 1.
        is_space = np.array([term == " " for term in terms], np.float32)
        counts = graph.add_node("Mul", counts, 1 + is_space)
        counts = graph.add_node("Sub", counts, 2 * is_space)
    return counts


def _can_occur(term: str, analyzer: Analyzer) -> bool:
    """Return whether `analyzer` can produce `term`, which a user may have supplied."""
    min_n, max_n = analyzer.ngram_range
    if analyzer.options["analyzer"] == "char" or term == " ":
        return min_n <= len(term) <= max_n
    words = term.split()
    return len(words) == 1 and term in extract_padded_ngrams(words[0], (min_n, max_n))


def iter_dotted_variants(token: str, lowercase: bool) -> Iterator[str]:
    """Yield `token` and, if Python would lowercase that to it, one that ends in "İ"."""
    yield token
    if lowercase and token.endswith("i"):
        yield token[:-1] + DOTTED_CAPITAL_I
