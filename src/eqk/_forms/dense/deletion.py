"""Leaving out groups, where a whitened row is taken for a short, dense vector."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from scipy import sparse

from eqk._forms.deletion import Deletion, Fits, Moves, left_out, triangles
from eqk._forms.row_model import RowModel
from eqk._numerics.block import Array, Block, Tally
from eqk._rows import Chunk
from eqk._support.machine import require_memory


def _first(coef: Array, count: int) -> Array:
    return coef[:count]


class DenseDeletion(Deletion):
    """A row's whitened features are piled up; or its inputs, if those are sparse.

    A group uses few of the sparse ones, so QR then leaves it few rows.
    """

    def __init__(self, model: RowModel) -> None:
        super().__init__(model)
        self._whitens_late = model.design.nonzeros < model.design.width
        self.width = self.most_rows = model.root.depth if self._whitens_late else model.root.rank

    def features(self, chunk: Chunk, block: Block, out: Array) -> Tally | None:
        return (self.model.inputs if self._whitens_late else self.model.whiten)(chunk, block, out)

    def _triangles(self, stack: Array) -> tuple[Array, Array, Array]:
        """Return the features in use, and their rows and the residuals, both reduced by QR."""
        used = np.flatnonzero(stack[..., : self.width].any(axis=(0, 1)))
        if len(used) < self.width:
            stack = stack[..., np.append(used, np.arange(self.width, stack.shape[2]))]
        stack = triangles(stack, len(used))
        return used, stack[..., : len(used)], stack[..., len(used) :]

    def shrunk(self, stack: Array) -> Array:
        used, features, residuals = self._triangles(stack)
        rows = np.zeros((*features.shape[:2], stack.shape[2]))
        rows[..., used], rows[..., self.width :] = features, residuals
        return rows

    def whitened(self, rows: Array) -> tuple[Array, sparse.csr_array]:
        rows = rows[:, : self.width]
        if self._whitens_late:
            used = np.flatnonzero(rows.any(axis=0))
            rows = self.model.root.whiten(rows[:, used], used)
        return rows, sparse.csr_array((len(rows), 0))

    def delete(self, groups: Array, sizes: Array, stack: Array) -> Moves:
        used, features, residuals = self._triangles(stack)
        count, size, _ = features.shape
        rows = features.reshape(count * size, len(used))
        if self._whitens_late:
            rows = self.model.root.whiten(rows, used)
        elif len(used) < self.width:
            rows = np.zeros((count * size, self.width))
            rows[:, used] = features.reshape(count * size, len(used))
        bounds = np.full(count, self.model.group_tolerance)
        moves, owners, loose = left_out(rows.reshape(count, size, -1), residuals, bounds)
        return Moves(groups, moves, groups[owners], loose)

    def fits(self, predictor: Array, count: int, parts: Iterable[Moves]) -> Fits:
        model, root = self.model, self.model.root
        what = f"The coefficients of {count:,} groups"
        require_memory(16 * count * root.depth, what, "Use fewer groups.")
        predictors = np.tile(predictor, (count, 1))
        owners, loose = np.empty(0, dtype=np.intp), np.empty((0, root.rank))
        for found in parts:
            predictors[found.groups] -= root.colour(found.moves.T).T
            if len(found.owners):  # they are orthogonal, so there are at most M in all
                owners, loose = np.append(owners, found.owners), np.vstack([loose, found.loose])
        directions = root.colour(loose.T).T

        def predict(chunk: Chunk, block: Block, codes: Array, out: Array) -> Tally | None:
            tally = model.inputs(chunk, block, z := np.empty((chunk.n, root.depth)))
            np.einsum("ij,ij->i", z, predictors[codes], out=out)
            if len(present := np.flatnonzero(np.isin(owners, codes))):
                squares, residuals = np.empty((2, chunk.n))
                model.norms(chunk, block.plain(), squares, residuals)
                for j in present:
                    own = np.flatnonzero(codes == owners[j])
                    parts = np.square(z[own] @ directions[j])
                    out[own[parts > model.tolerance * squares[own]]] = np.nan
            return tally

        coef = predictors[:, 1:].copy()
        for owner, spoilt in zip(owners, model.depends_on(directions), strict=True):
            coef[owner, spoilt[1:]] = np.nan
        return Fits(partial(_first, coef), predict, owners, loose)
