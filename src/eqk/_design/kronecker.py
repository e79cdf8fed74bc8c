"""A product's prior, from those of its factors."""

import functools
import math

import numpy as np
from scipy import linalg

from eqk._design.features import Category
from eqk._design.marginality import has_flat_constant, is_held, repeated_cells
from eqk._design.prior import Context, Prior, Spread
from eqk._design.products import Factors, cells, factor_alphas, margin, penalised, size_of, title_of
from eqk._numerics.block import Array
from eqk._support.machine import require_memory


def prior_of(term: Factors, context: Context) -> Prior:
    """Return a term's prior."""
    if len(term) == 1:
        return term[0].prior(context)
    alphas, priors, free = factor_alphas(term, context.alphas), [], {}
    for axis, factor in enumerate(term):
        rest = term[:axis] + term[axis + 1 :]
        is_constrained = factor.traits.sums_to_one and is_held(rest, term, context)
        priors.append(factor.prior(_factor_context(term, axis, context, is_constrained)))
        if not is_constrained and has_flat_constant(factor, alphas[axis]):
            free[axis] = factor
    prior = _kronecker(term, priors)
    if prior.rotation is None and all(alpha == 0 for alpha in alphas):
        categories = {axis: own for axis, own in free.items() if isinstance(own, Category)}
        repeated = repeated_cells(term, categories, context)
        if repeated.any():
            kept = np.arange(size_of(term)) if prior.kept is None else prior.kept
            return Prior(prior.penalties[:, ~repeated[kept]], kept=kept[~repeated[kept]])
    if context.intercept and len(free) == len(term):
        return _centred(prior, context)
    return prior


def own_sums(term: Factors, axis: int, context: Context) -> Array | None:
    """Return the sums of one factor's features, if the product's own sums hold them."""
    if all(factor.traits.sums_to_one for i, factor in enumerate(term) if i != axis):
        return margin(term, context.spread.sums, axis)
    return None


def _factor_context(term: Factors, axis: int, context: Context, is_constrained: bool) -> Context:
    """A factor is constrained as it would be alone beside an intercept."""
    factor, sums = term[axis], own_sums(term, axis, context)
    if sums is None and is_constrained:
        alone = (theirs.spread.sums for other, theirs in context.others() if other == (factor,))
        sums = next(alone, None)
    ones = np.ones(factor.size)
    spread = Spread(ones if sums is None else sums, np.zeros_like(ones), ones)
    return Context([factor_alphas(term, context.alphas)[axis]], is_constrained, spread)


def _kronecker(term: Factors, priors: list[Prior]) -> Prior:
    """Return the prior in the product of the factors' coordinates."""
    counts, groups = [prior.penalties.shape[1] for prior in priors], penalised(term)
    penalties = np.ones((len(groups) or 1, math.prod(counts)))
    for penalty, (axis, *_) in zip(penalties, groups, strict=False):
        along = np.moveaxis(penalty.reshape(counts), axis, -1)
        along *= priors[axis].penalties[0]
    kept, rotation = None, None
    if any(prior.kept is not None for prior in priors):
        kept = cells(term, [prior.kept for prior in priors])
    if any(prior.rotation is not None for prior in priors):
        rotations = [
            np.eye(count) if prior.rotation is None else prior.rotation
            for prior, count in zip(priors, counts, strict=True)
        ]
        size = math.prod(map(len, rotations)) * math.prod(counts)
        require_memory(16 * size, f"The prior of {title_of(term)}", "Use fewer levels or rows.")
        rotation = functools.reduce(np.kron, rotations)
    return Prior(penalties, rotation, kept)


def _centred(prior: Prior, context: Context) -> Prior:
    """Make every function of a product sum to zero, where its constant is flat.

    To subtract a constant changes no penalty, so they stay diagonal. The flat directions are kept
    orthonormal, which is all that the evidence asks of the coordinates.
    """
    sums = context.spread.sums
    rotation = np.eye(len(sums)) if prior.rotation is None else prior.rotation
    in_force = [alpha != 0 for alpha in context.alphas]
    is_flat = ~prior.penalties[in_force].any(axis=0)
    means = sums @ rotation / (sums.sum() or 1)
    # A cell without rows is left alone, so that it can be named as undetermined.
    mixed = np.flatnonzero(is_flat & ((means != 0) | (prior.rotation is not None)))
    if not len(mixed):  # there are no rows
        return prior
    centred = np.where(is_flat, rotation, rotation - means)
    centred[:, mixed] = rotation[:, mixed] @ linalg.qr(means[mixed, None], check_finite=False)[0]
    return Prior(np.delete(prior.penalties, mixed[0], axis=1), np.delete(centred, mixed[0], axis=1))
