import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")

SHARED_SETTINGS = {
    "deadline": None,
    "database": None,
    "suppress_health_check": list(HealthCheck),
}
settings.register_profile(
    "quick", max_examples=100, derandomize=True, **SHARED_SETTINGS
)
settings.register_profile("long", max_examples=5000, **SHARED_SETTINGS)
settings.load_profile("quick")


@pytest.fixture
def corpora():
    """Return the directory that TERMWEIGHT_CORPORA names, or skip the test."""
    directory = os.environ.get("TERMWEIGHT_CORPORA")
    if not directory:
        pytest.skip("set TERMWEIGHT_CORPORA to the directory of labeled corpora")
    return Path(directory).resolve()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
