"""The linear family, alone and inside the classifiers that wrap it."""

import numpy as np
from sklearn import linear_model as lm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from termweight import TermWeightVectorizer

from support.datasets import LONG_TEXTS, LONG_Y, make_count_matrix

CLASSIFIERS = {
    "svm": lambda: LinearSVC(dual=False),
    "no intercept": lambda: LinearSVC(dual=False, fit_intercept=False),
    "logistic": lm.LogisticRegression,
    "hinge": lambda: lm.SGDClassifier(random_state=0),
    "log loss": lambda: lm.SGDClassifier("log_loss", random_state=0),
    "huber": lambda: lm.SGDClassifier("modified_huber", alpha=0.01, random_state=0),
    "perceptron": lm.Perceptron,
    "ridge": lm.RidgeClassifier,
    "ridge CV": lm.RidgeClassifierCV,
    "multinomial": MultinomialNB,
    "complement": ComplementNB,
    "normed complement": lambda: ComplementNB(norm=True),
    "bernoulli": BernoulliNB,
    "RFE": lambda: RFE(LinearSVC(dual=False), step=0.5),
}
TARGETS = {
    "two": np.where(LONG_Y > 1, "yes", "no"),
    "many": LONG_Y * 10,
    "multilabel": make_count_matrix(rows=120, multilabel=True)[1],
}


def make_tfidf_pipeline(last):
    weighting = TfidfTransformer(sublinear_tf=True)
    return make_pipeline(TermWeightVectorizer(k=30), weighting, last)


def make_calibrated(model):
    return CalibratedClassifierCV(model, cv=2)


META_ESTIMATORS = {
    "alone": make_tfidf_pipeline,
    "one-vs-rest": lambda last: make_tfidf_pipeline(OneVsRestClassifier(last)),
    "one-vs-rest outside": lambda last: OneVsRestClassifier(make_tfidf_pipeline(last)),
    "calibrated": lambda last: make_tfidf_pipeline(make_calibrated(last)),
    "calibrated outside": lambda last: make_calibrated(make_tfidf_pipeline(last)),
    "calibrated one-vs-rest": lambda last: make_calibrated(
        make_tfidf_pipeline(OneVsRestClassifier(last))
    ),
    "one-vs-rest calibrated": lambda last: make_tfidf_pipeline(
        OneVsRestClassifier(make_calibrated(last))
    ),
}
#: Every classifier alone and one-vs-rest, and three of them in every other way.
LINEAR_MODEL_CASES = [
    (name, wrap, target)
    for name in CLASSIFIERS
    for wrap in META_ESTIMATORS
    for target in TARGETS
    if wrap in ("alone", "one-vs-rest") or name in ("svm", "logistic", "multinomial")
    if target != "multilabel"
    or wrap.startswith("one-vs-rest")
    or name.startswith("ridge")
]
DOCUMENTS = [*LONG_TEXTS, "", "unknown words", "wörd1", "WÖRD2 wörd3 wörd3"]


def fit_model(name, wrap, target):
    return META_ESTIMATORS[wrap](CLASSIFIERS[name]()).fit(LONG_TEXTS, TARGETS[target])


def make_temperature_scaled(model, **params):
    return CalibratedClassifierCV(model, method="temperature", cv=2, **params)


def make_tuned(model, pos_label):
    scorer = make_scorer(f1_score, pos_label=pos_label)
    return TunedThresholdClassifierCV(model, scoring=scorer, cv=2, thresholds=10)


def _make_frozen(target):
    pipeline = make_tfidf_pipeline(lm.LogisticRegression())
    return FrozenEstimator(pipeline.fit(LONG_TEXTS, STRING_TARGETS[target]))


STRING_TARGETS = {"two": TARGETS["two"], "many": np.array(list("dcba"))[LONG_Y]}
#: A binary classifier for each way of converting a threshold.
THRESHOLD_BASES = {
    **{name: CLASSIFIERS[name] for name in ("svm", "logistic", "huber", "multinomial")},
    "calibrated": lambda: make_calibrated(LinearSVC(dual=False)),
}
_TEMPERATURE_MODELS = {
    "scores": lambda _: make_tfidf_pipeline(make_temperature_scaled(LinearSVC())),
    "probabilities": lambda _: make_temperature_scaled(
        make_tfidf_pipeline(MultinomialNB())
    ),
    "around one-vs-rest": lambda _: make_temperature_scaled(
        OneVsRestClassifier(make_tfidf_pipeline(lm.LogisticRegression())),
        ensemble=False,
    ),
    "under one-vs-rest": lambda _: OneVsRestClassifier(
        make_temperature_scaled(make_tfidf_pipeline(LinearSVC()), ensemble=False)
    ),
    "frozen": lambda target: make_temperature_scaled(_make_frozen(target)),
}
_BINARY_MODELS = {
    "svc": lambda _: make_tfidf_pipeline(SVC(kernel="linear")),
    "fixed last": lambda _: make_tfidf_pipeline(
        FixedThresholdClassifier(lm.LogisticRegression(), threshold=0.7)
    ),
    "fixed frozen": lambda target: FixedThresholdClassifier(
        _make_frozen(target), threshold=0.7, pos_label="no"
    ),
    "fixed calibrated": lambda _: FixedThresholdClassifier(
        make_temperature_scaled(make_tfidf_pipeline(LinearSVC())), threshold=0.8
    ),
    "tuned last": lambda _: make_tfidf_pipeline(make_tuned(LinearSVC(), "yes")),
    "tuned outside": lambda _: make_tuned(make_tfidf_pipeline(MultinomialNB()), "no"),
    "fixed under one-vs-rest": lambda _: make_tfidf_pipeline(
        OneVsRestClassifier(FixedThresholdClassifier(MultinomialNB(), threshold=0.9))
    ),
}
#: Models with temperature scaling, a moved threshold or `SVC`: a factory and a target.
DECISION_RULE_MODELS = {
    **{
        f"temperature {name} {target}": (make_model, target)
        for name, make_model in _TEMPERATURE_MODELS.items()
        for target in STRING_TARGETS
    },
    **{name: (make_model, "two") for name, make_model in _BINARY_MODELS.items()},
    "one-vs-rest svc": (
        lambda _: make_tfidf_pipeline(OneVsRestClassifier(SVC(kernel="linear"))),
        "many",
    ),
}


def fit_decision_rule_model(name):
    make_model, target = DECISION_RULE_MODELS[name]
    return make_model(target).fit(LONG_TEXTS, STRING_TARGETS[target])


def has_decision_margin(model, data):
    """Mark the documents whose two best labels are not nearly tied."""
    if hasattr(model, "decision_function"):
        scores = model.decision_function(data)
    else:
        scores = model.predict_proba(data) - 0.5
    if scores.ndim == 1 or model.predict(data).ndim == 2:
        return abs(scores).reshape(len(scores), -1).min(axis=1) > 1e-5
    return np.diff(np.sort(scores)[:, -2:])[:, 0] > 1e-5
