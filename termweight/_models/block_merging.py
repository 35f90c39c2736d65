"""Merge the weight blocks of classifiers that share their features."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from termweight._inference.linear_model import WeightBlock


def merge_blocks(blocks: list[WeightBlock]) -> list[WeightBlock]:
    """Give the blocks of equal features one weight matrix, term list and norm.

    One-vs-rest estimators and calibration folds each have their own blocks. Merged,
    they are scored by one product, and quantization drops a term from all or from none.
    Blocks that share a norm merge only with a group that is equal block by block.
    """
    groups: dict[tuple[int, int], list[WeightBlock]] = defaultdict(list)
    for index, block in enumerate(blocks):
        groups[block.group, 0 if block.norm else index].append(block)
    groups_by_features: dict[tuple, list[list[WeightBlock]]] = defaultdict(list)
    for group in groups.values():
        groups_by_features[tuple(map(_get_feature_key, group))].append(group)
    return [
        _concatenate_outputs(equal_blocks)
        for equal_groups in groups_by_features.values()
        for equal_blocks in zip(*equal_groups, strict=True)
    ]


def _get_feature_key(block: WeightBlock) -> tuple:
    columns = block.columns.tobytes()
    return block.source, block.tf, block.norm, columns, block.idf.tobytes()


def _concatenate_outputs(blocks: tuple[WeightBlock, ...]) -> WeightBlock:
    """Return one block that has the outputs of all `blocks`, and zeros between them."""
    if len(blocks) == 1:
        return blocks[0]
    start = min(block.output_offset for block in blocks)
    stop = max(block.output_offset + block.weights.shape[1] for block in blocks)
    weights = np.zeros((len(blocks[0].columns), stop - start))
    for block in blocks:
        offset = block.output_offset - start
        weights[:, offset : offset + block.weights.shape[1]] += block.weights
    return replace(blocks[0], weights=weights, output_offset=start)
