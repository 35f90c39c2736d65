"""Test the ``max_bytes`` parameter of `compact_pipeline`."""

import re

import pytest

from termweight import compact_pipeline

from support import linear_models
from support.datasets import LONG_TEXTS, LONG_Y


@pytest.fixture(scope="module", params=["svm", "multinomial"])
def model(request):
    model = linear_models.fit_model(request.param, "alone", "many")
    return model.set_params(termweightvectorizer__k="all").fit(LONG_TEXTS, LONG_Y)


def test_max_bytes_increasing_limits_are_met_with_increasing_agreement(model, tmp_path):
    path = tmp_path / "model"
    agreements = []
    for max_bytes in 600, 1000, 10**6:
        compact = compact_pipeline(model, max_bytes=max_bytes)
        compact.save(path)
        n_bytes = path.stat().st_size
        assert n_bytes <= max_bytes
        is_default_size = repr(compact) == repr(compact_pipeline(model))
        assert n_bytes > 0.9 * max_bytes or is_default_size
        agreements.append(compact.score(LONG_TEXTS, model.predict(LONG_TEXTS)))
    assert agreements[0] <= agreements[1] <= agreements[2] == 1


def test_max_bytes_below_minimum_raises_naming_attainable_size(model):
    with pytest.raises(ValueError, match="minimum serialized size") as error:
        compact_pipeline(model, max_bytes=50)
    min_bytes = int(re.search(r"max_bytes >= (\d+)", str(error.value))[1])
    compact = compact_pipeline(model, max_bytes=min_bytes)
    assert compact.classes_.tolist() == [0, 1, 2, 3]


def test_max_bytes_string_value_raises(model):
    with pytest.raises(ValueError, match="max_bytes must be"):
        compact_pipeline(model, max_bytes="30 kB")
