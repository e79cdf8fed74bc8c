"""Fits of the plain linear basis, from 200 rows to millions, and the algebra behind them."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl
import polars_ds
import scipy.linalg
from sklearn.linear_model import BayesianRidge, Ridge, RidgeCV

import eqk
from benchmarks.case import MB, Case, Peer, assert_close
from benchmarks.jobs.inputs import features, normal_equations, regression, scaled, shape


def _bayesian_ridge(X: np.ndarray, y: np.ndarray, target: float | None = None) -> Peer:
    def shrinkage(post: eqk.Posterior) -> float:
        return max(0.005, 1 - (post.dof - 1) / X.shape[1])

    return Peer(
        "scikit-learn `BayesianRidge`",
        lambda: BayesianRidge().fit(X, y),
        # It counts N rows where we count N − 1, which moves α/β, and so the shrinkage, by 1/N.
        lambda post, model: assert_close(post.coef, model.coef_, 2 * shrinkage(post) / len(X)),
        target,
    )


def _one_dal(X: np.ndarray, y: np.ndarray, intercept: bool, tolerance: float) -> Peer:
    from sklearnex.linear_model import Ridge  # a class of its own: scikit-learn is not patched

    def check(post: eqk.Posterior, model: Any) -> None:
        assert hasattr(model, "_onedal_estimator"), "It fell back on scikit-learn."
        assert_close(post.coef, model.coef_, tolerance)

    return Peer("oneDAL `Ridge`", lambda: Ridge(1.0, fit_intercept=intercept).fit(X, y), check, 1)


def _polars_ds(X: np.ndarray, y: np.ndarray, intercept: bool, tolerance: float) -> Peer:
    frame = pl.from_numpy(X, orient="row")  # its own form of input, made before the timing
    # Its test of rank goes by the determinant, which is tiny for any thousand columns.
    ridge = polars_ds.lin_reg(
        *frame.columns,
        target="y",
        add_bias=intercept,
        l2_reg=1.0,
        solver="cholesky",
        singular_x_tol=0.0,
    )
    frame = frame.with_columns(y=y)
    return Peer(
        "polars-ds `lin_reg`",
        lambda: frame.select(ridge).item().to_numpy(),
        lambda post, coef: assert_close(post.coef, coef[: X.shape[1]], tolerance),
    )


def _compiled_ridges(
    X: np.ndarray, y: np.ndarray, *, intercept: bool, tolerance: float
) -> list[Peer]:
    """Return other libraries' fits with a given penalty of 1. oneDAL runs on x86-64 alone."""
    makers = [_one_dal, _polars_ds] if find_spec("sklearnex") else [_polars_ds]
    return [make(X, y, intercept, tolerance) for make in makers]


def _with_evidence(rows: int, columns: int, *, target: float, compute_bound: bool) -> Case:
    X, y = regression(rows, columns)
    tolerance = 20 / rows  # the intercept and the learnt penalty each move a coefficient by O(1/N)
    bare = Peer(
        "NumPy normal equations",
        lambda: normal_equations(X, y),
        lambda post, coef: assert_close(post.coef, coef, tolerance),
        target,
    )
    return Case(
        f"`fit` with evidence, {shape(X)}",
        lambda: eqk.fit(X, y),
        [bare, _bayesian_ridge(X, y), *_compiled_ridges(X, y, intercept=True, tolerance=tolerance)],
        flops=rows * columns**2,
        traffic=X.nbytes + y.nbytes,
        compute_bound=compute_bound,
    )


def narrow(scale: float) -> Iterator[Case]:
    """Fit so few columns that reading them is the limit."""
    yield _with_evidence(scaled(6_000_000, scale), 16, target=3, compute_bound=False)


def medium(scale: float) -> Iterator[Case]:
    """Fit enough columns that arithmetic is the limit."""
    yield _with_evidence(scaled(1_000_000, scale), 100, target=1.5, compute_bound=True)


