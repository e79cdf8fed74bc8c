"""What every diagnostic needs of a training row: its leverage and its residual."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._design.design import Design
from eqk._forms.covariance import Covariance
from eqk._forms.dual.covariance import DualCovariance
from eqk._forms.dual.residuals import HeldResiduals
from eqk._forms.solution import Solution
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._posterior.unseen import unseen_rows
from eqk._rows import Chunk
from eqk._support.errors import RankWarning, warn
from eqk._support.printing import counted

# How near to 1 a leverage must be to count as 1.
_ERRORS = 30  # times the solution's error, which is only an estimate
_LEAST_TOLERANCE = 1e-13  # for the rounding of the leverage's own sum
_MOST_TOLERANCE = 1e-4  # so that an inaccurate fit does not lose rows that are merely influential


@dataclass(frozen=True, eq=False)
class RowModel:
    """The part of a posterior that travels to the rows."""

    design: Design
    covariance: Covariance
    residual_form: Array  # v such that z·v is the residual, if there is one target
    tolerance: float  # within which a leverage cannot be told from 1
    ratios: Array
    mean: Array
    target_shift: Array
    held: HeldResiduals | None = None  # if the rows were wide

    @classmethod
    def of(cls, solution: Solution, *, few_rows: bool = False) -> "RowModel":
        """With `few_rows`, nothing is prepared that only the leverages of many would repay."""
        tolerance = min(_MOST_TOLERANCE, max(_LEAST_TOLERANCE, _ERRORS * solution.error))
        form = np.append(-solution.mean[:, 0], 1)
        covariance = solution.covariance
        if not few_rows:
            covariance = covariance.for_rows(solution.design)
        held = None
        if isinstance(covariance, DualCovariance) and covariance.chosen is None:
            held = HeldResiduals.of(covariance)
        return cls(
            solution.design,
            covariance,
            form,
            tolerance,
            solution.ratios,
            solution.mean,
            solution.target_shift,
            held,
        )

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

    def norms(self, chunk: Chunk, block: Block, squares: Array, residual: Array) -> Tally | None:
        """Write ‖ψ‖² and e = t − φᵀm."""
        form, block = self.residual_form, block._replace(scale=None)
        outcome = self.covariance.norms(block, form, squares, residual)
        return self.design.check(outcome, chunk, drop=block.drop)

    def measure(self, chunk: Chunk, block: Block, leverage: Array, residual: Array) -> Tally | None:
        """Write h = ω·‖ψ‖², as exactly 1 where it is that to rounding, and e."""
        tally = self.norms(chunk, block, leverage, residual)
        if block.weights is not None:
            leverage *= block.weights
        if self.held is not None and (targets := chunk.side("y")) is not None:
            found, places = self.held.find(block, targets.reshape(chunk.n, -1) - self.target_shift)
            leverage[found] = np.maximum(1 - self.held.remainders[places], 0)
            if self.n_targets == 1:
                residual[found] = self.held.residuals[places, 0]
        leverage[leverage > 1 - self.tolerance] = 1
        return tally

    def residuals(self, chunk: Chunk, block: Block, out: Array) -> None:
        """Write every target's residual."""
        outcome = kernels().project(block.plain(), self.mean, out, np.nan)
        self.design.check(outcome, chunk, drop=block.drop)
        targets = chunk.side("y")
        assert targets is not None
        targets = targets.reshape(chunk.n, -1) - self.target_shift
        np.subtract(targets, out, out)
        if self.held is not None:
            found, places = self.held.find(block, targets)
            out[found] = self.held.residuals[places]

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
        outcome = self.covariance.whiten_block(block._replace(scale=None), out, np.nan)
        return self.design.check(outcome, chunk, drop=block.drop)

    def forget_unseen(self, values: Array, block: Block) -> None:
        """Set NaN for the rows, all of weight 0, whose fixed effect the fit did not see."""
        if flat := np.flatnonzero(self.design.are_flat(self.ratios)).tolist():
            values[unseen_rows(block, flat)] = np.nan

    def depends_on(self, directions: Array) -> Array:
        """Return which coefficients move along each of some directions root·v, where ‖v‖ = 1."""
        return np.square(directions) > self.tolerance * self.covariance.diagonal()


def remainder(leverage: Any) -> Any:
    """Return 1 − h, or NaN for a row that alone determines a direction."""
    return np.where(leverage == 1, np.nan, 1 - leverage)


def warn_of_undetermined(count: int, unit: str, consequence: str) -> None:
    """Say that some rows or groups cannot be left out."""
    if count:
        warn(
            f"For {counted(count, unit)}, leaving it out leaves a flat direction "
            f"undetermined (leverage 1). {consequence}",
            RankWarning,
        )
