"""From any covariance of some estimands to their estimates, with NaN where the data cannot tell."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eqk._evidence.stopping import FEWEST_SPARE
from eqk._forms.doubts import Doubts
from eqk._numerics.block import Array
from eqk._numerics.moments.summed import EPSILON
from eqk._posterior.estimates.along import levels_along
from eqk._posterior.estimates.estimands import Estimands
from eqk._posterior.estimates.freedom import Freedom, Variances, Wishart, residual_df
from eqk._posterior.estimates.joint import Effect, Hypothesis, determined_combinations
from eqk._posterior.estimates.priors import is_random, penalised, prior_parts
from eqk._posterior.estimates.result import Estimates, Report
from eqk._posterior.estimates.smooths import Curve, rank_of, values_over_rows
from eqk._posterior.goodness import Goodness
from eqk._posterior.model import Model
from eqk._posterior.rounding import SPOILT, are_spoilt
from eqk._support.errors import AccuracyWarning, EqkWarning, RankWarning, listing, overflow

_ROUNDINGS = 100  # of a target, times eps: residuals that are smaller say nothing of its noise

_Lack = tuple[Array, str, type[EqkWarning]]


class Uncertainty(NamedTuple):
    """How uncertain some estimates are, by one kind of error."""

    kind: str
    covariance: Array  # (estimates, estimates, targets)
    df: float
    is_blind: Array  # whether each rests on one row or cluster, whose noise no residual shows
    n_clusters: tuple[int, ...] = ()
    # Whether it holds the model's variance of a random effect, and so the doubt about that.
    leans_on_model: bool = False
    unit: str = "row"  # for messages
    wishart: Wishart | None = None  # whose degrees of freedom take the place of `df`


def from_model(model: Model, estimands: Estimands) -> Uncertainty:
    """Return the posterior's own covariance."""
    covariance = estimands.kernel[:, :, None] / model.solution.betas
    is_blind = np.zeros(len(covariance), dtype=bool)
    return Uncertainty("model", covariance, residual_df(model), is_blind, leans_on_model=True)


def _are_rounding(model: Model, estimands: Estimands, found: Uncertainty) -> Array:
    """Return, by estimate and target, whether the residuals behind its error are only rounding."""
    gram = model.sums.gram
    variances = found.covariance.diagonal().T
    if found.kind == "model" and model.settings.beta is not None:
        return np.zeros(variances.shape, dtype=bool)
    targets = gram.layout.targets
    least = (_ROUNDINGS * EPSILON) ** 2 * gram.raw_squares(targets)
    noise = (least + _ROUNDINGS * gram.floor(targets)) / gram.effective
    reach = estimands.kernel.diagonal()  # by which the noise is multiplied, at the most
    are_small = np.abs(variances) < reach[:, None] * noise
    if found.kind != "model" and are_small.any():
        # It is far less than that where a prior has shrunk the estimate away.
        bound = np.sqrt(model.input_squares()) @ np.abs(estimands.gains)
        are_small &= np.abs(variances) < np.square(bound)[:, None] * noise
    return are_small


def _term(
    variances: Variances, estimands: Estimands, found: Uncertainty, freedom: Freedom
) -> Curve | Effect | None:
    """Return the test of a smooth under a prior or of a random effect, if the estimands are one."""
    model, solution, part = variances.model, variances.model.solution, estimands.term
    if part is None:
        return None
    freedom, are_coefficients = variances.without(part, freedom), (estimands.coefficients > 0).all()
    if part.is_smooth and solution.ratios[part.penalties].any():
        values, shrinkage = None, np.zeros_like(found.covariance)
        if are_coefficients:
            values = values_over_rows(model, part)[:, estimands.coefficients - part.span.start]
        if found.kind != "model":
            parts = [own for own in penalised(solution) if not is_random(solution, own)]
            lost = prior_parts(solution, parts, estimands.gains).sum(axis=0)
            shrinkage += lost[..., None] / solution.betas
        return Curve(values, rank_of(solution, part), shrinkage, freedom)
    if are_coefficients and is_random(solution, part):
        (own,) = prior_parts(solution, [part], estimands.gains)
        return Effect(own, solution.betas, freedom._replace(kernel=estimands.kernel - own))
    return None


