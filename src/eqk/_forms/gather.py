"""The pass that sums training rows."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eqk._design.design import Design
from eqk._design.new_levels import check_chunk_levels, checking_levels
from eqk._design.response import lacks_targets
from eqk._design.split import Split, level_parts
from eqk._design.survey import SurveyRequest, survey
from eqk._engine import fold
from eqk._forms.audit import Audit
from eqk._forms.choose import WIDEST_QUICK, best_split, level_counts, require_dense_room
from eqk._forms.levels.level_gram import require_level_room
from eqk._forms.levels.running import level_bytes
from eqk._forms.levels.summing import sum_by_level
from eqk._forms.merging import Running, finished, merged
from eqk._forms.sums import Sums, repeats_of
from eqk._labels import Codebook
from eqk._numerics.moments.gram import Gram, Route
from eqk._numerics.moments.summed import Summed
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.machine import fits

_TABLES_HELD = 2  # of the sums by level, while they are moved to a larger one or put in order


class Training(NamedTuple):
    """Rows that are ready to be summed."""

    rows: Rows
    design: Design
    drop: bool
    extend: bool = False  # whether even a term whose levels were listed takes new ones


def _without_many_levels(design: Design) -> Design:
    """Return the design that tasks start from, so that each holds only the levels that it sees."""
    many = level_counts(design)
    return design.with_categories(c.emptied() if c.column in many else c for c in design.categories)


def _with_levels_of(
    chunk: Chunk, design: Design, start: Design, drop: bool, extend: bool
) -> Design:
    """Add the chunk's levels, so that finding them takes no pass of its own."""
    design.recognise(chunk)
    categories = []
    for known, levels in zip(design.categories, start.categories, strict=True):
        if known.is_listed and not extend:
            why = "which is not among its levels."
            design.refuse_unseen(chunk, known.column, known.codes(chunk), drop, why)
        if extend or not levels.is_listed:
            levels = levels.widened((levels.unseen(chunk) or Codebook()).keys())
        categories.append(levels)
    own = start.with_categories(categories)
    check_chunk_levels(chunk, own, design)
    return own


def _summed(chunk: Chunk, design: Design, split: Split | None, route: Route, drop: bool) -> Summed:
    gram: Summed | None
    if split is None:
        block = design.block(chunk, np.zeros(design.layout.order), drop=drop)
        gram, outcome = Gram.along(route, block, alone=chunk.alone, repeats=repeats_of(design))
    else:
        gram, outcome = sum_by_level(split, chunk, route, drop)
    design.check(outcome, chunk, drop=drop)
    assert gram is not None
    return gram


def chunk_task(
    training: Training, start: Design, summed: Callable[[Chunk, Design], Summed]
) -> Callable[[Chunk], Sums]:
    """Return a function that gives a chunk's sums, with its levels added to those of `start`."""
    rows, design, drop, extend = training
    weights, targets = rows.sides.get("weights"), rows.targets
    weights_column = weights if isinstance(weights, str) else None
    has_weights = rows.has("weights")
    # An update keeps the model's clock, whatever the zones of its rows.
    first = rows.schema.kinds if design.kinds.zones and not extend else None

    def task(chunk: Chunk) -> Sums:
        if first is not None:
            chunk.require_zones(design.cyclic, first)
        own = _with_levels_of(chunk, design, start, drop, extend) if design.categories else design
        gram = summed(chunk, own)
        return Sums(
            own,
            gram,
            drop,
            lacks_targets=drop and lacks_targets(chunk, own),
            weights_column=weights_column,
            has_weights=has_weights,
            targets=targets,
            n_dropped=chunk.n - gram.count,
        )

    return task


def _could_have_too_many_levels(rows: Rows, design: Design) -> bool:
    """Return whether the sums by level would not fit, if each row had a level of its own."""
    size, n_targets = _TABLES_HELD * rows.count(), rows.targets.count
    if fits(size * 8 * (design.width + n_targets)):  # as small calls do, without any split
        return False
    splits = (Split(design, column) for column in level_parts(design))
    return not all(fits(size * level_bytes(split, n_targets)) for split in splits)


def _require_room_for_levels(training: Training) -> None:
    """Count the levels in a quick pass, so as to refuse before the long one, with the full size."""
    rows, design, drop, _ = training
    requests = [SurveyRequest([levels.column], levels=True) for levels in design.categories]
    pairs = zip(design.categories, survey(rows, design, requests, drop), strict=True)
    whole = design.with_categories(
        own.widened(found.levels.keys()) for own, found in pairs if found
    )
    split, n_targets = best_split(whole), rows.targets.count
    require_dense_room(whole if split is None else split.rest, split, n_targets=n_targets)
    if split is not None:
        count = len(split.levels)
        require_level_room(_TABLES_HELD * count * level_bytes(split, n_targets), split, count)


def _summing(training: Training, route: Route) -> Callable[[Chunk, Design], Summed]:
    """Return the function that sums a chunk, if nothing that is known yet rules the fit out."""
    rows, design, drop, _ = training
    n_targets, count_levels = rows.targets.count, None
    if not design.categories:
        require_dense_room(design, n_targets=n_targets)
    elif rows.in_memory:
        count_levels = functools.cache(functools.partial(_require_room_for_levels, training))
        if _could_have_too_many_levels(rows, design):
            count_levels()

    def summed(chunk: Chunk, own: Design) -> Summed:
        split = best_split(own)
        if own.categories:  # whose levels this chunk has just shown
            dense = own if split is None else split.rest
            if count_levels is not None and dense.width > WIDEST_QUICK:
                count_levels()
            require_dense_room(dense, split, n_targets=n_targets)
        return _summed(chunk, own, split, route, drop)

    return summed


@checking_levels
def gather(training: Training, route: Route) -> Sums:
    """Make one pass."""
    rows, design, drop, _ = training
    start, targets = _without_many_levels(design), rows.targets
    task: Callable[[Chunk], Running]
    task = chunk_task(training, start, _summing(training, route))
    depth = start.layout.depth
    held = targets.count - 1  # a table's targets are copied
    if design.sparse and design.categories:  # and sums by level take a sparse matrix as dense
        held += start.width
    work = start.work(temporaries=held, **Gram.cost(depth, design.nonzeros, targets.count))
    # A table in memory has one type a column, but batches and partitions need not agree.
    merge = functools.partial(merged, name=None if rows.in_memory else rows.name)
    total = fold(rows, task, merge, work)
    if total is None:
        total = Sums(start, Gram.empty(depth, targets.count), drop, targets=targets)
    sums = finished(total, design)
    sums.check_range()
    return sums


def gather_again(training: Training, first: Sums) -> Sums:
    """Repeat a pass on the stable route, and check that it saw the same rows."""
    second = gather(training, Route.STABLE)
    if second.design.width != first.design.width or not Audit(first).matches(second.gram):
        raise ValueError(
            f"{training.rows.name} changed between passes. A function must return the same rows "
            "each time."
        )
    return second
