"""Build probe documents from a model's vocabulary, and models that accept them."""

from collections.abc import Callable, Collection, Sequence, Sized
from copy import copy
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import cycle
from typing import TYPE_CHECKING, Any, TypeIs

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from termweight._estimators.vectorizer import TermWeightVectorizer, get_fitted_analyzer
from termweight._inference.linear_model import FeatureSource, LinearModel
from termweight._inference.text.analyzer import Analyzer
from termweight._models.column_selection import get_column_indices
from termweight._models.traversal import (
    get_children,
    get_first_steps,
    get_leaf_estimators,
    replace_children,
)
from termweight._text.options import get_analyzer_options
from termweight._utils.arrays import Array
from termweight._utils.sparse import to_dense
from termweight._utils.types import AnalyzerOptions, Term

if TYPE_CHECKING:  # that module imports this one
    from termweight._models.extract_features import TransformerSource

#: The maximum number of terms that are sampled from one vocabulary.
MAX_SAMPLED_TERMS = 5000
#: The maximum number of terms that are scored singly, to find each class's top terms.
MAX_SCORED_TERMS = 1000
#: The maximum number of classes that get documents of their top terms.
MAX_PROBED_CLASSES = 200
#: The number of top terms of each class.
N_TOP_TERMS = 20
#: The number of documents of each length that are drawn from all sampled terms.
N_RANDOM_DOCUMENTS = 12
#: The maximum number of documents that consist of one term.
MAX_SINGLE_TERM_DOCUMENTS = 100
#: The numbers of terms in the documents that are drawn from each pool of terms.
DOCUMENT_LENGTHS = (2, 9, 60)
#: Replaces the spaces inside a term that `_make_term_lookup` has to recover.
_SPACE_SYMBOL = "\N{OPEN BOX}"
_VECTORIZER_TYPES = (CountVectorizer, TermWeightVectorizer)


def has_vectorizer(model: BaseEstimator) -> bool:
    """Return whether `model` is, or contains, a vectorizer that has a vocabulary."""
    steps = get_leaf_estimators(model)
    return any(isinstance(step, _VECTORIZER_TYPES) for step in steps)


def make_probe_documents(
    model: BaseEstimator | LinearModel, *, per_class: bool = True, seed: int = 0
) -> Any:
    """Build input for `model` from the terms of its vocabularies, in mixed case.

    The result is an object array of texts, or a table if `model` starts with a
    `ColumnTransformer`. With `per_class`, which costs one call of `model`, it includes
    documents of each class's top terms.

    The texts are content, never file names or token lists. Score them with
    `score_probe_documents`, or pass a `model` that `to_probe_model` returned.
    """
    rng = np.random.default_rng(seed)
    terms = _sample_terms(model, rng)
    pools = [terms] * N_RANDOM_DOCUMENTS
    if per_class:
        pools += _find_top_terms(model, terms[:MAX_SCORED_TERMS])
    texts = [
        " ".join(rng.choice(pool, length))
        for pool in pools
        for length in DOCUMENT_LENGTHS
    ]
    texts += terms[:MAX_SINGLE_TERM_DOCUMENTS].tolist()
    case_functions: list[Callable[[str], str]] = [str.title, str.upper, str, str]
    texts = [convert(text) for convert, text in zip(cycle(case_functions), texts)]
    return _to_model_input(model, ["", "?", *texts])


def score_probe_documents(linear_model: LinearModel, documents: object) -> Array:
    """Score probe `documents`, with the shape (n_documents, n_folds, n_outputs)."""
    probe_model = to_probe_linear_model(linear_model)
    return probe_model.compute_scores(probe_model.compute_features(documents))


