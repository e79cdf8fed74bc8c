"""How far the coefficients move when a group of rows is left out.

With a group's whitened rows Ψ and residuals E, both times √ω, that is root·Ψᵀ(I − ΨΨᵀ)⁻¹E. Any
rows with the same ΨᵀΨ and ΨᵀE give the same, so a large group is reduced to a triangle by QR.

Only `_Form` knows how rows are whitened. The rest takes a row for a short, dense vector.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from eqk._block import Array, Block, Tally
from eqk._data import Chunk
from eqk._engine import run_all
from eqk._influence.census import BATCH_BYTES, Census
from eqk._influence.training import RowModel
from eqk._matrix.factor import Factor

_STACK_ENTRIES = 1 << 18
_SLACK_BYTES = 16 << 20


class Deletions(NamedTuple):
    """What leaving out each of some groups does to k linear functions of the coefficients of z."""

    groups: Array
    moves: Array  # (groups, k, T): with the group less without; arbitrary along a loose direction
    owners: Array  # of each loose direction: the group that alone determines it
    loose: Array  # (owners, k); each is the functions of the root times a unit vector


@dataclass(frozen=True, eq=False)
class _Form:
    """What is piled up for a row: its whitened features, and then its residuals."""

    model: RowModel

    @property
    def whitens_late(self) -> bool:
        """Whether inputs are piled instead. A group uses few sparse ones, so QR leaves few rows."""
        return self.model.design.nonzeros < self.model.design.width

    @property
    def width(self) -> int:
        """The number of columns before the residuals."""
        return self.model.covariance.depth if self.whitens_late else self.model.covariance.rank

    def rows(self, chunk: Chunk, block: Block) -> tuple[Array, Tally | None]:
        """Return a chunk's rows, unweighted. The residuals of one that was dropped are NaN."""
        model, residuals = self.model, np.empty((chunk.n, self.model.n_targets))
        rows = np.empty((chunk.n, self.width + model.n_targets))
        write = model.inputs if self.whitens_late else model.whiten
        tally = write(chunk, block, rows[:, : self.width])
        model.residuals(chunk, block, residuals)
        rows[:, self.width :] = residuals
        return rows, tally

    def whitened(self, stack: Array, used: Array) -> Array:
        """Return Ψ for a stack of groups, given the columns of theirs that are in use."""
        count, size, _ = stack.shape
        rows = stack.reshape(count * size, len(used))
        if self.whitens_late:
            rows = self.model.covariance.whiten(rows, used)
        elif len(used) < self.width:
            rows = np.zeros((count * size, self.width))
            rows[:, used] = stack.reshape(count * size, len(used))
        return rows.reshape(count, size, rows.shape[1])


