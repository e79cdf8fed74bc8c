"""Newton's steps to the mode, and to the precisions of greatest evidence there."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from eqk._design.prior import Spread
from eqk._engine.progress import labelled
from eqk._evidence.deviance import Start
from eqk._evidence.stopping import FEWEST_SPARE
from eqk._fit.fitted import solved
from eqk._fit.likelihood.beginning import with_spread
from eqk._fit.likelihood.precisions import Pulls, next_excess, pulls_of, tilt_of
from eqk._fit.likelihood.scoring import Penalties, overshoots, scored, shortened
from eqk._fit.likelihood.separation import all_separated, described, limit_of
from eqk._forms.attempts import Attempt, attempts
from eqk._forms.problem import Settings
from eqk._forms.solution import Solution
from eqk._forms.training import Training
from eqk._forms.working import Functions, Mode, Seen, Working
from eqk._numerics.block import LinkTotals
from eqk._numerics.moments.gram import Route
from eqk._numerics.moments.summed import Summed
from eqk._posterior.model import Model
from eqk._support.errors import RankWarning
from eqk.family._negative_binomial import NegativeBinomial

_MOST_STEPS = 200

# All are changes of η, which has no units.
_CONVERGED = 1e-7  # the root mean square of the next step, by weight
_LAST_MOVE = 1.5e-3  # the most that any row moved in the one before, which bounds that row's next
_NEAR = 0.5  # from a move that is shorter, the precisions' corrections are worth finding
_SETTLING = 2e-2  # and from such a root mean square, the search for α is only local
_MOST_SEARCHES = 15
_STRAINED = 1e-7  # the error of a solve whose deep rows are about to be lost in rounding


class Newton:
    """The state of one fit. Each step sums the working model at a point, and solves it."""

    def __init__(
        self,
        training: Training,
        settings: Settings,
        working: Working,
        spread: Spread | None,
        seen: Seen | None,
        start: Start,
    ) -> None:
        self.training, self.settings, self.working = training, settings, working
        self.start = start
        self._spread, self._route, self._steps = spread, Route.FAST, 0
        self._since, family = time.monotonic(), working.family
        self._learns_theta = isinstance(family, NegativeBinomial) and family.theta is None
        self._learns_beta = settings.beta is None
        self.seen: Seen | None = None
        if seen is not None:
            self._survey(seen)
        self._n_rows = 0  # before any were separated
        self._before: Solution | None = None  # the first, likewise
        self._rank = 0  # of the flat coordinates, among the rows that are not separated
        self._n_cleared = 0  # deep rows that were found not to be separated
        self._is_tilted = False

    def _survey(self, seen: Seen) -> Working:
        """Take in what the first pass over the targets has found."""
        depths = self.working.family.depths(seen.least if seen.least < math.inf else 1.0)
        self.seen, self.working = seen, replace(self.working, depths=depths, surveys=False)
        return self.working

    def _summed(self, working: Working) -> tuple[Seen, Iterator[Attempt]]:
        """Make a pass. Further attempts make theirs only if they are needed."""
        self._steps += 1
        with labelled(f"eqk, step {self._steps}", self._since):
            tries = attempts(
                self.training._replace(design=working.design, recast=working), self._route
            )
            first = next(tries)
        self._n_rows = self._n_rows or first.sums.gram.count
        if not first.sums.gram.count:
            raise all_separated()
        assert first.sums.seen is not None
        return first.sums.seen, with_spread(itertools.chain([first], tries), self._spread)

    def _solved(
        self, tries: Iterator[Attempt], alphas: Sequence[float | None] | None = None
    ) -> Model:
        settings = self.settings._replace(beta=self.working.beta)
        if alphas is None:
            model = solved(tries, settings, self.start)
        else:
            model = solved(tries, settings._replace(alphas=alphas))
        self._route = Route.STABLE if model.solution.stable else self._route
        return model

    def run(self) -> Model:
        """Return the model at the mode."""
        proposal: tuple[Penalties, float] | None = None  # and the cost before its step
        for searches in range(_MOST_STEPS):
            working = self.working = replace(self.working, surveys=self.seen is None)
            seen, tries = self._summed(working)
            if self.seen is None:
                working = self._survey(seen)
            totals = seen.totals
            if proposal is not None and overshoots(proposal[0], working, totals, proposal[1]):
                self.working = shortened(self.training, proposal[0], working, totals, proposal[1])
                continue
            model = self._solved(tries)
            self._before = self._before or model.solution
            is_still = working.step.any() or proposal is not None
            is_still = is_still and totals.move < _LAST_MOVE
            if self._separates(model, totals, is_still):
                proposal = None
                continue
            size, is_settled = self._advance(model, totals, searches)
            if is_still and is_settled and size < max(_CONVERGED, 1e3 * model.solution.error):
                return self._finished(model, working, totals)
            proposal = self._proposal(model, working, totals)
        raise ValueError(
            f"The fit did not converge in {_MOST_STEPS} steps. If the features nearly separate the "
            "targets, or levels have few rows, give the terms a prior, or a larger alpha."
        )

    def _separates(self, model: Model, totals: LinkTotals, is_still: bool) -> bool:
        """Set the separated rows aside, if the deep ones are all that moves, or are being lost."""
        working, rank = self.working, _rank_of(model)
        self._rank = self._rank or rank
        is_strained = model.solution.error > _STRAINED
        is_due = rank < self._rank or (
            (is_still or is_strained) and totals.n_deep != self._n_cleared
        )
        if not (totals.n_deep and is_due and self._rank):
            return False
        _, tries = self._summed(replace(working, drops_deep=True))
        others = self._solved(tries, model.solution.alphas[:, 0].tolist())
        if _rank_of(others) >= self._rank:
            self._n_cleared = totals.n_deep
            return False
        limit = limit_of(working, others.solution.null, others.solution.shift)
        self.working = replace(working, limits=(*working.limits, limit), step=0 * working.step)
        self._rank = _rank_of(others)
        return True

    def _advance(self, model: Model, totals: LinkTotals, searches: int) -> tuple[float, bool]:
        """Step to a model's mean. Return the step's size, and whether the precisions stay."""
        solution, gram, old = model.solution, model.sums.gram, self.working
        point = Functions(solution.shift, solution.predictors[:, 0])
        step = point.columns - old.point.at(solution.shift)
        self.working = replace(old, design=solution.design, point=point, step=step)
        size, is_settled = _size_of(gram, Functions(solution.shift, step)), True
        is_near = totals.move < _NEAR and size < _NEAR
        learns_alpha = None in self.settings.alphas
        if self._learns_beta:
            beta = _pearson(gram.count - solution.dof, totals) if is_near else old.beta
            is_settled = is_near and (
                not solution.ratios.any() or abs(beta / old.beta - 1) < _CONVERGED
            )
            self.working = replace(self.working, beta=beta)
        self.start, tilts = solution.start, learns_alpha and self._is_tilted
        if learns_alpha and not tilts:
            is_settled, tilts = False, size < _SETTLING or searches >= _MOST_SEARCHES
        if self._learns_theta and not is_near:
            return size, False
        if tilts or self._learns_theta:
            pulls = pulls_of(self.training, self.working, solution, self._learns_theta)
            if self._learns_theta:
                change = self._learn_theta(solution, pulls, gram.weight / gram.count)
                is_settled &= change < _CONVERGED
                tilts = tilts and (self._is_tilted or change < _NEAR / 5)
            if tilts:
                self._is_tilted = True
                self.start = self.start._replace(tilt=tilt_of(solution, Penalties(solution), pulls))
        return size, is_settled

    def _learn_theta(self, solution: Solution, pulls: Pulls, typical: float) -> float:
        """Take a step in θ, and return about by what share that changes the weights."""
        old = self.working.family.excess
        new = next_excess(old, solution, pulls, typical)
        self.working = replace(self.working, family=NegativeBinomial(1 / new if new else math.inf))
        return abs(new - old) * typical

    def _proposal(
        self, model: Model, old: Working, totals: LinkTotals
    ) -> tuple[Penalties, float] | None:
        """Return what is needed to judge the step from an old point."""
        penalties = Penalties(model.solution)
        if self.working.family != old.family:
            totals, _ = scored(self.training, replace(old, family=self.working.family))
        return penalties, penalties.cost(old, totals)

    def _finished(self, model: Model, working: Working, totals: LinkTotals) -> Model:
        """Give the model Laplace's evidence, and the covariance of the expected information."""
        assert self.seen is not None and self._before is not None
        family, solution, gram = working.family, model.solution, model.sums.gram
        beta, seen = self.working.beta, self.seen
        # The evidence of the working model, less its Gaussian likelihood at the mode.
        squares = float(gram.residual_squares(solution.on_sums(gram))[0])
        gaussian = gram.log_weight + gram.count * math.log(working.beta / (2 * math.pi))
        occam = solution.log_evidence - (gaussian - working.beta * squares) / 2
        if totals.n_raised or not family.is_canonical:
            working = replace(self.working, family=family, observed=False, surveys=True)
            seen, tries = self._summed(working)
            alphas = (
                solution.ratios * beta if None in self.settings.alphas else self.settings.alphas
            )
            model, totals = self._solved(tries, list(alphas)), seen.totals
            if not solution.ratios.any():  # the evidence of flat coefficients goes by β
                occam = occam - solution.dof * math.log(beta / solution.betas[0]) / 2
        count = model.sums.gram.count
        n_separated, typical = self._n_rows - count, math.exp(seen.log_weight / self._n_rows)
        doubts = model.solution.doubts
        if n_separated:
            others = [doubt for doubt in doubts if doubt[1] is not RankWarning]
            earlier = [doubt for doubt in self._before.doubts if doubt[1] is RankWarning]
            doubts = [*others, *earlier, *described(model.solution, self._before, n_separated)]
        log_evidence = occam + seen.saturated - beta * totals.deviance / 2
        solution = replace(
            model.solution, log_evidence=log_evidence, floored=solution.floored, doubts=doubts
        )
        working = replace(working, observed=False, surveys=False, step=0 * working.step)
        mode = Mode(working, totals.deviance, n_separated, typical)
        n_dropped = (model.sums.n_dropped or 0) - n_separated
        return Model(
            solution, replace(model.sums, mode=mode, seen=None, n_dropped=n_dropped), self.settings
        )


def _rank_of(model: Model) -> int:
    """Return how many flat coordinates the rows determine."""
    return round(model.sums.gram.count - model.solution.nu)


def _size_of(gram: Summed, step: Functions) -> float:
    """Return the root mean square of a step's moves of η, under the working weights."""
    w = step.at(gram.shift[: gram.depth])[:, None]
    squares = float(w[:, 0] @ (gram.cross[0] - gram.gradient(w)[:, 0]))
    return math.sqrt(abs(squares) / gram.weight)


def _pearson(spare: float, totals: LinkTotals) -> float:
    """Return β: the rows to spare, over the sum of the squares of Pearson's residuals."""
    if spare < FEWEST_SPARE or not totals.squares > 0:
        raise ValueError("The dispersion cannot be estimated, since the fit is exact. Give beta.")
    return spare / totals.squares
