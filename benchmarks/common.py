"""Corpus loading, measurement and table output, shared by the benchmarks."""

import os
import runpy
import sys
import time
import tracemalloc
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import fetch_20newsgroups
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

PROJECT_ROOT = Path(__file__).resolve().parent.parent
CORPORA_DIRECTORY = os.environ.get("TERMWEIGHT_CORPORA")
_example_loaders = runpy.run_path(str(PROJECT_ROOT / "examples" / "corpora.py"))

#: Corpora that are distributed as count matrices, without their text.
MATRIX_CORPORA = ["wap", "re0", "oh0", "tr41"]
MULTICLASS_TEXT_CORPORA = ["20newsgroups", "banking77", "reuters", "trec50", "fudan5"]
MULTICLASS_CORPORA = [*MULTICLASS_TEXT_CORPORA, *MATRIX_CORPORA]
BINARY_CORPORA = ["movie_reviews", "subjectivity", "sentence_polarity", "sms_spam"]
RATING_CORPORA = ["sst5", "alexa"]
TEXT_CORPORA = [*MULTICLASS_TEXT_CORPORA, *BINARY_CORPORA, *RATING_CORPORA, "nsmc"]
SHORT_TEXT_CORPORA = [
    "trec50",
    "banking77",
    "subjectivity",
    "sentence_polarity",
    "sms_spam",
    *RATING_CORPORA,
]


class Corpus(NamedTuple):
    """Texts or a count matrix, their labels, and the row indices of each split."""

    X: np.ndarray | sparse.csr_matrix
    y: np.ndarray
    train: np.ndarray
    test: np.ndarray


class TrainTestSplit(NamedTuple):
    X_train: sparse.csr_matrix
    y_train: np.ndarray
    X_test: sparse.csr_matrix
    y_test: np.ndarray


def filter_available(names):
    """Return the `names` that are in CORPORA_DIRECTORY.

    If that is not set, only 20newsgroups is available: scikit-learn downloads it.
    """
    if not CORPORA_DIRECTORY:
        return tuple(name for name in names if name == "20newsgroups")
    paths = Path(CORPORA_DIRECTORY).rglob("*.*z")
    available_names = {path.name.partition(".")[0] for path in paths}
    return tuple(name for name in names if name in available_names)


def _get_corpora_directory(name):
    """Return CORPORA_DIRECTORY, or raise an error that names the corpus `name`."""
    if not CORPORA_DIRECTORY:
        raise FileNotFoundError(
            f"The corpus {name!r} requires TERMWEIGHT_CORPORA, which is not set. Set "
            "it to a directory that benchmarks/fetch_corpora.py has written."
        )
    return Path(CORPORA_DIRECTORY)


def load_records(name):
    """Load the text corpus `name` as one dict for each document.

    If CORPORA_DIRECTORY is not set, download 20newsgroups, and raise FileNotFoundError
    for any other corpus.
    """
    if name == "docstrings":
        texts, labels = _example_loaders["load_docstrings"]()
        return [
            {"text": text, "label": label}
            for text, label in zip(texts, labels, strict=True)
        ]
    if CORPORA_DIRECTORY or name != "20newsgroups":
        path = _get_corpora_directory(name) / f"{name}.jsonl.gz"
        return _example_loaders["read_records"](path)
    records = []
    for split in "train", "test":
        dataset = fetch_20newsgroups(subset=split)
        for text, target in zip(dataset.data, dataset.target, strict=True):
            label = dataset.target_names[target]
            records.append({"text": text, "label": label, "split": split})
    return records


@cache
def load_corpus(name):
    """Load the corpus `name`, with its standard split or else a stratified one."""
    if name in MATRIX_CORPORA:
        directory = _get_corpora_directory(name) / "matrices"
        X = sparse.load_npz(directory / f"{name}.npz")
        labels = (directory / f"{name}.labels.txt").read_text().splitlines()
        records = [{"label": label} for label in labels]
    else:
        records = load_records(name)
        if name == "reuters":
            records = _select_single_label_records(records)
        X = np.array([record["text"] for record in records], dtype=object)
    y = np.array([record["label"] for record in records])
    if "split" in records[0]:
        splits = np.array([record["split"] for record in records])
        train = np.flatnonzero(splits == "train")
        test = np.flatnonzero(splits == "test")
    else:
        train, test = train_test_split(
            np.arange(len(y)), test_size=0.3, stratify=y, random_state=0
        )
    return Corpus(X, y, train, test)


