"""Any source of rows, as chunks.

A `Source` yields in-memory `Frame`s. `Rows` joins it with the arrays that go beside it (targets,
weights, groups) and with a selection, and hands out `Chunk`s, which know their row numbers.
"""

from eqk._data.chunk import Chunk
from eqk._data.frame import Column, Schema
from eqk._data.rows import Rows, open_rows, with_target

__all__ = ["Chunk", "Column", "Rows", "Schema", "open_rows", "with_target"]
