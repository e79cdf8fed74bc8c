"""Each row's k best entries."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eqk._matrix.product import Panel, Product
from eqk._matrix.scanning import Best, best_of, key_of, scanner_of
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.threads import run_all
from eqk._rows import Chunk
from eqk._support.exporting import make_frame
from eqk._support.machine import require_memory
from eqk._support.printing import Printed, Section, Table, counted, figures, more

_MOST_QUERIES = 4096  # in one pass; their rounded copies should stay in cache
_MOST_KEPT = 1 << 19  # entries, for all the queries of a pass
_FEW_COLUMNS = 32768  # fewer are too few to share among threads, which then share the queries
_TASK_QUERIES = 1024  # in each such share
_QUERIES_SHOWN, _ENTRIES_SHOWN = 5, 20  # the entries are shared among the queries
_LARGE_K = 1000  # beside ranking so many, a pass to count the queries costs nothing


@dataclass(frozen=True, eq=False, repr=False)
class TopK(Printed):
    """The best entries of each row of a matrix, best first; ties go to the lower index.

    Attributes
    ----------
    index : ndarray of int, shape (rows, k)
        Their columns; −1 for a row with a missing value.
    value : ndarray, shape (rows, k)
        The entries, with their signs.
    share : ndarray, shape (rows,)
        The part of each row's sum of squares that they hold; 0 for a row of zeros.
    """

    index: Array
    value: Array
    share: Array

    def __post_init__(self) -> None:
        for array in (self.index, self.value, self.share):
            array.flags.writeable = False

    def to_frame(self) -> Any:
        """Return a table with the columns query, rank, index, value and share."""
        rows, k = self.index.shape
        return make_frame(
            query=np.repeat(np.arange(rows), k),
            rank=np.tile(np.arange(k), rows),
            index=self.index.ravel(),
            value=self.value.ravel(),
            share=np.repeat(self.share, k),
        )

    def _sections(self) -> list[Section]:
        count, k = self.index.shape
        shown, rows = min(count, _QUERIES_SHOWN), []
        for query in range(shown):
            ranks = range(min(k, _ENTRIES_SHOWN // shown))
            for rank in ranks:
                entry = [str(rank), str(self.index[query, rank]), *figures(self.value[query, rank])]
                share = f"{100 * self.share[query]:.3g}%"
                rows.append(["", *entry, ""] if rank else [str(query), *entry, share])
            rows += more(k - len(ranks))
        rows += more(count - shown, "of the queries")
        title = f"TopK: the best {k:,} of each of {counted(count, 'row')}"
        return [[title, Table(["query", "rank", "index", "value", "share"], rows)]]


def _rank_panel(product: Product, panel: Panel, k: int, by: str) -> tuple[Array, Array, Array]:
    sign = -1 if by == "min" else 1  # so that the best entries have the largest keys
    queries, missing = replace(product, scale=sign * product.scale).queries(panel)
    scan, work, norm = scanner_of(product, queries, k, by)
    del queries  # the scanner may have made its own copy
    # Each query's k-th best so far. It only spares later tasks work, so the races are harmless.
    floor = np.where(missing, np.inf, -np.inf)
    distributed = product.right.rows.distributed

    def task(chunk: Chunk, block: Block) -> tuple[Best, Tally | None]:
        best, tally = scan(chunk, block, floor.copy())
        best.column[best.column >= 0] += chunk.numbers[0] if distributed else chunk.start
        return best, tally

    def merge(a: Best, b: Best) -> Best:
        index, value = best_of(
            np.hstack([a.column, b.column]), np.hstack([a.value, b.value]), k, by
        )
        np.maximum(floor, key_of(value[:, -1], by), out=floor, where=index[:, -1] >= 0)
        return Best(index, value, np.hypot(a.norm, b.norm))

    found = product.right.fold(task, merge, work, numbered=True)
    ranked = 0 if found is None else int((found.column[~missing] >= 0).sum(axis=1).min(initial=k))
    if found is None or ranked < k:
        raise ValueError(f"k is {k:,}, but only {ranked:,} columns can be ranked.")
    index, value = best_of(found.column, found.value, k, by)
    norm = found.norm if norm is None else norm
    share = np.square(value / np.where(norm > 0, norm, 1)[:, None]).sum(axis=1)
    value[missing] = share[missing] = np.nan
    return index, sign * value, np.minimum(share, 1)  # it passes 1 only by rounding


def _require_room(queries: int, k: int) -> None:
    """Refuse a result that cannot fit: an index and a value an entry, in parts and then joined."""
    what = f"The best {k:,} entries of each of {queries:,} rows"
    require_memory(2 * 16 * queries * k, what, "Ask for a smaller k, or fewer rows at a time.")


def _panels(product: Product, size: int, k: int) -> Iterator[Panel]:
    """Yield the left factor's panels, for as long as their results can fit."""
    is_counted = product.left.rows.known_count is not None
    for span, panel in product.panels(size):
        if not is_counted:
            _require_room(span.stop, k)
        yield panel


def top_k(product: Product, k: int, by: str) -> TopK:
    """Rank each row's entries by "abs", "max" or "min"."""
    right = product.right.rows
    count = right.known_count
    if count is not None and k > count:
        raise ValueError(f"k is {k:,}, but the matrix has only {count:,} columns.")
    left = product.left.rows
    if k >= _LARGE_K and left.source.replayable:
        _require_room(left.count(), k)
    else:
        _require_room(left.known_count or 1, k)
    size = max(1, min(_MOST_QUERIES, product.panel_rows, _MOST_KEPT // k))
    if right.in_memory and count is not None and count < min(_FEW_COLUMNS, left.known_count or 0):
        panels = product.panels(min(size, _TASK_QUERIES))
        parts = run_all(lambda p=panel: _rank_panel(product, p, k, by) for _, panel in panels)
    else:
        parts = [_rank_panel(product, panel, k, by) for panel in _panels(product, size, k)]
    nothing = (np.empty((0, k), dtype=np.int64), np.empty((0, k)), np.empty(0))
    return TopK(*(np.concatenate(arrays) for arrays in zip(nothing, *parts, strict=True)))