def _sample_terms(
    model: BaseEstimator | LinearModel, rng: np.random.Generator
) -> Array:
    """Sample terms from each vocabulary, and return them as text in random order."""
    if isinstance(model, LinearModel):
        vocabularies = [
            (source.vocabulary, source.analyzer.options)
            for source in model.sources
            if source.analyzer
        ]
    else:
        vocabularies = [
            (step.vocabulary_, _get_options(step))
            for step in dict.fromkeys(get_leaf_estimators(model))
            if isinstance(step, _VECTORIZER_TYPES)
        ]
    terms: list[Term] = ["text"]
    for vocabulary, options in vocabularies:
        all_terms = list(vocabulary)
        n_samples = min(len(all_terms), MAX_SAMPLED_TERMS)
        indices = rng.choice(len(all_terms), n_samples, replace=False)
        sample = [all_terms[index] for index in indices.tolist()]
        terms += sample if _accepts_text(options) else map(_encode_term, sample)
    return rng.permutation(np.array(terms, object))


def _find_top_terms(model: BaseEstimator | LinearModel, terms: Array) -> list[Array]:
    """Return the `terms` that score lowest in column 0, and highest in each column."""
    X = _to_model_input(model, terms.tolist())
    if isinstance(model, LinearModel):
        scores = score_probe_documents(model, X).mean(axis=1)
    else:
        scores = compute_expected_scores(model, X).reshape(len(terms), -1)
    order = scores[:, :MAX_PROBED_CLASSES].argsort(axis=0, kind="stable")
    lowest_indices = order[:N_TOP_TERMS, 0]
    highest_indices = order[-N_TOP_TERMS:].T
    return [terms[lowest_indices], *terms[highest_indices]]


def _to_model_input(model: BaseEstimator | LinearModel, texts: list[str]) -> object:
    """Return `texts`, or a table of them and other values if `model` takes a table."""
    if isinstance(model, LinearModel):
        column_names = [source.input_columns for source in model.sources]
        if column_names[0] is not None:  # a compact model of several text columns
            return dict.fromkeys(column_names, np.array(texts, object))
        return np.array(texts, object)
    steps = get_first_steps(model)
    unions = [step for step in steps if isinstance(step, ColumnTransformer)]
    if not unions:
        return np.array(texts, object)
    columns = _make_table_columns(unions, texts)
    names = list(getattr(unions[0], "feature_names_in_", []))
    if not names:
        return np.array(columns, object).T
    backend = next(filter(find_spec, ["pandas", "polars"]), "pyarrow")
    table = dict(zip(names, columns, strict=True))
    return nw.from_dict(table, backend=import_module(backend)).to_native()


def _make_table_columns(
    unions: list[ColumnTransformer], texts: list[str]
) -> list[list]:
    """Create each input column of `unions`: `texts`, known categories, or numbers."""
    text_step_types = (*_VECTORIZER_TYPES, HashingVectorizer)
    rng = np.random.default_rng(0)
    columns: dict[int, list] = {}
    text_indices: set[int] = set()
    for union in unions:
        for _, branch, specifier in union.transformers_:
            if branch == "drop":
                continue
            indices = np.atleast_1d(get_column_indices(union, specifier)).tolist()
            steps = get_leaf_estimators(branch)
            if any(isinstance(step, text_step_types) for step in steps):
                text_indices.update(indices)
            categories = getattr(get_first_steps(branch)[0], "categories_", [])
            for index, values in zip(indices, categories, strict=False):
                columns[index] = rng.choice(values, len(texts)).tolist()
    for index in range(unions[0].n_features_in_):
        if index in text_indices:
            columns[index] = texts
        elif index not in columns:
            columns[index] = rng.choice(np.arange(5.0), len(texts)).tolist()
    return [columns[index] for index in sorted(columns)]


