"""How well the rows determine the learnt variances: the curvature of the evidence.

The targets' covariance is a sum of parts Vᵢ, one for each term with a prior and one for the noise.
With P its inverse, less the flat directions, the deviance's Hessian in the parts' log scales has
the mean tr(P·Vᵢ·P·Vⱼ). At a maximum it is twice tᵀ·P·Vᵢ·P·Vⱼ·P·t less that mean.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eqk._design.part import Part
from eqk._forms.dual.covariance import DualCovariance
from eqk._forms.problem import Settings
from eqk._forms.solution import Solution
from eqk._forms.solve import problem_of
from eqk._forms.sums import Sums
from eqk._numerics.block import Array

_LEVEL = 1e-4  # a slope of the deviance, relative to a term's degrees of freedom, that counts as 0


class _Forms(NamedTuple):
    """Either the traces or the quadratic forms, without the noise's own."""

    first: Array  # of P·Vᵢ
    second: Array  # of P·Vᵢ·P·Vⱼ

    def with_noise(self, whole: float) -> Array:
        """Add the noise's row and column, which follow since the Vᵢ sum to the inverse of P."""
        edge = self.first - self.second.sum(axis=1)
        corner = whole - self.first.sum() - edge.sum()
        return np.block([[self.second, edge[:, None]], [edge, corner]])


def _from_sums(
    sums: Sums, settings: Settings, solution: Solution, parts: list[Part]
) -> tuple[_Forms, _Forms]:
    problem = problem_of(sums, settings)
    if solution.stable:
        system = problem.orthogonal_system(problem.dependence().dropped)
    else:
        system = problem.normal_system()
    penalty = solution.ratios @ problem.coordinates.penalties
    factor = system.factor(penalty)
    masks = np.array([(problem.coordinates.term == p.place) & (penalty > 0) for p in parts])
    own, mean = masks * penalty, factor.mean[:, :1] * solution.betas[0] ** 0.5
    counted = masks if (kept := problem.rules.kept) is None else masks * kept
    dofs, costs = counted @ factor.shares(penalty), own @ np.square(mean[:, 0])
    traces = factor.curvature(np.sqrt(counted) * penalty, np.zeros_like(mean))
    pulls = (factor.curvature(own, mean) - traces) / 2
    return (
        _Forms(dofs, traces + np.diag(2 * dofs - counted.sum(axis=1))),
        _Forms(costs, np.diag(costs) - pulls),
    )


def _from_rows(sums: Sums, solution: Solution, parts: list[Part]) -> tuple[_Forms, _Forms]:
    covariance = solution.covariance
    assert isinstance(covariance, DualCovariance)
    rows, inverse, kernels = covariance.rows, covariance.inverse_root, []
    dofs = []
    for part in parts:
        own = np.unique(covariance.prior_root[part.span].indices)
        root = sparse.csc_array(covariance.prior_root[:, own])
        if sums.shortfall is None:
            kernels.append(inverse.T @ rows.kernel(root) @ inverse)
            dofs.append(kernels[-1].trace())
        else:
            kept, columns = sums.kept_parts(root), inverse.T @ rows.columns(root)
            kernels.append(columns * np.sqrt(kept) @ columns.T)
            dofs.append(np.square(columns).sum(axis=0) @ kept)
    stack = np.array(kernels)
    targets = inverse.T @ rows.targets()[:, 0] * solution.betas[0] ** 0.5
    pulls = stack @ targets
    return (
        _Forms(np.array(dofs), np.einsum("iab,jab->ij", stack, stack)),
        _Forms(pulls @ targets, pulls @ pulls.T),
    )


@np.errstate(all="ignore")
def deviance_curvature(
    sums: Sums, settings: Settings, solution: Solution, parts: list[Part]
) -> Array:
    """Return the Hessian of −2·log evidence in the log variances of these terms and a learnt noise.

    It is the observed one at a maximum. Elsewhere, as at a floor, under discounts or where several
    targets share their ratios, that need not be positive, and its mean takes its place.
    """
    if isinstance(solution.covariance, DualCovariance):
        traces, squares = _from_rows(sums, solution, parts)
    else:
        traces, squares = _from_sums(sums, settings, solution, parts)
    learnt = np.s_[:, :] if settings.beta is None else np.s_[:-1, :-1]
    expected = traces.with_noise(solution.nu)[learnt]
    if not solution.faded and np.allclose(squares.first, traces.first, _LEVEL, 0):
        observed = 2 * squares.with_noise(float(solution.misfit[0]))[learnt] - expected
        if np.linalg.eigvalsh(observed)[0] > 0:
            return observed
    return expected
