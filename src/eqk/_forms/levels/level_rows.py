"""The levels' products with the rest: the rows of B."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from eqk._forms.saved import Arrays, saved_pattern
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Kind, Op, Outcome
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.submatrix import copy_entries
from eqk._numerics.threads import run_all
from eqk._support.errors import overflow

T = TypeVar("T")

_SLAB_ENTRIES = 1 << 19  # of the rows that one task takes
_LEAST_SHARED = 1 << 15  # entries; fewer do not repay a second task
_FEW_COLUMNS = 8
_FEW = 0.25  # of the levels; if no more have a part in a sum, they are picked out


def per_level(matrices: Array, vectors: Array) -> Array:
    """Multiply each level's matrix, (a, b, levels), by its vectors, (b, levels, …)."""
    if vectors.ndim == 3 and 1 < vectors.shape[2] <= _FEW_COLUMNS:  # NumPy would loop over those
        columns = np.ascontiguousarray(vectors.transpose(2, 0, 1))
        return np.einsum("abg,cbg->acg", matrices, columns).swapaxes(1, 2)
    return np.einsum("abg,bg...->ag...", matrices, vectors)


def _checked(outcome: Outcome) -> None:
    if outcome.status:
        raise overflow()


@dataclass(frozen=True, eq=False)
class LevelRows:
    """For each slot of each level, a row over the rest's inputs and the targets.

    The sparse columns are CSR, with a row a level: its slots share their pattern.
    """

    dense: Array  # (slots, levels, dense inputs and then targets)
    starts: Array  # (levels + 1,)
    columns: Array  # counted among the sparse inputs
    values: Array  # (slots, entries)
    are_sparse: Array  # a mask of the rest's inputs

    @property
    def n_slots(self) -> int:
        return int(self.dense.shape[0])

    @property
    def n_levels(self) -> int:
        return int(self.dense.shape[1])

    @property
    def n_dense(self) -> int:
        """The number of dense inputs, the constant among them."""
        return len(self.are_sparse) - int(np.count_nonzero(self.are_sparse))

    @property
    def targets(self) -> Array:
        """(slots, levels, targets)."""
        return self.dense[..., self.n_dense :]

    @property
    def owners(self) -> Array:
        """The level of each sparse entry."""
        return np.repeat(np.arange(self.n_levels, dtype=np.int32), np.diff(self.starts))

    def arrays(self) -> dict[str, Array]:
        """Return the arrays that hold them, for saving."""
        integers = {"starts": self.starts, "columns": self.columns, "are_sparse": self.are_sparse}
        integers = {name: array.astype(np.int64, copy=False) for name, array in integers.items()}
        return {"dense": self.dense, "values": self.values, **integers}

    @classmethod
    def from_arrays(cls, saved: Arrays, slots: int, levels: int, depth: int) -> "LevelRows":
        """Undo `arrays`, for rows without targets."""
        are_sparse = saved.integers("are_sparse", depth) != 0
        n_sparse = int(np.count_nonzero(are_sparse))
        starts, columns = saved_pattern(saved, levels, n_sparse)
        dense = saved.floats("dense", slots, levels, depth - n_sparse)
        return cls(dense, starts, columns, saved.floats("values", slots, len(columns)), are_sparse)

    def without_targets(self) -> "LevelRows":
        return replace(self, dense=self.dense[..., : self.n_dense])

    def __getitem__(self, levels: slice | Array) -> "LevelRows":
        entries: slice | Array
        if isinstance(levels, slice):
            starts = self.starts[levels.start : levels.stop + 1]
            starts, entries = starts - starts[0], slice(starts[0], starts[-1])
        else:
            first, counts = self.starts[levels], self.starts[levels + 1] - self.starts[levels]
            starts = np.append(0, np.cumsum(counts))
            entries = np.repeat(first - starts[:-1], counts) + np.arange(starts[-1])
        columns, values = self.columns[entries], self.values[:, entries]
        return LevelRows(self.dense[:, levels], starts, columns, values, self.are_sparse)

    def mixed(self, mix: Array) -> "LevelRows":
        """Return combinations of each level's rows, by matrices (new slots, slots, levels)."""
        values = np.einsum("abe,be->ae", np.repeat(mix, np.diff(self.starts), axis=2), self.values)
        return replace(self, dense=per_level(mix, self.dense), values=values)

    def block(self, slot: int, *, with_targets: bool = False) -> Block:
        """Describe one slot's rows to the kernels, whose own constant is then of no use."""
        n_dense, n_sparse = self.n_dense, len(self.are_sparse) - self.n_dense
        ops = [Op(Kind.COPY, 1, n_dense, (self.dense[slot, :, :n_dense],))]
        if n_sparse:
            csr = (self.starts, self.columns, np.ascontiguousarray(self.values[slot]))
            ops.append(Op(Kind.CSR, 1 + n_dense, n_sparse, csr))
        y = self.targets[slot] if with_targets and self.targets.shape[2] else None
        return Block(self.n_levels, tuple(ops), np.zeros(len(self.are_sparse) + 2), y)

    @property
    def _inputs(self) -> Array:
        """The rest's input in each column of a block, after its constant."""
        return np.argsort(self.are_sparse, kind="stable")

    def arranged(self, matrix: Array) -> Array:
        """Turn a matrix with a row for each of the rest's inputs into one that suits a block."""
        return np.pad(matrix[self._inputs], ((1, 0), (0, 0)))

    def arranged_square(self, matrix: Array) -> Array:
        """Do the same for both the rows and the columns."""
        out = np.zeros((len(matrix) + 1, len(matrix) + 1))
        moves = self._inputs, 1 + np.arange(len(matrix))
        copy_entries(matrix, out, moves, moves)
        return out

    def slabs(self, least_entries: int = 0) -> Iterator[slice]:
        """Cut the levels into tasks, by the data alone."""
        size = self.dense.size + self.values.size
        count = -(-size // max(_SLAB_ENTRIES, least_entries))
        count = count + count % 2 if size > _LEAST_SHARED else 1  # even, to suit two threads
        step = max(1, -(-self.n_levels // count))
        for first in range(0, self.n_levels, step):
            yield slice(first, min(first + step, self.n_levels))

    def by_slab(self, task: Callable[[slice, "LevelRows"], T], least_entries: int = 0) -> list[T]:
        """Return what a task makes of each slab, on our threads."""
        slabs = list(self.slabs(least_entries))

        def call(slab: slice) -> T:
            return task(slab, self[slab])

        return run_all((partial(call, slab) for slab in slabs), light=len(slabs) < 2)

    def project(self, arranged: Array, out: Array) -> None:
        """Write `times` on this thread, for a matrix that is `arranged`."""
        for slot in range(self.n_slots):
            _checked(kernels().project(self.block(slot), arranged, out[slot], 0.0))

    def times(self, matrix: Array) -> Array:
        """Return B·matrix, for a row for each of the rest's inputs: (slots, levels, columns)."""
        out = np.empty((self.n_slots, self.n_levels, matrix.shape[1]))
        matrix = self.arranged(matrix)
        self.by_slab(lambda slab, rows: rows.project(matrix, out[:, slab]))
        return out

    def transposed_times(self, operand: Array) -> Array:
        """Return Bᵀ·operand, for an operand (slots, levels, columns)."""
        depth, count = len(self.are_sparse), operand.shape[2]

        def task(slab: slice, rows: LevelRows) -> Array:
            sums = np.zeros((count, depth + 2))
            for slot in range(self.n_slots):
                _checked(kernels().weighted_sums(rows.block(slot), operand[slot, slab], sums))
            return sums

        out = np.zeros((depth, count))
        for sums in self.by_slab(task):
            out[self._inputs] += sums[:, 1 : depth + 1].T
        return out

    def add_gram(self, total: Gram, mix: Array, factor: float = 1, *, precise: bool) -> None:
        """Add a multiple of the Gram matrix of the rows that `mixed` would give."""
        used = np.flatnonzero(mix.any(axis=(0, 1)))
        rows = self
        if len(used) < _FEW * self.n_levels:
            rows, mix = self[used], mix[..., used]

        def task(slab: slice, own: LevelRows) -> Gram:
            if mix.shape[:2] == (1, 1):
                return own.gram(precise, np.square(mix[0, 0, slab]))
            return own.mixed(mix[..., slab]).gram(precise)

        self.add_grams(total, rows.by_slab(task, total.hi.size), factor)

    def gram(self, precise: bool, weights: Array | None = None) -> Gram:
        """Return the Gram matrix of the rows, with the columns of a block."""
        grams = []
        for slot in range(self.n_slots):
            block = self.block(slot, with_targets=True)._replace(weights=weights)
            gram, outcome = Gram.of(block, precise=precise)
            _checked(outcome)
            grams.append(gram)
        for gram in grams[1:]:
            grams[0].add(gram, 1)
        return grams[0]

    def add_grams(self, total: Gram, grams: list[Gram], factor: float) -> None:
        """Add a multiple of each result of `gram` to a matrix that has the rest's own columns."""
        if grams:
            summed = Gram.empty(total.depth + 1, total.n_targets)  # at no shift, as B is
            for gram in grams:
                summed.add(gram, 1)
            own = summed.moved(1 + np.arange(total.depth), self._inputs, total.depth)
            total.add(replace(own, shift=total.shift), factor)
