"""The precisions of greatest evidence. The targets share the ratios λ = α/β."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqk._evidence.band_search import band_ratio, suits_band
from eqk._evidence.climb import REACH, Climber, log_scale
from eqk._evidence.deviance import Start, Unknowns
from eqk._evidence.random_effects import Rules, settled
from eqk._evidence.search import Noise, best_ratio
from eqk._evidence.starts import highest, tilted
from eqk._evidence.systems import Factorisation, InaccurateError, System
from eqk._numerics.block import Array

NOISELESS = 4.0  # a sum of squares within this many times its rounding error is nothing more
_RIGID = 1e40  # times a column's squares: a penalty under which it explains less than rounding


class Precisions(NamedTuple):
    """The outcome of the search."""

    alphas: Array  # (penalties, T)
    betas: Array  # (T,)
    penalty: Array  # Λ
    factor: Factorisation  # at that penalty
    ignored: list[int]  # the targets that had no say in the ratios
    inflation: float = math.inf  # the most that any variance would grow with no penalty at all
    floored: Sequence[int] = ()  # the penalties that are at their floors
    is_reached: bool = True  # False if the search stopped while the evidence was still rising


class _Best(NamedTuple):
    """The best x, and whatever else the search has found there."""

    x: Array
    factor: Factorisation | None = None
    inflation: float = math.inf
    is_reached: bool = True


def _fits_exactly(system: System, free: Array) -> Array:
    """Return a mask of the targets that the `free` coordinates fit to within rounding."""
    errors = np.where(system.resolution > 0, system.resolution**2, 1)
    factor = system.factor(np.where(free, errors, _RIGID * system.diagonal + errors))
    rounding = errors @ np.square(factor.mean) + system.target_resolution**2
    return ~(factor.misfits > NOISELESS * rounding)


def _without_noise(system: System, penalties: Array) -> list[int]:
    """Return the targets whose evidence would outweigh the others', by growing without bound."""
    flat = penalties.sum(axis=0) == 0
    # If the features fit every target, as when there are few rows, only the constant ones differ.
    for free in (flat,) if system.is_rough else (np.ones_like(flat), flat):
        exact = _fits_exactly(system, free)
        if not exact.all():
            return exact.nonzero()[0].tolist()
    return []


def _best(system: System, unknowns: Unknowns, start: Start | None) -> _Best:
    if not len(unknowns):
        return _Best(np.empty(0))
    if start is not None and start.tilt is not None:
        point = tilted(Climber(system, unknowns), unknowns.at(start), start.tilt[unknowns.learnt])
        return _Best(point.x, point.factor)
    diagonal = unknowns.diagonals[0]
    inside = diagonal > 0
    if (
        len(unknowns) > 1
        or np.count_nonzero(unknowns.fixed[inside])
        or not system.has_marginal(inside)
    ):
        earlier = None if start is None else unknowns.at(start)
        point, _, is_reached = highest(Climber(system, unknowns), earlier)
        return _Best(point.x, point.factor, is_reached=is_reached)
    noise = Noise(unknowns.nu, unknowns.beta, 1.0 if unknowns.tied else None)
    if suits_band(int(np.count_nonzero(inside)), len(system.squares), unknowns.nu):
        equations = system.equations(inside, unknowns.fixed)
        ratio = None if equations is None else band_ratio(equations, diagonal[inside], noise)
        del equations  # a whole matrix
        if ratio is not None:
            inflation = math.inf if unknowns.fixed.any() else ratio.inflation
            return _Best(np.array([ratio.at]), inflation=inflation)
    marginal = system.marginal(inside, unknowns.fixed)
    best = best_ratio(marginal, diagonal[inside], noise, log_scale(system, diagonal) + REACH)
    return _Best(np.array([best.at]))


def learn(
    system: System,
    penalties: Array,
    alphas: Sequence[float | None],
    beta: float | None,
    nu: float,
    rules: Rules,
    start: Start | None = None,
) -> Precisions:
    """Maximise the sum of the targets' log evidences over whichever precisions are None.

    To learn them, a level's prior is discounted as its rows were, or it would pass for noise.
    """
    unknowns = faded = Unknowns(penalties, alphas, beta, nu)
    if rules.kept is not None:
        faded = Unknowns(penalties * rules.kept, alphas, beta, nu)
    n_targets, ignored, heard = len(system.squares), [], system
    if n_targets > 1 and len(unknowns) and not unknowns.share_beta:
        ignored = _without_noise(system, penalties)
    if ignored:
        heard = system.of_targets(~np.isin(np.arange(n_targets), ignored))
    x, factor, inflation, is_reached = _best(heard, faded, start)
    if factor is None or ignored:
        factor = system.factor(faded.penalty(x))
    floored: list[int] = []
    has_rules = rules.floored or rules.kept is not None
    if has_rules and (moved := settled(heard, faded, rules, x, factor, start)):
        (x, floored), inflation = moved, math.inf
        factor = system.factor(faded.penalty(x))
    if beta is None and np.count_nonzero(factor.misfits > 0) < n_targets:
        raise InaccurateError
    betas, penalty = unknowns.noise(x).precisions(factor.misfits), unknowns.penalty(x)
    if faded is not unknowns:
        factor = system.factor(penalty)
    found = np.empty((len(alphas), n_targets))
    for i, alpha in enumerate(alphas):
        found[i] = 1.0 if alpha is None else alpha
    for i, ratio in zip(unknowns.learnt, np.exp(x).tolist(), strict=False):
        found[i] = ratio * betas
    return Precisions(found, betas, penalty, factor, ignored, inflation, floored, is_reached)
