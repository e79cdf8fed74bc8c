"""Leaving out groups whose rows have few inputs, but many whitened features.

Only the kernel H = Z·β·S·Zᵀ among a group's rows is found by whitening. The move is then
β·S·Zᵀ(I − H)⁻¹E, and is held without its β·S: a sum of the group's rows, as sparse as they are.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from scipy import sparse

from eqk._forms.crossed.covariance import CrossedCovariance
from eqk._forms.deletion import Deletion, Fits, Moves, coef_without, gathered, pulls_of, triangles
from eqk._forms.null import irregular
from eqk._forms.row_model import RowModel
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.csr import checked_csr
from eqk._numerics.sparse_rows import sparse_rows, used_columns
from eqk._numerics.threads import checkpoint
from eqk._rows import Chunk
from eqk._support.machine import require_memory

_SCRATCH = 1 << 21  # entries of whitened rows that are held at a time
_LEAST_REDUCED = 64  # rows of a group; fewer are not worth a QR of their own
_FULL = 0.1  # the share of nonzeros from which a dense product is the quicker
_MOST_FLOPS = 1e14  # about an hour's
_ADVICE = "Use smaller groups, or eqk.infer(..., errors='CR1') for errors by cluster."


class SparseDeletion(Deletion):
    """What is piled up for a row: the places of its inputs, their values, and its residuals.

    A group's loose directions are given as two irregular sums of them, since they may be many.
    """

    shrinks_early = False
    most_rows = 1 << 62
    move_entries = 1

    def __init__(self, model: RowModel) -> None:
        super().__init__(model)
        assert isinstance(model.root, CrossedCovariance)
        self._root, self._step = model.root, max(1, _SCRATCH // model.root.n_dense)

    @property
    def n_dense(self) -> int:
        return self._root.n_dense

    def prepare(self, sizes: Array, longest_row: Callable[[], int]) -> None:
        root, design = self._root, self.model.design
        self._slots = longest_row() if design.sparse else design.nonzeros
        self.width, order = 2 * self._slots, np.minimum(sizes, root.depth).astype(float)
        what = f"Leaving out {len(sizes):,} groups of up to {sizes.max(initial=0):,} rows"
        largest = order.max(initial=0)
        require_memory(int(48 * largest * (largest + root.n_dense)), what, _ADVICE)
        of_a_row = root.solver.row_flops + order * (2 * root.n_dense + 2 * sizes + 10 * order)
        if order @ of_a_row > _MOST_FLOPS:
            what += f" would take hours, with {root.depth - 1:,} features."
            raise MemoryError(f"{what} {_ADVICE}")

    def weigh(self, rows: Array, roots: Array) -> None:
        rows[:, self._slots :] *= roots

    def _inputs(self, chunk: Chunk, block: Block) -> tuple[sparse.csr_array, Tally | None]:
        inputs, _, outcome = sparse_rows(block._replace(scale=None))
        return inputs, self.model.design.check(outcome, chunk, drop=block.drop)

    def features(self, chunk: Chunk, block: Block, out: Array) -> Tally | None:
        inputs, tally = self._inputs(chunk, block)
        out[:], is_filled = 0, np.arange(self._slots) < np.diff(inputs.indptr)[:, None]
        out[:, : self._slots][is_filled] = inputs.indices
        out[:, self._slots :][is_filled] = inputs.data
        return tally

    def shrunk(self, stack: Array) -> Array:
        """A triangle's rows would not fit in the slots."""
        return stack

    def _sparse(self, piled: Array) -> sparse.csr_array:
        """Return the inputs of some rows, or of a stack of them."""
        slots = self._slots
        places, values = piled[..., :slots].astype(np.int64), piled[..., slots : self.width]
        starts = np.arange(0, places.size + 1, slots)
        rows = checked_csr(values.flatten(), places.ravel(), starts, self._root.depth)
        rows.eliminate_zeros()
        return rows

    def whitened(self, rows: Array) -> tuple[Array, sparse.csr_array]:
        return self._root.whiten_apart(self._sparse(rows))

    def _unpacked(self, stack: Array) -> tuple[sparse.csr_array, Array]:
        """Return the inputs and the residuals; those of one large group, reduced by QR."""
        rows, residuals = self._sparse(stack), stack[..., self.width :]
        return (rows, residuals) if stack.shape[1] < _LEAST_REDUCED else _reduced(rows, residuals)

    def _kernels(self, rows: sparse.csr_array, size: int) -> Array:
        """Return H for each run of so many rows."""
        head, tail = self._root.whiten_apart(rows)
        if len(head) == size and (own := used_columns(tail)[1]).nnz > _FULL * math.prod(own.shape):
            head = np.hstack([head, own.toarray()])  # as a triangle's rows are
            return (head @ head.T)[None]
        head, tail = head.reshape(-1, size, head.shape[1]), tail.tocoo()
        kernel = head @ head.swapaxes(1, 2)
        # Each group gets columns of its own, so that a row meets only its own group.
        keys = tail.row.astype(np.int64) // size * tail.shape[1] + tail.col
        keys, columns = np.unique(keys, return_inverse=True)
        tail = sparse.csr_array((tail.data, (tail.row, columns)), (tail.shape[0], len(keys)))
        found = (tail @ tail.T).tocoo()
        kernel[found.row // size, found.row % size, found.col % size] += found.data
        return kernel

    def _delete(self, groups: Array, stack: Array) -> Moves:
        rows, residuals = self._unpacked(stack)
        count, size, n_targets = residuals.shape
        bounds = np.full(count, self.model.group_tolerance)
        pulls, owners, axes = pulls_of(self._kernels(rows, size), residuals, bounds)
        probes, some = np.zeros((count, 2, size)), np.unique(owners)
        shares = irregular(size, 2)[np.arange(len(owners)) - np.searchsorted(owners, owners)]
        np.add.at(probes, owners, shares[:, :, None] * axes[:, None])

        def summed(multiples: Array, which: Array) -> sparse.csr_array:
            places = (size * which[:, None] + np.arange(size)).ravel()
            starts = size * np.arange(len(which) + 1)
            return checked_csr(multiples.ravel(), places, starts, count * size) @ rows

        moves = summed(pulls.swapaxes(1, 2), np.arange(count).repeat(n_targets))
        return Moves(groups, moves, groups[some.repeat(2)], summed(probes[some], some.repeat(2)))

    def delete(self, groups: Array, sizes: Array, stack: Array) -> Moves:
        step = max(1, self._step // stack.shape[1]) if stack.shape[1] < _LEAST_REDUCED else 1
        spans = (slice(start, start + step) for start in range(0, len(groups), step))
        return Moves.joined(self._delete(groups[own], stack[own]) for own in spans)

    def onto(self, rows: Array) -> Array:
        return self._root.times(rows).T

    def fits(self, predictor: Array, count: int, parts: Iterable[Moves]) -> Fits:
        moves, owners, loose = gathered(parts, count)
        vectors = [moves]
        for j in range(min(2, len(owners))):  # a row for each group, empty if nothing is loose
            own = loose[j::2].tocoo()
            cells = owners[j::2][own.row], own.col
            vectors.append(sparse.csr_array((own.data, cells), moves.shape))
        column = np.ascontiguousarray(predictor[:, None])

        def predict(chunk: Chunk, block: Block, codes: Array, out: Array) -> Tally | None:
            inputs, tally = self._inputs(chunk, block)
            outcome = kernels().project(block.plain(), column, out[:, None], np.nan)
            self.model.design.check(outcome, chunk, drop=block.drop)
            order = np.argsort(codes, kind="stable")  # so that few groups are whitened twice
            for own in np.split(order, range(self._step, chunk.n, self._step)):
                checkpoint()
                groups, places = np.unique(codes[own].clip(min=0), return_inverse=True)
                whitened = self._root.whiten_apart(inputs[own])
                others = (self._root.whiten_apart(each[groups]) for each in vectors)
                moved, *along = (_paired(whitened, each, places) for each in others)
                squares = _paired(whitened, whitened, np.arange(len(own)))
                is_loose = np.square(along).max(axis=0, initial=0) > self.model.tolerance * squares
                out[own] -= np.where(is_loose, np.nan, moved)
            return tally

        coef = partial(coef_without, self.model, predictor, moves, owners, loose, self._root.times)
        return Fits(coef, predict, owners, loose)


def _reduced(rows: sparse.csr_array, residuals: Array) -> tuple[sparse.csr_array, Array]:
    """Return one group's rows and residuals as a triangle, if that has fewer rows."""
    used, narrow = used_columns(rows)
    if (width := len(used)) >= rows.shape[0]:
        return rows, residuals
    kept = np.empty((0, width + residuals.shape[2]))
    step = max(width, _SCRATCH // kept.shape[1])
    for start in range(0, rows.shape[0], step):
        checkpoint()
        own = slice(start, start + step)
        more = np.hstack([narrow[own].toarray(), residuals[0, own]])
        kept = triangles(np.vstack([kept, more])[None], width)[0]
    triangle = sparse.csr_array(kept[:, :width])
    rows = checked_csr(triangle.data, used[triangle.indices], triangle.indptr, rows.shape[1])
    return rows, kept[None, :, width:]


def _paired(
    rows: tuple[Array, sparse.csr_array], others: tuple[Array, sparse.csr_array], places: Array
) -> Array:
    """Return each whitened row's product with the other at its place."""
    tail, products = rows[1].tocoo(), np.einsum("ij,ij->i", rows[0], others[0][places])
    if tail.nnz:
        others[1].sum_duplicates()  # which sorts them for the search
        matches = np.ravel(others[1][places[tail.row], tail.col])
        products += np.bincount(tail.row, tail.data * matches, len(places))
    return products
