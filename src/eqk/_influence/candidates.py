"""A pass that finds the rows most worth deleting, and bounds what any other could gain.

Every row is taken times √ω. With its weight s = k(q, x), its residual e and its leverage h,
deleting it lowers the estimate by s·e/(1 − h). Its gain is that move, signed towards the goal.
"""

import operator
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eqk._engine import fold
from eqk._influence.downdates import Downdated
from eqk._matrix.row_pass import Pass
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.sparse_rows import sparse_rows
from eqk._rows import Chunk

POOL_ROWS = 4096  # a step among this many costs about as much as its Python
_POOL_ENTRIES = 1 << 22
POOL_GROWTH = 4
_PASS_STEPS = 8  # a pass costs about as much as so many steps among all its rows
_HELD_ENTRIES = 1 << 24  # of the root that deletions add; a larger one is made again by each task
_LEVERAGE_PART = 8  # one row for every so many is held for its leverage, to tighten the bound
_COPIES_PART = 16  # copies of one row may fill only one such part of the pool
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
    fingerprint: Array  # a random projection of z
    has_copies: Array  # whether it stands for later copies of itself, which `outside` ignores
    outside: Outside

    @classmethod
    def of(cls, columns: Iterable[Array], outside: Outside) -> "Candidates":
        return cls._make([*columns, outside])

    @property
    def columns(self) -> tuple[Array, ...]:
        return self[:-1]

    def joined(self, other: "Candidates") -> "Candidates":
        columns = (np.append(a, b) for a, b in zip(self.columns, other.columns, strict=True))
        return Candidates.of(columns, self.outside.joined(other.outside))

    def gains(self, direction: float) -> Array:
        return -direction * self.weight * self.residual / (1 - self.leverage)

    def _with_few_copies(self, most: int) -> "Candidates":
        """Keep the first copies of each row. In discrete data no bound parts a row from them."""
        keys = np.stack([self.leverage, self.residual, self.fingerprint])
        order, places = np.lexsort(keys), np.arange(len(self.numbers))
        is_first = np.append(True, np.diff(keys[:, order]).any(axis=0))
        earlier = np.empty_like(places)
        earlier[order] = places - np.maximum.accumulate(places * is_first)
        marked = self._replace(has_copies=self.has_copies | (earlier == most - 1))
        return Candidates.of((column[earlier < most] for column in marked.columns), self.outside)

    def best(self, size: int, direction: float) -> "Candidates":
        """Keep the rows of most gain, and a few of most leverage."""
        if len(self.numbers) <= size:
            return self
        gains = self.gains(direction)
        has_ties = len(np.unique(np.partition(gains, -size)[-size:])) < size
        rows = self._with_few_copies(size // _COPIES_PART + 1) if has_ties else self
        if len(rows.numbers) <= size:
            return rows
        h, gains = rows.leverage, rows.gains(direction) if has_ties else gains
        kept = np.union1d(_largest(gains, size), _largest(h, size // _LEVERAGE_PART + 1))
        reach = np.sqrt(h) / (1 - h)
        reach[kept] = gains[kept] = 0
        outside = Outside(
            float(gains.max()),
            float(np.abs(rows.weight * reach).max()),
            float(np.abs(rows.residual * reach).max()),
            float(h.max(where=reach > 0, initial=0)),
        )
        return Candidates.of((c[kept] for c in rows.columns), rows.outside.joined(outside))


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


def pool_size(nonzeros: int, last: int = 0, served: int = 0, n_rows: int = 0) -> int:
    """Return how many rows to hold: more, if the `last` served too few deletions to repay a pass.

    Where leverages are high, as with small fixed effects, no bound parts a pool from the rest.
    """
    grown = last * POOL_GROWTH if last * served < _PASS_STEPS * n_rows else last
    return min(grown or POOL_ROWS, max(64, _POOL_ENTRIES // nonzeros))


def find_candidates(
    training: Pass, state: Downdated, gone: Array, direction: float, size: int
) -> Candidates | None:
    """Measure every row but those whose sorted numbers are `gone`, and keep the best."""
    model, recipe = state.model, training.recipe
    probe = model.root.colour(np.random.default_rng(0).normal(size=(model.root.rank, 1)))
    forms = np.ascontiguousarray(np.column_stack([state.weight_form, probe]))
    added_entries = state.height * training.depth
    held = list(state.added_root()) if added_entries <= _HELD_ENTRIES else None

    def task(chunk: Chunk, block: Block) -> tuple[Candidates, Tally | None]:
        (residual, leverage), products = np.empty((2, 2, chunk.n))
        block, plain = block._replace(scale=None), block.plain()
        outcome = model.root.norms(block, state.residual_form, leverage, residual)
        tally = recipe.check(outcome, chunk)
        recipe.check(kernels().project(plain, forms, products.T, np.nan), chunk)
        weight, fingerprint = products
        for columns in state.added_root() if held is None else held:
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
        measures = (values[places] for values in (weight, residual, leverage, fingerprint))
        found = Candidates.of([numbers, *measures, np.zeros(len(places), dtype=bool)], Outside())
        return found.best(size, direction), tally

    def merge(a: Candidates, b: Candidates) -> Candidates:
        return a.joined(b).best(size, direction)

    flops = model.flops + 2 * model.design.nonzeros * (state.height + 1) + 300
    work = model.design.work(flops, temporaries=16 + state.height)
    if held is None:  # so the tasks must be long
        work = work._replace(per_task=100 * added_entries, memory=8 * added_entries)
    return training.fold(task, merge, work, numbered=True)


def read_rows(training: Pass, state: Downdated, found: Candidates) -> sparse.csr_array:
    """Return the candidates' √ω·z, from another pass."""
    model, recipe, numbers = state.model, training.recipe, found.numbers

    def task(chunk: Chunk) -> list[sparse.csr_array]:
        if not len(places := _among(numbers, chunk)):
            return []
        part = chunk.part(places, chunk.start)
        block = recipe.plain_block(part)
        assert block.y is not None
        inputs, _, outcome = sparse_rows(block._replace(scale=None))
        model.design.check(outcome, part, drop=block.drop)
        target = np.subtract(block.y, block.shift[-1], dtype=np.float64).reshape(-1, 1)
        z = sparse.hstack([inputs, sparse.csr_array(target)], format="csr")
        if block.weights is not None:
            z.data *= np.repeat(np.sqrt(block.weights, dtype=np.float64), np.diff(z.indptr))
        z.sum_duplicates()
        z.eliminate_zeros()
        return [z]

    slabs = fold(training.rows, task, operator.add, model.design.work(), numbered=True)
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
