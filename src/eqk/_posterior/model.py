"""What a posterior holds, and how it reads its training rows again."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eqk._design.response import Response, beside_offset
from eqk._evidence.stopping import FEWEST_SPARE
from eqk._forms.audit import Audit
from eqk._forms.problem import Settings
from eqk._forms.solution import Solution
from eqk._forms.sums import Sums
from eqk._forms.working import Mode
from eqk._formula import is_formula, read_formula
from eqk._matrix.factor import Factor
from eqk._matrix.row_pass import Pass, Recipe
from eqk._numerics.block import Array, Block
from eqk._rows import Chunk
from eqk._rows.convert import table_if_empty
from eqk._rows.derived import parse
from eqk._sources import Rows, open_rows, with_target
from eqk._support.errors import listing
from eqk.basis._restating import restates

_LEAST_SHARE = 0.1  # of a left-out row's variance; a row with less is near a training row
_LEAST_KNOWN_SPARE = 1e-9  # degrees of freedom
_PLAIN = Response()

MODE_BOUND = (
    "Its sums depend on the mode, and so on every row. Fit all the rows, from any source that can "
    "be read again; start=post saves passes."
)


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

    def residual_squares(self) -> Array:
        """Return each target's RSS over the training rows."""
        gram = self.sums.gram
        return gram.residual_squares(self.solution.on_sums(gram))

    def input_squares(self) -> Array:
        """Return each input's Σ ω·z², which has no shift if there is no intercept."""
        gram = self.sums.gram
        return (gram.diagonal if self.solution.intercept else gram.raw_squares())[: gram.depth]

    @property
    def response(self) -> Response:
        return self.sums.response

    @property
    def is_plain(self) -> bool:
        """Whether it had one target without a name, and neither weights nor an offset."""
        return self.response == _PLAIN and self.sums.gram.has_unit_weights

    @property
    def mode(self) -> Mode | None:
        """None under Gaussian noise."""
        return self.sums.mode

    @property
    def has_z_tests(self) -> bool:
        """Whether the family fixes the dispersion, so that only random effects give a test df."""
        return self.mode is not None and not self.mode.working.family.has_dispersion

    def require_gaussian(self, call: str, why: str) -> None:
        """Refuse a call that no other family can serve."""
        if self.mode is not None:
            raise ValueError(f"{call} cannot take a {self.mode.working.family.name} model. {why}")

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

    def _opened(self, X: Any, y: Any, weights: Any, offset: Any) -> Rows:
        """Open rows, and read a formula in y, which must have the model's own terms."""
        targets, design = self.sums.targets, self.sums.design
        rows = beside_offset(open_rows(X, y=targets.in_order(y), weights=weights), offset)
        if outcomes := self.response.outcomes:
            rows = replace(rows, outcomes=outcomes)
        if not is_formula(y, rows):
            return rows
        formula = read_formula(y, self.response.weighted(rows), may_be_labels=bool(outcomes))
        own = self.response.offset_column
        written = None if rows.has("offset") else formula.rows.sides.get("offset")
        if written and own and (parse(written) or written) != (parse(own) or own):
            raise ValueError(f"y is a formula whose offset is {written}, but the model's is {own}.")
        has_terms = restates(formula.basis, design.terms, rows.source.schema)
        if not has_terms or formula.intercept not in (None, self.settings.intercept):
            raise ValueError(
                "y is a formula with other terms than the model's, which are "
                f"{listing([part.title for part in design.parts])}. Give the target's name in "
                "place of the formula; or, to change the terms, fit again."
            )
        return rows.beside(y=targets.in_order(formula.rows.targets.as_y), offset=written)

    def rows(self, X: Any, y: Any, weights: Any, offset: Any, *, wants_y: bool) -> Rows:
        """Open the training rows again, with the columns that the fit named."""
        rows, response = self._opened(X, y, weights, offset), self.response
        if wants_y or response.lacks_targets:
            rows = response.with_targets(rows)
        is_needed = response.has_offset and (self.mode is not None or rows.has("y"))
        rows = response.with_offset(rows, is_needed=is_needed)
        # After discounts, a row's weight is no longer the one in the column.
        return rows if self.sums.gram.is_discounted else response.weighted(rows)

    def new_rows(self, X: Any, y: Any, weights: Any, offset: Any) -> Rows:
        """Open rows that are to join those of the fit."""
        if (table := table_if_empty(X, self.sums.design.columns)) is not X:
            X, weights = table, np.empty(0) if np.ndim(weights) == 0 else weights
            offset = np.empty(0) if self.response.has_offset and np.ndim(offset) == 0 else offset
            if y is None or np.asarray(y).dtype.kind == "U":  # it has no column to be found in
                y = np.empty((0, self.sums.targets.count))
        rows = with_target(self.response.with_targets(self._opened(X, y, weights, offset)))
        rows = self.response.with_offset(self.response.weighted(rows))
        self.sums.targets.check_same_names(rows.targets, "y")
        self.require_weights(rows.has("weights"))
        return self.sums.design.match(rows)

    def require_weights(self, are_given: bool) -> None:
        """Refuse new rows without weights, if the old ones had them."""
        column = self.response.weights_column
        if are_given or (column is None and self.sums.gram.has_unit_weights):
            return
        named = "" if column is None else f", in column {column!r}"
        raise ValueError(
            f"The model was fitted with weights{named}, and the new rows have none. Pass weights "
            "on the same scale; or an array of ones, if that is what you mean."
        )

    def rows_with_y(self, X: Any, y: Any, weights: Any, offset: Any) -> Rows:
        """Open rows that must have the targets."""
        rows = with_target(self.rows(X, y, weights, offset, wants_y=True))
        self.sums.targets.check_same(rows.targets, "y")
        return rows

    def training(self, rows: Rows) -> Pass:
        """Return the audited pass over the training rows, which scales them by their weights."""
        solution, audit = self.solution, Audit(self.sums)
        rows = solution.design.match(rows)
        audit.check_arguments(rows)
        if rows.has("y"):
            self.sums.targets.check_same(rows.targets, "y")
        working = None if self.mode is None else self.mode.working
        scale = row_weights if working or rows.has("weights") else None
        shift, drop = solution.block_shift, self.sums.drop
        recipe = Recipe(solution.design, shift, drop, scale, audit=audit, working=working)
        return Pass(rows, recipe)

    def factor(self, rows: Rows) -> Factor:
        """Return the smoother's right factor: whitened training rows, times their weights."""
        training = self.training(rows)
        return Factor(training.rows, training.recipe, self.solution.root, self.sums.gram)


def row_weights(chunk: Chunk, block: Block) -> Array | None:
    """A recipe's scale: each row's weight."""
    return block.weights
