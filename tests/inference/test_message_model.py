"""One message alone has the scores of the original pipeline, and of a batch."""

import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from termweight import compact_pipeline
from termweight._inference.text import document_counter

from support.datasets import LONG_TEXTS, LONG_Y

CHAR_WB = {"analyzer": "char_wb", "ngram_range": (2, 4)}
MESSAGES = ["", "?", "Wörd1 wörd1 the wörd20", "x" * 40 + " wörd3", LONG_TEXTS[0]]


@pytest.mark.parametrize("max_histogram_size", [0, 20_000])
@pytest.mark.parametrize("norm", ["l2", "l1", None])
@pytest.mark.parametrize(
    "options",
    [
        [CHAR_WB],
        [{"ngram_range": (1, 2)}, CHAR_WB, {"analyzer": "char"}],
        [{"binary": True}, CHAR_WB | {"binary": True}],
        [{"binary": True}, CHAR_WB],
    ],
)
def test_single_message_scores_match_batch_and_pipeline(
    options, norm, max_histogram_size, monkeypatch
):
    monkeypatch.setattr(document_counter, "MAX_HISTOGRAM_SIZE", max_histogram_size)
    union = make_union(*(CountVectorizer(**params) for params in options))
    tfidf = TfidfTransformer(sublinear_tf=True, norm=norm)
    pipeline = make_pipeline(union, tfidf, LinearSVC(dual=False))
    compact = compact_pipeline(pipeline.fit(LONG_TEXTS, LONG_Y))
    actual = [compact.decision_function([message])[0] for message in MESSAGES]
    assert_allclose(actual, compact.decision_function(MESSAGES), atol=1e-8)
    assert_allclose(actual, pipeline.decision_function(MESSAGES), atol=0.05)
