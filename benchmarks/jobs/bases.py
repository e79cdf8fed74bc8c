"""Basis functions evaluated inside the pass, against peers that build the design matrix."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

import eqk
from benchmarks.case import MB, Case, Peer, assert_close
from benchmarks.jobs import mgcv
from benchmarks.jobs.inputs import features, flight_table, scaled, shape
from eqk.basis import Categorical, Gaussian, RandomFourier, Spline

NOISE = 0.3
SIZE = 512  # of the Gaussian and Fourier bases
WIDTH = 2.0
GAMMA = 1 / (2 * WIDTH**2)  # scikit-learn's way to give the width


def _curves(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return features and a noisy sum of one smooth curve of each."""
    X = features(rows, columns)
    noise = np.random.default_rng(1).normal(0, NOISE, rows)
    return X, np.sin(X * np.linspace(0.5, 2, columns)).sum(axis=1) + noise


def one_spline(scale: float) -> Iterator[Case]:
    """Smooth one column."""
    X, y = _curves(scaled(10_000_000, scale), 1)
    x, size, grid = X[:, 0], 100, np.linspace(-1.7, 1.7, 200)

    def sparse_products() -> BSpline:
        low, high = x.min() - 1e-9, x.max() + 1e-9
        knots = low + (high - low) * np.arange(-3, size + 1) / (size - 3)
        B, D = BSpline.design_matrix(x, knots, 3), np.diff(np.eye(size), 2, axis=0)
        return BSpline(knots, np.linalg.solve((B.T @ B).toarray() + D.T @ D, B.T @ y), 3)

    # The peer's penalty is fixed, so the curves differ by up to their sampling error.
    tolerance = 6 * NOISE * np.sqrt(size / len(x))
    peer = Peer(
        "SciPy `BSpline.design_matrix` and a solve",
        sparse_products,
        lambda post, curve: assert_close(post.predict(grid), curve(grid), tolerance),
        target=100,
    )
    yield Case(
        f"one spline of size {size} with evidence, {len(x):,} rows",
        lambda: eqk.fit(x, y, basis=Spline(size=size)),
        [peer],
        traffic=x.nbytes + y.nbytes,
        memory_cap=100 * MB,
        compute_bound=True,
    )


def four_splines(scale: float) -> Iterator[Case]:
    """Fit an additive model and learn a smoothness for each term."""
    X, y = _curves(scaled(1_000_000, scale), 4)
    first, *rest = (Spline(column, size=25) for column in range(4))
    basis = sum(rest, first)
    columns = dict(zip("abcd", X.T, strict=True))
    formula = "y ~ " + " + ".join(f"s({name}, bs='ps', k=25)" for name in columns)
    with closing(mgcv.Bam(formula, {**columns, "y": y}, threads=eqk.info()["threads"])) as bam:
        peer = Peer(
            "mgcv `bam(discrete=TRUE)`",
            bam.fit,
            # It rounds each column to a grid.
            lambda post, _: assert_close(post.predict(X[:100]), bam.fitted(100), 5e-3),
            target=25,
            in_process=False,
        )
        yield Case(
            f"four splines of size 25 with evidence, {len(X):,} rows",
            lambda: eqk.fit(X, y, basis=basis),
            [peer] if mgcv.is_installed() else [],
            traffic=X.nbytes + y.nbytes,
            memory_cap=100 * MB,
        )


def flights(scale: float) -> Iterator[Case]:
    """Fit smooths and random effects to real rows, whose few distinct values suit `bam`."""
    table = flight_table()
    columns = {
        "delay": table["arr_delay"].to_numpy(),
        "day": table["date"].dt.dayofyear.to_numpy(float),
        "hour": (table["hour"] + table["minute"] / 60).to_numpy(),
        "distance": table["distance"].to_numpy(float),
        "carrier": table["carrier"].factorize()[0],
        "origin": table["origin"].factorize()[0],
    }
    table = pd.DataFrame(columns)
    sizes, groups = {"day": 40, "hour": 20, "distance": 10}, ["carrier", "origin"]
    ours = [f"s({name}, size={k})" for name, k in sizes.items()] + [f"re({g})" for g in groups]
    theirs = [f"s({name}, bs='ps', k={k})" for name, k in sizes.items()]
    theirs += [f"s({g}, bs='re')" for g in groups]
    formula, threads = "delay ~ " + " + ".join(theirs), eqk.info()["threads"]
    with closing(mgcv.Bam(formula, columns, threads=threads)) as bam:
        peer = Peer(
            "mgcv `bam(discrete=TRUE)`",
            bam.fit,
            # It rounds the hours to a grid, and its knots reach a little further.
            lambda post, _: assert_close(post.predict(table[:100]), bam.fitted(100), 2e-2),
            in_process=False,
        )
        yield Case(
            f"three splines and two random effects with evidence, {len(table):,} flights",
            lambda: eqk.fit(table, "delay ~ " + " + ".join(ours)),
            [peer] if mgcv.is_installed() else [],
        )


