"""Refusing the levels of a fit that are likely mistakes."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from eqk._design.design import Design
from eqk._design.label_checks import refuse_lookalikes
from eqk._design.levels import Levels
from eqk._design.misreading import (
    MisreadError,
    misread_error,
    refuse_misread,
    refuse_misread_chunk,
    stray_cell,
)
from eqk._design.spellings import Spellings
from eqk._labels import Codebook
from eqk._rows import Chunk, Column
from eqk._rows.level_types import is_declared
from eqk._sources import Rows

Pass = TypeVar("Pass", bound=Callable[..., Any])


def _guessed(design: Design, before: Design) -> dict[Column, Levels]:
    """Return the levels of the columns that a first fit takes for categories, being text."""
    pairs = zip(design.categories, before.categories, strict=True)
    return {
        levels.column: levels
        for levels, earlier in pairs
        if earlier.is_guessed and not len(earlier.book)
        if levels.column not in before.kinds.declared
    }


def check_chunk_levels(chunk: Chunk, design: Design, before: Design) -> None:
    """Raise for a column that is no category, before its levels take any memory."""
    for column, levels in _guessed(design, before).items():
        refuse_misread_chunk(chunk, column, levels.book.keys())


def _check_levels(rows: Rows, design: Design, before: Design) -> None:
    """Raise for the levels that a pass has added, if they are likely mistakes."""
    for levels, earlier in zip(design.categories, before.categories, strict=True):
        own = (rows.aliases or {}).get(levels.column, levels.column)
        if len(levels.book) > len(earlier.book) and not is_declared(own, rows.schema.kinds):
            if earlier.is_guessed and levels.column not in before.kinds.declared:
                refuse_misread(rows.name, levels.column, levels.book.keys())
            new = earlier.unknown(levels.book.keys()) if len(earlier.book) else levels.book
            earlier.check(new.keys())


def checking_levels(make_pass: Pass) -> Pass:
    """Have a pass, from a `Training` to its sums or None, check the levels that it finds.

    If it fails, all the rows are searched for the cell to blame, which one task may not have seen.
    """

    @functools.wraps(make_pass)
    def checked(training: Any, *arguments: Any) -> Any:
        rows, design = training.rows, training.design
        try:
            sums = make_pass(training, *arguments)
            if sums is not None and design.categories:
                _check_levels(rows, sums.design, design)
        except MisreadError as error:
            column = error.unexplained
            if column is not None and rows.source.replayable and (cell := stray_cell(rows, column)):
                raise misread_error(column, cell, "numbers", is_stray=True) from None
            raise
        except MemoryError:
            if rows.source.replayable and (columns := list(_guessed(design, design))):
                for chunk in rows.without_sides().matched(columns).chunks(numbered=False):
                    for column in columns:
                        refuse_misread_chunk(chunk, column, Codebook.of(chunk.keys(column)).keys())
            raise
        return sums

    return cast(Pass, checked)


def check_joined_levels(total: Design, first: Design, second: Design) -> None:
    """Raise if a level that only one part has looks like one that only the other has."""
    triples = zip(total.categories, first.categories, second.categories, strict=True)
    for levels, one, other in triples:
        is_meant = one.is_listed or other.is_listed or is_declared(levels.column, total.kinds)
        if not is_meant and len(levels.book) > max(len(one.book), len(other.book)):
            known, new = other.unknown(one.book.keys()), one.unknown(levels.book.keys())
            refuse_lookalikes(f"Column {levels.column!r}", Spellings(known), new.keys())
