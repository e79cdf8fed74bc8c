"""The linear kernel: its Gram matrix, largest entries, eigenvectors and Gaussian process."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, WhiteKernel

import eqk
from benchmarks.case import MB, Case, Peer, assert_close
from benchmarks.jobs.inputs import features, regression, scaled, shape

Pair = tuple[np.ndarray, np.ndarray]


def gram_matrix(scale: float) -> Iterator[Case]:
    """Write out a whole Gram matrix."""
    X = features(scaled(12_000, scale, power=2), 64)
    peer = Peer(
        "NumPy `X @ X.T`",
        lambda: X @ X.T,
        lambda ours, theirs: assert_close(ours[::37], theirs[::37], 1e-13),
        target=1.8,
    )
    yield Case(
        f"Gram matrix of {shape(X)}",
        lambda: eqk.LinearKernel()(X).to_numpy(),
        [peer],
        flops=len(X) * X.size,
        traffic=8 * len(X) ** 2,
        output_bytes=8 * len(X) ** 2,
        compute_bound=True,
    )


def gram_top_k(scale: float) -> Iterator[Case]:
    """Find the ten entries of largest magnitude in each row of a Gram matrix."""
    X, Q = features(scaled(1_000_000, scale), 64), features(1000, 64, seed=2)

    def in_chunks() -> np.ndarray:
        found = []
        for start in range(0, len(Q), 50):
            entries = Q[start : start + 50] @ X.T
            np.abs(entries, out=entries)
            found.append(np.argpartition(entries, -10, axis=1)[:, -10:].copy())
        return np.vstack(found)

    peer = Peer(
        "NumPy `argpartition`, in chunks",
        in_chunks,
        lambda top, index: np.testing.assert_array_equal(np.sort(top.index), np.sort(index)),
        target=3,
    )
    yield Case(
        f"Gram `top_k(10)`, {len(Q):,} queries, {shape(X)}",
        lambda: eqk.LinearKernel()(Q, X).top_k(10),
        [peer],
        flops=len(Q) * X.size,  # a float32 operation costs half of a float64 one
        memory_cap=100 * MB,
    )


def gram_eigh(scale: float) -> Iterator[Case]:
    """Find the leading eigenvectors of a Gram matrix far too large to form."""
    X = features(scaled(5_000_000, scale), 50)
    X *= np.linspace(1, 5, 50)  # distinct eigenvalues, so that the vectors are determined

    def by_hand() -> Pair:
        values, vectors = np.linalg.eigh(X.T @ X)
        values, vectors = values[:-6:-1], vectors[:, :-6:-1]
        return values, X @ (vectors / np.sqrt(values))

    def check(ours: Pair, theirs: Pair) -> None:
        assert_close(ours[0], theirs[0], 1e-10)
        assert_close(np.abs(ours[1].T @ theirs[1]), np.eye(5), 1e-8)

    yield Case(
        f"Gram `eigh(5)`, {shape(X)}",
        lambda: eqk.LinearKernel()(X).eigh(5),
        [Peer("NumPy `eigh(X.T @ X)` and a product", by_hand, check)],
        flops=X.size * (X.shape[1] + 2 * 5),
        traffic=2 * X.nbytes,
        output_bytes=8 * 5 * len(X),
        memory_cap=100 * MB,
    )


def gp_learn(scale: float) -> Iterator[Case]:
    """Learn a Gaussian process's variance and noise in O(N·M²), against O(N³)."""
    X, y = regression(scaled(4000, scale, power=2), 20)
    kernel = ConstantKernel() * DotProduct(0.0, "fixed") + WhiteKernel()
    peer = Peer(
        "scikit-learn `GaussianProcessRegressor`",
        lambda: np.exp(GaussianProcessRegressor(kernel).fit(X, y).kernel_.theta),
        lambda ours, theirs: assert_close([ours[0].variance, ours[1]], theirs, 1e-3),
        target=1000,
    )
    yield Case(f"`LinearKernel.learn`, {shape(X)}", lambda: eqk.LinearKernel.learn(X, y), [peer])
