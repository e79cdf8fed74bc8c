"""Intervals whose shape comes from the residuals, and not from a Gaussian."""

from dataclasses import replace
from typing import Any

import numpy as np

from eqk._design.label_checks import check_groups
from eqk._engine import Output, fold, map_rows
from eqk._forms.row_model import RowModel
from eqk._inference.intervals.conformal import (
    leave_out,
    refuse_noiseless,
    require_precisions,
    share_outside,
    tail_rank,
    warn_of_too_few,
)
from eqk._inference.intervals.held_out import Forecasts, HeldOut, were_fitted
from eqk._inference.intervals.ranks import GroupScores, Ranks, require_score_room
from eqk._inference.intervals.strata import Strata, strata_of
from eqk._numerics.block import MISSING_CODE, UNSEEN_CODE, Array
from eqk._posterior.model import Model
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.predictive import frozen
from eqk._posterior.queries import as_question
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.errors import flag
from eqk._support.printing import counted

_Found = tuple[GroupScores, Array, Any]  # and the sums of `HeldOut`, and the tally
_TOO_NARROW = (
    "As held-out rows they would give intervals that are too narrow. Pass only rows that the fit "
    "did not see, or all the training rows without held_out=True."
)


class Calibration:
    """A posterior, and the distribution of its standardised residuals. `calibrate` makes one."""

    def __init__(self, post: Posterior, scores: GroupScores, strata: Strata | None) -> None:
        self._post, self._strata, self._book = post, strata, scores.book
        self._groups = list(map(Ranks, scores.groups))

    def __repr__(self) -> str:
        text = f"Calibration on {sum(group.n_rows for group in self._groups):,} rows"
        if self._strata is not None:
            text += f", in {counted(len(self._groups), 'group')} by {self._strata.column!r}"
        return f"<{text}>"

    @property
    def edges(self) -> Array | None:
        """Where each bin of `by` but the first begins, or None if there are no bins."""
        return None if self._strata is None else frozen(self._strata.edges)

    def interval(
        self, Xq: Any, level: float = 0.95, *, weights: Any = None, offset: Any = None
    ) -> tuple[Array, Array]:
        """Return (low, high). A new target falls beyond each with chance (1 − level)/2.

        Parameters
        ----------
        Xq : rows
            The rows to predict at, with the column `by` if there was one.
        level : float
            The share of new targets that their intervals are to hold.
        weights : array or column name, optional
            The new targets' precision weights; by default as for `Posterior.predictive`.
        offset : optional
            As for `Posterior.predict`.
        """
        share = share_outside(level) / 2
        refuse_noiseless(Xq)
        ends = [group.ends(share) for group in self._groups]
        if self._strata is None:
            predictive = self._post.predictive(Xq, weights=weights, offset=offset)
            if not tail_rank(share, n_rows := self._groups[0].n_rows):
                warn_of_too_few(share, n_rows, level)
            low, high = (predictive.mean + predictive.std * end for end in ends[0])
            return low, high

        model, book = model_of(self._post), self._book
        targets, design, drop = model.sums.targets, model.solution.design, model.sums.drop
        rows = as_question(Xq, model.solution).with_offset(model.response, offset).rows
        rows = model.response.weighted(rows if weights is None else rows.beside(weights=weights))
        strata, rows = self._strata.found_in(design.match(rows))
        forecasts = Forecasts(model, rows)
        table = np.empty((len(ends) + 2, 2, targets.count))  # the two negative codes come last
        table[:-2] = np.reshape(ends, (-1, 2, targets.count))
        table[UNSEEN_CODE], table[MISSING_CODE] = [[-np.inf], [np.inf]], np.nan

        def task(chunk: Chunk, *outs: Array) -> None:
            mean, std = forecasts(chunk)
            own = table[book.find(strata.keys(chunk, drop))]
            for side, out in enumerate(outs):
                out[:] = mean + std * own[:, side].reshape(std.shape)

        outputs = [Output(targets.count if targets.has_axis else None) for _ in range(2)]
        work = design.work(design.nonzeros**2 + 100, temporaries=8 * targets.count)
        low, high = map_rows(rows, task, outputs, work)
        return low, high


