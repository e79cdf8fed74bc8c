"""How much of the targets' variation a fit explains."""

import numpy as np

from eqk._forms.solution import Solution
from eqk._numerics.block import Array
from eqk._numerics.moments.summed import Summed


def r_squared(solution: Solution, gram: Summed) -> Array:
    """Return each target's 1 − RSS/TSS over the training rows; NaN for a constant one."""
    fitted, targets = solution.on_sums(gram), gram.layout.targets
    means = np.zeros_like(fitted)
    means[0] = gram.sums[targets] / (gram.weight or 1)
    total = gram.residual_squares(means)
    total[total <= gram.floor()[targets]] = np.nan
    return 1 - gram.residual_squares(fitted) / total
