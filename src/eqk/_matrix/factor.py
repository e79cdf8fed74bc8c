"""One side of a lazy matrix: row n is sₙ·zₙ·R."""

import operator
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._engine import Work, local
from eqk._forms.covariance import Root
from eqk._matrix.row_pass import Pass, Tallied
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.moments.summed import Summed
from eqk._rows import Chunk

_LEAST_SPARSE = 2048  # columns of sparse rows as they stand; with fewer, dense panels are as quick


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

    def ready_root(self) -> Root | None:
        """Return the covariance, prepared for many rows unless there are too few to repay that."""
        count = self.rows.known_count
        if self.root is None or (count is not None and 8 * count < self.depth):
            return self.root
        return self.root.for_rows(self.recipe.design)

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

    def lasting_chunks(self) -> Iterator[Chunk]:
        """Make a pass whose rows survive another pass, which may refill the same buffer."""
        columns = self.rows.columns_read
        return (piece.detached(columns) for piece in self.rows.chunks())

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

        for piece in self.lasting_chunks():
            while (done := stop - piece.start) < piece.n:
                if not (filled := stop % size):
                    panel = np.empty((size, self.rank))
                part = piece.part(slice(done, done + size - filled), stop)
                stop += part.n
                yield (stop, panel), _fill(part, task, panel[filled:], work)

    def held(self) -> Array:
        """Return all the factor's rows."""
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

        parts = (part for piece in self.lasting_chunks() for part in piece.cut(size))
        return self.verified(strip_of(part) for part in parts)


def _fill(
    part: Chunk, task: Callable[[Chunk, Array], Tally | None], out: Array, work: Work
) -> Tally | None:
    """Have threads write a part's rows at the top of `out`, and wait for them all."""

    def run(chunk: Chunk) -> Any:
        return task(chunk, out[chunk.start - part.start :][: chunk.n])

    return local.fold([part], run, operator.add, work)
