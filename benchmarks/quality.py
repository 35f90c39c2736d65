"""Compare the macro-F1 of termweight and scikit-learn's selectors, under one protocol.

    python benchmarks/quality.py [section ...]

The protocol is described in docs/benchmarks.md and implemented in quality_protocol.py.
The `by_k` section draws macro_f1.png.

The results are not held out. Coverage's constants were chosen on 20newsgroups, trec50,
reuters, wap, re0, oh0, movie_reviews, subjectivity and scipy's docstrings. The size of
its candidate pool, and the significance that a class's terms need, were chosen on all
the corpora.
"""

import numpy as np
from matplotlib import pyplot

import termweight as tw

from common import (
    BINARY_CORPORA,
    MULTICLASS_CORPORA,
    RATING_CORPORA,
    filter_available,
    make_svm,
    print_header,
    print_row,
    run_sections,
)
from quality_protocol import (
    ALL_TERMS,
    K_VALUES,
    compute_macro_f1,
    evaluate_selector,
    load_encoded_split,
    score_ridge,
)

AVAILABLE_MULTICLASS = filter_available(MULTICLASS_CORPORA)
AVAILABLE_BINARY = filter_available(BINARY_CORPORA)
CORPUS_GROUPS = {
    group: corpora
    for group, corpora in [
        ("multiclass", AVAILABLE_MULTICLASS),
        ("two-class", AVAILABLE_BINARY),
    ]
    if corpora
}
STRATEGIES = ["round_robin", "coverage", "top_k", "max", "weighted"]
UNIVARIATE_SELECTORS = ["chi2", "f_classif", "mutual_info_classif"]
SELECTORS = [
    *UNIVARIATE_SELECTORS,
    "LinearSVC weights",
    "RFE",
    "round_robin",
    "coverage",
]
SELECTOR_COLORS = ["#c9a227", "#7fa35b", "#a878b0", "0.45", "0.1", "#1f77b4", "#d62728"]


def average_by_corpus(scores):
    return scores.mean(axis=(1, 2))


def average_by_k(scores):
    return scores.mean(axis=(0, 2))


def format_scores(scores):
    return [f"{score:.1f}" for score in scores]


def print_mean_row(group, rows):
    cells = [f"**{mean:.2f}**" for mean in np.mean(rows, axis=0)]
    print_row(f"**{group} mean**", *cells)


def benchmark_by_corpus():
    selectors = [*SELECTORS, ALL_TERMS]
    print_header("Mean macro-F1 by corpus", ["corpus", *selectors])
    for group, corpora in CORPUS_GROUPS.items():
        columns = [
            average_by_corpus(evaluate_selector(corpora, selector))
            for selector in selectors
        ]
        rows = np.transpose(columns)
        for name, row in zip(corpora, rows, strict=True):
            print_row(name, *format_scores(row))
        print_mean_row(group, rows)


def benchmark_by_k():
    figure, axes = pyplot.subplots(
        1, len(CORPUS_GROUPS), figsize=(10, 4), layout="constrained", squeeze=False
    )
    for ax, (group, corpora) in zip(axes[0], CORPUS_GROUPS.items(), strict=True):
        print_header(f"Mean macro-F1 by k, {group}", ["selector", *K_VALUES])
        for selector, color in zip(SELECTORS, SELECTOR_COLORS, strict=True):
            means = average_by_k(evaluate_selector(corpora, selector))
            print_row(selector, *format_scores(means))
            if selector in STRATEGIES:
                style = {"label": f"termweight, {selector}", "lw": 2.5, "marker": "o"}
            else:
                style = {"label": selector, "lw": 1.3, "ls": "--"}
            ax.plot(K_VALUES, means, color=color, **style)
        baseline = evaluate_selector(corpora, ALL_TERMS).mean()
        print_row(ALL_TERMS, *format_scores([baseline] * len(K_VALUES)))
        ax.axhline(baseline, color="0.1", lw=1, ls=":", label=ALL_TERMS)
        ax.set(xscale="log", xlabel="selected terms (k)", ylabel="mean macro-F1")
        ax.set(title=f"{len(corpora)} {group} corpora")
        ax.set_xticks(K_VALUES, map(str, K_VALUES))
        ax.minorticks_off()
        ax.grid(alpha=0.25)
    handles, labels = axes[0, 0].get_legend_handles_labels()
    axes[0, 0].legend(handles[::-1], labels[::-1], frameon=False)
    figure.savefig("macro_f1.png", dpi=110)


def benchmark_against_larger_k():
    k_values = K_VALUES[:-1]
    factors = (2, 4)
    larger_k_values = tuple(factor * k for factor in factors for k in k_values)
    title = "Against scikit-learn with more terms, multiclass"
    print_header(title, ["selector", *k_values])
    for selector in "coverage", "round_robin":
        means = average_by_k(evaluate_selector(AVAILABLE_MULTICLASS, selector))
        print_row(selector, *format_scores(means[:-1]))
    baseline_means = []
    for selector in UNIVARIATE_SELECTORS:
        scores = evaluate_selector(
            AVAILABLE_MULTICLASS, selector, k_values=larger_k_values
        )
        baseline_means.append(average_by_k(scores))
    best_by_factor = np.max(baseline_means, axis=0).reshape(len(factors), -1)
    for factor, best_means in zip(factors, best_by_factor, strict=True):
        label = f"best of the three univariate, with {factor} times the terms"
        print_row(label, *format_scores(best_means))


def benchmark_ratings():
    corpora = filter_available(RATING_CORPORA)
    title = "Mean R² of ridge regression on the stars"
    print_header(title, ["selector", *corpora, "mean"])
    for selector in "chi2", "f_regression", "round_robin", "coverage":
        scores = evaluate_selector(corpora, selector, scorer=score_ridge)
        means = average_by_corpus(scores)
        print_row(selector, *format_scores([*means, means.mean()]))


