"""A posterior as plain arrays."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from eqk._block import Array
from eqk._moments.sums import require_room
from eqk.basis._design import Design


@dataclass(frozen=True, eq=False)
class Solution:
    """Coefficients are those of z = [1, φ − shift]; without an intercept the shift is zero."""

    design: Design
    intercept: bool
    shift: Array  # (M + 2,); the last is the target's
    mean: Array  # (M + 1,), for the shifted target
    root: Array  # (M + 1, K): root·rootᵀ = β·S, so z·root are the whitened features
    alphas: Array  # by term
    beta: float
    term_dofs: Array
    dof: float
    log_evidence: float
    nu: int  # N less the flat directions
    misfit: float  # Q = β·RSS + mᵀAm
    dependent: Array  # columns of z fixed at 0 because others explain them
    stable: bool  # the route
    condition: float
    error: float  # the estimated relative error of a variance

    @property
    def predictor(self) -> Array:
        """v such that z·v is the prediction."""
        vector = np.append(self.mean, 0)
        vector[0] += self.shift[-1]
        return vector

    @property
    def residual_form(self) -> Array:
        """v such that z·v is the residual."""
        return np.append(-self.mean, 1)

    @property
    def intercept_row(self) -> Array:
        """The z whose prediction is the intercept."""
        return np.append(1, -self.shift[1:-1])

    def covering(self, other: Design) -> "Solution":
        """Add another design's levels, each with its prior. They take new columns of the root."""
        design = self.design.union(other)
        if design is self.design:
            return self
        require_room(design)
        places = np.append(self.design.places_in(design), design.layout.depth)
        new = np.setdiff1d(np.arange(design.width + 2), places)
        alphas = np.repeat(self.alphas, [part.size for part in design.parts])[new - 1]
        shift, mean = np.zeros(design.width + 2), np.zeros(design.width + 1)
        shift[places], mean[places[:-1]] = self.shift, self.mean
        known = self.root.shape[1]
        root = np.zeros((design.width + 1, known + len(new)))
        root[places[:-1], :known] = self.root
        root[new, known + np.arange(len(new))] = np.sqrt(self.beta / alphas)
        return dataclasses.replace(self, design=design, shift=shift, mean=mean, root=root)
