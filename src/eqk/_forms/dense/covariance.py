"""The form of the covariance that stores its root."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._forms.covariance import Root, has_very_sparse_rows
from eqk._forms.dense.room import require_dense_room
from eqk._forms.saved import Arrays
from eqk._forms.sums import Sums
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Outcome
from eqk._numerics.linalg import outer_gram
from eqk._support.cached import cached_property


@dataclass(frozen=True, eq=False)
class DenseCovariance(Root):
    """A root, and perhaps its square, which gives the norms of very sparse rows sooner."""

    stored: Array  # R
    square: Array | None = None

    form = "dense"

    def arrays(self) -> dict[str, Array]:
        return {"root": self.stored}

    @classmethod
    def from_arrays(cls, saved: Arrays, sums: Sums, intercept: bool) -> Self:
        return cls(saved.floats("root", sums.design.layout.depth, None))

    @property
    def depth(self) -> int:
        return int(self.stored.shape[0])

    @property
    def rank(self) -> int:
        return int(self.stored.shape[1])

    def colour(self, whitened: Array) -> Array:
        return self.stored @ whitened

    def whiten(self, rows: Array, used: Array | None = None) -> Array:
        return rows @ (self.stored if used is None else self.stored[used])

    def diagonal(self) -> Array:
        return np.einsum("ij,ij->i", self.stored, self.stored)

    def matrix(self) -> Array:
        return outer_gram(self.stored)

    def whiten_block(self, block: Block, out: Array, fill: float) -> Outcome:
        return kernels().project(block, self.stored, out, fill)

    def norms(self, block: Block, vector: Array, squares: Array, dots: Array) -> Outcome:
        return kernels().norms(block, self.stored, self.square, vector, squares, dots)

    def for_rows(self, design: Design, count: int | None = None) -> "DenseCovariance":
        return self._with_square if has_very_sparse_rows(design) else self

    @cached_property
    def _with_square(self) -> "DenseCovariance":
        return DenseCovariance(self.stored, self.matrix())

    def of_term(self, span: slice) -> "DenseCovariance":
        return DenseCovariance(np.pad(self.stored[span], ((1, 0), (0, 0))))

    def require_room_for(self, design: Design) -> None:
        require_dense_room(design)

    def widened(self, places: Array, added: sparse.csr_array) -> "DenseCovariance":
        root = np.pad(added.toarray(), ((0, 0), (self.rank, 0)))
        root[places, : self.rank] = self.stored
        return DenseCovariance(root)
