"""Cheap steps towards the mode, from an earlier step's covariance."""

import math
from dataclasses import replace

import numpy as np

from eqk._design.design import Design
from eqk._fit.likelihood.scoring import Penalties, moved, overshoots, scored
from eqk._fit.likelihood.separation import fixed_parts
from eqk._fit.likelihood.stepping import Stepper
from eqk._forms.solution import Solution
from eqk._forms.working import Functions, Working
from eqk._numerics.block import Array

_MOST_STEPS = 25
_COSTLY_WIDTH = 100
# These are moves of η.
_CLOSE = 1e-5  # after one that is shorter, the next step needs no check
_STEADY = 0.1  # one that is shorter leaves the weights much as they were


def is_costly(design: Design) -> bool:
    """Return whether a pass that sums products costs several that do not."""
    return design.width > _COSTLY_WIDTH


def largest_fixed(stepper: Stepper, design: Design) -> slice | None:
    """Return the span of the flat category that has most levels."""
    parts = fixed_parts(design, stepper.settings.alphas)
    return max(parts, key=lambda part: part.size).span if parts else None


def own_steps(working: Working, scores: Array, weights: Array) -> Array:
    """Return the step of each flat level by itself, given its sums; 0 if it has no weight.

    Under a log link Newton's is Σy/Σμ − 1, where the log of that ratio is exact.
    """
    steps = np.divide(scores, weights, out=np.zeros(len(scores)), where=weights > 0)
    is_exact = working.family.is_poisson
    return np.log1p(np.maximum(steps, -0.99)) if is_exact else steps


class _Inverse:
    """BFGS's inverse Hessian, from a solution that had a `share` of the rows and of the prior."""

    def __init__(self, solution: Solution, share: float) -> None:
        self._covariance, self._share = solution.covariance, share
        self._diagonal = np.zeros(len(solution.shift))
        self.pairs: list[tuple[Array, Array]] = []  # each step, and the gradient's fall over it

    def reweigh(self, working: Working, span: slice, sums: Array, before: Array) -> None:
        """Let some levels, whose weights were others `before`, take their own steps.

        A level's few rows may change their weight manyfold, but what it shares with the other
        terms depends only on their proportions.
        """
        (scores, weights), before = sums[:, span], before[span]
        known = (scores != 0) & (weights > 0) & (before > 0)
        scores, weights, before = scores[known], weights[known], before[known]
        self._diagonal[span][known] = own_steps(working, scores, weights) / scores - 1 / before

    def times(self, gradient: Array, count: int) -> Array:
        """Return the step for a gradient, by the first pairs."""
        if not count:
            step = self._share * self._covariance.times(gradient[None])[0]
            return np.asarray(step + self._diagonal * gradient)
        step, fall = self.pairs[count - 1]
        along = step @ gradient / (step @ fall)
        rest = self.times(gradient - along * fall, count - 1)
        return np.asarray(rest + step * (along - fall @ rest / (step @ fall)))


def polished(
    stepper: Stepper, working: Working, solution: Solution, share: float, weights: Array | None
) -> Working:
    """Take such steps for as long as they gain quickly. `weights` are the solution's Σ W·z."""
    penalties, inverse = Penalties(solution, 1 / share), _Inverse(solution, share)
    span = None if weights is None else largest_fixed(stepper, solution.design)
    working = replace(working, point=Functions(solution.shift, working.point.at(solution.shift)))
    totals, sums = scored(stepper.training, working, weighs=span is not None)
    gradient, moves = sums[0] - penalties.times(working.point.columns), [math.inf] * 2
    for _ in range(_MOST_STEPS):
        if span is not None and weights is not None and len(sums) > 1:
            inverse.reweigh(working, span, sums, weights)
        trial = moved(working, inverse.times(gradient, len(inverse.pairs)))
        if moves[-1] < _CLOSE:
            return trial
        before, weighs = penalties.cost(working, totals), span is not None and moves[-1] > _STEADY
        totals, sums = scored(stepper.training, trial, weighs=weighs)
        if overshoots(penalties, trial, totals, before):
            break
        last, gradient = gradient, sums[0] - penalties.times(trial.point.columns)
        working, fall = trial, last - gradient
        moves.append(totals.move)
        if not trial.step @ fall > 0 or moves[-1] > moves[-3] / 4:
            break
        if span is None or moves[-1] < _STEADY:
            inverse.pairs.append((trial.step, fall))
    return working
