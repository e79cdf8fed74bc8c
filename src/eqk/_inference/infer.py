"""Estimates with standard errors, intervals and tests; and the covariance of all coefficients."""

from typing import Any

from eqk._inference.errors.engine import Engine
from eqk._inference.errors.estimators import KINDS, Errors, Windowed
from eqk._numerics.block import Array
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.estimates.estimands import estimands_of, of_coefficients, shrinkage
from eqk._posterior.estimates.result import Estimates
from eqk._posterior.estimates.uncertainty import concluded, from_model, vouched
from eqk._posterior.posterior import Posterior, model_of, variances_of
from eqk._support.errors import EvidenceWarning, one_of, probability, warn, whole
from eqk._support.machine import require_memory

_WHOLE_KINDS = {"jackknife": ("HC3", "CR3"), "sandwich": ("HC1", "CR1")}  # over rows, and groups
_MATRICES_HELD = 10


def infer(
    post: Posterior,
    X: Any = None,
    y: Any = None,
    *,
    of: Any = None,
    groups: Any = None,
    time: Any = None,
    lags: int | None = None,
    weights: Any = None,
    offset: Any = None,
    errors: str | None = None,
    level: float = 0.95,
) -> Estimates:
    """Return estimates with their standard errors, t tests and intervals.

    Parameters
    ----------
    post : Posterior
        The fitted model. Several targets get an estimate each.
    X, y, weights, offset : optional
        The training rows, in any order, for errors that do not trust the noise model.
    of : str, query or list, optional
        A coefficient's name, a term's column, any query (rows, a contrast or a term's curve), or a
        list of names and queries. Text may be a linear combination of coefficients, such as
        "a - 2 * b". By default the intercept and every coefficient, but for those of smooth terms,
        of random effects, and of categories that follow a formula's bar or have over 100 levels. If
        such a category is flat, the intercept is left out too.
    groups : array, column name or a list of two, optional
        The clusters, within which the noise may be correlated.
    time : array or column name, optional
        Each row's period, for "HAC" errors: whole numbers, or dates or times at a regular step.
        Rows may share a period, and periods may be missing.
    lags : int, optional
        The most periods apart at which the noise may be correlated. It is required with `time`.
    errors : {"model", "HC1", "HC2", "HC3", "CR1", "CR2", "CR3", "HAC"}, optional
        By default "CR1" with groups, "HAC" with time, "HC1" with rows alone, and otherwise "model".
    level : float
        That of the intervals.

    Returns
    -------
    Estimates

    Warns
    -----
    EqkWarning
        If the data do not determine an estimate or its error, which is then NaN; or if the prior
        has shrunk a coefficient by over a tenth.
    """
    model, level = model_of(post), probability("level", level)
    has_sides = any(side is not None for side in (y, weights, offset))
    kind, sides = chosen_errors(errors, X, groups, time, lags, has_sides=has_sides)
    with one_blas_thread:
        estimands = estimands_of(model, of)
        if kind is None:
            found = from_model(model, estimands)
        else:
            rows = model.rows_with_y(X, y, weights, offset)
            found = kind.of(Engine(model, estimands, rows, sides))
        estimates, doubts = concluded(variances_of(post), estimands, found, level)
    if shrunk := shrinkage(model.solution, estimands):
        warn(shrunk, EvidenceWarning)
    for doubt in doubts:
        warn(*doubt)
    return estimates


