"""Composite models around a selector, as users build them."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import (
    CountVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectKBest, SelectPercentile, chi2
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    Normalizer,
    OneHotEncoder,
)
from sklearn.svm import LinearSVC

import termweight as tw

from support.datasets import LONG_TEXTS, LONG_Y

LABELS = np.array(["billing", "cards", "fraud", "loans"])[LONG_Y]
FRAME = pd.DataFrame(
    {
        "subject": [text[-40:] for text in LONG_TEXTS],
        "body": LONG_TEXTS,
        "age": np.arange(120.0) % 7,
        "channel": ["mail", "chat", "phone"] * 40,
    }
)


def make_selector(k=12):
    return tw.TermWeightSelector(k=k)


def make_svm():
    return make_pipeline(TfidfTransformer(sublinear_tf=True), LinearSVC(random_state=0))


def make_selector_pipeline():
    return make_pipeline(CountVectorizer(), make_selector(), make_svm())


def make_vectorizer(k=12, **options):
    return tw.TermWeightVectorizer(k=k, **options)


def compute_length_features(texts):
    return np.array([[len(text) % 2, len(text) > 300] for text in texts])


def make_bigram_vectorizer():
    return CountVectorizer(ngram_range=(2, 2))


def make_column_transformer(subject, body, **options):
    return ColumnTransformer(
        [
            ("subject", subject, "subject"),
            ("body", body, "body"),
            ("age", MaxAbsScaler(), ["age"]),
            ("channel", OneHotEncoder(), ["channel"]),
        ],
        **options,
    )


def fit_and_freeze(model):
    return FrozenEstimator(model.fit(LONG_TEXTS, LABELS))


class AlternateRowSampler(BaseEstimator):
    """A test double for imbalanced-learn's samplers, which have no `transform`."""

    def fit_resample(self, X, y):
        return X[::2], y[::2]


class SamplingPipeline(Pipeline):
    """A test double for imbalanced-learn's pipeline, which samples only in `fit`."""

    def fit(self, X, y):
        for _, step in self.steps[:-1]:
            if hasattr(step, "fit_resample"):
                X, y = step.fit_resample(X, y)
            else:
                X = step.fit_transform(X, y)
        self.steps[-1][1].fit(X, y)
        return self

    def _iter(self, *args, **kwargs):
        for index, name, step in super()._iter(*args, **kwargs):
            if not hasattr(step, "fit_resample"):
                yield index, name, step


def make_sampling_pipeline():
    steps = CountVectorizer(), AlternateRowSampler(), make_selector(), MultinomialNB()
    return SamplingPipeline(make_pipeline(*steps).steps)


