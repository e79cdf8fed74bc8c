"""A term in its place in a design: what the rest of eqk may ask of it."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eqk._design.features import Category, Curve, Features
from eqk._design.kronecker import own_sums, prior_of
from eqk._design.levels import Levels
from eqk._design.prior import Context, Prior
from eqk._design.products import (
    Factors,
    cells,
    columns_of,
    factor_alphas,
    margin,
    penalised,
    shape_of,
    title_of,
)
from eqk._design.slopes import slopes_of
from eqk._design.walk import Walk
from eqk._numerics.block import Array
from eqk._rows import Chunk, Column


class Part(NamedTuple):
    """One term of a design."""

    factors: Factors
    place: int  # among the terms
    span: slice  # its columns of z
    penalties: slice  # its entries of α
    is_sparse: bool  # whether most of its features are zero in any row
    categories: tuple[Levels, ...]  # the levels of each column that it reads as labels

    @property
    def title(self) -> str:
        return title_of(self.factors)

    @property
    def label(self) -> str:
        """Its columns, as in "x:g"."""
        return ":".join(factor.label for factor in self.factors)

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start

    @property
    def columns(self) -> Sequence[Column]:
        return columns_of(self.factors)

    @property
    def sums_to_one(self) -> bool:
        """Whether its features do, in every row."""
        return all(factor.traits.sums_to_one for factor in self.factors)

    @property
    def is_smooth(self) -> bool:
        """Whether its features are bounded bumps or waves, whose coefficients say little alone."""
        return any(factor.traits.is_smooth for factor in self.factors)

    @property
    def is_absorbed(self) -> bool:
        """Whether it is a category after a formula's bar, whose own effects are of no interest."""
        first = self.factors[0]
        return len(self.factors) == 1 and isinstance(first, Category) and first.origin == "bar"

    def agrees(self, other: "Part") -> bool:
        """Return whether another has the same term, but for its levels."""
        pairs = zip(self.factors, other.factors, strict=False)
        return len(self.factors) == len(other.factors) and all(a.agrees(b) for a, b in pairs)

    # Names.

    def names(self) -> list[str]:
        """Return the features' names."""
        if len(self.factors) == 1:
            return self.factors[0].names()
        return list(map(_joined, itertools.product(*(f.names() for f in self.factors))))

    def name_of(self, feature: int) -> str:
        """Return one feature's name."""
        names = []
        for factor in reversed(self.factors):
            feature, place = divmod(feature, factor.size)
            names.append(factor.name_of(place))
        return _joined(reversed(names))

    def features_named(self, name: str) -> list[int]:
        """Return the features that have this name."""
        if len(self.factors) == 1:
            return self.factors[0].features_named(name)
        pieces, found = name.split(":"), []
        if (slopes := slopes_of(self.factors)) and slopes.has_constant:
            found = self.factors[1].features_named(name)
        # A factor's own names may hold colons, so every way to cut the name is tried.
        for cuts in itertools.combinations(range(1, len(pieces)), len(self.factors) - 1):
            spans = zip(self.factors, itertools.pairwise((0, *cuts, len(pieces))), strict=True)
            places = [factor.features_named(":".join(pieces[a:b])) for factor, (a, b) in spans]
            for cell in itertools.product(*places):
                found.append(int(np.ravel_multi_index(cell, shape_of(self.factors))))
        return sorted(found)

    # The prior.

    def prior(self, model: Context) -> Prior:
        """Return its prior, given the α and the spread of the whole model."""
        return prior_of(self.factors, model.of(self))

    def doubt(self, model: Context) -> None:
        """Refuse training rows that the term, as it was settled, cannot follow."""
        for axis, curve in self._curves.items():
            context = model.of(self)
            if (sums := own_sums(self.factors, axis, context)) is not None:
                # Exact alone or beside categories, and within a factor of about 2 beside a spline.
                squares = margin(self.factors, context.spread.mean_squares, axis)
                curve.doubt(sums, squares, context.n_rows)

    # Levels.

    @property
    def floored(self) -> dict[int, list[int]]:
        """Its entries of α that have a floor if they are learnt, each with its later axes."""
        found = []
        for entry, group in enumerate(penalised(self.factors), self.penalties.start):
            floors = [own.floor for i in group if isinstance(own := self.factors[i], Category)]
            if floors and all(floors):
                found.append(entry)
        if found and slopes_of(self.factors):
            return {found[0]: found[1:]}  # with a floor for each, no correlation could be ±1
        return {entry: [] for entry in found}

    def are_flat(self, alphas: Any) -> tuple[bool, ...]:
        """Return, for each of its categories, whether the model's α leave its levels no prior."""
        if not self.categories:
            return ()
        pairs = zip(self.factors, factor_alphas(self.factors, alphas[self.penalties]), strict=True)
        return tuple(alpha == 0 for factor, alpha in pairs if isinstance(factor, Category))

    @property
    def level_axes(self) -> list[int]:
        """The places of the factors that are categories."""
        return [axis for axis, factor in enumerate(self.factors) if isinstance(factor, Category)]

    def by_cell(self, values: Array) -> Array:
        """Sum rows of values, one for each feature, by the levels that the features belong to."""
        others = tuple(1 + i for i in range(len(self.factors)) if i not in self.level_axes)
        shaped = values.reshape(len(values), *shape_of(self.factors))
        return np.sum(shaped, axis=others).reshape(len(values), -1)

    def places_in(self, wider: "Part") -> Array:
        """Return where each feature lies among those of the same term with more levels."""
        if len(self.factors) == 1:
            return _places_in(self.factors[0], wider.factors[0])
        return cells(wider.factors, list(map(_places_in, self.factors, wider.factors)))

    # The variance beyond a curve's range.

    @property
    def _curves(self) -> dict[int, Curve]:
        """The factors that have a range to leave, by place."""
        factors = enumerate(self.factors)
        return {i: f for i, f in factors if isinstance(f, Curve) and not f.traits.is_cyclic}

    def walkers(self, alphas: Any) -> list[int]:
        """Return the factors whose variance grows beyond their range, under the model's α."""
        return [i for i in self._curves if factor_alphas(self.factors, alphas[self.penalties])[i]]

    def distances(self, axis: int, chunk: Chunk) -> Array:
        """Return how far each row lies beyond the range of such a factor."""
        return self._curves[axis].distances(chunk)

    @property
    def walks(self) -> dict[int, Walk]:
        """Those that its factors have been given."""
        return {axis: curve.walk for axis, curve in self._curves.items() if curve.walk is not None}

    def with_walks(self, walks: Mapping[int, Walk]) -> Factors:
        """Return its factors, with these joined to any walks that they have."""
        factors = list(self.factors)
        for axis, walk in walks.items():
            curve = self._curves[axis]
            joined = walk if curve.walk is None else curve.walk.joined(walk)
            factors[axis] = replace(curve, walk=joined)
        return tuple(factors)


def _joined(names: Iterable[str]) -> str:
    """Return the name of a product. A level's intercept has a slot without one."""
    return ":".join(filter(None, names))


def _places_in(own: Features, wider: Features) -> Array:
    if isinstance(own, Category) and isinstance(wider, Category):
        return own.levels.places_in(wider.levels)
    if isinstance(own, Curve) and isinstance(wider, Curve) and own.walk is not None:
        count = own.size - own.walk.size
        if wider.walk is None:
            return np.arange(count)
        further = np.searchsorted(wider.walk.points, own.walk.points)
        return np.append(np.arange(count), count + further)
    return np.arange(own.size)


def inputs_of(parts: Iterable[Part]) -> Array:
    """Return the places of the constant, and of some terms' inputs."""
    spans = [slice(0, 1), *(part.span for part in parts)]
    return np.concatenate([np.arange(span.start, span.stop) for span in spans])
