"""What plot.term draws for products, surfaces and derived columns, against the coefficients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import eqk
from eqk.basis import Categorical, Gaussian, Linear, Spline

pytest.importorskip("matplotlib").use("Agg")
pd = pytest.importorskip("pandas")

import matplotlib.pyplot as plt

from eqk import plot

N = 600
APART = [[1, np.nan], [2, np.nan], [np.nan, 1], [np.nan, 2]]  # no row has both columns

pytestmark = pytest.mark.usefixtures("render_and_close")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 9, N), rng.uniform(-1, 1, N)
    g, h = rng.choice(list("abc"), N), rng.choice(list("uv"), N)
    y = np.sin(x) * z + (g == "a") * x + rng.normal(size=N)
    return pd.DataFrame({"g": g, "h": h, "z": z, "x": x, "many": np.arange(N) % 30, "y": y})


def fit(table, basis):
    return eqk.fit(table, "y", basis=basis, alpha=1, beta=1, intercept=False)


def texts(labels):
    return [label.get_text() for label in labels]


def cells(ax):
    """Return the centres and the values of a map's cells."""
    mesh = ax.collections[0]
    corners = np.asarray(mesh.get_coordinates())
    x, y = np.moveaxis(corners[1:, 1:] + corners[:-1, :-1], 2, 0) / 2
    return x, y, np.ma.filled(mesh.get_array(), np.nan)


@pytest.mark.parametrize("basis", [Linear("x") * Categorical("g"), Categorical("g") * Linear("x")])
def test_each_level_has_its_line_and_band(table, basis):
    post = fit(table, basis)
    ax = plot.term(post, 0, table, level=0.8)
    assert texts(ax.get_legend().texts) == ["a", "b", "c"]
    for j, (slope, std) in enumerate(zip(post.coef, post.coef_std, strict=True)):
        x, mean = ax.lines[j].get_data()
        assert_allclose(mean, slope * x)
        x, edge = ax.collections[j].get_paths()[0].vertices.T
        assert_allclose(abs(edge - slope * x), norm.ppf(0.9) * std * x)


@pytest.mark.parametrize(("count", "drawn", "title"), [(30, 30, "30"), (400, 300, "300 of 400")])
def test_many_levels_are_thin_lines(table, count, drawn, title):
    table = table.assign(many=np.arange(N) % count)
    post = fit(table, Linear("x") * Categorical("many"))
    ax = plot.term(post, 0, table)
    assert (ax.get_legend(), ax.get_title()) == (None, f"many: {title} levels")
    ends = np.array([line.get_ydata()[-1] for line in ax.lines[:-1]])
    assert len(ends) == drawn
    assert_allclose(ends[[0, -1]], post.coef[[0, -1]] * table["x"].max())


@pytest.mark.parametrize("as_array", [False, True])
def test_surface_is_centred_on_zero_and_blank_far_from_the_rows(table, as_array):
    table = table[(table["x"] < 5) | (table["z"] < 0)]
    centres = np.array([[2, -0.5], [7, 0.5]])
    rows = table[["z", "x"]].to_numpy() if as_array else table
    basis = Gaussian([1, 0] if as_array else ["x", "z"], centers=centres, width=2)
    post = eqk.fit(rows, table["y"], basis=basis, alpha=1, beta=1)
    ax = plot.term(post, 0, rows)
    x, z, drawn = cells(ax)
    bumps = np.exp(-((np.stack([x, z], -1)[:, :, None] - centres) ** 2).sum(-1) / 8)
    shown = np.isfinite(drawn)
    assert_allclose(drawn[shown], (bumps @ post.coef)[shown], atol=1e-12)
    assert not shown[(x > 6) & (z > 0.25)].any()
    assert shown[(x < 5) | (z < 0)].mean() > 0.99
    assert_allclose(ax.collections[0].get_clim(), np.array([-1, 1]) * np.nanmax(abs(drawn)))


def test_tensor_product_knows_its_ranges(table):
    post = fit(table, Spline("x", size=5) * Spline("z", size=5))
    x, z, drawn = cells(plot.term(post, 0))
    assert_allclose([x.min(), z.max()], [table["x"].min(), table["z"].max()])
    points = pd.DataFrame({"x": x.ravel(), "z": z.ravel()})
    assert_allclose(drawn.ravel(), post.predict(points), atol=1e-10)


@pytest.mark.parametrize("basis", [Categorical("h") * Categorical("g"), Categorical("h:g")])
def test_pairs_of_levels_are_grouped_and_those_without_rows_left_out(table, basis):
    table = table[(table["g"] != "c") | (table["h"] != "v")]
    ax = plot.term(fit(table, basis), 0, table)
    assert texts(ax.get_xticklabels()) == ["a", "b", "c"]
    assert texts(ax.get_legend().texts) == ["u", "v"]
    groups = table.groupby(["h", "g"])["y"]
    drawn = np.array([bars.lines[0].get_ydata() for bars in ax.containers], dtype=float)
    assert_allclose(drawn, (groups.sum() / (groups.count() + 1)).unstack())


