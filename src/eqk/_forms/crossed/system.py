"""The factorisation, with the sparse block eliminated."""

import numpy as np

from eqk._evidence.systems import InaccurateError
from eqk._evidence.triangular import Triangular
from eqk._forms.elimination import Reduced, ReducedFactorisation, ReducedSystem
from eqk._numerics.block import Array
from eqk._numerics.elimination.direct import DirectSolver
from eqk._support.cached import cached_property


class CrossedFactorisation(ReducedFactorisation):
    """The block's rows of U are −fits·root."""

    def __init__(self, system: ReducedSystem, reduced: Reduced, rest: Triangular) -> None:
        super().__init__(system, reduced, rest)
        self.solver, fits = reduced.eliminated
        self._of_inputs, self._of_targets = np.hsplit(fits, [reduced.gram.depth])

    def _level_means(self, fit: Array) -> Array:
        return self._of_targets[:, self._system.heard] - self._of_inputs @ fit

    @property
    def log_determinant(self) -> float:
        """Lost pivots leave a fit, which a search may ask for under any penalty, but no more."""
        if isinstance(self.solver, DirectSolver) and len(self.solver.lost):
            raise InaccurateError
        return float(self.rest.log_determinant + self.solver.log_determinant)

    @cached_property
    def shared(self) -> Array:
        """The block's rows of U."""
        return self._of_inputs @ -self.coupling

    def _level_variances(self) -> Array:
        return self.solver.variances() + np.einsum("ij,ij->i", self.shared, self.shared)

    def rough_variances(self) -> Array | None:
        if not (isinstance(self.solver, DirectSolver) and self.solver.is_probed):
            return None
        own = np.einsum("ij,ij->i", *self.solver.estimate)
        shared = np.einsum("ij,ij->i", self.shared, self.shared)
        return self._places.whole(self.rest.variances, own + shared)

    def curvature(self, parts: Array, means: Array) -> Array:
        places, rank = self._places, self.coupling.shape[1]
        own = np.stack([places.of_levels(part) for part in parts])
        both = np.hstack([places.whole(self.rest.root(), self.shared), means])
        # Uᵀ·Dᵢ·[U, m], which holds all that involves U alone.
        small = np.stack([(both[:, :rank].T * part) @ both for part in parts])
        small[..., rank:] *= np.sqrt(2)
        columns = np.sqrt(2) * places.of_levels(both)
        curvature = self.solver.curvature(own, columns, steers=self._system.is_searched)
        curvature += np.einsum("iab,jab->ij", small, small)
        return (curvature + curvature.T) / 2
