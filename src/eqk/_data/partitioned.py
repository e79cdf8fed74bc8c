"""Dask arrays and dataframes, as lists of delayed partitions."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from eqk._cached import cached_property
from eqk._data.convert import as_frame, library_of
from eqk._data.frame import Schema
from eqk._data.kinds import Kinds, kind_of_dtype
from eqk._data.sources import Batch, Source


def is_dask(value: Any) -> bool:
    """Return whether this is a Dask array, dataframe or series."""
    return library_of(value) == "dask" and hasattr(value, "to_delayed")


def _length(partition: Any) -> int:
    return int(partition.shape[0])


class Partitions:
    """A collection cut by rows alone."""

    def __init__(self, collection: Any) -> None:
        self.sizes: list[int] | None = None
        if hasattr(collection, "chunks"):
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
        self.collection = collection.to_frame() if hasattr(collection, "to_frame") else collection
        self._partitions: dict[tuple[Any, ...], Partitions] = {}
        if hasattr(collection, "chunks") and not math.isnan(collection.shape[0]):
            self.n_rows = int(collection.shape[0])

    @cached_property
    def schema(self) -> Schema:
        if hasattr(self.collection, "chunks"):
            width = self.collection.shape[1] if self.collection.ndim == 2 else 1
            return Schema(range(width), kinds=Kinds(kind_of_dtype(self.collection.dtype)))
        return as_frame(self.collection._meta_nonempty, self.name).schema

    def partitions(self, columns: Sequence[Any] | None) -> Partitions:
        """Dask may cut a dataframe differently for each choice of columns."""
        key = tuple(columns or ()) if self.schema.named else ()
        if key not in self._partitions:
            chosen = self.collection
            if key:
                chosen = chosen[[column for column in chosen.columns if str(column) in key]]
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
