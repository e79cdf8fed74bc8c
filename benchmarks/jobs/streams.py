"""Rows that never fit in memory together: a function's batches, and Parquet files."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

import eqk
from benchmarks.case import MB, Case, Peer, assert_close
from benchmarks.jobs.inputs import regression, scaled


def _same_coefficients(post: eqk.Posterior, other: eqk.Posterior) -> None:
    """Check least-squares fits of the same rows, which repeating them does not change."""
    assert_close(post.coef, other.coef, 1e-10)


def batches(scale: float) -> Iterator[Case]:
    """Fit a billion rows. The batches are slices of one array, so making them costs nothing."""
    batch, cycles = 100_000, 100
    count = max(1, round(100 * scale))
    X, y = regression(count * batch, 16)
    slices = [(X[i : i + batch], y[i : i + batch]) for i in range(0, len(X), batch)]

    def fit(repeats: int) -> eqk.Posterior:
        return eqk.fit(lambda: islice(cycle(slices), repeats * count), alpha=0)

    def check(post: eqk.Posterior, other: eqk.Posterior) -> None:
        assert post.n_rows == cycles * len(X)
        _same_coefficients(post, other)

    def in_memory() -> eqk.Posterior:
        # Several fits, since one is too short to time well in a job that runs once.
        return [eqk.fit(X, y, alpha=0) for _ in range(5)][-1]

    yield Case(
        f"`fit` of {cycles * len(X):,}×16, streamed",
        lambda: fit(cycles),
        [
            Peer("eqk in memory, per row", in_memory, check, 0.85, time_factor=cycles / 5),
            Peer(
                "eqk on a tenth, per row",
                lambda: fit(cycles // 10),
                check,
                target=0.9,
                time_factor=10,
                caps_memory=True,
            ),
        ],
        flops=cycles * X.size * X.shape[1],
        traffic=cycles * (X.nbytes + y.nbytes),
        memory_cap=200 * MB,
        most_rounds=0,
    )


def parquet(scale: float) -> Iterator[Case]:
    """Fit 4 GB of Parquet files from the page cache, against only reading them."""
    X, y = regression(scaled(2_000_000, scale), 16)
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"part-{number:02}.parquet")) for number in range(15)]
        columns = {f"x{number}": column for number, column in enumerate(X.T)}
        pq.write_table(pa.table({**columns, "y": y}), paths[0], use_dictionary=False)
        for path in paths[1:]:
            shutil.copyfile(paths[0], path)
        pa.default_memory_pool().release_unused()  # or the fit would use it unseen

        def read_files() -> int:
            return sum(len(rows) for path in paths for rows in pq.ParquetFile(path).iter_batches())

        def read_dataset() -> int:
            return sum(len(rows) for rows in pyarrow.dataset.dataset(paths).to_batches())

        def check(post: eqk.Posterior, rows_read: int) -> None:
            assert post.n_rows == rows_read
            _same_coefficients(post, eqk.fit(X, y, alpha=0))

        size = sum(Path(path).stat().st_size for path in paths)
        yield Case(
            f"`fit` of {size / 1e9:.2g} GB of Parquet, {len(paths) * len(X):,}×16",
            lambda: eqk.fit(paths, "y", alpha=0),
            [
                Peer("only reading: `iter_batches`", read_files, check, target=1 / 1.3),
                Peer("only reading: `dataset.to_batches`", read_dataset, check, target=1 / 1.3),
            ],
            memory_cap=500 * MB,
        )
