"""The limits that Linux's control groups, of either version, put on this process."""

import functools
import math
import re
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _numbers(*paths: Path) -> list[int]:
    """Return the files' numbers, without the "max" or -1 that stand for no limit."""
    return [int(word) for path in paths for word in _read(path).split() if word.isdecimal()]


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


@functools.cache
def _groups(controller: str) -> list[Path]:
    """Return the folders of this process's group and of those above it, whose limits all hold."""
    memberships = {}  # by controller; version 2 has one group for all, and no name for it
    for line in _read(_PROCESS / "cgroup").splitlines():
        _, names, group = line.split(":", 2)
        memberships.update(dict.fromkeys(names.split(","), PurePosixPath(group)))
    own = memberships.get(controller, memberships.get(""))
    if own is None:
        return []
    folders = []
    for line in _read(_PROCESS / "mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        kind, *_, options = system.split(" ")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            root, point = map(_unescaped, mount.split(" ")[3:5])
            # A container is often shown only its own part of the tree.
            below = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            folders += [Path(point, part) for part in (below, *below.parents)]
    return folders


@functools.cache
def cpu_quota() -> float:
    """Return how many cores' worth of time the groups allow."""
    least = math.inf
    for group in _groups("cpu"):
        found = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(found) == 2:
            least = min(least, found[0] / found[1])
    return least


def _statistics(group: Path) -> dict[str, str]:
    words = _read(group / "memory.stat").split()
    return dict(zip(words[::2], words[1::2], strict=False))


def _reclaimable(group: Path) -> int:
    """Return the bytes of cache that a group would give up before it ran out."""
    sizes = _statistics(group)
    # Version 1 counts the groups below only in the totals.
    names = ("active_file", "inactive_file", "slab_reclaimable")
    return sum(int(sizes.get(f"total_{name}", sizes.get(name, 0))) for name in names)


@functools.cache
def _limits(group: Path) -> list[int]:
    """Return a group's limits. Past `memory.high` a process is not killed, but all but stops."""
    if own := _numbers(group / "memory.limit_in_bytes"):
        # Version 1 also tells of the groups above, which a container cannot see.
        return [*own, int(_statistics(group).get("hierarchical_memory_limit", own[0]))]
    return _numbers(group / "memory.max", group / "memory.high")


def memory_left(most: int) -> int:
    """Return the bytes that the groups still allow, up to `most`."""
    for group in _groups("memory"):
        if limits := _limits(group):
            used = sum(_numbers(group / "memory.current", group / "memory.usage_in_bytes"))
            if min(limits) - used < most:
                most = min(most, min(limits) - max(0, used - _reclaimable(group)))
    return max(0, most)
