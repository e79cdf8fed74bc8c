"""How a released model in tests/data was fitted, and what is asked of it.

tools/save_released.py runs this file on old releases, so it may use only what they all have.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import eqk
from eqk.basis import Categorical

MORE = (200, 260)  # the rows of the update
QUERY = (196, 202)  # shop "west" is among these, and is new
MOST_RECORDED = 40  # of a model's coefficients


class Case(NamedTuple):
    rows: Callable  # from a range of rows to X, y and weights
    options: dict  # of `fit`
    functions: tuple = ()
    count: int = 120  # of training rows
    formula: str | None = None  # for the fit alone, since a saved model needs no parser
    forget: float = 1.0  # the first half of the training rows is discounted by this


def folder(version):
    return Path(__file__).parents[1] / "data" / f"format-{version}"


def fitted(case):
    first = case.count if case.forget == 1 else case.count // 2
    X, y, weights = case.rows(0, first)
    post = eqk.fit(X, case.formula or y, weights=weights, **case.options)
    if case.forget == 1:
        return post
    X, y, weights = case.rows(first, case.count)
    return eqk.update(post, X, y, weights=weights, forget=case.forget)


def updated(post, case):
    """Return the model with more rows, or under a family, which has no update, fitted to them."""
    if "family" in case.options:
        X, _, weights = case.rows(0, case.count + MORE[1] - MORE[0])
        return eqk.fit(X, case.formula, weights=weights, start=post, **case.options)
    X, y, weights = case.rows(*MORE)
    return eqk.update(post, X, y, weights=weights)


def diagnosed(post, case):
    """Return the first training rows' diagnostics."""
    X, y, weights = case.rows(0, case.count)
    if case.forget != 1:
        discounts = np.where(np.arange(case.count) < case.count // 2, case.forget, 1.0)
        weights = discounts if weights is None else discounts * weights
    found = eqk.diagnose(post, X, y, weights=weights)
    return {name: getattr(found, name)[:4] for name in ("leverage", "loo_residual", "studentized")}


def answers(post, case):
    """Return the numbers that a user reads from a posterior."""
    names = "intercept intercept_std alpha beta dof log_evidence n_rows"
    Xq = case.rows(*QUERY)[0]
    predictive = post.predictive(Xq, weights=np.ones(Xq.shape[0]))
    step = 1 + len(post.coef) // MOST_RECORDED
    return {
        "coef": post.coef[::step],
        "coef_std": post.coef_std[::step],
        **{name: getattr(post, name) for name in names.split()},
        "predict": post.predict(Xq),
        "std": predictive.std,
        "latent_std": predictive.latent_std,
    }


def words(post):
    """Return the text that a user reads from it."""
    return {
        "feature_names": post.feature_names,
        "levels": [repr(term.levels) for term in post.basis.terms if type(term) is Categorical],
        "summary": str(post.summary()),
    }
