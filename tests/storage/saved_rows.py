"""Rows and functions behind the saved models in tests/data. They must never change."""

import datetime as dt
import decimal
import uuid

import numpy as np
import pytest

import eqk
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

LEVELS = [
    "naïve",
    2**70,
    True,
    -2.5,
    float("inf"),
    b"\x00\xff",
    decimal.Decimal("1.10"),
    uuid.UUID(int=7),
    dt.datetime(2024, 2, 29, 1, 2, 3, 4),
    dt.time(23, 59, 1, 5),
    dt.timedelta(days=-3, microseconds=1),
    ("a", (1, 0.5)),
]


def ripples(x):
    return np.column_stack([np.sin(x[:, 0] * x[:, 1]), np.abs(x[:, -1])])


def folds(x):
    return np.abs(x[:, :2] - 0.25)


def numbers(start, stop):
    """Return (X, y, weights) of these rows of an endless data set, the same on every machine."""
    i = np.arange(start, stop)
    X = np.column_stack([i * 37 % 101 / 50 - 1, i * 53 % 103 / 51 - 1, i * 71 % 107 / 53 - 1])
    noise = (i * i * 29 + i * 11) % 97 / 97 - 0.5
    y = 3 + X[:, 0] - 2 * X[:, 1] ** 2 + 4 * X[:, 2] ** 3 + i % 3 + 0.3 * noise
    return X, y, 0.5 + i % 4 / 2


def columns(start, stop):
    """Return the same rows by name, beside labels. Shop "west" opens at row 200."""
    X, i = numbers(start, stop)[0], np.arange(start, stop)
    shops = np.array(["north", "east", "south", "west"], dtype=object)
    return {
        **dict(zip("abc", X.T, strict=True)),
        "shop": shops[np.where((i >= 200) & (i % 5 == 0), 3, i % 3)],
        "grade": i % 7 % 3,
        "tag": np.fromiter(LEVELS, dtype=object)[i % 13 % 12],
    }


def objects(start, stop):
    return np.column_stack([column.astype(object) for column in columns(start, stop).values()])


def table(start, stop):
    return pytest.importorskip("pandas").DataFrame(columns(start, stop))


def every_term():
    return (
        Linear(["a", "b"], standardize=True, alpha=0.5)
        + Polynomial("b", degree=3, alpha=1.0)
        + Gaussian(["a", "c"], centers=[[-0.5, 0], [0.5, 0.25], [0, -1]], width=0.7, alpha=2.0)
        + Sigmoid("a", centers=3, alpha=3.0)
        + Fourier("b", period=1.5, order=2, alpha=4.0)
        + RandomFourier(["b", "c"], size=5, lengthscale=0.8, seed=11, alpha=5.0)
        + Spline("c", size=7)
        + Categorical("shop", alpha=0.25)
        + Categorical("grade", levels=[2, 0, 1], alpha=0)
        + Categorical("tag", alpha=6.0)
        + Custom(ripples, 2, alpha=7.0)
    )


def fit_every_term(stop, basis):
    _, y, weights = numbers(0, stop)
    return eqk.fit(table(0, stop), y, basis=basis, weights=weights, missing="drop")


def fit_constant(stop):
    X, y, _ = numbers(0, stop)
    return eqk.fit(X, y, basis=Constant() + Linear(), alpha=0.5, beta=4.0, intercept=False)
