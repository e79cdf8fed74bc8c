"""The arrays of a saved model, as a form reads its own."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from eqk._numerics.block import Array
from eqk._numerics.csr import is_pattern
from eqk._support.errors import flag, positive, whole

Json = Any  # what `json` writes; on the way back, whatever the file held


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


def saved_pattern(saved: Arrays, n_rows: int, width: int) -> tuple[Array, Array]:
    """Return the starts and the columns of saved CSR rows."""
    starts, columns = saved.integers("starts", n_rows + 1), saved.integers("columns", None)
    if not is_pattern(columns, starts, n_rows, width) or starts[-1] < len(columns):
        raise ValueError("its sparse rows are out of range")
    return starts, columns.astype(np.int32)


def read_counts(entry: Json) -> dict[str, Any]:
    """Return what every `Summed` records of its rows, by the names of its fields."""
    effective = positive("effective", entry["effective"], or_zero=True)
    return {
        "count": whole("count", entry["count"], least=0),
        "log_weight": finite("log_weight", entry["log_weight"]),
        "discounted_count": effective if flag("is_discounted", entry["is_discounted"]) else None,
    }