def _lacking_errors(model: Model, estimands: Estimands, found: Uncertainty) -> Iterator[_Lack]:
    """Yield masks of the errors that the residuals cannot tell, each with its reason."""
    if found.kind == "model" and found.df < FEWEST_SPARE:
        yield np.array([[True]]), "needs more rows than the fit has degrees of freedom", RankWarning
    why = f"rests on one {found.unit} alone, whose residuals cannot show its noise"
    yield found.is_blind[:, None], why, RankWarning
    why = "comes from residuals that are only rounding, as when the terms fit the target exactly"
    yield _are_rounding(model, estimands, found), why, RankWarning
    why = "has a negative variance, as clustering in two ways can give with few clusters"
    yield found.covariance.diagonal().T < 0, why, RankWarning
    if found.kind != "model":
        mask = are_spoilt(model, estimands.gains, estimands.kernel.diagonal(), found.covariance)
        yield mask, SPOILT, AccuracyWarning


def _blanked(covariance: Array, is_void: Array) -> Array:
    return np.where(is_void[:, None] | is_void, np.nan, covariance)


def _those(estimands: Estimands, mask: Array) -> str:
    return listing([estimands.names[j] for j in np.flatnonzero(mask)])


class Vouched(NamedTuple):
    """A covariance with NaN for the errors that the residuals cannot tell."""

    joint: Array  # which still holds the estimates that are determined only in combination
    is_free: Array  # whether each is one of those
    doubts: Doubts

    @property
    def covariance(self) -> Array:
        """With NaN for those too."""
        return _blanked(self.joint, self.is_free[:, None])


def vouched(model: Model, estimands: Estimands, found: Uncertainty) -> Vouched:
    """Hide every error that cannot be had, and say why."""
    if not np.isfinite(found.covariance).all():
        raise overflow()
    doubts: Doubts = []
    is_free = model.solution.undetermined(estimands.inputs, estimands.units)
    is_void = estimands.is_missing[:, None].repeat(model.solution.n_targets, axis=1)
    for mask, why, category in _lacking_errors(model, estimands, found):
        if (is_new := (mask & ~is_void).any(axis=1) & ~is_free).any():
            message = f"The error of {_those(estimands, is_new)} {why}."
            doubts.append((f"{message} Such an error is undetermined, and NaN.", category))
        is_void |= mask
    symmetric = (found.covariance + found.covariance.swapaxes(0, 1)) / 2
    return Vouched(_blanked(symmetric, is_void), is_free, doubts)


def concluded(
    variances: Variances,
    estimands: Estimands,
    found: Uncertainty,
    level: float,
    goodness: Goodness | None = None,
) -> tuple[Estimates, Doubts]:
    """Return the estimates, and why any of them or of their errors is NaN."""
    model, solution, names = variances.model, variances.model.solution, estimands.names
    joint, is_free, doubts = errors = vouched(model, estimands, found)
    if is_free.any():
        why = "since columns are dependent under a flat prior. Such an estimate is NaN."
        if model.mode is not None and model.mode.n_separated:
            why = (
                "since rows are separated, or columns dependent, under a flat prior. Such an "
                "estimate is NaN. For a finite one, give a prior, as Linear(x) and re(g) do."
            )
        message = f"The data do not determine {_those(estimands, is_free)}, {why}"
        doubts.insert(0, (message, RankWarning))
    estimate = estimands.inputs @ solution.predictors + np.nan_to_num(estimands.offsets)[:, None]
    most = found.df if found.wishart is None else np.inf
    freedom = Freedom(np.inf if model.has_z_tests else most)
    if found.leans_on_model and variances.parts:
        # Satterthwaite's count takes the place of the model's, but only lowers a robust one.
        freedom = variances.freedom(estimands, np.inf if found.kind == "model" else most)
    freedom = freedom._replace(wishart=found.wishart)
    determined = determined_combinations(model.sums, model.settings, estimands.inputs, is_free)
    term = _term(variances, estimands, found, freedom)
    hypothesis = Hypothesis(estimate, joint, estimands.kernel, freedom, determined, term)

    estimate = np.where((estimands.is_missing | is_free)[:, None], np.nan, estimate)
    along = levels_along(solution, estimands.coefficients)
    goodness = goodness or Goodness(model)
    report = Report(names, along, model.sums.targets, found.kind, level, found.n_clusters, goodness)
    return Estimates(estimate, errors.covariance, hypothesis, report), doubts
