"""Σ ω·z·zᵀ, with what is needed to merge it and to know how far it can be trusted."""

import enum
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Outcome
from eqk._numerics.linalg import (
    SingularError,
    cholesky,
    invert_triangular,
    product,
    solve_triangular,
)
from eqk._numerics.moments.forgetting import drifted, faded, flush
from eqk._numerics.moments.submatrix import copy_entries
from eqk._numerics.moments.summed import EPSILON, Summed
from eqk._numerics.twins.double_double import multiply

# How far rounding errors may be magnified before the stable route is taken. These keep about ten
# digits of the coefficients and variances, and nine of the residual sum of squares.
DESIGN_LOSS = 1e6
TARGET_LOSS = 1e7

_NORM_ERROR = 1e-11  # of a sum of squares that comes from the matrix
# Within these, what underflowed in the matrix is nothing beside a query's sum of squares.
_LEAST_SQUARES, _MOST_SQUARES, _LARGEST_QUERY = 1e-100, 1e200, 1e50

_SMALL = 5e6  # rows × columns², under which double-double costs next to nothing


class Route(enum.Enum):
    """How rows are summed. A small chunk is summed precisely on any route."""

    FAST = enum.auto()
    STABLE = enum.auto()
    # For rows that cannot be read again: each chunk fast if that keeps its digits. Errors are then
    # small beside every direction of each chunk's matrix, and so beside every direction of the sum.
    WATCHED = enum.auto()


def _count_targets(block: Block) -> int:
    return 1 if block.y is None or block.y.ndim == 1 else block.y.shape[1]


class Triangle(NamedTuple):
    """What a QR decomposition of the rows would give, with as many rows as the inputs' rank."""

    inputs: Array  # r × depth: inputsᵀ·inputs = gram.inputs
    projections: Array  # r × T: inputsᵀ·projections = gram.crossᵀ
    rests: Array  # (T,): the sums of squares that the inputs leave; 0 if under the floor


