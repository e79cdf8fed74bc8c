"""Which groups there are, and passes over as many of them at a time as memory allows."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from eqk._design.label_checks import check_groups
from eqk._engine import Work, fold
from eqk._influence.pile import BATCH_BYTES, Pile, by_batch
from eqk._labels import Codebook, Keys
from eqk._matrix.grouping import GroupTotals
from eqk._matrix.row_pass import Pass, Recipe, Task
from eqk._numerics.block import UNSEEN_CODE, Array
from eqk._rows import Chunk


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
    def of(cls, training: Pass) -> "Census":
        """Count the groups, in one pass."""
        recipe = training.recipe

        def task(chunk: Chunk) -> GroupTotals:
            return GroupTotals.of(checked_groups(chunk, recipe), np.ones((chunk.n, 1)))

        totals = fold(training.rows, task, GroupTotals.absorb, Work(300, temporaries=4))
        book, sizes = (totals or GroupTotals.empty(1)).sorted()
        check_groups(training.rows, book)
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

    def folds(self, training: Pass, task: Task[Pile], work: Work, batches: Array) -> Iterator[Pile]:
        """Yield the pile of each batch of groups. A source not in memory is read once."""
        if not batches.any():
            if (whole := training.fold(task, Pile.absorb, work)) is not None:
                yield whole
        elif training.rows.in_memory:  # so each batch can read only its own rows
            codes = np.concatenate([self.codes(chunk) for chunk in training.rows.chunks()])
            order = np.argsort(codes, kind="stable")
            firsts = np.unique(batches, return_index=True)[1]
            selections = np.split(order, np.searchsorted(codes[order], firsts))[1:]
            yield from training.fold_each(selections, task, Pile.absorb, work)
        else:  # Dask's rows come here too, since its workers may not share a disk
            with closing(training.stream(task, work)) as piles:
                yield from by_batch(piles, batches)
