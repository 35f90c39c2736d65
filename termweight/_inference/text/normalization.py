"""Normalize text to NFC, so that composed and decomposed text have the same terms."""

import unicodedata
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from termweight._utils.types import AnalyzerOptions

#: This is a `functools.partial` so that a pruned model loads without termweight.
normalize_nfc = partial(unicodedata.normalize, "NFC")

#: Setting any of these options disables normalization.
_CUSTOM_OPTION_NAMES = ("token_pattern", "tokenizer", "preprocessor", "strip_accents")


def is_normalized_by_default(params: Mapping[str, Any]) -> bool:
    """Return whether a vectorizer's `params` customize no step of the analysis."""
    is_custom = any(params[name] is not None for name in _CUSTOM_OPTION_NAMES)
    return not (is_custom or callable(params["analyzer"]))


def is_nfc_function(function: object) -> bool:
    """Return whether `function` is `normalize_nfc`, or an unpickled copy of it."""
    return (
        type(function) is partial
        and function.func is unicodedata.normalize
        and function.args == ("NFC",)
    )


def can_skip_normalization(options: AnalyzerOptions, terms: Collection[str]) -> bool:
    """Return whether every text has the same counts of `terms` without normalization.

    That is true of ASCII unigrams, since a combining mark stays inside its word. It is
    not true of n-grams: "é" is too short to be a word, so "aa é bb" has the bigram
    "aa bb", but its decomposed form has two characters. NFC also converts the Kelvin
    sign to "K".
    """
    if options["analyzer"] != "word":
        return False
    characters = "".join(terms)
    return characters.isascii() and " " not in characters and "K" not in characters
