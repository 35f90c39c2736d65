"""Time termweight against scikit-learn. Every figure is a ratio from the same run.

python benchmarks/speed.py [section ...]
"""

import pickle
import warnings
from functools import cache, partial
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
)
from sklearn.feature_selection import (
    SelectFromModel,
    SelectKBest,
    chi2,
    f_classif,
    mutual_info_classif,
)
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

import termweight as tw
from termweight import TermWeightSelector

from common import (
    TEXT_CORPORA,
    filter_available,
    format_ratio,
    load_corpus,
    load_records,
    load_train_test_split,
    make_svm,
    make_zipf_counts,
    measure_peak_bytes,
    measure_seconds,
    print_header,
    print_row,
    run_sections,
    vectorize_corpus,
)

STRATEGIES = ["round_robin", "top_k", "max", "weighted", "coverage"]


@cache
def load_counts(name, max_n=1):
    return vectorize_corpus(name, ngram_range=(1, max_n))


def bind_fit(selector, y, **fit_params):
    """Return a function of X that fits `selector` and forces any deferred work."""

    def fit_selector(X):
        selector.fit(X, y, **fit_params).get_support()
        return getattr(selector, "scores_", None)

    return fit_selector


def time_select_k_best(X, y, k=1000, score_funcs=(chi2, f_classif)):
    """Return the fit time of `SelectKBest` with the fastest of the `score_funcs`."""
    return min(
        measure_seconds(bind_fit(SelectKBest(score_func, k=k), y), X)
        for score_func in score_funcs
    )


def fit_matching_selectors(X, y, k=1000):
    """Fit `SelectKBest` and `TermWeightSelector`, forced to select the same columns.

    Frequent terms take longer to copy, so `transform` is only comparable that way.
    """
    baseline = SelectKBest(chi2, k=k).fit(X.copy(), y)
    selector = TermWeightSelector(k=k).fit(X, y)
    baseline.scores_ = np.where(selector.get_support(), 1e9, baseline.scores_)
    return baseline, selector


def measure_transform_speedup(X, baseline, selector):
    baseline_seconds = measure_seconds(baseline.transform, X)
    return baseline_seconds / measure_seconds(selector.transform, X)


def measure_transformer_speedup(X, y, **fit_params):
    fit_transform = partial(tw.TermWeightTransformer().fit_transform, y=y, **fit_params)
    baseline_seconds = measure_seconds(TfidfTransformer().fit_transform, X)
    return baseline_seconds / measure_seconds(fit_transform, X)


def format_milliseconds(seconds):
    return f"{1000 * seconds:,.3g}" if seconds < 0.1 else f"{1000 * seconds:,.0f}"


def benchmark_defaults():
    input_columns = ["corpus", "n-grams", "classes", "terms"]
    time_columns = ["scikit-learn ms", "termweight ms"]
    columns = [*input_columns, *time_columns, "fit", "transform", "transformer"]
    print_header("Default settings: times faster", columns)
    rows = []
    for name in filter_available(TEXT_CORPORA):
        for max_n in 1, 2:
            X, y = load_counts(name, max_n)
            baseline_seconds = time_select_k_best(X, y)
            seconds = measure_seconds(bind_fit(TermWeightSelector(), y), X)
            baseline, selector = fit_matching_selectors(X, y)
            speedups = [
                baseline_seconds / seconds,
                measure_transform_speedup(X, baseline, selector),
                measure_transformer_speedup(X, y),
            ]
            rows.append(speedups)
            print_row(
                name,
                max_n,
                len(set(y)),
                f"{X.shape[1]:,}",
                format_milliseconds(baseline_seconds),
                format_milliseconds(seconds),
                *map(format_ratio, speedups),
            )
    means = [geometric_mean(column) for column in np.transpose(rows)]
    cells = [f"**{format_ratio(mean)}**" for mean in means]
    print_row("**geometric mean**", "", "", "", "", "", *cells)


@tw.metric
def lift(t, *, prior=1.0):
    return t.tp / (t.fp + prior)


