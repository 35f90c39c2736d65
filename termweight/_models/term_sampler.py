"""Sample the term counts of synthetic documents, to measure quantization error."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from termweight._utils.arrays import Array


@dataclass(frozen=True)
class TermSampler:
    """Draws terms by frequency, from the vocabulary or from the terms of one class."""

    frequencies: Array
    #: For each term, the index of the class in which it has its highest weight.
    top_classes: Array

    def sample_counts(
        self, class_indices: Array, length: int, rng: np.random.Generator
    ) -> sparse.csr_array:
        """Draw a document of `length` tokens for each entry of `class_indices`.

        A random fraction of its tokens favors that class, so that the documents range
        from one side of the class's decision boundary to the other.
        """
        n_documents = len(class_indices)
        shape = (n_documents, len(self.frequencies))
        if not self.frequencies.any():
            return sparse.csr_array(shape)
        # In this order, the terms of a class are one interval of the distribution.
        order = self.top_classes.argsort(kind="stable")
        sorted_classes = self.top_classes[order]
        cumulative = np.concatenate([[0], self.frequencies[order].cumsum()])
        class_start = cumulative[sorted_classes.searchsorted(class_indices), None]
        class_stop = cumulative[sorted_classes.searchsorted(class_indices + 1), None]
        class_fraction = rng.random((n_documents, 1)) ** 2 * (class_stop > class_start)
        is_class_token = rng.random((n_documents, length)) < class_fraction
        draws = rng.uniform(
            low=np.where(is_class_token, class_start, 0),
            high=np.where(is_class_token, class_stop, cumulative[-1]),
        )
        columns = order[cumulative[1:-1].searchsorted(draws.ravel(), "right")]
        rows = np.arange(n_documents).repeat(length)
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
