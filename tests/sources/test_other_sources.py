"""DuckDB relations, Arrow scanners and streams, and loaders of batches."""

from collections import deque

import numpy as np
import pytest
from source_kinds import FEATURES, TARGET, ArrowStream, N, X, assert_same, need

import eqk
from eqk.basis import Linear, Spline

COLUMNS = {**FEATURES, "y": TARGET}


def test_duckdb_computes_only_the_needed_columns():
    relation = need("duckdb").sql(
        'select range as "a ""b"".c", 2 * range + sin(range) as y, '
        "error('read ' || range)::double as unused from range(100)"
    )
    post, x = eqk.fit(relation, "y", basis=Linear(['a "b".c']), alpha=0), np.arange(100)
    assert_same([post.coef], [np.polyfit(x, 2 * x + np.sin(x), 1)[:1]])


def test_one_duckdb_connection_serves_queries_and_training_rows(monkeypatch):
    monkeypatch.setattr("eqk._sources.source._BATCH_ENTRIES", 1)
    connection = need("duckdb").connect()
    queries = connection.sql("select sin(range) as x from range(9000)")
    train = connection.sql("select cos(range) as x, cos(range) + sin(range) as y from range(50)")
    post = eqk.fit(train, "y")
    found = np.vstack([tile for *_, tile in post.smoother(queries, train).tiles()])
    expected = post.smoother(queries.to_arrow_table(), train.to_arrow_table()).to_numpy()
    assert_same([found], [expected])


def spent_after_one_pass():
    table = need("pyarrow").table(COLUMNS)
    scanner = need("pyarrow.dataset").Scanner.from_batches(table.to_reader())
    return [ArrowStream(table.to_reader()), scanner]


@pytest.mark.parametrize("which", [0, 1])
def test_a_stream_that_comes_once_serves_one_pass_and_refuses_two(which):
    assert_same([eqk.fit(spent_after_one_pass()[which], "y").coef], [eqk.fit(X, TARGET).coef])
    with pytest.raises(ValueError, match="only once"):
        eqk.fit(spent_after_one_pass()[which], "y", basis=Spline("a"))


def test_a_scanners_filter_and_columns_are_kept():
    ds = need("pyarrow.dataset")
    scanner = ds.dataset(need("pyarrow").table(COLUMNS)).scanner(["a", "y"], ds.field("b") > 4)
    kept = X[:, 1] > 4
    assert_same([eqk.fit(scanner, "y").coef], [eqk.fit(X[kept, :1], TARGET[kept]).coef])


class Tensor:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


class Loader:
    """As PyTorch's DataLoader: it has a length, and each batch is a list."""

    def __len__(self):
        return N // 50

    def __iter__(self):
        for start in range(0, N, 50):
            yield [Tensor(X[start : start + 50]), Tensor(TARGET[start : start + 50])]


@pytest.mark.parametrize("loader", [Loader(), list(Loader())], ids=["loader", "list"])
def test_a_loader_is_read_as_often_as_needed(loader):
    basis = Spline(0, size=6) + Linear([1, 2])
    assert_same([eqk.fit(loader, basis=basis).coef], [eqk.fit(X, TARGET, basis=basis).coef])


@pytest.mark.parametrize("rows", [X.tolist(), list(X), list(map(tuple, X)), deque(X), Tensor(X)])
def test_a_sequence_of_rows_is_an_array(rows):
    assert_same([eqk.fit(rows, TARGET).coef], [eqk.fit(X, TARGET).coef])
