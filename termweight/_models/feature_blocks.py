"""Apply selectors and weighting steps symbolically, to blocks of features."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import Binarizer, Normalizer

from termweight._estimators.transformer import TermWeightTransformer
from termweight._inference.linear_model import FeatureSource
from termweight._models.extract_classifier import UnsupportedModelError
from termweight._models.feature_names import describe_width_mismatch
from termweight._models.traversal import SELECTOR_TYPES, WEIGHTING_TYPES
from termweight._utils.arrays import Array

_NORM_ORDERS = {None: 0, "l1": 1, "l2": 2}


class FeatureBlock(NamedTuple):
    """Adjacent features of one source: ``(tf * idf / norm)[selected] * factors``.

    Selection and scaling change only `selected` and `factors`, since an earlier norm
    still includes the terms that they drop. A new norm folds both into the other
    fields, which have the same meaning as in `WeightBlock`.
    """

    source: FeatureSource
    columns: Array
    idf: Array
    frequency: Array
    #: The indices in `columns` of the block's output features.
    selected: Array
    #: The multiplier of each selected feature.
    factors: Array
    tf: str = "raw"
    norm: int = 0
    #: An object that is shared by the blocks that are normalized jointly.
    group: object = None
    #: The block's branch index in each union since its norm. Every branch has a copy of
    #: all the blocks in the `group`, so each copy has to compute the norm separately.
    union_path: tuple[int, ...] = ()

    def fold_factors(self) -> FeatureBlock:
        """Fold `selected` into `columns` and `factors` into `idf`. Remove the norm."""
        n_selected = len(self.selected)
        return FeatureBlock(
            source=self.source,
            columns=self.columns[self.selected],
            idf=self.idf[self.selected] * self.factors,
            frequency=self.frequency[self.selected],
            selected=np.arange(n_selected),
            factors=np.ones(n_selected),
            tf=self.tf,
        )


def make_source_block(source: FeatureSource) -> FeatureBlock:
    """Create the block of all the features of `source`, without weighting."""
    indices = np.arange(len(source.vocabulary))
    ones = np.ones(len(source.vocabulary))
    return FeatureBlock(
        source=source,
        columns=indices,
        idf=ones,
        frequency=ones,
        selected=indices,
        factors=ones,
    )


def split_by_block(
    blocks: list[FeatureBlock], values: Array, step_name: str
) -> Iterable[tuple[FeatureBlock, Array]]:
    """Pair each block with its slice of `values`, which has a row for each feature."""
    stops = np.cumsum([len(block.selected) for block in blocks], dtype=np.intp)
    n_features = int(stops[-1])
    if n_features != len(values):
        raise ValueError(
            describe_width_mismatch(f"before {step_name}", n_features, len(values))
        )
    return zip(blocks, np.split(values, stops[:-1]), strict=True)


def apply_step(step: BaseEstimator, blocks: list[FeatureBlock]) -> list[FeatureBlock]:
    """Transform `blocks` by a `step` that selects, weights or normalizes features."""
    if type(step) in SELECTOR_TYPES:
        masks = split_by_block(blocks, step.get_support(), type(step).__name__)
        return [
            block._replace(selected=block.selected[mask], factors=block.factors[mask])
            for block, mask in masks
        ]
    if type(step) not in WEIGHTING_TYPES:
        raise UnsupportedModelError(step)
    if type(step) is TermWeightTransformer:
        if step.tf == "log" and not all(block.source.analyzer for block in blocks):
            raise UnsupportedModelError(
                step, "has tf='log', and input columns that are not term counts"
            )
        return _apply_weighting(
            step, blocks, tf=step.tf, idf=step.weights_, norm=step.norm
        )
    if type(step) is Binarizer:
        if step.threshold != 0:
            raise UnsupportedModelError(
                step,
                f"has threshold={step.threshold!r}",
                "Fit the model with threshold=0, or binarize=0 in BernoulliNB",
            )
        return _apply_weighting(step, blocks, tf="binary")
    if type(step) is Normalizer:
        if step.norm not in _NORM_ORDERS:
            raise UnsupportedModelError(
                step, f"has norm={step.norm!r}", "Fit the model with norm='l1' or 'l2'"
            )
        return _apply_weighting(step, blocks, norm=step.norm)
    return apply_tfidf(step, blocks)


def apply_tfidf(
    step: TfidfTransformer | TfidfVectorizer, blocks: list[FeatureBlock]
) -> list[FeatureBlock]:
    """Apply the tf-idf weighting of `step` to `blocks`, and estimate `frequency`."""
    idf = getattr(step, "idf_", None)
    if idf is not None:
        blocks = [
            _estimate_frequency(block, block_idf)
            for block, block_idf in split_by_block(blocks, idf, type(step).__name__)
        ]
    tf = "log" if step.sublinear_tf else "raw"
    return _apply_weighting(step, blocks, tf=tf, idf=idf, norm=step.norm)


def _estimate_frequency(block: FeatureBlock, idf: Array) -> FeatureBlock:
    """Set the frequency of the selected terms, from ``idf = 1 - log(frequency)``."""
    frequency = block.frequency.copy()
    frequency[block.selected] = np.exp(1 - idf.clip(1, 30))
    return block._replace(frequency=frequency)


def _apply_weighting(
    step: BaseEstimator,
    blocks: list[FeatureBlock],
    *,
    tf: str = "raw",
    idf: Array | None = None,
    norm: str | None = None,
) -> list[FeatureBlock]:
    """Apply `tf`, `idf` and `norm` to `blocks`, in that order. Errors name `step`."""
    if tf != "raw":
        blocks = [_apply_tf(step, block, tf) for block in blocks]
    if idf is not None:
        blocks = [
            block._replace(factors=block.factors * block_idf)
            for block, block_idf in split_by_block(blocks, idf, type(step).__name__)
        ]
    if not norm:
        return blocks
    # A norm cancels an earlier one only if that divided all features by the same value.
    if len({block.group for block in blocks}) > 1:
        raise UnsupportedModelError(
            step, "normalizes branches that were normalized separately"
        )
    group = object()
    return [
        block.fold_factors()._replace(norm=_NORM_ORDERS[norm], group=group)
        for block in blocks
    ]


def _apply_tf(step: BaseEstimator, block: FeatureBlock, tf: str) -> FeatureBlock:
    folded = block.fold_factors()
    if tf == "binary" and (folded.idf >= 0).all():
        return folded._replace(tf=tf, idf=np.sign(folded.idf))
    if block.norm or block.tf == "log" or not np.isin(folded.idf, (0, 1)).all():
        raise UnsupportedModelError(
            step, "takes the logarithm of values that are not counts"
        )
    # Sublinear tf does not change binary values.
    return folded._replace(tf=tf) if block.tf == "raw" else folded
