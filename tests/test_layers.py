"""Imports run one way between the package's subpackages."""

import ast
from pathlib import Path

import pytest

import termweight

PACKAGE = Path(termweight.__file__).parent
LAYERS = [
    ["_persistence", "_plotting", "_utils"],
    ["_inference"],
    ["_text", "_count"],
    ["_score"],
    ["_selection"],
    ["_estimators"],
    ["_models"],
    ["_report"],
    ["_migrations"],
]
LAYER = {name: i for i, names in enumerate(LAYERS) for name in names}


def iter_imported_names(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize(
    "module",
    sorted(
        p.relative_to(PACKAGE).as_posix()
        for p in PACKAGE.rglob("*.py")
        if p.stem != "__init__"
    ),
)
def test_module_imports_only_from_earlier_layers(module):
    subpackage = module.partition("/")[0].removesuffix(".py")
    names = (name.split(".") for name in iter_imported_names(PACKAGE / module))
    others = {name[1] for name in names if name[0] == "termweight"} - {subpackage}
    # The helpers may use each other, but _text and _count may not.
    assert {
        name for name in others if LAYER[name] >= max(LAYER[subpackage], 1)
    } == set()
