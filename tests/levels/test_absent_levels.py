"""Rows without a level or a group, and batches that lack levels or have no row that counts."""

import contextlib
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk
from eqk._forms import choose
from eqk._posterior.posterior import model_of

pd = pytest.importorskip("pandas")

GIVEN = {"alpha": 0.5, "beta": 2}
LEVELS = 8
COLUMNS = [f"c{j}" for j in range(24)]
WIDE = f"Linear({', '.join(COLUMNS)})"


@contextlib.contextmanager
def in_form(form):
    eliminated, wide = (1 if form == own else 10**9 for own in ("levels", "dual"))
    with mock.patch.multiple(choose, LEAST_ELIMINATED=eliminated, LEAST_WIDE=wide):
        yield


def table(n=48, levels=LEVELS, seed=0):
    rng = np.random.default_rng(seed)
    g, h, x = np.arange(n) % levels, np.arange(n) // levels % 3, rng.normal(size=n)
    y = 2 * x + np.sin(g) + h * np.cos(g) + rng.normal(size=n)
    wide = pd.DataFrame(rng.normal(size=(n, len(COLUMNS))), columns=COLUMNS)
    return wide.assign(g=g * 1.0, h=h, k=rng.integers(0, 4, n), x=x, y=y, w=1)


def dummies(*columns):
    cells = np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
    return np.eye(cells.max() + 1)[cells]


def ridge(flat, penalised, y, rows=slice(None)):
    """Return every row's prediction from some of the rows."""
    Z = np.column_stack([np.ones(len(y)), *flat, *penalised])
    width = sum(own.shape[1] for own in penalised)
    penalty = np.eye(Z.shape[1])[Z.shape[1] - width :] * (GIVEN["alpha"] / GIVEN["beta"]) ** 0.5
    return Z @ np.linalg.lstsq(np.vstack([Z[rows], penalty]), [*y[rows], *[0] * width], None)[0]


@pytest.mark.parametrize("form", ["dense", "levels", "dual"])
@pytest.mark.parametrize("lacking", [["g"], ["k", "y"], ["k", "x"], ["k", "w"]])
def test_a_dropped_row_without_a_group_has_no_prediction(form, lacking, backend):
    whole = table(20, 10)
    d, group = whole.astype(float), lacking[0]
    d.loc[3, lacking] = np.nan
    with in_form(form):
        post = eqk.fit(d, f"y ~ x + re(g) + {WIDE}", weights="w", missing="drop", **GIVEN)
    assert model_of(post).solution.covariance.form == form
    found = eqk.leave_group_out(post, d, groups=group, weights="w").prediction
    expected, y = np.full(20, np.nan), whole.y.to_numpy()
    for label in d[group].dropna().unique():
        own, kept = d[group] == label, (d[group] != label) & (d.index != 3)
        expected[own] = ridge([whole.x], [dummies(whole.g), whole[COLUMNS]], y, kept)[own]
    assert_allclose(found, expected, atol=1e-9)


def test_a_missing_level_among_500(backend):
    d = table(1500, 500)
    d.loc[7, "g"] = np.nan
    post = eqk.fit(d, "y ~ x + re(g)", missing="drop", **GIVEN)
    found = eqk.leave_group_out(post, d, groups="g").prediction
    assert np.flatnonzero(np.isnan(found)).tolist() == [7]
    without = eqk.fit(d[d.g != 499], "y ~ x + re(g)", missing="drop", **GIVEN)
    assert_allclose(found[d.g == 499], without.predict(d[d.g == 499]))
    absorbed = eqk.fit(d, "y ~ x | g", missing="drop")
    found = eqk.leave_group_out(absorbed, d, groups="g")
    assert np.isnan(found.prediction).all()
    assert_allclose(found.coef[-1, 0], eqk.fit(d[d.g < 499].dropna(), "y ~ x | g").coef[0])


def fitted_values(formula, d):
    g, h, cells, y = dummies(d.g), dummies(d.h), dummies(d.g, d.h), d.y.to_numpy()
    flat, penalised = {
        f"y ~ re(g) + {WIDE}": ([], [g, d[COLUMNS]]),
        "y ~ x | g + h": ([d.x, g, h], []),
        "y ~ C(g) * C(h)": ([cells], []),
        "y ~ re(g) + re(h)": ([], [g, h]),
        "y ~ re(g) + re(g):re(h)": ([], [g, cells]),
    }[formula]
    return ridge(flat, penalised, y)


FORMULAS = ["y ~ x | g + h", "y ~ C(g) * C(h)", "y ~ re(g) + re(h)", "y ~ re(g) + re(g):re(h)"]
BATCHES = {
    "lacks levels": lambda d: d[(d.g > 2) & (d.h > 0)],
    "swaps a level for one of no weight": lambda d: d.assign(g=d.g + 1, w=(d.g < LEVELS - 1) * 1),
    "has no rows": lambda d: d[:0],
    "has no weight": lambda d: d.assign(w=0, g=d.g + 3),
    "has no targets": lambda d: d.assign(y=np.nan),
    "has no levels": lambda d: d.assign(g=np.nan),
}


@pytest.mark.parametrize("form", ["dense", "levels"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_a_batch_adds_only_its_rows_that_count(form, formula, backend):
    old, options = table(), {"weights": "w", "missing": "drop"}
    with in_form(form):
        post = eqk.fit(old, formula, **options, **GIVEN)
        for name, make in BATCHES.items():
            new = make(table(seed=1))
            both = pd.concat([old, new[new.w > 0].dropna()])
            more = eqk.accumulate(new, formula, **options)
            for found in (
                eqk.update(post, new, weights="w"),
                eqk.fit(post.moments + more, **GIVEN),
                eqk.fit(0.5 * more + 0.5 * more + post.moments, **GIVEN),
                eqk.fit(lambda: iter([new, old]), formula, **options, **GIVEN),  # noqa: B023
            ):
                assert found.effective_rows == len(both), name
                assert found.feature_names == post.feature_names, name
                assert_allclose(found.predict(both), fitted_values(formula, both), err_msg=name)


@pytest.mark.parametrize("formula", ["y ~ re(g) + re(g):re(h)", "y ~ x | g"])
def test_updates_of_400_levels(formula):
    old, new = table(1200, 400), table(50, 25, seed=1)
    post, both = eqk.fit(old, formula, **GIVEN), pd.concat([old, new])
    assert model_of(post).solution.covariance.form == "levels"
    assert_allclose(eqk.update(post, old[:0]).coef, post.coef, atol=1e-12)
    expected = eqk.fit(both, formula, **GIVEN).predict(both)
    assert_allclose(eqk.update(post, new).predict(both), expected, atol=1e-9)


@pytest.mark.parametrize("batch", BATCHES)
def test_a_batch_beside_held_rows(batch, backend):
    formula, options = f"y ~ re(g) + {WIDE}", {"weights": "w", "missing": "drop", **GIVEN}
    old, new = table()[::5], BATCHES[batch](table(seed=1)[:16:3])
    both = pd.concat([old, new[new.w > 0].dropna()])
    with in_form("dual"):
        post = eqk.fit(old, formula, **options)
        found = eqk.update(post, new, weights="w")
        added = post.moments + eqk.accumulate(new, formula, weights="w", missing="drop")
    assert model_of(found).solution.covariance.form == "dual"
    for own in (found, eqk.fit(added, **GIVEN)):
        assert_allclose(own.predict(both), fitted_values(formula, both))
