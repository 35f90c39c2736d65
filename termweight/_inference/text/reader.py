"""Read documents from any container in one pass, and yield them in batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from functools import partial
from itertools import count, islice
from numbers import Number
from operator import length_hint
from typing import Any

import numpy as np

from termweight._utils.arrays import compute_offsets, split_by_nnz
from termweight._utils.containers import check_in_memory, decode_arrow_dictionaries
from termweight._utils.types import AnalyzerOptions, RawDocuments

#: The number of documents that are read and validated at a time.
N_DOCUMENTS_PER_READ = 8192
#: The bounds on the target number of characters in a batch. Between them it is 1/8 of
#: the characters read so far, which keeps temporary arrays small next to the corpus.
MIN_BATCH_CHARACTERS = 2**15
MAX_BATCH_CHARACTERS = 2**19


class DocumentReader:
    """Validate and decode documents, under the `options` of a `CountVectorizer`."""

    def __init__(self, options: AnalyzerOptions) -> None:
        self._input_type = options["input"]
        self._encoding = options["encoding"]
        self._decode_error = options["decode_error"]
        self._reads_files = options["input"] != "content"
        # A user's function may accept documents of any type.
        self._requires_text = not any(
            callable(options.get(name))
            for name in ("preprocessor", "tokenizer", "analyzer")
        )

    def iter_batches(
        self, documents: RawDocuments, log_progress: Callable[[str], None] | None = None
    ) -> Iterator[list]:
        """Yield lists of decoded `documents`, and then one empty list."""
        iterator = iter(_to_iterable(documents))
        decode_document = partial(self._decode_document, documents)
        if self._reads_files:
            # Read each file before advancing the iterator, which may close it.
            iterator = map(decode_document, iterator, count())
        n_documents = 0
        n_characters = 0
        while True:
            batch = list(islice(iterator, N_DOCUMENTS_PER_READ))
            if not batch:
                break
            if not self._reads_files and set(map(type, batch)) != {str}:
                batch = list(map(decode_document, batch, count(n_documents)))
            n_documents += len(batch)
            n_characters += sum(map(length_hint, batch))
            if n_characters < MIN_BATCH_CHARACTERS:
                yield batch
                continue
            if log_progress:
                log_progress(f"read {n_documents:,} documents")
            yield from split_into_batches(batch, n_characters)
        yield []

    def _read_content(self, document: Any) -> object:
        """Read `document` if it is a file or a file name, and decode any bytes."""
        if self._input_type == "filename":
            with open(document, "rb") as file:
                document = file.read()
        elif self._input_type == "file":
            document = document.read()
        if isinstance(document, bytes):
            return document.decode(self._encoding, self._decode_error)
        return document

    def _decode_document(
        self, documents: RawDocuments, document: object, row: int
    ) -> object:
        """Decode `document`, at position `row` of `documents`, or raise ValueError."""
        is_pandas_missing = type(document).__name__ in ("NAType", "NaTType")
        if not (document is None or isinstance(document, Number) or is_pandas_missing):
            document = self._read_content(document)
            if isinstance(document, str) or not self._requires_text:
                return document

        location = f"row {row}"
        if hasattr(documents, "iloc") and hasattr(documents, "index"):
            label = documents.index[row : row + 1].tolist()[0]
            location = f"row {row} by position, with index label {label!r},"
        if isinstance(document, list | tuple | np.ndarray):
            remedy = "For lists of tokens, pass analyzer=list, or join the tokens."
        else:
            remedy = "Drop that row, or make it a string, as fillna('') does in pandas."
        raise ValueError(
            f"The document in {location} is not text, but {document!r:.60}. {remedy}"
        )


def split_into_batches(documents: list, n_characters_read: int = 0) -> Iterator[list]:
    """Split `documents` into batches of about equal numbers of characters.

    `n_characters_read` is the size of the input so far, including `documents`.
    """
    lengths = np.fromiter(map(length_hint, documents), np.int64, len(documents))
    offsets = compute_offsets(lengths)
    batch_size = max(n_characters_read, offsets[-1]) // 8
    batch_size = min(max(batch_size, MIN_BATCH_CHARACTERS), MAX_BATCH_CHARACTERS)
    return (documents[row_slice] for row_slice in split_by_nnz(offsets, batch_size))


def _to_iterable(documents: RawDocuments) -> Iterable[object]:
    """Validate the container `documents`, and convert an array-like to a list."""
    if isinstance(documents, list):
        return documents
    check_in_memory("raw_documents", documents)
    is_iterable = isinstance(documents, Iterable) or hasattr(documents, "__getitem__")
    if not is_iterable or isinstance(documents, str | bytes | Mapping | Set):
        raise ValueError(
            f"Expected an iterable of documents, got one {type(documents).__name__} "
            "object. Pass a list of strings, such as [text] for a single document."
        )
    if not hasattr(documents, "__array__"):
        return documents
    array = np.asanyarray(decode_arrow_dictionaries(documents), dtype=object)
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"Expected one column of documents, got input of shape {array.shape}. "
            "Pass only the text column, or use a ColumnTransformer with one vectorizer "
            "for each column."
        )
    return array.ravel().tolist()
