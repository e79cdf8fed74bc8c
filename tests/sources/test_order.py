"""Position is trusted only where the source keeps its order, and asked only if it matters."""

import numpy as np
import pytest

import eqk
from eqk import OrderWarning

pd = pytest.importorskip("pandas")

N = 600
RNG = np.random.default_rng(0)
X = RNG.normal(size=N)
Y = 2 * X + RNG.normal(0, 0.1, N)
TABLE = pd.DataFrame({"id": np.arange(N), "x": X, "y": Y})
SHUFFLED = TABLE.sample(frac=1, random_state=0)
SLOPE = np.polyfit(X, Y, 1)[0]
POST = eqk.fit(TABLE[["x"]], Y, alpha=0)

# Each takes rows with the columns x and y.
BY_POSITION = {
    "y apart": lambda rows: eqk.fit(rows, Y, basis=eqk.basis.Linear("x")),
    "predict": lambda rows: POST.predict(rows),
    "diagnose": lambda rows: eqk.diagnose(POST, rows, "y"),
    "explain": lambda rows: eqk.explain(POST, [0.5], rows, "y", by="deletion"),
    "entries": lambda rows: POST.smoother([0.5], rows).to_numpy(),
    "tiles": lambda rows: list(POST.smoother([0.5], rows).tiles()),
    "selection": lambda rows: POST.smoother([0.5], rows)[:, :7].row_sums(),
    "product": lambda rows: POST.smoother([0.5], rows) @ Y,
}
IN_ANY_ORDER = {
    "fit": lambda rows: eqk.fit(rows, "y", basis=eqk.basis.Spline("x")).dof,
    "product": lambda rows: POST.smoother([0.5], rows) @ "y",
    "contrast": lambda rows: POST.predict(POST.contrast(rows)),
    "robust": lambda rows: eqk.robust_covariance(POST, rows, "y"),
}


def in_batches(table):
    return (table.iloc[start : start + 100] for start in range(0, N, 100))


def reshuffling():
    rng = np.random.default_rng(1)
    return lambda: in_batches(TABLE.iloc[rng.permutation(N)])


def halves():
    """Two tables that a join on `id` puts together again."""
    return TABLE[["id", "x"]], SHUFFLED[["id", "y"]].reset_index(drop=True)


def dask_merge(partitions=3):
    dd = pytest.importorskip("dask.dataframe")
    left, right = (dd.from_pandas(half, npartitions=partitions) for half in halves())
    return left.merge(right, on="id")


def polars_join(**options):
    pl = pytest.importorskip("polars")
    left, right = (pl.from_pandas(half).lazy() for half in halves())
    return left.join(right, on="id", **options)


def duckdb_join():
    connection = pytest.importorskip("duckdb").connect()
    left, right = map(connection.from_df, halves())
    return left.set_alias("a").join(right.set_alias("b"), "id")


UNORDERED = {
    "function": reshuffling,
    "dask": dask_merge,
    "polars": polars_join,
    "polars grouped": lambda: polars_join().group_by("id").mean(),
    "duckdb": duckdb_join,
}
ORDERED = {
    "function": lambda: lambda: in_batches(TABLE),
    "iterator": lambda: in_batches(TABLE),
    "dask sorted": lambda: dask_merge().sort_values("id"),
    "dask persisted": lambda: dask_merge().persist(),
    "polars sorted": lambda: polars_join().sort("id"),
    "polars maintained": lambda: polars_join(maintain_order="left"),
    "duckdb sorted": lambda: duckdb_join().order("id"),
}


@pytest.mark.parametrize("call", BY_POSITION)
def test_every_use_of_position_doubts_a_function_that_reshuffles(call):
    with pytest.warns(OrderWarning, match="another order"):
        BY_POSITION[call](reshuffling())


@pytest.mark.parametrize("call", BY_POSITION)
def test_no_use_of_position_doubts_a_function_that_does_not(call):
    assert BY_POSITION[call](lambda: in_batches(TABLE)) is not None


@pytest.mark.parametrize("call", ["y apart", "predict", "explain"])
@pytest.mark.parametrize("source", UNORDERED)
def test_a_source_without_an_order_is_doubted(source, call):
    with pytest.warns(OrderWarning, match="position"):
        BY_POSITION[call](UNORDERED[source]())


@pytest.mark.parametrize("source", ORDERED)
def test_a_source_with_an_order_is_trusted(source):
    predicted = np.asarray(POST.predict(ORDERED[source]()))
    np.testing.assert_allclose(np.sort(predicted), np.sort(POST.predict(TABLE)))


