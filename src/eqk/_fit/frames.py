"""Learning how each level's intercept and slopes go together.

Their covariance is L·Lᵀ, for L = frame·diag(α)^(−½). The usual search finds α. Between searches,
each axis of the frame gains the multiple of each later one that raises the evidence most: a shear.
The axes are then made orthonormal over the rows again, with the largest variance first. In such a
frame the shears hardly affect the best α, so few rounds are needed. A correlation of ±1 is an axis
whose α is infinite, which takes no care of its own.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eqk._design.part import Part
from eqk._design.slopes import slopes_of
from eqk._evidence.deviance import Start
from eqk._forms.doubts import STILL_RISING
from eqk._forms.problem import Settings
from eqk._forms.solution import Solution
from eqk._forms.solve import solve
from eqk._forms.sums import Sums
from eqk._forms.working import Functions
from eqk._numerics.block import Array

_ROUNDS = 400
# Where levels have faded, α does not maximise the evidence that the shears do. Two axes of nearly
# the same variance could then be straightened to and fro for ever.
_STRAIGHTENINGS_IF_FADED = 12
_LEVEL = 1e-9  # a smaller curvature of the deviance is none
_LEAST_OWN = 1e-13  # of a slot's squares; if the others leave less, it is rounding
# Shears, in units of the ratio of the two axes' spreads among the levels' own estimates.
_PROBE, _SETTLED = 1e-3, 1e-7
_ROUGH_PROBE, _ROUGHLY_SETTLED = 0.1, 1e-2  # for an evidence that is only estimated
# Ratios α/β, in units of a level's mean weight. An axis that has shrunk away is probed as faint,
# since some mix of two such axes may have a variance.
_GONE, _FAINT = 1e8, 1e4


def _with_frame(sums: Sums, part: Part, frame: Array) -> Sums:
    terms, slopes = list(sums.design.terms), slopes_of(part.factors)
    assert slopes is not None
    terms[part.place] = slopes.turned(frame), part.factors[1]
    return sums.with_design(sums.design.with_terms(terms))


def _frame_of(sums: Sums, part: Part) -> Array | None:
    slopes = slopes_of(sums.design.terms[part.place])
    return None if slopes is None else slopes.frame


def _root_over_rows(sums: Sums, part: Part) -> Array:
    """Return the upper Cholesky factor of the mean of h·hᵀ, where h are a row's slots."""
    gram, count = sums.gram, part.factors[0].size
    squares = gram.diagonal[part.span].reshape(count, -1).sum(axis=1)
    products = np.empty((count, count))
    for slot in range(count):
        # As large as the targets, so that the difference below keeps its digits.
        sizes = np.sqrt((gram.diagonal[gram.depth :] + gram.weight) / (squares[slot] or 1))
        w = np.zeros((gram.depth, gram.n_targets))
        w[part.span].reshape(count, -1, gram.n_targets)[slot] = sizes
        pulls = (gram.cross.T - gram.gradient(w))[part.span, 0] / sizes[0]
        products[slot] = pulls.reshape(count, -1).sum(axis=1)
    scale = np.sqrt(np.where(squares > 0, squares, 1))
    if np.linalg.eigvalsh(products / scale / scale[:, None])[0] < _LEAST_OWN:
        raise ValueError(
            f"The covariance of {part.title} cannot be learnt, since one of its slopes' columns is "
            "constant, or repeats the others. Leave that out, or centre it if it is far from 0."
        )
    return np.linalg.cholesky(products / gram.weight).T


def _sheared(frame: Array, axes: tuple[int, int], multiple: float) -> Array:
    moved = frame.copy()
    moved[:, axes[0]] += multiple * frame[:, axes[1]]
    return moved


def _newton(deviance: Callable[[float], float], probe: float) -> float:
    """Return Newton's step from 0, or else one of 1 downhill, shortened until it gains."""
    below, here, above = map(deviance, (-probe, 0, probe))
    slope, curvature = (above - below) / (2 * probe), (above - 2 * here + below) / probe**2
    step = -slope / max(curvature, abs(slope), _LEVEL)
    while abs(step) > 100 * probe and deviance(step) > here:
        step /= 2
    return step


