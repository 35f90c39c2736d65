"""Test `make_text_pipeline`, alone and with the functions that take a pipeline."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.svm import LinearSVC

from termweight import compact_pipeline, explain, make_text_pipeline, prune_pipeline

from support.datasets import LONG_TEXTS, LONG_Y, TEXTS, TOPICS

MULTILABEL_Y = np.column_stack([LONG_Y == 0, LONG_Y <= 1, LONG_Y == 2]).astype(int)


def test_text_pipeline_by_default_has_documented_steps():
    pipeline = make_text_pipeline()
    assert type(pipeline) is Pipeline
    assert list(pipeline.named_steps) == ["terms", "tfidf", "estimator"]
    assert list(pipeline["terms"].named_transformers) == ["words", "characters"]
    assert pipeline["terms"]["words"].k == pipeline["terms"]["characters"].k == 10_000
    assert type(pipeline["estimator"]) is LinearSVC
    assert pipeline["estimator"].get_params() == LinearSVC().get_params()


def test_text_pipeline_with_all_terms_matches_sklearn_features():
    expected = make_pipeline(
        make_union(
            CountVectorizer(ngram_range=(1, 2)),
            CountVectorizer(analyzer="char_wb", ngram_range=(2, 5)),
        ),
        TfidfTransformer(sublinear_tf=True),
    ).fit_transform(LONG_TEXTS)
    actual = make_text_pipeline(k="all")[:-1].fit_transform(LONG_TEXTS, LONG_Y)
    assert_allclose(actual.toarray(), expected.toarray())


def test_text_pipeline_with_k_selects_k_terms_in_each_vectorizer():
    union = make_text_pipeline(k=30).fit(LONG_TEXTS, LONG_Y)["terms"]
    assert len(union["words"].vocabulary_) == len(union["characters"].vocabulary_) == 30


@pytest.mark.parametrize("estimator", [None, LinearSVC(tol=0.5)])
def test_text_pipeline_when_fitted_leaves_other_estimators_unfitted(estimator):
    first, second = make_text_pipeline(estimator), make_text_pipeline(estimator)
    first.fit(TEXTS, TOPICS)
    assert first["estimator"].tol == (estimator or LinearSVC()).tol
    assert not hasattr(second["estimator"], "coef_")
    assert not hasattr(estimator, "coef_")


def test_text_pipeline_on_thai_text_keeps_word_analyzer():
    pipeline = make_text_pipeline().fit(["อาหารอร่อยมาก", "บริการแย่มาก"], ["good", "bad"])
    assert list(pipeline["terms"]["words"].vocabulary_) == [
        "บริการแย่มาก",
        "อาหารอร่อยมาก",
    ]
    assert pipeline.predict(["อร่อยดี", "แย่จัง"]).tolist() == ["good", "bad"]


def test_text_pipeline_in_grid_search_applies_nested_parameters():
    grid = {
        "terms__words__k": [5, 20],
        "terms__characters__k": [7],
        "estimator__C": [2],
    }
    search = GridSearchCV(make_text_pipeline(), grid, cv=2, error_score="raise")
    best = search.fit(LONG_TEXTS, LONG_Y).best_estimator_
    assert best["estimator"].C == 2
    assert (
        best["estimator"].n_features_in_ == search.best_params_["terms__words__k"] + 7
    )


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (None, LONG_Y),
        (CalibratedClassifierCV(LinearSVC(), cv=2, ensemble=False), LONG_Y),
        (OneVsRestClassifier(LinearSVC()), MULTILABEL_Y),
    ],
    ids=["default", "calibrated", "multilabel"],
)
def test_text_pipeline_when_compacted_pruned_or_explained_keeps_predictions(
    estimator, y
):
    pipeline = make_text_pipeline(estimator, k=100).fit(LONG_TEXTS, y)
    expected = pipeline.predict(LONG_TEXTS)
    assert_array_equal(prune_pipeline(pipeline).predict(LONG_TEXTS), expected)
    assert np.mean(compact_pipeline(pipeline).predict(LONG_TEXTS) == expected) > 0.97
    if y.ndim == 1:
        assert explain(pipeline, LONG_TEXTS[0]).label == expected[0]
    else:
        assert explain(pipeline, LONG_TEXTS[0], label=1).label == 1


def test_text_pipeline_with_multilabel_y_raises_error_that_docstring_quotes():
    message = "y should be a 1d array"
    with pytest.raises(ValueError, match=message):
        make_text_pipeline(k=10).fit(LONG_TEXTS, MULTILABEL_Y)
    assert message in make_text_pipeline.__doc__