def test_a_pair_without_rows_is_not_drawn_as_a_certain_zero(table):
    table = table[(table["g"] != "c") | (table["h"] != "v")]
    ax = plot.term(eqk.fit(table, "y", basis=Categorical("h:g", alpha=0)), 0)
    assert np.isnan(ax.containers[1].lines[0].get_ydata().astype(float)).tolist() == [0, 0, 1]
    g, h = Categorical("g", alpha=0), Categorical("h", alpha=0)
    with pytest.warns(eqk.RankWarning):
        post = eqk.fit(table, "y", basis=g * h)
    with pytest.raises(ValueError, match="did not determine every pair"):
        plot.term(post, 0)


def test_reference_pairs_are_drawn_at_zero(table):
    g, h = Categorical("g", alpha=0), Categorical("h", alpha=0)
    ax = plot.term(eqk.fit(table, "y", basis=g + h + g * h), "g:h")
    assert_array_equal(ax.containers[0].lines[0].get_ydata().astype(float), 0)


def test_many_pairs_are_a_map(table):
    ax = plot.term(fit(table, Categorical("g") * Categorical("many")), 0, table)
    groups = table.groupby(["g", "many"])["y"]
    assert_allclose(cells(ax)[2], (groups.sum() / (groups.count() + 1)).unstack())
    assert texts(ax.get_yticklabels()) == ["a", "b", "c"]


def test_rug_marks_the_rows_and_does_not_grow_with_them(table):
    post = fit(table, Spline("x"))
    rug = plot.term(post, 0, [2, 3.3, np.nan, 8]).collections[1]
    assert_array_equal([tick[0, 0] for tick in rug.get_segments()], [2, 3.3, 8])
    rug = plot.term(post, 0, np.linspace(1, 9, 1_000_000)).collections[1]
    assert len(rug.get_segments()) == 400


def test_cyclic_spline_is_drawn_over_its_period(table):
    ax = plot.term(fit(table, Spline("x", period=4, size=6)), 0, [1.0, 6.5])
    x, mean = ax.lines[0].get_data()
    assert (x[0], x[-1]) == (0, 4)
    assert_allclose(mean[0], mean[-1])
    assert [tick[0, 0] for tick in ax.collections[1].get_segments()] == [1, 2.5]


@pytest.mark.parametrize(("power", "scale"), [(1, "linear"), (4, "log")])
def test_derived_column_is_drawn_along_its_source(table, power, scale):
    table = table.assign(x=table["x"] ** power)
    post = fit(table, Linear("log(x)"))
    ax = plot.term(post, "log(x)", table)
    x, mean = ax.lines[0].get_data()
    assert (ax.get_xlabel(), ax.get_xscale()) == ("x", scale)
    assert_allclose(mean, post.coef * np.log(x))


@pytest.mark.parametrize("column", ["log(x)", "log1p(x)", "sqrt(x)"])
def test_spline_of_a_derived_column_knows_its_range(table, column):
    x = plot.term(fit(table, Spline(column)), 0).lines[0].get_xdata()
    assert_allclose(x[[0, -1]], [table["x"].min(), table["x"].max()])


def test_names_stay_text(table):
    """Drawing would raise if these were parsed as mathematics."""
    odd = ["$^$", "_hidden", "x$_$"]
    table = table.assign(g=table["g"].map(dict(zip("abc", odd, strict=True))))
    table = table.rename(columns={"x": "$x^$", "g": "$g_$"})
    post = fit(table, Spline("$x^$", size=5) * Categorical("$g_$") + Categorical("$g_$"))
    legend = plot.term(post, 0).get_legend()
    assert [text.replace(r"\$", "$") for text in texts(legend.texts)] == odd
    plot.term(post, 1)
    plot.kernel(post, table[:2], table, column="$x^$")
    plot.explanation(post.smoother(table[:1], table).sum_by(table["$g_$"]))


@pytest.mark.parametrize(
    ("basis", "rows", "message"),
    [
        (Linear(["x", "z"]) * Categorical("g"), lambda table: table, "reads 3 columns"),
        (Spline("x") * Linear("z"), lambda table: None, "no range of its own for 'z'"),
        (Spline("I(z**2)"), lambda table: None, "no range of its own for 'z'"),
        (Spline("x"), lambda table: table[:1], "only one value of 'x'"),
        (Linear(["x", "z"]), lambda table: table["x"], "or the term's 2"),
        (Linear(["x", "z"]), lambda table: APART, "both"),
        (Categorical("x") * Categorical("h"), lambda table: table[["x"]], "no column 'h'"),
    ],
)
def test_what_cannot_be_drawn_is_refused_before_a_figure_opens(table, basis, rows, message):
    post = fit(table[:100], basis)
    with pytest.raises(ValueError, match=message):
        plot.term(post, 0, rows(table))
    assert not plt.get_fignums()
