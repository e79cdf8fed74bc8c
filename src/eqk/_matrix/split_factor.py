"""Passes over a factor whose rows are taken as `SplitRows`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from eqk._engine import Output, Work
from eqk._engine.local import results
from eqk._forms.covariance import Root
from eqk._matrix.factor import Factor
from eqk._matrix.row_pass import Recipe
from eqk._matrix.split_rows import SplitRows
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.sparse_rows import given_rows, sparse_rows
from eqk._rows import Chunk

_READ_ENTRIES = 1 << 21  # of the rows that are split at a time, however small the panels


@dataclass(frozen=True, eq=False)
class Splitter:
    """How a factor's rows are split. It holds no rows, so it can be sent to where they are."""

    recipe: Recipe
    root: Root | None
    shared: int  # the columns of the head

    def of_block(self, chunk: Chunk, block: Block) -> tuple[SplitRows, Tally | None]:
        """Return a block's rows of the factor."""
        missing = np.zeros(chunk.n, dtype=bool)
        if self.root is None and (given := given_rows(block)) is not None:
            return SplitRows(np.empty((chunk.n, 0)), given, missing), None
        inputs, absent, outcome = sparse_rows(block)
        tally = self.recipe.check(outcome, chunk)
        missing[absent] = True
        if self.root is None:
            return SplitRows(np.empty((chunk.n, 0)), inputs[:, 1:], missing), tally
        return SplitRows(*self.root.whiten_sparse(inputs, self.shared), missing), tally

    def of_chunk(self, chunk: Chunk) -> tuple[SplitRows, Tally | None]:
        """Return a chunk's rows of the factor."""
        return self.of_block(chunk, self.recipe.block(chunk))


@dataclass(frozen=True, eq=False)
class SplitFactor:
    """A factor, and its splitter."""

    factor: Factor
    splitter: Splitter

    @classmethod
    def of(cls, factor: Factor, shared: int) -> "SplitFactor":
        """Split a factor after so many columns."""
        return cls(factor, Splitter(factor.recipe, factor.ready_root(), shared))

    @property
    def row_entries(self) -> int:
        """About how many numbers a row takes."""
        return self.splitter.shared + 2 * self.factor.recipe.design.nonzeros

    def work(self, others: int = 0, **rest: Any) -> Work:
        """Return the cost of splitting each row, and of its products with so many others."""
        shared = self.splitter.shared
        rest.setdefault("memory", 8 * self.factor.depth)  # lets tasks grow with their fixed cost
        work = self.factor.work(shared + 10, temporaries=self.row_entries, **rest)
        return work._replace(per_row=work.per_row + others * (2 * shared + 30))

    def _parts(self) -> Iterator[SplitRows]:
        work, size = self.work(), max(1, _READ_ENTRIES // self.row_entries)

        def split(part: Chunk) -> list[tuple[SplitRows, Tally | None]]:
            found = results([part], lambda chunk: partial(self.splitter.of_chunk, chunk), work)
            return list(found)  # nothing may run while the caller has its turn

        parts = (part for piece in self.factor.lasting_chunks() for part in piece.cut(size))
        return self.factor.verified(found for part in parts for found in split(part))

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
        shared = self.splitter.shared
        tail = sparse.csr_array((0, self.factor.rank - shared))
        return SplitRows(np.empty((0, shared)), tail, np.empty(0, dtype=bool))

    def times(self, others: SplitRows, out: Array | None = None, *, lazy: bool = True) -> Any:
        """Return every row's products with some others."""
        splitter = self.splitter

        def task(chunk: Chunk, buffer: Array) -> Tally | None:
            rows, tally = splitter.of_chunk(chunk)
            others.products(rows, splitter.recipe.fill, buffer.T)
            return tally

        output = Output(len(others), out)
        return self.factor.map(task, [output], self.work(len(others)), lazy=lazy)[0]
