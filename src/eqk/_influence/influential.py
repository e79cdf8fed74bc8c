"""The few rows whose deletion takes an estimate across a value."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._forms.row_model import RowModel
from eqk._influence.candidates import find_candidates, pool_size, read_rows
from eqk._influence.downdates import Downdated
from eqk._influence.one_estimate import one_estimate
from eqk._influence.refits import refit, value_in
from eqk._matrix.row_pass import Pass
from eqk._numerics.block import Array
from eqk._numerics.threads import checkpoint
from eqk._posterior.estimates.result import Estimates
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.predictive import frozen
from eqk._support.printing import Printed, Section, Table, counted, figures, more

_DELETIONS_SHOWN = 20
_MOST_REFITS = 5  # that find the value not yet reached, and let the search go on
_DENSE_ENOUGH = 0.25  # the share of nonzeros from which a dense product is the quicker


@dataclass(frozen=True, eq=False, repr=False)
class InfluentialSet(Printed):
    """Rows to delete, and what becomes of the estimate.

    Attributes
    ----------
    index : ndarray
        The rows' positions, in the order of their deletion.
    path : ndarray, shape (deletions,)
        The estimate, or the end of its interval, after each deletion of a row or a group. Where
        several went between one refit and the next, it is NaN for all but the last of them.
    reached : bool
        Whether that got to the value.
    groups : ndarray or None
        The labels of the groups that were deleted whole, in order.
    estimates : Estimates or None
        If the aim was an end of the interval: what `infer` gives for the fit without the rows.
    """

    index: Array
    path: Array
    reached: bool
    groups: Array | None = None
    estimates: Estimates | None = None

    def _sections(self) -> list[Section]:
        count, outcome = len(self.path), "reached" if self.reached else "not reached"
        name, deleted = ("index", self.index) if self.groups is None else ("group", self.groups)

        def row(step: int) -> list[str]:
            return [f"{step + 1:,}", str(deleted[step]), *figures(self.path[step])]

        rows = [row(step) for step in range(min(count, _DELETIONS_SHOWN - 1))]
        if count >= _DELETIONS_SHOWN:  # the last says where the estimate ends
            rows += [*more(count - _DELETIONS_SHOWN), row(count - 1)]
        size = counted(len(self.index), "row")
        size += "" if self.groups is None else f" in {counted(count, 'group')}"
        title = f"InfluentialSet of {size}, {outcome}"
        return [[title, Table(["deleted", name, "path"], rows)] if rows else [title]]


def _from_one_pool(
    training: Pass, state: Downdated, gone: list[int], direction: float, size: int
) -> Iterator[tuple[int, float]]:
    """Delete candidates while the best of all rows is surely among them. Yield each one's gain.

    Rows that are deleted, or that never can be, are added to `gone`.
    """
    numbers = np.sort(np.array(gone, dtype=np.int64))
    found = find_candidates(training, state, numbers, direction, size)
    if found is None or not len(found.numbers):
        return
    rows = read_rows(training, state, found)
    used = np.unique(rows.indices)
    pool = rows[:, used]
    if pool.nnz > _DENSE_ENOUGH * math.prod(pool.shape):
        pool = pool.toarray(order="F")
    weight, residual, remainder = found.weight, found.residual, 1 - found.leverage
    tolerance, is_open = state.model.tolerance, np.ones(len(weight), dtype=bool)
    weight_drift, residual_drift = np.zeros((2, state.model.root.rank))
    growth, before = 1.0, len(gone)
    while True:
        checkpoint()
        is_open &= remainder > tolerance
        gains = np.zeros(len(weight))
        np.divide(-direction * weight * residual, remainder, out=gains, where=is_open)
        i = int(gains.argmax())
        drifts = math.sqrt(weight_drift @ weight_drift), math.sqrt(residual_drift @ residual_drift)
        # The first is the best of all by the pass itself, even if it ties with a row outside.
        bound = found.outside.bound(*drifts, growth) if len(gone) > before else 0
        if gains[i] <= 0 or gains[i] < bound:
            return
        is_open[i] = False
        gone.append(int(found.numbers[i]))
        entries = slice(rows.indptr[i], rows.indptr[i + 1])
        pull = state.pull(rows.indices[entries], rows.data[entries])
        s, e, rest = float(weight[i]), float(residual[i]), float(remainder[i])
        stretch = float(pull.whitened @ pull.whitened)  # by which h magnifies the fit's rounding
        if rest <= tolerance * stretch:
            continue
        state.delete(pull, s, e, rest)
        kernel = pool @ pull.inputs[used]
        weight += kernel * (s / rest)
        residual += kernel * (e / rest)
        remainder -= kernel**2 / rest
        weight_drift += pull.whitened * (s / rest)
        residual_drift += pull.whitened * (e / rest)
        growth += stretch / rest
        yield gone[-1], float(gains[i])
        if found.has_copies[i]:
            return


def _greedy(
    training: Pass, state: Downdated, direction: float, n_rows: int
) -> Iterator[tuple[int, float]]:
    """Yield each deleted row's number and gain, until no row has any."""
    gone: list[int] = []
    nonzeros = state.model.design.nonzeros
    size = pool_size(nonzeros)
    while True:
        before = len(gone)
        yield from _from_one_pool(training, state, gone, direction, size)
        if len(gone) == before:
            return
        size = pool_size(nonzeros, size, len(gone) - before, n_rows)


def by_downdates(
    post: Posterior, query: Any, training: Pass, crosses: float, most: int
) -> InfluentialSet:
    """Delete the row that moves an estimate furthest towards a value, until it is there."""
    model = model_of(post)
    index: list[int] = []
    path: list[float] = []
    n_refits = confirmed = 0
    gains, _ = one_estimate(post, query)
    start = float(np.asarray(post.predict(query, scale="link")).item())
    direction, moved, reached = math.copysign(1, crosses - start), 0.0, start == crosses
    state = Downdated(RowModel.of(model.solution), gains)
    steps = _greedy(training, state, direction, post.n_rows)

    def refitted() -> float:
        rows = training.rows.select(np.delete(np.arange(training.rows.count()), index))
        return value_in(refit(model, rows), query)

    while not reached and len(index) < most and (step := next(steps, None)):
        number, gain = step
        moved += gain
        index.append(number)
        path.append(start + direction * moved)
        reached = direction * (path[-1] - crosses) >= 0
        if reached and model.mode is not None and n_refits < _MOST_REFITS:
            path[-1], n_refits = refitted(), n_refits + 1
            moved, confirmed = direction * (path[-1] - start), len(index)
            reached = direction * (path[-1] - crosses) >= 0
    if model.mode is not None and confirmed < len(index):
        path[-1] = refitted()
        reached = direction * (path[-1] - crosses) >= 0
    return InfluentialSet(
        frozen(np.array(index, dtype=np.int64)), frozen(np.array(path)), bool(reached)
    )
