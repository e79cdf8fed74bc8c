"""The posterior's covariance as an operator, whatever form holds it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._forms.saved import Arrays
from eqk._numerics.block import Array, Block, Outcome
from eqk._support.machine import require_memory

SPARSE_ENOUGH = 3  # times fewer entries in a row than columns, from which to keep it sparse


def has_very_sparse_rows(design: Design) -> bool:
    """Return whether a row's quadratic form is quicker to find than its whitened features."""
    return SPARSE_ENOUGH * design.nonzeros < design.width


class Covariance(ABC):
    """β·S, for the coefficients of the inputs z = [1, φ]. Every form can apply it to vectors."""

    form: ClassVar[str]  # its name in a saved model

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """Return the float and integer arrays that hold all of it, for saving."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, saved: Arrays, sums: Any, intercept: bool) -> Self:
        """Undo `arrays`, and raise `ValueError` if they do not fit the form's own sums."""

    @property
    def is_iterative(self) -> bool:
        """Whether each product takes a solve, and the fit's traces are estimates."""
        return False

    @property
    @abstractmethod
    def depth(self) -> int:
        """The number of inputs."""

    def target(self, j: int) -> Self:
        """Return the same covariance, without anything that it holds of the other targets."""
        return self

    @abstractmethod
    def widened(self, places: Array, added: sparse.csr_array) -> Self:
        """Return it with the inputs at `places`, and with more columns of the root.

        `added` has a row for each input, zero at those places.
        """

    def require_room_for(self, design: Design) -> None:  # noqa: B027
        """Refuse to be `widened` to a design, if the result would not fit in memory."""

    @abstractmethod
    def times(self, rows: Array) -> Array:
        """Return rows·β·S."""

    @property
    @abstractmethod
    def root(self) -> "Root":
        """The same covariance, for all that needs more than its products."""


class Root(Covariance):
    """β·S = R·Rᵀ, where R has `depth` rows and `rank` columns, and need not be stored.

    A row's whitened features are z·R, whose products are the equivalent kernel.
    """

    @property
    def root(self) -> Self:
        return self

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

    def _require_vectors(self, count: int, copies: int) -> None:
        """Refuse `count` vectors over the inputs, if so many copies of them cannot be had."""
        what = f"{count:,} queries, estimates or draws on {self.depth - 1:,} features"
        require_memory(8 * copies * self.depth * count, what, "Ask for fewer at a time.")

    def whiten_sparse(self, rows: sparse.csr_array, shared: int) -> tuple[Array, sparse.csr_array]:
        """Return the first `shared` columns of rows·R, and the others."""
        whitened = self.whiten(rows.toarray())
        return whitened[:, :shared], sparse.csr_array(whitened[:, shared:])

    def times(self, rows: Array) -> Array:
        return self.colour(self.whiten(rows).T).T

    def among(self, rows: Array) -> tuple[Array, Array]:
        """Return β·S·rowsᵀ, and rows·β·S·rowsᵀ."""
        whitened = self.whiten(rows)
        return self.colour(whitened.T), whitened @ whitened.T

    def row_variances(self, rows: Array) -> Array:
        """Return the diagonal of rows·β·S·rowsᵀ."""
        return np.square(self.whiten(rows)).sum(axis=1)

    def lopsided(self) -> "Root":
        """Return it for rows that are whitened only to be coloured, by this or another such.

        All the work may then be left to `colour`, so whitened rows have no products of their own.
        """
        return self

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

    def mend(
        self, block: Block, targets: Array, leverage: Array | None, residuals: Array | None
    ) -> None:
        """Overwrite the training rows' values where the form knows them without a subtraction.

        The residuals have a column for each target.
        """

    def for_rows(self, design: Design, count: int | None = None) -> "Root":
        """Return the same covariance, ready to give the `norms` of many rows, or of so many.

        An iterative one may give a factor in its place, whose whitened features are others.
        """
        return self

    def for_sums(self, design: Design) -> "Root":
        """Return it for `norms` that are only to be added up, and so may be estimates."""
        return self.for_rows(design)

    @abstractmethod
    def of_term(self, span: slice) -> "Root":
        """Return that of [0, one term's features], with the same whitened features."""


@dataclass(frozen=True, eq=False)
class MovableRoot(Root):
    """A root that is not stored, and so takes other inputs by a sparse map."""

    # More columns, for levels that the fit did not see.
    added: sparse.csr_array | None = field(default=None, kw_only=True)

    @abstractmethod
    def moved(self, move: sparse.csr_array) -> Self:
        """Return that of other inputs, each of which is a linear function of these."""

    def of_term(self, span: slice) -> Self:
        size = span.stop - span.start
        cells = np.arange(1, size + 1), np.arange(span.start, span.stop)
        return self.moved(sparse.csr_array((np.ones(size), cells), (size + 1, self.depth)))

    def widened(self, places: Array, added: sparse.csr_array) -> Self:
        cells, shape = (places, np.arange(self.depth)), (added.shape[0], self.depth)
        moved = self.moved(sparse.csr_array((np.ones(self.depth), cells), shape))
        if moved.added is not None:
            added = sparse.hstack([moved.added, added], format="csr")
        return replace(moved, added=added)
