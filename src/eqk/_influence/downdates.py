"""A posterior from which rows are deleted, one at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eqk._forms.row_model import RowModel
from eqk._numerics.block import Array
from eqk._support.machine import require_memory

_SLAB_ENTRIES = 1 << 20


class Pull(NamedTuple):
    """β·S·z for one row z, where S is the covariance after the deletions so far."""

    used: Array  # the inputs that z and the deleted rows use
    row: Array  # on those: the row that gives the same product with the fit's own covariance
    whitened: Array  # that row's whitened features
    inputs: Array  # the product itself


class Downdated:
    """The covariance β·S + (β·S·Lᵀ)(β·S·Lᵀ)ᵀ, and the vectors that give residuals and weights.

    L gains a row with each deletion, and has only the columns that the deleted rows use. Every
    product goes through the root, so the condition number is never squared.
    """

    def __init__(self, model: RowModel, gains: Array) -> None:
        self.model = model
        self.residual_form = model.residual_form.copy()
        self.weight_form = gains.copy()  # z·this = k(q, x)
        self._used = np.empty(0, dtype=np.intp)
        self._places = np.full(model.root.depth, -1)  # of each input among the used
        self._store, self.height = np.zeros((0, 0)), 0  # L, with room to grow

    @property
    def _factor(self) -> Array:
        return self._store[: self.height, : len(self._used)]

    def pull(self, columns: Array, values: Array) -> Pull:
        """Return the product for the row that has these entries."""
        covariance, factor, known = self.model.root, self._factor, len(self._used)
        places = self._places[columns]
        is_new = places < 0
        used = np.append(self._used, columns[is_new])
        places[is_new] = np.arange(known, len(used))
        row = np.zeros(len(used))
        row[places] = values
        original = covariance.colour(covariance.whiten(values[None], columns).T)[:, 0]
        row[:known] += (factor @ original[self._used]) @ factor
        whitened = covariance.whiten(row[None], used)[0]
        return Pull(used, row, whitened, covariance.colour(whitened[:, None])[:, 0])

    def delete(self, pull: Pull, weight: float, residual: float, remainder: float) -> None:
        """Delete a row, given its k(q, x) and its residual, both times √ω, and its 1 − h."""
        self.weight_form += pull.inputs * (weight / remainder)
        self.residual_form[:-1] += pull.inputs * (residual / remainder)
        width = len(pull.used)
        if self.height > 2 * width:  # only LᵀL matters
            triangle = np.asarray(np.linalg.qr(self._factor, mode="r"))
            self._store, self.height = triangle, len(triangle)
        if self.height == len(self._store) or width > self._store.shape[1]:
            self._grow(width)
        self._store[self.height, :width] = pull.row / np.sqrt(remainder)
        self._used, self.height = pull.used, self.height + 1
        self._places[pull.used] = np.arange(width)

    def _grow(self, width: int) -> None:
        shape = (self.height * 5 // 4 + 32, min(width * 5 // 4, self.model.root.depth))
        what = f"Deleting rows that use {width:,} features"
        require_memory(8 * shape[0] * shape[1], what, "Pass a smaller most.")
        store = np.zeros(shape)
        store[: self.height, : len(self._used)] = self._factor
        self._store = store

    def added_root(self) -> Iterator[Array]:
        """Yield the columns of β·S·Lᵀ, a few at a time."""
        covariance = self.model.root
        step = max(1, _SLAB_ENTRIES // covariance.depth)
        for start in range(0, self.height, step):
            whitened = covariance.whiten(self._factor[start : start + step], self._used)
            yield np.ascontiguousarray(covariance.colour(whitened.T))
