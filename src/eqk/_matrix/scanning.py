"""The best entries among some columns, and how sparse rows are scanned for them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from eqk._engine import Work
from eqk._matrix.norms import lengths
from eqk._matrix.product import Product
from eqk._matrix.split_rows import SplitRows
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._rows import Chunk

_FIRST_TILE = 25  # its columns, for each entry that is wanted


class Best(NamedTuple):
    """Candidates from some columns."""

    column: Array  # −1 in a free place
    value: Array  # negated, if the smallest are wanted
    norm: Array  # of each query's entries in those columns


class Scanner(NamedTuple):
    """How a panel of queries finds its candidates in a chunk, given a floor for their keys."""

    scan: Callable[[Chunk, Block, Array], tuple[Best, Tally | None]]
    work: Work
    missing: Array  # a mask of the queries
    norm: Array | None = None  # of each query's entries in all the columns, if that is known


def sign_of(by: str) -> int:
    """Return what multiplies the queries, so that the best entries have the largest keys."""
    return -1 if by == "min" else 1


def key_of(values: Array, by: str) -> Array:
    """Return what candidates are ranked by."""
    return np.abs(values) if by == "abs" else values


def best_of(index: Array, value: Array, k: int, by: str) -> tuple[Array, Array]:
    """Return the k best of each row's candidates, in order."""
    order = np.lexsort((index, np.where(index < 0, np.inf, -key_of(value, by))))[:, :k]
    return np.take_along_axis(index, order, 1), np.take_along_axis(value, order, 1)


def _largest(keys: Array, k: int) -> Array:
    """Return the places of each row's k largest keys; of equal ones, the first."""
    least = np.partition(keys, -k, axis=1)[:, -k, None]
    chosen, tied = keys > least, keys == least
    chosen |= tied & (tied.cumsum(axis=1) <= k - chosen.sum(axis=1, keepdims=True))
    return np.nonzero(chosen)[1].reshape(-1, k)


def _best_above(keys: Array, bar: Array, k: int) -> tuple[Array, Array]:
    """Return the rows with a key above their bar, and the places of up to k such keys, or −1."""
    passed = np.flatnonzero(keys > bar[:, None])
    bounds = np.searchsorted(passed, np.arange(len(keys) + 1) * keys.shape[1])
    open_ = np.flatnonzero(np.diff(bounds))
    counts = np.diff(bounds)[open_]
    if 2 * len(passed) > len(open_) * keys.shape[1]:  # too many to be worth gathering
        return open_, _largest(keys[open_], min(k, keys.shape[1]))
    is_taken = np.arange(counts.max(initial=0)) < counts[:, None]
    places, gathered = np.full(is_taken.shape, -1), np.full(is_taken.shape, -np.inf)
    places[is_taken], gathered[is_taken] = passed % keys.shape[1], keys.ravel()[passed]
    if places.shape[1] > k:
        places = np.take_along_axis(places, _largest(gathered, k), 1)
    return open_, places


def _best_of_tiles(
    tiles: Iterable[tuple[slice, Array]], columns: Array, floor: Array, k: int, by: str
) -> Best:
    """Rank the entries of tiles, whose spans are places among `columns`."""
    count = len(floor)
    index, value = np.full((count, k), -1, dtype=np.int64), np.zeros((count, k))
    norm = np.zeros(count)
    under_floor = np.nextafter(floor, -np.inf)  # a tie with another chunk may yet win
    for span, tile in tiles:
        norm, keys = np.hypot(norm, lengths(tile)), key_of(tile, by)
        bar = np.where(index[:, -1] < 0, -np.inf, key_of(value[:, -1], by))
        open_, places = _best_above(keys, np.maximum(bar, under_floor), k)
        index[open_], value[open_] = best_of(
            np.hstack([index[open_], np.where(places < 0, -1, columns[span][places])]),
            np.hstack([value[open_], tile[open_[:, None], places]]),
            k,
            by,
        )
    return Best(index, value, norm)


def projecting_scanner(product: Product, panel: Array, k: int, by: str) -> Scanner:
    """Return a scanner for dense queries and wide sparse rows, which costs by their non-zeros."""
    right, recipe, count = product.right, product.right.recipe, len(panel)
    matrix, missing = product.queries(panel)
    matrix *= sign_of(by)

    def scan(chunk: Chunk, block: Block, floor: Array) -> tuple[Best, Tally | None]:
        entries = np.empty((count, chunk.n))
        tally = recipe.check(kernels().project(block, matrix, entries.T, np.nan), chunk)
        present = np.flatnonzero(~np.isnan(entries[0]))
        tiles = [(slice(None), entries.take(present, axis=1))] if len(present) else []
        return _best_of_tiles(tiles, present, floor, k, by), tally

    per_task = count * (2000 * k + right.depth)
    work = right.work(count, temporaries=4 * count, per_task=per_task, memory=64 * count * k)
    return Scanner(scan, work, missing)


def split_scanner(product: Product, panel: SplitRows, k: int, by: str) -> Scanner:
    """Return a scanner that forms the entries a tile at a time."""
    right, count = product.split(product.right), len(panel)
    split, queries = right.split, panel.scaled(sign_of(by) * product.scale)

    def scan(chunk: Chunk, block: Block, floor: Array) -> tuple[Best, Tally | None]:
        rows, tally = split(chunk, block)
        present = np.flatnonzero(~rows.missing)
        rows = rows if len(present) == chunk.n else rows[present]
        # A small first tile sets a bar that few later entries pass.
        tiles = queries.tiles(rows, first=_FIRST_TILE * k)
        return _best_of_tiles(tiles, present, floor, k, by), tally

    memory = 64 * count * k + 8 * product.right.depth
    work = right.work(count, per_task=2000 * count * k, memory=memory)
    return Scanner(scan, work, panel.missing & np.isnan(panel.fill))
