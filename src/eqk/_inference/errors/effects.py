"""Fixed and random effects, as robust errors count them."""

import math
from typing import NamedTuple, Self

import numpy as np

from eqk._design.part import Part
from eqk._forms.dependence import precedence
from eqk._forms.solution import Solution
from eqk._labels import Keys
from eqk._numerics.block import Array, Block
from eqk._numerics.moments.summed import Summed
from eqk._posterior.estimates.priors import is_random
from eqk._rows import Column

_ALL_BUT = 1 - 1e-12  # a row with this share of its level's weight has all of it
_GLANCE = 4096  # rows, which usually show that a category is not nested


class Cells(NamedTuple):
    """The levels of a term's category, or the combinations of those of several."""

    categories: range  # their places among the design's
    shape: tuple[int, ...]
    column: Column | None  # if there is only one

    @classmethod
    def of(cls, solution: Solution, part: Part) -> Self:
        first = sum(len(other.categories) for other in solution.design.parts[: part.place])
        levels = part.categories
        column = levels[0].column if len(levels) == 1 else None
        return cls(range(first, first + len(levels)), tuple(map(len, levels)), column)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def codes(self, block: Block, counted: Array | slice) -> Array:
        """Return the cell of each row that counts."""
        codes = [block.level_codes()[place][counted] for place in self.categories]
        return codes[0] if len(codes) == 1 else np.ravel_multi_index(codes, self.shape)


class FixedEffect(NamedTuple):
    """A flat category, or a flat product of categories."""

    cells: Cells
    weights: Array  # each level's Σω
    least: float  # of those that are not 0
    dof: float  # what it adds to a constant

    def are_alone(self, codes: Array, weights: Array | float) -> Array:
        """Return which rows are the only ones of their levels."""
        if self.least * _ALL_BUT > np.max(weights, initial=0):
            return np.zeros(len(codes), dtype=bool)
        return weights >= _ALL_BUT * self.weights.take(codes)


def fixed_effects(solution: Solution, gram: Summed) -> list[FixedEffect]:
    """Return a model's flat categories, in the order in which they keep what they share."""
    found = []
    for part in precedence(solution.design):
        if len(part.categories) == len(part.factors) and not is_random(solution, part):
            weights = gram.sums[part.span]
            dof = min(solution.term_dofs[part.place], int((weights > 0).sum()) - 1)
            least = weights.min(initial=np.inf, where=weights > 0)
            found.append(FixedEffect(Cells.of(solution, part), weights, least, dof))
    return found


class Nesting:
    """Whether each level of a category has lain in one cluster, in the rows so far."""

    def __init__(self, size: int, codes: Array, clusters: Keys) -> None:
        self._size = size
        self._owners: Array | None = None  # by level, once rows from elsewhere have joined
        self._codes = codes[:0]
        self._clusters: Array = np.empty(0, dtype=np.uint64)
        owners = np.empty(size, dtype=np.uint64)
        self.holds = _agree(owners, codes[:_GLANCE], clusters[:_GLANCE].hashes())
        if self.holds:
            self._codes, self._clusters = codes, clusters.hashes() | 1
            self.holds = _agree(owners, codes, self._clusters)

    def pairs(self) -> tuple[Array, Array]:
        """Return levels, perhaps repeated, and the hash of each one's cluster."""
        if self._owners is None:
            return self._codes, self._clusters
        codes = np.flatnonzero(self._owners)
        return codes, self._owners[codes]

    def absorb(self, other: Self) -> Self:
        """Add other rows, in place."""
        if not (self.holds and other.holds):
            return other if self.holds else self
        if self._owners is None:
            self._owners = np.zeros(self._size, dtype=np.uint64)  # no hash is 0, as all are odd
            self._owners[self._codes] = self._clusters
        codes, clusters = other.pairs()
        before = self._owners[codes]
        self.holds = bool(((before == 0) | (before == clusters)).all())
        self._owners[codes] = clusters
        return self


def _agree(owners: Array, codes: Array, clusters: Array) -> bool:
    owners[codes] = clusters
    return bool((owners[codes] == clusters).all())
