"""Saved estimators. The files in saved/ are from releases: never remake them."""

import inspect
import pickle
import pickletools
import re
import sys
import typing
from copy import deepcopy
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.feature_selection import chi2
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

import termweight as tw

from support import datasets
from support.datasets import (
    CHI2_BINARY,
    METRICS,
    TEXTS,
    TOPICS,
    X_BINARY,
    X_MULTICLASS,
    Y_BINARY,
    Y_MULTICLASS,
    lift,
    make_count_matrix,
)
from support.reference import Reference

SAVED = Path(__file__).parent / "saved"


def fit_saved_models():
    """Fit one of each object that users save. A new format adds a file of these."""
    return {
        "selector": tw.TermWeightSelector("chi2", k=3).fit(X_MULTICLASS, Y_MULTICLASS),
        "partial": tw.TermWeightSelector(partial(tw.bns, clip=0.1), min_df=3).fit(
            X_BINARY, Y_BINARY
        ),
        "coverage": tw.TermWeightSelector(k=3, strategy="coverage").fit(
            X_MULTICLASS, Y_MULTICLASS
        ),
        "plain": tw.TermWeightSelector(chi2, k=1).fit(X_BINARY[:, :4], Y_BINARY),
        "mid-stream": tw.TermWeightSelector("chi2").partial_fit(
            X_BINARY[:4], Y_BINARY[:4], [0, 1]
        ),
        "cv": tw.TermWeightSelectorCV(param_grid={"k": [3]}, cv=2).fit(
            X_MULTICLASS, Y_MULTICLASS
        ),
        "transformer": tw.TermWeightTransformer(norm=None).fit(X_BINARY, Y_BINARY),
        "counts": tw.count_terms(3 * X_BINARY, Y_BINARY),
        "vectorizer": tw.TermWeightVectorizer(
            "cmfs", k=2, ngram_range=(1, 2), stop_words=["the"]
        ).fit(TEXTS, TOPICS),
        "all terms": tw.TermWeightVectorizer(k="all", analyzer="char").fit(["ab", "b"]),
        "text mid-stream": tw.TermWeightVectorizer(k=2, min_df=2).partial_fit(
            TEXTS[:3], TOPICS[:3]
        ),
    }


def load_skops(data):
    """Load a skops file, trusting only the types that the manual names."""
    manual = (SAVED.parent.parent / "docs" / "deploying.md").read_text("utf-8")
    named = re.findall(r"`(termweight\.[\w.]+)`", manual)
    others = [
        t for t in skops.io.get_untrusted_types(data=data) if "termweight._" not in t
    ]
    return skops.io.loads(data, trusted=named + others)


@pytest.mark.parametrize(
    "source",
    [
        *("format-1.pickle", "format-2.pickle", "format-3.pickle", "format-3.skops"),
        *("format-4.pickle", "format-4.skops", "pickle", "skops"),
    ],
)
def test_saved_estimators_load_completely_from_every_format(source):
    if source == "skops":
        saved = load_skops(skops.io.dumps(fit_saved_models()))
    elif source.endswith(".skops"):
        saved = load_skops((SAVED / source).read_bytes())
    else:
        data = (
            (SAVED / source).read_bytes()
            if "." in source
            else pickle.dumps(fit_saved_models())
        )
        saved = pickle.loads(data)

    selector = saved["selector"]
    assert_array_equal(selector.transform(X_MULTICLASS), X_MULTICLASS[:, 1:])
    assert_allclose(selector.scores_, [10, 10, 10, 40 / 9])
    assert_allclose(selector.pvalues_[0], 3 * 0.0015654, rtol=1e-4)
    assert_array_equal(selector.classes_, ["a", "b", "c"])
    assert_array_equal(selector.set_params(k=4).get_ranking(), [2, 1, 3, 0])
    assert tw.top_terms(selector, labels=["c"]).to_dict()["term"] == ["x3"]

    assert_array_equal(saved["partial"].get_support(True), [0, 1, 2, 3])
    assert_allclose(saved["partial"].scores_[0], 2 * 1.28155, rtol=1e-5)
    assert_array_equal(saved["coverage"].get_ranking(), [2, 1, 3])
    assert_array_equal(saved["plain"].get_support(True), [0])
    assert_allclose(
        saved["mid-stream"].partial_fit(X_BINARY[4:], Y_BINARY[4:]).scores_, CHI2_BINARY
    )
    assert saved["cv"].best_params_ == {"k": 3}
    assert saved["cv"].cv_results_["mean_test_score"] == saved["cv"].best_score_
    assert_array_equal(saved["cv"].transform(X_MULTICLASS), X_MULTICLASS[:, 1:])
    assert_allclose(saved["transformer"].transform(X_BINARY)[0, 0], np.log(81))
    expected = Reference(3 * X_BINARY, Y_BINARY).per_class("ichi")
    assert_allclose(tw.ichi.per_class(saved["counts"]), expected)
    if source == "format-1.pickle":
        with pytest.raises(ValueError, match="fitted again"):
            tw.top_terms(saved["transformer"])
        return
    assert tw.top_terms(saved["transformer"], 1).to_dict()["term"] == ["x5", "x0"]
    assert_array_equal(saved["vectorizer"].transform(["Vote vote"]).toarray(), [[0, 2]])
    report = tw.top_terms(saved["vectorizer"]).to_dict()
    # (tf + 1)^2 / ((term_tf + 2 classes) (6 tokens in the class + 10 terms))
    assert (report["term"], report["score"]) == (["vote", "goal"], [9 / 64] * 2)
    assert saved["all terms"].vocabulary_ == {"a": 0, "b": 1}
    if source != "format-2.pickle":
        streamed = saved["text mid-stream"].partial_fit(TEXTS[3:], TOPICS[3:])
        assert streamed.vocabulary_ == {"goal": 0, "vote": 1}


