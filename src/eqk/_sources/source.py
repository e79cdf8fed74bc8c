"""Where rows come from: the interface, and memory."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Self

import numpy as np

from eqk._rows.convert import as_frame, is_records
from eqk._rows.frame import ArrayFrame, Column, Frame, Schema, SparseFrame
from eqk._rows.from_pandas import stored_index
from eqk._rows.kinds import Kinds
from eqk._sources.order import index_of, names_of, refusal
from eqk._support.cached import cached_property

_BATCH_ENTRIES = 1 << 22


def batch_rows(width: int) -> int:
    """Return how many rows of this many columns to ask a reader for at a time."""
    return max(1024, min(1 << 18, _BATCH_ENTRIES // max(width, 1)))


class Batch(NamedTuple):
    """Rows as a source yields them."""

    frame: Frame
    sides: Mapping[str, Frame] = {}  # y and weights, where the source carries them
    origin: str = ""  # the file, for messages
    borrowed: bool = False  # whether asking for the next batch may overwrite this one
    index: Any = None  # of a pandas table


class Source(ABC):
    """Yields batches. Making one reads nothing."""

    replayable = True
    # Columns that are features only where they are named. They are known once the schema is.
    only_by_name: frozenset[str] = frozenset()
    index: Any = None  # of a pandas table in memory; it is not read
    index_names: frozenset[str] = frozenset()  # of any source's tables; known once the schema is

    def __init__(self, name: str) -> None:
        self.name = name
        self.n_rows: int | None = None  # once known
        self.identity = object()  # shared with the copies that `expecting` makes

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

    def expecting(self, kinds: Kinds) -> Self:
        """Return the source with a model's types, where its own are only a guess."""
        return self

    def check_order(self) -> None:  # noqa: B027
        """Raise unless a row's position can be trusted, as far as is known before a pass."""

    def batches(self, columns: Sequence[Column] | None, watched: bool) -> Iterator[Batch]:
        """Make one pass, and check that it has as many rows as the last.

        A function's pass that is `watched` must also have the values of the last such pass.
        """
        count = 0
        for batch in self.read(columns):
            count += batch.frame.n
            if self.n_rows is not None and count > self.n_rows:
                break
            if batch.frame.n:
                yield batch._replace(frame=batch.frame.like(self.schema))
        if self.n_rows is not None and count != self.n_rows:
            now = "more" if count > self.n_rows else f"{count:,}"
            raise ValueError(
                f"{self.name} changed between passes: it had {self.n_rows:,} rows, and now has "
                f"{now}. A function must return a fresh iterator of the same rows each time, not "
                "a spent one."
            )
        self.n_rows = count

    def count(self, watched: bool) -> int:
        """Return the number of rows, reading them once if that is the only way."""
        schema = self.schema  # files learn their length with their columns
        if self.n_rows is None:
            columns = schema.stored(schema.columns[:1])
            return sum(batch.frame.n for batch in self.batches(columns, watched))
        return self.n_rows


class QuerySource(Source):
    """Rows that another library computes from a plan."""

    remedy: str  # how to fix their order once and for all

    def __init__(self, query: Any, name: str) -> None:
        super().__init__(name)
        self.query = query

    @abstractmethod
    def collected(self) -> Any:
        """Return all the rows, in memory."""

    @abstractmethod
    def unordered_step(self) -> str | None:
        """Return a step that is not known to keep the order, unless a sort makes up for it."""

    @cached_property
    def _doubt(self) -> str | None:
        try:
            step = self.unordered_step()
        except Exception as error:  # each library has its own, and plans change between versions
            return f"The plan of {self.name} cannot be read ({error!r})"
        return step and f"The plan of {self.name} has a step that may give any order ({step})"

    def check_order(self) -> None:
        if self._doubt:
            remedy = f"End it in a sort by unique columns that it returns, or {self.remedy}"
            raise refusal(self._doubt, remedy)


class MemorySource(Source):
    """One array or table."""

    def __init__(self, X: Any, name: str) -> None:
        super().__init__(name)
        self.frame = as_frame(X, name)
        self.n_rows, self.index, self.only_by_name = self.frame.n, index_of(X), stored_index(X)
        if self.index is not None:
            self.index_names = names_of(self.index)
        if isinstance(self.frame, ArrayFrame | SparseFrame):
            is_flat = np.ndim(X) < 2
        else:
            is_flat = not (hasattr(X, "columns") or is_records(X))  # a series
        self.is_vector = is_flat and len(self.schema.columns) == 1

    @classmethod
    def of_frame(cls, frame: Frame, name: str) -> Self:
        """Return the source of rows that another has read."""
        source = cls(np.empty((0, 0)), name)
        source.frame, source.n_rows = frame, frame.n
        return source

    @property
    def schema(self) -> Schema:
        return self.frame.schema

    def expecting(self, kinds: Kinds) -> Self:
        """A table without rows, or with no list that is present, cannot show their length."""
        if not kinds.lengths:
            return self
        source = copy.copy(self)
        source.frame = self.frame.like(Schema((), kinds=kinds))
        return source

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        yield Batch(self.frame)
