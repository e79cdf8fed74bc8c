"""Exact order statistics of a tail, in memory that goes with the tail's length."""

from typing import Self

import numpy as np

from eqk._numerics.block import Array


class Least:
    """The `keep` least values along the last axis, among others that are not yet weeded out."""

    def __init__(self, values: Array, keep: int) -> None:
        self.n_rows = self._held = values.shape[-1]
        self._parts, self._keep = [values], keep
        self._weed()

    def _partitioned(self, rank: int) -> Array:
        values = np.concatenate(self._parts, axis=-1)
        self._parts = [values]
        values.partition(rank - 1)
        return values

    def _weed(self) -> None:
        if self._held > 2 * self._keep:  # no sooner, so that the cost stays linear in the rows
            self._parts = [self._partitioned(self._keep)[..., : self._keep].copy()]
            self._held = self._keep

    def absorb(self, other: Self) -> "Least":
        self.n_rows += other.n_rows
        self._held += other._held
        self._parts += other._parts
        self._weed()
        return self

    def at(self, rank: int) -> Array:
        """Return the values of a rank from 1 to `keep`."""
        return self._partitioned(rank)[..., rank - 1].copy()

    def ordered(self) -> Array:
        """Return the `keep` least, or all if they are fewer, in increasing order."""
        return np.sort(np.concatenate(self._parts, axis=-1))[..., : self._keep].copy()
