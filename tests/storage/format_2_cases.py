"""The models in tests/data/format-2, which release 4a90e8a saved.

tools/save_released.py runs this file on the release that wrote them, so it may use only what that
release has. A case must never change.
"""

import format_1_cases as earlier
import numpy as np
import pytest
from format_1_cases import of_basis, of_levels, plain
from saved_cases import Case
from saved_rows import columns, folds, numbers
from scipy import sparse

from eqk.basis import Categorical, Custom, Fourier, Gaussian, Linear, RandomFourier, Spline

REPEATED = """
    linear standardized constant polynomial gaussian gaussian_centres sigmoid fourier random_fourier
    spline spline_knots custom no_features no_rows given_precisions weights dropped_rows
    dropped_targets flat dependent constant_column fast_route stable_route sparse table
    table_named_sides table_listed_levels levels_text levels_integer levels_datetime levels_mixed
"""


def two_targets(start, stop):
    X, y, weights = numbers(start, stop)
    return X, np.column_stack([y, np.cos(3 * y) + X[:, 0]]), weights


def incomplete_targets(start, stop):
    X, y, weights = two_targets(start, stop)
    y[np.arange(start, stop) % 13 == 5] = np.nan
    return X, y, weights


def skewed(start, stop):
    X, y, _ = numbers(start, stop)
    return np.exp(4 * X[:, 2]), y, None


def unlike_units(start, stop):
    X, y, _ = numbers(start, stop)
    return X * [1e4, 1, 1e-2], y, None


def with_codes(count):
    """Return rows of three numbers, one of `count` levels, and one of three."""

    def rows(start, stop):
        (X, y, weights), i = numbers(start, stop), np.arange(start, stop)
        codes = i * 7 % count
        effect = np.sin(codes) + np.cos(codes) * X[:, 0]
        return np.column_stack([X, codes, i % 3]), y + effect, weights

    return rows


def wide(start, stop):
    (X, y, weights), i = numbers(start, stop), np.arange(start, stop)[:, None]
    j = np.arange(400)
    return X[:, j % 3] + (i * i * 13 + i * j * j * 7 + j * 29) % 211 / 211 - 0.5, y, weights


def wide_sparse(start, stop):
    X, y, _ = wide(start, stop)
    kept = (np.arange(start, stop)[:, None] + np.arange(400)) % 40 == 0
    kept[:, :3] = True
    return sparse.csr_array(X * kept), y, None


def wide_two_targets(start, stop):
    return wide(start, stop)[0], two_targets(start, stop)[1], None


def frame(start, stop):
    """Return a table with columns of many kinds, and some odd names."""
    pd = pytest.importorskip("pandas")
    (X, y, weights), i = numbers(start, stop), np.arange(start, stop)
    hours = pd.to_datetime(1711584000 + 3600 * i, unit="s", utc=True)  # the clocks change at row 73
    known = {name: column for name, column in columns(start, stop).items() if name != "tag"}
    return pd.DataFrame(
        {
            **known,
            "y": y + 8,
            "y2": np.cos(3 * y) + X[:, 0],
            "daily": y / 4 + 2 * np.sin(2 * np.pi * i / 24),
            "w": weights / 1000,
            "p": 2 + X[:, 0],
            "odd name": 2 + X[:, 1],
            "a-b": 2 + X[:, 2],
            "b/2": 3 + X[:, 1] ** 2,
            "x:z": i % 5,
            "flag": i % 5 < 2,
            "firm": i * 5 % 11,
            "year": 2020 + i % 4,
            "unit": i * 7 % 400,
            "when": hours.tz_convert("Europe/Berlin"),
            "naive": hours.tz_localize(None),
            "month": pd.PeriodIndex([pd.Period("2024-01", "M") + k % 4 for k in i.tolist()]),
            "band": pd.cut(X[:, 2], [-2, -0.5, 0.25, 2]),
            "size": pd.Categorical.from_codes(i % 3, ["small", "medium", "large"], ordered=True),
        }
    )


def named(y="y", weights=None):
    return lambda start, stop: (frame(start, stop), y, weights)


def of_table(basis, y="y", **options):
    return of_basis(basis, named(y), **options)


def of_formula(formula, weights=None, count=120):
    return Case(named(None, weights), {}, count=count, formula=formula)


def embedded(start, stop):
    pa, (X, y, _) = pytest.importorskip("pyarrow"), numbers(start, stop)
    return pa.table({"emb": pa.FixedSizeListArray.from_arrays(X.ravel(), 3), "y": y}), "y", None


def by_level(basis, count=400, **options):
    return Case(with_codes(count), {"basis": basis, **options}, count=1000)


