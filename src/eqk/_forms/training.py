"""The task of a fit's pass, whatever form sums its chunk."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqk._design.design import Design
from eqk._design.new_levels import check_chunk_levels
from eqk._design.response import Response
from eqk._forms.sums import S
from eqk._forms.working import Recast, Seen
from eqk._rows import Chunk
from eqk._sources import Rows

_ROWS_A_LEVEL = 4  # in a task, from which it pays to hold all the known levels


class Training(NamedTuple):
    """Rows that are ready to be summed."""

    rows: Rows
    design: Design
    drop: bool
    extend: bool = False  # whether even a term whose levels were listed takes new ones
    recast: Recast | None = None  # under a family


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
        if 0 < _ROWS_A_LEVEL * len(known) <= chunk.n and not known.unseen(chunk):
            levels = known  # which spares numbering them again, here and in the merge
        elif extend or not levels.is_listed:
            levels = levels.with_those_of(chunk)
        categories.append(levels)
    own = start.with_categories(categories)
    check_chunk_levels(chunk, own, design)
    return own


def chunk_task(
    training: Training,
    start: Design,
    summed: Callable[[Chunk, Design], S],
    in_one: Callable[[Chunk, Design], S | None] | None = None,
) -> Callable[[Chunk], S]:
    """Return a function that gives a chunk's sums, with its levels added to those of `start`.

    Under a family, `in_one` may find the working model in the very kernel that sums it.
    """
    rows, design, drop, extend, recast = training
    response = Response.of(rows)
    # An update keeps the model's clock, whatever the zones of its rows.
    first = rows.schema.kinds if design.kinds.zones and not extend else None

    def recast_sums(chunk: Chunk, own: Design, recast: Recast) -> S:
        seen = recast.survey(chunk, drop)
        if in_one is None or (sums := in_one(chunk, own)) is None:
            chunk, totals = recast.on(chunk, drop)
            return replace(summed(chunk, own), seen=seen._replace(totals=totals))
        return replace(sums, seen=seen.joined(sums.seen or Seen()))

    def task(chunk: Chunk) -> S:
        if first is not None:
            chunk.require_zones(design.cyclic, first)
        own = _with_levels_of(chunk, design, start, drop, extend) if design.categories else design
        sums = summed(chunk, own) if recast is None else recast_sums(chunk, own, recast)
        lacks_targets = drop and _lacks_targets(chunk, own)
        seen = replace(response, lacks_targets=True) if lacks_targets else response
        return replace(sums, response=seen, drop=drop, n_dropped=chunk.n - sums.gram.count)

    return task


def _lacks_targets(chunk: Chunk, design: Design) -> bool:
    """Return whether a row lacks its targets. One that is lost for only some of them is refused."""
    if (y := Response.read(chunk).targets) is None:
        return False
    absent = np.isnan(y).reshape(chunk.n, -1)
    if not absent.any():
        return False
    if (is_lost := absent.any(axis=1) & ~absent.all(axis=1)).any():
        others = {name: side for name, side in chunk.sides.items() if name != "y"}
        counted = design.counted(replace(chunk, sides=others, _sides_read={}), drop=True)
        assert counted is not None
        is_lost &= counted
    if is_lost.any():
        row = int(is_lost.argmax())
        raise ValueError(
            f"y lacks its target at position {int(absent[row].argmax())} in {chunk.place(row)}, "
            "but has others there. The targets share one smoother, so those would lose the row "
            "too. Fit each target alone, to keep such rows; or leave them out of the data, to fit "
            "all the targets on the same rows."
        )
    return True
