"""Text is fitted as it reads: each against least squares on columns that are made by hand."""

import numpy as np
import pytest
from formula_data import pd, table
from numpy.testing import assert_allclose

import eqk
from eqk.basis import Categorical, Linear

DATA = table()
x, z, p, y, y2 = (DATA[name].to_numpy() for name in ("x", "z", "p", "y", "y2"))
ONE = np.ones(len(DATA))


def dummies(*columns):
    cells = pd.MultiIndex.from_arrays(columns).factorize()[0]
    return np.eye(cells.max() + 1)[cells]


def least_squares(target, *columns):
    features = np.column_stack(columns).astype(float)
    coef = np.linalg.lstsq(features, target, rcond=None)[0]
    return coef, features @ coef


def assert_fits(formula, target, *columns, data=DATA):
    post = eqk.fit(data, formula)
    assert_allclose(post.predict(data), least_squares(target, *columns)[1], atol=1e-8)
    return post


@pytest.mark.parametrize(
    ("left", "target"),
    [
        ("y - y2", y - y2),
        ("y - y2 - z", y - y2 - z),
        ("y - (y2 - z)", y - y2 + z),
        ("y - 1", y - 1),
        ("-y", -y),
        ("log(y / p)", np.log(y / p)),
        ("log(y + 1) - log(p)", np.log(y + 1) - np.log(p)),
        ("100 * y / p", 100 * y / p),
        ("(y + y2) / 2", (y + y2) / 2),
        ("I(y + y2 - z)", y + y2 - z),
        ("y > 9", 1.0 * (y > 9)),
        ("I(a == 's')", 1.0 * (DATA.a == "s").to_numpy()),
    ],
)
def test_a_left_side_is_one_target(left, target):
    post = assert_fits(f"{left} ~ x", target, ONE, x)
    assert list(post.target_names) == [left]
    assert_allclose(eqk.diagnose(post, DATA).residual, target - post.predict(DATA), atol=1e-9)
    assert_allclose(eqk.update(post, DATA).coef, post.coef)


def test_a_sum_on_the_left_is_several_targets():
    post = eqk.fit(DATA, "y + I(y2 - z) ~ x")
    assert_allclose(post.predict(DATA)[:, 1], least_squares(y2 - z, ONE, x)[1])


def test_a_change_may_be_explained_by_its_baseline():
    assert_fits("y - y2 ~ x + y2", y - y2, ONE, x, y2)
    assert eqk.fit(DATA[["y", "y2", "x"]], "y - y2 ~ .").feature_names == ["x"]
    with pytest.raises(ValueError, match="cannot be a feature too"):
        eqk.fit(DATA, "y - y2 ~ y + y2")


def test_a_square_is_written_inside_I():
    with pytest.raises(ValueError, match=r"I\(x\^2\)"):
        eqk.fit(DATA, "y ~ x + x^2")
    post = eqk.fit(DATA, "y ~ x + I(x^2/100)")
    assert_allclose(post.coef, least_squares(y, ONE, x, x**2 / 100)[0][1:])


def test_in_adds_no_margin():
    assert_fits("y ~ x %in% a", y, ONE, x[:, None] * dummies(DATA.a))
    assert_fits(
        "y ~ (x + z) %in% (a + b)",
        y,
        ONE,
        x[:, None] * dummies(DATA.a, DATA.b),
        z[:, None] * dummies(DATA.a, DATA.b),
    )
    assert_fits("y ~ z * x %in% p", y, ONE, z, x * p, z * x * p)


