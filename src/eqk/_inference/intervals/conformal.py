"""What intervals from leave-one-out residuals share: the rows that count, and the ranks."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from eqk._forms.row_model import RowModel
from eqk._numerics.block import Array, Block, Tally
from eqk._posterior.model import Model
from eqk._posterior.queries import Query
from eqk._rows import Chunk
from eqk._support.errors import RankWarning, probability, warn


class LeftOut(NamedTuple):
    """The rows of a chunk that count: not dropped, of positive weight and of leverage below 1."""

    counts: Array  # a mask of the chunk's rows; the rest are for those that it selects
    residual: Array  # (targets, rows): e/(1 − h)
    remainder: Array  # 1 − h
    weights: Array


def leave_out(model: RowModel, chunk: Chunk, block: Block) -> tuple[LeftOut, Tally | None]:
    """Return each row's residual under the model fitted without it."""
    leverage, first = np.empty((2, chunk.n))
    tally = model.measure(chunk, block, leverage, first)
    residual = first[:, None]
    if model.n_targets > 1:
        residual = np.empty((chunk.n, model.n_targets))
        model.residuals(chunk, block, residual)
    weights = np.ones(chunk.n) if block.weights is None else block.weights.astype(np.float64)
    counts = (weights > 0) & (leverage < 1) & ~np.isnan(first)
    remainder = 1 - leverage[counts]
    return LeftOut(counts, residual[counts].T / remainder, remainder, weights[counts]), tally


def share_outside(level: Any) -> Fraction:
    """Return 1 − level for the decimal as written: in floats, 10·(1 − 0.9) falls short of 1."""
    return 1 - Fraction(str(probability("level", level)))


def tail_rank(share: Fraction, n_rows: int) -> int:
    """Return ⌊share·(n + 1)⌋: the rank, from either end, of the value that bounds such a tail."""
    return math.floor(share * (n_rows + 1))


def warn_of_too_few(share: Fraction, n_rows: int, level: float) -> None:
    """Say why an interval is infinite."""
    warn(
        f"level={level} needs at least {math.ceil(1 / share) - 1:,} rows that count, and "
        f"there are {n_rows:,}, so the interval is infinite. Ask for a lower level.",
        RankWarning,
    )


def require_precisions(model: Model, call: str) -> None:
    """Raise for a model whose weights are not its rows' precisions."""
    model.require_gaussian(call, "Its residuals depend on the mode. Use post.predictive.")
    if model.sums.gram.is_discounted:
        raise ValueError(
            f"{call} cannot take a discounted model, as from update(forget=...): its old rows do "
            "not stand for new ones. Fit the recent rows alone, or use post.predictive."
        )


def refuse_noiseless(Xq: Any) -> None:
    """Raise for a query that no new target goes with."""
    if isinstance(Xq, Query):
        raise ValueError(
            "A contrast or a term's curve has no noise, and this interval is for a new target. "
            "Pass rows, or use post.predictive(query).interval()."
        )
