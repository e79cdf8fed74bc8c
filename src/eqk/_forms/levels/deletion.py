"""Leaving out groups when the covariance is held by level.

A whitened row is then Ψ in the shared columns, and O in the few columns of its own level. A cell
is a group's rows of one level. The move u solves (I − WᵀW)·u = WᵀE for W = [Ψ, O], and I − OᵀO
has a small block for each cell. Eliminating those leaves the same problem in the shared columns
alone, for the rows (I − OOᵀ)^(−½)·[Ψ, E].
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eqk._forms.deletion import Deletion, Fits, Moves, left_out, stacks_of, triangles
from eqk._forms.levels.covariance import LevelCovariance
from eqk._forms.levels.fits import LevelFits
from eqk._forms.row_model import RowModel
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.csr import checked_csr
from eqk._numerics.moments.summed import EPSILON
from eqk._numerics.sparse_rows import sparse_rows
from eqk._rows import Chunk


class CellDeletion(Deletion):
    """What is piled up for a row: its level, O, Ψ, and then its residuals."""

    shrinks_early = False  # a chunk's cells are mostly too small

    def __init__(self, model: RowModel) -> None:
        super().__init__(model)
        assert isinstance(model.root, LevelCovariance)
        self.covariance, self.slots = model.root, model.root.rows.n_slots
        self.width = 1 + self.slots + model.root.shared
        self.most_rows = self.width + self.slots * model.root.rows.n_levels

    def weigh(self, rows: Array, roots: Array) -> None:
        rows[:, 1:] *= roots

    def features(self, chunk: Chunk, block: Block, out: Array) -> Tally | None:
        inputs, _, outcome = sparse_rows(block._replace(scale=None))
        tally = self.model.design.check(outcome, chunk, drop=block.drop)
        own = (inputs @ self.covariance.sparse_root).tocoo()
        slots, levels = np.divmod(own.col, self.covariance.rows.n_levels)
        out[:, : 1 + self.slots] = 0  # a row without a column of its own may join any cell
        out[own.row, 0], out[own.row, 1 + slots] = levels, own.data
        out[:, 1 + self.slots : self.width] = self.covariance.shared_features(inputs)
        return tally

    def columns(self, levels: Array) -> Array:
        """Return the whitened columns of some levels: (levels, slots)."""
        firsts = self.covariance.shared + self.covariance.rows.n_levels * np.arange(self.slots)
        return levels.astype(np.int64)[:, None] + firsts

    def cell_codes(self, stack: Array) -> Array:
        """Return a number for each row's cell, in the order of the groups and then the levels."""
        firsts = self.covariance.rows.n_levels * np.arange(len(stack))[:, None]
        return (firsts + stack[..., 0].astype(np.int64)).ravel()

    def shrunk(self, stack: Array) -> Array:
        """Leave a group `slots` rows for each cell, and a triangle of rows without O."""
        (count, size, columns), own = stack.shape, slice(1, 1 + self.slots)
        shared, n_levels = self.covariance.shared, self.covariance.rows.n_levels
        if size <= self.slots + shared:
            return stack
        rows, codes, tops = stack.reshape(-1, columns).copy(), [], []
        for cells, index in stacks_of(self.cell_codes(stack), columns):
            top = rows[index]
            if index.shape[1] > self.slots:
                axes, triangle = np.linalg.qr(top[..., own])
                top = axes.swapaxes(1, 2) @ top
                rows[index] -= axes @ top
                top[..., 0], top[..., own] = (cells % n_levels)[:, None], triangle
            else:
                rows[index] = 0
            codes.append(np.repeat(cells // n_levels, top.shape[1]))
            tops.append(top.reshape(-1, columns))
        groups = np.concatenate(codes)
        counts, order = np.bincount(groups), np.argsort(groups, kind="stable")
        if shared + counts.max() >= size:
            return stack
        out = np.zeros((count, shared + counts.max(), columns))
        rest = triangles(rows.reshape(stack.shape)[..., own.stop :], shared)
        out[:, :shared, own.stop :] = rest
        out[groups[order], shared + _ranks(counts)] = np.concatenate(tops)[order]
        return out

    def whitened(self, rows: Array) -> tuple[Array, sparse.csr_array]:
        shared, starts = self.covariance.shared, self.slots * np.arange(len(rows) + 1)
        own, places = rows[:, 1 : 1 + self.slots].flatten(), self.columns(rows[:, 0]) - shared
        tail = checked_csr(own, places.ravel(), starts, self.covariance.rank - shared)
        tail.eliminate_zeros()
        return rows[:, 1 + self.slots : self.width], tail

    def delete(self, groups: Array, sizes: Array, stack: Array) -> Moves:
        # A level's sums may drift by a rounding for each row, and its leverage with them.
        tolerances = np.maximum(self.model.group_tolerance, EPSILON * sizes)
        width = self.covariance.shared
        cells, left, owners, loose = _eliminate(self, stack, tolerances)
        left = triangles(left, width)
        # The tolerance is for a whole vector of length 1, which is longer than its shared part.
        squares = np.square(cells.gains[..., :width]).sum(axis=(1, 2))
        bounds = tolerances * (1 + np.bincount(cells.groups, squares))

        def are_loose(group: Array, directions: Array, values: Array) -> Array:
            squares = cells.completed(group, directions, None).power(2).sum(axis=1)
            return np.asarray(values <= tolerances[group] * np.maximum(squares, 1))

        shared, group, parts = left_out(left[..., :width], left[..., width:], bounds, are_loose)
        if len(group):
            directions = cells.completed(group, parts, None)
            lengths = np.sqrt(directions.power(2).sum(axis=1))
            directions.data /= np.repeat(lengths, np.diff(directions.indptr))
            owners, loose = np.append(owners, group), sparse.vstack([loose, directions], "csr")
        group, target = np.divmod(np.arange(len(shared)), self.model.n_targets)
        return Moves(groups, cells.completed(group, shared, target), groups[owners], loose)

    def fits(self, predictor: Array, count: int, parts: Iterable[Moves]) -> Fits:
        fits = LevelFits.of(self.model, predictor, count, self.width, parts)
        return Fits(fits.coef, fits.predictions(self._whitened), fits.owners, fits.loose)

    def _whitened(self, chunk: Chunk, block: Block) -> tuple[Array, Array, Tally | None]:
        """Return the whitened columns of each row's level, and its values in [O, Ψ]."""
        tally = self.features(chunk, block, rows := np.empty((chunk.n, self.width)))
        return self.columns(rows[:, 0]), rows[:, 1:], tally


def _ranks(counts: Array) -> Array:
    """Count from 0 within each of some runs."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


@dataclass(frozen=True, eq=False)
class _Cells:
    """The cells of a stack of groups. A cell's own move is gains·[the shared move, I]."""

    form: CellDeletion
    groups: Array  # places in the stack, sorted
    columns: Array  # (cells, slots)
    gains: Array  # (cells, slots, shared + T)

    def completed(self, groups: Array, shared: Array, targets: Array | None) -> sparse.csr_array:
        """Return whole vectors from shared parts: moves for some targets, or else directions."""
        counts, width = np.bincount(self.groups), shared.shape[1]
        vectors = np.repeat(np.arange(len(groups)), counts[groups])
        cells = (np.cumsum(counts) - counts)[groups][vectors] + _ranks(counts[groups])
        own = np.einsum("csj,cj->cs", self.gains[cells, :, :width], shared[vectors])
        if targets is not None:
            own += self.gains[cells, :, width + targets[vectors]]
        places = np.repeat(vectors, self.form.slots), self.columns[cells].ravel() - width
        shape = len(groups), self.form.covariance.rank - width
        parts = [sparse.csr_array(shared), sparse.csr_array((own.ravel(), places), shape)]
        return sparse.hstack(parts, format="csr")


def _cell_sums(own: Array, rows: Array, cell_of: Array) -> Array:
    """Return each cell's ownᵀ·rows, summed pairwise: 1 − h magnifies a running sum's drift."""
    order, counts = np.argsort(cell_of, kind="stable"), np.bincount(cell_of)
    columns, starts = np.ascontiguousarray(rows[order].T), np.cumsum(counts) - counts
    return np.stack([np.add.reduceat(columns * o, starts, axis=1).T for o in own[order].T], axis=1)


def _eliminate(
    form: CellDeletion, stack: Array, tolerances: Array
) -> tuple[_Cells, Array, Array, sparse.csr_array]:
    """Return the cells, the rows that are left, and the owners and directions of loose cells."""
    rows, slots = stack.reshape(-1, stack.shape[2]), form.slots
    codes, cell_of = np.unique(form.cell_codes(stack), return_inverse=True)
    groups, levels = np.divmod(codes, form.covariance.rows.n_levels)
    places = (slots * cell_of[:, None] + np.arange(slots)).ravel()
    starts = slots * np.arange(len(rows) + 1)
    own = checked_csr(rows[:, 1 : 1 + slots].ravel(), places, starts, slots * len(codes))
    sums = _cell_sums(rows[:, 1 : 1 + slots], rows[:, 1:], cell_of)
    if slots == 1:  # LAPACK would be called for each cell
        leverages, axes = sums[:, 0, :1], np.ones((len(codes), 1, 1))
    else:
        leverages, axes = np.linalg.eigh(sums[..., :slots])
    # No other column has a part along a direction whose leverage is 1, so it is just set aside.
    is_loose = leverages >= 1 - tolerances[groups, None]
    spare = np.where(is_loose, np.inf, 1 - leverages)[..., None]
    turned = np.einsum("csa,csj->caj", axes, sums[..., slots:])
    stretches = np.einsum("csa,caj->csj", axes, turned / (np.sqrt(spare) + spare))
    left = rows[:, 1 + slots :] + own @ stretches.reshape(slots * len(codes), -1)
    gains = np.einsum("csa,caj->csj", axes, turned / spare)
    cells = _Cells(form, groups, form.columns(levels), gains)

    which = np.nonzero(is_loose)[0]
    starts = slots * np.arange(len(which) + 1)
    values = axes.swapaxes(1, 2)[is_loose].ravel()
    loose = checked_csr(values, cells.columns[which].ravel(), starts, form.covariance.rank)
    return cells, left.reshape(*stack.shape[:2], -1), groups[which], loose
