"""The problem of held rows, solved by N×N matrices. Column k of w is coordinate k's inputs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eqk._evidence.deviance import Start
from eqk._evidence.search import Noise
from eqk._evidence.stopping import WIDE_STRENGTH, excess
from eqk._evidence.systems import column_squares
from eqk._forms.coordinates import Coordinates
from eqk._forms.dual.covariance import DualCovariance
from eqk._forms.dual.flat import FlatAxes
from eqk._forms.dual.held import HeldRows
from eqk._forms.dual.spectra import (
    Piece,
    Spectrum,
    best_ratios,
    make_piece,
    scaled_columns,
    spectrum_of,
)
from eqk._forms.dual.sums import HeldSums
from eqk._forms.dual.weighted import WeightedRows
from eqk._forms.problem import Found, Problem, Scales, Settings
from eqk._forms.solution import Solution
from eqk._numerics.block import Array
from eqk._numerics.linalg import product
from eqk._numerics.moments.summed import EPSILON

_MOST_LOSS = 1e7  # the magnification of rounding beyond which the dense form is worth its time
_LEAST_OWN = 1e-7  # of a flat column's norm; with less, it may depend on the others
_CLEAR = 1e4  # times the rounding of its values, which its own part must also exceed


class _Projected(NamedTuple):
    """The weighted targets, along the axes that the flat directions leave."""

    values: Array
    floors: Array  # the sum of squares that is rounding error in each
    is_constant: Array  # whether nothing more than that is left
    heard: Array  # whether each has a say in the ratios


class _Maximum(NamedTuple):
    """The precisions of greatest evidence, and the kernel's spectrum there."""

    ratios: Array
    betas: Array
    spectrum: Spectrum
    is_stopped: bool  # whether β was, since the evidence saw no noise
    floored: Sequence[int]
    is_reached: bool


def _flat_axes(rows: WeightedRows, w: sparse.csc_array) -> FlatAxes | None:
    """Decompose the flat columns, unless they are dependent."""
    columns = rows.columns(w)
    axes = FlatAxes.of(columns)
    rounding = EPSILON * np.sqrt(rows.held.raw_squares()[: w.shape[0]] @ w.power(2))
    least = np.maximum(_LEAST_OWN * np.sqrt(column_squares(columns)), _CLEAR * rounding)
    return axes if (np.abs(axes.triangle.diagonal()) > least).all() else None


def _pieces(
    rows: WeightedRows, axes: FlatAxes, coordinates: Coordinates, w: sparse.csc_array, kept: Array
) -> list[Piece]:
    pieces, is_penalised = [], coordinates.penalties.any(axis=0)
    for term in np.unique(coordinates.term[is_penalised]).tolist():
        own = np.flatnonzero(is_penalised & (coordinates.term == term))
        penalties = coordinates.penalties[:, own]
        pieces.append(make_piece(rows, axes, term, w[:, own], penalties, kept[own]))
    return pieces


def _projected(rows: WeightedRows, axes: FlatAxes, settings: Settings) -> _Projected:
    held = rows.held
    values, squares = axes.split(rows.targets())[1], held.raw_squares()[held.depth :]
    floors = EPSILON**2 * np.where(squares > 0, squares, held.weight)
    is_constant = column_squares(values) <= len(values) * floors
    # With a β of its own, a constant target's evidence would outweigh all the others'.
    heard = np.ones_like(is_constant)
    if settings.beta is None and not any(settings.alphas) and not is_constant.all():
        heard = ~is_constant
    return _Projected(values, floors, is_constant, heard)


