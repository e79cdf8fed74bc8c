"""Fixtures that every test file shares."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

import eqk

settings.register_profile("eqk", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("eqk")


@pytest.fixture(params=["compiled", "numpy"])
def backend(request):
    """Run the test on each back end. Asking for one that did not load is an error."""
    with eqk.config(backend=request.param):
        yield request.param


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
