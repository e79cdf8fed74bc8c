"""Sums of a matrix's columns by group."""

import dataclasses
from typing import Any, Self

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block, Tally, dense_block
from eqk._data import Chunk
from eqk._data.codebook import Codebook, Keys
from eqk._data.codebook.table import with_room
from eqk._matrix.product import Product


class GroupTotals:
    """A row of sums for each label met so far."""

    def __init__(self, book: Codebook, sums: Array) -> None:
        self.book, self._sums = book, sums  # float64, with rows to spare

    @classmethod
    def of(cls, keys: Keys, table: Array) -> "GroupTotals":
        """Sum a table's rows by their keys. A row without a label is left out."""
        book = Codebook()
        codes = book.add(keys)
        sums = np.zeros((len(book), table.shape[1]))
        kernels().add_rows(codes, np.ascontiguousarray(table, dtype=np.float64), sums)
        return cls(book, sums)

    @classmethod
    def empty(cls, width: int) -> "GroupTotals":
        """Return the totals of no rows."""
        return cls(Codebook(), np.zeros((0, width)))

    @property
    def sums(self) -> Array:
        """A row for each level of the book."""
        return self._sums[: len(self.book)]

    def absorb(self, other: Self) -> "GroupTotals":
        """Add another's sums, in place."""
        known = len(self.book)
        codes = self.book.add(other.book.keys())
        self._sums = with_room(self._sums, known, len(self.book))
        kernels().add_rows(codes, other.sums, self._sums)
        return self

    def sorted(self) -> tuple[Codebook, Array]:
        """Return the labels in order, and their sums."""
        order = self.book.order()
        if (order[1:] > order[:-1]).all():
            return self.book, self.sums
        return Codebook.of_distinct(self.book.keys()[order]), self._sums.take(order, axis=0)


def sum_by(product: Product, groups: Any, values: Any) -> tuple[Array, Any]:
    """Sum the right factor's z by group; or, for a few rows and many features, the entries."""
    if groups is None:
        raise TypeError("groups must be an array or a column name, not None.")
    right = dataclasses.replace(
        product.right, rows=product.right.rows.beside(groups=groups, values=values)
    )
    recipe, count = right.recipe, product.left.rows.known_count
    matrix = missing = None
    if count and 8 * count < right.depth:
        matrix, missing = product.queries(product.left.held())
    width = right.depth + 1 if matrix is None else matrix.shape[1] + 2

    def task(chunk: Chunk, block: Block) -> tuple[GroupTotals, Tally | None]:
        tally = None
        if matrix is not None:
            entries = np.empty((chunk.n, width - 2))
            tally = recipe.check(kernels().project(block, matrix, entries, np.nan), chunk)
            block = dense_block(entries)
        labels = Codebook()
        codes, operand = labels.add(chunk.group_keys()), chunk.side("values")
        sums = np.zeros((len(labels), width))
        operand = np.broadcast_to(1.0, chunk.n) if operand is None else operand
        tally = recipe.check(kernels().group_sums(block, codes, operand, sums), chunk) or tally
        return GroupTotals(labels, sums), tally

    work = right.work(1 if matrix is None else width, temporaries=4 if matrix is None else width)
    totals = right.fold(task, GroupTotals.absorb, work) or GroupTotals.empty(width)
    labels, sums = totals.sorted()
    if matrix is None:
        return labels.array(), product.times_sums(sums)
    table = np.ascontiguousarray(sums[:, 1:-1].T)
    table[missing] = np.nan
    return labels.array(), table
