"""Results that rounding spoils where a weak prior alone holds a direction.

The training rows have no part in such a direction but their rounding, and its variance is huge.
Smoother weights multiply the two, though the coefficients and their variances keep their digits.
"""

from dataclasses import dataclass, replace

import numpy as np

from eqk._forms.covariance import Root
from eqk._forms.solution import Solution
from eqk._matrix.factor import Factor
from eqk._matrix.row_pass import Recipe
from eqk._numerics.block import Array, Block
from eqk._numerics.moments.summed import EPSILON
from eqk._posterior.model import Model
from eqk._rows import Chunk

_MOST_MAGNIFIED = 1e-5 / EPSILON  # times a rounding error, so that five digits are left
_SUSPECT = 0.03 * _MOST_MAGNIFIED  # an estimate of the magnification that is worth a closer look
_CAUSE = "a prior that is very weak beside the noise alone holds a direction"
SPOILT = (
    f"would keep under five digits after rounding: the features are nearly dependent, or {_CAUSE}"
)
_ADVICE = "Give a larger alpha or a smaller beta, or remove the dependent features."


@dataclass(frozen=True, eq=False)
class _Guard:
    """A recipe's own scale, which first refuses rows whose weights would lose their digits."""

    recipe: Recipe
    root: Root
    largest: float  # of β times a row's variance

    def __call__(self, chunk: Chunk, block: Block) -> Array | None:
        scale = None if self.recipe.scale is None else self.recipe.scale(chunk, block)
        squares, unused = np.empty((2, chunk.n))
        vector = np.zeros(len(block.shift))
        self.recipe.check(self.root.norms(block, vector, squares, unused), chunk)
        if (is_lost := squares * (1 if scale is None else scale) > self.largest).any():
            raise ValueError(
                "Rounding would leave under five digits in the smoother's weights for "
                f"{chunk.place(int(is_lost.argmax()))} of {chunk.name}, since {_CAUSE} in which it "
                f"leaves the training rows. {_ADVICE}"
            )
        return scale


def for_smoother(solution: Solution, queries: Factor) -> Factor:
    """Return the left factor of a smoother, which refuses rows that rounding would spoil."""
    if not solution.ratios.any() or solution.inflation < _SUSPECT:
        return queries
    assert queries.root is not None
    guard = _Guard(queries.recipe, queries.root, _MOST_MAGNIFIED / solution.spread.sums[0])
    return replace(queries, recipe=replace(queries.recipe, scale=guard, temporaries=8))


def are_spoilt(model: Model, columns: Array, variances: Array, robust: Array) -> Array:
    """Return, by estimate and target, whether rounding has spoilt a robust variance.

    `columns` are β·S·zᵀ for each estimate's inputs z, and `variances` are z·β·S·zᵀ.
    """
    solution, squares = model.solution, model.input_squares()
    summands = np.einsum("i,ij,ij->j", squares, columns, columns)  # of the smoother's weights
    noise = solution.misfit / solution.betas / model.sums.gram.count
    is_spoilt = summands[:, None] * noise > _MOST_MAGNIFIED**2 * np.abs(robust.diagonal().T)
    return is_spoilt & (summands > _SUSPECT * variances)[:, None]  # or residuals of 0 made it small
