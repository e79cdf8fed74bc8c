"""A call stays within the memory that is free, or is refused before it has taken too much."""

import threading
import tracemalloc
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from dense_model import assert_close

import eqk
from eqk._engine import local
from eqk._numerics.threads import run_all
from eqk._numerics.threads.pool import as_worker
from eqk._support import machine
from eqk.basis import Categorical, Linear

MB = 10**6


@contextmanager
def machine_with(room):
    """Pretend that so many bytes are free. Yield a function that gives the most in use."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "_ALWAYS_FITS", 1 << 18)
        patch.setattr(
            machine, "available_memory", lambda: max(0, room - tracemalloc.get_traced_memory()[0])
        )
        tracemalloc.start()
        try:
            yield lambda: tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def most_at_once(start):
    """Return how many of six tasks held 40 MB side by side."""
    holding, counts, lock = set(), [], threading.Lock()

    def task(number):
        machine.require_memory(40 * MB, "A task", "")
        with lock:
            holding.add(number)
            counts.append(len(holding))
        threading.Event().wait(0.03)
        with lock:
            holding.remove(number)

    start([partial(task, number) for number in range(6)])
    assert len(counts) == 6
    return max(counts)


def on_our_threads(calls):
    with eqk.config(threads=4):
        run_all(calls)


def on_foreign_threads(calls):
    def work(call):
        with as_worker():
            run_all([call])

    threads = [threading.Thread(target=work, args=(call,)) for call in calls]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@pytest.mark.parametrize("start", [on_our_threads, on_foreign_threads])
def test_tasks_that_fit_only_alone_take_turns(monkeypatch, start):
    monkeypatch.setattr(machine, "available_memory", lambda: 70 * MB)
    assert most_at_once(start) == 1
    assert not machine._budget.shares


def test_tasks_that_fit_together_run_together(monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 1000 * MB)
    meeting = threading.Barrier(3, timeout=60)

    def task():
        machine.require_memory(40 * MB, "A task", "")
        return meeting.wait()

    with eqk.config(threads=3):
        assert sorted(run_all([task] * 3)) == [0, 1, 2]


def test_a_refusal_ends_the_tasks_that_wait(monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 70 * MB)
    tasks = [partial(machine.require_memory, 80 * MB, f"Task {j}", "") for j in range(6)]
    with pytest.raises(MemoryError, match="Task 0 would take 80 MB, but 70 MB is available"):
        on_our_threads(tasks)
    assert not machine._budget.shares


def panel(levels, width, per=2):
    """Return rows whose first column is a level, a target, and the basis."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(levels * per, 1 + width))
    X[:, 0] = np.arange(len(X)) // per
    basis = Categorical(0, alpha=0) + Linear(range(1, 1 + width), alpha=0)
    return X, X[:, 1] + rng.normal(size=len(X)), basis


def batches_of(X, y, size):
    return lambda: ((X[i : i + size], y[i : i + size]) for i in range(0, len(X), size))


def levels_in_memory():
    X, y, basis = panel(30_000, 40)
    return lambda: eqk.fit(X, y, basis=basis).coef


def levels_in_a_stream():
    X, y, basis = panel(30_000, 40)
    return lambda: eqk.fit(batches_of(X, y, 5000), basis=basis).coef


def crossed_levels():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(12_000) // 4, rng.integers(450, size=12_000)])
    basis, y = Categorical(0) + Categorical(1), rng.normal(size=len(X))
    return lambda: eqk.fit(X, y, basis=basis, alpha=1, beta=1).coef


def an_update():
    X, y, basis = panel(20_000, 30)
    post = eqk.fit(X, y, basis=basis)
    return lambda: eqk.update(post, X[:10], y[:10]).coef


def plain_fit(width):
    X, y, _ = panel(20_000, width)
    return eqk.fit(X[:, 1:], y, alpha=0), X[:, 1:], y, X[:, 0].astype(int)


def clustered_errors():
    post, X, y, groups = plain_fit(60)
    return lambda: eqk.infer(post, X, y, groups=groups).estimate


def sums_by_group():
    post, X, _, groups = plain_fit(40)
    return lambda: post.smoother(X[:60], X).sum_by(groups)[1]


def two_huge_groups():
    X, y, basis = panel(9000, 30, per=4)
    post, groups = eqk.fit(X, y, basis=basis), np.arange(len(X)) % 2
    return lambda: eqk.infer(post, X, y, groups=groups, errors="CR3").estimate


def draws_for_a_stream():
    post, X, _, _ = plain_fit(2)
    return lambda: post.sample(lambda: iter(np.split(X, 20)), 50, seed=0)


@pytest.mark.parametrize(
    "case",
    [
        levels_in_memory,
        levels_in_a_stream,
        crossed_levels,
        an_update,
        clustered_errors,
        sums_by_group,
        two_huge_groups,
        draws_for_a_stream,
    ],
)
def test_a_call_is_refused_in_half_its_room_and_unchanged_in_twice(case):
    call = case()
    with eqk.config(threads=1), machine_with(10**12) as peak:
        expected, needed = call(), peak()
    with eqk.config(threads=1), machine_with(needed // 2) as peak:
        with pytest.raises(MemoryError, match=r"would take .* is available\. \w+"):
            call()
        assert peak() < 0.6 * needed
    with eqk.config(threads=3), machine_with(2 * needed):
        np.testing.assert_array_equal(call(), expected)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_second_category_is_refused_though_no_task_has_many_of_its_levels(monkeypatch, threads):
    monkeypatch.setattr(local, "_MOST_ROWS", 2000)
    worker = np.arange(60_000) // 2
    X, y = np.column_stack([worker, worker // 5]), np.sin(worker)
    with eqk.config(threads=threads), machine_with(40 * MB) as peak:
        with pytest.raises(MemoryError, match=r"M×M matrices .* Categorical.* use fewer"):
            eqk.fit(X, y, basis=Categorical(0) + Categorical(1))
        assert peak() < 40 * MB


def test_a_large_second_category_needs_no_square_matrix(monkeypatch):
    """The target has no noise, so the search for α runs to its limit."""
    monkeypatch.setattr(local, "_MOST_ROWS", 10_000)
    worker = np.arange(40_000) // 2
    X, y = np.column_stack([worker, worker // 2]), np.sin(worker)
    with eqk.config(threads=1), machine_with(100 * MB), pytest.warns(eqk.EvidenceWarning):
        post = eqk.fit(X, y, basis=Categorical(0) + Categorical(1))
    assert_close(post.predict(X), y, 1e-4)  # the shrinkage at which β stops


def test_the_levels_of_rows_in_memory_are_counted_before_they_are_summed():
    X, y, basis = panel(30_000, 40)
    with machine_with(15 * MB) as peak:
        with pytest.raises(MemoryError, match=r"30,000 levels .* 40 other features .* 20\.6 MB"):
            eqk.fit(X, y, basis=basis)
        assert peak() < 5 * MB


def test_a_formula_of_wide_rows_gives_the_wide_fit():
    pd = pytest.importorskip("pandas")
    rng, names = np.random.default_rng(0), [f"c{j}" for j in range(3000)]
    X, y = rng.normal(size=(50, len(names))), rng.normal(size=50)
    table = pd.DataFrame(np.column_stack([X, y]), columns=[*names, "y"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "available_memory", lambda: 100 * MB)
        post = eqk.fit(table, f"y ~ Linear({', '.join(names)})", alpha=2, beta=1)
    centred = X - X.mean(axis=0)
    assert_close(post.coef, centred.T @ np.linalg.solve(centred @ centred.T + 2 * np.eye(50), y))
