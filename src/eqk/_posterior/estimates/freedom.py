"""Degrees of freedom, which beside random effects are Satterthwaite's."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from eqk._design.part import Part
from eqk._design.slopes import slopes_of
from eqk._forms.information import deviance_curvature
from eqk._numerics.block import Array
from eqk._posterior.estimates.estimands import Estimands
from eqk._posterior.estimates.priors import is_random, prior_variances, whitened_by_prior
from eqk._posterior.model import Model
from eqk._support.cached import cached_property

_LEAST_DOF = 1e-3  # a term with fewer has shrunk away, and so has the doubt about its variance
_LEAST_DF = 1.0  # one difference has this many
_ROUNDING = 1e-12  # of a variance: what levels that cancel may leave


class Wishart(Protocol):
    """The degrees of freedom of a robust covariance that has its own."""

    each: Array

    def of(self, axes: Array) -> float:
        """Return those of some combinations of the estimates, taken together."""


class Freedom(NamedTuple):
    """How well the variances of some estimates are known."""

    most: float  # the degrees of freedom of all of them, but for what follows
    kernel: Array | None = None  # β times their covariance under the model
    slopes: Array | None = None  # its derivatives in the learnt log variances, one after another
    curvature: Array | None = None  # of the deviance, in those
    least: Array | float = _LEAST_DF  # for each estimate
    wishart: Wishart | None = None  # which can only lower them

    def each(self) -> Array | float:
        """Return those of each estimate."""
        return self.of() if self.wishart is None else np.minimum(self.of(), self.wishart.each)

    def for_test(self, axes: Array) -> tuple[float, float]:
        """Return those of an F test, and the factor of its statistic, which is Hotelling's."""
        if self.wishart is None or not len(axes):
            return self.jointly(axes), 1.0
        if (df := (whole := self.wishart.of(axes)) - len(axes) + 1) <= 0:
            return math.nan, math.nan
        return min(df, self.jointly(axes)), df / whole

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
        return np.clip(df, self.least if combinations is None else _LEAST_DF, self.most)

    def jointly(self, axes: Array) -> float:
        """Return those of an F test on uncorrelated combinations, by matching its mean."""
        each = self.of(axes)
        if isinstance(each, float) or not len(each):
            return self.most
        if each.min() <= 2 or np.isinf(each).all():  # which leave it no finite mean to match
            return float(min(each.max(), max(2, each.min())))
        return float(2 + 1 / np.mean(1 / (each - 2)))


def residual_df(model: Model) -> float:
    """Return N − K, or infinity if the noise was given."""
    return model.spare if model.settings.beta is None else math.inf


def interval_df(model: Model) -> float:
    """Return those of a row's interval: N − K, unless the penalised coefficients have taken more.

    The variance of a new row is then mostly the prior's, which is learnt from those.
    """
    df = residual_df(model)
    return max(df, model.solution.nu - df)


def _learnt(model: Model) -> list[Part]:
    """Return the random effects whose α is learnt, and that it has not shrunk away."""
    solution, alphas = model.solution, model.settings.alphas
    return [
        part
        for part in solution.design.parts
        if is_random(solution, part)
        and None in alphas[part.penalties]
        and solution.term_dofs[part.place] > _LEAST_DOF
    ]


def _n_slots(part: Part) -> int:
    slopes = slopes_of(part.factors)
    return slopes.size if slopes else 1


def _axes(model: Model, part: Part) -> Sequence[int | None]:
    """Return the axes of a term's slopes that have not shrunk away, or None for a whole term."""
    if not slopes_of(part.factors):
        return [None]
    most_dofs = model.sums.gram.weight / model.solution.ratios[part.penalties]
    return np.flatnonzero(most_dofs > _LEAST_DOF).tolist() or [0]


def _penalties(part: Part, axis: int | None) -> slice:
    first = part.penalties.start
    return part.penalties if axis is None else slice(first + axis, first + axis + 1)


class Variances:
    """The variances of the random effects that a model has learnt, and of its noise.

    The ratios α/β of smooths and ridges are taken as known, as they are without random effects.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.parts = model, _learnt(model)
        axes = [(part, axis) for part in self.parts for axis in _axes(model, part)]
        # Each variance is a term's or an axis's; and two axes of one term have a correlation.
        self._spans = [_penalties(part, axis) for part, axis in axes]
        self._pairs = [(i, i) for i in range(len(axes))]
        for i, j in itertools.combinations(range(len(axes)), 2):
            self._pairs += [(i, j)] * (axes[i][0] is axes[j][0])
        self._axes = axes

    @cached_property
    def _curvature(self) -> Array:
        """A correlation's follows from its two variances', as it does in a balanced layout."""
        solution, sums, settings = self.model
        own = deviance_curvature(sums, settings, solution, self._spans)
        between = [2 * math.sqrt(own[i, i] * own[j, j]) for i, j in self._pairs if i != j]
        return np.asarray(linalg.block_diag(own, np.diag(between)))

    def freedom(self, estimands: Estimands, most: float) -> Freedom:
        """Return that of some estimates, which can have no more than `most`."""
        solution, kernel, whitened = self.model.solution, estimands.kernel, []
        for part, axis in self._axes:
            own = whitened_by_prior(solution, part, estimands.gains[part.span])
            whitened.append(own if axis is None else np.split(own, part.factors[0].size)[axis])
        slopes = [whitened[i].T @ whitened[j] for i, j in self._pairs]
        of_variances, between = slopes[: len(whitened)], slopes[len(whitened) :]
        for own, (part, axis) in zip(of_variances, self._axes, strict=True):
            own += 0 if axis else estimands.unseen.get(part.place, 0)
        if self.model.settings.beta is None:  # whatever is left scales with the noise
            of_variances.append(kernel - sum(of_variances))
        every = np.array([*of_variances, *(own + own.T for own in between)])
        return Freedom(most, kernel, every, self._curvature, self._least(estimands))

    def _least(self, estimands: Estimands) -> Array:
        """Return one less than its levels, for each estimate that holds an effect's own.

        Near the floor the formula gives about 1, and so wider intervals than no pooling would.
        """
        least = np.full(len(estimands.names), np.inf)
        for part in self.parts:
            own = prior_variances(self.model.solution, part, estimands.inputs[:, part.span])
            is_held = own > _ROUNDING * estimands.kernel.diagonal()
            least[is_held] = np.minimum(least[is_held], part.size // _n_slots(part))
        return np.where(np.isinf(least), _LEAST_DF, np.maximum(least - 1, _LEAST_DF))

    def without(self, part: Part, freedom: Freedom) -> Freedom:
        """Leave out the doubt about one term's variance, for the test that the term is 0."""
        if freedom.slopes is None:
            return freedom
        slopes = freedom.slopes.copy()
        are_own = [self._axes[i][0].place == part.place for i, _ in self._pairs]
        are_own[len(self._axes) : len(self._axes)] = [False] * (len(slopes) - len(are_own))
        slopes[are_own] = 0
        return freedom._replace(slopes=slopes)
