"""The task of a fit's pass, whatever form sums its chunk."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from eqk._design.design import Design
from eqk._design.new_levels import check_chunk_levels
from eqk._design.response import lacks_targets
from eqk._forms.sums import S
from eqk._labels import Codebook
from eqk._rows import Chunk
from eqk._sources import Rows


class Training(NamedTuple):
    """Rows that are ready to be summed."""

    rows: Rows
    design: Design
    drop: bool
    extend: bool = False  # whether even a term whose levels were listed takes new ones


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


def chunk_task(
    training: Training, start: Design, summed: Callable[[Chunk, Design], S]
) -> Callable[[Chunk], S]:
    """Return a function that gives a chunk's sums, with its levels added to those of `start`."""
    rows, design, drop, extend = training
    weights, targets = rows.sides.get("weights"), rows.targets
    weights_column = weights if isinstance(weights, str) else None
    has_weights = rows.has("weights")
    # An update keeps the model's clock, whatever the zones of its rows.
    first = rows.schema.kinds if design.kinds.zones and not extend else None

    def task(chunk: Chunk) -> S:
        if first is not None:
            chunk.require_zones(design.cyclic, first)
        own = _with_levels_of(chunk, design, start, drop, extend) if design.categories else design
        sums = summed(chunk, own)
        return replace(
            sums,
            drop=drop,
            lacks_targets=drop and lacks_targets(chunk, own),
            weights_column=weights_column,
            has_weights=has_weights,
            targets=targets,
            n_dropped=chunk.n - sums.gram.count,
        )

    return task