def to_probe_model(
    model: BaseEstimator, sources: Sequence[FeatureSource] = ()
) -> BaseEstimator:
    """Return `model`, or a shallow copy of it that accepts probe documents.

    A vectorizer that reads files or calls a user's function looks up the terms of the
    probe instead. The transformers of `sources`, whose valid input is unknown, give
    seeded numbers. termweight re-implements neither, so neither needs verification.
    """
    for source in sources:
        if _is_transformer_source(source) and source.transformer is model:
            return _make_probe_transformer(source)
    if not isinstance(model, _VECTORIZER_TYPES):
        children = [to_probe_model(child, sources) for child in get_children(model)]
        return replace_children(model, children)
    options = _get_options(model)
    if _accepts_text(options):
        return model
    analyzer = _make_term_lookup(model.vocabulary_)
    if isinstance(model, CountVectorizer):
        return copy(model).set_params(input="content", analyzer=analyzer)
    vectorizer = CountVectorizer(
        analyzer=analyzer, binary=options["binary"], dtype=options["dtype"].type
    )
    vectorizer.vocabulary_ = model.vocabulary_
    # Unlike CountVectorizer, the original also accepts a table of one column.
    return make_pipeline(FunctionTransformer(np.ravel), vectorizer)


def to_probe_linear_model(linear_model: LinearModel) -> LinearModel:
    """Make the replacements of `to_probe_model` in a shallow copy of `linear_model`."""
    sources = {source: _to_probe_source(source) for source in linear_model.sources}
    blocks = [copy(block) for block in linear_model.blocks]
    for block in blocks:
        block.source = sources[block.source]
    return LinearModel(blocks, linear_model.output_layer)


def _to_probe_source(source: FeatureSource) -> FeatureSource:
    """Make the replacement of `to_probe_model` in one `source` of a linear model."""
    if source.analyzer and not _accepts_text(source.analyzer.options):
        changes = {"input": "content", "analyzer": _make_term_lookup(source.vocabulary)}
        return replace(source, analyzer=Analyzer(source.analyzer.options | changes))
    if _is_transformer_source(source):
        return replace(source, transformer=_make_probe_transformer(source))
    return source


def _is_transformer_source(source: FeatureSource) -> TypeIs[TransformerSource]:
    return source.analyzer is None


def _make_probe_transformer(source: TransformerSource) -> FunctionTransformer:
    """Create a transformer that outputs seeded values for the features of `source`."""
    n_features = len(source.vocabulary)
    return FunctionTransformer(partial(_make_feature_values, n_features=n_features))


def _get_options(vectorizer: CountVectorizer | TermWeightVectorizer) -> AnalyzerOptions:
    if isinstance(vectorizer, TermWeightVectorizer):
        return get_fitted_analyzer(vectorizer).options
    return get_analyzer_options(vectorizer)


def _accepts_text(options: AnalyzerOptions) -> bool:
    """Return whether a vectorizer with these `options` accepts any string."""
    function_names = ("analyzer", "tokenizer", "preprocessor", "strip_accents")
    has_function = any(callable(options[name]) for name in function_names)
    return options["input"] == "content" and not has_function


def _encode_term(term: Term) -> str:
    return str(term).replace(" ", _SPACE_SYMBOL)


def _make_term_lookup(vocabulary: Collection[Term]) -> Callable[[str], list[Term]]:
    """Create an analyzer that inverts `_encode_term` for each word of a text."""
    nonstring_terms = {
        _encode_term(term): term for term in vocabulary if not isinstance(term, str)
    }

    def decode_terms(text: str) -> list[Term]:
        return [
            nonstring_terms.get(word, word.replace(_SPACE_SYMBOL, " "))
            for word in text.split(" ")
        ]

    return decode_terms


def _make_feature_values(X: Sized, n_features: int) -> Array:
    """Return `n_features` seeded columns of small counts, for each row of `X`."""
    rng = np.random.default_rng(0)
    return rng.integers(3, size=(len(X), n_features)).astype(float)


def compute_expected_scores(model: BaseEstimator, X: object) -> Array:
    """Call predict_proba on `X`, or else decision_function, predict or transform."""
    method_names = ("predict_proba", "decision_function", "predict", "transform")
    method_name = next(name for name in method_names if hasattr(model, name))
    return to_dense(getattr(model, method_name)(X))
