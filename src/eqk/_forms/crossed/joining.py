"""A running total of crossed sums. Parts wait, and are then added all at once."""

import functools
from dataclasses import replace
from typing import Self

import numpy as np

from eqk._design.design import Design
from eqk._design.unions import union
from eqk._forms.crossed.crossed_gram import CrossedGram, require_crossed_room
from eqk._forms.crossed.sums import CrossedSums, from_entries
from eqk._forms.levels.entries import Entries
from eqk._forms.levels.running import add_tables
from eqk._labels import Codebook
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import Gram

_MOST_WAITING = 1 << 28  # bytes of parts, unless the total is as large


def _added(grams: list[CrossedGram], places: list[Array], design: Design) -> CrossedGram:
    """Return the sum of parts whose inputs lie at these places; at −1 if their sums are 0."""
    dense = functools.reduce(Gram.absorb, (gram.dense.copy() for gram in grams))
    depth, planes = design.layout.depth, max(len(gram.table) for gram in grams)
    shift, n_pairs = np.append(dense.shift, 0), sum(len(gram.columns) for gram in grams)
    size = 8 * planes * depth * len(shift) + (12 + 8 * planes) * n_pairs
    require_crossed_room(size, depth, dense.depth)
    table, pairs = np.zeros((planes, depth, len(shift))), []
    while grams:
        gram, own = grams.pop(0), places.pop(0).astype(np.int32)
        old, tables, codes = np.append(gram.dense.shift, 0), gram.table, own
        entries = Entries(np.repeat(own, np.diff(gram.starts)), own.take(gram.columns), gram.values)
        if (own < 0).any():
            tables, codes = tables[:, own >= 0], own[own >= 0]
            kept = (entries.levels >= 0) & (entries.columns >= 0)
            entries = Entries(*(values.compress(kept, axis=-1) for values in entries))
        add_tables(list(table), codes, list(tables), old, shift)
        pairs.append(entries)
    return from_entries(design, dense, table, pairs)


class CrossedTotal:
    """Parts with levels of their own. To number those anew at each one would cost the most."""

    def __init__(self, first: CrossedSums) -> None:
        self._parts = [first]

    def absorb(self, other: CrossedSums, name: str | None) -> Self:
        """Return the sum. With a `name` for the other's rows, its columns may have other types."""
        first = self._parts[0]
        self._parts.append(other if name is None else other.spelled_as(first.design, name))
        waiting = sum(part.gram.nbytes for part in self._parts[1:])
        if waiting > max(_MOST_WAITING, first.gram.nbytes):
            self._parts = [self._joined(first.design)]
        return self

    def _joined(self, start: Design) -> CrossedSums:
        """Use up the parts. The levels that `start` lists keep their order."""
        total, categories = self._parts[0], []
        for i, levels in enumerate(start.categories):
            book = Codebook()
            for part in self._parts:
                if (own := part.design.categories[i].book) is not levels.book:
                    book.add(own.keys())
            categories.append(levels.widened(book.keys()))
        design = start.with_categories(categories)
        for part in self._parts:
            design = union(design, part.design.with_categories(categories))
        for part in self._parts[1:]:
            total = total.joined(part, design, total.gram)
        places = [part.design.places_in(design) for part in self._parts]
        grams, self._parts = [part.gram for part in self._parts], []
        return replace(total, design=design, gram=_added(grams, places, design))

    def finished(self, known: Design | None = None) -> CrossedSums:
        """Return the sums, with the levels that are `known` or in use; by default with all."""
        total = self._joined(known or self._parts[0].design)
        if known is None:
            return total
        if (design := total.used_design(known)).width == total.design.width:
            return replace(total, design=design)
        places = np.full(total.gram.depth, -1)
        places[design.places_in(total.design)] = np.arange(design.layout.depth)
        return replace(total, design=design, gram=_added([total.gram], [places], design))
