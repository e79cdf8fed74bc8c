"""Passes on Dask. Each partition is a local pass on one thread of a worker."""

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

from eqk._engine import local
from eqk._engine.outputs import Output
from eqk._numerics.backend import backend_name, config
from eqk._numerics.block import Array
from eqk._numerics.threads.pool import as_worker
from eqk._rows import Chunk
from eqk._rows.chunk import Named, Side
from eqk._rows.convert import as_side
from eqk._rows.frame import Frame
from eqk._rows.kinds import Kinds
from eqk._rows.libraries import rows_of
from eqk._sources import Rows
from eqk._sources.beside import length_error
from eqk._sources.order import check_indexes, index_of
from eqk._sources.partitioned import DaskSource, Partitions
from eqk._sources.source import MemorySource
from eqk._support.caller import call_for, find_caller

_FAN_IN = 8  # values that one task merges
_STORED_AT_ONCE = 16  # partitions whose results the client holds


@dataclasses.dataclass(frozen=True)
class _Errand:
    """What every partition is to do. It enters the graph once, and holds no rows."""

    action: Callable[[Iterator[Chunk], int], Any]
    name: str
    kinds: Kinds
    named_sides: Mapping[str, Side]
    shared_sides: tuple[str, ...]  # those that are computed with the partition
    reading: Mapping[str, Any]  # further fields of `Rows`
    backend: str


def _run(errand: _Errand, partition: Any, number: int, first_row: int | None, **sides: Any) -> Any:
    shared = {name: index_of(sides[name]) for name in errand.shared_sides}
    check_indexes({errand.name: index_of(partition), **shared})
    frames = {k: v if isinstance(v, Frame) else as_side(v, k) for k, v in sides.items()}
    source = MemorySource(partition, errand.name).expecting(errand.kinds)
    rows = Rows(source, {**errand.named_sides, **frames}, **errand.reading)

    def pieces() -> Iterator[Chunk]:
        for piece in rows.chunks():
            if first_row is None:
                piece.origin = f"partition {number:,}, counting from its start"
            else:
                piece.numbers = range(first_row, first_row + piece.n)
            yield piece

    with config(backend=errand.backend), as_worker():
        return errand.action(pieces(), source.frame.n)


def _cut(partitions: list[Any], start: int, stop: int) -> Any:
    """Return rows of some partitions laid end to end."""
    if len(partitions) == 1:
        return rows_of(partitions[0], slice(start, stop))
    if hasattr(partitions[0], "iloc"):
        import pandas as pd

        return pd.concat(partitions).iloc[start:stop]
    masked = any(map(np.ma.isMaskedArray, partitions))
    return (np.ma if masked else np).concatenate(partitions)[start:stop]


def _aligned(rows: Rows, name: str, side: Any, bounds: list[int]) -> list[Any]:
    """Cut a side where the rows are cut."""
    spans = list(itertools.pairwise(bounds))
    if isinstance(side, Frame):
        if side.n != bounds[-1]:
            raise length_error(rows.name, name, side.n, bounds[-1])
        return [dask.delayed(side[a:b].compact(), traverse=False) for a, b in spans]
    DaskSource(side, name).check_order()
    partitions = Partitions(side)
    edges = [0, *itertools.accumulate(partitions.measured())]
    if edges[-1] != bounds[-1]:
        raise length_error(rows.name, name, edges[-1], bounds[-1])
    if edges == bounds:
        return partitions.delayed
    pieces = []
    for a, b in spans:
        first = min(int(np.searchsorted(edges, a, side="right")), len(edges) - 1) - 1
        last = max(int(np.searchsorted(edges, b)), first + 1)
        offset = edges[first]
        pieces.append(dask.delayed(_cut)(partitions.delayed[first:last], a - offset, b - offset))
    return pieces


