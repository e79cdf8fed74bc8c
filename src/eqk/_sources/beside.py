"""What goes beside the rows: columns that are named and so are no features, or paired arrays."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from eqk._rows.chunk import Chunk, Named, Side, names_in
from eqk._rows.derived import hint, is_readable, pieces, underlying
from eqk._rows.frame import Column, Frame, Schema
from eqk._rows.targets import Targets
from eqk._sources.source import Source
from eqk._support.errors import listing
from eqk._support.printing import counted


def held_by_index(source: Source, name: Column) -> list[Column]:
    """Return what a name needs of a table's index, which is not read, if it lacks nothing else."""
    columns = source.schema.names
    if is_readable(name, columns):
        return []
    needed = underlying([name], columns | source.index_names)
    return [column for column in needed if column in source.index_names and column not in columns]


def index_hint(source: Source, name: Column) -> str:
    """Return what to add to the error that a column is absent, if it is in the index."""
    if not (held := held_by_index(source, name)):
        return ""
    return (
        f" {'It' if held[0] == name else repr(held[0])} is in the index: call reset_index() first."
    )


def named_by(source: Source, sides: Mapping[str, Any], name: str) -> Sequence[Column]:
    """Return the columns that a side names, if it is not an array."""
    side = sides.get(name)
    if not isinstance(side, Named):
        return ()
    return source.schema.expanded(names_in(side)) if name == "y" else names_in(side)


def read_by(source: Source, sides: Mapping[str, Any]) -> Sequence[Column]:
    """Return the source's columns that sides name, or are derived from."""
    named = [column for name in sides for column in named_by(source, sides, name)]
    return underlying(named, source.schema.names) if named else ()


def require_column(source: Source, argument: str, column: Column, instead: str = "") -> None:
    """Raise unless an argument names a column that can be read. `instead` is advice for arrays."""
    schema, X = source.schema, source.name
    if not schema.named:
        raise ValueError(
            f"{argument} is the column name {column!r}, but {X} is not a table.{instead}"
        )
    if not is_readable(column, schema.names):
        advice = index_hint(source, column) or hint(column, schema.columns)
        raise ValueError(f"{argument} is {column!r}, but {X} has no such column.{advice}")


def feature_schema(source: Source, sides: Mapping[str, Any]) -> Schema:
    """Check the names that sides give, and return the columns that are left."""
    schema = source.schema
    named = [(name, column) for name in sides for column in named_by(source, sides, name)]
    for name, column in named:
        require_column(source, name, column)
    if not (named or source.only_by_name):
        return schema
    aside = source.only_by_name.union(map(str, read_by(source, sides)))
    columns = tuple(column for column in schema.columns if column not in aside)
    return dataclasses.replace(schema, columns=columns)


def named_targets(source: Source, y: str | tuple[str, ...]) -> Targets:
    """Describe targets that are given by name."""
    names = tuple(map(str, source.schema.expanded(names_in(y))))
    if len(set(names)) < len(names):
        raise ValueError(f"y names a column twice: {listing(names)}.")
    absent = [name for name in names if name not in source.schema.names]
    derived = frozenset(str(piece) for name in absent for piece in pieces(name))
    derived -= source.schema.names
    has_axis = len(names) > 1 or isinstance(y, tuple)
    return Targets(len(names), has_axis, names, by_name=True, derived=derived)


def require_features(source: Source, sides: Mapping[str, Any], columns: Sequence[Column]) -> None:
    """Raise unless a table has a model's columns, and no target is made of them."""
    schema = source.schema
    if absent := [column for column in columns if column not in schema.names]:
        advice = index_hint(source, absent[0]) or hint(absent[0], schema.columns)
        raise ValueError(f"{source.name} has no column {listing(absent)}.{advice}")
    for target in named_by(source, sides, "y"):
        read = underlying([target], schema.names)
        if all(column in columns for column in read):
            role = "is y" if read[0] == target else "gives y"
            beside = f" with {listing(read[1:])}" if len(read) > 1 else ""
            raise ValueError(
                f"Column {read[0]!r} {role}{beside}, so it cannot be a feature too, in any form. "
                "Name the terms' columns without it, or settle the basis on a table without it."
            )


def length_error(argument: str, side: str, length: int, rows: int | str) -> ValueError:
    """Return the error for a side of the wrong length."""
    count = rows if isinstance(rows, str) else f"{rows:,}"
    message = f"{side} has {counted(length, 'row')}, but {argument} has {count}."
    if length == 1:
        message += " Give a value for each row, or a column's name as a string."
    return ValueError(message)


def aligned(
    argument: str, chunks: Iterator[Chunk], sides: Mapping[str, Side], total: int | None
) -> Iterator[Chunk]:
    """Give each chunk its rows of the sides."""
    frames = {name: side for name, side in sides.items() if isinstance(side, Frame)}

    def check(count: int) -> None:
        for name, side in frames.items():
            if side.n != count:
                raise length_error(argument, name, side.n, count)

    if total is not None:
        check(total)
    end = 0
    for chunk in chunks:
        end = chunk.start + chunk.n
        for name, side in frames.items():
            if end > side.n:
                raise length_error(argument, name, side.n, "more")
        parts = {k: side if side.n == chunk.n else side[chunk.span] for k, side in frames.items()}
        chunk.sides = {**chunk.sides, **sides, **parts}
        yield chunk
    check(end)
