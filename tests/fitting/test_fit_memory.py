"""Neither a copy of the input, the design matrix nor the N×N matrix is ever made."""

import sys
import tracemalloc

import numpy as np
import pytest
from child_python import run_python
from dense_model import DenseModel, assert_close, linear_term
from marks import numpy_is_slow
from scipy import sparse

import eqk
from eqk.basis import Gaussian, RandomFourier, Spline

MILLION_ROWS = """
import json, pathlib, re
import numpy as np
import eqk

def resident(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(re.search(field + r":\\s*(\\d+)", status)[1])

rng = np.random.default_rng(0)
X, y = rng.random((1_000_000, 50)), rng.random(1_000_000)
y += X[:, 0]
before = resident("VmRSS")
post = eqk.fit(X, y)
smoothed = post.smoother(X, X) @ y
growth = resident("VmHWM") - before
print(json.dumps([growth, np.abs(smoothed - (X @ post.coef + post.intercept)).max()]))
"""


@numpy_is_slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_million_rows_are_fitted_and_smoothed_in_100_mb(backend):
    growth, error = run_python(MILLION_ROWS, EQK_BACKEND=backend, EQK_NUM_THREADS="2")
    assert growth < 100e6
    assert error < 1e-10


def peak_of_fit_and_predict(X, y, **options):
    tracemalloc.start()
    try:
        with eqk.config(threads=1):
            eqk.fit(X, y, alpha=1, beta=1, **options).predict(X)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("dtype", "order", "step"), [("f8", "F", 1), (">f4", "C", -1), ("f2", "C", 1), ("?", "F", -1)]
)
def test_the_input_is_not_converted_whole(backend, dtype, order, step):
    n, m = 300_000, 30
    bits = np.random.default_rng(0).integers(0, 2, (n, m + 1), dtype=bool)
    table = bits.astype(dtype, order=order)[::step]
    assert peak_of_fit_and_predict(table[:, :m], table[:, m]) < n * m * 8 / 3


@pytest.mark.parametrize(
    "basis", [Spline(size=100), Gaussian(centers=100), RandomFourier(size=100)], ids=repr
)
def test_the_design_matrix_is_not_built(backend, basis):
    x, y = np.random.default_rng(0).random((2, 120_000))
    assert peak_of_fit_and_predict(x, y, basis=basis) < len(x) * 100 * 8 / 3


@pytest.mark.parametrize(
    ("X", "basis"),
    [
        (np.broadcast_to(1.0, (1_000_000, 2_000_000)), None),
        (np.arange(5.0), Spline(size=2_000_000)),
        (np.arange(5.0), RandomFourier(size=2_000_000)),
    ],
    ids=["dense", "spline", "random"],
)
def test_a_model_too_wide_for_memory_is_refused_with_its_size(backend, X, basis):
    with pytest.raises(MemoryError, match=r"2,000,00\d.*\d [GT]i?B"):
        eqk.fit(X, np.arange(X.shape[0]), basis=basis)


def test_sums_too_wide_for_memory_are_refused_though_the_sparse_rows_could_be_held():
    with pytest.raises(MemoryError, match=r"2,000,00\d.*\d [GT]i?B"):
        eqk.accumulate(sparse.csr_array((1_000_000, 2_000_000)), np.arange(1_000_000))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "m", "order"), [(2**27 + 999, 16, "C"), (2**27 + 999, 17, "F"), (2**31 + 999, 1, "C")]
)
def test_more_than_two_to_the_31_elements(backend, n, m, order):
    """Rows of zeros take no memory and add nothing, so the last rows decide the fit."""
    rng = np.random.default_rng(0)
    X, y = np.zeros((n, m), np.int8, order=order), np.zeros(n, np.float16)
    X[-500:], y[-500:] = rng.integers(-99, 99, (500, m)), rng.standard_normal(500)
    post = eqk.fit(X, y, alpha=1, beta=2, intercept=False)
    tail = y[-500:].astype(float)
    dense = DenseModel([linear_term(1.0)], X[-500:], tail, beta=2.0, intercept=False)
    assert post.n_rows == n
    assert_close(post.coef, dense.coef)
    assert_close(post.smoother(X[-3:], X) @ y, dense.predict(X[-3:]))
    y[-1] = np.nan
    with pytest.raises(ValueError, match=f"row {n - 1:,}"):
        eqk.fit(X, y)
