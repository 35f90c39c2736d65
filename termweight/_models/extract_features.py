"""Extract the steps from text to a classifier's features, and so a `LinearModel`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import FeatureUnion
from sklearn.utils.validation import check_is_fitted

from termweight._estimators.base import BaseTermEstimator
from termweight._estimators.vectorizer import TermWeightVectorizer, get_fitted_analyzer
from termweight._inference.column_selection import ColumnSelection
from termweight._inference.linear_model import FeatureSource, LinearModel, WeightBlock
from termweight._inference.output_layer import OutputLayer
from termweight._inference.text.analyzer import Analyzer
from termweight._models.block_merging import merge_blocks
from termweight._models.column_selection import get_column_selection
from termweight._models.extract_classifier import (
    LinearHead,
    UnsupportedModelError,
    extract_linear_heads,
)
from termweight._models.feature_blocks import (
    FeatureBlock,
    apply_step,
    apply_tfidf,
    make_source_block,
    split_by_block,
)
from termweight._models.feature_names import get_output_names
from termweight._models.probes import has_vectorizer
from termweight._models.pruning.sklearn_equivalents import (
    check_tfidf_weighting,
    is_column_extractor,
)
from termweight._models.traversal import (
    UNION_TYPES,
    VECTORIZER_TYPES,
    flatten_steps,
    get_leaf_estimators,
    get_named_children,
)
from termweight._models.verification import verify_linear_model
from termweight._text.options import get_analyzer_options, get_canonical_options
from termweight._utils.csr import CsrArrays
from termweight._utils.parameters import is_integer
from termweight._utils.sparse import to_canonical_format
from termweight._utils.types import AnalyzerOptions

_NO_VECTORIZER_CAUSE = "is the first step, and is not a vectorizer"


@dataclass(eq=False)
class TransformerSource(FeatureSource):
    """The output of a union branch that has no vectorizer, such as numeric columns.

    Its `vocabulary` maps the names of the output features to their indices.
    """

    analyzer: None = None
    transformer: BaseEstimator = field(kw_only=True)

    def count_features(self, X: object) -> CsrArrays:
        """Apply `transformer` to this source's part of the model input `X`."""
        values = self.select_input(X)
        for step in flatten_steps(self.transformer):
            values = step.transform(values)
        if not sparse.issparse(values):
            values = np.array(values, float)
        matrix = to_canonical_format(sparse.csr_array(values))
        return CsrArrays(matrix.data, matrix.indices, matrix.indptr)


def extract_linear_model(
    model: BaseEstimator, *, use_cache: bool = False
) -> LinearModel:
    """Extract a fitted `model` as arrays, and verify them against the model.

    An error names the step that is unsupported, or that gives other results. With
    `use_cache`, a model is verified only if it has changed since it last passed.
    """
    heads, output_layer = extract_linear_heads(model)
    if not all(head.steps for head in heads):
        raise UnsupportedModelError(flatten_steps(model)[0], _NO_VECTORIZER_CAUSE)
    if output_layer.multilabel:
        output_layer.class_names = _find_class_names(model, len(output_layer.classes))
    linear_model = _build_linear_model(heads, output_layer)
    if not any(source.analyzer for source in linear_model.sources):
        raise UnsupportedModelError(flatten_steps(model)[0], _NO_VECTORIZER_CAUSE)
    verify_linear_model(model, linear_model, _build_linear_model, use_cache=use_cache)
    return linear_model


def _find_class_names(
    model: BaseEstimator, n_classes: int
) -> tuple[str | int, ...] | None:
    """Return the column names of a multilabel y that a termweight step recorded."""
    for step in get_leaf_estimators(model):
        if isinstance(step, BaseTermEstimator):
            counts = getattr(getattr(step, "best_selector_", step), "counts_", None)
            names = counts.label_names if counts is not None else None
            if names is not None and len(names) == n_classes:
                return tuple(
                    int(name) if is_integer(name) else str(name) for name in names
                )
    return None


def _build_linear_model(
    heads: list[LinearHead], output_layer: OutputLayer
) -> LinearModel:
    """Combine the weights of the `heads` with the steps that compute their features."""
    extractor = _FeatureExtractor()
    n_outputs = output_layer.intercept.shape[1]
    group_indices: dict[tuple, int] = {}
    weight_blocks = []
    for head_index, head in enumerate(heads):
        blocks = extractor.extract_steps(head.steps, blocks=[], selection=None)
        if not blocks:
            raise UnsupportedModelError(head.steps[0], _NO_VECTORIZER_CAUSE)
        for block, head_weights in split_by_block(
            blocks, head.weights, "the classifier"
        ):
            if not block.norm:
                block = block.fold_factors()
            # A term that is not selected stays in the norm, with a weight of 0.
            weights = np.zeros((len(block.idf), head_weights.shape[1]))
            weights[block.selected] = head_weights * block.factors[:, None]
            group_key = (head_index, block.group, block.union_path)
            weight_block = WeightBlock(
                source=block.source,
                columns=block.columns,
                tf=block.tf,
                idf=block.idf,
                norm=block.norm,
                group=group_indices.setdefault(group_key, len(group_indices)),
                weights=weights,
                output_offset=head.output_offset + head.fold * n_outputs,
                frequency=block.frequency,
            )
            weight_blocks.append(weight_block)
    return LinearModel(merge_blocks(weight_blocks), output_layer)


