"""The rows cannot show the α of a term that flat terms explain, so it is not learnt."""

import numpy as np
import pytest

import eqk
from eqk._posterior.posterior import model_of
from eqk.basis import Categorical, Linear, Spline

REFUSAL = "flat prior explain all of"


def panel(firms=30, industries=6, rows=600):
    rng = np.random.default_rng(0)
    firm, x = np.arange(rows) % firms, rng.normal(size=rows)
    effects = rng.normal(size=firms)[firm] + rng.normal(size=industries)[firm % industries]
    y = x + effects + rng.normal(size=rows)
    return {
        "firm": firm,
        "industry": firm % industries,
        "year": np.arange(rows) // firms,
        "size": rng.normal(size=firms)[firm],
        "x": x,
        "y": y,
        "count": rng.poisson(np.exp(1 + 0.3 * effects)),
    }


@pytest.mark.parametrize("shape", [(30, 6, 600), (300, 50, 1500), (2400, 1200, 9600)])
@pytest.mark.parametrize("flat", ["| firm", "+ C(firm)", "| firm + year"])
def test_a_random_effect_that_holds_the_flat_levels_is_refused(shape, flat):
    with pytest.raises(ValueError, match=rf"{REFUSAL} Categorical\(industry\)"):
        eqk.fit(panel(*shape), f"y ~ x + re(industry) {flat}")


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_so_is_a_column_that_is_constant_within_them(unit, family):
    data = panel()
    data["size"] *= unit
    basis = Linear("x") + Linear("size") + Categorical("firm", alpha=0)
    with pytest.raises(ValueError, match=rf"{REFUSAL} Linear\(size\)"):
        eqk.fit(data, "count", basis=basis, family=family)


def test_so_is_a_copy_of_a_flat_column_in_wide_rows():
    X = np.random.default_rng(0).normal(size=(60, 500))
    X[:, 1] = 2 * X[:, 0]
    basis = Linear(0, alpha=0) + Linear(1) + Linear(list(range(2, 500)))
    with pytest.raises(ValueError, match=REFUSAL):
        eqk.fit(X, X[:, :9].sum(axis=1), basis=basis, beta=1)


def test_each_way_out_works():
    data = panel()
    given = Linear("x", alpha=0) + Categorical("industry", alpha=1) + Categorical("firm", alpha=0)
    without = eqk.fit(data, "y ~ x | firm")
    assert eqk.fit(data, "y", basis=given).coef[0] == pytest.approx(without.coef[0], rel=1e-9)
    assert eqk.fit(data, "y ~ x + re(industry) + re(firm)").dof > 20


def test_one_row_in_another_industry_is_enough():
    data = panel()
    data["industry"][0] = 1
    assert eqk.fit(data, "y ~ x + re(industry) | firm").dof > 31.1


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_term_that_is_only_of_no_use_shrinks_away(unit):
    data = panel()
    residuals = data["y"] - eqk.fit(data, "y ~ x | firm").predict(data)
    z = np.random.default_rng(1).normal(size=600)
    data["z"] = unit * (z - residuals * (z @ residuals) / (residuals @ residuals))
    basis = Linear("x", alpha=0) + Linear("z") + Categorical("firm", alpha=0)
    assert eqk.fit(data, "y", basis=basis).dof == pytest.approx(31, abs=1e-9)


def test_a_spline_may_hold_the_line_and_the_intercept_a_lone_level():
    data, flat = panel() | {"day": np.zeros(600, dtype=int)}, Categorical("firm", alpha=0)
    expected = eqk.fit(data, "y", basis=Spline("x") + flat).predict(data)
    for term in (Linear("x"), Categorical("day")):
        post = eqk.fit(data, "y", basis=term + Spline("x") + flat)
        assert post.predict(data) == pytest.approx(expected, abs=1e-6)


def test_a_random_intercept_beside_its_slope_is_refused_and_the_slope_alone_is_not():
    with pytest.raises(ValueError, match=r"explain a part .* \(0 \+ x \| g\)"):
        eqk.fit(panel(), "y ~ x + (x | industry) | firm")
    assert eqk.fit(panel(), "y ~ x + (0 + x | industry) | firm").dof > 31


@pytest.mark.parametrize("terms", ["re(industry) + s(x):re(industry)", "Gaussian(size, centers=5)"])
def test_a_smooth_without_flat_directions_excuses_nothing(terms):
    with pytest.raises(ValueError, match=REFUSAL):
        eqk.fit(panel(), f"y ~ x + {terms} | firm")


def test_seconds_within_sessions_that_span_a_year_are_not_taken_for_rounding():
    rng, session = np.random.default_rng(0), np.arange(3600) // 6
    time = 1.7e9 + rng.uniform(0, 3e7, 600)[session] + np.arange(3600) % 6
    y = np.tile([1, 0, -1, -1, 0, 1], 600) * rng.normal(size=600)[session]  # with no trend
    post = eqk.fit({"g": session, "time": time, "y": y}, "y ~ Linear(time) | g")
    assert post.dof == pytest.approx(600, abs=1e-6)


def movers(count, seed):
    """Users and items, of which only `count` rows lie outside their user's town."""
    rng = np.random.default_rng(seed)
    user, item = rng.integers(700, size=(2, 9000))
    town = (user + (np.arange(9000) < count)) % 100
    y = 3 * rng.normal(size=100)[town] + rng.normal(size=9000)
    return {"user": user, "item": item, "town": town, "y": y}


@pytest.mark.parametrize("seed", range(3))
def test_an_iteration_tells_a_few_movers_from_none(seed, monkeypatch):
    formula = "y ~ re(town) | user + item"
    factored = eqk.fit(movers(5, seed), formula)
    monkeypatch.setattr("eqk._numerics.elimination.matrices.LARGEST_QUICK_CORE", 0)
    monkeypatch.setattr("eqk._forms.choose.LEAST_CROSSED", 1)
    iterated = eqk.fit(movers(5, seed), formula)
    assert model_of(iterated).solution.covariance.is_iterative
    # Five rows show α no better than to a factor of two.
    assert iterated.alpha[0] == pytest.approx(factored.alpha[0], rel=0.3)
    with pytest.raises(ValueError, match=REFUSAL):
        eqk.fit(movers(0, seed), formula)
