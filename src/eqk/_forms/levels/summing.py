"""From a chunk's rows to their sums by level, and between the two forms."""

from collections.abc import Callable

import numpy as np

from eqk._design.design import Design
from eqk._forms.levels.entries import Entries, compressed, in_place
from eqk._forms.levels.level_gram import LevelArrays, LevelGram, require_level_room
from eqk._forms.levels.running import level_bytes, level_gram, tabled
from eqk._forms.levels.split import Split
from eqk._forms.sums import repeats_of
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Kind, Op, Outcome
from eqk._numerics.csr import checked_csr
from eqk._numerics.moments.gram import DESIGN_LOSS, Gram, Route
from eqk._numerics.twins.rotations import inverse_or_zero
from eqk._rows import Chunk


def _dense(op: Op) -> Op:
    """The columns of a sparse matrix are dense in the sums by level."""
    if op.kind != Kind.CSR:
        return op
    starts, columns, values = op.inputs
    matrix = checked_csr(values, columns, starts, op.size)
    return Op(Kind.COPY, op.offset, op.size, (matrix.toarray(),))


def dense_terms_block(
    rest: Design, chunk: Chunk, missing: Callable[[Chunk], Array], drop: bool
) -> Block:
    """Return the block of some terms, without the rows that are `missing` in the others."""
    block = rest.block(chunk, np.zeros(rest.layout.order), drop=drop)
    if drop and (is_missing := missing(chunk)).any():
        weights = 1.0 if block.weights is None else block.weights
        return block._replace(weights=np.where(is_missing, np.nan, weights))
    return block


def with_targets(block: Block, shift: Array) -> Block:
    """Return a block whose targets are its last features, at a Gram matrix's shift."""
    y, depth = np.broadcast_to(0.0, block.n) if block.y is None else block.y, len(block.shift) - 1
    ops = (*map(_dense, block.ops), Op(Kind.COPY, depth, len(shift) - depth, (y,)))
    return block._replace(ops=ops, y=None, shift=np.append(shift, 0))


def _by_level(split: Split, chunk: Chunk, block: Block, rest: Gram) -> tuple[LevelGram, Outcome]:
    """Sum the block of the rest, at its Gram matrix's shift, with the targets and the slots."""
    n, slots, n_levels, precise = chunk.n, split.n_slots, len(split.levels), rest.lo is not None
    block = with_targets(block, rest.shift)
    ops = (*block.ops, *split.slot_ops(chunk, len(rest.shift)))
    block = block._replace(ops=ops, shift=np.append(block.shift, np.zeros(slots)))
    width = len(rest.shift) - np.count_nonzero(split.are_sparse) + slots
    size = (
        n_levels * level_bytes(split, rest.n_targets) + 16 * (1 + slots) * n * split.sparse_entries
    )
    require_level_room(size * (2 if precise else 1), split, n_levels)
    tables = np.zeros((2 if precise else 1, n_levels * slots, width))
    levels, columns = (np.empty(n * split.sparse_entries, dtype=np.int32) for _ in range(2))
    values = np.empty((len(tables) * slots, len(levels)))
    codes, low = split.levels.codes(chunk), tables[1] if precise else None
    outcome, count = kernels().level_sums(
        block, codes, slots, tables[0], low, levels, columns, values
    )
    among_sparse = (np.cumsum(split.are_sparse) - 1).astype(np.int32)
    columns[:count] = among_sparse.take(columns[:count])
    entries = Entries(levels, columns, values)
    tables = tables.reshape(len(tables), n_levels, slots, width)
    csr = in_place(entries, count, n_levels, rest.depth, precise) or compressed(
        [entries.part(slice(count))], n_levels, rest.depth, len(values), precise
    )
    return level_gram(split, rest, list(tables), csr), outcome


def _keeps_digits(gram: LevelGram) -> bool:
    """Return whether each dense column has some of its spread within the levels."""
    rest, split = gram.rest, gram.split
    if split.n_slots > 1:
        return False
    squares = rest.diagonal[tabled(split, rest.n_targets)]
    inverses = inverse_or_zero(gram.level_squares[0])
    sums = gram.hi.table[:, 0, :-1]
    within = squares - np.einsum("g,gj,gj->j", inverses, sums, sums)
    return bool((squares <= DESIGN_LOSS**0.5 * within)[1:].all())


def sum_by_level(
    split: Split, chunk: Chunk, route: Route, drop: bool
) -> tuple[LevelGram | None, Outcome]:
    """Return a chunk's Gram matrix, unless the outcome tells of a fault."""
    block = dense_terms_block(split.rest, chunk, split.missing, drop)
    rest, outcome = Gram.along(route, block, alone=chunk.alone, repeats=repeats_of(split.rest))
    if outcome.status:
        return None, outcome
    gram, outcome = _by_level(split, chunk, block, rest)
    if route is Route.WATCHED and not (outcome.status or rest.is_precise or _keeps_digits(gram)):
        return sum_by_level(split, chunk, Route.STABLE, drop)
    return gram, outcome


def _tabled_columns(split: Split, n_targets: int) -> Array:
    """Return the whole design's columns that a table has, ahead of the slots."""
    targets = split.design.layout.depth + np.arange(n_targets)
    return np.append(split.rest_inputs[~split.are_sparse], targets)


def split_gram(gram: Gram, split: Split) -> LevelGram:
    """Return a dense Gram matrix in the other form."""
    inputs, own = split.rest_inputs, split.level_inputs
    parts = [gram.hi] if gram.lo is None else [gram.hi, gram.lo]

    def products(part: Array, columns: Array) -> Array:  # (levels, slots, columns)
        return part[columns[:, None, None], own].T

    dense, tables = _tabled_columns(split, gram.n_targets), []
    for part in parts:
        blocks = part[own.T[:, :, None], own.T[:, None]]
        tables.append(np.concatenate([products(part, dense), blocks], axis=2))
    planes = np.concatenate([products(part, inputs[split.are_sparse]) for part in parts], axis=1)
    levels, columns = np.array(np.nonzero(planes.any(axis=1)), dtype=np.int32)
    starts = np.searchsorted(levels, np.arange(own.shape[1] + 1)).astype(np.int64)
    csr = starts, columns.copy(), np.ascontiguousarray(planes[levels, :, columns].T)
    return level_gram(split, gram.moved(inputs, np.arange(len(inputs)), len(inputs)), tables, csr)


def dense_gram(gram: LevelGram) -> Gram:
    """Undo `split_gram`."""
    split, depth = gram.split, gram.depth
    inputs, own = split.rest_inputs, split.level_inputs
    whole = gram.rest.moved(np.arange(len(inputs)), inputs, depth)
    whole.rounded = gram.rounded.copy()
    dense = _tabled_columns(split, gram.n_targets)
    n_square = len(dense) - gram.n_targets + 1  # later targets have no column of their own

    def fill(part: Array, sums: LevelArrays) -> None:
        rows = gram.rows_of(sums)
        part[dense, own[..., None]] = rows.dense
        part[own[..., None], dense[:n_square]] = rows.dense[..., :n_square]
        cells = own[:, rows.owners], inputs[split.are_sparse][rows.columns]
        part[cells] = part[cells[::-1]] = rows.values
        part[own[:, None], own] = gram.blocks_of(sums)

    fill(whole.hi, gram.hi)
    if gram.lo is not None:
        fill(whole.low_part, gram.lo)
    return whole
