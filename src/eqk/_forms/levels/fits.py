"""The fits that each lack a group, held in a size that is linear in the groups and the levels."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eqk._engine import Output
from eqk._forms.levels.deletion import CellForm
from eqk._influence.census import Census
from eqk._influence.leaving_out import deletions_by_level
from eqk._matrix.factor import Factor
from eqk._numerics.backend import kernels
from eqk._numerics.block import MISSING_CODE, Array, Tally
from eqk._numerics.csr import checked_csr
from eqk._numerics.threads import one_blas_thread
from eqk._rows import Chunk
from eqk._support.machine import require_memory

_SCRATCH = 1 << 21  # entries of coefficients that are worked out at a time
_ADVICE = "Use fewer groups, or eqk.infer(..., errors='CR3') for the errors of some coefficients."


@dataclass(frozen=True, eq=False)
class LevelFits:
    """Each group's move of the whitened coefficients, and what it alone determines."""

    form: CellForm
    predictor: Array  # the coefficients of z, with every group
    moves: sparse.csr_array  # (groups, rank)
    owners: Array
    loose: sparse.csr_array  # (owners, rank)

    @classmethod
    def of(cls, form: CellForm, predictor: Array, factor: Factor, census: Census) -> "LevelFits":
        count, rank = len(census.sizes), form.covariance.rank
        what = f"The fits without each of {count:,} groups"
        require_memory(64 * count * form.width, what, _ADVICE)
        with one_blas_thread:
            parts = list(deletions_by_level(form, factor, census, lambda found: found))
        groups = np.concatenate([part.groups for part in parts])
        found = sparse.vstack([part.moves for part in parts], format="coo")
        moves = sparse.csr_array((found.data, (groups[found.row], found.col)), (count, rank))
        owners = np.concatenate([part.owners for part in parts])
        loose = sparse.vstack([part.loose for part in parts], format="csr")
        return cls(form, predictor, moves, owners, loose)

    def coef(self, count: int) -> Array:
        """Return the coefficients without each of the first groups."""
        covariance, depth = self.form.covariance, len(self.predictor)
        what = f"The {depth - 1:,} coefficients without each of {count:,} groups"
        require_memory(8 * count * depth, what, _ADVICE)
        coef, step = np.empty((count, depth - 1)), max(1, _SCRATCH // depth)
        wanted = np.flatnonzero(self.owners < count)
        with one_blas_thread:
            for start in range(0, count, step):
                own = slice(start, min(start + step, count))
                moves = covariance.colour(self.moves[own].toarray().T).T
                coef[own] = (self.predictor - moves)[:, 1:]
            for start in range(0, len(wanted), step):
                some = wanted[start : start + step]
                directions = covariance.colour(self.loose[some].toarray().T).T
                which, spoilt = np.nonzero(self.form.model.depends_on(directions)[:, 1:])
                coef[self.owners[some][which], spoilt] = np.nan
        return coef

    def predictions(self, factor: Factor, census: Census) -> Array:
        """Return each row's, without its group."""
        form, model, recipe = self.form, self.form.model, factor.recipe
        (count, rank), shared = self.moves.shape, form.covariance.shared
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

        def task(chunk: Chunk, out: Array) -> Tally | None:
            block, groups = recipe.block(chunk), census.codes(chunk)
            codes = groups.clip(min=0).astype(np.int64)[:, None]
            tally = form.features(chunk, block, rows := np.empty((chunk.n, form.width)))
            wanted = codes * rank + form.columns(rows[:, 0])
            own = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            own[keys[own] != wanted] = len(keys) - 1
            at = np.hstack([count * shared + own, codes * shared + np.arange(shared)])
            starts, values = at.shape[1] * np.arange(chunk.n + 1), rows[:, 1:]
            whitened = checked_csr(values.ravel(), at.ravel(), starts, total)
            fitted = np.empty((chunk.n, 1))
            recipe.check(kernels().project(block.plain(), predictor, fitted, np.nan), chunk)
            out[:] = fitted[:, 0] - whitened @ table
            out[groups == MISSING_CODE] = np.nan
            model.forget_unseen(out, block)
            parts, squares = (whitened @ directions).tocoo(), np.square(values).sum(axis=1)
            out[parts.row[np.square(parts.data) > model.tolerance * squares[parts.row]]] = np.nan
            return tally

        work = model.design.work(dense_passes=3, temporaries=6 * form.width)
        return factor.map(task, [Output()], work)[0]
