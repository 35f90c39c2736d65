"""`TermWeightVectorizer`: convert raw text to the counts of the selected terms."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import DTypeLike
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils import InputTags, Tags, TransformerTags, metadata_routing

from termweight._count.counts import TermCounts
from termweight._count.validation import check_matrix
from termweight._estimators.base import (
    BaseTermEstimator,
    FittedMetric,
    warn_empty_selection,
)
from termweight._estimators.callbacks import create_root_task, tear_down_callbacks
from termweight._estimators.dask import transform_dask_documents
from termweight._estimators.state import reraise_as_not_fitted
from termweight._estimators.subclassing import (
    ANALYZER_METHODS,
    ANALYZER_STEPS,
    delegate_analysis,
    find_overrides,
    fit_then_transform,
    requires_separate_transform,
)
from termweight._estimators.vectorizer_fit import (
    compute_fit_state,
    compute_partial_fit_state,
    count_fit_subtasks,
    select_accumulated_terms,
)
from termweight._estimators.vectorizer_state import VectorizerState
from termweight._estimators.vocabulary import FittedVocabulary, TermMatrix
from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.characters import build_word_pattern
from termweight._persistence import StateDict
from termweight._score.evaluator import MetricEvaluator
from termweight._text.options import (
    check_options,
    create_equivalent_vectorizer,
    default_to_word_analyzer,
)
from termweight._utils.arrays import Array
from termweight._utils.containers import is_dask
from termweight._utils.csr import CsrArrays
from termweight._utils.sparse import get_sparse_container
from termweight._utils.types import (
    AnalyzerOptions,
    ArrayLike,
    Label,
    MatrixLike,
    Params,
    RawDocuments,
    ScoreFunctionLike,
    SparseMatrix,
    TermBudget,
)

_NOT_METADATA = {"raw_documents": metadata_routing.UNUSED}


# In this order, get_metadata_routing is BaseEstimator's: callbacks get no metadata.
class TermWeightVectorizer(BaseTermEstimator, CallbackSupportMixin):
    r"""Convert documents to counts of the k terms that best discriminate the classes.

    It is equivalent to ``CountVectorizer`` followed by a :class:`TermWeightSelector`
    of the same strategy, but several times faster, and it stores nothing of the
    unselected terms. Changing any parameter, k included, therefore requires a refit.

    Text is normalized to Unicode NFC after lowercasing, unless ``token_pattern``,
    ``tokenizer``, ``preprocessor``, ``strip_accents`` or a callable ``analyzer`` is set.

    Parameters
    ----------
    score_func : str or callable, default="information_gain"
        The metric, as in :class:`TermWeightSelector`.
    k : int, float or "all", default=1000
        The number of terms to select, or a fraction of them in (0, 1]. With ``"all"``
        nothing is ranked and y need not be classes: it is a fast ``CountVectorizer``.
    strategy : str, default="auto"
        As in :class:`TermWeightSelector`. ``"auto"`` is ``"coverage"`` where ``fit``
        has the documents in memory, ``"round_robin"`` for ``partial_fit`` and Dask, and
        ``"top_k"`` for a generic ``score_func`` of X and y.
    score_params : dict, default=None
        Keyword arguments of the metric.
    pos_label : label, default=None
        Score only this class against the rest.
    n_jobs : int, default=None
        The number of threads for large input. The result is the same for any value.
    verbose : int, default=0
        If above 0, print the progress of fitting.
    analyzer : {"auto", "word", "char", "char_wb"} or callable, default="auto"
        ``"auto"`` selects ``"char"``, with n-grams of 1 to ``2 * max_n + 1`` characters,
        once a tenth of the training documents are unsegmented: Chinese, Japanese, Thai,
        Lao, Khmer or Burmese without spaces between words. Otherwise, and always with a
        ``tokenizer``, a ``token_pattern`` or an overridden method, it is ``"word"``.
    token_pattern : str, default=None
        None finds words of two or more characters, as ``CountVectorizer`` does, but
        retains their combining marks, such as the vowel signs of Hindi, and the joiners
        inside them. Pass ``r"(?u)\b\w\w+\b"`` for scikit-learn's rule on all text.
        Any other pattern is slower.
    ngram_range : tuple of (min_n, max_n), default=(1, 1)
        The lengths of the n-grams, from 1 to at most 100.
    dtype : dtype, default=np.int64
        The type of the output. A count that overflows it is an error.
    input, encoding, decode_error, strip_accents, lowercase, preprocessor, tokenizer, stop_words, max_df, min_df, binary
        As in ``CountVectorizer``, with the same defaults.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each selected term.
    counts_ : TermCounts or None
        The counts of the selected terms. None without classes, or with a generic
        ``score_func``.
    analyzer_, ngram_range_
        The ``analyzer`` and ``ngram_range`` in use, with ``"auto"`` resolved.

    See Also
    --------
    TermWeightSelector : Select from a matrix of counts that you already have.
    compact_pipeline : Export the model to a small file.
    explain : Attribute a document's predicted label to its terms.

    Notes
    -----
    A subclass may override ``build_analyzer``, ``build_preprocessor``,
    ``build_tokenizer`` and ``get_stop_words``, as with ``CountVectorizer``. Overriding
    ``decode`` is an error at ``fit``.

    ``set_callbacks(ProgressBar())``, from ``sklearn.callback``, shows the progress of
    ``fit`` and ``fit_transform``. It requires ``rich``. The subtasks of ``"fit"`` are
    ``"read-documents"``, ``"tokenize-documents"`` and ``"select-terms"``, which also
    counts the terms. The first two are concurrent unless ``analyzer="auto"``. They
    have a ``"step"`` for each 1% of the documents, or for each batch if the input has
    no length, in which case the bar pulses until it ends. On Dask, the subtasks are
    ``"count-partitions"``, which has no steps, and ``"select-terms"``: use Dask's
    diagnostics for detail. ``partial_fit`` and ``transform`` call no callbacks.

    In a ``Pipeline`` or a search, set ``ProgressBar`` on the outermost estimator, with
    ``max_propagation_depth=None`` if they are nested. ``FeatureUnion`` and
    ``ColumnTransformer`` do not propagate callbacks: there, set it on the vectorizer.

    Callbacks cannot stop a fit. Only the hooks of ``"fit"`` receive X and y, and none
    receives metadata or a ``fitted_estimator``. Pickling or copying a fitted instance
    omits its callbacks.

    Examples
    --------
    >>> from termweight import TermWeightVectorizer
    >>> texts = ["goal match the", "goal team the", "vote law the", "vote tax the"]
    >>> vectorizer = TermWeightVectorizer(k=2)
    >>> X = vectorizer.fit_transform(texts, ["sport", "sport", "news", "news"])
    >>> vectorizer.vocabulary_
    {'goal': 0, 'vote': 1}
    >>> vectorizer.transform(["Goal after goal"]).toarray()
    array([[2, 0]])
    """  # noqa: E501

    __metadata_request__fit: ClassVar[dict] = _NOT_METADATA
    __metadata_request__partial_fit: ClassVar[dict] = _NOT_METADATA
    __metadata_request__transform: ClassVar[dict] = _NOT_METADATA

    _fitted_state: VectorizerState | None = None
    #: Set only on the temporary copy that `SubclassAnalyzer` makes.
    _forced_options: AnalyzerOptions | None = None

    def __init__(
        self,
        score_func: ScoreFunctionLike = "information_gain",
        *,
        k: TermBudget = 1000,
        strategy: str = "auto",
        score_params: Params | None = None,
        pos_label: Label | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: str | Callable | None = None,
        lowercase: bool = True,
        preprocessor: Callable | None = None,
        tokenizer: Callable | None = None,
        stop_words: str | list[str] | None = None,
        token_pattern: str | None = None,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str | Callable = "auto",
        max_df: int | float = 1.0,
        min_df: int | float = 1,
        binary: bool = False,
        dtype: DTypeLike = np.int64,
    ) -> None:
        self.score_func = score_func
        self.k = k
        self.strategy = strategy
        self.score_params = score_params
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.input = input
        self.encoding = encoding
        self.decode_error = decode_error
        self.strip_accents = strip_accents
        self.lowercase = lowercase
        self.preprocessor = preprocessor
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.token_pattern = token_pattern
        self.ngram_range = ngram_range
        self.analyzer = analyzer
        self.max_df = max_df
        self.min_df = min_df
        self.binary = binary
        self.dtype = dtype

    def fit(
        self,
        raw_documents: RawDocuments,
        y: MatrixLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Read the documents once, and select the terms.

        Parameters
        ----------
        raw_documents : iterable of str, bytes, file names or files
            A list, a generator, an array, or a column of a data frame. For a Dask
            Series or bag, y and the weights must be on Dask too, partitioned equally.
        y : array-like of shape (n_documents,) or (n_documents, n_labels)
            Labels, or an indicator matrix, dense or sparse.
        sample_weight : array-like of shape (n_documents,), default=None
            Used in selection. ``min_df`` and ``max_df`` count every document once.

        Returns
        -------
        self : TermWeightVectorizer
        """
        self._fit_vocabulary(raw_documents, y, sample_weight)
        return self

    def fit_transform(
        self,
        raw_documents: RawDocuments,
        y: MatrixLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> SparseMatrix:
        """Fit and transform in a single pass. The parameters are those of ``fit``.

        Returns
        -------
        X : CSR matrix of shape (n_documents, n_selected)
        """
        if requires_separate_transform(self, TermWeightVectorizer):
            if self.input == "file":
                raise ValueError(
                    f"{type(self).__name__} overrides fit or transform, so "
                    "fit_transform reads each document twice, which input='file' does "
                    "not allow. Use input='filename', or pass the text."
                )
            if isinstance(raw_documents, Iterator):
                raw_documents = list(raw_documents)
            return fit_then_transform(self, raw_documents, y, sample_weight)
        matrix = self._fit_vocabulary(raw_documents, y, sample_weight)
        if matrix is None:
            return TermWeightVectorizer.transform(self, raw_documents)
        X = matrix.to_csr()
        data = get_fitted_analyzer(self).cast_counts(X.data)
        return self._build_output(data, X.indices, X.indptr)

    def partial_fit(
        self,
        raw_documents: RawDocuments,
        y: MatrixLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a chunk of documents to those seen so far.

        Any split of the documents gives the terms that ``fit`` gives in round robin.
        A chunk that raises an error leaves the vectorizer unchanged. The terms change
        from chunk to chunk, so select in one pass and train in a second: this method
        raises ``ValueError`` after ``transform``, and also after ``fit``, which
        discards the unselected terms.

        With ``analyzer="auto"``, the first 500 documents are retained, and recounted if
        the choice between words and characters changes. After that, a chunk that
        contradicts the choice for all the documents so far raises ``ValueError``.

        Parameters
        ----------
        raw_documents : iterable of str, bytes, file names or files
        y : array-like of shape (n_documents,) or (n_documents, n_labels)
            A chunk may contain one class, and a class may first appear in any chunk.
        classes : array-like, default=None
            If given, any other label is an error, in this chunk and in later ones.
        sample_weight : array-like of shape (n_documents,), default=None

        Returns
        -------
        self : TermWeightVectorizer
        """
        self._fitted_state = compute_partial_fit_state(
            self,
            raw_documents,
            y,
            sample_weight,
            classes=classes,
            previous=self._fitted_state,
            overrides=find_overrides(self, TermWeightVectorizer, ANALYZER_METHODS),
        )
        return self

    def transform(self, raw_documents: RawDocuments) -> SparseMatrix:
        """Count the selected terms in each document.

        Parameters
        ----------
        raw_documents : iterable of str, bytes, file names or files, or Dask collection

        Returns
        -------
        X : CSR matrix of shape (n_documents, n_selected)
            For a Dask Series or bag, a lazy Dask array with such a block for each
            partition.
        """
        state = self._get_fitted_state()
        counter = self._get_fitted_vocabulary().counter
        if is_dask(raw_documents):
            options = state.analysis.analyzer.options
            X: SparseMatrix = transform_dask_documents(
                raw_documents, options, counter.vocabulary
            )
        else:
            get_n_threads = partial(effective_n_jobs, self.n_jobs)
            data, indices, indptr = counter.count_documents(
                raw_documents, get_n_threads
            )
            X = self._build_output(data, indices, indptr)
            X.sort_indices()
        state.selection_state.mark_transformed()
        return X

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """List the selected terms, in the order of the columns.

        Parameters
        ----------
        input_features : None
            Not used. It is here for pipelines, as in ``CountVectorizer``.

        Returns
        -------
        terms : ndarray of shape (n_selected,)
        """
        return np.fromiter(self.vocabulary_, object)

    def inverse_transform(self, X: MatrixLike) -> list[Array]:
        """List the terms that occur in each row of X.

        Parameters
        ----------
        X : {sparse matrix, array-like} of shape (n_documents, n_selected)

        Returns
        -------
        terms : list of ndarray
        """
        X_csr = check_matrix(X)
        terms = self.get_feature_names_out()
        if X_csr.shape[1] != len(terms):
            raise ValueError(
                f"X has {X_csr.shape[1]:,} columns, but the vectorizer has "
                f"{len(terms):,} terms. Pass a matrix that its transform returned."
            )
        return np.split(terms[X_csr.indices], X_csr.indptr[1:-1])

    def build_analyzer(self) -> Callable[[object], list]:
        """Return a function that lists a document's terms, selected or not."""
        count_vectorizer = self._build_count_vectorizer()
        for name in find_overrides(self, TermWeightVectorizer, ANALYZER_STEPS):
            setattr(count_vectorizer, name, getattr(self, name))
        return count_vectorizer.build_analyzer()

    def build_preprocessor(self) -> Callable[[str], str]:
        """Return a function that applies ``lowercase`` and ``strip_accents`` or NFC."""
        return self._build_count_vectorizer().build_preprocessor()

    def build_tokenizer(self) -> Callable[[str], list[str]]:
        """Return a function that splits a text into words."""
        count_vectorizer = self._build_count_vectorizer()
        if not count_vectorizer.token_pattern:
            count_vectorizer.token_pattern = build_word_pattern()
        return count_vectorizer.build_tokenizer()

    def get_stop_words(self) -> frozenset[str] | None:
        """Return the stop words."""
        return self._build_count_vectorizer().get_stop_words()

    def decode(self, doc: object) -> str:
        """Return the text of the document `doc`, which may be bytes or a file."""
        return self._build_count_vectorizer().decode(doc)

    @property
    def vocabulary_(self) -> dict[Any, int]:
        return self._get_fitted_vocabulary().counter.vocabulary

    @property
    def counts_(self) -> TermCounts | None:
        return self._get_fitted_vocabulary().counts

    @property
    def analyzer_(self) -> str | Callable:
        return self._get_fitted_state().analysis.options["analyzer"]

    @property
    def ngram_range_(self) -> tuple[int, int]:
        return self._get_fitted_state().analysis.options["ngram_range"]

    @tear_down_callbacks
    def _fit_vocabulary(
        self,
        raw_documents: RawDocuments,
        y: MatrixLike | None,
        sample_weight: ArrayLike | None,
    ) -> TermMatrix | None:
        """Fit, and return the matrix of the selected terms if that is in memory."""
        overrides = find_overrides(self, TermWeightVectorizer, ANALYZER_METHODS)
        task = create_root_task(self, count_fit_subtasks(raw_documents))
        with task.call_hooks(X=raw_documents, y=y):
            self._fitted_state, matrix = compute_fit_state(
                self, raw_documents, y, sample_weight, overrides=overrides, task=task
            )
        return matrix

    def _build_count_vectorizer(self) -> CountVectorizer:
        """Build it from the fitted options. Before ``fit``, "auto" means "word"."""
        if self._forced_options is not None:
            options = self._forced_options
        elif self._fitted_state is not None:
            options = self._fitted_state.analysis.options
        else:
            options = default_to_word_analyzer(check_options(vars(self)))
        return create_equivalent_vectorizer(Analyzer(options))

    def _build_output(self, data: Array, indices: Array, indptr: Array) -> SparseMatrix:
        n_terms = len(self.vocabulary_)
        if not n_terms:
            warn_empty_selection()
        return CsrArrays(data, indices, indptr).to_scipy(
            n_terms, get_sparse_container()
        )

    def _get_fitted_state(self) -> VectorizerState:
        if self._fitted_state is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call fit."
            )
        return self._fitted_state

    def _get_fitted_vocabulary(self) -> FittedVocabulary:
        """Return the vocabulary. After ``partial_fit``, the first call selects it."""
        state = self._get_fitted_state()
        if state.selection_state.selection is None:
            with reraise_as_not_fitted():
                state.selection_state.selection = select_accumulated_terms(self, state)
        return state.selection_state.selection

    def _get_fitted_metric(self) -> FittedMetric | None:
        vocabulary = self._get_fitted_vocabulary()
        metric = self._get_fitted_state().selection_state.params.metric
        if vocabulary.counts is None or metric is None:
            return None
        evaluator = MetricEvaluator(vocabulary.counts, metric, vocabulary.totals)
        return FittedMetric(evaluator, np.ones(vocabulary.counts.n_terms, dtype=bool))

    def _save_fitted_state(self) -> StateDict | None:
        if self._fitted_state is None:
            return None
        vocabulary = None
        with suppress(NotFittedError):  # for example, only one class has been seen
            vocabulary = self._get_fitted_vocabulary()
        return self._fitted_state.to_state_dict(vocabulary)

    def _load_fitted_state(self, saved: StateDict) -> None:
        delegate = partial(delegate_analysis, self)
        self._fitted_state = VectorizerState.from_state_dict(saved, delegate)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_state is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags(two_d_array=False, string=True)
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags


def get_fitted_analyzer(vectorizer: TermWeightVectorizer) -> Analyzer:
    """Return the analyzer with which a fitted `vectorizer` extracts terms."""
    return vectorizer._get_fitted_state().analysis.analyzer


def was_fitted_on_2d_input(vectorizer: TermWeightVectorizer) -> bool:
    """Return whether `vectorizer` was fitted on a one-column data frame or array."""
    return vectorizer._get_fitted_state().input_was_2d
