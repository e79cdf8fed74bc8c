"""Plots under a family, and a term on the target's scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import eqk
from eqk._forms import choose

pytest.importorskip("matplotlib").use("Agg")
pd = pytest.importorskip("pandas")


from eqk import plot

N = 400
TARGETS = {"gaussian": "amount", "gamma": "amount", "binomial": "yes", "poisson": "count"}

pytestmark = pytest.mark.usefixtures("render_and_close")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z, g = rng.uniform(1, 3, N), rng.normal(5, 1, N), rng.choice(list("abcdef"), N)
    eta = x - z / 2 + (g == "a")
    columns = {"x": x, "z": z, "g": g, "years": rng.uniform(1, 2, N)}
    columns |= {"yes": rng.random(N) < expit(eta), "count": rng.poisson(np.exp(eta))}
    return pd.DataFrame(columns | {"amount": rng.gamma(4, np.exp(eta) / 4)})


def band(ax, x):
    corners = ax.collections[0].get_paths()[0].vertices
    heights = [corners[corners[:, 0] == own, 1] for own in x]
    return np.array([(own.min(), own.max()) for own in heights]).T


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("family", TARGETS)
def test_a_curve_of_means_holds_the_other_terms_at_their_mean(table, family, intercept):
    post = eqk.fit(table, f"{TARGETS[family]} ~ s(x) + z", family=family, intercept=intercept)
    ax = plot.term(post, "x", table, level=0.8, scale="target")
    x, y = ax.lines[0].get_xydata()[::40].T
    rows = {"x": x, "z": np.full(len(x), table["z"].mean())}
    assert_allclose(y, post.predict(rows))
    assert_allclose(band(ax, x), post.predictive(rows).interval(0.8, latent=True))
    assert ax.get_ylabel() == f"mean of {TARGETS[family]}\n(other terms at their mean)"


@pytest.mark.parametrize("eliminated", [400, 5])
def test_levels_get_rates_with_uneven_bars(table, eliminated, monkeypatch):
    monkeypatch.setattr(choose, "LEAST_ELIMINATED", eliminated)
    post = eqk.fit(table, "count ~ z + g + offset(log(years))", family="poisson")
    ax = plot.term(post, "g", table, scale="target")
    rows = pd.DataFrame({"g": list("abcdef"), "z": table["z"].mean(), "years": 1.0})
    ends = np.array(ax.collections[0].get_segments())[:, :, 1]
    assert_allclose(ax.lines[0].get_ydata().astype(float), post.predict(rows))
    assert_allclose(ends.T, post.predictive(rows).interval(latent=True))
    assert ax.get_ylabel().endswith("offset 0)")


def test_a_family_needs_rows_for_the_mean_of_other_terms(table):
    post = eqk.fit(table, "yes ~ s(x) + z", family="binomial")
    with pytest.raises(ValueError, match="Pass the training rows"):
        plot.term(post, "x", scale="target")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_curves_by_level_keep_the_gaps_between_the_levels(table, family):
    post = eqk.fit(table, f"{TARGETS[family]} ~ g + s(x, by=g, k=5) + z", family=family)
    ax = plot.term(post, "x", table, scale="target")
    for level, line in zip("abcdef", ax.lines, strict=False):
        x, y = line.get_xydata()[::40].T
        assert_allclose(y, post.predict({"x": x, "g": level, "z": table["z"].mean()}))


def test_terms_of_one_column_move_together_and_are_found_by_it(table):
    post = eqk.fit(table, "amount ~ x + I(x^2) + log(z)")
    x, y = plot.term(post, "x", table, scale="target").lines[0].get_xydata().T
    assert_allclose(y, post.predict({"x": x, "z": np.exp(np.log(table["z"]).mean())}))
    z, y = plot.term(post, "z", table).lines[0].get_xydata().T
    assert_allclose(y, post.coef[-1] * np.log(z))


def test_labels_say_which_outcome_and_which_weights_are_drawn(table):
    rows = table.assign(yes=np.where(table["yes"], "won", "lost"))
    post = eqk.fit(rows, "yes ~ s(x)", family="binomial")
    assert plot.term(post, "x", scale="target").get_ylabel() == "chance that yes is 'won'"
    assert plot.kernel(post, rows[:1], rows).get_ylabel().endswith("before each row's own weight")


def test_a_map_of_means_spans_their_range(table):
    post = eqk.fit(table, "yes ~ te(x, z, k=4)", family="binomial")
    mesh = plot.term(post, 0, scale="target").collections[0]
    assert 0 < mesh.norm.vmin == mesh.get_array().min() < mesh.norm.vmax < 1
    assert mesh.colorbar.ax.get_ylabel() == "mean of yes"


def test_the_default_is_the_effect_on_the_link(table):
    post = eqk.fit(table, "yes ~ x + z", family="binomial")
    ax = plot.term(post, "x", table)
    x, y = ax.lines[0].get_xydata().T
    assert_allclose(y, post.coef[0] * x)
    assert ax.get_ylabel() == "effect, on the logit scale"
    with pytest.raises(ValueError, match="scale"):
        plot.term(post, "x", table, scale="response")


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_the_other_plots_show_the_working_model(table, family):
    post = eqk.fit(table, f"{TARGETS[family]} ~ s(x) + g", family=family)
    checks, top = eqk.diagnose(post, table), eqk.explain(post, table[:1], table, by="deletion")
    points = plot.influence(checks).collections[0].get_offsets()
    assert_allclose(points.T, [checks.leverage, checks.standardized])
    assert_allclose([bar.get_width() for bar in plot.explanation(top).patches], top.value[0])
    grid = pd.DataFrame({"x": np.linspace(1.1, 2.9, 9), "g": "a"})
    curve = plot.kernel(post, grid[:1], grid, column="x").lines[0].get_ydata()
    assert_allclose(curve, post.kernel(grid[:1], grid).to_numpy()[0])
    estimates = eqk.infer(post, of="g")
    drawn = plot.estimates(estimates).containers[0].lines[0].get_ydata()
    assert_allclose(drawn.astype(float), estimates.estimate)
