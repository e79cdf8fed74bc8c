"""Rows of a factor that are dense in their first columns and sparse in the rest.

Such rows cost by their entries that are not zero, however wide the factor is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, dense_block
from eqk._numerics.csr import parts_of
from eqk._numerics.sparse_rows import used_columns
from eqk._rows.frame import csr_view
from eqk._support.cached import cached_property
from eqk._support.errors import overflow

_SCRATCH_ENTRIES = 1 << 18  # of a tile that should stay in cache
_LEAST_TILE_ROWS = 256  # so that each call has enough to do
_MOST_ENTRIES = 1 << 22
_FULL = 0.25  # the share of entries beyond which a tail multiplies faster as an array

Compressed = tuple[Array, Array, Array]  # the starts, columns and values of CSR rows


@dataclass(frozen=True, eq=False)
class SplitRows:
    """The rows [head, tail]."""

    head: Array
    tail: sparse.csr_array
    missing: Array  # a mask; those rows are zero
    fill: float = 0.0  # what their entries in a product are

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """Join at least one part."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.vstack([part.head for part in parts]),
            sparse.vstack([part.tail for part in parts], format="csr"),
            np.concatenate([part.missing for part in parts]),
            parts[0].fill,
        )

    def __len__(self) -> int:
        return len(self.missing)

    def __getitem__(self, rows: slice | Array) -> "SplitRows":
        return SplitRows(self.head[rows], self.tail[rows], self.missing[rows], self.fill)

    def scaled(self, scale: float) -> "SplitRows":
        """Return a multiple of them."""
        with np.errstate(over="ignore"):  # their products report it
            return SplitRows(self.head * scale, self.tail * scale, self.missing, self.fill)

    def compact(self) -> Array:
        """Return them as an array, without the tail's columns that none of them uses."""
        _, tail = used_columns(self.tail)
        rows = np.hstack([self.head, tail.toarray()])
        if not rows.shape[1]:
            rows = np.zeros((len(self), 1))  # to mark the missing in
        rows[self.missing] = self.fill
        return rows

    def paired(self, other: "SplitRows") -> Array:
        """Return each row's product with the same row of as many others."""
        with np.errstate(all="ignore"):
            dots = np.einsum("ij,ij->i", self.head, other.head)
            dots += self.tail.multiply(other.tail).sum(axis=1)
        if not np.isfinite(dots).all():
            raise overflow()
        dots[self.missing] *= self.fill
        dots[other.missing] *= other.fill
        return dots

    @cached_property
    def _transposed(self) -> tuple[Array, Array | Compressed]:
        """The head, after a row for a block's constant, and the tail: an array if it is full."""
        head = np.ascontiguousarray(np.pad(self.head.T, ((1, 0), (0, 0))))
        if self.tail.nnz > _FULL * len(self) * self.tail.shape[1]:
            return head, self.tail.T.toarray(order="C")
        return head, parts_of(self.tail.T.tocsr())

    def tiles(self, others: "SplitRows", first: int = 0) -> Iterator[tuple[slice, Array]]:
        """Yield self·othersᵀ, for a few of the others at a time. A missing row gives zeros.

        If `first` is given, the first tile has at most so many of them.
        """
        head, tail = self._transposed
        firsts, columns, values = parts_of(others.tail)
        count = max(1, len(self))
        step = max(1, min(_LEAST_TILE_ROWS, _MOST_ENTRIES // count), _SCRATCH_ENTRIES // count)
        starts = [0, *range(min(first or step, step), len(others), step)] if len(others) else []
        for start, stop in pairwise([*starts, len(others)]):
            span = slice(start, stop)
            if isinstance(tail, tuple):
                tile = np.empty((len(self), stop - start))
                kernels().sparse_product(firsts[start : stop + 1], columns, values, *tail, tile)
            else:
                tile = np.ascontiguousarray((csr_view(others.tail, start, stop) @ tail).T)
            if self.head.size:
                block = dense_block(others.head[span])._replace(drop=False)
                of_heads = np.zeros_like(tile)
                if kernels().project(block, head, of_heads.T, 0.0).status:
                    raise overflow()
                with np.errstate(all="ignore"):
                    tile += of_heads
            if not np.isfinite(tile).all():
                raise overflow()
            yield span, tile

    def products(self, others: "SplitRows", out: Array) -> None:
        """Write self·othersᵀ, with their `fill` where one of the others is missing."""
        for span, tile in self.tiles(others):
            out[:, span] = tile
        out[:, others.missing] = others.fill
