"""An offset is a known part of each prediction. The test of pairs takes it through every call."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=80), "z": rng.normal(size=80)})
    table["years"] = rng.uniform(1, 9, 80)
    return table.assign(y=1 + 2 * table.x + np.log(table.years) + rng.normal(size=80))


def least_squares(table, offset, columns=("x",)):
    """Return the coefficients, the intercept first, and the fitted values."""
    design = np.column_stack([np.ones(len(table)), table[list(columns)]])
    found = np.linalg.lstsq(design, table.y - offset, rcond=None)[0]
    return found, design @ found + offset


@pytest.mark.parametrize(
    ("formula", "offset", "columns"),
    [
        ("y ~ x + offset(log(years))", lambda t: np.log(t.years), ["x"]),
        ("y ~ offset(z) + (x + offset(2 * years))", lambda t: t.z + 2 * t.years, ["x"]),
        ("y ~ x + offset(x)", lambda t: t.x, ["x"]),
        ("y ~ . + offset(log(years))", lambda t: np.log(t.years), ["x", "z"]),
        ("y ~ offset(z)", lambda t: t.z, []),
    ],
)
def test_a_formula_adds_its_offsets(table, formula, offset, columns):
    post, (expected, fitted) = eqk.fit(table, formula), least_squares(table, offset(table), columns)
    assert_allclose([post.intercept, *post.coef], expected)
    assert_allclose(post.predict(table.drop(columns="y")), fitted)
    assert_allclose(eqk.diagnose(post, table, formula).residual, table.y - fitted, atol=1e-12)


def test_a_query_may_give_another_offset_or_one_number(table):
    post = eqk.fit(table, "y ~ x", offset="z")
    bare = least_squares(table, table.z)[1] - table.z
    assert_allclose(post.predict(table[["x"]], offset=0), bare)
    assert_allclose(post.predictive(table, offset="years").mean, bare + table.years)
    assert_allclose(post.predict(post.contrast(table[:1], offset=3)), bare[0] + 3)
    assert "offset: z" in post.summary()


def test_a_row_that_lacks_its_offset_is_dropped_or_named(table):
    table.loc[5, "z"] = np.nan
    with pytest.raises(ValueError, match=r"offset has a missing value .* row 5, column 'z'"):
        eqk.fit(table, "y ~ x + offset(z)")
    post, rest = eqk.fit(table, "y ~ x + offset(z)", missing="drop"), table.dropna()
    assert_allclose(post.coef, least_squares(rest, rest.z)[0][1:])
    assert np.flatnonzero(np.isnan(post.predict(table))).tolist() == [5]
    assert post.smoother(table[:1], table).to_numpy()[0, 5] == 0
    assert np.isnan(eqk.infer(post, of=table[4:6]).estimate).tolist() == [False, True]
    table.loc[6, ["y", "z"]] = np.inf
    with pytest.raises(ValueError, match="infinite value in row 6"):
        eqk.fit(table, "y ~ x + offset(z)", missing="drop")


def test_an_offset_is_never_left_out_or_changed_in_silence(table):
    X, y, z = table[["x"]].to_numpy(), table.y.to_numpy(), table.z.to_numpy()
    post, plain = eqk.fit(X, y, offset=z), eqk.fit(X, y)
    named = eqk.fit(table, "y ~ x + offset(z)")
    for call, words in [
        (lambda: post.predict(X), "fitted with an offset"),
        (lambda: named.predict(table[["x"]]), "Give the rows 'z'"),
        (lambda: eqk.diagnose(post, X, y), "fitted with an offset"),
        (lambda: eqk.diagnose(post, X, y, offset=-z), "sums with y differ"),
        (lambda: plain.predict(X, offset=z), "fitted without one"),
        (lambda: post.moments + plain.moments, "others have none"),
        (lambda: eqk.update(named, table, "y ~ x + offset(years)"), "the model's is z"),
        (lambda: eqk.fit(table, "y ~ x + offset(y)"), "'y' is a target"),
        (lambda: eqk.fit(table, "y ~ x + offset(z)", offset=z), "leave out offset"),
        (lambda: eqk.fit(X, y, offset=np.ones((80, 2))), "one column"),
        (lambda: post.predict(post.contrast(coef=0), offset=1), "goes with rows"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
