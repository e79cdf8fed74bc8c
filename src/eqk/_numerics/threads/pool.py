"""Threads: tasks run side by side, and their results come back in order."""

import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import closing, contextmanager
from typing import Any, NamedTuple, TypeVar

from eqk._numerics.backend import thread_count
from eqk._numerics.threads.blas import one_blas_thread
from eqk._numerics.threads.interrupts import checkpoint, ends_soon, fulfil, result_of
from eqk._support.caller import call_for, find_caller
from eqk._support.machine import Share, how_many_fit, threads_that_fit

T = TypeVar("T")

_local = threading.local()


class Job(NamedTuple):
    """One call to make."""

    call: Callable[[], Any]
    light: bool = False  # too quick to be worth a thread
    barrier: bool = False  # must be finished, with all before it, before the next is made
    brief: bool = False  # quick enough that Ctrl-C can wait for it
    memory: int = 0  # bytes that it is known to hold; it draws on the budget for any more


@functools.cache
def _executor(threads: int) -> Executor:
    from concurrent.futures import ThreadPoolExecutor  # fails once the main thread has ended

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


def _work(call: Callable[[], T], stop: bytearray, share: Share) -> T:
    with as_worker(stop), share:
        return call()


class _Task:
    """A call that a thread of the pool makes if one is to be had, and otherwise its caller."""

    def __init__(self, call: Callable[[Share], Any], *, is_ahead: bool) -> None:
        self._calls = [call]
        self.share = Share(is_ahead=is_ahead)
        self.future: Future[Any] = Future()

    def _call(self) -> Any:
        return self._calls.pop()(self.share)  # so that a finished task does not keep its rows alive

    def submit(self, threads: int) -> None:
        context = contextvars.copy_context()
        try:
            _executor(threads).submit(context.run, fulfil, self.future, self._call)
        except RuntimeError:  # the main thread has ended, or the process may have no more threads
            self.run_here()

    def run_here(self) -> None:
        """Make the call, unless a thread has begun to."""
        if not self.future.cancel():
            return
        self.future, self.share.is_ahead = Future(), False  # nobody else would give it its turn
        try:
            self.future.set_result(self._call())
        except Exception as error:  # it waits its turn, so that the first bad row is reported
            self.future.set_exception(error)

    def result(self) -> Any:
        self.share.is_ahead = False
        # Other callers' tasks may fill the pool, and run a user's function that waits for this one.
        if not ends_soon(self.future):
            self.run_here()
        return result_of(self.future)


def run(jobs: Iterable[Job], stop: bytearray) -> Iterator[Any]:
    """Yield each job's result."""
    if in_worker():
        yield from map(_in_turn, jobs)
        return
    pending: deque[_Task] = deque()
    threads = window = 0
    try:
        for job in jobs:
            if job.light and not pending:
                yield job.call()
                continue
            checkpoint()
            if not window:
                caller, threads = find_caller(), threads_that_fit(thread_count())
                window = how_many_fit(job.memory, threads + max(1, threads // 2))
            while len(pending) >= window:
                yield _next_result(pending)
            call = functools.partial(call_for, caller, _work, job.call, stop)
            task = _Task(call, is_ahead=bool(pending))
            pending.append(task)
            if not threads or (job.barrier and job.brief and len(pending) <= threads):
                task.run_here()  # sooner than a thread would wake
            else:
                task.submit(threads)
            while job.barrier and pending:
                yield _next_result(pending)
        if 0 < len(pending) <= threads and job.brief:
            pending[-1].run_here()
        while pending:
            yield _next_result(pending)
    finally:
        if pending:  # nothing may write to an output after the call has ended
            stop[0] = 1
            for task in pending:
                task.share.close()
            wait([task.future for task in pending if not task.future.cancel()])


def _in_turn(job: Job) -> Any:
    """Make a call on a thread that is already one of several, as Dask's are."""
    with closing(Share()) as share, share:
        return job.call()


def _next_result(pending: deque[_Task]) -> Any:
    result = pending[0].result()
    pending.popleft().share.close()
    return result


def run_all(calls: Iterable[Callable[[], T]], *, light: bool = False) -> list[T]:
    """Make independent calls on the pool, or here if they are `light`."""
    with one_blas_thread:
        return list(run((Job(call, light) for call in calls), stop_signal()))
