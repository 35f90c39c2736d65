"""Reproduce the experiment of Liu et al.'s improved chi-square, over five folds.

The paper reports ichi 2.0 macro-F1 above chi2 at 1,300 terms, and names its classifier
only as "SVM". This compares an RBF SVC on scaled counts, which is inferred from the
paper's results, with LinearSVC on tf-idf.
"""

from collections import defaultdict
from itertools import product

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from termweight import TermWeightSelector, count_terms

from corpora import read_records_from_argv

SOURCE = (
    "The texts are five classes of Li Ronglu's Fudan University corpus (computer, "
    "sports, history, environment, politics), 500 of each, with spaces between words."
)
METRICS = ["information_gain", "chi2", "wchi", "ichi"]
K_VALUES = [400, 1300]
N_FOLDS = 5
RANDOM_STATE = 0


def predict_with_rbf_svc(X_train, y_train, X_test):
    """Predict as `make_pipeline(StandardScaler(with_mean=False), SVC())` does.

    The kernel is precomputed with dense matrix products, which is faster than libsvm.
    """
    scaler = StandardScaler(with_mean=False)
    X_train = scaler.fit_transform(X_train).toarray()
    X_test = scaler.transform(X_test).toarray()
    gamma = 1 / (X_train.shape[1] * X_train.var())  # SVC's default, gamma="scale".
    svc = SVC(kernel="precomputed").fit(rbf_kernel(X_train, gamma=gamma), y_train)
    return svc.predict(rbf_kernel(X_test, X_train, gamma=gamma))


def predict_with_linear_svc(X_train, y_train, X_test):
    """Predict with `LinearSVC` on sublinear tf-idf."""
    svc = make_pipeline(TfidfTransformer(sublinear_tf=True), LinearSVC(random_state=0))
    return svc.fit(X_train, y_train).predict(X_test)


CLASSIFIERS = {
    "RBF SVC on scaled counts": predict_with_rbf_svc,
    "LinearSVC on tf-idf": predict_with_linear_svc,
}


def generate_folds(texts, y):
    """Yield X_train, y_train, X_test and y_test, with only the training terms."""
    X = CountVectorizer().fit_transform(texts)
    cv = StratifiedKFold(N_FOLDS, shuffle=True, random_state=RANDOM_STATE)
    for train, test in cv.split(X, y):
        # This equals fitting the vectorizer on each fold, and tokenizes only once.
        X_fold = X[:, np.unique(X[train].indices)]
        yield X_fold[train], y[train], X_fold[test], y[test]


def cross_validate_metrics(texts, y):
    """Map each (score name, classifier, metric, k) to a percentage for each fold."""
    results = defaultdict(list)
    for fold, (X_train, y_train, X_test, y_test) in enumerate(generate_folds(texts, y)):
        counts = count_terms(X_train, y_train)
        for metric, k in product(METRICS, K_VALUES):
            selector = TermWeightSelector(metric, k=k, strategy="top_k")
            selector.fit_counts(counts)
            selected_train = selector.transform(X_train)
            selected_test = selector.transform(X_test)
            for classifier, predict_labels in CLASSIFIERS.items():
                y_pred = predict_labels(selected_train, y_train, selected_test)
                accuracy = accuracy_score(y_test, y_pred)
                macro_f1 = f1_score(y_test, y_pred, average="macro")
                results["accuracy", classifier, metric, k].append(100 * accuracy)
                results["macro-F1", classifier, metric, k].append(100 * macro_f1)
        print(f"fold {fold + 1} of {N_FOLDS}", flush=True)
    return results


def print_tables(results):
    """Print the mean and standard deviation over the folds of every score."""
    for classifier, score_name in product(CLASSIFIERS, ["accuracy", "macro-F1"]):
        print(f"\n{classifier}: {score_name}")
        print(f"{'terms':16}", *(f"{k:14,}" for k in K_VALUES))
        for metric in METRICS:
            scores = [results[score_name, classifier, metric, k] for k in K_VALUES]
            cells = [f"{np.mean(row):6.2f} +- {np.std(row):.2f}" for row in scores]
            print(f"{metric:16}", *cells)


records = read_records_from_argv(__doc__, SOURCE)
texts = [record["text"] for record in records]
_, y = np.unique([record["label"] for record in records], return_inverse=True)
print_tables(cross_validate_metrics(texts, y))
