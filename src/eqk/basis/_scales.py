"""Whether one width spans columns of very different scales.

The ranges come from a few rows of each chunk in the fit's own pass, since not every such term has
a settling pass.
"""

from collections.abc import Iterator

import numpy as np

from eqk._data import Chunk, Column
from eqk._errors import DataWarning, warn
from eqk.basis._arguments import column_name
from eqk.basis._design import Design
from eqk.basis._tabulated import Tabulated

Ranges = dict[Column, tuple[float, float]]

_ROWS_SAMPLED = 128  # of a chunk
_WIDEST_RATIO = 100  # of ranges: a width that suits one column then cannot see the other
_WIDTHS_PER_RANGE = 4  # in the widths that are suggested
_MOST_SUGGESTED = 8


def _with_one_width(design: Design) -> Iterator[Tabulated]:
    for term in design.terms:
        for factor in term._factors:
            if isinstance(factor, Tabulated) and factor._shared_width and len(factor._inputs) > 1:
                yield factor


def sampled_ranges(chunk: Chunk, design: Design, drop: bool) -> Ranges:
    """Return the range, over some rows that count, of each column that shares a width."""
    columns = tuple(dict.fromkeys(c for term in _with_one_width(design) for c in term._inputs))
    if not columns:
        return {}
    counted = design.counted(chunk, drop)
    rows = np.arange(chunk.n) if counted is None else np.flatnonzero(counted)
    if not len(rows):
        return {}
    rows = rows[:: 1 + len(rows) // _ROWS_SAMPLED]
    sample = np.column_stack([strip[rows] for strip in chunk.strips(columns)]).astype(np.float64)
    ends = zip(sample.min(axis=0).tolist(), sample.max(axis=0).tolist(), strict=True)
    return dict(zip(columns, ends, strict=True))


def joined_ranges(first: Ranges, second: Ranges) -> Ranges:
    """Return the ranges over the rows of both."""
    joined = dict(first)
    for column, (low, high) in second.items():
        known_low, known_high = joined.get(column, (low, high))
        joined[column] = min(low, known_low), max(high, known_high)
    return joined


def doubt_scales(design: Design, ranges: Ranges) -> None:
    """Warn of each term whose one width cannot suit all of its columns."""
    if not ranges:
        return
    for term in _with_one_width(design):
        spans = np.array([ranges[column][1] - ranges[column][0] for column in term._inputs])
        spans[spans == 0] = spans.max()  # any width suits a constant
        wide, narrow = int(spans.argmax()), int(spans.argmin())
        if spans[wide] <= _WIDEST_RATIO * spans[narrow]:
            continue
        widths = [_rounded(span / _WIDTHS_PER_RANGE) for span in spans[:_MOST_SUGGESTED]]
        if len(spans) > _MOST_SUGGESTED:
            widths.append("…")
        name, names = term._shared_width, [column_name(column) for column in term._inputs]
        warn(
            f"{term._title} has one {name}, but column {names[wide]!r} spans about "
            f"{_rounded(spans[wide])} and {names[narrow]!r} about {_rounded(spans[narrow])}, so it "
            f"cannot follow both. Give one for each column, such as {name}=[{', '.join(widths)}].",
            DataWarning,
        )


def _rounded(number: float) -> str:
    """Return two significant digits, as 250 rather than 2.5e+02."""
    return format(float(f"{number:.2g}"), "g")
