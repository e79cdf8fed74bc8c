"""The penalised least-squares problem, with the levels eliminated."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from eqk._evidence.normal import NormalSystem
from eqk._evidence.orthogonal import OrthogonalSystem
from eqk._evidence.systems import Factorisation, InaccurateError, Marginal, System
from eqk._evidence.triangular import Triangular
from eqk._forms.coordinates import Coordinates
from eqk._forms.levels.blocks import Blocks, factor_blocks
from eqk._forms.levels.level_norms import row_norms
from eqk._forms.levels.level_rows import per_level
from eqk._forms.levels.within import Within
from eqk._numerics.block import Array
from eqk._numerics.linalg import product, triangular_gram
from eqk._numerics.moments.gram import Gram
from eqk._support.cached import cached_property

DenseSystem = NormalSystem | OrthogonalSystem


class Places(NamedTuple):
    """Where the rest's coordinates, and each slot of each level, lie among all."""

    rest: Array
    levels: Array  # (slots, levels); −1 for one that is fixed at 0
    size: int

    def of_levels(self, values: Array) -> Array:
        """Return the levels' rows of an array with a row for each coordinate."""
        found = values[self.levels]
        found[self.levels < 0] = 0
        return found

    def whole(self, of_rest: Array, of_levels: Array) -> Array:
        """Return the array with a row for each coordinate."""
        values = np.zeros((self.size + 1, *of_rest.shape[1:]))  # the last takes the fixed slots
        values[self.rest], values[self.levels] = of_rest, of_levels
        return values[:-1]


def reduced_gram(within: Within, blocks: Blocks, *, precise: bool) -> Gram:
    """Return the rest's Gram matrix, with the levels integrated out under their prior."""
    gram = within.gram.copy()
    within.rows.add_gram(gram, blocks.leftover, precise=precise)
    return gram


class Reduced(NamedTuple):
    """The rest's problem, at one penalty of the levels."""

    penalty: Array
    blocks: Blocks
    gram: Gram
    system: DenseSystem


@dataclass(eq=False)
class LevelSystem(System):
    """Each evaluation passes once over the levels, and then solves the rest densely."""

    within: Within
    places: Places
    coordinates: Coordinates  # of the rest
    dense: Callable[[Gram], DenseSystem]  # by the fast route, or the stable one
    precise: bool
    products: Callable[[], Array]  # for `cross`
    diagonal: Array
    squares: Array
    resolution: Array
    target_resolution: Array
    heard: Array | slice = field(default_factory=lambda: slice(None))  # the targets
    latest: Reduced | None = None

    def reduced(self, penalty: Array) -> Reduced:
        own, is_free = self.places.of_levels(penalty), self.places.levels >= 0
        if self.latest is None or not np.array_equal(own, self.latest.penalty):
            blocks = factor_blocks(self.within, own, is_free)
            if not blocks.pivots.all(where=is_free):
                raise InaccurateError
            gram = reduced_gram(self.within, blocks, precise=self.precise)
            system = self.dense(gram)
            if not isinstance(self.heard, slice):
                system = system.of_targets(self.heard)
            self.latest = Reduced(own, blocks, gram, system)
        return self.latest

    def cross(self) -> Array:
        return self.products()[:, self.heard]

    def of_targets(self, kept: Array) -> "LevelSystem":
        squares, resolution = self.squares[kept], self.target_resolution[kept]
        return replace(self, heard=kept, squares=squares, target_resolution=resolution, latest=None)

    def factor(self, penalty: Array) -> "LevelFactorisation":
        reduced = self.reduced(penalty)
        return LevelFactorisation(self, reduced, reduced.system.factor(penalty[self.places.rest]))

    def has_marginal(self, inside: Array) -> bool:
        return np.count_nonzero(inside[self.places.rest]) == np.count_nonzero(inside)

    def marginal(self, inside: Array, penalty: Array) -> Marginal:
        rest = self.places.rest
        return self.reduced(penalty).system.marginal(inside[rest], penalty[rest])


