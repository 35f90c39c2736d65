"""Dask input, on the threaded scheduler and on a local cluster."""

import asyncio
import json
import random

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.feature_selection import f_classif

import termweight as tw

from support.datasets import LONG_TEXTS, LONG_Y, make_count_matrix

pytestmark = [pytest.mark.dask, pytest.mark.timeout(120)]

X, Y = make_count_matrix(rows=120, terms=80)
# Sort the rows by label, so that some blocks contain only one class.
X = sparse.csr_array(X[Y.argsort()])
Y = np.sort(Y)
ROW_RANGES = [(0, 10), (10, 10), (10, 50), (50, 51), (51, 90), (90, 120)]
# Any free port on loopback, since each pytest-xdist worker starts a cluster.
CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "threads_per_worker": 1,
}


@pytest.fixture(scope="module")
def cluster_client():
    with (
        LocalCluster(n_workers=2, **CLUSTER_OPTIONS) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    with dask.config.set(scheduler=cluster_client), cluster_client.as_current():
        yield cluster_client


@pytest.fixture(params=["threads", "distributed"])
def scheduler(request):
    if request.param == "distributed":
        request.getfixturevalue("client")


def make_dask_array(
    values, known_sizes=False, load_block=lambda block: block, row_ranges=ROW_RANGES
):
    arrays = [
        da.from_delayed(
            dask.delayed(load_block)(values[start:stop]),
            shape=(stop - start if known_sizes else np.nan, *values.shape[1:]),
            meta=values[:0],
        )
        for start, stop in row_ranges
    ]
    return da.concatenate(arrays)


def make_dask_series(values):
    make_series = dask.delayed(pd.Series)
    return dd.from_delayed(
        [make_series(values[start:stop]) for start, stop in ROW_RANGES]
    )


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("known_sizes", [False, True])
@pytest.mark.parametrize("metric_name", ["ig", "ichi"])
def test_dask_selector_fit_and_lazy_transform_match_in_memory(metric_name, known_sizes):
    weight = np.arange(120) % 3
    reference = tw.TermWeightSelector(metric_name, k=20).fit(X, Y, weight)
    X_lazy = make_dask_array(X, known_sizes)
    y = Y if known_sizes else make_dask_array(Y)
    sample_weight = weight if known_sizes else make_dask_array(weight)
    selector = tw.TermWeightSelector(metric_name, k=20).fit(X_lazy, y, sample_weight)
    assert_array_equal(selector.get_ranking(), reference.get_ranking())
    X_selected = selector.transform(X_lazy)
    assert isinstance(X_selected, da.Array)
    assert X_selected.shape[1] == 20
    assert_array_equal(X_selected.compute().toarray(), reference.transform(X).toarray())


@pytest.mark.usefixtures("client")
def test_dask_count_terms_string_series_matches_dense_product():
    labels = np.array(["w", "xx", "yyy", "z"])[Y]
    counts = tw.count_terms(make_dask_array(X), make_dask_series(labels))
    assert_array_equal(counts.classes, ["w", "xx", "yyy", "z"])
    assert_array_equal(counts.tf.toarray(), np.eye(4)[Y].T @ X)


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("container", [make_dask_array, sparse.csr_array])
def test_dask_count_terms_multilabel_matches_dense_product(container):
    labels = make_count_matrix(rows=120, multilabel=True)[1]
    counts = tw.count_terms(
        make_dask_array(X, known_sizes=container is not make_dask_array),
        container(labels),
    )
    assert_array_equal(counts.tf.toarray(), labels.T @ X)
    assert counts.n == 120


@pytest.mark.usefixtures("client")
def test_dask_selector_column_chunked_array_matches_in_memory():
    X_lazy = da.from_array(X.toarray(), chunks=(50, 30))
    selector = tw.TermWeightSelector(k=5).fit(X_lazy, Y)
    assert_array_equal(selector.transform(X_lazy), selector.transform(X).toarray())


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (
            make_dask_array(Y, row_ranges=[(0, 9), (9, 10), *ROW_RANGES[2:]]),
            "lengths differ",
        ),
        (
            make_dask_array(Y, row_ranges=[(0, 119)]),
            "inconsistent numbers of samples: 120 and 119",
        ),
        (Y[:119], "inconsistent numbers of samples"),
        (dask.delayed(Y), "Expected a Dask Series"),
        (
            make_dask_array(np.where(np.arange(120) == 12, np.nan, Y)),
            "partition 2.*position 2",
        ),
        (None, "y is None"),
    ],
)
def test_dask_count_terms_invalid_y_raises(y, message):
    with pytest.raises(ValueError, match=message):
        tw.count_terms(make_dask_array(X), y)


