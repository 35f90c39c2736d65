"""Load labeled text for the examples, the benchmarks and the tests."""

import argparse
import gzip
import importlib
import inspect
import json
import re
from collections import Counter
from pathlib import Path

SUBPACKAGES = [
    "fft",
    "integrate",
    "interpolate",
    "linalg",
    "ndimage",
    "optimize",
    "signal",
    "sparse",
    "spatial.distance",
    "special",
    "stats",
]
LABEL_PATTERN = re.compile("|".join(["scipy", "spatial", *SUBPACKAGES]), re.IGNORECASE)
HEADING_PATTERN = re.compile(r"\w[\w ]*\n\s*-{3,}")
EXAMPLES_HEADING_PATTERN = re.compile(r"Examples\n\s*-{3,}")
CODE_PATTERN = re.compile(r":\w+:|`[^`]*`+|\w*_\w*|^\w*\([^)]*\)|\\\w+", re.MULTILINE)
#: A paragraph that occurs more often than this is boilerplate.
MAX_PARAGRAPH_COUNT = 3
CORPUS_HELP = 'A corpus: gzipped JSON lines of "text", "label" and maybe "split".'


def load_docstrings():
    """Return the docstrings of scipy's functions, labeled by subpackage.

    This needs no download. The Examples sections and the subpackage names are removed,
    since they would leak the label.
    """
    texts = []
    labels = []
    for subpackage in SUBPACKAGES:
        module = importlib.import_module(f"scipy.{subpackage}")
        for name in sorted(module.__all__):
            function = vars(module).get(name)
            if not callable(function) or inspect.isclass(function):
                continue
            docstring = inspect.getdoc(function) or ""
            text = EXAMPLES_HEADING_PATTERN.split(docstring)[0]
            if text.strip():
                texts.append(LABEL_PATTERN.sub(" ", text))
                labels.append(subpackage)
    return texts, labels


def extract_summary_paragraphs(docstring):
    """Return the paragraphs before the first heading of `docstring`, without code."""
    prose = CODE_PATTERN.sub(" ", docstring)
    summary = HEADING_PATTERN.split(prose)[0]
    return re.split(r"\n\s*\n", summary)


def load_descriptions():
    """Return the summaries of `load_docstrings`, without code or boilerplate."""
    docstrings, labels = load_docstrings()
    summaries = [extract_summary_paragraphs(docstring) for docstring in docstrings]
    counts = Counter(paragraph for summary in summaries for paragraph in summary)
    descriptions = [
        " ".join(text for text in summary if counts[text] <= MAX_PARAGRAPH_COUNT)
        for summary in summaries
    ]
    return descriptions, labels


def read_records(path):
    """Read the gzipped JSON lines at `path`, as one dict for each document."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def read_records_from_argv(description, source):
    """Read the corpus named on the command line.

    If there is no such file, exit with a message that includes the data's `source`.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", nargs="?", type=Path, help=CORPUS_HELP)
    path = parser.parse_args().corpus
    if path is None or not path.is_file():
        parser.error(f"give the path of the corpus. {CORPUS_HELP} {source}")
    return read_records(path)
