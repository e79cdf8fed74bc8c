"""Levels and groups that are likely mistakes are refused, and ordinary ones are not."""

import string

import numpy as np
import pytest
from table_sources import SOURCES, pd, source_of

import eqk
from eqk.basis import Categorical, Linear

N = 600
rng = np.random.default_rng(0)
X, G = rng.normal(size=N), np.arange(N) % 3
Y = 2 * X + 3 * G + 0.1 * rng.normal(size=N)
BY_LEVEL = Linear("x") + Categorical("g")
DAYS = pd.Series(pd.date_range("2025-04-01", periods=N))


def rows(g):
    return pd.DataFrame({"x": X, "g": g, "y": Y})


def with_cell(values, cell, row=450):
    return [cell if n == row else str(value) for n, value in enumerate(values)]


def group_means(g):
    return pd.Series(Y).groupby(np.asarray(g)).transform("mean")


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("values", [G, X.round(2)], ids=["few", "many"])
def test_a_stray_cell_is_named_in_every_source(kind, values, tmp_path):
    table = source_of(kind, rows(with_cell(values, "#DIV/0!")), tmp_path)
    place = "(450, column 'g'|50, column 'g' .in partition 2)"
    for y in ("y", "y ~ s(x) + g"):
        with pytest.raises(ValueError, match=rf"'#DIV/0!' in row {place}.*C\(g\)"):
            eqk.fit(table, y)


@pytest.mark.parametrize("cell", ["?", "-", "n.a.", "two", "1O", "", "NA"])
@pytest.mark.parametrize("values", [G, G / 2, np.arange(N) % 70], ids=["few", "halves", "many"])
def test_any_stray_cell_is_refused(cell, values):
    with pytest.raises(ValueError, match="row 450, column 'g'") as error:
        eqk.accumulate(rows(with_cell(values, cell)), "y")
    assert repr(cell) in str(error.value)


def test_a_stray_cell_is_named_where_numbers_are_asked_for():
    table = rows(with_cell(X, "?"))
    for call in (
        lambda: eqk.fit(table, "y", basis=Linear("g")),
        lambda: eqk.fit(table, "g"),
        lambda: eqk.fit(table, "g ~ x"),
        lambda: eqk.fit(table, "y ~ s(g)"),
        lambda: eqk.fit(rows(X), "y").predict(table),
    ):
        with pytest.raises((TypeError, ValueError), match=r"'\?'\)? in row 450"):
            call()


@pytest.mark.parametrize("digits", [0, 2])
def test_huge_columns_are_refused_for_their_cell_and_not_their_size(digits):
    n = 200_000
    values = [f"{value:.{digits}f}" for value in range(1, n + 1)]
    table = {"a": with_cell(values, "?", n - 1), "b": values, "y": np.zeros(n)}
    with pytest.raises(ValueError, match=r"'\?' in row 199,999, column 'a'"):
        eqk.fit(table, "y")


def test_a_stray_alone_in_its_batch_is_refused():
    table = rows(with_cell(G, "?", N - 1))
    with pytest.raises(ValueError, match=r"'\?' in row 599"):
        eqk.fit(lambda: iter([table[:-1], table[-1:]]), "y")
    with pytest.raises(ValueError, match=r"'\?' in column 'g'"):
        eqk.fit(iter([table[:-1], table[-1:]]), "y")


@pytest.mark.parametrize(
    "form", ["%d %b %Y", "%B %d, %Y", "%Y-%m-%d", "%d.%m.%Y %H:%M", "%d-%b-%y", "%a, %d %b %Y"]
)
@pytest.mark.parametrize("count", [4, N])
def test_dates_as_text_are_refused(form, count):
    with pytest.raises(ValueError, match="in row 0, column 'g', which holds dates as text"):
        eqk.fit(rows(np.resize(DAYS.dt.strftime(form)[:count], N)), "y")


@pytest.mark.parametrize("form", ["{:,.2f}", "${:.0f}", "{:.1f} kg", " {:.0f}", "{:.1f}"])
def test_formatted_numbers_are_refused(form):
    with pytest.raises(ValueError, match=r"row 0, column 'g'.*the column to numbers"):
        eqk.fit(rows([form.format(5000 + 100 * x) for x in X]), "y")


def test_levels_can_be_asked_for():
    g = with_cell(G, "?")
    for post in (
        eqk.fit(rows(g), "y ~ C(g)"),
        eqk.fit(rows(g), "y", basis=Categorical("g"), alpha=0),
        eqk.fit(rows(pd.Categorical(g)), "y ~ g"),
    ):
        assert np.allclose(post.predict(rows(g)), group_means(g))


@pytest.mark.parametrize(
    "names",
    [
        ["1", "2", "3+"],
        ["2", "4", "more"],
        ["0.5 mg", "1 mg", "2 mg"],
        ["0-9", "10-19", "20-29", "30+"],
        [*map(str, range(1, 23)), "X", "Y"],
        [str(10115 + 37 * n) for n in range(100)],
        [f"{501 + 370 * n:05}" for n in range(100)],
        [f"2025-{month:02}" for month in range(1, 13)],
        ["EU", "NA", "APAC"],
        ["ZA", "NA", "DE"],
        ["None", "Some", "All"],
    ],
    ids=lambda names: names[-1],
)
def test_ordinary_categories_are_fitted(names):
    g = np.resize(names, N)
    assert np.allclose(eqk.fit(rows(g), "y ~ g").predict(rows(g)), group_means(g))


