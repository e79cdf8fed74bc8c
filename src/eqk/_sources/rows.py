"""A source with its sides and a selection: what every call that takes rows works on."""

import dataclasses
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np

from eqk._labels import Codebook
from eqk._numerics.block import Array
from eqk._rows.chunk import Chunk, Named
from eqk._rows.convert import as_side
from eqk._rows.frame import ArrayFrame, Column, Frame, Schema
from eqk._rows.kinds import Kinds
from eqk._rows.targets import Targets, targets_in
from eqk._sources.beside import (
    aligned,
    feature_schema,
    index_hint,
    named_targets,
    read_by,
    require_features,
)
from eqk._sources.opening import open_query, open_source
from eqk._sources.order import check_indexes, index_of, joined_index
from eqk._sources.partitioned import DaskSource, is_dask
from eqk._sources.selection import Selection, as_selection, pick, resolve
from eqk._sources.source import MemorySource, Source
from eqk._sources.streams import StreamSource
from eqk._support.cached import cached_property
from eqk._support.errors import listing


def open_rows(X: Any, name: str = "X", **sides: Any) -> "Rows":
    """Describe rows without reading them. Sides that are None are left out."""
    return Rows(open_source(X, name)).beside(**sides)


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows, as many times as the source allows."""

    source: Source
    sides: Mapping[str, Any] = field(default_factory=dict)  # each a Side or a Dask collection
    takes: frozenset[str] = frozenset()  # the sides that this call accepts from tuple batches
    selections: tuple[Selection, ...] = ()  # applied in turn
    selected_sides: Mapping[str, Frame] = field(default_factory=dict)  # as long as the selection
    needed: Sequence[Column] | None = None  # the source's columns to read
    aliases: Mapping[Column, Column] | None = None
    indexes: Mapping[str, Any] = field(default_factory=dict)  # the sides' own, from pandas
    kept: tuple[Column, ...] = ()  # columns that the caller returns beside each row's results
    is_watched: bool = False  # whether a function's passes are compared by value
    outcomes: tuple[Hashable, ...] = ()  # the two labels that y holds for 0 and 1, if it is text
    coded: Mapping[Column, tuple[Codebook, Array]] = field(default_factory=dict)  # rows in memory

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def in_memory(self) -> bool:
        return type(self.source) is MemorySource

    @property
    def distributed(self) -> bool:
        return type(self.source) is DaskSource and not self.selections

    @property
    def is_vector(self) -> bool:
        """Whether the rows came as a 1-D array."""
        return isinstance(self.source, MemorySource) and self.source.is_vector

    @property
    def numbers(self) -> Array | None:
        """The source, if it is an array in memory with columns of numbers."""
        frame = getattr(self.source, "frame", None)
        if type(frame) is not ArrayFrame or not self.schema.columns:
            return None
        return frame.array if frame.array.dtype.kind in "biuf" else None

    @property
    def index(self) -> Any:
        """The pandas index of rows in memory that are not selected, or None."""
        return None if self.selections else self.source.index

    def keeping(self, names: Iterable[Column]) -> "Rows":
        """Read these columns too. They tell the rows apart, so results need no fixed order."""
        schema = self.source.schema
        kept = tuple(dict.fromkeys(map(str, names) if schema.named else names))
        if absent := [column for column in kept if column not in schema.columns]:
            advice = index_hint(self.source, absent[0])
            raise ValueError(f"keep names {listing(absent)}, which {self.name} lacks.{advice}")
        return dataclasses.replace(self, kept=kept)

    def watched(self) -> "Rows":
        """Return rows whose passes, if a function gives them, are compared by value.

        That costs a read of every batch, so it is for several passes that nothing else checks.
        """
        is_function = isinstance(self.source, StreamSource) and self.source.replayable
        if self.is_watched or not is_function:
            return self
        return dataclasses.replace(self, is_watched=True)

    def expecting(self, kinds: Kinds) -> "Rows":
        """Return rows with a model's types, where the source's own are only a guess."""
        source = self.source.expecting(kinds)
        return self if source is self.source else dataclasses.replace(self, source=source)

    def as_point(self) -> "Rows":
        """Read a 1-D array as one row."""
        assert isinstance(self.source, MemorySource)
        frame = self.source.frame
        if isinstance(frame, ArrayFrame):
            values = frame.array
        else:
            values = next(self.chunks()).matrix(frame.schema.columns)
        return dataclasses.replace(self, source=MemorySource(values.T, self.name))

    def beside(self, **given: Any) -> "Rows":
        """Add sides: arrays with a value for each selected row, or column names."""
        if not given:
            return self
        sides, selected, indexes = dict(self.sides), dict(self.selected_sides), {}
        for name, value in given.items():
            if value is None:
                continue
            if isinstance(value, int | np.integer) and self._names_a_column(value):
                value = str(value)
            if name == "y" and self._lists_columns(value):
                sides[name] = tuple(map(str, value))
            elif isinstance(value, str):
                sides[name] = value
            elif self.distributed and is_dask(value):
                sides[name] = value
                if not cast(DaskSource, self.source).shares_rows(value):
                    indexes[name] = DaskSource(value, name).labels
            else:
                value = _collected(value, name)
                (selected if self.selections else sides)[name] = as_side(value, name)
                indexes[name] = index_of(value)
        if indexes := {name: index for name, index in indexes.items() if index is not None}:
            earlier = {} if self.selections else self.indexes
            check_indexes({self.name: self._labels(), **earlier, **indexes})
        indexes = {**self.indexes, **({} if self.selections else indexes)}
        rest = self.needed, self.aliases, indexes, self.kept, self.is_watched, self.outcomes
        return Rows(self.source, sides, self.takes.union(given), self.selections, selected, *rest)

    def _labels(self) -> Any:
        """Return the pandas index of the selected rows, if it is known before a pass."""
        index = self.source.labels if isinstance(self.source, DaskSource) else self.source.index
        return index if index is None or self._index is None else index[np.asarray(self._index)]

    def _names_a_column(self, value: Any) -> bool:
        """Return whether an integer names a column, as in pandas, and is not one row's value."""
        return self.source.n_rows != 1 and str(value) in self.source.schema.columns

    def _lists_columns(self, y: Any) -> bool:
        """Return whether y is several columns' names, and not text in place of numbers."""
        is_list = isinstance(y, list | tuple) or hasattr(y, "get_loc")  # a pandas Index
        if not (is_list and len(y) and all(isinstance(name, str) for name in y)):
            return False
        return not self.in_memory or self.source.schema.named

    def arrays(self) -> list[tuple[str, Array]]:
        """Return the NumPy arrays that a pass reads, each with its argument's name."""
        frames = {self.name: getattr(self.source, "frame", None), **self.sides}
        return [
            (name, frame.array)
            for name, frame in (frames | dict(self.selected_sides)).items()
            if isinstance(frame, ArrayFrame)
        ]

    def without_sides(self) -> "Rows":
        """Return the same rows, to be read as queries."""
        return Rows(self.source, kept=self.kept, is_watched=self.is_watched)

    def has(self, side: str) -> bool:
        """Return whether a side was given, or comes with the batches."""
        return side in self.sides or (side in self.takes and side in self.source.carried)

    @cached_property
    def schema(self) -> Schema:
        """The columns that may be features: all but those named as sides."""
        return feature_schema(self.source, self.sides)

    @cached_property
    def targets(self) -> Targets:
        """What y is. Rows without it are taken to have one target, of zeros."""
        y = self.sides.get("y")
        if y is None:
            return targets_in(self.source.carried["y"]) if self.has("y") else Targets()
        if not isinstance(y, Named):
            return targets_in(y.schema if isinstance(y, Frame) else DaskSource(y, "y").schema)
        self.schema  # noqa: B018  (checks the names)
        return named_targets(self.source, y)

    def matched(self, columns: Sequence[Column]) -> "Rows":
        """Find a model's columns: by name if both sides have names, or else by position."""
        found, named = self.schema.columns, not isinstance(columns, range)
        if named and self.schema.named and not (self.is_vector and len(columns) == 1):
            require_features(self.source, self.sides, columns)
            return dataclasses.replace(self, needed=columns)
        if len(found) != len(columns) and len(columns):
            if self.is_vector:
                has = f"{self.source.n_rows:,} values in one dimension"
                wanted = f"{len(columns):,} columns"
            else:
                has, wanted = f"{len(found):,} columns", f"{len(columns):,}"
            if named:
                wanted += f": {listing(columns)}"
            raise ValueError(f"{self.name} has {has}, but the model has {wanted}.")
        if found == columns:
            return self
        return dataclasses.replace(
            self, needed=found, aliases=dict(zip(columns, found, strict=False))
        )

    @property
    def columns_read(self) -> Sequence[Column] | None:
        """What to ask the source for."""
        if self.needed is None or not self.schema.named:
            return None
        named = [*read_by(self.source, self.sides), *self.kept]
        return self.schema.stored([*self.needed, *named] or self.source.schema.columns[:1])

    def declared_levels(self, column: Column) -> list[Hashable] | None:
        """Return a column's categories in the order that its type declares, if it does."""
        if not isinstance(column, str) or column not in self.source.schema.text:
            return None
        return self.source.declared_levels(column)

    def select(self, key: Any) -> "Rows":
        """Select by an integer, a slice, an array of indices or a mask."""
        selection = as_selection(key)
        if isinstance(selection, slice) and selection == slice(None):
            return self
        rows = dataclasses.replace(self, selections=(*self.selections, selection))
        if self.in_memory:
            rows.count()  # raises now for an index that is out of range
        return rows

    @cached_property
    def _index(self) -> range | Array | None:
        """The selected rows' numbers, or None for all in order."""
        if not self.selections:
            return None
        total = self.source.count(self.is_watched)
        index = resolve(self.selections, total)
        return None if isinstance(index, range) and index == range(total) else index

    @property
    def is_whole(self) -> bool:
        """Whether a pass sees every row of the source once."""
        index = self._index
        if index is None:
            return True
        return len(index) == self.source.n_rows and len(np.unique(index)) == len(index)

    @property
    def known_count(self) -> int | None:
        """The number of rows, if that takes no reading."""
        count = self.source.n_rows
        return self.count() if count is not None and self.selections else count

    def count(self) -> int:
        """Return the number of rows."""
        return self.source.count(self.is_watched) if self._index is None else len(self._index)

    def same_as(self, other: Self) -> bool:
        """Return whether both select the same rows of one source."""
        if self.source.identity is not other.source.identity:
            return False
        if self._index is None or other._index is None:
            return self._index is other._index
        return np.array_equal(self._index, other._index)

    def _source_chunks(self, is_checked: bool) -> Iterator[Chunk]:
        carried = [name for name in self.source.carried if name in self.takes]
        if twice := [name for name in carried if name in self.sides]:
            raise ValueError(f"{twice[0]} was given, but the batches of {self.name} carry it too.")
        read = self.source.batches
        if is_checked and isinstance(self.source, StreamSource) and self.source.replayable:
            read = self.source.checked_batches
        batches = read(self.columns_read, self.is_watched)
        start, labels = 0, []
        for frame, sides, origin, borrowed, index in batches:
            numbers, taken = range(start, start + frame.n), {name: sides[name] for name in carried}
            rest = self.name, self.aliases, origin, borrowed
            yield Chunk(
                frame, taken, start, numbers, *rest, outcomes=self.outcomes, coded={**self.coded}
            )
            start += frame.n
            if self.indexes and index is not None:
                labels.append(index)
        if labels:
            check_indexes({self.name: joined_index(labels), **self.indexes})

    def _sole_chunk(self) -> Chunk | None:
        """Return all of an array, if nothing is to be selected or aligned."""
        source = self.source
        if type(source) is not MemorySource or self.selections or self.selected_sides:
            return None
        if type(frame := source.frame) is not ArrayFrame or not frame.n:
            return None
        for side in self.sides.values():
            if type(side) is not ArrayFrame or side.n != frame.n:
                return None
        rest = 0, range(frame.n), source.name, self.aliases
        return Chunk(frame, {**self.sides}, *rest, outcomes=self.outcomes, coded={**self.coded})

    def chunks(self, *, numbered: bool = True, audited: bool = False) -> Iterator[Chunk]:
        """Make one pass, in pieces as large as the source gives them.

        Without `numbered`, the caller promises that its result is the same in any order of rows.
        With `audited`, it promises to compare their sums with y to the fit's. If y is an array,
        that shows whether the rows are in its order, and spares a function its checksums.
        """
        self.schema  # noqa: B018  (checks the named sides)
        if chunk := self._sole_chunk():
            return (own for own in [chunk])  # a generator, which callers may close
        arrays = {name: side for name, side in self.sides.items() if not isinstance(side, Named)}
        numbered = (numbered and not self.kept) or bool(self.selections)
        if numbered or arrays:
            self.source.check_order()
        sides = dict(self.sides)
        for name, side in arrays.items():
            if not isinstance(side, Frame):
                sides[name] = as_side(_collected(side, name), name)
        is_checked = numbered or (bool(arrays) and not (audited and "y" in arrays))
        chunks = aligned(self.name, self._source_chunks(is_checked), sides, self.source.n_rows)
        if self._index is not None:
            chosen = pick(chunks, self._index, self.in_memory)
            chunks = _finishing(chosen, chunks) if isinstance(self.source, StreamSource) else chosen
        if self.selected_sides:
            chunks = aligned(self.name, chunks, self.selected_sides, self.count())
        return chunks


def _finishing(chosen: Iterator[Chunk], whole: Iterator[Chunk]) -> Iterator[Chunk]:
    """Read a stream to its end, where its last checks are, even if no more rows are chosen."""
    yield from chosen
    deque(whole, maxlen=0)


def _collected(side: Any, name: str) -> Any:
    """Bring a side that is a query into memory."""
    if type(side) is np.ndarray or (query := open_query(side, name)) is None:
        return side
    query.check_order()
    return query.collected()


def with_target(rows: Rows) -> Rows:
    """Return rows that must have a y."""
    if not rows.has("y"):
        raise TypeError("y is required: an array or a column name, unless X yields (X, y) batches.")
    return rows
