"""Hold BLAS to one thread while ours run."""

import functools
import os
import sys
import threading
from typing import Any

import numpy as np
import scipy.linalg

from eqk._support.machine import BLAS_BUFFERS, address_space_left, end_promises, in_units


@functools.cache
def blas_libraries() -> list[Any]:
    """Return a controller for each loaded BLAS. Finding them is slow, so it is done once."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, count: int) -> None:
    # From threadpoolctl 3.8 a live thread that has set OpenBLAS's count owns it, and other threads
    # are silently ignored. Any caller's thread may be the first to enter or the last to leave.
    disown = getattr(library, "clear_controlling_thread", None)
    if disown is not None:
        disown(force=True)
    library.set_num_threads(count)
    if disown is not None:
        disown()


def _counts_by_thread(library: Any) -> bool:
    """Return whether each thread has a count of its own.

    MKL and OpenMP builds can, depending on the system and on threadpoolctl's version, so they are
    tried: does a change on another thread show on this one?
    """
    if library.internal_api != "mkl" and getattr(library, "threading_layer", None) != "openmp":
        return False
    before = library.get_num_threads()
    other = threading.Thread(target=_set_threads, args=(library, 2 if before == 1 else 1))
    try:
        other.start()
    except RuntimeError:  # no threads are to be had, so either answer will do
        return False
    other.join()
    after = library.get_num_threads()
    _set_threads(library, before)
    return bool(after == before)


@functools.cache
def claim_buffers() -> None:
    """Under `ulimit`, have BLAS map its buffers while there is room: it cannot fail politely."""
    left = address_space_left()
    if left < BLAS_BUFFERS:
        raise MemoryError(
            f"BLAS needs {in_units(BLAS_BUFFERS)} of address space to work in, but ulimit leaves "
            f"{in_units(left)}. Raise the limit."
        )
    if left < sys.maxsize:
        np.linalg.cholesky(np.eye(2))
        scipy.linalg.cholesky(np.eye(2))


@functools.cache
def _libraries_by_scope() -> tuple[list[Any], list[Any]]:
    """Return the libraries with one count for the process, and those with one for each thread."""
    claim_buffers()
    separate = [library for library in blas_libraries() if _counts_by_thread(library)]
    return [library for library in blas_libraries() if library not in separate], separate


def _counts_above_one(libraries: list[Any]) -> list[tuple[Any, int]]:
    return [(library, n) for library in libraries if (n := library.get_num_threads()) != 1]


class _Limit:
    """A context that calls may enter at once.

    Each thread restores its own counts as it leaves, and the last to leave restores the process's.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depths: dict[int, int] = {}  # by thread
        self._own: dict[int, list[tuple[Any, int]]] = {}  # by thread
        self._saved: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._lock:
            if thread not in self._depths:
                shared, separate = _libraries_by_scope()
                if not self._depths:
                    self._saved = _counts_above_one(shared)
                self._own[thread] = _counts_above_one(separate)
                # Shared counts too: an OpenMP build may report one count but obey the thread's.
                for library, _ in self._saved + self._own[thread]:
                    _set_threads(library, 1)
            self._depths[thread] = self._depths.get(thread, 0) + 1

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        with self._lock:
            self._depths[thread] -= 1
            if not self._depths[thread]:
                del self._depths[thread]
                for library, count in self._own.pop(thread):
                    _set_threads(library, count)
                self._restore_if_idle()

    def _restore_if_idle(self) -> None:
        if not self._depths:
            for library, count in self._saved:
                _set_threads(library, count)
            self._saved = []
            end_promises()

    def after_fork(self) -> None:
        """Forget the threads that the child does not have."""
        self._lock = threading.Lock()
        thread = threading.get_ident()
        self._depths = {thread: self._depths[thread]} if thread in self._depths else {}
        self._restore_if_idle()


one_blas_thread = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.after_fork)
