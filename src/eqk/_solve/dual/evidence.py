"""The precisions of greatest evidence, from N×N kernels with the flat directions projected out."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eqk._backend import kernels
from eqk._block import Array
from eqk._lapack import eigh
from eqk._linalg import product
from eqk._moments.summed import EPSILON
from eqk._solve.dual.flat import FlatAxes
from eqk._solve.dual.rows import WeightedRows
from eqk._solve.learn import learn
from eqk._solve.orthogonal import OrthogonalSystem
from eqk._solve.problem import Settings
from eqk._solve.systems import column_squares
from eqk._sparse import checked_csr

_ROUNDING = 32 * EPSILON  # of a kernel's norm: a smaller eigenvalue cannot be told from 0


class Spectrum(NamedTuple):
    """A kernel's eigenvalues, in rising order and 0 where they are rounding error, and its axes."""

    values: Array
    axes: Array
    norm: float  # before the flat directions were taken out

    @classmethod
    def of(cls, kernel: Array, norm: float) -> "Spectrum":
        if not len(kernel):  # the flat directions took every row
            return cls(np.empty(0), kernel, norm)
        values, axes = eigh(kernel)
        norm = max(norm, float(values[-1]))
        return cls(np.where(values > _ROUNDING * norm, values, 0), axes, norm)

    def over(self, ratio: float) -> "Spectrum":
        return Spectrum(self.values / ratio, self.axes, self.norm / ratio)


class Piece(NamedTuple):
    """Coordinates of one term, whose precision is Σ ratioᵢ·penaltiesᵢ.

    Many that have a single penalty are held as their kernel, with one column of `penalties`.
    """

    term: int
    penalties: Array
    values: Array  # the kernel at a ratio of 1, or else the columns
    is_kernel: bool
    flat_squares: Array  # what the flat directions took, for each column of `penalties`

    def kernel(self, ratios: Array) -> Array:
        precisions = ratios @ self.penalties
        if self.is_kernel:
            return self.values / precisions
        return product(self.values / precisions, self.values.T)

    def norm(self, ratios: Array) -> float:
        return float((self.flat_squares / (ratios @ self.penalties)).sum())

    def columns(self) -> tuple[Array, Array]:
        """Return at most N columns with the same kernel, and their penalties."""
        if not self.is_kernel:
            return self.values, self.penalties
        values, axes, _ = Spectrum.of(self.values.copy(), float(self.flat_squares[0]))
        columns = axes[:, values > 0] * np.sqrt(values[values > 0])
        return columns, self.penalties.repeat(columns.shape[1], axis=1)


def scaled_columns(a: sparse.csc_array, factors: Array) -> sparse.csc_array:
    data = a.data * factors.repeat(np.diff(a.indptr))
    return checked_csr(data, a.indices, a.indptr, a.shape[0]).T


def make_piece(
    rows: WeightedRows, flat: FlatAxes, term: int, w: sparse.csc_array, penalties: Array
) -> Piece:
    """Return the piece whose coordinates are the columns of w."""
    reached = penalties.sum(axis=1) > 0
    if np.count_nonzero(reached) > 1:
        taken, columns = flat.split(rows.columns(w))
        return Piece(term, penalties, columns, False, column_squares(taken))
    kernel = rows.kernel(scaled_columns(w, penalties[reached][0] ** -0.5))
    whole = kernel.trace()
    kernel = flat.split(flat.split(kernel)[1].T)[1]
    taken = np.atleast_1d(max(0, whole - kernel.trace()))
    return Piece(term, reached[:, None].astype(np.float64), kernel, True, taken)


def _spectrum(pieces: list[Piece], ratios: Array) -> Spectrum:
    kernel = pieces[0].kernel(ratios)
    for piece in pieces[1:]:
        kernel += piece.kernel(ratios)
    return Spectrum.of(kernel, sum(piece.norm(ratios) for piece in pieces))


def best_ratios(
    pieces: list[Piece], targets: Array, floors: Array, settings: Settings, nu: float
) -> tuple[Array, float | None, Spectrum]:
    """Return each α/β, the β that the targets share if they do, and the kernel's spectrum there.

    `floors` are the sums of squares that are rounding error in each target.
    """
    alphas, beta, _ = settings
    active = np.hstack([piece.penalties for piece in pieces]).sum(axis=1) > 0
    learnt = active & [alpha is None for alpha in alphas]
    given = np.array([1.0 if alpha is None else alpha for alpha in alphas])
    if beta is not None and not learnt.any():
        return given / beta, beta, _spectrum(pieces, given / beta)
    if learnt.any() and np.count_nonzero(active) > 1:
        ratios, beta = _climb(pieces, targets, floors, settings, nu)
        return ratios, beta, _spectrum(pieces, ratios)

    spectrum, is_tied = _spectrum(pieces, given), not learnt.any()
    squares, real = np.square(spectrum.axes.T @ targets), spectrum.values > 0
    rests, ratio = floors + squares[~real].sum(axis=0), 1.0
    if real.any() or is_tied:
        search = kernels().search_ratio
        found = search(spectrum.values[real], squares[real], rests, nu, beta or 0, float(is_tied))
        ratio = math.exp(found[0])
    return given * ratio, 1 / ratio if is_tied else beta, spectrum.over(ratio)


def _climb(
    pieces: list[Piece], targets: Array, floors: Array, settings: Settings, nu: float
) -> tuple[Array, float | None]:
    """Give the dense form's search a problem with the same evidence, and N columns a piece."""
    alphas, beta, _ = settings
    inputs, penalties = map(np.hstack, zip(*(piece.columns() for piece in pieces), strict=True))
    resolution = _ROUNDING * np.sqrt(column_squares(inputs))
    system = OrthogonalSystem(inputs, targets, floors, resolution, np.sqrt(floors))
    found = learn(system, penalties, alphas, beta, nu)
    is_tied = any(alpha and reach.any() for alpha, reach in zip(alphas, penalties, strict=True))
    return found.alphas[:, 0] / found.betas[0], float(found.betas[0]) if is_tied else beta
