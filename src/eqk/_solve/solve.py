"""From moments to a `Solution`, by the fast route or the stable one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqk._block import Array
from eqk._engine import interruptible
from eqk._errors import AccuracyWarning, EvidenceWarning, RankWarning, listing, warn
from eqk._linalg import solve
from eqk._moments.gram import DESIGN_LOSS, EPSILON, TARGET_LOSS, Gram
from eqk._moments.sums import Sums
from eqk._solve.coordinates import Coordinates
from eqk._solve.dense import DenseCovariance
from eqk._solve.learn import Precisions, learn
from eqk._solve.solution import Solution
from eqk._solve.systems import (
    Factorisation,
    InaccurateError,
    NormalSystem,
    RootSystem,
    System,
    dependent_columns,
)
from eqk.basis._prior import Context


class Settings(NamedTuple):
    """What the user fixed. None is learnt."""

    alphas: Sequence[float | None]  # by penalty
    beta: float | None
    intercept: bool


def _context(sums: Sums, settings: Settings) -> Context:
    return Context(settings.alphas, settings.intercept, sums.gram.spread())


def _coordinates(sums: Sums, settings: Settings) -> Coordinates:
    design = sums.design
    for part in design.parts:
        if not all(part.categories):
            raise ValueError(f"{part.title} has no levels, since no row counts.")
    if not design.width and not settings.intercept:
        raise ValueError("The model has no features and no intercept.")
    return Coordinates(design, sums.gram.shift, _context(sums, settings))


def _learn(system: System, coordinates: Coordinates, count: int, settings: Settings) -> Precisions:
    flat = int(np.count_nonzero(coordinates.prior == 0))
    if settings.beta is None and count <= max(flat, 1):
        raise ValueError(
            f"The noise cannot be estimated from {count:,} row{'s' * (count != 1)} with {flat:,} "
            f"flat coefficient{'s' * (flat != 1)}. Give beta, or more rows."
            + " A row of weight zero does not count."
            * (count == 0)
        )
    return learn(system, coordinates, settings.alphas, settings.beta, count - flat)


def _magnification(system: System, penalty: Array, factor: Factorisation) -> Array:
    """Return the variance inflation factors, by which the factorisation magnifies rounding."""
    return (system.diagonal[:-1] + penalty) * factor.variances


def _noise_loss(noise: Array, coordinates: Coordinates, factor: Factorisation) -> float:
    """Return by how much errors of eps·√(noise·noiseᵀ) in the moments are magnified."""
    root = coordinates.on_moments(factor.inverse)
    return float(noise[:-1] @ np.einsum("ij,ij->i", root, root))


def solve_fast(sums: Sums, settings: Settings) -> Solution | None:
    """Solve the normal equations. Return None if they would lose too many digits."""
    return interruptible(lambda: _solve_fast(sums, settings), sums.design.width)


def solve_stable(sums: Sums, settings: Settings) -> Solution:
    """Solve by orthogonal transformations of a root that is found in double-double."""
    return interruptible(lambda: _solve_stable(sums, settings), sums.design.width)


@np.errstate(all="ignore")
def _solve_fast(sums: Sums, settings: Settings) -> Solution | None:
    gram, design = sums.gram, sums.design
    coordinates = _coordinates(sums, settings)
    if gram.count <= np.count_nonzero(coordinates.prior == 0):
        return None
    system = NormalSystem(coordinates.reduce(coordinates.reduce(gram.hi).T).T)
    noise = np.maximum(gram.rounded, gram.diagonal)

    def loss(penalty: Array, factor: Factorisation) -> float:
        own = _magnification(system, penalty, factor).sum()
        worst = max(own, _noise_loss(noise, coordinates, factor))
        if not worst < DESIGN_LOSS:
            raise InaccurateError
        return float(worst)

    try:
        found = _learn(system, coordinates, gram.count, settings)
        worst = loss(found.penalty, found.factor)
        form = coordinates.residual_form(found.factor.mean)
        cancelled = max(noise @ form**2, system.diagonal[-1])
        if not cancelled < TARGET_LOSS * max(found.factor.misfit, gram.count / found.beta):
            raise InaccurateError
        # A higher maximum of the evidence could hide in a direction that rounding has erased.
        dense = [
            None in settings.alphas[part.penalties] and not part.is_sparse for part in design.parts
        ]
        if any(dense):
            bare = np.array([*dense, False])[coordinates.term] & (system.diagonal[:-1] > 0)
            penalty = np.where(bare, 0, found.penalty)
            loss(penalty, system.factor(penalty))
    except InaccurateError:
        return None
    return _finish(sums, settings, coordinates, system, found, EPSILON * worst, [])


@np.errstate(all="ignore")
def _solve_stable(sums: Sums, settings: Settings) -> Solution:
    gram = sums.gram
    coordinates = _coordinates(sums, settings)
    if not gram.count:
        _require_prior(coordinates, settings)
    inputs, projections, rests = gram.triangle()
    root = np.hstack([inputs, projections])
    if rests[0]:
        root = np.vstack([root, np.append(np.zeros(gram.depth), np.sqrt(rests))])
    root = coordinates.reduce(root)
    # A column is known no better than its values were rounded, nor than the moments hold it.
    squares = gram.floor() + EPSILON**2 * gram.raw_squares()
    squares[-1] = squares[-1] or EPSILON**2 * gram.weight
    resolution = np.sqrt(coordinates.reduce_errors(squares))

    flat = (coordinates.prior == 0).nonzero()[0]
    dropped = flat[dependent_columns(root.take(flat, axis=1), resolution[flat])]
    features = [coordinates.feature_of(coordinate) for coordinate in dropped]
    terms = coordinates.term[dropped]
    if len(dropped):
        kept = np.delete(np.arange(len(coordinates.prior) + 1), dropped)
        root, resolution = root[:, kept], resolution[kept]
        coordinates.keep(kept[:-1])

    system = RootSystem(root, resolution)
    found = _learn(system, coordinates, gram.count, settings)
    factor = found.factor
    error = EPSILON * math.sqrt(_magnification(system, found.penalty, factor).sum())
    noise_error = 0.0
    if not gram.is_precise:
        form = coordinates.residual_form(factor.mean)
        cancelled = gram.rounded @ form**2 / max(factor.misfit, gram.count / found.beta)
        noise_error = EPSILON * max(_noise_loss(gram.rounded, coordinates, factor), cancelled)
    elif error < 1e-3:
        for _ in range(1 + (error > 1e-12)):
            _refine(gram, coordinates, found)
    dependent = [feature for feature in features if feature is not None]
    solution = _finish(
        sums, settings, coordinates, system, found, max(error, noise_error), dependent
    )

    if len(dropped):
        _warn_of_dependence(sums, features, terms)
    if settings.beta is None and _is_noiseless(system, found, solution):
        warn(
            "The model fits the targets without noise, so the evidence has no finite maximum in β. "
            "β stopped where rounding takes over, and intervals will be too narrow. Give beta.",
            EvidenceWarning,
        )
    if error > 1e-5 or noise_error > 1e-7:
        digits = max(0, math.floor(-math.log10(solution.error)))
        cause = (
            "The features are nearly dependent: use fewer, or a larger alpha."
            if error > noise_error
            else "The moments were summed in plain doubles: fit from the rows themselves."
        )
        warn(f"Rounding has left about {digits} correct digits. {cause}", AccuracyWarning)
    return solution


def _require_prior(coordinates: Coordinates, settings: Settings) -> None:
    if settings.beta is not None and (None in settings.alphas or not coordinates.prior.all()):
        raise ValueError(
            "There are no rows of weight above zero, so the result would be the prior, which must "
            "then be proper: give a positive alpha, intercept=False and no spline."
        )


def _refine(gram: Gram, coordinates: Coordinates, found: Precisions) -> None:
    """Correct the mean by the residual of the normal equations, taken in double-double."""
    factor = found.factor
    w = -coordinates.residual_form(factor.mean)[:-1, None]
    gradient = coordinates.reduce(np.append(gram.gradient(w), 0)[None])[0, :-1]
    factor.mean = factor.mean + solve(factor.r, gradient - found.penalty * factor.mean)


def _is_noiseless(system: RootSystem, found: Precisions, solution: Solution) -> bool:
    errors = found.factor.mean * system.resolution[:-1]
    rounding = errors.dot(errors) + system.resolution[-1] ** 2
    spare = solution.nu - solution.dof + len(found.penalty) - np.count_nonzero(found.penalty)
    return bool(spare < 1e-6 or spare / found.beta < 4 * rounding)


def _warn_of_dependence(sums: Sums, features: list[int | None], terms: Array) -> None:
    names = ["intercept", *sums.design.names()]
    culprits = [
        f"part of {sums.design.parts[term].title}" if feature is None else names[feature]
        for feature, term in zip(features, terms, strict=True)
    ]
    warn(
        f"Under a flat prior, {listing(list(dict.fromkeys(culprits)))} cannot be told from the "
        "columns before: constant, duplicated or linearly dependent. Such a column gets "
        "coefficient 0 and std NaN.",
        RankWarning,
    )


def _finish(
    sums: Sums,
    settings: Settings,
    coordinates: Coordinates,
    system: System,
    found: Precisions,
    error: float,
    dependent: list[int],
) -> Solution:
    gram, design = sums.gram, sums.design
    alphas, beta, penalty, factor = found
    proper = penalty[penalty != 0]
    nu, misfit = gram.count - len(penalty) + len(proper), beta * max(factor.misfit, 0)
    log_evidence = 0.5 * (
        float(np.log(proper).sum())
        - factor.log_determinant
        + nu * (math.log(beta) - math.log(2 * math.pi) if beta > 0 else math.nan)
        - misfit
        + gram.log_weight
    )
    shares = 1 - penalty * factor.variances
    dofs = np.bincount(coordinates.term + 1, shares, len(design.terms) + 1)
    dofs = np.maximum(dofs, 0)  # a term that has shrunk away is left with ±eps
    root, dof = coordinates.expand(factor.inverse), sum(dofs.tolist())
    if not all(map(math.isfinite, [log_evidence, dof, *alphas.tolist(), *factor.mean.tolist()])):
        raise ValueError("The posterior overflows float64. Rescale X, y, alpha or beta.")
    context = _context(sums, settings)
    for part in design.parts:
        part.doubt(context)
    shift = gram.shift.copy() if settings.intercept else np.zeros_like(gram.shift)
    return Solution(
        design=design,
        intercept=settings.intercept,
        shift=shift[design.layout.inputs],
        target_shift=shift[design.layout.targets],
        mean=coordinates.expand(factor.mean)[:, None],
        covariance=DenseCovariance(root if root.size else np.zeros((len(root), 1))),
        alphas=alphas[:, None],
        betas=np.array([beta]),
        term_dofs=dofs[1:],
        dof=dof,
        log_evidence=np.array([log_evidence]),
        nu=nu,
        misfit=np.array([misfit]),
        dependent=np.array(dependent, dtype=np.int64),
        stable=isinstance(system, RootSystem),
        condition=math.sqrt(_magnification(system, penalty, factor).max(initial=1)),
        error=error,
    )
