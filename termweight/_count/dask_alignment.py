"""Pair each partition of a Dask X with the labels and weights of the same rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from termweight._count.dask import (
    get_frame_source,
    get_row_counts,
    is_dask_frame,
    split_frames_jointly,
    split_partitions,
    summarize_graph,
)
from termweight._count.validation import check_sample_weight, check_target
from termweight._utils.arrays import compute_offsets
from termweight._utils.containers import is_dask
from termweight._utils.validation import get_index, to_eager_narwhals

if TYPE_CHECKING:
    from dask.delayed import Delayed

_PERSIST_REMEDY = (
    "Take X, y and sample_weight from the columns of one Dask DataFrame, and call "
    "frame = frame.persist() before converting any of them to another collection."
)


class Partition(NamedTuple):
    """The same rows of X, y and sample_weight, in unvalidated containers."""

    X: Any
    y: Any
    sample_weight: Any


def align_partitions(X: object, y: object, sample_weight: object) -> list[Delayed]:
    """Return a delayed `Partition` for each block of rows, paired by position.

    Compute them in one call: the order of shuffled rows can differ between calls.
    """
    from dask import delayed

    arguments = {"X": X, "y": y, "sample_weight": sample_weight}
    inputs = {name: values for name, values in arguments.items() if values is not None}
    blocks = _split_jointly(inputs) or _split_separately(inputs)
    placeholders = [None] * len(blocks["X"])
    aligned_blocks = zip(
        blocks["X"],
        blocks.get("y", placeholders),
        blocks.get("sample_weight", placeholders),
        strict=True,
    )
    return [
        delayed(_check_partition)(index, X_block, y_block, weight_block)
        for index, (X_block, y_block, weight_block) in enumerate(aligned_blocks)
    ]


@contextmanager
def name_partition_in_errors(index: int) -> Iterator[None]:
    """Prefix the message of a `ValueError` with the `index` of the partition."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In partition {index}: {error}") from error


def _split_jointly(inputs: dict[str, object]) -> dict[str, list[Delayed]] | None:
    """Split `inputs` that derive from one Dask DataFrame. Otherwise return None."""
    source = get_frame_source(inputs["X"])
    if source:
        inputs = inputs | {"X": source.frame}
    frames = {name: values for name, values in inputs.items() if is_dask_frame(values)}
    if len(inputs) < 2 or len(frames) < len(inputs):
        return None
    blocks = split_frames_jointly(frames)
    if blocks and source:
        blocks["X"] = source.transform_partitions(blocks["X"])
    return blocks


def _split_separately(inputs: dict[str, object]) -> dict[str, list[Delayed]]:
    """Split each of the `inputs`, and repartition those that do not match X."""
    blocks = {
        name: split_partitions(values)
        for name, values in inputs.items()
        if is_dask(values)
    }
    # The blocks have the optimized graphs, in which the shuffles have other keys.
    first_blocks = {name: partitions[0] for name, partitions in blocks.items()}
    _check_shuffles(inputs | first_blocks)
    known_sizes = {name: get_row_counts(inputs[name]) for name in blocks}

    def is_partitioned_like_X(name: str) -> bool:
        if name not in blocks or len(blocks[name]) != len(blocks["X"]):
            return False
        # _check_partition compares unknown row counts when the graph is computed.
        if known_sizes[name] is None or known_sizes["X"] is None:
            return True
        return known_sizes[name] == known_sizes["X"]

    misaligned_names = [name for name in inputs if not is_partitioned_like_X(name)]
    if not misaligned_names:
        return blocks
    sizes = {
        name: known_sizes[name] or _compute_row_counts(blocks[name])
        for name in ["X", *misaligned_names]
        if name in blocks
    }
    for name in misaligned_names:
        if name in blocks:
            blocks[name] = _repartition_blocks(
                name, blocks[name], sizes=sizes[name], X_sizes=sizes["X"]
            )
        else:
            validate = check_target if name == "y" else check_sample_weight
            blocks[name] = _split_in_memory(inputs[name], validate, sizes["X"])
    return blocks


def _check_shuffles(inputs: dict[str, object]) -> None:
    """Raise unless all `inputs` depend on the same shuffle tasks, or on none."""
    shuffles = {
        name: summarize_graph(values).shuffles for name, values in inputs.items()
    }
    for name in inputs:
        if shuffles[name] != shuffles["X"]:
            raise ValueError(
                f"The rows of X and {name} cannot be aligned: they do not come from "
                "the same Dask shuffle (sort_values, set_index, shuffle, merge or "
                "groupby), and each run of a shuffle can order the rows differently. "
                f"{_PERSIST_REMEDY}"
            )


