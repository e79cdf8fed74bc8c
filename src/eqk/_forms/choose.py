"""The forms, the choice among them, and the conversion of sums from one to another."""

from typing import NamedTuple

from eqk._design.design import Design
from eqk._design.products import only_copies
from eqk._forms.covariance import Covariance, Root
from eqk._forms.deletion import Deletion
from eqk._forms.dense.covariance import DenseCovariance
from eqk._forms.dense.deletion import DenseDeletion
from eqk._forms.dense.problem import DenseProblem
from eqk._forms.dense.room import require_dense_room
from eqk._forms.dense.sums import DenseSums
from eqk._forms.dual.covariance import DualCovariance
from eqk._forms.dual.problem import DualProblem
from eqk._forms.dual.sums import HeldSums, require_held_room
from eqk._forms.levels.covariance import LevelCovariance
from eqk._forms.levels.deletion import CellDeletion
from eqk._forms.levels.problem import LevelProblem
from eqk._forms.levels.split import Split, level_parts
from eqk._forms.levels.summing import dense_gram, split_gram
from eqk._forms.levels.sums import LevelSums
from eqk._forms.problem import Problem
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._rows import Column

LEAST_ELIMINATED = 400  # features of one category; with fewer, the dense form is as quick
LEAST_WIDE = 400  # features; with fewer, the dense form is quick however few the rows are
WIDEST_QUICK = 2000  # features; with more, the dense form may take minutes


class Form(NamedTuple):
    """What one form gives for each of the interfaces."""

    sums: type[Sums]
    problem: type[Problem]
    covariance: type[Covariance]
    deletion: type[Deletion]


FORMS = (
    Form(DenseSums, DenseProblem, DenseCovariance, DenseDeletion),
    Form(LevelSums, LevelProblem, LevelCovariance, CellDeletion),
    Form(HeldSums, DualProblem, DualCovariance, DenseDeletion),
)


def form_of(value: Sums | Covariance) -> Form:
    """Return the form that holds some sums, or a covariance."""
    return next(form for form in FORMS if isinstance(value, form.sums | form.covariance))


def root_of_rows(root: Root, rows: Array) -> Root:
    """Return the root for a few linear functions of the coefficients. It is small, so is stored."""
    return DenseCovariance(root.whiten(rows))


def level_counts(design: Design) -> dict[Column, int]:
    """Return the number of levels of each column that has enough features to be eliminated."""
    if design.width < LEAST_ELIMINATED:
        return {}
    return {
        column: len(parts[0].categories[0])
        for column, parts in level_parts(design).items()
        if sum(part.size for part in parts) >= LEAST_ELIMINATED
    }


class Choice(NamedTuple):
    """How a design's sums are best held."""

    design: Design
    split: Split | None  # if its sums are to keep a category apart
    n_rows: int | None

    @property
    def dense(self) -> Design:
        """The terms whose sums would be dense."""
        return self.design if self.split is None else self.split.rest

    @property
    def apart(self) -> Column | None:
        return None if self.split is None else self.split.column

    @property
    def holds_rows(self) -> bool:
        """Whether the rows take their place, being known to be fewer than their features."""
        return self.dense.width >= LEAST_WIDE and 0 < (self.n_rows or 0) < self.dense.width

    def require_room(self, n_targets: int = 1) -> None:
        """Refuse a model that cannot fit in memory."""
        if self.n_rows and self.holds_rows:
            choose(without_columns(self.design)).require_room()
            require_held_room(self.design, self.n_rows)
        else:
            require_dense_room(self.dense, self.apart, self.n_rows, n_targets=n_targets)


def choose(design: Design, n_rows: int | None = None) -> Choice:
    """Choose the form. The category of most levels is kept apart, if to eliminate it pays."""
    counts = level_counts(design)
    column = min(counts, key=lambda column: (-counts[column], str(column)), default=None)
    return Choice(design, None if column is None else Split(design, column), n_rows)


def without_columns(design: Design) -> Design:
    """Return the terms other than `Linear`, whose priors may take square matrices in any form."""
    return design.with_terms(term for term in design.terms if not only_copies(term))


def as_dense(sums: Sums) -> DenseSums:
    """Return sums as one Gram matrix."""
    if isinstance(sums, HeldSums):
        require_dense_room(sums.design, n_rows=sums.gram.count)
        return sums.held_as(DenseSums, sums.design, sums.gram.dense_gram())
    if isinstance(sums, LevelSums):
        require_dense_room(sums.design)
        return sums.held_as(DenseSums, sums.design, dense_gram(sums.gram))
    assert isinstance(sums, DenseSums)
    return sums


def by_level(sums: Sums, column: Column) -> LevelSums:
    """Return sums with this column kept apart."""
    if isinstance(sums, LevelSums) and sums.gram.split.column == column:
        return sums
    gram = split_gram(as_dense(sums).gram, Split(sums.design, column))
    return sums.held_as(LevelSums, sums.design, gram)


def in_best_form(sums: Sums) -> Sums:
    """Return sums in the best of the forms that hold no rows."""
    column = choose(sums.design).apart
    return as_dense(sums) if column is None else by_level(sums, column)
