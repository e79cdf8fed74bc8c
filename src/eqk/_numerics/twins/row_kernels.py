"""Kernels that fold or map the rows z of a block. A matrix of M + 1 rows ignores the target."""

import numpy as np

from eqk._numerics.block import Array, Block, Outcome, Status
from eqk._numerics.twins.double_double import add, precise_gram, precise_targets
from eqk._numerics.twins.reader import Reader, Run
from eqk._numerics.twins.shapes import check_shape, count_columns, require


def _choose_shift(reader: Reader, precise: bool, shift: Array, extent: Array) -> None:
    """Shift dense columns to near their means; if `precise`, only where that cannot round."""
    low, high = np.full(len(extent), np.inf), np.full(len(extent), -np.inf)
    centre = np.zeros(len(extent))
    for run in reader:
        z = np.hstack([run.z, run.later])
        counted = z[run.weight > 0]
        if len(counted):
            low, high = np.minimum(low, counted.min(axis=0)), np.maximum(high, counted.max(axis=0))
            if not precise:
                centre = np.where(low == high, low, run.weight @ z / run.weight.sum())
                break
    if low[0] > high[0]:
        return
    if precise:
        exact = high - low <= np.minimum(np.abs(low), np.abs(high))
        centre = np.where(exact, low + (high - low) / 2, 0)
    for op in reader.block.ops:
        if op.is_sparse:
            centre[op.offset : op.offset + op.size] = 0
    shift[1:] = centre[1:]
    extent[1:] = np.maximum(np.abs(low), np.abs(high))[1:]


@np.errstate(all="ignore")
def moments(
    block: Block, shift: Array, hi: Array, lo: Array | None, extent: Array
) -> tuple[Outcome, int, float]:
    """Sum ω·z·zᵀ into zeroed `hi`, or into `hi` and `lo` in double-double.

    Only this kernel takes a y of T columns. Each target after the first adds an entry to `shift`
    and `extent`, and a row to the sums: its products with the inputs, then its own square.

    `shift` comes zeroed and gets the shift that was chosen, in place of the block's; `extent` gets
    the magnitudes seen while choosing it. Returns also the count of ω > 0, and Σ log ω over those.

    With a link, the one target and ω are the working ones.
    """
    reader = Reader(block, several_targets=True, takes_link=True)
    order, columns = reader.width, reader.width + len(reader.later_shift)
    check_shape((columns, order), hi=hi, lo=lo)
    check_shape((columns,), shift=shift, extent=extent)
    reader.block, reader.later_shift = reader.block._replace(shift=shift[:order]), shift[order:]
    _choose_shift(reader, lo is not None, shift, extent)
    count, log_weight = 0, 0.0
    for run in reader:
        count += int(np.count_nonzero(run.weight))
        log_weight += np.log(run.weight[run.weight > 0]).sum()
        z, later = run.z, run.later
        if block.weights is not None or block.link is not None:
            roots = np.sqrt(run.weight)[:, None]
            z, later = z * roots, later * roots
        if lo is None:
            hi[:order] += z.T @ z
            hi[order:, :-1] += later.T @ z[:, :-1]
            hi[order:, -1] += np.einsum("ij,ij->j", later, later)
        else:
            hi[:order], lo[:order] = add((hi[:order], lo[:order]), precise_gram(z))
            if columns > order:
                rows = precise_targets(later, z[:, :-1])
                hi[order:], lo[order:] = add((hi[order:], lo[order:]), rows)
    return reader.outcome, count, log_weight


