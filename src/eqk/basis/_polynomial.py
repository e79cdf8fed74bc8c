"""Powers of a column."""

from typing import Any, Self

import numpy as np

from eqk._design.survey import Survey, SurveyRequest
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk
from eqk._support.errors import whole
from eqk.basis._arguments import as_column, frozen_array
from eqk.basis._term import Term

_HIGHEST_DEGREE = 30  # of an orthogonal polynomial; the cost of finding it grows as the square
_WORST_CONDITION = 1e8  # of its features, which is 1 until rounding swamps them at an outlier


class Polynomial(Term):
    """x, x², … up to x^degree.

    Parameters
    ----------
    column : column
        A position, or a name in a table.
    degree : int
        The highest power; 0 gives no features.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    _options = ("degree",)

    def __init__(self, column: Any = 0, *, degree: int = 3, alpha: float | None = None) -> None:
        super().__init__((as_column(column),), alpha)
        self._degree = whole("degree", degree, least=0)

    @property
    def _size(self) -> int:
        return self._degree

    def _names(self) -> list[str]:
        return [self._label + (f"^{k}" if k > 1 else "") for k in range(1, self._degree + 1)]

    def _op(self, chunk: Chunk, offset: int) -> Op:
        return Op(Kind.POWERS, offset, self._degree, chunk.strips(self._inputs))


class OrthogonalPolynomial(Term):
    """R's `poly`: polynomials that are orthonormal over the training rows, without the constant.

    With p₀ = `recurrence[0]` and each later pair (a, b) of it, b·p[k+1] = (x − a)·p[k] − b′·p[k−1],
    where b′ is the b of the pair before.
    """

    _options = ("degree", "recurrence")

    def __init__(
        self, column: Any, *, degree: int, recurrence: Any = None, alpha: float | None = None
    ) -> None:
        super().__init__((as_column(column),), alpha)
        self._degree = whole("degree", degree)
        if self._degree > _HIGHEST_DEGREE:
            raise ValueError(f"degree is at most {_HIGHEST_DEGREE}. For a freer curve, use s(x).")
        self._recurrence = None if recurrence is None else frozen_array("recurrence", recurrence)
        if self._recurrence is not None and self._recurrence.shape != (2 * self._degree + 1,):
            raise ValueError("recurrence must hold one number, and two more for each degree.")

    @property
    def _size(self) -> int:
        return self._degree

    @property
    def _title(self) -> str:
        return f"poly({self._label}, {self._degree})"

    def _names(self) -> list[str]:
        return [f"{self._title}[{k}]" for k in range(1, self._degree + 1)]

    def _holds(self, other: Term) -> bool:
        return super()._holds(other) and other._size <= self._size

    def _request(self) -> SurveyRequest | None:
        is_known = self._recurrence is not None
        return None if is_known else SurveyRequest(self._inputs, nodes=self._degree + 1)

    def _settle(self, found: Survey) -> Self:
        points, counts = found.quadrature
        if len(points) > self._degree:
            centres, steps = found.quadrature.recurrence(self._degree + 1)
            recurrence = np.r_[counts.sum() ** -0.5, np.column_stack([centres[:-1], steps]).ravel()]
            features = np.sqrt(counts) * _orthogonal(points, recurrence)
            if np.isfinite(features).all() and np.linalg.cond(features) < _WORST_CONDITION:
                return self._with(recurrence=frozen_array("recurrence", recurrence))
        raise ValueError(
            f"{self._title} needs more than {self._degree} distinct values of {self._inputs[0]!r}, "
            "and no outlier that dwarfs their spread. Use a lower degree, or transform the column."
        )

    @property
    def _temporaries(self) -> int:
        return self._degree + 4

    def _op(self, chunk: Chunk, offset: int) -> Op:
        assert self._recurrence is not None
        features = _orthogonal(chunk.matrix(self._inputs)[:, 0], self._recurrence)
        return Op(Kind.COPY, offset, self._degree, tuple(features))


def _orthogonal(x: Array, recurrence: Array) -> list[Array]:
    """Return each polynomial's values. They are NaN only where x is missing."""
    features, latest, behind = [], recurrence[0], 0
    with np.errstate(all="ignore"):
        for centre, step in recurrence[1:].reshape(-1, 2):
            latest, behind = ((x - centre) * latest - behind) / step, step * latest
            features.append(np.where(np.isnan(latest) & ~np.isnan(x), np.inf, latest))
    return features
