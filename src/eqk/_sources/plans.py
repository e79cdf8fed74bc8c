"""Rows that a Polars query computes."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from eqk._rows.convert import as_frame
from eqk._rows.frame import Schema
from eqk._rows.table import measured_schema
from eqk._sources.source import Batch, QuerySource, batch_rows
from eqk._support.cached import cached_property

# The lines of a plan that keep the order of rows. A list of expressions has a line of its own.
_ORDERED_LINE = re.compile(
    r"(\w+ SCAN|DF|PROJECT|ESTIMATED|SELECTION|SELECT|WITH_COLUMNS|FILTER|FROM|SLICE|ROW.INDEX|END"
    r"|PLAN|HCONCAT|CACHE|EXPLODE|UNNEST|OPAQUE_PYTHON|ASOF JOIN|(LEFT|RIGHT) PLAN)\b"
    r"|\[|simple π|hint\.|UNION$|[A-Z ]+\[.*maintain_order: true"
)
# The methods of expressions that do. Those of namespaces, as in `.str.len()`, work row by row.
_METHOD = re.compile(r"(?<!\.str|\.arr|\.cat|\.bin)(?<!\.dt)(?<!\.list)(?<!\.struct)\.(\w+)\(")
_ORDERED_METHOD = re.compile(
    r"alias|(strict_)?cast|to_physical|python_udf|then|otherwise|over|filter|slice|shift\w*|diff"
    r"|abs|negate|not|sign|pow|sqrt|cbrt|exp|log\w*|(arc)?(sin|cos|tan|cot)[h2]?|degrees|radians"
    r"|round\w*|floor|ceil|truncate|clip\w*|q?cut|hash|replace\w*|coalesce|as_struct|erfc?|fold"
    r"|(is|has|fill|drop|cum|rolling|ewm|bitwise|peak)_\w+|\w+_horizontal|repeat(_by)?|int_range"
    r"|(nan_|arg_)?(min|max)|sum|product|mean|median|quantile|std|var|skew|kurtosis|len|first|last"
    r"|(null_)?count|n_unique|(any|all)(_ignore_nulls)?|pct_change|rank|rle_id|interpolate\w*"
    r"|get|gather(_every)?|reverse|reshape|(ex|im)plode|set_sorted|(search_)?sorted|unique_stable"
)
_COUNTS = re.compile(r"^ROW.INDEX|int_range\(|\.cum_|\.rank\(")  # keys from an order in doubt
_OUTER_JOINS = ("Left", "Right", "Full")  # whose unmatched rows the other side cannot order
_SORT_BY_COLUMNS = re.compile(r'SORT BY (?:\[.*\] )?\[((?:col\("[^"]*"\)(?:, )?)+)\]')


def _unordered(line: str) -> str | None:
    """Return the step or the method in a line of a plan that is not known to keep the order."""
    line = re.sub(r'"[^"]*"', "", line)
    if not _ORDERED_LINE.match(line):
        return re.split(r" ?[\[:]", line)[0]
    return next((m for m in _METHOD.findall(line) if not _ORDERED_METHOD.fullmatch(m)), None)


def _last_sort(lines: Sequence[str]) -> list[str]:
    """Return the columns of a sort, if only filters and changes to other columns follow it."""
    changes = ""
    for line in lines:
        if sort := _SORT_BY_COLUMNS.fullmatch(line):
            keys = re.findall(r'"([^"]*)"', sort[1])
            return [] if any(f'"{key}"' in changes for key in keys) else keys
        if _unordered(line) or not line.startswith(("FILTER", "FROM", "SELECT", "WITH_", "[")):
            break
        if not line.startswith("FILTER"):
            changes += re.sub(r'(?<=[\[ ])col\("[^"]*"\)(?=[,\]])', "", line)
    return []


class LazyFrameSource(QuerySource):
    """A Polars query, run by its streaming engine."""

    remedy = "pass maintain_order to that step, or collect() it"

    @cached_property
    def schema(self) -> Schema:
        return measured_schema(self.query.collect_schema().to_frame(), self.name, self._first_rows)

    def _first_rows(self, column: str) -> Any:
        return self.query.select(column).drop_nulls().head(1).collect()

    def collected(self) -> Any:
        return self.query.collect()

    def unordered_step(self) -> str | None:
        lines = [line.strip() for line in self.query.explain(optimized=False).strip().split("\n")]
        steps = [step for step in map(_unordered, filter(None, lines)) if step is not None]
        joins = [step for step in steps if step.endswith(" JOIN")]
        if not steps or (steps == joins and self._joins_keep_order()):
            return None
        keys = _last_sort(lines)
        if keys and self.schema.names.issuperset(keys) and not any(map(_COUNTS.search, lines)):
            has_ties = self.query.select(keys).collect().is_duplicated().any()
            return "a sort with ties" if has_ties else None
        return steps[0]

    def _joins_keep_order(self) -> bool:
        """The text of a plan leaves out a join's `maintain_order`, so walk the plan itself."""
        walker = self.query._ldf.visit()  # noqa: SLF001
        pending, orders = [walker.get_node()], []
        while pending:
            walker.set_node(pending.pop())
            pending += (inputs := walker.get_inputs())
            if len(inputs) == 2 and hasattr(node := walker.view_current_node(), "left_on"):
                orders.append((node.options[0], node.options[5]))
        return bool(orders) and all(
            "_" in order or order == how.lower() or (order != "none" and how not in _OUTER_JOINS)
            for how, order in orders
        )

    def declared_levels(self, column: str) -> list[Hashable] | None:
        return as_frame(self.query.collect_schema().to_frame(), self.name).declared_levels(column)

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        if not hasattr(self.query, "collect_batches"):
            raise TypeError(f"{self.name} is a LazyFrame, which needs Polars 1.34 or later.")
        columns = self.schema.stored(columns or self.schema.columns)
        step = batch_rows(len(self.schema.read_for(columns)))
        for table in self.query.select(columns).collect_batches(chunk_size=step):
            yield Batch(as_frame(table, self.name))
