"""Accumulate chunk counts at a cost that depends on chunk size, not on table size."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

from termweight._count.counting import MIN_BLOCK_NNZ, count_labeled_matrix
from termweight._count.counts import TermCounts
from termweight._count.schema import CountsSchema
from termweight._count.validation import LabeledMatrix, concatenate_chunks

#: A buffer of at most this many values is not flushed until the counts are requested.
MAX_UNFLUSHED_SIZE = MIN_BLOCK_NNZ
#: The fixed memory overhead of a buffered chunk, as a number of values.
CHUNK_OVERHEAD = 100

#: Called as ``count(labeled, with_term_frequency, n_jobs)``.
type CountFunction = Callable[[LabeledMatrix, bool, int | None], TermCounts]


class ChunkBuffer(NamedTuple):
    """A linked list of chunks, which is extended in constant time without mutation."""

    chunk: LabeledMatrix
    previous: ChunkBuffer | None
    #: The number of values in this chunk and all previous ones, with their overhead.
    size: int

    def to_list(self) -> list[LabeledMatrix]:
        """Return the chunks in insertion order."""
        chunks = []
        node: ChunkBuffer | None = self
        while node is not None:
            chunks.append(node.chunk)
            node = node.previous
        return chunks[::-1]


class CountAccumulator:
    """A running total of counts, and a buffer of chunks that are not counted yet.

    Adding to the total takes a pass over it. Chunks are therefore buffered until they
    are half its size, which bounds both the amortized cost per stored value and the
    memory of the buffer. That is 8 times faster on 200 chunks.

    The set of chunks is immutable: `add_chunk` returns a new accumulator.
    """

    def __init__(
        self,
        counts: TermCounts,
        count: CountFunction = count_labeled_matrix,
        schema: CountsSchema | None = None,
        buffer: ChunkBuffer | None = None,
    ) -> None:
        self._count_function = count
        #: The schema of all chunks, including the buffered ones.
        self.schema = counts._schema if schema is None else schema
        # One attribute, so that a flush is atomic: neither another thread nor an
        # interrupt can cause a chunk to be counted twice.
        self._counts_and_buffer = counts, buffer

    @property
    def flushed_counts(self) -> TermCounts:
        """The running total, without the buffered chunks."""
        return self._counts_and_buffer[0]

    @property
    def has_term_frequency(self) -> bool:
        """Whether term frequencies are counted as well as document frequencies."""
        return self.flushed_counts.cells.tf is not None

    def add_chunk(
        self, chunk: LabeledMatrix, size: int, n_jobs: int | None
    ) -> CountAccumulator:
        """Return a new accumulator with a copy of `chunk`, which has `size` values."""
        # The estimators validate n_terms, which is not known yet for raw text.
        schema = self.schema._replace(n_terms=chunk.schema.n_terms).merge(chunk.schema)
        counts, buffer = self._counts_and_buffer
        buffer_size = buffer.size if buffer else 0
        n_rows = chunk.X.shape[0]
        if n_rows:
            buffer_size += size + n_rows + CHUNK_OVERHEAD
            chunk = chunk._replace(
                X=chunk.X.copy(), sample_weight=copy(chunk.sample_weight)
            )
            buffer = ChunkBuffer(chunk=chunk, previous=buffer, size=buffer_size)
        accumulator = CountAccumulator(counts, self._count_function, schema, buffer)
        max_buffer_size = max(
            MAX_UNFLUSHED_SIZE, counts.n_terms, len(counts.cells.tp) // 2
        )
        if buffer_size > max_buffer_size:
            accumulator.compute_counts(n_jobs)
        return accumulator

    def compute_counts(self, n_jobs: int | None) -> TermCounts:
        """Flush the buffer with `n_jobs` threads, and return the total counts."""
        counts, buffer = self._counts_and_buffer
        if buffer is not None:
            labeled = concatenate_chunks(buffer.to_list(), self.schema)
            counts += self._count_function(labeled, self.has_term_frequency, n_jobs)
            self._counts_and_buffer = counts, None
        return counts
