"""A level's intercept and slopes, which share one covariance."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from eqk._design.features import Features, Traits, column_name
from eqk._design.prior import Prior
from eqk._numerics.block import Array, Kind, Op
from eqk._numerics.csr import checked_csr
from eqk._rows import Chunk


class Slopes(Features):
    """The slots 1, x, …, as the first factor of a term whose only other is a category.

    A level's coefficients are frame·u, and each entry of u has a penalty of its own. So their
    covariance is frame·diag(1/α)·frameᵀ.
    """

    has_constant: bool = True
    frame: Array | None = None  # learnt beside α; None for the identity

    traits = Traits(takes_many=True)

    @property
    def size(self) -> int:
        return self.has_constant + len(self.columns)

    def names(self) -> list[str]:
        return [""] * self.has_constant + [column_name(column) for column in self.columns]

    def op(self, chunk: Chunk, offset: int) -> Op:
        ones = [np.broadcast_to(1.0, chunk.n)] * self.has_constant
        return Op(Kind.COPY, offset, self.size, (*ones, *chunk.strips(self.columns)))

    def arguments(self) -> dict[str, Any]:
        return {"slopes": list(self.columns), "has_constant": self.has_constant}

    def turned(self, frame: Array) -> Self:
        """Return them with another frame."""
        return type(self)(self.columns, self.has_constant, frame, kind=self.kind)

    def frame_under(self, alphas: Any) -> Array:
        """Return the frame, which a flat prior does without."""
        return np.eye(self.size) if self.frame is None or 0 in list(alphas) else self.frame

    def prior_by_level(self, n_levels: int, alphas: Any) -> Prior:
        """Return the whole term's prior. Its coordinates lie axis by axis, as its features do."""
        frame, penalties = self.frame_under(alphas), np.eye(self.size).repeat(n_levels, axis=1)
        if np.array_equal(frame, np.eye(self.size)):
            return Prior(penalties)
        rotation, back = (_for_each(own, n_levels) for own in (frame, np.linalg.inv(frame).T))
        return Prior(penalties, rotation, uncentred=back)


def _for_each(matrix: Array, count: int) -> sparse.csc_array:
    """Return the Kronecker product with the identity, sooner than SciPy would."""
    size = len(matrix)
    rows = np.tile(np.arange(size * count).reshape(size, count).T.ravel(), size)
    values, starts = matrix.T.repeat(count, axis=0).ravel(), size * np.arange(size * count + 1)
    return checked_csr(values, rows, starts, size * count).T


def slopes_of(term: tuple[Features, ...]) -> Slopes | None:
    """Return a term's slopes, if it is a category that has some."""
    return term[0] if term and isinstance(term[0], Slopes) else None
