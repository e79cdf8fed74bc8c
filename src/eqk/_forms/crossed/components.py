"""The dependence that a graph shows, with no arithmetic.

Where two flat categories fall into parts that no row joins, each part can raise the one's effects
and lower the other's. One level of each part is therefore fixed at 0.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from eqk._design.part import Part
from eqk._forms.dependence import LEAST_DEPARTURE
from eqk._forms.null import irregular
from eqk._numerics.block import Array


class Open(NamedTuple):
    """Levels to fix, and irregular sums of the directions that they stand for."""

    inputs: Array
    combinations: Array  # a row for each input of the model


def _links(upper: sparse.csr_array, first: slice, second: slice) -> tuple[Array, Array]:
    """Return the pattern of a block."""
    starts = upper.indptr[first.start : first.stop + 1]
    own = slice(starts[0], starts[-1])
    others = upper.indices[own] - second.start
    is_kept = (others >= 0) & (others < second.stop - second.start) & (upper.data[own] != 0)
    if is_kept.all():
        return starts - starts[0], others
    return np.append(0, np.cumsum(is_kept))[starts - starts[0]], others[is_kept]


def _labels(upper: sparse.csr_array, first: slice, second: slice) -> tuple[int, Array, Array]:
    """Return the number of parts, and the part of each level of either category."""
    if second.start < first.start:
        count, of_second, of_first = _labels(upper, second, first)
        return count, of_first, of_second
    starts, others = _links(upper, first, second)
    counts, labels = np.diff(starts), np.arange(second.stop - second.start, dtype=np.int32)
    # A level of the first joins those of the second that it meets, so only they need be a graph.
    heads, is_used = np.zeros(len(counts), others.dtype), counts > 0
    heads[is_used] = others.take(starts[:-1][is_used])
    # Each one's second link does most of that, after which few of the rest join anything.
    count, seconds = len(labels), others.take(starts[:-1][counts > 1] + 1)
    for a, b in ((heads[counts > 1], seconds), (np.repeat(heads, counts), others)):
        if count > 1:
            a, b = labels.take(a), labels.take(b)
            joins = np.flatnonzero(a != b)
            graph = sparse.coo_array((np.ones(len(joins)), (a[joins], b[joins])), (count, count))
            count, joined = csgraph.connected_components(graph, directed=False)
            labels = joined[labels]
    of_first = np.where(is_used, labels[heads], count + np.cumsum(~is_used) - 1)
    return count + int(np.count_nonzero(~is_used)), of_first, labels


def between(
    upper: sparse.csr_array,
    parts: tuple[Part, Part],
    squares: Array,
    is_free: Array,
    has_intercept: bool,
    n_probes: int,
) -> Open:
    """Fix levels of the second of two categories, given all the inputs' pairs and squares."""
    first, second = (part.span for part in parts)
    count, of_first, of_second = _labels(upper, first, second)
    # The heaviest level is the best linked. A part that holds a reference is fixed already.
    most, heaviest = np.zeros(count), np.full(count, -1)
    np.maximum.at(most, of_second, squares[second])
    levels = np.flatnonzero(squares[second] == most[of_second])
    np.maximum.at(heaviest, of_second[levels], levels)
    heaviest[of_second[~is_free[second] | (squares[second] == 0)]] = -1
    references = of_first[~is_free[first]]
    if not has_intercept or len(references) > 1:  # which could take the place of one
        heaviest[references] = -1
    shares = np.zeros((count, n_probes))
    is_open, series = heaviest >= 0, 3 + parts[1].place
    shares[is_open] = irregular(int(is_open.sum()), n_probes, series=series) / LEAST_DEPARTURE
    combinations = np.zeros((len(is_free), n_probes))
    combinations[0] = shares[references].sum(axis=0)  # and out of every level of the first
    combinations[first] = (shares - combinations[0]).take(of_first, axis=0)
    combinations[second] = -shares[of_second]
    return Open(second.start + heaviest[is_open], combinations)
