"""Maximising the evidence over several precisions at once.

The unknowns are log λ of groups of coordinates: one group for each term whose α is learnt and,
if β is learnt, one for all terms whose α is given, where λ = 1/β. A sweep gives each group in turn
its global optimum, Newton's method polishes them together, and the two alternate until the sweep
finds nothing better.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from eqk._block import Array
from eqk._errors import EvidenceWarning, warn
from eqk._linalg import outer_gram
from eqk._solve.coordinates import Coordinates
from eqk._solve.search import Noise, best_ratio
from eqk._solve.systems import Factorisation, InaccurateError, System

_ROUNDS = 20
_NEWTON_STEPS = 12
_LONGEST_STEP = 4.0
_WIDEST_SWEPT = 1000  # coordinates; a wider group's spectrum costs more than all of Newton's steps
_REACH = 30.0  # in log λ, from a group's own scale to where it has shrunk away


class Precisions(NamedTuple):
    """The outcome: each term's α, β, and the factor at penalty λ·prior."""

    alphas: Array
    beta: float
    penalty: Array
    factor: Factorisation


class _Problem:
    def __init__(
        self,
        system: System,
        coordinates: Coordinates,
        alphas: Sequence[float | None],
        beta: float | None,
        nu: int,
    ) -> None:
        self.system, self.nu, self.beta = system, nu, beta
        given = np.array([1.0 if alpha is None else alpha for alpha in alphas] + [0.0])
        self.prior = coordinates.prior * given[coordinates.term]
        penalised = self.prior > 0
        groups = {j: penalised & (coordinates.term == j) for j, a in enumerate(alphas) if a is None}
        self.terms = [j for j, group in groups.items() if np.count_nonzero(group)]
        self.groups = [groups[j] for j in self.terms]
        for group in self.groups:
            penalised = penalised & ~group
        self.tied = beta is None and bool(
            np.count_nonzero(penalised)
        )  # whether the last group's λ is 1/β
        self.fixed = np.where(penalised, self.prior / (beta or 1), 0)
        if self.tied:
            self.groups.append(penalised)

        ratios = [system.diagonal[:-1][g] / self.prior[g] for g in self.groups]
        self.scale = np.log([ratio.sum() / len(ratio) or 1.0 for ratio in ratios])
        self.low, self.high = self.scale - 2 * _REACH, self.scale + _REACH
        self.x = self.scale - 2
        if self.tied:
            self.x[-1] = math.log((system.diagonal[-1] or 1) / nu)
            self.low[-1], self.high[-1] = self.x[-1] - 3 * _REACH, self.x[-1] + _REACH

    def penalty(self, x: Array) -> Array:
        penalty = self.fixed.copy()
        for group, log_ratio in zip(self.groups, x.tolist(), strict=True):
            np.multiply(self.prior, math.exp(log_ratio), out=penalty, where=group)
        return penalty

    def noise(self, x: Array) -> Noise:
        return Noise(self.nu, math.exp(-x[-1]) if self.tied else self.beta)

    def evaluate(self, x: Array) -> tuple[float, Factorisation]:
        """Return −2·log evidence, less a constant."""
        factor = self.system.factor(self.penalty(x))
        if not factor.misfit > 0:
            raise InaccurateError
        ranks = np.array([group.sum() for group in self.groups])
        beta = self.noise(x).precision(factor.misfit)
        deviance = beta * factor.misfit - self.nu * np.log(beta)
        return float(factor.log_determinant - ranks @ x + deviance), factor

    def sweep(self) -> None:
        for g, group in enumerate(self.groups):
            if len(self.groups) > 1 and group.sum() > _WIDEST_SWEPT:
                continue
            is_noise = self.tied and g == len(self.groups) - 1
            self.x[g], self.low[g], self.high[g] = best_ratio(
                self.system.marginal(group, self.penalty(self.x)),
                self.prior[group],
                Noise(self.nu, alpha=1.0) if is_noise else self.noise(self.x),
                self.scale[g] + _REACH,
            )

    def derivatives(self, factor: Factorisation) -> tuple[Array, Array]:
        member = np.array(self.groups, dtype=np.float64)
        root = np.sqrt(self.penalty(self.x))
        shrinkage = outer_gram(root[:, None] * factor.inverse)  # Λ^½·(G + Λ)⁻¹·Λ^½
        pulls = member * (root * factor.mean)
        traces, cost = member @ shrinkage.diagonal(), np.square(pulls).sum(axis=1)  # cost: ∂Q
        beta = self.noise(self.x).precision(factor.misfit)
        gradient = traces - member.sum(axis=1) + beta * cost
        hessian = np.diag(traces + beta * cost) - 2 * beta * (pulls @ shrinkage @ pulls.T)
        hessian -= member @ np.square(shrinkage) @ member.T
        if self.tied:
            gradient[-1] += self.nu - beta * factor.misfit
            hessian[-1] -= beta * cost
            hessian[:, -1] -= beta * cost
            hessian[-1, -1] += beta * factor.misfit
        elif self.beta is None:
            hessian -= np.outer(beta * cost, beta * cost) / self.nu
        return gradient, hessian

    def newton(self, value: float, factor: Factorisation) -> tuple[float, Factorisation, bool]:
        """Improve `x`. Return the new value and factor, and whether it can get no further."""
        for _ in range(_NEWTON_STEPS):
            gradient, hessian = self.derivatives(factor)
            free = np.where(gradient > 0, self.x > self.low, self.x < self.high)
            free &= np.abs(gradient) + np.abs(hessian.diagonal()) > 1e-9
            if np.abs(gradient[free]).max(initial=0) < 1e-9:
                return value, factor, True
            curvature, axes = linalg.eigh(hessian[np.ix_(free, free)])
            step = np.zeros_like(self.x)
            step[free] = -axes @ (gradient[free] @ axes / np.maximum(np.abs(curvature), 1e-9))
            step /= max(1, np.abs(step).max() / _LONGEST_STEP)
            gain = -float(gradient @ step)
            rounding = 1e-9 + 1e-12 * (abs(value) + self.nu)
            for length in 0.25 ** np.arange(6):
                x = np.clip(self.x + length * step, self.low, self.high)
                trial, trial_factor = self.evaluate(x)
                if trial <= value + rounding:
                    break
            else:
                return value, factor, True
            self.x, value, factor = x, trial, trial_factor
            if gain < 1e-10:  # so the step just taken has left an error of about its square
                return value, factor, True
        return value, factor, False

    def maximise(self) -> Factorisation:
        self.sweep()
        if len(self.groups) < 2:
            return self.system.factor(self.penalty(self.x))
        value, factor = self.evaluate(self.x)
        for _ in range(_ROUNDS):
            value, factor, settled = self.newton(value, factor)
            polished, before = self.x.copy(), value
            self.sweep()
            swept, swept_factor = self.evaluate(self.x)
            improved = swept < value - 1e-7 - 1e-12 * (abs(value) + self.nu)
            if swept <= value + 1e-7:
                value, factor = swept, swept_factor
            else:
                self.x = polished
            if settled and not improved:
                return factor
        if before - value > 1e-3:
            warn("The search for α stopped while the evidence was still rising.", EvidenceWarning)
        return factor


def learn(
    system: System,
    coordinates: Coordinates,
    alphas: Sequence[float | None],
    beta: float | None,
    nu: int,
) -> Precisions:
    """Maximise the evidence over whichever precisions are None."""
    problem = _Problem(system, coordinates, alphas, beta, nu)
    factor = problem.maximise()
    if beta is None:
        if not factor.misfit > 0:
            raise InaccurateError
        beta = problem.noise(problem.x).precision(factor.misfit)
    learnt = np.array([1.0 if alpha is None else alpha for alpha in alphas])
    learnt[problem.terms] = beta * np.exp(problem.x[: len(problem.terms)])
    return Precisions(learnt, beta, problem.penalty(problem.x), factor)
