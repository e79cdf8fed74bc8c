"""Hashes of levels that are Python objects, which agree with those of the forms in arrays."""

import contextlib
import datetime as dt
import hashlib
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eqk._labels.values import EPOCH
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.twins.codes import mixed

MICROSECOND = dt.timedelta(microseconds=1)
ERRORS = "surrogatepass"  # Python's text may hold halves of pairs, as file names do


def as_integer(level: Any) -> int | None:
    """Return the integer that a level equals, if any."""
    if isinstance(level, numbers.Number | np.bool_) and not isinstance(level, np.timedelta64):
        with contextlib.suppress(ArithmeticError, ValueError):
            if level == (whole := int(level.real)):  # type: ignore[union-attr]
                return whole
    return None


def as_ticks(level: Any, kind: type) -> int | None:
    """Return the microseconds of a level that equals a plain datetime, or a timedelta."""
    if not isinstance(level, kind) or getattr(level, "tzinfo", None):
        return None
    span: Any = level - EPOCH if isinstance(level, dt.datetime) else level
    return None if span % MICROSECOND else span // MICROSECOND


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode("utf-8", ERRORS), digest_size=8).digest())


SALTS = {dt.datetime: _digest("times"), dt.timedelta: _digest("durations")}


def combined(parts: Iterable[Array], n: int) -> Array:
    """Return the hashes of n tuples, from those of their parts."""
    state = np.zeros(n, dtype=np.uint64)
    for part in parts:
        state = mixed(mixed(state) ^ part)
    return state


def _bits(level: Any) -> int:
    """Return a number that equal levels share, in any process."""
    if (whole := as_integer(level)) is not None:
        return whole % 2**64 if -(2**63) <= whole < 2**64 else _digest(hex(whole))
    for kind, salt in SALTS.items():
        if (ticks := as_ticks(level, kind)) is not None:
            return ticks % 2**64 ^ salt
    if isinstance(level, numbers.Number):
        return _digest(hex(hash(level)))  # Python's hash of a number is not salted
    if isinstance(level, frozenset):
        return int(hash_levels(list(level)).sum())
    if type(level).__name__ == "Interval" and hasattr(level, "closed"):
        return int(hash_levels([(level.left, level.right)])[0])
    has_words = type(level).__repr__ is not object.__repr__  # or else it shows an address
    return _digest(str(level) if has_words else type(level).__name__)


def hash_levels(levels: Sequence[Any]) -> Array:
    """Return a uint64 for each level."""
    out = np.empty(len(levels), dtype=np.uint64)
    texts: list[int] = []
    others: list[int] = []
    tuples: dict[int, list[int]] = {}
    for place, level in enumerate(levels):
        if isinstance(level, tuple):
            tuples.setdefault(len(level), []).append(place)
        else:
            (texts if isinstance(level, str) else others).append(place)
    out[others] = mixed(np.array([_bits(levels[i]) for i in others], dtype=np.uint64))
    hashes = np.empty(len(texts), dtype=np.uint64)
    kernels().hash_text(encoded([levels[i] for i in texts]), hashes)
    out[texts] = hashes
    for width, places in tuples.items():
        parts = (hash_levels([levels[i][j] for i in places]) for j in range(width))
        out[places] = combined(parts, len(places))
    return out


def encoded(texts: Sequence[str]) -> tuple[Array, Array, Array]:
    """Return UTF-8, and where each text starts and stops in it."""
    data = np.frombuffer("\0".join(["", *texts, ""]).encode("utf-8", ERRORS), dtype=np.uint8)
    edges = (data == 0).nonzero()[0].astype(np.int64, copy=False)
    if len(edges) != len(texts) + 1:  # some hold the separator themselves
        sizes = [len(text.encode("utf-8", ERRORS)) + 1 for text in texts]
        edges = np.cumsum([0, *sizes], dtype=np.int64)
    return data, edges[:-1] + 1, edges[1:]
