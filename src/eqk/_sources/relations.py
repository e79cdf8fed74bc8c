"""Rows that a DuckDB relation computes. Imported only when one arrives."""

import json
import re
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import duckdb
import pyarrow as pa

from eqk._rows.convert import as_frame
from eqk._rows.frame import Schema
from eqk._rows.table import measured_schema
from eqk._sources.source import Batch, QuerySource, batch_rows
from eqk._support.cached import cached_property

_VERSION = tuple(map(int, duckdb.__version__.split(".")[:2]))
_ORDERED = ("LIMIT", "STREAMING_LIMIT", "STREAMING_WINDOW", "UNION", "UNNEST")
_FLEETING = re.compile(r"random\(|uuid\w*\(|STREAMING_WINDOW")
_BY_ROW_NUMBER = ("rowid ASC", ["file_index ASC", "file_row_number ASC"])


class _Result:
    """A query's batches. A connection has one open result, so this one can move to disk."""

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader
        self._resources = ExitStack()
        self._resources.callback(reader.close)
        _thread.results.add(self)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        while (batch := next(self._reader, None)) is not None:
            yield batch

    def spill(self) -> None:
        """Free the connection, by writing the remaining batches to a temporary file."""
        file = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with pa.ipc.new_stream(file, self._reader.schema) as writer:
            for batch in self._reader:
                writer.write_batch(batch)
        file.seek(0)
        self._reader = pa.ipc.open_stream(file)

    def close(self) -> None:
        _thread.results.discard(self)
        self._resources.close()


class _Thread(threading.local):
    """The results that a thread has open. A relation does not say which connection it uses."""

    def __init__(self) -> None:
        self.results: weakref.WeakSet[_Result] = weakref.WeakSet()


_thread = _Thread()


def _free_connections() -> None:
    """Make way for a query, as when training rows are read for each batch of queries."""
    while _thread.results:
        _thread.results.pop().spill()


def _quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def _deciding(step: dict[str, Any]) -> dict[str, Any]:
    """Return the last step of a plan that has a say in the order."""
    while step["name"] in ("PROJECTION", "FILTER"):
        (step,) = step["children"]
    if step["extra_info"].get("Order By") in _BY_ROW_NUMBER:
        # A limit runs on the rows' numbers alone, and a join and a sort then fetch the rest.
        join = _deciding(step["children"][0])
        if join["extra_info"].get("Join Type") == "SEMI":
            return _deciding(join["children"][1])
    return step


def _unordered(step: dict[str, Any]) -> Iterator[str]:
    """Yield the steps of a plan that are not known to keep the order. A scan has no children."""
    if "Sample Method" in step["extra_info"]:
        yield "SAMPLE"
    if step["children"] and step["name"] not in _ORDERED:
        yield step["name"]
    for child in step["children"]:
        yield from _unordered(_deciding(child))


class RelationSource(QuerySource):
    """A DuckDB relation, run again for each pass on the needed columns alone."""

    remedy = "call its to_arrow_table()"

    def __init__(self, relation: Any, name: str) -> None:
        if _VERSION < (1, 5):
            raise TypeError(
                f"{name} is a relation of DuckDB {duckdb.__version__}, but eqk needs 1.5 or later. "
                "Upgrade DuckDB, or pass the relation's df()."
            )
        super().__init__(relation, name)

    @cached_property
    def schema(self) -> Schema:
        _free_connections()
        empty = self.query.limit(0).to_arrow_table().schema.empty_table()
        return measured_schema(empty, self.name, self._first_rows)

    def _first_rows(self, column: str) -> pa.Table:
        own = _quoted(column)
        return self.query.select(own).filter(f"{own} IS NOT NULL").limit(1).to_arrow_table()

    def declared_levels(self, column: str) -> list[Hashable] | None:
        kind = self.query.types[self.query.columns.index(column)]
        return list(dict(kind.children)["values"]) if kind.id == "enum" else None

    def collected(self) -> Any:
        _free_connections()
        return self.query.to_arrow_table()

    def unordered_step(self) -> str | None:
        if _VERSION < (2, 0):
            raise NotImplementedError("that takes DuckDB 2.0 or later")
        _free_connections()
        # Asked for in SQL, since under Jupyter `explain()` displays the plan and returns nothing.
        plans = self.query.query("eqk_rows", "EXPLAIN (FORMAT JSON) FROM eqk_rows").fetchall()
        text = dict(plans)["physical_plan"]
        step = _deciding(*json.loads(text))
        if step["name"] == "ORDER_BY":
            if _FLEETING.search(text + self.query.sql_query()):
                return "a sort whose keys may be random, or number the rows as they come"
            return self._unordered_sort(step["extra_info"]["Order By"])
        setting = "count(*), current_setting('preserve_insertion_order')"
        if not self.query.limit(0).aggregate(setting).fetchall()[0][1]:
            return "a scan with preserve_insertion_order=false"
        return next(_unordered(step), None)

    def _unordered_sort(self, keys: str | list[str]) -> str | None:
        """Check that the returned columns of these names give every row its place."""
        keys = [keys] if isinstance(keys, str) else keys
        order = []
        for key, _, direction in (key.rpartition(" ") for key in keys):
            names = [c for c in self.query.columns if key in (c, _quoted(c))]
            names += [c for c in self.query.columns if key.endswith((f".{c}", f".{_quoted(c)}"))]
            if not names:
                return f"a sort by {key}, which is not among its columns"
            order.append(f"{_quoted(names[0])} {direction}")
        places = self.query.select("*, row_number() OVER () AS eqk_place")
        ranks = places.select(f"eqk_place, rank() OVER (ORDER BY {', '.join(order)}) AS eqk_rank")
        has_ties = ranks.filter("eqk_place != eqk_rank").limit(1).fetchall()
        return "a sort with ties" if has_ties else None

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        step = batch_rows(len(self.schema.expanded(columns or self.schema.columns)))
        _free_connections()
        query = self.query.select(", ".join(map(_quoted, columns))) if columns else self.query
        with closing(_Result(query.to_arrow_reader(step))) as result:
            for batch in result:
                yield Batch(as_frame(batch, self.name))
