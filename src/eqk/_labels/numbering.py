"""A growing table that numbers int64 keys in the order first seen."""

import numpy as np

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array

_MOST_LEVELS = 2**31 - 1  # codes are int32
_SPARSEST = 8  # slots a level, up to which direct indexing takes no more memory than hashing may
_FIRST_ROOM = 1024
_QUICK_ROOM = 1 << 18  # below this, rehashing costs more than spare memory does


def with_room(array: Array, used: int, needed: int) -> Array:
    """Return an array of at least `needed` rows with the first `used` of this one, then zeros."""
    if needed <= len(array):
        return array
    larger = np.zeros((max(needed, len(array) * 3 // 2), *array.shape[1:]), dtype=array.dtype)
    larger[:used] = array[:used]
    return larger


def sorting_order(values: Array) -> Array:
    """Return the permutation that sorts distinct 64-bit integers."""
    if (values[1:] > values[:-1]).all():
        return np.arange(len(values))
    low, bits = values.min(), len(values).bit_length()
    if int(values.max()) - int(low) >= 1 << (63 - bits):
        return np.argsort(values)
    # NumPy sorts numbers several times faster than it sorts their places.
    packed = (values - low).view(np.int64) << bits | np.arange(len(values))
    packed.sort()
    return packed & ((1 << bits) - 1)


def sorted_if_dense(values: Array) -> Array | None:
    """Return the distinct ones of some integers in order, if their range is not much longer."""
    low, high = int(values.min()), int(values.max())
    if high - low >= _SPARSEST * len(values):
        return None
    is_present = np.zeros(high - low + 1, dtype=bool)
    is_present[values - low] = True
    return np.flatnonzero(is_present) + low


class IntegerTable:
    """Indexed directly while the keys are dense, and by their hashes otherwise."""

    def __init__(self, distinct: Array | None = None) -> None:
        self.count = 0
        self._levels, self._slots = np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int32)
        self._low: int | None = 0  # the key of the first slot; None if they are hashed
        if distinct is not None and len(distinct):
            count = len(distinct)
            self._grow(int(distinct.min()), int(distinct.max()), count, count, least=count)
            self.add(distinct)

    @property
    def values(self) -> Array:
        """The levels. Later additions leave this array as it is."""
        return self._levels[: self.count]

    def find(self, keys: Array) -> Array:
        """Return each key's code, or UNSEEN_CODE."""
        out = np.empty(len(keys), dtype=np.int32)
        kernels().code_integers(keys, self._slots, self._low, self._levels, self.count, False, out)
        return out

    def add(self, keys: Array) -> Array:
        """Return each key's code, giving the next to each that is new."""
        out, done, bounds = np.empty(len(keys), dtype=np.int32), 0, None
        while True:
            more, self.count = kernels().code_integers(
                keys[done:], self._slots, self._low, self._levels, self.count, True, out[done:]
            )
            if (done := done + more) == len(keys):
                return out
            if self.count == _MOST_LEVELS:
                raise ValueError(f"A column of labels may have at most {_MOST_LEVELS:,} levels.")
            bounds = bounds or (int(keys[done:].min()), int(keys[done:].max()))
            coming, room = len(keys) - done, len(self._levels)
            if self.count == room:
                room = max(room * (8 if room < _QUICK_ROOM else 2), min(coming, _FIRST_ROOM))
            self._grow(*bounds, coming, min(room, _MOST_LEVELS))

    def _grow(self, low: int, high: int, coming: int, room: int, least: int = 0) -> None:
        """Make room for so many levels, and for `coming` keys in a range, at `least` some new."""
        known = self.values
        if self._low is not None and self._low <= low and high < self._low + len(self._slots):
            self._levels = with_room(self._levels, self.count, room)
            return
        if self.count:
            low, high = min(low, int(known.min())), max(high, int(known.max()))
        span = high - low + 1
        if span <= max(_SPARSEST * max(self.count, least), 2 * coming, _FIRST_ROOM):
            margin = span // 2 if self.count else 0  # so that keys in order seldom fall outside
            self._low = max(low - margin, -(2**63))
            size = high + margin + 1 - self._low
            room = max(room, min(span, self.count + coming))
        else:
            size = 1 << (2 * room - 1).bit_length()
            self._low, room = None, min(size // 2, _MOST_LEVELS)
        self._levels, self._slots = np.empty(room, dtype=np.int64), np.zeros(size, dtype=np.int32)
        out = np.empty(self.count, dtype=np.int32)
        kernels().code_integers(known, self._slots, self._low, self._levels, 0, True, out)