STATES = (SAVED / "format-1-states.pickle").read_bytes()
# The saved files refer to the custom metric `lift` under this module name.
sys.modules["cases"] = datasets


@pytest.mark.filterwarnings("ignore:X has no zeros")
@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("name", pickle.loads(STATES)["selectors"])
def test_format_1_selector_keeps_columns_in_every_state(name, resaved):
    """The file has the rankings that 0.1.0 gave, also where it had not ranked yet."""
    saved = pickle.loads(STATES)
    selector, expected = saved["selectors"][name], saved["rankings"][name]
    if resaved:
        selector = pickle.loads(pickle.dumps(selector))
    assert_array_equal(selector.get_support(True), np.sort(expected))
    assert_array_equal(selector.get_ranking(), expected)


def test_format_1_states_load_completely():
    saved = pickle.loads(STATES)
    longer = saved["selectors"]["stray labels"].set_params(k=40)
    refit = tw.TermWeightSelector(k=40).fit_counts(longer.counts_)
    assert_array_equal(longer.get_ranking(), refit.get_ranking())
    assert saved["selectors"]["frame"].feature_names_in_[-1] == "w59"
    assert str(saved["report"]) == saved["report text"]
    expected = (saved["Y"].T * saved["weight"]) @ saved["X"]
    assert_allclose(saved["multilabel counts"].tf.toarray(), expected)
    selector, search, transformer = saved["unfitted"]
    assert selector.get_params() == tw.TermWeightSelector("bns", k=7).get_params()
    assert search.get_params() == tw.TermWeightSelectorCV(cv=3).get_params()
    assert transformer.tf == "raw"


STATES_2 = (SAVED / "format-2-states.pickle").read_bytes()


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("name", pickle.loads(STATES_2)["vectorizers"])
def test_format_2_vectorizer_gives_recorded_matrix(name, resaved):
    """Their words end at a joiner, and they cut Chinese into phrases."""
    vectorizer, texts, expected, report = pickle.loads(STATES_2)["vectorizers"][name]
    if resaved:
        vectorizer = pickle.loads(pickle.dumps(vectorizer))
    for model in vectorizer, tw.prune_pipeline(vectorizer):
        assert_array_equal(model.transform(texts).toarray(), expected)
    assert_array_equal(vectorizer.transform(texts * 999).toarray(), expected * 999)
    actual = tw.top_terms(vectorizer).to_dict()
    assert_allclose(actual.pop("score"), report.pop("score"))
    assert actual == report
    assert vectorizer.counts_.terms == tuple(vectorizer.vocabulary_)


def test_format_2_states_load_completely():
    saved = pickle.loads(STATES_2)
    for name, selector in saved["selectors"].items():
        assert_array_equal(selector.get_ranking(), saved["rankings"][name])
    assert saved["selectors"]["frames"].counts_.label_names == tuple("abcd")
    assert str(saved["report"]) == saved["report text"]
    expected = tw.TermWeightVectorizer("bns", k=7, analyzer="word", strategy="coverage")
    assert saved["unfitted"].get_params() == expected.get_params()


def test_format_3_compact_model_and_explanation_load_from_pickle():
    compact_model, report = pickle.loads(
        (SAVED / "format-3-shipped.pickle").read_bytes()
    )
    assert compact_model.predict(TEXTS).tolist() == TOPICS
    assert str(report) == str(tw.explain(compact_model, "goal goal vote"))
    assert_allclose(report.to_dict()["contribution"], np.log([9, 1 / 3]), rtol=0.01)


