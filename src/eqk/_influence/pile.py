"""Rows that are kept for each group, in memory or in a temporary file."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Self

import numpy as np

from eqk._forms.deletion import stacks_of
from eqk._numerics.block import Array
from eqk._support.machine import require_memory

BATCH_BYTES = 56 << 20  # of a batch of groups; working on one takes about three times as much
_SLACK_BYTES = 16 << 20
_BUFFER_BYTES = 16 << 20  # gathered before a write, so that each batch's share is worth a seek
_STACKS_HELD = 5  # at the peak of leaving its groups out
_ADVICE = "Use fewer or smaller groups, or eqk.infer(..., errors='CR1') for errors by cluster."

# Turns (groups, rows, columns) into as few rows for each group as stand for them all.
Shrink = Callable[[Array], Array]


def stack_of(rows: Array, index: Array) -> Array:
    """Return what `Pile.stacks` points to, if there is room to work on it."""
    what = f"Leaving out a group of {index.shape[1]:,} rows"
    require_memory(_STACKS_HELD * 8 * index.size * rows.shape[1], what, _ADVICE)
    return rows[index]


class Pile:
    """Rows of some groups, in no order."""

    def __init__(self, codes: Array, rows: Array, shrink: Shrink) -> None:
        self._codes, self._rows, self.shrink = [codes], [rows], shrink
        self.nbytes = codes.nbytes + rows.nbytes
        self._irreducible = 0  # bytes; a group that crosses many levels may exceed a batch

    def extend(self, other: Self) -> "Pile":
        """Take in another's rows."""
        self._codes += other._codes
        self._rows += other._rows
        self.nbytes += other.nbytes
        return self

    def absorb(self, other: Self) -> "Pile":
        """Take in another's rows, and stay near the size of a batch."""
        self.extend(other)
        require_memory(self.nbytes, "The rows of a batch of groups", _ADVICE)  # to join them
        if self.nbytes > max(BATCH_BYTES + _SLACK_BYTES, 2 * self._irreducible):
            self.reduced()
            self._irreducible = self.nbytes if self.nbytes > BATCH_BYTES + _SLACK_BYTES / 2 else 0
        return self

    def take(self) -> tuple[Array, Array]:
        """Return each row's group and the rows, and let go of them."""
        codes = np.concatenate(self._codes)
        rows = self._rows[0] if len(self._rows) == 1 else np.concatenate(self._rows)
        self._codes, self._rows, self.nbytes = [], [], 0
        return codes, rows

    def stacks(self, results: int = 0) -> Iterator[tuple[Array, Array, Array]]:
        """Yield (groups of one size, all rows, the index of theirs), and let go of the rows.

        A stack leaves room for `results` numbers for each group.
        """
        codes, rows = self.take()
        for groups, index in stacks_of(codes, rows.shape[1], results):
            yield groups, rows, index

    def reduced(self) -> "Pile":
        """Shrink every group."""
        if not self.nbytes:
            return self
        for groups, rows, index in self.stacks():
            stack = self.shrink(stack_of(rows, index))
            codes = np.repeat(groups, stack.shape[1])
            self.extend(type(self)(codes, stack.reshape(len(codes), -1), self.shrink))
        return self


def by_batch(piles: Iterable[Pile], batches: Array) -> Iterator[Pile]:
    """Regroup piles into one for each batch, by way of a file. `batches` has each group's."""
    offsets: dict[int, list[int]] = defaultdict(list)
    try:
        file = tempfile.TemporaryFile()  # noqa: SIM115  (closing can fail too)
    except OSError as error:
        raise _no_room(error) from error
    try:
        for pile in _gathered(piles):
            shrink, (codes, rows) = pile.shrink, pile.take()
            order = np.argsort(codes)
            present, starts = np.unique(batches[codes[order]], return_index=True)
            for batch, own in zip(present.tolist(), np.split(order, starts[1:]), strict=True):
                offsets[batch].append(_write(file, codes[own], rows[own]))
            del codes, rows
        for batch in sorted(offsets):
            first, *rest = offsets[batch]
            pile = Pile(*_read(file, first), shrink)
            for offset in rest:
                pile.absorb(Pile(*_read(file, offset), shrink))
            yield pile
    finally:
        with suppress(OSError):  # it would repeat a failed write, and hide the first error
            file.close()


def _gathered(piles: Iterable[Pile]) -> Iterator[Pile]:
    held = None
    for pile in piles:
        held = pile if held is None else held.extend(pile)
        if held.nbytes >= _BUFFER_BYTES:
            yield held
            held = None
    if held is not None and held.nbytes:
        yield held


def _write(file: IO[bytes], codes: Array, rows: Array) -> int:
    """Append rows without their zeros, and return where they start."""
    start, stored = file.tell(), rows != 0
    values = rows if stored.all() else rows[stored]
    shape = np.array([*rows.shape, values.size])
    try:
        for array in (shape, codes.astype(np.int64), np.packbits(stored), values):
            file.write(array.data)
        file.flush()
    except OSError as error:
        raise _no_room(error) from error
    return start


def _read(file: IO[bytes], start: int) -> tuple[Array, Array]:
    file.seek(start)
    n, columns, count = np.frombuffer(file.read(24), np.int64).tolist()
    codes = np.frombuffer(file.read(8 * n), np.int64)
    stored = np.frombuffer(file.read(-(-n * columns // 8)), np.uint8)
    values = np.frombuffer(file.read(8 * count))
    if count == n * columns:
        return codes, values.reshape(n, columns)
    rows = np.zeros(n * columns)
    rows[np.unpackbits(stored, count=len(rows)).view(bool)] = values
    return codes, rows.reshape(n, columns)


def _no_room(error: OSError) -> OSError:
    return OSError(
        error.errno,
        "So many groups need a temporary file about as large as the rows' features, which could "
        f"not be written in {tempfile.gettempdir()!r}: {error.strerror}. Make room, set TMPDIR to "
        "another folder, or use fewer groups.",
    )
