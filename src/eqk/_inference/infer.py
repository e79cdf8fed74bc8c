"""Estimates with standard errors, intervals and tests."""

from typing import Any

from eqk._inference.errors.engine import Engine
from eqk._inference.errors.estimators import KINDS
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.estimates.estimands import estimands_of, shrinkage
from eqk._posterior.estimates.result import Estimates
from eqk._posterior.estimates.uncertainty import concluded, from_model
from eqk._posterior.posterior import Posterior, model_of, variances_of
from eqk._support.errors import EvidenceWarning, one_of, probability, warn


def infer(
    post: Posterior,
    X: Any = None,
    y: Any = None,
    *,
    of: Any = None,
    groups: Any = None,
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
        list of names and queries. By default the intercept and every coefficient, but for those of
        smooth terms, of random effects, and of categories that follow a formula's bar or have over
        100 levels. If such a category is flat, the intercept is left out too.
    groups : array, column name or a list of two, optional
        The clusters, within which the noise may be correlated.
    errors : {"model", "HC1", "HC2", "HC3", "CR1", "CR3"}, optional
        By default "CR1" with groups, "HC1" with rows alone, and otherwise "model".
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
    clusterings = _clusterings(groups)
    kind = _kind(errors, X, clusterings, any(side is not None for side in (y, weights, offset)))
    with one_blas_thread:
        estimands = estimands_of(model, of)
        if kind == "model":
            found = from_model(model, estimands)
        else:
            rows = model.rows_with_y(X, y, weights, offset)
            found = KINDS[kind].of(Engine(model, estimands, rows, clusterings))
        estimates, doubts = concluded(variances_of(post), estimands, found, level)
    if shrunk := shrinkage(model.solution, estimands):
        warn(shrunk, EvidenceWarning)
    for doubt in doubts:
        warn(*doubt)
    return estimates


def _clusterings(groups: Any) -> dict[str, Any]:
    """Return the groups as sides: one, or two from a list of two or a table of two columns."""
    if groups is None:
        return {}
    if isinstance(groups, list | tuple) and 0 < len(groups) <= 3:
        if all(isinstance(item, str) or hasattr(item, "__len__") for item in groups):
            ways = list(groups)
        else:
            ways = [groups]
    elif len(getattr(groups, "shape", ())) == 2:
        names = getattr(groups, "column_names", getattr(groups, "columns", None))
        ways = list(groups.T) if names is None else [groups[name] for name in names]
    else:
        ways = [groups]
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
