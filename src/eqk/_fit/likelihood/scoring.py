"""Passes that find a deviance and its gradient, and sum no products."""

import math
from dataclasses import replace

import numpy as np

from eqk._design.design import Design
from eqk._engine import fold
from eqk._forms.coordinates import Coordinates
from eqk._forms.solution import Solution
from eqk._forms.training import Training
from eqk._forms.working import Functions, Working
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, LinkTotals
from eqk._rows import Chunk

_MOST_STEPS = 25
_COSTLY_WIDTH = 100
_CLOSE = 1e-5  # after a move of η that is shorter, the next step needs no check
_LONGEST_MOVE = 5.0  # of η, in the first trial of a step that was too long
_SHORT_MOVE = 0.1  # a step of Newton's that moves no η further cannot overshoot


class Penalties:
    """A solution's prior, as the quadratic forms Λⱼ = Aⱼ/β of the coefficients."""

    def __init__(self, solution: Solution, factor: float = 1.0) -> None:
        coordinates = Coordinates(solution.design, solution.shift, solution.context)
        self._back = coordinates.matrix(inverse=True)
        self._diagonals = factor * solution.ratios[:, None] * coordinates.penalties

    def products(self, a: Array, b: Array) -> Array:
        """Return aᵀ·Λⱼ·b for each penalty."""
        return self._diagonals @ ((a @ self._back) * (b @ self._back))

    def times(self, a: Array) -> Array:
        """Return Σ Λⱼ·a."""
        return self._back @ (self._diagonals.sum(axis=0) * (a @ self._back))

    def cost(self, working: Working, totals: LinkTotals) -> float:
        """Return the penalised deviance at a point."""
        coefficients = working.point.columns
        return totals.deviance + float(self.products(coefficients, coefficients).sum())


def scored(training: Training, working: Working) -> tuple[LinkTotals, Array]:
    """Return the totals at a point, and the likelihood's gradient about its origin."""
    design, drop = working.design, training.drop

    def task(chunk: Chunk) -> tuple[LinkTotals, Array]:
        scores = np.zeros(design.layout.order)
        outcome = kernels().working(working.block(chunk, drop), None, scores)
        design.check(outcome, chunk, drop=drop)
        return outcome.totals, scores[:-1]

    def merge(a: tuple[LinkTotals, Array], b: tuple[LinkTotals, Array]) -> tuple[LinkTotals, Array]:
        return a[0].joined(b[0]), a[1] + b[1]

    work = design.work(4 * design.nonzeros + 100, per_task=4 * design.width, temporaries=2)
    found = fold(training.rows, task, merge, work)
    assert found is not None
    return found


def moved(working: Working, step: Array) -> Working:
    """Return the working model a step further on."""
    point = working.point._replace(columns=working.point.columns + step)
    return replace(working, point=point, step=step)


def overshoots(penalties: Penalties, working: Working, totals: LinkTotals, before: float) -> bool:
    """Return whether the last step has raised the penalised deviance from what it was `before`."""
    return totals.move > _SHORT_MOVE and not penalties.cost(working, totals) <= before


def shortened(
    training: Training, penalties: Penalties, working: Working, totals: LinkTotals, before: float
) -> Working:
    """Take back as much of a step that overshoots as is needed."""
    start = moved(working, -working.step)
    while overshoots(penalties, working, totals, before):
        working = moved(start, working.step * min(0.5, _LONGEST_MOVE / totals.move))
        totals, _ = scored(training, working)
    return working


def polished(training: Training, working: Working, solution: Solution, share: float) -> Working:
    """Go towards the mode by cheap steps, for as long as they gain quickly.

    They are those of BFGS, from the covariance of a solution that had this `share` of the rows, and
    of the prior.
    """
    penalties, root = Penalties(solution, 1 / share), solution.covariance
    working = replace(working, point=Functions(solution.shift, working.point.at(solution.shift)))
    pairs: list[tuple[Array, Array]] = []  # each step, and the fall of the gradient over it

    def direction(gradient: Array, count: int) -> Array:
        if not count:
            return share * root.times(gradient[None])[0]
        step, fall = pairs[count - 1]
        along = step @ gradient / (step @ fall)
        rest = direction(gradient - along * fall, count - 1)
        return rest + step * (along - fall @ rest / (step @ fall))

    totals, scores = scored(training, working)
    gradient, moves = scores - penalties.times(working.point.columns), [math.inf] * 2
    for _ in range(_MOST_STEPS):
        before, trial = (
            penalties.cost(working, totals),
            moved(working, direction(gradient, len(pairs))),
        )
        totals, scores = scored(training, trial)
        if overshoots(penalties, trial, totals, before):
            break
        last, gradient = gradient, scores - penalties.times(trial.point.columns)
        working, fall = trial, last - gradient
        moves.append(totals.move)
        if not trial.step @ fall > 0 or moves[-1] > moves[-3] / 4:
            break
        pairs.append((trial.step, fall))
        if moves[-1] < _CLOSE:
            return moved(working, direction(gradient, len(pairs)))
    return working


def is_costly(design: Design) -> bool:
    """Return whether a pass that sums products costs several that do not."""
    return design.width > _COSTLY_WIDTH
