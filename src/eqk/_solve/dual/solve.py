"""From held rows to a `Solution`."""

import math

import numpy as np
from scipy import sparse

from eqk._errors import AccuracyWarning, EvidenceWarning, warn
from eqk._linalg import product
from eqk._moments.summed import EPSILON
from eqk._moments.sums import Sums
from eqk._solve import doubts
from eqk._solve.coordinates import Coordinates
from eqk._solve.dual.covariance import DualCovariance
from eqk._solve.dual.evidence import Piece, Spectrum, best_ratios, make_piece, scaled_columns
from eqk._solve.dual.flat import FlatAxes
from eqk._solve.dual.rows import WeightedRows
from eqk._solve.null import NullSpace
from eqk._solve.problem import Settings
from eqk._solve.solution import Solution
from eqk._solve.systems import column_squares
from eqk.basis._prior import Context

# Eigenvalues are in units of the noise. A smoother weight errs by about eps times the largest.
_LARGEST_VALUE = 1e8  # where β stops, which leaves six digits in a sum of weights
_DOUBTFUL_VALUE = 1e10  # beyond which there are fewer than six
_INTERPOLATING = 1e4  # if even the least is larger, no noise is left to speak of
_MOST_LOSS = 1e7  # the magnification of rounding beyond which the dense form is worth its time
_LEAST_OWN = 1e-7  # of a flat column's norm; with less, it may depend on the others
_CLEAR = 1e4  # times the rounding of its values, which its own part must also exceed


def _flat_axes(rows: WeightedRows, w: sparse.csc_array) -> FlatAxes | None:
    """Decompose the flat columns, unless they are dependent."""
    columns = rows.columns(w)
    axes = FlatAxes.of(columns)
    rounding = EPSILON * np.sqrt(rows.held.raw_squares()[: w.shape[0]] @ w.power(2))
    least = np.maximum(_LEAST_OWN * np.sqrt(column_squares(columns)), _CLEAR * rounding)
    return axes if (np.abs(axes.triangle.diagonal()) > least).all() else None


def _pieces(
    rows: WeightedRows, axes: FlatAxes, coordinates: Coordinates, w: sparse.csc_array
) -> list[Piece]:
    pieces, is_penalised = [], coordinates.penalties.any(axis=0)
    for term in np.unique(coordinates.term[is_penalised]).tolist():
        own = np.flatnonzero(is_penalised & (coordinates.term == term))
        pieces.append(make_piece(rows, axes, term, w[:, own], coordinates.penalties[:, own]))
    return pieces


def _excess(spectrum: Spectrum) -> float | None:
    """Return the factor by which a learnt β is too large; None unless the fit interpolates."""
    real = spectrum.values[spectrum.values > 0]
    if not len(real) or real[0] < _INTERPOLATING or spectrum.norm < _LARGEST_VALUE:
        return None
    return min(spectrum.norm / _LARGEST_VALUE, float(real[0]) / _INTERPOLATING)


