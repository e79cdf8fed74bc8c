"""A query's order is trusted if its plan shows that it is fixed, and is refused otherwise."""

import numpy as np
import pytest
from source_kinds import need

import eqk
from eqk.basis import Linear

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

N = 600
RNG = np.random.default_rng(0)
X = RNG.normal(size=N)
Y = 2 * X + RNG.normal(0, 0.1, N)
TABLE = pd.DataFrame({"id": np.arange(N), "g": np.arange(N) // 200, "s": "a b", "x": X, "y": Y})
OTHER = pd.DataFrame({"id": RNG.permutation(N), "z": 1.0})
SHUFFLED = TABLE.sample(frac=1, random_state=0)
SLOPE = np.polyfit(X, Y, 1)[0]
POST = eqk.fit(TABLE[["x"]], Y, alpha=0)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("order") / "t.parquet"
    TABLE.to_parquet(path)
    return str(path)


def slope(rows, y=Y):
    return eqk.fit(rows, y, basis=Linear("x"), alpha=0).coef[0]


def assert_trusted(rows):
    assert slope(rows) == pytest.approx(SLOPE)
    np.testing.assert_allclose(np.asarray(POST.predict(rows)), POST.predict(TABLE))


def assert_refused(rows, cause):
    for call in (slope, POST.predict):
        with pytest.raises(ValueError, match=rf"{cause}.*position.*keep="):
            call(rows)


# Each takes Polars, a scan of the table, and the other table.
POLARS_TRUSTED = {
    "pipeline": lambda pl, t, o: (
        t.filter(pl.col("x").is_between(-9, 9) & pl.col("g").is_in([0, 1, 2]))
        .with_columns(
            u=pl.when(pl.col("x") > 0).then(pl.col("x").log1p()).otherwise(-pl.col("x").abs()),
            v=pl.col("s").str.replace("a.unique()", "JOIN:").str.len_chars(),
            w=(pl.col("x") - pl.col("x").mean().over("g")) ** 2 / pl.col("x").std(),
            k=pl.sum_horizontal("x", "y").round(1).clip(0, 1).shift().fill_null(0).cum_sum(),
            d=pl.date(2020, 1, pl.col("g") + 1).dt.weekday(),
            e=pl.format("{}-{}", "s", "g"),
            f=pl.concat_list("x", "y").list.sum(),
            h=pl.col("g").replace_strict({0: 1, 1: 2, 2: 3}).fill_nan(0) + pl.len(),
        )
        .rename({"s": "SORT BY"})
        .cast({"g": pl.Float64})
        .drop_nulls()
        .with_row_index()
        .select(pl.exclude("u"))
        .head(N)
    ),
    "concat": lambda pl, t, o: pl.concat([t.head(100), pl.from_pandas(TABLE[100:]).lazy()]),
    "side by side": lambda pl, t, o: pl.concat([t, o.select("z")], how="horizontal"),
    "function": lambda pl, t, o: t.map_batches(lambda part: part),
    "join in order": lambda pl, t, o: t.join(o, on="id", maintain_order="left"),
    "left join in order": lambda pl, t, o: t.join(o, on="id", how="left", maintain_order="left"),
    "grouped in order": lambda pl, t, o: t.group_by("id", maintain_order=True).first(),
    "stable sort": lambda pl, t, o: t.sort("g", maintain_order=True),
    "unique sort": lambda pl, t, o: o.join(t, on="id").sort("id"),
    "two keys, then more": lambda pl, t, o: (
        o.join(t, on="id").sort("g", "id").filter(pl.col("id") >= 0).with_columns(z=2).drop("s")
    ),
    "SQL sort": lambda pl, t, o: pl.SQLContext(t=t, o=o).execute(
        "select * from o join t using (id) order by id"
    ),
}
POLARS_REFUSED = {
    "join": (lambda pl, t, o: t.join(o, on="id"), "JOIN"),
    "one join of two": (
        lambda pl, t, o: t.join(o, on="id").join(o, on="id", maintain_order="left"),
        "JOIN",
    ),
    "SQL join": (
        lambda pl, t, o: pl.SQLContext(t=t, o=o).execute("select x, y from t join o using (id)"),
        "JOIN",
    ),
    "grouped": (lambda pl, t, o: t.group_by("id").first(), "AGGREGATE"),
    "unique": (lambda pl, t, o: t.unique(), "UNIQUE"),
    "ties": (lambda pl, t, o: t.sort("g"), "ties"),
    "top_k": (lambda pl, t, o: t.top_k(N, by="g"), "SORT"),
    "key replaced": (lambda pl, t, o: t.sort("g").with_columns(g=pl.col("id")), "SORT"),
    "sort before a join": (lambda pl, t, o: t.sort("id").join(o, on="id"), "JOIN"),
    "expression": (lambda pl, t, o: t.select(pl.col("x", "y").sort_by("g")), "sort_by"),
    "shuffled": (lambda pl, t, o: t.sort("id").select(pl.all().shuffle(1)), "shuffle"),
}


def polars_query(make, path):
    pl = need("polars")
    return make(pl, pl.scan_parquet(path), pl.from_pandas(OTHER).lazy())


@pytest.mark.parametrize("case", POLARS_TRUSTED)
def test_polars_is_trusted(case, path):
    assert_trusted(polars_query(POLARS_TRUSTED[case], path))


@pytest.mark.parametrize("case", POLARS_REFUSED)
def test_polars_is_refused_unless_y_is_a_column(case, path):
    make, cause = POLARS_REFUSED[case]
    assert_refused(polars_query(make, path), cause)
    if case not in ("expression", "shuffled"):
        assert slope(polars_query(make, path), "y") == pytest.approx(SLOPE)


def test_a_plan_that_cannot_be_read_is_a_doubt_and_is_not_read_without_need(path, monkeypatch):
    pl = need("polars")
    monkeypatch.setattr(pl.LazyFrame, "explain", lambda *_, **__: None)
    assert_refused(pl.scan_parquet(path), "cannot be read")
    assert slope(pl.scan_parquet(path), "y") == pytest.approx(SLOPE)


@pytest.fixture
def database():
    connection = pytest.importorskip("duckdb", minversion="2.0").connect()
    connection.from_df(TABLE).create("t")
    connection.from_df(OTHER).create("o")
    return connection


@pytest.mark.parametrize(
    "query",
    [
        "from t",
        "from t limit 600",
        "from '{path}' limit 600",
        "select x, y, x * 2 as z from '{path}' where x < 9 and g in (0, 1, 2) limit 600",
        "(from t limit 100) union all (from t where id >= 100)",
        "select *, row_number() over () from t",
        "from o join t using (id) order by id",
        'select -t.id as "a key", g, x from o join t using (id) order by g, "a key" desc',
        "select id, any_value(x) as x from t group by id order by all",
    ],
)
def test_duckdb_is_trusted(query, database, path):
    assert_trusted(database.sql(query.format(path=path)))


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("from t join o using (id)", "JOIN"),
        ("select distinct * from t", "GROUP_BY"),
        ("select *, avg(x) over (partition by g) from t", "step"),
        ("from t order by g", "ties"),
        ("from t order by g limit 600", "step"),
        ("select x, y from t order by g", "not among its columns"),
        ("select x, y, x as g from t order by t.g", "sort"),
        ("from t using sample 100% (system)", "SAMPLE"),
    ],
)
def test_duckdb_is_refused_unless_y_is_a_column(query, cause, database):
    assert_refused(database.sql(query), cause)
    assert slope(database.sql(query), "y") == pytest.approx(SLOPE)


