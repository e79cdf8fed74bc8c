"""Formulas against statsmodels' fits, and against formulaic's own expansion and columns."""

import numpy as np
import pytest
from formula_data import table
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

smf = pytest.importorskip("statsmodels.formula.api")
formulaic = pytest.importorskip("formulaic")

import eqk

DATA = table()
RIGHT_SIDES = """
    1; x; x + z; a; a + b; a*b; a:b; x:g; x + x:g; g + x:g; x*g; a/b; a/x; a/b/c; a + a:b; b + a:b;
    a:b + a:c; a:b + b:c + a:c; a + b:c; a:b:c; a + a:b:c; a:b + a:b:c; a*b*c; a*b*c - a:b:c;
    a*b - a; x*z; x:z; x*z*g; x:z:g; x:a + x:b; x:a:b; x + x:a:b; x:a + z:a; x*a*b; a:b + x:a;
    (a + b + x)**2; (a + b + c)**3; (a + b):(x + z); (a + b)*c; (a + b)/x; a + b - 1; 0 + a;
    0 + x; 0 + x + a; 0 + a*b; 0 + a:b; 0 + x:g; 0 + x*g; 0 + a + b:c; 0 + a:b + a:c; -1 + x + 1;
    C(k); C(k)*x; flag; flag*x; flag:x; 0 + flag; flag*a; size*x; x + x; x:x;
    np.log(p)*a; x + I(x**2); np.sqrt(p):g
"""


def assert_same_fit(post, reference, data=DATA):
    assert_allclose(post.predict(data), reference.fittedvalues, rtol=1e-9, atol=1e-9)
    assert post.dof == pytest.approx(np.linalg.matrix_rank(reference.model.exog))


@pytest.mark.parametrize("right", [side.strip() for side in RIGHT_SIDES.split(";")])
def test_fit_and_rank_are_statsmodels(right):
    assert_same_fit(eqk.fit(DATA, f"y ~ {right}"), smf.ols(f"y ~ {right}", DATA).fit())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x | k", "x + C(k)"),
        ("x | a + k", "x + a + C(k)"),
        ("1 | a", "a"),
        ("x - 1 | a + b", "x + a + b"),
        ("x | a:k", "x + a:C(k)"),
        ("x | a*k + C(a)", "x + a:C(k)"),
        ("x + c | a:k + b", "x + c + a:C(k) + b"),
        ("x*a | a", "x*a"),
        ("a*b | a", "a*b"),
        ("x + a | a:b", "x + a:b"),
        ("x | a:b + a:c", "x + a:b + a:c"),
        ("x - 1 | a:b + c:a", "x + a:b + a:c"),
        ("b*c | a:b", "a:b + b*c"),
        ("x*a | a:b", "a:b + x*a"),
        ("a + C(a)", "a"),
        ("b %in% a", "a:b"),
        ("(a + x)^2 + I(p^2) + I(p**(1/2))", "a*x + I(p**2) + I(p**0.5)"),
        ("Polynomial(x, degree=2, alpha=0)", "x + I(x**2)"),
    ],
)
def test_other_spellings(ours, theirs):
    assert_same_fit(eqk.fit(DATA, f"y ~ {ours}"), smf.ols(f"y ~ {theirs}", DATA).fit())


def test_weights_and_missing_values():
    data = DATA.assign(x=DATA.x.mask(DATA.index % 7 == 0), a=DATA.a.mask(DATA.index % 11 == 0))
    post = eqk.fit(data, "np.log(y) ~ x*a", weights="p", missing="drop")
    assert_same_fit(post, smf.wls("np.log(y) ~ x*a", data, weights=data.p).fit(), data.dropna())


@pytest.mark.parametrize(
    ("ours", "theirs", "name", "their_name"),
    [
        ("flag + x", "flag + x", "flag[True]", "flag[T.True]"),
        ("size", "size", "size[L]", "size[T.L]"),
        ("C(k, reference=2)", "C(k, Treatment(2))", "k[0]", "C(k, Treatment(2))[T.0]"),
        ("0 + a + b", "0 + a + b", "a[r]", "a[r]"),
        ("x*a*b", "x*a*b", "x", "x"),
    ],
)
def test_coefficients_have_the_same_reference(ours, theirs, name, their_name):
    post, reference = eqk.fit(DATA, f"y ~ {ours}"), smf.ols(f"y ~ {theirs}", DATA).fit()
    place = list(post.feature_names).index(name)
    assert post.coef[place] == pytest.approx(reference.params[their_name])
    assert post.coef_std[place] == pytest.approx(reference.bse[their_name])


@pytest.mark.parametrize(
    "right",
    ["x*z*p - z", "(x + z + p + k)**3 - x:z", "x:z + p/k", "(x + z)/(p + k)", "x - (z - x) + z:x"],
)
def test_terms_and_their_order_are_formulaics(right):
    theirs = [str(term) for term in formulaic.Formula(f"0 + {right}")]
    assert list(eqk.fit(DATA, f"y ~ {right}").feature_names) == theirs


def joined(leaves, signs, most):
    """Text with and without brackets, so that precedence decides."""

    def join(inner):
        shapes = st.sampled_from(["{} {} {}", "({} {} {})"])
        return st.builds(str.format, shapes, inner, st.sampled_from(signs), inner)

    return st.recursive(st.sampled_from(leaves), join, max_leaves=most)


# Python and R agree on the precedence of all these.
ARITHMETIC = joined(["p", "-z", "2", "p**2", "2**-p", "-p**0.5**2", "np.exp(z)"], "+-*", 4)
TERMS = ["x", "z", "a", "b", "c", "C(k)", "np.log(p)", "poly(y2, 2)", "(x + a + z)**2"]
RIGHT = st.builds(
    "{} + I(x * ({}) / p){}".format,
    joined(TERMS, "++-*:", 4),
    ARITHMETIC,
    st.sampled_from(["", " - 1"]),
)


@pytest.mark.filterwarnings("ignore::eqk.RankWarning")  # the arithmetic may repeat a term
@seed(0)
@settings(max_examples=60, deadline=None, database=None)
@given(RIGHT)
def test_any_formula_has_the_fitted_values_of_formulaics_columns(right):
    features = formulaic.model_matrix(right, DATA, context={}).to_numpy(dtype=float)
    expected = features @ np.linalg.lstsq(features, DATA.y, rcond=None)[0]
    assert_allclose(eqk.fit(DATA, f"y ~ {right}").predict(DATA), expected, atol=1e-7)