@pytest.mark.parametrize("container", [sparse.csc_array, sparse.csr_array])
def test_dask_selector_output_blocks_have_meta_type(container):
    X_lazy = da.from_delayed(dask.delayed(container(X)), X.shape, meta=container(X[:0]))
    X_selected = tw.TermWeightSelector(k=3).fit(X, Y).transform(X_lazy)
    block = X_selected.to_delayed()[0, 0].compute(scheduler="sync")
    assert type(da.utils.meta_from_array(X_selected)) is type(block)


def test_dask_selector_transform_computes_no_blocks():
    X_lazy = make_dask_array(X, load_block=lambda block: 1 / 0)
    assert tw.TermWeightSelector(k=3).fit(X, Y).transform(X_lazy).shape[1] == 3


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (tw.TermWeightSelector(strategy="coverage"), "coverage"),
        (tw.TermWeightSelector(f_classif), "generic score_func"),
        (tw.TermWeightSelectorCV(), "TermWeightSelectorCV"),
    ],
)
def test_dask_selector_requiring_in_memory_input_raises(estimator, name):
    with pytest.raises(ValueError, match=f"{name}.*Dask"):
        estimator.fit(make_dask_array(X), make_dask_array(Y))


def assert_matches_in_memory_fit(vectorizer, texts, y=LONG_Y, weight=None):
    reference = tw.TermWeightVectorizer(
        **vectorizer.get_params() | {"strategy": "round_robin"}
    )
    expected = reference.fit_transform(LONG_TEXTS, y, weight)
    assert vectorizer.vocabulary_ == reference.vocabulary_
    assert (vectorizer.counts_.tp != reference.counts_.tp).nnz == 0
    X_lazy = vectorizer.transform(texts)
    assert isinstance(X_lazy, da.Array)
    assert X_lazy.shape[1] == len(reference.vocabulary_)
    assert (X_lazy.compute() != expected).nnz == 0


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize(
    "params",
    [
        {},
        {
            "score_func": "ichi",
            "analyzer": "char_wb",
            "ngram_range": (2, 3),
            "min_df": 3,
        },
    ],
)
def test_dask_vectorizer_parquet_input_matches_in_memory(params, tmp_path):
    frame = pd.DataFrame(
        {"text": LONG_TEXTS, "label": LONG_Y, "weight": np.arange(120) % 3}
    )
    for i, (start, stop) in enumerate([(0, 0), *ROW_RANGES]):
        frame[start:stop].to_parquet(tmp_path / f"{i}.parquet")
    lazy_frame = dd.read_parquet(tmp_path)
    vectorizer = tw.TermWeightVectorizer(k=20, **params)
    vectorizer.fit(lazy_frame.text, lazy_frame.label, lazy_frame.weight)
    assert_matches_in_memory_fit(vectorizer, lazy_frame.text, weight=frame.weight)
    indicator = pd.get_dummies(LONG_Y).add_prefix("is_")
    labels = dd.from_pandas(indicator, npartitions=3)
    texts = dd.from_pandas(frame, npartitions=3)[["text"]]
    assert isinstance(vectorizer.fit_transform(texts, labels), da.Array)
    assert_matches_in_memory_fit(vectorizer, texts, indicator)


