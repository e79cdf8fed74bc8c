"""Sums in which every sparse feature is kept apart, and a residual of them in double-double."""

import numpy as np

from eqk._numerics.block import Array, Block, Outcome
from eqk._numerics.twins.by_level import add_at, sparse_columns
from eqk._numerics.twins.double_double import multiply
from eqk._numerics.twins.reader import Reader
from eqk._numerics.twins.shapes import check_shape, count_columns, csr_input, require


@np.errstate(all="ignore")
def crossed_sums(
    block: Block, hi: Array, lo: Array | None, rows: Array, columns: Array, values: Array
) -> tuple[Outcome, int]:
    """Sum the products of each sparse feature with all of z. The block has no CSR op.

    Its row of `hi` and `lo` gains those with the dense inputs, and last its own square. Those of
    two sparse features are listed: the earlier one's column of z, the later one's, and the value,
    with any low part below it. Returns also how many are listed, in no set order; a pair may be
    listed again, or be added to its earlier entry. As in `moments`, z is first multiplied by √ω.
    """
    reader, is_sparse = Reader(block), sparse_columns(block)
    dense, count = np.flatnonzero(~is_sparse[:-1]), 0
    check_shape((len(is_sparse) - 1, len(dense) + 1), hi=hi, lo=lo)
    check_shape((len(rows),), rows=rows, columns=columns)
    check_shape((1 if lo is None else 2, len(rows)), values=values)
    for run in reader:
        counted = run.weight > 0
        z = run.z[counted] * np.sqrt(run.weight[counted, None])
        row, column = np.nonzero(z * is_sparse)
        own = z[row, column]
        others = np.column_stack([z[:, dense][row], own])
        add_at(hi, lo, column, multiply((own[:, None], 0.0), (others, 0.0)))
        for gap in range(1, np.bincount(row).max(initial=0)):
            first = np.flatnonzero(row[gap:] == row[:-gap])
            listed = slice(count, count + len(first))
            require(listed.stop <= len(rows), "the list must have room for every pair")
            rows[listed], columns[listed], count = column[first], column[first + gap], listed.stop
            values[:, listed] = multiply((own[first], 0.0), (own[first + gap], 0.0))[: len(values)]
    return reader.outcome, count


def subtract_precisely(
    starts: Array,
    columns: Array,
    values: Array,
    low_values: Array,
    x: Array,
    hi: Array,
    lo: Array,
    mirrored: bool,
) -> None:
    """Subtract a·x from hi + lo, for CSR rows in double-double; and if `mirrored`, aᵀ·x too."""
    a, low = (csr_input(starts, columns, own, len(x)).tocoo() for own in (values, low_values))
    check_shape((a.shape[0], count_columns(x)), hi=hi, lo=lo, x=x if mirrored else None)
    negated = -a.data[:, None], -low.data[:, None]
    add_at(hi, lo, a.row, multiply(negated, (x[a.col], 0.0)))
    if mirrored:
        add_at(hi, lo, a.col, multiply(negated, (x[a.row], 0.0)))
