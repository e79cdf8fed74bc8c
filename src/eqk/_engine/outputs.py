"""Where per-row results go: a new array, the caller's array, or a .npy file."""

import errno
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eqk._numerics.block import Array
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.drafts import Draft, require_replaceable
from eqk._support.machine import in_units, require_memory

_MOST_TRIES = 10**6  # for an element in common; with odd strides, the search is exponential


def check_out(out: Any, shape: Sequence[int | None], what: str = "the result") -> Array:
    """Return `out` if results of this shape can be written to it. None is any length."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or memmap, not {type(out).__name__}.")
    if out.dtype.kind != "f":
        raise TypeError(f"out must hold floats, not {out.dtype}.")
    if not out.flags.writeable:
        raise ValueError("out is read-only.")
    if out.ndim != len(shape) or any(
        b not in (a, None) for a, b in zip(out.shape, shape, strict=True)
    ):
        wanted = str(tuple(shape)).replace("(None", "(rows").replace("None", "columns")
        raise ValueError(f"out has shape {out.shape}, but {what} has shape {wanted}.")
    return out


def refuse_overlap(out: Any, *inputs: Rows) -> None:
    """Raise if writing `out` would change rows that have yet to be read."""
    if not isinstance(out, np.ndarray):
        return
    for rows in inputs:
        for name, array in rows.arrays():
            try:
                overlaps = np.shares_memory(out, array, max_work=_MOST_TRIES)  # type: ignore[arg-type]
            except np.exceptions.TooHardError:
                overlaps = True
            if overlaps:
                raise ValueError(f"out shares memory with {name}. Pass an array of its own.")


def write_rounded(out: Array, values: Array) -> None:
    """Copy results to an array that may be of a narrower type."""
    try:
        with np.errstate(over="raise", under="ignore"):
            out[...] = values
    except FloatingPointError:
        raise ValueError(f"The result overflows out, which holds {out.dtype}.") from None


class Output:
    """A result with one entry, or one row of `width`, for each row.

    It fills `out` if that is given, or else a new array.
    """

    def __init__(self, width: int | None = None, out: Any = None) -> None:
        self.tail = () if width is None else (width,)
        self.out, self._array = out, out
        self.is_given = out is not None  # whether the caller chose where the result goes
        self._pieces: list[Array] = []
        self._checked = 0  # rows

    def open(self, n: int | None) -> None:
        """Prepare for a pass of `n` rows, or of a number not yet known."""
        if self.out is not None:
            check_out(self.out, (n, *self.tail))
        elif n is not None:
            self._require_room(n)
            self._array = np.empty((n, *self.tail))

    def _require_room(self, n: int) -> None:
        size = 8 * n * math.prod(self.tail)
        require_memory(size, f"A result for {n:,} rows", "Pass out=, or fewer rows at a time.")

    def buffer(self, chunk: Chunk) -> Array:
        """Return float64 memory for a chunk's results: their final place, if kernels can use it."""
        array = self._array
        if array is not None and chunk.span.stop <= len(array) and array.dtype == np.float64:
            view = np.asarray(array[chunk.span])
            if view.flags.aligned and (self.tail or view.flags.c_contiguous):
                return view
        if array is None and not self.is_given and chunk.span.stop > self._checked:
            self._checked = chunk.span.stop * 5 // 4  # since a stream's batches may be small
            self._require_room(chunk.span.stop)  # for joining the pieces, at the end
        return np.empty((chunk.n, *self.tail))

    def commit(self, span: slice, values: Array) -> None:
        """Take a chunk's results. Chunks come in order."""
        if self._array is None:
            self._pieces.append(values)
        elif span.stop > len(self._array):
            raise ValueError(f"out has room for {len(self._array):,} rows, but there are more.")
        elif not np.may_share_memory(values, self._array):
            write_rounded(self._array[span], values)

    def close(self, n: int) -> Array:
        """Return the result of a pass that had `n` rows."""
        if self._array is None:
            self._require_room(n)
            return np.concatenate([np.empty((0, *self.tail)), *self._pieces])
        return check_out(self._array, (n, *self.tail))

    def abandon(self) -> None:
        """Clean up after a pass that failed."""


class _FileOutput(Output):
    """Appends to a draft. No file of a `batch` takes its name until all are on the disk."""

    _draft: Draft  # once it is open

    def __init__(self, path: Path, batch: list["_FileOutput"], width: int | None) -> None:
        super().__init__(width)
        require_replaceable(path)
        self._path, self._batch, self.is_given = path, batch, True

    def _write_header(self, n: int) -> None:
        self._draft.file.seek(0)  # the header is padded to the same length for any n
        shape = (n, *self.tail)
        header = {"descr": np.dtype(np.float64).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(self._draft.file, header)

    def open(self, n: int | None) -> None:
        folder = self._path.parent
        folder.mkdir(parents=True, exist_ok=True)
        width = sum(math.prod(output.tail) for output in self._batch)
        size, disk = 8 * (n or 0) * width, shutil.disk_usage(folder)
        if disk.total and size > disk.free:  # some network file systems report no sizes
            raise OSError(
                errno.ENOSPC,
                f"The results would take {in_units(size)}, but the disk of {str(folder)!r} has "
                f"{in_units(disk.free)} free. Make room, or pass another folder as out.",
            )
        self._draft = Draft(self._path)
        self._write_header(0)

    def commit(self, span: slice, values: Array) -> None:
        self._draft.file.write(np.ascontiguousarray(values).data)

    def finish(self, n: int) -> None:
        self._write_header(n)
        self._draft.finish()

    def close(self, n: int) -> Array:
        while self._batch:
            self._batch.pop().finish(n)
        self._draft.publish()
        return np.load(self._path, mmap_mode="r")

    def abandon(self) -> None:
        if hasattr(self, "_draft"):
            self._draft.discard()


def folder_outputs(folder: Any, widths: Mapping[str, int | None]) -> list[Output]:
    """Return one output a name: `<folder>/<name>.npy`, or in memory if `folder` is None."""
    if folder is None:
        return [Output(width) for width in widths.values()]
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"out must be the path of a folder, not {type(folder).__name__}.")
    if os.path.isfile(folder):
        raise ValueError(f"out must be a folder, but {os.fspath(folder)!r} is a file.")
    batch: list[_FileOutput] = []
    for name, width in widths.items():
        batch.append(_FileOutput(Path(folder) / f"{name}.npy", batch, width))
    return list(batch)
