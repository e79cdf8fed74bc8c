"""From moments to a `Solution`, by the fast route or the stable one."""

import math

import numpy as np

from eqk._evidence.learn import NOISELESS, Precisions
from eqk._evidence.stopping import FEWEST_SPARE, stopped
from eqk._evidence.systems import Factorisation, InaccurateError, System
from eqk._forms import doubts
from eqk._forms.choose import require_solve_room
from eqk._forms.dense.problem import DenseProblem
from eqk._forms.levels.level_gram import LevelGram
from eqk._forms.levels.problem import LevelProblem
from eqk._forms.null import NullSpace
from eqk._forms.problem import Problem, Settings, flat_dof
from eqk._forms.solution import Solution
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import DESIGN_LOSS, TARGET_LOSS
from eqk._numerics.moments.summed import EPSILON
from eqk._numerics.threads import interruptible
from eqk._support.errors import RankWarning

_REFINED_ONCE = 1e-12  # with less error in the factorisation, one step leaves only rounding

_SPARE_PROBES = 4  # so that independent directions do not look dependent by chance
_CANCELLED = 1e-7  # of its parts' sizes: what a combination may keep of the dropped directions


def solve_fast(sums: Sums, settings: Settings) -> Solution | None:
    """Solve the normal equations. Return None if they would lose too many digits."""
    require_solve_room(sums.design, sums.gram, settings.alphas, stable=False)
    return interruptible(lambda: _solve_fast(sums, settings), sums.design.width)


def solve_stable(sums: Sums, settings: Settings) -> Solution:
    """Solve by orthogonal transformations of a triangle that is found in double-double."""
    require_solve_room(sums.design, sums.gram, settings.alphas, stable=True)
    return interruptible(lambda: _solve_stable(sums, settings), sums.design.width)


@np.errstate(all="ignore")
def null_space(sums: Sums, settings: Settings) -> NullSpace:
    """Find the directions that the stable route would drop, without solving."""
    return problem_of(sums, settings).dependence().null


@np.errstate(all="ignore")
def determined_combinations(
    sums: Sums, settings: Settings, inputs: Array, is_free: Array
) -> Array | None:
    """Return rows for the combinations of these inputs that the data determine; None for all.

    Those that are `is_free` are not determined alone, but their dropped directions may cancel.
    """
    if not (count := int(np.count_nonzero(is_free))):
        return None
    mixed = np.empty((0, count))
    if count > 1:
        null = problem_of(sums, settings).dependence(count + _SPARE_PROBES).null
        products = inputs[is_free] @ null.combinations
        sizes = np.abs(products).max(axis=1)
        left, values, _ = np.linalg.svd(products / sizes[:, None], full_matrices=False)
        mixed = left.T[values < _CANCELLED] * (sizes.min() / sizes)
    each = np.eye(len(inputs))
    return np.vstack([each[~is_free], mixed @ each[is_free]])


def problem_of(sums: Sums, settings: Settings) -> Problem:
    """Return the problem of sums that hold no rows."""
    return (LevelProblem if isinstance(sums.gram, LevelGram) else DenseProblem)(sums, settings)


@np.errstate(all="ignore")
def _solve_fast(sums: Sums, settings: Settings) -> Solution | None:
    problem, gram = problem_of(sums, settings), sums.gram
    coordinates = problem.coordinates
    if problem.n <= flat_dof(problem.rules, coordinates):
        return None
    system = problem.normal_system()
    rounded = np.maximum(gram.rounded, gram.diagonal)

    def loss(penalty: Array, factor: Factorisation) -> float:
        own = problem.magnifications(system, penalty, factor).sum()
        worst = max(own, problem.design_loss(factor, as_rounded=True))
        if not worst < DESIGN_LOSS:
            raise InaccurateError
        return float(worst)

    try:
        found = problem.learn(system)
        worst = loss(found.penalty, found.factor)
        # Only the stable route can tell little noise from none.
        if found.ignored or not problem.target_loss(rounded, found, system.squares) < TARGET_LOSS:
            return None
        # A higher maximum of the evidence could hide in a direction that rounding has erased.
        could_hide = [
            None in settings.alphas[part.penalties] and not part.is_sparse
            for part in sums.design.parts
        ]
        if any(could_hide) and not worst * found.inflation < DESIGN_LOSS:
            bare = np.array([*could_hide, False])[coordinates.term] & (system.diagonal > 0)
            penalty = np.where(bare, 0, found.penalty)
            loss(penalty, system.factor(penalty))
    except InaccurateError:
        return None
    return problem.finish(
        system,
        found,
        EPSILON * worst,
        np.empty(0, np.int64),
        NullSpace.empty(gram.depth),
        stable=False,
    )


@np.errstate(all="ignore")
def _solve_stable(sums: Sums, settings: Settings) -> Solution:
    problem, gram = problem_of(sums, settings), sums.gram
    coordinates = problem.coordinates
    flat = coordinates.flat()
    if not gram.count and settings.beta is not None and (None in settings.alphas or len(flat)):
        raise ValueError(
            "There are no rows of weight above zero, so the result would be the prior, which must "
            "then be proper: give a positive alpha, intercept=False and no spline."
        )
    dependence = problem.dependence()
    dropped = dependence.dropped
    dependent = coordinates.features_of(dropped)
    doubt, involved = "", []
    if len(dependence.reported):  # worded now, while the coordinates still hold the dropped ones
        terms = coordinates.term[np.append(dependence.reported, dependence.explaining)]
        involved = [part for part in sums.design.parts if part.place in terms]
        doubt = doubts.describe_dependence(sums.design, coordinates, dependence)
    system = problem.orthogonal_system(dropped)
    found = problem.learn(system)
    noiseless = []
    if settings.beta is None:
        if (short := stopped(system, found, gram.count)) is found:
            noiseless = _noiseless(problem, system, found)
        else:
            found, noiseless = short, [j for j in range(gram.n_targets) if j not in found.ignored]
    error = EPSILON * math.sqrt(problem.magnifications(system, found.penalty, found.factor).sum())
    summing_error = 0.0
    if not gram.is_precise:
        summing_error = EPSILON * max(
            problem.design_loss(found.factor, as_rounded=False),
            problem.target_loss(gram.rounded, found, np.zeros(gram.n_targets)),
        )
    else:
        problem.refine(found)
        if error > _REFINED_ONCE:
            problem.refine(found)
    doubts.warn_if_inaccurate(error, summing_error)
    solution = problem.finish(
        system, found, max(error, summing_error), dependent, dependence.null, stable=True
    )

    if not all(map(solution.is_absorbed, involved)):
        doubts.warn(doubt, RankWarning)
    if found.ignored:
        doubts.warn_of_ignored(found.ignored)
    if settings.beta is None and gram.count - solution.dof < FEWEST_SPARE:
        doubts.warn_of_interpolation()
    elif noiseless:
        doubts.warn_of_no_noise(noiseless, gram.n_targets)
    return solution


def _noiseless(problem: Problem, system: System, found: Precisions) -> list[int]:
    """Return the targets, of those that had a say, whose noise is only rounding."""
    errors = found.factor.mean * system.resolution[:, None]
    rounding = np.add.reduce(errors * errors) + system.target_resolution**2
    shares, kept = found.factor.shares(found.penalty), problem.rules.kept
    spare = problem.n - (shares.sum() if kept is None else kept @ shares)
    is_noiseless = spare / found.betas < NOISELESS * rounding
    is_noiseless[found.ignored] = False
    return np.flatnonzero(is_noiseless).tolist()
