"""How well the rows determine the learnt variances: the curvature of the evidence.

The targets' covariance is a sum of parts Vᵢ, one for each term with a prior and one for the noise.
With P its inverse, less the flat directions, the deviance's Hessian in the parts' log scales has
the mean tr(P·Vᵢ·P·Vⱼ). At a maximum it is twice tᵀ·P·Vᵢ·P·Vⱼ·P·t less that mean.
"""

import numpy as np

from eqk._forms.problem import Settings
from eqk._forms.solution import Solution
from eqk._forms.solve import problem_of
from eqk._forms.sums import Sums
from eqk._numerics.block import Array

_LEVEL = 1e-4  # a slope of the deviance, relative to a term's degrees of freedom, that counts as 0


@np.errstate(all="ignore")
def deviance_curvature(
    sums: Sums, settings: Settings, solution: Solution, spans: list[slice]
) -> Array:
    """Return the Hessian of −2·log evidence in some penalties' log variances and a learnt noise's.

    It is the observed one at a maximum. Elsewhere, as at a floor, under discounts or where several
    targets share their ratios, that need not be positive, and its mean takes its place.
    """
    traces, squares = problem_of(sums, settings).scales(solution, spans)
    learnt = np.s_[:, :] if settings.beta is None else np.s_[:-1, :-1]
    expected = traces.with_noise(solution.nu)[learnt]
    if not solution.faded and np.allclose(squares.first, traces.first, _LEVEL, 0):
        observed = 2 * squares.with_noise(float(solution.misfit[0]))[learnt] - expected
        if np.linalg.eigvalsh(observed)[0] > 0:
            return observed
    return expected
