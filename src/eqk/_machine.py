"""How many cores and how much memory this process may use."""

import math
import os
import sys

from eqk._cgroups import cpu_quota, memory_left

_ALWAYS_FITS = 1 << 24  # bytes; asking the system would take a good part of the time to fill them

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
    return min(wanted, address_space_left() // (2 * _THREAD_SPACE))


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


def require_memory(size: int, what: str, advice: str) -> None:
    """Raise MemoryError before allocating what cannot fit."""
    if size > _ALWAYS_FITS and size > (available := available_memory()):
        raise MemoryError(
            f"{what} would take {in_units(size)}, but {in_units(available)} is available. {advice}"
        )
