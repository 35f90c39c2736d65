"""The metadata that must be compatible for the counts of two chunks to be added."""

from typing import NamedTuple

import numpy as np

from termweight._count.labels import to_label_array
from termweight._utils.arrays import Array
from termweight._utils.labels import to_label_list


class CountsSchema(NamedTuple):
    """The columns of X, the type of the target, and the classes seen so far."""

    n_terms: int
    multilabel: bool
    classes: Array
    feature_names: tuple | None
    label_names: tuple | None

    @property
    def n_table_rows(self) -> int:
        """The number of classes, plus the all-documents class if y is multilabel."""
        return len(self.classes) + self.multilabel

    def merge(self, other: CountsSchema) -> CountsSchema:
        """Return the union with `other`. Raise ValueError if it is incompatible."""
        if self.n_terms != other.n_terms:
            raise ValueError(
                f"Cannot add counts of {other.n_terms} terms to counts of "
                f"{self.n_terms}: the numbers of columns differ. Use the same fitted "
                "vectorizer for every chunk."
            )
        if not len(self.classes):
            return other
        if not len(other.classes):
            return self
        if self._describe_target() != other._describe_target():
            raise ValueError(
                f"Cannot add counts with {other._describe_target()} to counts with "
                f"{self._describe_target()}. Give y the same label type in every chunk."
            )
        return CountsSchema(
            n_terms=self.n_terms,
            multilabel=self.multilabel,
            classes=_merge_classes(self.classes, other.classes),
            feature_names=_merge_names("X", self.feature_names, other.feature_names),
            label_names=_merge_names("y", self.label_names, other.label_names),
        )

    def _describe_target(self) -> str:
        """Describe the type of y. Compatible targets have equal descriptions."""
        if self.multilabel:
            return f"a multilabel y of {len(self.classes)} columns"
        label = to_label_list(self.classes[:1])[0]
        if isinstance(label, int | float):
            return "numeric labels"
        return f"{type(label).__name__} labels"


def _merge_classes(left: Array, right: Array) -> Array:
    """Return the sorted union of `left` and `right`, without a lossy dtype cast."""
    if left.dtype.kind != right.dtype.kind:
        return to_label_array(sorted({*left.tolist(), *right.tolist()}))
    return left if np.array_equal(left, right) else np.union1d(left, right)


def _merge_names(
    parameter: str, left: tuple | None, right: tuple | None
) -> tuple | None:
    """Return the column names of `parameter`. Raise if `left` and `right` conflict."""
    if left and right and left != right:
        raise ValueError(
            f"Cannot add counts whose {parameter} has different column names, or the "
            f"same names in another order. Select the same columns of {parameter} in "
            "every chunk."
        )
    return left or right
