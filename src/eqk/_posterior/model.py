"""What a posterior holds, and how it reads its training rows again."""

from typing import NamedTuple

from eqk._block import Array, Block
from eqk._data import Chunk, Rows
from eqk._matrix.factor import Factor, Recipe
from eqk._moments.audit import Audit
from eqk._moments.sums import Sums
from eqk._solve.solution import Solution
from eqk._solve.solve import Settings


class Model(NamedTuple):
    """A solution, and what it was solved from. `Posterior` is its public face."""

    solution: Solution
    sums: Sums
    settings: Settings

    def factor(self, rows: Rows) -> Factor:
        """Return the smoother's right factor: whitened training rows, times their weights."""
        solution, audit = self.solution, Audit(self.sums)
        rows = solution.design.match(rows)
        audit.check_arguments(rows)
        scale = _weights if rows.has("weights") else None
        recipe = Recipe(solution.design, solution.block_shift, self.sums.drop, scale, audit=audit)
        return Factor(rows, recipe, solution.covariance)


def _weights(chunk: Chunk, block: Block) -> Array | None:
    return block.weights
