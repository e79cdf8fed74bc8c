"""From training rows and a family to a model."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eqk._fit.fitted import announced, solved
from eqk._fit.likelihood.beginning import (
    needs_spread,
    point_of,
    sample_of,
    small_target,
    with_spread,
)
from eqk._fit.likelihood.newton import Newton
from eqk._fit.likelihood.scoring import polished
from eqk._fit.likelihood.separation import with_levels_sent
from eqk._forms.attempts import Attempt, attempts
from eqk._forms.doubts import Doubts
from eqk._forms.problem import Settings
from eqk._forms.solution import Solution
from eqk._forms.training import Training
from eqk._forms.working import Guess, Working
from eqk._posterior.model import Model
from eqk._support.errors import EvidenceWarning
from eqk.family._binomial import Binomial
from eqk.family._family import Generalised

_FEW_ROWS = 20  # for each level of a flat category; with fewer, the slopes are biased by 5% or more


def _first_pass(training: Training, guess: Guess) -> Iterator[Attempt]:
    tries = attempts(training._replace(recast=guess))
    first = next(tries)
    if not first.sums.gram.count:
        raise ValueError("There are no rows of weight above zero to fit.")
    return itertools.chain([first], tries)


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
            family, training._replace(rows=rows), settings._replace(alphas=alphas), None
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
) -> Model:
    """Begin at a `known` solution, if there is one. A sample's has its `share` of the rows."""
    design, spread, seen = training.design, None, None
    guess = Guess(family, design, surveys=True, unit=small_target(training.rows))
    if needs_spread(design, settings.alphas) or (known and design.categories):
        sums = next(_first_pass(training, replace(guess, is_plain=True))).sums
        design, spread, seen = sums.design, sums.spread(), sums.seen
        training, guess = training._replace(design=design), replace(guess, surveys=False)
    if known is None:
        tries = with_spread(_first_pass(training, guess), spread)
        known, sums, _ = solved(tries, settings._replace(beta=settings.beta or 1.0))
        design, seen = known.design, seen or sums.seen
    point, beta = point_of(known, design), settings.beta or float(known.betas[0])
    working = Working(family, design, beta, point=point, step=np.zeros(design.layout.depth))
    working = with_levels_sent(training, working, settings.alphas)
    if share is not None and None not in settings.alphas:
        working = polished(training, working, known, share)
    return Newton(training, settings, working, spread, seen, known.start).run()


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
                f"{part.title} has a flat effect for every {trials / part.size:.3g} rows, so the "
                "other coefficients are biased away from 0: twofold, with two rows for each level. "
                f"Write re({column}) for a random effect."
            )
            return [(message, EvidenceWarning)]
    return []


def fitted_under(
    family: Generalised, training: Training, settings: Settings, earlier: Model | None
) -> Model:
    """Fit, beginning at an earlier model if one is given."""
    if earlier is None:
        model = at_mode(family, training, settings, *_from_sample(training, settings, family))
    else:
        model = at_mode(family, training, settings, earlier.solution)
    doubts = [*model.solution.doubts, *_bias(model)]
    return announced(model._replace(solution=replace(model.solution, doubts=doubts)))
