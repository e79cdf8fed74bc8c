"""Learning α, β and θ, beside the steps to the mode."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eqk._evidence.deviance import Start
from eqk._evidence.stopping import FEWEST_SPARE
from eqk._fit.likelihood.pulls import Pulls, pulls_at
from eqk._fit.likelihood.scoring import Penalties
from eqk._fit.likelihood.slow_search import Holding
from eqk._fit.likelihood.stepping import Stepper, totals_of
from eqk._fit.likelihood.theta import Slope, next_excess, slope_at, with_excess
from eqk._forms.attempts import Attempt
from eqk._forms.working import Seen, Working
from eqk._numerics.block import LinkTotals
from eqk._posterior.model import Model
from eqk.family._binomial import Binomial
from eqk.family._family import Generalised
from eqk.family._negative_binomial import NegativeBinomial

_NEAR = 0.5  # a move of η after which the residuals say enough of β and θ
_SETTLING = 2e-2  # the size of a step after which the search for α is only local
_MOST_SEARCHES = 15  # that are global, in case they never settle
_SETTLED = 1e-7  # a relative change of the weights
_STALE = 1e-8  # about the change of η that a fresh v would bring
_LIFT = 0.1  # the excess times a typical mean, under which the slow search adds to it


def _pearson(spare: float, totals: LinkTotals) -> float:
    """Return β: the rows to spare, over the sum of the squares of Pearson's residuals."""
    if spare < FEWEST_SPARE or not totals.squares > 0:
        raise ValueError("The dispersion cannot be estimated, since the fit is exact. Give beta.")
    return spare / totals.squares


def _are_separated(family: Generalised, seen: Seen | None, totals: LinkTotals) -> bool:
    """Return whether yes/no targets are likelier than not as a whole, and so each one is."""
    assert seen is not None
    even = math.log(2) * math.exp(seen.log_weight / seen.n_rows)
    return isinstance(family, Binomial) and totals.deviance / 2 - seen.saturated < even


class Learning:
    """The search for α is global until the steps settle, and then climbs the tilted evidence."""

    def __init__(self, stepper: Stepper, family: Generalised, start: Start) -> None:
        self._stepper, self.start = stepper, start
        self.learns_alpha = None in stepper.settings.alphas
        self.learns_theta = isinstance(family, NegativeBinomial) and family.theta is None
        self._n_searches, self._change = 0, math.inf if self.learns_theta else 0.0
        self._pulls: Pulls | None = None
        self._slope: Slope | None = None
        self._drift = 0.0  # about how much v has changed since then, relatively
        self._dof = self._excess = 0.0  # of the last step
        self._lift = 0.0  # added to the excess, so that it has a logarithm
        self._holding = Holding()
        # If the targets are separated, a flat intercept has ever more room as α falls, so the
        # evidence has no maximum. The working model's has one.
        self.is_unbounded = False

    def solved(self, tries: Iterator[Attempt], beta: float) -> Model:
        """Solve a step's sums, with a search for α unless that is being held."""
        if self._holding.values is None:
            return self._stepper.solved(tries, beta, self.start)
        return self._stepper.solved_at(tries, beta, self._holding.values[:-1])

    def after(self, working: Working, model: Model, size: float) -> tuple[Working, bool]:
        """Give the next working model its β and θ. Return also whether all was learnt already."""
        solution, gram, totals = model.solution, model.sums.gram, totals_of(model.sums)
        is_near = max(totals.move, size) < _NEAR
        is_held = self._holding.values is not None
        is_learnt = self.start.tilt is not None or not self.learns_alpha
        is_learnt &= self._holding.is_final or not is_held
        if self._stepper.settings.beta is None:
            old, beta = working.beta, _pearson(gram.count - solution.dof, totals)
            is_learnt &= is_near and (abs(beta / old - 1) < _SETTLED or not solution.ratios.any())
            working = replace(working, beta=beta if is_near else old)
        self._excess = old = working.family.excess
        if self.learns_theta and is_near and not is_held:
            self._pulls = pulls_at(self._stepper.training, working, solution, True)
            self._slope = slope_at(old, solution, self._pulls, self._slope, self._holding.is_slow)
            typical = gram.weight / gram.count
            new = next_excess(self._slope, typical)
            self._change = abs(new - old) * typical
            working = with_excess(working, new)
        return working, is_learnt and (is_held or self._change < _SETTLED)

    def _hold(self, working: Working, model: Model, size: float, penalties: Penalties) -> Working:
        """Show a step to the slow search, whose values are the ratios α/β and then the excess."""
        holding, solution, gram = self._holding, model.solution, model.sums.gram
        costs = working.beta * penalties.products(solution.mean[:, 0], solution.mean[:, 0])
        effects = np.append(np.minimum(costs, 1), 1)
        if holding.values is not None:
            holding.held(effects, size, solution.error)
            return working
        if self.learns_theta and not holding.is_slow:
            self._lift = _LIFT * gram.count / gram.weight
        start = np.append(self.start.ratios, self._excess + self._lift)
        found = np.append(solution.ratios, working.family.excess + self._lift)
        holding.searched(start, found, effects, size)
        if holding.values is None or not self.learns_theta:
            return working
        excess = holding.values[-1] - self._lift
        return with_excess(working, excess if excess * _LIFT > _SETTLED * self._lift else 0.0)

    def prepare(self, working: Working, model: Model, size: float, penalties: Penalties) -> Working:
        """Say where the next search starts, and with what tilt. Return the model that it sums."""
        solution, self._n_searches = model.solution, self._n_searches + 1
        is_settling = size < _SETTLING and self._change < _NEAR / 5
        is_local = self.start.tilt is not None or is_settling or self._n_searches > _MOST_SEARCHES
        if not (self.learns_alpha and is_local):
            self.start = solution.start
            return working
        self._drift += 10 * size + abs(solution.dof - self._dof) / solution.dof
        self._dof, totals = solution.dof, totals_of(model.sums)
        if not self.is_unbounded and _are_separated(working.family, self._stepper.seen, totals):
            self.is_unbounded, self._holding = True, Holding()
        was_held = self._holding.values is not None
        if self.start.tilt is not None:
            working = self._hold(working, model, size, penalties)
        if self._holding.values is not None:
            return working
        if self.is_unbounded:
            self.start = solution.start._replace(tilt=np.zeros_like(solution.ratios))
            return working
        steepest = math.inf if self.start.tilt is None else np.abs(self.start.tilt).max()
        is_stale = steepest * self._drift > _STALE * math.sqrt(model.sums.gram.weight)
        if self._pulls is None or (is_stale and (was_held or not self.learns_theta)):
            self._pulls, self._drift = (
                pulls_at(self._stepper.training, working, solution, False),
                0.0,
            )
        origin, v, *_ = self._pulls
        pull = solution.covariance.times((v + v[0] * (origin - solution.shift))[None])[0]
        tilt = -penalties.products(solution.mean[:, 0], pull)
        self.start = solution.start._replace(tilt=tilt, pull=(origin, v))
        return working
