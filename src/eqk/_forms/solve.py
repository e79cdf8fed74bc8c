"""From sums to a `Solution`, whatever their form."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from eqk._evidence.deviance import Start
from eqk._evidence.stopping import FEWEST_SPARE
from eqk._forms import doubts
from eqk._forms.choose import form_of
from eqk._forms.dependence import Dropped
from eqk._forms.identified import refuse_explained
from eqk._forms.null import NullSpace
from eqk._forms.problem import Found, Problem, Settings
from eqk._forms.solution import Solution
from eqk._forms.sums import Sums
from eqk._numerics.threads import interruptible
from eqk._support.errors import RankWarning


@np.errstate(all="ignore")
def problem_of(sums: Sums, settings: Settings) -> Problem:
    """Return the problem in the form that holds the sums."""
    return form_of(sums).problem(sums, settings)


def solve(
    sums: Sums, settings: Settings, start: Start | None = None, *, has_rival: bool = False
) -> Solution | None:
    """Return the solution with its doubts, or None if another attempt should be made.

    A `start` changes only how long the search takes, unless forgetting has left a term nothing to
    learn from. Nothing is changed, and nothing is warned of.
    """
    order = form_of(sums).problem.require_room(sums, settings, has_rival=has_rival)

    def run() -> Solution | None:
        with np.errstate(all="ignore"):
            problem = problem_of(sums, settings)
            if (found := problem.attempt(start, has_rival=has_rival)) is None:
                return None
            under, has_start = partial(problem_of, sums), start is not None
            refuse_explained(problem, found, under, has_rival=has_rival, has_start=has_start)
            return _solution(problem, found)

    return interruptible(run, order)


def _solution(problem: Problem, found: Found) -> Solution:
    gram, design, intercept = problem.gram, problem.design, problem.settings.intercept
    of_rounding = doubts.of_rounding(found.error, found.summing_error)
    nu, misfit = problem.n - problem.n_flat, found.betas * found.misfits
    shared = gram.log_weight - found.volume - nu * math.log(2 * math.pi)
    log_evidence = 0.5 * (shared + nu * np.log(found.betas) - misfit)
    results = log_evidence, found.dofs, found.alphas, found.mean
    if not np.isfinite(np.concatenate(results, axis=None)).all():
        raise ValueError("The posterior overflows float64. Rescale X, y, alpha or beta.")
    for part in design.parts:
        part.doubt(problem.context)
    shift = gram.shift.copy() if intercept else np.zeros_like(gram.shift)
    dropped = found.dropped or Dropped(np.empty(0, np.int64), NullSpace.empty(gram.depth))
    solution = Solution(
        design=design,
        intercept=intercept,
        spread=problem.context.spread,
        shift=shift[: gram.depth],
        target_shift=shift[gram.depth :],
        mean=found.mean,
        covariance=found.covariance,
        alphas=found.alphas,
        betas=found.betas,
        term_dofs=found.dofs[1:],
        dof=sum(found.dofs.tolist()),
        log_evidence=log_evidence,
        nu=nu,
        misfit=misfit,
        dependent=dropped.inputs,
        null=dropped.null,
        stable=found.stable,
        condition=found.condition,
        error=max(found.error, found.summing_error),
        faded=found.faded,
        floored=found.floored,
        ignored=found.ignored,
    )
    every = of_rounding if found.is_reached else [doubts.STILL_RISING, *of_rounding]
    if not all(map(solution.is_absorbed, dropped.involved)):
        every.append((dropped.description, RankWarning))
    for part, prior in zip(design.parts, problem.coordinates.priors, strict=True):
        is_pinned = part.size == 1 and not prior.penalties.size
        if is_pinned and len(part.factors) == 1 and part.categories and not part.is_absorbed:
            every.append(doubts.of_one_level(part))
    if found.ignored:
        every.append(doubts.of_ignored(found.ignored))
    if problem.settings.beta is None and gram.count - solution.dof < FEWEST_SPARE:
        every.append(doubts.INTERPOLATION)
    elif found.noiseless:
        every.append(doubts.of_no_noise(found.noiseless, gram.n_targets))
    return replace(solution, doubts=every) if every else solution
