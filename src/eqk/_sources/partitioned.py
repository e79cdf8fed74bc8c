"""Dask arrays and dataframes, as lists of delayed partitions."""

import math
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from eqk._labels.values import sort_levels
from eqk._rows.convert import as_frame
from eqk._rows.frame import Schema
from eqk._rows.kinds import Kinds, kind_of_dtype
from eqk._rows.libraries import library_of
from eqk._rows.table import measured_schema
from eqk._sources.order import joined_index, names_of
from eqk._sources.source import Batch, QuerySource
from eqk._support.cached import cached_property

# The classes of a dataframe's steps, or their bases, that keep the order of rows.
_ORDERED = frozenset(
    {"IO", "Blockwise", "Partitions", "StackPartition", "Repartition", "Literal"}
    | {"TreeReduce", "CumulativeFinalize", "CreateOverlappingPartitions"}
)
_REARRANGED = frozenset({"Merge", "Sample"})  # though they work a partition at a time
_SORTS = frozenset({"SortValuesBlockwise", "SortIndexBlockwise"})
_GRAPHS = frozenset({"FromGraph", "DelayedsExpr", "_DelayedExpr"})  # which hold tasks, not steps
# An array has no plan but its tasks, each of which gives the same rows for the same inputs. The
# exception is the shuffle of a dataframe that it came from, which begins with one of these.
_SHUFFLES = re.compile(r"zpartd|shuffle-transfer|hash-join-transfer|group-\w+shuffle")


def is_dask(value: Any) -> bool:
    """Return whether this is a Dask array, dataframe or series."""
    return library_of(value) == "dask" and hasattr(value, "to_delayed")


def _is_array(collection: Any) -> bool:
    return not hasattr(type(collection), "map_partitions")  # a dataframe's columns are attributes


def _bundle(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _length(partition: Any) -> int:
    return int(partition.shape[0])


def _shuffle_among(tasks: Any) -> str | None:
    from dask.utils import key_split

    names = set(map(key_split, tasks.__dask_graph__()))
    return "a shuffle" if any(map(_SHUFFLES.search, names)) else None


def _scans(plan: Any) -> set[str]:
    return {step._name for step in plan.walk() if not step.dependencies()}  # noqa: SLF001


def _has_ties(partition: Any, by: Any) -> bool:
    keys = partition.index if by is None else partition[by]
    return bool(keys.duplicated().any())


def _unordered(step: Any) -> str | None:
    """Judge one of a dataframe's steps. Rows that tie in a sort end in the same partition."""
    import dask
    from dask.dataframe.dask_expr import new_collection

    classes = {base.__name__ for base in type(step).__mro__}
    if classes & _SORTS:
        by = step.sort_kwargs["by"] if "SortValuesBlockwise" in classes else None
        ties = [dask.delayed(_has_ties)(part, by) for part in new_collection(step).to_delayed()]
        return "a sort with ties" if any(dask.compute(*ties)) else None
    if classes & _GRAPHS:
        return _shuffle_among(step)
    return None if classes & _ORDERED and not classes & _REARRANGED else type(step).__name__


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


class DaskSource(QuerySource):
    """Folds and maps run where the partitions are; `read` is for what must come to the client."""

    remedy = "persist() it"

    def __init__(self, collection: Any, name: str) -> None:
        super().__init__(collection, name)
        if collection.ndim > 2:
            raise ValueError(f"{name} must have one or two dimensions, not {collection.ndim}.")
        is_series = collection.ndim == 1 and not _is_array(collection)
        self.collection = collection.to_frame() if is_series else collection
        self._partitions: dict[tuple[Any, ...], Partitions] = {}
        if not _is_array(collection):
            self.index_names = names_of(collection._meta.index)  # noqa: SLF001
        elif not math.isnan(collection.shape[0]):
            self.n_rows = int(collection.shape[0])

    @cached_property
    def schema(self) -> Schema:
        if _is_array(self.collection):
            width = self.collection.shape[1] if self.collection.ndim == 2 else 1
            return Schema(range(width), kinds=Kinds(kind_of_dtype(self.collection.dtype)))
        meta = self.collection._meta  # noqa: SLF001
        objects = [str(column) for column, dtype in meta.dtypes.items() if dtype == "O"]
        return measured_schema(meta, self.name, self._first_rows, objects)

    def _first_rows(self, column: str) -> Any:
        own = self.collection[[c for c in self.collection.columns if str(c) == column]].dropna()
        return next((rows for part in own.to_delayed() if len(rows := part.compute())), None)

    def declared_levels(self, column: str) -> list[Hashable] | None:
        from dask.dataframe.utils import UNKNOWN_CATEGORIES

        levels = as_frame(self.collection._meta, self.name).declared_levels(column)  # noqa: SLF001
        if levels is None or UNKNOWN_CATEGORIES not in levels:
            return levels
        # As from Parquet. Sorted ones may be only those that the first partition has.
        levels = super().declared_levels(column)
        return None if levels is None or levels == sort_levels(levels) else levels

    def collected(self) -> Any:
        return self.query.compute()

    @cached_property
    def labels(self) -> Any:
        """A dataframe's whole index, on the client."""
        if _is_array(self.collection):
            return None
        import dask

        self.check_order()
        return joined_index(list(dask.compute(*self.collection.index.to_delayed())))

    def unordered_step(self) -> str | None:
        if _is_array(self.collection):
            return _shuffle_among(self.collection)
        pending, seen = [self.collection.expr.lower_completely()], set()
        while pending:
            step = pending.pop()
            if step._name not in seen:  # noqa: SLF001
                seen.add(step._name)  # noqa: SLF001
                if found := _unordered(step):
                    return found
                if type(step).__name__ not in _SORTS | _GRAPHS:
                    pending += step.dependencies()
        return None

    def shares_rows(self, side: Any) -> bool:
        """Return whether a side is made from this very dataframe, a partition at a time."""
        if not is_dask(side) or _is_array(side) or _is_array(self.collection):
            return False
        from dask.dataframe.dask_expr._expr import are_co_aligned

        own, other = self.collection.expr, side.expr
        # Two reads of the same files pass for aligned, but may be cut differently.
        return _scans(own) == _scans(other) and bool(are_co_aligned(own, other))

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

    def count(self, watched: bool) -> int:
        if self.n_rows is None:
            first = self.schema.stored(self.schema.columns[:1])
            self.n_rows = sum(self.partitions(first).measured())
        return self.n_rows

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        for partition in self.partitions(columns).delayed:
            yield Batch(as_frame(partition.compute(), self.name))
