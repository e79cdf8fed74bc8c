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
        ("y ~ s(x, k=5)", "s(x, k=5)", "no option 'k'. It takes 'size'"),
        ("y ~ s(x, by=g)", "s(x, by=g)", "g + s(x):g"),
        ("y ~ s(x, z)", "s(x, z)", "s(x):s(z)"),
        ("y ~ s(x, size=n)", "s(x, size=n)", "size must be written out"),
        ("y ~ s(x, size='a')", "s(x, size='a')", "size must be an integer"),
        ("y ~ s(a)", "s(a)", "'a' holds labels"),
        ("y ~ Fourier(x)", "Fourier(x)", "period"),
        ("y ~ I(x + z)", "I(x + z)", "add any other column to the table"),
        ("y ~ log(a)", "log(a)", "'a' holds labels"),
        ("y ~ s(x,,)", "s(x,,)", "cannot be read as a call"),
        ("y ~ x + (1 | g)", "|", "re(g)"),
        ("y ~ x | a | b", "|", "out of place"),
        ("y ~ x | s(z)", "s(z)", "After the bar"),
        ("y ~ x z", "z", "An operator"),
        ("y ~ x *-- z", "*--", "no operator"),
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
WORDS = st.sampled_from([*DATA.columns, "0", "1", ".", "`x`", *CALLS, *TRAPS])
SIGNS = st.sampled_from([*"+-*:/^|~()[]{}`'\",=%\\ ", "**", "%in%", "2", "s(", "size=", "\0"])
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
