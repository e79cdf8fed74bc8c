"""Where a learnt β stops, if the evidence rises all the way to no noise.

The limit is the interpolant of least norm. Near it, a direction that no row spans keeps its prior
variance while the noise vanishes, and so magnifies rounding by the data's strength, Σ Gₖₖ/Λₖ. Every
form keeps α, and lowers β until that strength is bearable or the fit begins to leave its targets.
"""

from collections.abc import Callable

import numpy as np

from eqk._evidence.learn import NOISELESS, Precisions
from eqk._evidence.random_effects import Rules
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

_FEWEST_FITTED = 0.5  # degrees of freedom; with fewer, a penalty has shrunk its term away
_MOST_RESCALINGS = 10
_LAST_RESCALING = 1e-6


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


def rescaled(
    system: System, penalties: Array, rules: Rules, is_learnt: Array, found: Precisions
) -> Precisions:
    """Scale each learnt α until its Σ αw² is its dof, as it is at a maximum of the evidence.

    A search that ends where the residuals are rounding cannot see that maximum. Levels that have
    faded count for as little here as they do in the search.
    """
    alphas, betas = found.alphas, found.betas
    kept = 1.0 if rules.kept is None else rules.kept
    for _ in range(_MOST_RESCALINGS):
        own = alphas[:, :1] / betas[0] * penalties * kept
        penalty = own.sum(axis=0)
        fit = system.factor(penalty)
        dofs = own @ (kept * fit.shares(penalty) / np.where(penalty > 0, penalty, 1))
        costs = np.delete(own @ np.square(fit.mean) * betas, found.ignored, 1).mean(axis=1)
        is_moved = is_learnt & (dofs > _FEWEST_FITTED)
        is_moved[list(found.floored)] = False
        scales = np.divide(dofs, costs, out=np.ones_like(dofs), where=is_moved)
        if np.abs(scales - 1).max(initial=0) < _LAST_RESCALING:
            break
        alphas = scales[:, None] * alphas
    if alphas is found.alphas:
        return found
    penalty = alphas[:, 0] / betas[0] @ penalties
    return found._replace(alphas=alphas, penalty=penalty, factor=system.factor(penalty))


def stopped(system: System, found: Precisions, n_rows: int) -> Precisions:
    """Return precisions whose β has stopped; these very ones if it need not."""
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
    return found._replace(
        betas=found.betas / factor, penalty=penalty, factor=system.factor(penalty)
    )
