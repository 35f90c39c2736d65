"""Type aliases for what users pass. Importing them loads nothing but numpy."""

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from scipy.sparse import sparray, spmatrix

#: A sparse matrix or array of any format.
type SparseMatrix = sparray | spmatrix
#: An unvalidated X or y: sparse, or an array, list, data frame or Dask collection.
type MatrixLike = ArrayLike | SparseMatrix
#: Unvalidated documents: strings, bytes, files, or what a user's analyzer takes.
type RawDocuments = Iterable[object]
#: A class label.
type Label = Hashable
#: A string or, with a user's analyzer, any hashable value.
type Term = Hashable
#: The ``k`` parameter: a number of terms, a fraction of them, or "all".
type TermBudget = int | float | str
#: The ``score_func`` parameter: the name of a metric, or a function.
type ScoreFunctionLike = str | Callable[..., object]
#: Parameters by name, as ``get_params`` returns them.
type Params = dict[str, Any]
#: The options that `CountVectorizer` shares, and "normalize".
type AnalyzerOptions = dict[str, Any]
