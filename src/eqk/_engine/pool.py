"""Threads: tasks run side by side, and their results come back in order."""

import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from eqk._backend import thread_count
from eqk._engine.blas import one_blas_thread
from eqk._machine import how_many_fit

T = TypeVar("T")

_local = threading.local()


class Job(NamedTuple):
    """One call to make."""

    call: Callable[[], Any]
    light: bool = False  # too quick to be worth a thread
    barrier: bool = False  # must be finished, with all before it, before the next is made
    brief: bool = False  # quick enough that Ctrl-C can wait for it


@functools.cache
def _executor(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="eqk")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)


@contextmanager
def as_worker(stop: bytearray | None = None) -> Iterator[None]:
    """Run passes on this thread alone, as it is already one of several."""
    before = getattr(_local, "stop", None)
    _local.stop = bytearray(1) if stop is None else stop
    try:
        with one_blas_thread:
            yield
    finally:
        _local.stop = before


def in_worker() -> bool:
    """Return whether this thread is running a task."""
    return getattr(_local, "stop", None) is not None


def stop_signal() -> bytearray:
    """Return a byte that tells kernels to give up. A pass inside a task shares its task's."""
    return _local.stop if in_worker() else bytearray(1)


def _work(call: Callable[[], T], stop: bytearray) -> T:
    with as_worker(stop):
        return call()


def _run_here(call: Callable[[], T], stop: bytearray) -> Future[T]:
    """An error waits its turn, so that the first bad row is the one reported."""
    future: Future[T] = Future()
    try:
        future.set_result(_work(call, stop))
    except Exception as error:
        future.set_exception(error)
    return future


def _result(future: Future[T]) -> T:
    while not future.done():
        wait([future], timeout=0.1)  # on Windows an endless wait would not see Ctrl-C
    return future.result()


def run(jobs: Iterable[Job], stop: bytearray, memory: int = 0) -> Iterator[Any]:
    """Yield each job's result. `memory` is what one job holds, in bytes."""
    if in_worker():
        yield from (job.call() for job in jobs)
        return
    pending: deque[Future[Any]] = deque()
    threads = window = 0
    try:
        for job in jobs:
            if job.light and not pending:
                yield job.call()
                continue
            if not threads:
                threads = thread_count()
                window = how_many_fit(memory, threads + max(1, threads // 2))
            while len(pending) >= window:
                yield _next_result(pending)
            if job.barrier and job.brief and len(pending) < threads:
                pending.append(_run_here(job.call, stop))  # sooner than a thread would wake
            else:
                context = contextvars.copy_context()
                pending.append(_executor(threads).submit(context.run, _work, job.call, stop))
            while job.barrier and pending:
                yield _next_result(pending)
        while pending:
            yield _next_result(pending)
    finally:
        if pending:  # nothing may write to an output after the call has ended
            stop[0] = 1
            wait([future for future in pending if not future.cancel()])


def _next_result(pending: deque[Future[T]]) -> T:
    result = _result(pending[0])
    pending.popleft()
    return result


def run_all(calls: Iterable[Callable[[], T]], *, light: bool = False) -> list[T]:
    """Make independent calls on the pool, or here if they are `light`."""
    with one_blas_thread:
        return list(run((Job(call, light) for call in calls), stop_signal()))
