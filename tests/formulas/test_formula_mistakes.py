"""Any text gives a model or a ValueError, and none is run."""

import builtins
import re
from unittest import mock

import numpy as np
import pytest
from formula_data import pd, table
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

import eqk
from eqk.basis import Linear

DATA = table(60)
NAMES = [f"v{j}" for j in range(200)]
WIDE = pd.DataFrame(np.ones((3, 201)), columns=["y", *NAMES])


@pytest.mark.parametrize(
    ("formula", "piece", "message"),
    [
        ("y ~ x + flg", "flg", "no column 'flg'. Did you mean 'flag'?"),
        ("y ~ s(log(Size))", "s(log(Size))", "Did you mean 'size'?"),
        ("wage ~ x", "wage", "Its columns are 'x', 'z'"),
        ("y ~ bs(x)", "bs(x)", "no function 'bs'. Its terms are C, re, s"),
        ("y ~ Custom(x)", "Custom(x)", "no function 'Custom'"),
        ("y ~ s(x, bs='cr')", "s(x, bs='cr')", "no option 'bs'. It takes 'size'"),
        ("y ~ s(x, k=5, size=5)", "s(x, k=5, size=5)", "size is given twice"),
        ("y ~ C(a, by=g)", "C(a, by=g)", "no option 'by'"),
        ("y ~ factor(a, levels=c('r'))", "factor(a, levels=c('r'))", "no option 'levels'"),
        ("y ~ te(x, z, k=[4, 5, 6])", "te(x, z, k=[4, 5, 6])", "one for each column"),
        ("y ~ te()", "te()", "reads one column, not 0"),
        ("y ~ poly(x, z)", "poly(x, z)", "reads one column, not 2"),
        ("y ~ poly(x, 2, degree=2)", "poly(x, 2, degree=2)", "degree is given twice"),
        ("y ~ poly(x, 2.5)", "poly(x, 2.5)", "degree must be an integer"),
        ("y ~ poly(x, 99)", "poly(x, 99)", "degree is at most 30"),
        ("y ~ x:offset(log(p))", "offset(log(p))", "added on its own"),
        ("y ~ x - offset(p)", "offset(p)", "added on its own"),
        ("y ~ x + offset(p, x)", "offset(p, x)", "one column"),
        ("y ~ s(x, z)", "s(x, z)", "s(x):s(z)"),
        ("y ~ s(x, size=n)", "s(x, size=n)", "size must be written out"),
        ("y ~ s(x, size='a')", "s(x, size='a')", "size must be an integer"),
        ("y ~ s(a)", "s(a)", "'a' holds labels"),
        ("y ~ Fourier(x)", "Fourier(x)", "period"),
        ("y ~ I(x + sin(z))", "sin(z)", "Add any other column to the table"),
        ("y ~ log(p, 2)", "log(p, 2)", "log takes one argument"),
        ("y ~ log(x=p)", "log(x=p)", "without a keyword"),
        ("y ~ I(x:z)", "x:z", "This is no column"),
        ("y ~ I(k %in% c(1, 2))", "k %in% c(1, 2)", "This is no column"),
        ("y ~ I(k % 2)", "%", "no operator '%'"),
        ("y ~ I(0 < x < 1)", "<", "cannot be chained"),
        ("y ~ I(0 < x == flag)", "==", "cannot be chained"),
        ("y ~ I(a < 's')", "'s'", "by == or !="),
        ("y ~ I(k == '1')", "I(k == '1')", "'k' holds numbers, and is compared with text"),
        ("y ~ I(a == 1)", "I(a == 1)", "'a' holds labels"),
        ("y ~ I(a == k)", "I(a == k)", "'k' holds numbers, and is compared with text"),
        ("y ~ I(x * (1/0))", "1/0", "not a finite number"),
        ("y ~ I(x * 1e999)", "1e999", "too large"),
        ("y ~ I(2)", "I(2)", "no numbers"),
        ("y ~ z + x > 0", "z + x > 0", "put I() around it"),
        ("y ~ -x", "-x", "I(-x)"),
        ("y ~ x + x^2", "^", "I(x^2)"),
        ("y ~ x + z**3", "**", "I(z**3)"),
        ("y ~ log(p)^2", "^", "I(x^2)"),
        ("y ~ (x)^2:a", "^", "I(x^2)"),
        ("y ~ x | a^2", "^", "I(a^2)"),
        ("y ~ a^b", "^", "I(a^b)"),
        ("y^2 ~ x", "^", "I(y^2)"),
        ("y - y2 + z ~ x", "y - y2 + z", "I()"),
        ("y - (y2 + z) ~ x", "y - (y2 + z)", "I()"),
        ("-y + y2 ~ x", "-y + y2", "I()"),
        ("y + 1 ~ x", "1", "I(y + 1)"),
        ("y ~ re(k/p)", "re(k/p)", "re(a)/re(b)"),
        ("y ~ C(k^p)", "C(k^p)", "write a:b"),
        ("y ~ `x", "`", "never closed"),
        ("y ~ x ~ z", "~", "out of place"),
        ("y ~ log(a)", "log(a)", "'a' holds labels"),
        ("y ~ s(x,,)", ",", "A term is missing"),
        ("y ~ x | a | b", "|", "out of place"),
        ("y ~ x | s(z)", "s(z)", "After the bar"),
        ("y ~ x z", "z", "An operator"),
        ("y ~ x *-- z", "- z", "no term to remove"),
        ("y ~ x +", "+", "A term is missing"),
        ("~ x", "~", "A term is missing"),
        ("y ~ (x", "(", "never closed"),
        ("y ~ 2*x", "2", "no numbers"),
        ("y ~ x:1", "1", "part of a product"),
        ("y ~ 0", "0", "neither terms nor an intercept"),
        ("s(y) ~ x", "s(y)", "Before the ~"),
        ("a ~ x", "a", "'a' holds labels"),
        ("y ~ x + y", "y", "is a target"),
        ("y ~ (x + z)**99999999999", "**", "from 1 to 16"),
        ("y ~ x**2**2", "**", "from 1 to 16"),
    ],
)
def test_a_mistake_is_pointed_at(formula, piece, message):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        eqk.fit(DATA, formula)
    line, marks = str(caught.value).splitlines()[-2:]
    assert line.strip() == formula
    assert "\x1b" not in str(caught.value)
    assert line[marks.index("^") : len(marks)] == piece


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("*".join(NAMES), "10,000 terms"),
        (f"({'+'.join(NAMES)})**9", "10,000 terms"),
        (".:.", "10,000 terms"),
        ("+".join([".-."] * 1200), "10,000 terms"),
        (":".join(NAMES), "16 factors"),
        ("(" * 5000 + "v0" + ")" * 5000, "32 deep"),
        ("s(" * 5000 + "v0" + ")" * 5000, "cannot be read"),
        ("I(" + "-" * 5000 + "v0)", "operations 100"),
        ("I(" + "v0^" * 5000 + "v0)", "operations 100"),
        ("I(" + "v0*v1/" * 5000 + "v0)", "operations 100"),
        ("s(v0, by=" * 5000 + "v0" + ")" * 5000, "32 deep"),
        ("1" * 200_000 + "x", "no column"),
        ("v0+" * 200_000, "characters"),
        (f"Polynomial(v0, degree={10**12})", "too many features"),
        (f"Polynomial(v0, degree={10**400})", "too many features"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(right, message):
    with pytest.raises(ValueError, match=message) as caught:
        eqk.fit(WIDE, f"y ~ {right}")
    assert len(str(caught.value)) < 600


def test_a_long_sum_is_no_deep_nesting():
    assert list(eqk.fit(DATA, "y ~ " + "x + " * 3000 + "z").feature_names) == ["x", "z"]


def test_arguments_that_cannot_go_with_a_formula():
    with pytest.raises(ValueError, match="Leave out basis"):
        eqk.fit(DATA, "y ~ x", basis=Linear())
    with pytest.raises(ValueError, match="not a table"):
        eqk.fit(np.eye(3), "y ~ x")


TRAPS = ["trap()", "{trap()}", "I(trap())", "s(x, size=trap())", "C(trap())", "I(x**trap())"]
CALLS = ["s(x, size=5)", "re(g)", "C(k)", "log(p)", "log(x)", "Constant()", "Fourier(z, period=2)"]
CALLS += ["poly(x, 2)", "re(a:b)", "I(a == 's')", "I(x/z > 1)", "s(x, k=4, by=b)"]
WORDS = st.sampled_from([*DATA.columns, "0", "1", ".", "`x`", *CALLS, *TRAPS])
SIGNS = st.sampled_from(
    [*"+-*:/^|&!<~()[]{}`'\",=%\\ ", "**", "I(", "%in%", "2", "s(", "size=", "\0"]
)
VALUES = ["0", "-1", "5", "1e999", "1j", "None", "'r'", "[]", "[1, 2]", "{[]}", "...", "trap()"]
OPTIONS = st.builds(
    "{}({}, {}={})".format,
    st.sampled_from(["s", "C", "re", "Categorical", "Gaussian", "Polynomial", "RandomFourier"]),
    st.sampled_from(["x", "a", "k"]),
    st.sampled_from(["size", "knots", "alpha", "reference", "levels", "centers", "degree", "seed"]),
    st.sampled_from(VALUES),
)
SUMS = st.recursive(
    WORDS | OPTIONS,
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("++-*:/"), inner),
    max_leaves=4,
)
SOUP = st.lists(WORDS | SIGNS | st.text(max_size=2), max_size=8).map("".join)


@pytest.mark.filterwarnings("ignore::eqk.EqkWarning")
@seed(0)
@settings(max_examples=250, deadline=None, database=None)
@given(st.just("y") | SOUP, SUMS | SOUP | st.builds("{} | {}".format, SUMS, SUMS))
@example("trap()", "x")
@example("y", "C(a, reference=trap())")
@example("y", "x | trap()")
def test_any_text_gives_a_model_or_a_value_error_and_is_never_run(left, right):
    # Evaluated text would find a builtin, in whatever namespace it ran.
    with mock.patch.object(builtins, "trap", create=True) as trap:
        try:
            post = eqk.fit(DATA, f"{left} ~ {right}")
        except ValueError:
            pass
        else:
            assert np.isfinite(post.predict(DATA)).all()
    trap.assert_not_called()
