"""Hold BLAS to one thread while ours run."""

import functools
import os
import threading
from typing import Any

import scipy.linalg  # noqa: F401  (so that its BLAS is loaded before the libraries are listed)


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


class _Limit:
    """A context that calls may enter at once: the last to leave restores the counts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depths: dict[int, int] = {}  # by thread
        self._saved: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._lock:
            if not self._depths:
                counts = [(library, library.get_num_threads()) for library in blas_libraries()]
                self._saved = [(library, count) for library, count in counts if count != 1]
            if thread not in self._depths:  # MKL and OpenMP builds keep a count for each thread
                for library, _ in self._saved:
                    _set_threads(library, 1)
            self._depths[thread] = self._depths.get(thread, 0) + 1

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        with self._lock:
            self._depths[thread] -= 1
            if not self._depths[thread]:
                del self._depths[thread]
            self._restore_if_idle()

    def _restore_if_idle(self) -> None:
        if not self._depths:
            for library, count in self._saved:
                _set_threads(library, count)
            self._saved = []

    def after_fork(self) -> None:
        """Forget the threads that the child does not have."""
        self._lock = threading.Lock()
        thread = threading.get_ident()
        self._depths = {thread: self._depths[thread]} if thread in self._depths else {}
        self._restore_if_idle()


one_blas_thread = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.after_fork)
