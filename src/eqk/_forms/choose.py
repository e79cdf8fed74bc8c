"""The forms, the choice among them, and the conversion of sums from one to another."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.products import only_copies
from eqk._forms.covariance import Covariance, Root
from eqk._forms.crossed.covariance import CrossedCovariance
from eqk._forms.crossed.crossed_gram import BORDERS_HELD, require_crossed_room
from eqk._forms.crossed.deletion import SparseDeletion
from eqk._forms.crossed.problem import CrossedProblem
from eqk._forms.crossed.sums import CrossedSums, dense_terms, from_dense, from_levels
from eqk._forms.deletion import Deletion
from eqk._forms.dense.covariance import DenseCovariance
from eqk._forms.dense.deletion import DenseDeletion
from eqk._forms.dense.problem import DenseProblem
from eqk._forms.dense.room import MATRICES_HELD, require_dense_room
from eqk._forms.dense.sums import DenseSums
from eqk._forms.dual.covariance import DualCovariance
from eqk._forms.dual.problem import DualProblem
from eqk._forms.dual.sums import HeldSums, require_held_room
from eqk._forms.iterative.sums import SparseRowSums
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
LEAST_CROSSED = 1000  # features of categories beside that one; with fewer, a dense rest is as quick
LEAST_ITERATED = 4000  # sparse rows and their columns; with fewer of either, a factor is quick
LEAST_WIDE = 400  # features; with fewer, the dense form is quick however few the rows are
_UNCOUNTED = 10**8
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
    Form(CrossedSums, CrossedProblem, CrossedCovariance, SparseDeletion),
    Form(SparseRowSums, CrossedProblem, CrossedCovariance, SparseDeletion),
    Form(HeldSums, DualProblem, DualCovariance, DenseDeletion),
)


def form_of(value: Sums | Covariance) -> Form:
    """Return the form that holds some sums, or a covariance."""
    return _form_of_type(type(value))


@functools.cache
def _form_of_type(kind: type) -> Form:
    return next(form for form in FORMS if issubclass(kind, form.sums | form.covariance))


def root_of_rows(root: Root, rows: Array) -> Root:
    """Return the root for a few linear functions of the coefficients, stored if that is cheap."""
    if isinstance(root, CrossedCovariance):
        return root.moved(sparse.csr_array(rows))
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


def is_crowded(rest: Design) -> bool:
    """Return whether some terms have too many levels to be summed densely."""
    if rest.width < LEAST_CROSSED:
        return False
    return sum(part.size for part in rest.parts if part.categories) >= LEAST_CROSSED


class Choice(NamedTuple):
    """How a design's sums are best held."""

    design: Design
    split: Split | None  # if its sums are to keep one category apart
    is_crossed: bool  # if they are to keep all their sparse features apart
    n_rows: int | None

    @property
    def dense(self) -> Design:
        """The terms whose sums would be dense."""
        if self.is_crossed:
            return dense_terms(self.design)
        return self.design if self.split is None else self.split.rest

    @property
    def apart(self) -> Column | None:
        return None if self.split is None else self.split.column

    @property
    def iterates(self) -> bool:
        """Whether sparse rows are held, being many and yet smaller than their dense sums."""
        if not self.design.sparse:
            return False
        n_columns = self.design.width - without_columns(self.design).width
        # Rows that cannot be counted are taken to be very many.
        count = _UNCOUNTED if self.n_rows is None else self.n_rows
        is_smaller = count * self.design.nonzeros < MATRICES_HELD * n_columns**2
        return min(n_columns, count) >= LEAST_ITERATED and is_smaller

    @property
    def holds_rows(self) -> bool:
        """Whether the rows take the sums' place, as they do if they are fewer than the features."""
        width = self.dense.width
        return self.iterates or (width >= LEAST_WIDE and 0 < (self.n_rows or 0) < width)

    def require_room(self, n_targets: int = 1) -> None:
        """Refuse a model that cannot fit in memory."""
        if not self.holds_rows:
            require_dense_room(self.dense, self.apart, self.n_rows, n_targets=n_targets)
            if self.is_crossed:
                depth, width = self.design.layout.depth, self.dense.layout.depth
                require_crossed_room(8 * BORDERS_HELD * depth * (width + n_targets), depth, width)
        elif self.n_rows:
            choose(without_columns(self.design)).require_room()
            require_held_room(self.design, self.n_rows, has_kernels=not self.iterates)

    def held(self, sums: HeldSums) -> HeldSums:
        """Return held rows in the form that is to solve them."""
        return sums.held_as(SparseRowSums if self.iterates else HeldSums, sums.design, sums.gram)


def choose(design: Design, n_rows: int | None = None) -> Choice:
    """Choose the form. The category of most levels is kept apart, if to eliminate it pays."""
    split = None
    if counts := level_counts(design):
        split = Split(design, min(counts, key=lambda column: (-counts[column], str(column))))
    is_crossed = is_crowded(design if split is None else split.rest)
    return Choice(design, None if is_crossed else split, is_crossed, n_rows)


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
    if isinstance(sums, CrossedSums):
        require_dense_room(sums.design)
        every = np.arange(sums.gram.depth)
        gram = sums.gram.gram_of(every, sums.gram.products(every))
        return sums.held_as(DenseSums, sums.design, gram)
    assert isinstance(sums, DenseSums)
    return sums


def as_crossed(sums: Sums) -> CrossedSums:
    """Return sums with all their sparse features kept apart."""
    if isinstance(sums, CrossedSums):
        return sums
    if isinstance(sums, LevelSums):
        return sums.held_as(CrossedSums, sums.design, from_levels(sums.gram))
    return sums.held_as(CrossedSums, sums.design, from_dense(as_dense(sums).gram, sums.design))


def by_level(sums: Sums, column: Column) -> LevelSums:
    """Return sums with this column kept apart."""
    if isinstance(sums, LevelSums) and sums.gram.split.column == column:
        return sums
    gram = split_gram(as_dense(sums).gram, Split(sums.design, column))
    return sums.held_as(LevelSums, sums.design, gram)


def in_best_form(sums: Sums) -> Sums:
    """Return sums in the best of the forms that hold no rows."""
    column = (choice := choose(sums.design)).apart
    if choice.is_crossed or (column is not None and isinstance(sums, CrossedSums)):
        return as_crossed(sums)
    return as_dense(sums) if column is None else by_level(sums, column)