def wide(scale: float) -> Iterator[Case]:
    """Fit so many columns that BLAS is at its best."""
    X, y = regression(max(4096, scaled(50_000, scale)), 1024)
    bare = Peer(
        "NumPy normal equations",
        lambda: normal_equations(X, y),
        lambda post, coef: assert_close(post.coef, coef, 1e-9),
        target=0.9,
    )
    yield Case(
        f"`fit`, α and β given, {shape(X)}",
        lambda: eqk.fit(X, y, alpha=1.0, beta=1.0, intercept=False),
        [bare, *_compiled_ridges(X, y, intercept=False, tolerance=1e-9)],
        flops=X.size * X.shape[1],
        compute_bound=True,
    )


def stable(scale: float) -> Iterator[Case]:
    """Fit nearly collinear columns, against the same model in well-conditioned ones."""
    X, y = regression(scaled(1_000_000, scale), 100)
    collinear = X.copy()
    collinear[:, 1] = X[:, 0] + 1e-6 * X[:, 1]  # the same span, so the same least-squares fit

    def check(post: eqk.Posterior, fast: eqk.Posterior) -> None:
        assert "route: stable" in post.summary()
        assert "route: fast" in fast.summary()
        assert_close(post.predict(collinear[:100]), fast.predict(X[:100]), 1e-7)

    yield Case(
        f"`fit` on the stable route, {shape(X)}",
        lambda: eqk.fit(collinear, y, alpha=0),
        [Peer("eqk's fast route", lambda: eqk.fit(X, y, alpha=0), check, target=1 / 6)],
    )


def many_targets(scale: float) -> Iterator[Case]:
    """Fit a hundred targets at once, as a probe on embeddings does."""
    X = features(scaled(200_000, scale), 256)
    Y = X @ features(256, 100, seed=1) + features(len(X), 100, seed=2)
    first = Y[:, 0].copy()
    tolerance = 200 / len(X)  # a penalty of up to 100 shrinks a coefficient by about 100/N
    peers = [
        Peer(
            "eqk with one target",
            lambda: eqk.fit(X, first),
            lambda post, one: assert_close(post.coef[:, 0], one.coef, tolerance),
            target=1 / 2.2,
        ),
        Peer(
            "scikit-learn `RidgeCV`, seven penalties",
            lambda: RidgeCV(np.logspace(-4, 2, 7)).fit(X, Y),
            lambda post, model: assert_close(post.coef, model.coef_.T, tolerance),
            target=15,
        ),
    ]
    yield Case(
        f"`fit` of 100 targets with evidence, {shape(X)}",
        lambda: eqk.fit(X, Y),
        peers,
        flops=X.size * (X.shape[1] + 2 * Y.shape[1]),
        memory_cap=100 * MB,
    )


