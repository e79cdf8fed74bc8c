"""Leaving out each group of rows in turn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._engine import Output
from eqk._forms.levels.covariance import LevelCovariance
from eqk._forms.levels.deletion import CellForm
from eqk._forms.levels.fits import LevelFits
from eqk._forms.null import irregular
from eqk._forms.row_model import RowModel, warn_of_undetermined
from eqk._forms.solution import Solution
from eqk._influence.census import Census
from eqk._influence.leaving_out import deletions
from eqk._matrix.factor import Factor
from eqk._numerics.block import MISSING_CODE, Array, Tally
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.predictive import frozen
from eqk._rows import Chunk
from eqk._support.cached import cached_property
from eqk._support.machine import require_memory
from eqk._support.printing import Printed, Section, Table, counted, figures, more

_GROUPS_SHOWN, _COEFFICIENTS_SHOWN = 20, 5
_CONSEQUENCE = "The coefficients and predictions that depend on it are NaN."


@dataclass(frozen=True, eq=False, repr=False)
class LeaveGroupOut(Printed):
    """The fits that each lack one group. What such a fit leaves undetermined is NaN.

    Attributes
    ----------
    labels : ndarray, shape (groups,)
        Sorted.
    coef : ndarray, shape (groups, M)
        The coefficients without each group. With very many levels they are computed when asked
        for, and refused if they would not fit in memory.
    prediction : ndarray, shape (rows,)
        Each row's, without its group; NaN for a dropped row that lacks its group or an input.
    """

    labels: Array
    coef: Array
    prediction: Array
    _names: tuple[str, ...] = ()  # of the first few coefficients

    def _first_coef(self) -> Array:
        return self.coef[:_GROUPS_SHOWN]

    def _sections(self) -> list[Section]:
        first = self._first_coef()
        count, width, shown = len(self.labels), first.shape[1], len(self._names)
        listed = zip(self.labels[:_GROUPS_SHOWN], first[:, :shown], strict=False)
        rows = [[str(label), *figures(*coef)] for label, coef in listed]
        title = f"LeaveGroupOut of {counted(count, 'group')}: labels, coef, prediction"
        table = Table(["without", *self._names], rows + more(count - _GROUPS_SHOWN))
        notes = [f"The first {shown} of {width:,} coefficients."] if shown < width else []
        return [[title, table, *notes]]


class _ByLevel(LeaveGroupOut):
    """The same, for a model whose `coef` is groups × levels and so waits until it is asked for."""

    _fits: LevelFits

    def __init__(
        self, labels: Array, fits: LevelFits, prediction: Array, names: tuple[str, ...]
    ) -> None:
        vars(self).update(labels=labels, _fits=fits, prediction=prediction, _names=names)

    @cached_property
    def coef(self) -> Array:
        return frozen(self._fits.coef(len(self.labels)))

    def _first_coef(self) -> Array:
        return self._fits.coef(min(_GROUPS_SHOWN, len(self.labels)))


def _probes(solution: Solution) -> Array:
    """Return irregular sums of the coefficients that are not absorbed, each over its deviation."""
    scale = np.zeros(solution.design.layout.depth)
    stds = np.sqrt(solution.covariance.diagonal())
    for part in solution.design.parts:
        if not solution.is_absorbed(part):
            scale[part.span] = 1 / np.where(stds[part.span] > 0, stds[part.span], np.inf)
    return irregular(len(scale)).T * scale


def _warn_of_loose(solution: Solution, owners: Array, moves: Callable[[Array], Array]) -> None:
    """Warn, unless only absorbed effects are lost, as a unit's own is with its rows.

    `moves` gives the products of the loose directions with some rows of inputs.
    """
    if len(owners) and any(part.is_absorbed for part in solution.design.parts):
        tolerance = RowModel.of(solution, few_rows=True).group_tolerance * solution.design.width
        owners = owners[(np.square(moves(_probes(solution))) > tolerance).any(axis=1)]
    warn_of_undetermined(len(np.unique(owners)), "group", _CONSEQUENCE)


def _dense_fits(
    row_model: RowModel, predictor: Array, factor: Factor, census: Census
) -> tuple[Array, Array, Array, Array]:
    """Return the coefficients, the predictions, and the loose directions after their groups."""
    recipe, count, depth = factor.recipe, len(census.sizes), factor.depth
    require_memory(16 * count * depth, f"The coefficients of {count:,} groups", "Use fewer groups.")
    predictors = np.tile(predictor, (count, 1))
    owners, loose = np.empty(0, dtype=np.intp), np.empty((0, depth))
    with one_blas_thread:
        for found in deletions(row_model, factor, census):
            predictors[found.groups] -= found.moves[..., 0]
            if len(found.owners):  # they are orthogonal, so there are at most M in all
                owners, loose = np.append(owners, found.owners), np.vstack([loose, found.loose])

    def task(chunk: Chunk, out: Array) -> Tally | None:
        block, codes = recipe.block(chunk), census.codes(chunk)
        tally = row_model.inputs(chunk, block, z := np.empty((chunk.n, depth)))
        np.einsum("ij,ij->i", z, predictors[codes], out=out)
        out[codes == MISSING_CODE] = np.nan
        row_model.forget_unseen(out, block)
        if len(present := np.flatnonzero(np.isin(owners, codes))):
            squares, residuals = np.empty((2, chunk.n))
            row_model.norms(chunk, block.plain(), squares, residuals)
            for j in present:
                own = np.flatnonzero(codes == owners[j])
                out[own[np.square(z[own] @ loose[j]) > row_model.tolerance * squares[own]]] = np.nan
        return tally

    work = row_model.design.work(dense_passes=3, temporaries=3 * depth)
    prediction = factor.map(task, [Output()], work)[0]
    coef = predictors[:, 1:].copy()
    for owner, spoilt in zip(owners, row_model.depends_on(loose), strict=True):
        coef[owner, spoilt[1:]] = np.nan
    return coef, prediction, owners, loose


def leave_group_out(
    post: Posterior, X: Any, y: Any = None, groups: Any = None, *, weights: Any = None
) -> LeaveGroupOut:
    """Return the fit without each group, exactly and without refitting.

    α, β and the settled basis, with the centring of its splines, stay as they are.

    Parameters
    ----------
    post : Posterior
        The fitted model, of one target.
    X, y, weights
        The training rows, in any order. They are read three times.
    groups : array or column name
        A label of any type for each row.

    Returns
    -------
    LeaveGroupOut
        `.labels`, `.coef` and `.prediction`.
    """
    if groups is None:
        raise TypeError("groups must be an array or a column name, not None.")
    model = model_of(post)
    model.require_one_target("leave_group_out")
    factor = model.factor(model.rows_with_y(X, y, weights).beside(groups=groups))
    row_model, census = RowModel.of(model.solution), Census.of(factor)
    predictor, labels = model.solution.predictors[:, 0], frozen(census.book.array())
    names = tuple(map(row_model.design.name_of, range(1, factor.depth)[:_COEFFICIENTS_SHOWN]))
    if isinstance(row_model.covariance, LevelCovariance):
        fits = LevelFits.of(CellForm(row_model, row_model.covariance), predictor, factor, census)
        prediction = fits.predictions(factor, census)
        whiten = row_model.covariance.whiten
        _warn_of_loose(model.solution, fits.owners, lambda rows: fits.loose @ whiten(rows).T)
        return _ByLevel(labels, fits, frozen(prediction), names)
    coef, prediction, owners, loose = _dense_fits(row_model, predictor, factor, census)
    _warn_of_loose(model.solution, owners, lambda rows: loose @ rows.T)
    return LeaveGroupOut(labels, frozen(coef), frozen(prediction), names)
