"""One side of a lazy matrix: row n is sₙ·zₙ·R."""

import operator
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from eqk._design.design import Design
from eqk._engine import Output, Work, fold, map_rows
from eqk._engine.local import results
from eqk._forms.audit import Audit
from eqk._forms.covariance import Root
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Outcome, Tally
from eqk._numerics.moments.summed import Summed
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.machine import require_memory

T = TypeVar("T")

_LEAST_SPARSE = 2048  # columns of sparse rows as they stand; with fewer, dense panels are as quick


@dataclass(frozen=True, eq=False)
class Recipe:
    """How a chunk becomes a block. It holds no rows, so it can be sent to where they are."""

    design: Design
    shift: Array
    drop: bool = False
    scale: Callable[[Chunk, Block], Array | None] | None = None  # sₙ
    closed: tuple[int, ...] = ()  # the categories for which an unseen level is an error
    audit: Audit | None = None  # for training rows
    temporaries: int = 1  # numbers that `scale` holds for each row

    @property
    def fill(self) -> float:
        """A missing row's entries: a training row has no weight, and a query no answer."""
        return np.nan if self.audit is None else 0.0

    def plain_block(self, chunk: Chunk) -> Block:
        """Return the chunk's block, in which one column stands for all the targets."""
        block = self.design.block(chunk, self.shift, drop=self.drop)
        if self.audit is not None and block.y is not None and block.y.ndim == 2:
            return block._replace(y=self.audit.witness(block.y))
        return block

    def block(self, chunk: Chunk) -> Block:
        """Return the chunk's block, scaled and ready to be audited."""
        block = self.plain_block(chunk)
        for index in self.closed:
            column, codes = self.design.categories[index].column, block.level_codes()[index]
            why = "a level that the fit did not see. With alpha=0 it has no prior to fall back on."
            self.design.refuse_unseen(chunk, column, codes, self.drop, why)
        if self.audit is not None:
            block = block._replace(audited=True)
        return block if self.scale is None else block._replace(scale=self.scale(chunk, block))

    def check(self, outcome: Outcome, chunk: Chunk) -> Tally | None:
        """Return a kernel's tally, or raise if it failed."""
        return self.design.check(outcome, chunk, drop=self.drop)

    def project(self, chunk: Chunk, matrix: Array, out: Array) -> Tally | None:
        """Write s·z·matrix."""
        return self.check(kernels().project(self.block(chunk), matrix, out, self.fill), chunk)


