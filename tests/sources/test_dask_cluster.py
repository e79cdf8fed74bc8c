"""Dask on a real cluster of worker processes, which these tests start on loopback."""

import os
import threading
import tracemalloc
from functools import partial

import numpy as np
import pytest
import threadpoolctl
from marks import numpy_is_slow
from source_calls import CALLS
from source_kinds import (
    GROUPS,
    IN_MEMORY,
    TARGET,
    WEIGHTS,
    N,
    Rows,
    X,
    assert_same,
    rows_of,
    summarized,
    unknown_chunks,
)

import eqk
from eqk._posterior.posterior import model_of
from eqk.basis import Categorical, Custom, Linear

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two workers of one thread each, whose environment would allow the library four."""
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its status server needs a port
        local_directory=str(tmp_path_factory.mktemp("workers")),
        env={"EQK_NUM_THREADS": "4"},
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def chunked(chunk, sizes):
    rows, y, weights = map(chunk, (X, TARGET, WEIGHTS), sizes)
    return Rows(rows, rows, y, weights, GROUPS)


LAYOUTS = {
    "mismatched": lambda folder: chunked(da.from_array, [((1, 0, 129, 170), 2), 110, N]),
    "unknown and mismatched": lambda folder: chunked(unknown_chunks, [170, 110, 200]),
    "dataframe": lambda folder: rows_of("dask frame", lambda: folder),
}


@pytest.fixture(scope="module", params=LAYOUTS)
def fitted(request, client, tmp_path_factory):
    rows = LAYOUTS[request.param](tmp_path_factory.mktemp("rows"))
    return rows, rows.fit()


@pytest.mark.parametrize(
    "call", ["fit", "predict", "predictive", "diagnose", "explain by deletion", "smoother products"]
)
def test_the_in_memory_answer(fitted, call):
    assert_same(CALLS[call](*fitted), CALLS[call](IN_MEMORY, IN_MEMORY.fit()))


def test_a_merge_keeps_its_columns_and_its_predictions_together():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    table = pd.DataFrame({"id": np.arange(N), "x": X[:, 0], "y": 2 * X[:, 0]})
    right = table[["id", "y"]].sample(frac=1, random_state=0, ignore_index=True)
    merged = dd.from_pandas(table[["id", "x"]], 3).merge(dd.from_pandas(right, 3), on="id")
    post = eqk.fit(merged[["x"]], merged["y"], alpha=0, beta=1)
    for rows in (merged, merged[["x"]].to_dask_array()):
        with pytest.raises(ValueError, match="persist"):
            post.predict(rows)
    merged = merged.persist()
    assert_same([post.predict(merged[["x"]].to_dask_array()).compute()], [merged["y"].compute()])
    assert_same([post.predict(merged).compute()], [merged["y"].compute().to_numpy()])


@pytest.mark.parametrize("call", ["fit", "predictive"])
def test_the_same_on_the_numpy_back_end(fitted, call):
    with eqk.config(backend="numpy"):
        assert_same(CALLS[call](*fitted), CALLS[call](IN_MEMORY, IN_MEMORY.fit()))


def test_outputs_for_each_row_are_dask_arrays(fitted):
    rows, post = fitted
    predictive, found = post.predictive(rows.X), rows.again(eqk.diagnose, post)
    for output in (
        post.predict(rows.X),
        *(predictive.mean, predictive.std, *predictive.interval()),
        *(found.leverage, found.loo_residual, found.cooks_distance),
        rows.again(post.smoother, rows.X) @ TARGET,
    ):
        assert isinstance(output, da.Array)


def test_a_bad_value_has_its_row_number_in_the_whole():
    rows = X.copy()
    rows[234, 1] = np.nan
    for source in (da.from_array(rows, chunks=100), unknown_chunks(rows, 100)):
        with pytest.raises(ValueError, match="row 234, column 1"):
            eqk.fit(source, TARGET)


def test_lengths_that_differ_are_refused():
    with pytest.raises(ValueError, match=r"\by\b"):
        eqk.fit(unknown_chunks(X, 100), unknown_chunks(TARGET[1:], 100))


def test_other_rows_than_the_fits_are_refused():
    with pytest.raises(ValueError, match="fit"):
        eqk.diagnose(
            eqk.fit(X, TARGET), da.from_array(X + 1, chunks=100), TARGET
        ).leverage.compute()


@numpy_is_slow
def test_rows_never_travel_to_the_client(backend):
    """The scheduler lives in this process too, so its memory is counted."""
    rows = da.random.default_rng(0).normal(size=(800_000, 8), chunks=(400_000, 8))
    y = rows.sum(axis=1) + da.random.default_rng(1).normal(size=800_000, chunks=400_000)
    queries = np.eye(8)[:2]
    tracemalloc.start()
    try:
        post = eqk.fit(rows, y, alpha=0)
        dof = eqk.diagnose(post, rows, y).leverage.sum().compute()
        top = eqk.explain(post, queries, rows, y, by="contribution")
        smoothed = np.asarray(post.smoother(queries, rows) @ y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same([dof, smoothed], [9, post.predict(queries)])
    assert top.index.shape == (2, 10)
    assert peak < y.nbytes / 2


def leave_a_trace(folder, block):
    """Note the process, the thread, the back end and BLAS's threads, and change nothing."""
    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    blas = max((pool["num_threads"] for pool in pools), default=1)
    (folder / f"{os.getpid()} {threading.get_ident()} {eqk.info()['backend']} {blas}").touch()
    return block