def products(scale: float) -> Iterator[Case]:
    """Fit a surface, and a daily cycle for each of seven groups."""
    rows, rng = scaled(1_000_000, scale), np.random.default_rng(0)
    a, b = rng.uniform(-2, 2, (2, rows))
    hour, group = rng.uniform(0, 24, rows), rng.integers(0, 7, rows)
    cycle = np.sin(2 * np.pi * (hour + group) / 24)
    y = np.sin(a * b) + group / 7 + cycle + rng.normal(0, NOISE, rows)
    columns = {"a": a, "b": b, "hour": hour, "g": group, "y": y}
    table = pd.DataFrame(columns)

    g = Categorical("g", alpha=0)
    basis = Spline("a", size=10) * Spline("b", size=10) + g + Spline("hour", size=20, period=24) * g
    formula = "y ~ te(a, b, bs='ps', k=10, np=FALSE) + g + s(hour, by=g, bs='cp', k=20, id=1)"
    with closing(mgcv.Bam(formula, columns, threads=eqk.info()["threads"])) as bam:
        peer = Peer(
            "mgcv `bam(discrete=TRUE)`",
            bam.fit,
            # It rounds each column to a grid.
            lambda post, _: assert_close(post.predict(table[:100]), bam.fitted(100), 5e-3),
            target=15,
            in_process=False,
        )
        yield Case(
            f"a 10 × 10 tensor spline and 7 cyclic splines with evidence, {rows:,} rows",
            lambda: eqk.fit(table, "y", basis=basis),
            [peer] if mgcv.is_installed() else [],
            traffic=sum(column.nbytes for column in columns.values()),
            memory_cap=100 * MB,
        )


def _expansion(kind: str, X: np.ndarray, y: np.ndarray, basis: object, peer: Peer) -> Case:
    return Case(
        f"{shape(X)} into {SIZE} {kind} features, α and β given",
        lambda: eqk.fit(X, y, basis=basis, alpha=1.0, beta=1.0),
        [peer],
        flops=len(X) * SIZE**2,
        memory_cap=100 * MB,
        compute_bound=kind == "Gaussian",
    )


def gaussian_features(scale: float) -> Iterator[Case]:
    """Fit Gaussian bumps at given centres."""
    X, y = _curves(scaled(200_000, scale), 8)
    centers, Q = features(SIZE, 8, seed=2), features(100, 8, seed=3)

    def check(post: eqk.Posterior, model: Ridge) -> None:
        assert_close(post.predict(Q), model.predict(rbf_kernel(Q, centers, gamma=GAMMA)), 1e-7)

    peer = Peer(
        "scikit-learn `rbf_kernel` and `Ridge`",
        lambda: Ridge().fit(rbf_kernel(X, centers, gamma=GAMMA), y),
        check,
        target=2.2,
    )
    yield _expansion("Gaussian", X, y, Gaussian(centers=centers, width=WIDTH), peer)


def fourier_features(scale: float) -> Iterator[Case]:
    """Fit random Fourier features. The two sides draw their own, so only their errors compare."""
    X, y = _curves(scaled(200_000, scale), 8)
    sampler = RBFSampler(gamma=GAMMA, n_components=SIZE, random_state=0)

    def check(post: eqk.Posterior, model: Ridge) -> None:
        rows, targets = X[:5000], y[:5000]
        theirs = model.predict(sampler.transform(rows))
        assert_close(np.std(post.predict(rows) - targets), np.std(theirs - targets), 0.15)

    peer = Peer(
        "scikit-learn `RBFSampler` and `Ridge`",
        lambda: Ridge().fit(sampler.fit_transform(X), y),
        check,
        target=1.8,
    )
    yield _expansion("random Fourier", X, y, RandomFourier(size=SIZE, lengthscale=WIDTH), peer)
