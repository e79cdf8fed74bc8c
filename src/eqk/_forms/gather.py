"""The pass that sums training rows."""

import functools
from collections.abc import Callable

from eqk._design.design import Design
from eqk._design.new_levels import checking_levels
from eqk._design.requests import SurveyRequest
from eqk._design.response import Response
from eqk._design.survey import survey
from eqk._engine import fold
from eqk._forms.audit import Audit
from eqk._forms.choose import WIDEST_QUICK, choose, level_counts
from eqk._forms.crossed.sums import CrossedSums
from eqk._forms.dense.room import require_dense_room
from eqk._forms.dense.sums import DenseSums
from eqk._forms.levels.level_gram import require_level_room
from eqk._forms.levels.running import level_bytes
from eqk._forms.levels.split import Split, level_parts
from eqk._forms.levels.sums import LevelSums
from eqk._forms.merging import Running, finished, merged
from eqk._forms.sums import Sums
from eqk._forms.training import Training, chunk_task
from eqk._numerics.moments.gram import Gram, Route
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.machine import fits

_WORKING_COLUMNS = 6  # that a chunk under a family may hold
_TABLES_HELD = 2  # of the sums by level, while they are moved to a larger one or put in order


def _without_many_levels(design: Design) -> Design:
    """Return the design that tasks start from, so that each holds only the levels that it sees."""
    if not (many := level_counts(design)):
        return design
    return design.with_categories(c.emptied() if c.column in many else c for c in design.categories)


def _could_have_too_many_levels(rows: Rows, design: Design) -> bool:
    """Return whether the sums by level would not fit, if each row had a level of its own."""
    size, n_targets = _TABLES_HELD * rows.count(), rows.targets.count
    if fits(size * 8 * (design.width + n_targets)):  # as small calls do, without any split
        return False
    splits = (Split(design, column) for column in level_parts(design))
    return not all(fits(size * level_bytes(split, n_targets)) for split in splits)


def _require_room_for_levels(training: Training) -> None:
    """Count the levels in a quick pass, so as to refuse before the long one, with the full size."""
    rows, design, drop, *_ = training
    requests = [SurveyRequest([levels.column], levels=True) for levels in design.categories]
    pairs = zip(design.categories, survey(rows, design, requests, drop), strict=True)
    whole = design.with_categories(
        own.widened(found.levels.keys()) for own, found in pairs if found
    )
    choice, n_targets = choose(whole), rows.targets.count
    choice.require_room(n_targets)
    if (split := choice.split) is not None:
        count = len(split.levels)
        require_level_room(_TABLES_HELD * count * level_bytes(split, n_targets), split, count)


def _summing(training: Training, route: Route) -> Callable[[Chunk, Design], Sums]:
    """Return the function that sums a chunk, if nothing that is known yet rules the fit out."""
    rows, design, drop, *_ = training
    n_targets, count_levels = rows.targets.count, None
    if not design.categories:
        require_dense_room(design, n_targets=n_targets)
    elif rows.in_memory:
        count_levels = functools.cache(functools.partial(_require_room_for_levels, training))
        if _could_have_too_many_levels(rows, design):
            count_levels()

    def summed(chunk: Chunk, own: Design) -> Sums:
        choice = choose(own)
        if own.categories:  # whose levels this chunk has just shown
            if count_levels is not None and choice.dense.width > WIDEST_QUICK:
                count_levels()
            choice.require_room(n_targets)
        if choice.is_crossed:
            return CrossedSums.of(chunk, own, route, drop)
        if choice.split is None:
            return DenseSums.of(chunk, own, route, drop)
        return LevelSums.of(chunk, choice.split, route, drop)

    return summed


def _in_one(training: Training, route: Route) -> Callable[[Chunk, Design], Sums | None] | None:
    """Return the function that sums a working model, if all its features lie in one dense block."""
    _, design, drop, _, recast = training
    if recast is None or choose(design).dense is not design:
        return None

    def summed(chunk: Chunk, own: Design) -> Sums | None:
        block = recast.whole_block(chunk, drop) if own.width == design.width else None
        return None if block is None else DenseSums.of_block(chunk, block, design, route)

    return summed


@checking_levels
def gather(training: Training, route: Route) -> Sums:
    """Make one pass."""
    rows, design, drop, *_ = training
    start, targets = _without_many_levels(design), rows.targets
    task: Callable[[Chunk], Running]
    task = chunk_task(training, start, _summing(training, route), _in_one(training, route))
    depth = start.layout.depth
    held = targets.count - 1  # a table's targets are copied
    held += 0 if training.recast is None else _WORKING_COLUMNS
    if design.sparse and design.categories:  # and sums by level take a sparse matrix as dense
        held += start.width
    work = start.work(temporaries=held, **Gram.cost(depth, design.nonzeros, targets.count))
    # A table in memory has one type a column, but batches and partitions need not agree.
    merge = functools.partial(merged, name=rows.name)
    if rows.in_memory:
        merge = functools.partial(merged, n_rows=rows.known_count)
    total = fold(rows, task, merge, work)
    if total is None:
        total = DenseSums(start, Gram.empty(depth, targets.count), Response.of(rows), drop)
    sums = finished(total, design)
    sums.check_range(is_whole=not training.extend)
    return sums


def gather_again(training: Training, first: Sums) -> Sums:
    """Repeat a pass on the stable route, and check that it saw the same rows."""
    second = gather(training, Route.STABLE)
    if second.design.width != first.design.width or not Audit(first).matches(second.gram):
        raise changed_error(training.rows)
    return second


def changed_error(rows: Rows) -> ValueError:
    """Return the error for a pass that saw other rows than an earlier one."""
    return ValueError(
        f"{rows.name} changed between passes. A function must return the same rows each time."
    )
