"""Test the validation of custom formulas."""

import pytest

import termweight as tw

from support.datasets import X_BINARY, Y_BINARY


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda t: t.tp / t.fp, "infinite for tp=.*smoothing"),
        (lambda t: t.tp / t.tp.sum(), "not elementwise"),
        (lambda t: t.tp.max(), "not elementwise"),
        (lambda t: t.tp / t.df.max(), "not elementwise"),
        (lambda t: t.tp / t.df.max() if t.n_classes == 2 else t.tp, "not elementwise"),
        (lambda t: t.tp - t.fp.mean() if t.n < 50 else t.tp, "not elementwise"),
        (lambda t: t.tf if t.n_classes == 2 else t.tp, "before any if"),
        (lambda t, *, power: t.tp**power, "no default for 'power'"),
    ],
)
def test_bound_metric_invalid_formula_raises(formula, message):
    with pytest.raises(ValueError, match=message):
        tw.metric(formula)(X_BINARY, Y_BINARY)


def test_bound_metric_unknown_field_raises_attribute_error():
    with pytest.raises(AttributeError, match=r"no attribute 'recall'.*tpr"):
        tw.metric(lambda t: t.recall)(X_BINARY, Y_BINARY)
