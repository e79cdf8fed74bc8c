"""Yes/no outcomes and counts, against scikit-learn, glum, fixest and mgcv."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from itertools import cycle, islice

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import eqk
from benchmarks.case import MB, Case, Peer, assert_close
from benchmarks.jobs import mgcv, r
from benchmarks.jobs.inputs import features, scaled, shape
from eqk.basis import Spline

TOLERANCE = 1e-8  # asked of the peers that iterate, which then keep about six digits
YEARS = 20


def _drawn(eta: np.ndarray) -> np.ndarray:
    return (np.random.default_rng(2).random(len(eta)) < expit(eta)).astype(float)


def _outcomes(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return features, and yes/no targets whose log odds have a spread of about 1."""
    X = features(rows, columns)
    return X, _drawn(X @ np.random.default_rng(1).normal(0, columns**-0.5, columns) - 0.5)


def _logistic(rows: int, columns: int, target: float) -> Iterator[Case]:
    X, y = _outcomes(rows, columns)

    def run() -> tuple[np.ndarray, np.ndarray]:
        post = eqk.fit(X, y, alpha=1, family="binomial")
        return post.coef, post.coef_std

    def check(ours: tuple[np.ndarray, np.ndarray], model: LogisticRegression) -> None:
        assert_close(ours[0], model.coef_.ravel(), 1e-5)

    def scikit_learn(solver: str) -> Peer:
        model = LogisticRegression(solver=solver, tol=TOLERANCE)
        return Peer(f"scikit-learn `{solver}`", lambda: model.fit(X, y), check, target)

    peers = [scikit_learn("lbfgs"), scikit_learn("newton-cholesky")]
    if find_spec("glum"):
        kind = importlib.import_module("glum").GeneralizedLinearRegressor
        model = kind(family="binomial", alpha=1 / rows, gradient_tol=TOLERANCE)
        peers.append(Peer("glum", lambda: model.fit(X, y), check, target))
    yield Case(
        f"logistic `fit` with variances, α given, {shape(X)}",
        run,
        peers,
        flops=X.size * columns,
        traffic=X.nbytes + y.nbytes,
        memory_cap=100 * MB,
        most_rounds=3,
    )


def logistic_narrow(scale: float) -> Iterator[Case]:
    """Fit many rows of a few columns."""
    yield from _logistic(scaled(4_000_000, scale), 20, target=6)


def logistic_wide(scale: float) -> Iterator[Case]:
    """Fit so many columns that summing their products costs far more than reading them."""
    yield from _logistic(scaled(200_000, scale), 256, target=1)


def poisson_panel(scale: float) -> Iterator[Case]:
    """Fit counts with an effect for each unit and year, and cluster the errors by unit."""
    rng, units = np.random.default_rng(0), scaled(100_000, scale)
    unit, year = np.divmod(np.arange(units * YEARS), YEARS)
    effect = rng.normal(0, 0.5, units)[unit]
    columns = {f"x{number}": rng.normal(size=len(unit)) for number in range(3)}
    columns["x0"] += effect
    y = rng.poisson(np.exp(0.3 * columns["x0"] - 0.2 * columns["x1"] + effect + year / YEARS))
    table = pd.DataFrame({**columns, "y": y, "unit": unit, "year": year}, copy=False)
    formula = "y ~ x0 + x1 + x2 | unit + year"
    code = f"model <- fepois({formula}, data, cluster = ~unit); c(coef(model), se(model))"

    def check(found: eqk.Estimates, theirs: np.ndarray) -> None:
        for ours, own in zip((found.estimate, found.std), np.split(theirs, 2), strict=True):
            assert_close(ours, own, 1e-4)  # fixest's errors use its last step's weights

    with closing(r.Session("fixest", table)) as session:
        peers = []
        if r.has("fixest"):
            session.run(f"setFixest_nthreads({eqk.info()['threads']}); setFixest_notes(FALSE)")
            peers = [Peer("fixest", lambda: session.numbers(code), check, 4, in_process=False)]
        yield Case(
            f"Poisson `fit` and `infer`, CR1, {len(table):,}×3, {units:,} units and {YEARS} years",
            lambda: eqk.infer(eqk.fit(table, formula, family="poisson"), table, groups="unit"),
            peers,
            traffic=2 * int(table.memory_usage().sum()),
            memory_cap=200 * MB,
            most_rounds=3,
        )


def binomial_splines(scale: float) -> Iterator[Case]:
    """Fit an additive model of the log odds, and learn a smoothness for each term."""
    X = np.random.default_rng(0).random((scaled(1_000_000, scale), 4))
    y = _drawn(np.sin(X * [3, 6, 9, 12]).sum(axis=1) / 2)
    first, *rest = (Spline(column, size=25) for column in range(4))
    basis, columns = sum(rest, first), dict(zip("abcd", X.T, strict=True))
    formula = "y ~ " + " + ".join(f"s({name}, bs='ps', k=25)" for name in columns)
    threads = eqk.info()["threads"]
    with closing(mgcv.Bam(f"{formula}, binomial", {**columns, "y": y}, threads=threads)) as bam:
        peer = Peer(
            "mgcv `bam(discrete=TRUE)`",
            bam.fit,
            # It rounds each column to a grid.
            lambda post, _: assert_close(post.predict(X[:100]), bam.fitted(100), 5e-3),
            target=8,
            in_process=False,
        )
        yield Case(
            f"binomial, four splines of size 25 with evidence, {len(X):,} rows",
            lambda: eqk.fit(X, y, basis=basis, family="binomial"),
            [peer] if mgcv.is_installed() else [],
            traffic=X.nbytes + y.nbytes,
            memory_cap=100 * MB,
            most_rounds=3,
        )


def logistic_stream(scale: float) -> Iterator[Case]:
    """Fit batches that are slices of one array, so that making them costs nothing."""
    batch, count = 100_000, max(1, round(100 * scale))
    X, y = _outcomes(count * batch, 16)
    slices = [(X[i : i + batch], y[i : i + batch]) for i in range(0, len(X), batch)]

    def fit(family: str) -> eqk.Posterior:
        return eqk.fit(lambda: islice(cycle(slices), 10 * count), alpha=0, family=family)

    def check(post: eqk.Posterior, _: eqk.Posterior) -> None:
        assert_close(post.coef, eqk.fit(X, y, alpha=0, family="binomial").coef, 1e-9)

    yield Case(
        f"logistic `fit` of {10 * len(X):,}×16, streamed",
        lambda: fit("binomial"),
        [Peer("eqk's Gaussian fit", lambda: fit("gaussian"), check, target=1 / 6)],
        flops=10 * X.size * X.shape[1],
        traffic=10 * (X.nbytes + y.nbytes),
        memory_cap=200 * MB,
        most_rounds=1,
    )