OF_TEXT = {
    "pipeline": make_selector_pipeline,
    "vectorizer": lambda: make_pipeline(
        make_vectorizer(ngram_range=(1, 2)), make_svm()
    ),
    "vectorizer of all, then CV": lambda: make_pipeline(
        make_vectorizer("all"),
        tw.TermWeightSelectorCV(param_grid={"k": [9]}, cv=2),
        make_svm(),
    ),
    "idle steps": lambda: make_pipeline(
        CountVectorizer(),
        FunctionTransformer(accept_sparse=True),
        None,
        make_selector(),
        make_svm(),
    ),
    "sampler": make_sampling_pipeline,
    "two selectors": lambda: make_pipeline(
        CountVectorizer(), SelectKBest(chi2, k=50), make_selector(), make_svm()
    ),
    "tf-idf and a normalizer": lambda: make_pipeline(
        TfidfVectorizer(sublinear_tf=True),
        make_selector(),
        Normalizer("l1"),
        LogisticRegression(),
    ),
    **{
        f"weighted by {tf}": lambda tf=tf: make_pipeline(
            CountVectorizer(),
            make_selector(),
            tw.TermWeightTransformer(tf=tf),
            LogisticRegression(),
        )
        for tf in ("log", "raw", "binary")
    },
    "weighted, nested": lambda: make_pipeline(
        make_vectorizer(),
        make_pipeline(tw.TermWeightTransformer(), LogisticRegression()),
    ),
    "selectors in a union": lambda: make_pipeline(
        FeatureUnion(
            [
                ("words", make_vectorizer()),
                ("pairs", make_pipeline(make_bigram_vectorizer(), make_selector())),
                ("no", "drop"),
            ],
            transformer_weights={"pairs": 2},
        ),
        LogisticRegression(max_iter=500),
    ),
    "selector after a union": lambda: make_pipeline(
        FeatureUnion(
            [("words", CountVectorizer()), ("pairs", make_bigram_vectorizer())]
        ),
        make_selector(30),
        make_svm(),
    ),
    "selector after a union with a function": lambda: make_pipeline(
        FeatureUnion(
            [
                ("words", CountVectorizer()),
                ("size", FunctionTransformer(compute_length_features)),
                ("pairs", make_bigram_vectorizer()),
                ("useless", CountVectorizer(vocabulary=["absent"])),
            ]
        ),
        make_selector(30),
        make_svm(),
    ),
    "one-vs-rest outside": lambda: OneVsRestClassifier(make_selector_pipeline()),
    "one-vs-rest inside": lambda: make_pipeline(
        CountVectorizer(),
        OneVsRestClassifier(make_pipeline(make_selector(5), make_svm())),
    ),
    "one-vs-rest last": lambda: make_pipeline(
        make_vectorizer(), OneVsRestClassifier(LinearSVC(dual=False))
    ),
    "calibrated outside": lambda: CalibratedClassifierCV(
        make_selector_pipeline(), cv=2
    ),
    "calibrated inside": lambda: make_pipeline(
        CountVectorizer(),
        CalibratedClassifierCV(make_pipeline(make_selector(), make_svm()), cv=2),
    ),
    "calibrated last": lambda: make_pipeline(
        make_vectorizer(), CalibratedClassifierCV(LinearSVC(dual=False), cv=2)
    ),
    "calibrated and frozen": lambda: CalibratedClassifierCV(
        fit_and_freeze(make_selector_pipeline()), cv=2
    ),
    "frozen vectorizer": lambda: make_pipeline(
        fit_and_freeze(CountVectorizer()), make_selector(), make_svm()
    ),
    "search of calibrated one-vs-rest": lambda: GridSearchCV(
        CalibratedClassifierCV(OneVsRestClassifier(make_selector_pipeline()), cv=2),
        {"ensemble": [False]},
        cv=2,
    ),
}
OF_FRAME = {
    "selectors in columns": lambda: make_pipeline(
        make_column_transformer(
            make_vectorizer(5), make_pipeline(CountVectorizer(), make_selector())
        ),
        LogisticRegression(max_iter=500),
    ),
    "selector after columns": lambda: make_pipeline(
        make_column_transformer(CountVectorizer(), TfidfVectorizer(norm=None)),
        make_selector(25),
        MultinomialNB(),
    ),
    "a list of one column": lambda: make_pipeline(
        ColumnTransformer(
            [("body", make_vectorizer(), ["body"]), ("age", "passthrough", ["age"])]
        ),
        MultinomialNB(),
    ),
    "union in columns, calibrated": lambda: CalibratedClassifierCV(
        make_pipeline(
            make_column_transformer(
                "drop",
                FeatureUnion(
                    [("a", make_vectorizer()), ("b", make_bigram_vectorizer())]
                ),
            ),
            SelectPercentile(chi2, percentile=5),
            LinearSVC(dual=False),
        ),
        cv=2,
    ),
}
NAMES = [*OF_TEXT, *OF_FRAME]


def fit_model(name):
    """Return the fitted model of this `name`, and its input."""
    data = FRAME if name in OF_FRAME else LONG_TEXTS
    return (OF_TEXT | OF_FRAME)[name]().fit(data, LABELS), data


def compute_scores(model, data):
    method = (
        "decision_function" if hasattr(model, "decision_function") else "predict_proba"
    )
    return getattr(model, method)(data)
