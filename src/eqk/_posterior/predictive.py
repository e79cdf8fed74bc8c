"""Predictions with their uncertainty."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from eqk._backend import kernels
from eqk._block import UNSEEN_CODE, Array, Block, Kind
from eqk._data import Chunk
from eqk._engine import folder_outputs, map_rows
from eqk._errors import flag, positive
from eqk._evidence.solution import Solution
from eqk._posterior.queries import Query


def frozen(array: Any) -> Any:
    """Make a NumPy array read-only, and return it."""
    if isinstance(array, np.ndarray):
        array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Predictive:
    """A Gaussian for each row.

    Attributes
    ----------
    mean : ndarray
    std : ndarray
        Of a new target: √(1/(β·ω) + φᵀSφ).
    latent_std : ndarray
        Of the function itself: √(φᵀSφ).
    """

    mean: Array
    std: Array
    latent_std: Array

    def interval(self, level: float = 0.95, *, latent: bool = False) -> tuple[Array, Array]:
        """Return (low, high), which hold a new target, or the function, with chance `level`."""
        if positive("level", level) >= 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}.")
        std = self.latent_std if flag("latent", latent) else self.std
        reach = -NormalDist().inv_cdf((1 - level) / 2) * std
        return self.mean - reach, self.mean + reach


def add_unseen(squares: Array, block: Block, variances: Array) -> None:
    """Add to each row the prior variance of any level that the fit did not see."""
    for op, variance in zip(block.ops, variances, strict=True):
        if op.kind == Kind.INDICATOR:
            squares[op.inputs[0] == UNSEEN_CODE] += variance


def predictive(
    solution: Solution, covariance: Array | None, query: Query, weights: Any, out: Any, drop: bool
) -> Predictive:
    """Map rows to their mean and deviations. `covariance` is β·S, for rows that are sparse."""
    if weights is not None and not query._is_noisy:
        raise ValueError("A contrast or a term's curve has no noise, so it takes no weights.")
    rows = query._rows if weights is None else query._rows.beside(weights=weights)
    rows, recipe, alphas = query._read(solution, rows, drop)
    root = query._lift(solution, solution.root)
    predictor = np.append(query._lift(solution, solution.predictor[:-1]), 0)
    beta, noise = solution.beta, float(query._is_noisy)
    if covariance is not None:
        covariance = np.ascontiguousarray(
            query._lift(solution, query._lift(solution, covariance).T)
        )

    def task(chunk: Chunk, mean: Array, std: Array, latent: Array) -> None:
        block = recipe.block(chunk)
        recipe.check(kernels().norms(block, root, covariance, predictor, latent, mean), chunk)
        with np.errstate(divide="ignore", over="ignore"):
            if recipe.design.labelled:
                add_unseen(latent, block, beta / alphas)
            own = noise if block.weights is None else 1 / block.weights.astype(np.float64)
        np.add(latent, own, out=std)
        for squares in (std, latent):
            np.sqrt(squares, out=squares)
            squares *= beta**-0.5

    outputs = folder_outputs(out, ("mean", "std", "latent_std"))
    work = recipe.design.work(recipe.design.nonzeros**2, temporaries=int(out is not None) * 3)
    return Predictive(*map(frozen, map_rows(rows, task, outputs, work)))
