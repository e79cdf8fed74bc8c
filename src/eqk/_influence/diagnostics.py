"""Leverage, leave-one-out and residual checks for every row."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from eqk._design.response import Response
from eqk._engine import Output, folder_outputs
from eqk._fit.fitted import fitted
from eqk._fit.preparing import prepare, settings_for
from eqk._forms.row_model import RowModel
from eqk._forms.working import limit_signs
from eqk._influence.undeletable import remainder, warn_of_undetermined
from eqk._matrix.row_pass import Pass
from eqk._numerics.block import Array, Tally
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.keeping import keeping, map_labelled
from eqk._posterior.model import Model
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.predictive import frozen
from eqk._rows import Chunk
from eqk._rows.targets import Targets
from eqk._sources import open_rows
from eqk._support.errors import flag, positive
from eqk._support.exporting import RowLabels, frame_by_target
from eqk._support.printing import Printed, Section, Table, figures, more

_COLUMNS = (
    "leverage",
    "residual",
    "loo_residual",
    "loo_std",
    "standardized",
    "studentized",
    "cooks_distance",
)
_FAMILY_COLUMNS = (*_COLUMNS, "working_target", "working_weight", "deviance_residual")
_ROWS_SHOWN, _TARGETS_SHOWN = 5, 4
_STRIDE = 1 << 20


def _ratio(above: Any, below: Any) -> Any:
    """Divide, without ever dividing by 0: `np.errstate` does not reach a lazy array."""
    is_zero = below == 0
    limit = np.where(above > 0, np.inf, np.nan)
    return np.where(is_zero, limit, above / np.where(is_zero, 1, below))


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Printed):
    """A value for each training row. Leaving a row out keeps α and β as they are.

    Only the first two are stored; the rest are computed each time that they are asked for. A row
    that was dropped is NaN throughout, and one of leverage 1 in all but the first two. With
    several targets, all but the leverage have a last axis for them.

    Attributes
    ----------
    leverage : ndarray
        h = k(x, x)·ω. They sum to the posterior's `dof`.
    residual : ndarray
        e = t − φᵀm.
    working_target, working_weight, deviance_residual : ndarray
        Only under a family, where t and ω are the working ones, and leaving a row out is one Newton
        step. `studentized` is then the root of the deviance that the row's deletion would save.
    """

    leverage: Array
    residual: Array
    _weights: Any
    _beta: Any  # by target, if there are several, as is the misfit
    _dof: float
    _nu: float
    _misfit: Any
    _targets: Targets
    _labels: RowLabels

    _columns: ClassVar[tuple[str, ...]] = _COLUMNS

    def _first(self, rows: slice) -> Self:
        weights = self._weights[rows] if np.ndim(self._weights) else self._weights
        leverage, residual = self.leverage[rows], self.residual[rows]
        return replace(self, leverage=leverage, residual=residual, _weights=weights)

    def _sections(self) -> list[Section]:
        if not isinstance(self.leverage, np.ndarray):
            return [[f"Diagnostics, not yet computed: {', '.join(_COLUMNS)}, press"]]
        count, first, targets = len(self.leverage), slice(_ROWS_SHOWN), self._targets
        head = self._first(first)
        columns = [self._beside(head.leverage), *(getattr(head, name) for name in _COLUMNS[1:])]
        values, rows = np.stack(np.broadcast_arrays(*columns), axis=-1), []
        for row, own in enumerate(values):
            if targets.has_axis:
                listed = zip(targets.labels[:_TARGETS_SHOWN], own, strict=False)
                rows += [[str(row), target, *figures(*cells)] for target, cells in listed]
                rows += more(targets.count - _TARGETS_SHOWN, "of the targets")
            else:
                rows.append([str(row), *figures(*own)])
        labels = ["row", "target"] if targets.has_axis else ["row"]
        table = Table([*labels, *_COLUMNS], rows + more(count - _ROWS_SHOWN), len(labels))
        return [[f"Diagnostics of {count:,} rows", table]]

    def _beside(self, values: Any) -> Any:
        """Return values by row, in a shape that goes with the residuals."""
        return values[:, None] if self._targets.has_axis and np.ndim(values) else values

    @property
    def _remainder(self) -> Array:
        return self._beside(remainder(self.leverage))

    @property
    def _precision(self) -> Any:
        return self._beta * self._beside(self._weights)

    @property
    def loo_residual(self) -> Array:
        """The residual under the model fitted without the row: e/(1 − h)."""
        return self.residual / self._remainder

    @property
    def loo_std(self) -> Array:
        """That residual's standard deviation: 1/√(β·ω·(1 − h)); infinite for weight 0."""
        return _ratio(1, np.sqrt(self._precision * self._remainder))

    @property
    def standardized(self) -> Array:
        """r = e·√(β·ω/(1 − h)), R's `rstandard`."""
        return self.residual * np.sqrt(self._precision / self._remainder)

    @property
    def studentized(self) -> Array:
        """r·√((ν − 1)/(Q − r²)), with the noise estimated without the row: R's `rstudent`."""
        r = self.standardized
        spare = self._nu - 1 if self._nu >= 1 else np.nan
        return r * np.sqrt(_ratio(spare, np.maximum(self._misfit - r**2, 0)))

    @property
    def cooks_distance(self) -> Array:
        """r²·h/((1 − h)·dof)."""
        h = self._beside(self.leverage)
        return _ratio(self.standardized**2 * h, self._remainder * self._dof)

    @property
    def press(self) -> Any:
        """Σ ω·(e/(1 − h))² over the rows that count; NaN if one has leverage 1."""

        def total(h: Any, e: Any, weights: Any) -> Any:
            squares = self._beside(weights) * (e / self._beside(remainder(h))) ** 2
            return np.where(np.isnan(e), 0, squares).sum(axis=0)

        columns = (self.leverage, self.residual, self._weights)
        if isinstance(self.leverage, np.ndarray):
            step = max(1, _STRIDE // self._targets.count)
            parts = [slice(start, start + step) for start in range(0, len(self.leverage), step)]
            found = sum(total(*(c[rows] if np.ndim(c) else c for c in columns)) for rows in parts)
        else:
            found = total(*columns)
        return np.asarray(found) if self._targets.has_axis else float(found)

    def to_frame(self) -> Any:
        """Return any kept columns and the per-row values as a table, in memory.

        It has the index of pandas rows. Several targets get columns each.
        """
        columns = {name: getattr(self, name) for name in self._columns}
        return frame_by_target(columns, self._targets.labels, self._labels)


@dataclass(frozen=True, eq=False, repr=False)
class _OfFamily(Diagnostics):
    working_target: Array
    deviance_residual: Array

    _columns = _FAMILY_COLUMNS

    @property
    def working_weight(self) -> Array:
        return self._weights

    @property
    def studentized(self) -> Array:
        squares = self._beta * self.deviance_residual**2 + self.leverage * self.standardized**2
        return np.sign(self.residual) * np.sqrt(squares)

    def _first(self, rows: slice) -> Self:
        return replace(super()._first(rows), deviance_residual=self.deviance_residual[rows])


def _measure_all(
    model: Model, training: Pass, outputs: list[Output]
) -> tuple[list[Any], RowLabels, int]:
    """Fill leverage, residual and perhaps weights and a family's own; count the leverages of 1."""
    row_model, recipe = RowModel.of(model.solution), training.recipe

    def task(
        chunk: Chunk, leverage: Array, residual: Array, weights: Any = None, *more: Array
    ) -> Tally:
        block = recipe.block(chunk)
        first = residual if residual.ndim == 1 else np.empty(chunk.n)
        tally = row_model.measure(chunk, block, leverage, first)
        if residual.ndim == 2:
            row_model.residuals(chunk, block, residual)
        row_model.forget_unseen(residual, block)
        if weights is not None:
            weights[:] = block.weights
        if more and (working := recipe.working) is not None:
            rows, _ = working.rows(chunk, working.block(chunk, recipe.drop))
            more[0][:], more[1][:] = (
                rows.target,
                np.copysign(np.sqrt(np.abs(rows.deviance)), residual),
            )
            residual[limit_signs(working.limits, block, Response.offset_of(chunk)) != 0] = np.nan
        assert tally is not None
        return replace(tally, hidden=int(np.count_nonzero(leverage == 1)))

    design, others = row_model.design, model.solution.n_targets - 1
    held = 2 * others + (3 if outputs[0].is_given else 0)
    work = design.work(row_model.flops + 2 * others * design.nonzeros, temporaries=held)
    return *map_labelled(training.rows, task, outputs, work, training.verify), training.hidden


def diagnose(
    post: Posterior,
    X: Any,
    y: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    out: Any = None,
    keep: Any = None,
) -> Diagnostics:
    """Return every training row's leverage, residuals and influence, in one pass.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    X, y, weights, offset
        The training rows, in any order.
    out : path, optional
        A folder, in which what is stored is written as .npy files and mapped.
    keep : list of column names, optional
        Columns to put first in `.to_frame()`. The rows may then come in an order that is not
        fixed, as those of a join do.

    Returns
    -------
    Diagnostics
        `.leverage`, `.residual`, `.loo_residual`, `.loo_std`, `.standardized`, `.studentized`,
        `.cooks_distance`, `.press` and `.to_frame()`.
    """
    model = model_of(post)
    results = _COLUMNS if model.mode is None else _FAMILY_COLUMNS
    training = model.training(keeping(model.rows_with_y(X, y, weights, offset), keep, out, results))
    solution = model.solution
    targets = model.sums.targets
    widths = {"leverage": None, "residual": targets.count if targets.has_axis else None}
    if training.rows.has("weights") or model.mode:
        widths["weights"] = None
    if model.mode:
        widths.update(working_target=None, deviance_residual=None)
    arrays, labels, ones = _measure_all(model, training, folder_outputs(out, widths))
    warn_of_undetermined(ones, "row", "Its leave-one-out values are NaN.")
    h, e = frozen(arrays[0]), frozen(arrays[1])
    row_weights = frozen(arrays[2]) if "weights" in widths else 1.0
    misfit = targets.shaped(solution.misfit)
    fields = h, e, row_weights, post.beta, post.dof, solution.nu, misfit, targets, labels
    return _OfFamily(*fields, *map(frozen, arrays[3:])) if model.mode else Diagnostics(*fields)


def leverage(X: Any, *, basis: Any = None, ridge: float = 0.0, intercept: bool = True) -> Array:
    """Return each row's leverage score φᵀ(ΦᵀΦ + ridge·P)⁻¹φ, which needs no target.

    Parameters
    ----------
    X : rows
        The rows to score.
    basis : Basis, optional
        As for `fit`.
    ridge : float
        α/β, for every term that has no α of its own.
    intercept : bool
        Whether to add a constant feature, which `ridge` does not shrink.

    Returns
    -------
    ndarray, shape (rows,)
    """
    ridge, intercept = positive("ridge", ridge, or_zero=True), flag("intercept", intercept)
    with one_blas_thread:
        prepared = prepare(basis, open_rows(X), drop=False)
        model = fitted(prepared, settings_for(prepared.design, ridge, 1.0, intercept))
    (scores, _), *_ = _measure_all(model, model.training(prepared.rows), [Output(), Output()])
    return scores
