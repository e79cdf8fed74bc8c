"""Robust errors, against the fit that they follow and against statsmodels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import statsmodels.api as sm

import eqk
from benchmarks.case import MB, Case, Peer, assert_close
from benchmarks.jobs.inputs import features, regression, scaled, shape

BATCH = 50_000


def _clustered(scale: float, how: str, source: Callable[[np.ndarray], Any]) -> Case:
    X, y = regression(scaled(1_000_000, scale), 100)
    count = len(X) // 10
    groups, rows = np.random.default_rng(2).integers(0, count, len(X)), source(X)
    post = eqk.fit(rows, y, alpha=0)

    def check(found: eqk.Estimates, fitted: eqk.Posterior) -> None:
        # The noise is the same in every row, so the errors are the model's, to sampling error.
        assert_close(found.std, fitted.coef_std[:2], 4 / count**0.5)

    return Case(
        f"`infer`, CR1 for two coefficients, {shape(X)} {how}, {count:,} clusters",
        lambda: eqk.infer(post, rows, y, of=["x0", "x1"], groups=groups),
        [Peer("eqk's `fit`", lambda: eqk.fit(rows, y, alpha=0), check, target=1)],
        traffic=X.nbytes,
        memory_cap=100 * MB,
    )


def clustered(scale: float) -> Iterator[Case]:
    """Cluster the errors of two coefficients among a hundred."""
    yield _clustered(scale, "in memory", lambda X: X)


def clustered_stream(scale: float) -> Iterator[Case]:
    """Do the same from a function that yields batches."""

    def stream(X: np.ndarray) -> Callable[[], Iterator[np.ndarray]]:
        return lambda: (X[start : start + BATCH] for start in range(0, len(X), BATCH))

    yield _clustered(scale, "streamed", stream)


def many_metrics(scale: float) -> Iterator[Case]:
    """Test one treatment on twenty metrics, with twenty covariates."""
    X = features(scaled(500_000, scale), 21)
    X[:, 0] = X[:, 0] > 0
    Y = X @ features(21, 20, seed=1) + features(len(X), 20, seed=2)
    design, metrics = sm.add_constant(X), np.ascontiguousarray(Y.T)
    peer = Peer(
        "statsmodels, 20 fits with HC1",
        lambda: [sm.OLS(y, design).fit(cov_type="HC1").bse[1] for y in metrics],
        lambda found, stds: assert_close(found.std[0], stds, 1e-9),
        target=75,
    )
    yield Case(
        f"`fit` and `infer`, HC1 for one coefficient, {shape(X)} with 20 targets",
        lambda: eqk.infer(eqk.fit(X, Y, alpha=0), X, Y, of="x0"),
        [peer],
        traffic=2 * (X.nbytes + Y.nbytes),
    )
