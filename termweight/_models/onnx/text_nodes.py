"""Add the nodes that count a vocabulary in texts, one text at a time.

skl2onnx's converter is approximate: it tokenizes by another rule, and guesses where an
n-gram splits into tokens.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.vocabulary import get_vocabulary_terms
from termweight._models.onnx.character_nodes import add_character_counts
from termweight._models.onnx.graph import GraphBuilder, RowLoop
from termweight._models.onnx.word_nodes import add_word_counts
from termweight._text.options import get_analyzer_options


def get_vectorizer_analyzer(vectorizer: object) -> Analyzer:
    """Return the analyzer of `vectorizer`, or raise if ONNX cannot reproduce it."""
    if type(vectorizer) not in (CountVectorizer, TfidfVectorizer):
        raise ValueError("ONNX cannot express the term extraction of this class")
    analyzer = Analyzer(get_analyzer_options(vectorizer))
    check_analyzer_options(analyzer)
    return analyzer


def check_analyzer_options(analyzer: Analyzer) -> None:
    """Raise ValueError for an option of `analyzer` that has no ONNX equivalent.

    Normalization has none either, but the caller can apply it to the texts.
    """
    options = analyzer.options
    is_supported = {
        "analyzer": not callable(options["analyzer"]),
        "tokenizer": options["tokenizer"] is None or options["analyzer"] != "word",
        "preprocessor": options["preprocessor"] is None,
        "strip_accents": not options["strip_accents"],
        "input": options["input"] == "content",
    }
    for name, supported in is_supported.items():
        if not supported:
            raise ValueError(f"ONNX cannot express {name}={options[name]!r}")


def has_binary_counts(analyzer: Analyzer) -> bool:
    """Return whether `analyzer` counts each term at most once in a document."""
    return bool(analyzer.options["binary"]) or analyzer.options["dtype"].kind == "b"


def add_document_counts(
    loop: RowLoop, texts: str, analyzer: Analyzer, terms: Sequence[str]
) -> str:
    """Add to `loop` the float32 vector of the counts of `terms` in a row of `texts`."""
    text = loop.add_current_row(loop.parent.add_node("Reshape", texts, [-1, 1]))
    is_words = analyzer.options["analyzer"] == "word"
    add_counts = add_word_counts if is_words else add_character_counts
    counts = add_counts(loop.body, text, analyzer, terms)
    return loop.body.add_node("Sign", counts) if has_binary_counts(analyzer) else counts


def add_term_counts(
    graph: GraphBuilder, texts: str, vectorizer: CountVectorizer
) -> str:
    """Add the dense document-term matrix of `vectorizer` for the tensor `texts`."""
    terms = get_vocabulary_terms(vectorizer.vocabulary_).tolist()
    loop = RowLoop(graph)
    counts = add_document_counts(
        loop, texts, get_vectorizer_analyzer(vectorizer), terms
    )
    matrix = loop.stack_rows(counts, np.float32, [len(terms)])
    loop.add_to_parent(n_rows=graph.add_node("Size", texts))
    return matrix
