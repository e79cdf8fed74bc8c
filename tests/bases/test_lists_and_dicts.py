"""Lists of one length are columns, dicts are tables, and pandas' types survive Arrow."""

import subprocess
import sys

import numpy as np
import pytest
from table_sources import SOURCES, pd, source_of

import eqk
from eqk.basis import Linear

N = 90
rng = np.random.default_rng(0)
EMB, X, G = rng.normal(size=(N, 3)), rng.normal(size=N), np.arange(N) % 3
Y = EMB @ [1, -2, 3] + X + G + 0.1 * rng.normal(size=N)


def least_squares(*columns, rows=slice(None)):
    return np.linalg.lstsq(np.column_stack([np.ones(N), *columns])[rows], Y[rows], rcond=None)[0]


def with_lists(changes=(), form=list):
    lists = [form(row) for row in EMB]
    for row, value in dict(changes).items():
        lists[row] = value
    return pd.DataFrame({"emb": pd.Series(lists, dtype=object), "x": X, "y": Y})


@pytest.mark.parametrize("kind", SOURCES)
def test_lists_of_one_length_are_that_many_columns(kind, tmp_path):
    rows, expected = source_of(kind, with_lists(form=np.array), tmp_path), least_squares(EMB, X)
    for post in (eqk.fit(rows, "y", alpha=0), eqk.fit(rows, "y ~ emb + x")):
        assert post.feature_names == ["emb[0]", "emb[1]", "emb[2]", "x"]
        assert np.allclose(post.coef, expected[1:])
    assert np.allclose(np.asarray(post.predict(rows)), np.c_[np.ones(N), EMB, X] @ expected)
    assert np.allclose(eqk.update(post, rows).coef, expected[1:])


@pytest.mark.parametrize("kind", SOURCES)
def test_missing_lists_are_dropped_even_for_a_whole_batch(kind, tmp_path):
    gone = [0, 1, *range(30, 60)]
    rows = source_of(kind, with_lists(dict.fromkeys(gone)), tmp_path)
    post = eqk.fit(rows, "y", alpha=0, missing="drop")
    assert np.allclose(post.coef, least_squares(EMB, X, rows=np.delete(np.arange(N), gone))[1:])


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("length", [2, 4])
def test_a_ragged_list_is_refused_by_its_row_if_it_is_read(kind, length, tmp_path):
    rows = source_of(kind, with_lists({30: [0.5] * length}), tmp_path)
    place = r"row 0, column 'emb' \(in partition 1" if kind == "dask" else "row 30, column 'emb'"
    with pytest.raises(ValueError, match=f"list of {length} in {place}.*rows have 3"):
        eqk.fit(rows, "y")
    assert np.allclose(eqk.fit(rows, "y ~ x").coef, least_squares(X)[1:])


def test_a_query_with_longer_lists_is_refused():
    with pytest.raises(ValueError, match=r"list of 4.*have 3"):
        eqk.fit(with_lists(), "y").predict(with_lists(form=lambda row: [*row, 1.0]))


def test_later_rows_need_not_show_a_list():
    post = eqk.fit(with_lists(), "y", alpha=0, missing="drop")
    assert np.allclose(eqk.update(post, with_lists()[:0]).coef, least_squares(EMB, X)[1:])
    assert np.isnan(post.predict(with_lists({0: None})[:1])).all()


def test_lists_as_text_are_refused():
    with pytest.raises(ValueError, match=r"row 0, column 'emb', which holds lists as text"):
        eqk.fit(with_lists(form=lambda row: str(row.tolist())), "y")


COLUMNS = {"emb": EMB, "x": X.tolist(), "g": np.array(list("abc"))[G], "y": Y}
RECORDS = [{"emb": EMB[n].tolist(), "x": X[n], "g": "abc"[G[n]], "y": Y[n]} for n in range(N)]
FORMULA, EXPECTED = "y ~ emb + x + g", least_squares(EMB, X, G == 1, G == 2)
FITTED = np.c_[np.ones(N), EMB, X, G == 1, G == 2] @ EXPECTED


