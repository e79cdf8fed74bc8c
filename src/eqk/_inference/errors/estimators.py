"""The covariance of some estimates, by each kind of robust error."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from eqk._design.part import Part
from eqk._evidence.stopping import FEWEST_SPARE
from eqk._forms.solution import LEAST_SPARE
from eqk._inference.errors.adjusted import Adjuster
from eqk._inference.errors.clusters import ClusterScores, ClusterSums, in_batches
from eqk._inference.errors.dominant import Suspects, are_reproduced, look_up, read_again
from eqk._inference.errors.effects import Cells
from eqk._inference.errors.engine import Clustering, Engine
from eqk._inference.errors.periods import numbered, windowed
from eqk._inference.errors.scores import Scorer, products_by_target, require_covariance_room
from eqk._inference.errors.wishart import Wishart
from eqk._influence.census import Census
from eqk._influence.leaving_out import deletions
from eqk._matrix.grouping import GroupTotals
from eqk._numerics.block import Array
from eqk._posterior.estimates.uncertainty import Uncertainty
from eqk._support.machine import require_memory
from eqk._support.printing import counted

_ADVICE = 'Ask for fewer estimates, or use errors="CR1".'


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


def _by_way(engine: Engine, found: ClusterScores, clustering: Clustering) -> list[Clustering]:
    """Return each way with the random effects that are nested in it; the third way is both.

    An effect that is added back across clusters cancels in V₂ but not in V₁₂, and so lowers errors.
    """

    def lies_in(part: Part, way: int) -> bool:
        nesting = found.nestings.get((Cells.of(engine.model.solution, part), way))
        return nesting is None or nesting.holds

    each = ([0], [1], [0, 1])[: len(found.totals)]
    nested = ([p for p in clustering.nested if all(lies_in(p, w) for w in ways)] for ways in each)
    return [clustering._replace(nested=own) for own in nested]


def _are_blind(
    engine: Engine,
    scorer: Scorer,
    by_way: Sequence[Clustering],
    suspects: Sequence[Suspects],
    kept: Sequence[GroupTotals | None],
) -> Array:
    """Return which estimates lean on a suspect whose residuals cannot show its noise."""
    is_blind = np.zeros(scorer.count, dtype=bool)
    for way, (side, own) in enumerate(zip(engine.sides, suspects, strict=False)):
        if not len(own.shares):
            continue
        if engine.training.rows.source.replayable:
            sums = read_again(engine.training, scorer, side, own)
        else:
            sums = look_up(kept[way], own, scorer.count)
        are_hidden = are_reproduced(engine.model.solution, by_way[way].nested, own.shares, sums)
        is_blind[own.estimates[are_hidden]] = True
    return is_blind


class Sandwich(Errors):
    """Each cluster's score, and the factor G/(G − 1)·(N − 1)/(N − K′). Two ways: V₁ + V₂ − V₁₂."""

    ways = 2

    def of(self, engine: Engine) -> Uncertainty:
        spare, scorer = self._spare(engine), engine.scorer(leverages=False, effects=True)
        training, solution = engine.training, engine.model.solution
        ways: list[Iterable[ClusterSums]]
        kept: list[GroupTotals | None] = []
        if engine.is_whole and training.rows.source.replayable:
            ways, clustering = [in_batches(training, scorer)], engine.clustering()
            by_way = [clustering]
        else:
            found, clustering = engine.by_clusters(scorer)
            ways = [[ClusterSums.of(t.book.keys(), t.sums, scorer.count)] for t in found.totals]
            kept, by_way = found.inputs, _by_way(engine, found, clustering)
        parts, counts, suspects = zip(*map(engine.sandwich, ways, by_way), strict=True)
        covariance = parts[0] if len(parts) == 1 else parts[0] + parts[1] - parts[2]
        fewest = _fewest(counts := clustering.counts or counts)
        is_blind = _are_blind(engine, scorer, by_way, suspects, kept)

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


class Unbiased(Errors):
    """Bell and McCaffrey's scores, and degrees of freedom for each estimate."""

    ways = 1

    def of(self, engine: Engine) -> Uncertainty:
        self._spare(engine)
        clustering, gram = engine.clustering(), engine.model.sums.gram
        if clustering.nested:
            raise ValueError(
                f"{self.name} errors cannot take a random effect whose levels each lie in one "
                f'cluster, as those of {clustering.nested[0].title} do. Use errors="CR3" or "CR1".'
            )
        # As in clubSandwich, the noise is taken to be even whatever the weights, unless a family's.
        is_uneven = engine.model.mode is None and (gram.is_discounted or not gram.has_unit_weights)
        scorer, parts, held = engine.scorer(leverages=True), [], 0
        require_covariance_room(scorer)
        for part in Adjuster(engine.training, scorer, gram.typical_weight if is_uneven else None):
            held += part.own.nbytes + 2 * sum(side.data.nbytes for side in part.sides)
            require_memory(4 * held, f"The degrees of freedom of {self.name} errors", _ADVICE)
            parts.append(part)
        counts = clustering.counts or (sum(len(part.scores) for part in parts),)
        df = _fewest(counts) - 1.0
        covariance = products_by_target(np.concatenate([part.scores for part in parts]))
        is_blind = np.any([part.is_blind for part in parts], axis=0)
        errors = Uncertainty(self.name, covariance, df, is_blind, counts, wishart=Wishart(parts))
        return engine.completed(errors, clustering)


@dataclass(frozen=True)
class Windowed(Errors):
    """Each period's score, under Bartlett's window, and the factor N/(N − K)."""

    lags: int | None = None

    def of(self, engine: Engine) -> Uncertainty:
        if (lags := self.lags) is None:
            raise ValueError(f"errors={self.name!r} needs time and lags.")
        spare, scorer = self._spare(engine), engine.scorer(leverages=False, effects=True)
        found, clustering = engine.by_clusters(scorer)
        sums = ClusterSums.of(found.totals[0].book.keys(), found.totals[0].sums, scorer.count)
        if (count := clustering.counts[0]) < 2:
            raise ValueError(f"time must have at least two periods that count, not {count}.")
        periods, length = numbered(sums.keys)
        if lags > (most := int(periods.max())):
            raise ValueError(
                f"lags is {lags:,}, but time spans only {most + 1:,} periods of {length}. Use far "
                "fewer lags than periods."
            )
        window = partial(windowed, periods, lags=lags)
        covariance, _, suspects = engine.sandwich([sums], clustering, window)
        is_blind = _are_blind(engine, scorer, [clustering], [suspects], found.inputs)
        covariance *= max(spare, engine.model.sums.gram.effective - clustering.n_lone) / spare
        name = f"{self.name}, {counted(lags, 'lag')}" + f" of {length}" * (length != "1")
        errors = Uncertainty(name, covariance, min(spare, count - 1.0), is_blind)
        return engine.completed(errors, clustering)._replace(unit="period")


KINDS = {
    kind.name: kind
    for kind in (
        Scaled("HC1"),
        Levered("HC2", 0.5),
        Levered("HC3", 1),
        Sandwich("CR1"),
        Unbiased("CR2"),
        Jackknife("CR3"),
        Windowed("HAC"),
    )
}
