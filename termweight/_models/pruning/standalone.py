"""Deep-copy a pruned model, so that it references neither the original nor termweight.

The copy is a pickle round trip, because a pickler visits every reachable object.
"""

import io
import pickle
from copy import copy, deepcopy
from types import FunctionType, NotImplementedType

from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin
from sklearn.utils.metadata_routing import MetadataRequest

from termweight._estimators.transformer import TermWeightTransformer
from termweight._models.pruning.errors import PruningError
from termweight._models.traversal import get_leaf_estimators


def copy_standalone(model: BaseEstimator) -> BaseEstimator:
    """Deep-copy a pruned `model`. Raise `PruningError` if it still needs termweight."""
    buffer = io.BytesIO()
    pickler = _StandalonePickler(buffer, model)
    pickler.dump(model)
    buffer.seek(0)
    return _StandaloneUnpickler(buffer, pickler.shared_objects).load()


class _StandalonePickler(pickle.Pickler):
    """A pickler that rejects termweight objects, and detaches callbacks and owners.

    Classes and functions are stored in `shared_objects`, since lambdas and local
    classes cannot be pickled.
    """

    def __init__(self, file: io.BytesIO, model: BaseEstimator) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.model_name = type(model).__name__
        self.shared_objects: list[object] = []
        # A transformer that has no scikit-learn equivalent is the one exception.
        self.allows_transformer = any(
            isinstance(step, TermWeightTransformer)
            for step in get_leaf_estimators(model)
        )

    def persistent_id(self, value: object) -> int | None:
        if self.allows_transformer and isinstance(value, TermWeightTransformer):
            return self._share_object(_copy_transformer(value))
        self._check_not_termweight(value)
        if isinstance(value, type | FunctionType):
            return self._share_object(value)
        return None

    def reducer_override(self, value: object) -> str | tuple | NotImplementedType:
        if isinstance(value, MetadataRequest):
            value = _detach_request(value)
        elif isinstance(value, CallbackSupportMixin):
            # Remove the callbacks, which may reference the estimators and data of fit.
            # LogisticRegression's override of this method would warn about its solver.
            value = CallbackSupportMixin.set_callbacks(copy(value))
        else:
            return NotImplemented
        return value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)

    def _share_object(self, value: object) -> int:
        """Append `value` to `shared_objects`, and return its index."""
        self.shared_objects.append(value)
        return len(self.shared_objects) - 1

    def _check_not_termweight(self, value: object) -> None:
        """Raise `PruningError` if termweight defines `value` or one of its classes."""
        if isinstance(value, FunctionType):
            definitions: tuple[type | FunctionType, ...] = (value,)
            remedy = "Select with a TermWeightSelector directly after the vectorizer"
        else:
            cls = value if isinstance(value, type) else type(value)
            definitions = cls.__mro__
            remedy = f"Move that step before {self.model_name}"
        for definition in definitions:
            if str(definition.__module__).partition(".")[0] == "termweight":
                raise PruningError(
                    f"{self.model_name} contains termweight's {definition.__name__}, "
                    f"which pruning cannot replace there. {remedy}, or save the "
                    "unpruned model with pickle."
                )


class _StandaloneUnpickler(pickle.Unpickler):
    """An unpickler that resolves the persistent ids of `_StandalonePickler`."""

    def __init__(self, file: io.BytesIO, shared_objects: list[object]) -> None:
        super().__init__(file)
        self.shared_objects = shared_objects

    def persistent_load(self, index: int) -> object:
        return self.shared_objects[index]


def _detach_request(request: MetadataRequest) -> MetadataRequest:
    """Copy a metadata `request`, replacing its ``owner`` with the owner's class name.

    After `copy` or `clone`, ``owner`` is still the original, with its vocabulary.
    """
    if request.owner is None or isinstance(request.owner, str):
        return request
    memo = {id(request.owner): type(request.owner).__name__}
    return deepcopy(request, memo)


def _copy_transformer(transformer: TermWeightTransformer) -> TermWeightTransformer:
    """Deep-copy a `transformer` that remains in the pruned model."""
    memo = {
        id(value): _detach_request(value)
        for value in vars(transformer).values()
        if isinstance(value, MetadataRequest)
    }
    return deepcopy(transformer, memo)
