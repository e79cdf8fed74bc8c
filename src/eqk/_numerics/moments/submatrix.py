"""Copy chosen rows and columns of one large matrix into another."""

import itertools

import numpy as np

from eqk._numerics.block import Array

_LEAST_RUN = 32  # indices in the mean run, from which slices are quicker than index arrays


def _runs(source: Array, places: Array) -> list[tuple[slice, slice]] | None:
    """Return the stretches in which both count upwards, or None if those are short."""
    if len(source) < _LEAST_RUN:
        return None
    breaks = 1 + np.flatnonzero((np.diff(source) != 1) | (np.diff(places) != 1))
    if _LEAST_RUN * (len(breaks) + 1) > len(source):
        return None
    return [
        (slice(source[a], source[a] + b - a), slice(places[a], places[a] + b - a))
        for a, b in itertools.pairwise([0, *breaks, len(source)])
    ]


def copy_entries(
    old: Array, new: Array, rows: tuple[Array, Array], columns: tuple[Array, Array]
) -> None:
    """Copy a submatrix. Each pair has the indices in `old`, and then their places in `new`."""
    row_runs, column_runs = _runs(*rows), _runs(*columns)
    if row_runs is None or column_runs is None:
        new[rows[1][:, None], columns[1]] = old[rows[0][:, None], columns[0]]
        return
    for (row, new_row), (column, new_column) in itertools.product(row_runs, column_runs):
        new[new_row, new_column] = old[row, column]
