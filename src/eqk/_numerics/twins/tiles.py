"""Kernels that form a matrix's entries: to write them, or to keep the best."""

import numpy as np

from eqk._numerics.block import Array, Block, Outcome, Status
from eqk._numerics.twins.reader import Reader
from eqk._numerics.twins.shapes import check_shape, count_columns, require

_CANCELLED = 1e-3
_TILE = 512
_SCREENED = 1 << 17  # products at a time


def _to_distances(tile: Array, a: Array, b: Array, a_points: Array, b_points: Array) -> None:
    terms = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    tile += terms
    cancelled = ~(tile > _CANCELLED * terms)
    for i in np.flatnonzero(cancelled.any(axis=1)):
        tile[i, cancelled[i]] = np.square(a_points[i] - b_points[cancelled[i]]).sum(axis=1)


@np.errstate(all="ignore")
def gram_tiles(
    a: Array,
    b: Array,
    scale: float,
    out: Array,
    mirror: Array | None,
    diagonal: bool,
    a_points: Array | None,
    b_points: Array | None,
) -> int:
    """Write scale·a·bᵀ to `out`, and its transpose to `mirror`.

    With `diagonal`, b is a and `mirror` is `out`, which comes out exactly symmetric. Given the
    points of which a and b are centred copies, and a scale of −2, it writes squared distances.
    """
    depth = count_columns(a)
    check_shape(a.shape, a_points=a_points)
    check_shape((len(a) if diagonal else len(b), depth), b=b, b_points=b_points)
    check_shape((len(a), len(b)), out=out)
    check_shape((len(b), len(a)), mirror=mirror)
    require((a_points is None) == (b_points is None), "distances need the points of both sides")
    for left in range(0, len(b), _TILE):
        rows, columns = slice(left if diagonal else 0, None), slice(left, left + _TILE)
        tile = scale * (a[rows] @ b[columns].T)
        if a_points is not None and b_points is not None:
            _to_distances(tile, a[rows], b[columns], a_points[rows], b_points[columns])
        if diagonal:
            square = tile[: tile.shape[1]]
            square[:] = np.tril(square) + np.tril(square, -1).T
        if not np.isfinite(tile).all():
            return Status.NOT_FINITE
        out[rows, columns] = tile
        if mirror is not None:
            mirror[columns, rows] = tile.T
    return Status.OK


@np.errstate(all="ignore")
def select(
    block: Block,
    queries: Array,
    magnitude: bool,
    floor: Array,
    value: Array,
    index: Array,
    squares: Array | None,
) -> Outcome:
    """Keep each query's k largest products with z, or largest in `magnitude`, in any order.

    Ties go to the earlier row. Products under the query's `floor`, and missing rows, are passed
    over. `index` comes filled with −1, which stays in the places that are not taken. Each
    query's sum of squared products is added to `squares`; without that, far less is computed.
    """
    reader, k = Reader(block), count_columns(value)
    check_shape((len(queries), reader.width - 1), queries=queries)
    check_shape((len(queries),), floor=floor, squares=squares)
    check_shape((len(queries), k), value=value, index=index)
    require(len(queries) > 0 and k > 0, "there must be a query, and it must keep a product")
    rank = np.abs if magnitude else np.positive
    for run in reader:
        rows = np.flatnonzero(~run.missing)
        z = run.z[rows, :-1]
        largest = np.abs(z).max(axis=0, initial=0)
        step = max(1, _SCREENED // max(len(z), k))
        for first in range(0, len(queries), step):
            own = slice(first, first + step)
            screened = rank(queries[own] @ z.T)
            reader.require_finite(screened)
            if squares is not None:
                squares[own] += np.square(screened).sum(axis=1)
            margin = 2 * z.shape[1] * np.finfo(float).eps * (np.abs(queries[own]) @ largest)
            least = np.partition(screened, -k)[:, -k] - margin if len(z) > k else -np.inf
            q, near = np.nonzero(screened >= (np.maximum(least, floor[own]) - margin)[:, None])
            exact = np.zeros(len(q))
            for a, b in zip(queries[own].T, z.T, strict=True):  # in one fixed order
                exact += a[q] * b[near]
            kept = rank(exact) >= floor[own][q]
            found = q[kept], exact[kept], run.rows.start + rows[near[kept]]
            _keep_best(value[own], index[own], rank, *found)
    return reader.outcome


def _keep_best(
    value: Array, index: Array, rank: np.ufunc, query: Array, values: Array, indices: Array
) -> None:
    """Merge candidates, each for the `query` of its place, into the rows of `value` and `index`."""
    taken = index >= 0
    query = np.concatenate([np.nonzero(taken)[0], query])
    values, indices = np.append(value[taken], values), np.append(index[taken], indices)
    order = np.lexsort((indices, -rank(values), query))
    query = query[order]
    place = np.arange(len(query)) - np.searchsorted(query, query)
    best = place < value.shape[1]
    value[query[best], place[best]] = values[order[best]]
    index[query[best], place[best]] = indices[order[best]]
