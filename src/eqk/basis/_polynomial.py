"""Powers of a column."""

from typing import Any

from eqk._block import Kind, Op
from eqk._data import Chunk
from eqk._errors import whole
from eqk.basis._arguments import as_column
from eqk.basis._term import Term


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
