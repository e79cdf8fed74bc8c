"""What the forms share that eliminate their large terms, and solve only the rest densely."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eqk._design.part import Part
from eqk._evidence.normal import LEAST_REST, NormalSystem
from eqk._evidence.orthogonal import OrthogonalSystem
from eqk._evidence.systems import Factorisation, Marginal, System
from eqk._evidence.triangular import Triangular
from eqk._forms.coordinates import Coordinates
from eqk._forms.dense.problem import loss_of, normal_system, reduced_triangle
from eqk._forms.dependence import Dependence, find_dependence
from eqk._forms.factored import FactoredProblem, resolutions
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import EPSILON
from eqk._support.cached import cached_property

DenseSystem = NormalSystem | OrthogonalSystem

INVOLVED = 1e3  # times what rounding would give: levels with more help to explain a column
_LEAST_NOISE = 1e-20  # of a target's squares; with less, the search loses the levels' prior


class Places(NamedTuple):
    """Where the rest's coordinates, and those that are eliminated, lie among all."""

    rest: Array
    levels: Array  # in any shape; −1 for one that is fixed at 0
    size: int

    def of_levels(self, values: Array) -> Array:
        """Return the levels' rows of an array with a row for each coordinate."""
        nothing = np.zeros((1, *values.shape[1:]), values.dtype)  # which −1 names
        return np.concatenate([values, nothing])[self.levels]

    def whole(self, of_rest: Array, of_levels: Array) -> Array:
        """Return the array with a row for each coordinate."""
        values = np.zeros((self.size + 1, *of_rest.shape[1:]))  # the last takes the fixed ones
        values[self.rest], values[self.levels] = of_rest, of_levels
        return values[:-1]


class Reduced(NamedTuple):
    """The rest's problem, at one penalty of the levels."""

    penalty: Array
    eliminated: Any  # what the form has made of the levels
    gram: Gram
    system: DenseSystem


@dataclass(eq=False)
class ReducedSystem(System):
    """Each evaluation eliminates the levels, and then solves the rest densely."""

    problem: "ReducedProblem"
    places: Places
    coordinates: Coordinates  # of the rest
    dense: Callable[[Gram], DenseSystem]  # by the fast route, or the stable one
    precise: bool
    diagonal: Array
    squares: Array
    resolution: Array
    target_resolution: Array
    heard: Array | slice = field(default_factory=lambda: slice(None))  # the targets
    latest: Reduced | None = None
    is_searched: bool = False  # whether its curvature only steers a search
    weakest: float | None = None
    is_rough: bool = False

    def reduced(self, penalty: Array) -> Reduced:
        own = self.places.of_levels(penalty)
        if self.latest is None or not np.array_equal(own, self.latest.penalty):
            self.latest = None  # which frees its memory first
            eliminated, gram = self.problem.eliminate(own, self)
            system = self.dense(gram)
            if not isinstance(self.heard, slice):
                system = system.of_targets(self.heard)
            self.latest = Reduced(own, eliminated, gram, system)
        return self.latest

    def cross(self) -> Array:
        gram, coordinates = self.problem.gram, self.problem.coordinates
        products = coordinates.unshift_targets(gram.cross.T, gram.sums[: gram.depth])
        return coordinates.reduce(products.T).T[:, self.heard]

    def of_targets(self, kept: Array) -> "ReducedSystem":
        squares, resolution = self.squares[kept], self.target_resolution[kept]
        return replace(self, heard=kept, squares=squares, target_resolution=resolution, latest=None)

    def factor(self, penalty: Array) -> Factorisation:
        reduced = self.reduced(penalty)
        rest = reduced.system.factor(penalty[self.places.rest])
        return self.problem.factorisation(self, reduced, rest)

    def has_marginal(self, inside: Array) -> bool:
        return np.count_nonzero(inside[self.places.rest]) == np.count_nonzero(inside)

    def marginal(self, inside: Array, penalty: Array) -> Marginal:
        rest = self.places.rest
        return self.reduced(penalty).system.marginal(inside[rest], penalty[rest])


class ReducedFactorisation(Factorisation):
    """(G + Λ)⁻¹ = diag(the levels' own, 0) + U·Uᵀ, where U has the rest's root in its rows."""

    def __init__(self, system: ReducedSystem, reduced: Reduced, rest: Triangular) -> None:
        self._system, self._places = system, system.places
        self.gram, self.rest, self.misfits = reduced.gram, rest, rest.misfits

    @abstractmethod
    def _level_means(self, fit: Array) -> Array:
        """Return the levels' coordinates, given the rest's fit on the moments' own columns."""

    @abstractmethod
    def _level_variances(self) -> Array: ...

    @cached_property
    def _mean(self) -> Array:
        system, of_rest = self._system, self.rest.mean
        fit = system.coordinates.fit_on_moments(of_rest, system.heard)
        return self._places.whole(of_rest, self._level_means(fit))

    @property
    def mean(self) -> Array:
        return self._mean

    @cached_property
    def coupling(self) -> Array:
        """The rest's root, for the moments' own columns."""
        return self._system.coordinates.on_moments(self.rest.root())

    @cached_property
    def _variances(self) -> Array:
        return self._places.whole(self.rest.variances, self._level_variances())

    @property
    def variances(self) -> Array:
        return self._variances

    def shares(self, penalty: Array) -> Array:
        if self._places.of_levels(penalty).any():
            return super().shares(penalty)
        return self._places.whole(self.rest.shares(penalty[self._places.rest]), np.ones(1))


