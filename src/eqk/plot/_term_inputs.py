"""A term's inputs: where along each one to draw."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eqk._design.design import Design
from eqk._design.features import Features, column_name
from eqk._design.part import Part
from eqk._labels import Codebook, keys_of
from eqk._labels.values import level_array, sort_levels
from eqk._numerics.block import Array
from eqk._rows import Column
from eqk._rows.convert import is_records
from eqk._rows.derived import recipe
from eqk._rows.expression import COLUMN, CROSS, Expr
from eqk._rows.kinds import Holds
from eqk._rows.zones import clock_offsets
from eqk.plot._columns import BINS, column_of, extent, holds_dates, positions

_MOST_LINEAR = 100  # the greatest value over the least, on a linear axis for a logarithm
_NEAREST = 1e-6  # the first step of a fine grid, as a share of the range

# A power has none: x**2 does not tell the sign of x.
_INVERSES: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log1p": np.expm1,
    "exp": np.log,
    "sqrt": lambda root: np.maximum(root, 0) ** 2,
}


class Numbers(NamedTuple):
    """A column of numbers or dates."""

    column: Column
    name: str
    low: float
    high: float
    rows: Array | None  # each row's position on the axis, if rows were given
    dates: bool = False
    functions: frozenset[str] = frozenset()  # of it, such as "log", that the term reads

    @property
    def suits_log_axis(self) -> bool:
        return "log" in self.functions and self.high > _MOST_LINEAR * self.low > 0

    def grid(self, count: int) -> Array:
        """Return even steps over the range."""
        return np.linspace(self.low, self.high, count)

    def fine_grid(self) -> Array:
        """Return enough points for a smooth curve."""
        if self.suits_log_axis:
            return np.geomspace(self.low, self.high, BINS)
        if not self.functions:
            return self.grid(BINS)
        # A logarithm or a root changes fastest at the low end.
        shares = np.geomspace(_NEAREST, 1, BINS, endpoint=False)
        return np.union1d(self.grid(BINS), self.low + shares * (self.high - self.low))


class Labels(NamedTuple):
    """A column of levels."""

    column: Column
    name: str
    levels: Array
    rows: Array | None  # each row's place among the levels, or −1, if rows were given

    def names(self) -> list[str]:
        return [str(level) for level in level_array(list(self.levels))]


def inputs_of(design: Design, part: Part, Xq: Any) -> tuple[list[Numbers], list[Labels]]:
    """Return what a term reads, if that is few enough columns to draw."""
    columns = list(dict.fromkeys(design.columns_for(part)))
    if not 1 <= len(columns) <= 2:
        raise ValueError(
            f"{part.title} reads {len(columns):,} columns, and a picture shows one or two. For "
            f"its values at rows of your choice, use post.predictive(post.term({part.place}, Xq))."
        )
    categories = _categories(design, part)
    given = {} if Xq is None else {c: _values(design, columns, c, Xq) for c in columns}
    if Xq is None and len(part.columns) == 1 and len(categories) == 2:
        # Crossed labels, such as "firm:year", know which pairs occur.
        pairs = np.array(part.categories[0].values, dtype=object)
        given = dict(zip(columns, pairs.T, strict=True))
    numbers, labels = [], []
    for column in columns:
        values = given.get(column)
        if column in categories:
            labels.append(_labels(column, categories[column], values))
        else:
            numbers.append(_numbers(design, part, column, values))
    return numbers, labels


def _values(design: Design, columns: list[Column], column: Column, Xq: Any) -> Array:
    """Return a column of a table, or of an array of the model's columns or of just the term's."""
    if hasattr(Xq, "columns") or is_records(Xq) or np.ndim(Xq) == 0:
        return column_of(Xq, column, "Xq")
    array = np.asarray(Xq)
    width = 1 if array.ndim == 1 else array.shape[1]
    for order in (design.columns, columns):
        if width == len(order):
            return column_of(array, order.index(column), "Xq")
    raise ValueError(
        f"Xq must have the model's {len(design.columns):,} columns or the term's "
        f"{len(columns)}, but its shape is {array.shape}."
    )


def _recipe(design: Design, column: Column) -> Expr | None:
    return recipe(column, design.columns) if column in design.derived else None


def _is_direct(found: Expr) -> bool:
    """Return whether its operands are the table's own columns."""
    return all(operand.function == COLUMN for operand in found.operands)


