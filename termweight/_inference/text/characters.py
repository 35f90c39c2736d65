"""Classify Unicode characters, and encode texts as sequences of characters."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from termweight._inference.text.token_sequences import TokenSequences
from termweight._utils.arrays import (
    Array,
    compute_offsets,
    downcast_integers,
    find_unique,
)
from termweight._utils.parallel import map_in_threads

#: scikit-learn's default ``token_pattern``, which splits a word at each combining mark.
SKLEARN_TOKEN_PATTERN = r"(?u)\b\w\w+\b"

#: The zero-width non-joiner and joiner, which shape the letters of Persian or Sinhala.
JOINERS = "\u200c\u200d"

#: The character classes. The tokenizer relies on UNKNOWN being 0, and on MARK and
#: JOINER being the largest.
UNKNOWN, OTHER, SPACE, WORD, MARK, JOINER = range(6)
#: The class of each code point, filled in on first use.
_CLASS_CACHE = np.zeros(sys.maxunicode + 1, np.uint8)

#: The exclusive upper bounds of ASCII, the Basic Multilingual Plane (BMP) and the
#: Supplementary Multilingual Plane (SMP).
_ASCII_END = 0x80
_BMP_END = 0x10000
_SMP_END = 0x20000
#: Matches the scripts of the SMP, but not its emoji.
_SMP_SCRIPT_PATTERN = re.compile("[\U00010000-\U0001efff]")


def _classify_code_point(code_point: int) -> int:
    character = chr(code_point)
    if character.isalnum() or character == "_":  # \w
        return WORD
    if character.isspace():  # \s
        return SPACE
    if character in JOINERS:
        return JOINER
    # Variation selectors and the keycap are marks that turn a character into an emoji.
    is_emoji_mark = 0xFE00 <= code_point <= 0xFE0F or code_point == 0x20E3
    is_mark = unicodedata.category(character)[0] == "M" and code_point < _SMP_END
    return MARK if is_mark and not is_emoji_mark else OTHER


def classify_characters(code_points: Array) -> Array:
    """Classify each of `code_points` as WORD, MARK, JOINER, SPACE or OTHER."""
    classes = _CLASS_CACHE.take(code_points)
    if not classes.all():
        uncached = code_points[classes == UNKNOWN]
        # numpy.unique would import numpy.ma, which delays the first prediction.
        uncached = uncached.take(find_unique(uncached).indices)
        _CLASS_CACHE[uncached] = list(map(_classify_code_point, uncached.tolist()))
        classes = _CLASS_CACHE.take(code_points)
    return classes


@cache
def build_word_pattern(
    with_joiners: bool = True, code_point_limit: int = _SMP_END
) -> str:
    """Return a ``token_pattern`` that is equivalent to the default tokenizer.

    The pattern lists the combining marks whose code point is less than
    `code_point_limit`. If `with_joiners` is false, a joiner ends a word.
    """
    # Classifying only the marks makes the first non-ASCII prediction 4 times as fast.
    categories = map(unicodedata.category, map(chr, range(code_point_limit)))
    marks = np.array(
        [
            code_point
            for code_point, category in enumerate(categories)
            if category[0] == "M" and _classify_code_point(code_point) == MARK
        ],
        np.int64,
    )
    runs = np.split(marks, np.flatnonzero(np.diff(marks) > 1) + 1)
    mark_ranges = "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs if len(run))
    continuation = rf"[\w{mark_ranges}]+"
    if with_joiners:
        return rf"\w[{JOINERS}]*{continuation}(?:[{JOINERS}]+{continuation})*"
    return rf"\w{continuation}"


def find_words(text: str) -> list[str]:
    """Tokenize one `text` with the default tokenizer.

    A pattern with fewer marks matches faster, so the narrowest sufficient one is used.
    """
    if text.isascii():
        return _compile_word_finder(_ASCII_END)(text)
    code_point_limit = _SMP_END if _SMP_SCRIPT_PATTERN.search(text) else _BMP_END
    return _compile_word_finder(code_point_limit)(text)


@cache
def _compile_word_finder(code_point_limit: int) -> Callable[[str], list[str]]:
    with_joiners = code_point_limit > _ASCII_END
    return re.compile(build_word_pattern(with_joiners, code_point_limit)).findall


def to_code_points(text: str) -> Array:
    """Return the code points of `text`, including lone surrogates."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def encode_characters(batches: Iterable[list[str]], n_threads: int) -> TokenSequences:
    """Encode `batches` of texts as characters, whose id is their code point plus 1.

    As in `CountVectorizer`, two or more whitespace characters become one space.
    """
    encoded_batches = map_in_threads(_encode_batch, batches, n_threads)
    batch_token_ids, batch_lengths = zip(*encoded_batches, strict=True)
    return TokenSequences(
        token_ids=np.concatenate(batch_token_ids),
        lengths=np.concatenate(batch_lengths),
        decode_tokens=_decode_characters,
        separator="",
    )


def _encode_batch(texts: list[str]) -> tuple[Array, Array]:
    """Return the concatenated token ids of `texts`, and their number in each text."""
    code_points = to_code_points("".join(texts))
    offsets = compute_offsets(np.fromiter(map(len, texts), np.int64, len(texts)))
    max_token_id = int(code_points.max(initial=ord(" "))) + 1
    token_ids = downcast_integers(code_points + 1, max_token_id)

    # Drop whitespace that follows whitespace in the same text, and replace the first
    # character of each such run with a space.
    is_space = classify_characters(code_points) == SPACE
    is_dropped = np.zeros(len(code_points) + 1, dtype=bool)
    is_dropped[1:-1] = is_space[1:] & is_space[:-1]
    is_dropped[offsets] = False
    dropped_positions = np.flatnonzero(is_dropped)
    token_ids[dropped_positions - 1] = ord(" ") + 1
    lengths = np.diff(offsets - dropped_positions.searchsorted(offsets))
    return token_ids[~is_dropped[:-1]], lengths


def _decode_characters(token_ids: Array) -> Array:
    text = (token_ids - 1).astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return np.array(list(text), dtype=object)
