"""Callers' threads, fork and Ctrl-C."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from child_python import run_python
from dense_model import assert_same_fit, regression_rows
from threadpoolctl import threadpool_info, threadpool_limits

import eqk

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGINT")


@pytest.fixture(scope="module")
def rows():
    return regression_rows(100_000, 16, noise=5)


@pytest.fixture
def blas_threads_are_restored():
    def counts():
        return [library["num_threads"] for library in threadpool_info()]

    with threadpool_limits(2, user_api="blas"):
        before = counts()
        yield
        assert counts() == before


def at_once(backend, function, arguments):
    barrier = threading.Barrier(len(arguments))

    def call(argument):
        with eqk.config(backend=backend, threads=2):
            barrier.wait(60)
            return function(argument)

    with ThreadPoolExecutor(len(arguments)) as callers:
        return list(callers.map(call, arguments, timeout=120))


@pytest.mark.usefixtures("blas_threads_are_restored")
def test_eight_threads_query_one_posterior(backend, rows):
    X, y = rows

    def query(post, start):
        return np.r_[post.predictive(X[start:]).std, post.smoother(X[start:][:5], X) @ y]

    shared, private = eqk.fit(X, y), eqk.fit(X, y)
    for start, found in enumerate(at_once(backend, lambda i: query(shared, i), range(8))):
        assert np.array_equal(found, query(private, start))


@pytest.mark.usefixtures("blas_threads_are_restored")
def test_two_threads_fit_at_once(backend, rows):
    X, y = rows
    targets = [y, y**2]
    for target, post in zip(
        targets, at_once(backend, lambda t: eqk.fit(X, t), targets), strict=True
    ):
        assert_same_fit(post, eqk.fit(X, target), 0)


@pytest.mark.usefixtures("blas_threads_are_restored")
def test_a_failed_pass_leaves_the_engine_usable(backend, rows):
    X, y = rows
    with eqk.config(threads=2):
        before = eqk.fit(X, y)
        with pytest.raises(ValueError, match="row 70,000"):
            eqk.fit(X, np.where(np.arange(len(y)) == 70_000, np.nan, y))
        assert_same_fit(eqk.fit(X, y), before, 0)


FORK = """
import json, os, signal
import numpy as np
import eqk

X = np.random.default_rng(0).random((200_000, 17))
fit = lambda: eqk.fit(X[:, 1:], X[:, 0], alpha=1).coef.tolist()
first = fit()
child = os.fork()
signal.alarm(120)
same = fit() == first
if child == 0:
    os._exit(0 if same else 1)
print(json.dumps([same, os.waitpid(child, 0)[1]]))
"""


@posix_only
def test_fit_fork_and_fit_in_both(backend):
    assert run_python(FORK, EQK_BACKEND=backend, EQK_NUM_THREADS="2") == [True, 0]


ENDLESS = """
import signal, sys
import numpy as np
import eqk
from eqk.basis import RandomFourier

signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)
X, y = rng.random((50, 30)), rng.random(50)
post = eqk.fit(X, y, alpha=1, beta=1)
endless, targets = np.broadcast_to(X[0], (10**10, 30)), np.broadcast_to(1.0, 10**10)
jobs = [
    (2, lambda: eqk.fit(endless, targets)),
    (1, lambda: eqk.fit(endless, targets, basis=RandomFourier(size=1024))),
    (2, lambda: post.kernel(X, endless).row_sums()),
]
for threads, job in jobs:
    try:
        with eqk.config(backend=sys.argv[1], threads=threads):
            print("started", flush=True)
            job()
    except KeyboardInterrupt:
        print("stopped", flush=True)
print(np.array_equal(eqk.fit(X, y, alpha=1, beta=1).coef.round(9), post.coef.round(9)))
"""


@posix_only
def test_ctrl_c_stops_a_pass_within_a_second(backend):
    command = [sys.executable, "-c", ENDLESS, backend]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        guard = threading.Timer(60, child.kill)
        guard.start()
        try:
            for _ in range(3):
                assert child.stdout.readline() == "started\n"
                time.sleep(0.15)
                sent = time.monotonic()
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == "stopped\n"
                assert time.monotonic() - sent < 1
            assert child.stdout.readline() == "True\n"
            assert child.wait() == 0  # no worker is left running
        finally:
            guard.cancel()
            child.kill()
