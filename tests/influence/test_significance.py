"""`influential_set` for the ends of intervals and for whole groups, against plain refits."""

import numpy as np
import pytest

import eqk
from eqk._forms import choose
from eqk._influence import candidates, influential

pd = pytest.importorskip("pandas")


def panel(n=60, units=12, slope=0.5, seed=0):
    rng = np.random.default_rng(seed)
    g = np.arange(n) % units
    x, z = rng.normal(size=(2, n))
    y = slope * x + z + rng.normal(size=units)[g] + rng.normal(size=n)
    columns = {"x": x, "z": z, "y": y, "g": [f"u{i:02}" for i in g], "t": np.arange(n) // units}
    return pd.DataFrame(columns | {"w": rng.uniform(0.5, 2, n), "yes": y > 0})


def inferred(data, formula, errors, **options):
    post = eqk.fit(data, formula, **options)
    groups = "g" if errors.startswith("CR") else None
    return eqk.infer(post, data, of="x", errors=errors, groups=groups)


def greedy(data, units, figure):
    """Return how many units a search that refits without every one of them takes to pass 0."""
    direction, count = -np.sign(figure(data)), 0
    while direction * figure(data) < 0:
        options = [data[units[data.index] != unit] for unit in np.unique(units[data.index])]
        data, count = max(options, key=lambda rest: direction * figure(rest)), count + 1
    return count


def assert_refit(found, data, *arguments, **options):
    expected = inferred(data.drop(found.index), *arguments, **options)
    for name in ("estimate", "std", "df", "low", "high"):
        np.testing.assert_allclose(getattr(found.estimates, name), getattr(expected, name), 1e-6)
    assert found.path[-1] in (found.estimates.low, found.estimates.high)


@pytest.mark.parametrize("delete", ["rows", "groups"])
@pytest.mark.parametrize("errors", ["model", "HC1", "HC3", "CR1", "CR3"])
@pytest.mark.parametrize("least", [3, 400])
def test_every_figure_is_a_refits(monkeypatch, least, errors, delete):
    monkeypatch.setattr(choose, "LEAST_ELIMINATED", least)
    data, formula = panel(slope=0.8), "y ~ x + z | g"
    data.loc[5, "z"], data.loc[7, "w"] = np.nan, 0
    options = {"weights": "w", "missing": "drop"}
    post = eqk.fit(data, formula, **options)
    groups = "g" if errors.startswith("CR") or delete == "groups" else None
    found = eqk.influential_set(
        post, "x", data, aim="significance", errors=errors, groups=groups, delete=delete, most=12
    )
    assert found.reached
    assert_refit(found, data, formula, errors, **options)
    assert found.estimates.p > 0.05
    assert (found.path[:-1] > 0).all()
    if delete == "groups":
        assert data.g[found.index].unique().tolist() == found.groups.tolist()
        assert len(found.index) == 5 * len(found.groups)
        assert found.groups[0] in repr(found)


@pytest.mark.parametrize(
    ("errors", "by", "slope"), [("model", None, 0.8), ("HC1", None, 0.2), ("CR1", "g", 0.8)]
)
def test_no_more_go_than_by_brute_force(errors, by, slope):
    data, formula = panel(36, slope=slope), "y ~ x + z"
    post = eqk.fit(data, formula)
    found = eqk.influential_set(post, "x", data, aim="low", errors=errors, groups=by)
    units = np.array(data[by] if by else data.index)
    assert found.reached
    assert 0 < len(found.path) <= greedy(data, units, lambda d: inferred(d, formula, errors).low[0])


@pytest.mark.parametrize(
    ("formula", "errors", "options"),
    [
        ("y ~ x + z + re(g)", "model", {}),
        ("y ~ x + z | g + t", "CR1", {}),
        ("yes ~ x + z", "HC1", {"family": "binomial"}),
    ],
)
def test_other_models_lose_and_gain_significance(formula, errors, options):
    groups = "g" if errors == "CR1" else None
    for slope in (-0.8, 0.0):
        data = panel(120, slope=slope)
        before, post = inferred(data, formula, errors, **options), eqk.fit(data, formula, **options)
        found = eqk.influential_set(
            post, "x", data, aim="significance", errors=errors, groups=groups, delete="rows"
        )
        assert (before.p < 0.05) == bool(slope) == (found.estimates.p > 0.05)
        assert_refit(found, data, formula, errors, **options)


def test_groups_go_in_the_order_of_their_moves():
    data = panel()
    post = eqk.fit(data, "y ~ x + z | g")
    found = eqk.influential_set(post, "x", data, groups=data.g.to_numpy(), most=3)
    for label, value in zip(found.groups, found.path, strict=True):
        slopes = {g: eqk.fit(data[data.g != g], "y ~ x + z | g").coef[0] for g in set(data.g)}
        assert label == min(slopes, key=slopes.get)
        assert value == pytest.approx(slopes[label], abs=1e-10)
        data = data[data.g != label]


def test_the_one_treated_group_stays():
    data = panel().assign(d=lambda d: 1.0 * (d.g == "u03"))
    found = eqk.influential_set(eqk.fit(data, "y ~ d"), "d", data, groups="g", crosses=99)
    assert len(found.groups)
    assert "u03" not in found.groups


def test_many_deletions_take_few_refits_and_one_row_of_a_pair():
    data = panel(3000, 1500, slope=0.3)
    post = eqk.fit(data, "y ~ x + z | g")
    found = eqk.influential_set(post, "x", data, aim="low", errors="model", most=500)
    assert found.reached
    assert data.g[found.index].is_unique
    assert np.isnan(found.path).mean() > 0.5
    assert_refit(found, data, "y ~ x + z | g", "model")


def test_the_default_goes_past_a_hundredth_of_few_rows():
    for n, most in [(40, 20), (500, 50), (8000, 80)]:
        data = panel(n)
        assert len(eqk.influential_set(eqk.fit(data, "y ~ x"), "x", data, crosses=99).path) == most


def test_small_fixed_effects_take_few_passes(monkeypatch):
    passes, data = [], panel(2000, 500)
    post = eqk.fit(data, "y ~ x + z | g")
    whole = eqk.influential_set(post, "x", data, most=60)

    def counted(*arguments):
        passes.append(1)
        return candidates.find_candidates(*arguments)

    monkeypatch.setattr(influential, "find_candidates", counted)
    monkeypatch.setattr(candidates, "POOL_ROWS", 200)
    np.testing.assert_allclose(eqk.influential_set(post, "x", data, most=60).path, whole.path)
    assert len(passes) <= 3


def test_mistakes_are_named():
    data = panel().assign(alone=lambda d: 1.0 * (d.index == 0))
    post = eqk.fit(data, "y ~ x + alone")
    for message, options in [
        ("aim", {"aim": "p"}),
        ("describe an interval", {"errors": "HC1"}),
        ("needs groups", {"aim": "low", "errors": "CR1"}),
        ("one column of groups", {"delete": "groups"}),
        ("one column of groups", {"groups": ["g", "t"]}),
    ]:
        with pytest.raises(ValueError, match=message):
            eqk.influential_set(post, "x", data, **options)
    with pytest.raises(ValueError, match="no end to move"):
        eqk.influential_set(post, "alone", data, aim="low")
    with pytest.raises(ValueError, match="other rows"):
        eqk.influential_set(post, "x", data[1:], aim="low", errors="model")
    logit = eqk.fit(data, "yes ~ x", family="binomial")
    with pytest.raises(ValueError, match='scale="link"'):
        eqk.influential_set(logit, logit.contrast(data.assign(x=1), data), data, aim="low")


def test_one_of_several_targets_must_be_what_its_own_fit_gives():
    data = panel()
    flat = eqk.fit(data, "y + w ~ x + z").target("y")
    assert_refit(eqk.influential_set(flat, "x", data, aim="low"), data, "y ~ x + z", "HC1")
    shared = eqk.fit(data, "y + w ~ x + z + re(g)").target("y")
    with pytest.raises(ValueError, match="Fit this target alone"):
        eqk.influential_set(shared, "x", data, aim="low")
