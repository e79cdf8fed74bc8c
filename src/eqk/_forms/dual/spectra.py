"""The precisions of greatest evidence, from N×N kernels with the flat directions projected out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eqk._evidence.deviance import Start
from eqk._evidence.learn import learn
from eqk._evidence.orthogonal import OrthogonalSystem
from eqk._evidence.systems import column_squares
from eqk._forms.dual.flat import FlatAxes
from eqk._forms.dual.weighted import WeightedRows
from eqk._forms.problem import Problem
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.csr import checked_csr
from eqk._numerics.lapack import eigh
from eqk._numerics.linalg import product
from eqk._numerics.moments.summed import EPSILON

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

    Many that have a single penalty, and have not faded, are held as their kernel, with one column
    of `penalties`.
    """

    term: int
    penalties: Array
    values: Array  # the kernel at a ratio of 1, or else the columns
    is_kernel: bool
    flat_squares: Array  # what the flat directions took, for each column of `penalties`
    kept: Array  # for each of those: the part of a degree of freedom that has not faded

    def kernel(self, ratios: Array, scale: Array | float = 1.0) -> Array:
        precisions = ratios @ self.penalties / scale
        if self.is_kernel:
            return self.values / precisions
        return product(self.values / precisions, self.values.T)

    def norm(self, ratios: Array) -> float:
        return float((self.flat_squares / (ratios @ self.penalties)).sum())

    def faded(self) -> "Piece":
        """Return it under the prior by which the precisions are learnt."""
        return self._replace(penalties=self.penalties * self.kept)

    def columns(self) -> tuple[Array, Array, Array]:
        """Return columns with the same kernel, their penalties, and what each has kept."""
        if not self.is_kernel:
            return self.values, self.penalties, self.kept
        values, axes, _ = Spectrum.of(self.values.copy(), float(self.flat_squares[0]))
        columns = axes[:, values > 0] * np.sqrt(values[values > 0])
        return columns, self.penalties.repeat(columns.shape[1], axis=1), np.ones(columns.shape[1])


def scaled_columns(a: sparse.csc_array, factors: Array) -> sparse.csc_array:
    data = a.data * factors.repeat(np.diff(a.indptr))
    return checked_csr(data, a.indices, a.indptr, a.shape[0]).T


def make_piece(
    rows: WeightedRows,
    flat: FlatAxes,
    term: int,
    w: sparse.csc_array,
    penalties: Array,
    kept: Array,
) -> Piece:
    """Return the piece whose coordinates are the columns of w."""
    reached = penalties.sum(axis=1) > 0
    if np.count_nonzero(reached) > 1 or (kept < 1).any():
        taken, columns = flat.split(rows.columns(w))
        return Piece(term, penalties, columns, False, column_squares(taken), kept)
    kernel = rows.kernel(scaled_columns(w, penalties[reached][0] ** -0.5))
    whole = kernel.trace()
    kernel = flat.split(flat.split(kernel)[1].T)[1]
    taken = np.atleast_1d(max(0, whole - kernel.trace()))
    return Piece(term, reached[:, None].astype(np.float64), kernel, True, taken, np.ones(1))


def spectrum_of(pieces: list[Piece], ratios: Array) -> Spectrum:
    """Return that of the pieces' kernels together."""
    kernel = pieces[0].kernel(ratios)
    for piece in pieces[1:]:
        kernel += piece.kernel(ratios)
    return Spectrum.of(kernel, sum(piece.norm(ratios) for piece in pieces))


class Ratios(NamedTuple):
    """The outcome of the search."""

    ratios: Array  # each α/β
    beta: float | None  # that the targets share, if they do
    spectrum: Spectrum  # of the kernel there
    floored: Sequence[int] = ()  # the penalties that are at their floors
    is_reached: bool = True


def best_ratios(
    problem: Problem, pieces: list[Piece], targets: Array, floors: Array, start: Start | None
) -> Ratios:
    """Search. `floors` are the sums of squares that are rounding error in each target."""
    (alphas, beta, _), nu, rules = problem.settings, problem.n - problem.n_flat, problem.rules
    active = np.hstack([piece.penalties for piece in pieces]).sum(axis=1) > 0
    learnt = active & [alpha is None for alpha in alphas]
    given = np.array([1.0 if alpha is None else alpha for alpha in alphas])
    if beta is not None and not learnt.any():
        return Ratios(given / beta, beta, spectrum_of(pieces, given / beta))
    has_rules = learnt[list(rules.floored)].any() or any((p.kept < 1).any() for p in pieces)
    if (
        has_rules
        or (start is not None and start.tilt is not None)
        or (learnt.any() and np.count_nonzero(active) > 1)
    ):
        return _climb(problem, pieces, targets, floors, start)

    spectrum, is_tied = spectrum_of(pieces, given), not learnt.any()
    squares, real = np.square(spectrum.axes.T @ targets), spectrum.values > 0
    rests, ratio = floors + squares[~real].sum(axis=0), 1.0
    if real.any() or is_tied:
        search = kernels().search_ratio
        found = search(spectrum.values[real], squares[real], rests, nu, beta or 0, float(is_tied))
        ratio = math.exp(found[0])
    return Ratios(given * ratio, 1 / ratio if is_tied else beta, spectrum.over(ratio))


def _climb(
    problem: Problem, pieces: list[Piece], targets: Array, floors: Array, start: Start | None
) -> Ratios:
    """Give the dense form's search a problem with the same evidence, and N columns a piece."""
    (alphas, beta, _), nu, rules = problem.settings, problem.n - problem.n_flat, problem.rules
    inputs, penalties, kept = map(np.hstack, zip(*(p.columns() for p in pieces), strict=True))
    resolution = _ROUNDING * np.sqrt(column_squares(inputs))
    system = OrthogonalSystem(inputs, targets, floors, resolution, np.sqrt(floors))
    rules = rules._replace(kept=kept if (kept < 1).any() else None)
    found = learn(system, penalties, alphas, beta, nu, rules, start)
    if any(alpha and reach.any() for alpha, reach in zip(alphas, penalties, strict=True)):
        beta = float(found.betas[0])
    ratios = found.alphas[:, 0] / found.betas[0]
    return Ratios(ratios, beta, spectrum_of(pieces, ratios), found.floored, found.is_reached)
