"""The levels of a column that is read as labels."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._block import MISSING_CODE, UNSEEN_CODE, Array
from eqk._cached import cached_property
from eqk._data import Chunk, Column
from eqk._data.kinds import Holds
from eqk._data.levels import (
    disguised,
    doubt_look_alikes,
    refuse_disjoint,
    refuse_strangers,
    renamed,
)
from eqk._data.values import sort_levels
from eqk._errors import listing


@dataclass(frozen=True)
class Levels:
    """A column's distinct values, in the order of their features."""

    column: Column
    values: tuple[Any, ...] = ()
    is_known: bool = False  # whether they were listed, or looked for
    is_listed: bool = dataclasses.field(default=False, compare=False)  # by the user
    reference: Any = None  # the level to pin; None for the first
    declared: tuple[Any, ...] = dataclasses.field(default=(), compare=False)  # an order to keep
    has_stand_in: bool = False  # whether one more place, the last, takes every unseen level

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.values)}

    def __len__(self) -> int:
        return len(self.values) + self.has_stand_in

    @property
    def reference_place(self) -> int:
        """Where the level lies that a constraint pins to 0."""
        if self.reference is None:
            return 0
        if self.unknown([self.reference]):
            raise ValueError(
                f"reference is {self.reference!r}, but the levels of column {self.column!r} are "
                f"{listing(self.values)}."
            )
        return self._codes[self.reference]

    def unknown(self, levels: Iterable[Any]) -> list[Any]:
        """Return those of some levels that are not among these."""
        return [level for level in levels if level not in self._codes]

    def widened(self, levels: Iterable[Any]) -> "Levels":
        """Add levels: in sorted order, or after those that the user listed."""
        new, old = self.unknown(levels), list(self.values)
        if not new and self.is_known:
            return self
        values = old + sort_levels(new) if self.is_listed else sort_levels(old + new)
        if self.declared:
            ranks = {level: rank for rank, level in enumerate(self.declared)}
            values.sort(key=lambda level: ranks.get(level, len(ranks)))
        return dataclasses.replace(self, values=tuple(values), is_known=True)

    def with_stand_in(self) -> "Levels":
        """Return these with a place for all others. They are taken as they come, without doubts."""
        return dataclasses.replace(self, has_stand_in=True, is_listed=True)

    def places_in(self, wider: "Levels") -> Array:
        """Return each level's place among others that include them all."""
        return np.array([wider._codes[level] for level in self.values], dtype=np.intp)

    def codes(self, chunk: Chunk) -> Array:
        """Return the place of each row's level, or a code for one that is missing or unseen."""
        found, codes = chunk.labels(self.column)
        unseen = len(self.values) if self.has_stand_in else UNSEEN_CODE
        recode = [self._codes.get(level, unseen) for level in found]
        return np.array([*recode, MISSING_CODE], dtype=np.int32)[codes]

    def recognise(self, chunk: Chunk, held: Holds) -> None:
        """Give a chunk's levels their known names, and refuse those of another type."""
        labels = chunk.labels(self.column)
        if self.values and (new := self.unknown(labels.levels)):
            refuse_strangers(chunk.name, self.column, self.values, new)
            if originals := disguised(self.column, self._codes, new, held, chunk.kind(self.column)):
                chunk.relabel(self.column, renamed(labels, originals))

    def doubt(self, levels: Iterable[Any]) -> None:
        """Warn if any of some levels is new, but looks like another."""
        doubt_look_alikes(self.column, self.values, self.unknown(levels))

    def spelled_as(self, known: "Levels", name: str, old: Holds, new: Holds) -> "Levels":
        """Return these with the known names for the levels that only a cast has changed."""
        refuse_disjoint(name, self.column, known.values, self.values)
        originals = disguised(self.column, known._codes, self.values, old, new)
        values = tuple(originals.get(level, level) for level in self.values)
        if not originals or len(set(values)) < len(values):  # sums that are apart must stay so
            return self
        return dataclasses.replace(self, values=values)
