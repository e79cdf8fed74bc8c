"""The part of a variance that is the prior's.

S = S·β·G·S + S·A·S: an estimate errs by the noise that it lets in, and by what the prior shrinks
away. The second part is a sum over the terms.
"""

import numpy as np

from eqk._design.part import Part
from eqk._forms.solution import Solution
from eqk._numerics.block import Array


def is_random(solution: Solution, part: Part) -> bool:
    """Return whether a term is a random effect: one with a category whose levels have a prior."""
    return not all(part.are_flat(solution.ratios))


def penalised(solution: Solution) -> list[Part]:
    """Return the terms that have a prior."""
    ratios = solution.ratios
    return [part for part in solution.design.parts if ratios[part.penalties].any()]


def whitened_by_prior(solution: Solution, part: Part, coefficients: Array) -> Array:
    """Return D·w for columns w of one term's coefficients, where DᵀD is its block of A/β."""
    prior = part.prior(solution.context)
    if prior.kept is not None:
        coefficients = coefficients[prior.kept]
    if prior.rotation is not None:
        coefficients = prior.back.T @ coefficients
    return np.sqrt(solution.ratios[part.penalties] @ prior.penalties)[:, None] * coefficients


def prior_variances(solution: Solution, part: Part, rows: Array) -> Array:
    """Return β times the prior variance of each row's product with a random effect."""
    prior = part.prior(solution.context)
    if prior.kept is not None:
        rows = rows[:, prior.kept]
    if prior.rotation is not None:
        rows = rows @ prior.rotation
    return np.square(rows) @ (1 / (solution.ratios[part.penalties] @ prior.penalties))


def prior_parts(solution: Solution, parts: list[Part], gains: Array) -> Array:
    """Return β·cᵀ·S·A·S·c over each term's own coefficients, given the columns `gains` = β·S·c.

    The shape is (terms, estimates, estimates).
    """
    found = np.zeros((len(parts), gains.shape[1], gains.shape[1]))
    for own, part in zip(found, parts, strict=True):
        whitened = whitened_by_prior(solution, part, gains[part.span])
        own[:] = whitened.T @ whitened
    return found
