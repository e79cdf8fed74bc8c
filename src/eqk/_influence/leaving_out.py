"""How far the coefficients move when a group of rows is left out.

With a group's whitened rows Ψ and residuals E, both times √ω, that is root·Ψᵀ(I − ΨΨᵀ)⁻¹E. Any
rows with the same ΨᵀΨ and ΨᵀE give the same, so a large group is reduced to a triangle by QR.

`_Form` takes a whitened row for a short, dense vector. `cells` has the form for many levels.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from eqk._forms.levels.covariance import LevelCovariance
from eqk._forms.levels.deletion import CellForm, WhitenedDeletions, delete_cells
from eqk._forms.row_model import RowModel
from eqk._influence.census import Census
from eqk._influence.pile import Pile, stack_of
from eqk._matrix.factor import Factor
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.threads import run_all
from eqk._rows import Chunk

T = TypeVar("T")


class Deletions(NamedTuple):
    """What leaving out each of some groups does to k linear functions of the coefficients of z."""

    groups: Array
    moves: Array  # (groups, k, T): with the group less without; arbitrary along a loose direction
    owners: Array  # of each loose direction: the group that alone determines it
    loose: Array  # (owners, k); each is the functions of the root times a unit vector


@dataclass(frozen=True, eq=False)
class _Form:
    """What is piled up for a row: its whitened features, and then its residuals."""

    model: RowModel

    @property
    def whitens_late(self) -> bool:
        """Whether inputs are piled instead. A group uses few sparse ones, so QR leaves few rows."""
        return self.model.design.nonzeros < self.model.design.width

    @property
    def width(self) -> int:
        """The number of columns before the residuals."""
        return self.model.covariance.depth if self.whitens_late else self.model.covariance.rank

    def rows(self, chunk: Chunk, block: Block) -> tuple[Array, Tally | None]:
        """Return a chunk's rows, weighted. The residuals of one that was dropped are NaN."""
        model, residuals = self.model, np.empty((chunk.n, self.model.n_targets))
        rows = np.empty((chunk.n, self.width + model.n_targets))
        write = model.inputs if self.whitens_late else model.whiten
        tally = write(chunk, block, rows[:, : self.width])
        model.residuals(chunk, block, residuals)
        rows[:, self.width :] = residuals
        if block.weights is not None:
            rows *= np.sqrt(block.weights, dtype=np.float64)[:, None]
        return rows, tally

    def shrunk(self, stack: Array) -> Array:
        """Leave no group with more rows than the features that it uses."""
        used, features, residuals = _triangles(stack, self.width)
        rows = np.zeros((*features.shape[:2], stack.shape[2]))
        rows[..., used], rows[..., self.width :] = features, residuals
        return rows

    def whitened(self, stack: Array, used: Array) -> Array:
        """Return Ψ for a stack of groups, given the columns of theirs that are in use."""
        count, size, _ = stack.shape
        rows = stack.reshape(count * size, len(used))
        if self.whitens_late:
            rows = self.model.covariance.whiten(rows, used)
        elif len(used) < self.width:
            rows = np.zeros((count * size, self.width))
            rows[:, used] = stack.reshape(count * size, len(used))
        return rows.reshape(count, size, rows.shape[1])


def _triangles(stack: Array, width: int) -> tuple[Array, Array, Array]:
    """Return the features in use, and their rows and the residuals, both reduced by QR."""
    used = np.flatnonzero(stack[..., :width].any(axis=(0, 1)))
    if len(used) < width:
        stack = stack[..., np.append(used, np.arange(width, stack.shape[2]))]
    width, kept = len(used), max(1, len(used))  # a group keeps a row, so that it is counted
    if stack.shape[1] > kept:
        if 0 < 2 * width < stack.shape[2]:  # a joint QR would be quadratic in the targets
            axes, triangle = np.linalg.qr(stack[..., :width])
            return used, triangle, axes.swapaxes(1, 2) @ stack[..., width:]
        stack = np.asarray(np.linalg.qr(stack, mode="r"))[:, :kept]
    return used, stack[..., :width], stack[..., width:]


