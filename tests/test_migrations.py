"""Models saved by each release give the outputs that it recorded for them."""

import json
import pickle
from pathlib import Path

import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

import termweight as tw

from support.datasets import LONG_TEXTS, LONG_Y, TEXTS, TOPICS

SAVED = Path(__file__).parent / "saved"
STATES = (SAVED / "format-3-states.pickle").read_bytes()
COMPACT = json.loads((SAVED / "compact-1-outputs.json").read_text("utf-8"))
COMPACT_2 = json.loads((SAVED / "compact-2-outputs.json").read_text("utf-8"))


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("name", ["NFD words", "NFD characters", "NFD stream"])
def test_format_3_vectorizer_on_decomposed_text_gives_recorded_matrix(name, resaved):
    saved = pickle.loads(STATES)
    vectorizer, expected = saved["vectorizers"][name]
    if resaved:
        vectorizer = pickle.loads(pickle.dumps(vectorizer))
    texts = saved["texts"]
    assert_array_equal(vectorizer.transform(texts).toarray(), expected)
    assert_array_equal(vectorizer.transform(texts * 999).toarray(), expected * 999)
    pruned = tw.prune_pipeline(vectorizer)
    assert_array_equal(pruned.transform(texts).toarray(), expected)


def test_format_3_vectorizer_in_mid_stream_selects_recorded_terms():
    saved = pickle.loads(STATES)
    vectorizer = saved["mid-stream"].partial_fit(LONG_TEXTS[60:], LONG_Y[60:])
    assert list(vectorizer.vocabulary_) == saved["final terms"]


def test_format_3_pickled_reports_print_recorded_text():
    saved = pickle.loads(STATES)
    actual = {name: str(report) for name, report in saved["reports"].items()}
    assert actual == saved["report texts"]


def test_format_3_skops_reports_and_compact_model_give_recorded_outputs():
    path = SAVED / "format-3-shipped.skops"
    saved = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    assert saved["compact"].predict(TEXTS).tolist() == TOPICS
    for name, report in saved["reports"].items():
        assert str(report) == saved["texts"][name]
        assert report._repr_html_() == saved["html"][name]


def assert_outputs_match(model, X, outputs_by_method):
    expected = dict(outputs_by_method)
    assert model.predict(X).tolist() == expected.pop("predict")
    for method_name, values in expected.items():
        assert_allclose(getattr(model, method_name)(X), values, atol=1e-8)


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("name", COMPACT["outputs"])
def test_compact_format_1_file_gives_recorded_outputs(name, resaved):
    model = tw.CompactClassifier.load(SAVED / f"compact-1-{name}.xz")
    if resaved:
        model = pickle.loads(pickle.dumps(model))
    assert_outputs_match(model, COMPACT["texts"], COMPACT["outputs"][name])


@pytest.mark.parametrize("name", COMPACT_2)
def test_compact_format_2_file_gives_recorded_outputs(name):
    model = tw.CompactClassifier.load(SAVED / f"compact-2-{name}.xz")
    assert_outputs_match(model, COMPACT_2[name]["X"], COMPACT_2[name]["outputs"])