def _best(
    problem: Problem, pieces: list[Piece], targets: _Projected, start: Start | None
) -> _Maximum:
    settings, nu = problem.settings, problem.n - problem.n_flat
    values, floors = targets.values[:, targets.heard], targets.floors[targets.heard]
    ratios, beta, spectrum, floored, is_reached = best_ratios(
        problem, pieces, values, floors, start
    )
    along = np.square(spectrum.axes.T @ targets.values)
    misfits = 1 / (1 + spectrum.values) @ along
    if any((piece.kept < 1).any() for piece in pieces):
        faded = spectrum_of([piece.faded() for piece in pieces], ratios)
        misfits = 1 / (1 + faded.values) @ np.square(faded.axes.T @ targets.values)
    betas = Noise(nu, beta).precisions(misfits + targets.floors)
    if settings.beta is not None:
        return _Maximum(ratios, betas, spectrum, False, floored, is_reached)

    def squares(factor: float) -> tuple[Array, Array]:
        shrunk, heard = 1 / (1 + spectrum.values / factor), along[:, targets.heard]
        return shrunk**2 @ heard - len(heard) * floors, shrunk @ heard + floors

    strength = spectrum.values.sum() + sum(piece.norm(ratios) for piece in pieces)
    factor = excess(strength / WIDE_STRENGTH, squares)
    ratios, betas, spectrum = ratios * factor, betas / factor, spectrum.over(factor)
    return _Maximum(ratios, betas, spectrum, factor > 1, floored, is_reached)


def _loss(spectrum: Spectrum) -> float:
    """Return the condition number of I + the kernel, by which it magnifies rounding."""
    return float((1 + spectrum.norm) / (1 + spectrum.values.min(initial=spectrum.norm)))


def _error(best: _Maximum) -> float:
    """Return the estimated relative error of a variance."""
    values, _, norm = best.spectrum
    if best.is_stopped and not values[0]:
        # Repeated rows agree in their targets too, so nothing lies along the axes of value 0.
        return float(EPSILON * norm / values[values > 0][0])
    return EPSILON * _loss(best.spectrum)


def _covariance(
    rows: WeightedRows,
    axes: FlatAxes,
    inverse: Array,
    w: sparse.csc_array,
    flat: Array,
    penalty: Array,
) -> DualCovariance:
    """`inverse` is a root of (I + the kernel)⁻¹, along the axes that are not flat."""
    penalised = np.flatnonzero(penalty)
    prior_root = sparse.csr_array(scaled_columns(w[:, penalised], penalty[penalised] ** -0.5))
    inverse_root = np.ascontiguousarray(axes.from_others(inverse))
    flat_root = np.ascontiguousarray(w[:, flat] @ np.linalg.inv(axes.triangle))
    return DualCovariance(rows, prior_root, flat_root, axes.axes(), inverse_root)


def _dofs(coordinates: Coordinates, pieces: list[Piece], best: _Maximum, inverse: Array) -> Array:
    """Return the intercept's degrees of freedom, and then each term's."""
    flat_terms, values = coordinates.term[coordinates.flat()], best.spectrum.values
    dofs = np.bincount(flat_terms + 1, minlength=len(coordinates.priors) + 1).astype(float)
    if len(pieces) == 1:
        dofs[pieces[0].term + 1] += np.sum(values / (1 + values))
    else:
        whole = product(inverse, inverse.T)
        for piece in pieces:
            dofs[piece.term + 1] += max(0, np.sum(whole * piece.kernel(best.ratios)))
    return dofs


def _faded_dof(pieces: list[Piece], ratios: Array, inverse: Array) -> float:
    """Return the degrees of freedom that the levels with a prior have lost to discounts."""
    kernels = (p.kernel(ratios, 1 - p.kept) for p in pieces if (p.kept < 1).any())
    return sum(float(np.sum(inverse * (kernel @ inverse))) for kernel in kernels)


def _alphas(coordinates: Coordinates, settings: Settings, ratios: Array, betas: Array) -> Array:
    """Return α for each penalty and target. One that has nothing to be learnt from is 1."""
    alphas = ratios[:, None] * betas
    for i, given in enumerate(settings.alphas):
        if given is not None:
            alphas[i] = given
        elif not coordinates.penalties[i].any():
            alphas[i] = 1.0
    return alphas


