"""The columns themselves."""

import math
from typing import Any

import numpy as np

from eqk._block import Kind, Op
from eqk._data import Chunk
from eqk._errors import EvidenceWarning, flag, warn
from eqk.basis._arguments import as_columns, column_name
from eqk.basis._prior import Context, Prior
from eqk.basis._term import Term

_WIDEST_UNITS = 1e6  # the ratio of variances beyond which one α cannot serve all columns
_CSR_ENTRIES = 32  # a guess at those in a row


class Linear(Term):
    """The columns themselves.

    Parameters
    ----------
    columns : column or list of columns, optional
        By default all, but for those that a `Categorical` term reads.
    standardize : bool
        Put the prior on columns scaled to unit variance. Coefficients keep their original units.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    _options = ("standardize",)
    _takes_many = True
    _only_copies = True

    def __init__(
        self, columns: Any = None, *, standardize: bool = False, alpha: float | None = None
    ) -> None:
        super().__init__(as_columns(columns), alpha)
        self._standardize = flag("standardize", standardize)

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

    @property
    def _is_ridge(self) -> bool:
        return not self._standardize

    def _prior(self, context: Context) -> Prior:
        if not self._standardize:
            return super()._prior(context)
        variances, squares = context.spread.variances, context.spread.mean_squares
        return Prior(np.where(variances > 0, variances, np.where(squares > 0, squares, 1))[None])

    def _doubt(self, context: Context) -> None:
        if context.alphas[0] is not None or self._standardize:
            return
        variances = context.spread.variances
        large, small = variances.argmax(), np.where(variances > 0, variances, np.inf).argmin()
        if variances[large] > _WIDEST_UNITS * variances[small] > 0:
            names, ratio = self._names(), math.sqrt(variances[large] / variances[small])
            warn(
                f"Column {names[large]!r} has {ratio:.3g} times the spread of {names[small]!r}. "
                "One α over columns in such different units shrinks the small ones away. Use "
                "Linear(standardize=True), or alpha=0.",
                EvidenceWarning,
            )
