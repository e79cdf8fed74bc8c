"""Singletons, nuisance terms, and what a panel does not determine."""

import numpy as np
import pytest
from every_form import dummies
from numpy.testing import assert_allclose

import eqk
from eqk._inference.errors import dominant

pytestmark = pytest.mark.usefixtures("backend")

# Wide rows whose flat columns are dependent are fitted in another form.
from_sums = pytest.mark.parametrize("form", ["dense", "levels"], indirect=True)


def panel(unit=None, year=None):
    if unit is None:
        unit, year = np.divmod(np.arange(60), 5)
    x, y, w = np.random.default_rng(0).normal(size=(len(unit), 3)).T
    return {"unit": unit, "year": year, "x": x, "y": y, "w": np.exp(w)}


def halves(table):
    return iter([{name: column[start::2] for name, column in table.items()} for start in (0, 1)])


TAILS = {
    "pairs": (100 + np.arange(60) // 2, np.c_[np.arange(30) % 5, 100 + np.arange(30)].ravel()),
    "a chain": (100 + np.arange(41) // 2, np.append(0, 100 + np.arange(40) // 2)),
    "an island": (np.array([100, 100, 101]), np.array([100, 101, 101])),
}


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("tail", TAILS)
@from_sums
def test_singletons_go_until_none_is_left(form, tail, weights):
    core = panel()
    table = panel(*map(np.append, (core["unit"], core["year"]), TAILS[tail]))
    post, expected = (
        form.fit(own, "y ~ x | unit + year", weights=weights) for own in (table, core)
    )
    for groups in (None, "unit", "year", ["unit", "year"]):
        theirs = eqk.infer(expected, core, groups=groups)
        for source in (table, halves(table)):
            found = eqk.infer(post, source, groups=groups)
            assert_allclose([found.df, *found.std], [theirs.df, *theirs.std], rtol=1e-9)


def test_singletons_go_in_wide_rows_too(form):
    table = panel(*map(np.append, np.divmod(np.arange(60), 5), TAILS["pairs"]))
    post = form.fit(table, "y ~ x | unit + year")
    assert eqk.infer(post, form.rows(table), of="x", groups="unit").df == 11


@pytest.mark.filterwarnings("ignore::eqk.EvidenceWarning")
@pytest.mark.parametrize("groups", [None, "unit"])
def test_a_target_that_the_effects_fit_exactly_has_no_test(form, groups):
    table = panel()
    table["y"] = np.sin(table["unit"]) + np.cos(table["year"])
    post = form.fit(table, "y ~ x | unit + year", beta=1 if form.name == "dual" else None)
    with pytest.warns(eqk.RankWarning, match="only rounding"):
        assert np.isnan(eqk.infer(post, form.rows(table), of="x", groups=groups).p)


def test_one_treated_cluster_from_an_iterator(form, monkeypatch):
    table = panel()
    table["treated"] = 1.0 * ((table["unit"] == 0) & (table["year"] > 2))
    post = form.fit(table, "y ~ treated + x | unit + year")
    options = {"of": ["treated", "x"], "groups": "unit"}
    with pytest.warns(eqk.RankWarning, match="'treated' rests on one cluster"):
        found = eqk.infer(post, halves(form.rows(table)), **options)
    assert np.isnan(found.std).tolist() == [True, False]
    monkeypatch.setattr(dominant, "_MOST_CLUSTERS", 8)
    with pytest.raises(ValueError, match="read only once"):
        eqk.infer(post, halves(form.rows(table)), **options)


@from_sums
def test_event_times_without_an_untreated_unit_have_no_numbers(form):
    table = panel()
    table["event"] = table["year"] - table["unit"] % 3
    with pytest.warns(eqk.RankWarning):
        post = form.fit(table, "y ~ x + C(event, reference=-1) | unit + year")
    stds = dict(zip(post.feature_names, post.coef_std, strict=True))
    lines = {line.split()[0]: line.split()[1:] for line in post.summary().splitlines() if line}
    for name in ("event[-2]", "event[0]", "event[4]"):
        assert np.isnan(stds[name])
        assert set(lines[name][:6]) == {"nan"}
    assert np.isfinite(stds["x"])


@from_sums
def test_a_prediction_across_components_is_nan(form):
    table = panel()
    table["year"] = table["year"] + 5 * (table["unit"] > 5)
    post = form.fit(table, "y ~ x | unit + year")
    rows = {"x": np.zeros(2), "unit": np.zeros(2, int), "year": np.array([1, 6])}
    calls = [post.predict, lambda rows: post.predictive(rows).std, post.sample]
    for call in [*calls, lambda rows: eqk.infer(post, of=rows).estimate]:
        with pytest.warns(eqk.RankWarning, match="do not determine"):
            assert np.isnan(call(rows)).ravel().tolist() == [False, True]
    assert np.isnan(post.smoother(rows, table).row_sums()).tolist() == [False, True]


@pytest.mark.parametrize("time", ["year", "I(year^2)"])
@from_sums
def test_unit_trends_beside_year_effects_make_no_noise(form, time):
    table = panel()
    post = form.fit(table, f"y ~ x + C(unit):{time} | unit + year")
    found = eqk.infer(post, table, groups="unit")
    units, years = dummies(table["unit"]), table["year"][:, None]
    trends = units * (years if time == "year" else years**2)
    design = np.column_stack([table["x"], units, trends, dummies(table["year"])])
    assert found.names == ["x"]
    assert_allclose(found.estimate, np.linalg.lstsq(design, table["y"], None)[0][:1])
    assert "nan" not in post.summary()


@from_sums
def test_an_event_study_without_a_reference_still_warns(form):
    table = panel()
    table["ever"] = table["unit"] % 2
    with pytest.warns(eqk.RankWarning):
        form.fit(table, "y ~ ever:C(year) | unit + year")


def test_leaving_out_an_absorbed_unit_warns_only_if_more_is_lost(form):
    table = panel()
    post = form.fit(table, "y ~ x | unit + year")
    found = eqk.leave_group_out(post, form.rows(table), groups="unit")
    rest = eqk.fit({name: column[5:] for name, column in table.items()}, "y ~ x | unit + year")
    assert_allclose(found.coef[0, post.feature_names.index("x")], rest.coef[0])
    table["x"] = table["x"] * (table["unit"] == 3)
    post = form.fit(table, "y ~ x | unit + year")
    with pytest.warns(eqk.RankWarning, match="For 1 group"):
        eqk.leave_group_out(post, form.rows(table), groups="unit")
