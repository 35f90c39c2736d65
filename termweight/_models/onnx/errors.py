"""Report failed conversions and missing dependencies of the ONNX export."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import sklearn
from sklearn.base import BaseEstimator

from termweight._models.traversal import flatten_steps


class ExportError(ValueError):
    """Raised when a step cannot be converted, or its conversion is not equivalent."""


@contextmanager
def wrap_conversion_errors(*steps: BaseEstimator) -> Iterator[None]:
    """Re-raise any library's exception as an `ExportError` that names the `steps`."""
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        type_names = dict.fromkeys(
            type(step).__name__
            for step in steps
            if flatten_steps(step) and step != "drop"
        )
        first_line = str(error).strip().partition("\n")[0].rstrip(".")
        raise ExportError(
            f"{', '.join(type_names)} cannot be exported correctly with scikit-learn "
            f"{sklearn.__version__}: {first_line:.300}."
        ) from error


def import_dependency(module_name: str) -> None:
    """Import `module_name` of the onnx extra, or raise ImportError with a remedy."""
    try:
        import_module(module_name)
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == module_name:
            remedy = "Install termweight's onnx extra (termweight[onnx])"
        else:
            remedy = f"Upgrade or reinstall {module_name}"
        raise ImportError(
            f"to_onnx needs {module_name} for this model, and importing it failed: "
            f"{error}. {remedy}.",
            name=module_name,
        ) from error