class DualProblem(Problem):
    """It gives up, rival or none, if the flat coordinates are many or dependent."""

    gram: HeldRows

    @classmethod
    def require_room(cls, sums: HeldSums, settings: Settings, *, has_rival: bool) -> int:
        return sums.gram.count  # the room was counted with the rows

    def attempt(self, start: Start | None, *, has_rival: bool) -> Found | None:
        coordinates, settings, kept = self.coordinates, self.settings, self.rules.kept
        rows = WeightedRows(self.gram, settings.intercept)
        flat, w = coordinates.flat(), coordinates.matrix()
        # With no row to spare there is no evidence to learn from, but a given prior still serves.
        least_spare = 1 if has_rival or None in settings.alphas else 0
        if w.shape[1] == len(flat) or len(self.gram.weights) - len(flat) < least_spare:
            return None
        if settings.beta is None and self.n <= max(self.n_flat, 1):
            return None
        if (axes := _flat_axes(rows, w[:, flat])) is None:
            return None
        pieces = _pieces(rows, axes, coordinates, w, np.ones(w.shape[1]) if kept is None else kept)
        if not all(np.isfinite(piece.values).all() for piece in pieces):
            return None

        targets = _projected(rows, axes, settings)
        best = _best(self, pieces, targets, start)
        if has_rival and not best.is_stopped and not _loss(best.spectrum) < _MOST_LOSS:
            return None

        inverse, error = best.spectrum.axes / np.sqrt(1 + best.spectrum.values), _error(best)
        covariance = _covariance(rows, axes, inverse, w, flat, best.ratios @ coordinates.penalties)
        sees_no_noise = settings.beta is None and (best.is_stopped or targets.is_constant.all())
        return Found(
            alphas=_alphas(coordinates, settings, best.ratios, best.betas),
            betas=best.betas,
            mean=covariance.coefficients(rows.targets()),
            covariance=covariance,
            dofs=_dofs(coordinates, pieces, best, inverse),
            volume=np.log1p(best.spectrum.values).sum() + axes.log_determinant,
            misfits=column_squares(inverse.T @ targets.values) + targets.floors,
            faded=len(flat) - self.n_flat + _faded_dof(pieces, best.ratios, inverse),
            floored=best.floored,
            ignored=np.flatnonzero(~targets.heard).tolist(),
            is_reached=best.is_reached,
            condition=math.sqrt(error / EPSILON),
            error=error,
            noiseless=np.flatnonzero(targets.heard).tolist() if sees_no_noise else [],
        )

    def scales(self, solution: Solution, spans: list[slice]) -> tuple[Scales, Scales]:
        covariance = solution.covariance
        assert isinstance(covariance, DualCovariance)
        rows, inverse = covariance.rows, covariance.inverse_root
        kernels, dofs = [], []
        penalties = self.coordinates.penalties[:, self.coordinates.penalties.any(axis=0)]
        for span in spans:
            own = np.flatnonzero(penalties[span].any(axis=0))
            root = sparse.csc_array(covariance.prior_root[:, own])
            if self.sums.shortfall is None:
                kernels.append(inverse.T @ rows.kernel(root) @ inverse)
                dofs.append(kernels[-1].trace())
            else:
                kept, columns = self.sums.kept_parts(root), inverse.T @ rows.columns(root)
                kernels.append(columns * np.sqrt(kept) @ columns.T)
                dofs.append(np.square(columns).sum(axis=0) @ kept)
        stack = np.array(kernels)
        targets = inverse.T @ rows.targets()[:, 0] * solution.betas[0] ** 0.5
        pulls = stack @ targets
        return (
            Scales(np.array(dofs), np.einsum("iab,jab->ij", stack, stack)),
            Scales(pulls @ targets, pulls @ pulls.T),
        )