@pytest.mark.parametrize(
    "rows",
    [COLUMNS, RECORDS, lambda: iter([RECORDS[:40], RECORDS[40:]])],
    ids=["dict", "list", "f"],
)
def test_dicts_are_tables(rows):
    post = eqk.fit(rows, FORMULA)
    assert np.allclose(post.predict(rows), FITTED)
    assert np.allclose(eqk.update(post, rows).predict(with_lists().assign(g=COLUMNS["g"])), FITTED)
    assert np.allclose(post.predict(RECORDS[7]), FITTED[7:8])
    assert np.allclose(post.predict({**COLUMNS, "g": "a"})[G == 0], FITTED[G == 0])


def test_a_dict_of_one_column_is_matched_by_name():
    with pytest.raises(ValueError, match="no column 'x'"):
        eqk.fit(COLUMNS, "y ~ x").predict({"z": X})


def test_an_absent_key_is_a_missing_value():
    records = [{"y": Y[0]}, *RECORDS[1:]]
    post = eqk.fit(records, "y", basis=Linear("x"), alpha=0, missing="drop")
    assert np.allclose(post.coef, least_squares(X, rows=slice(1, None))[1:])


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ({"x": X, "y": Y[1:]}, "'y' of X has 89 rows"),
        ({"x": pd.Series(X), "y": pd.Series(Y)[::-1]}, "different indexes"),
        ({"x": {0: 1.0}, "y": {0: 2.0}}, "is a dict"),
        ([RECORDS[0], [1, 2]], "row 1 is no dict"),
    ],
)
def test_dicts_that_are_no_table_are_refused(rows, words):
    with pytest.raises((TypeError, ValueError), match=words):
        eqk.fit(rows, "y")


def test_dicts_need_no_library_of_tables():
    program = """
import sys
sys.modules.update(pandas=None, polars=None, pyarrow=None)
import eqk
post = eqk.fit({"x": [0, 1, 2, 3], "g": list("abab"), "y": [0, 3, 2, 5]}, "y ~ x + g", beta=1)
assert abs(post.predict({"x": 5, "g": "b"})[0] - 7) < 1e-9
"""
    subprocess.run([sys.executable, "-c", program], check=True)


PANDAS_TYPES = {
    "periods": lambda: pd.period_range("2020-01", periods=3, freq="M")[G],
    "declared order": lambda: pd.Categorical.from_codes(G, ["low", "mid", "high"]),
    "integer categories": lambda: pd.Categorical(10**G),
    "intervals": lambda: pd.interval_range(0, 3)[G],
}


@pytest.mark.parametrize("kind", ["arrow", "parquet", "dataset", "dask"])
@pytest.mark.parametrize("name", PANDAS_TYPES)
def test_a_type_of_pandas_is_fitted_alike_once_stored(name, kind, tmp_path):
    table = pd.DataFrame({"g": PANDAS_TYPES[name](), "y": Y})
    post = eqk.fit(source_of(kind, table, tmp_path), "y ~ g")
    assert post.feature_names == eqk.fit(table, "y ~ g").feature_names
    expected = least_squares(G == 1, G == 2)
    assert np.allclose(post.coef, [0, *expected[1:]])
    assert np.allclose(post.predict(table), np.c_[np.ones(N), G == 1, G == 2] @ expected)


def test_an_enum_of_duckdb_keeps_its_order():
    table = pd.DataFrame({"g": PANDAS_TYPES["declared order"](), "y": Y})
    post = eqk.fit(pytest.importorskip("duckdb").connect().from_df(table), "y ~ g")
    assert post.feature_names == ["g[low]", "g[mid]", "g[high]"]


def test_a_cut_keeps_its_intervals_in_arrow(tmp_path):
    table = pd.DataFrame({"g": pd.cut(G, 3), "y": Y})
    post = eqk.fit(source_of("arrow", table, tmp_path), "y ~ g")
    assert np.allclose(post.predict(table), table.groupby(G).y.transform("mean"))


def test_periods_are_levels_before_pandas_is_imported(tmp_path):
    table = pd.DataFrame({"g": PANDAS_TYPES["periods"](), "y": Y})
    program = "import eqk, sys; print(eqk.fit(sys.argv[1], 'y ~ g').feature_names[1])"
    command = [sys.executable, "-c", program, source_of("parquet", table, tmp_path)]
    assert subprocess.check_output(command, text=True).strip() == "g[2020-02]"