def _categories(design: Design, part: Part) -> dict[Column, list[Any]]:
    """Return the known levels of each column that the term reads as labels."""
    known = {}
    for levels in part.categories:
        found = _recipe(design, levels.column)
        if found is None:
            known[levels.column] = list(levels.values)
        elif found.function == CROSS and _is_direct(found):
            for j, column in enumerate(found.columns):
                known[column] = sort_levels({level[j] for level in levels.values})
        else:
            raise ValueError(
                f"The levels of {part.title} are derived, so they cannot be drawn. Fit the "
                f"category on {found.columns[0]!r} itself."
            )
    return known


def _factors_reading(design: Design, part: Part, column: Column) -> list[Features]:
    return [factor for factor in part.factors if column in design.columns_for(factor)]


def period_of(design: Design, part: Part, column: Column) -> float | None:
    """Return the period of a column that the term reads only through cyclic splines."""
    factors = _factors_reading(design, part, column)
    cycle = factors[0].traits.extent
    is_cycle = all(
        f.traits.is_cyclic and f.traits.extent == cycle and column in f.columns for f in factors
    )
    return cycle[1] if cycle and is_cycle else None


def _numbers(design: Design, part: Part, column: Column, values: Array | None) -> Numbers:
    factors = _factors_reading(design, part, column)
    recipes = [_recipe(design, read) for factor in factors for read in factor.columns]
    functions = frozenset(r.function for r in recipes if r and column in r.columns)
    name, kind = column_name(column), design.kinds[column]
    rows = None if values is None else positions(values)
    dates = kind == Holds.TIMES or (values is not None and holds_dates(values))
    span = _own_range(design, factors) if rows is None else extent(rows)

    if period := period_of(design, part, column):
        if dates or kind == Holds.DURATIONS:
            name = f"{name} (days into the period)"
        if rows is not None:
            rows = rows + clock_offsets(rows, design.kinds.clock(column))
            rows = np.where(np.isfinite(rows), rows, np.nan) % period
        return Numbers(column, name, 0, period, rows)

    if span is None:
        raise ValueError(
            f"{part.title} has no range of its own for {name!r}. Pass Xq, such as the training "
            "rows."
        )
    if span[0] == span[1]:
        raise ValueError(f"Xq has only one value of {name!r}, so there is no range to draw along.")
    if kind == Holds.DURATIONS:
        name = f"{name} (days)"
    return Numbers(column, name, *span, rows, dates, functions)


def _own_range(design: Design, factors: list[Features]) -> tuple[float, float] | None:
    """Return the range of their column that one of these factors covers, if any has one."""
    for factor in factors:
        if factor.traits.extent is None:
            continue
        found = _recipe(design, factor.columns[0])
        if found is None:
            return factor.traits.extent
        if found.function in _INVERSES and _is_direct(found):
            low, high = _INVERSES[found.function](np.array(factor.traits.extent))
            return low, high
    return None


def _labels(column: Column, known: list[Any], values: Array | None) -> Labels:
    """Take the levels among some values: the term's own in its order, and then any others."""
    levels, rows = known, None
    if values is not None:
        book = Codebook()
        codes, found = book.add(keys_of(values)), book.levels()
        present = set(found)
        levels = [one for one in levels if one in present] + sort_levels(present - set(levels))
        places = {level: place for place, level in enumerate(levels)}
        rows = np.full(len(codes), -1)
        rows[codes >= 0] = np.array([places[level] for level in found])[codes[codes >= 0]]
    if not levels:
        raise ValueError("The column to draw along has no values.")
    array = np.fromiter(levels, dtype=object, count=len(levels))
    return Labels(column, column_name(column), array, rows)
