"""The scores of rows that the fit did not see, and the check that it did not."""

from dataclasses import replace

import numpy as np
from scipy import special

from eqk._design.response import Response
from eqk._matrix.row_pass import Recipe
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Tally
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.model import Model
from eqk._posterior.predictive import Forecaster
from eqk._posterior.questions import Points
from eqk._rows import Chunk
from eqk._sources import Rows

_FLIPS = 48
_LEAST_LEVERAGE = 0.01  # the mean below which a training row's score is as good as a new row's
_LEAST_CHANCE = 1e-7
_FEWEST_DIRECTIONS = 5
_MOST_SHORT = 0.7  # of the others' mean square, since their variance is only an estimate


class Forecasts:
    """Gives a chunk's predictive means and deviations, whether or not it has targets."""

    def __init__(self, model: Model, rows: Rows) -> None:
        question, targets = Points(rows), model.sums.targets
        reading = question.answered(model.solution, rows, model.sums.drop)
        self._forecaster = Forecaster(model, question, reading, np.inf)
        self._tail = (targets.count,) if targets.has_axis else ()

    def __call__(self, chunk: Chunk) -> tuple[Array, Array]:
        sides = {name: side for name, side in chunk.sides.items() if name != "y"}
        mean, std, latent = np.empty((3, chunk.n, *self._tail))
        self._forecaster(replace(chunk, sides=sides, _sides_read={}), mean, std, latent)
        return mean, std


class HeldOut:
    """Scores rows, and sums ω·e·z: as it is, and then with random signs on the rows.

    The fit has made its own rows' residuals nearly orthogonal to z. So if many of these rows are
    among them, the first sum is shorter than the others, whatever the scale of the noise.
    """

    def __init__(self, model: Model, rows: Rows, recipe: Recipe) -> None:
        self._forecasts, self._recipe = Forecasts(model, rows), recipe
        matters = model.solution.dof > _LEAST_LEVERAGE * model.sums.gram.count
        self.n_sums = 1 + _FLIPS * matters

    def __call__(self, chunk: Chunk) -> tuple[Array, Array, Array, Tally | None]:
        """Return which rows count, their scores, the sums, and the tally."""
        y, weights, recipe = Response.targets_of(chunk), Response.weights_of(chunk), self._recipe
        assert y is not None
        y = y.reshape(chunk.n, -1)
        # A row that does not count needs no forecast, and may have a level that the fit left out.
        is_needed = ~np.isnan(y).any(axis=1) & (True if weights is None else weights != 0)
        rows = slice(None) if is_needed.all() else np.flatnonzero(is_needed)
        forecasts = self._forecasts(chunk.part(rows, chunk.start))
        mean, std = np.full((2, *y.shape), np.nan)
        mean[rows], std[rows] = (own.reshape(-1, y.shape[1]) for own in forecasts)
        residuals = y - mean
        counts = (np.isfinite(residuals) & np.isfinite(std)).all(axis=1)
        signs = np.random.default_rng(chunk.start).choice([-1.0, 1.0], (chunk.n, self.n_sums))
        signs[:, 0] = 1
        signs *= np.where(counts, residuals[:, 0], 0)[:, None]
        sums = np.zeros((self.n_sums, len(recipe.shift)))
        tally = recipe.check(kernels().weighted_sums(recipe.block(chunk), signs, sums), chunk)
        return counts, (residuals[counts] / std[counts]).T, sums[:, :-1], tally


def were_fitted(model: Model, sums: Array) -> bool:
    """Return whether the first of those sums is too short for chance."""
    if len(sums) == 1:
        return False
    with one_blas_thread:
        own, *others = model.solution.root.row_variances(sums)
    mean, variance = np.mean(others), np.var(others, ddof=1)
    if not 0 < _FEWEST_DIRECTIONS * variance < 2 * mean**2:  # in few, it may be short by design
        return False
    # The gamma law of that mean and variance, whose lower tail is if anything too heavy.
    chance = special.gammainc(mean**2 / variance, own * mean / variance)
    return bool(chance < _LEAST_CHANCE and own < _MOST_SHORT * mean)
