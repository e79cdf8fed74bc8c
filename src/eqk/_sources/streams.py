"""The user's own batches: from a function that can be called again, or from an iterator."""

import itertools
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from eqk._rows.convert import as_frame, as_side
from eqk._rows.derived import recipe
from eqk._rows.frame import ArrayFrame, Column, Frame, Schema, is_native_array
from eqk._rows.from_pandas import stored_index
from eqk._rows.kind_changes import change_error, changes
from eqk._rows.targets import targets_in
from eqk._sources.fingerprint import Fingerprint, checksum
from eqk._sources.order import check_indexes, index_of, names_of, refusal
from eqk._sources.source import Batch, Source
from eqk._support.cached import cached_property
from eqk._support.errors import listing

_SMALL_BYTES = 1 << 19  # batches under this are joined
_JOINED_BYTES = 8 * _SMALL_BYTES  # until they hold this much
_OVERHEAD_BYTES = 500  # of a batch's own objects
_COPY_RATE = 2e9  # bytes a second


class StreamSource(Source):
    """A function that returns an iterator of batches, or one such iterator."""

    def __init__(self, batches: Callable[[], Iterable[Any]] | Iterator[Any], name: str) -> None:
        super().__init__(name)
        self.replayable = not isinstance(batches, Iterator)
        self._batches: Any = batches
        self._opened: Iterator[Batch] | None = None  # by a look at the schema; the next pass's
        self._spent = False
        self._fingerprint: Fingerprint | None = None
        # For the columns that a pass reads: the checksum of the rows up to each batch's end.
        self._checksums: dict[tuple[Column, ...], dict[int, int]] = {}

    def _open(self) -> Iterator[Batch]:
        if self._spent:
            raise self._needs_replay()
        self._spent = not self.replayable
        items = self._batches() if self.replayable else self._batches
        if not isinstance(items, Iterable) or hasattr(items, "shape"):
            raise TypeError(
                f"{self.name} must return an iterator of batches, not {type(items).__name__}."
            )
        return (self._as_batch(item, number) for number, item in enumerate(items))

    def _needs_replay(self) -> ValueError:
        return ValueError(
            f"{self.name} is an iterator, which is spent after one pass, and this call needs more. "
            "Pass a function that returns a fresh iterator of the batches."
        )

    def _as_batch(self, item: Any, number: int) -> Batch:
        X, *extras = item if _is_bundle(item) else (item,)
        if len(extras) > 2:
            raise ValueError(f"A batch of {self.name} must be X, (X, y) or (X, y, weights).")
        frame = as_frame(X, self.name)
        given = dict(zip(("y", "weights"), extras, strict=False))
        sides = {name: as_side(value, name) for name, value in given.items() if value is not None}
        indexes = {name: index_of(part) for name, part in {self.name: X, **given}.items()}
        check_indexes(indexes)
        if number == 0:
            self.only_by_name = stored_index(X)
        for name, side in sides.items():
            if side.n != frame.n:
                raise ValueError(
                    f"Batch {number:,} of {self.name} has {frame.n:,} rows, but its {name} has "
                    f"{side.n:,}."
                )
        return Batch(frame, sides, borrowed=True, index=indexes[self.name])

    @cached_property
    def _schemas(self) -> tuple[Schema, dict[str, Schema]]:
        """Those of the first batch's rows and sides. The batch is kept for the next pass."""
        batches, first = self._open(), None
        for first in batches:
            if first.frame.n:  # an empty batch may not know its types
                break
        if first is None:
            raise ValueError(
                f"{self.name} gave no batches. If it is a spent generator, pass a function that "
                "returns a fresh one."
            )
        if "y" not in first.sides:
            # The call may open another stream before it reads this one, and the two may share a
            # buffer. Rows with a target are the call's only ones, or are checked against the fit's.
            first = first._replace(frame=first.frame.detached(None), borrowed=False)
        self._opened, self.index_names = itertools.chain([first], batches), names_of(first.index)
        return first.frame.schema, {name: side.schema for name, side in first.sides.items()}

    @property
    def schema(self) -> Schema:
        return self._schemas[0]

    @property
    def carried(self) -> Mapping[str, Schema]:
        return self._schemas[1]

    def count(self, watched: bool) -> int:
        if self.n_rows is None and not self.replayable:
            raise self._needs_replay()
        return super().count(watched)

    def declared_levels(self, column: str) -> list[Hashable] | None:
        self.schema  # noqa: B018  (looks at the first batch)
        if self._opened is None:
            return super().declared_levels(column)
        first = next(self._opened)
        self._opened = itertools.chain([first], self._opened)
        return first.frame.declared_levels(column)

    def _summed(
        self, columns: Sequence[Column] | None, watched: bool
    ) -> Iterator[tuple[Batch, int, int]]:
        """Yield each batch, with the count and the checksum of the rows up to its end."""
        count = total = 0
        for batch in self.batches(columns, watched):
            count += batch.frame.n
            total = checksum(batch.frame, columns, batch.sides.values(), total)
            yield batch, count, total

    def checked_batches(self, columns: Sequence[Column] | None, watched: bool) -> Iterator[Batch]:
        """Make a pass over a function's batches, in which position matters."""
        key = tuple(columns or ())
        if key not in self._checksums:
            first = self._summed(columns, watched)
            self._checksums[key] = {count: total for _, count, total in first}
        for batch, count, total in self._summed(columns, watched):
            if self._checksums[key].get(count, total) != total:
                raise refusal(
                    f"{self.name} changed between passes: it gave its rows in another order, or "
                    "other rows, when it was called again",
                    "Make it give the same rows each time: do not shuffle, or fix the seed",
                )
            yield batch

    def _check(self, batch: Batch, columns: Sequence[Any] | None) -> None:
        expected, found = self.schema, batch.frame.like(self.schema).schema
        needed = expected.read_for(columns)
        if expected.named and found.named:
            if absent := [column for column in needed if column not in found.names]:
                raise ValueError(f"A batch of {self.name} has no column {listing(absent)}.")
            added = found.names - expected.names
            if shadows := [c for c in added if recipe(c, expected.names)]:
                raise ValueError(
                    f"A batch of {self.name} has a column {shadows[0]!r}, which for the first "
                    "batch is the name of a derived one. Give it to every batch, or to none."
                )
        elif found.columns != expected.columns:
            raise ValueError(
                f"A batch of {self.name} has other columns than the first: "
                f"{len(found.columns):,} after {len(expected.columns):,}."
            )
        if changed := changes(expected.kinds, found.kinds, needed):
            raise change_error(f"a batch of {self.name}", *changed[0])
        if tuple(batch.sides) != tuple(self.carried):
            raise ValueError(f"Some batches of {self.name} carry y or weights and others do not.")
        if "y" in batch.sides:
            targets = targets_in(batch.sides["y"].schema)
            targets_in(self.carried["y"]).check_same(targets, f"a batch of {self.name}")

    def batches(self, columns: Sequence[Column] | None, watched: bool) -> Iterator[Batch]:
        if not watched:
            yield from super().batches(columns, watched)
            return
        seen = Fingerprint()
        for batch in super().batches(columns, watched):
            seen.add(batch.frame, columns)
            yield batch
        if self._fingerprint is not None and seen.differs(self._fingerprint):
            raise ValueError(
                f"{self.name} changed between passes: it has as many rows, but other values. A "
                "function must return a fresh iterator of the same rows each time."
            )
        self._fingerprint = seen

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        # A generator may refill one buffer, so a batch is either copied or finished with before
        # the next is asked for. A copy lets reading overlap computing, and is made where it costs
        # less than the reading. The results are the same either way.
        width = len(self.schema.read_for(columns))
        width += sum(len(side.columns) - 1 for side in self.carried.values())  # several targets
        batches, self._opened = self._opened or self._open(), None
        waiting: list[Batch] = []
        waiting_size, asked = 0, time.perf_counter()
        for batch in batches:
            size, reading = 8 * batch.frame.n * (width + 1), time.perf_counter() - asked
            if not size:
                continue
            self._check(batch, columns)
            frames = batch.frame, *batch.sides.values()
            joins = size < _SMALL_BYTES and all(map(is_native_array, frames))
            if waiting and (not joins or waiting_size >= _JOINED_BYTES):
                yield _joined(waiting)
                waiting, waiting_size = [], 0
            if joins or reading > size / _COPY_RATE:
                sides = {name: side.detached(None) for name, side in batch.sides.items()}
                batch = Batch(batch.frame.detached(columns), sides, index=batch.index)
            if joins:
                waiting.append(batch)
                waiting_size += size + _OVERHEAD_BYTES
            else:
                yield batch
            asked = time.perf_counter()
        if waiting:
            yield _joined(waiting)


