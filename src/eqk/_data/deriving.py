"""Reading a frame's columns by the names that a model has for them, derived ones too."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from eqk._block import Array
from eqk._data.codebook import Keys, keys_of
from eqk._data.codebook.keys import CrossedKeys
from eqk._data.derived import CROSS, Derived, recipe
from eqk._data.frame import Column, Frame
from eqk._data.kinds import Holds

_FUNCTIONS = {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt}
_NOT_NUMBERS = {Holds.LABELS: "text", Holds.TIMES: "dates", Holds.DURATIONS: "durations"}


class OutsideDomain(Exception):
    """A value that has no finite image. `Chunk` words the error, as it knows the row numbers."""

    def __init__(self, name: Column, value: float, row: int, column: Column) -> None:
        self.name, self.value, self.row, self.column = name, value, row, column


class ColumnReader(NamedTuple):
    """A frame, and how names lead to its columns."""

    frame: Frame
    argument: str
    aliases: Mapping[Column, Column] | None = None  # the model's columns, as the frame knows them

    def own(self, columns: Sequence[Column]) -> Sequence[Column]:
        """Return columns as the frame knows them. A derived one keeps its name."""
        return columns if self.aliases is None else [self.aliases.get(c, c) for c in columns]

    def recipes(self, columns: Sequence[Column]) -> dict[Column, Derived]:
        """Return how those of some columns that the frame does not hold are derived."""
        if not len(columns) or not isinstance(columns[0], str):  # positions derive nothing
            return {}
        present = self.frame.schema.names if self.aliases is None else self.aliases
        return {c: found for c in columns if c not in present and (found := recipe(c, present))}

    def numbers(self, columns: Sequence[Column]) -> tuple[Array, ...]:
        """Return columns as 1-D or 2-D arrays, to be read side by side."""
        recipes = self.recipes(columns)
        if not recipes:
            return self.frame.numbers(self.own(columns))
        strips: list[Array] = []
        for is_derived, run in itertools.groupby(columns, recipes.__contains__):
            if is_derived:
                strips += [self._computed(name, recipes[name]) for name in run]
            else:
                strips += self.frame.numbers(self.own(list(run)))
        return tuple(strips)

    def keys(self, column: Column) -> Keys:
        """Return one column as labels."""
        found = self.recipes([column]).get(column)
        if found is None:
            return self.frame.keys(self.own([column])[0])
        if found.function == CROSS:
            return CrossedKeys([self.frame.keys(part) for part in self.own(found.columns)])
        return keys_of(self._computed(column, found))

    def kind(self, column: Column) -> Holds:
        """Return what a column holds."""
        found = self.recipes([column]).get(column)
        if found is None:
            return self.frame.schema.kinds[self.own([column])[0]]
        return Holds.LABELS if found.function == CROSS else Holds.FLOAT64

    def _computed(self, name: Column, found: Derived) -> Array:
        if found.function == CROSS:
            raise TypeError(
                f"{name!r} crosses columns of {self.argument}, which gives labels where numbers "
                "are needed. Use a Categorical term for it, or multiply terms with *."
            )
        (column,) = self.own(found.columns)
        if held := _NOT_NUMBERS.get(self.frame.schema.kinds[column]):
            raise TypeError(
                f"{name!r} needs numbers, but column {column!r} of {self.argument} holds {held}. "
                "Convert the column to numbers."
            )
        x = self.frame.numbers([column])[0].reshape(-1).astype(np.float64, copy=False)
        with np.errstate(all="ignore"):
            values = _FUNCTIONS[found.function](x) if found.power is None else x**found.power
        doubtful = ~(np.isfinite(values) & np.isfinite(x))
        if doubtful.any():
            # A NaN that arithmetic made must not pass for a missing value, and be dropped.
            if (outside := doubtful & ~np.isnan(x)).any():
                row = int(np.argmax(outside))
                raise OutsideDomain(name, float(x[row]), row, column)
            values[doubtful] = np.nan  # NaN to the power 0 is 1
        return values
