"""The posterior's covariance as an operator, whatever form holds it."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._forms.saved import SavedArrays
from eqk._numerics.block import Array, Block, Outcome
from eqk._support.machine import require_memory

SPARSE_ENOUGH = 3  # times fewer entries in a row than columns, from which to keep it sparse


def has_very_sparse_rows(design: Design) -> bool:
    """Return whether a row's quadratic form is quicker to find than its whitened features."""
    return SPARSE_ENOUGH * design.nonzeros < design.width


class Covariance(ABC):
    """β·S = R·Rᵀ, for the coefficients of the inputs z = [1, φ].

    The root R has `depth` rows and `rank` columns, and need not be stored. A row's whitened
    features are z·R, whose products are the equivalent kernel.
    """

    form: ClassVar[str]  # its name in a saved model

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """Return the float and integer arrays that hold all of it, for saving."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, saved: SavedArrays, design: Design) -> Self:
        """Undo `arrays`, and raise `ValueError` if they do not fit the design."""

    @property
    @abstractmethod
    def depth(self) -> int:
        """The number of inputs."""

    @property
    @abstractmethod
    def rank(self) -> int:
        """The number of whitened features."""

    @property
    def shared(self) -> int:
        """The number of leading whitened features that are dense. A row has few of the others."""
        return self.rank

    @abstractmethod
    def colour(self, whitened: Array) -> Array:
        """Return R·whitened, for columns of length `rank`. White noise becomes draws."""

    @abstractmethod
    def whiten(self, rows: Array, used: Array | None = None) -> Array:
        """Return rows·R. The rows have every input, or only those `used`."""

    def _with_every_input(self, rows: Array, used: Array | None) -> Array:
        """Return the rows of `whiten`, with zeros for the inputs that are not `used`."""
        if used is None:
            return rows
        whole = np.zeros((len(rows), self.depth))
        whole[:, used] = rows
        return whole

    def _require_room(self, size: int) -> None:
        """Refuse a `matrix` that takes so many bytes, if they cannot be had."""
        what = f"The covariance of {self.depth - 1:,} coefficients"
        require_memory(size, what, "Use coef_std, or eqk.infer(post, of=...).")

    def whiten_sparse(self, rows: sparse.csr_array, shared: int) -> tuple[Array, sparse.csr_array]:
        """Return the first `shared` columns of rows·R, and the others."""
        whitened = self.whiten(rows.toarray())
        return whitened[:, :shared], sparse.csr_array(whitened[:, shared:])

    def times(self, rows: Array) -> Array:
        """Return rows·β·S."""
        return self.colour(self.whiten(rows).T).T

    @abstractmethod
    def diagonal(self) -> Array:
        """Return the diagonal of β·S."""

    @abstractmethod
    def matrix(self) -> Array:
        """Return β·S, exactly symmetric, in an array that the caller may change."""

    @abstractmethod
    def whiten_block(self, block: Block, out: Array, fill: float) -> Outcome:
        """Write a block's whitened rows, and `fill` for a missing one."""

    @abstractmethod
    def norms(self, block: Block, vector: Array, squares: Array, dots: Array) -> Outcome:
        """Write each row's z·β·S·zᵀ and, while it is at hand, its product with a vector."""

    def target(self, j: int) -> "Covariance":
        """Return the same covariance, without anything that it holds of the other targets."""
        return self

    def for_rows(self, design: Design) -> "Covariance":
        """Return the same covariance, ready to give the `norms` of many rows."""
        return self

    @abstractmethod
    def of_term(self, span: slice) -> "Covariance":
        """Return that of [0, one term's features], with the same whitened features."""

    @abstractmethod
    def widened(self, places: Array, added: sparse.csr_array) -> "Covariance":
        """Return it with the inputs at `places`, and with more columns of the root.

        `added` has a row for each input, zero at those places.
        """
