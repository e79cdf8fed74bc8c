"""Squared Euclidean distances, on the Gram engine."""

from functools import partial
from typing import Any

import numpy as np

from eqk._engine import check_out, refuse_overlap, write_rounded
from eqk._linear.points import open_pair, plain_factors
from eqk._matrix.product import PANEL_ENTRIES, Product, is_plain, mirror
from eqk._matrix.split_rows import SplitRows
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.linalg import gram_into
from eqk._numerics.threads import one_blas_thread, run_all
from eqk._support.errors import overflow
from eqk._support.machine import require_memory

_STRIPE, _SPAN = 384, 6144  # the rows and the columns of the result that one task fills
_WORTH_THREADS = 1 << 16  # entries of the result
_CENTRE_SAMPLE = 256  # about so many points give the centre
_CANCELLED = 2.0**-7  # a distance below this part of ‖x‖² + ‖y‖² has lost two digits
_PAIR_ENTRIES = 1 << 20  # of the differences that are held at a time
_TASK_ENTRIES = 1 << 21  # of the result


def squared_distances(X: Any, Y: Any = None, *, out: Array | None = None) -> Any:
    """Return ‖xᵢ − yⱼ‖² for every pair of rows, at the speed of a matrix product.

    Pairs for which ‖x‖² + ‖y‖² − 2·xᵀy cancels are recomputed from their differences, so that no
    distance is negative, equal rows give exactly 0, and about 12 digits are always right.

    Parameters
    ----------
    X, Y : rows
        By default Y is X, and the result is exactly symmetric. A 1-D array is one point.
    out : ndarray or memmap, optional
        A float array of shape (rows of X, rows of Y), to fill and return.

    Returns
    -------
    ndarray of shape (rows of X, rows of Y), or a float for two points
    """
    left, right, are_points = open_pair(X, Y)
    first, second = plain_factors(left, right)
    # The side with fewer rows is held, and the other is streamed past it in panels.
    flip = left.known_count is not None and left.known_count < (right.known_count or np.inf)
    held, streamed = (first, second) if flip else (second, first)
    product = Product(first, second)
    points = product.side(held).held()
    panels: Any  # (span, rows), where the rows are dense or split as the points are
    if left is right:
        count, panels = len(points), [(slice(None), points)]
    elif streamed.rows.source.replayable:
        count, size = streamed.rows.count(), max(_STRIPE, PANEL_ENTRIES // streamed.rank)
        panels = product.side(streamed).panels(product.panel_rows if product.is_split else size)
    else:
        rows = product.side(streamed).held()
        count, panels = len(rows), [(slice(None), rows)]
    n, m = (len(points), count) if flip else (count, len(points))
    if out is None:
        require_memory(8 * n * m, f"This {n:,} × {m:,} matrix", "Pass a memmap as out=.")
        out = np.empty((n, m))
    refuse_overlap(check_out(out, (n, m)), left, right)
    if not out.size:
        return out

    if isinstance(points, SplitRows):
        for span, panel in panels:
            _fill_sparse(out[:, span] if flip else out[span].T, points, panel)
        if left is right:
            mirror(out)
    else:
        with one_blas_thread, np.errstate(all="ignore"):
            # Cancellation is rare near the centre, and a median is not dragged away by outliers.
            centre = np.median(points[:: max(1, len(points) // _CENTRE_SAMPLE)], axis=0)
            centred, failed = points - centre, 0
            if left is right and is_plain(out):
                failed = gram_into(np.asarray(out), centred, -2.0, points)
            else:
                for span, panel in panels:
                    pair = [(panel - centre, panel), (centred, points)]
                    a, b = pair[::-1] if flip else pair
                    failed |= _fill(out[:, span] if flip else out[span], a, b)
        if failed:
            raise overflow()
    return float(out[0, 0]) if all(are_points) else out


def _fill(out: Array, a: tuple[Array, Array], b: tuple[Array, Array]) -> int:
    """Write the distances between two sets of (centred, original) points."""

    def part(rows: slice, columns: slice) -> int:
        target = np.asarray(out[rows, columns])
        tile = target if is_plain(target) else np.empty(target.shape)
        status = kernels().gram_tiles(
            a[0][rows], b[0][columns], -2.0, tile, None, False, a[1][rows], b[1][columns]
        )
        if tile is not target:
            write_rounded(target, tile)
        return status

    calls = (
        partial(part, slice(top, top + _STRIPE), slice(first, first + _SPAN))
        for top in range(0, out.shape[0], _STRIPE)
        for first in range(0, out.shape[1], _SPAN)
    )
    return max(run_all(calls, light=out.size < _WORTH_THREADS), default=0)


def _from_differences(a: SplitRows, b: SplitRows, i: Array, j: Array) -> Array:
    """Return the distances between rows i of a and rows j of b."""
    longest = np.diff(a.tail.indptr)[i].max(initial=1) + np.diff(b.tail.indptr)[j].max(initial=1)
    found, step = np.empty(len(i)), max(1, _PAIR_ENTRIES // int(longest))
    for start in range(0, len(i), step):
        pairs = slice(start, start + step)
        found[pairs] = (a.tail[i[pairs]] - b.tail[j[pairs]]).power(2).sum(axis=1)
    return found


def _fill_sparse(out: Array, a: SplitRows, b: SplitRows) -> None:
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
