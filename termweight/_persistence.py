"""The pickle format, which keeps a saved object loadable in every later release.

A pickle refers to public names only, and contains primitive values and a format
version. Its keys are string literals, never derived from private Python names. To
change one, increment `PICKLE_FORMAT_VERSION` and add a step to `_migrations.py`.
"""

import sys
from importlib import import_module
from typing import Any, SupportsIndex

PICKLE_FORMAT_VERSION = 4

#: Primitive values, arrays and public objects, under keys that are part of the format.
type StateDict = dict[str, Any]


def set_public_module[T](function: T) -> T:
    """Make pickles refer to `function` as ``termweight.<name>``, whatever its file."""
    function.__module__ = "termweight"
    return function


@set_public_module
def _restore(name: str) -> object:
    """Create an empty instance of a public class. Pickles call this by name."""
    cls = getattr(sys.modules["termweight"], name)
    return cls.__new__(cls)


class PublicPickleMixin:
    """Pickle by the public name of the class, so that its module may move."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple:
        default_reduction = super().__reduce_ex__(2)
        name = type(self).__name__
        if getattr(sys.modules["termweight"], name, None) is not type(self):
            return default_reduction  # a user's subclass
        return _restore, (name,), *default_reduction[2:]


def add_format_version(state: StateDict) -> StateDict:
    """Wrap `state` with the current format version."""
    return {"format": PICKLE_FORMAT_VERSION, "state": state}


def check_format_version(saved: StateDict) -> None:
    """Raise ValueError if a later release wrote the `saved` state."""
    version = saved["format"]
    if version > PICKLE_FORMAT_VERSION:
        raise ValueError(
            f"This object was saved in format {version}, and this release reads "
            f"formats up to {PICKLE_FORMAT_VERSION}. Upgrade termweight to load it."
        )


def read_versioned_state(owner: object, saved: StateDict) -> StateDict:
    """Unwrap the `saved` state of `owner`, and migrate it to the current format."""
    check_format_version(saved)
    if saved["format"] == PICKLE_FORMAT_VERSION:
        return dict(saved["state"])
    # Migrating needs every layer of the package. An import statement would put all the
    # modules in one cycle, which takes mypy minutes to check.
    return import_module("termweight._migrations").migrate_state(owner, saved)
