"""More features than rows: dense fits, and the largest entries of a sparse Gram matrix."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge, RidgeCV

import eqk
from benchmarks.case import Case, Peer, assert_close
from benchmarks.jobs.inputs import features, scaled, shape

_FACTORS = 20  # that the columns share, as those of spectra and genes do
_DENSITY = 0.002


def _wide_regression(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return correlated features and a noisy target, so that the evidence has a finite peak."""
    X, factors = features(rows, columns), features(rows, _FACTORS, seed=1)
    X *= 0.1  # or each column's own part could stand in for all the noise
    for j in range(_FACTORS):
        X[:, j::_FACTORS] += factors[:, [j]]
    return X, factors.sum(axis=1) + 2 * np.random.default_rng(2).standard_normal(rows)


def _fit(rows: int, columns: int, *, target: float, caps_memory: bool) -> Case:
    X, y = _wide_regression(rows, columns)

    def check(post: eqk.Posterior, _: RidgeCV) -> None:
        # The two choose their penalties differently, so compare at eqk's.
        assert_close(post.coef, Ridge(post.alpha / post.beta).fit(X, y).coef_, 1e-8)

    penalties = columns * np.logspace(-3, 3, 7)
    peer = Peer(
        "scikit-learn `RidgeCV`, 7 penalties", lambda: RidgeCV(penalties).fit(X, y), check, target
    )
    return Case(
        f"`fit` with evidence, {shape(X)}",
        lambda: eqk.fit(X, y),
        [peer],
        flops=rows * X.size,
        traffic=X.nbytes,
        # One copy of X, which the posterior keeps, and the N×N matrices.
        memory_cap=X.nbytes + 8 * 8 * rows**2 if caps_memory else None,
        most_rounds=1 if caps_memory else 7,
    )


def large_fit(scale: float) -> Iterator[Case]:
    """Fit so many columns that no M×M matrix would fit in memory."""
    yield _fit(
        scaled(1000, scale, power=3), scaled(50_000, scale, power=3), target=1, caps_memory=True
    )


def small_fit(scale: float) -> Iterator[Case]:
    """Fit rows of the size of a gene-expression study, where fixed costs count."""
    yield _fit(200, max(1000, scaled(6000, scale)), target=0.5, caps_memory=False)


def sparse_top_k(scale: float) -> Iterator[Case]:
    """Find each query's ten largest products with sparse rows, as in a search of documents."""
    rng = np.random.default_rng(0)
    X, Q = (
        sparse.random_array((rows, 50_000), density=_DENSITY, format="csr", rng=rng)
        for rows in (max(500, scaled(10_000, scale)), 100)
    )

    def by_hand() -> np.ndarray:
        return np.argpartition(-(Q @ X.T).toarray(), 10, axis=1)[:, :10]

    peer = Peer(
        "SciPy's product and `argpartition`",
        by_hand,
        lambda top, index: np.testing.assert_array_equal(np.sort(top.index), np.sort(index)),
        target=1,
    )
    yield Case(
        f"Gram `top_k(10)`, {Q.shape[0]} queries, {shape(X)} sparse at {_DENSITY:.1%}",
        lambda: eqk.LinearKernel()(Q, X).top_k(10),
        [peer],
        traffic=X.data.nbytes + X.indices.nbytes,
    )
