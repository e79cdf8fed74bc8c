"""How many cores and how much memory this process may use, and the budget that shares it out."""

import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from eqk._support.cgroups import cpu_quota, memory_left

_ALWAYS_FITS = 1 << 24  # bytes; asking the system would take a good part of the time to fill them
_PAUSE = 0.02  # seconds, before a task that waits for memory looks again

# Address space that is reserved but hardly touched, so that only `ulimit` counts it. NumPy's and
# SciPy's OpenBLAS each map a buffer for every caller, and hang or exit if they cannot.
BLAS_BUFFERS = 2 * (33 << 20)
_THREAD_SPACE = BLAS_BUFFERS + (72 << 20)  # with a stack, and an arena of malloc's


def usable_cores() -> int:
    """Return the number of cores, allowing for affinity and the quotas of control groups."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cpu_quota()))


def address_space_left() -> int:
    """Return the bytes that `ulimit -v` and `ulimit -d` still allow, which Linux alone enforces."""
    left = sys.maxsize
    if sys.platform == "linux":
        import resource

        for kind, field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            limit = resource.getrlimit(kind)[0]
            if limit != resource.RLIM_INFINITY:
                import psutil

                left = min(left, limit - getattr(psutil.Process().memory_info(), field))
    return max(0, left)


def threads_that_fit(wanted: int) -> int:
    """Return how many more threads half the address space has room for: 0 to `wanted`."""
    return min(wanted, min(address_space_left(), _budget.unpromised) // (2 * _THREAD_SPACE))


def available_memory() -> int:
    """Return the bytes that could be allocated now; on macOS, all that are installed."""
    import psutil

    memory = psutil.virtual_memory()
    free = memory.total if sys.platform == "darwin" else memory.available  # macOS compresses
    return max(0, min(memory_left(free), address_space_left() - BLAS_BUFFERS))


def how_many_fit(size: int, wanted: int) -> int:
    """Return how many allocations of `size` bytes fit in half the memory: 1 to `wanted`."""
    if size * wanted <= _ALWAYS_FITS:
        return wanted
    return max(1, min(wanted, available_memory() // (2 * size)))


def in_units(size: float) -> str:
    """Return a number of bytes as, for example, "857 GB"."""
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.0f} PB"


def fits(size: int) -> bool:
    """Return whether there is room for so many bytes, without drawing on it."""
    return size <= _ALWAYS_FITS or size <= available_memory()


class Share:
    """One task's part of the memory, from when it asks for some until its result is used.

    Within `with share`, this thread's calls of `require_memory` draw on it.
    """

    def __init__(self, *, is_ahead: bool = False) -> None:
        self.size = 0
        self.is_ahead = is_ahead  # whether its result must wait for those of earlier tasks
        self.is_busy = False  # whether it is at work, and so will end without anyone's help
        self.is_closed = False

    def __enter__(self) -> None:
        self._outer, _thread.share = _thread.share, _thread.share or self

    def __exit__(self, *_: object) -> None:
        _thread.share, self.is_busy = self._outer, False

    def close(self) -> None:
        """Give it back. If its task is waiting for memory, that ends."""
        with _budget.lock:
            self.is_closed = True
            _budget.shares.discard(self)


class _Thread(threading.local):
    share: Share | None = None


class _Budget:
    """What the system says is free, less what tasks have drawn and it may not have seen yet."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.shares: set[Share] = set()
        self.lock = threading.RLock()  # the collector may close a share on a thread that holds it
        self.unpromised = sys.maxsize  # the address space that the last draw left for new threads

    def _must_wait(self, share: Share, size: int, available: int) -> bool:
        others = self.shares - {share}
        if share.is_ahead:  # half is left for the tasks before it, and for merging them
            return 2 * (size + sum(other.size for other in others)) > available
        busy = sum(other.size for other in others if other.is_busy)
        return busy > 0 and size + busy > available

    def draw(self, size: int) -> int:
        """Wait until no other task stands in the way, and return the bytes that are available."""
        share = _thread.share or Share()
        share.is_busy = False
        while True:
            with self.lock:
                if share.is_closed:
                    raise CancelledError
                available = available_memory()
                if not self._must_wait(share, size, available):
                    if share is _thread.share:
                        share.size, share.is_busy = max(share.size, size), True
                        self.shares.add(share)
                    if size <= available:
                        self.unpromised = max(0, address_space_left() - size)
                    return available
            time.sleep(_PAUSE)


_thread, _budget = _Thread(), _Budget()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_budget.reset)


def end_promises() -> None:
    """Say that no call is at work, so that what was drawn has been taken or never will be."""
    _budget.unpromised = sys.maxsize


@contextmanager
def refused_as(cause: str, advice: str) -> Iterator[None]:
    """Put a cause before a refusal that cannot know its own, and a way out after it."""
    try:
        yield
    except MemoryError as error:
        raise MemoryError(f"{cause} {str(error).strip()} {advice}") from None


def require_memory(size: int, what: str, advice: str) -> None:
    """Draw on the budget before allocating, and raise MemoryError for what cannot fit.

    What would fit but for other tasks waits for them.
    """
    if size > _ALWAYS_FITS and size > (available := _budget.draw(size)):
        raise MemoryError(
            f"{what} would take {in_units(size)}, but {in_units(available)} is available. {advice}"
        )
