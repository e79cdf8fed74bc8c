"""The stable route for a few clearly independent columns: Cholesky's method in double-double.

Each factorisation is one call of a kernel, where orthogonal transformations take a dozen.
"""

import numpy as np

from eqk._evidence.orthogonal import OrthogonalSystem
from eqk._evidence.systems import InaccurateError
from eqk._evidence.triangular import Triangular
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import Gram

# Within these, no column can pass for dependent, and no target for noiseless.
_MOST_BLUR = 1e-20  # the columns' squared resolutions, times their variances under no penalty
_LEAST_REST = 1e-12  # of a target's squares
_CLEAR = 1e6  # times a target's squared resolution


class _Solved(Triangular):
    """A factorisation that comes with its mean, which needs no refinement, and its inverse."""

    def __init__(self, gram: Gram, penalty: Array) -> None:
        depth, count = gram.depth, gram.n_targets
        root, misfits = np.empty((depth, depth + count)), np.empty(count)
        mean = np.empty((depth, count))
        inverse, variances = np.empty((depth, depth)), np.empty(depth)
        outputs = root, misfits, mean, inverse, variances
        if kernels().precise_ridge(gram.hi, gram.low_part, penalty, *outputs) >= 0:
            raise InaccurateError
        self.triangle = root[:, :depth], root[:, depth:], misfits
        super().__init__(*self.triangle)
        self._mean = mean
        vars(self).update(_inverse=inverse, _variances=variances)


class PreciseSystem(OrthogonalSystem):
    """The problem of a precise Gram matrix. It raises `InaccurateError` if anything is in doubt."""

    def __init__(self, gram: Gram, resolution: Array, target_resolution: Array) -> None:
        depth, diagonal = gram.depth, gram.diagonal
        bare = _Solved(gram, np.zeros(depth))
        self._gram, (self._r, self._projections, self._rests) = gram, bare.triangle
        self.resolution, self.target_resolution = resolution, target_resolution
        self.diagonal, self.squares = diagonal[:depth], diagonal[depth:]
        if not (resolution * resolution).dot(bare.variances) < _MOST_BLUR:
            raise InaccurateError
        targets = self._rests.tolist(), self.squares.tolist(), target_resolution.tolist()
        for rest, squares, error in zip(*targets, strict=True):
            if not rest > _LEAST_REST * squares + _CLEAR * error * error:
                raise InaccurateError

    def factor(self, penalty: Array) -> Triangular:
        return _Solved(self._gram, penalty)
