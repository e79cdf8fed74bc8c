"""The cheap pass in which terms learn ranges, levels and sample points from the rows."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqk._design.design import Design
from eqk._design.histogram import Histogram
from eqk._design.quadrature import Quadrature
from eqk._design.requests import Survey, SurveyRequest
from eqk._design.response import Response
from eqk._engine import Work, fold
from eqk._labels import Codebook
from eqk._numerics.block import Array
from eqk._rows import Chunk
from eqk._sources import Rows

# Counting every value takes longer than the fit, so a sample first shows if that is needed.
_MOST_COUNTED = 4096  # rows of a chunk
_SAMPLED = 1024


@functools.cache
def _sampled_places() -> Array:
    return np.sort(np.random.default_rng(0).random(_SAMPLED))


def _lowest_hashes(points: Array, count: int) -> Array:
    """Return a sample of distinct rows that is the same however the rows are ordered."""
    hashes = np.zeros(len(points), dtype=np.uint64)
    for bits in (points + 0.0).view(np.uint64).T:  # adding 0 turns −0 into 0
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return points[np.unique(hashes, return_index=True)[1][:count]]


def _ends(points: Array) -> Array:
    return np.array([points.min(axis=0), points.max(axis=0)])


def _look(
    chunk: Chunk, request: SurveyRequest, counted: slice | Array, may_thin: bool
) -> Survey | None:
    """Survey the rows that count. Return None if one of them is not finite."""
    if request.levels:
        return Survey(levels=Codebook.of(chunk.keys(request.columns[0])[counted]))
    if request.sample:
        points = chunk.matrix(request.columns)[counted]
        if not len(points):
            return Survey(points=points)
        if not np.isfinite(ends := _ends(points)).all():
            return None
        return Survey(points=_lowest_hashes(points, request.sample), ends=ends)
    values = chunk.strips(request.columns)[0].reshape(-1)[counted]
    if not len(values):
        return Survey()
    found = Survey(float(values.min()), float(values.max()))
    if not np.isfinite([found.low, found.high]).all():
        return None
    if request.nodes:
        found.quadrature = Quadrature.of(values, request.nodes)
    if not request.histogram:
        return found
    if request.if_crowded and may_thin and len(values) > _MOST_COUNTED:
        sample = Histogram.of(values[(_sampled_places() * len(values)).astype(np.intp)], _SAMPLED)
        found.histogram = sample._replace(counts=sample.counts * (len(values) / _SAMPLED))
        found.is_thinned = True
    else:
        found.histogram = Histogram.of(values)
    return found


def survey(
    rows: Rows, design: Design, requests: Sequence[SurveyRequest | None], drop: bool
) -> list[Survey | None]:
    """Answer each request in one pass, or in two if a sample shows that a column may be crowded."""
    asked = [request for request in requests if request is not None]
    found = _one_pass(rows, design, asked, drop, may_thin=rows.source.replayable)
    if unsure := [i for i, own in enumerate(found) if own.is_thinned and own.is_crowded]:
        counted = _one_pass(rows, design, [asked[i] for i in unsure], drop, may_thin=False)
        for i, own in zip(unsure, counted, strict=True):
            found[i] = own
    findings = iter(found)
    return [None if request is None else next(findings) for request in requests]


def _one_pass(
    rows: Rows, design: Design, asked: list[SurveyRequest], drop: bool, *, may_thin: bool
) -> list[Survey]:
    def task(chunk: Chunk) -> list[Any]:
        design.recognise(chunk)
        counted = design.counted(chunk, drop)
        if (weights := Response.weights_of(chunk)) is not None and (weights < 0).any():
            chunk.check(design.numeric, design.labelled, drop)
        chosen = slice(None) if counted is None else counted
        found = [_look(chunk, request, chosen, may_thin) for request in asked]
        if any(finding is None for finding in found):
            chunk.check(design.numeric, design.labelled, drop)
        return found

    def merge(total: list[Survey], part: list[Survey]) -> list[Survey]:
        for a, b, request in zip(total, part, asked, strict=True):
            a.low, a.high = min(a.low, b.low), max(a.high, b.high)
            a.levels.add(b.levels.keys())
            if b.histogram:
                a.histogram = a.histogram.merged(b.histogram) if a.histogram else b.histogram
            if request.nodes:
                a.quadrature = a.quadrature.merged(b.quadrature, request.nodes)
            a.is_thinned |= b.is_thinned
            if b.ends is not None:
                a.ends = b.ends if a.ends is None else _ends(np.vstack([a.ends, b.ends]))
                a.points = _lowest_hashes(np.concatenate([a.points, b.points]), request.sample)
        return total

    width = sum(len(request.columns) for request in asked)
    per_row, temporaries = 30 * width, width
    if drop or rows.has("weights") or any(r.levels or r.sample for r in asked):
        temporaries = max(4, width)  # for masks, and copies of the rows that count
    if any(r.histogram and not (r.if_crowded and may_thin) for r in asked):  # which sorts
        per_row += 500
        temporaries += 5
    if nodes := max(request.nodes for request in asked):
        per_row += 500 + 10 * nodes**2
        temporaries += 6 + nodes
    work = Work(per_row, columns=len(design.columns), temporaries=temporaries)
    return fold(rows, task, merge, work) or [Survey() for _ in asked]
