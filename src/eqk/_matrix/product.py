"""Two factors, and the ways to get products and entries from them."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._engine import Output, check_out, refuse_overlap
from eqk._matrix.factor import Factor, SplitFactor
from eqk._matrix.split_rows import SplitRows
from eqk._numerics.block import Array, Tally
from eqk._numerics.linalg import gram_into
from eqk._numerics.threads import one_blas_thread
from eqk._rows import Chunk
from eqk._support.errors import overflow
from eqk._support.machine import require_memory

PANEL_ENTRIES = 1 << 20  # of a factor held in memory
_ROWS_ENTRIES = 1 << 23  # of a default batch of rows
_MOST_PAIRED = 3e10  # entries of sparse rows that are whitened densely, for a diagonal
_TILE_ENTRIES = 1 << 21

Panel = Array | SplitRows  # some rows of a factor


@dataclass(frozen=True, eq=False)
class Product:
    """scale · left · rightᵀ."""

    left: Factor
    right: Factor
    scale: float = 1.0
    alike: bool = False  # whether the two sides treat a row the same way

    @property
    def transposed(self) -> "Product":
        return dataclasses.replace(self, left=self.right, right=self.left)

    @property
    def symmetric_factor(self) -> Factor | None:
        """The one factor, if both are the same; of the two, the one that is audited."""
        if not (self.alike and self.left.rows.same_as(self.right.rows)):
            return None
        return self.right if self.left.recipe.audit is None else self.left

    @property
    def is_split(self) -> bool:
        """Whether a factor is sparse, so that the panels of both are `SplitRows`."""
        return any(factor.shared < factor.rank for factor in (self.left, self.right))

    def split(self, factor: Factor) -> SplitFactor:
        """Return either factor, split where the sparse columns begin."""
        return SplitFactor(factor, min(self.left.shared, self.right.shared))

    def side(self, factor: Factor) -> Factor | SplitFactor:
        """Return either factor, in the form that gives this product's panels."""
        return self.split(factor) if self.is_split else factor

    @property
    def panel_rows(self) -> int:
        """How many rows of the left factor to hold at a time."""
        if self.is_split:
            entries = max(self.split(factor).row_entries for factor in (self.left, self.right))
            return max(64, PANEL_ENTRIES // entries)
        return max(64, PANEL_ENTRIES // max(self.left.rank, self.right.depth))

    def panels(self, size: int) -> Iterator[tuple[slice, Panel]]:
        """Yield the left factor's rows, `size` at a time, for `queries`."""
        return self.side(self.left.lopsided()).panels(size)

    def queries(self, panel: Panel) -> tuple[Any, Array]:
        """Return what multiplies the right side to give a panel's rows, and which have no answer.

        For dense rows it multiplies z, so both triangular solves are done here, on the short side.
        """
        if isinstance(panel, SplitRows):
            return panel.scaled(self.scale), panel.missing & np.isnan(panel.fill)
        missing = np.isnan(panel[:, 0])
        with one_blas_thread, np.errstate(all="ignore"):
            matrix = self.right.lopsided().lifted(np.where(missing, 0, panel.T) * self.scale)
        return np.ascontiguousarray(_finite(matrix)), missing

    def times(self, V: Any, columns: int, is_vector: bool) -> Any:
        """Return the product with V, or with ones if it is None."""
        return self.times_sums(self.right.beside(V=V).weighted_sums(columns), is_vector)

    def times_sums(self, sums: Array, is_vector: bool = False) -> Any:
        """Return the products of the left factor with sums of the right's z."""
        with one_blas_thread, np.errstate(all="ignore"):
            matrix = self.left.lopsided().lifted(self.right.lopsided().lowered(sums).T * self.scale)
        return self.left.project(_finite(matrix[:, 0] if is_vector else matrix))

    def entries(self, panel: Panel, out: Array | None = None) -> Array:
        """Return a panel's rows of the matrix, in `out` if that is given."""
        right, (queries, missing) = self.side(self.right), self.queries(panel)
        count = self.right.rows.known_count
        if out is None and count is not None:
            out = np.empty((len(panel), count))
        if out is None:
            out = np.ascontiguousarray(right.project(queries, lazy=False).T)
        else:
            right.project(queries, out.T)
        out[missing] = np.nan
        return out

    def rows(self, batch: int | None) -> Iterator[tuple[slice, Array]]:
        if batch is None:
            count = self.right.rows.count() if self.right.rows.source.replayable else 1
            batch = max(1, min(self.panel_rows, _ROWS_ENTRIES // max(count, 1)))
        for span, panel in self.panels(batch):
            size = 8 * len(panel) * (self.right.rows.known_count or 0)
            require_memory(size, f"A batch of {len(panel):,} rows", "Pass a smaller batch.")
            yield span, self.entries(panel)

    def rows_into(self, out: Any, batch: int | None) -> Iterator[tuple[slice, Array]]:
        """Return batches that overwrite `out`. It is checked now, not when the first is drawn."""
        left, right = self.left.rows, self.right.rows
        check_out(out, (batch, right.count() if right.source.replayable else None), "a batch")
        if not len(out):
            raise ValueError("out must have room for at least one row.")
        refuse_overlap(out, left, right)
        panels = self.panels(len(out))
        return ((span, self.entries(panel, out[: len(panel)])) for span, panel in panels)

    def tiles(self) -> Iterator[tuple[slice, slice, Array]]:
        right, most = self.side(self.right), self.panel_rows
        for span, panel in self.panels(min(1024, most)):
            (queries, missing), size = self.queries(panel), _TILE_ENTRIES // len(panel)
            for columns, tile in right.strips(queries, min(most, size) if self.is_split else size):
                tile[missing] = np.nan
                yield span, columns, tile

    def dense(self, out: Any) -> Array:
        """Return the whole matrix, in `out` if that is given."""
        left, right = self.left.rows, self.right.rows
        if out is None and not (left.source.replayable and right.source.replayable):
            return self._dense_in_one_pass()
        lengths = [rows.count() if rows.source.replayable else None for rows in (left, right)]
        if out is None:
            n, m = left.count(), right.count()
            advice = "Stream it with rows() or tiles(), or pass a memmap as to_numpy(out=...)."
            require_memory(8 * n * m, f"This {n:,} × {m:,} matrix", advice)
            out = np.empty((n, m))
        n, m = check_out(out, lengths).shape
        refuse_overlap(out, left, right)
        factor = self.symmetric_factor
        if (
            factor is not None
            and not self.is_split
            and n * factor.rank <= max(PANEL_ENTRIES, n * n // 4)
            and is_plain(out)
        ):
            _write_square(factor.held(), self.scale, out)
            return out
        # Hold the shorter side, and pass over the longer.
        flip = not left.source.replayable or (right.source.replayable and m < n)
        product, target = (self.transposed, out.T) if flip else (self, out)
        for span, panel in product.panels(product.panel_rows):
            product.entries(panel, target[span])
        if factor is not None:
            mirror(out)
        return out

    def _dense_in_one_pass(self) -> Array:
        if (factor := self.symmetric_factor) is not None:
            rows = self.side(factor).held()
            require_memory(8 * len(rows) ** 2, "This matrix", "Stream it with rows() or tiles().")
            out = np.empty((len(rows), len(rows)))
            if isinstance(rows, SplitRows):
                rows.scaled(self.scale).products(rows, out)
                out[rows.missing] = rows.fill
                mirror(out)
            else:
                _write_square(rows, self.scale, out)
            return out
        if self.right.rows.source.replayable:
            return self.transposed.entries(self.side(self.right.lopsided()).held()).T
        return self.entries(self.side(self.left.lopsided()).held())

    def _norms(self, factor: Factor, *, lazy: bool = True) -> Any:
        """Return the diagonal that a factor with a root gives with itself."""
        root, recipe, scale = factor.ready_root(), factor.recipe, self.scale
        assert root is not None
        nothing = np.zeros(recipe.design.layout.order)

        def task(chunk: Chunk, out: Array) -> Tally | None:
            block = recipe.block(chunk)
            outcome = root.norms(block, nothing, out, np.empty(chunk.n))
            tally = recipe.check(outcome, chunk)
            out *= scale
            return tally

        work = factor.work(min(factor.shared, recipe.design.nonzeros), temporaries=1)
        return factor.map(task, [Output()], work, lazy=lazy)[0]

    def diagonal(self) -> Any:
        factor = self.symmetric_factor
        if factor is not None and factor.root is not None:
            return self._norms(factor)
        queries, training = sorted((self.left, self.right), key=lambda own: own.gram is not None)
        is_smoother = training.gram is not None and queries.root is training.root
        if is_smoother and queries.rows.same_as(training.rows):  # the constant gives each weight
            weights = training.project(np.eye(training.depth, 1)[:, 0], lazy=False)
            return self._norms(queries, lazy=False) * weights

        counts = [own.rows.known_count or 0 for own in (self.left, self.right)]
        is_wasteful = self.left.has_few_inputs and not self.is_split
        if is_wasteful and min(counts) * self.left.rank > _MOST_PAIRED:
            raise MemoryError(
                f"The diagonal between two sets of {min(counts):,} rows would take hours, since "
                f"each row is solved for all {self.left.rank:,} features. Take fewer rows."
            )
        parts, left = [np.empty(0)], self.side(self.left).panels(self.panel_rows)
        right = None if factor is not None else self.side(self.right).panels(self.panel_rows)
        for _, a in left:
            b = a if right is None else next(right, (None, a[:0]))[1]
            with np.errstate(all="ignore"):
                parts.append(self.scale * _paired(a[: len(b)], b[: len(a)]))
            if np.isinf(parts[-1]).any():
                raise overflow()
            if not len(b) and self.left.recipe.audit is None:
                break
        if right is not None and self.right.recipe.audit is not None:
            for _ in right:  # the audit needs every row
                pass
        return np.concatenate(parts)


def _paired(a: Any, b: Any) -> Array:
    """Return the products of the same rows of two panels."""
    return a.paired(b) if isinstance(a, SplitRows) else np.einsum("ij,ij->i", a, b)


def _finite(matrix: Array) -> Array:
    if not np.isfinite(matrix).all():
        raise overflow()
    return matrix


def _write_square(rows: Array, scale: float, out: Array) -> None:
    """Write scale·rows·rowsᵀ, with NaN for a missing row. The rows are spoilt."""
    missing = np.isnan(rows[:, 0])
    rows[missing] = 0
    if gram_into(np.asarray(out), rows, scale):
        raise overflow()
    out[missing] = out[:, missing] = np.nan


def is_plain(out: Array) -> bool:
    """Return whether kernels can write to an array."""
    return bool(out.dtype == np.float64 and out.flags.aligned)


def mirror(out: Array) -> None:
    """Copy the lower triangle over the upper."""
    for top in range(0, len(out), 512):
        rows = slice(top, top + 512)
        out[:top, rows] = out[rows, :top].T
        out[rows, rows] = np.tril(out[rows, rows]) + np.tril(out[rows, rows], -1).T