class _FeatureExtractor:
    """Converts steps to feature blocks, with one source for equal vectorizers."""

    def __init__(self) -> None:
        self._sources: dict[tuple[int, str], FeatureSource] = {}

    def extract_steps(
        self,
        steps: Iterable[BaseEstimator],
        blocks: list[FeatureBlock],
        selection: ColumnSelection | None,
    ) -> list[FeatureBlock]:
        """Return the output of `steps` for the input `blocks`.

        If `blocks` is empty, the input is the model input, or its `selection`.
        """
        for step in steps:
            if type(step) in UNION_TYPES:
                blocks = self._extract_union(step, blocks, selection)
            elif type(step) in VECTORIZER_TYPES and not blocks:
                blocks = self._extract_vectorizer(step, selection)
            elif blocks:
                blocks = apply_step(step, blocks)
            elif not is_column_extractor(step):
                raise UnsupportedModelError(step)
        return blocks

    def _extract_vectorizer(
        self, vectorizer: BaseEstimator, selection: ColumnSelection | None
    ) -> list[FeatureBlock]:
        check_is_fitted(vectorizer, "vocabulary_")
        key = (id(vectorizer), repr(selection))
        if key not in self._sources:
            source = _make_vectorizer_source(vectorizer, selection)
            equal_sources = (
                other
                for other in self._sources.values()
                if _is_same_source(source, other)
            )
            self._sources[key] = next(equal_sources, source)
        blocks = [make_source_block(self._sources[key])]
        if type(vectorizer) is TfidfVectorizer:
            check_tfidf_weighting(vectorizer)
            return apply_tfidf(vectorizer, blocks)
        return blocks

    def _extract_union(
        self,
        union: FeatureUnion | ColumnTransformer,
        blocks: list[FeatureBlock],
        selection: ColumnSelection | None,
    ) -> list[FeatureBlock]:
        is_column_transformer = type(union) is ColumnTransformer
        if is_column_transformer and (blocks or selection is not None):
            raise UnsupportedModelError(union, "is not the first step")
        output_blocks = []
        for index, (name, branch) in enumerate(get_named_children(union)):
            if branch == "drop":
                continue
            if is_column_transformer:
                selection = get_column_selection(union, index)
                if selection.indices == []:
                    continue
            if blocks or has_vectorizer(branch):
                steps = flatten_steps(branch)
                branch_blocks = self.extract_steps(steps, blocks, selection)
            else:
                source = _make_transformer_source(union, index, selection)
                branch_blocks = [make_source_block(source)]
            branch_weight = (union.transformer_weights or {}).get(name, 1)
            output_blocks += [
                block._replace(
                    factors=block.factors * branch_weight,
                    union_path=(*block.union_path, index),
                )
                for block in branch_blocks
            ]
        return output_blocks


def _is_same_source(source: FeatureSource, other: FeatureSource) -> bool:
    """Return whether two sources count the same terms in the same columns."""
    return (
        source.vocabulary == other.vocabulary
        and source.selection == other.selection
        and source.allow_vectorized == other.allow_vectorized
        and _get_source_options(source) == _get_source_options(other)
    )


def _get_source_options(source: FeatureSource) -> AnalyzerOptions | None:
    if source.analyzer is None:
        return None
    return get_canonical_options(source.analyzer, is_learned=source.allow_vectorized)


def _make_vectorizer_source(
    vectorizer: BaseEstimator, selection: ColumnSelection | None
) -> FeatureSource:
    if type(vectorizer) is TermWeightVectorizer:
        analyzer = get_fitted_analyzer(vectorizer)
    else:
        analyzer = Analyzer(get_analyzer_options(vectorizer))
    return FeatureSource(
        vocabulary=vectorizer.vocabulary_,
        analyzer=analyzer,
        selection=selection,
        allow_vectorized=not getattr(vectorizer, "fixed_vocabulary_", False),
    )


def _make_transformer_source(
    union: FeatureUnion | ColumnTransformer,
    index: int,
    selection: ColumnSelection | None,
) -> TransformerSource:
    """Create the source for branch `index` of `union`, which has no vectorizer."""
    name, branch = get_named_children(union)[index]
    input_names = None
    if selection is not None and type(union) is ColumnTransformer:
        input_names = np.atleast_1d(selection.names or selection.indices).astype(str)
    output_names: Iterable[str] | None = get_output_names(branch, input_names)
    if output_names is None:
        n_features = _count_branch_features(union, index)
        output_names = [f"{name}__x{i}" for i in range(n_features)]
    return TransformerSource(
        vocabulary=dict(zip(output_names, count())),
        selection=selection,
        transformer=branch,
    )


def _count_branch_features(union: FeatureUnion | ColumnTransformer, index: int) -> int:
    """Return the number of output columns of a branch that has no feature names."""
    name, branch = get_named_children(union)[index]
    if type(union) is ColumnTransformer:
        output_slice = union.output_indices_[name]
        return output_slice.stop - output_slice.start
    steps = get_leaf_estimators(branch)
    if any(getattr(step, "input", "content") != "content" for step in steps):
        raise UnsupportedModelError(
            branch, "reads files, and has no get_feature_names_out"
        )
    return branch.transform(["a text"]).shape[1]
