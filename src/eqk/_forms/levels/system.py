"""The penalised least-squares problem, with the levels eliminated."""

import itertools

import numpy as np

from eqk._evidence.triangular import Triangular
from eqk._forms.elimination import Reduced, ReducedFactorisation, ReducedSystem
from eqk._forms.levels.blocks import Blocks
from eqk._forms.levels.level_norms import row_norms
from eqk._forms.levels.level_rows import per_level
from eqk._forms.levels.within import Within
from eqk._numerics.block import Array
from eqk._numerics.linalg import product, triangular_gram
from eqk._numerics.moments.gram import Gram
from eqk._support.cached import cached_property


def reduced_gram(within: Within, blocks: Blocks, *, precise: bool) -> Gram:
    """Return the rest's Gram matrix, with the levels integrated out under their prior."""
    gram = within.gram.copy()
    within.rows.add_gram(gram, blocks.leftover, precise=precise)
    return gram


class LevelFactorisation(ReducedFactorisation):
    """The levels' rows of U are −gain·B·root."""

    def __init__(self, system: ReducedSystem, reduced: Reduced, rest: Triangular) -> None:
        super().__init__(system, reduced, rest)
        self.blocks, self._rows = reduced.eliminated

    def _level_means(self, fit: Array) -> Array:
        residuals = self._rows.targets[..., self._system.heard] - self._rows.times(fit)
        return per_level(self.blocks.gain, residuals)

    @property
    def log_determinant(self) -> float:
        pivots = self.blocks.pivots
        return self.rest.log_determinant + 2 * float(np.log(pivots[pivots > 0]).sum())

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

    def _level_variances(self) -> Array:
        return self.blocks.variances() + self._shared.diagonal().T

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
