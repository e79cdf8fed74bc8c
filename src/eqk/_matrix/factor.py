"""One side of a lazy matrix: row n is sₙ·zₙ·R.

A `Factor` gives its rows as arrays, and a `SplitFactor` gives the same ones as `SplitRows`. They
have the same `panels`, `held`, `project` and `strips`.
"""

import operator
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from eqk._engine import Output, Work, local
from eqk._forms.covariance import Root, has_very_sparse_rows
from eqk._matrix.row_pass import Pass, Recipe, Tallied, Task
from eqk._matrix.split_rows import SplitRows
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.moments.summed import Summed
from eqk._numerics.sparse_rows import given_rows, sparse_rows
from eqk._numerics.threads import one_blas_thread
from eqk._rows import Chunk
from eqk._support.machine import require_memory

_LEAST_SPARSE = 2048  # columns of sparse rows as they stand; with fewer, dense panels are as quick
_READ_ENTRIES = 1 << 21  # of the rows that are split at a time, however small the panels


@dataclass(frozen=True, eq=False)
class Factor(Pass):
    """A pass, and the covariance whose root R whitens its rows."""

    root: Root | None = None  # None takes the features as they are
    gram: Summed | None = None  # the fit's, if they are its training rows

    @property
    def rank(self) -> int:
        """The number of columns, which both sides of a product have."""
        return self.recipe.design.width if self.root is None else self.root.rank

    @property
    def shared(self) -> int:
        """How many of the leading columns are dense. A row has few entries in the others."""
        if self.root is not None:
            return self.root.shared
        return 0 if self.is_wide_and_sparse else self.rank

    @property
    def is_wide_and_sparse(self) -> bool:
        """Whether the rows have too many zeros to be made dense."""
        design = self.recipe.design
        return design.sparse and design.width >= _LEAST_SPARSE

    @property
    def has_few_inputs(self) -> bool:
        """Whether that is so of z, be it by sparse columns or by levels."""
        design = self.recipe.design
        return design.width >= _LEAST_SPARSE and (design.sparse or has_very_sparse_rows(design))

    def ready_root(self) -> Root | None:
        """Return the covariance, prepared for many rows unless there are too few to repay that."""
        count = self.rows.known_count
        are_few = count is not None and 8 * count < self.depth
        if self.root is None or (are_few and not self.root.is_iterative):
            return self.root
        return self.root.for_rows(self.recipe.design, count)

    def lopsided(self) -> "Factor":
        """Return it for rows that are only to be `lifted`, by another such factor."""
        return self if self.root is None else replace(self, root=self.root.lopsided())

    def lifted(self, columns: Array) -> Array:
        """Return R·columns: what multiplies z to give products with these columns."""
        if self.root is None:
            return np.vstack([np.zeros((1, columns.shape[1])), columns])
        return self.root.colour(columns)

    def lowered(self, sums: Array) -> Array:
        """Return sums·R, for rows that are sums of z."""
        sums = sums[:, : self.depth]
        return sums[:, 1:] if self.root is None else self.root.whiten(sums)

    def whitener(self) -> Callable[[Chunk, Block, Array], Tally | None]:
        """Return a function that writes a block's rows of the factor. It holds no rows."""
        recipe, root = self.recipe, self.root

        def whiten(chunk: Chunk, block: Block, out: Array) -> Tally | None:
            if root is None:
                return recipe.check(kernels().features(block, out), chunk)
            return recipe.check(root.whiten_block(block, out, recipe.fill), chunk)

        return whiten

    def parts(self, size: int | None = None) -> Iterator[Chunk]:
        """Make a pass whose rows survive another pass, which may refill the same buffer."""
        columns = self.rows.columns_read
        for piece in self.rows.chunks():
            lasting = piece.detached(columns)
            yield from [lasting] if size is None else lasting.cut(size)

    def panels(self, size: int) -> Iterator[tuple[slice, Array]]:
        """Yield the factor's rows, `size` at a time. Nothing runs between one and the next."""
        known = self.rows.known_count
        size = size if known is None else max(1, min(size, known))
        stop, panel = 0, np.empty((0, self.rank))
        for stop, panel in self.verified(self._filling(size)):
            if stop % size == 0:
                yield slice(stop - size, stop), panel
        if rest := stop % size:
            yield slice(stop - rest, stop), panel[:rest]

    def _filling(self, size: int) -> Generator[Tallied[tuple[int, Array]], None, None]:
        """Yield the number of rows so far and their last panel, whenever that has gained some."""
        whiten, recipe, stop = self.whitener(), self.recipe, 0
        work = self.work(1 if self.root is None else self.rank, dense_passes=1)

        def task(chunk: Chunk, out: Array) -> Tally | None:
            return whiten(chunk, recipe.block(chunk), out)

        for piece in self.parts():
            while (done := stop - piece.start) < piece.n:
                if not (filled := stop % size):
                    panel = np.empty((size, self.rank))
                part = piece.part(slice(done, done + size - filled), stop)
                stop += part.n
                yield (stop, panel), _fill(part, task, panel[filled:], work)

    def held(self) -> Array:
        """Return all the factor's rows."""
        count = self.rows.known_count or 1
        what = f"{count:,} rows of {self.rank:,} features"
        require_memory(8 * count * self.rank, what, "Take fewer rows at a time.")
        panels = [panel for _, panel in self.panels(self.rows.known_count or 4096)]
        return panels[0] if len(panels) == 1 else np.vstack([np.empty((0, self.rank)), *panels])

    def strips(self, matrix: Array, size: int) -> Iterator[tuple[slice, Array]]:
        """Yield (s·z·matrix)ᵀ, for at most `size` rows at a time."""
        work = self.work(matrix.shape[1])

        def task(chunk: Chunk, out: Array) -> Tally | None:
            return self.recipe.project(chunk, matrix, out)

        def strip_of(part: Chunk) -> Tallied[tuple[slice, Array]]:
            strip = np.empty((matrix.shape[1], part.n))
            return (part.span, strip), _fill(part, task, strip.T, work)

        return self.verified(strip_of(part) for part in self.parts(size))


