"""The best entries among some columns, and how sparse rows are scanned for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eqk._block import Array, Block, Tally
from eqk._data import Chunk
from eqk._engine import Work
from eqk._matrix.product import Product
from eqk._matrix.split import SplitRows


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


@np.errstate(all="ignore")
def lengths(rows: Array) -> Array:
    """Return each row's norm, even if its squares leave the range of a float."""
    found = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    extreme = np.flatnonzero(~((found > 1e-140) & (found < 1e140)))
    extreme = extreme[rows[extreme].any(axis=1)]
    found[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0)
    return found


def _largest(keys: Array, k: int) -> Array:
    """Return the places of each row's k largest keys; of equal ones, the first."""
    least = np.partition(keys, -k, axis=1)[:, -k, None]
    chosen, tied = keys > least, keys == least
    chosen |= tied & (tied.cumsum(axis=1) <= k - chosen.sum(axis=1, keepdims=True))
    return np.nonzero(chosen)[1].reshape(-1, k)


def split_scanner(product: Product, panel: SplitRows, k: int, by: str) -> Scanner:
    """Return a scanner that forms the entries a tile at a time."""
    right, count = product.split(product.right), len(panel)
    splitter, queries = right.splitter, panel.scaled(sign_of(by) * product.scale)

    def scan(chunk: Chunk, block: Block, floor: Array) -> tuple[Best, Tally | None]:
        rows, tally = splitter.of_block(chunk, block)
        present = np.flatnonzero(~rows.missing)
        index, value = np.full((count, k), -1, dtype=np.int64), np.zeros((count, k))
        norm = np.zeros(count)
        for span, tile in queries.tiles(rows if len(present) == chunk.n else rows[present]):
            norm, keys = np.hypot(norm, lengths(tile)), key_of(tile, by)
            peak = keys.max(axis=1)
            improves = (index[:, -1] < 0) | (peak > key_of(value[:, -1], by))
            if len(open_ := np.flatnonzero(improves & (peak >= floor))):
                places = _largest(keys[open_], min(k, tile.shape[1]))
                index[open_], value[open_] = best_of(
                    np.hstack([index[open_], present[span][places]]),
                    np.hstack([value[open_], tile[open_[:, None], places]]),
                    k,
                    by,
                )
        return Best(index, value, norm), tally

    memory = 64 * count * k + 8 * product.right.depth
    work = right.work(count, per_task=2000 * count * k, memory=memory)
    return Scanner(scan, work, panel.missing & np.isnan(product.left.recipe.fill))
