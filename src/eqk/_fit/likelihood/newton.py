"""Newton's steps to the mode."""

import math
from dataclasses import replace

import numpy as np

from eqk._fit.likelihood.polishing import is_costly, largest_fixed, own_steps, polished
from eqk._fit.likelihood.precisions import Learning
from eqk._fit.likelihood.scoring import Penalties, moved, overshoots, scored, shortened
from eqk._fit.likelihood.separation import Separation
from eqk._fit.likelihood.stepping import Stepper, totals_of
from eqk._forms.working import Functions, Seen, Working
from eqk._numerics.block import Array
from eqk._numerics.moments.forgetting import LEAST_SQUARES
from eqk._numerics.moments.summed import Summed
from eqk._posterior.model import Model

_MOST_STEPS = 400

# These are changes of η, which has no units. A step's size is their root mean square, by weight.
_CONVERGED = 1e-7  # the size of the step that would come next
_LAST_MOVE = 1.5e-3  # the most that any row moved in the last one, which bounds that row's next
_ROUGH = 3e-2  # a step of this size leaves far less than a sample's own error
_POLISHED = 1e-2  # after a shorter step the weights barely change, so cheap steps will do


def _size_of(gram: Summed, step: Functions) -> float:
    w = step.at(gram.shift[: gram.depth])[:, None]
    squares = float(w[:, 0] @ (gram.cross[0] - gram.gradient(w)[:, 0]))
    return math.sqrt(abs(squares) / gram.weight)


def _stepped(stepper: Stepper, working: Working, model: Model) -> tuple[Working, float, Array]:
    """Return the working model at a solution's mean, the step's size, and what to add to it."""
    solution, gram = model.solution, model.sums.gram
    origin, columns = solution.shift, solution.predictors[:, 0]
    step, rest = columns - working.point.at(origin), np.zeros(len(columns))
    span = largest_fixed(stepper, solution.design)
    if span is not None and working.family.is_poisson:
        w = working.point.at(gram.shift[: gram.depth])
        w[0] -= gram.shift[gram.depth]
        scores = gram.gradient(w[:, None])[span, 0]
        weights = np.maximum(gram.diagonal[span], LEAST_SQUARES)
        rest[span] = own_steps(working, scores, weights) - scores / weights
    after = replace(working, design=solution.design, point=Functions(origin, columns), step=step)
    return after, _size_of(gram, Functions(origin, step)), rest


def converged(
    stepper: Stepper,
    working: Working,
    learning: Learning,
    separation: Separation,
    is_rough: bool,
    reach: float,
) -> tuple[Model, Working, Working]:
    """Return the last step's model, the working model that it summed, and the one that is next."""
    proposal: tuple[Penalties, float] | None = None  # and the cost before the step
    plain: Working | None = None  # Newton's own step, if another was taken: it alone must descend
    for _ in range(_MOST_STEPS):
        sums, tries = stepper.summed(working)
        working, totals = with_depths(working, stepper.seen), totals_of(sums)
        if proposal is not None and overshoots(proposal[0], working, totals, proposal[1]):
            if plain is not None:
                working, totals, plain = plain, scored(stepper.training, plain)[0], None
            working = shortened(stepper.training, proposal[0], working, totals, proposal[1])
            continue
        model = learning.solved(tries, working.beta)
        after, size, rest = _stepped(stepper, working, model)
        if size > reach:
            break
        if is_rough and size < _ROUGH:
            return model, working, after
        is_still = totals.move < _LAST_MOVE and (bool(working.step.any()) or size < _CONVERGED**2)
        if (without := separation.found(working, model, is_still)) is not None:
            working, proposal = without, None
            continue
        after, is_learnt = learning.after(after, model, size)
        if is_still and is_learnt and size < max(_CONVERGED, 1e3 * model.solution.error):
            return model, working, after
        penalties = Penalties(model.solution)
        after = learning.prepare(after, model, size, penalties)
        if after.family != working.family:
            totals, _ = scored(stepper.training, replace(working, family=after.family))
        is_fixed = not (learning.learns_alpha or learning.learns_theta)
        plain = after if rest.any() else None
        after = replace(moved(after, rest), step=after.step + rest)
        if is_fixed and _CONVERGED < size < _POLISHED and is_costly(after.design):
            after = polished(stepper, after, model.solution, 1.0, model.sums.gram.sums)
        working, proposal = after, (penalties, penalties.cost(working, totals))
    hint = " An offset is on the link's scale, so an exposure needs its log."
    raise ValueError(
        f"The fit did not converge in {_MOST_STEPS} steps. If the features nearly separate the "
        "targets, or levels have few rows, give the terms a prior, or a larger alpha."
        + (hint if stepper.training.rows.has("offset") else "")
    )


def with_depths(working: Working, seen: Seen | None) -> Working:
    """Say how deep is deep, once the targets have been seen."""
    if seen is None:
        return working
    return replace(
        working, depths=working.family.depths(seen.least if seen.least < math.inf else 1)
    )
