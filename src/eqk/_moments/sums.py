"""All that a fit needs to know about some rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from eqk._data.targets import Targets
from eqk._machine import require_memory
from eqk._moments.gram import Gram
from eqk.basis._design import Design
from eqk.basis._scales import Ranges, joined_ranges

_ONE_TARGET = Targets()
_MATRICES_HELD = 8  # at the peak of a fit
_LEAST_WEIGHT = 1e-200  # in all; products with less would underflow


def require_room(design: Design) -> None:
    """Refuse a model whose M×M matrices cannot fit in memory."""
    size = 8 * design.layout.order**2
    if size > 1 << 23:
        widest = max(design.parts, key=lambda part: part.size)
        require_memory(
            _MATRICES_HELD * size,
            f"A model of {design.width:,} features needs {_MATRICES_HELD} M×M matrices of "
            f"{size / 1e9:,.1f} GB each, which",
            f"{widest.title} has {widest.size:,} of the features; use fewer.",
        )


def repeats_of(design: Design) -> list[slice]:
    """Return the spans of the terms that repeat the constant by construction."""
    return [part.span for part in design.parts if part.sums_to_one and part.size]


@dataclass(frozen=True, eq=False)
class Sums:
    """A Gram matrix, and what its columns are. `Moments` is its public face."""

    design: Design
    gram: Gram
    drop: bool = False
    lacks_targets: bool = False  # whether rows were dropped for a missing target
    weights_column: str | None = None  # if the weights were given by name
    targets: Targets = _ONE_TARGET
    n_incomplete: int = 0  # rows that were dropped for some of their targets, and had others
    ranges: Ranges = field(default_factory=dict)  # for a warning after the pass; not saved

    @property
    def is_accurate(self) -> bool:
        """Whether they would serve least squares, the hardest use that they may be put to."""
        return self.gram.resolves(repeats_of(self.design))

    def copy(self) -> "Sums":
        return replace(self, gram=self.gram.copy())

    def target(self, j: int) -> "Sums":
        """Return those of one target."""
        return replace(self, gram=self.gram.target(j), targets=self.targets.only(j))

    def padded(self, wider: Design) -> Gram:
        """Return the Gram matrix with zeros for more levels."""
        places, every = self.design.places_in(wider), np.arange(self.design.layout.depth)
        if wider.width == self.design.width and (places == every).all():
            return self.gram
        require_room(wider)
        return self.gram.moved(every, places, wider.layout.depth)

    def absorb(self, other: "Sums") -> "Sums":
        """Return the sum, which takes the place of both."""
        if other.design is self.design:
            design, gram = self.design, self.gram.absorb(other.gram)
        else:
            design = self.design.union(other.design)
            gram = self.padded(design).absorb(other.padded(design))
        return Sums(
            design,
            gram,
            self.drop or other.drop,
            self.lacks_targets or other.lacks_targets,
            self.weights_column or other.weights_column,
            self.targets,
            self.n_incomplete + other.n_incomplete,
            joined_ranges(self.ranges, other.ranges),
        )

    def absorb_foreign(self, other: "Sums", name: str) -> "Sums":
        """Absorb the sums of rows whose columns may have other types."""
        self.targets.check_same(other.targets, name)
        if other.design is not self.design:
            other = replace(other, design=other.design.spelled_as(self.design, name))
        return self.absorb(other)

    def without_unused(self, known: Design) -> "Sums":
        """Remove the levels, other than those `known`, that no row of any weight has."""
        used = self.design.used_levels(self.gram.diagonal > 0)
        design = known.with_categories(
            own
            if own.is_known and not own.is_listed and mask.all()
            else levels.widened(own.book.keys()[mask])
            for levels, own, mask in zip(
                known.categories, self.design.categories, used, strict=True
            )
        )
        if design.width == self.design.width:
            return replace(self, design=design)
        places, depth = design.places_in(self.design), design.layout.depth
        return replace(self, design=design, gram=self.gram.moved(places, np.arange(depth), depth))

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
        names = ["weights", *(f"X, feature {name!r}," for name in self.design.names())]
        names += (
            [f"y, target {t!r}," for t in self.targets.labels] if self.targets.has_axis else ["y"]
        )
        raise ValueError(f"The values of {names[column]} are too {fault}. Rescale them.")