def test_workers_use_one_thread_each_and_the_back_end_of_the_client(backend, client, tmp_path):
    rows = da.random.default_rng(0).normal(size=(200_000, 3), chunks=(100_000, 3))
    y = da.random.default_rng(1).normal(size=200_000, chunks=100_000)
    eqk.fit(rows, y, basis=Custom(partial(leave_a_trace, tmp_path), 3), alpha=1)
    workers = {str(pid) for pid in client.run(os.getpid).values()}
    traces = [path.name.split() for path in tmp_path.iterdir()]
    traces = [trace for trace in traces if trace[0] in workers]
    assert len(traces) == len({pid for pid, *_ in traces}) > 0
    assert {(name, blas) for _, _, name, blas in traces} == {(backend, "1")}


def test_predictions_are_not_computed_until_asked_for(tmp_path):
    post = eqk.fit(X, TARGET)
    rows = da.from_array(X, chunks=100).map_blocks(partial(leave_a_trace, tmp_path), meta=X[:0])
    predictions = post.predict(rows), post.predictive(rows).mean
    assert not any(tmp_path.iterdir())
    assert_same(predictions, [post.predict(X)] * 2)
    assert any(tmp_path.iterdir())


@pytest.mark.parametrize("alpha", [0, None])
def test_many_levels(alpha):
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    rng, ids = np.random.default_rng(0), np.arange(3000) // 4  # each partition has its own
    x, noise = rng.normal(size=(2, len(ids)))
    table = pd.DataFrame({"x": x, "y": x + np.sin(ids) + noise, "id": [f"u{i}" for i in ids]})
    results = []
    for rows in (dd.from_pandas(table, npartitions=3), table):
        post = eqk.fit(rows, "y", basis=Linear("x", alpha=0) + Categorical("id", alpha=alpha))
        assert model_of(post).solution.covariance.form == "levels"
        errors = eqk.infer(post, rows, groups="id").std
        leverage, std = eqk.diagnose(post, rows).leverage, post.predictive(rows).std
        path = eqk.influential_set(post, "x", rows, most=2).path
        results.append([post.coef, errors, leverage, std, path])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-7, atol=1e-9)


def die_once(marker, client_pid, block):
    """End the worker that is handed the last row, the first time only, with no clean-up."""
    if os.getpid() != client_pid and (block == X[-1]).all(axis=1).any() and not marker.exists():
        marker.write_text(str(os.getpid()))
        os._exit(1)
    return block


def test_a_worker_that_dies_during_a_fit_changes_nothing(client, tmp_path):
    marker = tmp_path / "died"
    rows, y = da.from_array(X, chunks=(30, 3)), da.from_array(TARGET, chunks=30)
    basis = Custom(partial(die_once, marker, os.getpid()), 3)
    workers = set(client.run(os.getpid).values())
    disturbed = eqk.fit(rows, y, basis=basis)
    assert int(marker.read_text()) in workers
    np.testing.assert_equal(summarized(disturbed), summarized(eqk.fit(rows, y, basis=basis)))
    assert_same(summarized(disturbed), summarized(eqk.fit(X, TARGET)))