def test_duckdb_that_may_reorder_its_scans_needs_a_sort(database):
    database.sql("set preserve_insertion_order = false")
    assert_refused(database.table("t"), "preserve_insertion_order")
    assert_trusted(database.table("t").order("id"))


def test_an_old_duckdb_is_refused(database, monkeypatch):
    monkeypatch.setattr("eqk._sources.relations._VERSION", (1, 4))
    with pytest.raises(TypeError, match=r"1\.5 or later"):
        slope(database.table("t"), "y")


def dask_frame(table=TABLE, partitions=3, **options):
    return need("dask.dataframe").from_pandas(table, npartitions=partitions, **options)


def dask_merge():
    return dask_frame().merge(dask_frame(OTHER), on="id")


def dask_pipeline(dd, path):
    t = dd.read_parquet(path).assign(z=lambda t: t["x"] * 2).map_partitions(lambda part: part)
    t = t[t["g"].isin([0, 1, 2]) & (t["x"] < t["x"].max() + 1)].dropna().astype({"g": float})
    return t.rename(columns={"s": "u"}).repartition(npartitions=4).reset_index(drop=True)


DASK_TRUSTED = {
    "pipeline": dask_pipeline,
    "windows": lambda dd, path: dask_frame().assign(
        c=lambda t: t["x"].cumsum(), d=lambda t: t["x"].shift()
    ),
    "concat": lambda dd, path: dd.concat([dask_frame(TABLE[:100]), dask_frame(TABLE[100:])]),
    "head": lambda dd, path: dask_frame().head(N, npartitions=-1, compute=False),
    "delayed": lambda dd, path: dd.from_delayed(
        [need("dask").delayed(part) for part in (TABLE[:100], TABLE[100:])]
    ),
    "unique sort": lambda dd, path: dask_merge().sort_values("id")[["x"]],
    "unique index": lambda dd, path: dask_merge().set_index("id"),
    "persisted": lambda dd, path: dask_merge().sort_values("id").persist(),
}
DASK_REFUSED = {
    "merge": (lambda dd: dask_merge(), "Merge"),
    "shuffle in tasks": (lambda dd: dask_frame().shuffle("id", shuffle_method="tasks"), "Shuffle"),
    "ties": (lambda dd: dask_frame(SHUFFLED, sort=False).sort_values("g"), "ties"),
    "ties in the index": (lambda dd: dask_merge().set_index("g"), "ties"),
    "delayed": (lambda dd: dd.from_delayed(dask_merge().to_delayed()), "shuffle"),
}


