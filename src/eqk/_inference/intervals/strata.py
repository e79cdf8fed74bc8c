"""The groups within which intervals are calibrated: a column's levels, or bins of its values."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from eqk._design.design import Design
from eqk._design.histogram import Histogram
from eqk._engine import Work, fold
from eqk._influence.other_columns import also_reading, as_stored, find_column, has_levels
from eqk._labels import Keys, keys_of
from eqk._numerics.block import Array
from eqk._rows import Chunk, Column
from eqk._sources import Rows
from eqk._support.errors import whole

_USUAL_BINS = 5


class Strata(NamedTuple):
    """How rows are put in groups."""

    column: Column
    edges: Array | None  # where each bin but the first begins; None for levels

    def found_in(self, rows: Rows) -> tuple["Strata", Rows]:
        """Return it for other rows, and those rows with its column among the ones read."""
        column = find_column(rows, "by", self.column)
        return self._replace(column=column), also_reading(rows, [column])

    def keys(self, chunk: Chunk, drop: bool) -> Keys:
        """Return each row's group. It may lack one only if missing values are dropped."""
        own = as_stored(chunk)
        if self.edges is None:
            keys = own.keys(self.column)
        else:
            x = own.matrix([self.column])[:, 0]
            keys = keys_of(np.where(np.isnan(x), np.nan, np.searchsorted(self.edges, x, "right")))
        if not drop and (is_missing := keys.missing()).any():
            place = own.place(int(is_missing.argmax()), self.column)
            raise ValueError(
                f'{chunk.name} has a missing value in {place}. Fill it, or fit with missing="drop".'
            )
        return keys


def _even_edges(rows: Rows, column: Column, count: int) -> Array:
    """Return the edges of bins of about as many rows each. Equal values stay together."""
    if not rows.source.replayable:
        raise ValueError(
            "Finding the bins takes a pass, and an iterator can be read only once. Give their "
            "edges as bins, or pass a function that returns a new iterator."
        )

    def task(chunk: Chunk) -> Histogram | None:
        x = as_stored(chunk).matrix([column])[:, 0]
        return Histogram.of(x) if len(x := x[np.isfinite(x)]) else None

    def merge(a: Histogram | None, b: Histogram | None) -> Histogram | None:
        return a.merged(b) if a and b else a or b

    if (found := fold(also_reading(rows, [column]), task, merge, Work(100, temporaries=4))) is None:
        return np.empty(0)
    if len(found.least) <= count:
        return found.least[1:]
    above = np.searchsorted(found.least, found.quantiles(np.arange(1, count) / count), "right")
    return found.least[np.unique(np.minimum(above, len(found.least) - 1))]


def strata_of(rows: Rows, design: Design, by: Any, bins: Any) -> Strata | None:
    """Resolve the arguments of those names."""
    if by is None:
        if bins is not None:
            raise ValueError("bins divides the column that by names, so by is required.")
        return None
    column = find_column(rows, "by", by)
    if len(rows.source.schema.expanded([column])) > 1:
        raise ValueError(f"by names {by!r}, which holds lists. Give a column of single values.")
    target = rows.sides.get("y")
    if isinstance(target, str | tuple) and column in np.atleast_1d(target):
        raise ValueError(f"by names the target, {by!r}, which a new row does not have.")
    is_text = has_levels(rows, column)
    if bins is None and (is_text or any(own.column == column for own in design.categories)):
        return Strata(column, None)
    if is_text:
        raise ValueError(f"by names {by!r}, which holds categories, so it takes no bins.")
    if bins is None or isinstance(bins, numbers.Real):
        count = _USUAL_BINS if bins is None else whole("bins", bins)
        return Strata(column, _even_edges(rows, column, count))
    edges = np.array(bins)
    is_numbers = edges.ndim == 1 and edges.dtype.kind in "iuf" and not np.isnan(edges).any()
    if not is_numbers or (edges[1:] <= edges[:-1]).any():
        raise ValueError(f"bins must be a count, or a list of increasing numbers, not {bins!r}.")
    return Strata(column, edges.astype(np.float64))
