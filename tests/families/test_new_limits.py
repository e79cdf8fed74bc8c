"""The limits of new rows in a fit with separated rows, against a linear program."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import optimize

import eqk

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore::eqk.RankWarning")

FORMS = {
    "dense": {},
    "levels": {"LEAST_ELIMINATED": 5},
    "crossed": {"LEAST_CROSSED": 1},
}
COLUMNS = {  # beside those of g and h
    "y ~ x | g + h": lambda rows: [rows.x],
    "y ~ x + a + b + c | g + h": lambda rows: [rows.x, rows.a, rows.b, rows.c],
    "y ~ u + v + c | g + h": lambda rows: [rows.u, rows.v, rows.c],
    "y ~ C(g):x | g + h": lambda rows: [rows.x * (rows.g == i) for i in range(8)],
}


def limits(X, y, most, new):
    """Return ±∞ for each new row that every way to the limit takes there, 0 if it stays, or NaN."""
    sides = 1.0 * (y == most) - (y == 0)
    ways = {
        "A_ub": -(sides[:, None] * X)[sides != 0],
        "b_ub": np.zeros(np.count_nonzero(sides)),
        "A_eq": X[sides == 0],
        "b_eq": np.zeros(np.count_nonzero(sides == 0)),
        "bounds": (-1, 1),
    }
    rises, falls = (
        np.array([optimize.linprog(-side * row, **ways).fun < -1e-7 for row in new])
        for side in (1, -1)
    )
    return np.select([rises & falls, rises, falls], [np.nan, np.inf, -np.inf], 0)


def drawn(rng, n, mixing):
    """The levels lie in three markets, which few rows join."""
    g, (a, b, c) = rng.permutation(n) % 8, rng.random((3, n)) < 0.06
    at_home = g % 3 * 2 + rng.integers(2, size=n)
    h = np.where(rng.random(n) < mixing, rng.integers(6, size=n), at_home)
    u, v = rng.lognormal(size=(2, n)) * [a | b, b] * [[1e3], [1e-2]]
    columns = {"x": rng.normal(size=n), "a": 1.0 * a, "b": 1.0 * b, "c": 2.0 - c, "u": u, "v": v}
    return pd.DataFrame({"g": g, "h": h, **columns})


def found_limits(model, rows):
    eta = np.asarray(model.predict(rows, scale="link"))
    return np.where(np.isfinite(eta), 0, eta)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("form", FORMS)
def test_a_row_has_a_limit_if_every_way_there_agrees(form, seed, monkeypatch, tmp_path):
    for name, value in FORMS[form].items():
        monkeypatch.setattr(f"eqk._forms.choose.{name}", value)
    rng, formula = np.random.default_rng(seed), list(COLUMNS)[seed % 4]
    family, most = [("poisson", np.inf), ("binomial", 1)][seed // 4 % 2]
    rows = drawn(rng, 300, rng.choice([0, 0.03, 0.03, 0.5]))
    y = rng.poisson(2, len(rows)) if family == "poisson" else rng.integers(2, size=len(rows))
    if rng.random() < 0.7:
        y[rows.g % 3 != rows.h // 2] = 0
    y[(rows.g == rng.integers(8)) | (rows.h == rng.integers(8))] = 0
    y[(rows.a + rows.b > 0) | (rows.c == 1)] = 0
    if family == "binomial":
        y[(rows.g == rng.integers(8)) & (rows.a + rows.b == 0) & (rows.c == 2)] = 1
    new = pd.concat([drawn(rng, 30, 0.5), rows[:10]], ignore_index=True)
    new.loc[:7, ["a", "b", "u", "v"]] = [1, 1, 1e3, 1e-2]

    def dense(own):
        columns = np.column_stack(COLUMNS[formula](own)) / np.std(COLUMNS[formula](rows), axis=1)
        return np.hstack([np.eye(8)[own.g], np.eye(6)[own.h], columns])

    post = eqk.fit(rows.assign(y=y), formula, family=family)
    expected = limits(dense(rows), y, most, dense(new))
    eqk.save(post, tmp_path / "saved.eqk")
    eqk.export(post, tmp_path / "exported.eqk")
    for model in (post, eqk.load(tmp_path / "saved.eqk"), eqk.load(tmp_path / "exported.eqk")):
        assert_array_equal(found_limits(model, new), expected)
        assert np.isinf(found_limits(model, rows)).sum() == post.n_separated
    assert_array_equal(np.isinf(post.predictive(new).link), np.isinf(expected))


@pytest.mark.parametrize("reference", [0, 1], ids=["of zeros", "of counts"])
def test_limits_add_up_among_more_directions_than_there_are_probes(reference):
    rng, n = np.random.default_rng(0), 9000
    g, h, x = np.arange(n) % 600, rng.integers(40, size=n), rng.normal(size=n)
    a, b, c = 1.0 * (rng.random((3, n)) < 0.01)
    h[(g == 4 + reference) & (h == 7)] = 8
    h[g >= 590] = 40  # a market of its own
    is_zero = (g % 4 == reference) | (h == 7) | (a + b + c > 0)
    y = np.where(is_zero, 0, 1 + rng.poisson(2, n))
    rows = pd.DataFrame({"g": g, "h": h, "x": x, "a": a, "b": b, "c": c, "y": y})
    post = eqk.fit(rows, "y ~ x + a + b + c | g + h", family="poisson")
    assert_array_equal(post.predict(rows) == 0, is_zero)
    zeros = 4 + reference
    new = [
        (zeros, 3, 0, 0, -np.inf),
        (zeros, 7, 0, 0, -np.inf),
        (2, 3, 1, 1, -np.inf),
        (zeros, 7, 1, 1, -np.inf),
        (2, 3, -1, -2, np.inf),
        (2, 3, 0, 0, 0),
        (2, 3, 1, -1, np.nan),
        (zeros, 3, -1, 0, np.nan),
        (zeros, 40, 0, 0, np.nan),
        (590, 7, 0, 0, np.nan),
    ]
    new = pd.DataFrame(new, columns=["g", "h", "a", "b", "limit"]).assign(x=5.0, c=0.0)
    assert_array_equal(found_limits(post, new), new.limit)


@pytest.mark.parametrize("trend", ["", " + t"], ids=["alone", "beside an open direction"])
def test_a_level_at_a_bound_has_its_limit_where_all_else_is_determined(trend):
    rng, n = np.random.default_rng(0), 2000
    g, x = np.arange(n) % 50, rng.normal(size=n)
    y = np.select([g % 10 == 0, g % 10 == 1], [0, 1], rng.integers(2, size=n))
    rows = pd.DataFrame({"g": g, "x": x, "t": 2 * x, "y": y})
    post = eqk.fit(rows, f"y ~ x{trend} | g", family="binomial")
    new = pd.DataFrame({"g": [0, 1, 10, 11, 2, 10], "x": 9.0, "t": [18.0] * 5 + [0.0]})
    expected = [-np.inf, np.inf, -np.inf, np.inf, 0, np.nan if trend else -np.inf]
    assert_array_equal(found_limits(post, new), expected)


def test_dask_gives_the_same_limits():
    dd = pytest.importorskip("dask.dataframe")
    rng = np.random.default_rng(0)
    rows, new = drawn(rng, 300, 0.5), drawn(rng, 100, 0.5)
    rows["y"] = rng.poisson(2, len(rows)) * ((rows.g != 3) & (rows.u == 0) & (rows.c == 2))
    here, there = (
        eqk.fit(own, "y ~ u + v + c | g + h", family="poisson")
        for own in (rows, dd.from_pandas(rows, 3))
    )
    assert_array_equal(found_limits(there, dd.from_pandas(new, 2)), found_limits(here, new))


def test_a_level_with_its_own_spline_has_its_limit_between_its_rows():
    rng, n = np.random.default_rng(0), 600
    g, x = np.array(list("abc"))[np.arange(n) % 3], rng.normal(size=n)
    rows = pd.DataFrame({"g": g, "x": x, "y": rng.poisson(2, n) * (g != "b")})
    post = eqk.fit(rows[(g != "b") | (np.abs(x) < 1)], "y ~ g + g:s(x)", family="poisson")
    new = pd.DataFrame({"g": "b", "x": [-1.5, -0.5, 0.1, 1.5]})
    assert_array_equal(post.predict(new), [np.nan, 0, 0, np.nan])
