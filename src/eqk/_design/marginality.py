"""Which constraints a product needs, given the model's other terms: R's rule of marginality."""

import itertools
from collections.abc import Sequence

import numpy as np

from eqk._design.features import Category, Features
from eqk._design.prior import Context
from eqk._design.products import Factors, factor_alphas, shape_of
from eqk._numerics.block import Array


def has_flat_constant(factor: Features, alpha: float | None) -> bool:
    """Return whether, with no constraint, it can make a constant at no cost under its prior."""
    if isinstance(factor, Category) and factor.pinned:
        return False
    return factor.traits.sums_to_one and (alpha == 0 or not factor.is_ridge)


def _left_over(held: Sequence[Features], wanted: Sequence[Features]) -> list[Features] | None:
    """Return the factors held beyond those wanted, or None if some of those are lacking."""
    left = list(held)
    for factor in wanted:
        place = next((i for i, other in enumerate(left) if other.holds(factor)), None)
        if place is None:
            return None
        del left[place]
    return left


def _spans_flatly(other: Factors, theirs: Context, wanted: Sequence[Features]) -> bool:
    """Return whether a term makes the product of some factors, with flat constants for the rest."""
    left = _left_over(other, wanted)
    return left is not None and all(
        has_flat_constant(factor, alpha) or (alpha == 0 and factor not in left)
        for factor, alpha in zip(other, factor_alphas(other, theirs.alphas), strict=True)
    )


def is_held(wanted: Sequence[Features], term: Factors, context: Context) -> bool:
    """Return whether the model has the product of some of a term's factors."""
    others = (part.factors for part in context.parts if part.place != context.place)
    is_a_term = any(_left_over(other, wanted) == [] for other in others)
    return is_a_term or is_spanned(wanted, term, context)


def is_spanned(wanted: Sequence[Features], term: Factors, context: Context) -> bool:
    """Return whether a term that comes first already makes this product under a flat prior."""
    rank = len(term), context.place  # of two that overlap, the one of lower rank stays whole
    return any(
        (len(other), theirs.place) < rank and _spans_flatly(other, theirs, wanted)
        for other, theirs in context.others()
    )


def repeated_cells(term: Factors, free: dict[int, Category], context: Context) -> Array:
    """Return a mask of the features of a flat product that other terms make redundant.

    `free` are the categories that were not pinned, by place. Where the model has a margin
    that leaves several of them out, as `a + a:b:c` does, it repeats the cells in which exactly
    those are at their reference levels.
    """
    repeated = np.zeros(shape_of(term), dtype=bool)
    at_reference = {}
    for axis, category in free.items():
        mask = np.arange(category.size) == category.levels.reference_place
        at_reference[axis] = mask.reshape([-1 if i == axis else 1 for i in range(len(term))])
    for count in range(2, len(free) + 1):
        for absent in itertools.combinations(free, count):
            margin = [factor for axis, factor in enumerate(term) if axis not in absent]
            if is_spanned(margin, term, context):
                cells = np.ones_like(repeated)
                for axis in free:
                    cells &= at_reference[axis] if axis in absent else ~at_reference[axis]
                repeated |= cells
    return repeated.ravel()
