"""Rows and groups that alone determine a direction, and so cannot be left out."""

from typing import Any

import numpy as np

from eqk._support.errors import RankWarning, warn
from eqk._support.printing import counted


def remainder(leverage: Any) -> Any:
    """Return 1 − h, or NaN for a row that alone determines a direction."""
    return np.where(leverage == 1, np.nan, 1 - leverage)


def warn_of_undetermined(count: int, unit: str, consequence: str) -> None:
    """Say that some rows or groups cannot be left out."""
    if count:
        warn(
            f"For {counted(count, unit)}, leaving it out leaves a flat direction "
            f"undetermined (leverage 1). {consequence}",
            RankWarning,
        )
