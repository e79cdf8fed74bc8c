"""Deleting rows or groups until a figure reaches a value, with a refit for every figure.

A pass forecasts what deleting each would do: exactly for the estimate, and roughly for its error.
The forecasts only choose what to try. Every row is taken times √ω.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eqk._engine import Output, Work, map_rows
from eqk._forms.row_model import RowModel
from eqk._influence.census import Census
from eqk._influence.influential import InfluentialSet
from eqk._influence.leaving_out import deletions
from eqk._influence.refits import refit, value_in
from eqk._matrix.row_pass import Pass
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.threads import checkpoint
from eqk._posterior.estimates.estimands import estimands_of
from eqk._posterior.estimates.result import Estimates
from eqk._posterior.model import Model
from eqk._posterior.predictive import frozen
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.machine import require_memory

_BYTES_A_ROW = 160
_STRIDE = 8  # a step deletes one such part of those that seem still to be needed
_TRIED = 3  # the refits that compete for a step of one deletion
_MOST_VOID = 20  # refits in one step that leave the figure undetermined
_SAME = 0.01  # of the error
_HIGH_LEVERAGE = 0.1  # from which one step takes only one row of a level


class Stage(NamedTuple):
    """The fit without some rows."""

    model: Model
    is_kept: Array
    value: float
    estimates: Estimates | None


def _codes(training: Pass, census: Census) -> Array:
    """Return each row's group, which is negative for a dropped row that has none."""

    def task(chunk: Chunk, out: Array) -> None:
        out[:] = census.codes(chunk)

    work = Work(300, temporaries=4)
    return np.asarray(map_rows(training.rows, task, [Output()], work, lazy=False)[0], np.int64)


def _measured(training: Pass, model: RowModel, gains: Array) -> list[Array]:
    """Return each row's s, e and h, which are 0 if it does not count, and its finest level."""
    recipe, sizes = training.recipe, [len(levels) for levels in model.design.categories]

    def task(chunk: Chunk, *outs: Array) -> Any:
        block, found = recipe.block(chunk), np.zeros((4, chunk.n))
        weight, residual, leverage, level = found
        tally = model.measure(chunk, block, leverage, residual)
        recipe.check(kernels().project(block.plain(), gains, weight[:, None], np.nan), chunk)
        if block.weights is not None:
            found[:2] *= np.sqrt(block.weights, dtype=np.float64)
        if sizes:
            level[:] = block.level_codes()[np.argmax(sizes)]
        found[:, np.isnan(residual)] = 0
        for out, values in zip(outs, found, strict=True):
            out[:] = values
        return tally

    work = model.design.work(model.flops + 4 * model.design.nonzeros, temporaries=6)
    return training.map(task, [Output() for _ in range(4)], work, lazy=False)


