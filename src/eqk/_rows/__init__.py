"""Rows in memory: a table as a `Frame`, its columns by name or `Expr`, and a task's `Chunk`.

`convert` wraps whatever is given, and a column is converted only where it is read. `kinds` and
`column_types` say what each column holds, and other files check later rows against that. `grammar`
reads the text of formulas and derived columns, which `deriving` computes.
"""

from eqk._rows.chunk import Chunk
from eqk._rows.frame import Column, Schema

__all__ = ["Chunk", "Column", "Schema"]