def test_pickle_refers_to_public_names_only():
    data = pickle.dumps(
        [fit_saved_models(), tw.TermWeightSelector(tw.ichi)], protocol=2
    )
    names = [
        arg.split() for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"
    ]
    termweight_names = [name for name in names if name[0].startswith("termweight")]
    assert sorted(termweight_names) == [
        ["termweight", name] for name in ("_restore", "bns", "ichi")
    ]


@pytest.mark.parametrize("name", [n for n in tw.__all__ if n[0].isupper()])
def test_public_class_has_source_and_type_hints(name):
    assert re.search(rf"class {name}[(:]", inspect.getsource(getattr(tw, name)))
    typing.get_type_hints(getattr(tw, name))


class SelectorSubclass(tw.TermWeightSelector):
    def __init__(self, format="csr", selection=None):
        super().__init__(k=2)
        self.format, self.selection = format, selection


def test_pickled_subclass_keeps_own_parameters():
    loaded = pickle.loads(
        pickle.dumps(SelectorSubclass("coo", 7).fit(X_BINARY, Y_BINARY))
    )
    assert (type(loaded), loaded.format, loaded.selection) == (
        SelectorSubclass,
        "coo",
        7,
    )
    assert_array_equal(loaded.get_support(True), [0, 5])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("k", [3, "all"])
@pytest.mark.parametrize("is_used", [False, True])
def test_reading_selector_state_keeps_hash(method, k, is_used):
    """The exception is the first transform, which the pickle has to record."""
    X, y = make_count_matrix()
    selector = getattr(tw.TermWeightSelector("chi2", k=k), method)(X, y)
    if is_used:
        selector.transform(X)
    before = joblib.hash(selector)
    if is_used:
        selector.transform(X[:5])
    selector.pvalues_, selector.get_ranking(), tw.top_terms(selector)
    selector.set_params(k=20).get_ranking()
    assert joblib.hash(selector.set_params(k=k)) == before


@pytest.mark.parametrize(
    ("name", "X"),
    [("vectorizer", TEXTS), ("transformer", X_BINARY), ("plain", X_BINARY[:, :4])],
)
def test_transform_keeps_hash_of_estimator_that_accepts_no_chunk(name, X):
    estimator = fit_saved_models()[name]
    before = joblib.hash(estimator)
    estimator.transform(X)
    assert joblib.hash(estimator) == before


def test_pipeline_memory_reuses_fitted_steps(tmp_path, capsys):
    vectorizer = tw.TermWeightVectorizer(k=4, verbose=1)
    steps = vectorizer, tw.TermWeightSelector(k=2), MultinomialNB()
    make_pipeline(*steps, memory=str(tmp_path)).fit(TEXTS, TOPICS).predict(TEXTS)
    assert "selected 4 terms" in capsys.readouterr().out
    cached = make_pipeline(*steps, memory=str(tmp_path)).fit(TEXTS, TOPICS)
    assert capsys.readouterr().out == ""
    with pytest.raises(ValueError, match="two passes"):
        cached[1].partial_fit(cached[0].transform(TEXTS), TOPICS)


ROUND_TRIPS = {
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "skops": lambda model: load_skops(skops.io.dumps(model)),
    "deepcopy": deepcopy,
}


@pytest.mark.parametrize("round_trip", ROUND_TRIPS.values(), ids=ROUND_TRIPS)
@pytest.mark.parametrize(
    ("estimator", "method", "X", "y"),
    [
        (tw.TermWeightVectorizer(k=2), "partial_fit", TEXTS, TOPICS),
        (tw.TermWeightSelector(k=2), "partial_fit", X_BINARY, Y_BINARY),
        (tw.TermWeightSelector(k=2), "fit", X_BINARY, Y_BINARY),
    ],
)
def test_loaded_estimator_rejects_chunk_only_if_used(
    estimator, method, X, y, round_trip
):
    estimator = getattr(clone(estimator), method)(X, y)
    assert round_trip(estimator).partial_fit(X, y).counts_.n == 2 * len(y)
    estimator.transform(X)
    with pytest.raises(ValueError, match="two passes"):
        round_trip(round_trip(estimator)).partial_fit(X, y)


@pytest.mark.parametrize("round_trip", ROUND_TRIPS.values(), ids=ROUND_TRIPS)
def test_loaded_stream_with_retained_documents_can_change_analyzer(round_trip):
    vectorizer = tw.TermWeightVectorizer(k="all").partial_fit(["OK"], ["a"], None, [2])
    vectorizer = round_trip(vectorizer).partial_fit(["我喜欢猫"], ["b"])
    assert {"o", "ok", "喜欢"} <= set(vectorizer.vocabulary_)
    assert_array_equal(vectorizer.counts_.pos, [2, 1])


