"""Results by row say which row they are for: by the frame's index, or by the columns kept."""

import numpy as np
import pytest

import eqk

pd = pytest.importorskip("pandas")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"id": 2**60 + np.arange(300), "x": rng.normal(size=300)})
    d["g"], d["name"] = np.arange(300) % 7, [f"n{j}" for j in range(300)]
    return d.assign(y=d.x + d.g + rng.normal(size=300), z=rng.normal(size=300))


@pytest.fixture(scope="module")
def post(table):
    return eqk.fit(table, "y ~ x + re(g)")


def polars_join(d):
    pl = pytest.importorskip("polars")
    query = pl.from_dict(d.to_dict("list")).lazy()
    return query.drop("x").join(query.select("id", "x"), on="id")


def duckdb_groups(d):
    return pytest.importorskip("duckdb").sql("select distinct * from d")


def dask_shuffle(d):
    return pytest.importorskip("dask.dataframe").from_pandas(d, 3).shuffle("g")


def shuffling_function(d):
    rng = np.random.default_rng(0)
    return lambda: (d.iloc[part] for part in np.split(rng.permutation(300), 3))


SOURCES = [lambda d: d[::-1], polars_join, duckdb_groups, dask_shuffle, shuffling_function]


@pytest.mark.parametrize("source", SOURCES)
def test_kept_columns_need_no_order(source, post, table):
    rows, keep = source(table), ["id", "name", "g"]
    pairs = [
        (post.predict(rows, keep=keep), pd.DataFrame({"mean": post.predict(table)})),
        (post.predictive(rows, keep=keep).to_frame(), post.predictive(table).to_frame()),
        (eqk.diagnose(post, rows, keep=keep).to_frame(), eqk.diagnose(post, table).to_frame()),
    ]
    for found, expected in pairs:
        found = found.sort_values("id")
        assert list(found.columns) == [*keep, *expected.columns]
        assert found[keep].to_dict("list") == table[keep].to_dict("list")
        np.testing.assert_allclose(found[expected.columns], expected, atol=1e-12)


def test_kept_columns_survive_a_buffer_that_is_refilled(post, table):
    def batches():
        buffer = np.empty((100, 3))
        for start in (0, 100, 200):
            buffer[:] = table[["x", "g", "z"]][start : start + 100]
            yield pd.DataFrame(buffer, columns=["x", "g", "z"], copy=False)

    found = post.predict(batches(), keep="z")
    np.testing.assert_array_equal(found.z, table.z)
    np.testing.assert_allclose(found["mean"], post.predict(table))


def test_kept_ids_stay_exact_beside_a_null(post):
    pa = pytest.importorskip("pyarrow")
    rows = pa.table({"id": [2**60 + 1, None], "x": [0.0, 1.0], "g": [0, 1]})
    assert post.predict(rows, keep=["id"]).id.tolist() == [2**60 + 1, None]


def test_several_targets_and_no_rows(table):
    both = eqk.fit(table, "y + z ~ x")
    assert list(both.predict(table, keep=["id"]).columns) == ["id", "mean[y]", "mean[z]"]
    assert both.predictive(table[:0], keep=["id"]).to_frame().shape == (0, 7)


def test_a_frame_has_the_index_of_the_rows(table):
    some = table[table.x > 0].set_index("g", drop=False)
    post = eqk.fit(some, "y ~ x")
    for found in (
        eqk.diagnose(post, some).to_frame(),
        post.predictive(some).to_frame(),
        post.predict(some, keep=["id"]),
    ):
        assert found.index.equals(some.index)


def test_what_cannot_be_kept_is_refused(post, table, tmp_path):
    for rows, options, words in (
        (table, {"keep": ["absent"]}, "'absent'"),
        (table.assign(std=1), {"keep": ["std"]}, "as a result is called"),
        (table, {"keep": ["id"], "out": tmp_path}, "cannot go with out"),
        (table[["x", "g"]].to_numpy(), {"keep": [0]}, "must be a table"),
    ):
        with pytest.raises(ValueError, match=words):
            post.predictive(rows, **options)
    with pytest.raises(ValueError, match="other rows"):
        eqk.diagnose(post, table[1:], keep=["id"])


def test_link_is_a_result_only_under_a_family(post, table):
    rows = table.assign(link=1, is_high=table.z > 0)
    assert (post.predictive(rows, keep="link").to_frame()["link"] == 1).all()
    with pytest.raises(ValueError, match="as a result is called"):
        eqk.fit(rows, "is_high ~ x", family="binomial").predictive(rows, keep="link")


def polars_renumbered(d):
    return polars_join(d).with_row_index().sort("index")


def duckdb_at_random(d):
    return pytest.importorskip("duckdb").sql("select *, random() r from d order by r")


def duckdb_renumbered(d):
    text = "select *, row_number() over () r from (select distinct * from d) order by r"
    return pytest.importorskip("duckdb").sql(text)


def dask_merge(d):
    dd = pytest.importorskip("dask.dataframe")
    return dd.from_pandas(pd.DataFrame({"g": range(7)}), 1).merge(dd.from_pandas(d, 3), on="g")


def dask_sample(d):
    return pytest.importorskip("dask.dataframe").from_pandas(d, 3).sample(frac=1)


@pytest.mark.parametrize(
    "source", [polars_renumbered, duckdb_at_random, duckdb_renumbered, dask_merge, dask_sample]
)
def test_an_order_that_only_looks_fixed_needs_them(source, post, table):
    with pytest.raises(ValueError, match="keep="):
        post.predict(source(table))
    found = post.predict(source(table), keep=["id"]).sort_values("id")
    np.testing.assert_allclose(found["mean"], post.predict(table))


def test_a_list_of_tables_is_its_batches(post, table):
    np.testing.assert_allclose(post.predict([table[:100], table[100:]]), post.predict(table))


def test_a_kept_column_may_not_have_the_name_of_a_familys_diagnostic(table):
    rows = table.assign(working_weight=1, is_high=table.z > 0)
    post = eqk.fit(rows, "is_high ~ x", family="binomial")
    with pytest.raises(ValueError, match="working_weight"):
        eqk.diagnose(post, rows, keep="working_weight")
