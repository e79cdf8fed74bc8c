"""Rows that another library's query computes."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from eqk._cached import cached_property
from eqk._data.convert import as_frame
from eqk._data.frame import Frame, Schema
from eqk._data.order import doubt_of_plan
from eqk._data.sources import Batch, Source, batch_rows


class LazyFrameSource(Source):
    """A Polars query, run by its streaming engine."""

    def __init__(self, query: Any, name: str) -> None:
        super().__init__(name)
        self.query = query

    def _without_rows(self) -> Frame:
        return as_frame(self.query.collect_schema().to_frame(), self.name)

    @cached_property
    def schema(self) -> Schema:
        return self._without_rows().schema

    def order_doubt(self) -> str | None:
        plan = self.query.explain(optimized=False)
        if "JOIN:" in plan and self._joins_keep_order():
            plan = plan.replace("JOIN:", "")
        return doubt_of_plan(self.name, plan, self.opens_alike, "collect() it")

    def _joins_keep_order(self) -> bool:
        """The plan's text leaves out a join's `maintain_order`, but its MessagePack has it."""
        from polars.exceptions import PolarsError

        try:
            return b"maintain_order\xa4None" not in self.query.serialize()
        except PolarsError:  # it holds a function that does not pickle
            return False

    def declared_levels(self, column: str) -> list[Hashable] | None:
        return self._without_rows().declared_levels(column)

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        if not hasattr(self.query, "collect_batches"):
            raise TypeError(f"{self.name} is a LazyFrame, which needs Polars 1.34 or later.")
        columns = self.schema.stored(columns or self.schema.columns)
        step = batch_rows(len(self.schema.read_for(columns)))
        for table in self.query.select(columns).collect_batches(chunk_size=step):
            yield Batch(as_frame(table, self.name))
