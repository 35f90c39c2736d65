"""Compare `TermWeightVectorizer` with scikit-learn's pipeline, on raw text.

python benchmarks/text.py [section ...]
"""

import pickle
import warnings
from functools import partial
from statistics import geometric_mean
from string import ascii_lowercase

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.metrics import f1_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from termweight import TermWeightSelector, TermWeightVectorizer

from common import (
    TEXT_CORPORA,
    filter_available,
    format_ratio,
    load_corpus,
    make_svm,
    measure_peak_bytes,
    measure_seconds,
    print_header,
    print_row,
    run_sections,
)

TERM_PARAMS = {
    "words": {},
    "word 1-2": {"ngram_range": (1, 2)},
    "word 1-3": {"ngram_range": (1, 3)},
    "char 2-4": {"analyzer": "char", "ngram_range": (2, 4)},
    "char_wb 3-5": {"analyzer": "char_wb", "ngram_range": (3, 5)},
}
CORPORA = ["20newsgroups", "movie_reviews", "banking77", "sms_spam", "nsmc", "fudan5"]


def make_baseline(**params):
    return make_pipeline(CountVectorizer(**params), SelectKBest(chi2, k=1000))


def load_texts(name):
    corpus = load_corpus(name)
    return corpus.X.tolist(), corpus.y


def iter_cases():
    """Yield the corpus name, term type and vectorizer parameters of each table row."""
    for name in filter_available(CORPORA):
        for term_type, params in TERM_PARAMS.items():
            yield name, term_type, params


def time_fit_transform(model, texts, y, **timer_params):
    return measure_seconds(partial(model.fit_transform, y=y), texts, **timer_params)


def measure_fit_megabytes(model, texts, y):
    return measure_peak_bytes(partial(model.fit, y=y), texts) / 1e6


def benchmark_speed():
    time_columns = ["scikit-learn s", "coverage s"]
    speedup_columns = ["coverage", "round robin", "transform", "one text"]
    columns = ["corpus", "terms", *time_columns, *speedup_columns]
    print_header("From raw text: times faster", columns)
    rows_by_term_type = {term_type: [] for term_type in [*TERM_PARAMS, "all"]}
    for name, term_type, params in iter_cases():
        texts, y = load_texts(name)
        coverage = TermWeightVectorizer(**params)
        round_robin = TermWeightVectorizer(strategy="round_robin", **params)
        baseline_seconds = time_fit_transform(make_baseline(**params), texts, y)
        coverage_seconds = time_fit_transform(coverage, texts, y)
        round_robin_seconds = time_fit_transform(round_robin, texts, y)
        speedups = [
            baseline_seconds / coverage_seconds,
            baseline_seconds / round_robin_seconds,
        ]
        count_vectorizer = CountVectorizer(vocabulary=coverage.vocabulary_, **params)
        for batch in texts, [texts[0][:100]]:
            speedups.append(
                measure_seconds(count_vectorizer.transform, batch)
                / measure_seconds(coverage.transform, batch)
            )
        rows_by_term_type[term_type].append(speedups)
        rows_by_term_type["all"].append(speedups)
        print_row(
            name,
            term_type,
            f"{baseline_seconds:.2f}",
            f"{coverage_seconds:.3f}",
            *map(format_ratio, speedups),
        )
    for term_type, rows in rows_by_term_type.items():
        cells = [format_ratio(geometric_mean(column)) for column in np.transpose(rows)]
        print_row("**geometric mean**", term_type, "", "", *cells)


def benchmark_memory():
    columns = ["corpus", "terms", "scikit-learn", "termweight", "less"]
    print_header("Peak memory of fit, in MB", columns)
    for name, term_type, params in iter_cases():
        texts, y = load_texts(name)
        n_characters = sum(map(len, texts))
        if n_characters > 10**7 and term_type not in ("words", "word 1-2"):
            continue  # Tracing scikit-learn's allocations would take many minutes.
        baseline = make_baseline(**params)
        vectorizer = TermWeightVectorizer(**params)
        baseline_megabytes = measure_fit_megabytes(baseline, texts, y)
        megabytes = measure_fit_megabytes(vectorizer, texts, y)
        print_row(
            name,
            term_type,
            f"{baseline_megabytes:,.1f}",
            f"{megabytes:,.1f}",
            format_ratio(baseline_megabytes / megabytes),
        )


def benchmark_pickle_size():
    columns = ["corpus", "scikit-learn", "termweight"]
    print_header("Pickled size with bigrams, in kB", columns)
    for name in filter_available(["20newsgroups", "banking77"]):
        texts, y = load_texts(name)
        cells = []
        for make_model in make_baseline, TermWeightVectorizer:
            model = make_model(ngram_range=(1, 2)).fit(texts, y)
            cells.append(f"{len(pickle.dumps(model)) / 1e3:,.0f}")
        print_row(name, *cells)


