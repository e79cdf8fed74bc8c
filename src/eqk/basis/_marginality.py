"""Which constraints a product needs, given the model's other terms: R's rule of marginality."""

import itertools
from collections.abc import Sequence

import numpy as np

from eqk._design.prior import Context
from eqk._numerics.block import Array
from eqk.basis._term import Term


def _left_over(held: Sequence[Term], wanted: Sequence[Term]) -> list[Term] | None:
    """Return the factors held beyond those wanted, or None if some of those are lacking."""
    left = list(held)
    for factor in wanted:
        place = next((i for i, other in enumerate(left) if other._holds(factor)), None)
        if place is None:
            return None
        del left[place]
    return left


def _comes_first(other: Term, theirs: Context, term: Term, context: Context) -> bool:
    """Of two terms that overlap, the one of fewer factors, or else the earlier, stays whole."""
    return (len(other._factors), theirs.place) < (len(term._factors), context.place)


def _spans_flatly(other: Term, theirs: Context, wanted: Sequence[Term]) -> bool:
    """Return whether a term makes the product of some factors, with flat constants for the rest."""
    left = _left_over(other._factors, wanted)
    if left is None:
        return False
    alphas = dict(zip(map(id, other._factors), other._factor_alphas(theirs.alphas), strict=True))
    return all(
        factor._has_flat_constant([alphas[id(factor)]])
        or (alphas[id(factor)] == 0 and factor not in left)
        for factor in other._factors
    )


def is_held(wanted: Sequence[Term], term: Term, context: Context) -> bool:
    """Return whether the model has the product of some of a term's factors."""
    for other, theirs in context.others():
        if _left_over(other._factors, wanted) == []:
            return True
        if _comes_first(other, theirs, term, context) and _spans_flatly(other, theirs, wanted):
            return True
    return False


def is_spanned(wanted: Sequence[Term], term: Term, context: Context) -> bool:
    """Return whether a term that comes first already makes this product under a flat prior."""
    return any(
        _comes_first(other, theirs, term, context) and _spans_flatly(other, theirs, wanted)
        for other, theirs in context.others()
    )


def repeated_cells(term: Term, free: Sequence[int], context: Context) -> Array:
    """Return a mask of the features of a flat product that other terms make redundant.

    `free` are the places of the categories that were not pinned. Where the model has a margin
    that leaves several of them out, as `a + a:b:c` does, it repeats the cells in which exactly
    those are at their reference levels.
    """
    factors = term._factors
    repeated = np.zeros([factor._size for factor in factors], dtype=bool)
    at_reference = {}
    for axis in free:
        mask = np.arange(factors[axis]._size) == factors[axis]._categories[0].reference_place
        at_reference[axis] = mask.reshape([-1 if i == axis else 1 for i in range(len(factors))])
    for count in range(2, len(free) + 1):
        for absent in itertools.combinations(free, count):
            margin = [factor for axis, factor in enumerate(factors) if axis not in absent]
            if is_spanned(margin, term, context):
                cells = np.ones_like(repeated)
                for axis in free:
                    cells &= at_reference[axis] if axis in absent else ~at_reference[axis]
                repeated |= cells
    return repeated.ravel()
