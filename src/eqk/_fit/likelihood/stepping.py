"""One step: a pass that sums the working model at a point, and the solve of those sums."""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import replace

from eqk._design.prior import Spread
from eqk._engine.progress import labelled
from eqk._evidence.deviance import Start
from eqk._fit.fitted import solved
from eqk._forms.attempts import Attempt, attempts
from eqk._forms.gather import changed_error
from eqk._forms.problem import Settings
from eqk._forms.sums import Sums
from eqk._forms.training import Training
from eqk._forms.working import Recast, Seen
from eqk._numerics.block import Array, LinkTotals
from eqk._numerics.moments.gram import Route
from eqk._posterior.model import Model

_NO_ROWS = "There are no rows of weight above zero to fit."
_ALL_SEPARATED = (
    "Either y has only one value, and there is nothing to fit; or the features separate the "
    "targets completely, so under a flat prior no coefficient has an estimate. Leave out any "
    "column that gives the target away. Or give the terms a prior: write Linear(x) for x and re(g) "
    "for g, or leave alpha out. A spline's straight line stays flat, so leave out a spline whose "
    "line separates them."
)


class Stepper:
    """Makes the passes of one fit. Once a solve has needed the stable route, the rest take it."""

    def __init__(self, training: Training, settings: Settings) -> None:
        self.training, self.settings = training, settings
        self.spread: Spread | None = None  # under the weights that were given, if a prior needs it
        self.seen: Seen | None = None  # by the first pass, which surveys the targets
        self._route, self._count, self._since = Route.FAST, 0, time.monotonic()

    def summed(self, recast: Recast) -> tuple[Sums, Iterator[Attempt]]:
        """Return the sums, and the attempts to solve them, which pass again only if they must."""
        self._count += 1
        recast = replace(recast, surveys=recast.surveys or self.seen is None)
        with labelled(f"eqk, step {self._count}", self._since):
            tries = attempts(
                self.training._replace(design=recast.design, recast=recast), self._route
            )
            first = next(tries)
        self.seen = self.seen or first.sums.seen
        assert self.seen is not None and first.sums.seen is not None
        if not math.isclose(first.sums.seen.checksum, self.seen.checksum):
            raise changed_error(self.training.rows)
        if not first.sums.gram.count:
            raise ValueError(_ALL_SEPARATED if self.seen.n_rows else _NO_ROWS)
        return first.sums, (
            Attempt(replace(sums, given_spread=self.spread), has_rival)
            for sums, has_rival in itertools.chain([first], tries)
        )

    def solved(self, tries: Iterator[Attempt], beta: float, start: Start | None) -> Model:
        """Solve, and learn any α that was not given."""
        return self._kept(solved(tries, self.settings._replace(beta=beta), start))

    def solved_at(self, tries: Iterator[Attempt], beta: float, ratios: Array) -> Model:
        """Solve at the ratios α/β that have been learnt."""
        pairs = zip(self.settings.alphas, ratios.tolist(), strict=True)
        alphas = [ratio * beta if given is None else given for given, ratio in pairs]
        return self._kept(solved(tries, Settings(alphas, beta, self.settings.intercept)))

    def _kept(self, model: Model) -> Model:
        self._route = Route.STABLE if model.solution.stable else self._route
        return model


def totals_of(sums: Sums) -> LinkTotals:
    """Return what the pass found of the likelihood."""
    assert sums.seen is not None
    return sums.seen.totals