@dataclass(eq=False)
class Search:
    """A figure of a model, and what may be deleted to move it."""

    model: Model
    query: Any
    rows: Rows  # with any groups beside them
    deletes_groups: bool
    infer: Callable[[Model, Rows], Estimates] | None  # None if the figure is the estimate
    errors: str
    is_clustered: bool

    def __post_init__(self) -> None:
        count = self.rows.count()
        advice = "Aim at the estimate and delete single rows, which holds nothing for each."
        require_memory(_BYTES_A_ROW * count, f"A search by refits among {count:,} rows", advice)
        self.units = self._clusters = np.arange(count)  # of each row
        training = self.model.training(self.rows)
        training.weighted_sums(1)  # which checks that they are the fit's rows, as no refit does
        if self.deletes_groups or self.is_clustered:
            self._census = Census.of(training)
            codes = _codes(training, self._census)
            self.units = codes if self.deletes_groups else self.units
            self._clusters = codes if self.is_clustered else self._clusters
        self.n_units = int(self.units.max()) + 1

    def _stage(self, model: Model, is_kept: Array, side: int) -> Stage:
        if self.infer is None:
            return Stage(model, is_kept, value_in(model, self.query), None)
        found = self.infer(model, self._kept(is_kept))
        return Stage(model, is_kept, (found.high if side > 0 else found.low).item(), found)

    def _kept(self, is_kept: Array) -> Rows:
        return self.rows if is_kept.all() else self.rows.select(is_kept)

    def _without(self, stage: Stage, units: Array, side: int) -> Stage | None:
        """Return None if the rows that are left do not determine the figure."""
        checkpoint()
        is_kept = stage.is_kept & ~np.isin(self.units, units)
        try:
            model = refit(self.model, self._kept(is_kept), learns=self.infer is not None)
            found = self._stage(model, is_kept, side)
        except ValueError:  # too few rows or clusters; any other fault shows in the next pass
            return None
        return None if math.isnan(found.value) else found

    def _forecast(self, stage: Stage) -> tuple[Array, Array]:
        """Return how far deleting each unit moves the figure, or NaN; and which share a level."""
        model, units = stage.model, self.units[stage.is_kept]
        training, row_model = model.training(self._kept(stage.is_kept)), RowModel.of(model.solution)
        estimands = estimands_of(model, self.query)
        s, e, h, levels = _measured(training, row_model, np.ascontiguousarray(estimands.gains))

        def by_unit(values: Array) -> Array:
            return np.bincount(units.clip(0), values, self.n_units)

        moves, kin = np.full(self.n_units, np.nan), -1 - np.arange(self.n_units)
        remainder = np.where((h > 0) & (h < 1), 1 - h, np.nan)
        if self.deletes_groups:
            remainder = np.ones(len(h))
            for found in deletions(row_model, training, self._census, estimands.inputs):
                moves[found.groups] = -found.moves[:, 0, 0]
                is_loose = found.loose[:, 0] ** 2 > row_model.group_tolerance * estimands.kernel[0]
                moves[found.owners[is_loose]] = np.nan
        else:
            moves[units] = -s * e / remainder
            if model.solution.design.categories:
                kin[units] = np.where(h > _HIGH_LEVERAGE, levels, kin[units])
        if stage.estimates is None:
            return moves, kin

        growth = 1 + by_unit(s**2 / remainder) / estimands.kernel.item()  # of the variance
        if self.errors != "model":
            scores, clusters = s * e, self._clusters[stage.is_kept].clip(0)
            totals = np.bincount(clusters, scores)
            # The rows that go take their scores from their cluster's.
            going = by_unit(scores)[units.clip(0)] if self.is_clustered else scores
            lost = by_unit(scores * (2 * totals[clusters] - going))
            growth *= growth * (1 - lost / (totals @ totals))
        elif model.settings.beta is None and not model.has_z_tests:
            spare = model.solution.nu
            growth *= 1 - by_unit(e**2 / remainder) * model.solution.betas[0] / spare
            growth *= 1 + by_unit(np.where(h > 0, 1 - h, 0)) / spare
        reach = stage.value - stage.estimates.estimate.item()
        return moves + reach * (np.sqrt(growth.clip(0)) - 1), kin

    def _step(
        self, stage: Stage, side: int, crosses: float, direction: float, most: int
    ) -> tuple[Array, Stage] | None:
        """Return the next units to delete and the fit without them, or None if none helps."""
        moves, kin = self._forecast(stage)
        gains = direction * moves
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(~np.isnan(gains))]
        apart = order[np.sort(np.unique(kin[order], return_index=True)[1])]
        sums = np.cumsum(gains[apart][gains[apart] > 0])
        needed = int(np.searchsorted(sums, abs(crosses - stage.value)))
        count = min(needed, most) // _STRIDE
        while count > 1:  # several at once must help, and must not yet get there
            found = self._without(stage, apart[:count], side)
            if found and direction * stage.value < direction * found.value < direction * crosses:
                return apart[:count], found
            count //= 2
        best, n_tried = None, 0
        for unit in order[:_MOST_VOID, None]:
            if found := self._without(stage, unit, side):
                if direction * (found.value - (best[1] if best else stage).value) > 0:
                    best = unit, found
                n_tried += 1
                if n_tried == (1 if self.infer is None else _TRIED):
                    break
        return best

    def run(self, aim: str, crosses: float, most: int) -> InfluentialSet:
        """Delete up to `most` units."""
        side = 1 if aim == "high" else -1
        stage = self._stage(self.model, np.ones(len(self.units), dtype=bool), side)
        if aim == "significance" and stage.estimates and stage.estimates.estimate.item() < crosses:
            stage, side = stage._replace(value=stage.estimates.high.item()), 1
        if math.isnan(stage.value):
            raise ValueError(
                f"The {self.errors} error of this estimate is undetermined, so its interval has no "
                "end to move. eqk.infer says why."
            )
        if stage.estimates is not None:  # so that a deletion is not credited with what a refit does
            again = self._without(stage, np.empty(0), side)
            if not again or abs(again.value - stage.value) > _SAME * stage.estimates.std.item():
                raise ValueError(
                    "Fitting all these rows again gives another interval. It does for one of "
                    "several targets that shared their α/β, and if an update stayed at another "
                    "maximum of the evidence. Fit this target alone and afresh, on these rows."
                )
            stage = again
        direction = math.copysign(1, crosses - stage.value)
        gone: list[int] = []
        path: list[float] = []
        while direction * (crosses - stage.value) > 0 and len(gone) < most:
            if (step := self._step(stage, side, crosses, direction, most - len(gone))) is None:
                break
            units, stage = step
            gone += units.tolist()
            path += [math.nan] * (len(units) - 1) + [stage.value]
        turns = np.zeros(self.n_units, dtype=np.int64)
        turns[gone] = np.arange(len(gone))
        index = np.flatnonzero(~stage.is_kept)
        return InfluentialSet(
            frozen(index[np.argsort(turns[self.units[index]], kind="stable")]),
            frozen(np.array(path)),
            direction * (crosses - stage.value) <= 0,
            frozen(self._census.book.array()[gone]) if self.deletes_groups else None,
            stage.estimates,
        )
