"""A term in its place in a design: what the rest of eqk may ask of it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from eqk._design.levels import Levels
from eqk._design.prior import Context, Prior
from eqk._design.walk import Walk
from eqk._numerics.block import Array
from eqk._rows import Chunk, Column

if TYPE_CHECKING:
    from eqk.basis._term import Term


class Part(NamedTuple):
    """One term of a design."""

    term: "Term"
    place: int  # among the terms
    span: slice  # its columns of z
    penalties: slice  # its entries of α
    is_sparse: bool  # whether most of its features are zero in any row

    @property
    def title(self) -> str:
        return self.term._title

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start

    @property
    def columns(self) -> Sequence[Column]:
        return self.term._inputs

    @property
    def factors(self) -> tuple["Part", ...]:
        """A product's factors, each in the product's place; or else this part alone."""
        return tuple(self._replace(term=factor) for factor in self.term._factors)

    @property
    def categories(self) -> tuple[Levels, ...]:
        """The levels of each column that it reads as labels."""
        return self.term._categories

    @property
    def extent(self) -> tuple[float, float] | None:
        """The range of its column that it covers, if it has one."""
        return self.term._extent

    @property
    def is_cyclic(self) -> bool:
        """Whether its curve repeats beyond its extent, which starts at 0."""
        return self.term._is_cyclic

    @property
    def sums_to_one(self) -> bool:
        """Whether its features do, in every row."""
        return self.term._sums_to_one

    @property
    def is_smooth(self) -> bool:
        """Whether its features are bounded bumps or waves, whose coefficients say little alone."""
        return self.term._is_smooth

    @property
    def is_absorbed(self) -> bool:
        """Whether it is a category after a formula's bar, whose own effects are of no interest."""
        return self.term._is_absorbed

    def names(self) -> list[str]:
        """Return the features' names."""
        return self.term._names()

    def by_cell(self, values: Array) -> Array:
        """Sum rows of values, one for each feature, by the levels that the features belong to."""
        factors = self.term._factors
        others = tuple(1 + axis for axis, factor in enumerate(factors) if not factor._categories)
        shaped = values.reshape(len(values), *(factor._size for factor in factors))
        return np.sum(shaped, axis=others).reshape(len(values), -1)

    def are_flat(self, alphas: Any) -> tuple[bool, ...]:
        """Return, for each of its categories, whether the model's α leave its levels no prior."""
        return self.term._are_flat(alphas[self.penalties])

    def walkers(self, alphas: Any) -> list[int]:
        """Return the factors whose variance grows beyond their range, under the model's α."""
        pairs = zip(
            self.term._factors, self.term._factor_alphas(alphas[self.penalties]), strict=True
        )
        return [axis for axis, (factor, alpha) in enumerate(pairs) if factor._can_walk and alpha]

    def distances(self, axis: int, chunk: Chunk) -> Array:
        """Return how far each row lies beyond the range of such a factor."""
        return self.term._factors[axis]._distances(chunk)

    @property
    def walks(self) -> dict[int, Walk]:
        """Those that its factors have been given."""
        return {i: own._walk for i, own in enumerate(self.term._factors) if own._walk is not None}

    def with_walks(self, walks: Mapping[int, Walk]) -> "Term":
        """Return its term, with these joined to any walks that its factors have."""
        factors = list(self.term._factors)
        for axis, walk in walks.items():
            own = factors[axis]._walk
            factors[axis] = factors[axis]._with(walk=walk if own is None else own.joined(walk))
        return self.term._with_factors(iter(factors)) if walks else self.term

    def agrees(self, other: "Part") -> bool:
        """Return whether another has the same term, but for its levels."""
        return self.term._agrees(other.term)

    def prior(self, model: Context) -> Prior:
        """Return its prior, given the α and the spread of the whole model."""
        return self.term._prior(model.of(self))

    def own_prior(self, context: Context) -> Prior:
        """Return its prior, given a context of its own."""
        return self.term._prior(context)

    def places_in(self, wider: "Part") -> Array:
        """Return where each feature lies among those of the same term with more levels."""
        return self.term._places_in(wider.term)

    def doubt(self, model: Context) -> None:
        """Refuse training rows that the term, as it was settled, cannot follow."""
        self.term._doubt(model.of(self))
