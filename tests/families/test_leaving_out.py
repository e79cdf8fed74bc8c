"""Leaving rows out by one Newton step, against refits.

Run as a script, this prints the table of docs/families.md.
"""

from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import eqk

SLOPES = np.array([0.8, -0.5, 0.3, 0.0])
MEANS = {"binomial": expit, "poisson": np.exp, "gamma": np.exp}
N_GROUPS = 20
SIZES = (1000, 100)


def newton(family, Z, y, w, *, steps=50, prior=0.0, trials=1.0, offset=0.0):
    for _ in range(steps):
        mean = MEANS[family](Z @ w + offset)
        scale = trials / mean if family == "gamma" else trials
        weights = scale * mean * (1 - mean if family == "binomial" else 1)
        penalty = prior * np.diag(np.arange(len(w)) > 0)
        gradient = Z.T @ (scale * (y - mean)) - penalty @ w
        w = w + (step := np.linalg.solve((Z.T * weights) @ Z + penalty, gradient))
        if np.abs(step).max() < 1e-12:
            break
    return w


def simulated(family, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(SLOPES)))
    mean = MEANS[family](X @ SLOPES)
    y = 1.0 * (rng.random(n) < mean) if family == "binomial" else rng.poisson(mean)
    y = rng.gamma(2, mean / 2) if family == "gamma" else y
    return X, y, np.column_stack([np.ones(n), X]), np.arange(n) % N_GROUPS


def moves(family, Z, y, groups, *, steps=50, prior=0.0, **sides):
    """Return the mode, and the mode less the fit without each group."""
    mode, found = newton(family, Z, y, np.zeros(Z.shape[1]), prior=prior, **sides), []
    for kept in np.unique(groups)[:, None] != groups:
        own = {name: side[kept] for name, side in sides.items()}
        found.append(mode - newton(family, Z[kept], y[kept], mode, steps=steps, prior=prior, **own))
    return mode, np.array(found)


def by_row(top):
    return top.value[0, np.argsort(top.index[0])]


@pytest.mark.parametrize("prior", [0.0, 3.0])
@pytest.mark.parametrize("family", MEANS)
def test_each_call_takes_exactly_one_step(family, prior, backend):
    X, y, Z, groups = simulated(family, n := 100)
    trials, offset = 1.0 + np.arange(n) % 3, np.linspace(-0.3, 0.3, n)
    dense = {"steps": 1, "prior": prior, "trials": trials, "offset": offset}
    mode, of_rows = moves(family, Z, y, np.arange(n), **dense)
    _, of_groups = moves(family, Z, y, groups, **dense)
    sides = {"weights": trials, "offset": offset}
    post = eqk.fit(X, y, family=family, alpha=prior, beta=1, **sides)

    checks = eqk.diagnose(post, X, y, **sides)
    left_out = checks.working_target - checks.loo_residual
    assert_allclose(left_out, np.sum(Z * (mode - of_rows), axis=1), atol=1e-6)
    top = eqk.explain(post, X[:1], X, y, k=n, by="deletion", **sides)
    assert_allclose(by_row(top), of_rows @ Z[0], atol=1e-6)
    without = eqk.leave_group_out(post, X, y, groups, **sides)
    assert_allclose(without.coef, (mode - of_groups)[:, 1:], atol=1e-6)
    links = np.sum(Z * (mode - of_groups)[groups], axis=1) + offset
    assert_allclose(without.prediction, MEANS[family](links), rtol=1e-6)
    covariance = eqk.robust_covariance(post, X, y, groups=groups, **sides)
    assert_allclose(covariance, (of_groups.T @ of_groups)[1:, 1:], atol=1e-7)


def compared(family, n, seed):
    """Return each call's changes and the refits', and the greatest leverage."""
    X, y, Z, groups = simulated(family, n, seed)
    (mode, of_rows), (_, of_groups) = (moves(family, Z, y, own) for own in (np.arange(n), groups))
    post = eqk.fit(X, y, family=family, alpha=0)
    checks, top = eqk.diagnose(post, X, y), eqk.explain(post, X[:1], X, y, k=n, by="deletion")
    without = eqk.leave_group_out(post, X, y, groups).coef
    errors = eqk.infer(post, X, y, groups=groups, errors="CR3").std
    pairs = [
        (checks.loo_residual - checks.residual, np.sum(Z * of_rows, axis=1)),
        (by_row(top), of_rows @ Z[0]),
        (mode[1:] - without, of_groups[:, 1:]),
        (errors, np.linalg.norm(of_groups, axis=0)),
    ]
    misses = [np.linalg.norm(ours - exact) / np.linalg.norm(exact) for ours, exact in pairs]
    return SimpleNamespace(leverage=checks.leverage.max(), misses=misses)


@cache
def measured(family, n):
    return [compared(family, n, seed) for seed in range(5)]


def table_row(family, n):
    runs = measured(family, n)
    worst = np.max([run.misses for run in runs], axis=0)
    cells = [f"`{family}`", f"{n:,}", f"{max(run.leverage for run in runs):.2f}"]
    return f"| {' | '.join([*cells, *(f'{miss:.1%}' for miss in worst)])} |"


@pytest.mark.parametrize("n", [pytest.param(SIZES[0], marks=pytest.mark.slow), SIZES[1]])
@pytest.mark.parametrize("family", MEANS)
def test_the_manual_says_how_close_that_is_to_a_refit(family, n):
    page = Path(__file__).parents[2] / "docs" / "families.md"
    assert table_row(family, n) in page.read_text(encoding="utf-8")


if __name__ == "__main__":
    print("\n".join(table_row(family, n) for family in MEANS for n in SIZES))
