"""Validate the text options, and convert them to and from a `CountVectorizer`."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.characters import build_word_pattern, find_words
from termweight._inference.text.normalization import (
    is_nfc_function,
    is_normalized_by_default,
    normalize_nfc,
)
from termweight._inference.text.options import (
    PREPROCESSING_OPTION_NAMES,
    TEXT_OPTION_NAMES,
    TOKENIZATION_OPTION_NAMES,
    check_ngram_range,
)
from termweight._inference.text.tokenizer import TokenizerMode, get_tokenizer_mode
from termweight._utils.sparse import use_sparse_arrays
from termweight._utils.types import AnalyzerOptions


def check_options(params: Mapping[str, Any]) -> AnalyzerOptions:
    """Validate and return the `TEXT_OPTION_NAMES` in `params`, plus "normalize"."""
    options = {name: params[name] for name in TEXT_OPTION_NAMES}
    options["normalize"] = is_normalized_by_default(params)
    check_ngram_range(options["ngram_range"])
    options["ngram_range"] = tuple(options["ngram_range"])
    options["dtype"] = np.dtype(options["dtype"])
    options["stop_words"] = copy(options["stop_words"])
    if options["tokenizer"] or options["token_pattern"]:
        options = default_to_word_analyzer(options)
    _check_with_count_vectorizer(options)
    if options["normalize"] and not isinstance(options["stop_words"], str | None):
        options["stop_words"] = list(map(normalize_nfc, options["stop_words"]))
    return options


def _check_with_count_vectorizer(options: AnalyzerOptions) -> None:
    """Fit a `CountVectorizer` on no documents, to raise its errors for `options`."""
    count_vectorizer = build_count_vectorizer(default_to_word_analyzer(options))
    count_vectorizer.set_params(vocabulary=["term"])
    if count_vectorizer.analyzer == "word" and count_vectorizer.token_pattern is None:
        count_vectorizer.tokenizer = count_vectorizer.tokenizer or find_words
    with use_sparse_arrays():
        count_vectorizer.fit([])


def build_count_vectorizer(options: AnalyzerOptions) -> CountVectorizer:
    """Create a `CountVectorizer` from `options`, normalizing in ``strip_accents``."""
    vectorizer = CountVectorizer(**{name: options[name] for name in TEXT_OPTION_NAMES})
    if options["normalize"]:
        vectorizer.strip_accents = normalize_nfc
    return vectorizer


def get_analyzer_options(vectorizer: CountVectorizer) -> AnalyzerOptions:
    """Return the options of `vectorizer`. This inverts `build_count_vectorizer`."""
    options = {name: getattr(vectorizer, name) for name in TEXT_OPTION_NAMES}
    options["dtype"] = np.dtype(vectorizer.dtype)
    options["normalize"] = is_nfc_function(vectorizer.strip_accents)
    if options["normalize"]:
        options["strip_accents"] = None
    return options


def default_to_word_analyzer(options: AnalyzerOptions) -> AnalyzerOptions:
    """Return `options` with ``analyzer="auto"`` replaced by "word"."""
    return options | {"analyzer": "word"} if options["analyzer"] == "auto" else options


def create_equivalent_vectorizer(analyzer: Analyzer) -> CountVectorizer:
    """Return an unfitted `CountVectorizer` that extracts the same terms."""
    count_vectorizer = build_count_vectorizer(analyzer.options)
    count_vectorizer.dtype = analyzer.options["dtype"].type
    is_custom = count_vectorizer.token_pattern or count_vectorizer.tokenizer
    if count_vectorizer.analyzer == "word" and not is_custom:
        count_vectorizer.token_pattern = build_word_pattern()
    return count_vectorizer


def get_canonical_options(analyzer: Analyzer, *, is_learned: bool) -> AnalyzerOptions:
    """Return the options, with those reset that cannot affect a fixed vocabulary.

    A vocabulary that `is_learned`, and not user-supplied, contains no stop word, so
    stop words then affect only n-grams.
    """
    options = dict(sorted(analyzer.options.items()))
    options["binary"] = bool(options["binary"] or options["dtype"].kind == "b")
    options["lowercase"] = bool(options["lowercase"])
    options["ngram_range"] = tuple(map(int, options["ngram_range"]))
    options |= {"dtype": np.dtype(np.float64), "min_df": 1, "max_df": 1.0}

    is_word_analyzer = options["analyzer"] == "word"
    _, max_n = options["ngram_range"]
    options["stop_words"] = None
    if is_word_analyzer and (max_n > 1 or not is_learned):
        options["stop_words"] = sorted(analyzer.stop_words) or None

    mode = get_tokenizer_mode(options["token_pattern"])
    uses_token_pattern = is_word_analyzer and not options["tokenizer"]
    if not uses_token_pattern or mode is TokenizerMode.WITH_JOINERS:
        options["token_pattern"] = None
    return options


def compute_fingerprint(analyzer: Analyzer) -> str:
    """Serialize the options that determine the terms of a text.

    A callable is recorded as True, so the result is the same in every process.
    """
    values: list[object] = [sorted(analyzer.stop_words)]
    for name in TOKENIZATION_OPTION_NAMES + PREPROCESSING_OPTION_NAMES:
        value = analyzer.options[name]
        values.append(True if callable(value) else value)
    if analyzer.options["normalize"]:
        values.append("NFC")
    return repr(values)