def test_a_comparison_has_two_levels_as_in_R():
    post = assert_fits("y ~ z:I(x > 0)", y, ONE, z * (x > 0), z * (x <= 0))
    assert post.feature_names == ["z:I(x > 0)[False]", "z:I(x > 0)[True]"]
    assert_fits("y ~ z | a^I(x > 0)", y, z, dummies(DATA.a, x > 0))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("factor(k) + as.factor(flag)", "C(k) + C(flag)"),
        ("factor(k, ref=2)", "C(k, reference=2)"),
        ("s(x, k=6)", "s(x, size=6)"),
        ("g + s(x, k=6, by=g)", "g + s(x, size=6):g"),
        ("s(x, by=factor(k), k=5)", "s(x, size=5):C(k)"),
        ("s(x, k=5, by=log(p))", "s(x, size=5):log(p)"),
        ("te(x, z, k=5)", "s(x, size=5):s(z, size=5)"),
        ("te(x, z, k=c(4, 5), by=b)", "s(x, size=4):s(z, size=5):b"),
        ("x | k^a^b + c", "x | k:a:b + c"),
        ("poly(x, 2, raw=TRUE)", "Polynomial(x, degree=2, alpha=0)"),
        ("re(a:b)", "re(a):re(b)"),
        ("re(a)*re(b) - re(b:a)", "re(a) + re(b)"),
        ("{x**2} + np.abs(z) + I(a)", "I(x^2) + np.abs(z) + a"),
        ("Fourier(x, period=7/2) + Linear((z, p))", "Fourier(x, period=3.5) + Linear(z, p)"),
    ],
)
def test_aliases(theirs, ours):
    first, second = (eqk.fit(DATA, f"y ~ {right}", alpha=1.0) for right in (theirs, ours))
    assert first.basis == second.basis
    assert_allclose(first.coef, second.coef)


def panel(n_units):
    rng = np.random.default_rng(1)
    unit, year = np.divmod(np.arange(5 * n_units), 5)
    data = pd.DataFrame({"g": unit, "t": 2017 + year, "treated": 1.0 * (unit % 2)})
    effect = data.treated * np.maximum(year - 2, 0)
    return data.assign(y=effect + np.sin(unit) + year / 3 + rng.normal(0, 0.1, len(data)))


@pytest.mark.parametrize("n_units", [20, 420])
@pytest.mark.parametrize("dtype", [float, bool])
def test_an_event_study_is_against_its_reference(n_units, dtype, tmp_path):
    data = panel(n_units)
    events = [data.treated * (data.t == year) for year in (2017, 2018, 2020, 2021)]
    expected = least_squares(data.y, *events, dummies(data.g), dummies(data.t))[0][:4]
    data = data.astype({"treated": dtype})
    formula = "y ~ treated:C(t, reference=2019) | g + t"
    eqk.save(eqk.fit(data[:50], formula), tmp_path / "model.eqk")
    for post in (eqk.fit(data, formula), eqk.update(eqk.load(tmp_path / "model.eqk"), data[50:])):
        estimates = eqk.infer(post, data, groups="g")
        assert_allclose(estimates.estimate, expected, atol=1e-9)
        assert np.isfinite(estimates.std).all()


@pytest.mark.parametrize("n_units", [6, 420])
def test_a_reference_is_pinned_wherever_it_stands(n_units):
    data = panel(n_units).assign(x=lambda rows: np.cos(rows.index))
    others, slope = dummies(data.g)[:, np.arange(n_units) != 3], data.x.to_numpy()[:, None]
    for right, columns in {
        "0 + C(g, ref=3)": [others],
        "0 + C(g, ref=3) + C(t)": [others, dummies(data.t)],
        "x:C(g, ref=3)": [slope**0, slope * others],
        "C(g) + x:C(g, ref=3)": [dummies(data.g), slope * others],
    }.items():
        assert_fits(f"y ~ {right}", data.y, *columns, data=data)


def test_a_reference_may_be_any_text():
    ages = pd.cut(20 * p, [0, 30, 40, 60]).rename_categories(str)
    bands = pd.cut(20 * p, [0, 30, 40, 60])
    odd = np.where(p < 1.5, "a`b", np.where(p < 2, 'it\'s "x"', "~ | \\"))
    for labels, written in [(ages, '"(30, 40]"'), (bands, "'(30, 40]'"), (odd, repr(str(odd[0])))]:
        data = DATA.assign(g=labels)
        chosen = np.asarray(data.g.astype(str)) == (odd[0] if labels is odd else "(30, 40]")
        post = eqk.fit(data, f"y ~ C(g, reference={written})")
        assert post.intercept == pytest.approx(y[chosen].mean())
        assert_fits(f"y ~ I(g == {written})", y, ONE, chosen, data=data)


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("a`b", "`a``b`"),
        ("a`b", r"`a\`b`"),
        ("`", "````"),
        (r"a\b", r"`a\b`"),
        ("it's", "`it's`"),
        ('5"', '`5"`'),
        ("a:b", "`a:b`"),
        ("p - z", "`p - z`"),
        (".", "`.`"),
        ("True", "`True`"),
        ("1st", "1st"),
        ("आयु", "आयु"),
        ("e\u0301", "e\u0301"),
        ("ﬁ", "ﬁ"),
        ("price[usd]", "price[usd]"),
    ],
)
def test_a_column_may_have_any_name(name, written):
    data, w = DATA.assign(**{name: np.exp(x)}), np.exp(x)
    formula = f"y ~ {written} + log({written}) + I({written}^2) + I(z/{written})"
    post = assert_fits(formula, y, ONE, w, x, w**2, z / w, data=data)
    assert post.feature_names[0] == name