def _per_partition(
    rows: Rows, action: Callable[[Iterator[Chunk], int], Any], numbered: bool
) -> tuple[list[Any], list[int] | None]:
    """Return each partition's delayed result, and the partitions' sizes if they are known."""
    assert isinstance(rows.source, DaskSource)
    named = {name: side for name, side in rows.sides.items() if isinstance(side, Named)}
    arrays = {name: side for name, side in rows.sides.items() if name not in named}
    shared = {name: side for name, side in arrays.items() if rows.source.shares_rows(side)}
    arrays = {name: side for name, side in arrays.items() if name not in shared}
    if arrays or (numbered and not rows.kept):
        rows.source.check_order()
    partitions = rows.source.partitions(rows.columns_read, shared)
    sizes = partitions.measured() if arrays or numbered else partitions.sizes
    bounds = [] if sizes is None else [0, *itertools.accumulate(sizes)]
    sides = {name: _aligned(rows, name, side, bounds) for name, side in arrays.items()}
    action = functools.partial(call_for, find_caller(), action)  # for its warnings to point at
    sides.update(partitions.sides)
    kinds, backend = rows.source.schema.kinds, backend_name()
    reading = {"aliases": rows.aliases, "outcomes": rows.outcomes}
    errand = _Errand(action, rows.name, kinds, named, tuple(shared), reading, backend)
    sent = dask.delayed(errand, traverse=False)
    tasks = []
    for i, partition in enumerate(partitions.delayed):
        own = {name: pieces[i] for name, pieces in sides.items()}
        tasks.append(dask.delayed(_run)(sent, partition, i, bounds[i] if bounds else None, **own))
    return tasks, sizes


def _merge_all(merge: Callable[[Any, Any], Any], backend: str, *values: Any) -> Any:
    # Merging may change its arguments, and Dask may need them again after losing a worker.
    present = (copy.deepcopy(value) for value in values if value is not None)
    with config(backend=backend), as_worker():
        first = next(present, None)
        return functools.reduce(merge, present, first)


def fold(
    rows: Rows,
    task: Callable[[Chunk], Any],
    merge: Callable[[Any, Any], Any],
    work: local.Work,
    numbered: bool,
) -> Any:
    """Fold each partition, and merge the values in a tree."""
    level, _ = _per_partition(
        rows, lambda pieces, _: local.fold(pieces, task, merge, work), numbered
    )
    combine = dask.delayed(functools.partial(_merge_all, merge, backend_name()), name="eqk-merge")
    while len(level) > 1:
        level = [combine(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    return level[0].compute()


def map_rows(
    rows: Rows, task: Callable[..., Any], tails: Sequence[tuple[int, ...]], work: local.Work
) -> list[Any]:
    """Return one lazy array for each output."""

    def action(pieces: Iterator[Chunk], n: int) -> list[Array]:
        outputs = [Output(*tail) for tail in tails]
        for output in outputs:
            output.open(n)
        local.fill(pieces, task, outputs, work, n)
        return [output.close(n) for output in outputs]

    if not rows.kept:
        rows.source.check_order()
    is_paired = not all(isinstance(side, Named) for side in rows.sides.values())
    tasks, sizes = _per_partition(rows, action, numbered=is_paired)
    lengths: Sequence[float] = [math.nan] * len(tasks) if sizes is None else sizes
    parts = list(zip(tasks, lengths, strict=True))
    return [
        da.concatenate([da.from_delayed(part[i], (n, *tail), np.float64) for part, n in parts])
        for i, tail in enumerate(tails)
    ]


def store(arrays: Sequence[Any], outputs: Sequence[Output]) -> int:
    """Bring lazy results to open outputs, a few partitions at a time. Return the rows."""
    blocks = list(zip(*(array.to_delayed().ravel() for array in arrays), strict=True))
    n = 0
    for first in range(0, len(blocks), _STORED_AT_ONCE):
        for values in dask.compute(*blocks[first : first + _STORED_AT_ONCE]):
            for output, block in zip(outputs, values, strict=True):
                output.commit(slice(n, n + len(block)), block)
            n += len(values[0])
    return n
