"""Rows that are fitted only in the limit, as some flat coefficients grow without bound.

Newton's steps take such a row ever further towards its bound, until it is deep: it has no say
beside any other. A deep row is separated if the rows that are not deep leave its η open.
"""

import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eqk._design.response import Response
from eqk._engine import fold
from eqk._forms.doubts import Doubts, name_inputs
from eqk._forms.null import NullSpace
from eqk._forms.solution import Solution
from eqk._forms.training import Training
from eqk._forms.working import Functions, Limit, Working
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._rows import Chunk
from eqk._support.errors import RankWarning
from eqk._support.printing import counted

_BEYOND = 1.75  # times the depth, to which a level is sent that has no other rows


def limit_of(working: Working, null: NullSpace, origin: Array) -> Limit:
    """Return the limit of the deep rows, given what the others leave open about an origin."""
    columns = np.column_stack([working.point.at(origin), null.probes])
    # Halfway to the depths, so that a query's other offset or other features do not matter.
    (low, high), (plain_low, plain_high) = working.depths, working.family.depths(1.0)
    return Limit(Functions(origin, columns), low - plain_low / 2, min(high, plain_high / 2))


def with_levels_sent(
    training: Training, working: Working, alphas: Sequence[float | None]
) -> Working:
    """Send each flat level whose targets all lie at one bound into the depths, to save steps."""
    design, (least, most) = working.design, working.family.bounds
    parts = [
        part
        for part in design.parts
        if len(part.categories) == len(part.factors) and set(alphas[part.penalties]) == {0}
    ]
    depths = _BEYOND * np.array(working.family.depths(1.0))
    if not parts or np.isinf(depths[0]):
        return working

    def task(chunk: Chunk) -> Array:
        block = design.block(chunk, np.zeros(design.layout.order), drop=training.drop)
        y, sums = Response.targets_of(chunk), np.zeros((2, design.layout.order))
        assert y is not None
        pulls = np.column_stack([y > least, y < most])
        if (counted := design.counted(chunk, training.drop)) is not None:
            pulls &= counted[:, None]
        design.check(kernels().weighted_sums(block, pulls, sums), chunk, drop=training.drop)
        return sums

    work = design.work(4 * design.nonzeros, per_task=8 * design.width, temporaries=2)
    counts, columns = fold(training.rows, task, operator.add, work), working.point.columns.copy()
    assert counts is not None
    for part in parts:
        up, down = counts[:, part.span] > 0
        columns[part.span][down & ~up] += depths[0]
        columns[part.span][up & ~down] += depths[1] if np.isfinite(depths[1]) else 0
    return replace(working, point=working.point._replace(columns=columns))


def all_separated() -> ValueError:
    """Return the error for a fit that has no row left."""
    return ValueError(
        "The features separate the targets completely, so under a flat prior no coefficient has an "
        "estimate. Give the terms a prior: write Linear(x) for x and re(g) for g, or leave alpha "
        "out. If y has only one value, there is nothing to fit."
    )


def described(solution: Solution, before: Solution, count: int) -> Doubts:
    """Name the coefficients that rest on separated rows, and were not open `before`."""
    is_new = solution.open_inputs & ~before.open_inputs
    is_new[0] = False
    for part in solution.design.parts:
        is_new[part.span] &= not solution.is_absorbed(part)
    if not is_new.any():
        return []
    message = (
        f"{name_inputs(solution.design, np.flatnonzero(is_new).tolist())} cannot be estimated: "
        f"{counted(count, 'row')} can be fitted perfectly, but only as flat coefficients grow "
        "without bound (separation). Those rows are left out of the other estimates. For finite "
        "estimates, give the terms a prior, as Linear(x) and re(g) do."
    )
    return [(message, RankWarning)]
