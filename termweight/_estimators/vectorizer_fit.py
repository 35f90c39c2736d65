"""Compute the state of a vectorizer after ``fit`` or ``partial_fit``.

These functions read the vectorizer's parameters and never modify it. `overrides` names
the analyzer methods that its class overrides.
"""

from dataclasses import replace
from functools import partial
from itertools import chain
from operator import length_hint
from typing import TYPE_CHECKING

from termweight._count.accumulator import CountAccumulator
from termweight._count.counts import TermCounts
from termweight._count.validation import LabeledMatrix
from termweight._estimators.callbacks import FitTask, track_batches
from termweight._estimators.dask import count_dask_documents
from termweight._estimators.script_detection import ScriptDetection
from termweight._estimators.state import SelectionState, add_chunk
from termweight._estimators.subclassing import (
    check_analyzer_overrides,
    delegate_analysis,
)
from termweight._estimators.vectorizer_state import TextAnalysis, VectorizerState
from termweight._estimators.vocabulary import (
    FittedVocabulary,
    TermMatrix,
    count_chunk,
    estimate_chunk_nnz,
    fit_vocabulary,
    fit_vocabulary_from_counts,
    read_chunk,
)
from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.options import TEXT_OPTION_NAMES
from termweight._inference.text.reader import DocumentReader
from termweight._inference.text.tokenizer import encode_tokens
from termweight._score.registry import is_generic_score_func
from termweight._selection.ranking import STRATEGIES, SelectorParams
from termweight._text.auto_analyzer import (
    ScriptCounts,
    count_scripts,
    resolve_analyzer,
    resolve_auto_options,
)
from termweight._text.options import check_options, default_to_word_analyzer
from termweight._utils.containers import is_dask
from termweight._utils.parameters import check_choice
from termweight._utils.types import (
    AnalyzerOptions,
    ArrayLike,
    MatrixLike,
    RawDocuments,
    TermBudget,
)

if TYPE_CHECKING:
    from termweight._estimators.vectorizer import TermWeightVectorizer


def count_fit_subtasks(raw_documents: RawDocuments) -> int:
    """Return the number of subtasks that `compute_fit_state` adds to its `task`."""
    return 2 if is_dask(raw_documents) else 3


def compute_fit_state(
    vectorizer: TermWeightVectorizer,
    raw_documents: RawDocuments,
    y: MatrixLike | None,
    sample_weight: ArrayLike | None,
    *,
    overrides: list[str],
    task: FitTask,
) -> tuple[VectorizerState, TermMatrix | None]:
    """Return the state after ``fit``, and the matrix of its terms unless on Dask."""
    log_progress = partial(_log_progress, vectorizer)
    options = check_options(vars(vectorizer))
    subclass_analysis = None
    if overrides:
        subclass_analysis = _create_subclass_analysis(vectorizer, options, overrides)
        options = subclass_analysis.analyzer.options

    if is_dask(raw_documents):
        params = _resolve_out_of_core_params(vectorizer, context="Dask")
        assert params.metric is not None
        log_progress(f"counting {raw_documents.npartitions:,} partitions")  # type: ignore[attr-defined]
        with task.create_subtask("count-partitions", 0).call_hooks():
            analyzer, counts = count_dask_documents(
                raw_documents,
                y,
                sample_weight,
                options=options,
                k=vectorizer.k,
                with_term_frequency=params.metric.with_term_frequency,
            )
        with task.create_subtask("select-terms", 1).call_hooks():
            vocabulary = _select_from_counts(
                vectorizer, analyzer, counts, params=params, k=vectorizer.k
            )
        matrix = None
    else:
        is_generic = is_generic_score_func(vectorizer.score_func)
        params = _resolve_params(
            vectorizer, auto_strategy="top_k" if is_generic else "coverage"
        )
        batches = DocumentReader(options).iter_batches(raw_documents, log_progress)
        n_documents = length_hint(raw_documents) if task.context else 0
        batches = track_batches(batches, task, "read-documents", 0, n_documents)
        analyzer, batches = resolve_analyzer(options, batches)
        select_task = task.create_subtask("select-terms", 2)
        batches = track_batches(
            batches, task, "tokenize-documents", 1, n_documents, next_task=select_task
        )
        vocabulary, matrix = fit_vocabulary(
            analyzer,
            batches,
            y,
            sample_weight,
            params=params,
            k=vectorizer.k,
            log_progress=log_progress,
        )
        select_task.call_end_hooks()
        log_progress(f"selected {len(vocabulary.counter.vocabulary):,} terms")

    state = VectorizerState(
        selection_state=SelectionState(params, accumulator=None, selection=vocabulary),
        analysis=subclass_analysis or TextAnalysis(analyzer.options, analyzer),
        k=vectorizer.k,
        input_was_2d=_is_2d(raw_documents),
    )
    return state, matrix


