"""The estimator API of `TermWeightVectorizer`. tests/text/ covers its text analysis."""

import gc
import pickle
import weakref

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union

from termweight import TermWeightSelector, TermWeightVectorizer

from support.datasets import LONG_TEXTS, LONG_Y, STRATEGIES, TEXTS, TOPICS

pytestmark = pytest.mark.filterwarnings(
    "ignore:X has no zeros", "ignore:The parameter", "ignore:Your stop_words"
)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"ngram_range": (1, 10**6)}, TOPICS, "from 1 to 100"),
        ({"ngram_range": (2, 1)}, TOPICS, "ngram_range"),
        ({"token_pattern": "(a)(b)"}, TOPICS, "More than 1 capturing group"),
        ({"analyzer": "letters"}, TOPICS, "analyzer"),
        ({"stop_words": "french"}, TOPICS, "stop_words"),
        ({"min_df": 9, "max_df": 9}, TOPICS, "lower min_df"),
        ({"k": -1}, TOPICS, "k must be"),
        ({}, None, "y is None.*k='all'"),
        ({}, TOPICS[:3], "inconsistent"),
        ({}, ["a"] * 4, "one class"),
    ],
)
def test_vectorizer_failed_fit_preserves_previous_fit(params, y, message):
    vectorizer = TermWeightVectorizer(k=2).fit(TEXTS, TOPICS)
    with pytest.raises(ValueError, match=message):
        vectorizer.set_params(**params).fit(TEXTS, y)
    assert_array_equal(vectorizer.transform(["vote"]).toarray(), [[0, 1]])


def test_vectorizer_no_matching_terms_returns_empty_matrix():
    vectorizer = TermWeightVectorizer(k=2).fit(TEXTS, TOPICS)
    assert vectorizer.transform([]).shape == (0, 2)
    assert vectorizer.transform([""] * 30_000).nnz == 0
    assert vectorizer.transform(["unknown words"] * 30_000).nnz == 0
    with pytest.warns(UserWarning, match="No features"):
        assert vectorizer.set_params(k=0).fit_transform(TEXTS, TOPICS).shape == (4, 0)


def test_vectorizer_transform_before_fit_raises():
    with pytest.raises(NotFittedError):
        TermWeightVectorizer().transform(TEXTS)


@pytest.mark.parametrize("k", [20, "all"])
def test_vectorizer_identical_fits_give_identical_pickles(k):
    first = TermWeightVectorizer(k=k, stop_words="english", ngram_range=(1, 2))
    second = clone(first).fit(LONG_TEXTS, LONG_Y)
    expected = second.transform(LONG_TEXTS)
    pickled = pickle.dumps(first.fit(LONG_TEXTS, LONG_Y))
    assert pickle.dumps(second) == pickled
    assert joblib.hash(second) == joblib.hash(first)
    # A term is in the pickle only if it was selected.
    assert (b"rd199" in pickled) == any("rd199" in term for term in first.vocabulary_)

    actual = pickle.loads(pickled).transform(LONG_TEXTS)
    assert actual.shape == expected.shape
    assert actual.dtype == expected.dtype
    assert actual.format == "csr"
    assert actual.has_canonical_format
    assert (actual != expected).nnz == 0


def test_vectorizer_counts_and_inverse_transform_cover_selected_terms():
    vectorizer = TermWeightVectorizer(k=2)
    X = vectorizer.fit_transform(TEXTS, TOPICS)
    assert_array_equal(vectorizer.counts_.tp.toarray(), [[0, 2], [2, 0]])
    terms = [list(row) for row in vectorizer.inverse_transform(X[1:3])]
    assert terms == [["goal"], ["vote"]]


@pytest.mark.parametrize("n_columns", [1, 3])
def test_vectorizer_inverse_transform_wrong_column_count_raises(n_columns):
    vectorizer = TermWeightVectorizer(k=2).fit(TEXTS, TOPICS)
    with pytest.raises(ValueError, match=f"{n_columns} columns.*2 terms"):
        vectorizer.inverse_transform(np.ones((1, n_columns)))


def test_vectorizer_prints_progress_only_if_verbose(capsys):
    TermWeightVectorizer(k=2).fit(TEXTS, TOPICS)
    assert not capsys.readouterr().out
    TermWeightVectorizer(k=2, verbose=1).fit(TEXTS * 10_000, TOPICS * 10_000)
    output = capsys.readouterr().out
    for message in "read", "found 7 terms", "selected 2 terms":
        assert message in output


