"""Sums of a matrix's columns by group."""

import dataclasses
from typing import Any, Self

import numpy as np
from scipy import sparse

from eqk._design.label_checks import check_groups
from eqk._engine import Work
from eqk._labels import Codebook, Keys
from eqk._labels.numbering import with_room
from eqk._matrix.product import Product
from eqk._matrix.row_pass import Task
from eqk._matrix.split_rows import SplitRows
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally, dense_block
from eqk._rows import Chunk
from eqk._support.machine import require_memory

_SPARSE_COPIES = 5  # of the dense columns, as sparse sums are added up, sorted and split


def require_group_room(groups: int, width: int, copies: float = 1) -> None:
    """Draw on the budget for tables of sums by group."""
    what = f"{width:,} sums for each of {groups:,} groups"
    advice = "Use fewer groups, or ask for fewer estimates, rows or columns at a time."
    require_memory(int(8 * copies * groups * width), what, advice)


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

    def absorb(self, other: Self, expected: int = 0) -> "GroupTotals":
        """Add another's sums, in place. Room for the `expected` labels is made all at once."""
        known = len(self.book)
        codes = self.book.add(other.book.keys())
        if (needed := max(len(self.book), expected)) > len(self._sums):
            growth = max(1, 1.5 * len(self._sums) / needed)
            require_group_room(needed, self._sums.shape[1], growth)
            self._sums = with_room(self._sums, known, needed)
        kernels().add_rows(codes, other.sums, self._sums)
        return self

    def sorted(self) -> tuple[Codebook, Array]:
        """Return the labels in order, and their sums."""
        order = self.book.order()
        if (order[1:] > order[:-1]).all():
            return self.book, self.sums
        require_group_room(*self.sums.shape)
        return Codebook.of_distinct(self.book.keys()[order]), self._sums.take(order, axis=0)


class _SparseTotals:
    """Sparse rows of sums, and the label of each. A label may have several."""

    def __init__(self, book: Codebook, sums: sparse.csr_array) -> None:
        self.book, self._parts = book, [(np.arange(len(book)), sums)]

    def absorb(self, other: Self) -> Self:
        """Add another's sums, in place."""
        codes = self.book.add(other.book.keys())
        self._parts += [(codes[own], sums) for own, sums in other._parts]
        # Adding up only when the entries have doubled keeps both time and memory linear.
        if sum(sums.nnz for _, sums in self._parts) > 2 * self._parts[0][1].nnz:
            self._parts = [(np.arange(len(self.book)), self.sums())]
        return self

    def sums(self) -> sparse.csr_array:
        """Return a row for each level of the book."""
        codes = np.concatenate([codes for codes, _ in self._parts])
        rows = sparse.vstack([sums for _, sums in self._parts], format="csr")
        return _sum_rows(rows, codes, np.ones(len(codes)), len(self.book))


def _sum_rows(rows: sparse.csr_array, codes: Array, values: Array, count: int) -> sparse.csr_array:
    """Sum the rows, times their values, by code. A negative code leaves a row out."""
    kept = np.flatnonzero(codes >= 0)
    return sparse.csr_array((values[kept], (codes[kept], kept)), (count, len(codes))) @ rows


def _require_room(product: Product, groups: int, shared: int) -> None:
    """Refuse a result that cannot fit, beside so many more numbers for each group."""
    left = product.left.rows
    count = 1 if left.distributed else left.known_count or 1
    advice = "Take fewer rows at a time. For errors by cluster, use eqk.infer(..., groups=...)."
    what = f"The sums of {count:,} rows over {groups:,} groups"
    require_memory(8 * groups * (count + shared), what, advice)


def _groups_of(chunk: Chunk) -> tuple[Codebook, Array, Array]:
    """Return a chunk's labels, and each row's code and value."""
    labels = Codebook()
    codes, values = labels.add(chunk.group_keys()), chunk.side("values")
    return labels, codes, np.broadcast_to(1.0, chunk.n) if values is None else values


