"""Which rows matter: diagnostics, and the smoother's products, rows and largest entries."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import RidgeCV

import eqk
from benchmarks.case import MB, Case, Peer, assert_close
from benchmarks.jobs.faiss_search import faiss_peer
from benchmarks.jobs.inputs import features, normal_equations, regression, scaled, shape


def _fitted(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, eqk.Posterior]:
    """Return data and a posterior whose smoother is exactly Q·S·Xᵀ, as the peers compute it."""
    X, y = regression(rows, columns)
    return X, y, eqk.fit(X, y, alpha=1.0, beta=1.0, intercept=False)


def diagnose_alone(scale: float) -> Iterator[Case]:
    """Find every row's leverage and residual."""
    X, y, post = _fitted(scaled(1_000_000, scale), 100)
    W = np.linalg.cholesky(post.coef_covariance)

    def in_chunks() -> np.ndarray:
        leverage = np.empty(len(X))
        for start in range(0, len(X), 4096):
            whitened = X[start : start + 4096] @ W
            np.einsum("ij,ij->i", whitened, whitened, out=leverage[start : start + 4096])
        return leverage

    peer = Peer(
        "NumPy `X @ W` and row norms, in chunks",
        in_chunks,
        lambda found, leverage: assert_close(found.leverage, leverage, 1e-10),
        target=1.8,
    )
    yield Case(
        f"`diagnose`, {shape(X)}",
        lambda: eqk.diagnose(post, X, y),
        [peer],
        flops=X.size * X.shape[1],
        traffic=X.nbytes,
        output_bytes=2 * y.nbytes,
        compute_bound=True,
    )


def diagnose_with_fit(scale: float) -> Iterator[Case]:
    """Go from raw rows to leave-one-out diagnostics."""
    X, y = regression(scaled(1_000_000, scale), 100)
    tolerance = 20 / len(X)  # the three penalties differ by O(1), and so the answers by O(1/N)
    ridge = Peer(
        "scikit-learn `RidgeCV`",
        lambda: RidgeCV(alphas=[1.0], store_cv_results=True).fit(X, y).cv_results_[:, 0],
        lambda found, squares: assert_close(found.loo_residual**2, squares, tolerance),
        target=3,
    )
    ols = Peer(
        "statsmodels `OLS` and hat diagonal",
        lambda: sm.OLS(y, sm.add_constant(X)).fit().get_influence().hat_matrix_diag,
        lambda found, leverage: assert_close(found.leverage, leverage, tolerance),
        target=35,
    )
    yield Case(
        f"`fit` and `diagnose`, {shape(X)}",
        lambda: eqk.diagnose(eqk.fit(X, y), X, y),
        [ridge, ols],
        flops=2 * X.size * X.shape[1],
        traffic=2 * X.nbytes,
        output_bytes=2 * y.nbytes,
        memory_cap=100 * MB,
    )


def smoother_product(scale: float) -> Iterator[Case]:
    """Multiply by the N×N smoother without forming it."""
    X, y = regression(scaled(1_000_000, scale), 50)
    peer = Peer(
        "NumPy normal equations and `X @ coef`",
        lambda: X @ normal_equations(X, y),
        lambda ours, theirs: assert_close(ours, theirs, 1e-9),
    )
    yield Case(
        f"`fit` and `smoother(X, X) @ y`, {shape(X)}",
        lambda: eqk.fit(X, y, alpha=1.0, beta=1.0, intercept=False).smoother(X, X) @ y,
        [peer],
        flops=X.size * X.shape[1],
        traffic=3 * X.nbytes,
        memory_cap=100 * MB,  # this target counts the output too
    )


