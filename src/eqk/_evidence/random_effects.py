"""Where a random effect's α departs from the evidence's maximum: at its floor, and as rows fade.

Each is an equation for one unknown. They are solved in turn, and the other unknowns climb between.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from eqk._evidence.climb import REACH, Climber, log_scale
from eqk._evidence.deviance import Start, Unknowns
from eqk._evidence.systems import Factorisation, System
from eqk._numerics.block import Array

# In log λ. The first two are from an unknown's own scale.
_NEARLY_FLAT = 16.0
_NEARLY_GONE = 20.0  # beyond it, what is left of the degrees of freedom is mostly rounding
_SETTLED = 1e-9
_ROUNDS = 200
_FORGOTTEN = 1e-6  # a level that has kept less counts for no floor; its part may be rounding
_SILENT = 1e-3  # of a degree of freedom; if no level has kept more, the rows say nothing of α


class Rules(NamedTuple):
    """What the search must know of the categories."""

    floored: Mapping[int, Sequence[int]]  # the penalties that have a floor, and their later axes
    kept: Array | None = None  # the part of each coordinate's degree of freedom that has not faded


def _root(rising: Callable[[float], float], start: float, low: float, high: float) -> float:
    """Return where a function with a slope of about 1 or less is 0, or else the nearer limit."""
    near = min(max(start, low), high)
    known = {near: rising(near)}
    step = -2 * known[near]
    while abs(known[near]) > _SETTLED / 10:
        if (far := min(max(near + step, low), high)) == near:
            break
        known[far] = rising(far)
        if known[far] * known[near] < 0:
            return optimize.brentq(
                lambda x: known.get(x) or rising(x), near, far, xtol=_SETTLED / 10
            )
        near, step = far, 4 * step
    return near


def _log(value: float) -> float:
    return math.log(max(value, sys.float_info.min))


def _moved(x: Array, place: int, value: float) -> Array:
    x = x.copy()
    x[place] = value
    return x


class _Floor:
    """The √(k/2) degrees of freedom that a term keeps, of the k that it would have if flat.

    Where penalties overlap, they are counted on the coordinates that this one alone reaches.

    For the first axis of random slopes, k is what it would add to the `later` axes, or else 1. Its
    own count jumps as it turns past a direction that flat terms partly explain, and just beside
    that direction only a huge variance would reach the floor.
    """

    def __init__(self, system: System, unknowns: Unknowns, rules: Rules, place: int) -> None:
        self._system, self._unknowns, self.place = system, unknowns, place
        axes = rules.floored[unknowns.learnt[place]]
        self._later = [other for other, own in enumerate(unknowns.learnt) if own in axes]
        reaches = unknowns.diagonals > 0
        self._alone = reaches & (reaches.sum(axis=0) == 1) & (unknowns.fixed == 0)
        self._least: float | None = None
        self._live = 1.0  # the effective share of the levels, by Kish's count
        if rules.kept is not None:
            self._alone &= rules.kept > _FORGOTTEN
            kept = rules.kept[self._alone[place] & (system.diagonal > 0)]
            self._live = kept.mean() ** 2 / np.square(kept).mean() if kept.size else 1.0
        self._size = int(self._alone[place].sum())

    def _least_of(self, k: int) -> float:
        """Return √(k/2), or as large a share of k as its live levels alone would keep."""
        return k / math.sqrt(2 * max(1, k * self._live))

    def _dof(self, x: Array, places: list[int], factor: Factorisation | None = None) -> float:
        penalty, inside = self._unknowns.penalty(x), self._alone[places].any(axis=0)
        return float((factor or self._system.factor(penalty)).shares(penalty)[inside].sum())

    def _scale(self, place: int) -> float:
        return log_scale(self._system, self._unknowns.diagonals[place] * self._alone[place])

    def _nearly_flat(self, place: int) -> float:
        return self._scale(place) + max(-_NEARLY_FLAT, self._system.weakest or -math.inf)

    def _dof_if_flat(self, x: Array, places: list[int]) -> int:
        for place in places:
            x = _moved(x, place, self._nearly_flat(place))
        return round(self._dof(x, places)) if places else 0

    def is_broken(self, x: Array, factor: Factorisation) -> bool:
        """Return whether the term has too few."""
        if (dof := self._dof(x, [self.place], factor)) >= self._least_of(self._size):
            return False
        if self._least is None:
            whole = self._dof_if_flat(x, [self.place, *self._later])
            added = whole - self._dof_if_flat(x, self._later)
            self._least = self._least_of(max(1, added)) if whole > 0 else 0.0
        return self._least > max(0, dof)

    def ceiling(self, x: Array) -> float:
        """Return the log λ that leaves it just enough."""
        least, place = self._least, self.place
        assert least

        def lack(value: float) -> float:
            return math.log(least) - _log(self._dof(_moved(x, place, value), [place]))

        highest = self._scale(place) + math.log(self._size / least)
        return _root(lack, x[place], self._nearly_flat(place), highest)


def _balanced(climber: Climber, kept: Array, x: Array, place: int, ceiling: float) -> float:
    """Return the log λ at which a term's cost under its prior equals the dof that it has kept."""
    unknowns, scale = climber.unknowns, climber.scale[place]

    def excess(value: float) -> float:
        at = _moved(x, place, value)
        penalty, own = unknowns.penalty(at), math.exp(value) * unknowns.diagonals[place]
        factor, inside = climber.system.factor(penalty), own > 0
        betas = unknowns.noise(at).precisions(factor.misfits)
        cost = own @ np.square(factor.mean) @ betas / len(betas)
        dof = (kept * factor.shares(penalty))[inside] @ (own[inside] / penalty[inside])
        if unknowns.tied and place == unknowns.noise_place:
            cost, dof = cost + unknowns.nu, dof + betas @ factor.misfits / len(betas)
        return _log(cost) - _log(dof)

    return _root(excess, x[place], scale - 2 * REACH, min(scale + _NEARLY_GONE, ceiling))


