"""Sums with several large categories: those of a chunk, of another form, and in a file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.part import Part
from eqk._design.products import nonzeros_of
from eqk._forms.crossed.bordered import BorderedSums
from eqk._forms.crossed.crossed_gram import CrossedGram, dense_inputs, require_crossed_room
from eqk._forms.dense.sums import DenseSums
from eqk._forms.levels.entries import Entries, compressed
from eqk._forms.levels.level_gram import LevelGram
from eqk._forms.levels.summing import dense_terms_block, with_targets
from eqk._forms.saved import Arrays, Json, saved_pattern
from eqk._forms.sums import Sums
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import Gram, Route
from eqk._rows import Chunk
from eqk._support.errors import flag


def dense_terms(design: Design) -> Design:
    """Return the design of the inputs that `dense_inputs` gives."""
    return design.with_terms(term for term in design.terms if nonzeros_of(term, False) is None)


def from_entries(design: Design, dense: Gram, table: Array, pairs: list[Entries]) -> CrossedGram:
    """Put the parts together. A pair may be listed more than once."""
    planes, depth, _ = table.shape
    csr = compressed(pairs, depth, depth, planes, planes > 1)
    return CrossedGram(dense_inputs(design), dense, table, *csr)


@dataclass(frozen=True, eq=False)
class CrossedSums(Sums):
    """The sums of each sparse input, and of each pair of them that some row has."""

    form = "crossed"
    gram: CrossedGram

    @classmethod
    def of(cls, chunk: Chunk, design: Design, route: Route, drop: bool) -> Self:
        """Sum a chunk. It alone cannot show how much the levels will cancel, so none is watched."""
        route = Route.STABLE if route is Route.WATCHED else route
        block = dense_terms_block(dense_terms(design), chunk, design.missing, drop)
        dense, outcome = Gram.along(route, block, alone=chunk.alone)
        design.check(outcome, chunk, drop=drop)
        depth, planes = design.layout.depth, 1 if dense.lo is None else 2
        shift = np.zeros(depth + dense.n_targets)
        shift[dense_inputs(design)], shift[depth:] = np.split(dense.shift, [dense.depth])
        block = with_targets(design.block(chunk, np.zeros(depth + 1), drop=drop), shift)
        room = chunk.n * math.comb(sum(nonzeros_of(term, False) or 0 for term in design.terms), 2)
        size = 8 * planes * depth * (len(dense.shift) + 1) + 16 * (1 + planes) * room
        require_crossed_room(size, depth, dense.depth)
        table = np.zeros((planes, len(shift), len(dense.shift) + 1))
        (rows, columns), values = np.empty((2, room), np.int32), np.empty((planes, room))
        low = table[1] if planes > 1 else None
        outcome, count = kernels().crossed_sums(block, table[0], low, rows, columns, values)
        design.check(outcome, chunk, drop=drop)
        pairs = Entries(rows[:count], columns[:count], values[:, :count])
        return cls(design, from_entries(design, dense, table[:, :depth], [pairs]))

    def bordered(self, parts: Sequence[Part], mapping: sparse.csr_array) -> BorderedSums:
        """Return them with some terms in the block."""
        return BorderedSums(self.gram, self.design, parts, mapping)

    def saved(self) -> tuple[Json, dict[str, Array]]:
        gram = self.gram
        entry, arrays = self.held_as(DenseSums, dense_terms(self.design), gram.dense).saved()
        arrays.update(table=gram.table, values=gram.values)
        arrays.update(starts=gram.starts, columns=gram.columns.astype(np.int64))
        return entry | {"levels_have_lo": len(gram.table) > 1}, arrays

    @staticmethod
    def read_gram(entry: Json, saved: Arrays, design: Design, n_targets: int) -> CrossedGram:
        dense = DenseSums.read_gram(entry, saved, dense_terms(design), n_targets)
        planes, depth = 1 + flag("levels_have_lo", entry["levels_have_lo"]), design.layout.depth
        starts, columns = saved_pattern(saved, depth, depth)
        table = saved.floats("table", planes, depth, len(dense.shift) + 1)
        values = saved.floats("values", planes, len(columns))
        gram = CrossedGram(dense_inputs(design), dense, table, starts, columns, values)
        if (gram.owners >= columns).any():
            raise ValueError("its sparse rows are out of range")
        return gram


def from_dense(gram: Gram, design: Design) -> CrossedGram:
    """Return a dense Gram matrix in this form."""
    inputs, depth = dense_inputs(design), gram.depth
    planes = np.stack([gram.hi] if gram.lo is None else [gram.hi, gram.lo])[..., :depth].copy()
    planes[..., inputs] = 0
    products = planes[:, np.append(inputs, np.arange(depth, len(gram.hi)))].swapaxes(1, 2)
    table = np.concatenate([products, planes.diagonal(axis1=1, axis2=2)[..., None]], axis=2)
    planes[:, inputs] = 0
    rows, columns = np.array(np.nonzero(np.triu(planes[0, :depth], 1)), dtype=np.int32)
    pairs = Entries(rows.copy(), columns.copy(), np.ascontiguousarray(planes[:, rows, columns]))
    dense = gram.moved(inputs, np.arange(len(inputs)), len(inputs))
    return from_entries(design, dense, table, [pairs])


def from_levels(gram: LevelGram) -> CrossedGram:
    """Return sums by level in this form."""
    split, own = gram.split, gram.split.level_inputs
    of_rest = gram.rest if gram.lo is None else replace(gram.rest, lo=gram.rest.low_part)
    rest = from_dense(of_rest, split.rest)
    parts = [gram.hi] if gram.lo is None else [gram.hi, gram.lo]
    table = np.zeros((len(rest.table), gram.depth, rest.table.shape[2]))
    table[:, split.rest_inputs] = rest.table
    blocks = np.stack([gram.blocks_of(part) for part in parts])
    table[: len(parts), own, :-1] = [gram.rows_of(part).dense for part in parts]
    table[: len(parts), own, -1] = np.einsum("paag->pag", blocks)

    def entries(a: Array, b: Array, values: Array) -> Entries:
        a, b = (np.ravel(inputs).astype(np.int32) for inputs in np.broadcast_arrays(a, b))
        values = values.reshape(len(values), -1)
        kept = values[0] != 0
        return Entries(np.minimum(a, b)[kept], np.maximum(a, b)[kept], values.compress(kept, 1))

    rows, (first, second) = gram.rows_of(gram.hi), np.triu_indices(split.n_slots, 1)
    others = split.rest_inputs[split.are_sparse][rows.columns]
    pairs = [
        entries(split.rest_inputs[rest.owners], split.rest_inputs[rest.columns], rest.values),
        entries(own[:, rows.owners], others, np.stack([part.values for part in parts])),
        entries(own[first], own[second], blocks[:, first, second]),
    ]
    return from_entries(split.design, rest.dense, table, pairs)
