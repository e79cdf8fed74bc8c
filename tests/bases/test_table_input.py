"""pandas, Polars and Arrow tables: columns by name, levels, dates and nulls."""

import datetime as dt

import numpy as np
import pytest
from dense_model import assert_close, assert_same_fit

import eqk
from eqk.basis import Categorical, Custom, Fourier, Linear, Polynomial, Spline

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

pytestmark = pytest.mark.usefixtures("backend")

N = 80
rng = np.random.default_rng(0)
CITIES, CODES = np.array(["Lima", "Oslo", "Århus"]), rng.integers(0, 3, N)
COLUMNS = {
    "size": rng.random(N),
    "rooms": rng.integers(1, 6, N),
    "garden": rng.random(N) < 0.5,
    "city": CITIES[CODES].tolist(),
}
MATRIX = np.column_stack([COLUMNS["size"], COLUMNS["rooms"], COLUMNS["garden"], CODES])
PRICE = np.sin(5 * COLUMNS["size"]) + MATRIX.sum(axis=1) + 0.2 * rng.standard_normal(N)


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"])
def table(request):
    return request.param


def test_numbers_are_linear_and_text_is_categorical_by_default(table):
    weights = np.linspace(0.5, 2, N)
    rows = table({"price": PRICE, **COLUMNS, "trust": weights})
    post = eqk.fit(rows, "price", weights="trust")
    expected = eqk.fit(MATRIX, PRICE, weights=weights, basis=Linear([0, 1, 2]) + Categorical(3))
    assert_same_fit(post, expected)
    assert list(post.feature_names[:3]) == ["size", "rooms", "garden"]
    for name, city in zip(post.feature_names[3:], CITIES, strict=True):
        assert "city" in name
        assert city in name
    assert_close(post.smoother(rows, rows, weights="trust") @ PRICE, expected.predict(MATRIX))


def test_terms_take_columns_by_name_and_ignore_the_rest(table):
    def basis(size, rooms, city):
        return Spline(size, size=8) + Fourier(rooms, period=9, order=1) + Categorical(city)

    rows = table({"notes": [None, "x"] * (N // 2), **COLUMNS})
    post = eqk.fit(rows, PRICE, basis=basis("size", "rooms", "city"))
    assert_same_fit(post, eqk.fit(MATRIX, PRICE, basis=basis(0, 1, 3)))
    assert all("size" in name for name in post.feature_names[:8])
    assert all("rooms" in name for name in post.feature_names[8:10])


@pytest.mark.parametrize(
    "basis", [None, Polynomial(0) + Categorical(3)], ids=["default", "by index"]
)
def test_queries_are_matched_by_name_whatever_their_order_and_library(table, basis):
    post = eqk.fit(pd.DataFrame(COLUMNS), PRICE, basis=basis)
    shuffled = table({"extra": PRICE, **dict(reversed(COLUMNS.items()))})
    assert_close(post.predict(shuffled), post.predict(pd.DataFrame(COLUMNS)), 1e-14)


@pytest.mark.parametrize("basis", [None, Spline("size", size=6)], ids=["every column", "one"])
def test_one_row_of_a_pandas_table_is_matched_by_name(basis):
    rows = pd.DataFrame({"price": PRICE, **COLUMNS})
    post = eqk.fit(rows, "price", basis=basis)
    for row in (rows.iloc[3], rows.iloc[3, :0:-1]):
        assert_close(post.predict(row), post.predict(rows[3:4]))
        assert_close(post.predict(post.term(0, row)), post.predict(post.term(0, rows[3:4])))


def test_a_row_with_integer_labels_or_a_wrong_name():
    rows = pd.DataFrame(MATRIX)
    post = eqk.fit(rows, PRICE)
    assert_close(post.predict(rows.iloc[3, ::-1]), post.predict(MATRIX[3]))
    with pytest.raises(ValueError, match="no column 'b'"):
        eqk.fit(rows.set_axis(list("abcd"), axis=1), PRICE).predict(pd.Series(1.0, list("aBcd")))


@pytest.mark.parametrize("index", [range(N), [f"house {n}" for n in range(N)]], ids=["int", "text"])
def test_a_series_is_the_column_of_a_model_of_one(index):
    size = pd.Series(COLUMNS["size"], index)
    post = eqk.fit(size, PRICE)
    assert_close(post.predict(size), post.predict(COLUMNS["size"]))


def test_kernels_match_a_row_by_name():
    rows = pd.DataFrame(MATRIX, columns=list("abcd"))
    assert_close(eqk.LinearKernel()(rows.iloc[0], rows.iloc[1, ::-1]), MATRIX[0] @ MATRIX[1])
    assert eqk.squared_distances(rows.iloc[3, ::-1], rows)[0, 3] == 0


@pytest.mark.parametrize("index", ["__index_level_0__", "__null_dask_index__"])
def test_a_stored_index_is_not_a_feature(table, index, tmp_path):
    columns, path = {**COLUMNS, index: np.arange(N)}, tmp_path / "rows.parquet"
    pl.DataFrame(columns).write_parquet(path)
    expected = eqk.fit(table(COLUMNS), PRICE)
    for rows in (table(columns), path, pl.scan_parquet(path)):
        assert_same_fit(eqk.fit(rows, PRICE), expected)


def test_the_target_is_never_a_feature(table):
    rows = table({"size": COLUMNS["size"], "price": PRICE})
    settled = Linear().settle(rows)
    for call in (eqk.fit, eqk.accumulate):
        for basis in (settled, Linear("price")):
            with pytest.raises(ValueError, match="'price' is y"):
                call(rows, "price", basis=basis)
    with pytest.raises(ValueError, match="'size' is y"):
        eqk.update(eqk.fit(rows, PRICE, basis=Linear("size")), rows, "size")


@pytest.mark.parametrize("kind", ["datetime64", "timedelta64"])
def test_numbers_are_not_new_levels_of_a_column_of_times(table, kind):
    times = table({"day": CODES.astype(f"{kind}[D]").astype(f"{kind}[us]")})
    for fitted, asked in [(times, table({"day": CODES})), (table({"day": CODES}), times)]:
        with pytest.raises(TypeError, match="are of another type"):
            eqk.fit(fitted, PRICE, basis=Categorical("day")).predict(asked)


def test_an_absent_column_is_named(table):
    post = eqk.fit(table(COLUMNS), PRICE)
    with pytest.raises(ValueError, match="'rooms'"):
        post.predict(table({name: COLUMNS[name] for name in ("size", "garden", "city")}))


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"y": "cost"}, "cost"),
        ({"y": "city"}, "city"),
        ({"weights": "trust"}, "trust"),
        ({"basis": Spline("height")}, "height"),
        ({"basis": Spline("city")}, "city"),
        ({"basis": Spline("floors")}, "floors"),
    ],
    ids=["no y", "text y", "no weights", "no column", "text spline", "constant spline"],
)
def test_an_unusable_column_is_named(table, options, name):
    with pytest.raises((ValueError, TypeError), match=f"'{name}'"):
        eqk.fit(table({**COLUMNS, "floors": np.ones(N)}), **{"y": PRICE, **options})


