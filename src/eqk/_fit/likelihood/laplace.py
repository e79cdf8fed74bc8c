"""From training rows and a family to a model."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from eqk._design.prior import Spread
from eqk._fit.fitted import announced
from eqk._fit.likelihood.beginning import (
    needs_spread,
    numbered_once,
    point_of,
    sample_of,
    small_target,
)
from eqk._fit.likelihood.newton import converged, with_depths
from eqk._fit.likelihood.polishing import is_costly, polished
from eqk._fit.likelihood.precisions import Learning
from eqk._fit.likelihood.rays import cone_of
from eqk._fit.likelihood.separation import Separation, without_bound_levels
from eqk._fit.likelihood.stepping import Stepper, totals_of
from eqk._forms.doubts import Doubts
from eqk._forms.problem import Settings
from eqk._forms.solution import Solution
from eqk._forms.training import Training
from eqk._forms.working import Guess, Mode, Working
from eqk._posterior.model import Model
from eqk._support.errors import EvidenceWarning
from eqk.family._binomial import Binomial
from eqk.family._family import Generalised

_FEW_ROWS = 20  # for each level of a flat category; with fewer, the slopes are biased by 5% or more
_REACH = 0.9  # from far too high an η, Newton's steps come down by 1 at a time
_UNBOUNDED = (
    "The features separate the targets, so the evidence cannot say how large the coefficients are. "
    "α is that of the working model's evidence, which keeps them moderate. Give alpha to choose it."
)


def _from_sample(
    training: Training, settings: Settings, family: Generalised
) -> tuple[Solution | None, float | None]:
    """Return the fit of a sample and its share of the rows, unless it cannot stand for them."""
    if (found := sample_of(training)) is None:
        return None, None
    rows, share = found
    alphas = [alpha and alpha * (share or 1) for alpha in settings.alphas]
    try:
        model = at_mode(
            family,
            training._replace(rows=rows),
            settings._replace(alphas=alphas),
            None,
            is_rough=True,
        )
    except ValueError:  # which all the rows may not give, or will give with their own numbers
        return None, None
    return (model.solution, share) if model.solution.null.is_empty else (None, None)


def at_mode(
    family: Generalised,
    training: Training,
    settings: Settings,
    known: Solution | None,
    share: float | None = None,
    *,
    is_rough: bool = False,
    spread: Spread | None = None,
    reach: float = math.inf,
) -> Model:
    """Begin at a `known` solution, if there is one. A sample's has its `share` of the rows.

    A rough fit is only to be such a beginning. The `spread` of other rows keeps their priors. It
    gives up at a step whose size is beyond its `reach`.
    """
    stepper, design, first = Stepper(training, settings), training.design, None
    guess = Guess(family, design, unit=small_target(training.rows))
    stepper.spread, level_weights = spread, None
    if spread is None and needs_spread(design, settings.alphas):
        plain, _ = stepper.summed(replace(guess, is_plain=True))
        design, stepper.spread = plain.design, plain.spread()
    if known is None or design.categories:
        sums, tries = stepper.summed(replace(guess, design=design))
        level_weights = sums.gram.sums
        first = stepper.solved(
            tries, settings.beta or 1.0, None if known is None else known.start
        ).solution
        design, known, share = first.design, known or first, share if known else 1.0
        training = stepper.training = numbered_once(training, design)
    assert known is not None
    beta, step = settings.beta or float(known.betas[0]), np.zeros(design.layout.depth)
    working = Working(family, design, beta, point=point_of(known, design), step=step)
    working = without_bound_levels(stepper, with_depths(working, stepper.seen))
    if share is not None and None not in settings.alphas and is_costly(design):
        working = polished(stepper, working, known, share, level_weights)
    learning, separation = Learning(stepper, family, known.start), Separation(stepper, first)
    last, working, after = converged(stepper, working, learning, separation, is_rough, reach)
    model = last if is_rough else _finished(stepper, separation, last, working, after)
    if not learning.is_unbounded:
        return model
    doubts: Doubts = [*model.solution.doubts, (_UNBOUNDED, EvidenceWarning)]
    return model._replace(solution=replace(model.solution, doubts=doubts))


def _occam(model: Model) -> float:
    """Return the working model's log evidence, less its Gaussian log likelihood at the mean."""
    solution, gram, beta = model.solution, model.sums.gram, float(model.solution.betas[0])
    squares = float(model.residual_squares()[0])
    fit = gram.log_weight + gram.count * math.log(beta / (2 * math.pi)) - beta * squares
    return float(solution.log_evidence[0]) - fit / 2


def _finished(
    stepper: Stepper, separation: Separation, last: Model, working: Working, after: Working
) -> Model:
    """Give the last step's model Laplace's evidence, and the expected information's covariance."""
    model, seen, beta = last, stepper.seen, after.beta
    # β may have moved since the last step, if all the coefficients are flat.
    occam = _occam(last) - last.solution.dof * math.log(beta / working.beta) / 2
    if totals_of(last.sums).n_raised or not working.family.is_canonical:
        working = replace(after, observed=False, surveys=True)
        sums, tries = stepper.summed(working)
        model, seen = stepper.solved_at(tries, beta, last.solution.ratios), sums.seen
    assert seen is not None
    solution, sums, deviance = model.solution, model.sums, totals_of(model.sums).deviance
    n_separated = seen.n_rows - sums.gram.count
    solution = replace(
        solution,
        log_evidence=np.array([occam + seen.saturated - beta * deviance / 2]),
        floored=last.solution.floored,
        doubts=separation.doubts(solution, n_separated) if n_separated else solution.doubts,
    )
    working = replace(
        working, family=after.family, observed=False, surveys=False, step=0 * working.step
    )
    cone, before = None, separation.before
    if n_separated and before is not None:
        cone = cone_of(stepper.training, working, model, before, n_separated)
    mode = Mode(working, deviance, n_separated, math.exp(seen.log_weight / seen.n_rows), cone)
    sums = replace(sums, mode=mode, seen=None, n_dropped=(sums.n_dropped or 0) - n_separated)
    return Model(solution, sums, stepper.settings)


def _bias(model: Model) -> Doubts:
    """Say if yes/no targets have a flat effect for every few rows."""
    mode, solution = model.sums.mode, model.solution
    if mode is None or not isinstance(mode.working.family, Binomial):
        return []
    trials = (model.sums.gram.count + mode.n_separated) * mode.typical_weight
    for part in solution.design.parts:
        is_fixed = part.categories and all(part.are_flat(solution.ratios))
        if (
            is_fixed
            and _FEW_ROWS < part.size > trials / _FEW_ROWS
            and len(solution.design.parts) > 1
        ):
            column = part.categories[0].column
            message = (
                f"{part.title} has a flat effect for every {trials / part.size:.3g} trials, which "
                "biases the other coefficients away from 0. With only two, it would double them. "
                f"Write re({column}) for a random effect."
            )
            return [(message, EvidenceWarning)]
    return []


def fitted_under(
    family: Generalised, training: Training, settings: Settings, earlier: Model | None
) -> Model:
    """Fit, beginning at an earlier model if one is given."""
    model = None
    if earlier is not None:
        # A start that is far off costs more steps than none. A fault of the rows will come again.
        with suppress(ValueError):
            model = at_mode(family, training, settings, earlier.solution, reach=_REACH)
    if model is None:
        model = at_mode(family, training, settings, *_from_sample(training, settings, family))
    doubts = [*model.solution.doubts, *_bias(model)]
    return announced(model._replace(solution=replace(model.solution, doubts=doubts)))
