"""Two-stage least squares, against fixest and dense formulas."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from every_form import dummies
from numpy.testing import assert_allclose

import eqk

pd = pytest.importorskip("pandas")

DATA = Path(__file__).parents[1] / "data"
FITS = json.loads((DATA / "two_stage.json").read_text())["fits"]
ERRORS = {
    "model": {"errors": "model"},
    "HC1": {},
    "firm": {"groups": "firm"},
    "region": {"groups": "region"},
    "both": {"groups": ["firm", "year"]},
}
PANEL = "y ~ x | firm | d ~ z + z2"


@pytest.fixture
def rows():
    return pd.read_csv(DATA / "two_stage.csv")


def assert_same(ours, theirs, rtol=1e-9):
    assert_allclose([ours.estimate, ours.std], [theirs.estimate, theirs.std], rtol, equal_nan=False)
    assert_allclose(ours.first_stage.statistic, theirs.first_stage.statistic, rtol)
    assert_allclose([ours.r2, ours.n_rows], [theirs.r2, theirs.n_rows], rtol)


def left(values, columns):
    return values - columns @ np.linalg.lstsq(columns, values, rcond=None)[0]


@pytest.mark.parametrize("fit", FITS, ids=lambda f: f"{f['formula']},{f['errors']},{f['weighted']}")
def test_it_matches_fixest(rows, fit):
    weights = "w" if fit["weighted"] else None
    est = eqk.two_stage(rows, fit["formula"], weights=weights, **ERRORS[fit["errors"]])
    spelt = [name.lower().strip("()").removeprefix("fit_") for name in fit["names"]]
    order = [spelt.index(name.replace("[", "").replace("]", "")) for name in est.names]
    assert len(order) == len(spelt)
    for figure in ("estimate", "std", "p"):
        assert_allclose(getattr(est, figure), np.take(fit[figure], order), 1e-8)
    assert_allclose(est.first_stage.statistic, fit["first"], 1e-8)


def test_cragg_donald_and_the_r_squared(rows):
    est = eqk.two_stage(rows, "y ~ x | firm | d + d2 ~ z + z2 + z:x")
    effects, y = dummies(rows["firm"].to_numpy()), rows["y"].to_numpy()
    exogenous, d = np.c_[effects, rows["x"]], rows[["d", "d2"]].to_numpy()
    noise = left(d, np.c_[exogenous, rows["z"], rows["z2"], rows["z"] * rows["x"]])
    moved = left(d, exogenous) - noise
    ratios = np.linalg.eigvals(np.linalg.solve(noise.T @ noise, moved.T @ moved))
    assert_allclose(est.first_stage.cragg_donald, ratios.min() * (360 - 44) / 3, 1e-9)

    squares = np.square(left(y - d @ est.estimate[1:], exogenous)).sum()
    assert_allclose(est.r2, 1 - squares / (360 * y.var()))
    assert_allclose(est.adjusted_r2, 1 - squares / (360 - 43) / y.var(ddof=1))
    assert_allclose(est.within_r2, 1 - squares / np.square(left(y, effects)).sum())


def test_the_weights_give_the_estimate_and_balance_the_controls(rows):
    est = eqk.two_stage(rows, PANEL, weights="w", of="x")
    whole, post, query = eqk.two_stage(rows, PANEL, weights="w"), est.posterior, est.query("d")
    weights = np.asarray(post.smoother(query, rows))[0]
    assert_allclose(weights @ rows[["y", "d", "x"]], [whole["d"].estimate, 1, 0], atol=1e-10)
    assert_allclose(post.predict(est.query("x")), whole["x"].estimate)
    assert eqk.explain(post, query, rows, k=1).index[0, 0] == np.abs(weights).argmax()
    arms = eqk.balance(post, query, rows, by=rows["z"] > 2, columns="x")
    assert_allclose(arms["after[x]"][0], arms["after[x]"][1])


@pytest.mark.parametrize("errors", ERRORS)
def test_it_reads_a_shuffled_stream_twice(rows, errors):
    rows, rng, passes = pd.concat([rows] * 3), np.random.default_rng(0), []
    rows[["firm", "year", "region"]] = rng.integers(200, size=(len(rows), 3))

    def batches():
        shuffled = rows.sample(frac=1, random_state=rng)
        yield from (shuffled[start : start + 100] for start in range(0, len(rows), 100))
        passes.append(1)

    formula = "y ~ x | d ~ z + z2"
    streamed = eqk.two_stage(batches, formula, **ERRORS[errors])
    assert_same(streamed, eqk.two_stage(rows, formula, **ERRORS[errors]))
    assert len(passes) == 2


def test_a_row_that_lacks_any_column_is_dropped(rows):
    rows = rows.rename(columns={"y": "my pay"}).assign(**{"my pay": np.exp(rows["y"] / 9)})
    for place, column in enumerate(["my pay", "d", "x", "z", "firm"]):
        rows.loc[place, column] = np.nan
    formula = "log(`my pay`) ~ x | firm | d ~ z"
    est = eqk.two_stage(rows, formula, missing="drop", groups="region")
    assert_same(est, eqk.two_stage(rows.dropna(), formula, groups="region"))
    assert (est.target, est.names) == ("log(my pay)", ["x", "d"])
    weights = np.asarray(est.posterior.smoother(est.query("d"), rows))[0]
    assert not weights[:5].any()
    with pytest.raises(ValueError, match="missing value"):
        eqk.two_stage(rows, formula)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("column", ["y", "d", "z"])
def test_units_do_not_matter(rows, column, scale):
    formula = "y ~ x | firm + year | d + d2 ~ z + z2 + z:x"
    est = eqk.two_stage(rows.assign(**{column: scale * rows[column]}), formula, groups="firm")
    usual = eqk.two_stage(rows, formula, groups="firm")
    assert_allclose(est.t, usual.t, 1e-9)
    assert_allclose(est.first_stage.cragg_donald, usual.first_stage.cragg_donald, 1e-9)


def test_nearly_dependent_instruments_all_count(rows):
    rows["far"] = rows["z"] + 300
    est = eqk.two_stage(rows, "y ~ x | d ~ far + I(far^2) + I(far^3)")
    assert est.first_stage.df1 == 3
    assert_same(est, eqk.two_stage(rows, "y ~ x | d ~ poly(z, 3)"), 1e-7)


def test_an_instrument_that_repeats_others_counts_once(rows):
    with pytest.warns(eqk.RankWarning, match="z"):
        est = eqk.two_stage(rows, f"{PANEL} + I(z - z2)")
    assert_same(est, eqk.two_stage(rows, PANEL))


def test_judges_within_courts(rows):
    rows["judge"], rows["strict"] = rows["region"] * 2 + (rows["z"] > 2), 1.0 * (rows["z"] > 2)
    rows["d"] += 9 * rows["strict"]
    with pytest.warns(eqk.RankWarning):
        est = eqk.two_stage(rows, "y ~ x | region | d ~ C(judge)", groups="region")
        same = eqk.two_stage(rows, "y ~ x | region | d ~ strict:C(region)", groups="region")
        rows["fitted"] = eqk.fit(rows, "d ~ x | judge").predict(rows)
        alone = eqk.two_stage(rows, "y ~ x | region | d ~ fitted", groups="region")
    assert_allclose([est.estimate, est.std], [alone.estimate, alone.std], equal_nan=False)
    assert np.isnan(est.first_stage.statistic)  # each court's instrument fits its own noise
    assert_allclose([est.estimate, est.std], [same.estimate, same.std], equal_nan=False)


def test_two_columns_that_move_together_are_weak_though_each_is_strong():
    z1, z2, *noise = np.random.default_rng(0).normal(size=(5, 1000))
    a, b = z1 + z2 + noise[0], z1 + z2 + noise[1]
    table = {"y": a + b + noise[2], "a": a, "b": b, "z1": z1, "z2": z2}
    with pytest.warns(eqk.RankWarning, match="weak for a combination of 'a', 'b'"):
        est = eqk.two_stage(table, "y ~ 1 | a + b ~ z1 + z2")
    assert est.first_stage.statistic.min() > 400


def test_an_instrument_that_is_constant_in_each_cluster():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(20), 100)
    z, shared = rng.normal(size=(2, 20))[:, g]
    d = 0.3 * z + shared + rng.normal(size=2000)
    table = {"y": d + rng.normal(size=2000), "d": d, "z": z, "g": g}
    assert eqk.two_stage(table, "y ~ 1 | d ~ z").first_stage.statistic > 50
    with pytest.warns(eqk.RankWarning, match="weak for 'd'"):
        first = eqk.two_stage(table, "y ~ 1 | d ~ z", groups="g").first_stage
    alone = eqk.infer(eqk.fit(table, "d ~ z"), table, of="z", groups="g").wald()
    assert_allclose([*first.statistic, *first.p, first.df2], [alone.statistic, alone.p, 19])
    with pytest.raises(ValueError, match="other terms already hold 'z'"):
        eqk.two_stage(table, "y ~ 1 | g | d ~ z", groups="g")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + d", {}, "The formula reads"),
        ("y ~ d ~ z", {}, "The formula reads"),
        ("y ~ x | d ~ z | firm", {}, "The formula reads"),
        (["y"], {}, "formula must be text"),
        ("y + d2 ~ x | d ~ z", {}, "one target"),
        ("y ~ x | y ~ z", {}, "is the target"),
        ("y ~ x + d:x | d ~ z", {}, "is endogenous"),
        ("y ~ x | d ~ y", {}, "is the target"),
        ("y ~ x | d ~ z + x", {}, "'x' is already in the model"),
        ("y ~ z:kind | d ~ z", {}, "already in the model"),
        ("y ~ x:kind:C(year) | d ~ x:arm", {}, "already in the model"),
        ("y ~ 0 + kind:C(year) | d ~ arm", {}, "already in the model"),
        ("y ~ x | d ~ 1", {}, "A 1 or a 0"),
        ("y ~ x | d + d2 ~ z", {}, "takes 2 instruments"),
        ("y ~ x | firm | region ~ z", {}, "do not move"),
        ("y ~ x | d + I(d + x) ~ z + z2", {}, "do not move .* apart"),
        ("y ~ s(x) | d ~ z", {}, "takes no prior"),
        ("y ~ x | d ~ re(firm)", {}, "takes no prior"),
        ("y ~ x + offset(w) | d ~ z", {}, "no offset"),
        ("y ~ x | arm ~ z", {}, "needs numbers"),
        (PANEL, {"errors": "HC3"}, "leverages"),
        (PANEL, {"errors": "CR3", "groups": "firm"}, "leverages"),
        (PANEL, {"errors": "CR2", "groups": "firm"}, "leverages"),
        ("y ~ x + (x | firm) | d ~ z", {}, "takes no prior"),
        (PANEL, {"errors": "CR1"}, "needs groups"),
        (PANEL, {"of": "z"}, "no coefficient's name"),
    ],
)
def test_refusals(rows, formula, options, message):
    with pytest.raises(ValueError, match=message):
        eqk.two_stage(rows, formula, **options)


def test_rows_that_can_be_read_once_are_refused(rows):
    with pytest.raises(ValueError, match="fresh iterator"):
        eqk.two_stage(iter([rows]), PANEL)


def test_of_takes_names_of_any_kind(rows):
    rows["took"] = rows["d"] > 1
    formula = "y ~ s(x, size=6, alpha=0) + kind | took + I(took * x) ~ z + z:x"
    whole = eqk.two_stage(rows, formula)
    est = eqk.two_stage(rows, formula, of=["I(took * x)", "kind", "took"], level=0.5)
    assert est.names == ["I(took * x)", "kind[b]", "kind[c]", "took"]
    assert_allclose(est.std, [whole[name].std for name in est.names])
    assert est["took"].low > whole["took"].low
    with pytest.raises(TypeError, match="names"):
        eqk.two_stage(rows, formula, of=est.query("took"))


def test_a_combination_of_both_kinds_of_coefficient(rows):
    formula, text, factors = "y ~ x | d ~ z + z2", "intercept + d - 2 * x - 1", np.array([1, -2, 1])
    whole, est = eqk.two_stage(rows, formula), eqk.two_stage(rows, formula, of=text)
    assert_allclose(est.estimate, factors @ whole.estimate - 1)
    assert_allclose(est.std**2, factors @ whole.covariance @ factors)
    assert_allclose(whole.posterior.predict(whole.query(text)), est.estimate)


@pytest.mark.parametrize("effect", ["firm", "year"])
def test_errors_that_persist_in_time(rows, effect):
    est = eqk.two_stage(rows, f"y ~ x | {effect} | d ~ z + z2", time="year", lags=2)
    effects = dummies(rows[effect].to_numpy())
    y, own, every = (left(rows[c].to_numpy(), effects) for c in ("y", ["x", "d"], ["x", "z", "z2"]))
    smoother, year = np.linalg.pinv(own - left(own, every)), rows["year"].to_numpy()
    scores = smoother * (y - own @ smoother @ y)
    window = np.maximum(1 - np.abs(year[:, None] - year) / 3, 0)
    assert_allclose(est.covariance, scores @ window @ scores.T * 360 / (358 - effects.shape[1]))
    post = eqk.fit(rows, f"d ~ x + z + z2 | {effect}")
    first = eqk.infer(post, rows, of=["z", "z2"], time="year", lags=2).wald()
    assert_allclose([*est.first_stage.statistic, *est.first_stage.p], first[:2])


def test_it_is_pickled_and_its_posterior_saved(rows, tmp_path):
    est = eqk.two_stage(rows, PANEL)
    again = pickle.loads(pickle.dumps(est))
    assert str(again) == str(est) and "Cragg–Donald" in str(est)
    eqk.save(est.posterior, tmp_path / "reduced.eqk")
    assert_allclose(eqk.load(tmp_path / "reduced.eqk").predict(again.query("d")), est["d"].estimate)