def _totals(product: Product, task: Task[Any], work: Work, empty: Any, shared: int) -> Any:
    """Fold the right factor into totals of either kind, for as long as the result can fit."""

    def merge(a: Any, b: Any) -> Any:
        _require_room(product, max(len(a.book), len(b.book)), shared)
        return a.absorb(b)

    totals = product.right.fold(task, merge, work) or empty
    check_groups(product.right.rows, totals.book)
    return totals


def _sum_split(product: Product) -> tuple[Array, Any]:
    """Sum the right factor's sparse rows, whose sums have no more entries than they do.

    They are whitened first: whitening a sum over many levels would cancel.
    """
    right, recipe, rank = product.split(product.right), product.right.recipe, product.right.rank
    split, shared = right.split, right.shared

    def task(chunk: Chunk, block: Block) -> tuple[_SparseTotals, Tally | None]:
        rows, tally = split(chunk, block)
        labels, codes, values = _groups_of(chunk)
        marks = np.where(rows.missing, np.nan, 0)[:, None]
        # The kernel judges the labels and the values, as it does beside dense rows.
        unused = np.zeros((len(labels), 3))
        recipe.check(kernels().group_sums(dense_block(marks), codes, values, unused), chunk)
        codes = np.where(rows.missing, -1, codes)
        whole = sparse.hstack([sparse.csr_array(rows.head), rows.tail], format="csr")
        sums = _sum_rows(whole, codes, np.asarray(values, dtype=np.float64), len(labels))
        return _SparseTotals(labels, sums), tally

    work = right.work(4, per_task=20 * rank, memory=32 * rank)
    empty = _SparseTotals(Codebook(), sparse.csr_array((0, rank)))
    totals = _totals(product, task, work, empty, _SPARSE_COPIES * shared)
    order = totals.book.order()
    _require_room(product, len(order), _SPARSE_COPIES * shared)
    table = totals.sums()[order]
    sums = SplitRows(table[:, :shared].toarray(), table[:, shared:], np.zeros(len(order), bool))
    labels = Codebook.of_distinct(totals.book.keys()[order]) if len(order) else totals.book
    return labels.array(), product.split(product.left).project(sums.scaled(product.scale))


def sum_by(product: Product, groups: Any, values: Any) -> tuple[Array, Any]:
    """Sum the right factor's z by group; or, for a few rows and many features, the entries."""
    if groups is None:
        raise TypeError("groups must be an array or a column name, not None.")
    right = product.right.beside(groups=groups, values=values)
    product = dataclasses.replace(product, right=right)
    if product.is_split:
        return _sum_split(product)
    recipe, count = right.recipe, product.left.rows.known_count
    matrix = missing = None
    if count and 8 * count < right.depth:
        matrix, missing = product.queries(product.left.lopsided().held())
    width = right.depth + 1 if matrix is None else matrix.shape[1] + 2
    # Sums over very many levels are slow to fill, so they are refused if they could not be lifted.
    copies = 3 if matrix is None and right.has_few_inputs else 1

    def task(chunk: Chunk, block: Block) -> tuple[GroupTotals, Tally | None]:
        tally = None
        if matrix is not None:
            entries = np.empty((chunk.n, width - 2))
            tally = recipe.check(kernels().project(block, matrix, entries, np.nan), chunk)
            block = dense_block(entries)
        labels, codes, operand = _groups_of(chunk)
        require_group_room(len(labels), width, copies)
        sums = np.zeros((len(labels), width))
        tally = recipe.check(kernels().group_sums(block, codes, operand, sums), chunk) or tally
        return GroupTotals(labels, sums), tally

    work = right.work(1 if matrix is None else width, temporaries=4 if matrix is None else width)
    lifted = 2 * right.depth if matrix is None else 0  # numbers a group, on the way to the result
    labels, sums = _totals(product, task, work, GroupTotals.empty(width), lifted).sorted()
    _require_room(product, len(labels), lifted)
    if matrix is None:
        return labels.array(), product.times_sums(sums)
    table = np.ascontiguousarray(sums[:, 1:-1].T)
    table[missing] = np.nan
    return labels.array(), table
