"""Count and transform the documents of a Dask Series or bag, one task per partition."""

from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from termweight._count.counts import TermCounts
from termweight._count.dask import map_partitions_to_array
from termweight._count.dask_alignment import (
    Partition,
    align_partitions,
    name_partition_in_errors,
)
from termweight._estimators.vocabulary import count_chunk, read_chunk
from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.reader import DocumentReader
from termweight._inference.text.vocabulary import VocabularyCounter
from termweight._text.auto_analyzer import (
    ScriptCounts,
    count_scripts,
    resolve_auto_options,
)
from termweight._text.options import default_to_word_analyzer
from termweight._utils.parallel import reduce_pairwise
from termweight._utils.sparse import get_sparse_container
from termweight._utils.types import (
    AnalyzerOptions,
    ArrayLike,
    MatrixLike,
    RawDocuments,
    SparseMatrix,
    Term,
    TermBudget,
)

if TYPE_CHECKING:
    from dask.array import Array as DaskArray
    from dask.delayed import Delayed


class _DecodedPartition(NamedTuple):
    """The decoded documents of a partition, with their labels and weights."""

    batches: list[list]
    y: MatrixLike | None
    sample_weight: ArrayLike | None
    #: Zero unless ``analyzer="auto"``.
    script_counts: ScriptCounts


def count_dask_documents(
    raw_documents: RawDocuments,
    y: MatrixLike | None,
    sample_weight: ArrayLike | None,
    *,
    options: AnalyzerOptions,
    k: TermBudget,
    with_term_frequency: bool,
) -> tuple[Analyzer, TermCounts]:
    """Count the partitions on the workers, and return the analyzer and the sum.

    With ``analyzer="auto"``, the terms are counted with the analyzer that suits the
    first partition, and counted again only if all the partitions select the other.
    """
    from dask import compute, delayed

    decode = delayed(partial(_decode_partition, options))
    partitions = align_partitions(raw_documents, y, sample_weight)
    decoded_partitions = [
        decode(index, partition) for index, partition in enumerate(partitions)
    ]

    def build_count_task(delayed_options: Delayed) -> Delayed:
        count = delayed(partial(_count_partition, with_term_frequency, k))
        return reduce_pairwise(
            count(delayed_options, index, partition)
            for index, partition in enumerate(decoded_partitions)
        )

    if options["analyzer"] != "auto":
        count_task = build_count_task(delayed(options, traverse=False))
        return Analyzer(options), count_task.compute()

    guess_options = delayed(partial(_guess_options, options))
    options_task = guess_options(decoded_partitions[0].script_counts)
    script_counts_task = reduce_pairwise(
        (partition.script_counts for partition in decoded_partitions),
        delayed(ScriptCounts.merge),
    )
    guessed_options, script_counts, counts = compute(
        options_task, script_counts_task, build_count_task(options_task)
    )
    resolved_options = resolve_auto_options(options, script_counts.is_unsegmented)
    if resolved_options["analyzer"] != guessed_options["analyzer"]:
        counts = build_count_task(delayed(resolved_options, traverse=False)).compute()
    return Analyzer(resolved_options), counts


def transform_dask_documents(
    raw_documents: RawDocuments, options: AnalyzerOptions, vocabulary: dict[Term, int]
) -> DaskArray:
    """Build a lazy array with a sparse block of counts for each partition."""
    from dask import delayed

    # scikit-learn's configuration is local to a thread, so the workers do not have it.
    sparse_class = get_sparse_container()
    # The vocabulary is in a single task, so that it is sent to each worker only once.
    options_and_vocabulary = delayed((options, vocabulary), traverse=False)
    transform = delayed(partial)(
        _transform_partition, options_and_vocabulary, sparse_class
    )
    meta = sparse_class((0, 0), dtype=options["dtype"])
    return map_partitions_to_array(transform, raw_documents, len(vocabulary), meta)


def _decode_partition(
    options: AnalyzerOptions, index: int, partition: Partition
) -> _DecodedPartition:
    with name_partition_in_errors(index):
        batches = list(DocumentReader(options).iter_batches(partition.X))
        script_counts = ScriptCounts()
        if options["analyzer"] == "auto":
            documents = list(chain.from_iterable(batches))
            script_counts = count_scripts(documents, options["preprocessor"])
    return _DecodedPartition(
        batches, partition.y, partition.sample_weight, script_counts
    )


def _guess_options(
    options: AnalyzerOptions, script_counts: ScriptCounts
) -> AnalyzerOptions:
    """Resolve ``analyzer="auto"`` from the `script_counts` of a single partition."""
    # Resolving to "char" with stop_words is an error, which a guess must not raise.
    if options["stop_words"]:
        return default_to_word_analyzer(options)
    return resolve_auto_options(options, script_counts.is_unsegmented)


def _count_partition(
    with_term_frequency: bool,
    k: TermBudget,
    options: AnalyzerOptions,
    index: int,
    partition: _DecodedPartition,
) -> TermCounts:
    analyzer = Analyzer(options)
    with name_partition_in_errors(index):
        chunk = read_chunk(
            analyzer, partition.batches, partition.y, partition.sample_weight, k
        )
        return count_chunk(analyzer, chunk, with_term_frequency)


def _transform_partition(
    options_and_vocabulary: tuple[AnalyzerOptions, dict[Term, int]],
    sparse_class: type,
    index: int,
    raw_documents: RawDocuments,
) -> SparseMatrix:
    options, vocabulary = options_and_vocabulary
    with name_partition_in_errors(index):
        counter = VocabularyCounter(Analyzer(options), vocabulary)
        counts = counter.count_documents(raw_documents)
    return counts.to_scipy(len(vocabulary), sparse_class).sorted_indices()
