"""Predictions with their uncertainty."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from eqk._engine import Output, folder_outputs
from eqk._matrix.row_pass import Pass
from eqk._numerics.block import Array
from eqk._posterior.keeping import map_labelled
from eqk._posterior.model import Model
from eqk._posterior.questions import Question, Reading
from eqk._posterior.undetermined import explaining_nan
from eqk._posterior.unseen import Unseen
from eqk._rows import Chunk
from eqk._rows.targets import Targets
from eqk._sources import Rows
from eqk._support.errors import flag, probability
from eqk._support.exporting import RowLabels, frame_by_target

RESULTS = ("mean", "std", "latent_std")
_UNLABELLED = RowLabels()


def frozen(array: Any) -> Any:
    """Make a NumPy array read-only, and return it."""
    if isinstance(array, np.ndarray):
        array.flags.writeable = False
    return array


def student_quantile(df: Any, tail: float) -> Any:
    """Return that of Student's t, which with infinite degrees of freedom is the normal."""
    return np.where(np.isinf(df), special.ndtri(tail), special.stdtrit(df, tail))


@dataclass(frozen=True, eq=False, slots=True)
class Predictive:
    """A mean and its uncertainty, for each row.

    Attributes
    ----------
    mean : ndarray
        The prediction, φᵀm.
    std : ndarray
        Of a new target: √(1/(β·ω) + φᵀSφ).
    latent_std : ndarray
        Of the function itself: √(φᵀSφ).
    link : ndarray
        φᵀm. Under a family it is η, as `latent_std` is η's; `mean` and `std` are then those of a
        new target, with η integrated out.
    """

    mean: Array
    std: Array
    latent_std: Array
    _targets: Targets | None = field(default=None, repr=False)
    _labels: RowLabels = field(default=_UNLABELLED, repr=False)
    _df: float = field(default=math.inf, repr=False)

    @property
    def link(self) -> Array:
        return self.mean

    def interval(self, level: float = 0.95, *, latent: bool = False) -> tuple[Array, Array]:
        """Return (low, high), which hold a new target, or the function, with chance `level`.

        If β was learnt, the ends are those of Student's t, as in R's `predict.lm`.
        """
        level = probability("level", level)
        std = self.latent_std if flag("latent", latent) else self.std
        reach = -float(student_quantile(self._df, (1 - level) / 2)) * std
        return self.mean - reach, self.mean + reach

    def to_frame(self) -> Any:
        """Return any kept columns, mean, std and latent_std as a table, in memory.

        It has the index of a pandas query. Several targets get columns each.
        """
        targets = self._targets
        if targets is None:
            targets = Targets(self.mean.shape[1], True) if self.mean.ndim == 2 else Targets()
        columns = {name: getattr(self, name) for name in RESULTS}
        return frame_by_target(columns, targets.labels, self._labels)


class Forecaster:
    """Turns a chunk of a query into means and deviations. It holds no rows."""

    def __init__(self, model: Model, question: Question, reading: Reading, df: float) -> None:
        solution, targets = model.solution, model.sums.targets
        self._recipe, self._unseen = reading.recipe, Unseen(solution, question.parts(solution))
        self._noise = question.is_noisy / model.sums.gram.typical_weight
        self._least = model.least_variance
        self._root = question.root(solution).for_rows(self._recipe.design, reading.rows.known_count)
        self._predictors = question.predictors(solution, solution.predictors)
        self._first = np.zeros(len(self._recipe.shift))  # whose means come free with the norms
        self._first[: len(self._predictors)] = self._predictors[:, 0]
        self._noise_std = targets.shaped(solution.betas**-0.5)
        self._targets, self._df = targets, df
        self._tail = (targets.count,) if targets.has_axis else ()

    def _variances(self, chunk: Chunk, mean: Array, total: Array, latent: Array) -> None:
        """Write the first target's mean, and β times each variance."""
        recipe = self._recipe
        block = recipe.block(chunk)
        recipe.check(self._root.norms(block, self._first, latent, mean), chunk)
        self._unseen.add_variances(chunk, block, latent)
        if self._least:
            latent[latent < self._least] = np.nan
        noise: Any = self._noise
        if block.weights is not None:
            with np.errstate(divide="ignore", over="ignore"):
                noise = 1 / block.weights.astype(np.float64)
        np.add(latent, noise, total)

    def _to_deviations(self, variances: Array, out: Array) -> None:
        np.multiply(np.sqrt(variances, variances), self._noise_std, out)

    def __call__(self, chunk: Chunk, mean: Array, std: Array, latent: Array) -> None:
        if self._tail:
            first, total, own = np.empty((3, chunk.n, 1))
            self._variances(chunk, first[:, 0], total[:, 0], own[:, 0])
            self._recipe.project(chunk, self._predictors, mean)
        else:
            total, own = std, latent
            self._variances(chunk, mean, total, own)
        self._to_deviations(total, std)
        self._to_deviations(own, latent)

    def inline(self, chunk: Chunk) -> Predictive:
        """Answer a few rows, without the engine."""
        table = np.empty((3, chunk.n, *self._tail))
        if self._tail:
            self(chunk, *table)
        else:  # each call into NumPy counts here
            self._variances(chunk, table[0], table[1], table[2])
            both = table[1:]
            self._to_deviations(both, both)
        table.setflags(write=False)
        return Predictive(table[0], table[1], table[2], self._targets, _UNLABELLED, self._df)


def means(reading: Reading, predictors: Array, targets: Targets, out: Any) -> Any:
    """Map a query's rows to their means; with kept columns, to a table."""
    rows, recipe, _ = reading
    if not rows.kept:
        return Pass(rows, recipe).project(targets.shaped(predictors), out)
    columns = np.ascontiguousarray(predictors)

    def task(chunk: Chunk, mean: Array) -> None:
        recipe.project(chunk, columns, mean)

    work = Pass(rows, recipe).work(targets.count)
    (mean,), labels = map_labelled(rows, task, [Output(targets.count)], work)
    return frame_by_target({"mean": targets.shaped(mean)}, targets.labels, labels)


def predictive(
    model: Model, question: Question, rows: Rows, out: Any, drop: bool, df: float
) -> Predictive:
    """Map a query's rows to their mean and deviations."""
    solution, targets = model.solution, model.sums.targets
    reading = question.answered(solution, rows, drop)
    design = reading.recipe.design
    outputs = folder_outputs(
        out, dict.fromkeys(RESULTS, targets.count if targets.has_axis else None)
    )
    flops = design.nonzeros * (design.nonzeros + 2 * targets.count)
    work = design.work(flops, temporaries=0 if out is None else 3 * targets.count)
    with explaining_nan(reading.recipe, solution.design, solution.null):
        task = Forecaster(model, question, reading, df)
        arrays, labels = map_labelled(reading.rows, task, outputs, work)
    mean, std, latent_std = map(frozen, arrays)
    return Predictive(mean, std, latent_std, targets, labels, df)
