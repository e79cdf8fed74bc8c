"""Fitting, and bringing a fit up to date."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqk._data import Rows
from eqk._engine import one_blas_thread
from eqk._errors import flag, positive
from eqk._moments.doubts import doubt_absent_weights, doubt_default_basis, doubt_levels
from eqk._moments.gather import (
    Route,
    check_range,
    drops_missing,
    gather,
    gather_again,
    gather_for_any_use,
    prepare,
    training_rows,
)
from eqk._moments.value import Moments
from eqk._posterior.posterior import Posterior
from eqk._solve.solve import Settings, solve_fast, solve_stable
from eqk.basis import Basis
from eqk.basis._design import Design


def fit(
    X: Any,
    y: Any = None,
    *,
    basis: Basis | None = None,
    weights: Any = None,
    alpha: float | Sequence[float] | None = None,
    beta: float | None = None,
    intercept: bool = True,
    missing: str = "raise",
) -> Posterior:
    """Fit Bayesian linear regression exactly, in memory that does not grow with the rows.

    The model is tₙ = φ(xₙ)ᵀw + εₙ, with εₙ ~ N(0, 1/(β·ωₙ)) and prior precision α on w.

    Parameters
    ----------
    X : rows or Moments
        An array, memmap or SciPy sparse matrix; a pandas, Polars or Arrow table; a path, glob or
        list of .npy or Parquet files; a PyArrow dataset or Polars LazyFrame; a Dask array or
        dataframe; or a function that returns a fresh iterator of batches. An iterator will do
        unless the basis has a range to find.
    y : array or column name
        The target. Left out if `X` is moments, or yields (X, y) or (X, y, weights) batches.
    basis : Basis, optional
        Terms of `eqk.basis`. By default numeric columns are linear and text columns categorical.
    weights : array or column name, optional
        Precisions ω, not repeat counts. A row of weight 0 does not count.
    alpha : float or sequence of float, optional
        The prior precision of every term that has none of its own, or one for each term. 0 is a
        flat prior: least squares. By default each term's is learnt by maximising the evidence.
    beta : float, optional
        The noise precision; by default it is learnt.
    intercept : bool
        Whether to add a constant with a flat prior.
    missing : {"raise", "drop"}
        With "drop", a row with a missing value keeps its number but does not count, here and in
        the posterior's calls.

    Returns
    -------
    Posterior

    Warns
    -----
    EqkWarning
        If columns are dependent under a flat prior, the evidence has no finite maximum in β, one
        α spans very different units, or rounding has left few digits.
    """
    drop = drops_missing(missing)
    alphas, beta = _checked_alpha(alpha), None if beta is None else positive("beta", beta)
    intercept = flag("intercept", intercept)
    with one_blas_thread:
        if isinstance(X, Moments):
            if y is not None or weights is not None or (basis is not None and basis != X.basis):
                raise ValueError("X is Moments, which already hold their y, weights and basis.")
            moments = Moments(
                X._design, X._gram, X._drop or drop, X._lacks_targets, X._weights_column
            )
            return fit_moments(moments, settings_for(X._design, alphas, beta, intercept))
        design, rows = prepare(basis, training_rows(X, y, weights), drop)
        post = fit_rows(rows, design, settings_for(design, alphas, beta, intercept), drop)
    doubt_levels(post.moments._design, design)
    if basis is None:
        doubt_default_basis(post.moments._design, post.n_rows)
    return post


def update(post: Posterior, X: Any, y: Any = None, *, weights: Any = None) -> Posterior:
    """Return the posterior of the old rows and these new ones together.

    An α or β that was given stays, and one that was learnt is learnt again. Knots and centres
    stay, and new levels are added.

    Parameters
    ----------
    post : Posterior
        The model of the old rows, which is left as it is.
    X, y, weights
        The new rows, or their moments, as for `fit`.

    Returns
    -------
    Posterior
    """
    old = as_posterior(post).moments
    with one_blas_thread:
        if isinstance(X, Moments):
            if y is not None or weights is not None:
                raise ValueError("X is Moments, which already hold their y and weights.")
            new = X
            is_weighted = X._weights_column is not None or X._gram.weight != X.n_rows
        else:
            rows = old._design.match(training_rows(X, y, weights))
            is_weighted = rows.has("weights")
            new = gather_for_any_use(rows, old._design, old._drop, extend=True)
        if old._weights_column is not None and not is_weighted:
            doubt_absent_weights(old._weights_column)
        return fit_moments(old + new, post._settings)


def as_posterior(post: Any) -> Posterior:
    """Check the argument of that name."""
    if not isinstance(post, Posterior):
        raise TypeError(f"post must be a Posterior, from eqk.fit, not {type(post).__name__}.")
    return post


def fit_moments(moments: Moments, settings: Settings) -> Posterior:
    """Fit as accurately as the moments allow."""
    check_range(moments)
    solution = solve_fast(moments, settings) or solve_stable(moments, settings)
    return Posterior(solution, moments, settings)


def fit_rows(rows: Rows, design: Design, settings: Settings, drop: bool) -> Posterior:
    """Fit by the fast route, and read the rows again if that would lose digits."""
    if not rows.source.replayable:
        return fit_moments(gather(rows, design, Route.WATCHED, drop), settings)
    moments = gather(rows, design, Route.FAST, drop)
    if not moments._gram.is_precise:
        if (solution := solve_fast(moments, settings)) is not None:
            return Posterior(solution, moments, settings)
        moments = gather_again(rows, moments, design)
    return Posterior(solve_stable(moments, settings), moments, settings)


def _checked_alpha(alpha: Any) -> float | list[float] | None:
    if alpha is None:
        return None
    if np.ndim(alpha) == 1:
        return [positive("alpha", value, or_zero=True) for value in alpha]
    return positive("alpha", alpha, or_zero=True)


def settings_for(
    design: Design, alpha: float | list[float] | None, beta: float | None, intercept: bool
) -> Settings:
    """Give `alpha` to each penalty that has none of its own."""
    own = design.alphas
    given = alpha if isinstance(alpha, list) else [alpha] * len(own)
    if len(given) != len(own):
        raise ValueError(f"alpha has {len(given)} values, but the basis has {len(own)} terms.")
    pairs = zip(own, given, strict=True)
    return Settings(tuple(usual if a is None else a for a, usual in pairs), beta, intercept)
