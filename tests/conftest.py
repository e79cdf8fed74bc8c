"""Fixtures that every test file shares."""

import gc
import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import eqk

settings.register_profile("eqk", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("eqk")

# The oracles make many small calls, between which BLAS's threads spin on the other worker's core.
# Child processes keep the default, and a test of BLAS's threads sets their number itself.
threadpool_limits(1, user_api="blas")


def pytest_addoption(parser):
    parser.addoption("--seeds", help="the seeds of tests/pairs: one, or START:STOP")
    parser.addoption("--rewrite-docs", action="store_true", help="write the manual's outputs anew")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the garbage collector the modules and the tests, which live to the end."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Of a test's cases on the NumPy `backend`, leave three in four to `make test-slow`."""
    seen = Counter()
    for item in items:
        is_twin = hasattr(item, "callspec") and item.callspec.params.get("backend") == "numpy"
        if is_twin and not item.get_closest_marker("slow"):
            test = item.parent, item.originalname
            if seen[test] % 4:
                item.add_marker(pytest.mark.slow)
            seen[test] += 1


@pytest.fixture(params=["compiled", "numpy"])
def backend(request):
    """Run the test on each back end. Asking for one that did not load is an error."""
    with eqk.config(backend=request.param):
        yield request.param


@pytest.fixture
def render_and_close():
    """Draw each figure that the test leaves open, since some faults show only then."""
    plt = pytest.importorskip("matplotlib.pyplot")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="session")
def peer_data():
    """The folder of results from R and scikit-learn."""
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def reference_data():
    """The folder with `nist/` and `prml/`, which may not be redistributed."""
    folder = os.environ.get("EQK_REFERENCE_DATA")
    if not folder:
        pytest.skip("EQK_REFERENCE_DATA is not set")
    return Path(folder)