def benchmark_metrics():
    names = filter_available(["20newsgroups", "trec50", "sms_spam"])
    interfaces = "round robin, top k, function, inside SelectKBest"
    title = f"Every metric against SelectKBest(chi2): {interfaces}"
    print_header(title, ["metric", *names])
    baseline_seconds = {}
    for name in names:
        X, y = load_counts(name)
        baseline_seconds[name] = time_select_k_best(X, y, score_funcs=[chi2])
    built_in_metrics = [getattr(tw, name) for name in tw.get_metric_names()]
    for metric in [*built_in_metrics, lift]:
        cells = []
        for name in names:
            X, y = load_counts(name)
            speedups = []
            for function in [
                bind_fit(TermWeightSelector(metric), y),
                bind_fit(TermWeightSelector(metric, strategy="top_k"), y),
                partial(metric, y=y),
                bind_fit(SelectKBest(metric, k=1000), y),
            ]:
                seconds = measure_seconds(function, X, min_total_seconds=0.1)
                speedups.append(baseline_seconds[name] / seconds)
            cells.append(", ".join(f"{speedup:.1f}" for speedup in speedups))
        print_row("a user's" if metric is lift else metric.__name__, *cells)


def generate_inputs():
    """Yield a name, X, y, and a dict that may set `k` or `sample_weight`."""
    for n_documents, n_terms, n_classes in [
        (100, 2000, 2),
        (1000, 10**4, 5),
        (200_000, 10**5, 20),
        (50_000, 50_000, 1000),
    ]:
        X, y = make_zipf_counts(n_documents, n_terms, n_classes)
        yield f"Zipf, {n_documents:,} documents, {n_classes:,} classes", X, y, {}
    X, y = load_counts("20newsgroups")
    yield "20newsgroups", X, y, {}
    yield "labels in a list", X, y.tolist(), {}
    yield "sorted CSR", X.sorted_indices(), y, {}
    yield "CSC", X.tocsc(), y, {}
    yield "tf-idf", TfidfTransformer().fit_transform(X.copy()), y, {}
    yield "k = 10", X, y, {"k": 10}
    yield "k = 100,000", X, y, {"k": 100_000}
    yield "weights", X, y, {"sample_weight": np.linspace(0.5, 2, len(y))}
    texts = load_corpus("20newsgroups").X
    X_hashed = HashingVectorizer(alternate_sign=False).transform(texts)
    yield "hashed, 2^20 columns", X_hashed, y, {}
    X, y = make_zipf_counts(5000, n_terms=4000, n_classes=8)
    yield "dense, 5,000 x 4,000", X.toarray(), y, {}
    yield "DataFrame", pd.DataFrame(X.toarray()).add_prefix("w"), pd.Series(y), {}
    if filter_available(["reuters"]):
        records = load_records("reuters")
        X = CountVectorizer().fit_transform(record["text"] for record in records)
        y = MultiLabelBinarizer().fit_transform(record["labels"] for record in records)
        yield "multilabel (reuters)", X, y, {}
    if filter_available(["wap"]):
        corpus = load_corpus("wap")
        yield "wap", corpus.X, corpus.y, {}


def benchmark_interfaces():
    strategy_columns = ["fit", "top_k", "max", "weighted", "coverage"]
    metric_columns = ["count_chi2", "pvalues_", "plain"]
    transform_columns = ["fit_transform", "transform", "one row", "transformer"]
    columns = ["input", *strategy_columns, *metric_columns, *transform_columns]
    print_header("Interface by input: times faster", columns)
    for name, X, y, params in generate_inputs():
        speedups = measure_interface_speedups(X, y, **params)
        print_row(name, *(f"{speedup:.1f}" for speedup in speedups))


def measure_interface_speedups(X, y, k=1000, **fit_params):
    """Yield the speedup for each column of `benchmark_interfaces`, in order."""

    def time_call(function):
        return measure_seconds(function, X, min_total_seconds=0.1)

    def time_fit(selector):
        return time_call(bind_fit(selector, y, **fit_params))

    baseline = SelectKBest(chi2, k=k)
    chi2_seconds = time_call(bind_fit(baseline, y))
    fastest_seconds = chi2_seconds
    if np.ndim(y) != 2:  # f_classif does not support multilabel targets.
        f_classif_seconds = time_select_k_best(X, y, k, score_funcs=[f_classif])
        fastest_seconds = min(chi2_seconds, f_classif_seconds)
    for strategy in STRATEGIES:
        yield fastest_seconds / time_fit(TermWeightSelector(k=k, strategy=strategy))

    selector = TermWeightSelector("count_chi2", k=k, strategy="top_k")
    yield chi2_seconds / time_fit(selector)
    selector = TermWeightSelector("chi2", k=k)
    yield chi2_seconds / time_call(lambda X: selector.fit(X, y, **fit_params).pvalues_)
    yield chi2_seconds / time_call(bind_fit(TermWeightSelector(chi2, k=k), y))

    selector = TermWeightSelector(k=k)
    seconds = time_call(partial(selector.fit_transform, y=y, **fit_params))
    yield time_call(partial(baseline.fit_transform, y=y)) / seconds
    baseline, selector = fit_matching_selectors(X, y, k)
    yield measure_transform_speedup(X, baseline, selector)
    yield measure_transform_speedup(X[:1], baseline, selector)
    yield measure_transformer_speedup(X, y, **fit_params)


