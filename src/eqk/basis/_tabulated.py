"""Dense terms made of exponentials or waves, which the kernels evaluate from a table."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from eqk._design.features import Features
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk
from eqk._support.cached import cached_property

_PADDING = 8  # the kernels read a table's columns so many at a time; see `Kind`


class Tabulated(Features):
    """Features that the kernels evaluate from one number and a table with a column a feature."""

    _kind: ClassVar[Kind]

    @abstractmethod
    def _table(self) -> tuple[float, Array]:
        """Return the number and the table, as `Kind` describes them but without the padding."""

    @cached_property
    def _params(self) -> Array:
        scalar, table = self._table()
        padded = np.pad(table, ((0, 0), (0, -self.size % _PADDING)))
        return np.concatenate([[scalar], padded.ravel()])

    def op(self, chunk: Chunk, offset: int) -> Op:
        return Op(self._kind, offset, self.size, chunk.strips(self.columns), self._params)
