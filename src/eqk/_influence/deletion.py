"""How far the coefficients move when a group of rows is left out.

With a group's whitened rows Ψ and residuals e, both times √ω, that is root·Ψᵀ(I − ΨΨᵀ)⁻¹e. Any
rows with the same Gram matrix give the same, so a large group is reduced to a triangle by QR.
"""

from collections.abc import Iterator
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
    """What leaving out each of some groups does to the coefficients of z."""

    groups: Array
    moves: Array  # (groups, M + 1); arbitrary along a loose direction
    owners: Array  # of each loose direction: the group that alone determines it
    loose: Array  # (owners, M + 1); each is the root times a unit vector


class _Pile:
    """Rows √ω·[z, e] of some groups, in no order."""

    def __init__(self, codes: Array, rows: Array) -> None:
        self._codes, self._rows = [codes], [rows]

    def absorb(self, other: Self) -> "_Pile":
        self._codes += other._codes
        self._rows += other._rows
        held = sum(array.nbytes for array in (*self._codes, *self._rows))
        return self.reduced() if held > BATCH_BYTES + _SLACK_BYTES else self

    def stacks(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield (groups of one size, all rows, the index of theirs), and let go of the rows."""
        codes = np.concatenate(self._codes)
        rows = self._rows[0] if len(self._rows) == 1 else np.concatenate(self._rows)
        self._codes, self._rows = [], []
        order = np.argsort(codes, kind="stable")
        groups, starts, sizes = np.unique(codes[order], return_index=True, return_counts=True)
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            step = max(1, _STACK_ENTRIES // (size * rows.shape[1]))
            for chosen in np.split(alike, range(step, len(alike), step)):
                yield groups[chosen], rows, order[starts[chosen, None] + np.arange(size)]

    def reduced(self) -> "_Pile":
        """Leave no group with more rows than the columns that it uses."""
        if not any(map(len, self._codes)):
            return self
        codes, parts = [], []
        for groups, rows, index in self.stacks():
            used, stack = _triangles(rows[index])
            part = np.zeros((len(groups) * stack.shape[1], rows.shape[1]))
            part[:, used] = stack.reshape(len(part), -1)
            codes.append(np.repeat(groups, stack.shape[1]))
            parts.append(part)
        self._codes, self._rows = codes, parts
        return self


def _triangles(stack: Array) -> tuple[Array, Array]:
    """Return the columns in use, which are few for sparse terms, and their rows reduced by QR."""
    used = np.append(np.flatnonzero(stack[..., :-1].any(axis=(0, 1))), stack.shape[2] - 1)
    if len(used) < stack.shape[2]:
        stack = stack[..., used]
    if stack.shape[1] > len(used):
        stack = np.asarray(np.linalg.qr(stack, mode="r"))
    return used, stack


def _delete(model: RowModel, groups: Array, rows: Array, index: Array) -> Deletions:
    used, stack = _triangles(rows[index])
    count, size, _ = stack.shape
    covariance = model.covariance
    whitened = covariance.whiten(stack[..., :-1].reshape(count * size, -1), used[:-1])
    whitened, residuals = whitened.reshape(count, size, -1), stack[..., -1:]
    rest = np.eye(size) - whitened @ whitened.swapaxes(1, 2)
    tolerance = 10 * model.tolerance  # a group's leverage is a longer sum than a row's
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
    moves = (pulls.swapaxes(1, 2) @ whitened)[:, 0]
    return Deletions(groups, covariance.colour(moves.T).T, owners, covariance.colour(loose.T).T)


def deletions(model: RowModel, factor: Factor, census: Census) -> Iterator[Deletions]:
    """Yield, in no order, the deletion of every group that has a row that counts."""

    def task(chunk: Chunk, block: Block) -> tuple[_Pile, Tally | None]:
        rows, tally = model.dense(chunk, block)
        rows[:, -1] = rows @ model.residual_form
        counted = ~np.isnan(rows[:, -1])
        if block.weights is not None:
            rows *= np.sqrt(block.weights, dtype=np.float64)[:, None]
            counted &= block.weights > 0
        codes = census.codes(chunk)
        pile = _Pile(codes, rows) if counted.all() else _Pile(codes[counted], rows[counted])
        has_large_groups = np.bincount(chunk.groups().codes + 1).max() > 2 * model.design.nonzeros
        return pile.reduced() if has_large_groups else pile, tally

    order = factor.depth + 1
    work = model.design.work(4 * model.flops, dense_passes=4, temporaries=3 * order)
    for pile in census.folds(factor, task, _Pile.absorb, work, most_rows=order):
        yield from run_all(partial(_delete, model, *stack) for stack in pile.stacks())
