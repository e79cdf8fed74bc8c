"""Rows that a DuckDB relation computes. Imported only when one arrives."""

import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import pyarrow as pa

from eqk._cached import cached_property
from eqk._data.arrow import schema_of
from eqk._data.convert import as_frame
from eqk._data.frame import Schema
from eqk._data.order import doubt_of_plan
from eqk._data.sources import Batch, Source, batch_rows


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


class RelationSource(Source):
    """A DuckDB relation, run again for each pass on the needed columns alone."""

    def __init__(self, relation: Any, name: str) -> None:
        super().__init__(name)
        self.relation = relation

    @cached_property
    def schema(self) -> Schema:
        _free_connections()
        return schema_of(self.relation.limit(0).to_arrow_table().schema, self.name)

    def order_doubt(self) -> str | None:
        _free_connections()
        plan, remedy = self.relation.explain(), "call its to_arrow_table()"
        return doubt_of_plan(self.name, plan, lambda: self._digest() == self._digest(), remedy)

    def _digest(self) -> int:
        """Run the query, and return a checksum of its rows that depends on their order."""
        digest = 0
        for batch in self.relation.select("hash(*COLUMNS(*))").to_arrow_reader(batch_rows(1)):
            digest = zlib.crc32(batch.column(0).to_numpy(), digest)
        return digest

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        step = batch_rows(len(self.schema.expanded(columns or self.schema.columns)))
        _free_connections()
        query = self.relation.select(", ".join(map(_quoted, columns))) if columns else self.relation
        with closing(_Result(query.to_arrow_reader(step))) as result:
            for batch in result:
                yield Batch(as_frame(batch, self.name))
