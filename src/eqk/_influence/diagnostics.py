"""Leverage, leave-one-out and residual checks for every row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eqk._block import Array, Tally
from eqk._data import Chunk, open_rows
from eqk._engine import Output, folder_outputs, map_rows, one_blas_thread
from eqk._errors import flag, positive
from eqk._fit.preparing import prepare, settings_for, training_rows
from eqk._fit.route import fitted
from eqk._frames import make_frame
from eqk._influence.training import RowModel, remainder, warn_of_undetermined
from eqk._matrix.factor import Factor
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.predictive import frozen

_COLUMNS = (
    "leverage",
    "residual",
    "loo_residual",
    "loo_std",
    "standardized",
    "studentized",
    "cooks_distance",
)
_STRIDE = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """A value for each training row. Leaving a row out keeps α and β as they are.

    Only the first two are stored; the rest are computed each time that they are asked for. A row
    that was dropped is NaN throughout, and one of leverage 1 in all but the first two.

    Attributes
    ----------
    leverage : ndarray
        h = k(x, x)·ω. They sum to the posterior's `dof`.
    residual : ndarray
        e = t − φᵀm.
    """

    leverage: Array
    residual: Array
    _weights: Any
    _beta: float
    _dof: float
    _nu: float
    _misfit: float

    def __repr__(self) -> str:
        return f"<Diagnostics of {self.leverage.shape[0]:,} rows: {', '.join(_COLUMNS)}, press>"

    @property
    def loo_residual(self) -> Array:
        """The residual under the model fitted without the row: e/(1 − h)."""
        return self.residual / remainder(self.leverage)

    @property
    def loo_std(self) -> Array:
        """That residual's standard deviation: 1/√(β·ω·(1 − h)); infinite for weight 0."""
        with np.errstate(divide="ignore"):
            return 1 / np.sqrt(self._beta * self._weights * remainder(self.leverage))

    @property
    def standardized(self) -> Array:
        """r = e·√(β·ω/(1 − h)), R's `rstandard`."""
        return self.residual * np.sqrt(self._beta * self._weights / remainder(self.leverage))

    @property
    def studentized(self) -> Array:
        """r·√((ν − 1)/(Q − r²)), with the noise estimated without the row: R's `rstudent`."""
        r = self.standardized
        with np.errstate(divide="ignore", invalid="ignore"):
            return r * np.sqrt((self._nu - 1) / np.maximum(self._misfit - r**2, 0))

    @property
    def cooks_distance(self) -> Array:
        """r²·h/((1 − h)·dof)."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.standardized**2 * self.leverage / (remainder(self.leverage) * self._dof)

    @property
    def press(self) -> float:
        """Σ ω·(e/(1 − h))² over the rows that count; NaN if one has leverage 1."""

        def total(h: Any, e: Any, weights: Any) -> Any:
            return np.where(np.isnan(e), 0, weights * (e / remainder(h)) ** 2).sum()

        columns = (self.leverage, self.residual, self._weights)
        if not isinstance(self.leverage, np.ndarray):
            return float(total(*columns))
        parts = [slice(start, start + _STRIDE) for start in range(0, len(self.leverage), _STRIDE)]
        return float(sum(total(*(c[rows] if np.ndim(c) else c for c in columns)) for rows in parts))

    def to_frame(self) -> Any:
        """Return the per-row values as a table, in memory."""
        return make_frame(**{name: np.array(getattr(self, name)) for name in _COLUMNS})


def _measure_all(post: Posterior, factor: Factor, outputs: list[Output]) -> tuple[list[Any], int]:
    """Fill leverage, residual and perhaps weights; count the rows of leverage 1."""
    model, recipe, ones = RowModel.of(model_of(post).solution), factor.recipe, []

    def task(chunk: Chunk, leverage: Array, residual: Array, weights: Any = None) -> Tally:
        block = recipe.block(chunk)
        tally = model.measure(chunk, block, leverage, residual)
        model.forget_unseen(residual, block)
        if weights is not None:
            weights[:] = block.weights
        assert tally is not None
        return replace(tally, hidden=int(np.count_nonzero(leverage == 1)))

    def check(tally: Tally | None) -> None:
        factor.verify(tally)
        ones.append(0 if tally is None else tally.hidden)

    work = model.design.work(model.flops, temporaries=3 * outputs[0].is_given)
    return map_rows(factor.rows, task, outputs, work, check), ones[0]


def diagnose(
    post: Posterior, X: Any, y: Any = None, *, weights: Any = None, out: Any = None
) -> Diagnostics:
    """Return every training row's leverage, residuals and influence, in one pass.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    X, y, weights
        The training rows, in any order.
    out : path, optional
        A folder, in which what is stored is written as .npy files and mapped.

    Returns
    -------
    Diagnostics
        `.leverage`, `.residual`, `.loo_residual`, `.loo_std`, `.standardized`, `.studentized`,
        `.cooks_distance`, `.press` and `.to_frame()`.
    """
    factor = model_of(post).factor(training_rows(X, y, weights))
    names = ["leverage", "residual"] + ["weights"] * factor.rows.has("weights")
    arrays, ones = _measure_all(post, factor, folder_outputs(out, names))
    warn_of_undetermined(ones, "row", "Its leave-one-out values are NaN.")
    solution = model_of(post).solution
    h, e, row_weights, *_ = (*map(frozen, arrays), 1.0)
    return Diagnostics(h, e, row_weights, post.beta, post.dof, solution.nu, solution.misfit[0])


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
        training = prepare(basis, open_rows(X), drop=False)
        post = Posterior(fitted(training, settings_for(training.design, ridge, 1.0, intercept)))
    return _measure_all(post, model_of(post).factor(training.rows), [Output(), Output()])[0][0]
