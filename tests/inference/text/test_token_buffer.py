"""Deduplicating and sorting tokens that are longer than one integer key."""

import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings(
    "ignore:X has no zeros", "ignore:The parameter", "ignore:Your stop_words"
)


def test_token_buffer_long_shared_prefixes_match_pipeline(assert_matches_pipeline):
    rng = np.random.default_rng(0)
    words = [
        "x" * rng.integers(70) + "".join(rng.choice(list("aé中"), 4))
        for _ in range(3000)
    ]
    texts = [" ".join(rng.choice(words, 50)) for _ in range(200)] + ["y" * 10**5] * 2
    assert_matches_pipeline(texts, np.arange(202) % 2, texts, k="all")


def test_token_buffer_equal_first_16_bytes_match_pipeline(assert_matches_pipeline):
    texts = [f"{'x' * 16}{suffix} " * 3 for suffix in ("", "a", "", "b", "")]
    texts.append(" ".join(f"{letter * 16} {letter * 16}z" for letter in "abcdefgh"))
    assert_matches_pipeline(texts, np.arange(6) % 2, texts, k="all")
