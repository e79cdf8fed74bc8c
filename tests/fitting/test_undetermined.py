"""What the data cannot determine gets no confident number."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import eqk
from eqk.basis import Categorical, Linear, Spline

pd = pytest.importorskip("pandas")

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.filterwarnings("error")]


def dependent_fit(*args, match="cannot be told", **options):
    with pytest.warns(eqk.RankWarning, match=match):
        return eqk.fit(*args, **options)


def doubts(call, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*args)
    assert all(w.category is eqk.RankWarning and w.filename == __file__ for w in caught)
    return [str(w.message) for w in caught]


def panel():
    rng = np.random.default_rng(0)
    unit = np.arange(50).repeat(2)
    table = pd.DataFrame({"x": rng.normal(size=100), "ever": 1.0 * (unit % 3 == 0), "unit": unit})
    return table, (table.x + 2 * table.ever + rng.normal(size=50)[unit]).to_numpy() + rng.normal(
        0, 0.1, 100
    )


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_column_that_is_constant_in_each_unit_gives_way(renamed, order):
    table, y = panel()
    if renamed:
        table["unit"] = 49 - table.unit
    first, second = [Linear(["x", "ever"]), Categorical("unit")][::order]
    post = dependent_fit(table, y, basis=first + second, alpha=0, match="'ever' cannot.*Categor")
    stds = dict(zip(post.feature_names, post.coef_std, strict=True))
    ever = table.groupby("unit").ever.first()
    differing = {f"unit[{unit}]" for unit in ever.index[ever != ever.iloc[0]]}
    assert {name for name, std in stds.items() if np.isnan(std)} == {"ever", *differing}
    dense = np.column_stack([table.x, np.eye(50)[table.unit]])
    np.testing.assert_allclose(post.predict(table), dense @ np.linalg.lstsq(dense, y, None)[0])
    with pytest.warns(eqk.RankWarning, match="do not determine"):
        assert np.isnan(post.predict(post.contrast(coef="ever")))
    assert not doubts(post.predictive, post.contrast(coef="x"))
    switched = table.assign(ever=1.0)
    for call in (post.predict, post.predictive, post.sample):
        (message,) = doubts(call, switched)
        assert "66 of the rows" in message
        assert "'ever'" in message
        assert "'x'" not in message
        assert len(doubts(call, post.contrast(switched, table))) == 1
        assert not doubts(call, post.contrast(table[:7], table[7:]))
        assert len(doubts(call, post.term("unit", table))) == 1


def test_nested_categories_warn_unless_both_follow_the_bar():
    table, y = panel()
    table = table.assign(y=y, block=table.unit // 5)
    post = eqk.fit(table, "y ~ x | block + unit")
    assert not doubts(post.predict, table)
    assert doubts(post.predict, table.assign(block=0))
    post = dependent_fit(table, "y ~ x + C(block) | unit", match="block.*cannot.*unit")
    stds = dict(zip(post.feature_names, post.coef_std, strict=True))
    assert np.isnan([stds["block[1]"], stds["unit[5]"]]).all()
    assert np.isfinite([stds["x"], stds["unit[4]"]]).all()
    dependent_fit(table, "y ~ x + ever | block + unit", match="prior, 'ever' cannot")


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e30, 0), (1e3, 1.7e9)])
def test_rows_in_the_span_are_quiet_at_any_scale(scale, offset, intercept):
    rng = np.random.default_rng(1)

    def rows(n, reach):
        t = offset + scale * reach * rng.normal(size=n)
        return np.column_stack([t, rng.normal(size=n), t / 3600, np.zeros(n)])

    X, weights = rows(300, 1), np.exp(3 * rng.normal(size=300))
    Y = rng.normal(size=(300, 2))
    post = dependent_fit(X, Y, weights=weights, alpha=0, intercept=intercept)
    assert not doubts(post.predictive, np.vstack([X, rows(300, 1e8)]))
    assert not doubts(post.predict, post.contrast(X[:1], X[1:2]))
    assert not doubts(post.predict, post.contrast(coef=1))
    assert doubts(post.predict, post.contrast(coef=0))
    X[3, 0] += 0.1 * scale
    X[5, 3] = 1e-20
    assert "at 2 of" in doubts(post.predictive, X)[0]
    assert "at 1 of" in doubts(post.target(1).predict, X[3])[0]


def test_nearly_dependent_columns_that_explain_another_are_named():
    rng = np.random.default_rng(5)
    year = rng.uniform(2000, 2020, 500)
    X = np.column_stack([year[:, None] ** np.arange(1, 6), 3 * year**2])
    with pytest.warns(eqk.AccuracyWarning):
        dependent_fit(X, rng.normal(size=500), alpha=0, match="'x5' cannot be told from.*'x1'")


def test_a_file_of_format_1_finds_its_dropped_direction():
    post = eqk.load(Path(__file__).parents[1] / "data" / "format-1" / "dependent.eqk")
    assert doubts(post.predict, np.array([1.0, 0, 0, 0]))
    assert not doubts(post.predict, post.contrast(coef=2))


def test_empty_cells_and_levels():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"a": rng.choice(list("pqr"), 200), "b": rng.choice(list("uvw"), 200)})
    table["y"] = rng.normal(size=200)
    for a, b in ("pu", "pv", "rw"):
        is_empty = (table.a == a) & (table.b == b)
        post = dependent_fit(table[~is_empty], "y ~ a * b")
        assert f"at {is_empty.sum()} of" in doubts(post.predict, table)[0]
    for levels in ("pqrs", "spqr"):
        post = dependent_fit(table, "y", basis=Categorical("a", levels=list(levels)), alpha=0)
        assert not doubts(post.predict, table)
        assert doubts(post.predict, table.assign(a="s"))


def test_a_direction_inside_a_spline_survives_saving_and_new_levels(tmp_path):
    rng = np.random.default_rng(3)
    x = rng.uniform(size=200)
    table = pd.DataFrame({"g": rng.integers(1, 9, 200), "x": x, "twin": 3 * x})
    basis = Categorical("g", alpha=1) + Linear("twin", alpha=0) + Spline("x", alpha=1)
    fitted = dependent_fit(table, np.sin(5 * x), basis=basis, beta=9, match="part of.*'twin'")
    eqk.save(fitted, tmp_path / "model")
    for post in (fitted, eqk.load(tmp_path / "model")):
        assert not doubts(post.sample, table.assign(g=0))
        assert doubts(post.sample, table.assign(g=0, twin=1.0))


def test_a_long_pass_warns_once_and_dask_gives_nan():
    da = pytest.importorskip("dask.array")
    rng = np.random.default_rng(4)
    X = rng.normal(size=(200_000, 1)).repeat(2, axis=1)
    post = dependent_fit(X[:50], rng.normal(size=50), alpha=0)
    X[::1000, 1] += 1
    X[1] = np.nan
    (message,) = doubts(lambda: post.predict(X, missing="drop"))
    assert "at 200 of" in message
    lazy = post.predict(da.from_array(X[2:5000], chunks=(2000, 2)))
    assert np.flatnonzero(np.isnan(np.asarray(lazy))).tolist() == [998, 1998, 2998, 3998]


@pytest.mark.parametrize("n_units", [10, 450])
def test_an_undetermined_row_is_nan_in_every_call(n_units):
    warnings.simplefilter("ignore", eqk.RankWarning)
    rng = np.random.default_rng(6)
    unit = np.arange(n_units).repeat(3)
    table = pd.DataFrame({"x": rng.normal(size=len(unit)), "ever": unit % 2, "unit": unit})
    table["y"] = table.x + rng.normal(size=len(unit))
    post, rows = eqk.fit(table, "y ~ x + ever | unit"), table[:3].assign(ever=[0, 1, 0])
    plain = eqk.fit(table, "y ~ x | unit")
    for call in (
        lambda post: post.predict(rows),
        lambda post: post.predictive(rows).to_frame().to_numpy(),
        lambda post: post.kernel(rows, table).to_numpy(),
        lambda post: post.covariance(rows).diagonal(),
        lambda post: post.smoother(rows, table).to_numpy(),
        lambda post: post.smoother(rows, table) @ table.y,
        lambda post: post.smoother(rows, table).top_k(2).value,
        lambda post: eqk.explain(post, rows, table, by="deletion", k=2).value,
        lambda post: eqk.calibrate(post, table).interval(rows, 0.5)[0],
        lambda post: eqk.jackknife_plus(post, rows, table, level=0.5)[0],
    ):
        found = call(post)
        assert np.isnan(found[1]).all()
        np.testing.assert_allclose(found[::2], call(plain)[::2], atol=1e-9)
    assert np.isnan(post.sample(rows, 2)).tolist() == [[False, True, False]] * 2
    assert np.isnan(post.smoother(post.contrast(rows), table).to_numpy()).all()
    with pytest.raises(ValueError, match="do not determine this estimate"):
        eqk.influential_set(post, rows[1:2], table)
