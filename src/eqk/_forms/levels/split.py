"""A design split in two: the terms of one category, and the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from eqk._design.design import Design
from eqk._design.features import Category
from eqk._design.levels import Levels
from eqk._design.part import Part, inputs_of
from eqk._design.products import Factors, columns_of, nonzeros_of, op_of, shape_of, size_of
from eqk._design.slopes import slopes_of
from eqk._numerics.block import Array, Op
from eqk._rows import Chunk, Column
from eqk._support.cached import cached_property

_MOST_SLOTS = 16  # features of a level; the algebra within a level grows as their cube


def _multipliers(part: Part) -> Factors:
    """Return the factors that are no category, such as the x of a slope for each level."""
    return tuple(factor for factor in part.factors if not isinstance(factor, Category))


def _slots_of(part: Part) -> int:
    return size_of(_multipliers(part))


def _has_ones(part: Part) -> bool:
    """Return whether a term's first slot is 1."""
    slopes = slopes_of(part.factors)
    return slopes.has_constant if slopes else part.sums_to_one


def level_parts(design: Design) -> dict[Column, list[Part]]:
    """Return, by column, the terms that give each level a few features of its own.

    Their prior must treat each level alike and alone, so they are a category, with any slopes, or
    its product with terms whose penalty is the identity. Intercepts come first.
    """
    found: dict[Column, list[Part]] = {}
    for part in sorted(design.parts, key=lambda part: (len(part.factors), not _has_ones(part))):
        are_plain = (f.is_ridge and not f.traits.sums_to_one for f in _multipliers(part))
        if slopes_of(part.factors) or (len(part.categories) == 1 and all(are_plain)):
            column = part.categories[0].column
            if 0 < _slots_of(part) <= _MOST_SLOTS - sum(map(_slots_of, found.get(column, ()))):
                found.setdefault(column, []).append(part)
    return found


class Split:
    """Each level of one column has the same few features, its slots: 1, or x for a slope.

    No row has two levels, so the levels' own block of the Gram matrix is block diagonal.
    """

    def __init__(self, design: Design, column: Column) -> None:
        self.design, self.column = design, column
        self.parts = level_parts(design)[column]
        places = {part.place for part in self.parts}
        self.rest_parts = [part for part in design.parts if part.place not in places]
        self.rest = design.with_terms(part.factors for part in self.rest_parts)
        self.levels = self.parts[0].categories[0]  # whose order the sums by level keep
        self.n_slots = sum(map(_slots_of, self.parts))

    @property
    def has_intercepts(self) -> bool:
        """Whether the first slot is 1, so that the levels' features can make the constant."""
        return _has_ones(self.parts[0])

    def frame(self, alphas: Sequence[float | None]) -> Array | None:
        """Return the matrix from a level's coordinates to its coefficients, if it has slopes."""
        if not any(slopes_of(part.factors) for part in self.parts):
            return None
        frames = (
            slopes.frame_under(alphas[part.penalties])
            if (slopes := slopes_of(part.factors))
            else np.eye(_slots_of(part))
            for part in self.parts
        )
        return np.asarray(linalg.block_diag(*frames))

    @cached_property
    def rest_inputs(self) -> Array:
        """Where each input of the rest lies among the design's."""
        return inputs_of(self.rest_parts)

    @cached_property
    def level_inputs(self) -> Array:
        """The same for each slot of each level: (slots, levels)."""
        places = []
        for part in self.parts:
            cells = np.arange(part.span.start, part.span.stop).reshape(shape_of(part.factors))
            cells = np.moveaxis(cells, part.level_axes[0], -1).reshape(_slots_of(part), -1)
            own = part.categories[0]
            places.append(cells if own is self.levels else cells[:, self.levels.places_in(own)])
        return np.concatenate(places)

    @cached_property
    def are_sparse(self) -> Array:
        """A mask of the rest's inputs that are sparse whatever holds the rows."""
        mask = np.zeros(self.rest.layout.depth, dtype=bool)
        for part in self.rest.parts:
            mask[part.span] = nonzeros_of(part.factors, False) is not None
        return mask

    @property
    def sparse_entries(self) -> int:
        """The most that a row has among those."""
        return sum(nonzeros_of(term, False) or 0 for term in self.rest.terms)

    def slot_ops(self, chunk: Chunk, offset: int) -> list[Op]:
        """Return the recipes for each row's value in the slots of its level."""
        ops = []
        for factors in map(_multipliers, self.parts):
            ops.append(op_of(factors, chunk, offset))
            offset += ops[-1].size
        return ops

    def missing(self, chunk: Chunk) -> Array:
        """Return which rows lack their level, or the value of a slot."""
        numeric = [c for part in self.parts for c in columns_of(_multipliers(part))]
        return chunk.missing(list(dict.fromkeys(numeric)), [self.column])

    def with_rest(self, rest: Design) -> "Split":
        """Return the split with a rest that has other levels."""
        if rest is self.rest:
            return self
        return Split(self.joined(rest, [part.categories[0] for part in self.parts]), self.column)

    def without_levels(self) -> "Split":
        """Return the split with no levels in its own terms, which is small."""
        emptied = [part.categories[0].emptied() for part in self.parts]
        return Split(self.joined(self.rest, emptied), self.column)

    def joined(self, rest: Design, levels: list[Levels]) -> Design:
        """Return the design with another rest, and these levels for each of its own terms."""
        terms = dict(zip((part.place for part in self.rest_parts), rest.terms, strict=True))
        for part, own in zip(self.parts, levels, strict=True):
            terms[part.place] = tuple(
                replace(f, levels=own) if isinstance(f, Category) else f for f in part.factors
            )
        return rest.with_terms(terms[place] for place in range(len(terms)))
