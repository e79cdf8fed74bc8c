"""Arithmetic, comparisons and logic in a column's name."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eqk
from eqk._sources import open_rows
from eqk.basis import Categorical, Linear

pd = pytest.importorskip("pandas")

_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(_rng.uniform(1, 2, (40, 4)), columns=["a", "b", "c", "y"])
TABLE = TABLE.assign(firm=np.arange(40) % 4, year=np.arange(40) // 8)
a, b, c = (TABLE[name].to_numpy() for name in "abc")
NA = np.nan


def values(name, table=TABLE):
    return np.concatenate([chunk.matrix([name])[:, 0] for chunk in open_rows(table).chunks()])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("I(a^2/100)", a * a / 100),
        ("I(a**1/2)", a / 2),
        ("I(-a^2)", -(a * a)),
        ("(-a)^2", a * a),
        ("a^b^c", a ** (b**c)),
        ("2^-a*b", b / 2**a),
        ("a - b - c", (a - b) - c),
        ("a - -b", a + b),
        ("a / b / c * a", ((a / b) / c) * a),
        ("exp(-abs(a - b)) + sqrt(log1p(c))", np.exp(-abs(a - b)) + np.log(1 + c) ** 0.5),
        ("a + 0.2 > b", a + 0.2 > b),
        ("a > b | b > c & c >= 1.5", (a > b) | ((b > c) & (c >= 1.5))),
        ("!a > b & c < 1.5", (a <= b) & (c < 1.5)),
        ("(a > b) + (b > c) - (a <= c)", 1 * (a > b) + (b > c) - (a <= c)),
        ("(a > b) == FALSE", a <= b),
        ("+".join("abc" * 1000), 1000 * (a + b + c)),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_precedence_is_that_of_R(name, expected):
    assert_allclose(Linear(name)(TABLE)[:, 0], expected, rtol=1e-12)


@pytest.mark.parametrize("dtype", ["float64", "Int64", "boolean"])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("p & q", [0, 0, 0, 0, 1, NA, 0, NA, NA]),
        ("p | q", [0, 1, NA, 1, 1, 1, NA, 1, NA]),
        ("p != q", [0, 1, NA, 1, 0, NA, NA, NA, NA]),
        ("!q", [1, 0, NA] * 3),
        ("q < 5", [1, 1, NA] * 3),
        ("1^q", [1, 1, NA] * 3),
        ("0 * q", [0, 0, NA] * 3),
    ],
)
def test_missing_values_follow_the_logic_of_R(name, expected, dtype):
    table = pd.DataFrame({"p": np.repeat([0, 1, NA], 3), "q": [0, 1, NA] * 3}).astype(dtype)
    assert_array_equal(values(name, table), expected)
    labels = next(open_rows(table).chunks()).keys(f"I({name})").tolist()
    assert labels == [None if np.isnan(value) else value for value in expected]


def test_integers_neither_wrap_nor_round():
    small = pd.DataFrame({"p": [100, 200], "q": [200, 100]}, dtype="uint8")
    assert_array_equal(values("(p - q) * p * q", small), [-2e6, 2e6])
    assert_array_equal(values("p^-1", small), [1 / 100, 1 / 200])
    base = 2**62
    big = pd.DataFrame({"p": [base + 1, base, None], "q": [base] * 3}, dtype="Int64")
    assert_array_equal(values("p - q", big), [1, 0, NA])
    assert_array_equal(values("p == q + 1", big), [1, 0, NA])
    assert_array_equal(values(f"p > {base}", big), [1, 0, NA])
    assert_array_equal(values("p * q + p + q", big), [2.0**124, 2.0**124, NA])


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("I(b / (a - 7))", "0 in row 3, column 'a - 7'"),
        ("I(1 / (1 / (a - 7)))", "0 in row 3, column 'a - 7'"),
        ("I(log(5 - a) > 0)", "-2 in row 3, column '5 - a'"),
        ("exp(a^4)", "2401 in row 3, column 'a\\^4'"),
        ("(3 - a)^b", "-4 in row 3, column '3 - a'"),
    ],
)
def test_what_arithmetic_cannot_give_is_never_dropped(name, found):
    table = TABLE.assign(a=TABLE.a.mask(TABLE.index == 3, 7))
    with pytest.raises(ValueError, match=f"X has {found}.* outside the domain"):
        eqk.fit(table, "y", basis=Linear(name), missing="drop")


def text_table(kind):
    columns = {"g": ["no", "yes", None, "yes"], "h": ["no", "no", "no", "yes"]}
    library, dtype = kind.split()
    if library == "pandas":
        return pd.DataFrame(columns, dtype=dtype)
    if library == "polars":
        pl = pytest.importorskip("polars")
        held = pl.Enum(["yes", "no"]) if dtype == "Enum" else getattr(pl, dtype)
        return pl.DataFrame(columns, schema={"g": held, "h": pl.String})
    pa = pytest.importorskip("pyarrow")
    g = pa.array(columns["g"])
    return pa.table({"g": g.dictionary_encode() if dtype == "coded" else g, "h": columns["h"]})


@pytest.mark.parametrize(
    "kind",
    [
        *(f"pandas {dtype}" for dtype in ("object", "string", "category")),
        *(f"polars {dtype}" for dtype in ("String", "Categorical", "Enum")),
        *(f"arrow {dtype}" for dtype in ("plain", "coded")),
    ],
)
def test_text_is_compared_in_every_library(kind):
    table = text_table(kind)
    assert_array_equal(values("g == 'yes'", table), [0, 1, NA, 1])
    assert_array_equal(values('"other" != g', table), [1, 1, NA, 1])
    assert_array_equal(values("g == h", table), [1, 0, NA, 1])
    assert_array_equal(values("g == 'yes'", table[2:3]), [NA])


@pytest.mark.parametrize("column", [[1], [1.5], [b"1"], [pd.Timestamp(2020, 1, 1)]])
def test_only_text_is_compared_with_text(column):
    with pytest.raises(TypeError, match="compares text, but column 'g'"):
        values("g == '1'", pd.DataFrame({"g": column}))


def test_targets_weights_and_groups_are_computed_too():
    basis = Linear("c", alpha=0)
    post = eqk.fit(TABLE, "y - a", basis=basis, weights="1 / b^2")
    plain = eqk.fit(TABLE, TABLE.y.to_numpy() - a, basis=basis, weights=1 / b**2)
    ours = eqk.infer(post, TABLE, groups="I(firm + year)")
    sums = (TABLE.firm + TABLE.year).to_numpy()
    theirs = eqk.infer(plain, TABLE, TABLE.y.to_numpy() - a, weights=1 / b**2, groups=sums)
    assert_allclose([ours.estimate, ours.std], [theirs.estimate, theirs.std])


@pytest.mark.parametrize("name", ["firm + year", "firm^year", "firm*year"])
def test_arithmetic_does_not_pass_for_a_way_to_combine_labels(name):
    with pytest.raises(ValueError, match="would merge levels"):
        eqk.infer(eqk.fit(TABLE, "y ~ a"), TABLE, groups=name)
    with pytest.raises(ValueError, match="would merge levels"):
        eqk.fit(TABLE, "y", basis=Categorical(name))


def test_a_column_inside_a_function_comes_first_and_is_never_swapped():
    apart = TABLE.assign(a=a + 1)
    literal = apart.assign(**{"a-b": c})
    assert_allclose(values("log(a-b)", literal), np.log(c))
    assert_allclose(values("I(a-b**2)", literal), c**2)
    assert_allclose(values("log(a-b)", apart), np.log(a + 1 - b))
    for first, later in [(apart, literal), (literal, apart)]:
        post = eqk.fit(first, "y", basis=Linear("log(a-b)", alpha=0))
        for call in (post.predict, lambda rows, post=post: post.predict(post.term(0, rows))):
            with pytest.raises(ValueError, match="column 'a-b'"):
                call(later)
        post = eqk.fit(first, ["log(a-b)", "y"], basis=Linear("c", alpha=0)).target(0)
        assert eqk.update(post, first).n_rows == 80
        with pytest.raises(ValueError, match="a column of that very name"):
            eqk.update(post, later)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("log(" * 5000 + "a" + ")" * 5000, "32 deep"),
        ("-" * 5000 + "a", "operations 100"),
        ("a+" * 300_000 + "a", "over the limit"),
        ("sin(a)", "no function 'sin'"),
        ("log(a, 2)", "takes one argument"),
        ("1 < a < 2", "cannot be chained"),
        ("a / size", "Nor is there a column 'size'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_name_that_cannot_be_read_says_why(name, words):
    with pytest.raises(ValueError, match=words):
        eqk.fit(TABLE, "y", basis=Linear(name))
