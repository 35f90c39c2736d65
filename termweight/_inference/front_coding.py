"""Front coding: store each sorted term as a shared prefix length and a suffix."""

from itertools import pairwise

import numpy as np

from termweight._utils.arrays import Array

#: Separates the suffixes. No byte of UTF-8 has this value.
_SEPARATOR = b"\xff"
_MAX_PREFIX_LENGTH = 255


def front_encode_terms(terms: list[str]) -> tuple[Array, Array]:
    """Encode sorted `terms` as two uint8 arrays: prefix lengths and joined suffixes.

    A prefix length is the number of UTF-8 bytes shared with the previous term.

    >>> prefix_lengths, suffix_bytes = front_encode_terms(["card", "cards", "cash"])
    >>> prefix_lengths.tolist(), suffix_bytes.tobytes()
    ([0, 4, 2], b'card\\xffs\\xffsh')
    """
    encoded_terms = [term.encode("utf-8", "surrogatepass") for term in terms]
    prefix_lengths = [
        _count_shared_bytes(previous, term)
        for previous, term in pairwise([b"", *encoded_terms])
    ]
    suffixes = _SEPARATOR.join(
        term[prefix_length:]
        for term, prefix_length in zip(encoded_terms, prefix_lengths, strict=True)
    )
    return np.array(prefix_lengths, np.uint8), np.frombuffer(suffixes, np.uint8)


def _count_shared_bytes(previous: bytes, term: bytes) -> int:
    """Return the length of the common prefix, up to `_MAX_PREFIX_LENGTH`."""
    max_length = min(len(previous), len(term), _MAX_PREFIX_LENGTH)
    for index in range(max_length):
        if previous[index] != term[index]:
            return index
    return max_length


def front_decode_terms(
    prefix_lengths: Array, suffix_bytes: Array, max_bytes: int
) -> list[str]:
    """Invert `front_encode_terms`.

    Raise ValueError unless the terms are sorted, distinct and within `max_bytes`.
    """
    if prefix_lengths.sum(dtype=np.int64) + suffix_bytes.size > max_bytes:
        raise ValueError(f"its terms decode to over {max_bytes:,} bytes")
    has_terms = prefix_lengths.size or suffix_bytes.size
    suffixes = suffix_bytes.tobytes().split(_SEPARATOR) if has_terms else []
    if len(suffixes) != len(prefix_lengths):
        raise ValueError(
            f"it has {len(suffixes)} terms, but {len(prefix_lengths)} prefixes"
        )
    terms = []
    encoded_term = b""
    for prefix_length, suffix in zip(prefix_lengths.tolist(), suffixes, strict=True):
        if prefix_length > len(encoded_term):
            raise ValueError("a term's prefix is longer than the previous term")
        encoded_term = encoded_term[:prefix_length] + suffix
        terms.append(encoded_term.decode("utf-8", "surrogatepass"))
    if any(previous >= term for previous, term in pairwise(terms)):
        raise ValueError("its terms are not sorted and distinct")
    return terms
