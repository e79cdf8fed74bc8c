"""What families have in common."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eqk._numerics.block import Array, Likelihood


@dataclass(frozen=True)
class Family:
    """How a target varies about its mean μ, where the link of μ is the linear predictor η.

    Attributes
    ----------
    name : str
        What `fit` takes for it with its defaults.
    link : str
    """

    name: ClassVar[str]


class Generalised(Family, ABC):
    """A family whose fit takes Newton's steps. In its methods, ℓ is a row's log likelihood."""

    link: str
    has_dispersion: ClassVar[bool] = False  # whether β is learnt; otherwise it is 1
    targets: ClassVar[str]  # what they must be, in words
    bounds: ClassVar[tuple[float, float]] = (0.0, math.inf)  # of the mean

    @property
    @abstractmethod
    def likelihood(self) -> Likelihood:
        """What the kernels call it."""

    @property
    def excess(self) -> float:
        """The part of a count's variance that is not Poisson's, over μ²."""
        return 0.0

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information is the expected."""
        return self.link == "logit" or (self.likelihood == Likelihood.COUNT and not self.excess)

    def are_outside(self, y: Array) -> Array:
        """Return a mask of the targets that cannot be."""
        return (y < self.bounds[0]) | (y > self.bounds[1])

    def mean(self, eta: Array) -> Array:
        """Return μ. The link is the log, unless a family has another."""
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def slope(self, eta: Array) -> Array:
        """Return dμ/dη."""
        return self.mean(eta)

    @abstractmethod
    def first_guess(self, y: Array, unit: float) -> tuple[Array, Array | None]:
        """Return targets and weights whose least squares are a start. `unit` is a small target."""

    @abstractmethod
    def depths(self, unit: float) -> tuple[float, float]:
        """Return the η beyond which a row at a bound has no say, given the least target above 0."""

    @abstractmethod
    def information_slope(self, y: Array, eta: Array) -> Array:
        """Return −∂³ℓ/∂η³, at weight 1 and β = 1."""

    @abstractmethod
    def saturated(self, y: Array, weights: Array | None, beta: float) -> float:
        """Return Σ ℓ over rows of positive weight, if each one's mean were its target."""
