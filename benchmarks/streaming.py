"""Measure `TermWeightVectorizer` on a stream of raw text, and on Dask.

python benchmarks/streaming.py [section ...]
"""

import multiprocessing
import resource
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from termweight import TermWeightSelector, TermWeightVectorizer

from common import (
    filter_available,
    format_ratio,
    get_peak_rss_bytes,
    load_corpus,
    make_zipf_counts,
    measure_seconds,
    print_header,
    print_row,
    run_sections,
)

TERM_PARAMS = {
    "words": {},
    "word 1-2": {"ngram_range": (1, 2)},
    "char 2-4": {"analyzer": "char", "ngram_range": (2, 4)},
}


def load_shuffled_chunks(name, chunk_size):
    texts, y, _, _ = load_corpus(name)
    permutation = np.random.default_rng(0).permutation(len(y))
    chunk_rows = np.split(permutation, range(chunk_size, len(y), chunk_size))
    return [(texts[rows].tolist(), y[rows]) for rows in chunk_rows]


def fit_vectorizer(chunks, **params):
    """Call `partial_fit` on each of the `chunks`, then force the deferred selection."""
    vectorizer = TermWeightVectorizer(**params)
    for texts, y in chunks:
        vectorizer.partial_fit(texts, y)
    vectorizer.get_feature_names_out()
    return vectorizer


def fit_hashing_baseline(chunks, **params):
    vectorizer = HashingVectorizer(alternate_sign=False, norm=None, **params)
    selector = TermWeightSelector()
    for texts, y in chunks:
        selector.partial_fit(vectorizer.transform(texts), y)
    selector.get_support()


def benchmark_against_hashing():
    print_header(
        "Chunks of 3,000 documents",
        ["corpus", "terms", "hashing s", "termweight s", "faster", "in chunks of 100"],
    )
    speedups = []
    for name in filter_available(["20newsgroups", "nsmc"]):
        large_chunks = load_shuffled_chunks(name, chunk_size=3000)
        small_chunks = load_shuffled_chunks(name, chunk_size=100)
        for term_type, params in TERM_PARAMS.items():
            fit_baseline = partial(fit_hashing_baseline, **params)
            fit = partial(fit_vectorizer, **params)
            baseline_seconds = measure_seconds(fit_baseline, large_chunks)
            large_chunk_seconds = measure_seconds(fit, large_chunks)
            small_chunk_seconds = measure_seconds(fit, small_chunks)
            speedup = baseline_seconds / large_chunk_seconds
            speedups.append(speedup)
            print_row(
                name,
                term_type,
                f"{baseline_seconds:.2f}",
                f"{large_chunk_seconds:.2f}",
                format_ratio(speedup),
                f"{small_chunk_seconds:.2f}",
            )
    mean_speedup = format_ratio(geometric_mean(speedups))
    print_row("**geometric mean**", "", "", "", f"**{mean_speedup}**", "")


def benchmark_memory_per_term():
    columns = ["corpus", "terms", "distinct", "MB", "bytes for each"]
    print_header("Memory held in mid-stream", columns)
    for name in filter_available(["20newsgroups", "nsmc"]):
        for term_type, params in TERM_PARAMS.items():
            chunks = load_shuffled_chunks(name, chunk_size=3000)
            n_terms = len(fit_vectorizer(chunks, k="all", **params).vocabulary_)
            tracemalloc.start()
            vectorizer = fit_vectorizer(chunks, **params)
            n_bytes, _ = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            del vectorizer
            print_row(
                name,
                term_type,
                f"{n_terms:,}",
                f"{n_bytes / 1e6:,.0f}",
                n_bytes // n_terms,
            )


def generate_text_chunks(n_bytes, n_words=10**6, n_classes=5):
    """Yield `n_bytes` of text with Zipf word frequencies, as (texts, y) chunks."""
    chunk_size = 5000
    words_per_document = 50
    word_length = 9  # Includes the trailing space.
    document_length = words_per_document * word_length
    rng = np.random.default_rng(0)
    words = rng.integers(ord("a"), ord("z") + 1, (n_words, word_length), dtype=np.uint8)
    words[:, -1] = ord(" ")
    for seed in range(n_bytes // (chunk_size * document_length) + 1):
        X, y = make_zipf_counts(
            chunk_size, n_words, n_classes, length=words_per_document, seed=seed
        )
        text = words[X.indices.repeat(X.data)].tobytes().decode()
        starts = range(0, len(text), document_length)
        yield [text[start : start + document_length] for start in starts], y


def fit_under_memory_limit(n_bytes, limit_bytes):
    """Fit on `n_bytes` of text, and return the document count, time and peak RSS."""
    resource.setrlimit(resource.RLIMIT_DATA, (limit_bytes, limit_bytes))
    start = time.perf_counter()
    vectorizer = fit_vectorizer(generate_text_chunks(n_bytes))
    peak_bytes = get_peak_rss_bytes()
    return vectorizer.counts_.n, time.perf_counter() - start, peak_bytes


def benchmark_memory_limit():
    columns = ["documents", "s", "peak MB"]
    print_header("3 GB with a million words, under a cap of 1 GB", columns)
    fit = partial(fit_under_memory_limit, n_bytes=3 * 10**9, limit_bytes=10**9)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        n_documents, seconds, peak_bytes = pool.apply(fit)
    print_row(f"{n_documents:,}", f"{seconds:.0f}", f"{peak_bytes / 1e6:,.0f}")


def write_parquet_files(output_directory, n_bytes, chunks_per_file=14):
    import pandas as pd

    chunks = list(generate_text_chunks(n_bytes, n_words=10**5))
    for i in range(0, len(chunks), chunks_per_file):
        dataframe = pd.concat(
            pd.DataFrame({"text": texts, "y": y})
            for texts, y in chunks[i : i + chunks_per_file]
        )
        dataframe.to_parquet(Path(output_directory, f"{i}.parquet"), index=False)


def benchmark_dask_workers():
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    columns = ["workers", "s", "faster"]
    print_header("Dask: 1 GB of generated text in parquet files", columns)
    with tempfile.TemporaryDirectory() as directory:
        write_parquet_files(directory, n_bytes=10**9)
        dataframe = dd.read_parquet(directory)
        params = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
        seconds = {}
        for n_workers in 1, 2:
            with (
                LocalCluster(n_workers=n_workers, **params) as cluster,
                Client(cluster),
            ):
                fit = partial(TermWeightVectorizer().fit, dataframe.text, dataframe.y)
                seconds[n_workers] = min(measure_seconds(fit) for _ in range(2))
            speedup = seconds[1] / seconds[n_workers]
            print_row(n_workers, f"{seconds[n_workers]:.1f}", f"{speedup:.2f}x")


SECTIONS = {
    "bounded": benchmark_memory_limit,
    "against_hashing": benchmark_against_hashing,
    "term_memory": benchmark_memory_per_term,
    "workers": benchmark_dask_workers,
}

if __name__ == "__main__":
    run_sections(SECTIONS)
