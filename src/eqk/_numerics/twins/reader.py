"""From a `Block` to dense rows of z, a run at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eqk._numerics.block import (
    MISSING_CODE,
    UNSEEN_CODE,
    Array,
    Block,
    Kind,
    LinkTotals,
    Op,
    Outcome,
    Status,
    Tally,
    folded,
)
from eqk._numerics.twins.links import Worked, worked
from eqk._numerics.twins.shapes import (
    PIECE_FIRST_COLUMN,
    PIECE_LENGTH,
    SPLINE_HEADER,
    check_block,
    padded_size,
    require,
)

_RUN_ENTRIES = 1 << 17


class Run(NamedTuple):
    """Some neighbouring rows. Those that are missing are zero, and have weight 0."""

    rows: slice
    z: Array
    weight: Array
    missing: Array
    later: Array  # the targets after the first, which are no part of z
    worked: Worked | None = None  # if the block has a link


class Reader:
    """Iterates over a block's runs, until the end or until `status` is not OK."""

    def __init__(
        self, block: Block, *, several_targets: bool = False, takes_link: bool = False
    ) -> None:
        require(takes_link or block.link is None, "only moments and working take a link")
        self._later = np.empty((max(block.n, 0), 0))
        if several_targets and block.y is not None and block.y.ndim == 2:
            require(block.y.shape[1] > 0, "y must have a column for each target")
            self._later, block = block.y[:, 1:], block._replace(y=block.y[:, 0])
        check_block(block)
        require(block.link is None or not self._later.shape[1], "a link takes one target")
        self.later_shift = np.zeros(self._later.shape[1])
        self.block = block
        self.width = len(block.shift)
        self.status = Status.OK
        self._tally: Tally | None = None
        self._totals: LinkTotals | None = None

    @property
    def outcome(self) -> Outcome:
        """The status, and the tally of the last iteration."""
        return Outcome(self.status, self._tally, self._totals)

    def __iter__(self) -> Iterator[Run]:
        block = self.block
        self._tally = Tally(0, folded(np.zeros((2, self.width)))) if block.audited else None
        self._totals = None if block.link is None else LinkTotals()
        step = min(4096, max(128, _RUN_ENTRIES // (self.width + len(self.later_shift))))
        for start in range(0, block.n, step):
            if block.stop is not None and block.stop[0]:
                self.status = Status.STOPPED
            if self.status:
                return
            run = self._read(slice(start, min(start + step, block.n)))
            if not self.status:
                yield run

    def require_finite(self, values: Array) -> None:
        """Fail unless every value is finite."""
        if not np.isfinite(values).all():
            self.status = Status.NOT_FINITE

    def _clean(self, values: Array, missing: Array, drop: bool) -> Array:
        """Return float64 values with NaN as 0, and mark the rows that had one."""
        values = values.astype(np.float64)
        if not np.isfinite(values).all():
            absent = np.isnan(values)
            if np.isinf(values).any() or not drop:
                self.status = Status.NOT_FINITE
            missing |= absent.reshape(len(values), -1).any(axis=1)
            values[~np.isfinite(values)] = 0
        return values

    def _features(self, op: Op, rows: slice, missing: Array) -> Array:
        if op.kind != Kind.PRODUCT:
            return _evaluate(op, self._clean(_inputs(op, rows), missing, self.block.drop))
        product = np.ones((len(missing), 1))
        for factor in op.factors:
            values = self._features(factor, rows, missing)
            product = (product[:, :, None] * values[:, None, :]).reshape(len(missing), -1)
        return product

    def _read(self, rows: slice) -> Run:
        block, n = self.block, rows.stop - rows.start
        z, weight = np.zeros((n, self.width)), np.ones(n)
        missing = np.zeros(n, dtype=bool)
        z[:, 0] = 1
        for op in block.ops:
            z[:, op.offset : op.offset + op.size] = self._features(op, rows, missing)
        y = None if block.y is None else self._clean(block.y[rows], missing, block.drop)
        later = self._clean(self._later[rows], missing, block.drop) - self.later_shift
        if block.weights is not None:
            weight = self._clean(block.weights[rows], missing, block.drop)
            if (weight < 0).any():
                self.status = Status.NOT_FINITE
        own = None
        if (link := block.link) is not None and self._totals is not None:
            offset = np.zeros(n) if link.offset is None else link.offset[rows]
            offset = self._clean(offset, missing, block.drop)
            own = worked(link, z[:, :-1] - link.origin, offset, y, np.where(missing, 0, weight))
            y, weight, self._totals = own.target, own.weight.copy(), self._totals.joined(own.totals)
        z[:, :-1] -= block.shift[:-1]
        if y is not None:
            z[:, -1] = y - block.shift[-1]
        self.require_finite(z)
        self.require_finite(later)
        z[missing] = weight[missing] = 0
        sums = np.stack([weight, weight * z[:, -1]]) @ z if block.audited else None
        if block.scale is not None:  # after the sums, in which a row that it hides still counts
            z *= self._clean(block.scale[rows], missing, True)[:, None]
        if self._tally is not None and sums is not None:
            counted, hidden = np.count_nonzero(weight), np.count_nonzero(weight[missing])
            self._tally += Tally(int(counted), folded(sums), int(hidden))
        return Run(rows, z, weight, missing, later * z[:, :1], own)


def _inputs(op: Op, rows: slice) -> Array:
    if op.kind == Kind.CSR:
        indptr, indices, data = op.inputs
        entries = slice(indptr[rows.start], indptr[rows.stop])
        counts = np.diff(indptr[rows.start : rows.stop + 1])
        columns = indices[entries]
        require(((columns >= 0) & (columns < op.size)).all(), "a CSR index must name a column")
        dense = np.zeros((len(counts), op.size))
        np.add.at(dense, (np.repeat(np.arange(len(counts)), counts), columns), data[entries])
        return dense
    if op.kind == Kind.INDICATOR:
        codes = op.inputs[0][rows, None]
        require(
            ((codes >= UNSEEN_CODE) & (codes < op.size)).all(), "a level code must name a level"
        )
        return np.where(codes == MISSING_CODE, np.nan, codes)
    if len(op.inputs) == 1 and op.inputs[0].ndim == 2:
        return op.inputs[0][rows]
    return np.column_stack([strip[rows].astype(np.float64) for strip in op.inputs])


def _evaluate(op: Op, x: Array) -> Array:
    if op.kind in (Kind.COPY, Kind.CSR):
        return x
    if op.kind == Kind.POWERS:
        return np.cumprod(np.repeat(x, op.size, axis=1), axis=1)
    if op.kind == Kind.INDICATOR:
        return x == np.arange(op.size)
    if op.kind == Kind.SPLINE:
        return _spline(op, x[:, 0])
    if op.kind == Kind.CYCLIC:
        return _cyclic(op, x[:, 0])
    scalar = op.params[0]
    table = op.params[1:].reshape(-1, padded_size(op))[:, : op.size]
    if op.kind == Kind.GAUSSIAN:
        gaps = ((x[:, [c]] - centres) * scalar for c, centres in enumerate(table))
        return np.exp(-0.5 * sum(gap * gap for gap in gaps))
    if op.kind == Kind.SIGMOID:
        return 1 / (1 + np.exp((table - x) * scalar))
    if op.kind == Kind.FOURIER:
        x = np.fmod(x, scalar)
        x = np.where(np.abs(x) > scalar / 2, x - np.sign(x) * scalar, x)
        quarters, lead = 4 * (x * table / scalar), np.arange(op.size) % 2
        halves = np.rint((quarters + lead) / 2)
        return np.sin((quarters - (2 * halves - lead)) * (np.pi / 2)) * (1 - 2 * (halves % 2))
    # Not a matrix product, which would give identical rows unequal features.
    angle = sum(x[:, [c]] * frequencies for c, frequencies in enumerate(table[:-1]))
    return scalar * np.cos(angle + table[-1])


def _cyclic(op: Op, x: Array) -> Array:
    period = op.params[0]
    piece, f = np.divmod(np.mod(x, period) / period * op.size, 1)
    g = 1 - f
    values = np.column_stack([g**3, (3 * f - 6) * f**2 + 4, (3 * g - 6) * g**2 + 4, f**3]) / 6
    dense = np.zeros((len(x), op.size))
    columns = (piece.astype(np.intp)[:, None] + np.arange(4)) % op.size
    np.put_along_axis(dense, columns, values, axis=1)
    return dense


def _spline(op: Op, x: Array) -> Array:
    table = op.params[SPLINE_HEADER:].reshape(-1, PIECE_LENGTH)
    piece = table[np.searchsorted(table[:, 0], x, side="right") - 1]
    u = ((x - piece[:, 2]) * op.params[1])[:, None]
    values = ((piece[:, 4:8] * u + piece[:, 8:12]) * u + piece[:, 12:16]) * u + piece[:, 16:]
    dense = np.zeros((len(x), op.size))
    first = piece[:, [PIECE_FIRST_COLUMN]].astype(np.intp)
    np.put_along_axis(dense, first + np.arange(4), values, axis=1)
    return dense
