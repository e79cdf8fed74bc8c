"""How many cores and how much memory this process may use."""

import contextlib
import ctypes
import functools
import math
import os
import sys
from pathlib import Path

_ALWAYS_FITS = 1 << 26


def _words(path: str) -> list[str]:
    try:
        return Path(path).read_text().split()
    except OSError:
        return []


@functools.cache
def _cpu_quota() -> float:
    words = _words("/sys/fs/cgroup/cpu.max") or [
        *_words("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"),
        *_words("/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
    ]
    return int(words[0]) / int(words[1]) if len(words) == 2 and words[0].isdigit() else math.inf


def usable_cores() -> int:
    """Return the number of cores, allowing for affinity and a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _cpu_quota()))


def available_memory() -> int:
    """Return the bytes that could be allocated now; on macOS, all that are installed."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which opens with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[2])
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with contextlib.suppress(ValueError):
        words = _words("/proc/meminfo")
        limits.append(int(words[words.index("MemAvailable:") + 1]) * 1024)
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        limits += [int(word) for word in _words(path) if word.isdigit()]
    return min(limits)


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
