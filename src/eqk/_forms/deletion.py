"""How far the coefficients move when a group of rows is left out.

With a group's whitened rows Ψ and residuals E, both times √ω, that is R·Ψᵀ(I − ΨΨᵀ)⁻¹E. Any rows
with the same ΨᵀΨ and ΨᵀE give the same, so a large group is reduced to a triangle by QR. A stack
is the rows of several groups of one size: (groups, rows, columns).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from eqk._forms.row_model import RowModel
from eqk._numerics.block import Array, Block, Tally
from eqk._rows import Chunk

_STACK_ENTRIES = 1 << 18


class Moves(NamedTuple):
    """What leaving out each of some groups does to the whitened coefficients, dense or sparse."""

    groups: Array
    moves: Any  # (groups·T, rank): with the group less without; arbitrary along a loose direction
    owners: Array  # of each loose direction: the group that alone determines it
    loose: Any  # (owners, rank), unit vectors


class Fits(NamedTuple):
    """The fits that each lack a group."""

    coef: Callable[[int], Array]  # of so many of the first groups
    predict: Callable[[Chunk, Block, Array, Array], Tally | None]  # given each row's group, to out
    owners: Array
    loose: Any


class Deletion(ABC):
    """How a form leaves groups out. What is piled up for a row is `width` columns, then E."""

    width: int
    most_rows: int  # of a group, once it is shrunk
    shrinks_early = True  # whether a group's rows in one chunk are often enough to shrink

    def __init__(self, model: RowModel) -> None:
        self.model = model

    @abstractmethod
    def features(self, chunk: Chunk, block: Block, out: Array) -> Tally | None:
        """Write the first `width` columns, unweighted."""

    def weigh(self, rows: Array, roots: Array) -> None:
        """Multiply the rows by √ω."""
        rows *= roots

    @abstractmethod
    def shrunk(self, stack: Array) -> Array:
        """Return as few rows for each group as stand for them all."""

    @abstractmethod
    def delete(self, groups: Array, sizes: Array, stack: Array) -> Moves:
        """Leave out each of a stack of groups, which had `sizes` rows before any shrinking."""

    @abstractmethod
    def fits(self, predictor: Array, count: int, parts: Iterable[Moves]) -> Fits:
        """Gather the moves of `count` groups, from one target's coefficients of z."""


def stacks_of(codes: Array, columns: int, results: int = 0) -> Iterator[tuple[Array, Array]]:
    """Yield groups of one size and the index of their rows, with room for `results` for each."""
    order = np.argsort(codes, kind="stable")
    groups, starts, sizes = np.unique(codes[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        step = max(1, _STACK_ENTRIES // max(size * columns, results))
        for chosen in np.split(alike, range(step, len(alike), step)):
            yield groups[chosen], order[starts[chosen, None] + np.arange(size)]


def triangles(stack: Array, width: int) -> Array:
    """Return at most `width` rows with the same products with the first `width` columns."""
    kept = max(1, width)  # a group keeps a row, so that it is counted
    if stack.shape[1] <= kept:
        return stack
    if 0 < 2 * width < stack.shape[2]:  # a joint QR would be quadratic in the targets
        axes, triangle = np.linalg.qr(stack[..., :width])
        return np.concatenate([triangle, axes.swapaxes(1, 2) @ stack[..., width:]], axis=2)
    return np.asarray(np.linalg.qr(stack, mode="r"))[:, :kept]


def left_out(
    whitened: Array,
    residuals: Array,
    bounds: Array,
    are_loose: Callable[[Array, Array, Array], Array] | None = None,
) -> tuple[Array, Array, Array]:
    """Return a stack's moves, and the places and the directions of the groups that are loose.

    A direction is loose if its 1 − h is within its group's bound, unless `are_loose`, which is
    given such places, directions and values, finds otherwise.
    """
    identity = np.eye(whitened.shape[1])
    rest = identity - whitened @ whitened.swapaxes(1, 2)
    try:
        np.linalg.cholesky(rest - bounds[:, None, None] * identity)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(rest)
        axes = vectors.swapaxes(1, 2)
        owners, axis = np.nonzero(values <= bounds[:, None])
        loose = (axes @ whitened)[owners, axis]
        if are_loose is not None:
            kept = are_loose(owners, loose, values[owners, axis])
            owners, axis, loose = owners[kept], axis[kept], loose[kept]
        values[owners, axis] = np.inf
        pulls = vectors @ (axes @ residuals / values[..., None])
    else:
        owners, loose = np.empty(0, dtype=np.intp), whitened[:0, 0]
        pulls = np.linalg.solve(rest, residuals)
    moves = pulls.swapaxes(1, 2) @ whitened
    return moves.reshape(-1, whitened.shape[2]), owners, loose
