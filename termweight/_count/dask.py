"""Split Dask collections into delayed blocks of rows, and build lazy arrays."""

import re
from collections.abc import Callable, Iterator, Sequence
from operator import getitem
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np
from scipy import sparse

from termweight._utils.arrays import Array
from termweight._utils.columns import ColumnSelector
from termweight._utils.containers import is_dask
from termweight._utils.types import SparseMatrix

if TYPE_CHECKING:
    import dask.array as da
    import dask.bag as db
    import dask.dataframe as dd
    from dask.delayed import Delayed

type DaskFrame = dd.DataFrame | dd.Series

#: The names of the tasks that output shuffled rows of a DataFrame or a bag. Indexing
#: an array also makes tasks named "shuffle", but their order is deterministic.
_SHUFFLE_NAME_PATTERN = re.compile(
    r"(disk|task|simple|p2p)shuffle|hashjoinp2p|groupby-collect|shuffle-join"
)
_SOURCE_ATTRIBUTE = "_termweight_frame_source"


class FrameSource(NamedTuple):
    """The Dask Series or DataFrame from which a lazy ``transform`` made an array.

    The graph of the array is already optimized, with a shuffle of its own. To share
    one with y, the transform is applied again to the jointly optimized frame.
    """

    frame: DaskFrame
    transform_partitions: Callable[[Sequence[Delayed]], list[Delayed]]


def get_frame_source(X: object) -> FrameSource | None:
    """Return the source of a lazily transformed `X`, or None if X was modified."""
    if not is_dask_array(X):
        return None
    # Item assignment modifies a Dask array in place, and changes its name.
    name, source = getattr(X, _SOURCE_ATTRIBUTE, (None, None))
    return source if name == X.name else None


def _set_frame_source(X: da.Array, source: FrameSource) -> None:
    setattr(X, _SOURCE_ATTRIBUTE, (X.name, source))


def is_dask_array(values: object) -> TypeGuard[da.Array]:
    """Test whether `values` is a Dask array."""
    return type(values).__module__.startswith("dask.array")


def is_dask_frame(values: object) -> TypeGuard[DaskFrame]:
    """Test whether `values` is a Dask DataFrame, Series or Index."""
    return type(values).__module__.startswith("dask.dataframe")


def _is_dask_bag(values: object) -> TypeGuard[db.Bag]:
    # The result of a reduction, an Item, is in the same module but has no pluck.
    return type(values).__module__.startswith("dask.bag") and hasattr(values, "pluck")


def get_row_counts(values: object) -> tuple[int, ...] | None:
    """Return the row count of each block of `values`, or None if it is unknown."""
    if is_dask_array(values) and not np.isnan(values.shape[0]):
        return values.chunks[0]
    return None


def rechunk_to_row_blocks(X: object) -> da.Array:
    """Rechunk the Dask array `X` into blocks that each span all the columns."""
    if not is_dask_array(X) or X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError(
            "A Dask X must be a 2-D document-term array with a known number of "
            "columns. Vectorize each partition, and join the results with "
            "dask.array.from_delayed and concatenate."
        )
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def split_partitions(values: object) -> list[Delayed]:
    """Split the Dask collection `values` into delayed blocks of complete rows.

    Arrays and bags are not optimized: task fusion would give X and y a copy each of
    the tasks that they share, and the copies could order the rows differently.
    """
    if is_dask_frame(values):
        return values.to_delayed()
    if is_dask_array(values) and values.ndim in (1, 2):
        array = rechunk_to_row_blocks(values) if values.ndim == 2 else values
        return array.to_delayed(optimize_graph=False).ravel().tolist()
    if _is_dask_bag(values):
        return _split_bag(values)
    raise ValueError(
        "Expected a Dask Series, DataFrame, bag or array of 1 or 2 dimensions, got "
        f"{values!r:.80}. Convert it to one of those, or call .compute() on it."
    )


def _split_bag(bag: db.Bag) -> list[Delayed]:
    """Split `bag` into lists. X and y cannot both consume a shared iterator."""
    from dask.core import istask
    from dask.delayed import Delayed

    graph = dict(bag.__dask_graph__())
    for key, task in graph.items():
        if _is_partition_key(key) and istask(task):
            graph[key] = (_materialize_iterator, task)
    return [Delayed(key, graph) for key in bag.__dask_keys__()]


def _materialize_iterator(partition: object) -> object:
    return list(partition) if isinstance(partition, Iterator) else partition


