"""Lowercase, normalize and strip accents, in the order that `CountVectorizer` does."""

import unicodedata
from collections.abc import Callable
from itertools import filterfalse
from typing import Any

from termweight._inference.text.normalization import normalize_nfc
from termweight._utils.types import AnalyzerOptions


def build_preprocessor(options: AnalyzerOptions) -> Callable[[Any], str]:
    """Return the function that `options` apply to a document before tokenization."""
    if options["preprocessor"] is not None:
        return options["preprocessor"]
    if options["normalize"] and options["lowercase"]:
        return _lower_and_normalize  # the default, in one Python call
    convert_accents = (
        normalize_nfc if options["normalize"] else options["strip_accents"]
    )
    if isinstance(convert_accents, str):
        convert_accents = _ACCENT_FUNCTIONS[convert_accents]
    if not convert_accents:
        return str.lower if options["lowercase"] else _return_unchanged
    if not options["lowercase"]:
        return convert_accents
    return lambda text: convert_accents(text.lower())


def _return_unchanged(text: str) -> str:
    return text


def _lower_and_normalize(text: str) -> str:
    return text.lower() if text.isascii() else normalize_nfc(text.lower())


def _strip_to_ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def _strip_combining_marks(text: str) -> str:
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text)
    return "".join(filterfalse(unicodedata.combining, decomposed))


#: The functions that the string values of ``strip_accents`` name.
_ACCENT_FUNCTIONS = {"ascii": _strip_to_ascii, "unicode": _strip_combining_marks}
