"""Degrees of freedom, which beside random effects are Satterthwaite's."""

import math
from typing import NamedTuple

import numpy as np

from eqk._block import Array
from eqk._cached import cached_property
from eqk._posterior.estimates.estimands import Estimands
from eqk._posterior.estimates.priors import is_random, penalised, prior_parts
from eqk._posterior.model import Model
from eqk._solve.information import deviance_curvature
from eqk.basis._part import Part

_LEAST_DOF = 1e-3  # a term with fewer has shrunk away, and so has the doubt about its variance
_LEAST_DF = 1.0  # one difference has this many


class Freedom(NamedTuple):
    """How well the variances of some estimates are known."""

    most: float  # the degrees of freedom of all of them, but for what follows
    kernel: Array | None = None  # β times their covariance under the model
    slopes: Array | None = None  # its derivatives in the learnt log variances, one after another
    curvature: Array | None = None  # of the deviance, in those

    def of(self, combinations: Array | None = None) -> Array | float:
        """Return 2v²/var(v) for the variance v of each estimate, or of each combination of them."""
        if self.kernel is None or self.slopes is None or self.curvature is None:
            return self.most
        both = np.concatenate([self.kernel[None], self.slopes])
        if combinations is None:
            values = np.einsum("iaa->ia", both)
        else:
            values = np.einsum("ica,ca->ic", combinations @ both, combinations)
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = np.nan_to_num(values[1:] / values[0])
            df = 1 / np.einsum("ia,ia->a", shares, np.linalg.solve(self.curvature, shares))
        return np.clip(df, _LEAST_DF, self.most)

    def jointly(self, axes: Array) -> float:
        """Return those of an F test on uncorrelated combinations, by matching its mean."""
        each = self.of(axes)
        if isinstance(each, float) or not len(each):
            return self.most
        if each.min() <= 2 or np.isinf(each).all():  # which leave it no finite mean to match
            return float(each.min())
        return float(2 + 1 / np.mean(1 / (each - 2)))


def residual_df(model: Model) -> float:
    """Return N − K, or infinity if the noise was given."""
    if model.settings.beta is not None:
        return math.inf
    return model.spare


def interval_df(model: Model) -> float:
    """Return those of a row's interval: N − K, unless the penalised coefficients have taken more.

    The variance of a new row is then mostly the prior's, which is learnt from those.
    """
    df = residual_df(model)
    return max(df, model.solution.nu - df)


def _learnt(model: Model) -> list[Part]:
    """Return the terms whose α is learnt, and that it has not shrunk to their flat directions."""
    solution, found = model.solution, []
    for part in penalised(solution):
        if None in model.settings.alphas[part.penalties]:
            precisions = solution.ratios[part.penalties] @ part.prior(solution.context).penalties
            if solution.term_dofs[part.place] - np.count_nonzero(precisions == 0) > _LEAST_DOF:
                found.append(part)
    return found


class Variances:
    """The variances that a model has learnt, if a random effect's is among them."""

    def __init__(self, model: Model) -> None:
        solution, self.model = model.solution, model
        has_random = any(is_random(solution, part) for part in solution.design.parts)
        parts = _learnt(model) if has_random else []
        self.parts = parts if any(is_random(solution, part) for part in parts) else []

    @cached_property
    def _curvature(self) -> Array:
        solution, sums, settings = self.model
        curvature = deviance_curvature(sums, settings, solution, self.parts)
        return curvature if settings.beta is None else curvature[:-1, :-1]

    def freedom(self, estimands: Estimands, most: float) -> Freedom:
        """Return that of some estimates, which can have no more than `most`."""
        solution, places = self.model.solution, [part.place for part in self.parts]
        kernel, unseen = estimands.kernel, estimands.unseen
        slopes = prior_parts(solution, self.parts, estimands.gains)
        for place in unseen.keys() & places:
            slopes[places.index(place)] += unseen[place]
        if len(self._curvature) > len(slopes):  # whatever is left scales with the noise
            slopes = np.concatenate([slopes, [kernel - slopes.sum(axis=0)]])
        return Freedom(most, kernel, slopes, self._curvature)
