"""Memory and cores are what this process may use, and what cannot fit is refused at once."""

import sys

import numpy as np
import pytest
from child_python import run_python

import eqk
from eqk._numerics import backend
from eqk._support import cgroups as limits
from eqk._support import machine
from eqk.basis import Gaussian, Spline

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
MB = 10**6


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Return a function that lays out control groups in a temporary folder."""

    def forget():
        limits._groups.cache_clear()
        limits.cpu_quota.cache_clear()
        limits._limits.cache_clear()

    def lay_out(membership, system, files, root="/"):
        mount = tmp_path / "the groups"
        point = str(mount).replace(" ", r"\040")
        (tmp_path / "cgroup").write_text(membership)
        (tmp_path / "mountinfo").write_text(f"36 27 0:32 {root} {point} rw shared:9 - {system}\n")
        for name, text in files.items():
            (mount / name).parent.mkdir(parents=True, exist_ok=True)
            (mount / name).write_text(f"{text}\n")
        monkeypatch.setattr(limits, "_PROCESS", tmp_path)
        forget()

    yield lay_out
    forget()


@linux_only
def test_a_nearly_full_group_above_ours_in_version_2(cgroups):
    files = {
        "job/memory.max": 900 * MB,
        "job/memory.current": 890 * MB,
        "job/memory.stat": f"file {500 * MB}\nactive_file {10 * MB}\ninactive_file {20 * MB}",
        "job/cpu.max": "50000 100000",
        "job/step/memory.max": "max",
        "job/step/cpu.max": "max 100000",
        "other/memory.max": MB,
    }
    cgroups("0::/job/step\n", "cgroup2 cgroup2 rw", files)
    assert (machine.available_memory(), machine.usable_cores()) == (40 * MB, 1)
    with pytest.raises(MemoryError, match="72 MB, but 40 MB is available"):
        eqk.squared_distances(np.ones((3000, 1)))


@linux_only
@pytest.mark.parametrize(("root", "folder"), [("/", "pod/job"), ("/pod", "job"), ("/pod/job", ".")])
def test_a_group_in_version_1_wherever_it_is_mounted(cgroups, root, folder):
    files = {
        "memory.limit_in_bytes": 100 * MB,
        "memory.usage_in_bytes": 99 * MB,
        "memory.stat": f"inactive_file 0\ntotal_inactive_file {60 * MB}",
        "cpu.cfs_quota_us": 150000,
        "cpu.cfs_period_us": 100000,
    }
    files = {f"{folder}/{name}": text for name, text in files.items()}
    cgroups("4:cpu,memory:/pod/job\n0::/\n", "cgroup cgroup rw,cpu,memory", files, root)
    assert (machine.available_memory(), limits.cpu_quota()) == (61 * MB, 1.5)


@linux_only
@pytest.mark.parametrize(
    ("most", "high"), [("max", 70 * MB), (900 * MB, 70 * MB), (70 * MB, "max")]
)
def test_the_lower_of_two_limits_holds_in_version_2(cgroups, most, high):
    files = {"memory.max": most, "memory.high": high, "memory.current": 30 * MB}
    cgroups("0::/\n", "cgroup2 cgroup2 rw", files)
    assert machine.available_memory() == 40 * MB


@linux_only
def test_a_limit_above_what_a_container_sees_holds_in_version_1(cgroups):
    files = {
        "memory.limit_in_bytes": 2**63,
        "memory.usage_in_bytes": 30 * MB,
        "memory.stat": f"hierarchical_memory_limit {70 * MB}",
    }
    cgroups("4:memory:/pod/job\n", "cgroup cgroup rw,memory", files, "/pod/job")
    assert machine.available_memory() == 40 * MB


@linux_only
def test_groups_without_limits_take_nothing_away(cgroups):
    files = {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000, "memory.limit_in_bytes": 2**63}
    cgroups("4:cpu,memory:/\n", "cgroup cgroup rw,cpu,memory", files)
    assert (limits.memory_left(MB), limits.cpu_quota()) == (MB, np.inf)


ULIMIT = """
import json, resource, sys
import numpy as np, psutil
import eqk

X = np.random.default_rng(0).random((50_000, 41))
kind, used = getattr(resource, sys.argv[1]), getattr(psutil.Process().memory_info(), sys.argv[2])
outcomes = []
for room, call in [
    (20, lambda: eqk.fit(X[:, 1:], X[:, 0]).n_rows),
    (150, lambda: eqk.fit(X[:, 1:], X[:, 0]).n_rows),
    (150, lambda: eqk.squared_distances(X[:5000]).size),
]:
    resource.setrlimit(kind, (used + room * 10**6, resource.getrlimit(kind)[1]))
    try:
        outcomes.append(call())
    except MemoryError as error:
        outcomes.append(str(error))
print(json.dumps(outcomes))
"""


@linux_only
@pytest.mark.parametrize("limit", [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_under_ulimit_a_call_works_or_is_refused(limit):
    starved, fitted, refused = run_python(ULIMIT, *limit, EQK_NUM_THREADS="16")
    assert "ulimit leaves" in starved
    assert fitted == 50_000
    assert "would take 200 MB" in refused


@pytest.mark.parametrize(
    ("omp", "own", "threads"),
    [("1", "", 1), ("2,4", "", 2), ("1", "3", 3), ("99", "", 8), ("0", "", 8), ("many", "", 8)],
)
def test_omp_num_threads_lowers_the_default(monkeypatch, omp, own, threads):
    monkeypatch.setattr(backend, "usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    monkeypatch.setenv("EQK_NUM_THREADS", own)
    assert eqk.info()["threads"] == threads
    with eqk.config(threads=5):
        assert eqk.info()["threads"] == 5


@pytest.mark.parametrize("basis", [Gaussian(centers=2_000_000), Spline(size=2_000_000)])
def test_an_oversized_basis_is_refused_before_the_pass_that_settles_it(basis):
    def batches():
        yield np.eye(3), np.ones(3)
        raise AssertionError("The rows were read.")

    with pytest.raises(MemoryError, match="2,000,000 features"):
        eqk.fit(batches, basis=basis)


@pytest.mark.parametrize("streamed", [False, True])
def test_an_oversized_ranking_is_refused_with_its_size(streamed):
    X = np.linspace(0, 1, 10**6)
    post = eqk.fit(X, X, alpha=1, beta=1)
    queries = (lambda: iter([X[:, None]])) if streamed else X
    with pytest.raises(MemoryError, match="32 TB"):
        eqk.explain(post, queries, X, k=10**6)
    with pytest.raises(MemoryError, match="32 TB"):
        post.kernel(queries, X).top_k(10**6)


def test_too_many_draws_are_refused():
    X = np.arange(3.0)
    for draw in (eqk.fit(X, X, alpha=1, beta=1).sample, eqk.LinearKernel().sample_prior):
        with pytest.raises(MemoryError, match="draws would take"):
            draw(X, 10**13)
