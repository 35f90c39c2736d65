"""Measure scaling with threads, chunks and input size, on generated Zipf counts.

python benchmarks/scale.py [section ...]
"""

import multiprocessing
import time
from functools import partial

from sklearn.feature_extraction.text import HashingVectorizer

from termweight import TermWeightSelector

from common import (
    filter_available,
    get_peak_rss_bytes,
    load_corpus,
    make_zipf_counts,
    measure_peak_bytes,
    measure_seconds,
    print_header,
    print_row,
    run_sections,
    vectorize_corpus,
)


def benchmark_threads():
    columns = ["input", "stored values", "one thread ms", "two ms", "faster"]
    print_header("Two threads", columns)
    inputs = {
        f"Zipf, {n:,} documents": make_zipf_counts(n, n_terms=10**5, n_classes=2)
        for n in (1000, 330_000)
    }
    if filter_available(["nsmc"]):
        inputs["nsmc, character 1-3-grams"] = vectorize_corpus(
            "nsmc", analyzer="char", ngram_range=(1, 3)
        )
    for name, (X, y) in inputs.items():
        seconds = {}
        for n_jobs in 1, 2:
            fit = partial(TermWeightSelector(n_jobs=n_jobs).fit, y=y)
            seconds[n_jobs] = measure_seconds(fit, X, min_total_seconds=3)
        print_row(
            name,
            f"{X.nnz:,}",
            f"{1000 * seconds[1]:.1f}",
            f"{1000 * seconds[2]:.1f}",
            f"{seconds[1] / seconds[2]:.2f}x",
        )


def benchmark_chunks():
    columns = ["input", "10 chunks ms", "1,000 chunks ms", "ratio"]
    print_header("partial_fit, then get_support", columns)
    inputs = {
        f"Zipf, {n:,} documents": make_zipf_counts(n, n_terms=2**20, n_classes=20)
        for n in (200_000, 20_000)
    }
    for name in filter_available(["20newsgroups", "nsmc"]):
        corpus = load_corpus(name)
        X = HashingVectorizer(alternate_sign=False).transform(corpus.X)
        inputs[f"{name}, hashed"] = (X, corpus.y)
    for name, (X, y) in inputs.items():
        seconds = {}
        for n_chunks in 10, 1000:
            fit = partial(fit_chunks, split_into_chunks(X, y, n_chunks))
            seconds[n_chunks] = measure_seconds(fit, min_total_seconds=2)
        print_row(
            name,
            f"{1000 * seconds[10]:.0f}",
            f"{1000 * seconds[1000]:.0f}",
            f"{seconds[1000] / seconds[10]:.1f}",
        )


def split_into_chunks(X, y, n_chunks):
    chunks = []
    for i in range(n_chunks):
        rows = slice(i * len(y) // n_chunks, (i + 1) * len(y) // n_chunks)
        chunks.append((X[rows], y[rows]))
    return chunks


def fit_chunks(chunks, metric="information_gain"):
    """Call `partial_fit` on each of the `chunks`, then force the deferred selection."""
    selector = TermWeightSelector(metric)
    for X, y in chunks:
        selector.partial_fit(X, y)
    selector.get_support()
    return selector


def benchmark_growth():
    columns = ["documents", "terms", "classes", "pairs", "ms", "peak MB"]
    print_header("Growth of fit", columns)
    base_size = {"n_documents": 100_000, "n_terms": 100_000, "n_classes": 20}
    larger_sizes = [base_size | {name: 10 * n} for name, n in base_size.items()]
    for size in [base_size, *larger_sizes]:
        X, y = make_zipf_counts(**size)
        selector = TermWeightSelector()
        fit = partial(selector.fit, y=y)
        seconds = measure_seconds(fit, X)
        peak_bytes = measure_peak_bytes(fit, X)
        n_pairs = selector.counts_.tp.nnz
        values = [*size.values(), n_pairs, 1000 * seconds, peak_bytes / 1e6]
        print_row(*(f"{value:,.0f}" for value in values))


def benchmark_large_input():
    columns = ["task", "pairs", "seconds", "peak GiB of the process"]
    print_header("Large input, 2^20 terms", columns)
    tasks = {
        "1 million documents, 20 classes, streamed": partial(time_stream, 10**6),
        "10 million documents, 20 classes, streamed": partial(time_stream, 10**7),
        "the same with ichi": partial(time_stream, 10**7, metric="ichi"),
        "1 million documents, 5,000 classes, one fit": time_fit_with_many_classes,
    }
    for name, task in tasks.items():
        # A new process for each task, since the peak RSS cannot be reset.
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            n_pairs, seconds, peak_bytes = pool.apply(measure_task, (task,))
        print_row(name, f"{n_pairs:,}", f"{seconds:.1f}", f"{peak_bytes / 2**30:.2f}")


def measure_task(task):
    """Run `task`, and return its number of (class, term) pairs, time and peak RSS."""
    selector, seconds = task()
    peak_bytes = get_peak_rss_bytes()
    return selector.counts_.tp.nnz, seconds, peak_bytes


def time_stream(n_documents, metric="information_gain"):
    """Return a selector fitted on chunks, and the time excluding data generation."""
    chunk_size = 20_000
    generation_durations = []

    def generate_chunks():
        for seed in range(n_documents // chunk_size):
            start = time.perf_counter()
            chunk = make_zipf_counts(chunk_size, n_terms=2**20, n_classes=20, seed=seed)
            generation_durations.append(time.perf_counter() - start)
            yield chunk

    start = time.perf_counter()
    selector = fit_chunks(generate_chunks(), metric)
    return selector, time.perf_counter() - start - sum(generation_durations)


def time_fit_with_many_classes():
    X, y = make_zipf_counts(10**6, n_terms=2**20, n_classes=5000)
    start = time.perf_counter()
    selector = TermWeightSelector(k=10_000).fit(X, y)
    return selector, time.perf_counter() - start


SECTIONS = {
    "large": benchmark_large_input,
    "threads": benchmark_threads,
    "chunks": benchmark_chunks,
    "growth": benchmark_growth,
}

if __name__ == "__main__":
    run_sections(SECTIONS)
