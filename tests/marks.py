"""A mark for tests that run on the NumPy back end only in `make test-slow`."""

import pytest

# For a long test in which the NumPy back end does nothing that shorter ones do not check.
numpy_is_slow = pytest.mark.parametrize(
    "backend", ["compiled", pytest.param("numpy", marks=pytest.mark.slow)], indirect=True
)
