"""Sums of a matrix's columns by group."""

import dataclasses
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block, Tally, dense_block
from eqk._data import Chunk
from eqk._data.values import level_array, sort_levels
from eqk._matrix.product import Product


class GroupTotals:
    """A row of sums for each label met so far."""

    def __init__(self, labels: list[Hashable], sums: Array) -> None:
        self._places = {label: place for place, label in enumerate(labels)}
        self._sums = sums

    def absorb(self, other: Self) -> "GroupTotals":
        """Add another's sums, in place."""
        places = [self._places.setdefault(label, len(self._places)) for label in other._places]
        if (short := len(self._places) - len(self._sums)) > 0:
            spare = np.zeros((max(short, len(self._sums) // 2), *self._sums.shape[1:]))
            self._sums = np.concatenate([self._sums, spare])
        self._sums[places] += other._sums[: len(places)]
        return self

    def sorted(self) -> tuple[list[Hashable], Array]:
        """Return the labels in order, and their sums."""
        labels = sort_levels(self._places)
        return labels, self._sums[[self._places[label] for label in labels]]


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
        (labels, codes), operand = chunk.groups(), chunk.side("values")
        sums = np.zeros((len(labels), width))
        operand = np.broadcast_to(1.0, chunk.n) if operand is None else operand
        tally = recipe.check(kernels().group_sums(block, codes, operand, sums), chunk) or tally
        return GroupTotals(labels, sums), tally

    work = right.work(1 if matrix is None else width, temporaries=4 if matrix is None else width)
    totals = right.fold(task, GroupTotals.absorb, work) or GroupTotals([], np.zeros((0, width)))
    labels, sums = totals.sorted()
    if matrix is None:
        return level_array(labels), product.times_sums(sums)
    table = np.ascontiguousarray(sums[:, 1:-1].T)
    table[missing] = np.nan
    return level_array(labels), table