def _delete(form: _Form, onto: Array | None, groups: Array, rows: Array, index: Array) -> Deletions:
    """Leave out each of a stack of groups. `onto` is whitened."""
    used, features, residuals = _triangles(stack_of(rows, index), form.width)
    whitened = form.whitened(features, used)
    count, size, rank = whitened.shape
    rest = np.eye(size) - whitened @ whitened.swapaxes(1, 2)
    if onto is not None:
        whitened = (whitened.reshape(count * size, rank) @ onto.T).reshape(count, size, len(onto))
    tolerance = form.model.group_tolerance
    owners, loose = groups[:0], whitened[:0, 0]
    try:
        np.linalg.cholesky(rest - tolerance * np.eye(size))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(rest)
        is_loose, axes = values <= tolerance, vectors.swapaxes(1, 2)
        pulls = vectors @ (axes @ residuals / np.where(is_loose, np.inf, values)[..., None])
        owners, loose = groups[np.nonzero(is_loose)[0]], (axes @ whitened)[is_loose]
    else:
        pulls = np.linalg.solve(rest, residuals)
    moves = pulls.swapaxes(1, 2) @ whitened  # (groups, T, k or rank)
    if onto is None:
        colour, targets = form.model.covariance.colour, moves.shape[1]
        moves = colour(moves.reshape(count * targets, rank).T).T.reshape(count, targets, -1)
        loose = colour(loose.T).T
    return Deletions(groups, moves.swapaxes(1, 2), owners, loose)


def _piles(form: _Form | CellForm, factor: Factor, census: Census) -> Iterator[Pile]:
    """Yield the rows that count, for a batch of groups at a time."""
    model, by_level = form.model, isinstance(form, CellForm)

    def task(chunk: Chunk, block: Block) -> tuple[Pile, Tally | None]:
        rows, tally = form.rows(chunk, block)
        counted = ~np.isnan(rows[:, -1])
        if block.weights is not None:
            counted &= block.weights > 0
        codes = census.codes(chunk)
        if not counted.all():
            codes, rows = codes[counted], rows[counted]
        pile = Pile(codes, rows, form.shrunk)
        if by_level:  # a chunk's cells are mostly too small to shrink
            return pile, tally
        largest = np.unique(codes, return_counts=True)[1].max(initial=0)
        return pile.reduced() if largest > 2 * model.design.nonzeros else pile, tally

    columns, most_rows = form.width + model.n_targets, form.width
    if isinstance(form, CellForm):
        most_rows += form.slots * form.covariance.rows.n_levels
    flops = 4 * model.flops + 6 * model.design.nonzeros * model.n_targets
    work = model.design.work(flops, dense_passes=4, temporaries=3 * columns)
    return census.folds(factor, task, work, census.batches(most_rows, columns))


def deletions_by_level(
    form: CellForm,
    factor: Factor,
    census: Census,
    finish: Callable[[WhitenedDeletions], T],
    results: int = 0,
) -> Iterator[T]:
    """Yield what `finish` makes of some groups' deletions, which is `results` numbers for each."""

    def delete(groups: Array, rows: Array, index: Array) -> T:
        return finish(delete_cells(form, groups, census.sizes[groups], stack_of(rows, index)))

    for pile in _piles(form, factor, census):
        yield from run_all(partial(delete, *stack) for stack in pile.stacks(results))


def _projected(model: RowModel, onto: Array, found: WhitenedDeletions) -> Deletions:
    """`onto` is whitened, with a column for each function."""
    moves = (found.moves @ onto).reshape(len(found.groups), model.n_targets, -1)
    return Deletions(found.groups, moves.swapaxes(1, 2), found.owners, found.loose @ onto)


def deletions(
    model: RowModel, factor: Factor, census: Census, onto: Array | None = None
) -> Iterator[Deletions]:
    """Yield, in no order, the deletion of every group that has a row that counts.

    The functions are the k rows of inputs `onto`, or else the coefficients themselves.
    """
    covariance = model.covariance
    results = model.n_targets * (factor.depth if onto is None else len(onto))
    if isinstance(covariance, LevelCovariance):
        assert onto is not None  # all the coefficients would be groups × levels
        finish = partial(_projected, model, np.ascontiguousarray(covariance.whiten(onto).T))
        yield from deletions_by_level(CellForm(model, covariance), factor, census, finish, results)
        return
    form = _Form(model)
    delete = partial(_delete, form, None if onto is None else covariance.whiten(onto))
    for pile in _piles(form, factor, census):
        yield from run_all(partial(delete, *stack) for stack in pile.stacks(results))
