"""Two-stage least squares."""

from typing import Any

import numpy as np

from eqk._evidence.stopping import FEWEST_SPARE
from eqk._fit.fitted import announced
from eqk._inference.errors.estimators import KINDS
from eqk._inference.infer import chosen_errors
from eqk._inference.instruments.both_stages import BothStages
from eqk._inference.instruments.instrumented import FirstStage, TwoStage
from eqk._inference.instruments.reduced_form import reduced_form
from eqk._inference.instruments.stages import Stages
from eqk._numerics.block import Array
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.estimates.freedom import Variances
from eqk._posterior.estimates.result import hypothesis_of
from eqk._posterior.estimates.uncertainty import Uncertainty, concluded
from eqk._posterior.goodness import Goodness
from eqk._support.errors import RankWarning, drops_missing, listing, probability, warn

_KINDS = ("model", "HC1", "CR1", "HAC")  # the others rest on the leverages of least squares
_WEAK = 10  # Staiger and Stock's rule for a first stage's F


def two_stage(
    X: Any,
    formula: str,
    *,
    of: Any = None,
    groups: Any = None,
    time: Any = None,
    lags: int | None = None,
    weights: Any = None,
    errors: str | None = None,
    level: float = 0.95,
    missing: str = "raise",
) -> TwoStage:
    """Estimate the effects of endogenous columns by their instruments, in two passes over the rows.

    Parameters
    ----------
    X : table
        Any that `fit` takes and that can be read again, in any order.
    formula : str
        ``"y ~ x | d ~ z"``, or ``"y ~ x | firm | d ~ z"`` with fixed effects. Several endogenous
        columns are joined by +. The instruments z, like x, are any terms without a prior.
    of : str or list of str, optional
        Coefficients or terms by name, or combinations such as "d - 2 * x". By default those that
        `infer` shows, and the endogenous.
    groups, time, lags, level : optional
        As for `infer`.
    weights, missing : optional
        As for `fit`.
    errors : {"model", "HC1", "CR1", "HAC"}, optional
        By default "CR1" with groups, "HAC" with time, and otherwise "HC1".

    Returns
    -------
    Estimates
        With `.first_stage`, `.posterior` and `.query(name)`.

    Warns
    -----
    RankWarning
        If the instruments are weak: a first stage's F, or Cragg–Donald's statistic, is under 10.
    """
    level, drop = probability("level", level), drops_missing(missing)
    if isinstance(errors, str) and errors in KINDS and errors not in _KINDS:
        raise ValueError(
            f"two_stage cannot give errors={errors!r}, which rest on the leverages of least "
            'squares. Use "HC1", or "CR1" with groups.'
        )
    kind, sides = chosen_errors(errors, X, groups, time, lags)
    with one_blas_thread:
        form = reduced_form(X, formula, weights, drop)
        stages, model = Stages(form), form.model
        if model.spare < FEWEST_SPARE:
            raise ValueError("two_stage needs more rows than the first stage has coefficients.")
        asked = stages.estimands(of)
        engine = BothStages(stages, asked, form.rows, sides)
        found = _of_the_model(engine, stages) if kind is None else kind.of(engine)
        products, count = engine.products(), len(asked.names)
        first = _first_stage(stages, _part(found, slice(count, None)), products[1:, 1:])
        own = _part(found, slice(count))
        own = own._replace(covariance=own.covariance[..., :1])
        outer = model.target(0)
        goodness = Goodness(outer, products[0, :1], engine.model.spare, form.names[:1])
        estimates, doubts = concluded(Variances(outer), asked, own, level, goodness)
    announced(model)
    for doubt in doubts:
        warn(*doubt)
    if weakness := _weakness(first):
        warn(weakness, RankWarning)
    return TwoStage(estimates, first, stages)


def _of_the_model(engine: BothStages, stages: Stages) -> Uncertainty:
    """Return the errors under equal and independent noise."""
    kernel, spare = engine.estimands.kernel, engine.model.spare
    covariance = kernel[..., None] * engine.products().diagonal() / spare
    return engine.completed(Uncertainty("model", covariance, spare, np.zeros(len(kernel), bool)))


def _part(found: Uncertainty, own: slice) -> Uncertainty:
    return found._replace(covariance=found.covariance[own, own], is_blind=found.is_blind[own])


def _first_stage(stages: Stages, found: Uncertainty, products: Array) -> FirstStage:
    """Test the instruments, given their errors and the products of the first stages' residuals."""
    model = stages.model
    found = found._replace(df=min(found.df, model.spare))
    estimates, _ = concluded(Variances(model), stages.instruments, found, 0.95)
    statistic, p, df1, df2 = hypothesis_of(estimates).tested()
    # Its reciprocal is found, since a combination of the columns may have no noise at all.
    inverse = np.linalg.inv(np.linalg.qr(stages.slopes, mode="r"))
    noisiest = np.linalg.eigvalsh(inverse.T @ products @ inverse)[-1] / model.spare
    least = 1 / (stages.rank * float(noisiest)) if noisiest > 0 else np.inf
    return FirstStage(stages.names[1:], statistic[1:], p[1:], df1, df2, least)


def _weakness(first: FirstStage) -> str | None:
    """Say why the instruments may be too weak, if they may."""
    harm = (
        "The estimates are those of two-stage least squares, but may be biased, and their "
        "intervals may cover too rarely."
    )
    if (is_weak := first.statistic < _WEAK).any():
        return (
            f"The instruments are weak for {listing(np.compress(is_weak, first.names).tolist())}: "
            f"the first stage's F is {np.nanmin(first.statistic):.3g}, under {_WEAK}. {harm}"
        )
    if first.cragg_donald < _WEAK:
        subject = "a combination of " * (len(first.names) > 1) + listing(first.names)
        return (
            f"The instruments are weak for {subject}: Cragg–Donald's statistic is "
            f"{first.cragg_donald:.3g}, under {_WEAK}. {harm}"
        )
    if (is_unknown := np.isnan(first.statistic)).any():
        return (
            f"The first stage's F for {listing(np.compress(is_unknown, first.names).tolist())} is "
            "NaN, so it cannot tell weak instruments. There are too few clusters for them, or its "
            "residuals cannot show the noise."
        )
    return None
