"""Results for each row, with the index or the columns that say which row it was."""

import operator
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eqk._engine import Output, Work, fold, local, map_rows
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.errors import listing
from eqk._support.exporting import RowLabels, stacked


def keeping(rows: Rows, keep: Any, out: Any, results: Sequence[str]) -> Rows:
    """Check the argument of that name, and have the rows' passes read its columns."""
    if keep is None:
        return rows
    names = [keep] if isinstance(keep, str) else list(keep)
    if not (names and rows.source.schema.named):
        raise ValueError(f"keep must name one or more columns, and {rows.name} must be a table.")
    if taken := [name for name in names if str(name).partition("[")[0] in results]:
        raise ValueError(f"keep names {listing(taken)}, as a result is called. Rename the column.")
    if out is not None:
        raise ValueError(
            "keep gathers its columns in memory, so it cannot go with out. Leave one of them out."
        )
    return rows.keeping(names)


def map_labelled(
    rows: Rows,
    task: Callable[..., Any],
    outputs: Sequence[Output],
    work: Work,
    check: Callable[[Any], None] | None = None,
) -> tuple[list[Any], RowLabels]:
    """Do as `map_rows` does. Kept columns come from the pass that gives the results."""
    if not (names := rows.kept):
        return map_rows(rows, task, outputs, work, check), RowLabels(rows.index)
    tails, is_remote, tables = [output.tail for output in outputs], rows.distributed, []

    def part_of(chunk: Chunk) -> list[tuple[Any, ...]]:
        buffers = [np.empty((chunk.n, *tail)) for tail in tails]
        return [(task(chunk, *buffers), buffers, chunk.frame.select(names) if is_remote else None)]

    def pieces() -> Iterator[Chunk]:
        for piece in rows.chunks():  # copied now, since the next may refill the same memory
            tables.append(pickle.loads(pickle.dumps(piece.frame.select(names))))
            yield piece

    if is_remote:
        parts = fold(rows, part_of, operator.iadd, work) or []
        tables += [table for _, _, table in parts]
    else:
        parts = local.fold(pieces(), part_of, operator.iadd, work, rows.known_count) or []
    if check is not None:
        tallies = [tally for tally, _, _ in parts]
        check(sum(tallies[1:], tallies[0]) if tallies else None)
    arrays = [
        np.concatenate([np.empty((0, *tail)), *(buffers[j] for _, buffers, _ in parts)])
        for j, tail in enumerate(tails)
    ]
    return arrays, RowLabels(rows.index, stacked(tables, names))
