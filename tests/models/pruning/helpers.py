"""Models and assertions that the pruning tests share."""

import pickle

from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from termweight import TermWeightSelector, prune_pipeline

from support import composite_models
from support.datasets import LONG_TEXTS as TEXTS, LONG_Y as Y


def fit_svm_pipeline(*first_steps):
    pipeline = make_pipeline(
        *first_steps,
        TermWeightSelector(k=25),
        TfidfTransformer(sublinear_tf=True),
        LinearSVC(random_state=0),
    )
    return pipeline.fit(TEXTS, Y)


def make_selecting_pipeline(*first_steps):
    classifier = LogisticRegression(solver="lbfgs", max_iter=1000)
    return make_pipeline(*first_steps, TermWeightSelector(k=9), classifier)


def assert_pruning_preserves_scores(model, data=TEXTS):
    """Fit `model` on `data`, check its pruned copy, and return that copy."""
    pruned = prune_pipeline(model.fit(data, Y))
    assert b"termweight." not in pickle.dumps(pruned)
    assert_allclose(
        composite_models.compute_scores(pruned, data),
        composite_models.compute_scores(model, data),
    )
    return pruned


class RelativeFrequencyVectorizer(CountVectorizer):
    """A vectorizer whose output for each term depends on all the other terms."""

    def transform(self, texts):
        X = super().transform(texts)
        return X / X.sum()
