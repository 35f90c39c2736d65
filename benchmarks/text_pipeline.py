"""Compare `make_text_pipeline` with two scikit-learn pipelines that use all terms.

python benchmarks/text_pipeline.py [section ...]
"""

import time
from functools import partial
from statistics import fmean, geometric_mean
from typing import NamedTuple

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from termweight import make_text_pipeline

from common import (
    TEXT_CORPORA,
    filter_available,
    format_ratio,
    load_corpus,
    print_header,
    print_row,
    run_sections,
)

CORPORA = [*TEXT_CORPORA, "wisesight"]


class Measurement(NamedTuple):
    accuracy_percent: float
    fit_cpu_seconds: float


def make_word_baseline(estimator):
    return make_pipeline(TfidfVectorizer(sublinear_tf=True), estimator)


def make_union_baseline(estimator):
    union = make_union(
        TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)),
        TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(2, 5)),
    )
    return make_pipeline(union, estimator)


def measure_model(make_model, corpus_name):
    """Fit `make_model(estimator)` once on one thread, and score it on the test set."""
    X, y, train, test = load_corpus(corpus_name)
    model = make_model(LinearSVC(random_state=0))
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X[train].tolist(), y[train])
        seconds = time.process_time() - start
    return Measurement(100 * model.score(X[test].tolist(), y[test]), seconds)


def benchmark_pipeline():
    accuracy_columns = ["make_text_pipeline", "all words", "union"]
    time_columns = ["fit s", "all words fit s", "union fit s", "speedup over union"]
    columns = ["corpus", *accuracy_columns, *time_columns]
    print_header("Accuracy in percent, and CPU time of the fit", columns)
    accuracy_rows, speedups = [], []
    for name in filter_available(CORPORA):
        measurements = [
            measure_model(make_model, name)
            for make_model in (
                make_text_pipeline,
                make_word_baseline,
                make_union_baseline,
            )
        ]
        accuracies, durations = zip(*measurements, strict=True)
        accuracy_rows.append(accuracies)
        speedups.append(durations[-1] / durations[0])
        print_row(
            name,
            *(f"{accuracy:.1f}" for accuracy in accuracies),
            *(f"{seconds:.2f}" for seconds in durations),
            format_ratio(speedups[-1]),
        )
    print_row(
        "mean (geometric for the speedup)",
        *(f"{fmean(column):.2f}" for column in zip(*accuracy_rows, strict=True)),
        *[""] * 3,
        format_ratio(geometric_mean(speedups)),
    )


def benchmark_large_k():
    print_header("make_text_pipeline(k=50_000)", ["corpus", "accuracy", "fit s"])
    for name in filter_available(["20newsgroups", "movie_reviews", "nsmc"]):
        accuracy, seconds = measure_model(partial(make_text_pipeline, k=50_000), name)
        print_row(name, f"{accuracy:.1f}", f"{seconds:.2f}")


if __name__ == "__main__":
    run_sections({"pipeline": benchmark_pipeline, "large_k": benchmark_large_k})
