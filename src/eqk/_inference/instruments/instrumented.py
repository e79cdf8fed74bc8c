"""The result of `two_stage`."""

from typing import Any, NamedTuple

import numpy as np

from eqk._inference.instruments.stages import Stages
from eqk._numerics.block import Array
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.estimates.result import Estimates, chance, count, hypothesis_of, report_of
from eqk._posterior.posterior import Posterior
from eqk._posterior.queries import Query
from eqk._posterior.questions import Contrast
from eqk._support.cached import cached_property
from eqk._support.printing import Section, Table


class FirstStage(NamedTuple):
    """How strongly the instruments move each endogenous column."""

    names: list[str]
    statistic: Array  # each one's F, that the instruments' coefficients are all 0
    p: Array
    df1: float
    df2: float
    cragg_donald: float  # the least F of any combination of the columns, under equal noise


class TwoStage(Estimates):
    """The `Estimates` of `two_stage`, with the first stages and the weights behind them.

    Attributes
    ----------
    first_stage : FirstStage
        For each endogenous column in `.names`, the F of the instruments as `.statistic`, under the
        same errors as the estimates, with `.p`, `.df1` and `.df2`. And `.cragg_donald`, the least
        F of any combination of those columns, which takes the noise as equal and independent.
    posterior : Posterior
        The reduced form: the fit of the target on the exogenous terms and the instruments.
    """

    def __init__(self, found: Estimates, first_stage: FirstStage, stages: Stages) -> None:
        estimate, covariance = found.estimate[:, None], found.covariance[..., None]
        super().__init__(estimate, covariance, hypothesis_of(found), report_of(found))
        self.first_stage, self._stages = first_stage, stages

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self._stages.model.target(0))

    def query(self, name: str) -> Query:
        """Return the contrast of `posterior` that equals one coefficient's estimate.

        With it `smoother`, `explain` and `balance` give the estimate's weights. Those hold the
        first stage fixed, so its error in `infer`, and what deleting a row does to it, are not
        those of two-stage least squares.
        """
        if not isinstance(name, str):
            raise TypeError(f"name must be a coefficient's name, not {type(name).__name__}.")
        with one_blas_thread:
            found = self._stages.estimands(name)
        if len(found.names) != 1:
            raise ValueError(f"{name!r} has {len(found.names):,} coefficients. Name one of them.")
        solution, label = self._stages.model.solution, f"the two-stage estimate of {name!r}"
        return Query(Contrast(solution.target(0), found.inputs[0], label, found.offsets[0]))

    def _sections(self) -> list[Section]:
        first = self.first_stage
        rows = [
            [name, f"{statistic:.4g}", count(first.df1), count(first.df2), chance(p)]
            for name, statistic, p in zip(first.names, first.statistic, first.p, strict=True)
        ]
        table = Table(["first stage", "F", "df1", "df2", "p"], rows)
        return [*super()._sections(), [table, f"Cragg–Donald: {first.cragg_donald:.4g}"]]

    def __maketables_stat__(self, key: str) -> Any:
        if key == "fstat_1st":
            return float(np.min(self.first_stage.statistic))
        return super().__maketables_stat__(key)

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return [*super().__maketables_default_stat_keys__, "fstat_1st"]
