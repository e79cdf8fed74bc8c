"""The covariance of a sparse block and a dense rest."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._forms.covariance import MovableRoot, Root
from eqk._forms.saved import Arrays, saved_pattern
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Outcome
from eqk._numerics.csr import checked_csr
from eqk._numerics.elimination.iterative import TOLERANCE, IterativeSolver
from eqk._numerics.elimination.solver import Solver
from eqk._numerics.linalg import outer_gram
from eqk._numerics.sparse_rows import sparse_rows
from eqk._support.cached import cached_property
from eqk._support.machine import refused_as

_MANY_ESTIMATES = 500  # fewer are never worth a factor
_COPIES = 6  # of the vectors that are whitened or coloured


@dataclass(frozen=True, eq=False)
class CrossedCovariance(MovableRoot):
    """The root is [U, mapping·K, added], where K·Kᵀ is the inverse of the block."""

    dense: Array  # U
    mapping: sparse.csr_array  # from the block's coordinates to the inputs
    solver: Solver
    is_estimate: bool = False  # whether `norms` are right only on average
    is_lopsided: bool = False  # whether `whiten` leaves K out, and `colour` applies K·Kᵀ

    form = "crossed"

    @property
    def is_iterative(self) -> bool:
        return self.solver.is_iterative

    @property
    def depth(self) -> int:
        return len(self.dense)

    @property
    def _own(self) -> slice:
        """The block's columns of the root."""
        return slice(self.dense.shape[1], self.dense.shape[1] + self.mapping.shape[1])

    @property
    def rank(self) -> int:
        return self._own.stop + (0 if self.added is None else self.added.shape[1])

    def _through(self, apply: Any, columns: Array) -> Array:
        """Solve only for the vectors that reach the block."""
        used, is_finite = np.flatnonzero(columns.any(axis=0)), np.isfinite(columns.sum(axis=0))
        if len(used) == len(is_finite) > 0 and is_finite.all():
            return apply(np.ascontiguousarray(columns))
        out = np.zeros(columns.shape)
        out[:, ~is_finite] = np.nan
        if len(used := used[is_finite[used]]):
            out[:, used] = apply(columns[:, used])
        return out

    def colour(self, whitened: Array) -> Array:
        self._require_vectors(whitened.shape[1], _COPIES)
        out = self.dense @ whitened[: self._own.start]
        if whitened[self._own].any():
            apply = self.solver.solve if self.is_lopsided else self.solver.colour
            out += self.mapping @ self._through(apply, whitened[self._own])
        if self.added is not None:
            out += self.added @ whitened[self._own.stop :]
        return out

    def whiten(self, rows: Array, used: Array | None = None) -> Array:
        self._require_vectors(len(rows), _COPIES)
        rows, out = self._with_every_input(rows, used), np.zeros((len(rows), self.rank))
        out[:, : self._own.start] = rows @ self.dense
        if (columns := self.mapping.T @ rows.T).any():
            if not self.is_lopsided:
                columns = self._through(self.solver.whiten, columns)
            out[:, self._own] = columns.T
        if self.added is not None:
            out[:, self._own.stop :] = rows @ self.added
        return out

    def lopsided(self) -> Self:
        return replace(self, is_lopsided=True)

    def times(self, rows: Array) -> Array:
        return Root.times(self.lopsided(), rows)

    def _halves(self, rows: Array) -> tuple[Array, Array]:
        """Return two sets of rows, whose products are those of the whitened ones, by one solve."""
        solved = (plain := self.lopsided().whiten(rows)).copy()
        solved[:, self._own] = self._through(self.solver.solve, plain[:, self._own].T).T
        return plain, solved

    def _for_estimates(self, rows: Array) -> Self:
        """Return it with a factor, if that costs less than the solves for these rows."""
        if not self.is_iterative or len(rows) < _MANY_ESTIMATES:
            return self
        count = int(np.count_nonzero((self.mapping.T @ rows.T).any(axis=0)))
        advice = "Name a few of them, as in eqk.infer(post, of=...)."
        return replace(self, solver=self._ready(count, f"{count:,} estimates", advice))

    def among(self, rows: Array) -> tuple[Array, Array]:
        if not (own := self._for_estimates(rows)).is_iterative:
            return Root.among(own, rows)
        plain, solved = self._halves(rows)
        kernel = plain @ solved.T
        gains = self.dense @ solved[:, : self._own.start].T + self.mapping @ solved[:, self._own].T
        if self.added is not None:
            gains += self.added @ solved[:, self._own.stop :].T
        return gains, (kernel + kernel.T) / 2

    def row_variances(self, rows: Array) -> Array:
        if not (own := self._for_estimates(rows)).is_iterative:
            return Root.row_variances(own, rows)
        return np.einsum("ij,ij->i", *self._halves(rows))

    @property
    def n_dense(self) -> int:
        """The number of dense columns that `whiten_apart` gives."""
        return self._own.start + self.solver.n_dense

    def whiten_apart(self, rows: sparse.csr_array) -> tuple[Array, sparse.csr_array]:
        """Return the dense and the sparse whitened features, of rows with no unseen level."""
        tail, core = self.solver.whiten_sparse(rows @ self.mapping)
        return np.hstack([rows @ self.dense, core]), tail

    def _sparse_forms(self, rows: sparse.csr_array) -> Array:
        """Return the part of each row's variance that U does not hold."""
        own = rows @ self.mapping
        if self.is_estimate:
            assert isinstance(self.solver, IterativeSolver)
            forms = np.einsum("ij,ij->i", *(own @ side for side in self.solver.estimate))
        else:
            forms = self.solver.forms(own)
        return forms if self.added is None else forms + (rows @ self.added).power(2).sum(axis=1)

    def _ready(self, count: int | None, wanted: str, advice: str) -> Solver:
        with refused_as(f"For {wanted}, the model needs an exact factor.", advice):
            return self.solver.for_rows(count)

    @property
    def _exact(self) -> Solver:
        advice = "eqk.infer(post, of=...) gives some of them without one."
        return self._ready(None, "the variances of all its coefficients", advice)

    def diagonal(self) -> Array:
        return self._diagonal

    @cached_property
    def _diagonal(self) -> Array:
        diagonal, mapping = np.einsum("ij,ij->i", self.dense, self.dense), self.mapping
        if mapping.nnz and np.diff(mapping.indptr).max() == 1:
            diagonal += mapping.power(2) @ self._exact.variances()
        elif mapping.nnz:
            diagonal += self._exact.forms(mapping)
        return diagonal if self.added is None else diagonal + self.added.power(2).sum(axis=1)

    def matrix(self) -> Array:
        self._require_room(48 * self.depth**2)
        exact = replace(self, solver=self._exact)
        return outer_gram(exact.whiten(np.eye(self.depth)))

    def for_rows(self, design: Design, count: int | None = None) -> Self:
        if not self.mapping.nnz:
            return self
        if count is None:
            wanted = "every row's leverage or variance, and to leave rows out"
            advice = (
                "These need none: post.predictive of rows in memory, explain by weight or "
                "contribution, and infer with model, HC1 or CR1 errors."
            )
        else:
            wanted, advice = f"the variances of {count:,} rows", "Fewer rows at a time need none."
        return replace(self, solver=self._ready(count, wanted, advice))

    def for_sums(self, design: Design) -> Self:
        if isinstance(self.solver, IterativeSolver):
            self.solver.estimate  # noqa: B018  (once, rather than in every task)
            return replace(self, is_estimate=True)
        return self.for_rows(design)

    def whiten_block(self, block: Block, out: Array, fill: float) -> Outcome:
        rows, missing, outcome = sparse_rows(block)
        self._require_vectors(block.n, _COPIES)
        out[:] = self.whiten(rows.toarray())
        out[missing] = fill
        return outcome

    def norms(self, block: Block, vector: Array, squares: Array, dots: Array) -> Outcome:
        outcome = kernels().norms(block, self.dense, None, vector, squares, dots)
        squares += self._sparse_forms(sparse_rows(block._replace(audited=False))[0])
        return outcome

    def moved(self, move: sparse.csr_array) -> Self:
        added = None if self.added is None else move @ self.added
        return replace(self, dense=move @ self.dense, mapping=move @ self.mapping, added=added)

    def arrays(self) -> dict[str, Array]:
        """The block is factored again from the sums, which costs less than its factor's room."""
        mapping, penalty = self.mapping, self.solver.penalty
        return {
            "dense": self.dense,
            "starts": mapping.indptr.astype(np.int64),
            "columns": mapping.indices.astype(np.int64),
            "values": mapping.data,
            "penalty": np.where(penalty < np.inf, penalty, -1.0),
            "is_iterative": np.array([self.is_iterative], dtype=np.int64),
        }

    @classmethod
    def from_arrays(cls, saved: Arrays, sums: Any, intercept: bool) -> Self:
        depth, penalty = sums.design.layout.depth, saved.floats("penalty", None)
        starts, columns = saved_pattern(saved, depth, len(penalty))
        mapping = checked_csr(saved.floats("values", len(columns)), columns, starts, len(penalty))
        matrix, penalty = sums.bordered((), mapping).matrix, np.where(penalty < 0, np.inf, penalty)
        if saved.integers("is_iterative", 1)[0]:
            solver: Solver = matrix.iterative(penalty, TOLERANCE)
        else:
            solver = matrix.summed.direct(penalty)
        return cls(saved.floats("dense", depth, None), mapping, solver)
