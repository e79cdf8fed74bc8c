"""Where rows come from: the interface, and memory."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from eqk._data.frame import Column, Frame, Schema
from eqk._data.landmarks import Landmarks

_BATCH_ENTRIES = 1 << 22
# How much of a source is read again to see whether its order repeats: both of these, or all of it.
_OPENING_ROWS = 1 << 16
_OPENING_BATCHES = 3


def batch_rows(width: int) -> int:
    """Return how many rows of this many columns to ask a reader for at a time."""
    return max(1024, min(1 << 18, _BATCH_ENTRIES // max(width, 1)))


class Batch(NamedTuple):
    """Rows as a source yields them."""

    frame: Frame
    sides: Mapping[str, Frame] = {}  # y and weights, where the source carries them
    origin: str = ""  # the file, for messages
    borrowed: bool = False  # whether asking for the next batch may overwrite this one


class Source(ABC):
    """Yields batches. Making one reads nothing."""

    replayable = True
    # Both are known once the schema is.
    only_by_name: frozenset[str] = frozenset()  # columns that are features only where named
    stored_index: frozenset[str] = frozenset()  # columns that were a pandas index
    index: Any = None  # of a pandas table in memory; it is not read

    def __init__(self, name: str) -> None:
        self.name = name
        self.n_rows: int | None = None  # once known
        # Whether a stream's passes are compared by value. That costs a read of every batch, so it
        # is set only where several passes follow that nothing else checks.
        self.watched = False
        self.order_checked = False  # so that a doubt is raised once

    @property
    @abstractmethod
    def schema(self) -> Schema:
        """The columns; this may read a header or the first batch."""

    @property
    def carried(self) -> Mapping[str, Schema]:
        """The sides that come in the batches, and their columns."""
        return {}

    @abstractmethod
    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        """Yield batches that have at least these columns; None asks for all."""

    def declared_levels(self, column: str) -> list[Hashable] | None:
        """Return the order of categories that a column's type declares. It may read a batch."""
        with closing(self.read([column])) as batches:  # type: ignore[type-var]
            first = next((batch for batch in batches if batch.frame.n), None)
            return None if first is None else first.frame.declared_levels(column)

    def order_doubt(self) -> str | None:
        """Return why a row's position cannot be trusted, if it cannot. See `order`."""
        return None

    def opening(self, columns: Sequence[Column] | None) -> Landmarks:
        """Read the first rows, in a pass of their own."""
        seen = Landmarks()
        with closing(self.read(columns)) as batches:  # type: ignore[type-var]
            for count, batch in enumerate(batches, 1):
                seen.add(batch.frame, columns, batch.sides.get("y"))
                if seen.n_rows >= _OPENING_ROWS and count >= _OPENING_BATCHES:
                    break
        return seen

    def opens_alike(self) -> bool:
        """Return whether two passes begin with the same rows."""
        return self.opening(None).agree(self.opening(None)) is not False

    def batches(self, columns: Sequence[Column] | None) -> Iterator[Batch]:
        """Make one pass, and check that it has as many rows as the last."""
        count = 0
        for batch in self.read(columns):
            count += batch.frame.n
            if self.n_rows is not None and count > self.n_rows:
                break
            if batch.frame.n:
                yield batch
        if self.n_rows is not None and count != self.n_rows:
            now = "more" if count > self.n_rows else f"{count:,}"
            raise ValueError(
                f"{self.name} changed between passes: it had {self.n_rows:,} rows, and now has "
                f"{now}. A function must return a fresh iterator of the same rows each time, not "
                "a spent one."
            )
        self.n_rows = count

    def count(self) -> int:
        """Return the number of rows, reading them once if that is the only way."""
        columns = self.schema.stored(self.schema.columns[:1])
        if self.n_rows is None:
            for _ in self.batches(columns):
                pass
        assert self.n_rows is not None
        return self.n_rows


class MemorySource(Source):
    """One frame."""

    def __init__(self, frame: Frame, name: str, *, is_vector: bool = False) -> None:
        super().__init__(name)
        self.frame, self.n_rows, self.is_vector = frame, frame.n, is_vector

    @property
    def schema(self) -> Schema:
        return self.frame.schema

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        yield Batch(self.frame)
