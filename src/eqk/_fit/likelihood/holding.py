"""A slower search for α, for when α and the mode, moving together, swing or crawl.

α is held until the mode is found. A search from there has the evidence's true slope, and a secant
through the last few such searches (Anderson's) says where to hold α next.
"""

import numpy as np

from eqk._forms.solution import Solution
from eqk._numerics.block import Array

_PATIENCE = 3  # steps, over which their size must fall
_LEAST_GAIN = 4.0  # by this factor
_FOUND = 1e-3  # a step's size at the mode, over that of the last step that searched
_LONGEST = 1.5  # move of log α
_MEMORY = 4  # searches


class Holding:
    """Watches the steps whose search is local."""

    def __init__(self) -> None:
        self.ratios: Array | None = None  # α/β for the next step, if it is not to search
        self._sizes: list[float] = []  # of the steps that searched
        self._is_slow = False
        self._searches: list[Array] = []  # from a mode: the log ratios, and their move

    def holds(self, start: Array, solution: Solution, size: float) -> bool:
        """Take in a step whose search, if any, began at `start`. Say if the next is held."""
        if self.ratios is not None:
            if size < max(_FOUND * self._sizes[-1], 1e2 * solution.error):
                self.ratios = None
            return self.ratios is not None
        self._sizes.append(size)
        if self._is_slow:
            self.ratios, has = solution.ratios.copy(), solution.ratios > 0
            self.ratios[has] = np.exp(self._next(np.log(start[has]), np.log(self.ratios[has])))
        elif len(self._sizes) > _PATIENCE and _LEAST_GAIN * size > self._sizes[-1 - _PATIENCE]:
            self._is_slow, self.ratios = True, start
        return self._is_slow

    def _next(self, x: Array, found: Array) -> Array:
        move = np.clip(found - x, -_LONGEST, _LONGEST)
        self._searches = [*self._searches, np.stack([x, move])][-min(len(x) + 1, _MEMORY) :]
        steps, changes = np.diff(self._searches, axis=0).transpose(1, 2, 0)
        step = move - (steps + changes) @ np.linalg.lstsq(changes, move, rcond=1e-3)[0]
        if not step @ move > 0:  # the evidence is not concave here
            step = 2 * move
        return x + step / max(1, np.abs(step).max() / _LONGEST)
