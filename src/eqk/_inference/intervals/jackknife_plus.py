"""The jackknife+ of Barber, Candès, Ramdas and Tibshirani (2021), without refits.

Without row n, the prediction at x is less by k(x, xₙ)·ωₙ·eₙ/(1 − hₙ).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from eqk._forms.row_model import RowModel
from eqk._inference.intervals.conformal import (
    leave_out,
    refuse_noiseless,
    require_precisions,
    share_outside,
    tail_rank,
    warn_of_too_few,
)
from eqk._inference.intervals.extremes import Least
from eqk._matrix.factor import Factor
from eqk._matrix.row_pass import Pass
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.model import Model, row_weights
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.queries import as_question
from eqk._posterior.rounding import for_smoother
from eqk._rows import Chunk
from eqk._support.machine import require_memory

_PANEL_BYTES = 128 << 20
_MOST_QUERIES = 256  # in a panel; more would leave a task too few rows
_COPIES = 5  # of a tail: it grows to twice its size, is joined in a copy, and is cut to a third
_LEAST_ROWS = 256  # that a task holds, however short the tails


def _noise_scales(model: Model, queries: Factor, count: int) -> Array:
    """Return 1/√ω for each query's new target."""
    rows = model.response.weighted(queries.rows)
    if not rows.has("weights"):
        return np.full(count, model.sums.gram.typical_weight**-0.5)
    # The constant's column, scaled, is each row's weight.
    constant = np.eye(queries.depth, 1)[:, 0]
    weights = Pass(rows, replace(queries.recipe, scale=row_weights)).project(constant, lazy=False)
    with np.errstate(divide="ignore"):
        return weights**-0.5


def _tails(
    row_model: RowModel, training: Pass, directions: Array, scales: Array, keep: int
) -> Least:
    """Return the least of low − mean and mean − high, in shape (2, queries, targets, rows)."""
    recipe, n_queries, n_targets = training.recipe, directions.shape[1], row_model.n_targets

    def task(chunk: Chunk, block: Block) -> tuple[Least, Tally | None]:
        rows, tally = leave_out(row_model, chunk, block)
        kernel = np.empty((n_queries, chunk.n))
        recipe.check(kernels().project(block.plain(), directions, kernel.T, np.nan), chunk)
        moves = kernel.compress(rows.counts, axis=1)[:, None] * (rows.weights * rows.residual)
        reach = np.abs(rows.residual) * np.sqrt(rows.weights) * scales[:, None, None]
        ends = np.empty((2, *moves.shape))
        np.subtract(-reach, moves, ends[0])
        np.subtract(moves, reach, ends[1])
        return Least(ends, keep), tally

    design, columns = row_model.design, n_queries * n_targets
    flops = row_model.flops + 2 * design.nonzeros * (n_queries + n_targets) + 100 * columns
    work = design.work(flops, temporaries=5 + 6 * columns)
    tails = training.fold(task, Least.absorb, work)
    return tails or Least(np.empty((2, n_queries, n_targets, 0)), keep)


def jackknife_plus(
    post: Posterior,
    Xq: Any,
    X: Any,
    y: Any = None,
    *,
    level: float = 0.95,
    weights: Any = None,
    offset: Any = None,
    query_offset: Any = None,
) -> tuple[Array, Array]:
    """Return the jackknife+ interval for a new target at each query, exactly, at fixed α and β.

    Each training row gives the prediction without it, less and plus the size of its leave-one-out
    residual. The ends are the ⌊(n + 1)·(1 − level)⌋th lowest and highest of those. The time is
    that of queries × rows; at large N, `calibrate` costs far less.

    Parameters
    ----------
    post : Posterior
        The fitted model. Several targets get an interval each.
    Xq : rows
        The rows to predict at.
    X, y, weights, offset
        The training rows, in any order. Those of weight 0 or leverage 1 do not count. A residual
        is rescaled to the query's weight, which is found as `Posterior.predictive` finds it.
    query_offset : optional
        The offset of `Xq`, as for `Posterior.predict`.
    level : float
        The share of new targets to hold. For exchangeable rows, 2·level − 1 is guaranteed.

    Returns
    -------
    low, high : ndarray
        Each has the shape of `post.predict(Xq)`.
    """
    model, share = model_of(post), share_outside(level)
    require_precisions(model, "jackknife_plus")
    refuse_noiseless(Xq)
    solution, training = model.solution, model.training(model.rows_with_y(X, y, weights, offset))
    keep = max(1, tail_rank(share, post.n_rows))
    tail_entries = 2 * solution.n_targets * _COPIES * max(keep, _LEAST_ROWS)
    query_bytes = 8 * (tail_entries + 2 * (training.depth + solution.root.rank))
    advice = "Use eqk.calibrate, whose memory does not grow with the rows."
    require_memory(query_bytes, f"The jackknife+ of one query on {post.n_rows:,} rows", advice)

    question = as_question(Xq, solution).with_offset(model.response, query_offset)
    queries = for_smoother(solution, question.factor(solution, question.rows, model.sums.drop))
    mean = queries.project(question.predictors(solution, solution.predictors), lazy=False)
    reach = np.full((2, *mean.shape), np.inf)
    row_model, scales = RowModel.of(solution), _noise_scales(model, queries, len(mean))
    panel_size = min(max(1, _PANEL_BYTES // query_bytes), _MOST_QUERIES)
    for span, whitened in queries.lopsided().panels(panel_size):
        with one_blas_thread:  # a missing query is NaN, and gets that from its mean
            directions = solution.root.lopsided().colour(np.nan_to_num(whitened).T)
        tails = _tails(row_model, training, np.ascontiguousarray(directions), scales[span], keep)
        if not (rank := tail_rank(share, tails.n_rows)):
            warn_of_too_few(share, tails.n_rows, level)
            break
        reach[:, span] = -tails.at(rank)
        del tails  # before the next panel's are made
    shaped = model.sums.targets.shaped
    return shaped(mean - reach[0]), shaped(mean + reach[1])
