"""How much of the targets' variation a fit explains."""

from typing import Any

import numpy as np

from eqk._numerics.block import Array
from eqk._numerics.moments.summed import Summed
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.estimates.estimands import free_inputs, of_coefficients
from eqk._posterior.estimates.joint import determined_combinations
from eqk._posterior.model import Model
from eqk._support.cached import cached_property

_DEPENDENT = 1e-9  # a singular value, among rows of length 1, that is only rounding
_MOST_ENTRIES = 1 << 26  # of the coefficients beside the absorbed ones, times all the inputs


def _total(gram: Summed) -> Array:
    """Return each target's squares about its mean; NaN for a constant one."""
    targets, means = gram.layout.targets, np.zeros((gram.depth, gram.n_targets))
    means[0] = gram.sums[targets] / (gram.weight or 1)
    total = gram.residual_squares(means)
    total[total <= gram.floor()[targets]] = np.nan
    return total


def r_squared(model: Model) -> Array:
    """Return each target's 1 − RSS/TSS over the training rows; NaN for a constant one."""
    return 1 - model.residual_squares() / _total(model.sums.gram)


def whitened(model: Model, rows: Array) -> Array:
    """Return the combinations of some inputs that the data determine, with a kernel of I."""
    solution = model.solution
    is_free = solution.undetermined(rows)
    if (mix := determined_combinations(model.sums, model.settings, rows, is_free)) is not None:
        rows = mix @ rows
    if not len(rows):
        return rows
    white = solution.root.whiten(rows)  # whose products would lose half the digits
    lengths = np.linalg.norm(white, axis=1)
    lengths[lengths == 0] = 1
    _, values, axes = np.linalg.svd(np.linalg.qr(white.T / lengths, mode="r"), full_matrices=False)
    real = values > _DEPENDENT
    return (axes[real] / lengths / values[real, None]) @ rows


def _within(model: Model) -> Array | float:
    """Return the squares that the absorbed categories alone would leave.

    They are the least penalised squares, and what it costs to hold the other coefficients at 0.
    """
    solution, gram = model.solution, model.sums.gram
    others = [part for part in solution.design.parts if not part.is_absorbed]
    chosen = [j for part in others for j in free_inputs(solution, part)]
    if len(others) == len(solution.design.parts) or len(chosen) * gram.depth > _MOST_ENTRIES:
        return np.nan
    squares = solution.misfit / solution.betas
    if chosen:
        axes = whitened(model, of_coefficients(solution, chosen).inputs)
        squares = squares + np.square(axes @ solution.mean).sum(axis=0)
    return np.where(squares > gram.floor()[gram.layout.targets], squares, np.nan)


class Goodness:
    """What a table says of a fit. Its R² are found when they are first asked for.

    The residual squares, their degrees of freedom and the targets' names are by default the fit's.
    """

    def __init__(
        self,
        model: Model,
        squares: Array | None = None,
        spare: float | None = None,
        labels: list[str] | None = None,
    ) -> None:
        self._model, self._squares = model, squares
        self._spare = model.spare if spare is None else spare
        self.labels, self.n_rows = labels or model.sums.targets.labels, model.sums.gram.count
        self.absorbed = [part.label for part in model.solution.design.parts if part.is_absorbed]

    def __getstate__(self) -> dict[str, Any]:
        """Leave the model behind, which may be large and may hold rows."""
        return {**vars(self), "shares": self.shares, "_model": None}

    @cached_property
    def shares(self) -> Array:
        """R², adjusted and within, by target; NaN under a family."""
        model, gram, squares = self._model, self._model.sums.gram, self._squares
        if model.mode is not None:
            return np.full((3, gram.n_targets), np.nan)
        with one_blas_thread:
            if squares is None:
                squares = model.residual_squares()
            left, within = squares / _total(gram), squares / _within(model)
        factor = (gram.effective - 1) / self._spare if self._spare > 0.5 else np.nan
        return 1 - np.array([left, factor * left, within])
