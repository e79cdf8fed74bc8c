"""The two kinds of pass, wherever the rows are."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from eqk._engine import local
from eqk._engine.local import Work
from eqk._engine.outputs import Output, refuse_overlap
from eqk._rows import Chunk
from eqk._sources import Rows

T = TypeVar("T")


def fold(
    rows: Rows,
    task: Callable[[Chunk], T],
    merge: Callable[[T, T], T],
    work: Work,
    *,
    numbered: bool = False,
    audited: bool = False,
) -> T | None:
    """Reduce the rows to one value, or None if there are none.

    `merge` may change and return either argument. `task` and `merge` may be sent to other
    processes. `numbered` is for a value that refers to rows by number. `chunk.numbers` then counts
    from the source's first row, which on Dask may take a pass of its own. `audited` is as in
    `Rows.chunks`.
    """
    if rows.distributed:
        from eqk._engine import cluster

        return cluster.fold(rows, task, merge, work, numbered)
    chunks = rows.chunks(numbered=numbered, audited=audited)
    count = rows.known_count
    if rows.in_memory and local.is_light(count or 0, work):
        return local.fold_here(chunks, task, merge, work)
    return local.fold(chunks, task, merge, work, count)


def map_rows(
    rows: Rows,
    task: Callable[..., Any],
    outputs: Sequence[Output],
    work: Work,
    check: Callable[[Any], None] | None = None,
    *,
    lazy: bool = True,
) -> list[Any]:
    """Fill outputs by `task(chunk, *buffers)`, and `check` the sum of what the tasks return.

    For Dask rows the results are lazy arrays, unless an output was given or `lazy` is false.
    """
    arrays = None
    if rows.distributed:
        from eqk._engine import cluster

        tails = [output.tail for output in outputs]
        if check is not None:  # now, since nothing could check the whole of a lazy result

            def dry_run(chunk: Chunk) -> Any:
                return task(chunk, *(np.empty((chunk.n, *tail)) for tail in tails))

            check(fold(rows, dry_run, operator.add, work))
        arrays = cluster.map_rows(rows, task, tails, work)
        if lazy and not any(output.is_given for output in outputs):
            return arrays
    try:
        rows.schema  # noqa: B018  (files learn their length with their columns)
        for output in outputs:
            refuse_overlap(output.out, rows)
            output.open(rows.known_count)
        if arrays is not None:
            n = cluster.store(arrays, outputs)
        else:
            n, tally = local.fill(rows.chunks(), task, outputs, work, rows.known_count)
            if check is not None:
                check(tally)
        return [output.close(n) for output in outputs]
    except BaseException:
        for output in outputs:
            output.abandon()
        raise