def robust_covariance(
    post: Posterior,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    weights: Any = None,
    offset: Any = None,
    kind: str = "jackknife",
) -> Array:
    """Return a covariance of `coef` that allows for unequal noise, or noise shared within groups.

    Parameters
    ----------
    post : Posterior
        The fitted model, of one target.
    X, y, weights, offset
        The training rows, in any order.
    groups : array or column name, optional
        A label of any type for each row. By default each row is a group.
    kind : {"jackknife", "sandwich"}
        "jackknife" is Σ (m − m₍₋ᵢ₎)(m − m₍₋ᵢ₎)ᵀ: HC3, or CR3 with no small-sample factor.
        "sandwich" is HC1 or CR1, with the factor G/(G − 1)·(N − 1)/(N − dof) of statsmodels and
        Stata. Both count random effects as `infer` does.

    Returns
    -------
    ndarray, shape (M, M)
        NaN for a coefficient that rests on one row or group alone. Pass it to
        `post.summary(covariance=...)`.
    """
    name = _WHOLE_KINDS[one_of("kind", kind, tuple(_WHOLE_KINDS))][groups is not None]
    model = model_of(post)
    model.require_one_target("robust_covariance")
    width, rank = model.solution.design.width, model.solution.root.rank
    require_memory(
        _MATRICES_HELD * 8 * width * max(width, rank),
        f"robust_covariance of {width:,} coefficients",
        "For the errors of some of them, use eqk.infer(post, X, of=...).",
    )
    rows = model.rows_with_y(X, y, weights, offset)
    clusterings = {} if groups is None else {"groups": groups}
    with one_blas_thread:
        estimands = of_coefficients(model.solution, list(range(1, width + 1)))
        found = KINDS[name].of(Engine(model, estimands, rows, clusterings, is_whole=True))
        errors = vouched(model, estimands, found)
    for doubt in errors.doubts:
        warn(*doubt)
    return errors.covariance[..., 0]


def chosen_errors(
    errors: Any, X: Any, groups: Any, time: Any, lags: Any, *, has_sides: bool = False
) -> tuple[Errors | None, dict[str, Any]]:
    """Return the kind of error, or None for the model's; and the sides that its `Engine` takes."""
    clusterings = clusterings_of(groups)
    if time is None and lags is None:
        kind = _kind(errors, X, clusterings, has_sides)
        return KINDS.get(kind), clusterings
    if errors is not None and one_of("errors", errors, ("model", *KINDS)) != "HAC":
        raise ValueError(f'time and lags go with errors="HAC", not with {errors!r}.')
    if clusterings:
        raise ValueError('errors="HAC" takes no groups, as it sums all the rows of each period.')
    if time is None:
        raise ValueError('errors="HAC" needs time. For rows in order, give time=np.arange(n).')
    if lags is None:
        raise ValueError(
            'errors="HAC" needs lags: the most periods apart at which the noise may be correlated. '
            "For T periods, 0.75·T^(1/3) is a common choice; take more if the noise is persistent."
        )
    lags = whole("lags", lags, least=0)
    return Windowed(_kind("HAC", X, {}, has_sides), lags), {"time": time}


def clusterings_of(groups: Any) -> dict[str, Any]:
    """Return the groups as sides: one, or two from a list of two or a table of two columns."""
    if groups is None:
        return {}
    ways = [groups]
    if isinstance(groups, list | tuple) and 0 < len(groups) <= 3:
        if all(hasattr(item, "__len__") for item in groups):  # names or arrays, and not labels
            ways = list(groups)
    elif len(getattr(groups, "shape", ())) == 2:
        names = getattr(groups, "column_names", getattr(groups, "columns", None))
        ways = list(groups.T) if names is None else [groups[name] for name in names]
    if len(ways) > 2:
        raise ValueError(f"groups may list one column or two, not {len(ways):,}.")
    return dict(zip(("groups", "groups[1]"), ways, strict=False))


def _kind(errors: Any, X: Any, clusterings: dict[str, Any], has_sides: bool) -> str:
    if X is None and (clusterings or has_sides):
        raise ValueError(
            "y, groups, weights and offset go with the training rows, so X is required."
        )
    if errors is None and X is None:
        return "model"
    if errors is None:
        return "CR1" if clusterings else "HC1"
    kind = one_of("errors", errors, ("model", *KINDS))
    ways = 0 if kind == "model" else KINDS[kind].ways
    if kind != "model" and X is None:
        raise ValueError(f"errors={kind!r} needs the training rows, as X.")
    if ways and not clusterings:
        raise ValueError(f"errors={kind!r} needs groups.")
    if clusterings and not ways:
        raise ValueError(f'errors={kind!r} takes no groups. With groups, use "CR1" or "CR3".')
    if len(clusterings) > ways:
        raise ValueError(f'errors={kind!r} clusters in one way only. For two, use "CR1".')
    return kind
