"""The evaluation protocol of quality.py: select terms, fit models and score them."""

import sys
import warnings
from functools import cache

import numpy as np
from joblib import Parallel, delayed
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import (
    RFE,
    chi2,
    f_classif,
    f_regression,
    mutual_info_classif,
)
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from termweight import TermWeightSelector

from common import load_train_test_split, make_svm

K_VALUES = (50, 100, 200, 500, 1000, 2000)
#: The name of the selector that selects every term.
ALL_TERMS = "all terms"


def compute_mutual_information(X, y):
    """Compute `mutual_info_classif` once for each distinct (class, value) table."""
    # Give each (value, class) cell a random 40-bit key. Columns with the same table
    # then have the same sum of keys.
    keys = X.copy().astype(np.int64)
    cell_ids = keys.data * (y.max() + 1) + np.repeat(y, np.diff(X.indptr))
    key_by_cell = np.random.default_rng(0).integers(2**40, size=cell_ids.max() + 1)
    keys.data = key_by_cell[cell_ids]
    column_hashes = keys.sum(axis=0).A1
    _, unique_columns, inverse = np.unique(
        column_hashes, return_index=True, return_inverse=True
    )
    return mutual_info_classif(X[:, unique_columns], y)[inverse]


def compute_svm_importances(X, y):
    classifier = make_svm().fit(X, y)[-1]
    return abs(classifier.coef_).sum(axis=0)


BASELINE_SCORE_FUNCS = {
    "chi2": lambda X, y: chi2(X, y)[0],
    "f_classif": lambda X, y: f_classif(X, y)[0],
    "f_regression": lambda X, y: f_regression(X.sign(), y)[0],
    "mutual_info_classif": compute_mutual_information,
    "LinearSVC weights": compute_svm_importances,
}


def compute_macro_f1(model, split):
    """Fit `model`, and return its macro-F1 on the test set of `split`, in percent."""
    y_pred = model.fit(split.X_train, split.y_train).predict(split.X_test)
    return 100 * f1_score(split.y_test, y_pred, average="macro")


def score_classifiers(split):
    """Return the macro-F1 of naive Bayes and of the SVM, in percent."""
    return [compute_macro_f1(model, split) for model in (MultinomialNB(), make_svm())]


def score_ridge(split):
    """Return the R² of ridge regression, in percent, as a list of one score."""
    model = make_pipeline(TfidfTransformer(sublinear_tf=True), Ridge())
    model.fit(split.X_train, split.y_train)
    return [100 * model.score(split.X_test, split.y_test)]


def add_label_noise(y):
    """Replace one label in 150, at random, with one of three misspellings of it."""
    rng = np.random.default_rng(0)
    noisy_rows = rng.choice(len(y), len(y) // 150, replace=False)
    y_noisy = 4 * y
    y_noisy[noisy_rows] += rng.integers(1, 4, len(noisy_rows))
    return y_noisy


def select_by_rfe(X, y, k_values):
    """Run `RFE` with the SVM on tf-idf, dropping a fifth of the terms at each step."""
    X = TfidfTransformer(sublinear_tf=True).fit_transform(X).tocsc()
    columns = np.arange(X.shape[1])
    columns_by_k = {}
    for k in sorted(k_values, reverse=True):
        while len(columns) > k:
            rfe = RFE(
                LinearSVC(random_state=0),
                n_features_to_select=max(k, int(0.8 * len(columns))),
                step=len(columns),
            )
            columns = columns[rfe.fit(X[:, columns], y).support_]
        columns_by_k[k] = columns
    return [columns_by_k[k] for k in k_values]


def select_columns(X, y, selector, metric, k_values):
    """Return the column indices that `selector` selects for each of the `k_values`.

    `selector` is ALL_TERMS, "RFE", a key of BASELINE_SCORE_FUNCS, or a termweight
    strategy. Only a strategy uses `metric`.
    """
    if selector == ALL_TERMS:
        return [np.arange(X.shape[1])]
    if selector == "RFE":
        return select_by_rfe(X, y, k_values)
    if selector in BASELINE_SCORE_FUNCS:
        scores = BASELINE_SCORE_FUNCS[selector](X.copy(), y)
        scores = np.nan_to_num(scores, nan=-np.inf)
        ranking = scores.argsort(kind="stable")[::-1]  # Break ties as SelectKBest does.
    else:
        estimator = TermWeightSelector(metric, k=max(k_values), strategy=selector)
        ranking = estimator.fit(X, y).get_ranking()
    return [np.sort(ranking[:k]) for k in k_values]


def evaluate_split(split, selector, metric, k_values, scorer, with_label_noise):
    """Apply `scorer` to the selected columns of `split`, for each of the `k_values`."""
    y = add_label_noise(split.y_train) if with_label_noise else split.y_train
    scores = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Constant columns and slow convergence.
        for columns in select_columns(split.X_train, y, selector, metric, k_values):
            reduced_split = split._replace(
                X_train=split.X_train[:, columns], X_test=split.X_test[:, columns]
            )
            scores.append(scorer(reduced_split))
    return scores


@cache
def load_encoded_split(name, **split_params):
    """Load the split of the corpus `name`, with its labels encoded as integers."""
    split = load_train_test_split(name, **split_params)
    classes = np.union1d(split.y_train, split.y_test)
    return split._replace(
        y_train=classes.searchsorted(split.y_train),
        y_test=classes.searchsorted(split.y_test),
    )


@cache
def evaluate_selector(
    corpora,
    selector,
    metric="information_gain",
    k_values=K_VALUES,
    scorer=score_classifiers,
    with_label_noise=False,
    **split_params,
):
    """Return the scores of `selector`, of shape (n_corpora, n_k_values, n_models).

    `with_label_noise` affects only the labels that the selector is fitted on.
    `split_params` are passed to `load_train_test_split`.
    """
    print(f"{selector} on {', '.join(corpora)}", file=sys.stderr)
    jobs = (
        delayed(evaluate_split)(
            split=load_encoded_split(name, **split_params),
            selector=selector,
            metric=metric,
            k_values=k_values,
            scorer=scorer,
            with_label_noise=with_label_noise,
        )
        for name in corpora
    )
    return np.array(Parallel(n_jobs=-1, max_nbytes=None)(jobs))
