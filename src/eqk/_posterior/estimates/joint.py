"""The test that several estimates are all 0."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from eqk._forms.problem import Settings
from eqk._forms.solve import problem_of
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._posterior.estimates.freedom import Freedom
from eqk._posterior.estimates.smooths import Curve

_SINGULAR = 1e-10  # of a correlation matrix's largest eigenvalue; a smaller one is rounding error
_LEAST_SHARE = 1e-7  # of a degree of freedom; a direction with less has been shrunk away
_SPARE_PROBES = 4  # so that independent directions do not look dependent by chance
_CANCELLED = 1e-7  # of its parts' sizes: what a combination may keep of the dropped directions


def whitening(covariance: Array) -> Array:
    """Return rows that turn estimates into uncorrelated ones of variance 1, without repeats."""
    stds = np.sqrt(covariance.diagonal())
    scale = 1 / np.where(stds > 0, stds, np.inf)
    values, vectors = np.linalg.eigh(covariance * scale * scale[:, None])
    real = values > _SINGULAR * values.max(initial=0)
    return vectors.T[real] * scale / np.sqrt(values[real])[:, None]


def _principal(axes: Array) -> Array:
    """Turn whitening rows into the covariance's own eigenvectors, on which lmerTest counts."""
    return np.linalg.svd(axes, full_matrices=False)[0].T @ axes


class Effect(NamedTuple):
    """What the test needs of estimates that are one random effect's coefficients.

    If the effect is 0, its prior adds nothing to their spread. Without that part, the test is the F
    of an analysis of variance, however far they were shrunk.
    """

    kernel: Array  # β times that part of their covariance
    betas: Array
    freedom: Freedom  # of what is left


class Hypothesis(NamedTuple):
    """Estimates as the solver left them, even those that the data determine only in combination."""

    estimate: Array  # (estimates, targets)
    covariance: Array  # (estimates, estimates, targets)
    kernel: Array  # β times their covariance under the model, whose rank is the true one
    freedom: Freedom
    determined: Array | None  # rows for the combinations that are; None if every estimate is
    term: Curve | Effect | None  # if they are a smooth term, or a random effect

    def _axes(self, covariance: Array) -> Array:
        """Return the rows that whiten those combinations that are determined."""
        if self.determined is None:
            return whitening(covariance)
        return whitening(self.determined @ covariance @ self.determined.T) @ self.determined

    def tested(self) -> tuple[Array, Array, float, float]:
        """Return each target's F and p-value, and the degrees of freedom above and below."""
        if isinstance(self.term, Effect):
            return self._as_effect(self.term).tested()
        if self.term is not None and self.determined is None:
            return self._as_curve(self.term)
        axes = self._axes(self.kernel)
        rank, statistic = len(axes), np.full(self.estimate.shape[1], np.nan)
        for j, covariance in enumerate(self.covariance.T):
            if not np.isnan(covariance).any() and len(own := self._axes(covariance)) == rank > 0:
                statistic[j] = np.square(own @ self.estimate[:, j]).mean()
        df, factor = self.freedom.for_test(_principal(axes))
        statistic *= factor
        if math.isinf(df):
            return statistic, special.chdtrc(rank, rank * statistic), rank, df
        return statistic, special.fdtrc(rank, df, statistic), rank, df

    def _as_effect(self, effect: Effect) -> "Hypothesis":
        axes, kernel = whitening(self.kernel), self.kernel - effect.kernel
        shares, vectors = np.linalg.eigh(axes @ kernel @ axes.T)
        covariance = self.covariance - effect.kernel[..., None] / effect.betas
        seen = vectors.T[shares > _LEAST_SHARE] @ axes
        return Hypothesis(self.estimate, covariance, kernel, effect.freedom, seen, None)

    def _as_curve(self, curve: Curve) -> tuple[Array, Array, float, float]:
        rank, axes = curve.leading(self.kernel)
        df, factor = curve.freedom.for_test(axes)
        pairs = zip(self.estimate.T, (self.covariance + curve.shrinkage).T / factor, strict=True)
        statistic, p = np.array([curve.test(*pair, rank, df) for pair in pairs]).T
        return statistic, p, rank, df


@np.errstate(all="ignore")
def determined_combinations(
    sums: Sums, settings: Settings, inputs: Array, is_free: Array
) -> Array | None:
    """Return rows for the combinations of these inputs that the data determine; None for all.

    Those that are `is_free` are not determined alone, but their dropped directions may cancel.
    """
    if not (count := int(np.count_nonzero(is_free))):
        return None
    mixed = np.empty((0, count))
    if count > 1:
        null = problem_of(sums, settings).null_space(count + _SPARE_PROBES)
        products = inputs[is_free] @ null.combinations
        sizes = np.abs(products).max(axis=1)
        left, values, _ = np.linalg.svd(products / sizes[:, None], full_matrices=False)
        mixed = left.T[values < _CANCELLED] * (sizes.min() / sizes)
    each = np.eye(len(inputs))
    return np.vstack([each[~is_free], mixed @ each[is_free]])
