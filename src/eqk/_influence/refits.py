"""A model fitted again, on some of its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from eqk._fit.fitted import solved
from eqk._fit.likelihood.laplace import at_mode
from eqk._fit.units import as_shown
from eqk._forms.attempts import attempts
from eqk._forms.problem import Settings
from eqk._forms.training import Training
from eqk._posterior.model import Model
from eqk._posterior.posterior import Posterior
from eqk._posterior.queries import as_question
from eqk._posterior.questions import Contrast
from eqk._sources import Rows


def refit(model: Model, rows: Rows, *, learns: bool = False) -> Model:
    """Keep the settled basis; and α, β and the priors too, unless it `learns` as the fit did."""
    solution, settings, spread = model.solution, model.settings, None
    if not learns:
        alphas, beta = solution.alphas[:, 0].tolist(), float(solution.betas[0])
        settings = Settings(alphas, beta, solution.intercept)
        spread = solution.spread if model.mode is None else model.sums.given_spread
    training = Training(rows, as_shown(solution.design), model.sums.drop)
    if model.mode is not None:
        return at_mode(model.mode.working.family, training, settings, solution, spread=spread)
    tries = (
        own._replace(sums=replace(own.sums, given_spread=spread)) for own in attempts(training)
    )
    return solved(tries, settings)


def value_in(model: Model, query: Any) -> float:
    """Return the estimate that a query of one row stands for, or NaN if it is undetermined."""
    solution = model.solution
    question = as_question(query, solution)
    if solution.undetermined(question.inputs(solution, False) / question.unit)[0]:
        return np.nan
    if isinstance(question, Contrast) and question.exactly is not None:
        return question.exactly(model)
    return float(np.asarray(Posterior(model).predict(query, scale="link")).item())
