"""What every diagnostic needs of a training row: its leverage and its residual."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block
from eqk._data import Chunk, Rows
from eqk._errors import RankWarning, warn
from eqk._matrix.factor import Factor
from eqk._posterior.posterior import Posterior
from eqk._posterior.queries import training_factor
from eqk.basis._design import Design


def factor_of(post: Posterior, rows: Rows) -> Factor:
    """Return the training rows, whitened and weighted."""
    return training_factor(post._solution, post.moments, rows, post.moments._drop)


@dataclass(frozen=True, eq=False)
class RowModel:
    """The part of a posterior that travels to the rows."""

    design: Design
    root: Array
    covariance: Array | None
    residual_form: Array
    tolerance: float  # within which a leverage cannot be told from 1

    @classmethod
    def of(cls, post: Posterior) -> "RowModel":
        solution = post._solution
        tolerance = min(1e-4, max(1e-13, 30 * solution.error))
        covariance = post._sparse_kernel_matrix
        return cls(solution.design, solution.root, covariance, solution.residual_form, tolerance)

    @property
    def flops(self) -> int:
        """For each row."""
        return self.design.nonzeros**2

    def measure(self, chunk: Chunk, block: Block, leverage: Array, residual: Array) -> None:
        """Write h = ω·‖ψ‖², as exactly 1 where it is that to rounding, and e = t − φᵀm."""
        status = kernels().norms(
            block._replace(scale=None), self.root, self.covariance, self.residual_form, leverage,
            residual,
        )
        self.design.check(status, chunk, drop=block.drop)
        if block.weights is not None:
            leverage *= block.weights
        leverage[leverage > 1 - self.tolerance] = 1

    def measured(self, chunk: Chunk, block: Block) -> tuple[Array, Array]:
        """Return the leverage and the residual, adding nothing to the block's audit."""
        leverage, residual = np.empty((2, chunk.n))
        self.measure(chunk, block._replace(audit=None), leverage, residual)
        return leverage, residual


def remainder(leverage: Any) -> Any:
    """Return 1 − h, or NaN for a row that alone determines a direction."""
    return np.where(leverage == 1, np.nan, 1 - leverage)


def warn_of_undetermined(count: int, unit: str, consequence: str) -> None:
    """Say that some rows or groups cannot be left out."""
    if count:
        warn(
            f"For {count:,} {unit}{'s' * (count != 1)}, leaving it out leaves a flat direction "
            f"undetermined (leverage 1). {consequence}",
            RankWarning,
        )
