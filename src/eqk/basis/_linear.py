"""The columns themselves."""

import sys
from dataclasses import replace
from typing import Any, cast

import numpy as np

from eqk._design.features import Features, Traits, column_name
from eqk._design.prior import Context, Prior, Spread
from eqk._design.products import Factors
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk
from eqk._support.errors import flag
from eqk.basis._arguments import as_columns
from eqk.basis._basis import Term, term_of

_ALIKE = 10  # spreads within this ratio count as being in the same units
_ROUNDING = 16 * sys.float_info.epsilon  # of a column's size: with less spread it is constant


class Linear(Term):
    """The columns themselves.

    Parameters
    ----------
    columns : column or list of columns, optional
        By default all, but for those that a `Categorical` term reads.
    standardize : bool
        Put the prior on columns scaled to unit variance, as suits columns in different units.
        Coefficients keep their original units. With no basis, `fit` chooses this by the evidence.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    def __init__(
        self, columns: Any = None, *, standardize: bool = False, alpha: float | None = None
    ) -> None:
        super().__init__(_Columns(as_columns(columns), flag("standardize", standardize)), alpha)


class _Columns(Features):
    standardize: bool = False
    is_default: bool = False  # whether each fit chooses `standardize` anew

    options = ("standardize",)
    traits = Traits(takes_many=True, only_copies=True)

    @property
    def size(self) -> int:
        return len(self.columns)

    def names(self) -> list[str]:
        return [column_name(column) for column in self.columns]

    def name_of(self, feature: int) -> str:
        return column_name(self.columns[feature])

    def op(self, chunk: Chunk, offset: int) -> Op:
        return Op(Kind.COPY, offset, self.size, chunk.strips(self.columns))

    def holds(self, other: Features) -> bool:
        return other.kind is self.kind and set(other.columns) <= set(self.columns)

    def agrees(self, other: Features) -> bool:
        if isinstance(other, _Columns) and (self.is_default or other.is_default):
            other = replace(other, standardize=self.standardize)
        return self == other

    @property
    def is_ridge(self) -> bool:
        return not self.standardize

    def prior(self, context: Context) -> Prior:
        if not self.standardize:
            return super().prior(context)
        _, variances, squares = spread = context.spread
        return Prior(np.where(_vary(spread), variances, np.where(squares > 0, squares, 1))[None])


def default_linear() -> Term:
    """Return the term that a fit with no basis gives to the numeric columns."""
    return term_of((_Columns((), is_default=True, kind=Linear),))


def is_default(term: Factors) -> bool:
    """Return whether a term is that one."""
    return len(term) == 1 and isinstance(term[0], _Columns) and term[0].is_default


def is_standardized(term: Factors) -> bool:
    """Return whether a term has its prior on columns of unit variance."""
    return len(term) == 1 and isinstance(term[0], _Columns) and term[0].standardize


def as_given(term: Factors) -> Factors:
    """Return the default term with the prior that it has, for good."""
    return (replace(cast(_Columns, term[0]), is_default=False),)


def with_prior(term: Factors, *, standardize: bool) -> Factors:
    """Return a linear term with the raw prior or the standardized one."""
    return (replace(cast(_Columns, term[0]), standardize=standardize),)


def differ_in_units(spread: Spread) -> bool:
    """Return whether the spreads of the columns that vary are far apart."""
    variances = spread.variances[_vary(spread)]
    return len(variances) > 1 and bool(variances.max() > _ALIKE**2 * variances.min())


def _vary(spread: Spread) -> Array:
    return spread.variances > _ROUNDING**2 * spread.mean_squares
