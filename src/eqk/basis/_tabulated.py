"""Dense terms made of exponentials or waves, which the kernels evaluate from a table."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk
from eqk._support.cached import cached_property
from eqk.basis._term import Term

_PADDING = 8  # the kernels read a table's columns so many at a time; see `Kind`


class Tabulated(Term):
    """A term that the kernels evaluate from one number and a table with a column a feature."""

    _kind: ClassVar[Kind]
    _is_smooth = True

    @abstractmethod
    def _table(self) -> tuple[float, Array]:
        """Return the number and the table, as `Kind` describes them but without the padding."""

    @cached_property
    def _params(self) -> Array:
        scalar, table = self._table()
        padded = np.pad(table, ((0, 0), (0, -self._size % _PADDING)))
        return np.concatenate([[scalar], padded.ravel()])

    def _op(self, chunk: Chunk, offset: int) -> Op:
        return Op(self._kind, offset, self._size, chunk.strips(self._inputs), self._params)
