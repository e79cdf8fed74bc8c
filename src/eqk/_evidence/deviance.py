"""The evidence as a function of x, the log λ of each unknown, with its derivatives.

There is an unknown for each penalty whose α is learnt. If β is learnt there is one more, the last,
for all the penalties whose α is given: its λ is 1/β. The penalty is Λ = fixed + Σ λᵢ·diagonals[i],
and the deviance, −2·log evidence less a constant, is the mean over the targets of

    log det(G + Λ) − Σ log Λₖ + β·Q − ν·log β.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from eqk._evidence.search import Noise
from eqk._evidence.systems import Factorisation, InaccurateError, System
from eqk._numerics.block import Array

# Times the coordinates that a penalty reaches. A slope whose square is more lies over four standard
# errors of a rough trace from 0.
_STEEP = 10


class Point(NamedTuple):
    """An x, with its deviance and the factorisation there."""

    x: Array
    deviance: float
    factor: Factorisation


class Start(NamedTuple):
    """The precisions of a similar problem, from which the search may begin."""

    ratios: Array  # α/β, by penalty
    beta: float
    # What the deviance's slope there gains, by penalty, because the weights depend on the mean.
    # With it, the search only climbs from here.
    tilt: Array | None = None
    pull: tuple[Array, Array] | None = None  # an origin, and the slope in the mean that gives that


class Tilt(NamedTuple):
    """An addition to the deviance: a logistic step in each x, which is level where that is."""

    centres: Array
    heights: Array

    @classmethod
    def through(cls, x: Array, slopes: Array, scale: Array) -> "Tilt":
        """Return one with these slopes at x. Well above a term's `scale` they fade as 1/λ."""
        centres = np.minimum(x, np.clip(x - 3, scale, scale + 9))
        return cls(centres, slopes / (special.expit(x - centres) * special.expit(centres - x)))

    def at(self, x: Array) -> tuple[float, Array, Array]:
        """Return its value, its gradient and its Hessian's diagonal."""
        up, down = special.expit(x - self.centres), special.expit(self.centres - x)
        slopes = self.heights * up * down
        return float(-self.heights @ down), slopes, slopes * (down - up)


class Unknowns:
    """How the penalty and β follow from x.

    Attributes
    ----------
    learnt : the penalties that have an unknown of their own
    diagonals : (unknowns, coordinates)
    fixed : the penalty that no unknown changes
    tied : whether the last unknown's λ is 1/β
    """

    def __init__(
        self, penalties: Array, alphas: Sequence[float | None], beta: float | None, nu: float
    ) -> None:
        self.nu, self.beta = nu, beta
        self.tilt: Tilt | None = None
        self.learnt = [
            i for i, alpha in enumerate(alphas) if alpha is None and np.count_nonzero(penalties[i])
        ]
        self.diagonals = penalties.take(self.learnt, axis=0)
        given = np.dot([alpha or 0.0 for alpha in alphas], penalties)
        self.tied = beta is None and bool(np.count_nonzero(given))
        if self.tied:
            self.diagonals = np.concatenate((self.diagonals, given[None]))
        self.fixed = np.zeros(len(given)) if beta is None else given / beta

    def __len__(self) -> int:
        return len(self.diagonals)

    @property
    def noise_place(self) -> int:
        """The place of the unknown whose λ is 1/β. Unless they are `tied`, there is none there."""
        return len(self.learnt)

    @property
    def share_beta(self) -> bool:
        """Whether one β serves all targets."""
        return self.tied or self.beta is not None

    def at(self, start: Start) -> Array:
        """Return the x of some precisions."""
        return np.log(np.append(start.ratios[self.learnt], 1 / start.beta)[: len(self)])

    def penalty(self, x: Array) -> Array:
        return self.fixed + np.exp(x).dot(self.diagonals)

    def noise(self, x: Array) -> Noise:
        return Noise(self.nu, math.exp(-x[self.noise_place]) if self.tied else self.beta)


class Evidence:
    """The deviance of one system."""

    def __init__(self, system: System, unknowns: Unknowns) -> None:
        self.system, self.unknowns = system, unknowns
        self._reached = unknowns.diagonals.any(axis=0)

    def at(self, x: Array) -> Point:
        penalty = self.unknowns.penalty(x)
        factor = self.system.factor(penalty)
        if not factor.misfits.min() > 0:
            raise InaccurateError
        betas = self.unknowns.noise(x).precisions(factor.misfits)
        fit = (betas @ factor.misfits - self.unknowns.nu * np.log(betas).sum()) / len(betas)
        volume = factor.log_determinant - np.log(penalty[self._reached]).sum()
        tilt = 0 if self.unknowns.tilt is None else self.unknowns.tilt.at(x)[0]
        return Point(x, float(volume + fit + tilt), factor)

    def _traces(self, factor: Factorisation, parts: Array, others: Array) -> Array:
        """Return tr(V·Dᵢ); only roughly, where the slope that it adds up to is far from level."""
        is_plain = self.unknowns.tilt is None and not self.unknowns.tied
        if is_plain and (rough := factor.rough_variances()) is not None:
            traces = parts @ rough
            is_steep = np.square(traces + others) > _STEEP * np.count_nonzero(parts, axis=1)
            if is_steep.any():
                return traces
        return parts @ factor.variances

    def derivatives(self, point: Point) -> tuple[Array, Array]:
        """Return the deviance's gradient and Hessian."""
        unknowns, factor = self.unknowns, point.factor
        parts = np.exp(point.x)[:, None] * unknowns.diagonals  # ∂Λ
        shares = parts / np.where(self._reached, unknowns.penalty(point.x), 1)
        betas = unknowns.noise(point.x).precisions(factor.misfits)
        means = factor.mean * np.sqrt(betas / len(betas))
        costs = parts @ np.square(means)  # β·∂Q/T, for each target
        cost = costs.sum(axis=1)
        gradient = cost - shares.sum(axis=1)
        gradient += self._traces(factor, parts, gradient)
        hessian = np.diag(gradient) + shares @ shares.T - factor.curvature(parts, means)
        if unknowns.tied:
            last, misfit = unknowns.noise_place, betas @ factor.misfits / len(betas)
            gradient[last] += unknowns.nu - misfit
            hessian[last] -= cost
            hessian[:, last] -= cost
            hessian[last, last] += misfit
        elif unknowns.beta is None:
            hessian -= costs @ costs.T * (len(betas) / unknowns.nu)
        if unknowns.tilt is not None:
            _, slopes, bends = unknowns.tilt.at(point.x)
            gradient, hessian = gradient + slopes, hessian + np.diag(bends)
        return gradient, hessian