@dataclass(eq=False)
class Gram(Summed):
    """The whole matrix, as the double-double `hi + lo`.

    They open with the square for the inputs and the first target. Each later row has a target's
    products with the inputs and, last, its own square: targets never multiply one another.
    """

    shift: Array
    hi: Array
    lo: Array | None
    rounded: Array
    extent: Array
    count: int = 0
    log_weight: float = 0.0
    discounted_count: float | None = None

    @classmethod
    def empty(cls, depth: int, n_targets: int = 1) -> "Gram":
        """Return the Gram matrix of no rows."""
        order = depth + n_targets
        hi = np.zeros((order, depth + 1))
        return cls(np.zeros(order), hi, None, np.zeros(order), np.zeros(order))

    @classmethod
    def of(cls, block: Block, *, precise: bool) -> tuple["Gram", Outcome]:
        """Return a block's Gram matrix and the kernel's outcome. The block's shift is not used."""
        gram = cls.empty(len(block.shift) - 1, _count_targets(block))
        gram.lo = np.zeros(gram.hi.shape) if precise else None
        outcome, gram.count, gram.log_weight = kernels().moments(
            block, gram.shift, gram.hi, gram.lo, gram.extent
        )
        if not precise:
            gram.rounded = gram.diagonal.copy()
        return gram, outcome

    @classmethod
    def along(
        cls, route: Route, block: Block, *, alone: bool, repeats: Sequence[slice] = ()
    ) -> tuple["Gram", Outcome]:
        """Sum a block as a route asks. It is `alone` if it is all of a batch."""
        width = len(block.shift)
        is_small = alone and block.n * width * (width + 2 * (_count_targets(block) - 1)) <= _SMALL
        gram, outcome = cls.of(block, precise=route is Route.STABLE or is_small)
        if route is Route.WATCHED and not outcome.status and not gram.resolves(repeats):
            return cls.of(block, precise=True)
        return gram, outcome

    @staticmethod
    def cost(depth: int, nonzeros: int, n_targets: int = 1) -> dict[str, int]:
        """Return the arguments of `Work` for folding rows with this many inputs and targets."""
        entries = (depth + n_targets) * (depth + 1)
        flops = nonzeros * (nonzeros + 2 * (n_targets - 1))
        return {"flops": flops, "per_task": 150 * entries, "memory": 32 * entries}

    @property
    def depth(self) -> int:
        return self.hi.shape[1] - 1

    @property
    def n_targets(self) -> int:
        return len(self.hi) - self.depth

    @property
    def inputs(self) -> Array:
        """The inputs' products with each other: a view, depth × depth."""
        depth = self.depth
        return self.hi[:depth, :depth]

    @property
    def cross(self) -> Array:
        """The targets' products with the inputs: a view, T × depth."""
        depth = self.depth
        return self.hi[depth:, :depth]

    @property
    def diagonal(self) -> Array:
        """Σ ω·z²."""
        rows, columns = self.hi.shape
        if rows == columns:
            return self.hi.diagonal()
        return np.concatenate([self.hi.diagonal(), self.hi[columns:, self.depth]])

    @property
    def sums(self) -> Array:
        """Σ ω·z."""
        return self.hi[:, 0]

    @property
    def weight(self) -> float:
        """Σ ω."""
        return float(self.hi[0, 0])

    def copy(self) -> "Gram":
        lo = None if self.lo is None else self.lo.copy()
        arrays = self.shift.copy(), self.hi.copy(), lo, self.rounded.copy(), self.extent.copy()
        return Gram(*arrays, self.count, self.log_weight, self.discounted_count)

    def among(self, span: slice) -> Array:
        return self.hi[span, span]

    @property
    def low_part(self) -> Array:
        """`lo`, made if it was absent."""
        if self.lo is None:
            self.lo = np.zeros(self.hi.shape)
        return self.lo

    def absorb(self, other: "Gram") -> "Gram":
        """Return the sum, which takes the place of both. It keeps the heavier one's shift.

        A discounted sum takes the lighter one's for a column that has drifted towards that.
        """
        if other.weight > 2 * self.weight:
            return other.absorb(self)
        if other.count:
            kernels().merge(self.hi, self.low_part, self.shift, other.hi, other.lo, other.shift)
            if other.rounded[0]:
                with np.errstate(all="ignore"):
                    self.rounded += (
                        other.rounded + (other.shift - self.shift) ** 2 * other.rounded[0]
                    )
            self.extent = np.maximum(self.extent, other.extent)
            if self.is_discounted or other.is_discounted:
                self.discounted_count = self.effective + other.effective
                self._follow(other.shift)
            self.count += other.count
            self.log_weight += other.log_weight
        return self

    def add(self, other: "Gram", factor: float) -> None:
        """Add a multiple of another's entries, in place. All else stays as it is."""
        kernels().merge(self.hi, self.low_part, self.shift, other.hi, other.lo, other.shift, factor)

    def _follow(self, shift: Array) -> None:
        # Another Gram matrix's shift, unlike the mean, is 0 for a sparse column and exact for one
        # that has become constant.
        moves = drifted(self.sums, self.diagonal, self.weight, shift - self.shift)
        if moves.any():
            shift = np.where(moves, shift, self.shift)
            self.hi, self.lo = self._multiple(1.0, shift)
            carried = np.abs(shift - self.shift) * np.sqrt(self.rounded[0])
            self.rounded, self.shift = np.square(np.sqrt(self.rounded) + carried), shift

    def _multiple(self, c: float, shift: Array) -> tuple[Array, Array]:
        """Return `hi` and `lo` of c times the matrix, at any shift."""
        hi, lo = np.zeros(self.hi.shape), np.zeros(self.hi.shape)
        kernels().merge(hi, lo, shift, self.hi, self.lo, self.shift, c)
        return hi, lo

    @np.errstate(over="ignore", under="ignore")
    def scaled(self, c: float) -> "Gram":
        """Return the Gram matrix of these rows with their likelihood raised to the power c."""
        if not 0 < c < math.inf:
            raise ValueError(f"Moments can be multiplied only by a finite number above 0, not {c}.")
        if c == 1:
            return self.copy()
        hi, lo = self._multiple(c, self.shift)
        new = replace(
            self,
            shift=self.shift.copy(),
            hi=hi,
            lo=lo,
            rounded=c * self.rounded,
            extent=self.extent.copy(),
            log_weight=c * self.log_weight,
            discounted_count=c * self.effective,
        )
        gone = faded(new.diagonal, new.weight, new.extent)
        if gone.any():
            new.rounded[gone] = new.extent[gone] = 0
            # The last column also holds the squares of later targets, which must stay.
            square = np.s_[: new.depth + 1]
            for part in (hi, lo):
                part[gone] = part[:, : new.depth][:, gone[: new.depth]] = 0
                part[square, gone[square]] = 0
        for part in (hi, lo, new.rounded):
            flush(part)
        return new

    def moved(self, source: Array, places: Array, depth: int) -> "Gram":
        """Return a copy with inputs `source` at `places`, and zeros in any others."""
        return self._selection(source, places, depth, np.arange(self.n_targets))

    def target(self, j: int) -> "Gram":
        """Return a copy that has only one of the targets."""
        every = np.arange(self.depth)
        return self._selection(every, every, self.depth, np.arange(self.n_targets)[[j]])

    def _selection(self, source: Array, places: Array, depth: int, targets: Array) -> "Gram":
        new = Gram.empty(depth, len(targets))
        new.count, new.log_weight = self.count, self.log_weight
        new.discounted_count = self.discounted_count
        rows = np.append(source, self.depth + targets)
        new_rows = np.append(places, depth + np.arange(len(targets)))
        for name in ("shift", "rounded", "extent"):
            getattr(new, name)[new_rows] = getattr(self, name)[rows]
        columns = np.append(source, self.depth), np.append(places, depth)
        parts = [(self.hi, new.hi)]
        if self.lo is not None:
            parts.append((self.lo, new.low_part))
        for old, part in parts:
            copy_entries(old, part, (rows, new_rows), columns)
            part[:depth, depth] = part[depth, :depth]  # the first target may be another
        return new

    def resolves(self, repeats: Sequence[slice]) -> bool:
        """Return whether least squares would keep its digits, less one column of each repeat."""
        if self.is_precise:
            return True
        layout, diagonal = self.layout, self.diagonal
        used = diagonal[layout.inputs] > 0
        for span in repeats:
            used[span.start + np.argmax(diagonal[span])] = False
        try:
            factor = cholesky(self.inputs[np.ix_(used, used)], overwrite=True)
            inverse = invert_triangular(factor)
            projections = solve_triangular(factor, self.cross[:, used].T, transpose=True)
            coefficients = solve_triangular(factor, projections)
        except SingularError:
            return False
        rounded, squares = self.rounded[layout.inputs][used], diagonal[layout.targets]
        with np.errstate(all="ignore"):
            design_loss = np.einsum("i,ij,ij->", rounded, inverse, inverse)
            rests = squares - np.einsum("ij,ij->j", projections, projections)
            cancelled = np.einsum("i,ij,ij->j", rounded, coefficients, coefficients)
            kept = cancelled + self.rounded[layout.targets] < TARGET_LOSS * rests
        return bool(design_loss < DESIGN_LOSS and kept[squares > 0].all())

    def triangle(self) -> Triangle:
        """Factor the matrix in double-double, which is as accurate as a QR of the rows."""
        layout, floor = self.layout, np.maximum(self.floor(), sys.float_info.min)
        rows, rests = np.zeros((layout.depth, layout.order)), np.zeros(layout.n_targets)
        rank = kernels().precise_root(self.hi, self.low_part, floor[layout.inputs], rows, rests)
        rests[rests <= floor[layout.targets]] = 0
        return Triangle(rows[:rank, layout.inputs], rows[:rank, layout.targets], rests)

    def residual_squares(self, w: Array) -> Array:
        """Return each target's Σ ω·(t − inputs·w)², for w of shape (depth, T)."""
        # It is Σωt² − w·cross − w·gradient, of which the first two cancel when the fit is close.
        depth = self.depth
        factors = np.hstack([-w.T, np.ones((self.n_targets, 1))])
        products = multiply((factors, 0.0), (self.hi[depth:], self.low_part[depth:]))
        left = np.array([math.fsum(row) for row in np.hstack(products)])
        return np.maximum(left - np.einsum("ij,ij->j", w, self.gradient(w)), 0)

    def gradient(self, w: Array) -> Array:
        """Return crossᵀ − inputs·w for w of shape (depth, T), rounded once."""
        out = np.empty((self.n_targets, self.depth))
        kernels().precise_product(self.hi, self.low_part, np.ascontiguousarray(w.T), out)
        return out.T

    @np.errstate(all="ignore")
    def norms(self, shift: Array, queries: Array) -> Array:
        moved, inputs = queries.copy(), self.layout.inputs
        parts = queries * (self.shift[inputs] - shift[inputs])
        moved[:, 0] += parts.sum(axis=1)
        squares = np.einsum("ij,ij->i", product(moved, self.inputs), moved)
        bound = np.square(np.einsum("ij,j->i", np.abs(moved), np.sqrt(self.diagonal[inputs])))
        # The parts that move the shift may cancel too.
        bound += 2 * np.abs(parts).sum(axis=1) * np.sqrt(self.weight * squares)
        in_range = (squares > _LEAST_SQUARES) & (squares < _MOST_SQUARES)
        in_range &= np.abs(queries).max(axis=1) < _LARGEST_QUERY
        norms = np.where(
            in_range & (EPSILON * bound < _NORM_ERROR * squares), np.sqrt(squares), np.nan
        )
        return np.where(queries.any(axis=1), norms, 0)