def _select_single_label_records(records):
    """Select the `records` that have one label, which occurs in both splits."""
    records = [
        {**record, "label": record["labels"][0]}
        for record in records
        if len(record["labels"]) == 1
    ]
    train_labels = {record["label"] for record in records if record["split"] == "train"}
    test_labels = {record["label"] for record in records if record["split"] == "test"}
    shared_labels = train_labels & test_labels
    return [record for record in records if record["label"] in shared_labels]


def vectorize_corpus(name, **vectorizer_params):
    """Return `CountVectorizer.fit_transform` of all documents of `name`, and y."""
    corpus = load_corpus(name)
    return CountVectorizer(**vectorizer_params).fit_transform(corpus.X), corpus.y


def load_train_test_split(name, n_per_class=None, seed=0, **vectorizer_params):
    """Vectorize and split the corpus `name` under the protocol of quality.py.

    If `n_per_class` is set, sample that many training documents from each class.
    """
    X, y, train, test = load_corpus(name)
    if n_per_class:
        shuffled = np.random.default_rng(seed).permutation(train)
        train = np.concatenate(
            [shuffled[y[shuffled] == label][:n_per_class] for label in np.unique(y)]
        )
    if name in MATRIX_CORPORA:
        return TrainTestSplit(X[train], y[train], X[test], y[test])
    ngram_range = (1, 2) if name in SHORT_TEXT_CORPORA else (1, 1)
    vectorizer = CountVectorizer(**{"ngram_range": ngram_range, **vectorizer_params})
    X_train = vectorizer.fit_transform(X[train])
    return TrainTestSplit(X_train, y[train], vectorizer.transform(X[test]), y[test])


def make_zipf_counts(n_documents, n_terms, n_classes, length=50, seed=0):
    """Generate a count matrix with Zipf term frequencies, and its labels.

    Each document has `length` tokens, a fifth of which are specific to its class.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_documents)
    ranks = np.exp(rng.random((n_documents, length), np.float32) * np.log(n_terms))
    ranks = ranks.astype(np.int64)
    ranks[:, : length // 5] += 7919 * (y[:, None] + 1)
    # An odd multiplier scatters the ranks over the columns, as hashing does.
    indices = (ranks * 2654435761 % n_terms).astype(np.int32).ravel()
    indptr = np.arange(0, len(indices) + 1, length)
    data = np.ones(len(indices), np.int64)
    X = sparse.csr_matrix((data, indices, indptr), shape=(n_documents, n_terms))
    X.sum_duplicates()
    return X, y


def make_svm(weighting=None):
    """Build a pipeline of `weighting` (default: sublinear tf-idf) and a linear SVM."""
    if weighting is None:
        weighting = TfidfTransformer(sublinear_tf=True)
    return make_pipeline(weighting, LinearSVC(random_state=0))


def measure_seconds(function, X=None, *, min_total_seconds=0.5, max_runs=200):
    """Return the minimum time of `function(X)`, or of `function()` if X is None.

    Use one BLAS thread, and run at least 3 times and for `min_total_seconds`, but only
    once if that takes over 5 seconds. Each run gets a new copy of X: scikit-learn sorts
    a matrix in place on first use, so a second call on the same matrix would time an
    input that users do not have.
    """
    durations = []
    with threadpool_limits(1):
        while len(durations) < max_runs:
            args = () if X is None else (X.copy(),)
            start = time.perf_counter()
            function(*args)
            durations.append(time.perf_counter() - start)
            if durations[0] > 5:
                break
            if len(durations) >= 3 and sum(durations) >= min_total_seconds:
                break
    return min(durations)


def measure_peak_bytes(function, X):
    """Return the peak memory that `function(X)` allocates, excluding X."""
    X_copy = X.copy()
    tracemalloc.start()
    function(X_copy)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def get_peak_rss_bytes():
    """Return the peak resident set size of this process."""
    import resource  # Unix only, and the tests import this module on every platform.

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit


def format_ratio(ratio):
    return f"{ratio:.1f}x" if ratio < 100 else f"{ratio:,.0f}x"


def print_header(title, columns):
    """Start a Markdown table. Its rows are printed as they are measured."""
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def run_sections(sections):
    """Run the sections named on the command line, or all of them.

    `sections` maps each command-line name to its function.
    """
    requested_names = sys.argv[1:]
    for name in requested_names:
        if name not in sections:
            sys.exit(f"Unknown section {name}. Choose from {', '.join(sections)}.")
    for name in requested_names or sections:
        sections[name]()
