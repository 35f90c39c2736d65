"""scikit-learn's callbacks receive the tasks of a fit, and leave no state behind."""

import pickle
import re

import dask.bag
import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import termweight as tw

from support.datasets import LONG_TEXTS, LONG_Y, TEXTS, TOPICS

X_COUNTS = CountVectorizer().fit_transform(LONG_TEXTS)
VECTORIZER = tw.TermWeightVectorizer(k=9)
SEARCH = tw.TermWeightSelectorCV(param_grid={"k": [5, 9]}, cv=2)
each_estimator = pytest.mark.parametrize(
    ("estimator", "X"),
    [(VECTORIZER, LONG_TEXTS), (SEARCH, X_COUNTS)],
    ids=["vectorizer", "search"],
)
pytestmark = pytest.mark.filterwarnings("ignore:The auto-propagated callbacks")


class RecordingCallback(FitCallback):
    """Record each hook call, and raise at the end of the task `failing_task_name`."""

    def __init__(self, failing_task_name=None):
        self.failing_task_name = failing_task_name
        self.events = []

    def teardown(self, estimator, context):
        self.events.append(("teardown", context.task_name, context.task_id))

    def on_fit_task_begin(self, estimator, context):
        self.events.append(("begin", context.task_name, context.task_id))

    def on_fit_task_end(self, estimator, context):
        if context.task_name == self.failing_task_name:
            raise RuntimeError("The hook failed.")
        self.events.append(("end", context.task_name, context.task_id))

    def list_events(self):
        return [f"{hook} {name}" for hook, name, _ in self.events if name != "step"]

    def list_ended_ids(self, task_name):
        return [event[2] for event in self.events if event[:2] == ("end", task_name)]


class SplittingVectorizer(tw.TermWeightVectorizer):
    def build_tokenizer(self):
        return str.split

    def transform(self, raw_documents):
        return super().transform(raw_documents)


def raise_value_error(X, y):
    raise ValueError("The score function failed.")


@pytest.fixture
def read_completed_bars(capsys, monkeypatch):
    """Return a function that lists the labels of the bars, which must be at 100%."""
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("TTY_COMPATIBLE", "0")

    def read_labels():
        bars = re.findall(r"^ *(.+?) +━+ +(\d+)%", capsys.readouterr().out, re.M)
        assert {percentage for _, percentage in bars} == {"100"}
        return [label for label, _ in bars]

    return read_labels


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
@pytest.mark.parametrize("cls", [tw.TermWeightVectorizer, SplittingVectorizer])
@pytest.mark.parametrize("container", [list, pd.Series, lambda x: (t for t in x)])
def test_vectorizer_with_any_container_reports_each_task_once(method, cls, container):
    callback = RecordingCallback()
    getattr(cls(k=2).set_callbacks(callback), method)(container(TEXTS), TOPICS)
    for name in "fit", "read-documents", "tokenize-documents", "select-terms":
        events = [event for event in callback.list_events() if event.endswith(name)]
        assert events[:2] == [f"begin {name}", f"end {name}"]
    assert callback.list_events()[8:] == ["teardown fit"]


@pytest.mark.parametrize("analyzer", ["auto", "word", "char_wb", str.split])
def test_vectorizer_with_any_analyzer_selects_after_tokenizing(analyzer):
    callback = RecordingCallback()
    vectorizer = tw.TermWeightVectorizer(k=2, analyzer=analyzer)
    vectorizer.set_callbacks(callback).fit(TEXTS, TOPICS)
    assert callback.list_events()[1] == "begin read-documents"
    assert callback.list_events()[4:-2] == [
        "end tokenize-documents",
        "begin select-terms",
        "end select-terms",
    ]
    assert sorted(callback.list_ended_ids("step")) == sorted([*range(100)] * 2)


@pytest.mark.parametrize("length", [0, 1, 20_000, 10**6])
def test_vectorizer_with_any_length_hint_reports_steps_while_reading(length):
    callback = RecordingCallback()
    step_counts = []

    class Documents:
        def __length_hint__(self):
            return length

        def __iter__(self):
            yield from TEXTS * 5000
            step_counts.append(len(callback.list_ended_ids("step")))

    vectorizer = tw.TermWeightVectorizer(k=2, analyzer="word").set_callbacks(callback)
    vectorizer.fit(Documents(), TOPICS * 5000)
    assert step_counts[0] > 0
    assert callback.list_events()[-2:] == ["end fit", "teardown fit"]


def test_vectorizer_on_dask_reports_counting_and_selection():
    callback = RecordingCallback()
    texts, y = (dask.bag.from_sequence(x, npartitions=2) for x in (TEXTS, TOPICS))
    with dask.config.set(scheduler="synchronous"):
        clone(VECTORIZER).set_callbacks(callback).fit(texts, y)
    assert callback.list_events() == [
        "begin fit",
        "begin count-partitions",
        "end count-partitions",
        "begin select-terms",
        "end select-terms",
        "end fit",
        "teardown fit",
    ]


def test_vectorizer_partial_fit_and_transform_call_no_hooks():
    callback = RecordingCallback()
    vectorizer = clone(VECTORIZER).set_callbacks(callback)
    vectorizer.partial_fit(TEXTS, TOPICS).transform(TEXTS)
    assert callback.events == []


