"""All that a fit needs to know about some rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.prior import Spread
from eqk._design.response import Response
from eqk._design.unions import spelled_as
from eqk._forms.saved import Arrays, Json
from eqk._forms.working import Mode, Seen
from eqk._numerics.block import Array
from eqk._numerics.moments.summed import Summed
from eqk._rows.targets import Targets

S = TypeVar("S", bound="Sums")

_PLAIN = Response()
_LEAST_WEIGHT = 1e-200  # in all; products with less would underflow
_LEAST_KEPT = 1e-8  # of a level's degree of freedom, which is known to about 1e-16


def repeats_of(design: Design) -> list[slice]:
    """Return the spans of the terms that repeat the constant by construction."""
    return [part.span for part in design.parts if part.sums_to_one and part.size]


@dataclass(frozen=True, eq=False)
class Sums(ABC):
    """A Gram matrix in some form, and what its columns are. `Moments` is its public face."""

    form: ClassVar[str]  # its name in a saved model

    design: Design
    gram: Summed
    response: Response = _PLAIN
    drop: bool = False
    n_dropped: int | None = 0  # rows with a missing value or of weight 0; None if not recorded
    # For each input that belongs to a level, Σ c·(1 − c)·ω·z², where c is each row's discount.
    shortfall: Array | None = None
    # Under a family, where the weights are working ones:
    seen: Seen | None = None
    given_spread: Spread | None = None  # under the weights that were given, if a prior needs it
    mode: Mode | None = None

    @abstractmethod
    def saved(self) -> tuple[Json, dict[str, Array]]:
        """Return the JSON and the arrays that hold `gram`, but for its counts."""

    @staticmethod
    @abstractmethod
    def read_gram(entry: Json, saved: Arrays, design: Design, n_targets: int) -> Summed:
        """Undo `saved`, and raise `ValueError` if the arrays do not fit the design."""

    @property
    def is_accurate(self) -> bool:
        """Whether they would serve least squares, the hardest use that they may be put to."""
        return self.gram.is_precise

    @property
    def targets(self) -> Targets:
        return self.response.targets

    def route(self, stable: bool) -> str:
        """Return what a summary calls the way in which they were solved."""
        return "stable (double-double moments)" if stable else "fast (normal equations)"

    def held_as(self, kind: type[S], design: Design, gram: Summed) -> S:
        """Return the sums of the same rows in another form."""
        fields: dict[str, Any] = {**vars(self), "design": design, "gram": gram}
        return kind(**fields)

    def with_design(self, design: Design) -> Self:
        """Return them for a design whose features differ only in their names or priors."""
        return self if design is self.design else replace(self, design=design)

    def spread(self) -> Spread:
        """Return what priors may depend on."""
        if (given := self.given_spread) is None:
            return Spread(*self.gram.spread())
        return given._replace(sums=given.sums * (self.gram.weight / given.sums[0]))

    def copy(self) -> Self:
        return replace(self, gram=self.gram.copy())

    def scaled(self, c: float) -> Self:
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

    def target(self, j: int) -> Self:
        """Return those of one target."""
        return replace(self, gram=self.gram.target(j), response=self.response.only(j))

    def joined(self, other: "Sums", design: Design, gram: Summed) -> Self:
        """Return the sums of both sets of rows, given their design and Gram matrix."""
        counts = self.n_dropped, other.n_dropped
        n_dropped = None if None in counts else sum(filter(None, counts))
        response, drop = self.response.joined(other.response), self.drop or other.drop
        seen = self.seen.joined(other.seen) if self.seen and other.seen else None
        return type(self)(design, gram, response, drop, n_dropped, seen=seen)

    def spelled_as(self, known: Design, name: str) -> Self:
        """Return the sums, of rows whose columns may have other types, with the known levels."""
        if self.design is known:
            return self
        return self.with_design(spelled_as(self.design, known, name))

    def used_design(self, known: Design) -> Design:
        """Return the design with the levels that are `known`, or that a row of any weight has."""
        used = self.design.used_levels(self.gram.diagonal > 0)
        return known.with_categories(
            own
            if own.is_known
            and (own is levels or (not levels.is_listed and len(levels) <= len(own) and mask.all()))
            else levels.widened(own.book.keys()[mask])
            for levels, own, mask in zip(
                known.categories, self.design.categories, used, strict=True
            )
        )

    def check_range(self, *, is_whole: bool = True) -> None:
        """Refuse columns whose squares float64 cannot hold. Only a whole can be too small."""
        gram, design = self.gram, self.design
        if len(huge := gram.overflowed()):
            self._refuse(huge[0], "large: their squares overflow")
        if not is_whole:
            return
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