def print_task_row(task, seconds, baseline_name="none", baseline_seconds=None):
    if baseline_seconds is None:
        print_row(task, baseline_name, "", format_milliseconds(seconds), "")
        return
    print_row(
        task,
        baseline_name,
        format_milliseconds(baseline_seconds),
        format_milliseconds(seconds),
        format_ratio(baseline_seconds / seconds),
    )


def compare_mutual_information():
    X, labels = load_counts("20newsgroups")
    # String labels slow mutual_info_classif down several times.
    _, y = np.unique(labels, return_inverse=True)
    columns = np.random.default_rng(0).choice(X.shape[1], 1000, replace=False)
    sample_seconds = measure_seconds(partial(mutual_info_classif, y=y), X[:, columns])
    print_task_row(
        "information_gain, 20newsgroups",
        seconds=measure_seconds(partial(tw.information_gain, y=y), X),
        baseline_name="mutual_info_classif, scaled up from 1,000 random columns",
        baseline_seconds=sample_seconds * X.shape[1] / len(columns),
    )


def compare_grid_searches():
    X, y = load_counts("20newsgroups")
    task = "24 candidates x 5 folds, 20newsgroups"
    k_values = [100, 300, 1000, 3000, 10_000, 30_000]
    metrics = ["ig", "chi2", "bns", "ichi"]
    grid = {"score_func": metrics, "k": k_values}

    def time_search(search):
        return measure_seconds(partial(search.fit, y=y), X)

    pipeline = make_pipeline(SelectKBest(chi2), MultinomialNB())
    pipeline_grid = {"selectkbest__k": k_values * len(metrics)}
    baseline_seconds = time_search(GridSearchCV(pipeline, pipeline_grid))
    seconds = time_search(tw.TermWeightSelectorCV(param_grid=grid))
    print_task_row(task, seconds, "GridSearchCV over SelectKBest", baseline_seconds)

    pipeline = make_pipeline(TermWeightSelector(), MultinomialNB())
    pipeline_grid = {f"termweightselector__{name}": grid[name] for name in grid}
    baseline_seconds = time_search(GridSearchCV(pipeline, pipeline_grid))
    baseline_name = "GridSearchCV over TermWeightSelector"
    print_task_row(task, seconds, baseline_name, baseline_seconds)


def compare_coverage(name):
    X, y, _, _ = load_train_test_split(name)
    X_tfidf = TfidfTransformer(sublinear_tf=True).fit_transform(X.copy())
    baseline = SelectFromModel(LinearSVC(), max_features=1000)
    baseline_seconds = measure_seconds(bind_fit(baseline, y), X_tfidf)
    seconds = measure_seconds(bind_fit(TermWeightSelector(strategy="coverage"), y), X)
    baseline_name = "SelectFromModel(LinearSVC())"
    print_task_row(f"coverage, {name}", seconds, baseline_name, baseline_seconds)


def compare_fitted_selectors(name):
    X, y = load_counts(name, 2)
    baseline, selector = fit_matching_selectors(X, y)
    baseline_seconds = measure_seconds(baseline.transform, X[:1])
    seconds = measure_seconds(selector.transform, X[:1])
    task = f"transform one row, {name} bigrams"
    print_task_row(task, seconds, "SelectKBest", baseline_seconds)
    seconds = measure_seconds(lambda: str(tw.top_terms(selector)))
    print_task_row(f"top_terms, {name} bigrams", seconds)


def time_keyness():
    texts, y, _, _ = load_corpus("20newsgroups")
    vectorizer = tw.TermWeightVectorizer(k="all", ngram_range=(1, 2))
    X = vectorizer.fit_transform(texts)
    terms = vectorizer.get_feature_names_out()
    compute_keyness = partial(tw.keyness, y=y, target=y[0], feature_names=terms)
    return measure_seconds(compute_keyness, X)


