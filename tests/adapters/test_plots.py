"""The numbers that eqk.plot puts on the axes, against dense formulas."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import eqk
from eqk.basis import Categorical, Linear, Polynomial, Spline

pytest.importorskip("matplotlib").use("Agg")

import matplotlib.pyplot as plt
from matplotlib.collections import PathCollection
from matplotlib.colors import SymLogNorm
from matplotlib.text import Text

from eqk import plot

ALPHA, BETA = 0.5, 4.0

pytestmark = pytest.mark.usefixtures("render_and_close")


class Cubic:
    """A cubic without an intercept, fitted by eqk and by hand."""

    def __init__(self, n=60):
        rng = np.random.default_rng(0)
        self.x = rng.uniform(-1, 1, n)
        self.y = np.sin(3 * self.x) + 0.5 * rng.normal(size=n)
        self.post = eqk.fit(
            self.x, self.y, basis=Polynomial(), alpha=ALPHA, beta=BETA, intercept=False
        )
        features = self.features(self.x)
        self.S = np.linalg.inv(ALPHA * np.eye(3) + BETA * features.T @ features)
        self.m = BETA * self.S @ features.T @ self.y

    @staticmethod
    def features(x):
        return np.asarray(x)[:, None] ** [1, 2, 3]

    def kernel(self, a, b):
        return BETA * self.features(a) @ self.S @ self.features(b).T


@pytest.fixture(scope="module")
def cubic():
    return Cubic()


@pytest.fixture(scope="module")
def shops():
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(1)
    day = rng.integers(0, 50, 300)
    table = pd.DataFrame(
        {
            "date": np.datetime64("2024-01-01") + day,
            "shop": rng.choice(["c", "a", "b"], 300),
            "sales": np.sin(day / 8) + rng.normal(size=300),
        }
    )
    return table, eqk.fit(table, "sales", basis=Spline("date") + Categorical("shop"), alpha=1.0)


def texts(labels):
    return [label.get_text() for label in labels]


def overlaps(ax, labels):
    """Return the pairs of labels that touch, once the figure is drawn."""
    ax.figure.canvas.draw()
    boxes = [(label.get_text(), Text.get_window_extent(label)) for label in labels]
    return [(a, b) for (a, box), (b, other) in combinations(boxes, 2) if box.overlaps(other)]


def test_term_curve_and_band(cubic):
    _, given = plt.subplots()
    assert plot.term(cubic.post, 0, cubic.x, level=0.8, ax=given) is given
    x, mean = given.lines[0].get_data()
    assert (x[0], x[-1]) == (cubic.x.min(), cubic.x.max())
    assert_allclose(mean, cubic.features(x) @ cubic.m, atol=1e-12)
    x, edge = given.collections[0].get_paths()[0].vertices.T
    std = np.sqrt(np.diag(cubic.kernel(x, x)) / BETA)
    assert_allclose(abs(edge - cubic.features(x) @ cubic.m), norm.ppf(0.9) * std, atol=1e-12)


@pytest.mark.parametrize("with_rows", [False, True])
def test_spline_and_categorical_terms_know_their_range(shops, with_rows):
    table, post = shops
    rows = table if with_rows else None
    ax = plot.term(post, "date", rows)
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], [19723, 19723 + 49])
    assert "Date" in type(ax.xaxis.get_major_formatter()).__name__
    ax = plot.term(post, "shop", rows)
    assert texts(ax.get_xticklabels()) == ["a", "b", "c"]
    assert_allclose(ax.lines[0].get_ydata().astype(float), post.coef[-3:])


@pytest.mark.parametrize("kind", ["objects", "zoned", "polars", "arrow", "array"])
def test_dates_of_any_kind_show_as_dates(shops, kind):
    table, post = shops
    days = table["date"].dt.date
    rows = {
        "objects": lambda: table.assign(date=days.where(table.index > 0, None)),
        "zoned": lambda: table.assign(date=table["date"].dt.tz_localize("UTC")),
        "polars": lambda: pytest.importorskip("polars").DataFrame({"date": days.tolist()}),
        "arrow": lambda: pytest.importorskip("pyarrow").table({"date": days.tolist()}),
        "array": table["date"].to_numpy,
    }[kind]()
    ax = plot.term(post, "date", rows)
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], [19723, 19723 + 49])
    assert overlaps(ax, ax.get_xticklabels()) == []
    assert "Feb" in texts(ax.get_xticklabels())


def test_levels_keep_the_order_that_was_given(shops):
    table, _ = shops
    post = eqk.fit(table, "sales", basis=Categorical("shop", levels=["c", "a", "b"]), alpha=1)
    ax = plot.term(post, "shop", ["a", "new", "c", None])
    assert texts(ax.get_xticklabels()) == ["c", "a", "new"]
    assert_allclose(ax.lines[0].get_ydata().astype(float), [*post.coef[:2], 0], atol=1e-12)


def test_many_levels_are_ranked_if_text_and_thinned_if_dates(shops):
    table, _ = shops
    post = eqk.fit(table, "sales", basis=Categorical("date"), alpha=1)
    ax = plot.term(post, "date")
    assert_allclose(ax.lines[0].get_ydata().astype(float), post.coef)
    assert texts(ax.get_xticklabels())[0] == "2024-01-01"
    assert overlaps(ax, ax.get_xticklabels()) == []
    post = eqk.fit(table.astype({"date": str}), "sales", basis=Categorical("date"), alpha=1)
    assert_allclose(plot.term(post, "date").lines[0].get_ydata().astype(float), np.sort(post.coef))


def test_kernel_legend_names_the_queries_and_covers_no_curve(cubic):
    queries = np.linspace(-0.9, 0.9, 10)
    ax = plot.kernel(cubic.post, queries, np.linspace(-0.9, 0.9, 19))
    assert texts(ax.get_legend().texts) == [f"{query:.1f}" for query in queries]
    own = np.diag(cubic.kernel(queries, queries))
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([queries, own]))
    ax.figure.canvas.draw()
    assert ax.transData.transform((0, own.max()))[1] < ax.get_legend().get_window_extent().y0


def test_kernel_legend_gives_dates_or_else_row_numbers(shops):
    table, post = shops
    queries = table.sort_values("date").iloc[[0, -1]]
    ax = plot.kernel(post, queries, table, column="date")
    assert texts(ax.get_legend().texts) == ["2024-01-01", "2024-02-19"]
    ax = plot.kernel(post, queries.iloc[[0, 0]], table, column="date")
    assert texts(ax.get_legend().texts) == ["0", "1"]


def test_a_dict_is_drawn_as_a_table_is():
    x = np.linspace(0, 9, 30)
    rows = {"x": x, "g": ["a", "b"] * 15, "y": np.sin(x) + x % 0.7}
    post = eqk.fit(rows, "y ~ s(x, size=6) + g")
    for queries in ({"x": [2, 7], "g": "a"}, [{"x": 2, "g": "a"}, {"x": 7, "g": "a"}]):
        ax = plot.kernel(post, queries, rows, column="x")
        assert texts(ax.get_legend().texts) == ["2", "7"]
        assert_allclose(ax.lines[0].get_ydata(), post.kernel(queries, rows).to_numpy()[0])
    assert_allclose(plot.term(post, "x", {"x": [2.0, 7.0]}).get_xlim(), [2, 7], atol=0.5)


def test_kernel_of_a_contrast(cubic):
    ax = plot.kernel(cubic.post, cubic.post.contrast([0.5], [-0.5]), cubic.x)
    expected = np.subtract(*cubic.kernel([0.5, -0.5], np.sort(cubic.x)))
    assert_allclose(ax.lines[0].get_ydata(), expected, atol=1e-12)


def test_scales_are_logarithmic_when_a_few_rows_dwarf_the_rest():
    x, y = np.random.default_rng(2).normal(size=(2, 6000))
    weights = np.arange(6000) > 0
    post = eqk.fit(x, y, basis=Spline(), weights=weights, alpha=0.01)
    mesh = plot.kernel(post, x, kind="heatmap").collections[0]
    assert isinstance(mesh.norm, SymLogNorm)
    assert_allclose(mesh.get_clim(), np.array([-1, 1]) * abs(mesh.get_array()).max())
    ax = plot.influence(eqk.diagnose(post, x, y, weights=weights))
    assert ax.get_xscale() == "log"
    assert ax.collections[0].get_array().sum() == 5999


def test_kernel_curves_leave_out_missing_values(cubic):
    ax = plot.kernel(cubic.post, [-0.5, 0.7], np.append(cubic.x, np.nan))
    for line, expected in zip(ax.lines, cubic.kernel([-0.5, 0.7], np.sort(cubic.x)), strict=False):
        assert_allclose(line.get_xydata(), np.column_stack([np.sort(cubic.x), expected]))


def test_kernel_averages_rows_that_share_a_value(shops):
    table, post = shops
    line = plot.kernel(post, table[:1], table, column="date").lines[0]
    means = table.assign(k=post.kernel(table[:1], table).to_numpy()[0]).groupby("date")["k"].mean()
    assert_allclose(line.get_ydata(), means, atol=1e-12)


def test_heat_map_is_sorted_and_centred_on_zero(cubic):
    mesh = plot.kernel(cubic.post, cubic.x, kind="heatmap").collections[0]
    expected = cubic.kernel(np.sort(cubic.x), np.sort(cubic.x))
    assert_allclose(mesh.get_array(), expected, atol=1e-12)
    limit = np.quantile(abs(expected).max(axis=1), 0.9)
    assert_allclose(mesh.get_clim(), [-limit, limit])
    assert mesh.colorbar.extend == ("both" if expected.min() < -limit else "max")


def test_many_rows_are_binned():
    large = Cubic(100_000)
    x, k = plot.kernel(large.post, [0.3], large.x).lines[0].get_data()
    assert len(x) == 400
    # The mean over a bin differs from the value at its mean by the curvature times 2e-6.
    assert_allclose(k, large.kernel([0.3], x)[0], atol=1e-4 * abs(k).max())
    mesh = plot.kernel(large.post, large.x, kind="heatmap").collections[0]
    assert mesh.get_array().shape == (400, 400)
    cloud = plot.influence(eqk.diagnose(large.post, large.x, large.y)).collections[0]
    assert not isinstance(cloud, PathCollection)
    assert cloud.get_array().sum() == 100_000


def test_influence_labels_the_largest_cooks_distances(cubic):
    leverage = np.diag(cubic.kernel(cubic.x, cubic.x))
    residual = (cubic.y - cubic.features(cubic.x) @ cubic.m) * np.sqrt(BETA / (1 - leverage))
    worst = np.argsort(-(residual**2) * leverage / (1 - leverage))[:3]
    diagnostics = eqk.diagnose(cubic.post, cubic.x, cubic.y)
    ax = plot.influence(diagnostics, k=3, labels=[f"row {i}" for i in range(60)])
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([leverage, residual]))
    assert texts(ax.texts) == [f"row {i}" for i in worst]


@pytest.mark.parametrize("inches", [(6.4, 4.8), (3.5, 3)])
def test_labels_of_coinciding_rows_stay_apart_and_inside(cubic, inches):
    x, y = np.append(cubic.x, [1.0] * 8), np.append(cubic.y, [9.0] * 8)
    diagnostics = eqk.diagnose(eqk.fit(x, y), x, y)
    ax = plot.influence(diagnostics, k=8, labels=[f"row {i}" for i in range(68)])
    ax.figure.set_size_inches(inches)
    assert len(ax.texts) == 8
    assert overlaps(ax, ax.texts) == []
    for label in ax.texts:
        assert ax.bbox.count_contains(Text.get_window_extent(label).corners()) == 4


def test_a_dropped_query_has_no_explanation(cubic):
    post = eqk.fit(cubic.x, cubic.y, missing="drop")
    with pytest.raises(ValueError, match="Query 1 has a missing value"):
        plot.explanation(eqk.explain(post, [0.1, np.nan], cubic.x), query=1)


def test_influence_skips_dropped_rows(cubic):
    y = np.where(np.arange(60) == 7, np.nan, cubic.y)
    post = eqk.fit(cubic.x, y, missing="drop")
    ax = plot.influence(eqk.diagnose(post, cubic.x, y), k=100)
    assert set(texts(ax.texts)) == {str(i) for i in range(60)} - {"7"}


def test_explanation_by_row(cubic):
    ax = plot.explanation(eqk.explain(cubic.post, [0.1, 0.9], cubic.x, k=4), query=1)
    weights = cubic.kernel([0.9], cubic.x)[0]
    top = np.argsort(-abs(weights))[:4]
    assert texts(ax.get_yticklabels()) == [str(i) for i in top]
    assert_allclose([bar.get_width() for bar in ax.patches], weights[top])


@pytest.mark.parametrize(("groups", "bars", "last"), [(3, 3, "2"), (60, 40, "21 others")])
def test_explanation_by_group_adds_up_to_the_prediction(cubic, groups, bars, last):
    sums = cubic.post.smoother([0.9], cubic.x).sum_by(np.arange(60) % groups, values=cubic.y)
    ax = plot.explanation(sums)
    assert (len(ax.patches), texts(ax.get_yticklabels())[-1]) == (bars, last)
    assert_allclose(sum(bar.get_width() for bar in ax.patches), cubic.features([0.9]) @ cubic.m)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (
            lambda post, table: plot.term(post, "sales"),
            ValueError,
            "No terms read a column 'sales'",
        ),
        (lambda post, table: plot.term(post, 2), ValueError, "term is 2"),
        (lambda post, table: plot.term(post, 0, "a.parquet"), TypeError, "must be in memory"),
        (lambda post, table: plot.term(post, 0, table[:0]), ValueError, "no values"),
        (lambda post, table: plot.kernel(post, table), ValueError, "column=.*'date', 'shop'"),
        (lambda post, table: plot.kernel(post, table, column="date"), ValueError, "heatmap"),
        (lambda post, table: plot.kernel(post, table, column="shop"), TypeError, "numbers"),
        (lambda post, table: plot.kernel(post, table, column="day"), ValueError, "no column"),
        (lambda post, table: plot.kernel(post, table, kind="map"), ValueError, "kind"),
        (lambda post, table: plot.influence(post), TypeError, "eqk.diagnose"),
        (lambda post, table: plot.explanation(post), TypeError, "eqk.explain"),
    ],
)
def test_mistakes_are_named_before_a_figure_opens(shops, draw, error, message):
    table, post = shops
    with pytest.raises(error, match=message):
        draw(post, table)
    assert not plt.get_fignums()


@pytest.mark.parametrize(("columns", "message"), [(0, "Pass Xq"), ([0, 1, 2], "reads 3 columns")])
def test_terms_that_cannot_be_drawn_unaided(columns, message):
    post = eqk.fit(np.eye(3), [1, 2, 3], basis=Linear(columns), alpha=1, beta=1)
    with pytest.raises(ValueError, match=message):
        plot.term(post, 0)