def _compute_row_counts(blocks: Sequence[Delayed]) -> tuple[int, ...]:
    """Count the rows of each of the `blocks`, which takes a pass over the data."""
    from dask import compute, delayed

    return compute(*map(delayed(_count_rows), blocks))


def _split_in_memory(
    values: object, validate: Callable[[object, int], object], sizes: Sequence[int]
) -> list[Delayed]:
    """Check `values` with `validate`, and split them into blocks of `sizes` rows."""
    from dask import delayed

    validated = validate(values, sum(sizes))
    # A data frame is split unconverted, to preserve its column names.
    if not isinstance(to_eager_narwhals(values), nw.DataFrame):
        values = validated
    offsets = compute_offsets(np.array(sizes)).tolist()
    return [
        delayed(_slice_rows(values, start, stop), traverse=False)
        for start, stop in pairwise(offsets)
    ]


def _repartition_blocks(
    name: str, blocks: Sequence[Delayed], sizes: Sequence[int], X_sizes: Sequence[int]
) -> list[Delayed]:
    """Repartition the `blocks` of argument `name` from `sizes` to `X_sizes` rows."""
    from dask import delayed

    if sum(sizes) != sum(X_sizes):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {sum(X_sizes)} and "
            f"{sum(sizes)}. Apply the same filters to both."
        )
    offsets = compute_offsets(np.array(sizes))
    X_offsets = compute_offsets(np.array(X_sizes)).tolist()
    new_blocks = []
    for start, stop in pairwise(X_offsets):
        # Find the blocks that overlap rows start:stop. An empty range still gets one.
        first_block = min(int(offsets.searchsorted(start, "right")), len(blocks)) - 1
        stop_block = max(int(offsets.searchsorted(stop)), first_block + 1)
        slices = []
        for index in range(first_block, stop_block):
            offset = int(offsets[index])
            local_start = max(start - offset, 0)
            slices.append(
                delayed(_slice_rows)(blocks[index], local_start, stop - offset)
            )
        new_blocks.append(delayed(_concatenate_rows)(*slices))
    return new_blocks


def _slice_rows(block: Any, start: int, stop: int) -> object:
    frame = to_eager_narwhals(block)
    if frame is not None:
        return frame[start:stop].to_native()
    if sparse.issparse(block):
        block = block.tocsr()
    return block[start:stop]


def _concatenate_rows(*blocks: Any) -> object:
    # An empty block can have another dtype, to which the labels would be cast.
    nonempty_blocks = [block for block in blocks if _count_rows(block)]
    if not nonempty_blocks:
        return blocks[0]
    first_block = nonempty_blocks[0]
    if len(nonempty_blocks) == 1:
        return first_block
    if sparse.issparse(first_block):
        return sparse.vstack(nonempty_blocks, format="csr")
    if nw.dependencies.is_pandas_dataframe(first_block):
        return nw.dependencies.get_pandas().concat(nonempty_blocks)
    if isinstance(first_block, list | tuple):
        return list(chain.from_iterable(nonempty_blocks))
    return np.concatenate(nonempty_blocks)


def _count_rows(block: Any) -> int:
    return block.shape[0] if hasattr(block, "shape") else len(block)


def _check_partition(
    index: int, X: object, y: object, sample_weight: object
) -> Partition:
    """Raise if the blocks of partition `index` differ in length or row order."""
    for name, values in ("y", y), ("sample_weight", sample_weight):
        if values is not None and _count_rows(values) != _count_rows(X):
            raise ValueError(
                f"Block {index} of X has {_count_rows(X)} rows, but block {index} of "
                f"{name} has {_count_rows(values)}: their lengths differ. Make both "
                "from the same partitions, or rechunk them to the same sizes."
            )
        if _is_index_permuted(X, values):
            raise ValueError(
                f"Block {index} of X and block {index} of {name} have the same index "
                f"labels in different orders. {_PERSIST_REMEDY}"
            )
    return Partition(X, y, sample_weight)


def _is_index_permuted(first: object, second: object) -> bool:
    """Test whether the indexes of `first` and `second` differ only in order."""
    first_index = get_index(first)
    second_index = get_index(second)
    if first_index is None or second_index is None or first_index.equals(second_index):
        return False
    return set(first_index) == set(second_index)
