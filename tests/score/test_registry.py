"""Test the lookup of metrics by name and by score function."""

import functools
import subprocess
import sys

from numpy.testing import assert_array_equal

import termweight as tw

from support.datasets import METRICS, X_BINARY, Y_BINARY


def test_get_metric_names_lists_27_exported_metrics():
    assert len(METRICS) == 27
    assert set(METRICS) < set(tw.__all__)


def test_registry_imported_without_package_init_has_all_metrics():
    program = """
import importlib.util, sys
# Register the package without executing its __init__.
spec = importlib.util.find_spec("termweight")
sys.modules["termweight"] = importlib.util.module_from_spec(spec)
from termweight._score.registry import get_metric_names
print(*get_metric_names())
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == tw.get_metric_names()


def test_registry_wrapped_score_function_is_not_unwrapped():
    @functools.wraps(tw.bns)
    def negate_bns(X, y):
        return -tw.bns(X, y)

    selector = tw.TermWeightSelector(negate_bns).fit(X_BINARY, Y_BINARY)
    assert_array_equal(selector.scores_, -tw.bns(X_BINARY, Y_BINARY))
