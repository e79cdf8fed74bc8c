"""The levels of a column that is read as labels."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._design.label_checks import check_labels
from eqk._design.spellings import Spellings
from eqk._labels import Codebook, Keys, keys_of_levels
from eqk._labels.codebook import sorted_levels
from eqk._labels.keys import CodedKeys, IntegerKeys, TextKeys
from eqk._numerics.block import UNSEEN_CODE, Array
from eqk._rows import Chunk, Column
from eqk._rows.disguises import originals, renamed
from eqk._rows.kinds import Holds, Kinds
from eqk._rows.level_types import examples, refuse_disjoint, refuse_strangers
from eqk._support.cached import cached_property
from eqk._support.errors import listing


def book_of(levels: Sequence[Any]) -> Codebook:
    """Return a book of levels that are Python objects, in their order."""
    return Codebook.of_distinct(keys_of_levels(levels))


@dataclass(frozen=True)
class Levels:
    """A column's distinct values, in the order of their features."""

    column: Column
    book: Codebook = dataclasses.field(default_factory=Codebook, hash=False)  # never added to
    is_known: bool = False  # whether they were listed, or looked for
    is_listed: bool = dataclasses.field(default=False, compare=False)  # by the user
    is_guessed: bool = dataclasses.field(default=False, compare=False)  # from the column's type
    reference: Any = None  # the level to pin; None for the first
    declared: Codebook | None = dataclasses.field(default=None, compare=False)  # an order to keep
    has_stand_in: bool = False  # whether one more place, the last, takes every unseen level

    @cached_property
    def values(self) -> tuple[Any, ...]:
        """The levels as Python objects, for a user to see."""
        return tuple(self.book.levels())

    @cached_property
    def examples(self) -> list[Any]:
        """The first level of each type."""
        return examples(self.book.keys())

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.book)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __len__(self) -> int:
        return len(self.book) + self.has_stand_in

    @property
    def reference_place(self) -> int:
        """Where the level lies that a constraint pins to 0."""
        if self.reference is None:
            return 0
        place = int(self.book.find(keys_of_levels([self.reference]))[0])
        if place < 0 and isinstance(self.reference, str):  # a formula can only quote an interval
            place = next(iter(self.written_as(self.reference)), -1)
        if place < 0:
            raise ValueError(
                f"reference is {self.reference!r}, but the levels of column {self.column!r} are "
                f"{listing(self.values)}."
            )
        return place

    def written_as(self, text: str) -> list[int]:
        """Return the places of the levels that print as this text."""
        kinds = {type(level) for level in self.examples}
        if kinds not in ({int}, {str}):
            return [place for place, level in enumerate(self.values) if f"{level}" == text]
        try:
            level = kinds.pop()(text)
        except ValueError:
            return []
        place = int(self.book.find(keys_of_levels([level]))[0])
        return [place] if place >= 0 and f"{self.book.level(place)}" == text else []

    def unknown(self, keys: Keys) -> Codebook:
        """Return the levels of some keys that are not among these."""
        return Codebook.of(keys[self.book.find(keys) == UNSEEN_CODE] if len(self.book) else keys)

    def unseen(self, chunk: Chunk) -> Codebook | None:
        """Return a chunk's levels that are not among these, if it has any."""
        if not len(self.book):
            keys, found = chunk.keys(self.column), Codebook()
            own = found.add(keys)
            if isinstance(keys, TextKeys):  # so that it is compared once
                chunk.relabel(self.column, CodedKeys(own, found.keys()).lacking(keys.absent))
            return found or None
        codes = chunk.codes(self.column, self.book)
        if codes.min(initial=0) != UNSEEN_CODE:
            return None
        return Codebook.of(chunk.keys(self.column)[codes == UNSEEN_CODE])

    def with_those_of(self, chunk: Chunk) -> "Levels":
        """Add a chunk's levels."""
        if not len(self.book) and isinstance(keys := chunk.keys(self.column), IntegerKeys):
            return self.widened(keys)  # which sorts them sooner than they could be numbered
        return self.widened((self.unseen(chunk) or Codebook()).keys())

    def joined(self, other: "Levels") -> "Levels":
        """Add another's levels."""
        if self.is_known and other.book is self.book:
            return self
        return self.widened(other.book.keys())

    def widened(self, keys: Keys) -> "Levels":
        """Add the levels of some keys: in sorted order, or after those that the user listed."""
        if not len(self.book):
            levels = sorted_levels(keys)
            if not len(levels) and self.is_known:
                return self
        elif new := self.unknown(keys):
            both = self.book.copy()
            both.add(sorted_levels(new.keys()))
            levels = both.keys() if self.is_listed else both.keys()[both.order()]
        else:
            return self
        if self.declared:
            ranks = self.declared.find(levels)
            ranks[ranks < 0] = len(self.declared)
            levels = levels[np.argsort(ranks, kind="stable")]
        return dataclasses.replace(self, book=Codebook.of_distinct(levels), is_known=True)

    def emptied(self) -> "Levels":
        """Return these with none, and open to any."""
        return dataclasses.replace(self, book=Codebook(), is_known=False, is_listed=False)

    def with_stand_in(self) -> "Levels":
        """Return these with a place for all others. They are taken as they come, without doubts."""
        return dataclasses.replace(self, has_stand_in=True, is_listed=True)

    def places_in(self, wider: "Levels") -> Array:
        """Return each level's place among others that include them all."""
        if wider.book is self.book:
            return np.arange(len(self.book))
        places = wider.book.find(self.book.keys())
        if places.min(initial=0) < 0:
            raise KeyError(self.book.level(int(places.argmin())))
        return places.astype(np.intp)

    def codes(self, chunk: Chunk) -> Array:
        """Return the place of each row's level, or a code for one that is missing or unseen."""
        codes = chunk.codes(self.column, self.book)
        if self.has_stand_in:
            return np.where(codes == UNSEEN_CODE, np.int32(len(self.book)), codes)
        return codes

    def recognise(self, chunk: Chunk, held: Kinds) -> None:
        """Give a chunk's levels their known names, and refuse those of another type."""
        column = self.column
        chunk.refuse_rounded(column, held if len(self.book) else None)
        if len(self.book) and (unseen := self.unseen(chunk)):
            new = unseen.keys()
            refuse_strangers(chunk.name, column, self.examples, examples(new))
            if names := originals(column, self.book, new, held[column], chunk.kind(column)):
                chunk.relabel(column, renamed(chunk.keys(column), names))

    def check(self, new: Keys) -> None:
        """Raise if any of some levels, which are not among these, looks like another or none."""
        if len(new):
            check_labels(f"Column {self.column!r}", self._spellings, new)

    def mixes_with(self, other: "Levels") -> bool:
        """Return whether the two can be joined in any order, with no doubt about any level."""
        if self.is_listed or other.is_listed or self.declared or other.declared:
            return self == other
        if list(map(type, self.examples)) != list(map(type, other.examples)):
            return False
        new = self.unknown(other.book.keys())
        return not new or self._spellings.pair_with(new.keys()) is None

    def spelled_as(self, known: "Levels", name: str, old: Holds, new: Holds) -> "Levels":
        """Return these with the known names for the levels that only a cast has changed."""
        refuse_disjoint(name, self.column, known.examples, self.examples)
        if not (unknown := known.unknown(self.book.keys())):
            return self
        if not (names := originals(self.column, known.book, unknown.keys(), old, new)):
            return self
        book = Codebook.of(renamed(self.book.keys(), names))
        if len(book) < len(self.book):  # sums that are apart must stay so
            return self
        return dataclasses.replace(self, book=book)
