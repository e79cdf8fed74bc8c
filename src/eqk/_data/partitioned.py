"""Dask arrays and dataframes, as lists of delayed partitions."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from eqk._cached import cached_property
from eqk._data.convert import as_frame, library_of
from eqk._data.frame import Schema
from eqk._data.kinds import Kinds, kind_of_dtype
from eqk._data.landmarks import Landmarks
from eqk._data.order import doubt_of_plan, loses_order
from eqk._data.sources import Batch, Source


def is_dask(value: Any) -> bool:
    """Return whether this is a Dask array, dataframe or series."""
    return library_of(value) == "dask" and hasattr(value, "to_delayed")


def _is_array(collection: Any) -> bool:
    return not hasattr(type(collection), "map_partitions")  # a dataframe's columns are attributes


def _bundle(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _length(partition: Any) -> int:
    return int(partition.shape[0])


class Partitions:
    """A collection cut by rows alone."""

    def __init__(self, collection: Any, beside: Mapping[str, Any] | None = None) -> None:
        """What goes `beside` a dataframe is computed in one graph with it."""
        self.sizes: list[int] | None = None
        self.sides: dict[str, list[Any]] = {}
        if beside:
            bundles = collection.map_partitions(
                _bundle,
                *beside.values(),
                meta=collection._meta,  # noqa: SLF001
                enforce_metadata=False,
            ).to_delayed()
            self.delayed = [bundle[0] for bundle in bundles]
            for place, name in enumerate(beside, 1):
                self.sides[name] = [bundle[place] for bundle in bundles]
        elif _is_array(collection):
            if not any(map(math.isnan, collection.chunks[0])):
                self.sizes = list(collection.chunks[0])
            if collection.ndim == 2 and collection.numblocks[1] > 1:
                collection = collection.rechunk({1: -1})
            self.delayed = list(collection.to_delayed().ravel())
        else:
            self.delayed = list(collection.to_delayed())

    def measured(self) -> list[int]:
        """Return the rows in each partition, counted by the workers if need be."""
        if self.sizes is None:
            import dask

            self.sizes = list(dask.compute(*map(dask.delayed(_length), self.delayed)))
        return self.sizes


class DaskSource(Source):
    """Folds and maps run where the partitions are; `read` is for what must come to the client."""

    def __init__(self, collection: Any, name: str) -> None:
        super().__init__(name)
        if collection.ndim > 2:
            raise ValueError(f"{name} must have one or two dimensions, not {collection.ndim}.")
        is_series = collection.ndim == 1 and not _is_array(collection)
        self.collection = collection.to_frame() if is_series else collection
        self._partitions: dict[tuple[Any, ...], Partitions] = {}
        if _is_array(collection) and not math.isnan(collection.shape[0]):
            self.n_rows = int(collection.shape[0])

    @cached_property
    def schema(self) -> Schema:
        if _is_array(self.collection):
            width = self.collection.shape[1] if self.collection.ndim == 2 else 1
            return Schema(range(width), kinds=Kinds(kind_of_dtype(self.collection.dtype)))
        return as_frame(self.collection._meta_nonempty, self.name).schema  # noqa: SLF001

    def declared_levels(self, column: str) -> list[Hashable] | None:
        from dask.dataframe.utils import UNKNOWN_CATEGORIES

        levels = as_frame(self.collection._meta, self.name).declared_levels(column)  # noqa: SLF001
        return None if levels is None or UNKNOWN_CATEGORIES in levels else levels

    @property
    def divisions(self) -> Sequence[Any]:
        """The index's value where each partition starts, and its last; None where unknown."""
        return [None] if _is_array(self.collection) else self.collection.divisions

    @cached_property
    def _plan(self) -> str:
        """The names of the tasks, and of a dataframe's steps, which fusing the tasks hides."""
        from dask.utils import key_split

        names = set(map(key_split, self.collection.__dask_graph__()))
        if not _is_array(self.collection):
            names.update(type(step).__name__ for step in self.collection.expr.walk())
        return " ".join(names)

    def order_doubt(self) -> str | None:
        return doubt_of_plan(self.name, self._plan, self.opens_alike, "persist() it")

    def opening(self, columns: Sequence[Any] | None) -> Landmarks:
        # One partition, since each that is computed alone repeats the whole shuffle.
        delayed, seen = self.partitions(columns).delayed, Landmarks()
        seen.add(as_frame(delayed[len(delayed) // 2].compute(), self.name), columns, None)
        return seen

    def shares_shuffle(self, side: Any) -> bool:
        """Return whether a side has the rows of this very shuffle, and so must not repeat it."""
        if not is_dask(side) or _is_array(side) or _is_array(self.collection):
            return False
        from dask.dataframe.dask_expr._expr import are_co_aligned

        return are_co_aligned(self.collection.expr, side.expr) and loses_order(self._plan)

    def partitions(
        self, columns: Sequence[Any] | None, beside: Mapping[str, Any] | None = None
    ) -> Partitions:
        """Dask may cut a dataframe differently for each choice of columns."""
        key = tuple(columns or ()) if self.schema.named else ()
        chosen = self.collection
        if key:
            chosen = chosen[[column for column in chosen.columns if str(column) in key]]
        if beside:
            return Partitions(chosen, beside)
        if key not in self._partitions:
            self._partitions[key] = Partitions(chosen)
        return self._partitions[key]

    def count(self) -> int:
        if self.n_rows is None:
            self.n_rows = sum(
                self.partitions(self.schema.stored(self.schema.columns[:1])).measured()
            )
        return self.n_rows

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        for partition in self.partitions(columns).delayed:
            yield Batch(as_frame(partition.compute(), self.name))
