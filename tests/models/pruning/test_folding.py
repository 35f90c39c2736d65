"""Folding selectors into the vectorizers before them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import RFE, RFECV, SelectKBest, chi2
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from termweight import TermWeightSelector, TermWeightVectorizer, prune_pipeline

from .helpers import (
    RelativeFrequencyVectorizer,
    assert_pruning_preserves_scores,
    fit_svm_pipeline,
)
from support import composite_models
from support.datasets import LONG_TEXTS as TEXTS, LONG_Y as Y


@pytest.mark.parametrize(
    ("first_steps", "message"),
    [
        ([TfidfVectorizer()], "normalizes each row"),
        ([HashingVectorizer(alternate_sign=False, n_features=99)], "no vocabulary"),
        ([CountVectorizer(), TfidfTransformer()], "found TfidfTransformer"),
        ([RelativeFrequencyVectorizer()], "overrides transform"),
        ([make_union(CountVectorizer(), TfidfVectorizer())], r"make_pipeline\(Count"),
    ],
)
def test_folding_step_dependent_on_dropped_terms_raises(first_steps, message):
    with pytest.raises(ValueError, match=message):
        prune_pipeline(fit_svm_pipeline(*first_steps))


def test_folding_shared_vectorizer_retains_union_of_supports():
    model, _ = composite_models.fit_model("one-vs-rest inside")
    support_masks = [child[0].get_support() for child in model[-1].estimators_]
    union_mask = np.any(support_masks, axis=0)
    names = prune_pipeline(model)[0].get_feature_names_out()
    assert_array_equal(names, model[0].get_feature_names_out()[union_mask])


@pytest.mark.filterwarnings("ignore:Label not 4 is present in all")
def test_folding_multilabel_with_constant_label_preserves_probabilities():
    one_vs_rest = OneVsRestClassifier(
        make_pipeline(TermWeightSelector(k=5), MultinomialNB())
    )
    model = make_pipeline(CountVectorizer(), one_vs_rest).fit(TEXTS, np.eye(5)[Y])
    assert_allclose(
        prune_pipeline(model).predict_proba(TEXTS), model.predict_proba(TEXTS)
    )


def test_folding_sklearn_selector_applies_only_after_vectorizer():
    model = make_pipeline(CountVectorizer(), SelectKBest(chi2, k=9), TruncatedSVD(4))
    model = make_pipeline(model, SelectKBest(k=2), LinearSVC()).fit(TEXTS, Y)
    pruned = prune_pipeline(model)
    assert len(pruned[0][0].vocabulary_) == 9
    assert_allclose(pruned.decision_function(TEXTS), model.decision_function(TEXTS))
    with pytest.raises(ValueError, match="normalizes each row"):
        prune_pipeline(
            make_pipeline(TfidfVectorizer(), SelectKBest(chi2)).fit(TEXTS, Y)
        )


@pytest.mark.parametrize("wrap", [clone, OneVsRestClassifier, make_pipeline])
@pytest.mark.parametrize("selector_type", [RFE, RFECV])
def test_folding_rfe_as_classifier_preserves_scores(selector_type, wrap):
    selector = selector_type(LinearSVC(dual=False), step=0.3)
    if selector_type is RFECV:
        selector.set_params(cv=2)
    assert_pruning_preserves_scores(
        make_pipeline(TermWeightVectorizer(k=30), wrap(selector))
    )


class LeadingColumnsTransformer(TransformerMixin, BaseEstimator):
    """A transformer with the attributes of a constant predictor and of a search."""

    def fit(self, X, y):
        self.y_ = y
        self.best_estimator_ = SelectKBest(chi2, k=1).fit(X, y)
        return self

    def transform(self, X):
        return X[:, :40]


def test_folding_step_with_search_attributes_is_not_unwrapped():
    union = make_union(LeadingColumnsTransformer(), TermWeightSelector(k=5))
    assert_pruning_preserves_scores(
        make_pipeline(CountVectorizer(), union, MultinomialNB())
    )


def to_dense(X):
    return X.toarray()


def test_folding_selector_with_pandas_output_preserves_column_names():
    selector = TermWeightSelector(k=3).set_output(transform="pandas")
    features = make_pipeline(
        TermWeightVectorizer(k=30), FunctionTransformer(to_dense), selector
    )
    column_name = features.fit_transform(TEXTS, Y).columns[-1]
    column_selector = make_column_transformer(("passthrough", [column_name]))
    assert_pruning_preserves_scores(
        make_pipeline(features, column_selector, MultinomialNB())
    )


def test_folding_selector_with_transform_override_raises():
    class DoublingSelector(TermWeightSelector):
        def transform(self, X):
            return 2 * super().transform(X)

    with pytest.raises(ValueError, match="DoublingSelector overrides transform"):
        prune_pipeline(
            make_pipeline(CountVectorizer(), DoublingSelector(k=5)).fit(TEXTS, Y)
        )


@pytest.mark.parametrize(
    "method_name",
    [
        "build_analyzer",
        "build_preprocessor",
        "build_tokenizer",
        "get_stop_words",
        "decode",
        "transform",
    ],
)
def test_folding_term_weight_vectorizer_with_override_raises(method_name):
    class Subclass(TermWeightVectorizer):
        pass

    model = make_pipeline(Subclass(k=9), MultinomialNB()).fit(TEXTS, Y)
    prune_pipeline(model)
    setattr(Subclass, method_name, lambda self, *args: None)
    with pytest.raises(ValueError, match=f"Subclass.* {method_name}"):
        prune_pipeline(model)
