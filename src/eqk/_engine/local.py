"""Passes on this process's threads."""

import functools
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

from eqk._engine.outputs import Output
from eqk._engine.progress import Progress
from eqk._numerics.threads.blas import one_blas_thread
from eqk._numerics.threads.pool import Job, run, stop_signal
from eqk._rows import Chunk

T = TypeVar("T")

# Work is counted in floating-point operations, at about 10¹⁰ a second.
_TASK = 1e8
_OVERHEAD = 2e7  # of Python, for each task
_WORTH_A_THREAD = 5e6
_BRIEF = 1e9
_MOST_ROWS = 1 << 20
_MOST_ENTRIES = 1 << 20


class Work(NamedTuple):
    """What a task costs, from which the size of its chunk follows."""

    per_row: float
    per_task: float = 0
    columns: int = 0  # read for each row; they take memory if they must be converted
    temporaries: int = 0  # numbers held for each row
    memory: int = 0  # bytes held whatever the rows


def split(piece: Chunk, work: Work) -> Iterator[Chunk]:
    """Cut a piece into tasks of equal size."""
    total = piece.n * work.per_row
    # Handing out a task is serial, so with cores to spare √(total / overhead) tasks are quickest.
    least = max(_TASK, 30 * work.per_task)
    step = min(max(least, math.sqrt(total * _OVERHEAD)), 20 * least) / work.per_row
    step = min(step, _MOST_ROWS)
    entries = work.temporaries + work.columns * piece.frame.converts(work.columns)
    if entries:
        step = min(step, max(256, max(_MOST_ENTRIES, work.memory // 8) // entries))
    count = -int(-piece.n // max(step, 1))
    if count == 1 and total > max(2 * _WORTH_A_THREAD, 4 * work.per_task):
        count = 2
    elif count > 2:
        count += -count % 4  # so that two or four threads finish together
    return piece.cut(-(-piece.n // count))


def results(
    pieces: Iterable[Chunk],
    prepare: Callable[[Chunk], Callable[[], T]],
    work: Work,
    total: int | None = None,
) -> Iterator[T]:
    """Yield each task's result in order. `prepare` runs here, and returns what a thread calls."""
    stop, progress = stop_signal(), Progress(total)
    sizes: list[int] = []

    def jobs() -> Iterator[Job]:
        for piece in pieces:
            cost = piece.n * work.per_row + work.per_task
            light, brief = is_light(piece.n, work), cost < _BRIEF
            for chunk in split(piece, work):
                chunk.stop = stop
                sizes.append(chunk.n)
                memory = work.memory + 8 * work.temporaries * chunk.n
                yield Job(prepare(chunk), light, chunk.borrowed, brief, memory)

    try:
        with one_blas_thread, closing(run(jobs(), stop)) as done:  # type: ignore[type-var]
            for result in done:
                yield result
                progress.advance(sizes.pop(0))
    finally:
        if isinstance(pieces, Generator):  # so that a source lets go of its files or connections
            pieces.close()
        progress.close()


def fold(
    pieces: Iterable[Chunk],
    task: Callable[[Chunk], T],
    merge: Callable[[T, T], T],
    work: Work,
    total: int | None = None,
) -> T | None:
    """Merge the tasks' values from first to last. Return None if there are no rows."""
    value = None
    parts = results(pieces, lambda chunk: functools.partial(task, chunk), work, total)
    with closing(parts):  # type: ignore[type-var]
        for part in parts:
            value = part if value is None else merge(value, part)
    return value


def is_light(n: int, work: Work) -> bool:
    """Return whether so many rows are not worth a thread."""
    return n * work.per_row + work.per_task < _WORTH_A_THREAD


def fold_here(
    pieces: Iterable[Chunk], task: Callable[[Chunk], T], merge: Callable[[T, T], T], work: Work
) -> T | None:
    """Do the same for light work on rows in memory, which needs neither the pool nor a bar."""
    value, stop = None, stop_signal()
    with one_blas_thread:
        for piece in pieces:
            for chunk in split(piece, work):
                chunk.stop = stop
                value = task(chunk) if value is None else merge(value, task(chunk))
    return value


def fill(
    pieces: Iterable[Chunk],
    task: Callable[..., Any],
    outputs: Sequence[Output],
    work: Work,
    total: int | None,
) -> tuple[int, Any]:
    """Run `task(chunk, *buffers)` into open outputs. Return the rows, and the sum of its values."""

    def prepare(chunk: Chunk) -> Callable[[], Any]:
        buffers = [output.buffer(chunk) for output in outputs]
        return lambda: (chunk.span, buffers, task(chunk, *buffers))

    n, tally = 0, None
    parts = results(pieces, prepare, work, total)
    with closing(parts):  # type: ignore[type-var]
        for span, buffers, value in parts:
            for output, buffer in zip(outputs, buffers, strict=True):
                output.commit(span, buffer)
            n += span.stop - span.start
            tally = value if tally is None else tally + value
    return n, tally
