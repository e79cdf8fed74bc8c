"""Estimates that are the levels of one category, as in an event study."""

from typing import Any, NamedTuple

import numpy as np

from eqk._design.features import column_name
from eqk._forms.solution import Solution
from eqk._numerics.block import Array


class Along(NamedTuple):
    """The levels that were estimated, and the one that they are measured from, in their order."""

    name: str
    levels: list[Any]
    places: Array  # each estimate's, among those levels
    reference: int | None  # the place of the level that is pinned to 0, if one is


def levels_along(solution: Solution, coefficients: Array) -> Along | None:
    """Place coefficients among a category's levels, if all belong to a term with one a level."""
    for part in solution.design.parts:
        offsets = coefficients - part.span.start
        if len(offsets) and ((offsets >= 0) & (offsets < part.size)).all():
            break
    else:
        return None
    if len(part.categories) != 1 or len(part.categories[0]) != part.size:
        return None
    (category,) = part.categories
    kept, reference = part.prior(solution.context).kept, category.reference_place
    is_pinned = kept is not None and reference not in kept
    shown = np.union1d(offsets, [reference]) if is_pinned else np.unique(offsets)
    return Along(
        column_name(category.column),
        category.book.keys()[shown].tolist(),
        np.searchsorted(shown, offsets),
        int(np.searchsorted(shown, reference)) if is_pinned else None,
    )
