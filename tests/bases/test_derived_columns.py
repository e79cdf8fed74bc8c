"""Names such as "log(x)": what they give, and what is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import eqk
from eqk._rows.derived import crossed, name_for, nearest, parse, recipe
from eqk._rows.expression import COLUMN, NUMBER, Expr
from eqk._sources import open_rows
from eqk.basis import Categorical, Linear, Spline

pd = pytest.importorskip("pandas")

_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(_rng.uniform(1, 5, (60, 3)), columns=["age", "size", "wage"])
LABELLED = TABLE.assign(firm=["a", "b", "c"] * 20, year=[2020, 2021] * 30)


def fit(basis, table=TABLE, y="log(wage)", **options):
    return eqk.fit(table, y, basis=basis, alpha=1.0, **options)


@pytest.mark.parametrize("dtype", ["int8", "float32", "Int64"])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        (" log ( a (b) ) ", np.log),
        ("log1p(`a (b)`)", np.log1p),
        ("sqrt(a (b))", np.sqrt),
        ("I(a (b) ** 3)", lambda x: x * x * x),
        ("I(`a (b)`**-1)", lambda x: 1 / x),
        ("I(a (b)**(1/3))", np.cbrt),
        ("I(a (b)**-.5e0)", lambda x: 1 / np.sqrt(x)),
    ],
)
def test_values_are_computed_in_float64(name, function, dtype):
    x = np.array([1.0, 7.0, 127.0])
    table = pd.DataFrame({"a (b)": x}).astype(dtype)
    assert_allclose(Linear(name)(table)[:, 0], function(x), rtol=1e-14)


@pytest.mark.parametrize("column", ["x", "a b", " x ", "`x`", "a`b", "f(x)", "x**2", "a:b", ""])
def test_names_are_parsed_as_they_were_made(column):
    read = Expr(COLUMN, value=column)
    for made in (Expr("log", (read,)), Expr("^", (read, Expr(NUMBER, value=-1e-7)))):
        assert recipe(name_for(made, "", {column}), {column}) == made
    assert parse(crossed([column, "year"])).columns == (column, "year")
    assert parse(crossed(["log(a", column + ")"])).columns == ("log(a", column + ")")


def test_names_are_readable():
    assert crossed(["firm", "year"]) == "firm:year"
    assert crossed(["firm", "year"], taken={"firm:year"}) == "`firm`:`year`"
    assert [parse(name) for name in ("sin(x)", "1 + 2", "I(x**(1/0))", 3)] == [None] * 4
    assert (nearest("Wgae", TABLE.columns), nearest("zzz", TABLE.columns)) == ("wage", None)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("log(age)", 0),
        ("log1p(age)", -1),
        ("sqrt(age)", -4),
        ("I(age**0.5)", -4),
        ("I(age**-1)", 0),
        ("I(age**-1)", np.inf),
    ],
)
def test_the_domain_is_checked(name, value):
    table = TABLE.assign(age=TABLE.age.mask(TABLE.index == 7, value))
    with pytest.raises(ValueError, match=f"X has {value} in row 7, column 'age'.* domain"):
        fit(Linear(name), table, missing="drop")


@pytest.mark.parametrize("name", ["log(age)", "I(age**0)"])
def test_a_missing_value_stays_missing(name):
    table = TABLE.assign(age=TABLE.age.mask(TABLE.index == 7))
    assert fit(Linear([name, "size"]), table, missing="drop").n_rows == 59
    with pytest.raises(ValueError, match=r"missing value .* row 7"):
        fit(Linear(name), table)


@pytest.mark.parametrize(("value", "held"), [("1", "text"), (pd.Timestamp(2020, 1, 1), "dates")])
def test_text_and_dates_are_refused(value, held):
    post, table = fit(Linear("log(age)")), TABLE.assign(age=value)
    with pytest.raises(TypeError, match=rf"'log\(age\)' needs numbers.* 'age' .* {held}"):
        fit(Linear("log(age)"), table)
    with pytest.raises(TypeError, match=r"'age' of Xq holds (text|times)"):
        post.predict(table)


def test_a_target_is_no_feature():
    for basis in (None, Linear()):
        assert fit(basis, y=["log(wage)", "sqrt(wage)"]).feature_names == ["age", "size"]
    for y, name in [("log(wage)", "wage"), ("wage", "log(wage)"), ("log(wage)", "sqrt(wage)")]:
        with pytest.raises(ValueError, match=r"'wage' \w+ y, so it cannot be a feature"):
            fit(Linear(name), y=y)


def test_an_array_holds_each_underlying_column_once():
    post = fit(Linear(["log(size)", "age", "I(age**2)"]) + Spline("sqrt(age)", size=5))
    array, expected = TABLE[["age", "size"]].to_numpy(), post.predict(TABLE)
    assert_allclose(post.predict(array), expected)
    assert_allclose(post.predict(sparse.csr_array(array)), expected)
    assert_allclose(post.predict(array[3]), expected[3])
    curve = post.predict(post.term("sqrt(age)", TABLE[["age"]]))
    for rows in (array, array[:, 0]):
        assert_allclose(post.predict(post.term("sqrt(age)", rows)), curve)


def test_a_saved_model_still_derives(tmp_path):
    post = fit(Linear("log(age)") + Categorical(crossed(["firm", "year"])), LABELLED)
    eqk.save(post, tmp_path / "model.eqk")
    loaded = eqk.load(tmp_path / "model.eqk")
    assert_allclose(eqk.update(loaded, LABELLED).coef, eqk.update(post, LABELLED).coef)
    with pytest.raises(ValueError, match="very name in y, but derived in the model"):
        eqk.update(loaded, LABELLED.assign(**{"log(wage)": 1.0}))


def test_a_column_of_that_very_name_is_never_swapped_for_a_derived_one():
    literal = TABLE.assign(**{"log(age)": TABLE["size"]})
    derived, stored = fit(Linear("log(age)")), fit(Linear("log(age)"), literal)
    assert_allclose(stored.coef, fit(Linear("size")).coef)
    for call in (derived.predict, lambda rows: derived.term(0, rows)):
        with pytest.raises(ValueError, match="the model derives that from 'age'"):
            call(literal)
    with pytest.raises(ValueError, match="fitted on a column of that very name"):
        stored.predict(TABLE)
    with pytest.raises(ValueError, match="Give it to every batch"):
        fit(Linear("log(age)"), iter([TABLE, literal]))


def test_a_later_target_has_the_same_form():
    with pytest.raises(ValueError, match=r"'wage' in y, but 'log\(wage\)' in the model"):
        eqk.update(fit(None), TABLE, "wage")


def test_a_misspelt_column_names_the_nearest():
    for call in (
        lambda: fit(Linear("log(szie)")),
        lambda: fit(Linear("szie")),
        lambda: fit(None, y="sqrt(szie)"),
        lambda: fit(None, weights="Size"),
    ):
        with pytest.raises(ValueError, match="Did you mean 'size'"):
            call()
    with pytest.raises(ValueError, match=r"no column 'size'\. Did you mean 'sizes'"):
        fit(None).predict(TABLE.rename(columns={"size": "sizes"}))


def test_crossed_levels_are_the_combinations_that_occur():
    table = pd.DataFrame({"a": ["p", "q", None, "p", "p"], "b": [1, 2, 1, np.nan, 1], "c": True})
    keys = next(open_rows(table).chunks()).keys(crossed(["a", "b", "c"]))
    assert keys.tolist() == [("p", 1, True), ("q", 2, True), None, None, ("p", 1, True)]
    assert next(open_rows(table[2:4]).chunks()).keys(crossed(["a", "b"])).tolist() == [None, None]


def test_crossed_columns_are_labels_of_one_type():
    name = crossed(["firm", "year"])
    post = fit(Linear() + Categorical(name), LABELLED)
    assert len(post.feature_names) == 2 + 6
    with pytest.raises(TypeError, match="Column 'year' of Xq holds '2020'"):
        post.predict(LABELLED.astype({"year": str}))
    with pytest.raises(TypeError, match="labels where numbers"):
        fit(Linear(name), LABELLED)


def test_a_curve_is_drawn_along_the_column_that_it_is_derived_from():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots(3)
    from eqk import plot

    post = fit(Spline("log(age)", size=5))
    for rows, ax in zip((None, TABLE), axes, strict=False):
        x, y = plot.term(post, 0, rows, ax=ax).lines[0].get_data()
        assert_allclose(x[[0, -1]], [TABLE.age.min(), TABLE.age.max()])
        assert_allclose(y, post.predict(post.term(0, x)), atol=1e-12)
    post = fit(Categorical(crossed(["firm", "year"])), LABELLED)
    groups = plot.term(post, 0, LABELLED, ax=axes[2]).containers
    assert sum(len(bars.lines[0].get_xdata()) for bars in groups) == 6
