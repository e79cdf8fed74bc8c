"""Which groups there are, and passes over as many of them at a time as memory allows."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._block import UNSEEN_CODE, Array, Block
from eqk._data import Chunk
from eqk._data.codebook import Codebook, Keys
from eqk._engine import Work, fold
from eqk._matrix.factor import Factor, Recipe
from eqk._matrix.grouping import GroupTotals

BATCH_BYTES = 56 << 20  # of a batch of groups; working on one takes about three times as much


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

    def folds(
        self,
        factor: Factor,
        task: Callable[[Chunk, Block], Any],
        merge: Callable[[Any, Any], Any],
        work: Work,
        most_rows: int,
        columns: int | None = None,
    ) -> Iterator[Any]:
        """Yield `factor.fold` of each batch of groups, which keep up to `most_rows` each."""
        held = 8 * ((columns or factor.depth + 1) + 1) * np.minimum(self.sizes, most_rows)
        batches = (np.cumsum(held) - held) // BATCH_BYTES
        edges = [0, *(np.flatnonzero(np.diff(batches)) + 1).tolist(), len(held)]
        if len(edges) == 2:
            if (whole := factor.fold(task, merge, work)) is not None:
                yield whole
            return

        rows, recipe, tally = factor.rows, factor.recipe, None
        if rows.in_memory:  # sorted, so that a batch reads only its own rows
            codes = np.concatenate([self.codes(chunk) for chunk in rows.chunks()])
            order = np.argsort(codes, kind="stable")
            starts = np.searchsorted(codes[order], edges)

        def merge_both(a: Any, b: Any) -> Any:
            return (a or b) if None in (a, b) else (merge(a[0], b[0]), a[1] + b[1])

        for i, (first, last) in enumerate(itertools.pairwise(edges)):

            def own_rows(chunk: Chunk, first: int = first, last: int = last) -> Any:
                codes = self.codes(chunk)
                inside = np.flatnonzero((first <= codes) & (codes < last))
                if not len(inside):
                    return None
                part = chunk if len(inside) == chunk.n else chunk.part(inside, chunk.start)
                return task(part, recipe.block(part))

            read = rows.select(order[starts[i] : starts[i + 1]]) if rows.in_memory else rows
            if (found := fold(read, own_rows, merge_both, work)) is not None:
                tally = found[1] if tally is None else tally + found[1]
                yield found[0]
            del found
        factor.verify(tally)  # every row that counts was in exactly one batch
