"""A product's prior, from those of its factors."""

import functools
import math
from typing import Any

import numpy as np
from scipy import sparse

from eqk._design.features import Category
from eqk._design.marginality import has_flat_constant, is_held, repeated_cells
from eqk._design.prior import Context, Prior, Spread
from eqk._design.products import Factors, cells, factor_alphas, margin, penalised, size_of, title_of
from eqk._design.slopes import slopes_of
from eqk._numerics.block import Array
from eqk._support.machine import require_memory


def prior_of(term: Factors, context: Context) -> Prior:
    """Return a term's prior."""
    if len(term) == 1:
        return term[0].prior(context)
    if slopes := slopes_of(term):
        return slopes.prior_by_level(term[1].size, context.alphas)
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
        return _centred(term, priors, prior, context)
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
            sparse.eye_array(count) if prior.rotation is None else sparse.coo_array(prior.rotation)
            for prior, count in zip(priors, counts, strict=True)
        ]
        size = math.prod(own.nnz for own in rotations)
        require_memory(48 * size, f"The prior of {title_of(term)}", "Use fewer levels or rows.")
        product = functools.reduce(functools.partial(sparse.kron, format="coo"), rotations)
        rotation = _stored(term, product)
    return Prior(penalties, rotation, kept)


def _stored(term: Factors, rotation: Any) -> Any:
    """With a category there is a block for each level, and otherwise hardly a zero."""
    has_levels = any(isinstance(factor, Category) for factor in term)
    return sparse.csc_array(rotation) if has_levels else rotation.toarray()


def _partners(sizes: Array, cell: Array) -> Array:
    """Return a tree on the coordinates, in which no parent has a smaller size. Its root has −1.

    The largest of a cell is the parent of its others, and the cells make a heap. So no cell is
    linked with more than a few others.
    """
    order = np.argsort(-sizes, kind="stable")
    heads = order[np.unique(cell[order], return_index=True)[1]]
    parents, heap = heads[cell], heads[np.argsort(-sizes[heads], kind="stable")]
    parents[heap] = np.append(-1, heap[np.arange(len(heap) - 1) // 2])
    return parents


def _centred(term: Factors, priors: list[Prior], prior: Prior, context: Context) -> Prior:
    """Make every function of a product sum to zero, where its constant is flat.

    Each coordinate cancels its sum with some of a flat one. That changes no penalty, so they stay
    diagonal. The flat directions keep a volume of 1, which is all that the evidence asks of them.
    """
    sums, rotation = context.spread.sums, prior.rotation
    if rotation is None:
        rotation = sparse.eye_array(len(sums), format="csc")
    is_flat = ~prior.penalties[[alpha != 0 for alpha in context.alphas]].any(axis=0)
    means, counts = sums @ rotation, [own.penalties.shape[1] for own in priors]
    if not (sizes := np.abs(means) * is_flat).any():  # there are no rows
        return prior
    shape = [n if isinstance(own, Category) else 1 for own, n in zip(term, counts, strict=True)]
    cell = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), counts).ravel()
    parents = _partners(sizes, cell)
    kept = np.flatnonzero(parents >= 0)
    # A cell without rows is left alone, so that it can be named as undetermined.
    mixed = kept[means[kept] != 0]
    shares = means[mixed] / means[parents[mixed]]
    mix = sparse.csc_array((shares, (parents[mixed], mixed)), (len(means), len(means)))
    is_scaled = (sizes > 0)[kept]
    scale = np.linalg.norm(sizes / sizes.max()) ** (-1 / max(1, is_scaled.sum()))
    scales = sparse.diags_array(np.where(is_scaled, scale, 1))
    centred = sparse.csc_array((rotation - rotation @ mix)[:, kept] @ scales)
    return Prior(prior.penalties[:, kept], _stored(term, centred), uncentred=rotation[:, kept])
