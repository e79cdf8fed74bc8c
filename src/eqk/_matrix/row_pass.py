"""A pass over some rows, which verifies that training rows are those of the fit."""

import operator
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from eqk._design.design import Design
from eqk._engine import Output, Work, fold, map_rows
from eqk._engine.local import results
from eqk._forms.audit import Audit
from eqk._forms.working import Working
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Outcome, Tally
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.machine import require_memory

T = TypeVar("T")
Tallied = tuple[T, Tally | None]  # a value, and the tally of the rows that gave it
Task = Callable[[Chunk, Block], Tallied[T]]

_NO_PRIOR = (
    "a level that the fit did not see. A fixed effect, whose alpha=0, has no prior to fall back "
    "on. Fit such rows too, or make the term a random effect."
)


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
    working: Working | None = None  # for the training rows of a family
    finish: Callable[[Chunk, Array], None] | None = None  # changes what `project` writes

    @property
    def fill(self) -> float:
        """A missing row's entries: a training row has no weight, and a query no answer."""
        return np.nan if self.audit is None else 0.0

    def plain_block(self, chunk: Chunk) -> Block:
        """Return the chunk's block, in which one column stands for all the targets."""
        block = self.design.block(chunk, self.shift, drop=self.drop)
        if self.working is not None:
            return self.working.on_block(chunk, block)
        if self.audit is not None and block.y is not None and block.y.ndim == 2:
            return block._replace(y=self.audit.witness(block.y))
        return block

    def block(self, chunk: Chunk) -> Block:
        """Return the chunk's block, scaled and ready to be audited."""
        block = self.plain_block(chunk)
        for index in () if chunk.has_known_levels else self.closed:
            column, codes = self.design.categories[index].column, block.level_codes()[index]
            self.design.refuse_unseen(chunk, column, codes, self.drop, _NO_PRIOR)
        if self.audit is not None:
            block = block._replace(audited=True)
        return block if self.scale is None else block._replace(scale=self.scale(chunk, block))

    def check(self, outcome: Outcome, chunk: Chunk) -> Tally | None:
        """Return a kernel's tally, or raise if it failed."""
        return self.design.check(outcome, chunk, drop=self.drop)

    def project(self, chunk: Chunk, matrix: Array, out: Array) -> Tally | None:
        """Write s·z·matrix. The matrix may have one more row, for a query's offset."""
        block, depth = self.block(chunk), self.design.layout.depth
        tally = self.check(kernels().project(block, matrix[:depth], out, self.fill), chunk)
        if len(matrix) > depth and block.y is not None:
            out += block.y[:, None] * matrix[depth]
        if self.finish is not None:
            self.finish(chunk, out)
        return tally


@dataclass(frozen=True, eq=False)
class Pass:
    """Rows and their recipe: row n is sₙ·zₙ."""

    rows: Rows
    recipe: Recipe
    _last: list[Tally | None] = field(init=False, default_factory=lambda: [None])

    @property
    def depth(self) -> int:
        """The number of inputs."""
        return self.recipe.design.layout.depth

    @property
    def hidden(self) -> int:
        """How many training rows counted, but got no result, when they were last verified."""
        return 0 if self._last[0] is None else self._last[0].hidden

    def beside(self, **sides: Any) -> Self:
        """Return the same pass, with more values beside its rows."""
        return replace(self, rows=self.rows.beside(**sides))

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
        self._last[0] = tally

    def verified(self, parts: Generator[Tallied[T], None, None]) -> Generator[T, None, None]:
        """Yield values that between them cover the rows, and then verify their tallies."""
        total = None
        with closing(parts):
            for value, tally in parts:
                total = _add(total, tally)
                yield value
        self.verify(total)

    def on_chunks(self, task: Task[T]) -> Callable[[Chunk], Tallied[T]]:
        """Return the task as one that makes its own block. It holds no rows."""
        recipe = self.recipe
        return lambda chunk: task(chunk, recipe.block(chunk))

    def fold(
        self, task: Task[T], merge: Callable[[T, T], T], work: Work, *, numbered: bool = False
    ) -> T | None:
        """Fold the values that `task` returns, and verify the tallies beside them."""
        run, merge_both = self.on_chunks(task), partial(_merge_tallied, merge)
        is_audited = self.recipe.audit is not None
        found = fold(self.rows, run, merge_both, work, numbered=numbered, audited=is_audited)
        value, tally = found or (None, None)
        self.verify(tally)
        return value

    def fold_each(
        self, selections: Iterable[Array], task: Task[T], merge: Callable[[T, T], T], work: Work
    ) -> Generator[T, None, None]:
        """Yield a fold of each selection of the rows. Every row that counts is in exactly one."""
        run, merge_both = self.on_chunks(task), partial(_merge_tallied, merge)
        folds = (fold(self.rows.select(own), run, merge_both, work) for own in selections)
        return self.verified(found for found in folds if found is not None)

    def stream(self, task: Task[T], work: Work) -> Generator[T, None, None]:
        """Yield each chunk's value, on this process's threads wherever the rows are."""
        run, chunks = self.on_chunks(task), self.rows.chunks(numbered=False)
        parts = results(chunks, lambda chunk: partial(run, chunk), work, self.rows.known_count)
        return self.verified(parts)  # type: ignore[arg-type]

    def map(
        self, task: Callable[..., Any], outputs: list[Output], work: Work, *, lazy: bool = True
    ) -> list[Any]:
        """Map the chunks, and verify the tallies that `task` returns."""
        check = None if self.recipe.audit is None else self.verify
        return map_rows(self.rows, task, outputs, work, check, lazy=lazy)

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


def _add(a: Tally | None, b: Tally | None) -> Tally | None:
    return b if a is None or b is None else a + b


def _merge_tallied(merge: Callable[[T, T], T], a: Tallied[T], b: Tallied[T]) -> Tallied[T]:
    return merge(a[0], b[0]), _add(a[1], b[1])