@dataclass(frozen=True, eq=False)
class Factor:
    """Rows, their recipe, and the covariance whose root R whitens them."""

    rows: Rows
    recipe: Recipe
    root: Root | None = None  # None takes the features as they are
    gram: Summed | None = None  # the fit's, if they are its training rows

    @property
    def depth(self) -> int:
        """The number of inputs."""
        return self.recipe.design.layout.depth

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

    def work(self, columns: int, **rest: Any) -> Work:
        """Return the cost of multiplying each row by this many columns."""
        design = self.recipe.design
        held = rest.pop("temporaries", 0)
        if self.recipe.scale is not None:
            held += self.recipe.temporaries
        return design.work((2 * design.nonzeros + 10) * columns, temporaries=held, **rest)

    def verify(self, tally: Tally | None) -> None:
        """Raise if a full pass over training rows saw other rows than the fit's."""
        if self.recipe.audit is not None and self.rows.is_whole:
            self.recipe.audit.check(tally, self.recipe.shift, self.rows)

    @property
    def _verifier(self) -> Callable[[Tally | None], None] | None:
        return None if self.recipe.audit is None else self.verify

    def fold(
        self,
        task: Callable[[Chunk, Block], tuple[T, Tally | None]],
        merge: Callable[[T, T], T],
        work: Work,
        *,
        numbered: bool = False,
    ) -> T | None:
        """Fold the values that `task` returns, and verify the tallies beside them."""
        recipe = self.recipe

        def audited(chunk: Chunk) -> tuple[T, Tally | None]:
            return task(chunk, recipe.block(chunk))

        def merge_both(a: tuple[T, Any], b: tuple[T, Any]) -> tuple[T, Any]:
            return merge(a[0], b[0]), None if a[1] is None else a[1] + b[1]

        is_audited = recipe.audit is not None
        found = fold(self.rows, audited, merge_both, work, numbered=numbered, audited=is_audited)
        value, tally = found or (None, None)
        self.verify(tally)
        return value

    def map(
        self, task: Callable[..., Any], outputs: list[Output], work: Work, *, lazy: bool = True
    ) -> list[Any]:
        """Map the chunks, and verify the tallies that `task` returns."""
        return map_rows(self.rows, task, outputs, work, self._verifier, lazy=lazy)

    def project(self, matrix: Array, out: Array | None = None, *, lazy: bool = True) -> Any:
        """Return s·z·matrix for every row. A vector gives a vector."""
        recipe, columns = self.recipe, np.ascontiguousarray(matrix.reshape(len(matrix), -1))
        output = Output(columns.shape[1] if matrix.ndim == 2 else None, out)

        def task(chunk: Chunk, buffer: Array) -> Tally | None:
            return recipe.project(chunk, columns, buffer if buffer.ndim == 2 else buffer[:, None])

        return self.map(task, [output], self.work(columns.shape[1]), lazy=lazy)[0]

    def weighted_sums(self, columns: int) -> Array:
        """Return Vᵀ·(s·z), where V is the rows' side of that name, or else a column of ones."""
        recipe, order = self.recipe, self.recipe.design.layout.order
        what = f"A product of {columns:,} columns with {order - 2:,} features"
        require_memory(32 * columns * order, what, "Multiply by fewer columns at a time.")

        def task(chunk: Chunk, block: Block) -> tuple[Array, Tally | None]:
            operand, sums = chunk.side("V"), np.zeros((columns, order))
            if operand is None:
                operand = np.broadcast_to(1.0, (chunk.n, 1))
            return sums, recipe.check(kernels().weighted_sums(block, operand, sums), chunk)

        work = self.work(columns, per_task=20 * columns * order, memory=16 * columns * order)
        sums = self.fold(task, operator.add, work)
        return np.zeros((columns, order)) if sums is None else sums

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
        whiten, recipe = self.whitener(), self.recipe
        work = self.work(1 if self.root is None else self.rank, dense_passes=1)
        known = self.rows.known_count
        size = size if known is None else max(1, min(size, known))
        panel, start, filled, tally = np.empty((0, self.rank)), 0, 0, None

        def prepare(chunk: Chunk) -> Callable[[], Tally | None]:
            out = panel[chunk.start - start : chunk.start - start + chunk.n]
            return lambda: whiten(chunk, recipe.block(chunk), out)

        for piece in self.lasting_chunks():
            done = 0
            while done < piece.n:
                if not filled:
                    panel = np.empty((size, self.rank))
                part = piece.part(slice(done, done + size - filled), piece.start + done)
                tally = _add(tally, results([part], prepare, work))
                done, filled = done + part.n, filled + part.n
                if filled == size:
                    yield slice(start, start + size), panel
                    start, filled = start + size, 0
        self.verify(tally)
        if filled:
            yield slice(start, start + filled), panel[:filled]

    def held(self) -> Array:
        """Return all the factor's rows."""
        panels = [panel for _, panel in self.panels(self.rows.known_count or 4096)]
        return panels[0] if len(panels) == 1 else np.vstack([np.empty((0, self.rank)), *panels])

    def strips(self, matrix: Array, size: int) -> Iterator[tuple[slice, Array]]:
        """Yield (s·z·matrix)ᵀ, for at most `size` rows at a time."""
        recipe, tally, work = self.recipe, None, self.work(matrix.shape[1])
        for piece in self.lasting_chunks():
            for part in piece.cut(size):
                strip = np.empty((matrix.shape[1], part.n))

                def prepare(chunk: Chunk, strip: Array = strip, at: int = part.start) -> Any:
                    out = strip.T[chunk.start - at : chunk.start - at + chunk.n]
                    return lambda: recipe.project(chunk, matrix, out)

                tally = _add(tally, results([part], prepare, work))
                yield part.span, strip
        self.verify(tally)


def _add(total: Tally | None, parts: Iterator[Any]) -> Tally | None:
    with closing(parts):  # type: ignore[type-var]
        for part in parts:
            total = part if total is None else total + part
    return total
