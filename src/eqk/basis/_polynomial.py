"""Powers of a column."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from eqk._design.features import Features, Traits
from eqk._design.requests import Survey, SurveyRequest
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk
from eqk._support.errors import whole
from eqk.basis._arguments import as_column, frozen_array
from eqk.basis._basis import Term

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

    def __init__(self, column: Any = 0, *, degree: int = 3, alpha: float | None = None) -> None:
        super().__init__(_Powers((as_column(column),), whole("degree", degree, least=0)), alpha)


class _Powers(Features):
    degree: int

    options: ClassVar[tuple[str, ...]] = ("degree",)

    @property
    def size(self) -> int:
        return self.degree

    def names(self) -> list[str]:
        return [self.label + (f"^{k}" if k > 1 else "") for k in range(1, self.degree + 1)]

    def op(self, chunk: Chunk, offset: int) -> Op:
        return Op(Kind.POWERS, offset, self.degree, chunk.strips(self.columns))


class OrthogonalPolynomial(Term):
    """R's `poly`: polynomials that are orthonormal over the training rows, without the constant.

    With p₀ = `recurrence[0]` and each later pair (a, b) of it, b·p[k+1] = (x − a)·p[k] − b′·p[k−1],
    where b′ is the b of the pair before.
    """

    def __init__(
        self, column: Any, *, degree: int, recurrence: Any = None, alpha: float | None = None
    ) -> None:
        degree = whole("degree", degree)
        if degree > _HIGHEST_DEGREE:
            raise ValueError(f"degree is at most {_HIGHEST_DEGREE}. For a freer curve, use s(x).")
        if recurrence is not None:
            recurrence = frozen_array("recurrence", recurrence)
            if recurrence.shape != (2 * degree + 1,):
                raise ValueError("recurrence must hold one number, and two more for each degree.")
        super().__init__(_Orthogonal((as_column(column),), degree, recurrence), alpha)


class _Orthogonal(_Powers):
    recurrence: Array | None

    options = ("degree", "recurrence")

    @property
    def title(self) -> str:
        return f"poly({self.label}, {self.degree})"

    def names(self) -> list[str]:
        return [f"{self.title}[{k}]" for k in range(1, self.degree + 1)]

    def holds(self, other: Features) -> bool:
        return super().holds(other) and other.size <= self.size

    def request(self) -> SurveyRequest | None:
        is_known = self.recurrence is not None
        return None if is_known else SurveyRequest(self.columns, nodes=self.degree + 1)

    def settle(self, found: Survey) -> Self:
        points, counts = found.quadrature
        if len(points) > self.degree:
            centres, steps = found.quadrature.recurrence(self.degree + 1)
            recurrence = np.r_[counts.sum() ** -0.5, np.column_stack([centres[:-1], steps]).ravel()]
            features = np.sqrt(counts) * _orthogonal(points, recurrence)
            if np.isfinite(features).all() and np.linalg.cond(features) < _WORST_CONDITION:
                return replace(self, recurrence=frozen_array("recurrence", recurrence))
        raise ValueError(
            f"{self.title} needs more than {self.degree} distinct values of {self.columns[0]!r}, "
            "and no outlier that dwarfs their spread. Use a lower degree, or transform the column."
        )

    @property
    def traits(self) -> Traits:
        return Traits(temporaries=self.degree + 4)

    def op(self, chunk: Chunk, offset: int) -> Op:
        assert self.recurrence is not None
        features = _orthogonal(chunk.matrix(self.columns)[:, 0], self.recurrence)
        return Op(Kind.COPY, offset, self.degree, tuple(features))


def _orthogonal(x: Array, recurrence: Array) -> list[Array]:
    """Return each polynomial's values. They are NaN only where x is missing."""
    features, latest, behind = [], recurrence[0], 0
    with np.errstate(all="ignore"):
        for centre, step in recurrence[1:].reshape(-1, 2):
            latest, behind = ((x - centre) * latest - behind) / step, step * latest
            features.append(np.where(np.isnan(latest) & ~np.isnan(x), np.inf, latest))
    return features
