"""The rows of one task, and the errors that name a row."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from eqk._labels import Codebook, Keys, keys_of_levels
from eqk._labels.values import NotANumber, Ragged
from eqk._numerics.block import MISSING_CODE, UNSEEN_CODE, Array
from eqk._rows.convert import is_labels
from eqk._rows.deriving import ColumnReader, OutsideDomain
from eqk._rows.disguises import LEAST_ROUNDED
from eqk._rows.frame import ArrayFrame, Column, Frame, Index, SparseFrame, is_native_array
from eqk._rows.kinds import Holds, Kinds
from eqk._rows.level_types import crossed_columns, is_declared
from eqk._rows.zones import MIXED, clock_offsets, mixed_clocks_error
from eqk._support.errors import listing

# A side is its own frame, or names a column of the rows. Several targets are a tuple of names.
Named = str | tuple
Side = Frame | str | tuple[str, ...]

_DROPPABLE = ("y", "weights", "offset")  # the sides in which a missing value can drop its row


def names_in(side: str | tuple[str, ...]) -> tuple[str, ...]:
    """Return the columns that a side names."""
    return (side,) if isinstance(side, str) else side


def _nan_where_missing(keys: Keys) -> Array:
    """Return a column of numbers that stands for labels in the search for a bad value."""
    return np.where(keys.missing(), np.nan, 0)[:, None]


@dataclass(slots=True)
class Chunk:
    """Neighbouring rows of a pass, with their targets, weights and other sides."""

    frame: Frame
    sides: Mapping[str, Side]
    start: int  # its place in the pass
    numbers: range | Array  # its rows' places in the source
    name: str
    aliases: Mapping[Column, Column] | None = None  # the model's columns, as the frame knows them
    origin: str = ""  # the file or partition, for messages
    borrowed: bool = False  # whether asking for the next chunk may overwrite this one
    alone: bool = False  # whether it is all of a batch
    stop: bytearray | None = None  # kernels give up once this byte is set
    known: Kinds | None = None  # what the model's columns held, once a design has read the chunk
    outcomes: tuple[Hashable, ...] = ()  # the two labels that y holds for 0 and 1, if it is text
    coded: dict[Column, tuple[Codebook, Array]] = field(default_factory=dict)  # the latest codes
    given: Mapping[Column, Array] | None = None  # numbers to read in place of some columns' own
    has_known_levels: bool = False  # whether every label has been found among the model's
    _sides_read: dict[str, Array] = field(default_factory=dict)
    _keys_read: dict[Column, Keys] = field(default_factory=dict)
    _groups_read: dict[str, Keys] = field(default_factory=dict)

    @property
    def n(self) -> int:
        return self.frame.n

    @property
    def span(self) -> slice:
        """Its place in a per-row output."""
        return slice(self.start, self.start + self.n)

    def part(self, rows: Index, start: int) -> "Chunk":
        """Return some of the rows, as a chunk at `start`."""
        sides = {k: s if isinstance(s, Named) else s[rows] for k, s in self.sides.items()}
        numbers: Any = self.numbers
        if isinstance(numbers, range) and not isinstance(rows, slice):
            numbers = numbers.start + rows * numbers.step
        else:
            numbers = numbers[rows]
        part = self._like(self.frame[rows], sides, start, numbers)
        for column, (book, codes) in self.coded.items():
            part.coded[column] = book, np.ascontiguousarray(codes[rows])
        return part

    def _like(self, frame: Frame, sides: Mapping[str, Side], start: int, numbers: Any) -> "Chunk":
        rest = self.name, self.aliases, self.origin
        return Chunk(frame, sides, start, numbers, *rest, outcomes=self.outcomes)

    def detached(self, columns: Sequence[Column] | None) -> "Chunk":
        """Return a chunk whose columns and sides survive the source's next batch."""
        if not self.borrowed:
            return self
        sides = {k: s if isinstance(s, Named) else s.detached(None) for k, s in self.sides.items()}
        return self._like(self.frame.detached(columns), sides, self.start, self.numbers)

    def with_response(self, y: Array, weights: Array | None) -> "Chunk":
        """Return the same rows with another target and other weights, and no offset."""
        new = {"y": y} if weights is None else {"y": y, "weights": weights}
        sides = {name: side for name, side in self.sides.items() if name not in _DROPPABLE}
        sides |= {name: ArrayFrame(values[:, None]) for name, values in new.items()}
        return replace(self, sides=sides, outcomes=(), _sides_read=new)

    def cut(self, step: int) -> Iterator["Chunk"]:
        """Yield parts of at most `step` rows. If this is borrowed, only the last part is."""
        if self.n <= step:
            self.alone = True
            yield self
            return
        for first in range(0, self.n, step):
            part = self.part(slice(first, first + step), self.start + first)
            part.borrowed = self.borrowed and first + step >= self.n
            yield part

    @property
    def _reader(self) -> ColumnReader:
        return ColumnReader(self.frame, self.name, self.aliases, self.given)

    def strips(self, columns: Sequence[Column]) -> tuple[Array, ...]:
        """Return columns as arrays that the kernels read side by side."""
        frame, is_plain = self.frame, self.aliases is None and self.given is None
        if is_plain and is_native_array(frame) and columns == range(frame.array.shape[1]):
            return (frame.array,)  # as below, but small calls notice the steps
        return self._numbers(self.name, self._reader, columns)

    def on_clock(self, column: Column) -> tuple[Array, ...]:
        """Return a column for a cycle: times as the clock of the model's zone shows them."""
        strips = self.strips([column])
        if self.known is None or (zone := self.known.clock(column)) == "UTC":
            return strips
        if zone == MIXED:
            raise mixed_clocks_error(column)
        return (strips[0] + clock_offsets(strips[0], zone),)

    def require_zones(self, columns: Sequence[Column], first: Kinds) -> None:
        """Raise if some columns' times are in other zones than in the source's first batch."""
        for own in ((self.aliases or {}).get(column, column) for column in columns):
            old, new = first.zones.get(own), self.frame.schema.kinds.zones.get(own)
            if old and new and old != new:
                raise mixed_clocks_error(own)

    def matrix(self, columns: Sequence[Column]) -> Array:
        """Return columns as a new float64 array."""
        return np.column_stack(self.strips(columns)).astype(np.float64, copy=False)

    def having(self, column: Column, values: Array) -> "Chunk":
        """Return the rows with other numbers in a column. Those derived from it keep theirs."""
        return replace(self, given={column: values})

    def derivative(self, name: Column, column: Column) -> Array:
        """Return each row's derivative, in a column, of that column or of one derived from it."""
        return np.broadcast_to(self._reader.derivative(name, column), self.n)

    def csr(self, columns: Sequence[Column]) -> tuple[Array, ...] | None:
        """Return columns in CSR form, if the rows are sparse and none is derived."""
        if type(self.frame) is not SparseFrame or self._reader.recipes(columns):
            return None
        own: Sequence[Any] = self._reader.own(columns)
        return self.frame.csr(own)

    def keys(self, column: Column) -> Keys:
        """Return a column as labels."""
        if column not in self._keys_read:
            self._keys_read[column] = self._keys(self.name, self._reader, column)
        return self._keys_read[column]

    def codes(self, column: Column, book: Codebook) -> Array:
        """Return a column's codes in a book that no longer grows. They are shared, so only read."""
        last = self.coded.get(column)
        if last is None or last[0] is not book:
            last = self.coded[column] = book, book.find(self.keys(column))
        return last[1]

    def relabel(self, column: Column, keys: Keys) -> None:
        """Have `keys` return these from now on."""
        self._keys_read[column] = keys
        self.coded.pop(column, None)

    def kind(self, column: Column) -> Holds:
        """Return what a column holds."""
        return self._reader.kind(column)

    def holds_labels(self, side: str) -> bool:
        """Return whether a side is text or categories, and not numbers."""
        try:
            self.side(side)
        except TypeError:
            return True
        return False

    def declares(self, column: Column) -> bool:
        """Return whether a column's type says that it holds categories."""
        return is_declared(self._reader.own([column])[0], self.frame.schema.kinds)

    def _locate(self, name: str) -> tuple[ColumnReader, Sequence[Column]]:
        side = self.sides[name]
        if isinstance(side, Frame):
            return ColumnReader(side, name), side.schema.columns
        return ColumnReader(self.frame, self.name), self.frame.schema.expanded(names_in(side))

    def side(self, name: str) -> Array | None:
        """Return a side as numbers, or None if it was not given. V and several targets are 2-D."""
        if name in self.sides and name not in self._sides_read:
            self._sides_read[name] = self._read_side(name)
        return self._sides_read.get(name)

    def _read_side(self, name: str) -> Array:
        if name == "y" and self.outcomes:
            return self._zeros_and_ones()
        strips = self._numbers(name, *self._locate(name))
        values = strips[0] if len(strips) == 1 else np.column_stack(strips)
        is_matrix = name == "V" or values.size > self.n
        return values.reshape(self.n, -1) if is_matrix else values.reshape(-1)

    def _zeros_and_ones(self) -> Array:
        keys = self.group_keys("y")
        codes = Codebook.of(keys_of_levels(list(self.outcomes))).find(keys)
        if codes.min(initial=0) == UNSEEN_CODE:
            row = int(codes.argmin())
            raise ValueError(
                f"y has {keys.level(row)!r} in {self.place(row)}, beside {listing(self.outcomes)}. "
                "A binomial target has two labels. Correct any that is a slip or stands for a "
                "missing value. For one against the rest, compare y with it."
            )
        return np.where(codes < 0, np.nan, codes)

    def group_keys(self, side: str = "groups") -> Keys:
        """Return a side as labels."""
        if side not in self._groups_read:
            reader, columns = self._locate(side)
            self._groups_read[side] = self._keys(side, reader, columns[0])
            self._refuse_rounded(side, reader, columns[0], None)
        return self._groups_read[side]

    def refuse_rounded(self, column: Column, trusted: Kinds | None) -> None:
        """Raise for labels that are floats too large to tell ids apart, but in `trusted` types."""
        self._refuse_rounded(self.name, self._reader, column, trusted)

    def _refuse_rounded(
        self, name: str, reader: ColumnReader, column: Column, trusted: Kinds | None
    ) -> None:
        crossed = crossed_columns(column) if reader.recipes([column]) else ()
        for part in crossed or [column]:
            kind = reader.kind(part)
            if kind not in LEAST_ROUNDED or (trusted and trusted[part] is kind):
                continue
            try:
                values = reader.numbers([part])[0].reshape(-1).astype(np.float64, copy=False)
            except (NotANumber, OutsideDomain):  # other checks speak of those
                continue
            if (is_large := np.isfinite(values) & (np.abs(values) >= LEAST_ROUNDED[kind])).any():
                row = int(is_large.argmax())
                place = self.place(row, part if reader.frame is self.frame else None)
                raise ValueError(
                    f"{name} has the label {values[row]:.17g} in {place}, as a {kind}, which is "
                    "too coarse to tell one such id from the next. Keep ids as integers or text. "
                    "pandas makes floats of them beside a missing value, unless their type is "
                    "Int64, and in table.iloc[0], though not in table.iloc[[0]]."
                )

    def _numbers(
        self, name: str, reader: ColumnReader, columns: Sequence[Column]
    ) -> tuple[Array, ...]:
        try:
            return reader.numbers(columns)
        except (NotANumber, OutsideDomain) as error:
            is_named = reader.frame is self.frame or len(columns) > 1
            raise self._worded(name, error, is_named) from None

    def _keys(self, name: str, reader: ColumnReader, column: Column) -> Keys:
        try:
            return reader.keys(column)
        except (NotANumber, OutsideDomain) as error:
            raise self._worded(name, error, is_named=True) from None

    def _worded(self, name: str, error: NotANumber | OutsideDomain, is_named: bool) -> Exception:
        if isinstance(error, OutsideDomain):
            return ValueError(
                f"{self.name} has {error.value:.15g} in {self.place(error.row, error.column)}, "
                f"which is outside the domain of {error.name!r}. Leave out such rows, or use "
                "another function of the column."
            )
        if isinstance(error, Ragged):
            return ValueError(
                f"{name} has a list of {error.value:,} in {self.place(error.row, error.column)}, "
                f"where earlier rows have {error.expected:,} numbers. Give lists of one length."
            )
        value = error.value.item() if isinstance(error.value, np.generic) else error.value
        kind = {str: "text", bytes: "text", complex: "a complex number"}.get(type(value))
        place = self.place(error.row, error.column if is_named else None)
        advice = " Use a Categorical term for it." if kind == "text" and name == self.name else ""
        return TypeError(
            f"{name} has {kind or 'a ' + type(value).__name__} ({value!r}) in {place}, where a "
            f"real number is needed.{advice}"
        )

    def place(self, row: int, column: Column | None = None) -> str:
        """Return, for example, "row 48,211, column 'dep_delay'"."""
        words = f"row {self.numbers[row]:,}" + ("" if column is None else f", column {column!r}")
        return f"{words} (in {self.origin})" if self.origin else words

    def _inputs(
        self, numeric: Sequence[Column], labelled: Sequence[Column], sides: Sequence[str]
    ) -> Iterator[tuple[str, Array, Any, Any]]:
        """Yield (argument, values, each value's row, each value's column), a strip at a time."""
        own = np.array(self._reader.own(numeric), dtype=object)
        rows = np.arange(self.n)[:, None]
        if len(own) and (csr := self.csr(numeric)) is not None:
            yield self.name, csr[2], np.repeat(rows, np.diff(csr[0])), own[csr[1]]
        elif len(own):
            for strip in self.strips(numeric):
                strip = strip.reshape(self.n, -1)
                yield self.name, strip, rows, own[: strip.shape[1]]
                own = own[strip.shape[1] :]
        for column in labelled:
            yield self.name, _nan_where_missing(self.keys(column)), rows, self._reader.own([column])
        for name in sides:
            if is_labels(name) and name in self.sides:
                yield name, _nan_where_missing(self.group_keys(name)), rows, None
            elif (values := self.side(name)) is not None:
                values = values.reshape(self.n, -1)
                is_named = values.shape[1] > 1 or isinstance(self.sides[name], Named)
                yield name, values, rows, self._locate(name)[1] if is_named else None

    def missing(self, numeric: Sequence[Column], labelled: Sequence[Column]) -> Array:
        """Return which rows lack a value in these columns, or in the response."""
        absent = np.zeros(self.n, dtype=bool)
        for column in labelled:
            if column in self.coded:
                absent |= self.coded[column][1] == MISSING_CODE
            elif (lacking := self.keys(column).absent) is not None:
                absent |= lacking
        for _, values, rows, _ in self._inputs(numeric, (), _DROPPABLE):
            if values.dtype.kind == "f":
                absent[np.broadcast_to(rows, values.shape)[np.isnan(values)]] = True
        return absent

    def check(self, numeric: Sequence[Column], labelled: Sequence[Column], drop: bool) -> None:
        """Raise ValueError for the first row with a bad value, if there is one."""
        dropped = self.missing(numeric, labelled) if drop else np.zeros(self.n, dtype=bool)
        faults = []
        for name, values, rows, columns in self._inputs(numeric, labelled, list(self.sides)):
            rows = np.broadcast_to(rows, values.shape)
            bad = np.isinf(values) | (np.isnan(values) & ~dropped[rows])
            if name == "weights":
                bad |= values < 0
            if bad.any():
                at = np.unravel_index(np.argmax(bad), bad.shape)
                column = np.broadcast_to(np.array(columns, dtype=object), bad.shape)[at]
                faults.append((int(rows[at]), name, float(values[at]), column))
        if faults:
            row, name, value, column = min(faults, key=lambda fault: fault[0])
            place = self.place(row, column)
            if np.isnan(value):
                can_drop = name in (self.name, *_DROPPABLE)
                advice = 'Fill it, or pass missing="drop".' if can_drop else "Fill it."
                raise ValueError(f"{name} has a missing value (NaN) in {place}. {advice}")
            if np.isinf(value):
                raise ValueError(f"{name} has an infinite value in {place}. Values must be finite.")
            raise ValueError(f"{name} has a negative value ({value:g}) in {place}.")
