"""Fitting, and bringing a fit up to date."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from eqk._fit.families import as_family, basis_from, noise_under, ready_for
from eqk._fit.fitted import fitted
from eqk._fit.likelihood.laplace import fitted_under
from eqk._fit.preparing import (
    checked_alpha,
    design_of_array,
    has_intercept,
    prepare,
    read_request,
    refuse_wide_formula,
    settings_for,
)
from eqk._forms.attempts import summed, to_join
from eqk._forms.small import are_small, small_sums
from eqk._forms.training import Training
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.model import MODE_BOUND
from eqk._posterior.moments import Moments, sums_of, together
from eqk._posterior.posterior import Posterior, model_of
from eqk._support.errors import drops_missing, flag, positive
from eqk.basis import Basis
from eqk.family import Binomial, Family


def _are_none(*arguments: Any) -> bool:
    return all(argument is None for argument in arguments)


def _refuse_beside_moments(*arguments: Any) -> None:
    if not _are_none(*arguments):
        raise ValueError("X is Moments, which already hold their y, weights, offset and basis.")


def fit(
    X: Any,
    y: Any = None,
    *,
    basis: Basis | None = None,
    weights: Any = None,
    offset: Any = None,
    alpha: float | Sequence[float] | None = None,
    beta: float | None = None,
    intercept: bool = True,
    missing: str = "raise",
    family: str | Family = "gaussian",
    start: Posterior | None = None,
) -> Posterior:
    """Fit Bayesian linear regression exactly, in memory that does not grow with the rows.

    The model is tₙ = φ(xₙ)ᵀw + offsetₙ + εₙ, with εₙ ~ N(0, 1/(β·ωₙ)) and prior precision α on w.

    With 400 features or more, and fewer rows than features, the rows are kept in the posterior and
    in its file. So are those of a sparse matrix with 4,000 rows and columns or more, unless their
    sums are smaller. A fit of `accumulate(X, y)` keeps none.

    Parameters
    ----------
    X : rows or Moments
        An array, memmap or SciPy sparse matrix; a pandas, Polars or Arrow table; a path, glob or
        list of .npy or Parquet files; a PyArrow dataset or Polars LazyFrame; a Dask array or
        dataframe; or a function that returns a fresh iterator of batches. An iterator will do
        unless the basis has a range to find.
    y : array, column name, list of names or formula
        The target. Left out if `X` is moments, or yields (X, y) or (X, y, weights) batches.
        Several columns are several targets, which share one smoother; results then have a last
        axis for them. Text that holds ``~`` and names no column is a formula, such as
        ``"log(wage) ~ age + s(tenure) | firm"``, and takes the place of `basis`.
    basis : Basis, optional
        Terms of `eqk.basis`. By default numeric columns are linear and text columns categorical.
        If the spreads of the first are over tenfold apart and α is learnt, the evidence chooses
        between `Linear()` and `Linear(standardize=True)`.
    weights : array or column name, optional
        Precisions ω, not repeat counts. A row of weight 0 does not count. Later calls use a column
        that is named here, in any table that has it.
    offset : array, column name or number, optional
        A known part of each prediction, as a formula's ``offset()`` is. Later calls use a column
        that is named here, and otherwise must be given it.
    alpha : float or sequence of float, optional
        The prior precision of every term that has none of its own, or one for each term. 0 is a
        flat prior: least squares. By default each term's is learnt by maximising the evidence.
    beta : float, optional
        The noise precision; by default it is learnt.
    intercept : bool
        Whether to add a constant with a flat prior. A formula's `- 1` also leaves it out.
    missing : {"raise", "drop"}
        With "drop", a row with a missing value keeps its number but does not count, here and in
        the posterior's calls. A row that lacks only some of several targets is refused.
    family : str or eqk.family.Family
        "gaussian", "binomial", "poisson", "gamma" or "negative_binomial". Under any but the first,
        the posterior is Laplace's, and the fit makes a pass over the rows for each Newton step.
    start : Posterior, optional
        An earlier model of the same terms, from which those steps begin. Its knots and centres
        stay, and its levels are matched by label.

    Returns
    -------
    Posterior

    Warns
    -----
    EqkWarning
        If columns are dependent under a flat prior, the evidence has no finite maximum in β, or
        rounding has left few digits.
    """
    drop = drops_missing(missing)
    alphas, beta = checked_alpha(alpha), None if beta is None else positive("beta", beta)
    intercept = flag("intercept", intercept)
    generalised, earlier = as_family(family), None if start is None else model_of(start, "start")
    if _are_none(basis, weights, offset, generalised, earlier) and are_small(X, y):
        design = design_of_array(X.shape[1], X.dtype)
        if (sums := small_sums(X, y, design, drop)) is not None:
            return Posterior(fitted(sums, settings_for(design, alphas, beta, intercept)))
    with one_blas_thread:
        if isinstance(X, Moments):
            _refuse_beside_moments(y, weights, offset, None if basis == X.basis else basis)
            if generalised is not None:
                raise ValueError(f"A {generalised.name} fit needs rows. {MODE_BOUND}")
            sums = replace(sums_of(X), drop=sums_of(X).drop or drop)
            return Posterior(fitted(sums, settings_for(sums.design, alphas, beta, intercept)))
        request = read_request(X, y, weights, offset, basis, isinstance(generalised, Binomial))
        refuse_wide_formula(request)
        intercept = has_intercept(intercept, request.intercept)
        rows = request.rows
        basis = request.basis if earlier is None else basis_from(earlier, request.basis, rows)
        if generalised is None:
            training = prepare(basis, rows, drop)
            settings = settings_for(training.design, alphas, beta, intercept)
            return Posterior(fitted(training, settings, earlier and earlier.solution.start))
        beta = noise_under(generalised, beta)
        training = prepare(basis, ready_for(generalised, rows), drop)
        settings = settings_for(training.design, alphas, beta, intercept)
        model = fitted_under(generalised, training, settings, earlier)
    return Posterior(model)


def update(
    post: Posterior,
    X: Any,
    y: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    forget: float = 1.0,
) -> Posterior:
    """Return the posterior of the old rows and these new ones together.

    An α or β that was given stays, and one that was learnt is learnt again. Knots and centres
    stay, and new levels are added.

    Parameters
    ----------
    post : Posterior
        The model of the old rows, which is left as it is.
    X, y, weights, offset
        The new rows, or their moments, as for `fit`. What was given by name may be left out.
        Another target is refused, and so is a formula with other terms.
    forget : float
        Discount the old rows by this factor, in (0, 1]: the fit is that of
        `forget * post.moments + new`.

    Returns
    -------
    Posterior
    """
    model = model_of(post)
    model.require_gaussian("update", MODE_BOUND)
    if (forget := positive("forget", forget)) > 1:
        raise ValueError(f"forget is the part of the old rows to keep, at most 1, not {forget}.")
    old, new = model.sums, None
    if _are_none(weights, offset) and are_small(X, y) and model.is_plain:
        new = small_sums(X, y, old.design, old.drop)
    with one_blas_thread if new is None else nullcontext():
        if isinstance(X, Moments):
            _refuse_beside_moments(y, weights, offset)
            new = sums_of(X)
            model.require_weights(new.response.has_weights or not new.gram.count)
        elif new is None:
            rows = model.new_rows(X, y, weights, offset)
            new = to_join(Training(rows, old.design, old.drop, extend=True), old)
        sums = together(old if forget == 1 else old.scaled(forget), new)
        return Posterior(fitted(sums, model.settings, model.solution.start))


def accumulate(
    X: Any,
    y: Any = None,
    *,
    basis: Basis | None = None,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
    family: str | Family = "gaussian",
) -> Moments:
    """Reduce rows to their moments, ΦᵀΩΦ, ΦᵀΩt and tᵀΩt, to be merged with `+` and fitted later.

    Parameters
    ----------
    X, y, basis, weights, offset, missing
        As for `fit`. Parts that are to be merged need the same settled basis, though each may
        have levels that the others lack.
    family : str or eqk.family.Family
        Any but the Gaussian is refused.

    Returns
    -------
    Moments
    """
    drop = drops_missing(missing)
    if (generalised := as_family(family)) is not None:
        raise ValueError(f"accumulate cannot serve the {generalised.name} family. {MODE_BOUND}")
    with one_blas_thread:
        request = read_request(X, y, weights, offset, basis)
        if request.intercept is False:
            raise ValueError(
                "Moments serve a model with an intercept or without. Leave - 1 or 0 out of the "
                "formula, and give intercept=False to fit."
            )
        training = prepare(request.basis, request.rows, drop, may_hold=False)
        sums = summed(training)
    return Moments(sums)