def _from_moments(columns: int, most_rounds: int) -> Case:
    X, y = regression(columns * 5 // 4, columns)
    moments = eqk.accumulate(X, y)

    def check(post: eqk.Posterior, given: eqk.Posterior) -> None:
        assert post.log_evidence >= given.log_evidence
        # The rows were drawn with the given values, which the learnt ones estimate.
        assert_close(post.coef, given.coef, 30 / columns)

    return Case(
        f"Learning α and β from moments, {columns:,} columns",
        lambda: eqk.fit(moments),
        [Peer("eqk with both given", lambda: eqk.fit(moments, alpha=1.0, beta=1.0), check, 1 / 6)],
        most_rounds=most_rounds,
    )


def evidence_2048(scale: float) -> Iterator[Case]:
    """Learn the precisions where the M×M algebra is all the work."""
    yield _from_moments(scaled(2048, scale, power=3), most_rounds=3)


def evidence_4096(scale: float) -> Iterator[Case]:
    """Do the same with matrices that no cache holds."""
    yield _from_moments(scaled(4096, scale, power=3), most_rounds=1)


def tiny(scale: float) -> Iterator[Case]:
    """Fit so few rows that only the overhead of a call counts."""
    X, y = regression(200, 10)
    peer = _bayesian_ridge(X, y, target=2)
    yield Case(f"`fit` with evidence, {shape(X)}", lambda: eqk.fit(X, y), [peer], calls=50)


def predictive_one_row(scale: float) -> Iterator[Case]:
    """Answer one query with its uncertainty, as a service would."""
    X, y = regression(200, 10)
    post, model, row = eqk.fit(X, y), BayesianRidge().fit(X, y), X[:1]

    def run() -> tuple[np.ndarray, np.ndarray]:
        prediction = post.predictive(row)
        return prediction.mean, prediction.std

    peer = Peer(
        "scikit-learn `BayesianRidge`",
        lambda: model.predict(row, return_std=True),
        # It leaves out the intercept's uncertainty, which is 1/N of the variance.
        lambda ours, theirs: assert_close(ours, theirs, 2 / len(X)),
        target=5,
    )
    yield Case("`predictive` of one row, 10 columns", run, [peer], calls=500)


def predict_one_dict(scale: float) -> Iterator[Case]:
    """Answer one query that comes as a service gets it, by names and with a label."""
    X, y = regression(2000, 2)
    table = {"g": np.array(list("abcdefgh") * 250), "x": X[:, 0], "z": X[:, 1], "y": y}
    post, row = eqk.fit(table, "y ~ g + s(x) + z"), {"g": "c", "x": 0.3, "z": 1.0}
    model, array = Ridge().fit(X, y), np.array([[0.3, 1.0]])
    peer = Peer(
        "scikit-learn `Ridge`, of an array",
        lambda: model.predict(array),
        # It has neither the category nor the curve, so ours is checked against a pass.
        lambda ours, _: assert_close(ours, post.predict([row]), 1e-12),
        target=1,
    )
    title = "`predict` of one row as a dict: a category, a spline and a slope"
    yield Case(title, lambda: post.predict(row), [peer], calls=500)


def update_and_sample(scale: float) -> Iterator[Case]:
    """Take one step of Thompson sampling."""
    X, y = regression(201, 10)
    post, rng = eqk.fit(X[1:], y[1:], alpha=1.0, beta=1.0), np.random.default_rng(0)
    inputs = np.column_stack([np.ones(len(X)), X])
    precision = inputs[1:].T @ inputs[1:] + np.diag([0.0] + [1.0] * X.shape[1])
    cross, x = inputs[1:].T @ y[1:], inputs[0]

    def run(seed: Any = rng) -> np.ndarray:
        return eqk.update(post, X[:1], y[:1]).sample(X[:1], seed=seed)

    def plain(seed: Any = rng) -> np.ndarray:
        lower = np.linalg.cholesky(precision + np.outer(x, x))
        half = scipy.linalg.solve_triangular(lower, cross + x * y[0], lower=True)
        white = np.random.default_rng(seed).standard_normal(len(x))
        return x @ scipy.linalg.solve_triangular(lower.T, half + white)

    # One seed gives both the same draw, since both have the intercept first and a triangular root.
    peer = Peer("NumPy", plain, lambda *_: assert_close(run(1)[0, 0], plain(1), 1e-9), 1 / 5)
    yield Case("`update` by one row and `sample`, 10 columns", run, [peer], calls=50)


def cholesky(scale: float) -> Iterator[Case]:
    """Factor a large matrix and solve for many right-hand sides."""
    from eqk._numerics import linalg  # private, so an older commit may lack it

    order, sides = scaled(4096, scale, power=3), scaled(1000, scale, power=3)
    a, b = features(order, order), features(order, sides, seed=1)
    a = a + a.T + order * np.eye(order)
    peer = Peer(
        "SciPy `cho_factor`, `cho_solve`",
        lambda: scipy.linalg.cho_solve(scipy.linalg.cho_factor(a, lower=True), b),
        lambda ours, theirs: assert_close(ours, theirs, 1e-12),
        target=1,
    )
    yield Case(
        f"Cholesky and solve, order {order:,}, {sides:,} right-hand sides",
        lambda: linalg.solve(linalg.cholesky(a), b),
        [peer],
        flops=order**3 / 3 + 2 * order**2 * sides,
        output_bytes=a.nbytes + b.nbytes,
    )
