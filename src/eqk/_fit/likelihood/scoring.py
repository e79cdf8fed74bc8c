"""Passes that find a deviance and its gradient, and sum no products."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqk._engine import fold
from eqk._forms.coordinates import Coordinates
from eqk._forms.solution import Solution
from eqk._forms.training import Training
from eqk._forms.working import Working
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, LinkTotals
from eqk._rows import Chunk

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


class Scored(NamedTuple):
    """What a pass finds at a point."""

    totals: LinkTotals
    sums: Array  # the likelihood's gradient about the origin; and then, if asked for, Σ W·z

    def joined(self, other: "Scored") -> "Scored":
        """Return that of both sets of rows, which takes the place of both."""
        return Scored(self.totals.joined(other.totals), np.add(self.sums, other.sums, self.sums))


def scored(training: Training, working: Working, *, weighs: bool = False) -> Scored:
    """Make a pass."""
    design, drop = working.design, training.drop

    def task(chunk: Chunk) -> Scored:
        sums = np.zeros((1 + weighs, design.layout.order))
        outcome = kernels().working(working.block(chunk, drop), None, *sums)
        design.check(outcome, chunk, drop=drop)
        return Scored(outcome.totals, sums[:, :-1])

    work = design.work(4 * design.nonzeros + 100, per_task=150 * design.width, temporaries=2)
    found = fold(training.rows, task, Scored.joined, work)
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
