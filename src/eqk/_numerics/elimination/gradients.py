"""Conjugate gradients under a diagonal preconditioner, and what their steps tell of the matrix.

The steps are those of Lanczos's method on the scaled matrix, whose diagonal is 1. So a function of
that matrix, applied to the right side, follows from the same function of a small tridiagonal one.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.csr import parts_of
from eqk._numerics.threads import checkpoint, run_all
from eqk._numerics.twins.conjugate import PANEL

MOST_STEPS = 3000
ROUGH = 1e-4  # a tolerance
_DRIFT = 100  # times the tolerance, that the true residual may be, since the steps' own drifts
_MOST_ENERGY = 10  # times the first residual's square, that a tolerance is relative to
_SLAB_ENTRIES = 200_000  # the fewest that repay a task
_ENTRIES_A_NODE = 20  # of a slab, below which its own copy of the product costs more than it does
_MOST_SLABS = 16


class NotConvergedError(ValueError):
    """Conjugate gradients did not reach their tolerance."""

    def __init__(self) -> None:
        super().__init__(
            f"The iterative solve did not converge in {MOST_STEPS:,} steps, since the features are "
            "nearly dependent. Give them a prior, or a larger alpha."
        )


class Steps(NamedTuple):
    """Those of one right side."""

    lengths: Array
    squares: Array  # of the scaled residual, before each step

    def tridiagonal(self) -> tuple[Array, Array]:
        """Return Lanczos's matrix."""
        inverses, falls = 1 / self.lengths, self.squares[1:] / self.squares[:-1]
        return inverses + np.append(0, falls * inverses[:-1]), -np.sqrt(falls) * inverses[:-1]

    def least_eigenvalue(self) -> float:
        """Return that of the scaled matrix, as far as the right side has shown it."""
        (least,) = linalg.eigvalsh_tridiagonal(*self.tridiagonal(), select="i", select_range=(0, 0))
        return max(float(least), 0.0)

    def applied(self, function: np.ufunc | partial) -> Array:
        """Return the multiples of the residuals that add up to f(the matrix)·(the right side)."""
        if not len(self.lengths):
            return self.lengths
        values, vectors = linalg.eigh_tridiagonal(*self.tridiagonal())
        return vectors @ (function(values) * vectors[0]) * np.sqrt(self.squares[0] / self.squares)


