"""The graph of a sparse symmetric matrix, as its nodes are eliminated in rounds.

It lies in CSR rows, with each link in both of its rows and none from a node to itself.
"""

import numpy as np

from eqk._numerics.block import Array
from eqk._numerics.twins.shapes import check_shape, csr_input, require


def pick_round(starts: Array, columns: Array, candidates: Array, is_picked: Array) -> None:
    """Mark each candidate in turn, unless it is linked to one that was marked before it."""
    n = csr_input(starts, columns, None, len(starts) - 1).shape[0]
    check_shape((len(candidates),), candidates=candidates)
    check_shape((n,), is_picked=is_picked)
    require(((candidates >= 0) & (candidates < n)).all(), "a candidate must name a node")
    is_linked = np.zeros(n, dtype=bool)
    for node in candidates.tolist():
        if not is_linked[node]:
            is_picked[node] = is_linked[columns[starts[node] : starts[node + 1]]] = True


def _staying(numbers: Array, count: int) -> Array:
    stay = np.flatnonzero(numbers >= 0)
    is_count = np.array_equal(numbers[stay], np.arange(count))
    require(is_count, "numbers must count the nodes that stay")
    return stay


def fill_round(
    starts: Array,
    columns: Array,
    numbers: Array,
    fills: bool,
    out_starts: Array,
    out_columns: Array,
) -> None:
    """Write the graph of the nodes that stay, which `numbers` count from 0. The others have −1.

    If it `fills`, two that shared such another are linked. A row's links are in no set order.
    """
    graph = csr_input(starts, columns, None, len(starts) - 1)
    check_shape((graph.shape[0],), numbers=numbers)
    check_shape((len(out_starts),), out_starts=out_starts)
    check_shape((len(out_columns),), out_columns=out_columns)
    stay, gone = _staying(numbers, len(out_starts) - 1), np.flatnonzero(numbers < 0)
    left = graph[stay][:, stay]
    if fills:
        left = left + graph[stay][:, gone] @ graph[gone][:, stay]
    links = left.tocoo()
    is_link = links.row != links.col
    require(is_link.sum() <= len(out_columns), "the list must have room for every entry")
    out_starts[:] = np.searchsorted(links.row[is_link], np.arange(len(out_starts)))
    out_columns[: out_starts[-1]] = links.col[is_link]


def mirror_links(
    starts: Array,
    columns: Array,
    values: Array,
    numbers: Array,
    out_starts: Array,
    out_columns: Array,
    out_values: Array,
) -> None:
    """Write u + uᵀ among the nodes that `numbers` count, for a triangle u without its diagonal.

    Entries of 0 are left out, and a row's others are in no set order.
    """
    upper = csr_input(starts, columns, values, len(starts) - 1)
    check_shape((upper.shape[0],), numbers=numbers)
    check_shape((len(out_starts),), out_starts=out_starts)
    check_shape((len(out_columns),), out_columns=out_columns, out_values=out_values)
    stay = _staying(numbers, len(out_starts) - 1)
    links = (upper + upper.T)[stay][:, stay]
    require(links.nnz <= len(out_columns), "the list must have room for every entry")
    out_starts[:] = links.indptr
    out_columns[: links.nnz], out_values[: links.nnz] = links.indices, links.data
