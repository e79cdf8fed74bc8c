"""Rows that are fitted only in the limit, as some flat coefficients grow without bound.

Newton's steps take such a row ever further towards its bound, until it is deep: it has no say
beside any other. A deep row is separated if the rows that are not deep leave its η open.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eqk._design.design import Design
from eqk._design.part import Part
from eqk._engine import fold
from eqk._fit.likelihood.bridges import escape, pulls_of
from eqk._fit.likelihood.stepping import Stepper, totals_of
from eqk._forms.doubts import Doubts, name_inputs
from eqk._forms.solution import Solution
from eqk._forms.working import Functions, Limit, Working
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._posterior.model import Model
from eqk._rows import Chunk
from eqk._support.errors import RankWarning
from eqk._support.printing import counted

_FAR = 1e6  # in η, beyond any offset
_MANY_LEVELS = 100  # of each of two categories; fewer leave Newton's steps few rows to find
_STRAINED = 1e-7  # the error of a solve whose deep rows are about to be lost in rounding


def _limit(working: Working, functions: Functions) -> Limit:
    # Halfway to the depths, so that a row which is on its way there counts too.
    (low, high), (plain_low, plain_high) = working.depths, working.family.depths(1.0)
    return Limit(functions, low - plain_low / 2, min(high, plain_high / 2))


def _along(working: Working, columns: Array) -> Working:
    """Set aside the rows to which some whole coefficients give an η other than 0."""
    if not columns.any():
        return working
    limit = Limit(Functions(0 * columns, 2 * _FAR * columns[:, None]), -_FAR, _FAR)
    return replace(working, limits=(*working.limits, limit))


def without_bound_levels(stepper: Stepper, working: Working) -> Working:
    """Set aside the flat levels whose targets all lie at one bound, which takes no steps to tell.

    Nor do the rows that the two largest categories separate between them.
    """
    training, design, most = stepper.training, working.design, working.family.bounds[1]
    parts = fixed_parts(design, stepper.settings.alphas)
    if not parts or np.isinf(working.depths).all():
        return working

    def task(chunk: Chunk) -> Array:
        block = design.block(chunk, np.zeros(design.layout.order), drop=training.drop)
        pulls, sums = pulls_of(training, working, chunk), np.zeros((2, design.layout.order))
        design.check(kernels().weighted_sums(block, pulls, sums), chunk, drop=training.drop)
        return sums

    work = design.work(4 * design.nonzeros, per_task=8 * design.width, temporaries=2)
    counts, signs = fold(training.rows, task, operator.add, work), np.zeros(design.layout.depth)
    assert counts is not None
    for part in parts:
        signs[part.span] = np.subtract(*np.sign(counts[:, part.span]))
    signs[signs > 0] = math.isfinite(most)
    working = _along(working, signs)
    large = [part for part in parts if part.sums_to_one and part.size >= _MANY_LEVELS]
    assert stepper.seen is not None
    if len(large) < 2 or counts[:, 0].min() == stepper.seen.n_rows:  # none is at a bound
        return working
    first, second = sorted(large, key=lambda part: part.size)[-2:]
    return _along(working, escape(training, working, first, second))


class Separation:
    """Watches a fit's steps for deep rows that the others leave open."""

    def __init__(self, stepper: Stepper, before: Solution | None) -> None:
        self._stepper, self.before = stepper, before  # a solution of all the rows
        self._rank = 0  # of the flat coordinates, among the rows that are not separated
        self._n_cleared = 0  # deep rows that were found not to be separated

    def found(self, working: Working, model: Model, is_still: bool) -> Working | None:
        """Return the working model with more rows set aside, if there are any.

        They are looked for once the deep rows are all that moves, or are being lost in rounding.
        """
        solution, n_deep, rank = model.solution, totals_of(model.sums).n_deep, _rank_of(model)
        self.before, self._rank = self.before or solution, self._rank or rank
        is_due = (is_still or solution.error > _STRAINED) and n_deep != self._n_cleared
        if not (n_deep and self._rank and (is_due or rank < self._rank)):
            return None
        _, tries = self._stepper.summed(replace(working, drops_deep=True))
        others = self._stepper.solved_at(tries, working.beta, solution.ratios)
        if _rank_of(others) >= self._rank:
            self._n_cleared = n_deep
            return None
        self._rank, origin = _rank_of(others), others.solution.shift
        columns = np.column_stack([working.point.at(origin), others.solution.null.probes])
        limits = (*working.limits, _limit(working, Functions(origin, columns)))
        return replace(working, limits=limits, step=0 * working.step)

    def doubts(self, solution: Solution, count: int) -> Doubts:
        """Return a solution's doubts, with separation told apart from dependent columns."""
        assert self.before is not None
        doubts = [doubt for doubt in solution.doubts if doubt[1] is not RankWarning]
        doubts += [doubt for doubt in self.before.doubts if doubt[1] is RankWarning]
        is_new = solution.open_inputs & ~self.before.open_inputs
        is_new[0] = False
        for part in solution.design.parts:
            is_new[part.span] &= not solution.is_absorbed(part)
        if not is_new.any():
            return doubts
        message = (
            f"{name_inputs(solution.design, np.flatnonzero(is_new).tolist())} cannot be estimated: "
            f"{counted(count, 'row')} can be fitted perfectly, but only as flat coefficients grow "
            "without bound (separation). Those rows are left out of the other estimates. For "
            "finite estimates, give the terms a prior, as Linear(x) and re(g) do."
        )
        return [*doubts, (message, RankWarning)]


def fixed_parts(design: Design, alphas: Sequence[float | None]) -> list[Part]:
    """Return the flat categories, and their products."""
    parts = (part for part in design.parts if len(part.categories) == len(part.factors))
    return [part for part in parts if set(alphas[part.penalties]) == {0}]


def _rank_of(model: Model) -> int:
    """Return how many flat coordinates the rows determine."""
    return round(model.sums.gram.count - model.solution.nu)