def test_search_with_failing_candidates_reports_every_candidate():
    callback = RecordingCallback()
    param_grid = [
        {"k": [5], "estimator__alpha": [1, -1]},
        {"k": [5, 9], "score_func": [raise_value_error], "strategy": ["top_k"]},
    ]
    search = clone(SEARCH).set_params(param_grid=param_grid).set_callbacks(callback)
    with pytest.warns(FitFailedWarning, match="6 fits failed out of 8") as warnings:
        search.fit(X_COUNTS, LONG_Y)
    assert warnings[0].filename == __file__
    fold = ["begin fold", *["begin candidate", "end candidate"] * 4, "end fold"]
    last_events = ["begin refit", "end refit", "end fit", "teardown fit"]
    assert callback.list_events() == ["begin fit", *fold, *fold, *last_events]
    assert callback.list_ended_ids("candidate") == [0, 1, 2, 3] * 2


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_search_with_two_jobs_prints_in_the_main_process(backend, capsys):
    with joblib.parallel_config(backend):
        clone(SEARCH).set_params(n_jobs=2, verbose=1).fit(X_COUNTS, LONG_Y)
    assert re.findall(r"fold (\S+):", capsys.readouterr().out) == ["1/2", "2/2"]


def test_search_with_two_jobs_and_generator_cv_shows_each_fold(read_completed_bars):
    search = clone(SEARCH).set_params(cv=KFold(2).split(X_COUNTS), n_jobs=2)
    search.set_callbacks(ProgressBar()).fit(X_COUNTS, LONG_Y)
    assert sorted(read_completed_bars()) == [
        f"TermWeightSelectorCV - {task}" for task in ("fit", "fold #0", "fold #1")
    ]


@pytest.mark.parametrize("enable_routing", [False, True])
def test_progress_bar_of_grid_search_propagates_through_pipeline(
    enable_routing, read_completed_bars
):
    pipeline = make_pipeline(VECTORIZER, SEARCH, MultinomialNB())
    grid_search = GridSearchCV(pipeline, {"multinomialnb__alpha": [1]}, cv=2)
    grid_search.set_callbacks(ProgressBar(max_propagation_depth=None))
    with config_context(enable_metadata_routing=enable_routing):
        grid_search.fit(LONG_TEXTS, LONG_Y)
    labels = read_completed_bars()
    assert labels.count("TermWeightVectorizer - read-documents #0") == 3
    assert labels.count("TermWeightSelectorCV - fold #1") == 3


@each_estimator
def test_verbose_with_callbacks_prints_the_same_lines(estimator, X, capsys):
    estimator = clone(estimator).set_params(verbose=1).fit(X, LONG_Y)
    expected_output = capsys.readouterr().out
    estimator.set_callbacks(RecordingCallback()).fit(X, LONG_Y)
    assert capsys.readouterr().out == expected_output != ""


@pytest.mark.parametrize(
    ("estimator", "X", "task_name"),
    [(VECTORIZER, LONG_TEXTS, "step"), (SEARCH, X_COUNTS, "candidate")],
    ids=["vectorizer", "search"],
)
def test_fit_with_failing_hook_raises_and_changes_nothing(estimator, X, task_name):
    callback = RecordingCallback(failing_task_name=task_name)
    estimator = clone(estimator).fit(X, LONG_Y).set_callbacks(callback)
    expected_hash = joblib.hash(estimator)
    expected_names = set(vars(estimator))
    with pytest.raises(RuntimeError, match="The hook failed"):
        estimator.fit(X, np.roll(LONG_Y, 1))
    assert callback.list_events()[-1] == "teardown fit"
    assert joblib.hash(estimator) == expected_hash
    assert set(vars(estimator)) == expected_names


@pytest.mark.parametrize(
    ("estimator", "X"),
    [(VECTORIZER, LONG_TEXTS), (SplittingVectorizer(), LONG_TEXTS), (SEARCH, X_COUNTS)],
    ids=["vectorizer", "subclass", "search"],
)
def test_saving_fitted_estimator_omits_callbacks(estimator, X):
    expected = clone(estimator).fit(X, LONG_Y)
    actual = clone(estimator).set_callbacks(ProgressBar()).fit(X, LONG_Y)
    saved = pickle.dumps(actual)
    assert b"callback" not in saved.replace(__name__.encode(), b"")
    loaded = pickle.loads(saved)
    assert vars(loaded).keys() == vars(expected).keys()
    assert_array_equal(loaded.transform(X).toarray(), expected.transform(X).toarray())
    actual_types, expected_types = (
        skops.io.get_untrusted_types(data=skops.io.dumps(model))
        for model in (actual, expected)
    )
    assert actual_types == expected_types


@each_estimator
def test_pickling_unfitted_estimator_retains_callbacks(
    estimator, X, read_completed_bars
):
    estimator = clone(estimator).set_callbacks(ProgressBar())
    pickle.loads(pickle.dumps(estimator)).fit(X, LONG_Y)
    assert f"{type(estimator).__name__} - fit" in read_completed_bars()


def test_pruning_pipeline_with_callbacks_omits_them():
    steps = [clone(x).set_callbacks(RecordingCallback()) for x in (VECTORIZER, SEARCH)]
    pipeline = make_pipeline(*steps, MultinomialNB()).set_callbacks(ProgressBar())
    pruned = tw.prune_pipeline(pipeline.fit(LONG_TEXTS, LONG_Y))
    assert b"callback" not in pickle.dumps(pruned)
    assert_array_equal(pruned.predict(LONG_TEXTS), pipeline.predict(LONG_TEXTS))
