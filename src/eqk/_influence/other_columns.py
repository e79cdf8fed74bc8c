"""Columns that a call reads beside the model's own."""

import dataclasses
import numbers
from typing import Any

from eqk._rows import Chunk, Column
from eqk._rows.derived import underlying
from eqk._rows.kinds import Holds
from eqk._sources import Rows
from eqk._sources.beside import require_column


def find_column(rows: Rows, argument: str, given: Any) -> Column:
    """Return a column, given by name or by position, as the source knows it."""
    schema, X = rows.source.schema, rows.name
    if isinstance(given, str):
        require_column(rows.source, argument, given, " Give a position.")
        return given
    if isinstance(given, bool) or not isinstance(given, numbers.Integral):
        raise TypeError(f"{argument} takes names or positions, not {type(given).__name__}.")
    if str(given) in schema.names:  # a label, as in pandas
        return str(given)
    if not -len(schema.columns) <= int(given) < len(schema.columns):
        raise ValueError(f"{argument} has {given}, but {X} has {len(schema.columns):,} columns.")
    return schema.columns[int(given)]


def also_reading(rows: Rows, columns: list[Column]) -> Rows:
    """Have a table's passes read these columns beside the model's."""
    if rows.needed is None or not rows.schema.named:
        return rows
    stored = underlying(columns, rows.source.schema.names)
    return dataclasses.replace(rows, needed=list(dict.fromkeys([*rows.needed, *stored])))


def has_levels(rows: Rows, column: Column) -> bool:
    """Return whether a column is text, or has a type that declares categories."""
    schema = rows.source.schema
    kinds = schema.kinds
    return column in schema.text or column in kinds.declared or kinds[column] is Holds.LABELS


def as_stored(chunk: Chunk) -> Chunk:
    """Return a chunk whose columns are the source's own, whatever names the model has for them."""
    return Chunk(chunk.frame, {}, chunk.start, chunk.numbers, chunk.name, None, chunk.origin)
