"""The cheap pass in which terms learn ranges, levels and sample points from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from eqk._block import Array
from eqk._data import Chunk, Column, Rows
from eqk._data.codebook import Codebook
from eqk._engine import Work, fold
from eqk.basis._design import Design
from eqk.basis._histogram import Histogram


class SurveyRequest(NamedTuple):
    """What a term wants: a column's levels, some distinct rows, or else a column's range."""

    columns: Sequence[Column]
    levels: bool = False
    sample: int = 0
    histogram: bool = False  # beside the range


@dataclass
class Survey:
    """What was found. It does not depend on the rows' order, or on how they were cut."""

    low: float = np.inf
    high: float = -np.inf
    levels: Codebook = field(default_factory=Codebook)
    points: Array = field(default_factory=lambda: np.empty((0, 0)))
    histogram: Histogram | None = None

    def range_of(self, kind: str, column: Column) -> tuple[float, float]:
        """Return the range, which a term cannot spread itself over if it is empty."""
        if not self.low < self.high:
            found = "is constant" if self.low == self.high else "has no rows that count"
            raise ValueError(
                f"{kind} has no range to cover: column {column!r} {found}. Leave the term out."
            )
        return self.low, self.high


def _lowest_hashes(points: Array, count: int) -> Array:
    """Return a sample of distinct rows that is the same however the rows are ordered."""
    hashes = np.zeros(len(points), dtype=np.uint64)
    for bits in (points + 0.0).view(np.uint64).T:  # adding 0 turns −0 into 0
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return points[np.unique(hashes, return_index=True)[1][:count]]


def _look(chunk: Chunk, request: SurveyRequest, counted: slice | Array) -> Survey | None:
    """Survey the rows that count. Return None if one of them is not finite."""
    if request.levels:
        return Survey(levels=Codebook.of(chunk.keys(request.columns[0])[counted]))
    if request.sample:
        points = chunk.matrix(request.columns)[counted]
        finite = np.isfinite(points).all()
        return Survey(points=_lowest_hashes(points, request.sample)) if finite else None
    values = chunk.strips(request.columns)[0].reshape(-1)[counted]
    if not len(values):
        return Survey()
    found = Survey(float(values.min()), float(values.max()))
    if not np.isfinite([found.low, found.high]).all():
        return None
    if request.histogram:
        found.histogram = Histogram.of(values)
    return found


def survey(
    rows: Rows, design: Design, requests: Sequence[SurveyRequest | None], drop: bool
) -> list[Survey | None]:
    """Answer each request in one pass."""
    asked = [request for request in requests if request is not None]

    def task(chunk: Chunk) -> list[Any]:
        design.recognise(chunk)
        counted = design.counted(chunk, drop)
        if (weights := chunk.side("weights")) is not None and (weights < 0).any():
            chunk.check(design.numeric, design.labelled, drop)
        found = [_look(chunk, r, slice(None) if counted is None else counted) for r in asked]
        if any(finding is None for finding in found):
            chunk.check(design.numeric, design.labelled, drop)
        return found

    def merge(total: list[Survey], part: list[Survey]) -> list[Survey]:
        for a, b, request in zip(total, part, asked, strict=True):
            a.low, a.high = min(a.low, b.low), max(a.high, b.high)
            a.levels.add(b.levels.keys())
            if b.histogram is not None:
                a.histogram = (
                    b.histogram if a.histogram is None else a.histogram.merged(b.histogram)
                )
            if request.sample:
                a.points = _lowest_hashes(np.concatenate([a.points, b.points]), request.sample)
        return total

    width = sum(len(request.columns) for request in asked)
    per_row, temporaries = 30 * width, width
    if drop or rows.has("weights") or any(r.levels or r.sample for r in asked):
        temporaries = max(4, width)  # for masks, and copies of the rows that count
    if any(request.histogram for request in asked):  # which sorts the values
        per_row += 500
        temporaries += 5
    work = Work(per_row, columns=len(design.columns), temporaries=temporaries)
    findings = iter(fold(rows, task, merge, work) or [Survey() for _ in asked])
    return [None if request is None else next(findings) for request in requests]
