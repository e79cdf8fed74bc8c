"""The pass that keeps wide training rows."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.new_levels import checking_levels
from eqk._engine import fold
from eqk._forms.dual.held import HeldRows, Matrix
from eqk._forms.dual.sums import HeldSums, held_together, require_held_room
from eqk._forms.training import Training, chunk_task
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.sparse_rows import sparse_rows
from eqk._rows import Chunk


def _held(chunk: Chunk, design: Design, drop: bool, out: Array | None) -> HeldRows:
    """Return a chunk's rows that count, with the features in `out` if that is given."""
    block = design.block(chunk, np.zeros(design.layout.order), drop=drop)
    y = np.zeros(chunk.n) if block.y is None else block.y
    targets = np.array(y, dtype=np.float64).reshape(chunk.n, -1)
    weights = np.ones(chunk.n) if block.weights is None else np.array(block.weights, np.float64)
    # One target stands for all, so that the kernel sees any that is missing or infinite.
    largest = np.where(np.isinf(targets).any(axis=1), np.inf, targets.max(axis=1))
    block = block._replace(y=largest, audited=True)
    features: Matrix
    if design.sparse:
        inputs, _, outcome = sparse_rows(block)
        design.check(outcome, chunk, drop=drop)
        features = sparse.csr_array(inputs[:, 1:])
    else:
        features = np.empty((chunk.n, design.width)) if out is None else out
        design.check(kernels().features(block, features), chunk, drop=drop)
    counts = (weights > 0) & ~np.isnan(largest)
    if drop:
        counts &= ~design.missing(chunk)
    if not counts.all():
        features, targets, weights = features[counts], targets[counts], weights[counts]
    return HeldRows.of(features, targets, weights)


def _without_unused(sums: HeldSums, known: Design) -> HeldSums:
    design, rows = sums.used_design(known), sums.gram
    places, depth = design.places_in(sums.design), design.layout.depth
    return replace(sums, design=design, gram=rows.moved(places, np.arange(depth), depth))


@checking_levels
def hold(training: Training, has_kernels: bool) -> HeldSums | None:
    """Make one pass, and return its rows; None if there are none. Their solve `has_kernels`."""
    rows, design, drop, *_ = training
    whole = None  # where tasks write side by side, so that the rows are copied only once
    if rows.in_memory and rows.is_whole and not (design.sparse or design.categories):
        whole = np.empty((rows.count(), design.width))

    def held(chunk: Chunk, own: Design) -> HeldSums:
        return HeldSums(own, _held(chunk, own, drop, None if whole is None else whole[chunk.span]))

    sums_of = chunk_task(training, design, held)

    def task(chunk: Chunk) -> list[HeldSums]:
        return [sums_of(chunk)]

    def merge(a: list[HeldSums], b: list[HeldSums]) -> list[HeldSums]:
        a += b
        require_held_room(design, sum(part.gram.count for part in a), has_kernels=has_kernels)
        return a

    parts = fold(rows, task, merge, design.work(dense_passes=int(not design.sparse)))
    if parts is None:
        return None
    if whole is not None and sum(part.gram.count for part in parts) < len(whole):
        whole = None
    sums = held_together(parts, rows.name, whole)
    if design.categories:
        sums = _without_unused(sums, design)
    sums.check_range()
    return sums
