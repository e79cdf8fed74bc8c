"""From moments to a `Solution`, by the fast route or the stable one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqk._block import Array
from eqk._engine import interruptible
from eqk._errors import RankWarning, warn
from eqk._moments.gram import DESIGN_LOSS, EPSILON, TARGET_LOSS
from eqk._moments.sums import Sums
from eqk._solve import doubts
from eqk._solve.coordinates import Coordinates
from eqk._solve.dense import DenseCovariance
from eqk._solve.dependence import Dependence, find_dependence
from eqk._solve.learn import NOISELESS, Precisions, learn
from eqk._solve.normal import NormalSystem
from eqk._solve.null import NullSpace
from eqk._solve.orthogonal import OrthogonalSystem
from eqk._solve.solution import Solution
from eqk._solve.systems import Factorisation, InaccurateError, System
from eqk.basis._prior import Context

# Relative errors of the factorisation.
_REFINABLE = 1e-3  # with more, refining the mean may not converge
_REFINED_ONCE = 1e-12  # with less, one step leaves only rounding

_NO_SPARE = 1e-6  # fewer residual degrees of freedom mean that the fit interpolates


class Settings(NamedTuple):
    """What the user fixed. None is learnt."""

    alphas: Sequence[float | None]  # by penalty
    beta: float | None
    intercept: bool


def solve_fast(sums: Sums, settings: Settings) -> Solution | None:
    """Solve the normal equations. Return None if they would lose too many digits."""
    return interruptible(lambda: _solve_fast(sums, settings), sums.design.width)


def solve_stable(sums: Sums, settings: Settings) -> Solution:
    """Solve by orthogonal transformations of a triangle that is found in double-double."""
    return interruptible(lambda: _solve_stable(sums, settings), sums.design.width)


@np.errstate(all="ignore")
def null_space(sums: Sums, settings: Settings) -> NullSpace:
    """Find the directions that the stable route would drop, without solving."""
    problem = _Problem(sums, settings)
    inputs = problem.coordinates.reduce(sums.gram.triangle().inputs)
    return problem.dependence(inputs, problem.resolutions()[0]).null


class _Problem:
    """The steps that the two routes share."""

    def __init__(self, sums: Sums, settings: Settings) -> None:
        self.design, self.gram, self.settings = sums.design, sums.gram, settings
        for part in self.design.parts:
            if not all(part.categories):
                raise ValueError(f"{part.title} has no levels, since no row counts.")
        if not self.design.width and not settings.intercept:
            raise ValueError("The model has no features and no intercept.")
        self.context = Context(
            settings.alphas,
            settings.intercept,
            self.gram.spread(),
            self.design.parts,
            n_rows=self.gram.count,
        )
        self.coordinates = Coordinates(self.design, self.gram.shift, self.context)
        self.n = self.gram.effective  # the N of the evidence
        depth = self.gram.depth
        self.inputs, self.targets = slice(depth), slice(depth, None)

    def resolutions(self) -> tuple[Array, Array]:
        """Return the norms within which the columns of u, and the targets, are known."""
        # A column is known no better than its values were rounded, nor than the moments hold it.
        gram = self.gram
        errors = gram.floor() + EPSILON**2 * gram.raw_squares()
        of_targets = errors[self.targets]
        of_targets[of_targets == 0] = EPSILON**2 * gram.weight
        of_inputs, of_targets = self.coordinates.reduce_errors(errors[self.inputs], of_targets)
        return np.sqrt(of_inputs), np.sqrt(of_targets)

    def dependence(self, inputs: Array, resolution: Array) -> Dependence:
        return find_dependence(self.design, self.gram, self.coordinates, inputs, resolution)

    def learn(self, system: System, flat: int) -> Precisions:
        alphas, beta, _ = self.settings
        if beta is None and self.n <= max(flat, 1):
            rows = "1 row" if self.n == 1 else f"{self.n:,.10g} rows"
            coefficients = "1 flat coefficient" if flat == 1 else f"{flat:,} flat coefficients"
            hint = "" if self.n else " A row of weight zero does not count."
            raise ValueError(
                f"The noise cannot be estimated from {rows} with {coefficients}. "
                f"Give beta, or more rows.{hint}"
            )
        return learn(system, self.coordinates.penalties, alphas, beta, self.n - flat)

    def design_loss(self, rounded: Array, factor: Factorisation) -> float:
        """Return by how much errors of eps·√(rounded·roundedᵀ) in the moments are magnified."""
        root = self.coordinates.on_moments(factor.root())
        return float(rounded[self.inputs] @ np.einsum("ij,ij->i", root, root))

    def target_loss(self, rounded: Array, found: Precisions, least: Array) -> float:
        """Return the same for the misfits, given the least squares that cancel in each."""
        w = self.coordinates.fit_on_moments(found.factor.mean)
        cancelled = np.maximum(rounded[self.inputs] @ w**2 + rounded[self.targets], least)
        return float((cancelled / np.maximum(found.factor.misfits, self.n / found.betas)).max())

    def refine(self, found: Precisions) -> None:
        """Correct the mean by the residual of the normal equations, taken in double-double."""
        mean = found.factor.mean
        gradient = self.gram.gradient(self.coordinates.fit_on_moments(mean))
        found.factor.correct(self.coordinates.reduce(gradient.T).T - found.penalty[:, None] * mean)

    def finish(
        self,
        system: System,
        found: Precisions,
        error: float,
        dependent: list[int],
        null: NullSpace,
    ) -> Solution:
        coordinates, penalty, factor = self.coordinates, found.penalty, found.factor
        proper = penalty[penalty != 0]
        nu, misfit = (
            self.n - len(penalty) + len(proper),
            found.betas * np.maximum(factor.misfits, 0),
        )
        shared = float(np.log(proper).sum()) - factor.log_determinant + self.gram.log_weight
        shared -= nu * math.log(2 * math.pi)
        log_evidence = 0.5 * (shared + nu * np.log(found.betas) - misfit)
        shares = 1 - penalty * factor.variances
        dofs = np.bincount(coordinates.term + 1, shares, len(self.design.terms) + 1)
        dofs = np.maximum(dofs, 0)  # a term that has shrunk away is left with ±eps
        results = np.concatenate((log_evidence, dofs, found.alphas, factor.mean), axis=None)
        if not np.isfinite(results).all():
            raise ValueError("The posterior overflows float64. Rescale X, y, alpha or beta.")
        for part in self.design.parts:
            part.doubt(self.context)
        root = coordinates.expand(factor.root())
        shift = (
            self.gram.shift.copy() if self.settings.intercept else np.zeros_like(self.gram.shift)
        )
        return Solution(
            design=self.design,
            intercept=self.settings.intercept,
            spread=self.context.spread,
            shift=shift[self.inputs],
            target_shift=shift[self.targets],
            mean=coordinates.expand(factor.mean),
            covariance=DenseCovariance(root if root.size else np.zeros((len(root), 1))),
            alphas=found.alphas,
            betas=found.betas,
            term_dofs=dofs[1:],
            dof=sum(dofs.tolist()),
            log_evidence=log_evidence,
            nu=nu,
            misfit=misfit,
            dependent=np.array(dependent, dtype=np.int64),
            null=null,
            stable=isinstance(system, OrthogonalSystem),
            condition=math.sqrt(_magnification(system, penalty, factor).max(initial=1)),
            error=error,
        )


def _magnification(system: System, penalty: Array, factor: Factorisation) -> Array:
    """Return the variance inflation factors, by which the factorisation magnifies rounding."""
    return (system.diagonal + penalty) * factor.variances


@np.errstate(all="ignore")
def _solve_fast(sums: Sums, settings: Settings) -> Solution | None:
    problem, gram = _Problem(sums, settings), sums.gram
    coordinates = problem.coordinates
    flat = len(coordinates.flat())
    if problem.n <= flat:
        return None
    cross = coordinates.unshift_targets(gram.cross.T, gram.sums[problem.inputs])
    system = NormalSystem(
        coordinates.reduce(coordinates.reduce(gram.inputs).T).T,
        coordinates.reduce(cross.T).T,
        (gram.diagonal if settings.intercept else gram.raw_squares())[problem.targets],
    )
    rounded = np.maximum(gram.rounded, gram.diagonal)

    def loss(penalty: Array, factor: Factorisation) -> float:
        own = _magnification(system, penalty, factor).sum()
        worst = max(own, problem.design_loss(rounded, factor))
        if not worst < DESIGN_LOSS:
            raise InaccurateError
        return float(worst)

    try:
        found = problem.learn(system, flat)
        worst = loss(found.penalty, found.factor)
        # Only the stable route can tell little noise from none.
        if found.ignored or not problem.target_loss(rounded, found, system.squares) < TARGET_LOSS:
            return None
        # A higher maximum of the evidence could hide in a direction that rounding has erased.
        dense = [
            None in settings.alphas[part.penalties] and not part.is_sparse
            for part in sums.design.parts
        ]
        if any(dense):
            bare = np.array([*dense, False])[coordinates.term] & (system.diagonal > 0)
            penalty = np.where(bare, 0, found.penalty)
            loss(penalty, system.factor(penalty))
    except InaccurateError:
        return None
    return problem.finish(system, found, EPSILON * worst, [], NullSpace.empty(gram.depth))


@np.errstate(all="ignore")
def _solve_stable(sums: Sums, settings: Settings) -> Solution:
    problem, gram = _Problem(sums, settings), sums.gram
    coordinates = problem.coordinates
    flat = coordinates.flat()
    if not gram.count and settings.beta is not None and (None in settings.alphas or len(flat)):
        raise ValueError(
            "There are no rows of weight above zero, so the result would be the prior, which must "
            "then be proper: give a positive alpha, intercept=False and no spline."
        )
    inputs, projections, rests = gram.triangle()
    projections = coordinates.unshift_targets(projections, inputs[:, 0])
    inputs = coordinates.reduce(inputs)
    resolution, target_resolution = problem.resolutions()

    dependence = problem.dependence(inputs, resolution)
    dropped = dependence.dropped
    features = [coordinates.feature_of(coordinate) for coordinate in dropped]
    doubt = None
    if len(dependence.reported):  # worded now, while the coordinates still hold the dropped ones
        doubt = doubts.describe_dependence(sums.design, coordinates, dependence)
    if len(dropped):
        kept = np.delete(np.arange(len(resolution)), dropped)
        inputs, resolution = inputs[:, kept], resolution[kept]
        coordinates.keep(kept)

    system = OrthogonalSystem(inputs, projections, rests, resolution, target_resolution)
    found = problem.learn(system, len(flat) - len(dropped))
    error = EPSILON * math.sqrt(_magnification(system, found.penalty, found.factor).sum())
    summing_error = 0.0
    if not gram.is_precise:
        summing_error = EPSILON * max(
            problem.design_loss(gram.rounded, found.factor),
            problem.target_loss(gram.rounded, found, np.zeros(gram.n_targets)),
        )
    elif error < _REFINABLE:
        problem.refine(found)
        if error > _REFINED_ONCE:
            problem.refine(found)
    dependent = [feature for feature in features if feature is not None]
    solution = problem.finish(system, found, max(error, summing_error), dependent, dependence.null)

    if doubt:
        warn(doubt, RankWarning)
    if found.ignored:
        doubts.warn_of_ignored(found.ignored)
    if settings.beta is None and (noiseless := _noiseless(system, found, solution)):
        doubts.warn_of_no_noise(noiseless, gram.n_targets)
    doubts.warn_if_inaccurate(error, summing_error)
    return solution


def _noiseless(system: OrthogonalSystem, found: Precisions, solution: Solution) -> list[int]:
    """Return the targets, of those that had a say, whose noise is only rounding."""
    errors = found.factor.mean * system.resolution[:, None]
    rounding = np.add.reduce(errors * errors) + system.target_resolution**2
    spare = solution.nu - solution.dof + len(found.penalty) - np.count_nonzero(found.penalty)
    noiseless = (spare / found.betas < NOISELESS * rounding).tolist()
    ignored = set(found.ignored)
    return [
        j for j, is_so in enumerate(noiseless) if (is_so or spare < _NO_SPARE) and j not in ignored
    ]
