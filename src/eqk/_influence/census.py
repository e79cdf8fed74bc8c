"""Which groups there are, and passes over as many of them at a time as memory allows."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from eqk._design.label_checks import check_groups
from eqk._engine import Work, fold
from eqk._engine.local import results
from eqk._influence.pile import BATCH_BYTES, Pile, by_batch
from eqk._labels import Codebook, Keys
from eqk._matrix.factor import Factor, Recipe
from eqk._matrix.grouping import GroupTotals
from eqk._numerics.block import UNSEEN_CODE, Array, Block
from eqk._rows import Chunk

Task = Callable[[Chunk, Block], tuple[Pile, Any]]  # and a tally


def checked_groups(chunk: Chunk, recipe: Recipe, side: str = "groups") -> Keys:
    """Return a chunk's groups. Only a row that was dropped may have none."""
    groups = chunk.group_keys(side)
    if groups.absent is not None:
        chunk.check(recipe.design.numeric, recipe.design.labelled, recipe.drop)
    return groups


@dataclass(frozen=True, eq=False)
class Census:
    """The labels in sorted order, and how many rows each has."""

    book: Codebook
    sizes: Array

    @classmethod
    def of(cls, factor: Factor) -> "Census":
        """Count the groups, in one pass."""
        recipe = factor.recipe

        def task(chunk: Chunk) -> GroupTotals:
            return GroupTotals.of(checked_groups(chunk, recipe), np.ones((chunk.n, 1)))

        totals = fold(factor.rows, task, GroupTotals.absorb, Work(300, temporaries=4))
        book, sizes = (totals or GroupTotals.empty(1)).sorted()
        check_groups(factor.rows, book)
        return cls(book, sizes[:, 0].astype(np.int64))

    def codes(self, chunk: Chunk) -> Array:
        """Return the place of each row's group."""
        keys = chunk.group_keys()
        codes = self.book.find(keys)
        if codes.min(initial=0) == UNSEEN_CODE:
            raise ValueError(
                f"groups changed between passes: {keys.level(int(codes.argmin()))!r} is new."
            )
        return codes

    def batches(self, most_rows: int, columns: int) -> Array:
        """Return each group's batch, if it keeps up to `most_rows` of so many columns."""
        held = 8 * (columns + 1) * np.minimum(self.sizes, most_rows)
        return (np.cumsum(held) - held) // BATCH_BYTES

    def folds(self, factor: Factor, task: Task, work: Work, batches: Array) -> Iterator[Pile]:
        """Yield the pile of each batch of groups. A source not in memory is read once."""
        if not batches.any():
            if (whole := factor.fold(task, Pile.absorb, work)) is not None:
                yield whole
        elif factor.rows.in_memory:
            yield from self._sorted_folds(factor, task, work, batches)
        else:
            with closing(_piles(factor, task, work)) as piles:
                yield from by_batch(piles, batches)

    def _sorted_folds(
        self, factor: Factor, task: Task, work: Work, batches: Array
    ) -> Iterator[Pile]:
        """Let each batch read only its own rows."""
        rows, recipe, tally = factor.rows, factor.recipe, None
        codes = np.concatenate([self.codes(chunk) for chunk in rows.chunks()])
        order = np.argsort(codes, kind="stable")
        firsts = np.unique(batches, return_index=True)[1]

        def merge(a: tuple[Pile, Any], b: tuple[Pile, Any]) -> tuple[Pile, Any]:
            return a[0].absorb(b[0]), a[1] + b[1]

        for own in np.split(order, np.searchsorted(codes[order], firsts))[1:]:
            found = fold(rows.select(own), lambda c: task(c, recipe.block(c)), merge, work)
            if found is not None:
                tally = found[1] if tally is None else tally + found[1]
                yield found[0]
            del found
        factor.verify(tally)  # every row that counts was in exactly one batch


def _piles(factor: Factor, task: Task, work: Work) -> Generator[Pile, None, None]:
    """Yield each chunk's pile. Dask's rows come here, since its workers may not share a disk."""
    rows, recipe, total = factor.rows, factor.recipe, None

    def run(chunk: Chunk) -> tuple[Pile, Any]:
        return task(chunk, recipe.block(chunk))

    parts = results(rows.chunks(numbered=False), lambda c: partial(run, c), work, rows.known_count)
    with closing(parts):  # type: ignore[type-var]
        for pile, tally in parts:
            total = tally if total is None else total + tally
            yield pile
    factor.verify(total)
