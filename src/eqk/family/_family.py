"""What families have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eqk._numerics.block import Array, Likelihood

_SLAB = 2048  # rows, so that the nodes of their integrals stay in cache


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

    @property
    def is_poisson(self) -> bool:
        """Whether its steps are Poisson's, as the negative binomial's are without any excess."""
        return self.link == "log" and self.is_canonical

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

    def moments(
        self, link: Array, std: Array, weights: Array | float, beta: float
    ) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of a new target, if η ~ N(link, std²).

        `weights` are the binomial's trials, and the gamma's shape over β; counts ignore them. An
        infinite link gives the limit, which has no spread.
        """
        precision = self._precision(np.broadcast_to(weights, link.shape), beta)
        mean, spread = self._limits(link), np.where(np.isinf(link), 0.0, np.nan)
        with np.errstate(all="ignore"):
            for rows in _slabs(np.isfinite(link) & ~np.isnan(std)):
                mean[rows], spread[rows] = self._moments(link[rows], std[rows], precision[rows])
        spread[(precision == 0) & np.isfinite(link) & ~np.isnan(std)] = np.inf
        return mean, spread

    def quantile(
        self, p: float, link: Array, std: Array, weights: Array | float, beta: float
    ) -> Array:
        """Return the least new target whose cumulative probability is at least p.

        The other arguments are those of `moments`. Trials are rounded, to at least 1. A weight of
        0 gives the bound on p's side of a half.
        """
        precision = self._precision(np.broadcast_to(weights, link.shape), beta)
        target = self._limits(link)
        is_known = np.isfinite(link) & ~np.isnan(std) & ~np.isnan(precision)
        target[is_known] = self.bounds[1] if p > 0.5 else self.bounds[0]
        with np.errstate(all="ignore"):
            for rows in _slabs(is_known & (precision > 0) & np.isfinite(std) & (0 < p < 1)):
                target[rows] = self._quantile(p, link[rows], std[rows], precision[rows])
        return target

    def _limits(self, link: Array) -> Array:
        return np.select([link == -np.inf, link == np.inf], self.bounds, np.nan)

    def _precision(self, weights: Array, beta: float) -> Array:
        """Return what divides a new target's variance about μ."""
        return beta * weights.astype(np.float64)

    @abstractmethod
    def _moments(self, link: Array, std: Array, precision: Array) -> tuple[Array, Array]:
        """Return `moments` for a slab of finite links."""

    @abstractmethod
    def _quantile(self, p: float, link: Array, std: Array, precision: Array) -> Array:
        """Return `quantile` for a slab of finite links and positive precisions."""


def log_normal(link: Array, std: Array, excess: Array | float) -> tuple[Array, Array]:
    """Return the mean and the std of exp(η) times noise of mean 1 and variance `excess`."""
    variance = np.square(std)
    log_spread = link + variance + np.log(excess - np.expm1(-variance)) / 2
    return np.exp(link + variance / 2), np.exp(log_spread)


def _slabs(mask: Array) -> Iterator[Array]:
    for start in range(0, len(mask), _SLAB):
        yield start + np.flatnonzero(mask[start : start + _SLAB])