def _is_bundle(item: Any) -> bool:
    """Tell (X, y) and [X, y], as a PyTorch DataLoader yields, from a list of rows."""
    if not (isinstance(item, list) and item):
        return isinstance(item, tuple) and bool(item)
    if not all(hasattr(part, "shape") or hasattr(part, "__array__") for part in item):
        return False
    shapes = [tuple(np.shape(part)) for part in item]
    return len(shapes[0]) == 2 or len(set(shapes)) > 1


def _joined(batches: list[Batch]) -> Batch:
    def join(frames: Iterable[Any]) -> Frame:
        return ArrayFrame(np.concatenate([frame.array for frame in frames]))

    sides = {name: join(batch.sides[name] for batch in batches) for name in batches[0].sides}
    return Batch(join(batch.frame for batch in batches), sides)


class ArrowPasses:
    """Opens an Arrow reader for each pass. Only trying shows whether there is more than one."""

    def __init__(self, open_reader: Callable[[], Any], name: str) -> None:
        self._open_reader, self._name = open_reader, name
        self._gave_rows = False

    def __call__(self) -> Iterator[Any]:
        is_replay, count = self._gave_rows, 0
        try:
            reader = self._open_reader()
            for batch in reader:
                count += len(batch)
                self._gave_rows |= count > 0
                yield batch
        except Exception as error:  # each library has its own for a spent stream
            if is_replay and not count:
                raise self._spent() from error
            raise
        if is_replay and not count:
            raise self._spent()
        if not count:
            yield reader.schema.empty_table()

    def _spent(self) -> ValueError:
        return ValueError(
            f"{self._name} gave its Arrow stream only once, and this call needs another pass. "
            "Pass a function that returns a fresh pyarrow.RecordBatchReader, or read the rows "
            "into a table."
        )
