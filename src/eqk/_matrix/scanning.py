"""The best entries among some columns, and how rows are scanned for them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from eqk._engine import Work
from eqk._matrix import norms
from eqk._matrix.factor import Factor, SplitFactor
from eqk._matrix.product import Product
from eqk._matrix.split_rows import SplitRows
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._rows import Chunk

_LEAST_SCREENED = 4  # queries; for fewer, rounding a row costs more than their products with it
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
    norm: Array | None = None  # of each query's entries in all the columns, if that is known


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
        norm, keys = np.hypot(norm, norms.lengths(tile)), key_of(tile, by)
        bar = np.where(index[:, -1] < 0, -np.inf, key_of(value[:, -1], by))
        open_, places = _best_above(keys, np.maximum(bar, under_floor), k)
        index[open_], value[open_] = best_of(
            np.hstack([index[open_], np.where(places < 0, -1, columns[span][places])]),
            np.hstack([value[open_], tile[open_[:, None], places]]),
            k,
            by,
        )
    return Best(index, value, norm)


def _dense_scanner(right: Factor, matrix: Array, k: int, by: str) -> Scanner:
    """Return a scanner that screens the entries, unless their norms need them all anyway."""
    recipe, depth = right.recipe, right.depth
    queries, count = np.ascontiguousarray(matrix.T), matrix.shape[1]
    known = norms.from_fit(right, queries) if count >= _LEAST_SCREENED else None
    is_sparse = 2 * recipe.design.nonzeros < recipe.design.width
    forms_all = known is None and count < (_LEAST_SCREENED if is_sparse else depth)

    def scan(chunk: Chunk, block: Block, floor: Array) -> tuple[Best, Tally | None]:
        index, value = np.full((count, k), -1, dtype=np.int64), np.zeros((count, k))
        squares = np.zeros(count) if forms_all else None
        outcome = kernels().select(block, queries, by == "abs", floor, value, index, squares)
        tally = recipe.check(outcome, chunk)
        if known is not None:
            return Best(index, value, np.zeros(count)), tally
        return Best(index, value, norms.of_chunk(recipe, chunk, block, queries, squares)), tally

    per_task = count * (2000 * k + 100 * depth)
    if known is None and not forms_all:
        per_task += 2 * count * depth**2
    work = right.work(1, dense_passes=1, per_task=per_task, memory=64 * count * k)
    return Scanner(scan, work._replace(per_row=work.per_row + count * depth), known)


def _projecting_scanner(right: Factor, matrix: Array, k: int, by: str) -> Scanner:
    """Return a scanner for dense queries and wide sparse rows, which costs by their non-zeros."""
    recipe, count = right.recipe, matrix.shape[1]

    def scan(chunk: Chunk, block: Block, floor: Array) -> tuple[Best, Tally | None]:
        entries = np.empty((count, chunk.n))
        tally = recipe.check(kernels().project(block, matrix, entries.T, np.nan), chunk)
        present = np.flatnonzero(~np.isnan(entries[0]))
        tiles = [(slice(None), entries.take(present, axis=1))] if len(present) else []
        return _best_of_tiles(tiles, present, floor, k, by), tally

    per_task = count * (2000 * k + right.depth)
    work = right.work(count, temporaries=4 * count, per_task=per_task, memory=64 * count * k)
    return Scanner(scan, work)


def _split_scanner(right: SplitFactor, queries: SplitRows, k: int, by: str) -> Scanner:
    """Return a scanner that forms the entries a tile at a time."""
    split, count = right.split, len(queries)

    def scan(chunk: Chunk, block: Block, floor: Array) -> tuple[Best, Tally | None]:
        rows, tally = split(chunk, block)
        present = np.flatnonzero(~rows.missing)
        rows = rows if len(present) == chunk.n else rows[present]
        # A small first tile sets a bar that few later entries pass.
        tiles = queries.tiles(rows, first=_FIRST_TILE * k)
        return _best_of_tiles(tiles, present, floor, k, by), tally

    memory = 64 * count * k + 8 * right.factor.depth
    work = right.work(count, per_task=2000 * count * k, memory=memory)
    return Scanner(scan, work)


def scanner_of(product: Product, queries: Array | SplitRows, k: int, by: str) -> Scanner:
    """Return the scanner that suits a product's `queries` and its right factor's rows."""
    if isinstance(queries, SplitRows):
        return _split_scanner(product.split(product.right), queries, k, by)
    scanner = _projecting_scanner if product.right.has_few_inputs else _dense_scanner
    return scanner(product.right, queries, k, by)