def split_frames_jointly(
    frames: dict[str, DaskFrame],
) -> dict[str, list[Delayed]] | None:
    """Optimize `frames` as one expression, so that they share each read and shuffle.

    Return None unless they have the same inputs, shuffles and partition count.
    """
    import dask.dataframe as dd
    from dask import delayed

    first_frame, *other_frames = frames.values()
    expected = summarize_graph(first_frame)
    for frame in other_frames:
        if frame.npartitions != first_frame.npartitions:
            return None
        summary = summarize_graph(frame)
        has_same_inputs = expected.input_keys <= summary.input_keys
        if not has_same_inputs or summary.shuffles != expected.shuffles:
            return None
    joint_partitions = dd.map_partitions(
        _pack_blocks,
        *frames.values(),
        meta=(None, object),
        enforce_metadata=False,
        clear_divisions=True,
    ).to_delayed()
    if len(summarize_graph(joint_partitions[0]).shuffles) > len(expected.shuffles):
        # The optimizer duplicated a shuffle, which the unoptimized graphs share.
        return {
            name: frame.to_delayed(optimize_graph=False)
            for name, frame in frames.items()
        }
    return {
        name: [delayed(getitem)(blocks, index) for blocks in joint_partitions]
        for index, name in enumerate(frames)
    }


def _pack_blocks(*blocks: object) -> tuple[object, ...]:
    return blocks


def _is_partition_key(key: object) -> TypeGuard[tuple]:
    """Test whether `key` is a name followed by indices, as that of a partition is."""
    return isinstance(key, tuple) and len(key) > 1


class GraphSummary(NamedTuple):
    """The tasks that determine the row order of a collection."""

    #: The keys of the partitions that it reads from storage or from memory.
    input_keys: set[tuple]
    #: The names of the shuffles that computing it would run.
    shuffles: set[str]


def summarize_graph(values: Any) -> GraphSummary:
    """Find the inputs and the shuffles of `values`. In-memory values have neither."""
    from dask.optimization import cull

    summary = GraphSummary(input_keys=set(), shuffles=set())
    graph = dict(values.__dask_graph__()) if is_dask(values) else {}
    _, dependencies = cull(graph, list(graph))
    for key in filter(_is_partition_key, graph):
        if not dependencies[key]:
            # This includes a persisted partition, even one named after a shuffle.
            summary.input_keys.add(key)
            continue
        task_name = str(key[0])
        match = _SHUFFLE_NAME_PATTERN.search(task_name)
        if match:
            # The stages of one shuffle have the same suffix.
            summary.shuffles.add(task_name[match.start() :])
    return summary


def map_partitions_to_array(
    transform: Delayed, documents: object, n_columns: int, meta: SparseMatrix
) -> da.Array:
    """Build a lazy array with ``transform(index, partition)`` as each row block.

    The partitions are those of `documents`. Each block has `n_columns` columns, and
    the type and dtype of `meta`.
    """
    import dask.array as da

    def transform_partitions(partitions: Sequence[Delayed]) -> list[Delayed]:
        return [
            transform(index, partition) for index, partition in enumerate(partitions)
        ]

    blocks = transform_partitions(split_partitions(documents))
    row_counts = get_row_counts(documents) or [np.nan] * len(blocks)
    X = da.concatenate(
        [
            da.from_delayed(block, (n_rows, n_columns), meta=meta)
            for block, n_rows in zip(blocks, row_counts, strict=True)
        ]
    )
    if is_dask_frame(documents):
        # A copy, because assigning to a column modifies a DataFrame in place.
        _set_frame_source(X, FrameSource(documents.copy(), transform_partitions))
    return X


def select_dask_columns(X: object, columns: ColumnSelector) -> da.Array:
    """Select `columns` of the Dask array `X` lazily, preserving its `FrameSource`."""
    from dask import delayed
    from dask.array.utils import meta_from_array

    array = rechunk_to_row_blocks(X)
    selected = array.map_blocks(
        _select_columns,
        columns.indices,
        chunks=(array.chunks[0], (len(columns.indices),)),
        meta=_select_columns(meta_from_array(array), columns.indices[:0]),
    )
    source = get_frame_source(array)
    if source is None:
        return selected

    def transform_partitions(partitions: Sequence[Delayed]) -> list[Delayed]:
        indices = delayed(columns.indices)
        blocks = source.transform_partitions(partitions)
        return [delayed(_select_columns)(block, indices) for block in blocks]

    _set_frame_source(selected, FrameSource(source.frame, transform_partitions))
    return selected


def _select_columns(block: Any, indices: Array) -> object:
    if sparse.issparse(block):
        block = block.tocsr()
    return block[:, indices]
