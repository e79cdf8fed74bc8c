"""Ctrl-C during long calls into BLAS and LAPACK.

Python sees a signal only on the main thread, between calls. So the work goes to another thread
while the main one waits. After Ctrl-C that thread is abandoned, and ends at its next `checkpoint`.
"""

import atexit
import contextvars
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import TypeVar

from eqk._numerics.threads.blas import one_blas_thread
from eqk._support.caller import call_for, find_caller
from eqk._support.machine import threads_that_fit

T = TypeVar("T")

_PATIENCE = 0.1  # seconds; on Windows an endless wait would not see Ctrl-C
_BRIEF_ORDER = 400  # LAPACK's slowest routine takes a fraction of a second on such a matrix


class _Aside(threading.Thread):
    """A thread that the main one waits for, until it is `abandoned`."""

    abandoned = False


def checkpoint() -> None:
    """End this thread's work if nobody is waiting for it any more."""
    thread = threading.current_thread()
    if isinstance(thread, _Aside) and thread.abandoned:
        raise CancelledError


def fulfil(future: Future[T], call: Callable[[], T]) -> None:
    """Give a future the outcome of a call, unless it was cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


def ends_soon(future: Future[T]) -> bool:
    """Wait a moment, and return whether it is done. `wait` would cost small passes far more."""
    with suppress(TimeoutError):
        future.exception(_PATIENCE)
    return future.done()


def result_of(future: Future[T]) -> T:
    """Wait for a result, or for Ctrl-C."""
    while not ends_soon(future):
        pass
    return future.result()


def interruptible(call: Callable[[], T], order: int) -> T:
    """Return the result of algebra on matrices of this order, but let Ctrl-C through at once.

    The call may outlast this one, so it must change nothing that it did not make. Its long steps
    must release the GIL, as those of NumPy and `linalg.py` do and many of SciPy's do not.
    """
    if order <= _BRIEF_ORDER or threading.current_thread() is not threading.main_thread():
        return call()
    if not threads_that_fit(1):
        return call()
    future: Future[T] = Future()
    caller, context = find_caller(), contextvars.copy_context()

    def work() -> T:
        with one_blas_thread:
            return call_for(caller, call)

    thread = _Aside(target=context.run, args=(fulfil, future, work), name="eqk-aside", daemon=True)
    try:  # Ctrl-C may come while the thread is starting
        try:
            thread.start()
        except RuntimeError:  # the process may have no more threads
            return call()
        return result_of(future)
    finally:
        thread.abandoned = True


@atexit.register
def _wait_for_abandoned() -> None:
    """Keep BLAS from being unloaded under a thread. A script that Ctrl-C ends unloads nothing."""
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
        return
    for thread in threading.enumerate():
        if isinstance(thread, _Aside):
            thread.join()
