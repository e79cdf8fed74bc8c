"""The few rows whose deletion takes an estimate across a value."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._fit.likelihood.laplace import at_mode
from eqk._forms.problem import Settings
from eqk._forms.row_model import RowModel
from eqk._forms.training import Training
from eqk._influence.candidates import find_candidates, read_rows
from eqk._influence.downdates import Downdated
from eqk._influence.one_estimate import named, one_estimate
from eqk._matrix.row_pass import Pass
from eqk._numerics.block import Array
from eqk._numerics.threads import checkpoint, one_blas_thread
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.predictive import frozen
from eqk._posterior.queries import as_question
from eqk._posterior.questions import Contrast
from eqk._sources import Rows
from eqk._support.errors import whole
from eqk._support.printing import Printed, Section, Table, counted, figures, more

_DELETIONS_SHOWN = 20
_MOST_REFITS = 5  # that find the value not yet reached, and let the search go on
_DENSE_ENOUGH = 0.25  # the share of nonzeros from which a dense product is the quicker


@dataclass(frozen=True, eq=False, repr=False)
class InfluentialSet(Printed):
    """Rows to delete, and what becomes of the estimate.

    Attributes
    ----------
    index : ndarray, shape (deletions,)
        The rows' positions, in the order of their deletion.
    path : ndarray, shape (deletions,)
        The estimate after each deletion.
    reached : bool
        Whether the estimate got to the value.
    """

    index: Array
    path: Array
    reached: bool

    def _sections(self) -> list[Section]:
        count, outcome = len(self.index), "reached" if self.reached else "not reached"

        def row(step: int) -> list[str]:
            return [f"{step + 1:,}", str(self.index[step]), *figures(self.path[step])]

        rows = [row(step) for step in range(min(count, _DELETIONS_SHOWN - 1))]
        if count >= _DELETIONS_SHOWN:  # the last says where the estimate ends
            rows += [*more(count - _DELETIONS_SHOWN), row(count - 1)]
        title = f"InfluentialSet of {counted(count, 'row')}, {outcome}"
        return [[title, Table(["deleted", "index", "path"], rows)] if rows else [title]]


def _from_one_pool(
    training: Pass, state: Downdated, gone: list[int], direction: float
) -> Iterator[tuple[int, float]]:
    """Delete candidates while the best of all rows is surely among them. Yield each one's gain.

    Rows that are deleted, or that never can be, are added to `gone`.
    """
    found = find_candidates(training, state, np.sort(np.array(gone, dtype=np.int64)), direction)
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


def _greedy(training: Pass, state: Downdated, direction: float) -> Iterator[tuple[int, float]]:
    """Yield each deleted row's number and gain, until no row has any."""
    gone: list[int] = []
    while True:
        before = len(gone)
        yield from _from_one_pool(training, state, gone, direction)
        if len(gone) == before:
            return


def _refitted(post: Posterior, query: Any, rows: Rows, index: list[int]) -> float:
    """Return a family's estimate without some rows, under the same priors."""
    model = model_of(post)
    solution, is_kept = model.solution, np.ones(rows.count(), dtype=bool)
    assert model.mode is not None
    is_kept[index] = False
    training = Training(rows.select(is_kept), solution.design, model.sums.drop)
    settings = Settings(
        solution.alphas[:, 0].tolist(), float(solution.betas[0]), solution.intercept
    )
    family, spread = model.mode.working.family, model.sums.given_spread
    refit = at_mode(family, training, settings, solution, spread=spread)
    query = named(post, query)
    question = as_question(query, solution)
    if isinstance(question, Contrast) and question.exactly is not None:
        return question.exactly(refit)
    return float(np.ravel(Posterior(refit).predict(query, scale="link"))[0])


def influential_set(
    post: Posterior,
    query: Any,
    X: Any,
    y: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    crosses: float = 0.0,
    most: int | None = None,
) -> InfluentialSet:
    """Delete rows, one at a time, until an estimate reaches a value.

    Each step deletes the row whose removal now moves the estimate furthest towards the value,
    exactly, with α, β and the settled basis as they are. A smaller set may exist. A row that alone
    determines a direction is never taken, and the search ends early if no row helps.

    Under a family each step is one of Newton's, and a refit gives the last value. A row to predict
    at then stands for its η.

    Parameters
    ----------
    post : Posterior
        The fitted model, of one target.
    query : str, row or query
        A coefficient's name, one row to predict at, or a query of one row.
    X, y, weights, offset
        The training rows. They are read several times, and must keep their order.
    crosses : float
        The value to reach.
    most : int, optional
        The most rows to delete. By default 1% of those that count, and at least one.

    Returns
    -------
    InfluentialSet
        `.index`, `.path` and `.reached`.
    """
    if isinstance(crosses, bool) or not isinstance(crosses, numbers.Real):
        raise TypeError(f"crosses must be a number, not {type(crosses).__name__}.")
    if not math.isfinite(crosses):
        raise ValueError(f"crosses must be finite, not {crosses}.")
    model = model_of(post)
    model.require_one_target("influential_set")
    most = max(1, model.sums.gram.count // 100) if most is None else whole("most", most)
    training = model.training(model.rows_with_y(X, y, weights, offset))
    if not training.rows.source.replayable:
        raise ValueError(
            "influential_set reads X several times, but an iterator can be read only once. Pass a "
            "function that returns a new one."
        )
    index: list[int] = []
    path: list[float] = []
    n_refits = confirmed = 0
    with one_blas_thread:
        gains, _ = one_estimate(post, query)
        start = float(np.ravel(post.predict(named(post, query), scale="link"))[0])
        direction, moved, reached = math.copysign(1, crosses - start), 0.0, start == crosses
        steps = _greedy(training, Downdated(RowModel.of(model.solution), gains), direction)
        while not reached and len(index) < most and (step := next(steps, None)):
            number, gain = step
            moved += gain
            index.append(number)
            path.append(start + direction * moved)
            reached = direction * (path[-1] - crosses) >= 0
            if reached and model.mode is not None and n_refits < _MOST_REFITS:
                path[-1], n_refits = _refitted(post, query, training.rows, index), n_refits + 1
                moved, confirmed = direction * (path[-1] - start), len(index)
                reached = direction * (path[-1] - crosses) >= 0
        if model.mode is not None and confirmed < len(index):
            path[-1] = _refitted(post, query, training.rows, index)
            reached = direction * (path[-1] - crosses) >= 0
    return InfluentialSet(
        frozen(np.array(index, dtype=np.int64)), frozen(np.array(path)), bool(reached)
    )