@pytest.mark.parametrize("call", IN_ANY_ORDER)
@pytest.mark.parametrize("source", ["function", "dask", "polars"])
def test_a_result_that_needs_no_order_is_quiet_and_right(source, call):
    expected = IN_ANY_ORDER[call](TABLE)
    np.testing.assert_allclose(IN_ANY_ORDER[call](UNORDERED[source]()), expected, rtol=1e-6)


def test_a_function_is_not_read_again_once_an_earlier_call_vouches_for_it():
    calls = []

    def batches():
        calls.append(None)
        return in_batches(TABLE)

    post = eqk.fit(batches, "y", basis=eqk.basis.Linear("x"))
    eqk.diagnose(post, batches, "y")
    assert len(calls) == 2


def test_a_function_may_have_new_rows_in_a_later_call():
    today = [TABLE]

    def batches():
        return in_batches(today[0])

    POST.predict(batches)
    today[0] = SHUFFLED
    np.testing.assert_allclose(POST.predict(batches), POST.predict(SHUFFLED))


@pytest.mark.parametrize("step", [lambda m: m, lambda m: m.assign(k=m["id"] % 5).sort_values("k")])
def test_columns_of_one_dask_shuffle_stay_together(step):
    merged = step(dask_merge(8))
    post = eqk.fit(merged[["x"]], 2 * merged["y"], weights=merged["id"] * 0 + 1, alpha=0)
    assert post.coef[0] == pytest.approx(2 * SLOPE)


def test_dask_arrays_of_one_shuffle_are_doubted():
    merged = dask_merge()
    with pytest.warns(OrderWarning, match="persist"):
        eqk.fit(merged[["x"]].to_dask_array(), merged["y"].to_dask_array())


def test_predictions_line_up_with_a_persisted_shuffle():
    merged = dask_merge().persist()
    residuals = merged["y"].compute().to_numpy() - POST.predict(merged).compute()
    assert np.abs(residuals).max() < 0.5


def test_a_dask_column_named_chunks():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(TABLE.rename(columns={"x": "chunks"}), npartitions=3)
    assert eqk.fit(frame[["chunks"]], frame["y"], alpha=0).coef[0] == pytest.approx(SLOPE)


@pytest.mark.parametrize(
    "call",
    [
        lambda: eqk.fit(SHUFFLED[["x"]], TABLE["y"]),
        lambda: eqk.fit(X, TABLE["y"], weights=SHUFFLED["id"] + 1),
        lambda: eqk.fit(iter([(SHUFFLED[["x"]], TABLE["y"])])),
        lambda: POST.smoother([0.5], SHUFFLED) @ TABLE["y"],
        lambda: eqk.robust_covariance(POST, SHUFFLED, "y", groups=TABLE["id"] % 9),
    ],
)
def test_the_same_labels_in_another_order_warn(call):
    with pytest.warns(OrderWarning, match=r"index of .* another order"):
        call()


def test_pandas_rows_are_still_paired_by_position():
    with pytest.warns(OrderWarning):
        post = eqk.fit(SHUFFLED[["x"]], TABLE["y"], alpha=0)
    assert post.coef[0] == pytest.approx(np.polyfit(SHUFFLED["x"], Y, 1)[0])


def test_other_labels_or_the_same_order_are_quiet():
    for y in (SHUFFLED["y"], SHUFFLED["y"].set_axis(range(N, 2 * N))):
        assert eqk.fit(SHUFFLED[["x"]], y, alpha=0).coef[0] == pytest.approx(SLOPE)


def test_dask_sorts_a_table_that_its_pandas_target_does_not_follow():
    dd = pytest.importorskip("dask.dataframe")
    with pytest.warns(OrderWarning, match="sort_index"):
        eqk.fit(dd.from_pandas(SHUFFLED[["x"]], npartitions=3), SHUFFLED["y"])


def test_both_sides_of_a_matrix_may_be_streams_that_share_one_buffer():
    rows = RNG.normal(size=(3000, 50))
    buffer = np.empty((1500, 50))

    def stream(values):
        for start in (0, 1500):
            buffer[:] = values[start : start + 1500]
            yield buffer

    kernel = eqk.LinearKernel()(lambda: stream(rows), lambda: stream(-rows))
    found = np.concatenate([batch[:, :5] for _, batch in kernel.rows(1000)])
    np.testing.assert_allclose(found, -rows @ rows[:5].T, atol=1e-10)