def _fill(
    part: Chunk, task: Callable[[Chunk, Array], Tally | None], out: Array, work: Work
) -> Tally | None:
    """Have threads write a part's rows at the top of `out`, and wait for them all."""

    def run(chunk: Chunk) -> Any:
        return task(chunk, out[chunk.start - part.start :][: chunk.n])

    return local.fold([part], run, operator.add, work)


def _split(
    recipe: Recipe, root: Root | None, shared: int, chunk: Chunk, block: Block
) -> Tallied[SplitRows]:
    head, missing = np.empty((chunk.n, 0)), np.zeros(chunk.n, dtype=bool)
    if root is None and (given := given_rows(block)) is not None:
        return SplitRows(head, given, missing, recipe.fill), None
    inputs, absent, outcome = sparse_rows(block)
    tally = recipe.check(outcome, chunk)
    missing[absent] = True
    head, tail = (head, inputs[:, 1:]) if root is None else root.whiten_sparse(inputs, shared)
    return SplitRows(head, tail, missing, recipe.fill), tally


class SplitFactor:
    """A factor whose rows are dense in the first `shared` columns, and sparse in the others."""

    def __init__(self, factor: Factor, shared: int) -> None:
        self.factor, self.shared = factor, shared
        self.row_entries = shared + 2 * factor.recipe.design.nonzeros  # about
        # It holds no rows, so it can be sent to where they are.
        self.split: Task[SplitRows] = partial(_split, factor.recipe, factor.ready_root(), shared)

    def work(self, others: int = 0, **rest: Any) -> Work:
        """Return the cost of splitting each row, and of its products with so many others."""
        rest.setdefault("memory", 8 * self.factor.depth)  # lets tasks grow with their fixed cost
        work = self.factor.work(self.shared + 10, temporaries=self.row_entries, **rest)
        return work._replace(per_row=work.per_row + others * (2 * self.shared + 30))

    def _parts(self) -> Iterator[SplitRows]:
        task, work = self.factor.on_chunks(self.split), self.work()

        def finished(part: Chunk) -> list[Tallied[SplitRows]]:
            """Nothing may run while the caller has its turn."""
            return list(local.results([part], lambda chunk: partial(task, chunk), work))

        parts = self.factor.parts(max(1, _READ_ENTRIES // self.row_entries))
        return self.factor.verified(found for part in parts for found in finished(part))

    def panels(self, size: int) -> Iterator[tuple[slice, SplitRows]]:
        """Yield the rows, `size` at a time."""
        waiting, start, filled = [], 0, 0
        for part in self._parts():
            done = 0
            while done < len(part):
                waiting.append(part[done : done + size - filled])
                done, filled = done + len(waiting[-1]), filled + len(waiting[-1])
                if filled == size:
                    yield slice(start, start + size), SplitRows.stacked(waiting)
                    waiting, start, filled = [], start + size, 0
        if filled:
            yield slice(start, start + filled), SplitRows.stacked(waiting)

    def held(self) -> SplitRows:
        """Return all the rows."""
        if parts := list(self._parts()):
            return SplitRows.stacked(parts)
        tail = sparse.csr_array((0, self.factor.rank - self.shared))
        return SplitRows(np.empty((0, self.shared)), tail, np.empty(0, dtype=bool))

    def project(self, others: SplitRows, out: Array | None = None, *, lazy: bool = True) -> Any:
        """Return every row's products with some others."""
        split = self.factor.on_chunks(self.split)

        def task(chunk: Chunk, buffer: Array) -> Tally | None:
            rows, tally = split(chunk)
            others.products(rows, buffer.T)
            return tally

        output = Output(len(others), out)
        return self.factor.map(task, [output], self.work(len(others)), lazy=lazy)[0]

    def strips(self, others: SplitRows, size: int) -> Iterator[tuple[slice, Array]]:
        """Yield the transpose of those products, for at most `size` rows at a time."""
        for span, rows in self.panels(size):
            strip = np.empty((len(others), len(rows)))
            with one_blas_thread:
                others.products(rows, strip)
            yield span, strip