FEW = with_codes(4)
CASES = {
    **{name: earlier.CASES[name] for name in REPEATED.split()},
    # Forms
    "by_level_flat": by_level(Linear([0, 1]) + Categorical(3) + Categorical(4), alpha=0),
    "by_level_slopes": by_level(
        Linear(0) + Spline(2, size=5) + Categorical(3) + Linear(0) * Categorical(3), count=200
    ),
    "by_level_discounted": Case(
        with_codes(400), {"basis": Linear(0) + Categorical(3)}, count=1000, forget=0.5
    ),
    "by_level_fast": Case(
        with_codes(400), {"basis": Linear([0, 1]) + Categorical(3)}, count=60_000
    ),
    "wide": Case(wide, {"beta": 4.0}, count=8),
    "wide_flat_part": Case(
        wide, {"basis": Linear(0, alpha=0) + Linear(list(range(1, 400))), "beta": 4.0}, count=8
    ),
    "wide_sparse": Case(wide_sparse, {"alpha": 2.0, "beta": 4.0}, count=20),
    "wide_targets": Case(wide_two_targets, {"alpha": 2.0, "beta": 4.0}, count=8),
    # Sums
    "targets": Case(two_targets, {}),
    "targets_dropped": Case(incomplete_targets, {"missing": "drop"}),
    "targets_named": of_table(Linear(["a", "c"]), ["y", "y2"]),
    "weights_column": Case(named("y", "w"), {"basis": Linear(["a", "c"])}),
    "forgetting": Case(plain, {}, forget=0.5),
    # Terms
    "product_tensor": of_basis(Spline(1, size=4) * Spline(2, size=5), alpha=0.5),
    "product_by_level": of_basis(Categorical(3) + Spline(2, size=5) * Categorical(3), FEW),
    "product_flat": of_basis(
        Categorical(3, reference=2) + Linear(0) + Linear(0) * Categorical(3), FEW, alpha=0
    ),
    "product_custom": Case(
        FEW, {"basis": Custom(folds, 2) * Categorical(3), "alpha": 1.0}, (folds,)
    ),
    "spline_cyclic": of_basis(Spline(2, size=6, period=2.5)),
    "spline_quantile": of_basis(Spline(size=7, knots="quantile"), skewed),
    "spline_skewed": of_basis(Spline(size=12), skewed),
    "unlike_units": Case(unlike_units, {}),
    "gaussian_default_width": of_basis(Gaussian([0, 1], centers=4), unlike_units, alpha=0.5),
    "gaussian_widths": of_basis(Gaussian([0, 2], centers=4, width=[0.5, 2.0]), alpha=0.5),
    "random_fourier_default": of_basis(RandomFourier(size=6), unlike_units, alpha=0.5),
    "random_fourier_lengthscales": of_basis(
        RandomFourier(size=6, lengthscale=[1e4, 2.0, 1e-2]), unlike_units, alpha=0.5
    ),
    "levels_unsigned": of_levels(2**63, 2**64 - 1, 1, 5),
    # Columns
    "zoned_fourier": of_table(Fourier("when", period=1.0, order=2), "daily"),
    "zoned_cyclic": of_table(Spline("when", size=6, period=1.0), "daily"),
    "zoned_trend": of_table(Linear("when", alpha=0) + Fourier("when", period=1.0), "daily"),
    "naive_fourier": of_table(Fourier("naive", period=1.0, order=2), "daily"),
    "pandas_levels": of_table(Categorical("month") + Categorical("band") + Categorical("size")),
    "list_column": Case(embedded, {}),
    "derived": of_table(
        Linear(["log(p)", "log1p(p)", "sqrt(p)", "I(p**2)", "I(p**-0.5)", "I(c**3)"]), alpha=1.0
    ),
    "derived_odd_names": of_table(
        Linear(["log(odd name)", "log(a-b)", "sqrt(b/2)", "I(p**(1/3))", "I(a-b**2)"]), alpha=1.0
    ),
    "derived_backticks": of_table(
        Linear(["log(`odd name`)", "I(`a-b`**2)", "log( p )"]) + Spline("sqrt(a-b)", size=5)
    ),
    "derived_target": of_table(Linear(["a", "c"]), "log(y)"),
    "derived_odd_target": of_table(Linear(["a", "b"]), "log(a-b)"),
    "derived_weights": Case(named("y", "I(p**-2)"), {"basis": Linear(["a", "c"])}),
    "crossed": of_table(Linear("c") + Categorical("firm:year") + Categorical("`x:z`:flag")),
    # Formulas
    "formula": of_formula("log(y) ~ flag * a + s(c, size=6) + re(shop) | firm + year", "w"),
    "formula_levels": of_formula("y ~ size + month + C(grade, reference=2) + c:flag"),
    "formula_odd_names": of_formula(
        "sqrt(y) ~ log(`odd name`) + log(`a-b`) + I(p**(1/3)) + I(`b/2`^2) + C(`x:z`)"
    ),
    "formula_nested": of_formula("y ~ 0 + flag/c + Fourier(b, period=3.0)"),
    "formula_crossed": of_formula("y ~ a + c | firm:year + `x:z`:flag"),
    "formula_random_cells": of_formula("y ~ re(grade) + re(grade):re(shop)"),
    "formula_references": of_formula("y ~ 0 + C(grade, reference=2) + c:C(year, reference=2021)"),
    "formula_targets": of_formula("y + y2 ~ a + s(c, size=5) + re(firm)"),
    "formula_by_level": of_formula("y ~ a + c | unit + grade", "w", count=1000),
}
