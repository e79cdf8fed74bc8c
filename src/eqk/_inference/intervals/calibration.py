"""Intervals whose shape comes from the leave-one-out residuals, and not from a Gaussian."""

from typing import Any, Self

import numpy as np

from eqk._design.histogram import Histogram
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
from eqk._numerics.block import Array, Block, Tally
from eqk._posterior.posterior import Posterior, model_of
from eqk._rows import Chunk
from eqk._support.machine import require_memory

_BINS = 1 << 18  # enough to keep 12 bits of each of 10⁹ Gaussian scores
_EXTREMES = 1 << 16  # kept exactly at each end, where one bin could be much of a tail
_BYTES_A_BIN = 96  # in the total, in what waits and in their merger, with the extremes


class _Scores:
    """A histogram of each target's scores. Small batches wait, as a merger visits every bin."""

    def __init__(self, scores: Array) -> None:
        self._n_waiting = scores.shape[1]
        self.extremes = Least(np.stack([scores, -scores]), _EXTREMES)
        self._waiting = [scores]
        self._histograms: list[Histogram] = []
        if self._n_waiting >= _BINS // 4:
            self.histograms()  # on the task's own thread

    def _add(self, histograms: list[Histogram]) -> None:
        if not self._histograms:
            self._histograms = histograms
        elif histograms:
            pairs = zip(self._histograms, histograms, strict=True)
            self._histograms = [ours.merged(theirs) for ours, theirs in pairs]

    def histograms(self) -> list[Histogram]:
        """Count what waits, and return the histograms: none if there are no rows."""
        if self._n_waiting:
            self._add([Histogram.of(scores, _BINS) for scores in np.hstack(self._waiting)])
        self._waiting, self._n_waiting = [], 0
        return self._histograms

    def absorb(self, other: Self) -> "_Scores":
        self.extremes.absorb(other.extremes)
        self._add(other._histograms)
        if other._n_waiting:
            self._waiting += other._waiting
            self._n_waiting += other._n_waiting
        if self._n_waiting >= _BINS:
            self.histograms()
        return self


class Calibration:
    """A posterior, and the distribution of its standardised residuals. `calibrate` makes one."""

    def __init__(self, post: Posterior, scores: _Scores) -> None:
        self._post, self._n_rows = post, scores.extremes.n_rows
        self._histograms = scores.histograms()
        self._extremes = scores.extremes.ordered()  # (2, targets, ranks): of score and of −score

    def _ends(self, rank: int) -> tuple[Array, Array]:
        """Return each target's score of that rank from either end, rounded outward."""
        if rank <= _EXTREMES:
            return self._extremes[0, :, rank - 1], -self._extremes[1, :, rank - 1]
        low = [histogram.bounds(rank)[0] for histogram in self._histograms]
        high = [histogram.bounds(self._n_rows + 1 - rank)[1] for histogram in self._histograms]
        return np.array(low), np.array(high)

    def __repr__(self) -> str:
        return f"<Calibration on {self._n_rows:,} rows>"

    def interval(
        self, Xq: Any, level: float = 0.95, *, weights: Any = None, offset: Any = None
    ) -> tuple[Array, Array]:
        """Return (low, high). A new target falls beyond each with chance (1 − level)/2.

        Parameters
        ----------
        Xq : rows
            The rows to predict at.
        level : float
            The share of new targets that their intervals are to hold.
        weights : array or column name, optional
            The new targets' precision weights; by default as for `Posterior.predictive`.
        offset : optional
            As for `Posterior.predict`.
        """
        share = share_outside(level) / 2
        refuse_noiseless(Xq)
        predictive = self._post.predictive(Xq, weights=weights, offset=offset)
        if rank := tail_rank(share, self._n_rows):
            low, high = self._ends(rank)
        else:
            warn_of_too_few(share, self._n_rows, level)
            low, high = np.array([-np.inf]), np.array([np.inf])
        return predictive.mean + predictive.std * low, predictive.mean + predictive.std * high


def calibrate(
    post: Posterior, X: Any, y: Any = None, *, weights: Any = None, offset: Any = None
) -> Calibration:
    """Learn the shape of the noise in one pass, for intervals that are right in each tail.

    An interval is the mean plus the predictive std times two order statistics of the training
    rows' `loo_residual / loo_std`: the ⌊(n + 1)·(1 − level)/2⌋th from each end. They are exact up
    to 262,144 rows, and in any tail of up to 65,536. Others are rounded outward, by under 0.025%
    for 10⁹ rows of Gaussian noise, so that memory stays bounded.

    Parameters
    ----------
    post : Posterior
        The fitted model. Several targets are calibrated each on its own.
    X, y, weights, offset
        The training rows, in any order. Those of weight 0 or leverage 1 do not count.

    Returns
    -------
    object
        Its `.interval(Xq, level=0.95, *, weights=None, offset=None)` returns (low, high), for new
        targets. It can be pickled, and holds all that the posterior does, with the
        training rows' standardised residuals.
    """
    model = model_of(post)
    require_precisions(model, "calibrate")
    training, solution = model.training(model.rows_with_y(X, y, weights, offset)), model.solution
    n_targets, betas = solution.n_targets, solution.betas[:, None]
    memory = _BYTES_A_BIN * n_targets * min(post.n_rows, _BINS)
    require_memory(memory, f"Calibrating {n_targets:,} targets", "Choose one with post.target(j).")
    row_model = RowModel.of(solution)

    def task(chunk: Chunk, block: Block) -> tuple[_Scores, Tally | None]:
        rows, tally = leave_out(row_model, chunk, block)
        return _Scores(rows.residual * np.sqrt(betas * (rows.weights * rows.remainder))), tally

    design = row_model.design
    flops = row_model.flops + n_targets * (2 * design.nonzeros + 200)  # the last for sorting
    scores = training.fold(task, _Scores.absorb, design.work(flops, temporaries=5 + 7 * n_targets))
    return Calibration(post, scores or _Scores(np.empty((n_targets, 0))))
