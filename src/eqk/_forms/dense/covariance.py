"""The form of the covariance that stores its root."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._forms.covariance import Covariance, has_very_sparse_rows
from eqk._forms.saved import SavedArrays
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Outcome
from eqk._numerics.linalg import outer_gram
from eqk._support.cached import cached_property


@dataclass(frozen=True, eq=False)
class DenseCovariance(Covariance):
    """A root, and perhaps its square, which gives the norms of very sparse rows sooner."""

    root: Array
    square: Array | None = None

    form = "dense"

    def arrays(self) -> dict[str, Array]:
        return {"root": self.root}

    @classmethod
    def from_arrays(cls, saved: SavedArrays, design: Design) -> Self:
        return cls(saved.floats("root", design.layout.depth, None))

    @property
    def depth(self) -> int:
        return int(self.root.shape[0])

    @property
    def rank(self) -> int:
        return int(self.root.shape[1])

    def colour(self, whitened: Array) -> Array:
        return self.root @ whitened

    def whiten(self, rows: Array, used: Array | None = None) -> Array:
        return rows @ (self.root if used is None else self.root[used])

    def diagonal(self) -> Array:
        return np.einsum("ij,ij->i", self.root, self.root)

    def matrix(self) -> Array:
        return outer_gram(self.root)

    def whiten_block(self, block: Block, out: Array, fill: float) -> Outcome:
        return kernels().project(block, self.root, out, fill)

    def norms(self, block: Block, vector: Array, squares: Array, dots: Array) -> Outcome:
        return kernels().norms(block, self.root, self.square, vector, squares, dots)

    def for_rows(self, design: Design) -> "DenseCovariance":
        return self._with_square if has_very_sparse_rows(design) else self

    @cached_property
    def _with_square(self) -> "DenseCovariance":
        return DenseCovariance(self.root, self.matrix())

    def of_term(self, span: slice) -> "DenseCovariance":
        return DenseCovariance(np.pad(self.root[span], ((1, 0), (0, 0))))

    def widened(self, places: Array, added: sparse.csr_array) -> "DenseCovariance":
        root = np.pad(added.toarray(), ((0, 0), (self.rank, 0)))
        root[places, : self.rank] = self.root
        return DenseCovariance(root)