def test_vectorizer_in_composite_grid_search_matches_pipeline():
    dataframe = pd.DataFrame({"text": LONG_TEXTS, "size": np.arange(120)})

    def make_reference_pipeline(k, **options):
        selector = TermWeightSelector(k=k, strategy="coverage")
        return make_pipeline(CountVectorizer(**options), selector)

    def fit_grid_search(make_vectorizer, param_suffix):
        union = make_union(
            make_vectorizer(k=9),
            make_vectorizer(k=9, analyzer="char", ngram_range=(2, 3)),
        )
        features = make_column_transformer((union, "text"), ("passthrough", ["size"]))
        model = make_pipeline(features, MultinomialNB())
        param_name = next(
            name for name in model.get_params() if name.endswith(param_suffix)
        )
        return GridSearchCV(model, {param_name: [3, 30]}, cv=2).fit(dataframe, LONG_Y)

    actual = fit_grid_search(TermWeightVectorizer, "-1__k")
    expected = fit_grid_search(make_reference_pipeline, "selector__k")
    assert_array_equal(
        actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"]
    )
    assert len(actual.best_estimator_[0].get_feature_names_out()) in (13, 40)


def test_vectorizer_with_metadata_routing_receives_sample_weight():
    sample_weight = np.where(LONG_Y == 1, 9, 1)
    expected = TermWeightVectorizer(k=9).fit(LONG_TEXTS, LONG_Y, sample_weight)
    with config_context(enable_metadata_routing=True, transform_output="pandas"):
        vectorizer = TermWeightVectorizer(k=9).set_fit_request(sample_weight=True)
        classifier = MultinomialNB().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(vectorizer, classifier)
        pipeline.fit(LONG_TEXTS, LONG_Y, sample_weight=sample_weight)
    assert vectorizer.vocabulary_ == expected.vocabulary_


@pytest.mark.parametrize("y", [[0.5, 1.5, 2.5, 3], [1] * 4, [[0.5, 2]] * 4])
def test_vectorizer_k_all_accepts_non_classification_targets(y):
    model = make_pipeline(TermWeightVectorizer(k="all"), Ridge()).fit(TEXTS, y)
    vectorizer = model[0]
    assert vectorizer.counts_ is None
    assert vectorizer.vocabulary_ == CountVectorizer().fit(TEXTS).vocabulary_
    with pytest.raises(ValueError, match="inconsistent"):
        vectorizer.fit(TEXTS, y[:3])


@pytest.mark.parametrize("is_fitted", [False, True])
def test_vectorizer_analysis_methods_work_before_and_after_fit(is_fitted):
    vectorizer = TermWeightVectorizer(stop_words=["the"], ngram_range=(1, 2))
    if is_fitted:
        vectorizer.fit(TEXTS, TOPICS)
    text = "The किताब Goal"
    assert vectorizer.build_analyzer()(text.encode()) == ["किताब", "goal", "किताब goal"]
    assert vectorizer.build_tokenizer()(text) == ["The", "किताब", "Goal"]
    assert vectorizer.build_preprocessor()(text) == "the किताब goal"
    assert vectorizer.get_stop_words() == {"the"}
    assert vectorizer.decode(text.encode()) == text


def test_vectorizer_counts_add_by_term_unless_vocabulary_is_incompatible():
    def fit_counts(texts, k=2, **params):
        return TermWeightVectorizer(k=k, **params).fit(texts, [0, 1]).counts_

    total = fit_counts(["apple", "yak"]) + fit_counts(["yak", "zoo"])
    assert total.terms == ("apple", "yak", "zoo")
    assert_array_equal(total.tp.toarray(), [[1, 1, 0], [0, 1, 1]])
    truncated_counts = fit_counts(["apple", "bank cat"])
    assert (truncated_counts + truncated_counts).n == 4
    for incompatible_counts in (
        truncated_counts,
        fit_counts(["ab cd", "ab"], min_df=2, k="all"),
        fit_counts(["Yak", "zoo"], lowercase=False),
    ):
        with pytest.raises(ValueError, match=r"different terms.*k='all'"):
            total + incompatible_counts


def test_vectorizer_stop_words_mutated_after_fit_have_no_effect():
    stop_words = ["the"]
    vectorizer = TermWeightVectorizer(k=2, stop_words=stop_words).fit(TEXTS, TOPICS)
    stop_words.append("goal")
    assert pickle.loads(pickle.dumps(vectorizer)).transform(["goal"]).sum() == 1


@pytest.mark.parametrize("score_func", ["information_gain", "ichi"])
def test_selector_refit_frees_previous_counts_without_garbage_collector(score_func):
    gc.disable()
    try:
        X = CountVectorizer().fit_transform(LONG_TEXTS)
        for strategy in STRATEGIES:
            selector = TermWeightSelector(score_func, k=9, strategy=strategy)
            counts_reference = weakref.ref(selector.fit(X, LONG_Y).counts_)
            selector.fit(X, LONG_Y)
            assert counts_reference() is None
    finally:
        gc.enable()