class _Pile:
    """Rows of some groups, times √ω, in no order. The first `width` columns are features."""

    def __init__(self, codes: Array, rows: Array, width: int) -> None:
        self._codes, self._rows, self._width = [codes], [rows], width

    def absorb(self, other: Self) -> "_Pile":
        self._codes += other._codes
        self._rows += other._rows
        held = sum(array.nbytes for array in (*self._codes, *self._rows))
        return self.reduced() if held > BATCH_BYTES + _SLACK_BYTES else self

    def stacks(self, results: int = 0) -> Iterator[tuple[Array, Array, Array]]:
        """Yield (groups of one size, all rows, the index of theirs), and let go of the rows.

        A stack leaves room for `results` numbers for each group.
        """
        codes = np.concatenate(self._codes)
        rows = self._rows[0] if len(self._rows) == 1 else np.concatenate(self._rows)
        self._codes, self._rows = [], []
        order = np.argsort(codes, kind="stable")
        groups, starts, sizes = np.unique(codes[order], return_index=True, return_counts=True)
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            step = max(1, _STACK_ENTRIES // max(size * rows.shape[1], results))
            for chosen in np.split(alike, range(step, len(alike), step)):
                yield groups[chosen], rows, order[starts[chosen, None] + np.arange(size)]

    def reduced(self) -> "_Pile":
        """Leave no group with more rows than the features that it uses."""
        if not any(map(len, self._codes)):
            return self
        codes, parts = [], []
        for groups, rows, index in self.stacks():
            used, features, residuals = _triangles(rows[index], self._width)
            part = np.zeros((*features.shape[:2], rows.shape[1]))
            part[..., used], part[..., self._width :] = features, residuals
            codes.append(np.repeat(groups, part.shape[1]))
            parts.append(part.reshape(-1, rows.shape[1]))
        self._codes, self._rows = codes, parts
        return self


def _triangles(stack: Array, width: int) -> tuple[Array, Array, Array]:
    """Return the features in use, and their rows and the residuals, both reduced by QR."""
    used = np.flatnonzero(stack[..., :width].any(axis=(0, 1)))
    if len(used) < width:
        stack = stack[..., np.append(used, np.arange(width, stack.shape[2]))]
    width, kept = len(used), max(1, len(used))  # a group keeps a row, so that it is counted
    if stack.shape[1] > kept:
        if 0 < 2 * width < stack.shape[2]:  # a joint QR would be quadratic in the targets
            axes, triangle = np.linalg.qr(stack[..., :width])
            return used, triangle, axes.swapaxes(1, 2) @ stack[..., width:]
        stack = np.asarray(np.linalg.qr(stack, mode="r"))[:, :kept]
    return used, stack[..., :width], stack[..., width:]


def _delete(form: _Form, onto: Array | None, groups: Array, rows: Array, index: Array) -> Deletions:
    """Leave out each of a stack of groups. `onto` is whitened."""
    used, features, residuals = _triangles(rows[index], form.width)
    whitened = form.whitened(features, used)
    count, size, rank = whitened.shape
    rest = np.eye(size) - whitened @ whitened.swapaxes(1, 2)
    if onto is not None:
        whitened = (whitened.reshape(count * size, rank) @ onto.T).reshape(count, size, len(onto))
    tolerance = 10 * form.model.tolerance  # a group's leverage is a longer sum than a row's
    owners, loose = groups[:0], whitened[:0, 0]
    try:
        np.linalg.cholesky(rest - tolerance * np.eye(size))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(rest)
        is_loose, axes = values <= tolerance, vectors.swapaxes(1, 2)
        pulls = vectors @ (axes @ residuals / np.where(is_loose, np.inf, values)[..., None])
        owners, loose = groups[np.nonzero(is_loose)[0]], (axes @ whitened)[is_loose]
    else:
        pulls = np.linalg.solve(rest, residuals)
    moves = pulls.swapaxes(1, 2) @ whitened  # (groups, T, k or rank)
    if onto is None:
        colour, targets = form.model.covariance.colour, moves.shape[1]
        moves = colour(moves.reshape(count * targets, rank).T).T.reshape(count, targets, -1)
        loose = colour(loose.T).T
    return Deletions(groups, moves.swapaxes(1, 2), owners, loose)


def deletions(
    model: RowModel, factor: Factor, census: Census, onto: Array | None = None
) -> Iterator[Deletions]:
    """Yield, in no order, the deletion of every group that has a row that counts.

    The functions are the k rows of inputs `onto`, or else the coefficients themselves.
    """
    form = _Form(model)

    def task(chunk: Chunk, block: Block) -> tuple[_Pile, Tally | None]:
        rows, tally = form.rows(chunk, block)
        counted = ~np.isnan(rows[:, -1])
        if block.weights is not None:
            rows *= np.sqrt(block.weights, dtype=np.float64)[:, None]
            counted &= block.weights > 0
        codes = census.codes(chunk)
        if not counted.all():
            codes, rows = codes[counted], rows[counted]
        pile = _Pile(codes, rows, form.width)
        largest = np.unique(codes, return_counts=True)[1].max(initial=0)
        return pile.reduced() if largest > 2 * model.design.nonzeros else pile, tally

    columns = form.width + model.n_targets
    flops = 4 * model.flops + 6 * model.design.nonzeros * model.n_targets
    work = model.design.work(flops, dense_passes=4, temporaries=3 * columns)
    results = model.n_targets * (factor.depth if onto is None else len(onto))
    delete = partial(_delete, form, None if onto is None else model.covariance.whiten(onto))
    for pile in census.folds(factor, task, _Pile.absorb, work, form.width, columns):
        yield from run_all(partial(delete, *stack) for stack in pile.stacks(results))
