"""Tests on real corpora, skipped unless TERMWEIGHT_CORPORA names their directory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import (
    SelectKBest,
    SelectPercentile,
    chi2,
    mutual_info_classif,
)
from sklearn.metrics import f1_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import termweight as tw

from common import load_train_test_split, vectorize_corpus
from support.datasets import METRICS

pytestmark = pytest.mark.usefixtures("corpora")


def compute_macro_f1(selector, split):
    pipeline = make_pipeline(selector, MultinomialNB())
    y_pred = pipeline.fit(split.X_train, split.y_train).predict(split.X_test)
    return f1_score(split.y_test, y_pred, average="macro")


def test_select_percentile_with_every_metric_selects_ten_percent():
    X, y = vectorize_corpus("sms_spam")
    for name in METRICS:
        selector = SelectPercentile(getattr(tw, name), percentile=10).fit(X, y)
        n_selected = selector.get_support().sum()
        assert abs(n_selected - X.shape[1] / 10) <= 1, name


def test_count_chi2_and_information_gain_on_corpus_match_sklearn():
    X, y = vectorize_corpus("trec50")
    assert_allclose(tw.count_chi2(X, y), chi2(X.copy(), y), rtol=1e-9, atol=1e-300)
    expected = mutual_info_classif(X[:, ::40].sign(), y)
    assert_allclose(tw.information_gain(X, y, base=np.e)[::40], expected, atol=1e-13)


@pytest.mark.parametrize("strategy", ["round_robin", "coverage"])
@pytest.mark.parametrize("name", ["trec50", "wap"])
def test_selector_with_half_as_many_terms_outperforms_select_k_best(name, strategy):
    split = load_train_test_split(name)
    selector = tw.TermWeightSelector(k=50, strategy=strategy)
    baseline = SelectKBest(chi2, k=100)
    assert compute_macro_f1(selector, split) > compute_macro_f1(baseline, split)
