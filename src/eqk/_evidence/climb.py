"""Climbing the evidence over several unknowns, from a given start.

Unknowns whose diagonals overlap form a group. A sweep gives each group in turn the best common
factor over its whole range, Newton's method polishes all together, and the two alternate until the
sweep finds nothing better.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from eqk._evidence.deviance import Evidence, Point, Unknowns
from eqk._evidence.search import Noise, best_ratio
from eqk._evidence.systems import InaccurateError, Marginal, System
from eqk._numerics.block import Array
from eqk._numerics.lapack import eigh

REACH = 30.0  # in log λ, from an unknown's own scale to where its coordinates have shrunk away
_WIDEST_SWEPT = 1000  # coordinates; a wider group's spectrum costs more than all of Newton's steps
_SCAN = np.arange(6.0, -25, -3)  # about an unknown's scale, in steps that Newton's can span
_ROUNDS = 20
_NEWTON_STEPS = 12
_LONGEST_STEP = 4.0  # in log λ
_TAIL = 0.02  # a slope, and the gap from a step to 1, under which a term is only fading away
_LAST_STEP = 5e-5  # in log λ; a shorter step of Newton's leaves an error of about 1e-9
_ROUGH_STEP = 5e-3  # in log λ; estimates of the traces err by more
_STEP_LENGTHS = 0.25 ** np.arange(6)

# In units of the deviance.
_LEVEL = 1e-9  # a smaller slope, curvature or rise is none
_LAST_GAIN = 1e-10  # a step of Newton's that gains less leaves an error of about its square
_ROUGH_GAIN = 1e-3  # by estimates
_BETTER = 1e-7  # the least gain that makes another maximum of it
_STILL_RISING = 1e-3  # a gain in the last round that could matter to a user
_ROUNDING = 1e-12  # relative to the deviance's terms


class Group(NamedTuple):
    """Unknowns whose diagonals overlap."""

    members: list[int]
    inside: Array  # a mask of the coordinates that they reach
    holds_noise: bool  # whether the first member's λ is 1/β
    is_swept: bool  # whether a spectrum gives its best common factor
    is_scanned: bool  # whether its members must also be tried one by one


def log_scale(system: System, diagonal: Array) -> float:
    """Return about the log λ at which a penalty begins to shrink all that it reaches."""
    inside = diagonal > 0
    ratios = system.diagonal[inside] / diagonal[inside]
    return math.log(ratios.sum() / len(ratios) or 1.0)


def _groups(system: System, unknowns: Unknowns) -> list[Group]:
    """Return the groups, those most like the targets first: never in the order of the terms."""
    cross = system.cross() / np.sqrt(np.where(system.squares > 0, system.squares, 1))
    likeness = np.square(cross).sum(axis=1) / np.where(system.diagonal > 0, system.diagonal, 1)
    reach = unknowns.diagonals > 0
    strength = unknowns.diagonals @ likeness / unknowns.diagonals.sum(axis=1)
    noise_place = unknowns.noise_place

    labels = np.arange(len(unknowns))
    for i in (reach & (reach.sum(axis=0) > 1)).any(axis=1).nonzero()[0]:
        labels[np.isin(labels, labels[(reach & reach[i]).any(axis=1)])] = labels[i]
    linked: dict[int, list[int]] = {}
    for i in sorted(range(len(unknowns)), key=lambda i: (i != noise_place, -strength[i])):
        linked.setdefault(labels[i], []).append(i)

    groups = []
    for members in linked.values():
        inside = reach[members].sum(axis=0) > 0
        meets_fixed = np.count_nonzero(unknowns.fixed[inside]) > 0
        is_narrow = np.count_nonzero(inside) <= _WIDEST_SWEPT
        is_swept = not meets_fixed and is_narrow and system.has_marginal(inside)
        is_scanned = meets_fixed or len(members) > 1
        holds_noise = noise_place in members
        groups.append(Group(members, inside, holds_noise, bool(is_swept), bool(is_scanned)))
    return sorted(groups, key=lambda group: (group.holds_noise, -likeness[group.inside].sum()))


class Summit(NamedTuple):
    """Where a climb ended."""

    point: Point
    marginals: dict[int, Marginal]  # of each group that was swept there, by its place
    is_reached: bool  # False if the evidence was still rising


class Climber:
    """The moves of the search. It keeps the range of each unknown, outside which all is level."""

    def __init__(self, system: System, unknowns: Unknowns) -> None:
        self.system, self.unknowns = system, unknowns
        self.evidence = Evidence(system, unknowns)
        self.groups = _groups(system, unknowns)
        self.scale = np.array([log_scale(system, diagonal) for diagonal in unknowns.diagonals])
        self.start = self.scale - (0 if system.is_rough else 2)  # iteration gains by a prior
        self._low, self._high = self.scale - 2 * REACH, self.scale + REACH
        if system.weakest is not None:
            for group in self.groups:
                if not (group.is_swept or group.is_scanned):  # of several, one may rightly vanish
                    self._low[group.members] = self.scale[group.members] + system.weakest
        self._limits = np.where(self._low > self.scale - 2 * REACH, self._low, -np.inf)
        if unknowns.tied:
            last = unknowns.noise_place
            variance = math.log((system.squares.mean() or 1) / unknowns.nu)
            self.start[last] = self.scale[last] = variance
            self._low[last], self._high[last] = variance - 3 * REACH, variance + REACH
            self._limits[last] = -np.inf

    def _rounding(self, point: Point) -> float:
        return _ROUNDING * (abs(point.deviance) + self.unknowns.nu)

    def beats(self, point: Point, other: Point) -> bool:
        """Return whether a point is higher than another by more than rounding."""
        return point.deviance < other.deviance - _BETTER - self._rounding(other)

    def rescale(self, x: Array, group: Group, marginal: Marginal, noise: Noise) -> None:
        """Move a group's x by the best common factor."""
        members, lead = group.members, group.members[0]
        offsets = x[members] - x[lead]
        prior = (np.exp(offsets) @ self.unknowns.diagonals[members])[group.inside]
        best = best_ratio(marginal, prior, noise, self.scale[lead] + REACH)
        if len(members) == 1:
            x[lead], self._low[lead], self._high[lead] = best
        else:
            x[members] = np.minimum(best.at + offsets, self._high[members])
            self._low[members] = np.minimum(self._low[members], x[members])

    def _scan(self, x: Array, group: Group) -> None:
        """Try each member over its range, since Newton's method cannot leave a level stretch."""
        best = self.evidence.at(x.copy())
        for member in group.members:
            for log_ratio in self.scale[member] + _SCAN:
                trial = best.x.copy()
                trial[member] = log_ratio
                with contextlib.suppress(InaccurateError):
                    point = self.evidence.at(trial)
                    if self.beats(point, best):
                        best = point
        x[:] = best.x

    def sweep(self, x: Array, skip: Group | None = None) -> tuple[Point, dict[int, Marginal]]:
        """Improve each group in turn. Return the new point and the marginals met on the way."""
        x, marginals = x.copy(), {}
        for place, group in enumerate(self.groups):
            if group is skip:
                continue
            if group.is_swept:
                marginals[place] = self.system.marginal(group.inside, self.unknowns.penalty(x))
                noise = self.unknowns.noise(x)
                if group.holds_noise:
                    noise = Noise(noise.nu, alpha=1.0)
                self.rescale(x, group, marginals[place], noise)
            if group.is_scanned:
                self._scan(x, group)
        return self.evidence.at(x), marginals

    def newton(
        self, point: Point, held: Array | bool = False, ceilings: Array | float = math.inf
    ) -> tuple[Point, bool]:
        """Return a better point, and whether Newton's method can get no further."""
        # Another start may have drawn the limits around itself.
        low = np.where(held, point.x, np.minimum(self._low, point.x))
        high = np.where(held, point.x, np.maximum(np.minimum(self._high, ceilings), point.x))
        last = np.zeros(len(low))
        for _ in range(_NEWTON_STEPS):
            gradient, hessian = self.evidence.derivatives(point)
            free = np.where(gradient > 0, point.x > low, point.x < high)
            free &= np.abs(gradient) + np.abs(hessian.diagonal()) > _LEVEL
            if np.abs(gradient[free]).max(initial=0) < _LEVEL:
                return point, True
            curvature, axes = eigh(hessian[free][:, free])
            step = np.zeros(len(free))
            step[free] = -axes @ (gradient[free] @ axes / np.maximum(np.abs(curvature), _LEVEL))
            # As a term shrinks away the deviance falls like exp(−x), and each step would be 1.
            if not self.system.is_rough:
                step[(np.abs(step - 1) < _TAIL) & (np.abs(gradient) < _TAIL)] = _LONGEST_STEP
            step /= max(1, np.abs(step).max() / _LONGEST_STEP)
            if self.system.is_rough:  # its gradient is all that can be followed
                # A step that turns back by as much shows the estimates' noise, and ends the search.
                is_noise = -step @ last > last @ last / 2 and np.abs(last).max() < 1
                if is_noise or np.abs(step).max() < _ROUGH_STEP or -gradient @ step < _ROUGH_GAIN:
                    return point, True
                last = step.clip(-2, 2)
                point = self.evidence.at((point.x + last).clip(low, high))
                continue
            for length in _STEP_LENGTHS:
                trial = self.evidence.at((point.x + length * step).clip(low, high))
                if trial.deviance <= point.deviance + _LEVEL + self._rounding(point):
                    break
            else:
                return point, True
            point = trial
            if -gradient @ step < _LAST_GAIN or np.abs(step).max() < _LAST_STEP:
                return point, True
        return point, False

    def climb(self, point: Point) -> Summit:
        """Go on until neither Newton's method nor a sweep finds anything better."""
        for _ in range(_ROUNDS):
            polished, is_settled = self.newton(point)
            swept, marginals = self.sweep(polished.x)
            point = swept if swept.deviance <= polished.deviance + _BETTER else polished
            if is_settled and not self.beats(swept, polished):
                return Summit(point, marginals, bool((point.x > self._limits).all()))
        return Summit(point, marginals, polished.deviance - point.deviance <= _STILL_RISING)
