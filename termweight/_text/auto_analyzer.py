"""Detect text without spaces between its words, to resolve ``analyzer="auto"``."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.options import MAX_NGRAM_LENGTH
from termweight._text.options import default_to_word_analyzer
from termweight._utils.types import AnalyzerOptions

#: The maximum number of documents that are sampled.
SAMPLE_SIZE = 500
#: The number of characters that are read from the middle of each sampled document.
EXCERPT_LENGTH = 100
#: The fraction of unsegmented documents from which characters are the better terms.
#: It was the break-even point in accuracy on four mixed corpora.
MIN_UNSEGMENTED_FRACTION = 0.1
#: How far past that threshold the fraction must be to reverse a decision. This is
#: nearly four standard errors for `SAMPLE_SIZE` documents.
FRACTION_MARGIN = 0.05

_HAN_AND_KANA = "\u3005\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f\U00020000-\U0003ffff"
#: Thai and Lao, Burmese, and Khmer.
_SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
#: One character of a script that is written without spaces.
_UNSPACED = f"[{_HAN_AND_KANA}{_SOUTHEAST_ASIAN}]"

_RUN_PATTERN = re.compile(f"{_UNSPACED}+")
#: A run that is longer than a typical word.
_PHRASE_PATTERN = re.compile(f"[{_HAN_AND_KANA}]{{4,}}|[{_SOUTHEAST_ASIAN}]{{10,}}")
#: A run that is longer than any word.
_LONG_PHRASE_PATTERN = re.compile(f"[{_HAN_AND_KANA}]{{10}}|[{_SOUTHEAST_ASIAN}]{{25}}")
#: A separator that word segmenters insert, between two characters of these scripts.
_SEPARATOR_PATTERN = re.compile(rf"{_UNSPACED}[ \t|/\u200b]+{_UNSPACED}")
_LETTER_PATTERN = re.compile(rf"{_UNSPACED}+|[^\W\d_]")


class ScriptCounts(NamedTuple):
    """The estimated numbers of unsegmented documents, and of all non-blank ones."""

    n_unsegmented: float = 0
    n_documents: float = 0

    def merge(self, other: ScriptCounts) -> ScriptCounts:
        """Return the sum of these counts and `other`."""
        return ScriptCounts(
            n_unsegmented=self.n_unsegmented + other.n_unsegmented,
            n_documents=self.n_documents + other.n_documents,
        )

    @property
    def unsegmented_fraction(self) -> float:
        """The fraction of the documents that are unsegmented, or 0 if there is none."""
        return self.n_unsegmented / self.n_documents if self.n_documents else 0

    @property
    def is_unsegmented(self) -> bool:
        """Whether the documents should be analyzed as characters."""
        return self.unsegmented_fraction >= MIN_UNSEGMENTED_FRACTION

    @property
    def is_conclusive(self) -> bool:
        """Whether there are as many documents as an in-memory fit would sample."""
        return self.n_documents >= SAMPLE_SIZE

    def contradicts_decision(self, is_unsegmented: bool) -> bool:
        """Return whether the counts contradict `is_unsegmented`, beyond the margin."""
        excess = self.unsegmented_fraction - MIN_UNSEGMENTED_FRACTION
        return (-excess if is_unsegmented else excess) > FRACTION_MARGIN


def count_scripts(
    documents: Sequence[Any], preprocess: Callable[..., str] | None
) -> ScriptCounts:
    """Estimate how many `documents` have no separators between their words.

    A short run such as "很好" may be a word or a phrase, so the documents in these
    scripts are classified together. If most of their text is in phrases, all of them
    are unsegmented. Otherwise only those are that have a run longer than any word.

    >>> count_scripts(["我喜欢猫", "很好", "ok", ""], None)
    ScriptCounts(n_unsegmented=2.0, n_documents=3.0)
    >>> count_scripts(["我 喜欢 猫", "很好", "ok"], None)
    ScriptCounts(n_unsegmented=0.0, n_documents=3.0)
    """
    excerpts = _sample_excerpts(documents, preprocess)
    candidates = [
        excerpt
        for excerpt in excerpts
        if not excerpt.isascii()
        and _has_most_letters(_RUN_PATTERN.findall(excerpt), excerpt)
    ]
    phrases = [phrase for excerpt in candidates for phrase in _find_phrases(excerpt)]
    if _has_most_letters(phrases, "".join(candidates)):
        n_unsegmented = len(candidates)
    else:
        n_unsegmented = len(list(filter(_LONG_PHRASE_PATTERN.search, candidates)))
    n_non_blank = sum(bool(excerpt.strip()) for excerpt in excerpts)
    scale = len(documents) / max(len(excerpts), 1)
    return ScriptCounts(scale * n_unsegmented, scale * n_non_blank)


def _sample_excerpts(
    documents: Sequence[Any], preprocess: Callable[..., str] | None
) -> list[str]:
    """Return the middle characters of up to `SAMPLE_SIZE` random `documents`."""
    if len(documents) > SAMPLE_SIZE:
        rng = np.random.default_rng(0)
        rows = rng.choice(len(documents), SAMPLE_SIZE, replace=False)
        documents = [documents[row] for row in rows.tolist()]
    texts = map(preprocess, documents) if preprocess else documents
    excerpts = []
    for text in texts:
        start = max(0, len(text) - EXCERPT_LENGTH) // 2
        excerpts.append(text[start : start + EXCERPT_LENGTH])
    return excerpts


def _find_phrases(text: str) -> list[str]:
    """Return the runs of `text`, or only the long ones if it has word separators."""
    pattern = _PHRASE_PATTERN if _SEPARATOR_PATTERN.search(text) else _RUN_PATTERN
    return pattern.findall(text)


def _has_most_letters(runs: list[str], text: str) -> bool:
    """Return whether `runs` contain more than half of the letters of `text`.

    Letters are weighted by their length in UTF-8, since one Chinese character carries
    as much information as several Latin ones.
    """
    n_run_bytes = len("".join(runs).encode())
    if not n_run_bytes:
        return False
    n_letter_bytes = len("".join(_LETTER_PATTERN.findall(text)).encode())
    return 2 * n_run_bytes > n_letter_bytes


def resolve_analyzer(
    options: AnalyzerOptions, batches: Iterator[list]
) -> tuple[Analyzer, Iterator[list]]:
    """Build the analyzer for `options`, resolving "auto" from `batches` of documents.

    This may consume `batches`, so an iterator over the same batches is also returned.
    """
    if options["analyzer"] != "auto":
        return Analyzer(options), batches
    buffered_batches = deque(batches)
    documents = list(chain.from_iterable(buffered_batches))
    counts = count_scripts(documents, options["preprocessor"])
    analyzer = Analyzer(resolve_auto_options(options, counts.is_unsegmented))
    # Popping lets each batch be freed once it is processed.
    return analyzer, (buffered_batches.popleft() for _ in range(len(buffered_batches)))


def resolve_auto_options(
    options: AnalyzerOptions, is_unsegmented: bool
) -> AnalyzerOptions:
    """Replace "auto" in `options` by "char" if `is_unsegmented`, or else by "word"."""
    if not is_unsegmented:
        return default_to_word_analyzer(options)
    if options["stop_words"]:
        raise ValueError(
            f"At least {MIN_UNSEGMENTED_FRACTION:.0%} of the documents have no spaces "
            "between their words, so analyzer='auto' selects characters, and "
            "stop_words would be ignored. Remove stop_words, or pass analyzer='word' "
            "or a tokenizer."
        )
    _, max_word_n = options["ngram_range"]
    max_character_n = min(2 * max_word_n + 1, MAX_NGRAM_LENGTH)
    return options | {"analyzer": "char", "ngram_range": (1, max_character_n)}
