"""Rows that two flat categories separate between them, which their graph shows.

Write η as the height of a row's one level less that of its other. A target above the least keeps
the first from sinking below the second, and one below the most keeps it from rising above. Levels
that hold each other both ways form a strong component, and the rows between two such are separated.
"""

import operator
from collections import defaultdict
from graphlib import TopologicalSorter

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from eqk._design.part import Part
from eqk._design.response import Response
from eqk._engine import fold
from eqk._forms.training import Training
from eqk._forms.working import Working, limit_signs
from eqk._numerics.block import Array
from eqk._numerics.sparse_rows import sparse_rows
from eqk._rows import Chunk


def pulls_of(training: Training, working: Working, chunk: Chunk) -> Array:
    """Return whether each row counts and is above the least target, and whether below the most."""
    y, (least, most) = Response.targets_of(chunk), working.family.bounds
    assert y is not None
    pulls = np.column_stack([y > least, y < most])
    if (counted := working.design.counted(chunk, training.drop)) is not None:
        pulls &= counted[:, None]
    return pulls


def _heights(holds: sparse.csr_array) -> Array:
    """Return heights that rise along every edge between two strong components, and only those."""
    count, labels = csgraph.connected_components(holds, connection="strong")
    lows, highs = (labels[ends] for ends in holds.nonzero())
    below, heights, is_bridge = defaultdict(list), [0] * count, lows != highs
    for low, high in zip(lows[is_bridge].tolist(), highs[is_bridge].tolist(), strict=True):
        below[high].append(low)
    for high in TopologicalSorter(below).static_order():
        heights[high] = max((heights[low] + 1 for low in below[high]), default=0)
    return np.array(heights)[labels]


def escape(training: Training, working: Working, first: Part, second: Part) -> Array:
    """Return whole coefficients, whose η is 0 but in the rows that the two categories separate."""
    design = working.design

    def task(chunk: Chunk) -> sparse.csr_array:
        block = design.block(chunk, np.zeros(design.layout.order), drop=training.drop)
        pulls, rows = pulls_of(training, working, chunk), sparse_rows(block)[0]
        pulls[limit_signs(working.limits, block, None) != 0] = False
        a, b = rows[:, first.span], rows[:, second.span]
        up, down = (a[own].T @ b[own] for own in map(np.flatnonzero, pulls.T))
        return sparse.block_array([[None, down], [up.T, None]], format="csr")

    work = design.work(40 * design.nonzeros, per_task=8 * design.width, temporaries=design.nonzeros)
    holds, columns = fold(training.rows, task, operator.add, work), np.zeros(design.layout.depth)
    assert holds is not None
    heights = _heights(holds)
    columns[first.span], columns[second.span] = heights[: first.size], -heights[first.size :]
    return columns