def compute_partial_fit_state(
    vectorizer: TermWeightVectorizer,
    raw_documents: RawDocuments,
    y: MatrixLike | None,
    sample_weight: ArrayLike | None,
    *,
    classes: ArrayLike | None,
    previous: VectorizerState | None,
    overrides: list[str],
) -> VectorizerState:
    """Return the state after one more chunk, without modifying `previous`."""
    params = _resolve_out_of_core_params(vectorizer, context="partial_fit")
    text_params = {name: getattr(vectorizer, name) for name in TEXT_OPTION_NAMES}
    if previous is None:
        selection_state = None
        analysis = _create_initial_analysis(vectorizer, overrides)
    elif text_params != previous.text_params:
        raise ValueError(
            "partial_fit cannot follow fit, which discards the counts of unselected "
            "terms, nor a change to the options for text. Start again with a clone."
        )
    else:
        selection_state = previous.selection_state
        selection_state.check_not_transformed()  # first: no other remedy would help
        analysis = previous.analysis

    batches = analysis.analyzer.reader.iter_batches(raw_documents)
    detection = analysis.detection
    if detection is not None:
        decoded_batches = list(batches)
        batches = iter(decoded_batches)
        documents = list(chain.from_iterable(decoded_batches))
        script_counts = count_scripts(documents, analysis.options["preprocessor"])
        was_unsegmented = detection.is_unsegmented
        detection = detection.add_counts(script_counts)
        if detection.is_unsegmented != was_unsegmented:
            auto_options = check_options(text_params)
            options = resolve_auto_options(auto_options, detection.is_unsegmented)
            analysis = TextAnalysis(options, Analyzer(options))
            if selection_state is not None:
                selection_state = _recount_documents(
                    selection_state, detection.retained, analysis.analyzer
                )

    chunk = read_chunk(analysis.analyzer, batches, y, sample_weight, vectorizer.k)
    selection_state = _add_text_chunk(
        selection_state, params, chunk, analyzer=analysis.analyzer, classes=classes
    )
    if detection is not None:
        analysis = replace(analysis, detection=detection.retain_chunk(chunk))
    _log_progress(vectorizer, f"added {len(chunk.X):,} documents")
    previous_was_2d = previous is not None and previous.input_was_2d
    return VectorizerState(
        selection_state=selection_state,
        analysis=analysis,
        k=vectorizer.k,
        input_was_2d=_is_2d(raw_documents) or previous_was_2d,
        text_params=text_params,
    )


def select_accumulated_terms(
    vectorizer: TermWeightVectorizer, state: VectorizerState
) -> FittedVocabulary:
    """Select the terms from the counts that ``partial_fit`` has added to `state`."""
    counts = state.selection_state.compute_counts()
    assert counts is not None
    params = state.selection_state.params
    return _select_from_counts(
        vectorizer, state.analysis.analyzer, counts, params=params, k=state.k
    )


def _select_from_counts(
    vectorizer: TermWeightVectorizer,
    analyzer: Analyzer,
    counts: TermCounts,
    *,
    params: SelectorParams,
    k: TermBudget,
) -> FittedVocabulary:
    vocabulary = fit_vocabulary_from_counts(analyzer, counts, params=params, k=k)
    n_selected = len(vocabulary.counter.vocabulary)
    _log_progress(vectorizer, f"selected {n_selected:,} terms of {counts}")
    return vocabulary


def _resolve_params(
    vectorizer: TermWeightVectorizer, auto_strategy: str
) -> SelectorParams:
    """Validate the selection parameters, replacing "auto" with `auto_strategy`."""
    check_choice("strategy", vectorizer.strategy, ["auto", *STRATEGIES])
    strategy = auto_strategy if vectorizer.strategy == "auto" else vectorizer.strategy
    # The vectorizer applies min_df itself, to unweighted counts and before ranking.
    return SelectorParams(vars(vectorizer) | {"strategy": strategy, "min_df": 0})


