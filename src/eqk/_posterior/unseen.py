"""Rows with levels that the fit did not see."""

import numpy as np

from eqk._backend import kernels
from eqk._block import UNSEEN_CODE, Array, Block
from eqk._cached import cached_property
from eqk._data import Chunk
from eqk._solve.solution import Solution
from eqk.basis._design import Design
from eqk.basis._part import Part


class NewLevels:
    """The prior variance that one term gives to a row with such a level.

    The term gains a level that stands in for all of them, since the prior treats them alike.
    """

    def __init__(self, solution: Solution, part: Part) -> None:
        self._solution, self._part = solution, part

    @cached_property
    def _stand_in(self) -> tuple[Design, Array]:
        alone = self._solution.design.with_terms([self._part.term])
        are_flat = alone.are_flat(self._solution.ratios[self._part.penalties])
        design = alone.with_categories(
            levels if is_flat else levels.with_stand_in()
            for levels, is_flat in zip(alone.categories, are_flat, strict=True)
        )
        root = self._solution.root_of_new_levels(self._part, design.parts[0])
        return design, np.pad(root.toarray(), ((1, 0), (0, 0)))

    def variances(self, chunk: Chunk) -> Array:
        """Return β times that variance, for each row."""
        design, root = self._stand_in
        block = design.block(chunk, np.zeros(design.layout.order), drop=True)._replace(y=None)
        whitened = np.empty((chunk.n, root.shape[1]))
        design.check(kernels().project(block, root, whitened, np.nan), chunk, drop=True)
        return np.einsum("ij,ij->i", whitened, whitened)


def unseen_rows(block: Block, categories: range | list[int]) -> Array:
    """Return a mask of the rows that have an unseen level in any of some categories."""
    codes, found = block.level_codes(), np.zeros(block.n, dtype=bool)
    for category in categories:
        found |= codes[category] == UNSEEN_CODE
    return found


class Unseen:
    """Adds the prior variance of unseen levels, for blocks of some of a solution's terms."""

    def __init__(self, solution: Solution, parts: tuple[Part, ...]) -> None:
        self._terms: list[tuple[range, NewLevels]] = []
        first = 0
        for part in parts:
            categories = range(first, first + len(part.categories))
            if not all(part.are_flat(solution.ratios)):
                self._terms.append((categories, NewLevels(solution, part)))
            first = categories.stop

    def add_variances(self, chunk: Chunk, block: Block, squares: Array) -> None:
        """Add to each row's β·variance."""
        for categories, new_levels in self._terms:
            if len(rows := np.flatnonzero(unseen_rows(block, categories))):
                squares[rows] += new_levels.variances(chunk.part(rows, chunk.start))
