"""pandas, Polars and Arrow tables, through narwhals."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from eqk._labels import Keys, keys_of
from eqk._labels.values import NotANumber, as_numbers, is_native
from eqk._numerics.block import Array
from eqk._rows import column_types
from eqk._rows.column_types import ColumnType, declared_levels
from eqk._rows.frame import ArrayFrame, Frame, Index, Schema
from eqk._rows.from_pandas import CATEGORICAL, arrow_notes, polars_notes, restored
from eqk._rows.kinds import Holds, Kinds, kind_of_dtype
from eqk._rows.libraries import library_of
from eqk._rows.lists import ListSeries
from eqk._rows.series import Series, series_of
from eqk._support.cached import cached_property

# Where pandas and Dask store an unnamed index, in Arrow and Parquet. It is no column of the data.
_STORED_INDEX = ("__index_level_", "__null_dask_index__")


class Table(ABC):
    """A whole table, whose columns are fetched once: narwhals is slow to slice many of them."""

    notes: Mapping[str, str] = {}  # pandas' own types, where the stored ones do not say it all
    matrix: Array | None = None  # the one array of numbers that all the columns lie in, if any

    def __init__(self, names: Sequence[str], argument: str) -> None:
        self.names, self.argument = names, argument
        self.fetched: dict[str, Series] = {}

    @abstractmethod
    def native(self, name: str) -> Any:
        """Return a stored column, as its library holds it."""

    @cached_property
    @abstractmethod
    def types(self) -> dict[str, ColumnType]:
        """The type of each stored column."""

    @abstractmethod
    def select(self, rows: Index, names: Sequence[str]) -> Any:
        """Return some stored columns, in their own types."""

    @abstractmethod
    def part(self, rows: Index) -> "Table":
        """Return a table of some rows alone."""

    def column(self, name: str) -> Series:
        """Return a stored column, or refuse its type."""
        if name not in self.fetched:
            found = self.types[name]
            if found.refused:
                raise TypeError(
                    f"Column {name!r} of {self.argument} has the type {found.refused}, which eqk "
                    "cannot read. Leave it out, unnest it, or make it lists of numbers, all of one "
                    "length."
                )
            if found.width and not found.is_fixed:
                self.fetched[name] = ListSeries(self.native(name), found.width)
            else:
                self.fetched[name] = series_of(self.native(name))
        return self.fetched[name]

    def with_lengths(self, lengths: Mapping[str, int]) -> "Table":
        """Return the table with lists that must have these lengths, whatever its first rows say."""
        changed = {
            name: ColumnType(Holds.FLOAT64, width=length)
            for name, length in lengths.items()
            if (own := self.types.get(name)) is not None and own.width != length
            if own.width is not None or own == ColumnType()  # lists, or nothing at all
        }
        if not changed:
            return self
        table = copy.copy(self)
        table.types = {**self.types, **changed}
        table.fetched = {name: own for name, own in self.fetched.items() if name not in changed}
        vars(table).pop("schema", None)
        return table

    def readable(self, columns: Sequence[str] | None) -> list[str]:
        """Return the stored columns behind these, or behind all, but for those that are refused."""
        stored = self.schema.stored(self.schema.columns if columns is None else columns)
        return [name for name in map(str, stored) if not self.types[name].refused]

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def is_plain(self) -> bool:
        """Whether every column is real numbers that the kernels read in place."""
        if self.matrix is not None:
            return is_native(self.matrix)
        if any(self.types[name].holds.quantity != "numbers" for name in self.readable(None)):
            return False
        return all(self.column(name).is_in_place for name in self.readable(None))

    @cached_property
    def schema(self) -> Schema:
        names = tuple(name for name in self.names if not name.startswith(_STORED_INDEX))
        if self.matrix is not None:
            return Schema(names, kinds=Kinds(kind_of_dtype(self.matrix.dtype)))
        return column_types.table_schema({name: self.types[name] for name in names})


class _LibraryTable(Table):
    """A table of pandas, Polars or Arrow, given as a narwhals DataFrame."""

    def __init__(self, table: Any, argument: str) -> None:
        super().__init__(table.columns, argument)
        self._table, self.n = table, len(table)
        self._native, self._library = table.to_native(), library_of(table.to_native())

    def native(self, name: str) -> Any:
        column, note = self._native[name], self.notes.get(name, CATEGORICAL)
        return column if note == CATEGORICAL else restored(column, note)

    @cached_property
    def notes(self) -> Mapping[str, str]:
        read = {"pyarrow": arrow_notes, "polars": polars_notes}.get(self._library)
        return {} if read is None else read(self._native.schema)

    @cached_property
    def types(self) -> dict[str, ColumnType]:
        native = self._native
        find = column_types.TYPE_READERS.get(self._library, column_types.pandas_type)
        dtypes = native.schema.types if self._library == "pyarrow" else native.dtypes
        types = {n: find(dtype, native, n) for n, dtype in zip(self.names, dtypes, strict=True)}
        return types | {n: column_types.noted_type(types[n], was) for n, was in self.notes.items()}

    @cached_property
    def matrix(self) -> Array | None:
        if self._library != "pandas" or len(self.names) < 2:
            return None
        native = self._native
        dtype, *others = set(native.dtypes)
        if others or not isinstance(dtype, np.dtype) or dtype.kind not in "iuf":
            return None
        is_view = np.shares_memory(native.iloc[:1].to_numpy(), native.iloc[:1, 0].to_numpy())
        return native.to_numpy() if is_view else None

    def select(self, rows: Index, names: Sequence[str]) -> Any:
        return self._table[rows, list(names)]

    def part(self, rows: Index) -> "_LibraryTable":
        return _LibraryTable(self._table[rows], self.argument)


class TableFrame(Frame):
    """Some rows of a table."""

    def __init__(self, table: Table, rows: range | Array) -> None:
        self._table, self._rows, self.n = table, rows, len(rows)

    @property
    def schema(self) -> Schema:
        return self._table.schema

    def __getitem__(self, rows: Index) -> "TableFrame":
        if isinstance(self._rows, range) and not isinstance(rows, slice):
            return TableFrame(self._table, self._rows.start + rows)
        index: Any = self._rows
        return TableFrame(self._table, index[rows])

    def converts(self, columns: int) -> bool:
        is_worth_asking = isinstance(self._rows, range) and 2 * columns >= len(self.schema.columns)
        return not (is_worth_asking and self._table.is_plain)

    @property
    def _index(self) -> Any:
        rows = self._rows
        return slice(rows.start, rows.stop) if isinstance(rows, range) else rows

    def compact(self) -> "TableFrame":
        return TableFrame(self._table.part(self._index), range(self.n))

    def like(self, schema: Schema) -> "TableFrame":
        lengths = schema.kinds.lengths
        return TableFrame(self._table.with_lengths(lengths), self._rows) if lengths else self

    def numbers(self, columns: Sequence[str]) -> tuple[Array, ...]:
        strips: list[Array] = []
        index = self._index
        if self._table.matrix is not None and isinstance(index, slice):
            places = [self._table.places[name] for name in columns]
            return ArrayFrame(self._table.matrix[index]).numbers(places)
        for name, items in _by_stored_column(self.schema, columns):
            try:
                values = self._table.column(name).values(index)
                strips += ArrayFrame(values).numbers(items) if items else [as_numbers(values)]
            except NotANumber as error:
                error.column = name
                raise
        return tuple(strips)

    def keys(self, column: str) -> Keys:
        if column in self.schema.items:
            return keys_of(self.numbers([column])[0][:, 0])
        return self._table.column(column).keys(self._index)

    def declared_levels(self, column: str) -> list[Hashable] | None:
        return declared_levels(self._table.native(column), column in self._table.notes)

    def select(self, columns: Sequence[Any]) -> Any:
        return self._table.select(self._index, list(map(str, self.schema.stored(columns))))

    def detached(self, columns: Sequence[str] | None) -> "TableFrame":
        fetched = {name: self._table.column(name).copy() for name in self._table.readable(columns)}
        table = copy.copy(self._table)
        table.fetched, table.matrix = fetched, None
        return TableFrame(table, self._rows)


def measured_schema(
    empty: Any, name: str, first_rows: Callable[[str], Any], unsure: Iterable[str] = ()
) -> Schema:
    """Return the columns of a source that has the types of an empty table.

    Only its rows show how long its lists are, and what the `unsure` columns hold. `first_rows`
    gives a table of one column, which has a value if the source has any there.
    """
    table = as_table(empty, name)
    assert table is not None
    types = table.types
    for column in [*(c for c, found in types.items() if found.width == 0), *unsure]:
        if (rows := as_table(first_rows(column), name)) is not None and rows.n:
            types[column] = rows.types[column]
    return table.schema


def _by_stored_column(schema: Schema, columns: Sequence[str]) -> list[tuple[str, list[int]]]:
    """Return stored columns in turn; a list column once for each run of its items, with those."""
    runs: list[tuple[str, list[int]]] = []
    for column in columns:
        name, place = schema.items.get(column, (column, None))
        if place is None or not runs or runs[-1][0] != name:
            runs.append((name, []))
        if place is not None:
            runs[-1][1].append(place)
    return runs


def as_table(native: Any, name: str) -> _LibraryTable | None:
    """Wrap a table or a series; return None for anything else."""
    import narwhals as nw

    if library_of(native) == "pandas" and hasattr(native, "categories"):
        import pandas as pd

        native = pd.Series(native)  # a Categorical, whose type NumPy would lose
    if nw.dependencies.is_pandas_like_series(native):
        native = native.to_frame()
    if nw.dependencies.is_pandas_like_dataframe(native):
        labels = native.columns.tolist()  # an Index is slow to walk
        names = list(map(str, labels))
        if repeated := [column for column, count in Counter(names).items() if count > 1]:
            raise ValueError(f"{name} has more than one column named {repeated[0]!r}.")
        if names != labels:
            native = native.copy(deep=False)
            native.columns = names
    if type(native).__module__.startswith("pyarrow"):
        import pyarrow as pa

        if isinstance(native, pa.RecordBatch):
            native = pa.Table.from_batches([native])
        elif isinstance(native, pa.Array | pa.ChunkedArray):
            native = pa.table({"": native})
    table = nw.from_native(native, allow_series=True, pass_through=True)
    if isinstance(table, nw.Series):
        table = table.to_frame()
    return _LibraryTable(table, name) if isinstance(table, nw.DataFrame) else None
