"""Squared distances between rows that are kept sparse."""

from functools import partial

import numpy as np

from eqk._engine import write_rounded
from eqk._matrix.split_rows import SplitRows
from eqk._numerics.block import Array
from eqk._numerics.threads import run_all
from eqk._support.errors import overflow

_CANCELLED = 2.0**-7  # a distance below this part of ‖x‖² + ‖y‖² has lost two digits
_PAIR_ENTRIES = 1 << 20  # of the differences that are held at a time
_TASK_ENTRIES = 1 << 21  # of the result


def _from_differences(a: SplitRows, b: SplitRows, i: Array, j: Array) -> Array:
    """Return the distances between rows i of a and rows j of b."""
    longest = np.diff(a.tail.indptr)[i].max(initial=1) + np.diff(b.tail.indptr)[j].max(initial=1)
    found, step = np.empty(len(i)), max(1, _PAIR_ENTRIES // int(longest))
    for start in range(0, len(i), step):
        pairs = slice(start, start + step)
        found[pairs] = (a.tail[i[pairs]] - b.tail[j[pairs]]).power(2).sum(axis=1)
    return found


def fill_distances(out: Array, a: SplitRows, b: SplitRows) -> None:
    """Write the squared distances between two sets of rows that have no head."""
    a_squares, b_squares = a.paired(a), b.paired(b)

    @np.errstate(all="ignore")
    def fill(columns: slice) -> None:
        others, target = b[columns], out[:, columns]
        for span, tile in a.tiles(others):
            squares = a_squares[:, None] + b_squares[columns][span]
            tile *= -2
            tile += squares
            if not np.isfinite(tile).all():
                raise overflow()
            i, j = np.divmod(np.flatnonzero(tile < _CANCELLED * squares), tile.shape[1])
            if len(i):
                tile[i, j] = _from_differences(a, others, i, j + span.start)
            write_rounded(target[:, span], tile)

    step = max(1, _TASK_ENTRIES // len(a))
    calls = (partial(fill, slice(first, first + step)) for first in range(0, len(b), step))
    run_all(calls, light=len(b) <= step)