class ReducedProblem(FactoredProblem):
    """A problem whose form can give the rest's Gram matrix, with the levels integrated out."""

    factorisation: type[ReducedFactorisation]

    def _set_rest(self, parts: Sequence[Part], gram: Gram, level_squares: Array) -> None:
        """Say which terms are the rest, and give their Gram matrix and the levels' diagonal."""
        self._rest_design = self.design.with_terms(part.factors for part in parts)
        self._rest_gram, self._level_squares = gram, level_squares
        alphas = [alpha for part in parts for alpha in self.settings.alphas[part.penalties]]
        priors = [self.coordinates.priors[part.place] for part in parts]
        context = self.context._replace(alphas=alphas)
        self._rest = Coordinates(self._rest_design, gram.shift, context, priors)
        is_rest = np.zeros(len(self.design.parts) + 1, dtype=bool)
        is_rest[[-1, *(part.place for part in parts)]] = True  # the last is the intercept's
        terms = self.coordinates.term
        self._places = Places(np.flatnonzero(is_rest[terms]), self._level_places(), len(terms))

    @abstractmethod
    def _level_places(self) -> Array:
        """Return `Places.levels`, before any coordinate is dropped."""

    @abstractmethod
    def eliminate(self, penalty: Array, system: ReducedSystem) -> tuple[Any, Gram]:
        """Return what its factorisation needs of the levels, and the rest's Gram matrix."""

    def _system(self, stable: Callable[[Gram], OrthogonalSystem] | None) -> ReducedSystem:
        """Return the system that solves the rest by `stable`, or else by its normal equations."""
        gram, places, precise = self._rest_gram, self._places, stable is not None
        normal = partial(normal_system, coordinates=self._rest, intercept=self.settings.intercept)
        of_rest = normal(gram)
        dense = stable or partial(normal, unreduced=of_rest.diagonal.copy())
        diagonal = places.whole(of_rest.diagonal, self._level_squares)
        if precise:
            resolution, target_resolution = resolutions(gram, self._rest)
            target_resolution = np.hypot(target_resolution, np.sqrt(self._least_noise()))
            floor = math.sqrt(gram.floor()[0] / (gram.weight or 1))
            resolution = places.whole(resolution, floor * np.sqrt(self._level_squares))
        else:
            resolution = np.sqrt(LEAST_REST * diagonal)
            target_resolution = of_rest.target_resolution
        sizes = diagonal, of_rest.squares, resolution, target_resolution
        return ReducedSystem(self, places, self._rest, dense, precise, *sizes)

    def normal_system(self) -> System:
        return self._system(None)

    def _resolutions(self, reduced: Gram) -> tuple[Array, Array]:
        """The rest's values were rounded before the levels took their part."""
        errors, layout = EPSILON**2 * self._rest_gram.raw_squares(), reduced.layout
        errors[0] = 0  # the constant is exact
        before = self._rest.reduce_errors(errors[layout.inputs], errors[layout.targets])
        after = resolutions(reduced, self._rest)
        return np.hypot(np.sqrt(before[0]), after[0]), np.hypot(np.sqrt(before[1]), after[1])

    def _least_noise(self) -> Array:
        """Return the squares that are added to each target's, which keeps a learnt β finite."""
        has_prior = self._places.of_levels(self.coordinates.penalties.sum(axis=0)).any()
        share = _LEAST_NOISE if has_prior and self.settings.beta is None else EPSILON**2
        squares = self.gram.diagonal[self.gram.depth :]
        return share * np.where(squares > 0, squares, self.gram.weight)

    def drop(self, dropped: Array) -> None:
        if len(dropped):
            rest, levels, size = self._places
            numbers = np.full(size + 1, -1)  # the last is for those that are fixed already
            numbers[np.delete(np.arange(size), dropped)] = np.arange(size - len(dropped))
            if not (is_kept := numbers[rest] >= 0).all():
                self._rest.keep(np.flatnonzero(is_kept))
            super().drop(dropped)
            self._places = Places(numbers[rest[is_kept]], numbers[levels], size - len(dropped))

    def orthogonal_system(self, dropped: Array) -> System:
        self.drop(dropped)

        # The rests include what the levels' prior costs, which a floor on them would hide.
        noise = self._least_noise()

        def dense(gram: Gram) -> OrthogonalSystem:
            inputs, projections, rests = reduced_triangle(gram, self._rest)
            return OrthogonalSystem(inputs, projections, rests + noise, *self._resolutions(gram))

        return self._system(dense)

    def _rest_dependence(self, reduced: Callable[[], Gram], n_probes: int) -> Dependence:
        """Examine the rest's flat coordinates, once the flat levels are eliminated."""
        if not len(self._rest.flat()):
            return Dependence.empty(0)
        gram = reduced()
        inputs, (resolution, _) = reduced_triangle(gram, self._rest).inputs, self._resolutions(gram)
        return find_dependence(
            self._rest_design, self._rest_gram, self._rest, inputs, resolution, n_probes
        )

    def design_loss(self, factor: Factorisation, *, as_rounded: bool) -> float:
        assert isinstance(factor, ReducedFactorisation)
        return loss_of(factor.gram, np.einsum("ij,ij->i", *[factor.coupling] * 2), as_rounded)