def test_ids_in_base_62_may_differ_only_in_case():
    letters = np.array(list(string.ascii_letters + string.digits))
    ids = np.unique([*map("".join, rng.choice(letters, (N, 5)))])[: N - 2].tolist()
    table = rows([*ids, "q7rst", "Q7RST"])
    assert len(eqk.fit(table, "y", alpha=1, beta=1).coef) == 1 + N
    with pytest.raises(ValueError, match="look alike"):
        eqk.fit(rows([*ids, "q7rst", "q7rst "]), "y", alpha=1, beta=1)


PAIRS = {
    "case": ("S1", "s1"),
    "space": ("a", "a "),
    "unicode": ("Jos\u00e9", "Jose\u0301"),
    "control": ("a", "a\0"),
    "type": (1, "1"),
    "rounding": (0.3, 0.1 + 0.2),
    "missing": ("S1", "NA"),
    "state": ("TX", "NA"),
    "empty": ("S1", ""),
}
WORDS = "look alike|looks like a missing value"


def labels(name):
    return np.array([*PAIRS[name], "other", "last"], dtype=object)[np.arange(N) % 4]


@pytest.mark.parametrize("name", PAIRS)
def test_groups_get_the_checks_of_levels(name):
    g = labels(name)
    if len(pd.factorize(g)[1]) < 4:
        pytest.skip("this pandas ends a label at its first NUL")
    table, post = rows(g), eqk.fit(rows(g), "y ~ x")
    for call in (
        lambda: eqk.fit(table, "y ~ x | g"),
        lambda: eqk.accumulate(table.assign(h=G), "y ~ x | g:h"),
        lambda: eqk.infer(post, table, groups="g"),
        lambda: eqk.infer(post, table, groups=g, errors="CR3"),
        lambda: eqk.infer(post, table.assign(h=G), groups=["h", "g"]),
        lambda: eqk.leave_group_out(post, table, groups="g"),
        lambda: eqk.robust_covariance(post, table, groups="g"),
        lambda: eqk.robust_covariance(post, iter([table]), groups="g"),
        lambda: post.smoother(table[:2], table).sum_by(g),
        lambda: eqk.balance(post, "x", table, by="g", columns="x"),
    ):
        with pytest.raises(ValueError, match=WORDS):
            call()


@pytest.mark.parametrize("kind", SOURCES)
def test_a_type_that_declares_its_categories_is_the_way_out(kind, tmp_path):
    g, post = labels("case"), eqk.fit(rows(G), "y ~ x")
    with pytest.raises(ValueError, match="'S1' and 's1'"):
        eqk.infer(post, source_of(kind, rows(g), tmp_path), groups="g")
    if kind == "duckdb":  # which keeps an Arrow dictionary as text
        table = pytest.importorskip("duckdb").connect().from_df(rows(pd.Categorical(g)))
    else:
        table = source_of(kind, rows(pd.Categorical(g)), tmp_path)
    expected = eqk.infer(post, rows(G), groups=np.arange(N) % 4).std
    assert np.allclose(eqk.infer(post, table, groups="g").std, expected)
    assert np.allclose(eqk.infer(post, rows(G), groups=pd.Categorical(g)).std, expected)
    assert np.allclose(eqk.fit(table, "y ~ g").predict(rows(g)), group_means(g))


@pytest.mark.parametrize("name", ["case", "space", "unicode", "missing"])
def test_later_rows_get_the_checks_too(name):
    first, second = (rows(np.array([level, "other", "last"])[G]) for level in PAIRS[name])
    post = eqk.fit(first, "y", basis=BY_LEVEL)
    for call in (
        lambda: post.predict(second),
        lambda: eqk.update(post, second),
        lambda: post.moments + eqk.accumulate(second, "y", basis=BY_LEVEL),
        lambda: eqk.fit(iter([first, second]), "y", basis=BY_LEVEL),
    ):
        with pytest.raises(ValueError, match=WORDS):
            call()
    assert len(eqk.update(post, second.astype({"g": "category"})).coef) == 5


def test_a_row_that_is_dropped_may_have_any_label():
    table = rows(with_cell(np.array(list("abc"))[G], "NA"))
    table.loc[450, "y"] = np.nan
    post = eqk.fit(table, "y ~ x + re(g)", missing="drop")
    assert np.flatnonzero(np.isnan(eqk.diagnose(post, table).leverage)).tolist() == [450]


@pytest.mark.parametrize(("first", "dtype"), [(2**53, np.float64), (2**24, np.float32)])
def test_ids_that_floats_cannot_tell_apart_are_refused(first, dtype):
    ids = first + 4 * G
    post, rounded = eqk.fit(rows(ids), "y", basis=BY_LEVEL), rows((ids + 1).astype(dtype))
    crossed = eqk.fit(rows(ids).assign(h=0), "y ~ x | g:h")
    for call in (
        lambda: post.predict(rounded),
        lambda: post.predict(rounded[["x", "g"]].to_numpy(dtype)),
        lambda: post.predict(rounded.astype(dtype).iloc[0]),
        lambda: crossed.predict(rounded.assign(h=0)),
        lambda: eqk.update(post, rounded),
        lambda: eqk.fit(rounded, "y ~ x | g"),
        lambda: eqk.infer(post, rows(ids), groups=rounded.g),
    ):
        with pytest.raises(ValueError, match="too coarse to tell one such id from the next"):
            call()
    small = eqk.fit(rows(ids - 9), "y", basis=BY_LEVEL)
    assert np.allclose(small.predict(rows((ids - 9).astype(dtype))), small.predict(rows(ids - 9)))
