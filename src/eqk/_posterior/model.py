"""What a posterior holds, and how it reads its training rows again."""

from typing import Any, NamedTuple

import numpy as np

from eqk._evidence.stopping import FEWEST_SPARE
from eqk._forms.audit import Audit
from eqk._forms.problem import Settings
from eqk._forms.solution import Solution
from eqk._forms.sums import Sums
from eqk._formula import is_formula, read_formula
from eqk._matrix.factor import Factor, Recipe
from eqk._numerics.block import Array, Block
from eqk._rows import Chunk
from eqk._rows.convert import table_if_empty
from eqk._rows.derived import is_readable
from eqk._sources import Rows, open_rows, with_target
from eqk._support.errors import listing
from eqk.basis._restating import restates

_LEAST_SHARE = 0.1  # of a left-out row's variance; a row with less is near a training row
_LEAST_KNOWN_SPARE = 1e-9  # degrees of freedom


class Model(NamedTuple):
    """A solution, and what it was solved from. `Posterior` is its public face."""

    solution: Solution
    sums: Sums
    settings: Settings

    @property
    def spare(self) -> float:
        """N − K: the degrees of freedom that are left to the noise."""
        return self.sums.gram.effective - self.solution.dof + self.solution.faded

    @property
    def least_variance(self) -> float:
        """β times the least variance that can be told: 0, unless a learnt β saw no noise.

        The noise may then be as large as a left-out row's error, which new rows' variances include.
        """
        gram = self.sums.gram
        if self.settings.beta is not None or gram.count - self.solution.dof >= FEWEST_SPARE:
            return 0.0
        spare = max(gram.count - self.solution.dof, _LEAST_KNOWN_SPARE)
        return _LEAST_SHARE * gram.count / spare / gram.typical_weight

    def target(self, target: Any) -> "Model":
        """Return the model of one target, by position or by name."""
        j = self.sums.targets.find(target)
        return Model(self.solution.target(j), self.sums.target(j), self.settings)

    def require_one_target(self, call: str) -> None:
        """Refuse a call whose result would differ between the targets."""
        if (count := self.solution.n_targets) > 1:
            raise ValueError(
                f"{call} needs one target, but the model has {count:,}. Choose one with "
                "post.target(j), by position or by name."
            )

    def weighted(self, rows: Rows) -> Rows:
        """Give rows without weights those in the fit's column, if they have that column."""
        column = self.sums.weights_column
        if column is None or rows.has("weights"):
            return rows
        is_there = is_readable(column, rows.source.schema.names)
        return rows.beside(weights=column) if is_there else rows

    def _left_side(self, text: str, rows: Rows) -> str | list[str]:
        """Return the targets of a formula that must have the model's own terms."""
        formula, design = read_formula(text, self.weighted(rows)), self.sums.design
        if formula.intercept not in (None, self.settings.intercept) or not restates(
            formula.basis, design.terms, rows.source.schema
        ):
            raise ValueError(
                "y is a formula with other terms than the model's, which are "
                f"{listing([part.title for part in design.parts])}. Give the target's name in "
                "place of the formula; or, to change the terms, fit again."
            )
        return formula.rows.targets.as_y

    def _with_targets(self, rows: Rows, y: Any, wants_y: bool) -> Rows:
        """Read a formula in y. A y that is wanted and left out is found by name."""
        targets = self.sums.targets
        if is_formula(y, rows):
            rows = rows.beside(y=targets.in_order(self._left_side(y, rows)))
        if targets.by_name and (wants_y or self.sums.lacks_targets) and not rows.has("y"):
            present = rows.source.schema.names
            if all(is_readable(name, present) for name in targets.labels):
                rows = rows.beside(y=targets.as_y)
        return rows

    def rows(self, X: Any, y: Any, weights: Any, *, wants_y: bool) -> Rows:
        """Open the training rows again, with the columns that the fit named."""
        rows = open_rows(X, y=self.sums.targets.in_order(y), weights=weights)
        rows = self._with_targets(rows, y, wants_y)
        # After discounts, a row's weight is no longer the one in the column.
        return rows if self.sums.gram.is_discounted else self.weighted(rows)

    def new_rows(self, X: Any, y: Any, weights: Any) -> Rows:
        """Open rows that are to join those of the fit."""
        if (table := table_if_empty(X, self.sums.design.columns)) is not X:
            X, weights = table, np.empty(0) if np.ndim(weights) == 0 else weights
            if y is None or np.asarray(y).dtype.kind == "U":  # it has no column to be found in
                y = np.empty((0, self.sums.targets.count))
        rows = open_rows(X, y=self.sums.targets.in_order(y), weights=weights)
        rows = with_target(self.weighted(self._with_targets(rows, y, wants_y=True)))
        self.sums.targets.check_same_names(rows.targets, "y")
        self.require_weights(rows.has("weights"))
        return self.sums.design.match(rows)

    def require_weights(self, are_given: bool) -> None:
        """Refuse new rows without weights, if the old ones had them."""
        column = self.sums.weights_column
        if are_given or (column is None and self.sums.gram.has_unit_weights):
            return
        named = "" if column is None else f", in column {column!r}"
        raise ValueError(
            f"The model was fitted with weights{named}, and the new rows have none. Pass weights "
            "on the same scale; or an array of ones, if that is what you mean."
        )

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
        scale = row_weights if rows.has("weights") else None
        recipe = Recipe(solution.design, solution.block_shift, self.sums.drop, scale, audit=audit)
        return Factor(rows, recipe, solution.root, self.sums.gram)


def row_weights(chunk: Chunk, block: Block) -> Array | None:
    """A recipe's scale: each row's weight."""
    return block.weights
