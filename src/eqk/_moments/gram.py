"""Σ ω·z·zᵀ, with what is needed to merge it and to know how far it can be trusted."""

import copy
import enum
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block, Outcome
from eqk._linalg import SingularError, cholesky, invert_triangular
from eqk.basis._prior import Spread

EPSILON = sys.float_info.epsilon

# How far rounding errors may be magnified before the stable route is taken. These keep about ten
# digits of the coefficients and variances, and nine of the residual sum of squares.
DESIGN_LOSS = 1e6
TARGET_LOSS = 1e7

_SMALL = 5e6  # rows × columns², under which double-double costs next to nothing
_LEAST_VARIANCE = 1e-13  # of the mean square; less is rounding error
_LARGEST = 1e290  # sum of squares


class Route(enum.Enum):
    """How rows are summed. A small chunk is summed precisely on any route."""

    FAST = enum.auto()
    STABLE = enum.auto()
    # For rows that cannot be read again: each chunk fast if that keeps its digits. Errors are then
    # small beside every direction of each chunk's matrix, and so beside every direction of the sum.
    WATCHED = enum.auto()


@dataclass(eq=False)
class Gram:
    """The weighted Gram matrix of z = [1, φ, t] − shift, as the double-double `hi + lo`."""

    shift: Array
    hi: Array
    lo: Array | None
    # The part of the diagonal that was summed in plain doubles: entry (i, j) may be wrong by
    # about eps·√(noise[i]·noise[j]).
    noise: Array
    extent: Array  # a magnitude that each column has reached, to tell underflow from zero
    count: int = 0  # of ω > 0
    log_weight: float = 0.0  # Σ log ω over those

    @classmethod
    def empty(cls, order: int) -> "Gram":
        """Return the Gram matrix of no rows."""
        return cls(
            np.zeros(order), np.zeros((order, order)), None, np.zeros(order), np.zeros(order)
        )

    @classmethod
    def of(cls, block: Block, *, precise: bool) -> tuple["Gram", Outcome]:
        """Return a block's Gram matrix and the kernel's outcome. The block's shift is not used."""
        gram = cls.empty(len(block.shift))
        gram.lo = np.zeros(gram.hi.shape) if precise else None
        outcome, gram.count, gram.log_weight = kernels().moments(
            block, gram.shift, gram.hi, gram.lo, gram.extent
        )
        if not precise:
            gram.noise = gram.diagonal.copy()
        return gram, outcome

    @classmethod
    def along(
        cls, route: Route, block: Block, *, alone: bool, repeats: Sequence[slice] = ()
    ) -> tuple["Gram", Outcome]:
        """Sum a block as a route asks. It is `alone` if it is all of a batch."""
        is_small = alone and block.n * len(block.shift) ** 2 <= _SMALL
        gram, outcome = cls.of(block, precise=route is Route.STABLE or is_small)
        if route is Route.WATCHED and not outcome.status and not gram.resolves(repeats):
            return cls.of(block, precise=True)
        return gram, outcome

    @staticmethod
    def cost(order: int, nonzeros: int) -> dict[str, int]:
        """Return the arguments of `Work` for folding rows with this many columns."""
        return {"flops": nonzeros**2, "per_task": 150 * order**2, "memory": 32 * order**2}

    @property
    def diagonal(self) -> Array:
        return self.hi.diagonal()

    @property
    def weight(self) -> float:
        """Σ ω."""
        return float(self.hi[0, 0])

    @property
    def low_part(self) -> Array:
        """`lo`, made if it was absent."""
        if self.lo is None:
            self.lo = np.zeros_like(self.hi)
        return self.lo

    def raw_squares(self) -> Array:
        """Return each column's Σ ω·x², without the shift."""
        squares = self.diagonal + self.shift * (2 * self.hi[0] + self.shift * self.weight)
        return np.maximum(squares, 0)

    def spread(self) -> Spread:
        """Return each column's weighted sum, variance and mean square."""
        weight = self.weight or 1
        squares = self.diagonal / weight
        variances = squares - (self.hi[0] / weight) ** 2
        variances[variances <= _LEAST_VARIANCE * squares] = 0
        return Spread(self.hi[0], variances, self.raw_squares() / weight)

    @np.errstate(all="ignore")
    def overflowed(self) -> Array:
        """Return the columns whose squares are too large."""
        return (~(self.diagonal + self.shift**2 * self.weight < _LARGEST)).nonzero()[0]

    def underflowed(self) -> list[int]:
        """Return the columns that are not zero, but whose squares are too small."""
        small = (self.diagonal < 1e-260).nonzero()[0].tolist()
        return [j for j in small if 0 < self.extent[j] < 1e-120]

    @property
    def is_precise(self) -> bool:
        """Whether all of it was summed in double-double."""
        return not np.count_nonzero(self.noise)

    def absorb(self, other: "Gram") -> "Gram":
        """Return the sum, which takes the place of both. It keeps the heavier one's shift."""
        if other.weight > 2 * self.weight:
            return other.absorb(self)
        if other.count:
            kernels().merge(self.hi, self.low_part, self.shift, other.hi, other.lo, other.shift)
            if other.noise[0]:
                with np.errstate(all="ignore"):
                    self.noise += other.noise + (other.shift - self.shift) ** 2 * other.noise[0]
            self.extent = np.maximum(self.extent, other.extent)
            self.count += other.count
            self.log_weight += other.log_weight
        return self

    def copy(self) -> "Gram":
        return copy.deepcopy(self)

    def moved(self, source: Array, target: Array, depth: int) -> "Gram":
        """Return a copy with inputs `source` at places `target`, and zeros in any others."""
        moved = Gram.empty(depth + 1)
        source, target = np.append(source, -1), np.append(target, -1)
        moved.count, moved.log_weight = self.count, self.log_weight
        for name in ("shift", "noise", "extent"):
            getattr(moved, name)[target] = getattr(self, name)[source]
        moved.hi[np.ix_(target, target)] = self.hi[np.ix_(source, source)]
        if self.lo is not None:
            moved.low_part[np.ix_(target, target)] = self.lo[np.ix_(source, source)]
        return moved

    def resolves(self, repeats: Sequence[slice]) -> bool:
        """Return whether least squares would keep its digits, less one column of each repeat."""
        if self.is_precise:
            return True
        used = self.diagonal > 0
        for span in repeats:
            used[span.start + np.argmax(self.diagonal[span])] = False
        try:
            inverse = invert_triangular(cholesky(self.hi[np.ix_(used, used)], overwrite=True))
        except SingularError:
            return False
        with np.errstate(all="ignore"):
            losses = self.noise[used] @ np.square(inverse)
        target = losses[-1] if used[-1] else 0
        return bool(losses.sum() - target < DESIGN_LOSS and target < TARGET_LOSS)

    def floor(self) -> Array:
        """Return, for each column, the sum of squares that this matrix cannot tell from zero."""
        return (200 + 4 * len(self.hi)) * EPSILON**2 * self.diagonal + 8 * EPSILON * self.noise

    def root(self) -> Array:
        """Return B, with as many rows as the rank, where BᵀB is the matrix.

        It is found in double-double, so it is as accurate as a QR decomposition of the rows.
        """
        root = np.zeros(self.hi.shape)
        floor = np.maximum(self.floor(), sys.float_info.min)
        return root[: kernels().precise_root(self.hi, self.low_part, floor, root)]

    def times(self, vector: Array) -> Array:
        """Return the product with a vector, rounded once."""
        out = np.empty(len(vector))
        kernels().precise_product(self.hi, self.low_part, vector, out)
        return out