def test_format_3_stream_rejects_chunk_that_overturns_analyzer():
    saved = pickle.loads((SAVED / "format-3.pickle").read_bytes())
    with pytest.raises(ValueError, match="analyzer='auto' chose 'word'"):
        saved["text mid-stream"].partial_fit(["我喜欢这部电影"] * 4, TOPICS)


def list_key_paths(state, prefix=""):
    """List the keys of nested dictionaries as dotted paths."""
    paths = []
    for key, value in (state or {}).items():
        is_nested = isinstance(value, dict) and value
        paths += (
            list_key_paths(value, f"{prefix}{key}.") if is_nested else [prefix + key]
        )
    return paths


def prefix_keys(prefix, keys):
    return [f"{prefix}.{key}" for key in keys.split()]


STREAM_KEYS = [
    *("counts", "declared_classes", "is_used"),
    *prefix_keys("params", "score_func strategy score_params pos_label min_df n_jobs"),
]
TEXT_PARAMS = (
    "input encoding decode_error lowercase strip_accents preprocessor analyzer "
    "ngram_range token_pattern tokenizer stop_words min_df max_df binary dtype"
)
FITTED_KEYS = {
    "selector": [
        *STREAM_KEYS,
        *prefix_keys("selection", "scores min_df_mask order pvalues"),
    ],
    "text mid-stream": [
        *STREAM_KEYS,
        *("uses_overrides", "k", "input_was_2d"),
        *prefix_keys("selection", "terms counts"),
        *prefix_keys("selection.totals", "n n_classes n_terms pos"),
        *prefix_keys("analyzer_options", f"{TEXT_PARAMS} normalize"),
        *prefix_keys("text_params", TEXT_PARAMS),
        *prefix_keys("script_detection", "n_unsegmented n_documents is_unsegmented"),
        *prefix_keys(
            "script_detection.retained",
            "texts sample_weight multilabel classes label_names rows class_indices "
            "n_rows",
        ),
    ],
    "transformer": ["score_func", "score_params"],
    "cv": [],
}


@pytest.mark.parametrize("name", FITTED_KEYS)
def test_saved_keys_match_format_4(name):
    """A change to these keys needs a new format number and a migration."""
    saved = fit_saved_models()[name].__getstate__()
    assert saved["format"] == 4
    assert set(saved["state"]) == {"attributes", "fitted"}
    assert [key for key in saved["state"]["attributes"] if key.startswith("_")] == []
    assert set(list_key_paths(saved["state"]["fitted"])) == set(FITTED_KEYS[name])


@pytest.mark.parametrize("source", ["format-1", "format-2", "format-3"])
def test_migration_leaves_no_private_attribute(source):
    for model in pickle.loads((SAVED / f"{source}.pickle").read_bytes()).values():
        attributes = model.__getstate__()["state"].get("attributes", {})
        assert [key for key in attributes if key.startswith("_")] == []


@pytest.mark.parametrize("name", FITTED_KEYS)
def test_pickle_keeps_attributes_of_users_and_scikit_learn(name):
    estimator = fit_saved_models()[name]
    custom = {"_params": 1, "_state": None, "fitted": 3, "attributes": 4}
    vars(estimator).update(custom)
    with config_context(enable_metadata_routing=True):
        estimator.set_fit_request(sample_weight="alias")
        loaded = pickle.loads(pickle.dumps(estimator))
        assert get_routing_for_object(loaded).consumes("fit", ["alias"]) == {"alias"}
    assert custom.items() <= vars(loaded).items()


@pytest.mark.parametrize(
    "name", ["selector", "cv", "transformer", "counts", "vectorizer"]
)
def test_unpickling_newer_format_raises(name, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr("termweight._persistence.PICKLE_FORMAT_VERSION", 99)
        data = pickle.dumps(fit_saved_models()[name])
    with pytest.raises(ValueError, match=r"format 99.*Upgrade termweight"):
        pickle.loads(data)


@pytest.mark.parametrize(
    "params",
    [
        *({"score_func": getattr(tw, name)} for name in METRICS),
        {"score_func": "pmi", "score_params": {"smoothing": 3}, "pos_label": 1},
        {"score_func": partial(lift, prior=4)},
    ],
)
def test_selector_survives_clone_pickle_and_joblib(params, tmp_path):
    X, y = make_count_matrix()
    selector = tw.TermWeightSelector(k=5, **params).fit(X, y)
    joblib.dump(selector, tmp_path / "model")
    copies = (
        clone(selector).fit(X, y),
        pickle.loads(pickle.dumps(selector)),
        joblib.load(tmp_path / "model"),
    )
    for copy in copies:
        assert_array_equal(copy.transform(X), selector.transform(X))
    for copy in copies:
        assert_array_equal(
            copy.set_params(k=20).get_ranking(), selector.set_params(k=20).get_ranking()
        )
