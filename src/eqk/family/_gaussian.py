"""Gaussian noise."""

from dataclasses import dataclass

from eqk.family._family import Family


@dataclass(frozen=True)
class Gaussian(Family):
    """Noise of precision β·ω about η itself. The fit is exact, and takes one pass."""

    name = "gaussian"
    link = "identity"
