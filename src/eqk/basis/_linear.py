"""The columns themselves."""

import sys
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from eqk._design.codec import Decoder, Json
from eqk._design.prior import Context, Prior, Spread
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk, Column
from eqk._support.errors import flag
from eqk.basis._arguments import as_columns, column_name
from eqk.basis._term import Term

_ALIKE = 10  # spreads within this ratio count as being in the same units
_ROUNDING = 16 * sys.float_info.epsilon  # of a column's size: with less spread it is constant
_CSR_ENTRIES = 32  # a guess at those in a row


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

    _options = ("standardize", "is_default")
    _takes_many = True
    _only_copies = True

    def __init__(
        self, columns: Any = None, *, standardize: bool = False, alpha: float | None = None
    ) -> None:
        super().__init__(as_columns(columns), alpha)
        self._standardize = flag("standardize", standardize)
        self._is_default = False  # whether each fit chooses `standardize` anew

    @property
    def _size(self) -> int:
        return len(self._inputs)

    def _names(self) -> list[str]:
        return [column_name(column) for column in self._inputs]

    def _name_of(self, feature: int) -> str:
        return column_name(self._inputs[feature])

    def _op(self, chunk: Chunk, offset: int) -> Op:
        return Op(Kind.COPY, offset, self._size, chunk.strips(self._inputs))

    def _csr_op(self, chunk: Chunk, offset: int) -> Op | None:
        csr = chunk.csr(self._inputs)
        return None if csr is None else Op(Kind.CSR, offset, self._size, csr)

    def _nonzeros(self, sparse_rows: bool) -> int | None:
        return min(self._size, _CSR_ENTRIES) if sparse_rows else None

    def _holds(self, other: Term) -> bool:
        return type(other) is type(self) and set(other._inputs) <= set(self._inputs)

    def _agrees(self, other: Term) -> bool:
        if isinstance(other, Linear) and (self._is_default or other._is_default):
            other = with_prior(other, standardize=self._standardize)
        return self._equals(other)

    @property
    def _is_ridge(self) -> bool:
        return not self._standardize

    def _prior(self, context: Context) -> Prior:
        if not self._standardize:
            return super()._prior(context)
        _, variances, squares = spread = context.spread
        return Prior(np.where(_vary(spread), variances, np.where(squares > 0, squares, 1))[None])

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        del arguments["is_default"]
        return arguments

    @classmethod
    def _from_json(
        cls, options: dict[str, Json], columns: Sequence[Column], codec: Decoder
    ) -> Self:
        is_default = flag("is_default", options.pop("is_default", False))
        return super()._from_json(options, columns, codec)._with(is_default=is_default)


def default_linear() -> Linear:
    """Return the term that a fit with no basis gives to the numeric columns."""
    return Linear()._with(is_default=True)


def is_default(term: Term) -> bool:
    """Return whether a term is that one."""
    return isinstance(term, Linear) and term._is_default


def as_given(term: Term) -> Term:
    """Return that term with the prior that it has, for good."""
    return term._with(is_default=False)


def is_standardized(term: Term) -> bool:
    """Return whether a term has its prior on columns of unit variance."""
    return isinstance(term, Linear) and term._standardize


def with_prior(term: Term, *, standardize: bool) -> Term:
    """Return a linear term with the raw prior or the standardized one."""
    return term._with(standardize=standardize)


def differ_in_units(spread: Spread) -> bool:
    """Return whether the spreads of the columns that vary are far apart."""
    variances = spread.variances[_vary(spread)]
    return len(variances) > 1 and bool(variances.max() > _ALIKE**2 * variances.min())


def _vary(spread: Spread) -> Array:
    return spread.variances > _ROUNDING**2 * spread.mean_squares