class _Turning:
    """Holds the sums under the latest frames."""

    def __init__(self, sums: Sums, settings: Settings, parts: list[Part], has_rival: bool) -> None:
        self.sums, self._settings, self._parts, self._has_rival = sums, settings, parts, has_rival
        self._roots = [_root_over_rows(sums, part) for part in parts]
        self._straightenings = _ROUNDS if sums.shortfall is None else _STRAIGHTENINGS_IF_FADED
        self.is_new = False  # whether some frame had yet to be learnt
        for part, root in zip(parts, self._roots, strict=True):
            if _frame_of(sums, part) is None:
                self.sums, self.is_new = _with_frame(self.sums, part, np.linalg.inv(root)), True

    def _weight(self, part: Part) -> float:
        return self.sums.gram.weight / len(part.categories[0])

    def _deviance(self, sums: Sums, at: Start, betas: Array) -> float:
        """Return −2·log evidence less a constant, averaged over the targets."""
        beta = float(betas.min())
        settings = Settings((at.ratios * beta).tolist(), beta, self._settings.intercept)
        found = solve(sums, settings, has_rival=self._has_rival) or solve(sums, settings)
        assert found is not None
        deviances = (betas / beta - 1) * found.misfit - 2 * found.log_evidence
        if at.pull is None:
            return float(deviances.mean())
        origin, slope = at.pull
        return float(
            deviances[0] + slope @ Functions(found.shift, found.predictors[:, 0]).at(origin)
        )

    def _shear(
        self, part: Part, axes: tuple[int, int], at: Start, betas: Array, probe: float
    ) -> float:
        """Add a multiple of the second axis to the first, and return how much that matters."""
        sums, frame = self.sums, _frame_of(self.sums, part)
        at = at._replace(ratios=at.ratios.copy())
        own, weight = at.ratios[part.penalties], self._weight(part)
        if is_gone := own[axes[0]] > _GONE * weight:
            own[axes[0]] = _FAINT * weight
        first, second = 1 / own[list(axes)] + 1 / weight
        unit = math.sqrt(second / first)

        def after(step: float) -> Sums:
            assert frame is not None
            return _with_frame(sums, part, _sheared(frame, axes, step * unit))

        step = _newton(lambda step: self._deviance(after(step), at, betas), probe)
        self.sums = after(step)
        return abs(step) / (_FAINT if is_gone else 1)

    def turn(self, start: Start, betas: Array, probe: float) -> tuple[Start, float]:
        """Shear and straighten each frame. Return the new ratios, and the largest shear."""
        start, shears = start._replace(ratios=start.ratios.copy()), []
        self._straightenings -= 1
        for part, root in zip(self._parts, self._roots, strict=True):
            own, weight = start.ratios[part.penalties], self._weight(part)
            for pair in itertools.combinations(range(len(root)), 2):
                shears.append(self._shear(part, pair, start, betas, probe))
            if self._straightenings < 0:
                continue
            # Axes that have shrunk away must differ, to keep their directions.
            own[:] = np.minimum(own, _GONE * weight * 10.0 ** np.arange(1, len(own) + 1))
            axes, spreads, _ = np.linalg.svd(root @ _frame_of(self.sums, part) / np.sqrt(own))
            own[:] = spreads**-2
            self.sums = _with_frame(self.sums, part, np.linalg.solve(root, axes))
        return start, max(shears)


def with_frames(
    sums: Sums, settings: Settings, start: Start | None, *, has_rival: bool
) -> Solution | None:
    """Solve, and learn the frame of each term whose α is learnt. The solution's design has them."""
    parts = [part for part in sums.design.parts if slopes_of(part.factors)]
    parts = [part for part in parts if part.size and set(settings.alphas[part.penalties]) == {None}]
    if not parts or not sums.gram.count:
        return solve(sums, settings, start, has_rival=has_rival)
    turning = _Turning(sums, settings, parts, has_rival)
    if start is not None and start.tilt is not None:  # one round for each of Newton's steps
        start, _ = turning.turn(start, np.array([start.beta]), _PROBE)
        return solve(turning.sums, settings, start, has_rival=has_rival)
    start, last, expected = None if turning.is_new else start, 0.0, math.inf
    for _ in range(_ROUNDS):
        solution = solve(turning.sums, settings, start, has_rival=has_rival)
        if solution is None or expected < _SETTLED:
            return solution
        is_rough = solution.covariance.is_iterative
        start, shear = turning.turn(
            solution.start, solution.betas, _ROUGH_PROBE if is_rough else _PROBE
        )
        is_rounding = last <= shear <= 1 / _FAINT and last > 0
        if is_rounding or shear < (_ROUGHLY_SETTLED if is_rough else _SETTLED):
            return solution
        last, expected = shear, shear**2 / max(last, shear)
    assert solution is not None
    return replace(solution, doubts=[STILL_RISING, *solution.doubts])
