"""No caller is stuck behind another, behind the end of the main thread, or behind LAPACK."""

import signal
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from child_python import run_python
from numpy.testing import assert_allclose

import eqk
from eqk._numerics import lapack
from eqk._numerics.threads import blas, interruptible
from eqk.basis import Custom

X = np.random.default_rng(0).normal(size=(200_000, 4))
y = X[:, 0] + np.sin(100 * X[:, 1])


@pytest.fixture
def predict_elsewhere():
    """Return a function that waits for a whole pass on another thread."""
    post = eqk.fit(X, y)

    def predict():
        with eqk.config(threads=1):
            return post.predict(lambda: iter([X]))

    other = ThreadPoolExecutor(1)
    yield lambda: assert_allclose(other.submit(predict).result(30), post.predict(X))
    other.shutdown(wait=False)


def test_a_batch_function_may_wait_for_another_threads_pass(predict_elsewhere):
    def batches():
        predict_elsewhere()
        yield X, y

    assert eqk.fit(batches).n_rows == len(y)


def test_a_function_that_fills_the_pool_may_wait_for_another_threads_pass(predict_elsewhere):
    waited = []

    def features(rows):
        if threading.current_thread().name.startswith("eqk") and not waited:
            waited.append(predict_elsewhere())
        return rows

    with eqk.config(threads=1):
        eqk.fit(X, y, basis=Custom(features, 4))
    assert waited


OUTLIVES = """
import threading
import numpy as np
import eqk

X = np.random.default_rng(0).random((200_000, 17))
fit = lambda: eqk.fit(X[:, 1:], X[:, 0]).coef.tolist()
first = fit()

def later():
    threading.main_thread().join()
    print(str(fit() == first).lower())

threading.Thread(target=later).start()
"""


def test_a_thread_may_outlive_the_main_one():
    assert run_python(OUTLIVES, EQK_NUM_THREADS="2") is True


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_does_not_wait_for_a_wide_solve(monkeypatch):
    released, solvers = threading.Event(), []

    def stuck_in_lapack(*arguments, **options):
        solvers.append(threading.current_thread())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait(30)
        return real(*arguments, **options)

    real, before = np.linalg.svd, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(np.linalg, "svd", stuck_in_lapack)
    try:
        with pytest.raises(KeyboardInterrupt):
            eqk.fit(X[:, 0], y, basis=eqk.basis.Spline(size=410))
        assert solvers[0] is not threading.main_thread()
        assert solvers[0].is_alive()
    finally:
        released.set()
        signal.signal(signal.SIGINT, before)
    solvers[0].join()
    assert len(solvers) == 1


def test_abandoned_work_ends_at_its_next_decomposition():
    def work():
        threading.current_thread().abandoned = True
        return lapack.eigh(np.eye(2))

    with pytest.raises(CancelledError):
        interruptible(work, 10**6)


@pytest.fixture
def one_blas_thread():
    with blas.one_blas_thread:
        yield


@pytest.mark.usefixtures("one_blas_thread")
@pytest.mark.parametrize("order", [3, 150])
def test_decompositions_without_the_gil_rebuild_their_matrices(order):
    a = np.random.default_rng(0).normal(size=(order + 2, order))
    for matrix in (a, a.T):
        for left, values, right in (lapack.svd(matrix), lapack.graded_svd(matrix)):
            assert_allclose(left * values @ right, matrix, atol=1e-11)
    r, pivots, rank = lapack.pivoted_cholesky(a @ a.T, 1e-9)
    assert rank == order
    assert_allclose(np.triu(r[:rank]).T @ np.triu(r[:rank]), a[pivots] @ a[pivots].T, atol=1e-10)
    top = np.triu(a[:order])
    r = lapack.stacked_triangle(top, a)
    assert_allclose(r.T @ r, top.T @ top + a.T @ a, atol=1e-10)


class Mkl:
    """Keeps its count in `state`, which may be a thread's own."""

    internal_api = "mkl"

    def __init__(self, state):
        self.state = state

    def get_num_threads(self):
        return getattr(self.state, "count", 8)

    def set_num_threads(self, count):
        self.state.count = count


@pytest.mark.parametrize("by_thread", [True, False])
def test_overlapping_calls_restore_the_blas_count_of_each_thread(monkeypatch, by_thread):
    library = Mkl(threading.local() if by_thread else type("Shared", (), {}))
    monkeypatch.setattr(blas, "blas_libraries", lambda: [library])
    monkeypatch.setattr(blas, "_libraries_by_scope", blas._libraries_by_scope.__wrapped__)
    limit = blas._Limit()
    with ThreadPoolExecutor(1) as other:
        library.set_num_threads(4)
        with limit:
            other.submit(limit.__enter__).result()
            assert library.get_num_threads() == 1
        assert library.get_num_threads() == (4 if by_thread else 1)
        assert other.submit(library.get_num_threads).result() == 1
        other.submit(limit.__exit__).result()
        assert library.get_num_threads() == 4
        assert other.submit(library.get_num_threads).result() == (8 if by_thread else 4)