class LevelFactorisation(Factorisation):
    """(G + Λ)⁻¹ = diag(the levels' own, 0) + U·Uᵀ, where U = [−gain·B·root; root]."""

    def __init__(self, system: LevelSystem, reduced: Reduced, rest: Triangular) -> None:
        self._system, self._places, self._rows = system, system.places, system.within.rows
        self.blocks, self.gram, self.rest = reduced.blocks, reduced.gram, rest
        self.misfits = rest.misfits

    @cached_property
    def _mean(self) -> Array:
        system, of_rest = self._system, self.rest.mean
        fit = system.coordinates.fit_on_moments(of_rest, system.heard)
        residuals = self._rows.targets[..., system.heard] - self._rows.times(fit)
        return self._places.whole(of_rest, per_level(self.blocks.gain, residuals))

    @property
    def mean(self) -> Array:
        return self._mean

    @property
    def log_determinant(self) -> float:
        pivots = self.blocks.pivots
        return self.rest.log_determinant + 2 * float(np.log(pivots[pivots > 0]).sum())

    @cached_property
    def coupling(self) -> Array:
        """The rest's root, for the moments' own columns."""
        return self._system.coordinates.on_moments(self.rest.root())

    @cached_property
    def _inverse(self) -> Array:
        """The rest's (G + Λ)⁻¹."""
        return triangular_gram(self.rest.root())

    @cached_property
    def _shared(self) -> Array:
        """What the rest's uncertainty adds to each level's covariance: its block of U·Uᵀ."""
        gain, on_moments = self.blocks.gain, self._system.coordinates.on_moments
        rows = self._rows.without_targets()
        norms = row_norms(rows, self.coupling, lambda: on_moments(on_moments(self._inverse).T))
        shared = np.zeros(gain.shape)
        for a in range(len(gain)):
            shared[a, a] = norms(gain[a])
        for a, b in itertools.combinations(range(len(gain)), 2):  # on a par, so as not to cancel
            scale = np.sqrt(np.stack([shared[a, a], shared[b, b]]))
            first, second = gain[[a, b]] / np.where(scale > 0, scale, np.inf)[:, None]
            shared[a, b] = shared[b, a] = (norms(first + second) / 2 - 1) * scale[0] * scale[1]
        return shared

    @cached_property
    def _variances(self) -> Array:
        of_levels = self.blocks.variances() + self._shared.diagonal().T
        return self._places.whole(self.rest.variances, of_levels)

    @property
    def variances(self) -> Array:
        return self._variances

    def shares(self, penalty: Array) -> Array:
        if self._places.of_levels(penalty).any():
            return super().shares(penalty)
        return self._places.whole(self.rest.shares(penalty[self._places.rest]), np.ones(1))

    def _whitened(self, columns: Array) -> Array:
        """Return Rᵀ·columns, where R·Rᵀ = (G + Λ)⁻¹."""
        own, coordinates = self._places.of_levels(columns), self._system.coordinates
        pulls = self._rows.transposed_times(per_level(self.blocks.gain.swapaxes(0, 1), own))
        of_rest = self.rest.root().T @ (columns[self._places.rest] - coordinates.reduce(pulls.T).T)
        of_levels = per_level(self.blocks.root.swapaxes(0, 1), own)
        return np.concatenate([of_rest, of_levels.reshape(-1, columns.shape[1])])

    def _shrinkage(self, part: Array) -> Array:
        """Return a matrix that is similar to Uᵀ·diag(part)·U."""
        of_rest, own = part[self._places.rest], self._places.of_levels(part)
        if not own.any():
            return self._inverse * of_rest
        rows, reduce = self._rows.without_targets(), self._system.coordinates.reduce
        gram = Gram.empty(len(rows.are_sparse))
        rows.add_gram(gram, np.sqrt(own)[:, None] * self.blocks.gain, precise=False)
        middle = reduce(reduce(gram.inputs).T)
        middle[np.diag_indices(len(middle))] += of_rest
        return product(self._inverse, middle)

    def curvature(self, parts: Array, means: Array) -> Array:
        own = np.stack([self._places.of_levels(part) for part in parts])
        covariances = self.blocks.covariances()
        within = covariances * (covariances + 2 * self._shared)
        traces = np.einsum("iag,jag->ij", own, np.einsum("abg,jbg->jag", within, own))
        shrinkages = [self._shrinkage(part) for part in parts]
        for i, j in itertools.combinations_with_replacement(range(len(parts)), 2):
            traces[i, j] += np.einsum("ab,ba->", shrinkages[i], shrinkages[j])
            traces[j, i] = traces[i, j]
        pulls = np.stack([self._whitened(part[:, None] * means).ravel() for part in parts])
        return traces + 2 * pulls @ pulls.T