def _silent(climber: Climber, kept: Array, x: Array, places: list[int]) -> list[int]:
    """Return the terms whose levels have all faded, but for any that flat terms explain."""
    unknowns, found = climber.unknowns, []
    for place in places:
        inside = unknowns.diagonals[place] > 0
        if kept[inside].min() < _SILENT:
            penalty = unknowns.penalty(_moved(x, place, climber.scale[place]))
            if (kept * climber.system.factor(penalty).shares(penalty))[inside].max() < _SILENT:
                found.append(place)
    return found


def settled(
    system: System,
    unknowns: Unknowns,
    rules: Rules,
    x: Array,
    at_x: Factorisation,
    start: Start | None,
) -> tuple[Array, list[int]] | None:
    """Return another x and the penalties that are at their floors, or None if x may stay.

    The unknowns' penalties are scaled by `rules.kept`, as they were when x was found. A term of
    which forgetting has left nothing to learn from keeps the ratio of the `start`.
    """
    places = [place for place, own in enumerate(unknowns.learnt) if own in rules.floored]
    floors = [_Floor(system, unknowns, rules, place) for place in places]
    fades: Any = np.zeros(len(x), dtype=bool)
    if rules.kept is not None:
        fades = ((unknowns.diagonals > 0) & (rules.kept < 1)).any(axis=1)
    if not fades.any() and not any(floor.is_broken(x, at_x) for floor in floors):
        return None

    climber, ceilings = Climber(system, unknowns), np.full(len(x), np.inf)
    fading = np.flatnonzero(fades).tolist()
    if start is not None and rules.kept is not None:
        earlier = unknowns.at(start)
        terms = [place for place in fading if place < len(unknowns.learnt)]
        silent = _silent(climber, rules.kept, earlier, terms)
        x = np.where(np.isin(range(len(x)), silent), earlier, x)
        floors = [floor for floor in floors if floor.place not in silent]
        fading = [place for place in fading if place not in silent]

    def solved(x: Array) -> Array:
        """Solve each equation in turn, and note the ceilings."""
        x = x.copy()
        for floor in floors:
            place, is_held = floor.place, x[floor.place] >= ceilings[floor.place]
            if is_held or floor.is_broken(x, system.factor(unknowns.penalty(x))):
                x[place] = ceilings[place] = floor.ceiling(x)
        for place in fading:
            assert rules.kept is not None
            x[place] = _balanced(climber, rules.kept, x, place, ceilings[place])
        return x

    pace, last, is_settled = 1.0, np.zeros(len(x)), False
    for _ in range(_ROUNDS):
        move = (target := solved(x)) - x
        if is_settled and pace * np.abs(move).max() < _SETTLED:
            break
        if -move @ last > last @ last / 2:  # the other unknowns are swinging it to and fro
            pace /= 2
        x, last = target - (1 - pace) * move, move
        ceilings[target >= ceilings] = x[target >= ceilings]
        point, is_settled = climber.newton(climber.evidence.at(x), fades, ceilings)
        x = point.x
    return target, [unknowns.learnt[place] for place in places if target[place] >= ceilings[place]]
