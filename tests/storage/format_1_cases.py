"""The models in tests/data/format-1, which release 461a45c saved.

tools/save_released.py runs this file on the release that wrote them, so it may use only what that
release has. A case must never change.
"""

import datetime as dt
import decimal
import uuid

import numpy as np
import pytest
from saved_cases import Case
from saved_rows import LEVELS, columns, folds, numbers, ripples
from scipy import sparse

from eqk.basis import (
    Categorical,
    Constant,
    Custom,
    Fourier,
    Gaussian,
    Linear,
    Polynomial,
    RandomFourier,
    Sigmoid,
    Spline,
)


def plain(start, stop):
    return *numbers(start, stop)[:2], None


def zero_weights(start, stop):
    X, y, weights = numbers(start, stop)
    return X, y, weights * (np.arange(start, stop) % 9 > 0)


def one_column(start, stop):
    X, y, _ = numbers(start, stop)
    return X[:, 2], y, None


def holes(start, stop):
    (X, y, _), i = numbers(start, stop), np.arange(start, stop)
    X[i % 11 == 0, 1] = np.nan
    return X, y, None


def holes_in_targets(start, stop):
    X, y, _ = holes(start, stop)
    y[np.arange(start, stop) % 13 == 5] = np.nan
    return X, y, None


def repeated(start, stop):
    X, y, _ = numbers(start, stop)
    return np.column_stack([X[:, 0], 2 * X[:, 0], X[:, 1:]]), y, None


def with_a_constant(start, stop):
    X, y, _ = numbers(start, stop)
    return np.column_stack([X, np.full(len(X), 2.5)]), y, None


def nearly_repeated(start, stop):
    X, y, _ = numbers(start, stop)
    return np.column_stack([X[:, 0], X[:, 0] + X[:, 1] / 4096, X[:, 2]]), y, None


def sparse_rows(start, stop):
    X, y, _ = numbers(start, stop)
    return sparse.csr_array(np.eye(14)[np.arange(start, stop) % 14] * X[:, :1]), y, None


def frame(start, stop):
    pd = pytest.importorskip("pandas")
    _, y, weights = numbers(start, stop)
    return pd.DataFrame(columns(start, stop)).drop(columns="tag").assign(y=y, w=weights)


def table(start, stop):
    return frame(start, stop).drop(columns=["y", "w"]), numbers(start, stop)[1], None


def named_sides(start, stop):
    return frame(start, stop), "y", "w"


def labelled(*levels):
    """Return rows of a number and one of these levels. The last appears only after row 200."""

    def rows(start, stop):
        (X, y, _), i = numbers(start, stop), np.arange(start, stop)
        codes = np.where(i < 200, i % (len(levels) - 1), i % len(levels))
        labels = np.fromiter(levels, dtype=object)[codes]
        return np.column_stack([X[:, 0].astype(object), labels]), y, None

    return rows


def of_basis(basis, rows=plain, **options):
    return Case(rows, {"basis": basis, **options})


def of_levels(*levels):
    return of_basis(Linear(0) + Categorical(1, alpha=0.5), labelled(*levels))


CENTRES = [[-0.5, 0], [0.5, 0.25], [0, -1]]
CASES = {
    "linear": Case(plain, {}),
    "standardized": of_basis(Linear([2, 0], standardize=True)),
    "constant": of_basis(Constant() + Linear(), intercept=False),
    "polynomial": of_basis(Polynomial(2, degree=4) + Polynomial(1, degree=2, alpha=0)),
    "gaussian": of_basis(Gaussian(centers=5), one_column),
    "gaussian_centres": of_basis(
        Gaussian([0, 2], centers=CENTRES, width=0.7) + Gaussian([1, 2], centers=4), alpha=0.5
    ),
    "sigmoid": of_basis(Sigmoid(2, centers=4)),
    "fourier": of_basis(Fourier(2, period=3.0, order=2)),
    "random_fourier": of_basis(RandomFourier(size=6, lengthscale=0.8, seed=11), alpha=0.1),
    "spline": of_basis(Linear(0) + Spline(2, size=7)),
    "spline_knots": of_basis(Spline(2, knots=np.linspace(-2.5, 2.5, 11)), intercept=False),
    "custom": Case(
        plain, {"basis": Custom(ripples, 2) + Custom(folds, 2), "alpha": 1.0}, (ripples, folds)
    ),
    "no_features": of_basis(Polynomial(degree=0)),
    "no_rows": Case(plain, {"alpha": 2.0, "beta": 3.0, "intercept": False}, count=0),
    "given_precisions": Case(plain, {"alpha": 2.0, "beta": 3.0}),
    "weights": Case(zero_weights, {}),
    "dropped_rows": Case(holes, {"missing": "drop"}),
    "dropped_targets": Case(holes_in_targets, {"missing": "drop"}),
    "flat": Case(plain, {"alpha": 0}),
    "dependent": Case(repeated, {"alpha": 0}),
    "constant_column": Case(with_a_constant, {"alpha": 0}),
    "fast_route": Case(plain, {"basis": Linear([0, 1]) + Spline(2, size=8)}, count=60_000),
    "stable_route": Case(nearly_repeated, {"alpha": 0}),
    "sparse": Case(sparse_rows, {"alpha": 1.0}),
    "table": Case(table, {}),
    "table_named_sides": of_basis(Linear(["c", "a"]) + Categorical("shop"), named_sides),
    "table_listed_levels": of_basis(
        Linear("a") + Categorical("grade", levels=[2, 0, 1], alpha=0), table
    ),
    "levels_text": of_levels("naïve", "", "日本", "a\0", "\ud800", "new"),
    "levels_integer": of_levels(-(2**63), 0, 2**63 - 1, 7),
    "levels_large_integer": of_levels(2**63, 2**70, 1, 5),
    "levels_truth": of_levels(False, True, True),
    "levels_float": of_levels(-2.5, 0.1, float("inf"), 0.3),
    "levels_date": of_levels(*(dt.date(year, 2, 28) for year in (1, 1969, 9999, 2024))),
    "levels_datetime": of_levels(*(dt.datetime(2024, 2, 29, 1, 2, 3, k) for k in range(4))),
    "levels_time": of_levels(*(dt.time(23, 59, 1, k) for k in range(4))),
    "levels_timedelta": of_levels(*(dt.timedelta(days=-3, microseconds=k) for k in range(4))),
    "levels_bytes": of_levels(b"\x00\xff", b"", b"a", b"b"),
    "levels_decimal": of_levels(*map(decimal.Decimal, ["1.10", "-2.5", "0.001", "7.25"])),
    "levels_uuid": of_levels(*(uuid.UUID(int=k) for k in range(4))),
    "levels_tuple": of_levels(("a", 1), ("a", 2), ("b", 0.5), ("c", 1)),
    "levels_mixed": of_levels(*LEVELS, "new"),
}
