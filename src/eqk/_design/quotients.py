"""A term's derivative in one of its columns, as a quotient of differences.

Terms come in any units, and a user's function may be one. So each row has a step of its own: one
over which the features are straight, but which is long enough to move them well beyond rounding.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqk._design.features import Curve
from eqk._design.products import Factors, op_of, size_of, title_of
from eqk._design.walk import Walk
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block
from eqk._rows import Chunk, Column

_ROUNDING = 16 * np.finfo(float).eps
_FIRST = 1e-5  # step, as a part of the value
_BEND = 1e-6  # by which the quotients of two steps may differ
_NOISE = 1e-8  # the part of a quotient that may be rounding
_RATIO = 8  # of one step to the next
_MOST_TRIES = 20


class _Bounded(Walk):
    """A walk that a step may leave."""

    def features(self, distances: Array) -> Array | None:
        bounds = self.points.min(initial=0), self.points.max(initial=0)
        return super().features(distances.clip(*bounds))


class Quotient(NamedTuple):
    """The term's features on either side of each row. Their difference over `widths` is it."""

    above: Block
    below: Block
    widths: Array


def quotient(term: Factors, chunk: Chunk, column: Column) -> Quotient:
    """Return the derivative for rows that are known to be sound. A missing one gives NaN."""
    term = tuple(
        replace(f, walk=_Bounded(f.walk.points, True)) if isinstance(f, Curve) and f.walk else f
        for f in term
    )
    u = chunk.matrix([column])[:, 0]
    steps = _steps(term, chunk, column, u)
    above, below = u + steps, u - steps
    upper, lower = (_block(term, chunk, column, own) for own in (above, below))
    return Quotient(upper, lower, above - below)


def _block(term: Factors, chunk: Chunk, column: Column, values: Array) -> Block:
    op = op_of(term, chunk.having(column, values), 1)
    return Block(chunk.n, (op,), np.zeros(op.size + 2), drop=True)


@np.errstate(all="ignore")
def _steps(term: Factors, chunk: Chunk, column: Column, u: Array) -> Array:
    probes = np.random.default_rng(0).uniform(-1, 1, (1 + size_of(term), 2))
    probes[0] = 0

    def at(part: Chunk, values: Array) -> Array:
        """Two irregular sums of the features, which stand for them all."""
        sums = np.empty((part.n, 2))
        if kernels().project(_block(term, part, column, values), probes, sums, np.nan).status:
            sums[:] = np.nan  # the pass itself reports the fault
        return np.ascontiguousarray(sums.T)

    steps, least = _FIRST * np.maximum(np.abs(u), 1e-3), _RATIO**2 * np.spacing(np.abs(u))
    rows, part, here = np.arange(chunk.n), chunk, at(chunk, u)
    has_shrunk = np.zeros(chunk.n, dtype=bool)
    for _ in range(_MOST_TRIES):
        x, h, f = u[rows], steps[rows], here[:, rows]
        long, short = (
            np.concatenate([(at(part, end) - f) / (end - x) for end in (x + own, x - own)])
            for own in (h, h / _RATIO)
        )
        size, noise = np.abs(short).max(axis=0), _RATIO * _ROUNDING * np.abs(f).max(axis=0) / h
        allowed = size * np.minimum(_BEND + _ROUNDING * np.abs(x) / h, 0.1) + noise
        is_bent = np.abs(long - short).max(axis=0) > allowed
        has_shrunk[rows] |= is_bent
        is_faint = (noise > _NOISE * size) & ~has_shrunk[rows]
        steps[rows] = np.maximum(h * np.where(is_bent, 1 / _RATIO, _RATIO**is_faint), least[rows])
        jumps = rows[is_bent & (size > _RATIO / 2 * np.abs(long).max(axis=0))]
        if not len(rows := rows[is_bent | is_faint]):
            break
        part = chunk.part(rows, chunk.start)
        part.known = chunk.known
    if len(jumps):
        raise ValueError(
            f"{title_of(term)} jumps at {chunk.place(jumps[0], column)} of {chunk.name}, so it has "
            "no slope there. Compare rows on either side with post.contrast."
        )
    return steps
