"""How terms are tied to the columns of some rows, and learn from those rows."""

from collections.abc import Sequence

from eqk._design.design import Design
from eqk._design.features import Category, Features
from eqk._design.products import Factors
from eqk._design.survey import survey
from eqk._rows import Column
from eqk._rows.derived import hint, is_readable, underlying
from eqk._sources import Rows
from eqk._sources.beside import index_hint
from eqk._support.errors import listing


def _is_open(factor: Features) -> bool:
    """Return whether its columns are yet to be chosen."""
    return not factor.columns and factor.traits.takes_many


def is_settled(term: Factors) -> bool:
    """Return whether a term has its columns, and nothing more to learn."""
    return not any(_is_open(factor) or factor.request() for factor in term)


def bound(terms: Sequence[Factors], rows: Rows) -> tuple[Design, Rows]:
    """Tie each term to columns of these rows."""
    schema, names = rows.schema, rows.source.schema.names
    labels = {c for term in terms for f in term if isinstance(f, Category) for c in _found(f, rows)}
    claimed = set(underlying(labels, names))
    free = tuple(c for c in schema.columns if c not in claimed) if claimed else schema.columns
    terms = tuple(
        tuple(f.on(_chosen(f, free, rows) if _is_open(f) else _found(f, rows)) for f in term)
        for term in terms
    )
    columns = schema.columns
    if schema.named:
        used = set(underlying({c for term in terms for f in term for c in f.columns}, names))
        columns = tuple(column for column in rows.source.schema.columns if column in used)
    design = Design(terms, columns, schema.sparse, schema.kinds.of(columns))
    return design, rows.matched(columns)


def _chosen(factor: Features, free: Sequence[Column], rows: Rows) -> Sequence[Column]:
    """Return its columns when none were given, from those that no term reads as labels."""
    if factor.traits.skips_text and (text := rows.schema.text):
        free = tuple(column for column in free if column not in text)
    if not free:
        raise ValueError(
            f"{rows.name} has no columns to use as features. Add some, or fit a mean alone "
            'with a formula such as "y ~ 1".'
        )
    return free


def _found(factor: Features, rows: Rows) -> Sequence[Column]:
    """Return its columns as these rows know them."""
    inputs = rows.schema.expanded(factor.columns)
    if len(inputs) > len(factor.columns) and not factor.traits.takes_many:
        raise ValueError(
            f"{factor.kind.__name__} reads one column, but {factor.columns[0]!r} is a list of "
            f"{len(inputs):,}. Name one of its items, such as {inputs[0]!r}."
        )
    return tuple([_column(column, rows) for column in inputs])


def _column(column: Column, rows: Rows) -> Column:
    columns = rows.schema.columns
    if not isinstance(column, str):
        if not -len(columns) <= column < len(columns):
            raise ValueError(f"{rows.name} has no column {column}: it has {len(columns):,}.")
        return columns[column]
    if not is_readable(column, rows.source.schema.names):
        advice = index_hint(rows.source, column) or hint(column, rows.source.schema.columns)
        if rows.schema.named:
            advice += f" Its columns are {listing(columns)}."
        else:
            advice += " It is not a table; use positions."
        raise ValueError(f"{rows.name} has no column {column!r}.{advice}")
    return column


def settled(design: Design, rows: Rows, *, drop: bool, levels: bool) -> tuple[Design, Rows]:
    """Let a design learn from its rows. A fit finds the `levels` in its own pass."""
    requests = [factor.request() for factor in design.factors]
    requests = [r if r and (levels or not r.levels) else None for r in requests]
    if not any(requests):
        return design, rows
    if not levels and not rows.source.replayable:
        raise ValueError(
            f"{rows.name} is an iterator, which gives one pass, but the basis needs one of its "
            "own to find its range. Pass a function that returns a fresh iterator, or a basis "
            "from basis.settle(sample)."
        )
    rows = rows if levels else rows.watched()
    pairs = zip(design.factors, survey(rows, design, requests, drop), strict=True)
    factors = (own if found is None else own.settle(found) for own, found in pairs)
    return design.with_factors(factors), rows
