"""Attribute the contributions of terms to the characters of a text, and shade them."""

import html
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from termweight._inference.text.analyzer import Analyzer
from termweight._utils.arrays import Array
from termweight._utils.types import RawDocuments, Term

#: A preprocessed text and the attribution of each character. It is saved as a tuple.
type TextAttribution = tuple[str, Array]

#: The number of characters of a text that the notebook view displays.
MAX_DISPLAY_LENGTH = 2000
MAX_OPACITY = 0.6
# Blue and orange, which are distinguishable with color blindness.
POSITIVE_RGB = "0,114,178"
NEGATIVE_RGB = "230,120,0"


class StepInput(NamedTuple):
    """A step's analyzer, and its input: a batch of one document."""

    step_name: str
    analyzer: Analyzer
    documents: RawDocuments


class _TokenizedText(NamedTuple):
    """A preprocessed text, and the words or characters of which its terms consist."""

    text: str
    tokens: Sequence[str]
    #: For each token, its character offsets in `text`, which may be none.
    offsets: Sequence[range]
    #: The string between the tokens of a term.
    separator: str


class _Occurrence(NamedTuple):
    """A match of `term` in a sequence of tokens."""

    n_tokens: int
    first_token: int
    term: str


def compute_attributions(
    step_inputs: Iterable[StepInput], contributions: Mapping[tuple[str, Term], float]
) -> list[TextAttribution]:
    """Compute an attribution for each displayed character of each distinct text.

    `contributions` maps a step name and a term to the contribution of one occurrence,
    which is divided equally among its characters. If several of `step_inputs` have
    the same name, a term is attributed only by the first that finds it.
    """
    remaining_by_step: dict[str, dict[str, float]] = {}
    for (step_name, term), contribution in contributions.items():
        if isinstance(term, str):
            remaining_by_step.setdefault(step_name, {})[term] = contribution

    attributions_by_text: dict[str, Array] = {}
    for step_input in step_inputs:
        tokenized = _tokenize_document(step_input.analyzer, step_input.documents)
        if tokenized is None:
            continue
        attributions = attributions_by_text.setdefault(
            tokenized.text, np.zeros(len(tokenized.text))
        )
        remaining = remaining_by_step.get(step_input.step_name, {})
        min_n, max_n = step_input.analyzer.options["ngram_range"]
        if step_input.analyzer.options["analyzer"] == "char_wb":
            min_n = 1  # a padded word that is shorter than min_n is one term
        attributed_terms = set()
        for n_tokens, first_token, term in _find_terms(tokenized, remaining):
            token_offsets = tokenized.offsets[first_token : first_token + n_tokens]
            offsets = [offset for span in token_offsets for offset in span]
            if offsets and min_n <= n_tokens <= max_n:
                attributions[offsets] += remaining[term] / len(offsets)
                attributed_terms.add(term)
        for term in attributed_terms:
            del remaining[term]
    return list(attributions_by_text.items())


def _tokenize_document(
    analyzer: Analyzer, documents: RawDocuments
) -> _TokenizedText | None:
    """Tokenize the displayed prefix of the first of `documents`.

    Return None if there is no text to display: the analyzer is a callable, the
    document is a file that is already consumed, or preprocessing returns no string.
    """
    analyzer_type = analyzer.options["analyzer"]
    if callable(analyzer_type) or analyzer.options["input"] == "file":
        return None
    document = next(analyzer.reader.iter_batches(documents))[0]
    text = analyzer.preprocess_text(document)
    if not isinstance(text, str):
        return None
    # The first slice bounds the time that the substitution takes on a long document.
    text = re.sub(r"\s\s+", " ", text[: 10 * MAX_DISPLAY_LENGTH])[:MAX_DISPLAY_LENGTH]
    if analyzer_type == "word":
        return _locate_words(text, analyzer)
    if analyzer_type == "char_wb":
        return _locate_padded_characters(text)
    offsets = [range(i, i + 1) for i in range(len(text))]
    return _TokenizedText(text, tokens=text, offsets=offsets, separator="")


def _locate_words(text: str, analyzer: Analyzer) -> _TokenizedText:
    """Find the offsets of the tokens of `text` that are not stop words."""
    tokens = []
    offsets = []
    search_start = 0
    for token in analyzer.tokenize(text):
        start = text.find(token, search_start)
        if start < 0:  # a custom tokenizer changed the token, such as by stemming
            span = range(0)
        else:
            span = range(start, start + len(token))
            search_start = span.stop
        if token not in analyzer.stop_words:
            tokens.append(token)
            offsets.append(span)
    return _TokenizedText(text, tokens, offsets, separator=" ")


def _locate_padded_characters(text: str) -> _TokenizedText:
    """Pad the words of `text` as ``analyzer="char_wb"`` does. Spaces get no offset."""
    tokens = re.sub(r"\s", " ", f" {text} ")
    offsets = [
        range(0) if character == " " else range(i, i + 1)
        for i, character in enumerate(tokens, start=-1)
    ]
    return _TokenizedText(text, tokens, offsets, separator="")


def _find_terms(tokenized: _TokenizedText, terms: Collection[str]) -> list[_Occurrence]:
    """Find the occurrences of `terms` that start and end at token boundaries.

    It scans the joined tokens once per distinct term length, and not once per term, so
    the time is linear in the text. The result is sorted, which makes the order of
    floating-point additions independent of the order of `terms`.
    """
    joined_tokens = tokenized.separator.join(tokenized.tokens)
    token_starts = []
    token_index_by_end = {}
    start = 0
    for token_index, token in enumerate(tokenized.tokens):
        token_starts.append(start)
        token_index_by_end[start + len(token)] = token_index
        start += len(token) + len(tokenized.separator)

    occurrences = []
    for term_length in set(map(len, terms)):
        for first_token, start in enumerate(token_starts):
            end = start + term_length
            if end not in token_index_by_end:
                continue
            candidate = joined_tokens[start:end]
            if candidate in terms:
                n_tokens = token_index_by_end[end] - first_token + 1
                occurrences.append(_Occurrence(n_tokens, first_token, candidate))
    return sorted(occurrences)


def render_attributions(text_attributions: Sequence[TextAttribution]) -> str:
    """Render each text as an HTML paragraph, shaded on a scale common to all."""
    max_magnitude = max(
        (abs(attributions).max(initial=0) for _, attributions in text_attributions),
        default=0,
    )
    return "".join(
        _render_paragraph(text, (attributions / (max_magnitude or 1)).round(2))
        for text, attributions in text_attributions
    )


def _render_paragraph(text: str, intensities: Array) -> str:
    """Render `text` with one span per run of equal `intensities`, from -1 to 1."""
    spans = []
    for intensity, run in groupby(zip(text, intensities, strict=True), itemgetter(1)):
        content = html.escape("".join(character for character, _ in run))
        rgb = POSITIVE_RGB if intensity > 0 else NEGATIVE_RGB
        opacity = MAX_OPACITY * abs(intensity)
        spans.append(
            f'<span style="background:rgba({rgb},{opacity:.2f})">{content}</span>'
        )
    if len(text) == MAX_DISPLAY_LENGTH:
        spans.append("\N{HORIZONTAL ELLIPSIS}")
    return f'<p dir="auto" style="overflow-wrap:anywhere">{"".join(spans)}</p>'
