"""A label for each row, in arrays."""

import datetime as dt
import enum
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqk._labels.hashing import ERRORS, SALTS, combined, hash_levels
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.twins.codes import mixed

Index = slice | Array  # some rows


class Form(enum.Enum):
    """What 64 bits stand for: the type of a level, and the dtype that reads them."""

    INTEGER = (int, "int64")
    UNSIGNED = (int, "uint64")
    TRUTH = (int, "bool")
    TIME = (dt.datetime, "datetime64[us]")
    DURATION = (dt.timedelta, "timedelta64[us]")

    def __init__(self, kind: type, dtype: str) -> None:
        self.kind, self.dtype = kind, dtype


class Keys(ABC):
    """A label for each row. They may share the memory of their column."""

    absent: Array | None = None  # which rows have no label; None if all have one
    is_plain = True  # whether the levels are all of one type, and none is held as a Python object

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _take(self, rows: Index) -> "Keys":
        """Return some rows, without regard to which are missing."""

    @abstractmethod
    def _hashes(self) -> Array: ...

    @abstractmethod
    def _levels(self) -> list[Any]: ...

    def __getitem__(self, rows: Index) -> "Keys":
        if not isinstance(rows, slice) and rows.dtype == bool:
            if len(rows) != len(self):
                raise IndexError(f"A mask of {len(rows):,} rows does not fit {len(self):,} keys.")
            rows = rows.nonzero()[0]
        return self._take(rows).lacking(None if self.absent is None else self.absent[rows])

    def lacking(self, absent: Array | None) -> "Keys":
        """Mark more rows of some new keys as missing, in place."""
        if absent is not None and absent.any():
            self.absent = absent if self.absent is None else self.absent | absent
        return self

    def missing(self) -> Array:
        """Return which rows have no label."""
        return np.zeros(len(self), dtype=bool) if self.absent is None else self.absent.copy()

    def hashes(self) -> Array:
        """Return a uint64 for each row that depends on its level alone; 0 if it has none."""
        if self.absent is None:
            return self._hashes()
        hashes = np.zeros(len(self), dtype=np.uint64)
        hashes[~self.absent] = self[~self.absent].hashes()
        return hashes

    def tolist(self) -> list[Any]:
        """Return each row's level as a Python object, or None."""
        if self.absent is None:
            return self._levels()
        present = iter(self[~self.absent].tolist())
        return [None if is_absent else next(present) for is_absent in self.absent.tolist()]

    def level(self, row: int) -> Any:
        """Return one row's level."""
        return self[np.array([row])].tolist()[0]


class IntegerKeys(Keys):
    """Labels of 64 bits."""

    def __init__(self, values: Array, form: Form = Form.INTEGER) -> None:
        self.values, self.form = np.ascontiguousarray(values, dtype=np.int64), form

    def __len__(self) -> int:
        return len(self.values)

    def _take(self, rows: Index) -> Keys:
        return IntegerKeys(self.values[rows], self.form)

    def _hashes(self) -> Array:
        return mixed(self.values.view(np.uint64) ^ np.uint64(SALTS.get(self.form.kind, 0)))

    def _levels(self) -> list[Any]:
        return list(self.values.astype(self.form.dtype).tolist())


class TextKeys(Keys):
    """Spans of UTF-8."""

    _hashed: Array | None = None

    def __init__(self, data: Array, starts: Array, stops: Array) -> None:
        self.data = data
        self.starts = np.ascontiguousarray(starts, dtype=np.int64)
        self.stops = np.ascontiguousarray(stops, dtype=np.int64)
        self.text = data, self.starts, self.stops  # what the kernels read

    def packed(self) -> tuple[Array, Array]:
        """Return the rows' bytes end to end, and their edges."""
        offsets = np.zeros(len(self) + 1, dtype=np.int64)
        np.cumsum(self.stops - self.starts, out=offsets[1:])
        data = np.empty(offsets[-1], dtype=np.uint8)
        kernels().pack_text(self.text, data)
        return data, offsets

    def __reduce__(self) -> tuple[Any, ...]:
        data, offsets = self.packed()
        return TextKeys, (data, offsets[:-1], offsets[1:]), {"absent": self.absent}

    def __len__(self) -> int:
        return len(self.starts)

    def _take(self, rows: Index) -> Keys:
        return TextKeys(self.data, self.starts[rows], self.stops[rows])

    def _hashes(self) -> Array:
        if self._hashed is None:
            hashes = np.empty(len(self), dtype=np.uint64)
            kernels().hash_text(self.text, hashes)
            hashes.flags.writeable = False
            self._hashed = hashes
        return self._hashed

    def _levels(self) -> list[Any]:
        data, spans = self.data.data, zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        return [str(data[start:stop], "utf-8", ERRORS) for start, stop in spans]


class ObjectKeys(Keys):
    """Levels of any type, as `as_level` leaves them."""

    is_plain = False

    def __init__(self, levels: Sequence[Any] | Array) -> None:
        if not isinstance(levels, np.ndarray):
            levels = np.fromiter(levels, dtype=object, count=len(levels))
        self.values = levels

    def __len__(self) -> int:
        return len(self.values)

    def _take(self, rows: Index) -> Keys:
        return ObjectKeys(self.values[rows])

    def _hashes(self) -> Array:
        return hash_levels(self._levels())

    def _levels(self) -> list[Any]:
        return list(self.values.tolist())


class CodedKeys(Keys):
    """Places in a dictionary, whose entries may be unused, repeated or missing."""

    def __init__(self, codes: Array, dictionary: Keys) -> None:
        self.codes, self.dictionary = codes, dictionary
        self.is_plain = dictionary.is_plain

    @classmethod
    def of(cls, codes: Array, dictionary: Keys) -> Keys:
        """Return the keys of codes that are negative where a row has no label."""
        absent = codes < 0
        if dictionary.absent is not None:
            absent |= dictionary.absent[codes]
        return cls(codes, dictionary).lacking(absent)

    def __len__(self) -> int:
        return len(self.codes)

    def _take(self, rows: Index) -> Keys:
        return CodedKeys(self.codes[rows], self.dictionary)

    def _hashes(self) -> Array:
        if len(self.dictionary) <= len(self):
            return self.dictionary.hashes()[self.codes]
        return self.dictionary[self.codes].hashes()

    def _levels(self) -> list[Any]:
        return self.dictionary[self.codes].tolist()


class CrossedKeys(Keys):
    """Tuples, a column at a time."""

    def __init__(self, parts: Sequence[Keys]) -> None:
        self.parts = parts
        self.is_plain = all(part.is_plain for part in parts)
        for part in parts:
            self.lacking(part.absent)

    def __len__(self) -> int:
        return len(self.parts[0])

    def _take(self, rows: Index) -> Keys:
        return CrossedKeys([part[rows] for part in self.parts])

    def _hashes(self) -> Array:
        return combined((part.hashes() for part in self.parts), len(self))

    def _levels(self) -> list[Any]:
        return list(zip(*(part.tolist() for part in self.parts), strict=True))
