"""Kernels for sums by level, and for the sparse rows that hold them.

Sparse values come in planes, one row of `values` each. In double-double the second half of the
planes are the low parts of the first.
"""

import numpy as np

from eqk._numerics.block import Array, Block, Outcome, Status
from eqk._numerics.twins.double_double import add, multiply
from eqk._numerics.twins.reader import Reader
from eqk._numerics.twins.shapes import check_shape, count_columns, require


def sparse_columns(block: Block) -> Array:
    """Return which columns of z belong to sparse ops."""
    mask = np.zeros(len(block.shift), dtype=bool)
    for op in block.ops:
        mask[op.offset : op.offset + op.size] = op.is_sparse
    return mask


def add_at(hi: Array, lo: Array | None, places: Array, part: tuple[Array, Array]) -> None:
    """Add rows at places that may repeat, by pairs so that each place is then written once."""
    if lo is None:
        np.add.at(hi, places, part[0])
        return
    order = np.argsort(places, kind="stable")
    places, top, bottom = places[order], part[0][order], part[1][order]
    while (repeats := np.diff(places, prepend=-1) == 0).any():
        index = np.arange(len(places))
        odd = np.flatnonzero((index - np.maximum.accumulate(np.where(repeats, 0, index))) % 2)
        top[odd - 1], bottom[odd - 1] = add(
            (top[odd - 1], bottom[odd - 1]), (top[odd], bottom[odd])
        )
        places, top, bottom = (np.delete(values, odd, axis=0) for values in (places, top, bottom))
    hi[places], lo[places] = add((hi[places], lo[places]), (top, bottom))


@np.errstate(all="ignore")
def level_sums(
    block: Block,
    codes: Array,
    slots: int,
    hi: Array,
    lo: Array | None,
    levels: Array,
    columns: Array,
    values: Array,
) -> tuple[Outcome, int]:
    """Sum ω·h·z by level, where h is the last `slots` dense features of z. The block has no CSR op.

    Row code·slots + i of `hi` and `lo` gains ω·hᵢ times the dense inputs of z. Each product with a
    sparse feature that is not zero is listed instead: its row's code, its column of z, and a value
    for each hᵢ. Returns also how many are listed, in no set order. As in `moments`, z is first
    multiplied by √ω, and in double-double the products of those are exact.
    """
    reader, is_sparse = Reader(block), sparse_columns(block)
    dense = np.flatnonzero(~is_sparse[:-1])
    require(0 < slots <= len(dense), "the slots must be among the dense columns")
    require(len(hi) % slots == 0, "the sums must have a row for each slot of each level")
    check_shape((block.n,), codes=codes)
    check_shape((len(hi), len(dense)), hi=hi, lo=lo)
    check_shape((len(levels),), levels=levels, columns=columns)
    check_shape((slots if lo is None else 2 * slots, len(levels)), values=values)
    count = 0
    for run in reader:
        counted = run.weight > 0
        own, z = codes[run.rows][counted], run.z[counted] * np.sqrt(run.weight[counted, None])
        if (own < 0).any():
            return Outcome(Status.NOT_FINITE, None), count
        require((own < len(hi) // slots).all(), "a level code must name a level")
        row, column = np.nonzero(z * is_sparse)
        listed = slice(count, count + len(row))
        require(listed.stop <= len(levels), "the list must have room for every entry")
        levels[listed], columns[listed], count = own[row], column, listed.stop
        for i, h in enumerate(z[:, dense[-slots:]].T):
            add_at(hi, lo, own * slots + i, multiply((h[:, None], 0.0), (z[:, dense], 0.0)))
            top, bottom = multiply((h[row], 0.0), (z[row, column], 0.0))
            values[i, listed] = top
            if lo is not None:
                values[slots + i, listed] = bottom
    return reader.outcome, count


def file_entries(
    levels: Array, columns: Array, values: Array, cursor: Array, out_columns: Array, out: Array
) -> None:
    """Copy each entry to the place that its level's cursor names, and advance that cursor."""
    check_shape((len(levels),), levels=levels, columns=columns)
    check_shape((len(values), len(levels)), values=values)
    check_shape((len(cursor),), cursor=cursor)
    check_shape((count_columns(out),), out_columns=out_columns)
    check_shape((len(values), len(out_columns)), out=out)
    require(((levels >= 0) & (levels < len(cursor))).all(), "a level code must name a level")
    order, counts = np.argsort(levels, kind="stable"), np.bincount(levels, minlength=len(cursor))
    places = (cursor - np.cumsum(counts) + counts)[levels[order]] + np.arange(len(order))
    require(((places >= 0) & (places < len(out_columns))).all(), "a cursor must lie in the output")
    out_columns[places], out[:, places] = columns[order], values[:, order]
    cursor += counts


def join_entries(starts: Array, columns: Array, values: Array, width: int, precise: bool) -> None:
    """Add up, in place, the entries of each CSR row that share a column. `starts` shrinks to fit.

    Each row's columns then stand in the order in which they first came.
    """
    check_shape((len(starts),), starts=starts)
    check_shape((len(columns),), columns=columns)
    check_shape((len(values), len(columns)), values=values)
    require(len(values) > 0, "values must have a plane")
    require(not precise or len(values) % 2 == 0, "each plane must have its low parts")
    rises = len(starts) > 0 and starts[0] == 0 and (np.diff(starts) >= 0).all()
    require(rises and starts[-1] <= len(columns), "starts must rise, and stay within the entries")
    own, rows = columns[: starts[-1]], np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    require(((own >= 0) & (own < width)).all(), "a CSR index must name a column")
    _, first, cells = np.unique(rows * width + own, return_index=True, return_inverse=True)
    cells, first = np.argsort(np.argsort(first))[cells], np.sort(first)
    planes, sums = values[:, : len(own)].T, np.zeros((len(first), len(values)))
    half = len(values) // 2 if precise else len(values)
    low = sums[:, half:] if precise else None
    add_at(sums[:, :half], low, cells, (planes[:, :half], planes[:, half:]))
    columns[: len(first)], values[:, : len(first)] = own[first], sums.T
    starts[:] = np.searchsorted(first, starts)


@np.errstate(all="ignore")
def entries(block: Block, starts: Array, columns: Array, values: Array) -> Outcome:
    """Write the inputs of z as CSR rows, without zeros and in no set order within a row.

    A missing row has one entry, NaN, in the constant's column.
    """
    reader = Reader(block)
    check_shape((block.n + 1,), starts=starts)
    check_shape((len(columns),), columns=columns, values=values)
    starts[0] = 0
    for run in reader:
        z = run.z[:, :-1]
        z[run.missing, 0] = np.nan
        row, column = np.nonzero(z)
        listed = slice(starts[run.rows.start], starts[run.rows.start] + len(row))
        require(listed.stop <= len(columns), "the list must have room for every entry")
        columns[listed], values[listed] = column, z[row, column]
        starts[1:][run.rows] = listed.start + np.cumsum(np.count_nonzero(z, axis=1))
    return reader.outcome


def count_codes(codes: Array, counts: Array) -> bool:
    """Add 1 to the count that each code names. Return whether the codes are in order."""
    check_shape((len(codes),), codes=codes)
    check_shape((len(counts),), counts=counts)
    require(((codes >= 0) & (codes < len(counts))).all(), "a level code must name a level")
    counts += np.bincount(codes, minlength=len(counts))
    return bool((codes[:-1] <= codes[1:]).all())
