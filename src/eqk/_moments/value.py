"""The public, immutable face of a Gram matrix."""

import itertools

import numpy as np

from eqk._machine import require_memory
from eqk._moments.doubts import doubt_levels
from eqk._moments.gram import Gram
from eqk.basis import Basis
from eqk.basis._basis import basis_of
from eqk.basis._design import Design

_MATRICES_HELD = 8  # at the peak of a fit


def require_room(design: Design) -> None:
    """Refuse a model whose M×M matrices cannot fit in memory."""
    size = 8 * (design.width + 2) ** 2
    if size > 1 << 23:
        widest = max(design.parts, key=lambda part: part.size)
        require_memory(
            _MATRICES_HELD * size,
            f"A model of {design.width:,} features needs {_MATRICES_HELD} M×M matrices of "
            f"{size / 1e9:,.1f} GB each, which",
            f"{widest.title} has {widest.size:,} of the features; use fewer.",
        )


class Moments:
    """All that a fit needs to know about some rows, from `accumulate`.

    Its size depends on the number of features alone. `a + b` gives the moments of both sets of
    rows, in any order and without losing digits, and `eqk.fit(moments)` fits them. It pickles.

    Attributes
    ----------
    n_rows : int
        The rows that count: those with a positive weight and no missing value.
    basis : Basis
        The settled basis, with every level that these rows have.
    """

    def __init__(
        self,
        design: Design,
        gram: Gram,
        drop: bool,
        lacks_targets: bool,
        weights_column: str | None = None,
    ) -> None:
        self._design, self._gram, self._drop = design, gram, drop
        self._lacks_targets = lacks_targets  # whether rows were dropped for a missing target
        self._weights_column = weights_column  # if the weights were given by name

    @property
    def n_rows(self) -> int:
        return self._gram.count

    @property
    def basis(self) -> Basis:
        return basis_of(self._design)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        total = self._with(self._design, self._gram.copy())._absorb_foreign(
            other._with(other._design, other._gram.copy()), "the added moments"
        )
        doubt_levels(total._design, self._design)
        return total

    def __radd__(self, other: int) -> "Moments":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        return f"<Moments of {self.n_rows:,} rows: {self.basis!r}>"

    def _with(self, design: Design, gram: Gram) -> "Moments":
        return Moments(design, gram, self._drop, self._lacks_targets, self._weights_column)

    def _padded(self, wider: Design) -> Gram:
        """Return the Gram matrix with zeros for more levels."""
        places = np.append(self._design.places_in(wider), wider.layout.depth)
        every = np.arange(len(places))
        if wider.width == self._design.width and (places == every).all():
            return self._gram
        require_room(wider)
        return self._gram.moved(every, places, wider.width + 2)

    def _absorb(self, other: "Moments") -> "Moments":
        """Return the sum, which takes the place of both."""
        if other._design is self._design:
            design, gram = self._design, self._gram.absorb(other._gram)
        else:
            design = self._design.union(other._design)
            gram = self._padded(design).absorb(other._padded(design))
        lacks_targets = self._lacks_targets or other._lacks_targets
        weights_column = self._weights_column or other._weights_column
        return Moments(design, gram, self._drop or other._drop, lacks_targets, weights_column)

    def _absorb_foreign(self, other: "Moments", name: str) -> "Moments":
        """Absorb the moments of rows whose columns may have other types."""
        if other._design is not self._design:
            other = other._with(other._design.spelled_as(self._design, name), other._gram)
        return self._absorb(other)

    def _without_unused(self, known: Design) -> "Moments":
        """Remove the levels, other than those `known`, that no row of any weight has."""
        used = self._design.used_levels(self._gram.diagonal > 0)
        design = known.with_categories(
            levels.widened(itertools.compress(own.values, mask))
            for levels, own, mask in zip(
                known.categories, self._design.categories, used, strict=True
            )
        )
        if design.width == self._design.width:
            return self._with(design, self._gram)
        places = np.append(design.places_in(self._design), self._design.layout.depth)
        return self._with(design, self._gram.moved(places, np.arange(len(places)), len(places)))
