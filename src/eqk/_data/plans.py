"""Rows that another library's query computes."""

from collections.abc import Iterator, Sequence
from typing import Any

from eqk._cached import cached_property
from eqk._data.convert import as_frame
from eqk._data.frame import Schema
from eqk._data.sources import Batch, Source, batch_rows


class LazyFrameSource(Source):
    """A Polars query, run by its streaming engine."""

    def __init__(self, query: Any, name: str) -> None:
        super().__init__(name)
        self.query = query

    @cached_property
    def schema(self) -> Schema:
        return as_frame(self.query.collect_schema().to_frame(), self.name).schema

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        if not hasattr(self.query, "collect_batches"):
            raise TypeError(f"{self.name} is a LazyFrame, which needs Polars 1.34 or later.")
        columns = list(columns or self.schema.columns)
        query = self.query.select(columns)
        for table in query.collect_batches(chunk_size=batch_rows(len(columns))):
            yield Batch(as_frame(table, self.name))
