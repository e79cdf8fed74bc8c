"""Leaving out each group of rows in turn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._design.response import Response
from eqk._engine import Output
from eqk._forms.deletion import Deletion, Fits
from eqk._forms.null import irregular
from eqk._forms.row_model import RowModel
from eqk._forms.solution import Solution
from eqk._forms.working import limit_signs
from eqk._influence.census import Census
from eqk._influence.leaving_out import deletion_of, moves_of
from eqk._influence.undeletable import warn_of_undetermined
from eqk._numerics.block import MISSING_CODE, Array, Tally
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.predictive import frozen
from eqk._rows import Chunk
from eqk._support.cached import cached_property
from eqk._support.exporting import make_frame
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
    prediction: Array
    _coef_of_first: Callable[[int], Array]
    _name_of: Callable[[int], str]  # an input, of which the first is the intercept's

    @cached_property
    def coef(self) -> Array:
        return frozen(self._coef_of_first(len(self.labels)))

    def to_frame(self) -> Any:
        """Return a row for each group: its label, as `without`, and then `coef` by name.

        A name that is already taken gains an underscore.
        """
        columns = {"without": self.labels.copy()}
        for j, values in enumerate(self.coef.T, 1):
            name = self._name_of(j)
            while name in columns:
                name += "_"
            columns[name] = values.copy()
        return make_frame(**columns)

    def _sections(self) -> list[Section]:
        first = self._coef_of_first(min(_GROUPS_SHOWN, len(self.labels)))
        count, width = len(self.labels), first.shape[1]
        shown = min(width, _COEFFICIENTS_SHOWN)
        listed = zip(self.labels[:_GROUPS_SHOWN], first[:, :shown], strict=False)
        rows = [[str(label), *figures(*coef)] for label, coef in listed]
        title = f"LeaveGroupOut of {counted(count, 'group')}: labels, coef, prediction"
        names = map(self._name_of, range(1, shown + 1))
        table = Table(["without", *names], rows + more(count - _GROUPS_SHOWN))
        notes = [f"The first {shown} of {width:,} coefficients."] if shown < width else []
        return [[title, table, *notes]]


def _probes(solution: Solution) -> Array:
    """Return irregular sums of the coefficients that are not absorbed, each over its deviation."""
    scale = np.zeros(solution.design.layout.depth)
    stds = np.sqrt(solution.root.diagonal())
    for part in solution.design.parts:
        if not solution.is_absorbed(part):
            scale[part.span] = 1 / np.where(stds[part.span] > 0, stds[part.span], np.inf)
    return irregular(len(scale)).T * scale


def _warn_of_loose(solution: Solution, deletion: Deletion, fits: Fits) -> None:
    """Warn, unless only absorbed effects are lost, as a unit's own is with its rows."""
    owners = fits.owners
    if len(owners) and any(part.is_absorbed for part in solution.design.parts):
        tolerance = deletion.model.group_tolerance * solution.design.width
        moves = fits.loose @ deletion.onto(_probes(solution))
        owners = owners[(np.square(moves) > tolerance).any(axis=1)]
    warn_of_undetermined(len(np.unique(owners)), "group", _CONSEQUENCE)


def leave_group_out(
    post: Posterior,
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
) -> LeaveGroupOut:
    """Return the fit without each group, exactly and without refitting.

    α, β and the settled basis, with the centring of its splines, stay as they are. Under a family
    each fit is one Newton step from the mode, which is close and not exact.

    Parameters
    ----------
    post : Posterior
        The fitted model, of one target.
    X, y, weights, offset
        The training rows, in any order. They are read three times.
    groups : array or column name
        A label of any type for each row.

    Returns
    -------
    LeaveGroupOut
        `.labels`, `.coef`, `.prediction` and `.to_frame()`.
    """
    if groups is None:
        raise TypeError("groups must be an array or a column name, not None.")
    model = model_of(post)
    model.require_one_target("leave_group_out")
    training = model.training(model.rows_with_y(X, y, weights, offset).beside(groups=groups))
    row_model, census = RowModel.of(model.solution), Census.of(training)
    predictor, labels = model.solution.predictors[:, 0], frozen(census.book.array())
    deletion, recipe = deletion_of(row_model, training, census), training.recipe
    with one_blas_thread:
        moves = moves_of(deletion, training, census, lambda found: found)
        fits = deletion.fits(predictor, len(labels), moves)
    predict, working = fits.predict, model.mode and model.mode.working

    def task(chunk: Chunk, out: Array) -> Tally | None:
        block, codes = recipe.block(chunk), census.codes(chunk)
        tally = predict(chunk, block, codes, out)
        if (offsets := Response.offset_of(chunk)) is not None:
            out += offsets
        if working is not None:
            signs = limit_signs(working.limits, block, offsets)
            out[:] = np.where(signs, np.nan, working.family.mean(out))
        out[codes == MISSING_CODE] = np.nan
        row_model.forget_unseen(out, block)
        return tally

    work = row_model.design.work(
        row_model.flops + 30 * deletion.width, temporaries=6 * deletion.width
    )
    prediction = training.map(task, [Output()], work)[0]
    _warn_of_loose(model.solution, deletion, fits)
    return LeaveGroupOut(labels, frozen(prediction), fits.coef, row_model.design.name_of)
