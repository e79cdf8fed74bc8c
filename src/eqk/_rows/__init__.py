"""Rows in memory: a table as a `Frame`, its columns by name or `Expr`, and a task's `Chunk`."""

from eqk._rows.chunk import Chunk
from eqk._rows.frame import Column, Schema

__all__ = ["Chunk", "Column", "Schema"]
