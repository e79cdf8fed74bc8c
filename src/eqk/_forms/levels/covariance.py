"""The form of the covariance whose size is linear in the levels of one category."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._forms.covariance import Root
from eqk._forms.levels.level_norms import row_norms
from eqk._forms.levels.level_rows import LevelRows, per_level
from eqk._forms.saved import Arrays
from eqk._forms.sums import Sums
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Outcome
from eqk._numerics.linalg import outer_gram
from eqk._numerics.sparse_rows import sparse_rows, used_columns
from eqk._support.cached import cached_property
from eqk._support.machine import require_memory

_MOST_HELD = 1 << 27  # entries of the narrow root, unless the sums by level are as large
_SCRATCH = 1 << 21  # entries of whitened rows that are held at a time


@dataclass(frozen=True, eq=False)
class LevelCovariance(Root):
    """A root with `shared` dense columns, then a small block for each level, then any `added`.

    In the shared columns, the rest's inputs have `rest_root` and a level's −gain·rows·coupling.
    """

    n_inputs: int
    rest_inputs: Array
    rest_root: Array
    slots: Array  # those that are among the inputs; a term's curve has only its own
    level_inputs: Array  # (those slots, levels)
    level_root: Array  # (slots, slots, levels)
    gain: Array  # (slots, slots, levels)
    rows: LevelRows
    coupling: Array  # (all the rest's inputs, shared)
    added: sparse.csr_array | None = None  # for levels that the fit did not see

    form = "levels"

    @property
    def depth(self) -> int:
        return self.n_inputs

    @property
    def shared(self) -> int:
        """The number of dense columns."""
        return int(self.coupling.shape[1])

    @property
    def _own(self) -> slice:
        """The levels' columns of the root."""
        return slice(self.shared, self.shared + self.rows.n_slots * self.rows.n_levels)

    @property
    def rank(self) -> int:
        return self._own.stop + (0 if self.added is None else self.added.shape[1])

    def colour(self, whitened: Array) -> Array:
        out = self._coloured(whitened[: self.shared], whitened[self._own])
        if self.added is not None:
            out += self.added @ whitened[self._own.stop :]
        return out

    def _coloured(self, shared: Array, own: Array | None = None) -> Array:
        """Return the product with the shared columns of the root, and with the levels' own."""
        count, matrix = shared.shape[1], self.rows.arranged(self.coupling @ shared)
        self._require_vectors(count, copies=3)
        out = np.zeros((self.depth, count))
        out[self.rest_inputs] = self.rest_root @ shared
        if own is not None:
            own = own.reshape(self.rows.n_slots, self.rows.n_levels, count)

        def task(slab: slice, rows: LevelRows) -> None:
            products = np.empty((rows.n_slots, count, rows.n_levels)).swapaxes(1, 2)
            rows.project(matrix, products)
            values = per_level(-self.gain[self.slots, :, slab], products)
            if own is not None:
                values += per_level(self.level_root[self.slots, :, slab], own[:, slab])
            out[self.level_inputs[:, slab]] = values

        if len(self.slots):
            self.rows.by_slab(task)
        return out

    def _reach_beyond_rest(self, rows: Array) -> bool:
        return bool(np.count_nonzero(rows) > np.count_nonzero(rows[:, self.rest_inputs]))

    def among(self, rows: Array) -> tuple[Array, Array]:
        if self._reach_beyond_rest(rows):
            return super().among(rows)
        shared = rows[:, self.rest_inputs] @ self.rest_root
        return self._coloured(shared.T), shared @ shared.T

    def whiten(self, rows: Array, used: Array | None = None) -> Array:
        rows = self._with_every_input(rows, used)
        out = np.zeros((len(rows), self.rank))
        out[:, : self.shared] = rows[:, self.rest_inputs] @ self.rest_root
        if len(self.slots) and self._reach_beyond_rest(rows):
            own = rows.T[self.level_inputs]
            pulls = self.rows.transposed_times(per_level(self.gain[self.slots].swapaxes(0, 1), own))
            out[:, : self.shared] -= pulls.T @ self.coupling
            of_levels = per_level(self.level_root[self.slots].swapaxes(0, 1), own)
            out[:, self._own] = of_levels.reshape(-1, len(rows)).T
        if self.added is not None:
            out[:, self._own.stop :] = rows @ self.added
        return out

    def diagonal(self) -> Array:
        return self._diagonal

    @cached_property
    def _diagonal(self) -> Array:
        diagonal, norms = np.zeros(self.depth), row_norms(self.rows, self.coupling)
        diagonal[self.rest_inputs] = np.square(self.rest_root).sum(axis=1)
        for slot, inputs in zip(self.slots, self.level_inputs, strict=True):
            diagonal[inputs] = norms(self.gain[slot]) + np.square(self.level_root[slot]).sum(axis=0)
        if self.added is not None:
            diagonal += self.added.power(2).sum(axis=1)
        return diagonal

    def matrix(self) -> Array:
        self._require_room(16 * self.depth**2)
        matrix, own = outer_gram(self._narrow_root[:, : self.shared]), self.sparse_root
        square = (own @ own.T).tocoo()
        matrix[square.row, square.col] += square.data
        return matrix

    # Rows.

    def shared_rows(self, levels: slice | Array) -> Array:
        """Return some levels' rows of the shared columns: (slots, levels, shared)."""
        return self.rows[levels].mixed(-self.gain[..., levels][self.slots]).times(self.coupling)

    @cached_property
    def sparse_root(self) -> sparse.csr_array:
        """The columns after the shared ones."""
        n_slots, n_levels = self.rows.n_slots, self.rows.n_levels
        values = self.level_root[self.slots]
        columns = np.arange(n_slots * n_levels).reshape(n_slots, n_levels)
        places = np.broadcast_arrays(self.level_inputs[:, None], columns)
        shape = self.depth, n_slots * n_levels
        root = sparse.csr_array((values.ravel(), tuple(map(np.ravel, places))), shape)
        return root if self.added is None else sparse.hstack([root, self.added], format="csr")

    @cached_property
    def _narrow_root(self) -> Array:
        """The root with all the levels' blocks in the same columns, since a row has only one."""
        shape = self.depth, self.shared + self.rows.n_slots
        what = f"The variances of {self.rows.n_levels:,} levels beside {self.shared:,} features"
        require_memory(8 * shape[0] * shape[1], what, "Pass fewer rows at a time.")
        root = np.zeros(shape)
        root[self.rest_inputs, : self.shared] = self.rest_root

        def task(slab: slice, _: LevelRows) -> None:
            own = self.level_root[..., slab][self.slots].swapaxes(1, 2)
            root[self.level_inputs[:, slab]] = np.concatenate([self.shared_rows(slab), own], axis=2)

        if len(self.slots):
            self.rows.by_slab(task)
        return root

    @property
    def _holds_narrow_root(self) -> bool:
        held = self.rows.dense.size + self.rows.values.size
        return self.added is None and self.depth * self.shared <= max(_MOST_HELD, 3 * held)

    def for_rows(self, design: Design, count: int | None = None) -> "LevelCovariance":
        if self._holds_narrow_root:
            self._narrow_root  # noqa: B018  (once, rather than in every task)
        return self

    def shared_features(self, rows: sparse.csr_array) -> Array:
        """Return the first `shared` whitened features of sparse rows."""
        if "_narrow_root" in vars(self):
            return (rows @ self._narrow_root)[:, : self.shared]
        used, narrow = used_columns(rows)
        kinds, places = self._origins[:, used]
        root = np.zeros((len(used), self.shared))
        root[kinds == 0] = self.rest_root[places[kinds == 0]]
        levels, where = np.unique(places[kinds > 0], return_inverse=True)
        root[kinds > 0] = self.shared_rows(levels)[kinds[kinds > 0] - 1, where]
        return narrow @ root

    @cached_property
    def _origins(self) -> Array:
        """For each input: 0 and its row of `rest_root`; 1 + its slot, and its level; or −1."""
        origins = np.full((2, self.depth), -1)
        origins[0, self.rest_inputs] = 0
        origins[1, self.rest_inputs] = np.arange(len(self.rest_inputs))
        origins[0, self.level_inputs] = 1 + np.arange(len(self.slots))[:, None]
        origins[1, self.level_inputs] = np.arange(self.rows.n_levels)
        return origins

    def whiten_sparse(self, rows: sparse.csr_array, shared: int) -> tuple[Array, sparse.csr_array]:
        assert shared == self.shared
        return self.shared_features(rows), rows @ self.sparse_root

    def whiten_block(self, block: Block, out: Array, fill: float) -> Outcome:
        rows, missing, outcome = sparse_rows(block)
        out[:, : self.shared] = self.shared_features(rows)
        out[:, self.shared :] = (rows @ self.sparse_root).toarray()
        out[missing] = fill
        return outcome

    def norms(self, block: Block, vector: Array, squares: Array, dots: Array) -> Outcome:
        if "_narrow_root" in vars(self) and self.added is None:
            return kernels().norms(block, self._narrow_root, None, vector, squares, dots)
        outcome = kernels().norms(block, np.zeros((self.depth, 1)), None, vector, squares, dots)
        rows, _, _ = sparse_rows(block._replace(audited=False))
        step = max(1, _SCRATCH // self.shared)
        for start in range(0, block.n, step):
            own = rows[start : start + step]
            shared = self.shared_features(own)
            squares[start : start + step] += np.einsum("ij,ij->i", shared, shared)
            squares[start : start + step] += (own @ self.sparse_root).power(2).sum(axis=1)
        return outcome

    # Other inputs.

    def of_term(self, span: slice) -> "LevelCovariance":
        def is_inside(inputs: Array) -> Array:
            return (span.start <= inputs) & (inputs < span.stop)

        rest, slots = is_inside(self.rest_inputs), is_inside(self.level_inputs[:, 0])
        added, move = self.added, 1 - span.start
        if added is not None:
            added = sparse.vstack(
                [sparse.csr_array((1, added.shape[1])), added[span]], format="csr"
            )
        return replace(
            self,
            n_inputs=span.stop + move,
            rest_inputs=self.rest_inputs[rest] + move,
            rest_root=self.rest_root[rest],
            slots=self.slots[slots],
            level_inputs=self.level_inputs[slots] + move,
            added=added,
        )

    def widened(self, places: Array, added: sparse.csr_array) -> "LevelCovariance":
        if self.added is not None:
            old, shape = self.added.tocoo(), (added.shape[0], self.added.shape[1])
            moved = sparse.csr_array((old.data, (places[old.row], old.col)), shape)
            added = sparse.hstack([moved, added], format="csr")
        rest, own = places[self.rest_inputs], places[self.level_inputs]
        return replace(
            self, n_inputs=added.shape[0], rest_inputs=rest, level_inputs=own, added=added
        )

    def arrays(self) -> dict[str, Array]:
        names = ("rest_inputs", "rest_root", "level_inputs", "level_root", "gain", "coupling")
        return {name: getattr(self, name) for name in names} | self.rows.arrays()

    @classmethod
    def from_arrays(cls, saved: Arrays, sums: Sums, intercept: bool) -> Self:
        rest_inputs = saved.integers("rest_inputs", None)
        level_inputs = saved.integers("level_inputs", None, None)
        inputs, depth = np.append(rest_inputs, level_inputs), sums.design.layout.depth
        if not np.array_equal(np.sort(inputs), np.arange(depth)):
            raise ValueError("its covariance does not have each input once")
        slots, levels = level_inputs.shape
        coupling = saved.floats("coupling", len(rest_inputs), None)
        return cls(
            n_inputs=depth,
            rest_inputs=rest_inputs,
            rest_root=saved.floats("rest_root", *coupling.shape),
            slots=np.arange(slots),
            level_inputs=level_inputs,
            level_root=saved.floats("level_root", slots, slots, levels),
            gain=saved.floats("gain", slots, slots, levels),
            rows=LevelRows.from_arrays(saved, slots, levels, len(rest_inputs)),
            coupling=coupling,
        )