def benchmark_label_noise():
    corpora = filter_available(["20newsgroups", "banking77", "fudan5"])
    title = "Macro-F1 lost to one misspelt label in 150"
    print_header(title, ["selector", *corpora, "mean"])
    for selector in "chi2", "round_robin", "coverage":
        clean_scores = evaluate_selector(corpora, selector)
        noisy_scores = evaluate_selector(corpora, selector, with_label_noise=True)
        losses = clean_scores - noisy_scores
        means = [*average_by_corpus(losses), losses.mean()]
        print_row(selector, *(f"{mean:.2f}" for mean in means))


def benchmark_small_training_sets():
    corpora = filter_available(["banking77", "20newsgroups", "trec50", "oh0"])
    class_sizes = (3, 10, 30)
    title = "Mean macro-F1 by training documents of each class"
    print_header(title, ["selector", *class_sizes])
    for selector in "chi2", "round_robin", "coverage":
        cells = []
        for n_per_class in class_sizes:
            scores = [
                evaluate_selector(corpora, selector, n_per_class=n_per_class, seed=seed)
                for seed in range(3)
            ]
            cells.append(f"{np.mean(scores):.2f}")
        print_row(selector, *cells)


def benchmark_ngrams():
    term_params = {
        "words": {"ngram_range": (1, 1)},
        "word 1-2": {"ngram_range": (1, 2)},
        "word 1-3": {"ngram_range": (1, 3)},
        "char_wb 3-6": {"ngram_range": (3, 6), "analyzer": "char_wb"},
    }
    corpora = ["banking77", "trec50", "reuters", "sms_spam", "subjectivity"]
    title = "Macro-F1 with 1,000 terms: chi2 / round_robin / coverage"
    print_header(title, ["corpus", *term_params])
    for name in filter_available(corpora):
        cells = []
        for params in term_params.values():
            means = [
                evaluate_selector((name,), selector, k_values=(1000,), **params).mean()
                for selector in ("chi2", "round_robin", "coverage")
            ]
            cells.append(" / ".join(format_scores(means)))
        print_row(name, *cells)


def benchmark_docstrings():
    k_values = (30, 100, 300, 1000)
    print_header("scipy's docstrings: naive Bayes / SVM", ["selector", *k_values])
    configurations = {
        "chi2": {"selector": "chi2"},
        "round_robin": {"selector": "round_robin"},
        "coverage": {"selector": "coverage"},
        "round_robin, ichi": {"selector": "round_robin", "metric": "ichi"},
    }
    for label, params in configurations.items():
        scores_by_k = evaluate_selector(("docstrings",), k_values=k_values, **params)[0]
        cells = [" / ".join(format_scores(scores)) for scores in scores_by_k]
        print_row(label, *cells)


def benchmark_against_all_terms():
    k_values = (300, 1000, 3000, 10_000, 30_000)
    for model_index, classifier in enumerate(["MultinomialNB", "LinearSVC"]):
        columns = ["corpus", "terms", ALL_TERMS, *k_values]
        print_header(f"What coverage costs {classifier}", columns)
        for group, corpora in CORPUS_GROUPS.items():
            baselines = evaluate_selector(corpora, ALL_TERMS)[:, 0, model_index]
            scores = evaluate_selector(corpora, "coverage", k_values=k_values)
            differences = scores[..., model_index] - baselines[:, None]
            for i, name in enumerate(corpora):
                n_terms = load_encoded_split(name).X_train.shape[1]
                cells = [f"{difference:+.1f}" for difference in differences[i]]
                print_row(name, f"{n_terms:,}", f"{baselines[i]:.1f}", *cells)
            cells = [f"**{mean:+.1f}**" for mean in differences.mean(axis=0)]
            print_row(f"**{group} mean**", "", f"**{baselines.mean():.1f}**", *cells)


def benchmark_metrics():
    columns = {strategy: (AVAILABLE_MULTICLASS, strategy) for strategy in STRATEGIES}
    for strategy in "round_robin", "coverage":
        columns[f"two classes: {strategy}"] = (AVAILABLE_BINARY, strategy)
    print_header("Mean macro-F1 by metric and strategy", ["metric", *columns])
    for metric in tw.get_metric_names():
        means = [
            evaluate_selector(corpora, strategy, metric).mean() if corpora else np.nan
            for corpora, strategy in columns.values()
        ]
        print_row(metric, *format_scores(means))


def benchmark_weighting():
    columns = ["corpus", "TfidfTransformer", "TermWeightTransformer"]
    print_header("Macro-F1 of LinearSVC on all terms", columns)
    for group, corpora in CORPUS_GROUPS.items():
        rows = []
        for name in corpora:
            split = load_encoded_split(name)
            models = [make_svm(), make_svm(tw.TermWeightTransformer())]
            scores = [compute_macro_f1(model, split) for model in models]
            rows.append(scores)
            print_row(name, *format_scores(scores))
        print_mean_row(group, rows)


SECTIONS = {
    "by_corpus": benchmark_by_corpus,
    "by_k": benchmark_by_k,
    "half_the_terms": benchmark_against_larger_k,
    "ratings": benchmark_ratings,
    "stray_labels": benchmark_label_noise,
    "few_documents": benchmark_small_training_sets,
    "ngrams": benchmark_ngrams,
    "docstrings": benchmark_docstrings,
    "cost": benchmark_against_all_terms,
    "weighting": benchmark_weighting,
    "metrics": benchmark_metrics,
}

if __name__ == "__main__":
    run_sections(SECTIONS)