@pytest.mark.usefixtures("client")
def test_dask_vectorizer_invalid_document_or_strategy_raises():
    texts = db.from_sequence(["ab", "cd", "ef", None], partition_size=2)
    labels = db.from_sequence([0, 1, 0, 1], partition_size=2)
    vectorizer = tw.TermWeightVectorizer().fit(["ab", "cd"], [0, 1])
    with pytest.raises(ValueError, match=r"partition 1.*row 1"):
        vectorizer.fit(texts, labels)
    X_lazy = vectorizer.transform(texts)
    with pytest.raises(ValueError, match=r"partition 1.*row 1"):
        X_lazy.compute()
    with pytest.raises(ValueError, match=r"coverage.*Dask"):
        vectorizer.set_params(strategy="coverage").fit(texts, labels)


def test_dask_vectorizer_fit_after_worker_loss_matches_in_memory(tmp_path):
    for i in range(12):
        rows = zip(LONG_TEXTS[10 * i :][:10], LONG_Y[10 * i :].tolist(), strict=False)
        (tmp_path / f"{i:02}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    marker_path = tmp_path / "removed"

    def remove_worker_once(partition):
        worker = get_worker()
        # The worker has results by now, which the scheduler has to compute again.
        if worker.name == 0 and worker.data and not marker_path.exists():
            marker_path.write_text(worker.address)
            future = asyncio.run_coroutine_threadsafe(
                worker.close(executor_wait=False), worker.loop.asyncio_loop
            )
            future.result(timeout=30)
        return partition

    # Workers in threads of this process start and stop without spawning anything.
    with (
        LocalCluster(n_workers=2, processes=False, **CLUSTER_OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        bag = db.read_text(tmp_path / "*.jsonl").map(json.loads)
        texts = bag.pluck(0).map_partitions(remove_worker_once)
        vectorizer = tw.TermWeightVectorizer(k=20, ngram_range=(1, 2))
        vectorizer.fit(texts, bag.pluck(1))
        assert marker_path.read_text() not in client.nthreads()
        assert_matches_in_memory_fit(vectorizer, bag.pluck(0))


FRAME = pd.DataFrame(
    {
        "text": LONG_TEXTS,
        "label": np.unique(LONG_Y, return_inverse=True)[1],
        "weight": np.arange(120) % 3 + 1,
        "key": np.arange(120) * 7 % 5,
        **{f"unused_{i}": 0 for i in range(5)},
    }
)


def filter_rows(frame):
    return frame[frame.weight > 1]


ORDERED_OPERATIONS = {"read": lambda frame: frame, "filter": filter_rows}
SHUFFLES = {
    "sort": lambda frame: frame.sort_values("key"),
    "sort_and_filter": lambda frame: filter_rows(frame.sort_values("key")),
    "shuffle": lambda frame: frame.shuffle("key", ignore_index=True),
    "set_index": lambda frame: frame.set_index("key"),
    "merge": lambda frame: frame.merge(frame[["key"]].drop_duplicates(), on="key"),
}
OPERATIONS = ORDERED_OPERATIONS | SHUFFLES
VECTORIZER = tw.TermWeightVectorizer(k="all").fit(LONG_TEXTS)
SELECTOR = tw.TermWeightSelector(k=30).fit(VECTORIZER.transform(LONG_TEXTS), LONG_Y)


@pytest.fixture(scope="module")
def parquet_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parquet")
    for i in range(8):
        FRAME[15 * i : 15 * (i + 1)].to_parquet(directory / f"{i}.parquet")
    return directory


def assert_counts_match(counts, X, rows):
    """Compare `counts` with the dense product of the weighted labels and `X`."""
    indicator = pd.get_dummies(rows.label).to_numpy().T * rows.weight.to_numpy()
    assert_array_equal(counts.tp.toarray(), indicator @ (X.toarray() > 0))


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("operation", OPERATIONS)
def test_dask_columns_of_one_frame_stay_aligned(operation, parquet_directory):
    frame = OPERATIONS[operation](dd.read_parquet(parquet_directory))
    rows = frame.compute()
    vectorizer = tw.TermWeightVectorizer(k="all")
    vectorizer.fit(frame.text.str.lower(), frame.label, frame.weight)
    assert_counts_match(vectorizer.counts_, vectorizer.transform(rows.text), rows)
    X_lazy = SELECTOR.transform(VECTORIZER.transform(frame[["text"]]))
    selector = tw.TermWeightSelector(k=5).fit(X_lazy, frame.label, frame.weight)
    expected = SELECTOR.transform(VECTORIZER.transform(rows.text))
    assert_counts_match(selector.counts_, expected, rows)


CONVERSIONS = {
    "series": lambda column: column,
    "array": lambda column: column.to_dask_array(),
    "sized_array": lambda column: column.to_dask_array().compute_chunk_sizes(),
    "bag": lambda column: column.to_bag(),
    "repartitioned": lambda column: column.repartition(npartitions=5),
    "in_memory": lambda column: column.compute(),
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("operation", ["filter", "persisted_sort"])
def test_dask_mixed_collections_match_in_memory(
    operation, conversion, parquet_directory
):
    frame = dd.read_parquet(parquet_directory)
    is_filter = operation == "filter"
    frame = frame[frame.key > 0] if is_filter else frame.sort_values("key").persist()
    rows = frame.compute()
    y = CONVERSIONS[conversion](frame.label)
    for texts in frame.text, frame.text.to_bag():
        vectorizer = tw.TermWeightVectorizer(k="all").fit(texts, y, frame.weight)
        assert_counts_match(vectorizer.counts_, vectorizer.transform(rows.text), rows)
        counts = tw.count_terms(
            VECTORIZER.transform(texts), y, sample_weight=frame.weight
        )
        assert_counts_match(counts, VECTORIZER.transform(rows.text), rows)


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("operation", SHUFFLES)
def test_dask_separately_shuffled_collections_raise(operation, parquet_directory):
    frame = SHUFFLES[operation](dd.read_parquet(parquet_directory))
    X_lazy = VECTORIZER.transform(frame.text)
    for X, y, weight in [
        (X_lazy, frame.label.to_dask_array(), None),
        (X_lazy, frame.label, frame.weight.to_bag()),
        (X_lazy, FRAME.label, None),
        (X_lazy * 2, frame.label, None),
    ]:
        with pytest.raises(ValueError, match=r"cannot be aligned.*persist"):
            tw.count_terms(X, y, sample_weight=weight)


def test_dask_score_function_and_keyness_after_sort_match_in_memory(parquet_directory):
    frame = dd.read_parquet(parquet_directory).sort_values("key")
    X_lazy = VECTORIZER.transform(frame.text)
    X_in_memory = VECTORIZER.transform(FRAME.text)
    assert_array_equal(tw.chi2(X_lazy, frame.label), tw.chi2(X_in_memory, FRAME.label))
    expected = tw.keyness(X_in_memory, FRAME.label, 0).to_dict()
    assert tw.keyness(X_lazy, frame.label, 0).to_dict() == expected


def test_dask_labels_with_permuted_index_raise():
    frame = dd.from_pandas(FRAME, npartitions=2)
    reversed_labels = frame.label.map_partitions(lambda block: block.iloc[::-1])
    with pytest.raises(ValueError, match="index labels in different orders"):
        tw.TermWeightVectorizer().fit(frame.text, reversed_labels)


def test_dask_indexed_arrays_are_not_treated_as_shuffled():
    order = np.random.default_rng(0).permutation(120)
    X_lazy = da.from_array(X.toarray(), (50, -1))
    y_lazy = da.from_array(Y, 35)
    counts = tw.count_terms(X_lazy[order], y_lazy[order])
    assert_array_equal(counts.tf.toarray(), np.eye(4)[Y].T @ X)


def test_dask_bag_of_generators_is_read_once():
    partitions_read = []

    def generate_shuffled_rows(partition):
        partitions_read.append(len(partition))
        yield from random.sample(partition, len(partition))

    rows = db.from_sequence(zip(LONG_TEXTS, LONG_Y, strict=True), npartitions=3)
    rows = rows.map_partitions(generate_shuffled_rows)
    with dask.config.set(scheduler="threads"):
        vectorizer = tw.TermWeightVectorizer(k=20).fit(rows.pluck(0), rows.pluck(1))
        assert partitions_read == [40, 40, 40]
        assert_matches_in_memory_fit(
            vectorizer, db.from_sequence(LONG_TEXTS, npartitions=2)
        )


@pytest.mark.parametrize("operation", ["read", "sort"])
def test_dask_unused_parquet_columns_are_not_read(operation, tmp_path):
    for i in range(4):
        path = tmp_path / f"{i}.parquet"
        FRAME[30 * i : 30 * (i + 1)].to_parquet(path)
        # Corrupt an unused column, so that reading it raises.
        column = pq.read_metadata(path).row_group(0).column(4)
        with path.open("r+b") as file:
            file.seek(column.dictionary_page_offset)
            file.write(b"\xff" * column.total_compressed_size)
    with pytest.raises(OSError, match="thrift"):
        dd.read_parquet(tmp_path).compute()
    frame = OPERATIONS[operation](dd.read_parquet(tmp_path))
    X_lazy = tw.TermWeightVectorizer().fit_transform(frame.text, frame.label)
    assert X_lazy.compute().shape[0] == 120
    assert tw.count_terms(X_lazy, frame.label, sample_weight=frame.weight).n == 240


def test_dask_count_terms_in_memory_multilabel_frame_preserves_label_names():
    labels = pd.get_dummies(Y).add_prefix("is_")
    assert tw.count_terms(make_dask_array(X), labels).label_names == tuple(
        labels.columns
    )


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
def test_dask_vectorizer_output_blocks_have_configured_sparse_type(interface):
    texts = dd.from_pandas(FRAME.text, npartitions=2)
    with config_context(sparse_interface=interface):
        expected = type(VECTORIZER.transform(LONG_TEXTS))
        X_lazy = VECTORIZER.transform(texts)
    for array in X_lazy, SELECTOR.transform(X_lazy):
        assert type(da.utils.meta_from_array(array)) is expected
        assert type(array.to_delayed()[0, 0].compute()) is expected


ENGLISH = ["good film", "bad food"]
CHINESE = ["我喜欢这部电影", "太难吃了"]


@pytest.mark.parametrize(
    ("partitions", "stop_words", "analyzer", "n_passes"),
    [
        ([ENGLISH, ENGLISH], None, "word", 1),
        ([CHINESE, ENGLISH], None, "char", 1),
        ([["OK"], CHINESE], None, "char", 2),
        ([["", ""], CHINESE], None, "char", 2),
        ([ENGLISH * 400, CHINESE * 100], None, "char", 2),
        ([CHINESE, ENGLISH * 50], None, "word", 2),
        ([CHINESE, ENGLISH * 50], "english", "word", 1),
    ],
)
def test_dask_auto_analyzer_matches_in_memory(
    partitions, stop_words, analyzer, n_passes
):
    indices_read = []

    def read_partition(index):
        indices_read.append(index)
        return partitions[index]

    texts = db.from_delayed([dask.delayed(read_partition)(i) for i in (0, 1)])
    documents = partitions[0] + partitions[1]
    y = np.arange(len(documents)) % 2
    labels = db.from_delayed(
        [dask.delayed(part.tolist()) for part in np.split(y, [len(partitions[0])])]
    )
    params = {"k": 5, "stop_words": stop_words, "strategy": "round_robin"}
    with dask.config.set(scheduler="threads"):
        vectorizer = tw.TermWeightVectorizer(**params).fit(texts, labels)
    expected = tw.TermWeightVectorizer(**params).fit(documents, y)
    assert vectorizer.analyzer_ == expected.analyzer_ == analyzer
    assert vectorizer.vocabulary_ == expected.vocabulary_
    assert sorted(indices_read) == sorted([0, 1] * n_passes)