@np.errstate(all="ignore")
def working(
    block: Block, out: Array | None, scores: Array | None, weights: Array | None = None
) -> Outcome:
    """Find the working model of a block that has a link, without summing its products.

    `out`, (4, n), gets each row's η, working target, working weight and deviance, or NaN if the row
    is missing. Σ ω·s·z is added to `scores`, which is as long as z; its last entry is scratch.
    `weights` gains the like sum by the working weights.
    """
    require(block.link is not None, "the block must have a link")
    reader = Reader(block, takes_link=True)
    check_shape((4, block.n), out=out)
    check_shape((reader.width,), scores=scores, weights=weights)
    for run in reader:
        assert run.worked is not None
        if out is not None:
            out[:, run.rows] = np.where(run.missing, np.nan, run.worked[:4])
        if scores is not None:
            scores += run.worked.score @ run.z
        if weights is not None:
            weights += run.weight @ run.z
    return reader.outcome


@np.errstate(all="ignore")
def features(block: Block, out: Array) -> Outcome:
    """Write z without its constant and target. A missing row is NaN."""
    reader = Reader(block)
    check_shape((block.n, reader.width - 2), out=out)
    for run in reader:
        out[run.rows] = np.where(run.missing[:, None], np.nan, run.z[:, 1:-1])
    return reader.outcome


def _write(reader: Reader, run: Run, values: Array, fill: float, out: Array) -> None:
    reader.require_finite(values)
    values[run.missing] = fill
    out[run.rows] = values


@np.errstate(all="ignore")
def project(block: Block, matrix: Array, out: Array, fill: float) -> Outcome:
    """Write z·matrix, and `fill` for a missing row. `out` may have any strides."""
    reader = Reader(block)
    k = count_columns(matrix)
    check_shape((reader.width - 1, k), matrix=matrix)
    check_shape((block.n, k), out=out)
    for run in reader:
        _write(reader, run, run.z[:, :-1] @ matrix, fill, out)
    return reader.outcome


@np.errstate(all="ignore")
def norms(
    block: Block, root: Array, covariance: Array | None, vector: Array, squares: Array, dots: Array
) -> Outcome:
    """Write ‖z·root‖² and z·vector, NaN for a missing row. `vector` is as long as z.

    `covariance`, if given, is root·rootᵀ; it lets the compiled kernel keep sparse rows sparse.
    """
    reader = Reader(block)
    order = reader.width - 1
    check_shape((order, count_columns(root)), root=root)
    check_shape((order, order), covariance=covariance)
    check_shape((reader.width,), vector=vector)
    check_shape((block.n,), squares=squares, dots=dots)
    for run in reader:
        whitened = run.z[:, :-1] @ root
        _write(reader, run, np.einsum("ij,ij->i", whitened, whitened), np.nan, squares)
        _write(reader, run, run.z @ vector, np.nan, dots)
    return reader.outcome


def _operand(reader: Reader, run: Run, operand: Array) -> Array:
    values = operand[run.rows].astype(np.float64)
    values[run.missing] = 0
    reader.require_finite(values)
    return values


@np.errstate(all="ignore")
def weighted_sums(block: Block, operand: Array, out: Array) -> Outcome:
    """Add operandᵀ·z to `out`. The operand's entries for missing rows are ignored."""
    reader = Reader(block)
    k = count_columns(operand)
    check_shape((block.n, k), operand=operand)
    check_shape((k, reader.width), out=out)
    for run in reader:
        out += _operand(reader, run, operand).T @ run.z
    return reader.outcome


@np.errstate(all="ignore")
def group_sums(block: Block, codes: Array, operand: Array, out: Array) -> Outcome:
    """Add each row, times its entry of `operand`, to the row of `out` that its code names."""
    reader = Reader(block)
    check_shape((block.n,), codes=codes, operand=operand)
    check_shape((len(out), reader.width), out=out)
    for run in reader:
        present = ~run.missing
        if (codes[run.rows][present] < 0).any():
            return Outcome(Status.NOT_FINITE, None)
        require((codes[run.rows][present] < len(out)).all(), "a group code must name a row of out")
        rows = _operand(reader, run, operand)[:, None] * run.z
        np.add.at(out, codes[run.rows][present], rows[present])
    return reader.outcome
