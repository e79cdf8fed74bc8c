"""Products with the held rows."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eqk._forms.dual.held import HeldRows
from eqk._numerics.block import Array
from eqk._numerics.linalg import outer_gram
from eqk._numerics.threads import checkpoint, run_all

_SLAB = 1 << 21  # entries that are copied at a time
_MOST_BY_COLUMNS = 2048  # rows; more have stripes to share out, and too large a kernel to copy
_LEAST_RUN = 2048  # columns that repay a task
_RUNS_AT_ONCE = 4  # each holds an N×N matrix


def slabs(count: int, length: int) -> list[slice]:
    """Cut `count` vectors of this length into runs that are small enough to copy."""
    step = max(16, _SLAB // max(1, length))
    return [slice(start, start + step) for start in range(0, count, step)]


def _span_of(w: sparse.csc_array) -> slice | None:
    """Return the run of features that w picks out, if it scales them all alike."""
    inputs = w.indices
    is_run = (np.diff(w.indptr) == 1).all() and (np.diff(inputs) == 1).all() and inputs[0] > 0
    return slice(inputs[0] - 1, inputs[-1]) if is_run and (w.data == w.data[0]).all() else None


def _add_products(kernel: Array, features: Array) -> None:
    """Add the rows' products. Tasks take runs of columns, in place, and add up in a fixed order."""
    n, width = features.shape
    if n > _MOST_BY_COLUMNS:
        for slab in slabs(width, n):
            checkpoint()
            kernel += outer_gram(features[:, slab])
        return
    count = max(1, width // max(_LEAST_RUN, 4 * n))
    runs = np.array_split(features, count + count % 2 if width > _LEAST_RUN else 1, axis=1)
    for first in range(0, len(runs), _RUNS_AT_ONCE):
        checkpoint()
        calls = [partial(np.matmul, run, run.T) for run in runs[first : first + _RUNS_AT_ONCE]]
        for products in run_all(calls, light=len(calls) == 1):
            kernel += products


class WeightedRows(NamedTuple):
    """Ω^½·Z, where Z has the inputs of the solution: the held ones, plus an offset."""

    held: HeldRows
    intercept: bool

    @property
    def roots(self) -> Array:
        """Ω^½, as a column."""
        return np.sqrt(self.held.weights)[:, None]

    @property
    def offset(self) -> Array:
        """A solution without an intercept has no shift."""
        shift = self.held.shift[: self.held.depth]
        return np.zeros_like(shift) if self.intercept else shift

    def targets(self) -> Array:
        """Return Ω^½·t, for the targets of the solution."""
        held = self.held
        if self.intercept:
            return self.roots * held.targets
        return self.roots * (held.targets + held.shift[held.depth :])

    def times(self, w: Array) -> Array:
        """Return Ω^½·Z·w."""
        return self.roots * (self.held.times(w) + self.offset @ w)

    def transposed_times(self, v: Array) -> Array:
        """Return vᵀ·Ω^½·Z."""
        products = self.held.transposed_times(self.roots * v)
        if not self.intercept:
            products += products[:, :1] * self.offset
        return products

    def columns(self, w: sparse.csc_array) -> Array:
        """Return `times(w)` for a sparse w, reading only the inputs that it uses."""
        return self.roots * self._unweighted(w)

    def _unweighted(self, w: sparse.csc_array) -> Array:
        features, inputs = self.held.features, w.indices
        only_scales = w.nnz and (np.diff(w.indptr) == 1).all() and inputs.all()
        if not isinstance(features, np.ndarray):
            columns = (features @ w[1:]).toarray() + w[[0]].toarray()
        elif only_scales and (np.diff(inputs) == 1).all():
            columns = features[:, inputs[0] - 1 : inputs[-1]] * w.data
        elif only_scales:
            columns = features.take(inputs - 1, axis=1) * w.data
        else:
            used = np.unique(inputs[inputs > 0])
            columns = features.take(used - 1, axis=1) @ w[used] + w[[0]].toarray()
        if not self.intercept:
            columns += self.offset @ w
        return columns

    def kernel(self, w: sparse.csc_array) -> Array:
        """Return the N×N products of the rows of `times(w)`."""
        features, n = self.held.features, len(self.held.weights)
        kernel = np.zeros((n, n))
        if isinstance(features, np.ndarray) and (span := _span_of(w)) is not None:
            own, offset = features[:, span], self.offset[1:][span]
            _add_products(kernel, own)
            if not self.intercept:
                pulls = own @ offset + offset @ offset / 2
                kernel += pulls + pulls[:, None]
            kernel *= w.data[0] ** 2
        elif isinstance(features, np.ndarray):
            for slab in slabs(w.shape[1], n):
                checkpoint()
                kernel += outer_gram(self._unweighted(w[:, slab]))
        else:  # which have no shift
            scaled = sparse.csr_array(features @ w[1:])
            transposed = sparse.csr_array(scaled.T)
            for slab in slabs(n, n):
                checkpoint()
                kernel[slab] = (scaled[slab] @ transposed).toarray()
        kernel *= self.roots
        kernel *= self.roots.T
        return kernel
