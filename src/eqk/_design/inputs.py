"""The columns that some terms read, and the checks that rows hold what they should there."""

import itertools
from collections.abc import Sequence

import numpy as np

from eqk._design.features import Category, Features
from eqk._design.part import Part
from eqk._design.response import Response
from eqk._numerics.block import UNSEEN_CODE, Array, Outcome, Status, Tally
from eqk._rows import Chunk, Column
from eqk._rows.derived import refuse_literal, underlying
from eqk._rows.kind_changes import (
    change_error,
    changes,
    refuse_other_lengths,
    require_days,
)
from eqk._rows.kinds import Holds, Kinds
from eqk._sources import Rows
from eqk._support.cached import cached_property


class Stopped(Exception):
    """A task was told to give up, so nobody is waiting for its result."""


class Inputs:
    """The side of a design that faces the rows."""

    def __init__(self, factors: list[Features], columns: Sequence[Column], kinds: Kinds) -> None:
        self.factors = factors  # of all the terms
        self.columns = columns  # that the rows must have
        self.kinds = kinds  # what those held in the rows that it was made for
        self.categories = tuple([own.levels for own in factors if isinstance(own, Category)])

    @cached_property
    def numeric(self) -> Sequence[Column]:
        """The columns read as numbers."""
        inputs = [f.columns for f in self.factors if f.columns and not isinstance(f, Category)]
        return inputs[0] if len(inputs) == 1 else tuple(dict.fromkeys(itertools.chain(*inputs)))

    @cached_property
    def labelled(self) -> Sequence[Column]:
        """The columns read as labels."""
        return tuple(dict.fromkeys(levels.column for levels in self.categories))

    @cached_property
    def cyclic(self) -> Sequence[Column]:
        """The columns that cycles read."""
        return [factor.columns[0] for factor in self.factors if factor.traits.is_cyclic]

    @cached_property
    def derived(self) -> frozenset[Column]:
        """The names, such as "log(x)", that terms read and that are made from `columns`."""
        if isinstance(self.columns, range):
            return frozenset()
        return frozenset((*self.numeric, *self.labelled)).difference(self.columns)

    def columns_for(self, part: Part | Features) -> Sequence[Column]:
        """Return the columns that rows must have for one term, or one factor."""
        if self.derived.isdisjoint(part.columns):
            return part.columns
        return underlying(part.columns, set(self.columns))

    @cached_property
    def _timed(self) -> list[Column]:
        """The columns read as numbers that held times or durations."""
        if not self.kinds.has_times:
            return []
        return [c for c in self.numeric if self.kinds[c] in (Holds.TIMES, Holds.DURATIONS)]

    def match(self, rows: Rows) -> Rows:
        """Find the columns in later rows, and refuse those that hold another kind of value."""
        rows = rows.expecting(self.kinds)
        refuse_literal(rows.name, self.derived, rows.source.schema.names, self.columns)
        refuse_other_lengths(rows.name, self.kinds, rows.schema.kinds)  # ahead of absent items
        return self.checked(rows.matched(self.columns))

    def checked(self, rows: Rows) -> Rows:
        """Refuse the columns of matched rows that hold another kind of value."""
        refuse_other_lengths(rows.name, self.kinds, rows.schema.kinds)
        for column, old, new in changes(self.kinds, rows.schema.kinds, self.columns, rows.aliases):
            # An array of numbers has no other way than days to hold a time.
            if rows.schema.named or new != "numbers":
                raise change_error(rows.name, column, old, new)
        return rows

    def recognise(self, chunk: Chunk) -> None:
        """Give a chunk's levels their known names, and refuse those of another type."""
        for levels in self.categories:
            levels.recognise(chunk, self.kinds)

    def _check_values(self, chunk: Chunk, drop: bool) -> None:
        """Check what only the values can show, against what the columns held before."""
        for column in self._timed:
            if chunk.kind(column).quantity == "numbers":
                require_days(chunk.name, column, self.kinds[column], chunk.strips([column])[0])
        self.recognise(chunk)
        for levels in self.categories:
            if levels.is_listed or not (unseen := levels.unseen(chunk)):
                continue
            if (counted := self.counted(chunk, drop)) is not None:
                unseen = levels.unknown(chunk.keys(levels.column)[counted])
            if not chunk.declares(levels.column):
                levels.check(unseen.keys())

    def missing(self, chunk: Chunk) -> Array:
        """Return which rows have a missing value."""
        return chunk.missing(self.numeric, self.labelled)

    def counted(self, chunk: Chunk, drop: bool) -> Array | None:
        """Return which rows are neither dropped nor of weight 0; None if no row can be either."""
        counted = ~self.missing(chunk) if drop else None
        if (weights := Response.weights_of(chunk)) is None:
            return counted
        return weights != 0 if counted is None else counted & (weights != 0)

    def check(self, outcome: Outcome, chunk: Chunk, *, drop: bool) -> Tally | None:
        """Return a kernel's tally, or turn its status into an error that names the cause."""
        if outcome.status == Status.STOPPED:
            raise Stopped
        if outcome.status:
            chunk.check(self.numeric, self.labelled, drop)
            raise ValueError(
                f"The values of {chunk.name} overflow float64 in the arithmetic, somewhere from "
                f"{chunk.place(0)} to {chunk.place(chunk.n - 1)}. Rescale the columns."
            )
        return outcome.tally

    def refuse_unseen(
        self, chunk: Chunk, column: Column, codes: Array, drop: bool, why: str
    ) -> None:
        """Raise for the first row that counts among those whose code is that of no level."""
        strange = codes == UNSEEN_CODE
        if not strange.any():
            return
        if drop:
            strange &= ~self.missing(chunk)
        if "y" in chunk.sides and (weights := Response.weights_of(chunk)) is not None:
            strange &= weights != 0
        if strange.any():
            row = int(np.argmax(strange))
            level = chunk.keys(column).level(row)
            raise ValueError(f"{chunk.name} has {level!r} in {chunk.place(row, column)}, {why}")
