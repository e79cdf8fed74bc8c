"""All that a fit needs to know about some rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.split import Split
from eqk._design.unions import spelled_as, union
from eqk._forms.choose import require_dense_room
from eqk._forms.dual.held import HeldRows
from eqk._forms.levels.level_gram import LevelGram
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import Summed
from eqk._rows.targets import Targets

_ONE_TARGET = Targets()
_LEAST_WEIGHT = 1e-200  # in all; products with less would underflow
_LEAST_KEPT = 1e-8  # of a level's degree of freedom, which is known to about 1e-16


def repeats_of(design: Design) -> list[slice]:
    """Return the spans of the terms that repeat the constant by construction."""
    return [part.span for part in design.parts if part.sums_to_one and part.size]


@dataclass(frozen=True, eq=False)
class Sums:
    """A Gram matrix, and what its columns are. `Moments` is its public face."""

    design: Design
    gram: Summed
    drop: bool = False
    lacks_targets: bool = False  # whether rows were dropped for a missing target
    weights_column: str | None = None  # if the weights were given by name
    targets: Targets = _ONE_TARGET
    has_weights: bool = False  # whether they were given at all
    n_dropped: int | None = 0  # rows with a missing value or of weight 0; None if not recorded
    # For each input that belongs to a level, Σ c·(1 − c)·ω·z², where c is each row's discount.
    shortfall: Array | None = None

    @property
    def dense(self) -> Gram:
        """The Gram matrix, for the methods that serve only the dense form. See `merging`."""
        assert isinstance(self.gram, Gram)
        return self.gram

    @property
    def held(self) -> HeldRows:
        """The rows, for what serves only the form that holds them."""
        assert isinstance(self.gram, HeldRows)
        return self.gram

    @property
    def is_accurate(self) -> bool:
        """Whether they would serve least squares, the hardest use that they may be put to."""
        return self.gram.resolves(repeats_of(self.design))

    def copy(self) -> "Sums":
        return replace(self, gram=self.gram.copy())

    def scaled(self, c: float) -> "Sums":
        """Return those of these rows with their likelihood raised to the power c."""
        shortfall = None
        if self.design.categories:
            shortfall = np.zeros(self.design.layout.depth)
            squares = self.gram.raw_squares()
            for part in self.design.parts:
                if part.categories:
                    shortfall[part.span] = c * (1 - c) * squares[part.span]
            if self.shortfall is not None:
                shortfall += c * c * self.shortfall
        return replace(self, gram=self.gram.scaled(c), shortfall=shortfall)

    def kept_parts(self, coordinates: sparse.csc_array) -> Array:
        """Return the part of a degree of freedom that each coordinate takes from the noise.

        For a level that is its rows' mean discount, Σ c²·ω·z² / Σ c·ω·z². For any other it is 1.
        """
        assert self.shortfall is not None
        mixed = coordinates.power(2).T
        squares = mixed @ self.gram.raw_squares()[: len(self.shortfall)]
        lost = mixed @ self.shortfall / np.where(squares > 0, squares, np.inf)
        return np.clip(1 - lost, _LEAST_KEPT, 1)

    def target(self, j: int) -> "Sums":
        """Return those of one target."""
        return replace(self, gram=self.gram.target(j), targets=self.targets.only(j))

    def padded(self, wider: Design) -> Gram:
        """Return the Gram matrix with zeros for more levels."""
        places, every = self.design.places_in(wider), np.arange(self.design.layout.depth)
        if wider.width == self.design.width and (places == every).all():
            return self.dense
        require_dense_room(wider, n_targets=self.gram.n_targets)
        return self.dense.moved(every, places, wider.layout.depth)

    def absorb(self, other: "Sums") -> "Sums":
        """Return the sum, which takes the place of both."""
        if other.design is self.design:
            design, gram = self.design, self.dense.absorb(other.dense)
        else:
            design = union(self.design, other.design)
            gram = self.padded(design).absorb(other.padded(design))
        return self.joined(other, design, gram)

    def joined(self, other: "Sums", design: Design, gram: Summed) -> "Sums":
        """Return the sums of both sets of rows, given their design and Gram matrix."""
        columns = {self.weights_column, other.weights_column} - {None}
        return Sums(
            design,
            gram,
            self.drop or other.drop,
            self.lacks_targets or other.lacks_targets,
            columns.pop() if len(columns) == 1 else None,  # of two, a later call must name one
            self.targets,
            self.has_weights or other.has_weights,
            None
            if self.n_dropped is None or other.n_dropped is None
            else self.n_dropped + other.n_dropped,
        )

    def spelled_as(self, known: Design, name: str) -> "Sums":
        """Return the sums, of rows whose columns may have other types, with the known levels."""
        design = self.design if self.design is known else spelled_as(self.design, known, name)
        if design is self.design:
            return self
        gram = self.gram
        if isinstance(gram, LevelGram):
            gram = replace(gram, split=Split(design, gram.split.column))
        return replace(self, design=design, gram=gram)

    def used_design(self, known: Design) -> Design:
        """Return the design with the levels that are `known`, or that a row of any weight has."""
        used = self.design.used_levels(self.gram.diagonal > 0)
        return known.with_categories(
            own
            if own.is_known and not levels.is_listed and len(levels) <= len(own) and mask.all()
            else levels.widened(own.book.keys()[mask])
            for levels, own, mask in zip(
                known.categories, self.design.categories, used, strict=True
            )
        )

    def without_unused(self, known: Design) -> "Sums":
        """Remove the levels that `used_design` lacks."""
        design = self.used_design(known)
        if design.width == self.design.width:
            return replace(self, design=design)
        places, depth = design.places_in(self.design), design.layout.depth
        return replace(self, design=design, gram=self.dense.moved(places, np.arange(depth), depth))

    def check_range(self) -> None:
        """Refuse columns whose squares float64 cannot hold."""
        gram, design = self.gram, self.design
        if len(huge := gram.overflowed()):
            self._refuse(huge[0], "large: their squares overflow")
        if gram.count and gram.weight < _LEAST_WEIGHT:
            self._refuse(0, "small: their squares underflow")
        for column in gram.underflowed():
            # A bump far from its centre is rightly zero.
            if not any(p.is_smooth and p.span.start <= column < p.span.stop for p in design.parts):
                self._refuse(column, "small: their squares underflow")

    def _refuse(self, column: int, fault: str) -> None:
        depth, labels = self.design.layout.depth, self.targets.labels
        if column >= depth:
            name = f"y, target {labels[column - depth]!r}," if self.targets.has_axis else "y"
        else:
            name = f"X, feature {self.design.name_of(column)!r}," if column else "weights"
        raise ValueError(f"The values of {name} are too {fault}. Rescale them.")