def smoother_top_k(scale: float) -> Iterator[Case]:
    """Find each query's ten heaviest rows, against a search that is handed float32 copies."""
    X, _, post = _fitted(scaled(1_000_000, scale), 64)
    Q = features(1000, 64, seed=2)
    peer = faiss_peer(post, Q, X, target=1.8)
    yield Case(
        f"smoother `top_k(10)`, {len(Q):,} queries, {shape(X)}",
        lambda: post.smoother(Q, X).top_k(10, by="max"),
        [peer],
        flops=len(Q) * X.size,  # a 16-bit operation costs at most half of a float64 one
        memory_cap=100 * MB,
        compute_bound=True,
    )


def _sample(batch: np.ndarray) -> np.ndarray:
    return batch[:, :: batch.shape[1] // 10].copy()


def _fresh_batches(Q: np.ndarray, S: np.ndarray, X: np.ndarray, batch: int, target: float) -> Peer:
    return Peer(
        "NumPy `(Q @ S) @ X.T`, in new batches",
        lambda: [_sample((Q[i : i + batch] @ S) @ X.T) for i in range(0, len(Q), batch)],
        lambda ours, theirs: assert_close(ours, theirs, 1e-10),
        target,
    )


def smoother_rows(scale: float) -> Iterator[Case]:
    """Stream whole rows of the smoother, keeping a few entries of each."""
    X, _, post = _fitted(scaled(1_000_000, scale), 64)
    Q, S, batch = features(1000, 64, seed=2), post.coef_covariance, 50
    yield Case(
        f"smoother `rows({batch})`, {len(Q):,} queries, {shape(X)}",
        # Unlike a loop's variable, `map` lets go of a batch before it asks for the next.
        lambda: list(map(lambda item: _sample(item[1]), post.smoother(Q, X).rows(batch))),  # noqa: C417
        [_fresh_batches(Q, S, X, batch, target=1)],
        flops=2 * len(Q) * X.size,
        output_bytes=8 * batch * len(X),
    )


def smoother_rows_out(scale: float) -> Iterator[Case]:
    """Stream the same rows through one buffer, which spares the system clearing new memory."""
    X, _, post = _fitted(scaled(1_000_000, scale), 64)
    Q, S, batch = features(1000, 64, seed=2), post.coef_covariance, 50
    out = np.ones((batch, len(X)))  # written to, so that neither side is the first to touch it

    def reusing() -> list[np.ndarray]:
        starts = range(0, len(Q), batch)
        return [_sample(np.matmul(Q[i : i + batch] @ S, X.T, out=out)) for i in starts]

    peer = Peer(
        "NumPy `matmul(out=)`",
        reusing,
        lambda ours, theirs: assert_close(ours, theirs, 1e-10),
        target=1.2,
    )
    yield Case(
        f"smoother `rows({batch}, out=)`, {len(Q):,} queries, {shape(X)}",
        lambda: [_sample(rows) for _, rows in post.smoother(Q, X).rows(out=out)],
        [_fresh_batches(Q, S, X, batch, target=1.3), peer],
        flops=2 * len(Q) * X.size,
    )


def influential_set(scale: float) -> Iterator[Case]:
    """Delete a thousand rows greedily, in the time of a few fits."""
    X, y = regression(scaled(1_000_000, scale), 20)
    post, most = eqk.fit(X, y, alpha=0), min(1000, len(X) // 10)
    effect = post.contrast(coef=0)

    def check(found: Any, whole: eqk.Posterior) -> None:
        assert len(found.index) == most
        rest = eqk.fit(np.delete(X, found.index, axis=0), np.delete(y, found.index), alpha=0)
        assert_close(found.path[-1] - whole.coef[0], rest.coef[0] - whole.coef[0], 1e-9)

    yield Case(
        f"`influential_set` of {most:,} rows, {shape(X)}",
        lambda: eqk.influential_set(post, effect, X, y, crosses=-100, most=most),
        [Peer("eqk's `fit`", lambda: eqk.fit(X, y, alpha=0), check, target=1 / 50)],
        flops=X.size * X.shape[1],
        traffic=X.nbytes,
        memory_cap=100 * MB,
    )
