"""Fit a vocabulary, from documents in memory or from the summed counts of chunks."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from termweight._count.counting import CountResult, count_labeled_matrix
from termweight._count.counts import TermCounts
from termweight._count.labels import InvalidTargetError
from termweight._count.validation import LabeledMatrix, check_labeled_matrix
from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.reader import split_into_batches
from termweight._inference.text.vocabulary import VocabularyCounter
from termweight._score.evaluator import MetricEvaluator
from termweight._selection.ranking import SelectorParams, rank_terms
from termweight._text.counting import count_all_terms
from termweight._text.ngrams import TermDecoder
from termweight._text.options import compute_fingerprint
from termweight._utils.arrays import Array
from termweight._utils.parameters import is_integer, resolve_k
from termweight._utils.types import (
    AnalyzerOptions,
    ArrayLike,
    MatrixLike,
    Term,
    TermBudget,
)

#: To estimate the number of tokens in a text that is not tokenized yet.
CHARACTERS_PER_TOKEN = 8


class TermMatrix(NamedTuple):
    """A document-term matrix in which row i is document ``row_order[i]``."""

    X: sparse.csc_array
    row_order: Array
    #: Which of all the terms of the documents are the columns of `X`.
    term_mask: Array
    decode_terms: TermDecoder
    #: The labels and weights of the documents. None if there are no classes.
    targets: LabeledMatrix | None

    def count_by_class(
        self, with_term_frequency: bool, n_jobs: int | None
    ) -> CountResult:
        """Count the terms of `X` in each class of `targets`."""
        targets = self.targets
        assert targets is not None
        schema = targets.schema._replace(n_terms=self.X.shape[1])
        if self.row_order is targets.row_index:  # the rows of X are sorted by class
            labeled = targets._replace(
                X=self.X,
                schema=schema,
                sample_weight=None
                if targets.sample_weight is None
                else targets.sample_weight[targets.row_index],
                row_index=np.arange(len(self.row_order)),
            )
        else:
            labeled = targets._replace(X=self.X.tocsr(), schema=schema)
        counts = count_labeled_matrix(labeled, with_term_frequency, n_jobs)
        return CountResult(counts, labeled)

    def select_columns(self, column_mask: Array) -> TermMatrix:
        """Return the matrix of the columns where `column_mask` is true."""
        if column_mask.all():
            return self
        term_mask = self.term_mask.copy()
        term_mask[self.term_mask] = column_mask
        X = self.X[:, np.flatnonzero(column_mask)]
        return self._replace(X=X, term_mask=term_mask)

    def get_terms(self) -> Array:
        """Return the term of each column."""
        return self.decode_terms(self.term_mask)

    def compute_df(self) -> Array:
        """Return the unweighted document frequency of each column."""
        return np.diff(self.X.indptr)

    def to_csr(self) -> sparse.csr_array:
        """Convert to CSR, with the rows in the original order of the documents."""
        X = self.X
        rows = self.row_order.astype(X.indices.dtype).take(X.indices)
        return sparse.csc_array((X.data, rows, X.indptr), shape=X.shape).tocsr()


class TermSelection(NamedTuple):
    """The mask of the selected terms, their counts, and the totals over all terms."""

    support_mask: Array
    counts: TermCounts | None = None
    totals: dict[str, Array] | None = None


class FittedVocabulary(NamedTuple):
    """The selected terms of a vectorizer, their counts, and the totals of all terms."""

    counter: VocabularyCounter
    counts: TermCounts | None
    totals: dict[str, Array] | None

    @classmethod
    def from_terms(
        cls,
        analyzer: Analyzer,
        terms: Iterable[Term],
        counts: TermCounts | None,
        totals: dict[str, Array] | None,
    ) -> FittedVocabulary:
        """Create a vocabulary whose columns are in the order of `terms`."""
        vocabulary = dict(zip(terms, itertools.count()))
        return cls(VocabularyCounter(analyzer, vocabulary), counts, totals)


def fit_vocabulary(
    analyzer: Analyzer,
    batches: Iterable[list],
    y: MatrixLike | None,
    sample_weight: ArrayLike | None,
    *,
    params: SelectorParams,
    k: TermBudget,
    log_progress: Callable[[str], None],
) -> tuple[FittedVocabulary, TermMatrix]:
    """Select `k` terms from `batches` of decoded documents, and return their matrix."""

    def get_targets(n_documents: int) -> LabeledMatrix | None:
        if params.metric is None:
            return None
        return _validate_targets(y, sample_weight, k, n_documents)

    matrix = _build_term_matrix(
        analyzer, analyzer.preprocess_batches(batches), get_targets, params.n_jobs
    )
    log_progress(f"found {matrix.X.shape[1]:,} terms")
    df_mask = _compute_df_mask(
        matrix.compute_df(), len(matrix.row_order), analyzer.options
    )
    matrix = matrix.select_columns(df_mask)
    selection = _select_from_matrix(matrix, y, sample_weight, params=params, k=k)
    matrix = matrix.select_columns(selection.support_mask)
    analyzer.cast_counts(matrix.X.data.max(initial=0))  # raises if dtype overflows
    vocabulary = _build_fitted_vocabulary(
        analyzer, matrix.get_terms(), selection, is_df_filtered=not df_mask.all()
    )
    return vocabulary, matrix


def fit_vocabulary_from_counts(
    analyzer: Analyzer, counts: TermCounts, *, params: SelectorParams, k: TermBudget
) -> FittedVocabulary:
    """Select `k` terms from a sum of `count_chunk` results, as ``fit`` would."""
    assert counts.terms is not None
    assert counts._unweighted_df is not None
    terms = counts.terms
    df, n_documents = counts._unweighted_df
    eligible_indices = np.flatnonzero(
        _compute_df_mask(df, n_documents, analyzer.options)
    )
    is_df_filtered = len(eligible_indices) < len(terms)
    if is_df_filtered:
        counts = counts._select_terms(eligible_indices)
    selection = _select_by_metric(CountResult(counts), params=params, k=k)
    selected_indices = eligible_indices[selection.support_mask].tolist()
    selected_terms = map(terms.__getitem__, selected_indices)
    return _build_fitted_vocabulary(
        analyzer, selected_terms, selection, is_df_filtered=is_df_filtered
    )


def read_chunk(
    analyzer: Analyzer,
    batches: Iterable[list],
    y: MatrixLike | None,
    sample_weight: ArrayLike | None,
    k: TermBudget,
) -> LabeledMatrix:
    """Return a validated chunk whose X is one column of preprocessed documents.

    The documents share no mutable object with the input, so they can be buffered.
    """
    documents = np.fromiter(
        itertools.chain.from_iterable(analyzer.preprocess_batches(batches)), object
    )
    n_documents = len(documents)
    targets = _validate_targets(y, sample_weight, k, n_documents)
    if targets is None:
        # Unlabeled documents add their terms, but have zero weight in every count.
        targets = _validate_targets(
            y=np.zeros(n_documents), sample_weight=0, k=k, n_documents=n_documents
        )
    assert targets is not None
    return targets._replace(X=documents[:, None])


def estimate_chunk_nnz(chunk: LabeledMatrix) -> int:
    """Estimate the stored values in the matrix of `chunk` as its number of tokens."""
    documents = chunk.X[:, 0].tolist()
    total_length = sum(map(len, documents))
    if total_length and isinstance(documents[0], str):
        return total_length // CHARACTERS_PER_TOKEN
    return total_length


def count_chunk(
    analyzer: Analyzer,
    chunk: LabeledMatrix,
    with_term_frequency: bool,
    n_jobs: int | None = None,
) -> TermCounts:
    """Count all terms of `chunk`. The results of different chunks add up by term."""
    batches = split_into_batches(chunk.X[:, 0].tolist())
    matrix = _build_term_matrix(analyzer, batches, lambda _: chunk, n_jobs)
    return replace(
        matrix.count_by_class(with_term_frequency, n_jobs).counts,
        terms=tuple(matrix.get_terms().tolist()),
        _analyzer_fingerprint=compute_fingerprint(analyzer),
        _unweighted_df=(matrix.compute_df().astype(np.int64), len(matrix.row_order)),
    )


def _build_term_matrix(
    analyzer: Analyzer,
    preprocessed_batches: Iterable[list],
    get_targets: Callable[[int], LabeledMatrix | None],
    n_jobs: int | None,
) -> TermMatrix:
    """Count every term. `get_targets` takes the number of documents, once known."""
    n_threads = effective_n_jobs(n_jobs)
    sequences = analyzer.encode_batches(preprocessed_batches, n_threads)
    n_documents = len(sequences.lengths)
    targets = get_targets(n_documents)
    if (
        targets is not None
        and len(targets.row_index) == n_documents
        and not targets.schema.multilabel
    ):
        # Rows that are in class order from the start need no sorting to be counted.
        row_order = targets.row_index
    else:
        row_order = np.arange(n_documents)
    X, decode_terms = count_all_terms(analyzer, sequences, row_order, n_threads)
    term_mask = np.ones(X.shape[1], bool)
    return TermMatrix(X, row_order, term_mask, decode_terms, targets)


def _suppress_target_error(k: TermBudget) -> AbstractContextManager[None]:
    """Suppress `InvalidTargetError` if `k` is "all", which requires no classes."""
    return suppress(InvalidTargetError) if k == "all" else nullcontext()


def _validate_targets(
    y: MatrixLike | None,
    sample_weight: ArrayLike | None,
    k: TermBudget,
    n_documents: int,
) -> LabeledMatrix | None:
    """Validate `y` and `sample_weight`, and return them with a placeholder X.

    Return None if `k` is "all" and `y` is not a classification target.
    """
    with _suppress_target_error(k):
        placeholder = sparse.csr_array((n_documents, 1))
        return check_labeled_matrix(placeholder, y, sample_weight)
    return None


def _compute_df_mask(df: Array, n_documents: int, options: AnalyzerOptions) -> Array:
    """Return the mask of the terms whose `df` is between ``min_df`` and ``max_df``."""
    if not len(df):
        raise ValueError(
            "empty vocabulary: the documents have no terms, or only stop words. By "
            "default a word has two characters or more; see token_pattern."
        )
    min_df = options["min_df"]
    max_df = options["max_df"]
    min_count = min_df if is_integer(min_df) else min_df * n_documents
    max_count = max_df if is_integer(max_df) else max_df * n_documents
    if max_count < min_count:
        raise ValueError("max_df corresponds to fewer documents than min_df.")
    df_mask = (min_count <= df) & (df <= max_count)
    if not df_mask.any():
        raise ValueError("No terms remain. Try a lower min_df or a higher max_df.")
    return df_mask


def _select_from_matrix(
    matrix: TermMatrix,
    y: MatrixLike | None,
    sample_weight: ArrayLike | None,
    *,
    params: SelectorParams,
    k: TermBudget,
) -> TermSelection:
    """Select `k` columns of `matrix`, by a metric or by a generic ``f(X, y)``."""
    if params.metric is not None and matrix.targets is not None:
        count_result = matrix.count_by_class(
            params.metric.with_term_frequency, params.n_jobs
        )
        return _select_by_metric(count_result, params=params, k=k)
    n_terms = matrix.X.shape[1]
    if resolve_k(k, n_terms) == n_terms:
        return TermSelection(np.ones(n_terms, bool))
    X = matrix.X.tocsr().astype(np.int64)
    ranking = rank_terms(params, k, X, y, sample_weight)
    return TermSelection(ranking.get_column_selector(k).mask)


def _select_by_metric(
    count_result: CountResult, *, params: SelectorParams, k: TermBudget
) -> TermSelection:
    """Select `k` terms of `count_result`. Selecting all of them computes no scores."""
    counts = count_result.counts
    if resolve_k(k, counts.n_terms) < counts.n_terms:
        ranking = rank_terms(params, k, None, count_result=count_result)
        column_selector = ranking.get_column_selector(k)
        return TermSelection(
            support_mask=column_selector.mask,
            counts=counts._select_terms(column_selector.indices),
            totals=ranking.totals,
        )
    assert params.metric is not None
    support_mask = np.ones(counts.n_terms, bool)
    with _suppress_target_error(k):
        totals = MetricEvaluator(counts, params.metric).table.totals
        return TermSelection(support_mask, counts, totals)
    return TermSelection(support_mask)


def _build_fitted_vocabulary(
    analyzer: Analyzer,
    terms: Iterable[Term],
    selection: TermSelection,
    *,
    is_df_filtered: bool,
) -> FittedVocabulary:
    """Build the vocabulary of `terms`, which are those that `selection` selects."""
    terms = tuple(terms)
    # The fingerprint lets counts add up by term, which is wrong if any was dropped.
    fingerprint = None
    if selection.support_mask.all() and not is_df_filtered:
        fingerprint = compute_fingerprint(analyzer)
    counts = selection.counts
    if counts is not None:
        counts = replace(counts, terms=terms, _analyzer_fingerprint=fingerprint)
    return FittedVocabulary.from_terms(analyzer, terms, counts, selection.totals)
