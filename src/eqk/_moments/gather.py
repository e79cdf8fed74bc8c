"""The pass that sums training rows."""

import functools
from typing import NamedTuple

import numpy as np

from eqk._data import Chunk, Rows
from eqk._data.codebook import Codebook
from eqk._engine import fold
from eqk._moments.audit import Audit
from eqk._moments.gram import Gram, Route
from eqk._moments.sums import Sums, repeats_of, require_room
from eqk.basis._design import Design
from eqk.basis._scales import sampled_ranges


class Training(NamedTuple):
    """Rows that are ready to be summed."""

    rows: Rows
    design: Design
    drop: bool
    extend: bool = False  # whether even a term whose levels were listed takes new ones


def _with_levels_of(chunk: Chunk, design: Design, drop: bool, extend: bool) -> Design:
    """Add the chunk's levels, so that finding them takes no pass of its own."""
    design.recognise(chunk)
    categories = []
    for levels in design.categories:
        if levels.is_listed and not extend:
            why = "which is not among its levels."
            design.refuse_unseen(chunk, levels.column, levels.codes(chunk), drop, why)
        else:
            levels = levels.widened((levels.unseen(chunk) or Codebook()).keys())
        categories.append(levels)
    require_room(design := design.with_categories(categories))
    return design


def gather(training: Training, route: Route) -> Sums:
    """Make one pass."""
    rows, design, drop, extend = training
    weights, targets = rows.sides.get("weights"), rows.targets
    weights_column = weights if isinstance(weights, str) else None

    def task(chunk: Chunk) -> Sums:
        own = _with_levels_of(chunk, design, drop, extend) if design.categories else design
        block = own.block(chunk, np.zeros(own.layout.order), drop=drop)
        gram, outcome = Gram.along(route, block, alone=chunk.alone, repeats=repeats_of(own))
        own.check(outcome, chunk, drop=drop)
        ranges = sampled_ranges(chunk, own, drop)
        if not drop or block.y is None:
            return Sums(own, gram, drop, False, weights_column, targets, ranges=ranges)
        absent = np.isnan(block.y).reshape(chunk.n, -1)
        some, every = absent.any(axis=1), absent.all(axis=1)
        incomplete = int(np.count_nonzero(some & ~every))
        return Sums(own, gram, drop, bool(some.any()), weights_column, targets, incomplete, ranges)

    depth = design.layout.depth
    cost = Gram.cost(depth, design.nonzeros, targets.count)
    work = design.work(temporaries=targets.count - 1, **cost)  # a table's targets are copied
    # A table in memory has one type a column, but batches and partitions need not agree.
    across_batches = functools.partial(Sums.absorb_foreign, name=rows.name)
    sums = fold(rows, task, Sums.absorb if rows.in_memory else across_batches, work)
    if sums is None:
        sums = Sums(design, Gram.empty(depth, targets.count), drop, targets=targets)
    if design.categories:
        sums = sums.without_unused(design)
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
