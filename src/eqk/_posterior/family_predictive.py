"""Predictions with their uncertainty, under a family."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eqk._design.response import Response
from eqk._engine import folder_outputs
from eqk._numerics.block import Array
from eqk._posterior.keeping import map_labelled
from eqk._posterior.model import Model
from eqk._posterior.outlook import Outlook, on_scale
from eqk._posterior.predictive import RESULTS, Forecaster, Predictive, frozen, student_quantile
from eqk._posterior.questions import Question
from eqk._posterior.undetermined import explaining_nan
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.errors import flag, probability
from eqk._support.exporting import frame_by_target
from eqk.family._family import Generalised

FAMILY_RESULTS = (*RESULTS, "link")


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class _FamilyPredictive(Predictive):
    _link: Array = field(repr=False)
    _weights: Any = field(repr=False)
    _family: Generalised = field(repr=False)
    _beta: float = field(repr=False)

    @property
    def link(self) -> Array:
        return self._link

    def interval(self, level: float = 0.95, *, latent: bool = False) -> tuple[Array, Array]:
        tail = (1 - probability("level", level)) / 2
        link, std, weights = map(np.asarray, (self._link, self.latent_std, self._weights))
        if flag("latent", latent):
            reach = np.where(np.isinf(link), 0, -float(student_quantile(self._df, tail)) * std)
            return self._family.mean(link - reach), self._family.mean(link + reach)
        low, high = (
            self._family.quantile(p, link, std, weights, self._beta) for p in (tail, 1 - tail)
        )
        return low, high

    def to_frame(self) -> Any:
        columns = {name: getattr(self, name) for name in FAMILY_RESULTS}
        return frame_by_target(columns, ["y"], self._labels)


def family_predictive(
    model: Model, question: Question, rows: Rows, out: Any, drop: bool, df: float
) -> Predictive:
    """Map plain rows to η and its deviation, and to the moments of a new target."""
    solution, outlook = model.solution, on_scale(Outlook.of(model.mode), "link")
    assert outlook is not None and model.mode is not None
    family, beta = outlook.family, float(solution.betas[0])
    typical = model.mode.typical_weight if family.has_dispersion else 1.0
    reading = question.answered(solution, rows, drop, outlook)
    forecaster = Forecaster(model, question, reading, df)

    def task(
        chunk: Chunk, mean: Array, std: Array, latent: Array, link: Array, *kept: Array
    ) -> None:
        forecaster(chunk, link, std, latent)
        outlook.finish(chunk, link[:, None])
        given = Response.weights_of(chunk)
        weights = np.full(chunk.n, typical) if given is None else given.astype(np.float64)
        mean[:], std[:] = family.moments(link, latent, weights, beta)
        for column in kept:
            column[:] = weights

    names = [*FAMILY_RESULTS, *(["weights"] if rows.has("weights") else [])]
    outputs, design = folder_outputs(out, dict.fromkeys(names)), solution.design
    work = design.work(design.nonzeros**2 + 500, temporaries=20)
    with explaining_nan(reading.recipe, design, solution.null):
        arrays, labels = map_labelled(reading.rows, task, outputs, work)
    mean, std, latent, link, *kept = map(frozen, arrays)
    weights = kept[0] if kept else typical
    return _FamilyPredictive(
        mean,
        std,
        latent,
        model.sums.targets,
        labels,
        df,
        _link=link,
        _weights=weights,
        _family=family,
        _beta=beta,
    )
