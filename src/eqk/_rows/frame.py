"""Rows that are in memory: the interface, arrays and sparse matrices."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeGuard

import numpy as np

from eqk._labels import Keys, keys_of
from eqk._labels.keys import Index as Index
from eqk._labels.values import NotANumber, as_numbers, is_native
from eqk._numerics.block import Array
from eqk._numerics.csr import parts_of
from eqk._rows.kinds import Column as Column
from eqk._rows.kinds import Kinds, kind_of_dtype, kinds_of_array
from eqk._support.cached import cached_property


@dataclass(frozen=True)
class Schema:
    """What columns there are. An array's are a range."""

    columns: Sequence[Column]
    text: frozenset[Column] = frozenset()
    sparse: bool = False
    kinds: Kinds = field(default_factory=Kinds)
    refused: frozenset[Column] = frozenset()  # those of a type that cannot be read
    # For each column that is an item of a list, such as "emb[0]": the list, and where.
    items: Mapping[Column, tuple[str, int]] = field(default_factory=dict)

    @property
    def named(self) -> bool:
        """Whether these are a table's columns."""
        return not isinstance(self.columns, range)

    @cached_property
    def names(self) -> frozenset[Column]:
        """A table's columns, to look among. An array has none."""
        return frozenset(self.columns if self.named else ())

    def stored(self, columns: Sequence[Column]) -> list[Column]:
        """Return what a source must be asked for, to get these columns."""
        return list(dict.fromkeys(self.items[c][0] if c in self.items else c for c in columns))

    def read_for(self, stored: Sequence[Column] | None) -> Sequence[Column]:
        """Return the columns that a source yields when asked for these; None asks for all."""
        return self.expanded(stored) if stored and self.named else self.columns

    def expanded(self, columns: Sequence[Column]) -> Sequence[Column]:
        """Return these columns, with each list column's items in the place of its name."""
        if not self.items:
            return columns
        lists: dict[Column, list[Column]] = {}
        for item, (name, _) in self.items.items():
            lists.setdefault(name, []).append(item)
        return [item for column in columns for item in lists.get(column, [column])]


class Frame(ABC):
    """A batch of rows, converted only when and where it is read."""

    n: int

    @property
    @abstractmethod
    def schema(self) -> Schema:
        """The columns."""

    @abstractmethod
    def __getitem__(self, rows: Index) -> "Frame":
        """Return some rows: a slice without a step, or an array of row numbers."""

    @abstractmethod
    def numbers(self, columns: Sequence[Any]) -> tuple[Array, ...]:
        """Return columns as 1-D or 2-D arrays, to be read side by side."""

    @abstractmethod
    def keys(self, column: Any) -> Keys:
        """Return one column as labels."""

    @abstractmethod
    def detached(self, columns: Sequence[Any] | None) -> "Frame":
        """Return a frame whose columns survive the caller's reuse of their memory."""

    def declared_levels(self, column: str) -> list[Hashable] | None:
        """Return a column's categories in the order that its type declares, if it does."""
        return None

    def like(self, schema: Schema) -> "Frame":
        """Return a batch whose lists must have the lengths that they have in its source."""
        return self

    def select(self, columns: Sequence[Any]) -> Any:
        """Return some columns of a table in their own types. They may be views."""
        raise TypeError("keep names columns of a table, but these rows are an array.")

    def compact(self) -> "Frame":
        """Return a frame that pickles as its own rows, and no others."""
        return self

    def converts(self, columns: int) -> bool:
        """Return whether reading this many columns may copy, so that chunks should be small."""
        return True


@functools.lru_cache(64)
def _schema_of_numbers(width: int, dtype: np.dtype[Any]) -> Schema:
    return Schema(range(width), kinds=kinds_of_array(np.empty((0, width), dtype)))


class ArrayFrame(Frame):
    """A 2-D NumPy array."""

    def __init__(self, array: Array) -> None:
        self.array, self.n = array, len(array)

    @property
    def schema(self) -> Schema:
        array = self.array
        if array.dtype.kind in "biuf":
            return _schema_of_numbers(array.shape[1], array.dtype)
        return Schema(range(array.shape[1]), kinds=kinds_of_array(array))

    def converts(self, columns: int) -> bool:
        return not is_native(self.array)

    def __getitem__(self, rows: Index) -> "ArrayFrame":
        return ArrayFrame(self.array[rows])

    def numbers(self, columns: Sequence[int]) -> tuple[Array, ...]:
        if columns == range(self.array.shape[1]) and is_native(self.array):
            return (self.array,)
        strips = []
        for run in _runs(columns):
            try:
                strips.append(as_numbers(self.array[:, run.start : run.stop]))
            except NotANumber as error:
                error.column += run.start
                raise
        return tuple(strips)

    def keys(self, column: int) -> Keys:
        return keys_of(self.array[:, column])

    def detached(self, columns: Sequence[int] | None) -> "ArrayFrame":
        return ArrayFrame(self.array.copy(order="K"))


def is_native_array(frame: Frame) -> TypeGuard[ArrayFrame]:
    """Return whether a frame is one array that the kernels read as it is."""
    return isinstance(frame, ArrayFrame) and is_native(frame.array)


def csr_view(matrix: Any, start: int, stop: int) -> Any:
    """Return neighbouring rows of a CSR matrix, sharing its entries, which a slice would copy."""
    starts = matrix.indptr[start : stop + 1]
    view, own = type(matrix)((stop - start, matrix.shape[1])), slice(starts[0], starts[-1])
    view.data, view.indices, view.indptr = matrix.data[own], matrix.indices[own], starts - starts[0]
    return view


class SparseFrame(Frame):
    """A SciPy matrix in CSR format."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.n = matrix, matrix.shape[0]

    @property
    def schema(self) -> Schema:
        kinds = Kinds(kind_of_dtype(self.matrix.dtype))
        return Schema(range(self.matrix.shape[1]), sparse=True, kinds=kinds)

    def __getitem__(self, rows: Index) -> "SparseFrame":
        if isinstance(rows, slice) and (span := range(self.n)[rows]) and span.step == 1:
            return SparseFrame(csr_view(self.matrix, span.start, span.stop))
        return SparseFrame(self.matrix[rows])

    def _of(self, columns: Sequence[int]) -> Any:
        return self.matrix if columns == self.schema.columns else self.matrix[:, list(columns)]

    def numbers(self, columns: Sequence[int]) -> tuple[Array, ...]:
        return (as_numbers(self._of(columns).toarray()),)

    def csr(self, columns: Sequence[int]) -> tuple[Array, Array, Array]:
        """Return indptr, indices and data, in the types that the kernels read."""
        return parts_of(self._of(columns))

    def keys(self, column: int) -> Keys:
        return keys_of(self.numbers([column])[0][:, 0])

    def detached(self, columns: Sequence[int] | None) -> "SparseFrame":
        return SparseFrame(self.matrix.copy())


def _runs(columns: Sequence[int]) -> list[range]:
    """Group positions into runs of neighbours."""
    if isinstance(columns, range) and columns.step == 1:
        return [columns]
    breaks = [i for i in range(len(columns)) if i == 0 or columns[i] != columns[i - 1] + 1]
    return [range(columns[a], columns[b - 1] + 1) for a, b in pairwise([*breaks, len(columns)])]
