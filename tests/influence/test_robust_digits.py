"""robust_covariance against exact arithmetic, where the prior alone holds a direction."""

from functools import cache

import numpy as np
import pytest

import eqk
from eqk.basis import Categorical

mp = pytest.importorskip("mpmath").mp

pytestmark = pytest.mark.usefixtures("backend")

N = 6000
_rng = np.random.default_rng(0)
LEVELS, GROUPS = _rng.integers(4, size=N), _rng.integers(30, size=N)
TARGET = np.array([-1.0, 0.3, 2, -0.5])[LEVELS] + 0.05 * _rng.normal(size=N)


@cache
def exact(alpha, beta, kind, clustered):
    """Return Σ δ·δᵀ and S·A·S to 50 digits. A level's rows have the same inputs."""
    with mp.workdps(50):
        design = mp.matrix(np.column_stack([np.ones(4), np.eye(4)]).tolist())
        penalty = mp.diag([0, 1, 1, 1, 1]) * alpha / beta

        def precision(rows):
            return design.T * mp.diag(np.bincount(LEVELS[rows]).tolist()) * design + penalty

        def scores(rows, fitted):
            cells = [TARGET[rows & (level == LEVELS)].tolist() for level in range(4)]
            sums = [mp.fsum(cell) - len(cell) * fitted[j] for j, cell in enumerate(cells)]
            return design.T * mp.matrix(sums)

        every = np.ones(N, dtype=bool)
        inverse = precision(every) ** -1
        fitted, total = design * inverse * scores(every, [0] * 4), mp.zeros(5)
        for unit in range(30 if clustered else 4):
            if clustered:
                bread = precision(unit != GROUPS) ** -1 if kind == "jackknife" else inverse
                move = bread * scores(unit == GROUPS, fitted)
            else:
                move = inverse * design[unit, :].T
                if kind == "jackknife":
                    move /= 1 - (design[unit, :] * move)[0]
                move *= mp.norm([value - fitted[unit] for value in TARGET[unit == LEVELS].tolist()])
            total += move * move.T
        of_model = inverse * penalty * inverse / beta
        return [np.array(part.tolist(), dtype=float)[1:, 1:] for part in (total, of_model)]


@pytest.mark.parametrize("alpha", [0.8, 30])
@pytest.mark.parametrize("clustered", [False, True], ids=["rows", "groups"])
@pytest.mark.parametrize("kind", ["jackknife", "sandwich"])
def test_well_measured_random_levels_keep_nine_digits(kind, clustered, alpha):
    post = eqk.fit(LEVELS, TARGET, basis=Categorical(0), alpha=alpha, beta=400)
    found = eqk.robust_covariance(
        post, LEVELS, TARGET, groups=GROUPS if clustered else None, kind=kind
    )
    (expected, of_model), units = exact(alpha, 400, kind, clustered), 30 if clustered else N
    if kind == "sandwich":
        expected = expected * units / (units - 1) * (N - 1) / (N - post.dof)
    np.testing.assert_allclose(found, expected + of_model, rtol=1e-9)
    differences = np.diff(np.eye(4), axis=0)  # in which the model's large part cancels
    variances = [np.diag(differences @ own @ differences.T) for own in (found, expected + of_model)]
    np.testing.assert_allclose(*variances, rtol=1e-9)


def test_very_sparse_rows_keep_nine_digits_too():
    """In a balanced design a level's gain on another's rows has a closed form."""
    levels, size, ratio = 40, 150, 0.002
    codes = np.arange(N) % levels
    y = np.sin(codes) + 0.05 * np.random.default_rng(1).normal(size=N)
    post = eqk.fit(codes, y, basis=Categorical(0), alpha=400 * ratio, beta=400)
    gain = (np.eye(levels) - 1 / levels) / (size + ratio)
    residuals = y - y.mean() - (gain @ np.bincount(codes, y))[codes]
    expected = (gain * np.bincount(codes, residuals**2)) @ gain * N / (N - post.dof)
    expected += (ratio * gain @ gain + 1 / (levels * ratio)) / 400
    found = eqk.robust_covariance(post, codes, y, kind="sandwich")
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9 * expected.diagonal().min())
