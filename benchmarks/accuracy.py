"""Print, as Markdown, the correct digits of eqk and its peers on NIST's linear regression sets.

Run with ``EQK_REFERENCE_DATA`` naming the folder that holds ``nist/``.
"""

import json
import os
import sys
import warnings
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from numpy.typing import NDArray
from sklearn.linear_model import LinearRegression

import eqk

Array = NDArray[np.float64]

SETS = ("Norris", "NoInt1", "Longley", "Filip", "Wampler1", "Wampler2", "Wampler3")
CERTIFIED_DIGITS = 15


def _design(X: Array, intercept: bool) -> Array:
    return np.column_stack([np.ones(len(X)), X]) if intercept else X


def _exact(X: Array, y: Array, intercept: bool) -> Array:
    """Solve the normal equations in fractions, so that only the inputs have been rounded."""
    rows = np.frompyfunc(Fraction, 1, 1)(np.column_stack([_design(X, intercept), y]))
    system = rows[:, :-1].T @ rows
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(np.float64)


def _eqk(X: Array, y: Array, intercept: bool) -> Array:
    post = eqk.fit(X, y, alpha=0, intercept=intercept)
    return np.r_[post.intercept, post.coef] if intercept else post.coef


def _normal_equations(X: Array, y: Array, intercept: bool) -> Array:
    design = _design(X, intercept)
    return np.linalg.solve(design.T @ design, design.T @ y)


def _lstsq(X: Array, y: Array, intercept: bool) -> Array:
    return np.linalg.lstsq(_design(X, intercept), y, rcond=None)[0]


def _scikit_learn(X: Array, y: Array, intercept: bool, **options: float) -> Array:
    model = LinearRegression(fit_intercept=intercept, **options).fit(X, y)
    return np.r_[model.intercept_, model.coef_] if intercept else model.coef_


def _statsmodels(method: str) -> Callable[[Array, Array, bool], Array]:
    return lambda X, y, intercept: sm.OLS(y, _design(X, intercept)).fit(method=method).params


SOLVERS = {
    "Exact": _exact,
    "eqk": _eqk,
    "NumPy, normal equations": _normal_equations,
    "NumPy `lstsq`": _lstsq,
    "scikit-learn": _scikit_learn,
    "scikit-learn, `tol=0`": partial(_scikit_learn, tol=0),
    "statsmodels": _statsmodels("pinv"),
    "statsmodels, QR": _statsmodels("qr"),
}


def correct_digits(found: Array, certified: Array) -> float:
    """Return −log10 of the worst relative error, between 0 and the digits that NIST certifies."""
    error = np.abs(found / certified - 1).max()
    return max(0.0, -float(np.log10(max(error, 10.0**-CERTIFIED_DIGITS))))


def measure(folder: Path, name: str) -> list[float]:
    """Return each solver's correct digits on one set; all get the same float64 columns."""
    certified = json.loads((folder / f"{name}.json").read_text())
    rows = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    y, X = rows[:, 0], rows[:, 1:]
    if certified["degree"]:
        X = X ** np.arange(1, certified["degree"] + 1)
    coef = np.array(certified["coef"], dtype=float)
    with warnings.catch_warnings(action="ignore"):  # of exact fits and of ill-conditioning
        found = [solve(X, y, certified["intercept"]) for solve in SOLVERS.values()]
    return [correct_digits(estimate, coef) for estimate in found]


def main() -> None:
    """Print the table and the versions that it was measured with."""
    folder = os.environ.get("EQK_REFERENCE_DATA")
    if not folder:
        sys.exit("Set EQK_REFERENCE_DATA to the folder that holds nist/; see tests/data/README.md.")
    print("| Set |", " | ".join(SOLVERS), "|")
    print("|---|" + "--:|" * len(SOLVERS))
    for name in SETS:
        digits = measure(Path(folder) / "nist", name)
        print(f"| {name} |", " | ".join(f"{value:.1f}" for value in digits), "|")
    packages = ("eqk", "numpy", "scipy", "scikit-learn", "statsmodels")
    print("\n" + ", ".join(f"{package} {version(package)}" for package in packages))


if __name__ == "__main__":
    main()
