"""Reading a frame's columns by the names that a model has for them, derived ones too."""

import datetime as dt
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from eqk._labels import Codebook, Keys, keys_of
from eqk._labels.keys import CrossedKeys
from eqk._labels.values import spelling
from eqk._numerics.block import Array
from eqk._rows.derivatives import derivative
from eqk._rows.derived import recipe
from eqk._rows.expression import ARITHMETIC, COLUMN, CROSS, EXACT_BELOW, Expr, NotFinite, Use
from eqk._rows.frame import Column, Frame
from eqk._rows.kinds import Holds

NOT_NUMBERS = {Holds.LABELS: "text", Holds.TIMES: "dates", Holds.DURATIONS: "durations"}
NO_ARITHMETIC = (
    "Arithmetic on columns would merge levels. For a level for each pair write a:b, and for the "
    "arithmetic put I() around it."
)


class OutsideDomain(Exception):
    """A value that has no finite image. `Chunk` words the error, as it knows the row numbers."""

    def __init__(self, name: Column, value: float, row: int, column: Column) -> None:
        self.name, self.value, self.row, self.column = name, value, row, column


class ColumnReader(NamedTuple):
    """A frame, and how names lead to its columns."""

    frame: Frame
    argument: str
    aliases: Mapping[Column, Column] | None = None  # the model's columns, as the frame knows them
    given: Mapping[Column, Array] | None = None  # numbers that `numbers` returns for some of those

    def own(self, columns: Sequence[Column]) -> Sequence[Column]:
        """Return columns as the frame knows them. A derived one keeps its name."""
        return columns if self.aliases is None else [self.aliases.get(c, c) for c in columns]

    def recipes(self, columns: Sequence[Column]) -> dict[Column, Expr]:
        """Return how those of some columns that the frame does not hold are derived."""
        if not len(columns) or not isinstance(columns[0], str):  # positions derive nothing
            return {}
        present = self.frame.schema.names if self.aliases is None else self.aliases
        return {c: found for c in columns if c not in present and (found := recipe(c, present))}

    def numbers(self, columns: Sequence[Column]) -> tuple[Array, ...]:
        """Return columns as 1-D or 2-D arrays, to be read side by side."""
        if given := self.given:
            own = self._replace(given=None)
            return tuple(given[c] if c in given else own.numbers([c])[0] for c in columns)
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

    def derivative(self, name: Column, column: Column) -> Array | float:
        """Return the derivative in a column of one that is known to have no value out of domain."""
        if (found := self.recipes([name]).get(name)) is None:
            return float(name == column)
        read = functools.partial(self._operand, name, found)
        return derivative(found, column, lambda node: node.evaluate(read, self.kind))

    def keys(self, column: Column) -> Keys:
        """Return one column as labels."""
        found = self.recipes([column]).get(column)
        if found is None:
            return self.frame.keys(self.own([column])[0])
        return self._keys(column, found)

    def kind(self, column: Column) -> Holds:
        """Return what a column holds."""
        found = self.recipes([column]).get(column)
        if found is None:
            return self.frame.schema.kinds[self.own([column])[0]]
        return self.kind(found.value) if found.function == COLUMN else found.holds

    def _keys(self, name: Column, found: Expr) -> Keys:
        if found.function == COLUMN:
            return self.keys(found.value)
        if found.function == CROSS:
            return CrossedKeys([self._keys(name, part) for part in found.operands])
        is_bare = found.text.strip("() ") == found.source.strip("() ")  # with no I() around it
        merges = found.function in ARITHMETIC or (
            found.function in ("&", "|") and any(o.function == COLUMN for o in found.operands)
        )
        if is_bare and merges and len(found.columns) > 1:
            raise ValueError(f"{name!r} is to give labels. {NO_ARITHMETIC}")
        values = self._computed(name, found)
        if found.holds == Holds.TRUTH:
            return keys_of(values == 1).lacking(np.isnan(values))
        return keys_of(values)

    def _computed(self, name: Column, found: Expr) -> Array:
        if found.function == CROSS:
            raise TypeError(
                f"{name!r} crosses columns of {self.argument}, which gives labels where numbers "
                "are needed. Use a Categorical term for it, or multiply terms with *."
            )
        try:
            return found.evaluate(functools.partial(self._operand, name, found), self.kind)
        except NotFinite as error:
            operand = error.operand
            column = self.own([operand.value])[0] if operand.function == COLUMN else operand.text
            raise OutsideDomain(name, error.value, error.row, column) from None

    def _operand(self, name: Column, found: Expr, column: Column, use: Use) -> Array:
        """Return one of the columns that `name` is derived from."""
        (own,) = self.own([column])
        kind = self.frame.schema.kinds[own]
        if use is Use.TEXT:
            return self._texts(name, own, kind, set(found.quoted(str(column))))
        if held := NOT_NUMBERS.get(kind):
            raise TypeError(
                f"{name!r} needs numbers, but column {own!r} of {self.argument} holds {held}. "
                "Convert the column to numbers."
            )
        x = self.frame.numbers([own])[0].reshape(-1).astype(np.float64, copy=False)
        if (is_infinite := np.isinf(x)).any():
            row = int(np.argmax(is_infinite))
            raise OutsideDomain(name, float(x[row]), row, own)
        if use is Use.EXACT and kind == Holds.EXACT and (np.abs(x) >= EXACT_BELOW).any():
            levels = self.frame.keys(own).tolist()
            return np.array([np.nan if v is None else int(v) for v in levels], dtype=object)
        return x

    def _texts(self, name: Column, own: Column, kind: Holds, quoted: set[str]) -> Array:
        """Return labels as they print, so that intervals too can be compared with text."""
        book = Codebook()
        codes, levels = book.add(self.frame.keys(own)), book.levels()
        for level in levels:
            if kind != Holds.LABELS or isinstance(level, bytes | dt.datetime):
                raise TypeError(
                    f"{name!r} compares text, but column {own!r} of {self.argument} holds "
                    f"{level!r}. Convert the column to text."
                )
        texts, wanted = list(map(str, levels)), {spelling(text): text for text in quoted}
        for text in texts if wanted and own not in self.frame.schema.kinds.declared else ():
            if text not in quoted and (other := wanted.get(spelling(text))) is not None:
                raise ValueError(
                    f"{name!r} compares with {other!r}, but column {own!r} of {self.argument} has "
                    f"{text!r}, which only looks like it. Spell them alike. If they do differ, "
                    "give the column a type that declares its categories."
                )
        return np.array([*texts, np.nan], dtype=object)[codes]  # −1 is missing