def test_a_column_that_looks_like_arithmetic_needs_its_backticks():
    data = DATA.assign(**{"y-p": np.exp(z), "weight(kg)": x})
    post = assert_fits(
        "y2 ~ log(y-p) + log(`y-p`) + weight(kg)", y2, ONE, np.log(y - p), z, x, data=data
    )
    assert post.feature_names == ["I(log(y-p))", "log(y-p)", "weight(kg)"]
    assert_fits("y-p ~ x", y - p, ONE, x, data=data)
    assert_fits("`y-p` ~ x", np.exp(z), ONE, x, data=data)


def test_a_name_is_found_however_it_is_spelt():
    post = eqk.fit(DATA, "y ~ I(x^2) + I(z/p):b + np.log(p) + I( z / p ) - I((z)/p)")
    assert post.feature_names == ["I(x**2)", "log(p)", "I(z/p):b[u]", "I(z/p):b[v]"]
    found = eqk.infer(post, of=["I(x^2)", "log(`p`)", "I(z / p):b[u]", "z/p:b[v]"])
    assert_allclose(found.estimate, post.coef)
    assert_allclose(post.predict(post.term("I(x ^ 2)", DATA)), post.coef[0] * x**2)
    again = eqk.update(post, DATA, "y ~ I(x**2) + log(p) + b:I(z / p)")
    assert_allclose(again.coef, post.coef)


def schools(n):
    rng = np.random.default_rng(2)
    room = np.repeat(np.arange(6 * n), 4)
    effects = rng.normal(size=n)[room // 6] + rng.normal(size=6 * n)[room]
    data = pd.DataFrame({"a": room // 6, "b": room, "seat": room % 6})
    return data.assign(x=rng.normal(size=len(room)), y=effects + rng.normal(size=len(room)))


@pytest.mark.parametrize("right", ["re(a)/re(b)", "re(a) + re(a:seat)", "re(a) + re(b):re(a)"])
def test_nested_random_effects_have_the_pairs_that_occur(right, tmp_path):
    data = schools(100)
    expected = eqk.fit(data, "y ~ re(a) + re(b)")
    eqk.save(eqk.fit(data[:2000], f"y ~ {right}"), tmp_path / "model.eqk")
    grown = eqk.update(eqk.load(tmp_path / "model.eqk"), data[2000:], f"y ~ {right}")
    for post in (eqk.fit(data, f"y ~ {right}"), grown):
        assert len(post.coef) == 700
        assert_allclose(post.predict(data), expected.predict(data), atol=1e-5)
        assert post.log_evidence == pytest.approx(expected.log_evidence)


def test_pairs_that_occur_are_the_whole_product_by_the_same_names():
    data, query = DATA[(DATA.a != "r") | (DATA.b != "u")], DATA[:40]
    post = eqk.fit(data, "y ~ re(a, alpha=2):x:re(b, alpha=1)")
    product = Categorical("a", alpha=2) * Categorical("b", alpha=1) * Linear("x", alpha=0)
    whole = eqk.fit(data, "y", basis=product)
    assert post.feature_names == whole.feature_names[1:]
    assert_allclose(post.coef, whole.coef[1:])
    assert_allclose(post.predictive(query).std, whole.predictive(query).std)
    assert post.predict(post.contrast(coef="a[s]:b[v]:x")) == pytest.approx(whole.coef[3])


def test_a_category_whose_name_holds_a_colon_is_no_pair():
    data, formula = DATA.assign(**{"a:b": DATA.c}), "y ~ re(`a:b`) + re(a:b)"
    post = eqk.update(eqk.fit(data, formula, alpha=1.0), data, formula)
    assert post.feature_names[2:4] == ["a:b[m]", "a[r]:b[u]"]
