"""Any source of rows, as chunks.

A `Source` yields in-memory `Frame`s. `Rows` joins it with the arrays that go beside it (targets,
weights, groups) and with a selection, and hands out `Chunk`s, which know their row numbers.
`opening` picks the source, each kind of which has a file. Nothing changes a source from outside:
what a call wants of it is a value in `Rows`, or a copy from `Source.expecting`.
"""

from eqk._sources.rows import Rows, open_rows, with_target

__all__ = ["Rows", "open_rows", "with_target"]
