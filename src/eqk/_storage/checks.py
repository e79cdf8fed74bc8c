"""Checks of what a file holds, and the errors that a user sees when they fail."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eqk._numerics.block import Array

Json = Any  # what `json` writes; on the way back, whatever the file held


class UnknownError(Exception):
    """A sound file holds something that a later release added. Its text names that."""


@contextlib.contextmanager
def faults_of(name: str) -> Iterator[None]:
    """Damage shows as almost any error in zipfile, json, NumPy or a term's own checks."""
    try:
        yield
    except MemoryError:
        raise
    except UnknownError as error:
        raise ValueError(
            f"{name!r} holds {error}, which this release does not know. Upgrade eqk."
        ) from None
    except Exception as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{name!r} is damaged, or is not a saved eqk model: {reason}.") from error


def finite(name: str, value: Json) -> float:
    """Check a number of the header."""
    if not math.isfinite(value):
        raise ValueError(f"{name} is not finite")
    return float(value)


class Arrays:
    """A file's arrays. Each must have the shape asked for, where None is any length."""

    def __init__(self, fetch: Callable[[str], Array], prefix: str = "") -> None:
        self._fetch, self._prefix = fetch, prefix

    def under(self, prefix: str) -> "Arrays":
        """Return those whose names start with a prefix, by the rest of their names."""
        return Arrays(self._fetch, self._prefix + prefix)

    def floats(self, name: str, *shape: int | None) -> Array:
        """Return finite float64 values."""
        array = self._checked(name, np.float64, shape)
        if not np.isfinite(array).all():
            raise ValueError(f"{self._prefix}{name} is not finite")
        return array

    def integers(self, name: str, *shape: int | None) -> Array:
        """Return int64 values."""
        return self._checked(name, np.int64, shape)

    def bytes(self, name: str) -> bytes:
        """Return a string of bytes."""
        return self._checked(name, np.uint8, (None,)).tobytes()

    def _checked(self, name: str, dtype: type, shape: tuple[int | None, ...]) -> Array:
        name = self._prefix + name
        array = self._fetch(name)
        fits = len(shape) == array.ndim and all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            raise ValueError(f"{name} is not an array of {dtype.__name__} with shape {shape}")
        return array