@pytest.mark.parametrize("case", DASK_TRUSTED)
def test_dask_is_trusted(case, path):
    assert_trusted(DASK_TRUSTED[case](need("dask.dataframe"), path))


@pytest.mark.parametrize("case", DASK_REFUSED)
def test_dask_is_refused_unless_y_is_a_column(case):
    make, cause = DASK_REFUSED[case]
    rows = make(need("dask.dataframe"))
    assert_refused(rows, cause)
    assert slope(rows, "y") == pytest.approx(SLOPE)


def test_columns_of_one_dask_shuffle_stay_together():
    merged = dask_merge().sort_values("g")
    post = eqk.fit(merged[["x"]], 2 * merged["y"], weights=merged["id"] * 0 + 1, alpha=0)
    assert post.coef[0] == pytest.approx(2 * SLOPE)


def test_two_reads_of_one_folder_pair_up(tmp_path):
    dd = need("dask.dataframe")
    dask_frame(partitions=12).to_parquet(tmp_path)
    rows, y = (dd.read_parquet(tmp_path, columns=names) for names in (["x", "g"], ["y"]))
    assert eqk.fit(rows, y["y"]).coef == pytest.approx(eqk.fit(TABLE[["x", "g"]], Y).coef)


@pytest.mark.parametrize("library", ["polars", "duckdb", "dask"])
def test_results_beside_kept_columns_need_no_order(library, path, request):
    rows = {
        "polars": lambda: polars_query(POLARS_REFUSED["join"][0], path),
        "duckdb": lambda: request.getfixturevalue("database").sql("from o join t using (id)"),
        "dask": dask_merge,
    }[library]()
    found = POST.predict(rows, keep=["id"]).sort_values("id")
    np.testing.assert_allclose(found["mean"], POST.predict(TABLE))
    found = eqk.diagnose(POST, rows, "y", keep=["id"]).to_frame().sort_values("id")
    np.testing.assert_allclose(found["residual"], Y - POST.predict(TABLE), atol=1e-12)
    with pytest.raises(ValueError, match="position"):
        eqk.diagnose(POST, rows, Y, keep=["id"])


@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_dask_arrays_of_one_shuffle_are_refused(method):
    mixed = dask_frame().shuffle("id", shuffle_method=method)
    with pytest.raises(ValueError, match="persist"):
        eqk.fit(mixed[["x"]].to_dask_array(), mixed["y"].to_dask_array())


def test_predictions_line_up_with_a_persisted_shuffle():
    merged = dask_merge().persist()
    np.testing.assert_allclose(POST.predict(merged).compute(), POST.predict(merged.compute()))


def test_a_dask_column_named_chunks():
    frame = dask_frame(TABLE.rename(columns={"x": "chunks"}))
    assert eqk.fit(frame[["chunks"]], frame["y"], alpha=0).coef[0] == pytest.approx(SLOPE)


INDEXES_DISAGREE = {
    "Dask sorts the table": lambda: (dask_frame(SHUFFLED), SHUFFLED["y"]),
    "Dask sorts the target": lambda: (SHUFFLED, dask_frame(SHUFFLED)["y"]),
    "no divisions": lambda: (dask_frame(SHUFFLED, sort=False), TABLE["y"]),
    "two frames": lambda: (dask_frame(SHUFFLED, sort=False), dask_frame()["y"]),
    "one frame": lambda: ((t := dask_frame()).map_partitions(lambda part: part[::-1]), t["y"]),
}


@pytest.mark.parametrize("case", INDEXES_DISAGREE)
def test_dask_indexes_are_compared_too(case):
    with pytest.raises(ValueError, match=r"index of y .* another order"):
        slope(*INDEXES_DISAGREE[case]())


def test_partitions_that_each_count_from_zero_are_plain():
    rows = dask_frame().reset_index(drop=True)
    for y in (TABLE["y"].set_axis(range(5, N + 5)), dask_frame(partitions=4)["y"]):
        assert slope(rows, y) == pytest.approx(SLOPE)


@pytest.mark.parametrize("library", ["polars", "duckdb", "dask", "dask rows"])
def test_a_side_that_is_a_query_is_judged_alike(library, request):
    rows = dask_frame() if library == "dask rows" else TABLE
    if library == "polars":
        table = need("polars").from_pandas(TABLE).lazy()
        fixed, loose = table.select("y"), table.sort("g").select("y")
    elif library == "duckdb":
        fixed = request.getfixturevalue("database").sql("select y from t")
        loose = fixed.distinct()
    else:
        fixed, loose = dask_frame(partitions=2)["y"], dask_merge()["y"]
    assert slope(rows, fixed) == pytest.approx(SLOPE)
    with pytest.raises(ValueError, match="plan of y"):
        slope(rows, loose)
    with pytest.raises(ValueError, match="plan of weights"):
        eqk.fit(rows, "y", weights=loose, basis=Linear("x"))