def _scores(model: Model, rows: Rows, strata: Strata | None, held_out: bool) -> GroupScores:
    """Make the pass, and check that it was over the training rows, or that it was not."""
    training, solution = model.training(rows), model.solution
    if strata is not None:
        training = replace(training, rows=strata.found_in(training.rows)[1])
    recipe, betas = training.recipe, solution.betas[:, None]
    scorer = HeldOut(model, training.rows, recipe) if held_out else RowModel.of(solution)

    def task(chunk: Chunk) -> _Found:
        if isinstance(scorer, HeldOut):
            counts, scores, sums, tally = scorer(chunk)
        else:
            found, tally = leave_out(scorer, chunk, recipe.block(chunk))
            counts, sums = found.counts, np.empty(0)
            scores = found.residual * np.sqrt(betas * (found.weights * found.remainder))
        keys = None if strata is None else strata.keys(chunk, recipe.drop)[np.flatnonzero(counts)]
        return GroupScores(scores, keys), sums, tally

    def merge(a: _Found, b: _Found) -> _Found:
        return a[0].absorb(b[0]), a[1] + b[1], a[2] + b[2]

    design, n_targets = solution.design, solution.n_targets
    flops = design.nonzeros**2 + n_targets * (2 * design.nonzeros + 200)  # the last for sorting
    n_sums = scorer.n_sums if isinstance(scorer, HeldOut) else 0
    size = n_sums * training.depth
    work = design.work(
        flops, temporaries=5 + 7 * n_targets + n_sums, per_task=20 * size, memory=16 * size
    )
    total = fold(training.rows, task, merge, work, audited=not held_out)
    scores, sums, tally = total or (None, np.empty(0), None)
    try:
        training.verify(tally)
    except ValueError as error:
        if not held_out:
            advice = "For rows that the fit did not see, pass held_out=True."
            raise ValueError(f"{error} {advice}") from None
    else:
        if held_out:
            raise ValueError(f"These are the rows that the model was fitted on. {_TOO_NARROW}")
    if scores is None or (held_out and not any(own.extremes.n_rows for own in scores.groups)):
        raise ValueError("X has no rows that count, so there is nothing to calibrate on.")
    if held_out and were_fitted(model, sums):
        raise ValueError(
            "The residuals show that the model was fitted on many of these rows, or on copies of "
            f"them. {_TOO_NARROW}"
        )
    if strata is not None and strata.edges is None and isinstance(strata.column, str):
        check_groups(rows.beside(groups=strata.column), scores.book)
    return scores


def calibrate(
    post: Posterior,
    X: Any,
    y: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    held_out: bool = False,
    by: Any = None,
    bins: Any = None,
) -> Calibration:
    """Learn the shape of the noise in one pass, for intervals that are right in each tail.

    An interval is the mean plus the predictive std times two order statistics of the rows'
    scores: the ⌊(n + 1)·(1 − level)/2⌋th from each end. A training row's is `loo_residual /
    loo_std`, and a held-out row's is its residual over its predictive std. They are exact up
    to 262,144 rows, and in any tail of up to 65,536. Others are rounded outward, by under 0.025%
    for 10⁹ rows of Gaussian noise, so that memory stays bounded.

    Parameters
    ----------
    post : Posterior
        The fitted model. Several targets are calibrated each on its own.
    X, y, weights, offset
        The training rows, in any order. Those of weight 0 or leverage 1 do not count.
    held_out : bool
        Whether they are instead rows of which the fit saw none.
    by : column, optional
        Calibrate within each of its levels, if it is text or a category of the table or of the
        model, and otherwise within bins. A group that is unseen, or too small for the level, gets
        infinite ends.
    bins : int or list of numbers, optional
        How many bins of about equal counts, by default 5, which takes another pass. Or the values
        at which one bin ends and the next begins.

    Returns
    -------
    object
        Its `.interval(Xq, level=0.95, *, weights=None, offset=None)` returns (low, high), for new
        targets, and `.edges` has those of any bins. It can be pickled, and holds all that the
        posterior does, with the rows' standardised residuals.
    """
    model, held_out = model_of(post), flag("held_out", held_out)
    require_precisions(model, "calibrate")
    rows = (model.new_rows if held_out else model.rows_with_y)(X, y, weights, offset)
    require_score_room(model.solution.n_targets, rows.known_count or post.n_rows)
    strata = strata_of(rows, model.solution.design, by, bins)
    return Calibration(post, _scores(model, rows, strata, held_out), strata)
