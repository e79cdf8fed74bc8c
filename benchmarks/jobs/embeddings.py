"""Wide rows in float32, as embeddings are: predictions, and the rows behind them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

import eqk
from benchmarks.case import Case, Peer, assert_close
from benchmarks.jobs.faiss_search import faiss_peer
from benchmarks.jobs.inputs import features, regression, scaled, shape

_COLUMNS = 768


@lru_cache(maxsize=1)  # these jobs run in a row
def _fitted(scale: float) -> tuple[np.ndarray, np.ndarray, eqk.Posterior]:
    """Return data and a posterior whose smoother is exactly Q·S·Xᵀ, as the peers compute it."""
    X, y = regression(max(4 * _COLUMNS, scaled(200_000, scale)), _COLUMNS)
    X = X.astype(np.float32)
    return X, y, eqk.fit(X, y, alpha=1.0, beta=1.0, intercept=False)


def _queries(count: int) -> np.ndarray:
    return features(count, _COLUMNS, seed=2).astype(np.float32)


def top_k(count: int, target: float, scale: float) -> Iterator[Case]:
    """Find each query's ten heaviest rows. faiss is handed queries that are already whitened."""
    (X, _, post), Q = _fitted(scale), _queries(count)
    peer = faiss_peer(post, Q, X, target=target)
    yield Case(
        f"smoother `top_k(10)`, {count:,} queries, {shape(X)} float32",
        lambda: post.smoother(Q, X).top_k(10, by="max"),
        [peer],
        flops=count * X.size,  # a 16-bit operation costs at most half of a float64 one
        traffic=X.nbytes,
    )


def one_query(scale: float) -> Iterator[Case]:
    """Find one query's ten heaviest rows, which is bound by reading them."""
    (X, _, post), Q = _fitted(scale), _queries(1)
    query = (Q[0] @ post.coef_covariance).astype(np.float32)
    peer = Peer(
        "NumPy's float32 product and `argpartition`",
        lambda: np.argpartition(X @ query, -10)[-10:],
        lambda top, index: np.testing.assert_array_equal(np.sort(top.index[0]), np.sort(index)),
        target=0.6,
    )
    yield Case(
        f"smoother `top_k(10)`, one query, {shape(X)} float32",
        lambda: post.smoother(Q, X).top_k(10, by="max"),
        [peer],
        traffic=X.nbytes,
    )


def deletion(scale: float) -> Iterator[Case]:
    """Rank the rows by what their removal would do, given their diagnostics."""
    (X, y, post), Q = _fitted(scale), _queries(100)
    diagnostics = eqk.diagnose(post, X, y)

    def check(found: eqk.TopK, _: eqk.TopK) -> None:
        rest = np.arange(len(X)) != found.index[0, 0]
        without = eqk.fit(X, y, weights=rest, alpha=1.0, beta=1.0, intercept=False)
        assert_close(found.value[0, 0], post.predict(Q[:1]) - without.predict(Q[:1]), 1e-6)

    yield Case(
        f"`explain` by deletion with `leverage`, {len(Q)} queries, {shape(X)} float32",
        lambda: eqk.explain(post, Q, X, y, by="deletion", leverage=diagnostics),
        [Peer("eqk by weight", lambda: eqk.explain(post, Q, X), check, target=1 / 1.3)],
        flops=2 * len(Q) * X.size,
        traffic=X.nbytes,
    )


def predict(scale: float) -> Iterator[Case]:
    """Predict every row, with sums in float64."""
    X, _, post = _fitted(scale)
    coef = post.coef.astype(np.float32)
    peer = Peer(
        "NumPy's float32 product",
        lambda: X @ coef,
        lambda ours, theirs: assert_close(ours, theirs, 1e-5),
        target=0.8,
    )
    yield Case(
        f"`predict`, {shape(X)} float32",
        lambda: post.predict(X),
        [peer],
        traffic=X.nbytes,
        output_bytes=8 * len(X),
    )