def test_an_unseen_name_gets_the_prior(table):
    post = eqk.fit(table(COLUMNS), PRICE)
    curve = post.predictive(post.term("city", table({"city": ["Oslo", "Quito"]})))
    assert_close(curve.mean, [post.coef[4], 0])
    assert_close(curve.std, [post.coef_std[4], post.alpha[1] ** -0.5])


@pytest.mark.parametrize("name", ["size", "rooms", "garden", "city", "price"])
def test_a_null_is_named_or_dropped(table, name):
    columns = {key: np.asarray(v).tolist() for key, v in {**COLUMNS, "price": PRICE}.items()}
    complete = table({key: values[:41] + values[42:] for key, values in columns.items()})
    columns[name][41] = None
    rows = table(columns)
    rows = rows.convert_dtypes() if table is pd.DataFrame else rows
    with pytest.raises(ValueError, match=rf'row 41\b.*{name}.*missing="drop"'):
        eqk.fit(rows, "price")
    assert_same_fit(eqk.fit(rows, "price", missing="drop"), eqk.fit(complete, "price"))


UNSORTED = ["Århus", "Unused", "Oslo", "Lima"]
RETYPED = {
    "pandas category": lambda: pd.DataFrame(COLUMNS).astype(
        {"city": pd.CategoricalDtype(UNSORTED)}
    ),
    "pandas object": lambda: pd.DataFrame(COLUMNS).astype({"city": object}),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas on arrow": lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas index": lambda: pd.DataFrame(COLUMNS, index=np.arange(N)[::-1] // 2),
    "polars categorical": lambda: pl.DataFrame(COLUMNS).cast({"city": pl.Categorical}),
    "polars enum": lambda: pl.DataFrame(COLUMNS).cast({"city": pl.Enum(UNSORTED)}),
    "polars decimal": lambda: pl.DataFrame(COLUMNS).cast({"rooms": pl.Decimal(9, 2)}),
    "arrow dictionary": lambda: pa.table(
        COLUMNS | {"city": pa.array(COLUMNS["city"]).dictionary_encode()}
    ),
    "arrow chunks": lambda: pa.Table.from_batches(pa.table(COLUMNS).to_batches(max_chunksize=7)),
}


@pytest.mark.parametrize("name", RETYPED)
def test_column_types_do_not_change_the_fit(name):
    assert_same_fit(eqk.fit(RETYPED[name](), PRICE), eqk.fit(pd.DataFrame(COLUMNS), PRICE))


@pytest.mark.parametrize(
    "series", [pd.Series, pl.Series, pa.array], ids=["pandas", "polars", "arrow"]
)
def test_a_series_serves_as_the_target(series):
    assert_same_fit(eqk.fit(MATRIX, series(PRICE)), eqk.fit(MATRIX, PRICE))


def test_a_long_table_keeps_its_row_numbers_and_late_levels(table):
    n = 140_000
    x, y = np.random.default_rng(0).random((2, n))
    codes = np.minimum(np.arange(n) // 69_999, 2)
    columns = {"x": x, "city": CITIES[codes].tolist()}
    expected = eqk.fit(np.c_[x, codes], y, basis=Linear([0]) + Categorical(1), alpha=1)
    assert_same_fit(eqk.fit(table(columns), y, alpha=1), expected)
    x[138_211] = np.nan
    with pytest.raises(ValueError, match="row 138,211, column 'x'"):
        eqk.fit(table(columns), y)


def as_numbers(rows):
    return Linear().settle(rows)(rows)[:, 0]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("kind", ["datetime64", "timedelta64"])
def test_times_are_days_at_any_resolution(table, kind, unit):
    seconds = np.array([-86_400 * 400, 0, 43_200, 1_700_000_001])
    times = seconds.astype(f"{kind}[s]").astype(f"{kind}[{unit}]")
    assert_close(as_numbers(table({"when": times})), seconds / 86_400, 1e-15)


def test_dates_are_days_since_1970():
    days = {"day": [dt.date(1969, 12, 31), dt.date(1970, 1, 11), dt.date(2500, 1, 1)]}
    expected = [(day - dt.date(1970, 1, 1)).days for day in days["day"]]
    for rows in (pl.DataFrame(days), pa.table(days), pd.DataFrame(days)):
        assert as_numbers(rows).tolist() == expected


def test_zoned_times_are_counted_in_utc():
    zoned = pa.table({"when": pa.array([0, 43_200_000], pa.timestamp("ms", tz="Asia/Tokyo"))})
    for rows in (zoned, zoned.to_pandas(), pl.from_arrow(zoned)):
        assert as_numbers(rows).tolist() == [0, 0.5]


def test_a_missing_time_is_missing(table):
    times = np.array(["2020-01-01", "NaT", "2020-01-03"], "datetime64[us]")
    with pytest.raises(ValueError, match="row 1, column 'when'"):
        eqk.fit(table({"when": times}), [1.0, 2.0, 3.0], beta=1)


def test_pandas_columns_with_integer_or_repeated_names():
    assert_same_fit(eqk.fit(pd.DataFrame(MATRIX), PRICE), eqk.fit(MATRIX, PRICE))
    with pytest.raises(ValueError, match="'a'"):
        eqk.fit(pd.DataFrame(MATRIX, columns=["a", "b", "a", "c"]), PRICE)


def interaction(block):
    assert block.shape[1] == 3
    return block[:, :1] * block[:, 1:]


@pytest.mark.parametrize("city_is_used", [False, True])
def test_custom_gets_the_numeric_columns_in_order(table, city_is_used, tmp_path):
    columns = {"note": ["unused"] * N, "price": PRICE, **COLUMNS}
    basis, by_position = Custom(interaction, 2), Linear([0, 1])
    if city_is_used:
        basis, by_position = basis + Categorical("city"), by_position + Categorical(2)
    features = np.column_stack([interaction(MATRIX[:, :3]), CODES])
    expected = eqk.fit(features, PRICE, basis=by_position, alpha=1)
    post = eqk.fit(table(columns), "price", basis=basis, alpha=1)
    assert_same_fit(post, expected)
    eqk.save(post, tmp_path / "model.eqk")
    shuffled = table(dict(reversed(COLUMNS.items())))
    for model in (post, eqk.load(tmp_path / "model.eqk", functions=[interaction])):
        assert_close(model.predict(shuffled), expected.predict(features))


def test_custom_needs_a_numeric_column(table):
    with pytest.raises(ValueError, match="no columns to use"):
        eqk.fit(table({"city": COLUMNS["city"]}), PRICE, basis=Custom(np.sin, 1))


@pytest.mark.parametrize("order", "CF")
def test_a_frame_that_wraps_one_array_is_read_by_name(order):
    pd = pytest.importorskip("pandas")
    values = np.random.default_rng(0).normal(size=(50, 7)).copy(order)
    table = pd.DataFrame(values, columns=list("abcydef"), copy=False)
    post, plain = eqk.fit(table, "y"), eqk.fit(np.delete(values, 3, axis=1), values[:, 3])
    expected = plain.predict(np.delete(values, 3, axis=1))
    np.testing.assert_allclose(post.coef, plain.coef, rtol=1e-12)
    for query in (table, table.iloc[:, ::-1], table[list("fabcde")]):
        np.testing.assert_allclose(post.predict(query), expected, rtol=1e-12)
    values[41, 5] = np.nan
    with pytest.raises(ValueError, match="row 41, column 'e'"):
        post.predict(table)
