"""Resolve ``analyzer="auto"`` in ``partial_fit``, from all the documents so far."""

from typing import NamedTuple

import numpy as np

from termweight._count.schema import CountsSchema
from termweight._count.validation import LabeledMatrix, concatenate_chunks
from termweight._persistence import StateDict
from termweight._text.auto_analyzer import ScriptCounts

#: Above either bound the decision is final, even if the sample is not conclusive.
MAX_RETAINED_DOCUMENTS = 5000
MAX_RETAINED_CHARACTERS = 2**22


class ScriptDetection(NamedTuple):
    """The decision between words and characters, and the counts that it is based on."""

    script_counts: ScriptCounts
    is_unsegmented: bool
    is_final: bool = False
    #: Until the decision is final, all documents so far, to be recounted if it changes.
    #: They are preprocessed, which is the same operation for words and characters.
    retained: LabeledMatrix | None = None

    def add_counts(self, chunk_counts: ScriptCounts) -> ScriptDetection:
        """Return the decision after `chunk_counts`, which must not reverse a final one.

        Raise ValueError if they do.
        """
        counts = self.script_counts.merge(chunk_counts)
        if not self.is_final:
            return self._replace(
                script_counts=counts, is_unsegmented=counts.is_unsegmented
            )
        if counts.contradicts_decision(self.is_unsegmented):
            analyzer = "char" if self.is_unsegmented else "word"
            fraction = counts.n_unsegmented / counts.n_documents
            raise ValueError(
                f"analyzer='auto' chose {analyzer!r} from the first documents, but "
                f"with this chunk {fraction:.0%} of all documents have no spaces "
                "between their words, which contradicts that. The chunk was not added. "
                "Start again with shuffled documents, with analyzer='word', or with "
                "analyzer='char' and ngram_range=(1, 3)."
            )
        return self._replace(script_counts=counts)

    def retain_chunk(self, chunk: LabeledMatrix) -> ScriptDetection:
        """Retain a copy of `chunk`, or make the decision final and drop all copies."""
        if self.is_final:
            return self
        if self.script_counts.is_conclusive:
            return self.finalize_choice()
        chunks = [chunk] if self.retained is None else [self.retained, chunk]
        retained = concatenate_chunks(chunks, chunks[0].schema.merge(chunk.schema))
        texts = retained.X[:, 0].tolist()
        if (
            len(texts) > MAX_RETAINED_DOCUMENTS
            or sum(map(len, texts)) > MAX_RETAINED_CHARACTERS
        ):
            return self.finalize_choice()
        return self._replace(retained=retained)

    def finalize_choice(self) -> ScriptDetection:
        """Make the decision final, and drop the retained documents."""
        return self._replace(is_final=True, retained=None)

    def to_state_dict(self) -> StateDict:
        """Convert to primitive values."""
        return {
            "n_unsegmented": float(self.script_counts.n_unsegmented),
            "n_documents": float(self.script_counts.n_documents),
            "is_unsegmented": bool(self.is_unsegmented),
            "retained": None if self.retained is None else _save_chunk(self.retained),
        }

    @classmethod
    def from_state_dict(cls, saved: StateDict) -> ScriptDetection:
        """Invert `to_state_dict`."""
        retained = saved["retained"]
        return cls(
            script_counts=ScriptCounts(saved["n_unsegmented"], saved["n_documents"]),
            is_unsegmented=saved["is_unsegmented"],
            is_final=retained is None,
            retained=None if retained is None else _load_chunk(retained),
        )


def _save_chunk(chunk: LabeledMatrix) -> StateDict:
    return {
        "texts": chunk.X[:, 0].tolist(),
        "sample_weight": chunk.sample_weight,
        "multilabel": chunk.schema.multilabel,
        "classes": chunk.schema.classes,
        "label_names": chunk.schema.label_names,
        "rows": chunk.row_index,
        "class_indices": chunk.class_index,
        "n_rows": chunk.n_rows,
    }


def _load_chunk(saved: StateDict) -> LabeledMatrix:
    schema = CountsSchema(
        n_terms=1,
        multilabel=saved["multilabel"],
        classes=saved["classes"],
        feature_names=None,
        label_names=saved["label_names"],
    )
    return LabeledMatrix(
        X=np.fromiter(saved["texts"], object)[:, None],
        sample_weight=saved["sample_weight"],
        schema=schema,
        row_index=saved["rows"],
        class_index=saved["class_indices"],
        n_rows=saved["n_rows"],
    )