def _resolve_out_of_core_params(
    vectorizer: TermWeightVectorizer, context: str
) -> SelectorParams:
    """Validate the parameters for selecting from counts. Errors name the `context`."""
    params = _resolve_params(vectorizer, auto_strategy="round_robin")
    if params.requires_X or params.metric is None:
        raise ValueError(
            "strategy='coverage' and a generic score_func f(X, y) require all the "
            f"documents in memory, which {context} does not provide. Use "
            "strategy='auto' with a termweight metric, or call fit on a list."
        )
    return params


def _create_subclass_analysis(
    vectorizer: TermWeightVectorizer, options: AnalyzerOptions, overrides: list[str]
) -> TextAnalysis:
    """Return an analysis that calls the `overrides` of `vectorizer`."""
    options = default_to_word_analyzer(options)
    check_analyzer_overrides(type(vectorizer).__name__, overrides, options["analyzer"])
    analyzer = Analyzer(delegate_analysis(vectorizer, options))
    return TextAnalysis(options, analyzer, uses_overrides=True)


def _create_initial_analysis(
    vectorizer: TermWeightVectorizer, overrides: list[str]
) -> TextAnalysis:
    """Return the analysis of ``partial_fit`` before its first chunk."""
    options = check_options(vars(vectorizer))
    if overrides:
        return _create_subclass_analysis(vectorizer, options, overrides)
    if options["analyzer"] != "auto":
        return TextAnalysis(options, Analyzer(options))
    options = default_to_word_analyzer(options)
    detection = ScriptDetection(ScriptCounts(0, 0), is_unsegmented=False)
    return TextAnalysis(options, Analyzer(options), detection=detection)


def _add_text_chunk(
    previous: SelectionState[FittedVocabulary] | None,
    params: SelectorParams,
    chunk: LabeledMatrix,
    *,
    analyzer: Analyzer,
    classes: ArrayLike | None,
) -> SelectionState[FittedVocabulary]:
    """Call `add_chunk`, and raise ValueError if the terms of `chunk` do not sort."""
    try:
        state = add_chunk(
            previous,
            params,
            chunk,
            nnz=estimate_chunk_nnz(chunk),
            classes=classes,
            count_function=partial(count_chunk, analyzer),
        )
        assert state.accumulator is not None
        if not _can_defer_counting(chunk, state.accumulator, analyzer):
            state.compute_counts()
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"The terms of this chunk cannot be counted ({error}), so it was not "
            "added. preprocessor must return a string, and tokenizer or analyzer must "
            "return terms of one sortable type, such as strings, in all chunks."
        ) from error
    return state


def _can_defer_counting(
    chunk: LabeledMatrix, accumulator: CountAccumulator, analyzer: Analyzer
) -> bool:
    """Return whether the terms of `chunk` are sure to sort with those of `accumulator`.

    Any other chunk is counted immediately, so that a later call cannot raise its error.
    """
    documents = chunk.X[:, 0].tolist()
    if analyzer.backend.encode is not encode_tokens:  # not tokenized yet
        return all(issubclass(cls, str) for cls in set(map(type, documents)))
    terms = accumulator.flushed_counts.terms
    if not terms:
        return False
    token_types = set(map(type, chain.from_iterable(documents)))
    return any(
        isinstance(terms[0], term_type)
        and all(issubclass(cls, term_type) for cls in token_types)
        for term_type in (str, int)
    )


def _recount_documents(
    state: SelectionState[FittedVocabulary],
    retained: LabeledMatrix | None,
    analyzer: Analyzer,
) -> SelectionState[FittedVocabulary]:
    """Return `state` with the counts of its `retained` documents under `analyzer`."""
    assert retained is not None
    assert state.accumulator is not None
    count_function = partial(count_chunk, analyzer)
    counts = count_function(
        retained, state.accumulator.has_term_frequency, state.params.n_jobs
    )
    accumulator = CountAccumulator(counts, count_function)
    return replace(state, accumulator=accumulator, selection=None)


def _log_progress(vectorizer: TermWeightVectorizer, message: str) -> None:
    if vectorizer.verbose:
        # One write, since a progress bar that is starting erases an incomplete line.
        print(f"[TermWeightVectorizer] {message}\n", end="", flush=True)


def _is_2d(raw_documents: RawDocuments) -> bool:
    return len(getattr(raw_documents, "shape", ())) == 2
