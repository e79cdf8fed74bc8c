"""How far the coefficients move when a group of rows is left out.

With a group's whitened rows Ψ and residuals E, both times √ω, that is R·Ψᵀ(I − ΨΨᵀ)⁻¹E. Any rows
with the same ΨᵀΨ and ΨᵀE give the same, so a large group is reduced to a triangle by QR. A stack
is the rows of several groups of one size: (groups, rows, columns).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from eqk._forms.row_model import RowModel
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.threads import one_blas_thread
from eqk._rows import Chunk
from eqk._support.machine import require_memory

_STACK_ENTRIES = 1 << 18
_SCRATCH = 1 << 21  # entries of coefficients that are worked out at a time
FITS_ADVICE = (
    "Use fewer groups, or eqk.infer(..., errors='CR3') for the errors of some coefficients."
)


class Moves(NamedTuple):
    """What leaving out each of some groups does to the coefficients, dense or sparse.

    They are whitened, unless the form's `onto` reads them in some other way.
    """

    groups: Array
    moves: Any  # (groups·T, rank): with the group less without; arbitrary along a loose direction
    owners: Array  # of each loose direction: the group that alone determines it
    loose: Any  # (owners, rank), unit vectors

    @classmethod
    def joined(cls, parts: Iterable["Moves"]) -> "Moves":
        """Put sparse ones together."""
        groups, moves, owners, loose = zip(*parts, strict=True)
        moved, directions = (sparse.vstack(own, format="csr") for own in (moves, loose))
        return cls(np.concatenate(groups), moved, np.concatenate(owners), directions)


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

    @property
    def move_entries(self) -> int:
        """How many entries of a move are dense."""
        return self.model.root.shared

    @property
    def n_dense(self) -> int:
        """How many columns of a `whitened` row are."""
        return self.model.root.shared

    def prepare(self, sizes: Array, longest_row: Callable[[], int]) -> None:  # noqa: B027
        """Get ready for groups of these sizes, or refuse them. `longest_row` takes a pass."""

    def onto(self, rows: Array) -> Array:
        """Return the columns that turn moves into those of some linear functions of z."""
        return self.model.root.whiten(rows).T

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
    def whitened(self, rows: Array) -> tuple[Array, sparse.csr_array]:
        """Return the dense and the sparse whitened features of rows that were piled up."""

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


def pulls_of(
    kernel: Array,
    residuals: Array,
    bounds: Array,
    are_loose: Callable[[Array, Array, Array], Array] | None = None,
) -> tuple[Array, Array, Array]:
    """Return (I − H)⁻¹E for a stack, and the places and the axes of the groups that are loose.

    An axis is loose if its 1 − h is within its group's bound, unless `are_loose`, which is given
    such places, axes and values, finds otherwise.
    """
    identity = np.eye(kernel.shape[1])
    rest = identity - kernel
    try:
        np.linalg.cholesky(rest - bounds[:, None, None] * identity)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(rest)
        axes = vectors.swapaxes(1, 2)
        owners, axis = np.nonzero(values <= bounds[:, None])
        if are_loose is not None:
            kept = are_loose(owners, axes[owners, axis], values[owners, axis])
            owners, axis = owners[kept], axis[kept]
        values[owners, axis] = np.inf
        return vectors @ (axes @ residuals / values[..., None]), owners, axes[owners, axis]
    return np.linalg.solve(rest, residuals), np.empty(0, dtype=np.intp), rest[:0, 0]


def left_out(
    whitened: Array,
    residuals: Array,
    bounds: Array,
    are_loose: Callable[[Array, Array, Array], Array] | None = None,
) -> tuple[Array, Array, Array]:
    """Return a stack's moves, and the places and the directions of the groups that are loose."""

    def directions(owners: Array, axes: Array) -> Array:
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
        stacked = np.zeros((len(whitened), ranks.max(initial=-1) + 1, whitened.shape[1]))
        stacked[owners, ranks] = axes
        return (stacked @ whitened)[owners, ranks]

    def judge(owners: Array, axes: Array, values: Array) -> Array:
        assert are_loose is not None
        return are_loose(owners, directions(owners, axes), values)

    kernel = whitened @ whitened.swapaxes(1, 2)
    pulls, owners, axes = pulls_of(kernel, residuals, bounds, None if are_loose is None else judge)
    moves = pulls.swapaxes(1, 2) @ whitened
    return moves.reshape(-1, whitened.shape[2]), owners, directions(owners, axes)


def gathered(
    parts: Iterable[Moves], count: int
) -> tuple[sparse.csr_array, Array, sparse.csr_array]:
    """Return one target's sparse moves, with a row for every group; and what is loose."""
    groups, moves, owners, loose = Moves.joined(parts)
    found, shape = moves.tocoo(), (count, moves.shape[1])
    return sparse.csr_array((found.data, (groups[found.row], found.col)), shape), owners, loose


def coef_without(
    model: RowModel,
    predictor: Array,
    moves: sparse.csr_array,
    owners: Array,
    loose: sparse.csr_array,
    lift: Callable[[Array], Array],
    count: int,
) -> Array:
    """Return the coefficients without each of the first groups. `lift` turns moves into theirs."""
    depth = len(predictor)
    what = f"The {depth - 1:,} coefficients without each of {count:,} groups"
    require_memory(8 * count * depth, what, FITS_ADVICE)
    coef, step = np.empty((count, depth - 1)), max(1, _SCRATCH // depth)
    wanted = np.flatnonzero(owners < count)
    with one_blas_thread:
        for start in range(0, count, step):
            own = slice(start, min(start + step, count))
            coef[own] = (predictor - lift(moves[own].toarray()))[:, 1:]
        for start in range(0, len(wanted), step):
            some = wanted[start : start + step]
            which, spoilt = np.nonzero(model.depends_on(lift(loose[some].toarray()))[:, 1:])
            coef[owners[some][which], spoilt] = np.nan
    return coef
