"""A small panel, models of it, and a way to force either form."""

import contextlib
from unittest import mock

import numpy as np
import pytest

from eqk._forms import choose
from eqk._posterior.posterior import model_of
from eqk.basis import Categorical, Fourier, Linear, Spline

pd = pytest.importorskip("pandas")


@contextlib.contextmanager
def in_form(form):
    with mock.patch.object(choose, "LEAST_ELIMINATED", 1 if form == "levels" else 10**9):
        yield


def form_of(post):
    return model_of(post).solution.covariance.form


def panel(n=300, units=24, seed=0):
    """Units 0 to 2 have one row each. `island` and `unit` fall into two unconnected halves."""
    rng = np.random.default_rng(seed)
    unit, year = rng.integers(3, units, n), rng.integers(0, 5, n)
    unit[:3] = [2, 0, 1]
    effects = rng.normal(size=(3, units))[:, unit]
    x, t = 3 + effects[0] + rng.normal(size=n), rng.random(n)
    y = x * (1 + effects[1] / 2) + 2 * effects[2] + year / 3 + np.sin(6 * t) + rng.normal(size=n)
    columns = {"unit": unit, "year": year, "x": x, "t": t, "y": 50 + y, "y2": np.cos(y) + t}
    columns.update(w=rng.uniform(0.5, 2, n), ever=unit % 3, island=year % 2 + 2 * (unit % 2))
    columns.update(name=[f"u{u}" for u in unit], region=unit // 6, big=np.maximum(unit, 3))
    return pd.DataFrame(columns)


def flat(column, **options):
    return Categorical(column, alpha=0, **options)


X, UNIT = Linear("x", alpha=0), Categorical("unit")
SPLINE = Spline("t", size=6)
MODELS = {
    "flat": {"basis": X + flat("unit")},
    "flat alone": {"basis": flat("name")},
    "flat alone, no intercept": {"basis": flat("unit"), "intercept": False},
    "two ways": {"basis": flat("year") + X + flat("name", reference="u7"), "weights": "w"},
    "no intercept": {
        "basis": X + flat("unit") + Linear("t", alpha=2),
        "intercept": False,
        "beta": 1,
    },
    "random": {"basis": X + UNIT + SPLINE, "alpha": 0.7, "beta": 1.3, "weights": "w"},
    "random, no intercept": {"basis": UNIT + X, "alpha": 0.1, "beta": 2, "intercept": False},
    "random, learnt": {"basis": X + UNIT},
    "noise learnt": {"basis": X + UNIT, "alpha": 0.5},
    "crossed, learnt": {"basis": Categorical("year") + UNIT + SPLINE + X, "weights": "w"},
    "flat, spline learnt": {"basis": flat("unit") + SPLINE + X},
    "random slopes": {"basis": X + UNIT + UNIT * Linear(["x", "t"]), "alpha": 2, "beta": 1},
    "random slopes, learnt": {"basis": X + UNIT + Linear("x") * UNIT},
    "slopes alone, learnt": {"basis": Linear("x") * UNIT + Fourier("t", period=1)},
    "flat slopes": {"basis": X + flat("big") + X * flat("big") + flat("year"), "weights": "w"},
    "flat, slopes learnt": {"basis": X + flat("unit") + Linear("x") * UNIT},
    "targets, learnt": {"basis": X + UNIT + flat("year"), "y": ["y", "y2"], "weights": "w"},
    "targets": {"basis": X + flat("unit") + flat("year"), "y": ["y2", "t", "y"]},
    "absorbed": {"basis": Linear(["x", "ever"], alpha=0) + flat("unit")},
    "disconnected": {"basis": flat("island") + flat("unit") + X},
    "nested": {"basis": X + flat("unit") + flat("region"), "intercept": False},
    "slopes of one row": {"basis": flat("unit") + X * flat("unit")},
    "a listed level without rows": {
        "basis": X + flat("unit", levels=range(26, -1, -1), reference=5)
    },
}
for options in MODELS.values():
    options.setdefault("y", "y")