@np.errstate(all="ignore")
def solve_dual(sums: Sums, settings: Settings, *, has_rival: bool) -> Solution | None:
    """Solve by N×N matrices, or return None if the flat coordinates are many or dependent.

    If the dense form is a rival, return None also where that would keep more digits.
    """
    design, held, (alphas, _, intercept) = sums.design, sums.held, settings
    context = Context(alphas, intercept, held.spread(), design.parts, n_rows=held.count)
    coordinates, rows = Coordinates(design, held.shift, context), WeightedRows(held, intercept)
    flat, w = coordinates.flat(), coordinates.matrix()
    nu = held.effective - len(flat)
    # With no row to spare there is no evidence to learn from, but a given prior still serves.
    least_spare = int(has_rival or None in alphas)
    if len(held.weights) - len(flat) < least_spare or w.shape[1] == len(flat):
        return None
    if settings.beta is None and held.effective <= max(len(flat), 1):
        return None
    if (axes := _flat_axes(rows, w[:, flat])) is None:
        return None
    pieces = _pieces(rows, axes, coordinates, w)
    if not all(np.isfinite(piece.values).all() for piece in pieces):
        return None

    shift = held.shift.copy() if intercept else np.zeros_like(held.shift)
    weighted = rows.roots * (held.targets + (held.shift - shift)[held.depth :])
    targets, squares = axes.split(weighted)[1], held.raw_squares()[held.depth :]
    floors = EPSILON**2 * np.where(squares > 0, squares, held.weight)
    is_constant = column_squares(targets) <= len(targets) * floors
    heard = ~is_constant if settings.beta is None and not any(alphas) else np.ones_like(is_constant)
    if not heard.any():
        heard = ~heard
    ratios, beta, spectrum = best_ratios(pieces, targets[:, heard], floors[heard], settings, nu)
    excess = _excess(spectrum) if settings.beta is None else None
    if excess is not None:
        ratios, spectrum = ratios * excess, spectrum.over(excess)
        beta = None if beta is None else beta / excess
    loss = (1 + spectrum.norm) / (1 + spectrum.values.min(initial=spectrum.norm))
    if has_rival and excess is None and not loss < _MOST_LOSS:
        return None

    inverse = spectrum.axes / np.sqrt(1 + spectrum.values)
    misfits = column_squares(inverse.T @ targets) + floors
    betas = nu / misfits if beta is None else np.full(len(misfits), beta)
    penalty = ratios @ coordinates.penalties
    penalised = np.flatnonzero(penalty)
    prior_root = sparse.csr_array(scaled_columns(w[:, penalised], penalty[penalised] ** -0.5))
    inverse_root = np.ascontiguousarray(axes.from_others(inverse))
    flat_root = np.ascontiguousarray(w[:, flat] @ np.linalg.inv(axes.triangle))
    covariance = DualCovariance(rows, prior_root, flat_root, axes.axes(), inverse_root)
    mean = covariance.coefficients(weighted)

    dofs = np.bincount(coordinates.term[flat] + 1, minlength=len(design.terms) + 1).astype(float)
    if len(pieces) == 1:
        dofs[pieces[0].term + 1] += np.sum(spectrum.values / (1 + spectrum.values))
    else:
        whole = product(inverse, inverse.T)
        for piece in pieces:
            dofs[piece.term + 1] += max(0, np.sum(whole * piece.kernel(ratios)))
    volume = np.log1p(spectrum.values).sum()
    volume += 2 * np.log(np.abs(axes.triangle.diagonal())).sum()
    shared = held.log_weight - volume - nu * math.log(2 * math.pi)
    log_evidence = 0.5 * (shared + nu * np.log(betas) - betas * misfits)
    found = ratios[:, None] * betas
    for i, alpha in enumerate(alphas):
        if alpha is not None or not coordinates.penalties[i].any():
            found[i] = 1.0 if alpha is None else alpha
    if not np.isfinite(np.concatenate((log_evidence, dofs, found, mean), axis=None)).all():
        raise ValueError("The posterior overflows float64. Rescale X, y, alpha or beta.")

    for part in design.parts:
        part.doubt(context)
    if not heard.all():
        doubts.warn_of_ignored(np.flatnonzero(~heard).tolist())
    if settings.beta is None and is_constant.all():
        doubts.warn_of_no_noise(list(range(held.n_targets)), held.n_targets)
    elif excess is not None:
        warn(
            "The model fits the targets without noise, so the evidence has no finite maximum in "
            "β. β stopped where the smoother's weights still keep six digits: the fit is nearly "
            "the interpolant of least norm, and intervals may be too narrow. Give beta.",
            EvidenceWarning,
        )
    error = EPSILON * loss
    if excess is not None and not spectrum.values[0]:
        # Repeated rows agree in their targets too, so nothing lies along the axes of value 0.
        error = EPSILON * spectrum.norm / spectrum.values[spectrum.values > 0][0]
    doubts.warn_if_inaccurate(error, 0)
    if spectrum.norm > _DOUBTFUL_VALUE:
        digits = max(0, math.floor(-math.log10(EPSILON * spectrum.norm)))
        warn(
            f"The noise is so small beside the prior that smoother weights keep about {digits} "
            "digits, and leave-one-out values may keep as few. Give a smaller beta or a larger "
            "alpha.",
            AccuracyWarning,
        )
    return Solution(
        design=design,
        intercept=intercept,
        spread=context.spread,
        shift=shift[: held.depth],
        target_shift=shift[held.depth :],
        mean=mean,
        covariance=covariance,
        alphas=found,
        betas=betas,
        term_dofs=dofs[1:],
        dof=sum(dofs.tolist()),
        log_evidence=log_evidence,
        nu=nu,
        misfit=betas * misfits,
        dependent=np.empty(0, np.int64),
        null=NullSpace.empty(held.depth),
        stable=False,
        condition=math.sqrt(error / EPSILON),
        error=float(error),
    )
