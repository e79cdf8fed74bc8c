"""The pass that leaves out each group of training rows in turn."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from eqk._forms.choose import form_of
from eqk._forms.deletion import Deletion, Moves
from eqk._forms.row_model import RowModel
from eqk._influence.census import Census
from eqk._influence.pile import Pile, stack_of
from eqk._matrix.row_pass import Pass
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.sparse_rows import sparse_rows
from eqk._numerics.threads import run_all
from eqk._rows import Chunk

T = TypeVar("T")


class Deletions(NamedTuple):
    """What leaving out each of some groups does to k linear functions of the coefficients of z."""

    groups: Array
    moves: Array  # (groups, k, T): with the group less without; arbitrary along a loose direction
    owners: Array  # of each loose direction: the group that alone determines it
    loose: Array  # (owners, k); each is the functions of the root times a unit vector


def _longest_row(training: Pass) -> int:
    """Return the most entries that a row's inputs have."""

    def task(chunk: Chunk, block: Block) -> tuple[int, Tally | None]:
        rows, _, outcome = sparse_rows(block._replace(scale=None))
        return int(np.diff(rows.indptr).max(initial=1)), training.recipe.check(outcome, chunk)

    return training.fold(task, max, training.work(1, temporaries=100)) or 1


def deletion_of(model: RowModel, training: Pass, census: Census) -> Deletion:
    """Return the way in which a model's form leaves these groups out."""
    deletion = form_of(model.root).deletion(model)
    deletion.prepare(census.sizes, partial(_longest_row, training))
    return deletion


def piles(
    deletion: Deletion,
    training: Pass,
    census: Census,
    beside: Array | None = None,
    *,
    shrinks: bool = True,
) -> Iterator[Pile]:
    """Yield the rows that count, for a batch of groups at a time.

    After its residuals come a row's products with any columns `beside`.
    """
    model, end = deletion.model, deletion.width + deletion.model.n_targets
    columns = end + (0 if beside is None else beside.shape[1])

    def task(chunk: Chunk, block: Block) -> tuple[Pile, Tally | None]:
        rows, residuals = np.empty((chunk.n, columns)), np.empty((chunk.n, model.n_targets))
        tally = deletion.features(chunk, block, rows[:, : deletion.width])
        model.residuals(chunk, block, residuals)
        rows[:, deletion.width : end] = residuals
        if beside is not None:
            products = np.empty((chunk.n, columns - end))
            outcome = kernels().project(block.plain(), beside, products, np.nan)
            model.design.check(outcome, chunk, drop=block.drop)
            rows[:, end:] = products
        codes, counted = census.codes(chunk), ~np.isnan(residuals[:, -1])
        if block.weights is not None:
            deletion.weigh(rows, np.sqrt(block.weights, dtype=np.float64)[:, None])
            counted &= block.weights > 0
        if not counted.all():
            codes, rows = codes[counted], rows[counted]
        pile = Pile(codes, rows, deletion.shrunk if shrinks else np.asarray)
        if not (shrinks and deletion.shrinks_early):
            return pile, tally
        largest = np.unique(codes, return_counts=True)[1].max(initial=0)
        return pile.reduced() if largest > 2 * model.design.nonzeros else pile, tally

    flops = 4 * model.flops + 6 * model.design.nonzeros * (columns - deletion.width)
    work = model.design.work(flops + 40 * deletion.width, temporaries=3 * columns)
    most_rows = deletion.most_rows if shrinks else int(census.sizes.max(initial=0))
    return census.folds(training, task, work, census.batches(most_rows, columns))


def moves_of(
    deletion: Deletion,
    training: Pass,
    census: Census,
    finish: Callable[[Moves], T],
    results: int = 0,
) -> Iterator[T]:
    """Yield what `finish` makes of some groups' moves, which is `results` numbers for each target.

    They come in no order, for every group that has a row that counts.
    """
    results = deletion.model.n_targets * max(results, deletion.move_entries)

    def delete(groups: Array, rows: Array, index: Array) -> T:
        return finish(deletion.delete(groups, census.sizes[groups], stack_of(rows, index)))

    for pile in piles(deletion, training, census):
        yield from run_all(partial(delete, *stack) for stack in pile.stacks(results))


def deletions(model: RowModel, training: Pass, census: Census, onto: Array) -> Iterator[Deletions]:
    """Yield the deletions for the linear functions that are the k rows of inputs `onto`."""
    deletion = deletion_of(model, training, census)
    columns = np.ascontiguousarray(deletion.onto(onto))

    def projected(found: Moves) -> Deletions:
        moves = (found.moves @ columns).reshape(len(found.groups), model.n_targets, -1)
        return Deletions(found.groups, moves.swapaxes(1, 2), found.owners, found.loose @ columns)

    return moves_of(deletion, training, census, projected, len(onto))
