"""What every diagnostic needs of a training row: its leverage and its residual."""

from dataclasses import dataclass

import numpy as np

from eqk._design.design import Design
from eqk._design.response import Response
from eqk._forms.covariance import Root
from eqk._forms.solution import Solution
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._rows import Chunk
from eqk._support.cached import cached_property

# How near to 1 a leverage must be to count as 1.
_ERRORS = 30  # times the solution's error, which is only an estimate
_LEAST_TOLERANCE = 1e-13  # for the rounding of the leverage's own sum
_MOST_TOLERANCE = 1e-4  # so that an inaccurate fit does not lose rows that are merely influential


@dataclass(frozen=True, eq=False)
class RowModel:
    """The part of a posterior that travels to the rows."""

    design: Design
    root: Root
    tolerance: float  # within which a leverage cannot be told from 1
    ratios: Array
    mean: Array
    target_shift: Array

    @classmethod
    def of(cls, solution: Solution, *, few_rows: bool = False) -> "RowModel":
        """With `few_rows`, nothing is prepared that only the leverages of many would repay."""
        tolerance = min(_MOST_TOLERANCE, max(_LEAST_TOLERANCE, _ERRORS * solution.error))
        root = solution.root if few_rows else solution.root.for_rows(solution.design)
        mean, shift = solution.mean, solution.target_shift
        return cls(solution.design, root, tolerance, solution.ratios, mean, shift)

    @cached_property
    def residual_form(self) -> Array:
        """v such that z·v is the residual, if there is one target."""
        return np.append(-self.mean[:, 0], 1)

    @property
    def n_targets(self) -> int:
        return len(self.target_shift)

    @property
    def group_tolerance(self) -> float:
        """That of a group's leverage, which is a longer sum than a row's."""
        return 10 * self.tolerance

    @property
    def flops(self) -> int:
        """For each row."""
        return self.design.nonzeros**2

    def _targets(self, chunk: Chunk, block: Block) -> Array | None:
        """Of several, a block holds only their witness."""
        return block.y if self.n_targets == 1 else Response.read(chunk).targets

    def norms(self, chunk: Chunk, block: Block, squares: Array, residual: Array) -> Tally | None:
        """Write ‖ψ‖² and e = t − φᵀm."""
        form, block = self.residual_form, block._replace(scale=None)
        outcome = self.root.norms(block, form, squares, residual)
        return self.design.check(outcome, chunk, drop=block.drop)

    def measure(self, chunk: Chunk, block: Block, leverage: Array, residual: Array) -> Tally | None:
        """Write h = ω·‖ψ‖², as exactly 1 where it is that to rounding, and e."""
        tally = self.norms(chunk, block, leverage, residual)
        if block.weights is not None:
            leverage *= block.weights
        if (targets := self._targets(chunk, block)) is not None:
            own = residual[:, None] if self.n_targets == 1 else None
            self.root.mend(block, targets, leverage, own)
        leverage[leverage > 1 - self.tolerance] = 1
        return tally

    def residuals(self, chunk: Chunk, block: Block, out: Array) -> None:
        """Write every target's residual."""
        outcome = kernels().project(block.plain(), self.mean, out, np.nan)
        self.design.check(outcome, chunk, drop=block.drop)
        self.subtract(chunk, block, out)

    def subtract(self, chunk: Chunk, block: Block, fits: Array) -> None:
        """Turn the rows' products with `mean` into their residuals."""
        targets = self._targets(chunk, block)
        assert targets is not None
        np.subtract(targets.reshape(chunk.n, -1) - self.target_shift, fits, fits)
        self.root.mend(block, targets, None, fits)

    def inputs(self, chunk: Chunk, block: Block, out: Array) -> Tally | None:
        """Write z, unweighted. A row that was dropped is NaN."""
        features = np.empty((chunk.n, self.design.width))
        outcome = kernels().features(block._replace(scale=None), features)
        tally = self.design.check(outcome, chunk, drop=block.drop)
        out[:, 0] = np.where(self.design.missing(chunk), np.nan, 1) if block.drop else 1
        out[:, 1:] = features
        return tally

    def whiten(self, chunk: Chunk, block: Block, out: Array) -> Tally | None:
        """Write ψ, unweighted. A row that was dropped is NaN."""
        outcome = self.root.whiten_block(block._replace(scale=None), out, np.nan)
        return self.design.check(outcome, chunk, drop=block.drop)

    def forget_unseen(self, values: Array, block: Block) -> None:
        """Set NaN for the rows, all of weight 0, whose fixed effect the fit did not see."""
        if flat := np.flatnonzero(self.design.are_flat(self.ratios)).tolist():
            values[block.has_unseen(flat)] = np.nan

    def depends_on(self, directions: Array) -> Array:
        """Return which coefficients move along each of some directions root·v, where ‖v‖ = 1."""
        return np.square(directions) > self.tolerance * self.root.diagonal()
