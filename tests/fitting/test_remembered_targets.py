"""New rows must have the model's own target and terms."""

import numpy as np
import pytest

import eqk

pd = pytest.importorskip("pandas")

FORMULA = "a ~ x * C(g) + s(z, size=6) + re(h)"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=90), "z": rng.random(90), "g": np.arange(90) % 3})
    d["h"] = np.arange(90) % 5
    return d.assign(a=d.x + rng.normal(size=90), b=-d.x + rng.normal(size=90))


def test_another_target_is_refused(table):
    post, other = eqk.fit(table, "a ~ x"), eqk.accumulate(table, "b ~ x")
    by_series = eqk.fit(table[["x"]], table.a)
    for call in (
        lambda: eqk.update(post, table, "b"),
        lambda: eqk.update(post, table, "b ~ x"),
        lambda: eqk.update(post, table, table.b),
        lambda: eqk.update(post, other),
        lambda: post.moments + other,
        lambda: eqk.update(by_series, table[["x"]], table.b),
    ):
        with pytest.raises(ValueError, match=r"target is 'b' in .*, but 'a' in the model"):
            call()
    assert eqk.update(post, table, table.b.to_numpy()).n_rows == 180


def test_the_training_rows_may_call_their_target_anything(table):
    post = eqk.fit(table, "a ~ x")
    found = eqk.diagnose(post, table.rename(columns={"a": "c"}), "c")
    np.testing.assert_allclose(found.residual, table.a - post.predict(table), atol=1e-12)


@pytest.mark.parametrize("text", [FORMULA, "a~re(h)+s(z,size=6)+C(g)+x+C(g):x"])
def test_the_same_formula_may_be_given_again(text, table):
    post = eqk.fit(table, FORMULA)
    np.testing.assert_array_equal(eqk.update(post, table, text).coef, eqk.update(post, table).coef)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x *", "x +"),
        ("x *", "b + x *"),
        ("C(g)", "g"),
        ("C(g)", "C(g, reference=1)"),
        ("size=6", "size=7"),
        ("size=6", "size=6, period=1"),
        ("re(h)", "C(h)"),
        ("re(h)", "re(h) - 1"),
    ],
)
@pytest.mark.parametrize("call", [eqk.update, eqk.infer])
def test_another_right_side_is_refused(call, old, new, table):
    with pytest.raises(ValueError, match="other terms than the model's"):
        call(eqk.fit(table, FORMULA), table, FORMULA.replace(old, new))


def test_a_spline_that_lost_pieces_to_ties_is_still_the_same_term(table):
    tied, formula = table.assign(tied=np.arange(len(table)) % 5), 'a ~ s(tied, knots="quantile")'
    post = eqk.fit(tied, formula)
    assert len(post.coef) < 20
    assert eqk.update(post, tied, formula).n_rows == 2 * len(tied)


@pytest.mark.parametrize("call", [eqk.fit, eqk.accumulate])
def test_a_target_never_loses_rows_to_another(call, table):
    holed = table.assign(b=table.b.mask(table.index >= 3))
    with pytest.raises(ValueError, match=r"row 3, .* Fit each target alone.* or leave them out"):
        call(holed, "a + b ~ x", missing="drop")


def test_a_row_that_would_not_count_may_lack_any_targets(table):
    holed = table.assign(w=1.0)
    holed.loc[[0, 1, 2], "b"] = holed.loc[0, "a"] = holed.loc[1, "x"] = np.nan
    holed.loc[2, "w"] = 0
    post = eqk.fit(holed, "a + b ~ x", weights="w", missing="drop")
    np.testing.assert_allclose(post.coef, eqk.fit(table[3:], "a + b ~ x").coef)


def test_a_derived_target_may_be_spelt_otherwise(table):
    assert eqk.update(eqk.fit(table, "a - b ~ x"), table, "a-b").n_rows == 180


def test_the_estimator_matches_targets_by_name(table):
    pytest.importorskip("sklearn")
    from eqk.sklearn import BayesianRegressor

    X, both = table[["x"]], table[["a", "b"]]
    model = BayesianRegressor(alpha=0).partial_fit(X, both).partial_fit(X, both[["b", "a"]])
    np.testing.assert_allclose(model.coef_.T, eqk.fit(X, both, alpha=0).coef)
    with pytest.raises(ValueError, match="target is 'b'"):
        BayesianRegressor().partial_fit(X, table.a).partial_fit(X, table.b)


def test_brackets_hide_no_sum(table):
    with pytest.raises(ValueError, match=r"For a sum write I\(a \+ b\)"):
        eqk.fit(table, "(a + b) ~ x")
    for groups in ("(g + h)", "g & h", "g | h"):
        with pytest.raises(ValueError, match="would merge levels"):
            eqk.infer(eqk.fit(table, "a ~ x"), table, groups=groups)
