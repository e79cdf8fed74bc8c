"""The covariance of some estimates, by each kind of robust error."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eqk._evidence.stopping import FEWEST_SPARE
from eqk._forms.solution import LEAST_SPARE
from eqk._inference.errors.clusters import ClusterSums, in_batches
from eqk._inference.errors.dominant import are_reproduced, look_up, read_again
from eqk._inference.errors.engine import Engine
from eqk._inference.errors.scores import products_by_target
from eqk._influence.census import Census
from eqk._influence.leaving_out import deletions
from eqk._posterior.estimates.uncertainty import Uncertainty


@dataclass(frozen=True)
class Errors(ABC):
    """A value of `errors`."""

    name: str
    ways: ClassVar[int] = 0  # in which it can cluster

    @abstractmethod
    def of(self, engine: Engine) -> Uncertainty:
        """Return the estimates' covariance, and its degrees of freedom."""

    def _spare(self, engine: Engine, least: float = FEWEST_SPARE) -> float:
        if (spare := engine.model.spare) < least:
            raise ValueError(
                f"{self.name} errors need more rows than the fit has degrees of freedom. Give beta "
                'and use errors="model", or leave out clusters of rows by the jackknife, "CR3".'
            )
        return spare


class Scaled(Errors):
    """Each row's residual as it is, and the factor N/(N − K)."""

    def of(self, engine: Engine) -> Uncertainty:
        df = self._spare(engine)
        covariance, is_blind, n_lone = engine.by_rows(power=0)
        scale = max(df, engine.model.sums.gram.effective - n_lone) / df
        return engine.completed(Uncertainty(self.name, scale * covariance, df, is_blind))


@dataclass(frozen=True)
class Levered(Errors):
    """Each row's residual over a power of 1 − h."""

    power: float

    def of(self, engine: Engine) -> Uncertainty:
        # The residuals of an interpolant are nearly 0, but not those of its rows when left out.
        df = self._spare(engine, LEAST_SPARE if self.power == 1 else FEWEST_SPARE)
        covariance, is_blind, _ = engine.by_rows(self.power)
        return engine.completed(Uncertainty(self.name, covariance, df, is_blind))


def _fewest(counts: Sequence[int]) -> int:
    if min(counts) < 2:
        raise ValueError(
            f"Clustered errors need at least two groups that count, not {min(counts)}."
        )
    return min(counts)


class Sandwich(Errors):
    """Each cluster's score, and the factor G/(G − 1)·(N − 1)/(N − K′). Two ways: V₁ + V₂ − V₁₂."""

    ways = 2

    def of(self, engine: Engine) -> Uncertainty:
        spare, scorer = self._spare(engine), engine.scorer(leverages=False, effects=True)
        training, solution = engine.training, engine.model.solution
        ways: list[Iterable[ClusterSums]]
        if engine.is_whole and training.rows.source.replayable:
            ways, clustering = [in_batches(training, scorer)], engine.clustering()
        else:
            found, clustering = engine.by_clusters(scorer)
            ways = [[ClusterSums.of(t.book.keys(), t.sums, scorer.count)] for t in found.totals]
        parts, counts, suspects = zip(
            *(engine.sandwich(own, clustering) for own in ways), strict=True
        )
        covariance = parts[0] if len(parts) == 1 else parts[0] + parts[1] - parts[2]
        fewest = _fewest(counts := clustering.counts or counts)

        # An estimate is blind if it leans on a suspect whose residuals cannot show its noise.
        is_blind = np.zeros(scorer.count, dtype=bool)
        for way, (side, own) in enumerate(zip(engine.sides, suspects, strict=False)):
            if not len(own.shares):
                continue
            if training.rows.source.replayable:
                sums = read_again(training, scorer, side, own)
            else:
                sums = look_up(found.inputs[way], own, scorer.count)
            are_hidden = are_reproduced(solution, clustering.nested, own.shares, sums)
            is_blind[own.estimates[are_hidden]] = True

        n = engine.model.sums.gram.effective - clustering.n_lone
        # Under discounts, the effects' degrees of freedom may have faded already.
        spare += max(0, clustering.nested_dof - solution.faded)
        covariance *= fewest / (fewest - 1) * max(n - 1, spare - 1) / spare
        errors = Uncertainty(self.name, covariance, fewest - 1.0, is_blind, counts)
        return engine.completed(errors, clustering)


class Jackknife(Errors):
    """The sum of the squares of what leaving out each cluster does, nested effects and all."""

    ways = 1

    def of(self, engine: Engine) -> Uncertainty:
        clustering, scorer = engine.clustering(), engine.scorer(leverages=True)
        inputs, row_model, count = engine.estimands.inputs, scorer.model, 0
        covariance = np.zeros((len(inputs), len(inputs), row_model.n_targets))
        is_blind = np.zeros(len(inputs), dtype=bool)
        for found in deletions(row_model, engine.training, Census.of(engine.training), inputs):
            count += len(found.groups)
            covariance += products_by_target(found.moves)
            is_blind |= scorer.rest_on(np.square(found.loose))
        counts = clustering.counts or (count,)
        errors = Uncertainty(self.name, covariance, _fewest(counts) - 1.0, is_blind, counts)
        return engine.completed(errors, clustering)


KINDS = {
    kind.name: kind
    for kind in (
        Scaled("HC1"),
        Levered("HC2", 0.5),
        Levered("HC3", 1),
        Sandwich("CR1"),
        Jackknife("CR3"),
    )
}
