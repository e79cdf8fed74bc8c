"""The fits that each lack a group, held in a size that is linear in the groups and the levels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from eqk._forms.deletion import FITS_ADVICE, Moves, coef_without, gathered
from eqk._forms.row_model import RowModel
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.csr import checked_csr
from eqk._rows import Chunk
from eqk._support.machine import require_memory


@dataclass(frozen=True, eq=False)
class LevelFits:
    """Each group's move of the whitened coefficients, and what it alone determines."""

    model: RowModel
    predictor: Array  # the coefficients of z, with every group
    moves: sparse.csr_array  # (groups, rank)
    owners: Array
    loose: sparse.csr_array  # (owners, rank)

    @classmethod
    def of(
        cls, model: RowModel, predictor: Array, count: int, width: int, moved: Iterable[Moves]
    ) -> "LevelFits":
        what = f"The fits without each of {count:,} groups"
        require_memory(64 * count * width, what, FITS_ADVICE)
        return cls(model, predictor, *gathered(moved, count))

    def coef(self, count: int) -> Array:
        """Return the coefficients without each of the first groups."""
        model, found = self.model, (self.moves, self.owners, self.loose)
        return coef_without(
            model, self.predictor, *found, lambda v: model.root.colour(v.T).T, count
        )

    def predictions(self, whiten: Callable[..., Any]) -> Callable[..., Tally | None]:
        """Return what writes each row's, without its group."""
        model, (count, rank), shared = self.model, self.moves.shape, self.model.root.shared
        # Each pair of a group and a column gets a place, so that a row meets only its own group.
        moves, loose = self.moves.tocoo(), self.loose.tocoo()
        groups = np.append(moves.row, self.owners[loose.row]).astype(np.int64)
        columns = np.append(moves.col, loose.col)
        is_own, places = columns >= shared, groups * shared + columns
        keys, ranks = np.unique(groups[is_own] * rank + columns[is_own], return_inverse=True)
        keys, places[is_own] = np.append(keys, count * rank), count * shared + ranks
        total = count * shared + len(keys)  # the last place is for pairs that have none
        table = np.bincount(places[: moves.nnz], moves.data, total)
        shape = total, len(self.owners)
        directions = sparse.csr_array((loose.data, (places[moves.nnz :], loose.row)), shape)
        predictor = np.ascontiguousarray(self.predictor[:, None])

        def predict(chunk: Chunk, block: Block, groups: Array, out: Array) -> Tally | None:
            codes = groups.clip(min=0).astype(np.int64)[:, None]
            columns, values, tally = whiten(chunk, block)
            wanted = codes * rank + columns
            own = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            own[keys[own] != wanted] = len(keys) - 1
            at = np.hstack([count * shared + own, codes * shared + np.arange(shared)])
            starts = at.shape[1] * np.arange(chunk.n + 1)
            whitened = checked_csr(values.ravel(), at.ravel(), starts, total)
            fitted = np.empty((chunk.n, 1))
            outcome = kernels().project(block.plain(), predictor, fitted, np.nan)
            model.design.check(outcome, chunk, drop=block.drop)
            out[:] = fitted[:, 0] - whitened @ table
            parts, squares = (whitened @ directions).tocoo(), np.square(values).sum(axis=1)
            out[parts.row[np.square(parts.data) > model.tolerance * squares[parts.row]]] = np.nan
            return tally

        return predict