def benchmark_tasks():
    columns = ["task", "scikit-learn's", "its ms", "termweight ms", "faster"]
    print_header("Other tasks", columns)
    compare_mutual_information()
    compare_grid_searches()
    for name in filter_available(["20newsgroups", "banking77"]):
        compare_coverage(name)
        compare_fitted_selectors(name)
    print_task_row("keyness, 20newsgroups bigrams", time_keyness())


def benchmark_many_classes():
    print_header("5,000 classes: time against the plain fit", ["input", "ms", "ratio"])
    X, y = make_zipf_counts(50_000, n_terms=100_000, n_classes=5000)
    X_tfidf = TfidfTransformer().fit_transform(X)
    balanced_weights = compute_sample_weight("balanced", y)
    random_weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    for metric, variant, X_variant, sample_weight in [
        ("information_gain", "balanced weights", X, balanced_weights),
        ("information_gain", "random weights", X, random_weights),
        ("chi2", "random weights", X, random_weights),
        ("count_chi2", "tf-idf", X_tfidf, None),
    ]:
        baseline_seconds = measure_seconds(bind_fit(TermWeightSelector(metric), y), X)
        fit = bind_fit(TermWeightSelector(metric), y, sample_weight=sample_weight)
        seconds = measure_seconds(fit, X_variant)
        slowdown = f"{seconds / baseline_seconds:.1f}"
        print_row(f"{metric}, {variant}", format_milliseconds(seconds), slowdown)


def benchmark_memory():
    columns = ["bigrams of", "SelectKBest(chi2) MB", "termweight MB", "less"]
    print_header("Peak memory of fit", columns)
    for name in filter_available(["banking77", "20newsgroups"]):
        X, y = load_counts(name, 2)
        baseline = SelectKBest(chi2, k=1000)
        selector = TermWeightSelector()
        baseline_megabytes = measure_peak_bytes(bind_fit(baseline, y), X) / 1e6
        megabytes = measure_peak_bytes(bind_fit(selector, y), X) / 1e6
        ratio = format_ratio(baseline_megabytes / megabytes)
        print_row(name, f"{baseline_megabytes:,.1f}", f"{megabytes:,.1f}", ratio)


def benchmark_default_grid():
    accuracy_columns = ["test accuracy", "with all the terms"]
    columns = ["corpus", "seconds", "selected terms", "of", *accuracy_columns]
    print_header("TermWeightSelectorCV(svm, tolerance=0.01)", columns)
    svm = make_svm()
    for name in filter_available(["banking77"]):
        X, y, X_test, y_test = load_train_test_split(name)
        selector = tw.TermWeightSelectorCV(svm, tolerance=0.01)
        seconds = measure_seconds(partial(selector.fit, y=y), X)
        svm.fit(selector.transform(X), y)
        accuracy = svm.score(selector.transform(X_test), y_test)
        baseline_accuracy = svm.fit(X, y).score(X_test, y_test)
        print_row(
            name,
            f"{seconds:.0f}",
            selector.get_support().sum(),
            X.shape[1],
            f"{accuracy:.3f}",
            f"{baseline_accuracy:.3f}",
        )


def benchmark_pruning():
    columns = ["corpus", "model", "saved kB", "load ms", "one message ms"]
    print_header("Pruning a bigram pipeline to 1,000 terms", columns)
    for name in filter_available(["20newsgroups", "banking77"]):
        texts, y, train, test = load_corpus(name)
        vectorizer = CountVectorizer(ngram_range=(1, 2))
        pipeline = make_pipeline(vectorizer, TermWeightSelector(), MultinomialNB())
        pruned = tw.prune_pipeline(pipeline.fit(texts[train], y[train]))
        assert (pruned.predict(texts[test]) == pipeline.predict(texts[test])).all()
        for label, model in ("fitted", pipeline), ("pruned", pruned):
            serialized = pickle.dumps(model)
            load_seconds = measure_seconds(partial(pickle.loads, serialized))
            predict_seconds = measure_seconds(model.predict, texts[test[:1]])
            print_row(
                name,
                label,
                f"{len(serialized) / 1e3:,.0f}",
                format_milliseconds(load_seconds),
                format_milliseconds(predict_seconds),
            )


SECTIONS = {
    "default": benchmark_defaults,
    "metrics": benchmark_metrics,
    "interfaces": benchmark_interfaces,
    "tasks": benchmark_tasks,
    "many_classes": benchmark_many_classes,
    "default_grid": benchmark_default_grid,
    "memory": benchmark_memory,
    "pruning": benchmark_pruning,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # scikit-learn warns about constant columns.
    run_sections(SECTIONS)
