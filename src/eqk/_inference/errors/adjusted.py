"""The pass behind CR2, which undoes what the fit does to the spread of each cluster's residuals.

If the noise is even, they have the covariance B = I − U·Cᵀ − C·Uᵀ, and the score is pᵀe for
p = B^(−½)·s. With whitened rows Ψ times √ω, that is U = Ψ and C = Ψ/2.

Where the noise is even but the weights are not, let ρ = ω/ω̄. Then U = Ψ/√ρ, C = Ψ·√ρ − U·T, and
T + Tᵀ = I + Σ (ρ − 1)·ψ·ψᵀ over all the rows. T is chosen so that C is as sparse as Ψ.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from eqk._forms.deletion import triangles
from eqk._inference.errors.scores import Scorer
from eqk._influence.census import Census
from eqk._influence.leaving_out import deletion_of, piles
from eqk._influence.pile import stack_of
from eqk._matrix.row_pass import Pass
from eqk._numerics.block import Array
from eqk._numerics.csr import checked_csr
from eqk._numerics.moments.summed import EPSILON
from eqk._numerics.threads import run_all
from eqk._support.machine import require_memory

T = TypeVar("T")

_SCRATCH = 1 << 20  # entries of whitened rows that are worked on at a time
_COPIES = 8  # of them
_MOST_ORDER = 5000  # of one cluster's B, whose eigenvectors then take up to a minute
_LEAST_LIGHT = 1e-2  # a cluster is heavy if B has a smaller eigenvalue


class Adjusted(NamedTuple):
    """What some clusters give."""

    scores: Array  # (clusters, estimates, targets): pᵀe
    is_blind: Array  # whether each estimate rests on one of them
    own: Array  # (clusters, estimates, estimates): pᵀB·p
    sides: list[sparse.csr_array]  # pᵀU and, with ρ, pᵀC: (clusters·estimates, rank)
    is_heavy: Array


class _Rows(NamedTuple):
    """The rows of some clusters of one size, one cluster after another."""

    head: Array  # the dense columns of Ψ
    tail: sparse.csr_array
    rest: Array  # (clusters, rows, columns): the residuals, the smoother and 1, all times √ω
    bounds: Array  # below which each cluster's eigenvalues of B are 0


class Adjuster:
    """`typical` is ω̄, if the noise is taken to be even in spite of the weights."""

    def __init__(self, training: Pass, scorer: Scorer, typical: float | None) -> None:
        self._training, self._scorer, self._typical = training, scorer, typical
        self._census = Census.of(training)
        self._deletion = deletion_of(scorer.model, training, self._census)

    def _each(self, finish: Callable[[_Rows], T]) -> Iterator[T]:
        deletion, scorer, is_whole = self._deletion, self._scorer, self._typical is not None
        columns = np.hstack([scorer.columns[:, : scorer.count], np.eye(len(scorer.columns), 1)])

        def task(groups: Array, rows: Array, index: Array) -> T:
            stack = stack_of(rows, index)
            stack = stack if is_whole else deletion.shrunk(stack)
            _require_room(len(stack), stack.shape[1], deletion.n_dense)
            head, tail = deletion.whitened(stack.reshape(-1, stack.shape[2]))
            bounds = np.maximum(scorer.model.group_tolerance, EPSILON * self._census.sizes[groups])
            return finish(_Rows(head, tail, stack[..., deletion.width :], bounds))

        def tasks(groups: Array, rows: Array, index: Array) -> Iterator[Callable[[], T]]:
            size = index.shape[1]
            step = max(1, _SCRATCH // (size * (min(size, len(columns)) + deletion.n_dense)))
            for own in (slice(start, start + step) for start in range(0, len(groups), step)):
                yield partial(task, groups[own], rows, index[own])

        for pile in piles(deletion, self._training, self._census, columns, shrinks=not is_whole):
            stacks = pile.stacks(scorer.count * (scorer.count + deletion.n_dense))
            yield from run_all(own for stack in stacks for own in tasks(*stack))

    def __iter__(self) -> Iterator[Adjusted]:
        if self._typical is None:
            return self._each(self._evenly)
        blocks: list[Any] = []
        for found in self._each(self._excess):
            blocks = [a + b for a, b in zip(blocks, found, strict=True)] if blocks else found
        return self._each(partial(self._unevenly, *blocks))

    def _ratios(self, rows: _Rows) -> Array:
        return np.square(rows.rest[..., -1:]) / self._typical

    def _excess(self, rows: _Rows) -> list[Any]:
        """Return Σ (ρ − 1)·ψ·ψᵀ by blocks: head by head, tail by head, and tail by tail."""
        excess = self._ratios(rows).reshape(-1, 1) - 1
        head, tail = rows.head * excess, rows.tail
        return [rows.head.T @ head, tail.T @ head, tail.T @ tail.multiply(excess).tocsr()]

    def _parts(self, rows: _Rows) -> tuple[Array, Array]:
        """Return the residuals and the smoother."""
        n_targets = self._scorer.model.n_targets
        return rows.rest[..., :n_targets], rows.rest[..., n_targets:-1]

    def _evenly(self, rows: _Rows) -> Adjusted:
        # A column of length 1, as a nested fixed effect has, is at right angles to all else.
        (residuals, smoother), tail = self._parts(rows), rows.tail.tocoo()
        clusters = tail.row.astype(np.int64) // smoother.shape[1]
        cells = np.unique(clusters * tail.shape[1] + tail.col, return_inverse=True)[1]
        is_loose = np.bincount(cells, tail.data**2)[cells] >= 1 - rows.bounds[clusters]
        shape = tail.nnz, tail.shape[0]
        loose = sparse.csr_array((tail.data * is_loose, (cells, tail.row)), shape)
        is_blind = self._scorer.rest_on(np.square(loose @ smoother.reshape(len(rows.head), -1)))
        tail = sparse.coo_array((tail.data * ~is_loose, (tail.row, tail.col)), tail.shape)
        tail.eliminate_zeros()
        found = self._adjusted([(rows.head, tail)], residuals, smoother, smoother, rows.bounds)
        return found._replace(is_blind=found.is_blind | is_blind)

    def _unevenly(self, heads: Array, mixed: Array, tails: Any, rows: _Rows) -> Adjusted:
        (residuals, smoother), ratios = self._parts(rows), self._ratios(rows)
        roots, each = np.sqrt(ratios), ratios.reshape(-1, 1)
        head, tail = rows.head / np.sqrt(each), rows.tail.multiply(each**-0.5).tocsr()
        other_head = head * (each - 0.5) - head @ heads / 2 - tail @ mixed
        other_tail = tail.multiply(each - 0.5) - tail @ tails / 2
        sides = [(head, tail.tocoo()), (other_head, other_tail.tocoo())]
        return self._adjusted(
            sides, residuals / roots, smoother * roots, smoother / roots, rows.bounds
        )

    def _adjusted(
        self,
        sides: list[tuple[Array, sparse.coo_array]],
        residuals: Array,
        smoother: Array,
        unweighted: Array,
        bounds: Array,
    ) -> Adjusted:
        """`sides` holds U and perhaps C. `unweighted` is the smoother over ρ."""
        stacks, columns = _compact(sides, len(bounds))
        parts, width = [*stacks, residuals, smoother, unweighted], len(stacks) * columns.shape[1]
        edges = np.cumsum([part.shape[2] for part in parts[:-1]])
        reduced = triangles(np.concatenate(parts, axis=2), width)
        *stacks, residuals, smoother, unweighted = np.split(reduced, edges, axis=2)

        kernel = stacks[0] @ stacks[-1].swapaxes(1, 2)
        if len(stacks) > 1:
            bounds = bounds * np.abs(kernel).max(axis=(1, 2), initial=1)
            kernel = kernel + kernel.swapaxes(1, 2)
        values, vectors = np.linalg.eigh(np.eye(kernel.shape[1]) - kernel)
        is_loose = values <= bounds[:, None]
        is_blind = self._scorer.rest_on(np.square((vectors.swapaxes(1, 2) @ unweighted)[is_loose]))
        values[is_loose] = np.inf
        seen = (smoother.swapaxes(1, 2) @ vectors) * ~is_loose[:, None]
        pulls = (seen / np.sqrt(values)[:, None]) @ vectors.swapaxes(1, 2)
        rank = sum(part.shape[1] for part in sides[0])
        spread = [_spread(pulls @ stack, columns, rank) for stack in stacks]
        is_heavy = values.min(axis=1) < _LEAST_LIGHT
        return Adjusted(pulls @ residuals, is_blind, seen @ seen.swapaxes(1, 2), spread, is_heavy)


def _require_room(count: int, size: int, width: int) -> None:
    what = f"CR2 errors for a cluster of {size:,} rows and {width:,} features"
    advice = 'Use smaller clusters, or errors="CR3" or "CR1".'
    if min(size, width) > _MOST_ORDER:
        raise MemoryError(f"{what} would take too long. {advice}")
    require_memory(8 * _COPIES * count * size * width, what, advice)


def _compact(sides: list[tuple[Array, sparse.coo_array]], count: int) -> tuple[list[Array], Array]:
    """Return each side as a dense stack of the columns that each cluster uses, and which those are.

    Clusters that use fewer are padded with zeros, as column 0.
    """
    (n, shared), rest = sides[0][0].shape, max(1, sides[0][1].shape[1])
    size = n // count
    keys = [tail.row.astype(np.int64) // size * rest + tail.col for _, tail in sides]
    cells = np.unique(np.concatenate(keys))
    clusters, used = np.divmod(cells, rest)
    places = shared + np.arange(len(cells)) - np.searchsorted(clusters, clusters)
    width = int(places.max(initial=shared - 1)) + 1
    _require_room(count, size, width)
    columns = np.zeros((count, width), dtype=np.int64)
    columns[:, :shared], columns[clusters, places] = np.arange(shared), shared + used
    stacks = np.zeros((len(sides), n, width))
    for stack, (head, tail), own in zip(stacks, sides, keys, strict=True):
        stack[:, :shared], stack[tail.row, places[np.searchsorted(cells, own)]] = head, tail.data
    return list(stacks.reshape(len(sides), count, size, width)), columns


def _spread(stack: Array, columns: Array, rank: int) -> sparse.csr_array:
    """Undo that, for any number of rows for each cluster."""
    count, size, width = stack.shape
    starts = width * np.arange(count * size + 1)
    rows = checked_csr(stack.ravel(), columns.repeat(size, axis=0).ravel(), starts, rank)
    rows.eliminate_zeros()
    return rows
