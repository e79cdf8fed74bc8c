"""Rows with what the fit did not see: a new level, or a value beyond a spline's range."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.part import Part
from eqk._design.walk import StandIn, Walk
from eqk._engine import Work, fold
from eqk._forms.solution import Solution
from eqk._numerics.block import Array, Block
from eqk._numerics.sparse_rows import sparse_rows
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.cached import cached_property


class _Term:
    """The prior variance that one term gives to such rows.

    The term gains a level that stands in for all new ones, since the prior treats them alike.
    """

    def __init__(self, solution: Solution, part: Part, categories: range) -> None:
        self._solution, self._part = solution, part
        self._categories = range(0) if all(part.are_flat(solution.ratios)) else categories
        self._walkers = part.walkers(solution.ratios)
        self.has_any = bool(self._categories or self._walkers)

    @cached_property
    def _stand_in(self) -> tuple[Design, sparse.csr_array]:
        term = self._part.with_walks(dict.fromkeys(self._walkers, StandIn()))
        alone = self._solution.design.with_terms([term])
        are_flat = alone.are_flat(self._solution.ratios[self._part.penalties])
        design = alone.with_categories(
            levels if is_flat else levels.with_stand_in()
            for levels, is_flat in zip(alone.categories, are_flat, strict=True)
        )
        return design, self._solution.root_of_new(self._part, design.parts[0])

    def add_variances(self, chunk: Chunk, block: Block, squares: Array) -> None:
        is_new = block.has_unseen(self._categories)
        for axis in self._walkers:
            is_new |= self._part.distances(axis, chunk) != 0
        if not len(rows := np.flatnonzero(is_new)):
            return
        (design, root), chunk = self._stand_in, chunk.part(rows, chunk.start)
        block = design.block(chunk, np.zeros(design.layout.order), drop=True)._replace(y=None)
        inputs, _, outcome = sparse_rows(block)
        design.check(outcome, chunk, drop=True)
        squares[rows] += (inputs[:, 1:] @ root).power(2).sum(axis=1)


class Unseen:
    """Adds that variance, for blocks of some of a solution's terms."""

    def __init__(self, solution: Solution, parts: tuple[Part, ...]) -> None:
        self._terms: list[_Term] = []
        first = 0
        for part in parts:
            categories = range(first, first + len(part.categories))
            if (term := _Term(solution, part, categories)).has_any:
                self._terms.append(term)
            first = categories.stop

    def add_variances(self, chunk: Chunk, block: Block, squares: Array) -> None:
        """Add to each row's β·variance."""
        for term in self._terms:
            term.add_variances(chunk, block, squares)


def with_walks_for(rows: Rows, solution: Solution, parts: Sequence[Part]) -> Design:
    """Return the design with the walks that some of its terms need for these rows."""
    design = solution.design
    walkers = [(part, axis) for part in parts for axis in part.walkers(solution.ratios)]
    if not walkers:
        return design

    def task(chunk: Chunk) -> list[Walk]:
        chunk.known = design.kinds
        return [Walk.at(part.distances(axis, chunk)) for part, axis in walkers]

    def merge(first: list[Walk], second: list[Walk]) -> list[Walk]:
        return [Walk.at(both.points, both.is_thinned) for both in map(Walk.joined, first, second)]

    found = [Walk(np.empty(0))] * len(walkers)  # which refuses any row beyond
    if rows.source.replayable:
        work = Work(50 * len(walkers), columns=len(design.columns), temporaries=4)
        found = fold(rows, task, merge, work) or found
        if not any(walk.size for walk in found):
            return design
    terms = list(design.terms)
    for (part, axis), walk in zip(walkers, found, strict=True):
        terms[part.place] = part._replace(factors=terms[part.place]).with_walks({axis: walk})
    return design.with_terms(terms)
