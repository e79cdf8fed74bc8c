"""A pass that finds the rows most worth deleting, and bounds what any other could gain.

Every row is taken times √ω. With its weight s = k(q, x), its residual e and its leverage h,
deleting it lowers the estimate by s·e/(1 − h). Its gain is that move, signed towards the goal.
"""

import operator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block, Tally
from eqk._data import Chunk
from eqk._engine import fold
from eqk._inference.downdates import Downdated
from eqk._matrix.factor import Factor

if TYPE_CHECKING:
    from scipy.sparse import csr_array

POOL_ROWS = 4096  # a step among this many costs about as much as its Python
_POOL_ENTRIES = 1 << 22
_SLAB_ENTRIES = 1 << 20
_LEVERAGE_PART = 8  # one row for every so many is held for its leverage, to tighten the bound
_SAME_ROW = 1e-6  # of the sum of a product's terms: far above rounding, far below another row


class Outside(NamedTuple):
    """The largest values among the rows that are not candidates, or 0."""

    gain: float = 0.0
    weight: float = 0.0  # |s|·√h/(1 − h)
    residual: float = 0.0  # |e|·√h/(1 − h)
    leverage: float = 0.0

    def joined(self, other: "Outside") -> "Outside":
        return Outside(*map(max, self, other))

    def bound(self, weight_drift: float, residual_drift: float, growth: float) -> float:
        """Return the most that any of them can gain after some more deletions.

        By Cauchy-Schwarz, s and e have moved by at most √h times their drifts, which are the
        distances that their whitened forms have moved. And h has grown by at most `growth` times.
        """
        h = self.leverage
        if growth * h >= 1:
            return np.inf
        first_order = self.weight * residual_drift + self.residual * weight_drift
        second_order = weight_drift * residual_drift * h / (1 - h)
        return (self.gain + first_order + second_order) * ((1 - h) / (1 - growth * h))


class Candidates(NamedTuple):
    """Some rows, in the order of their numbers, and what is known of the rest."""

    numbers: Array
    weight: Array
    residual: Array
    leverage: Array
    outside: Outside

    def joined(self, other: "Candidates") -> "Candidates":
        numbers, weight, residual, leverage = map(np.append, self[:-1], other[:-1])
        return Candidates(numbers, weight, residual, leverage, self.outside.joined(other.outside))

    def best(self, size: int, direction: float) -> "Candidates":
        """Keep the rows of most gain, and a few of most leverage."""
        if len(self.numbers) <= size:
            return self
        h = self.leverage
        inflation = 1 / (1 - h)
        gain = -direction * self.weight * self.residual * inflation
        kept = np.union1d(_largest(gain, size), _largest(h, size // _LEVERAGE_PART + 1))
        inflation[kept] = gain[kept] = 0
        reach = np.sqrt(h) * inflation
        outside = Outside(
            float(gain.max()),
            float(np.abs(self.weight * reach).max()),
            float(np.abs(self.residual * reach).max()),
            float(h.max(where=inflation > 0, initial=0)),
        )
        numbers, weight, residual, leverage = (values[kept] for values in self[:-1])
        return Candidates(numbers, weight, residual, leverage, self.outside.joined(outside))


def _largest(values: Array, count: int) -> Array:
    """Return the places of the largest values. Of equal ones, the first are taken."""
    least = np.partition(values, -count)[-count]
    above = np.flatnonzero(values > least)
    return np.append(above, np.flatnonzero(values == least)[: count - len(above)])


def _among(numbers: Array, chunk: Chunk) -> Array:
    """Return the places in a chunk of those of some sorted row numbers that it has."""
    start = chunk.numbers[0] if chunk.n else 0
    first, last = np.searchsorted(numbers, [start, start + chunk.n])
    return numbers[first:last] - start


def find_candidates(
    factor: Factor, state: Downdated, gone: Array, direction: float
) -> Candidates | None:
    """Measure every row but those whose sorted numbers are `gone`, and keep the best."""
    model, recipe = state.model, factor.recipe
    size = min(POOL_ROWS, max(64, _POOL_ENTRIES // model.design.nonzeros))

    def task(chunk: Chunk, block: Block) -> tuple[Candidates, Tally | None]:
        weight, residual, leverage = np.empty((3, chunk.n))
        block, plain = block._replace(scale=None), block.plain()
        outcome = model.covariance.norms(block, state.residual_form, leverage, residual)
        tally = recipe.check(outcome, chunk)
        form = state.weight_form[:, None]
        recipe.check(kernels().project(plain, form, weight[:, None], np.nan), chunk)
        for columns in state.added_root():
            added = np.empty((chunk.n, columns.shape[1]))
            recipe.check(kernels().project(plain, columns, added, np.nan), chunk)
            leverage += np.einsum("ij,ij->i", added, added)
        if block.weights is not None:
            roots = np.sqrt(block.weights, dtype=np.float64)
            weight, residual, leverage = weight * roots, residual * roots, leverage * roots**2
        can_go = (leverage > 0) & (leverage < 1 - model.tolerance)  # false for a dropped row
        can_go[_among(gone, chunk)] = False
        places = np.flatnonzero(can_go)
        numbers = places + (chunk.numbers[0] if chunk.n else 0)
        found = Candidates(numbers, weight[places], residual[places], leverage[places], Outside())
        return found.best(size, direction), tally

    def merge(a: Candidates, b: Candidates) -> Candidates:
        return a.joined(b).best(size, direction)

    flops = model.flops + 2 * model.design.nonzeros * (state.height + 1) + 300
    work = model.design.work(flops, temporaries=12 + state.height)
    return factor.fold(task, merge, work, numbered=True)


def read_rows(factor: Factor, state: Downdated, found: Candidates) -> "csr_array":
    """Return the candidates' √ω·z, from another pass."""
    from scipy import sparse

    model, recipe, numbers = state.model, factor.recipe, found.numbers
    step = max(1, _SLAB_ENTRIES // factor.depth)

    def task(chunk: Chunk) -> "list[csr_array]":
        places, slabs = _among(numbers, chunk), []
        for start in range(0, len(places), step):
            part = chunk.part(places[start : start + step], chunk.start)
            block = recipe.plain_block(part)
            assert block.y is not None
            z = np.empty((part.n, factor.depth + 1))
            model.inputs(part, block, z[:, :-1])
            z[:, -1] = np.subtract(block.y, block.shift[-1], dtype=np.float64)
            if block.weights is not None:
                z *= np.sqrt(block.weights, dtype=np.float64)[:, None]
            slabs.append(sparse.csr_array(z))
        return slabs

    slabs = fold(factor.rows, task, operator.add, model.design.work(), numbered=True)
    if slabs:
        rows, form = sparse.csr_array(sparse.vstack(slabs)), state.residual_form
        if rows.shape[0] == len(numbers):
            gaps = np.abs(rows @ form - found.residual)
            if (gaps <= _SAME_ROW * (abs(rows) @ np.abs(form))).all():
                return rows[:, :-1]
    raise ValueError(
        "X gave other rows, or another order, from one pass to the next, so a row's number does "
        "not say which it is. Give the rows in a fixed order."
    )
