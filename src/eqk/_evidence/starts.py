"""More starts for the search, where terms compete for one signal.

Whichever term takes a shared signal first leaves the others nothing to gain, so each such choice is
a maximum of its own. A term is crowded if the others, as fitted, can imitate it. Each crowded term
is given a start at which it has the signal to itself. Overlapping penalties also get a start, and
so do terms whose α is given, since they compete with the noise.
"""

import contextlib
from functools import partial

import numpy as np

from eqk._evidence.climb import REACH, Climber, Group, Summit
from eqk._evidence.deviance import Point, Tilt
from eqk._evidence.search import Noise
from eqk._evidence.systems import InaccurateError, Marginal, column_squares
from eqk._numerics.block import Array

_CROWDED = 0.5  # the share of its squares that a direction must keep from the other terms
_SLOPING = 8.0  # in log λ from an unknown's scale; further out, the evidence is nearly level
_NOT_YET_LEVEL = 12.0  # from here, Newton's method can still bring back a term that shrank away
_QUIET = 10.0  # in log β; so much less noise overcomes any prior that the evidence could outweigh
_MOST_STARTS = 4  # so that the cost does not grow with the number of terms


def _shrunk_away(climber: Climber, x: Array) -> Array:
    """Return x with every learnt α so large that its term is left only its flat directions."""
    x = x.copy()
    learnt = len(climber.unknowns.learnt)
    x[:learnt] = climber.scale[:learnt] + REACH
    return x


def _share_kept(beside: Marginal, alone: Array, projections: Array, prior: Array) -> float:
    """Return the least share that the others leave, of a column or of the fit to the targets."""
    squares = column_squares(alone)
    real = squares > beside.resolution**2
    shares = column_squares(beside.inputs)[real] / squares[real]
    # The coefficients with which the term would begin to fit, as its penalty came down.
    directions = alone.T @ projections / prior[:, None]
    directions /= np.abs(directions).max() or 1
    whole = np.square(alone @ directions).sum()
    of_fit = np.square(beside.inputs @ directions).sum() / whole if whole else 1.0
    return float(shares.min(initial=of_fit))


def _crowded(climber: Climber, summit: Summit) -> list[Group]:
    """Return the groups that deserve a start, the most crowded first."""
    groups, x = climber.groups, summit.point.x
    places = [place for place in summit.marginals if not groups[place].holds_noise]
    if len(groups) < 2 or not places:
        return []
    inside = np.any([groups[place].inside for place in places], axis=0)
    try:
        bare = climber.system.marginal(inside, climber.unknowns.penalty(_shrunk_away(climber, x)))
    except InaccurateError:  # together they can fit anything
        return [groups[place] for place in places]
    projections = bare.projections / np.sqrt(summit.point.factor.misfits)
    prior, shares = climber.unknowns.diagonals.sum(axis=0), {}
    for place in places:
        own = groups[place].inside
        alone = bare.inputs[:, own[inside]]
        shares[place] = _share_kept(summit.marginals[place], alone, projections, prior[own])
    places.sort(key=shares.__getitem__)
    return [groups[place] for place in places if shares[place] < _CROWDED]


def _start_for(climber: Climber, group: Group, best: Point) -> Point:
    """Fit one group alone, and then the others to what it leaves."""
    x = _shrunk_away(climber, best.x)
    marginal = climber.system.marginal(group.inside, climber.unknowns.penalty(x))
    # The noise is held where it was found, or the others' signal would pass for noise.
    betas = climber.unknowns.noise(best.x).precisions(best.factor.misfits)
    marginal = marginal._replace(
        projections=marginal.projections * np.sqrt(betas), rests=marginal.rests * betas
    )
    climber.rescale(x, group, marginal, Noise(climber.unknowns.nu, beta=1.0))
    return climber.sweep(x, skip=group)[0]


def _start_within(climber: Climber, group: Group, best: Point) -> Point:
    """Put overlapping penalties where each has an effect, so that all can move at once."""
    x = best.x.copy()
    learnt = [member for member in group.members if member < len(climber.unknowns.learnt)]
    x[learnt] = climber.scale[learnt]
    return climber.evidence.at(x)


def _competes_with_noise(climber: Climber) -> bool:
    """Return whether some α is given beside learnt ones, in a system that can bear a weak prior."""
    return climber.unknowns.tied and len(climber.unknowns) > 1 and not climber.system.is_rough


def _start_quietly(climber: Climber, best: Point) -> Point:
    """Take for noise only what a very large β leaves unexplained, with no term shrunk away."""
    unknowns, at, point = climber.unknowns, climber.evidence.at, best
    with contextlib.suppress(InaccurateError):  # then it is as quiet as this system can be
        point = at(np.minimum(best.x, climber.start) - _QUIET)
        while climber.beats(quieter := at(point.x - _QUIET), point):
            point = quieter
        residuals = point.factor.misfits - unknowns.penalty(point.x) @ np.square(point.factor.mean)
        share = residuals.mean() / unknowns.nu / np.exp(point.x[unknowns.noise_place])
        point = at(point.x + np.log(max(share, np.exp(-_QUIET))))
    return point


def _resumed(climber: Climber, x: Array) -> Summit | None:
    """Climb from an earlier maximum. Return None if the usual starts might end elsewhere.

    They might if terms compete, or on a level stretch, where Newton's method alone stops anywhere.
    """
    if any(group.is_scanned for group in climber.groups) or _competes_with_noise(climber):
        return None
    unswept = [group.members[0] for group in climber.groups if not group.is_swept]

    def is_level(x: Array) -> bool:
        return bool((np.abs(x - climber.scale)[unswept] > _SLOPING).any())

    if is_level(x):
        return None
    try:
        summit = climber.climb(climber.evidence.at(np.minimum(x, climber.scale + REACH)))
    except InaccurateError:
        return None
    is_sure = summit.is_reached and not is_level(summit.point.x)
    return summit if is_sure and not _crowded(climber, summit) else None


def highest(climber: Climber, earlier: Array | None) -> Summit:
    """Return the highest maximum that any start leads to. An `earlier` x only saves steps."""
    if earlier is not None and (summit := _resumed(climber, earlier)) is not None:
        return summit
    summit = climber.climb(climber.sweep(climber.start)[0])
    crowded = _crowded(climber, summit)[:_MOST_STARTS]
    overlapping = [group for group in climber.groups if group.is_scanned][:_MOST_STARTS]
    starts = [partial(_start_for, climber, group) for group in crowded]
    starts += [partial(_start_within, climber, group) for group in overlapping]
    if _competes_with_noise(climber):
        starts.append(partial(_start_quietly, climber))
    for start in starts:
        point = climber.newton(start(summit.point))[0]
        if climber.beats(point, summit.point):
            summit = climber.climb(point)
    return summit


def tilted(climber: Climber, x: Array, slopes: Array) -> Point:
    """Return the maximum near x, once the unknowns have a tilt with these slopes there."""
    climber.unknowns.tilt = Tilt.through(x, slopes, climber.scale)
    point = climber.evidence.at(np.minimum(x, climber.scale + _NOT_YET_LEVEL))
    for _ in range(_MOST_STARTS):
        point, is_settled = climber.newton(point)
        if is_settled:
            break
    return point