def benchmark_threads():
    title = "fit_transform with n_jobs=2: times faster than with 1"
    print_header(title, ["corpus", *TERM_PARAMS])
    for name in filter_available(["20newsgroups", "nsmc"]):
        texts, y = load_texts(name)
        cells = []
        for params in TERM_PARAMS.values():
            seconds = {}
            for n_jobs in 1, 2:
                vectorizer = TermWeightVectorizer(n_jobs=n_jobs, **params)
                seconds[n_jobs] = time_fit_transform(
                    vectorizer, texts, y, min_total_seconds=2
                )
            cells.append(f"{seconds[1] / seconds[2]:.2f}x")
        print_row(name, *cells)


def replicate_corpus(texts, y, n_copies):
    """Concatenate `n_copies`, each with a rotated alphabet to make its words new."""
    replicated_texts = []
    for shift in range(n_copies):
        rotated_alphabet = ascii_lowercase[shift:] + ascii_lowercase[:shift]
        translation = str.maketrans(ascii_lowercase, rotated_alphabet)
        replicated_texts.extend(text.translate(translation) for text in texts)
    return replicated_texts, np.tile(y, n_copies)


def benchmark_growth():
    columns = ["terms", "s", "10x: s", "peak MB", "10x: peak MB"]
    print_header("Ten times 20newsgroups", columns)
    texts, y = load_texts("20newsgroups")
    datasets = [(texts, y), replicate_corpus(texts, y, n_copies=10)]
    for term_type in "words", "word 1-2", "char 2-4":
        vectorizer = TermWeightVectorizer(**TERM_PARAMS[term_type])
        cells = []
        for texts, y in datasets:
            seconds = measure_seconds(partial(vectorizer.fit, y=y), texts)
            cells.append(f"{seconds:.2f}")
        for texts, y in datasets:
            cells.append(f"{measure_fit_megabytes(vectorizer, texts, y):,.0f}")
        print_row(term_type, *cells)


def benchmark_unsegmented_text():
    title = "Macro-F1 on text without spaces: naive Bayes / SVM"
    print_header(title, ["corpus", "words", "auto"])
    for name in filter_available(["wisesight", "fudan5"]):
        texts, y, train, test = load_corpus(name)
        if name == "fudan5":
            texts = np.array([text.replace(" ", "") for text in texts], dtype=object)
        cells = []
        for analyzer in "word", "auto":
            vectorizer = TermWeightVectorizer(analyzer=analyzer)
            X_train = vectorizer.fit_transform(texts[train], y[train])
            X_test = vectorizer.transform(texts[test])
            scores = []
            for model in MultinomialNB(), make_svm():
                y_pred = model.fit(X_train, y[train]).predict(X_test)
                scores.append(100 * f1_score(y[test], y_pred, average="macro"))
            cells.append(" / ".join(f"{score:.1f}" for score in scores))
        print_row(name, *cells)


def matches_pipeline(corpus, params):
    """Return whether the vectorizer's terms and matrices equal the pipeline's."""
    texts, y, train, test = corpus
    count_vectorizer = CountVectorizer(**params)
    pipeline = make_pipeline(count_vectorizer, TermWeightSelector(strategy="coverage"))
    vectorizer = TermWeightVectorizer(
        token_pattern=count_vectorizer.token_pattern, **params
    )
    X_actual = vectorizer.fit_transform(texts[train], y[train])
    X_expected = pipeline.fit_transform(texts[train], y[train])
    train_mismatch = X_actual != X_expected
    test_mismatch = vectorizer.transform(texts[test]) != pipeline.transform(texts[test])
    same_terms = vectorizer.get_feature_names_out() == pipeline.get_feature_names_out()
    return same_terms.all() and train_mismatch.nnz == 0 and test_mismatch.nnz == 0


def check_agreement():
    title = "The same terms and matrices as the pipeline"
    print_header(title, ["corpus", *TERM_PARAMS])
    for name in filter_available(TEXT_CORPORA):
        corpus = load_corpus(name)
        cells = [matches_pipeline(corpus, params) for params in TERM_PARAMS.values()]
        print_row(name, *cells)


SECTIONS = {
    "speed": benchmark_speed,
    "memory": benchmark_memory,
    "saved_size": benchmark_pickle_size,
    "threads": benchmark_threads,
    "growth": benchmark_growth,
    "without_spaces": benchmark_unsegmented_text,
    "agreement": check_agreement,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # scikit-learn warns about constant columns.
    run_sections(SECTIONS)
