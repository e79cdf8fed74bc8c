"""A slower search for α and θ, for when they and the mode, moving together, swing or crawl.

They are held until the mode is found. A search from there has the evidence's true slope, and a
secant through the last few such searches (Anderson's) says where to hold them next.

Where the evidence is nearly level, a search may leap past the maximum however close it began. Only
its direction then counts, and a value's reach is halved whenever that turns.
"""

import numpy as np

from eqk._numerics.block import Array

_PATIENCE = 3  # steps, over which their size must fall
_LEAST_GAIN = 4.0  # by this factor
_FOUND = 1e-3  # a step's size at the mode, over that of the last step that searched
_LONGEST = 1.5  # move of a logarithm
_MEMORY = 4  # searches
_FAINT = 1e-3  # an effect under which the evidence is too level for a secant
_MOST_SECANTS = 30
_MOST_LEAPS = 4  # back and forth, of one value
_GROWTH = 1.2  # of a reach, while the direction stays
_BRACKETED = 1e-3  # a move of a logarithm, times its effect, at which the halving ends


class Holding:
    """Watches the steps whose search is local. Their `effects`, up to 1, are the values' on η."""

    def __init__(self) -> None:
        self.values: Array | None = None  # for the next step, if it is not to search
        self.is_slow = self.is_final = False
        self._sizes: list[float] = []  # of the steps that searched
        self._searches: list[Array] = []  # from a mode: the log values, and their move
        self._effects: Array | float = 0.0  # where they were last held
        self._reach: Array | float = _LONGEST

    def held(self, effects: Array, size: float, error: float) -> None:
        """Take in a step that did not search, and let go if it has found the mode."""
        if not self.is_final and size < max(_FOUND * self._sizes[-1], 1e2 * error):
            self.values, self._effects = None, effects

    def searched(self, start: Array, found: Array, effects: Array, size: float) -> None:
        """Take in a step that searched."""
        self._sizes.append(size)
        if self.is_slow:
            self.values, has = found.copy(), found > 0
            x, effects = np.log(start[has]), np.maximum(effects, self._effects)[has]
            move = np.clip(np.log(found[has]) - x, -_LONGEST, _LONGEST)
            self._searches.append(np.stack([x, move]))
            moves = np.array(self._searches)[:, 1] * (effects > _FAINT)
            n_leaps = np.sum(moves[1:] * moves[:-1] < -_LONGEST, axis=0).max()
            is_stuck = n_leaps >= _MOST_LEAPS or len(moves) > _MOST_SECANTS
            step = self._halved(move, effects) if is_stuck else self._secant(move, effects)
            self.values[has] = np.exp(x + step)
        elif len(self._sizes) > _PATIENCE and _LEAST_GAIN * size > self._sizes[-1 - _PATIENCE]:
            self.is_slow, self.values = True, start

    def _secant(self, move: Array, effects: Array) -> Array:
        counts = effects > _FAINT
        recent, weights = self._searches[-min(counts.sum() + 1, _MEMORY) :], effects * counts
        steps, changes = np.diff(recent, axis=0).transpose(1, 2, 0)
        mix = np.linalg.lstsq(weights[:, None] * changes, weights * move, rcond=1e-3)[0]
        step = move - (steps + changes) @ mix
        if not step @ (weights * move) > 0:  # the evidence is not concave here
            step = 2 * move
        return np.where(counts, step / max(1, np.abs(step * counts).max() / _LONGEST), move)

    def _halved(self, move: Array, effects: Array) -> Array:
        has_turned = move * self._searches[-2][1] < 0
        self._reach = np.minimum(self._reach * np.where(has_turned, 0.5, _GROWTH), _LONGEST)
        step = np.clip(move, -self._reach, self._reach)
        self.is_final = bool(np.abs(step * effects).max() < _BRACKETED)
        return step
