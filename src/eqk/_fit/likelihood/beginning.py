"""Where Newton's steps begin: at a guess, at the fit of a sample, or at an earlier model."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from eqk._design.design import Design
from eqk._design.response import Response
from eqk._design.unions import union
from eqk._engine import Work, fold
from eqk._forms.solution import Solution
from eqk._forms.training import Training
from eqk._forms.working import Functions
from eqk._labels import Codebook
from eqk._labels.values import sort_levels
from eqk._rows import Chunk
from eqk._rows.frame import Frame
from eqk._sources import Rows
from eqk._sources.source import MemorySource
from eqk._support.errors import listing
from eqk.basis._linear import is_default, is_standardized

_MOST_OUTCOMES = 2
_LEAST_SAMPLE = 30_000  # rows
_ROWS_A_FEATURE = 80
_MOST_CODED = 1 << 27  # bytes
_LEAST_SAVING = 6  # times as many rows as the sample has


def with_outcomes(rows: Rows) -> Rows:
    """Find the two labels of a target that is text. The later one, in its own order, is 1."""
    side = rows.sides.get("y")
    first = next((chunk for chunk in rows.chunks(numbered=False) if chunk.n), None)
    if first is None or not first.holds_labels("y"):
        return rows
    book = Codebook()
    for chunk in rows.chunks(numbered=False):
        book.add(chunk.group_keys("y"))
        if len(book) >= _MOST_OUTCOMES:
            break
    labels = book.levels()[:_MOST_OUTCOMES]
    if len(labels) < _MOST_OUTCOMES:
        raise ValueError(
            f"y has only {listing(labels) or 'missing values'}, so there is nothing to fit."
        )
    declared = None
    if isinstance(side, str):
        declared = rows.declared_levels(side)
    elif isinstance(side, Frame) and side.schema.named:
        declared = side.declared_levels(str(side.schema.columns[0]))
    ordered = sort_levels(labels)
    if declared and set(labels) <= set(declared):
        ordered.sort(key=declared.index)
    elif all(isinstance(label, str) for label in labels):
        ordered.sort(key=str.casefold)  # or "Yes" would come before "no"
    return replace(rows, outcomes=tuple(ordered))


def small_target(rows: Rows) -> float:
    """Return the least target above 0 among the first rows, which is a unit for the guess."""
    for chunk in rows.chunks(numbered=False):
        y = Response.targets_of(chunk.part(slice(4096), chunk.start))
        if y is not None and chunk.n:
            least = float(np.min(y.astype(float), initial=np.inf, where=y > 0))
            return least if math.isfinite(least) else 1.0
    return 1.0


def needs_spread(design: Design, alphas: Sequence[float | None]) -> bool:
    """Return whether some prior depends on the rows, as a spline's centring does."""
    for part in design.parts:
        if len(part.factors) > 1 or part.is_smooth or is_standardized(part.factors):
            return True
        if is_default(part.factors) and None in alphas[part.penalties]:
            return True
    return False


def numbered_once(training: Training, design: Design) -> Training:
    """Let rows in memory keep their levels' codes for the passes to come, unless they are many."""
    rows, categories = training.rows, {own.column: own for own in design.categories}
    if not (categories and rows.in_memory) or rows.selections:
        return training
    if 4 * rows.count() * len(categories) > _MOST_CODED:
        return training
    coded = {
        column: (own.book, np.empty(rows.count(), np.int32)) for column, own in categories.items()
    }

    def task(chunk: Chunk) -> None:
        for column, (book, codes) in coded.items():
            codes[chunk.span] = chunk.codes(column, book)

    fold(rows, task, lambda a, _: a, Work(100 * len(coded), temporaries=len(coded)))
    return training._replace(rows=replace(rows, coded=coded))


def point_of(known: Solution, design: Design) -> Functions:
    """Return a solution's η for a design that has its terms, with 0 for each new level."""
    if known.design is design:
        return Functions(known.shift, known.predictors[:, 0])
    both = union(design, known.design)
    origin, columns = np.zeros((2, both.layout.depth))
    places, own = known.design.places_in(both), design.places_in(both)
    origin[places], columns[places] = known.shift, known.predictors[:, 0]
    return Functions(origin[own], columns[own])


def sample_of(training: Training) -> tuple[Rows, float | None] | None:
    """Return a fixed sample of many rows and, if it is known, its share of them.

    It is spread evenly over rows in memory, and is the first of any others.
    """
    rows, design = training.rows, training.design
    count = rows.known_count
    size = max(_LEAST_SAMPLE, _ROWS_A_FEATURE * design.width, (count or 0) // 64)
    if design.categories or (count is not None and count < _LEAST_SAVING * size):
        return None
    if rows.in_memory:
        assert count is not None
        sample = rows.select(slice(None, None, count // size | 1))
        return sample, sample.count() / count
    with closing(rows.chunks(numbered=False)) as chunks:  # type: ignore[type-var]
        first = next((chunk.detached(rows.columns_read) for chunk in chunks if chunk.n), None)
    if first is None or first.n < _LEAST_SAMPLE:
        return None
    source = MemorySource.of_frame(first.frame, rows.name)
    return Rows(source, first.sides, aliases=first.aliases, outcomes=first.outcomes), None
