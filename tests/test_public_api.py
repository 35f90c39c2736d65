"""Test the lazy top-level namespace, with each name in a fresh process."""

import ast
import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import termweight

INIT_PATH = Path(termweight.__file__)
TRAINING_PACKAGES = {"sklearn", "scipy", "joblib", "narwhals"}
#: Runs each program of a JSON list in its own fork, and prints the ones that fail.
FORK_SCRIPT = """
import gc, json, os, sys, traceback
import numpy, scipy.stats, sklearn.feature_selection, sklearn.feature_extraction.text

gc.freeze()
for program in json.loads(sys.argv[1]):
    if os.fork() == 0:
        try:
            exec(program, {})
        except BaseException:
            print(program, traceback.format_exc(), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0, program
"""
COUNTS = "[[3, 0], [2, 1], [0, 2], [0, 3]], [0, 0, 1, 1]"
#: Statements that depend on the metric registry, by the only name that they import.
REGISTRY_STATEMENTS = {
    "get_metric_names": f"assert get_metric_names() == {termweight.get_metric_names()}",
    "keyness": f"keyness({COUNTS}, target=1)",
    "TermWeightSelector": f"TermWeightSelector('bns', k=1).fit({COUNTS})",
    "TermWeightTransformer": f"TermWeightTransformer('bns').fit({COUNTS})",
    "TermWeightVectorizer": "TermWeightVectorizer(k=1).fit(['aa', 'bb'], [0, 1])",
}


def run_python(program, *arguments):
    """Run `program` in a new interpreter, and return its stdout."""
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(INIT_PATH.parent.parent)},
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def list_loaded_packages(program):
    modules = run_python(f"{program}\nimport sys; print(*sys.modules)").split()
    return {name.partition(".")[0] for name in modules}


def parse_type_checking_imports():
    """Return the module of each name that ``__init__.py`` imports for type checkers."""
    [block] = [
        node
        for node in ast.parse(INIT_PATH.read_text("utf-8")).body
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    ]
    return {alias.name: node.module for node in block.body for alias in node.names}


def test_public_name_imported_alone_in_fresh_process_is_usable():
    programs = [
        f"from termweight import {name}\n"
        f"import pickle; assert pickle.loads(pickle.dumps({name})) is {name}\n"
        + REGISTRY_STATEMENTS.get(name, "")
        for name in termweight.__all__
    ]
    if sys.platform == "linux":  # elsewhere, fork is missing or unsafe after imports
        failures = run_python(FORK_SCRIPT, json.dumps(programs))
    else:
        failures = "".join(map(run_python, programs))
    assert not failures, failures


@pytest.mark.parametrize(
    "program",
    [
        "import termweight; assert set(termweight.__all__) <= set(dir(termweight))",
        "from termweight import CompactClassifier, Explanation, explain",
    ],
    ids=["package", "inference names"],
)
def test_import_for_inference_loads_no_training_package(program):
    assert not list_loaded_packages(program) & TRAINING_PACKAGES


def test_single_prediction_and_explanation_load_no_training_package():
    path = Path(__file__).parent / "saved" / "compact-1.xz"
    program = (
        "from termweight import CompactClassifier, explain\n"
        f"model = CompactClassifier.load({str(path)!r})\n"
        "model.predict_proba(['wörd1 wörd2'])\n"
        "explain(model, 'wörd1 wörd2')._repr_html_()"
    )
    assert not list_loaded_packages(program) & TRAINING_PACKAGES


def test_star_import_binds_exactly_all():
    namespace = {}
    exec("from termweight import *", namespace)
    assert sorted(namespace.keys() - {"__builtins__"}) == sorted(termweight.__all__)


def test_dir_public_names_equal_all():
    public_names = [name for name in dir(termweight) if not name.startswith("_")]
    assert public_names == sorted(termweight.__all__)


def test_type_checking_imports_agree_with_all_and_lazy_table():
    module_by_name = parse_type_checking_imports()
    assert sorted(module_by_name) == sorted(termweight.__all__)
    table_names = termweight._MODULE_BY_NAME.keys()
    assert module_by_name.keys() == table_names | set(termweight.get_metric_names())
    for name, module_name in module_by_name.items():
        assert getattr(termweight, name) is getattr(import_module(module_name), name)


def test_unknown_public_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'TermWeightSelecter'"):
        _ = termweight.TermWeightSelecter
