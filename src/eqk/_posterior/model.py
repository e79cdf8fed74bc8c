"""What a posterior holds, and how it reads its training rows again."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eqk._block import Array, Block
from eqk._data import Chunk, Rows, open_rows, with_target
from eqk._data.derived import is_readable
from eqk._errors import DataWarning, warn
from eqk._formula import is_formula, left_side
from eqk._machine import require_memory
from eqk._matrix.factor import Factor, Recipe
from eqk._moments.audit import Audit
from eqk._moments.gram import Gram
from eqk._moments.merging import in_dense_form
from eqk._moments.sums import Sums
from eqk._solve.dense import DenseCovariance
from eqk._solve.problem import Settings
from eqk._solve.solution import Solution

_ODD_LOG_WEIGHT = math.log(10)  # at which the noise std of weight 1 is off threefold
_MATRICES_HELD = 8


class Model(NamedTuple):
    """A solution, and what it was solved from. `Posterior` is its public face."""

    solution: Solution
    sums: Sums
    settings: Settings

    def target(self, target: Any) -> "Model":
        """Return the model of one target, by position or by name."""
        j = self.sums.targets.find(target)
        return Model(self.solution.target(j), self.sums.target(j), self.settings)

    def in_dense_form(self, call: str) -> "Model":
        """Return the model with dense matrices, for a call whose result is square in M anyway."""
        covariance = self.solution.covariance
        if isinstance(covariance, DenseCovariance):
            return self
        what = f"{call} of {self.solution.design.width:,} coefficients"
        advice = "For the errors of some of them, use eqk.infer(post, X, of=...)."
        require_memory(_MATRICES_HELD * 8 * covariance.depth * covariance.rank, what, advice)
        root = DenseCovariance(covariance.colour(np.eye(covariance.rank)))
        return Model(
            replace(self.solution, covariance=root), in_dense_form(self.sums), self.settings
        )

    def require_one_target(self, call: str) -> None:
        """Refuse a call whose result would differ between the targets."""
        if (count := self.solution.n_targets) > 1:
            raise ValueError(
                f"{call} needs one target, but the model has {count:,}. Choose one with "
                "post.target(j), by position or by name."
            )

    def doubt_unit_weight(self) -> None:
        """Warn that new targets get weight 1, if the fit's column of weights was far from that."""
        gram, column = self.sums.gram, self.sums.weights_column
        if column is not None and abs(gram.log_weight) > _ODD_LOG_WEIGHT * gram.effective:
            warn(
                f"The fit's weights were typically {math.exp(gram.log_weight / gram.effective):.3g}"
                ", but these rows have none, so their std and intervals are for weight 1. Pass "
                f"weights={column!r}; or an array of ones, if that is what you mean.",
                DataWarning,
            )

    def rows(self, X: Any, y: Any, weights: Any, *, wants_y: bool) -> Rows:
        """Open rows like those of the fit. A y that is wanted and left out is found by name."""
        targets = self.sums.targets
        rows = open_rows(X, y=targets.in_order(y), weights=weights)
        if is_formula(y, rows):
            rows = rows.beside(y=targets.in_order(left_side(y, rows)))
        if targets.by_name and (wants_y or self.sums.lacks_targets) and not rows.has("y"):
            present = rows.source.schema.names
            if all(is_readable(name, present) for name in targets.labels):
                rows = rows.beside(y=targets.as_y)
        return rows

    def rows_with_y(self, X: Any, y: Any, weights: Any) -> Rows:
        """Open rows that must have the targets."""
        rows = with_target(self.rows(X, y, weights, wants_y=True))
        self.sums.targets.check_same(rows.targets, "y")
        return rows

    def factor(self, rows: Rows) -> Factor:
        """Return the smoother's right factor: whitened training rows, times their weights."""
        solution, audit = self.solution, Audit(self.sums)
        rows = solution.design.match(rows)
        audit.check_arguments(rows)
        if rows.has("y"):
            self.sums.targets.check_same(rows.targets, "y")
        scale = _weights if rows.has("weights") else None
        recipe = Recipe(solution.design, solution.block_shift, self.sums.drop, scale, audit=audit)
        gram = self.sums.gram if isinstance(self.sums.gram, Gram) else None
        return Factor(rows, recipe, solution.covariance, gram)


def _weights(chunk: Chunk, block: Block) -> Array | None:
    return block.weights
