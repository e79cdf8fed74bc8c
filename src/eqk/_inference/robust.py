"""The robust covariance of all the coefficients."""

from typing import Any

from eqk._inference.errors.engine import Engine
from eqk._inference.errors.estimators import KINDS
from eqk._numerics.block import Array
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.estimates.estimands import of_coefficients
from eqk._posterior.estimates.uncertainty import vouched
from eqk._posterior.posterior import Posterior, model_of
from eqk._support.errors import one_of, warn
from eqk._support.machine import require_memory

_KINDS = {"jackknife": ("HC3", "CR3"), "sandwich": ("HC1", "CR1")}  # over rows, and over groups
_MATRICES_HELD = 10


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
    name = _KINDS[one_of("kind", kind, tuple(_KINDS))][groups is not None]
    model = model_of(post)
    model.require_one_target("robust_covariance")
    width, rank = model.solution.design.width, model.solution.root.rank
    require_memory(
        _MATRICES_HELD * 8 * width * max(width, rank),
        f"robust_covariance of {width:,} coefficients",
        "For the errors of some of them, use eqk.infer(post, X, of=...).",
    )
    rows, clusterings = (
        model.rows_with_y(X, y, weights, offset),
        {} if groups is None else {"groups": groups},
    )
    with one_blas_thread:
        estimands = of_coefficients(model.solution, list(range(1, width + 1)))
        found = KINDS[name].of(Engine(model, estimands, rows, clusterings, is_whole=True))
        errors = vouched(model, estimands, found)
    for doubt in errors.doubts:
        warn(*doubt)
    return errors.covariance[..., 0]