class Operator:
    """diag(diagonal) + upper + upperᵀ + sign·rowsᵀ·rows, less the coordinates where that is ∞."""

    def __init__(
        self,
        diagonal: Array,
        whole: Array,
        upper: sparse.csr_array,
        rows: sparse.csr_array,
        sign: float,
    ) -> None:
        """`whole` is the diagonal of the sum."""
        self.weights = 1 / np.where(whole > 0, whole, np.inf)
        self._diagonal, self._sign = np.where(self.weights > 0, diagonal, 0), sign
        self.n_entries = upper.nnz + rows.nnz + len(diagonal)
        # Slabs depend on the data alone, and are even in number, to suit two threads.
        count = self.n_entries // max(_SLAB_ENTRIES, _ENTRIES_A_NODE * len(diagonal))
        count = min(_MOST_SLABS, count - count % 2) or 1 + (self.n_entries > 2 * _SLAB_ENTRIES)
        self._slabs = list(zip(_slabs(upper, count), _slabs(rows, count), strict=True))

    def _cells(self) -> Array:
        """Return room for each slab's products, whose rows are cache lines."""
        size = len(self._slabs) * len(self.weights) * 2 * PANEL
        room = np.empty(size + 2 * PANEL)
        start = -room.ctypes.data // room.itemsize % (2 * PANEL)
        return room[start : start + size].reshape(len(self._slabs), -1, 2 * PANEL)

    def _products(self, x: Array, out: Array) -> None:
        def task(slab: int) -> None:
            (first, upper), (_, rows) = self._slabs[slab]
            kernels().panel_product(*upper, first, *rows, self._sign, x, out[slab])

        checkpoint()
        run_all([partial(task, slab) for slab in range(len(out))], light=len(out) == 1)

    def times(self, x: Array) -> Array:
        """Return the product with a panel."""
        self._products(x, products := self._cells())
        return self._diagonal[:, None] * x + products.sum(axis=0)[:, PANEL:]

    def _stepping(self, right: Array, x: Array, squares: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the residual and the last step's lengths, before each step. Both are reused."""
        residual, direction = right.copy(), self.weights[:, None] * right
        products, lengths = self._cells(), np.zeros(PANEL)
        squares[:] = np.einsum("ij,ij->j", residual, direction)
        state = self._diagonal, self.weights, x, residual, direction, squares, lengths
        while True:
            yield residual, lengths
            self._products(direction, products)
            kernels().conjugate_step(products.reshape(-1, 2 * PANEL), *state)

    def _solve_panel(self, right: Array, tolerance: Array) -> tuple[Array, list[Steps]]:
        """The error's energy is at most the residual's square over the least eigenvalue.

        A rough solve does not wait for that eigenvalue to show. But it must shrink the residual, or
        one weak direction, whose energy dwarfs the others', would end it.
        """
        x, squares, least = np.zeros(right.shape), np.zeros(PANEL), np.ones(PANEL)
        lengths, before = np.zeros((2, MOST_STEPS + 1, PANEL))
        energies = np.zeros(PANEL)  # of x

        def steps(j: int) -> Steps:
            count = np.count_nonzero(lengths[:, j])
            return Steps(lengths[:count, j], before[:count, j])

        for count, (_, last) in enumerate(self._stepping(right, x, squares)):
            if count > MOST_STEPS or not (np.isfinite(last) & (last >= 0)).all():
                raise NotConvergedError
            lengths[count - 1] = last
            energies += last * before[count - 1]
            sizes = np.minimum(least * energies, _MOST_ENERGY * before[0])
            may_end = (squares > 0) & (squares <= tolerance**2 * sizes)
            for j in np.flatnonzero(may_end & (tolerance < ROUGH)).tolist():
                least[j] = steps(j).least_eigenvalue()
            squares[may_end & (squares <= tolerance**2 * least * energies)] = 0
            if not squares.any():
                break
            before[count] = squares
        residual = right - self.times(x)
        if not (self.weights @ np.square(residual) <= (_DRIFT * tolerance) ** 2 * energies).all():
            raise NotConvergedError
        return x, [steps(j) for j in range(PANEL)]

    def solve(self, right: Array, tolerance: Array | float) -> tuple[Array, list[Steps]]:
        """Return the solutions, each with its relative error in the matrix's own norm."""
        out, every = np.zeros(right.shape), []
        tolerances = np.append(np.broadcast_to(tolerance, right.shape[1]), np.ones(PANEL))
        for own, panel in _panels(right):
            x, steps = self._solve_panel(panel, tolerances[own.start : own.start + PANEL])
            out[:, own] = x[:, : own.stop - own.start]
            every += steps[: own.stop - own.start]
        return out, every

    def inverse_root(self, right: Array, tolerance: float) -> Array:
        """Return the scaled matrix to the power −½, times the scaled right sides.

        The residuals are not kept, so the steps are taken twice.
        """
        out = np.zeros(right.shape)
        for own, panel in _panels(right):
            total, steps = np.zeros(panel.shape), self.solve(panel, tolerance)[1]
            multiples = [one.applied(partial(pow, exp=-0.5)) for one in steps]
            stepping = self._stepping(panel, np.zeros(panel.shape), squares := np.zeros(PANEL))
            rows = itertools.zip_longest(*multiples, fillvalue=0.0)
            for count, (row, (residual, _)) in enumerate(zip(rows, stepping, strict=False)):
                total += residual * row
                squares[[len(one) <= count + 1 for one in multiples]] = 0
            out[:, own] = total[:, : own.stop - own.start]
        return out * np.sqrt(self.weights)[:, None]


def _panels(right: Array) -> Iterator[tuple[slice, Array]]:
    for first in range(0, right.shape[1], PANEL):
        own, panel = slice(first, min(first + PANEL, right.shape[1])), np.zeros((len(right), PANEL))
        panel[:, : own.stop - first] = right[:, own]
        yield own, panel


def _slabs(matrix: sparse.csr_array, count: int) -> Iterator[tuple[int, tuple[Array, ...]]]:
    """Yield runs of rows with about as many entries each, and the number of each run's first."""
    starts, columns, values = parts_of(matrix)
    cuts = np.searchsorted(starts, np.linspace(0, matrix.nnz, count + 1)).tolist()
    for first, last in itertools.pairwise(cuts):
        yield first, (starts[first : last + 1], columns, values)
