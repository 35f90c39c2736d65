"""Run every example in the docstrings, the README and the docs."""

import ast
import csv
import doctest
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import termweight

import common
from support.datasets import METRICS

PROJECT_ROOT = Path(__file__).parent.parent
DOCS_DIRECTORY = PROJECT_ROOT / "docs"
PAGES = [
    PROJECT_ROOT / "README.md",
    PROJECT_ROOT / "CONTRIBUTING.md",
    *sorted(DOCS_DIRECTORY.glob("*.md")),
]
#: Captures a Python code block, and the optional block of output that follows it.
CODE_BLOCK_PATTERN = re.compile(
    r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)


def get_public_docstring(name):
    return inspect.getdoc(getattr(termweight, name))


def find_modules_with_doctests():
    """Return the name of each module of the package whose source has a `>>>` prompt."""
    package_directory = Path(termweight.__file__).parent
    module_names = []
    for path in sorted(package_directory.rglob("*.py")):
        if re.search(r"^\s*>>> ", path.read_text("utf-8"), re.MULTILINE):
            parts = path.relative_to(package_directory.parent).with_suffix("").parts
            module_names.append(".".join(parts).removesuffix(".__init__"))
    assert module_names, f"no module in {package_directory} has a doctest"
    return module_names


def iter_docstrings(module):
    """Yield the name and text of each docstring in the source of `module`.

    `doctest.testmod` would skip public functions, whose `__module__` is the package.
    """
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            yield getattr(node, "name", module.__name__), ast.get_docstring(node) or ""


def run_docstring(runner, docstring, name, namespace):
    """Run the examples of `docstring` in a copy of `namespace`."""
    parser = doctest.DocTestParser()
    runner.run(parser.get_doctest(docstring, namespace, name, filename=None, lineno=0))


def find_code_blocks(page):
    """Return the code and the expected output of each Python block in `page`."""
    return CODE_BLOCK_PATTERN.findall(page.read_text("utf-8"))


def load_records_or_skip(corpus_name):
    if not common.CORPORA_DIRECTORY:
        pytest.skip("set TERMWEIGHT_CORPORA to the directory of labeled corpora")
    return common.load_records(corpus_name)


def write_banking77_csv(path):
    """Write the training split of banking77 in the format that PolyAI publishes."""
    records = load_records_or_skip("banking77")
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "category"])
        writer.writerows(
            (record["text"], record["label"])
            for record in records
            if record["split"] == "train"
        )


def mock_fetch_20newsgroups(subset, categories):
    records = load_records_or_skip("20newsgroups")
    records = [record for record in records if record["label"] in categories]
    return SimpleNamespace(
        data=[record["text"] for record in records],
        target=[categories.index(record["label"]) for record in records],
        target_names=categories,
    )


@pytest.mark.parametrize(
    "name", [name for name in termweight.__all__ if ">>>" in get_public_docstring(name)]
)
def test_public_docstring_examples_pass_in_empty_namespace(name):
    runner = doctest.DocTestRunner()
    run_docstring(runner, get_public_docstring(name), name, {"__name__": name})
    assert runner.failures == 0


@pytest.mark.parametrize("module_name", find_modules_with_doctests())
def test_module_worked_examples_pass_as_doctests(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(module_name)
    runner = doctest.DocTestRunner()
    for name, docstring in iter_docstrings(module):
        run_docstring(runner, docstring, name, namespace=vars(module))
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if find_code_blocks(page)],
    ids=lambda page: page.name,
)
def test_page_code_blocks_print_documented_output(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code_blocks = find_code_blocks(page)
    namespace = {"__name__": "page"}
    if page.name == "tutorial.md":
        write_banking77_csv(tmp_path / "train.csv")
    elif page.name != "README.md":  # The other pages use the data of index.md.
        setup_code, _ = find_code_blocks(DOCS_DIRECTORY / "index.md")[0]
        exec(setup_code, namespace)
    if any("onnxruntime" in code for code, _ in code_blocks):
        pytest.importorskip("onnxruntime")
    if "import fetch_20newsgroups" in page.read_text("utf-8"):
        monkeypatch.setattr(
            "sklearn.datasets.fetch_20newsgroups", mock_fetch_20newsgroups
        )
    for code, expected_output in code_blocks:
        exec(compile(code, page.name, "exec"), namespace)
        assert capsys.readouterr().out == expected_output


def test_readme_links_to_every_manual_page():
    text = (PROJECT_ROOT / "README.md").read_text("utf-8")
    page_names = {page.name for page in DOCS_DIRECTORY.glob("*.md")} - {"index.md"}
    assert [name for name in page_names if f"(docs/{name})" not in text] == []


def test_metrics_page_lists_every_built_in_metric():
    text = (DOCS_DIRECTORY / "metrics.md").read_text("utf-8")
    assert [name for name in METRICS if f"| `{name}`" not in text] == []


def test_package_import_loads_no_optional_dependency():
    program = """
import sys, sklearn.feature_selection
before = set(sys.modules)
import termweight
print(*{name.split(".")[0] for name in set(sys.modules) - before})
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    loaded_packages = set(output.split())
    optional_packages = {"dask", "distributed", "matplotlib", "pandas", "skl2onnx"}
    assert "termweight" in loaded_packages
    assert not optional_packages & loaded_packages
