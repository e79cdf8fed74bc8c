"""Where a learnt β stops, if the evidence rises all the way to no noise.

The limit is the interpolant of least norm. Near it, a direction that no row spans keeps its prior
variance while the noise vanishes, and so magnifies rounding by the data's strength, Σ Gₖₖ/Λₖ. Every
form keeps α, and lowers β until that strength is bearable or the fit begins to leave its targets.
"""

from collections.abc import Callable

import numpy as np

from eqk._evidence.learn import NOISELESS, Precisions
from eqk._evidence.systems import System
from eqk._numerics.block import Array

FEWEST_SPARE = 0.5  # residual degrees of freedom; with fewer, residuals cannot show the noise

# New rows leave the span of wide ones, and their smoother weights err by eps times the strength.
WIDE_STRENGTH = 3e8
# They lie in the span of tall ones, where its square root counts.
_TALL_STRENGTH = 1e19
_FEW_HELD = 10  # directions that no row spans, as tall rows have beside each category
_LEAST_NOISE = 1e-16  # of a target's squares; less is like the rounding of printed numbers
_MOST_SHRINKAGE = 1e-4  # of the coefficients, by which a fit may fall short of the limit


def excess(factor: float, squares: Callable[[float], tuple[Array, Array]]) -> float:
    """Return by how much β is to be lowered: by up to `factor`, or by 1 if there is noise.

    `squares` gives each target's residual and penalised sums of squares, once β is so lowered.
    Without noise their ratio is the share by which the coefficients have shrunk.
    """
    while factor > 1:
        shrinkage = float(np.divide(*squares(factor)).max())
        if shrinkage < _MOST_SHRINKAGE:
            return factor
        factor *= 0.5 * _MOST_SHRINKAGE / shrinkage
    return 1.0


def _rescaled(found: Precisions) -> Precisions:
    """Scale α and β together, so that Σ αw² is the penalised dof, as it is at a maximum.

    The search ended where the residuals were rounding, which leaves that scale a few percent off.
    """
    fit, penalty = found.factor, found.penalty
    costs = np.delete(found.betas * (penalty @ np.square(fit.mean)), found.ignored)
    scale = fit.shares(penalty)[penalty > 0].sum() / costs.mean()
    return found._replace(alphas=scale * found.alphas, betas=scale * found.betas)


def stopped(system: System, found: Precisions, n_rows: int, *, is_free: bool = False) -> Precisions:
    """Return precisions whose β has stopped; these very ones if it need not.

    They are free if the evidence alone chose them: none was given, floored or discounted.
    """
    strengths = system.diagonal / np.where(found.penalty > 0, found.penalty, np.inf)
    if (strength := float(strengths.sum())) < WIDE_STRENGTH:
        return found
    size, held = len(strengths), 1 - found.factor.shares(found.penalty)  # by the prior
    # Rows that are repeated may outnumber the coordinates, and still be wide.
    is_wide = n_rows < size or held[strengths > 1].sum() > _FEW_HELD + size / 5
    if not is_wide and strengths @ held < _TALL_STRENGTH:
        return found

    def squares(factor: float) -> tuple[Array, Array]:
        fit = system.factor(factor * found.penalty)
        residuals = fit.misfits - factor * found.penalty @ np.square(fit.mean)
        residuals -= _LEAST_NOISE * system.squares + NOISELESS * system.target_resolution**2
        return np.delete(residuals, found.ignored), np.delete(fit.misfits, found.ignored)

    factor = excess(strength / (WIDE_STRENGTH if is_wide else _TALL_STRENGTH), squares)
    if factor == 1:
        return found
    penalty = factor * found.penalty
    found = found._replace(
        betas=found.betas / factor, penalty=penalty, factor=system.factor(penalty)
    )
    return _rescaled(found) if is_free and is_wide else found
