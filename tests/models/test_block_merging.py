"""Classifiers that share their features share one weight matrix."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from termweight import TermWeightSelector, TermWeightVectorizer, compact_pipeline
from termweight._models.extract_features import extract_linear_model

from support.datasets import LONG_TEXTS, LONG_Y

SVM = LinearSVC(dual=False)
WORDS = TermWeightVectorizer(k=60)
UNION = make_union(WORDS, TermWeightVectorizer(k=40, analyzer="char_wb"))
TFIDF = TfidfTransformer(sublinear_tf=True)
SELECTING_SVM = make_pipeline(TermWeightSelector(k=9), SVM)


@pytest.mark.filterwarnings("ignore:X has no zeros")
@pytest.mark.parametrize(
    ("steps", "n_blocks"),
    [
        ([WORDS, TFIDF, OneVsRestClassifier(SVM)], 1),
        ([UNION, TFIDF, OneVsRestClassifier(SVM)], 2),
        ([WORDS, TFIDF, CalibratedClassifierCV(OneVsRestClassifier(SVM), cv=2)], 1),
        ([WORDS, OneVsRestClassifier(BernoulliNB())], 1),
        ([WORDS, TFIDF, OneVsRestClassifier(SELECTING_SVM)], 1),
        ([OneVsRestClassifier(make_pipeline(TfidfVectorizer(), SVM))], 1),
        ([OneVsRestClassifier(make_pipeline(WORDS, TFIDF, SVM))], 4),
    ],
)
def test_equal_features_merge_into_one_block_with_same_labels(steps, n_blocks):
    model = clone(make_pipeline(*steps)).fit(LONG_TEXTS, LONG_Y)
    linear_model = extract_linear_model(model)
    assert len(linear_model.blocks) == n_blocks
    scores = linear_model.score_documents(LONG_TEXTS)
    actual = linear_model.output_layer.predict_labels(scores)
    assert_array_equal(actual, model.predict(LONG_TEXTS))


@pytest.mark.parametrize("max_bytes", [None, 800, 650])
def test_compact_one_vs_rest_svm_scores_equal_those_of_native_svm(max_bytes):
    svm = LinearSVC(dual=False, tol=1e-10)
    scores = []
    for classifier in svm, OneVsRestClassifier(svm):
        model = clone(make_pipeline(WORDS, TFIDF, classifier)).fit(LONG_TEXTS, LONG_Y)
        compact = compact_pipeline(model, max_bytes=max_bytes)
        scores.append(compact.decision_function(LONG_TEXTS))
    assert_allclose(scores[1], scores[0], atol=0.05)
