"""The norms of a matrix's rows: from sums where that keeps their digits, else from the entries."""

import numpy as np
from scipy import sparse

from eqk._matrix.factor import Factor
from eqk._matrix.row_pass import Recipe
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block
from eqk._numerics.moments.gram import Gram
from eqk._rows import Chunk

_SCRATCH_ENTRIES = 1 << 17
_LEAST_NORM, _MOST_NORM = 1e-140, 1e140


def _is_ordinary(norms: Array) -> Array:
    """Return which norms have squares well within the range of a float."""
    return (norms > _LEAST_NORM) & (norms < _MOST_NORM)


@np.errstate(all="ignore")
def lengths(rows: Array) -> Array:
    """Return each row's norm, even if its squares leave the range of a float."""
    found = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    extreme = np.flatnonzero(~_is_ordinary(found))
    extreme = extreme[rows[extreme].any(axis=1)]
    found[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0)
    return found


@np.errstate(all="ignore")
def sparse_lengths(rows: sparse.csr_array) -> Array:
    """Return the same for sparse rows, in which no cell has two entries."""
    found, filled = np.zeros(rows.shape[0]), np.flatnonzero(np.diff(rows.indptr))
    found[filled] = np.sqrt(np.add.reduceat(np.square(rows.data), rows.indptr[filled]))
    if not _is_ordinary(found[filled]).all():
        found[filled] = np.hypot.reduceat(np.abs(rows.data), rows.indptr[filled])
    return found


def from_fit(factor: Factor, queries: Array) -> Array | None:
    """Return the norms over all a factor's rows, if the sums of its fit give every one of them."""
    if factor.gram is None or factor.recipe.scale is not None or not factor.rows.is_whole:
        return None
    norms = factor.gram.norms(factor.recipe.shift, queries)
    return None if np.isnan(norms).any() else norms


def _by_entries(recipe: Recipe, chunk: Chunk, block: Block, queries: Array) -> Array:
    norms, matrix = np.zeros(len(queries)), np.ascontiguousarray(queries.T)
    for part in chunk.cut(max(256, _SCRATCH_ENTRIES // len(queries))):
        own = block
        if part is not chunk:
            rows = slice(part.start - chunk.start, part.start - chunk.start + part.n)
            own = recipe.plain_block(part)
            own = own._replace(scale=None if block.scale is None else block.scale[rows])
        entries = np.empty((len(queries), part.n))
        recipe.check(kernels().project(own, matrix, entries.T, 0.0), part)
        norms = np.hypot(norms, lengths(entries))
    return norms


def of_chunk(
    recipe: Recipe, chunk: Chunk, block: Block, queries: Array, squares: Array | None
) -> Array:
    """Return the norms over a chunk. `squares` are theirs as plainly summed, if that was done."""
    count, depth = queries.shape
    block, norms = block._replace(audited=False), np.full(count, np.nan)
    if squares is not None:
        norms = np.sqrt(squares)
        norms[~_is_ordinary(norms) & queries.any(axis=1)] = np.nan
    elif 3 * count > depth and chunk.n > 2 * depth:
        with np.errstate(all="ignore"):
            weights = None if block.scale is None else np.square(block.scale, dtype=np.float64)
        weighted = block._replace(weights=weights, scale=None, drop=True)
        gram, outcome = Gram.of(weighted, precise=False)
        if not outcome.status:
            norms = gram.norms(block.shift, queries)
    if (unknown := np.isnan(norms)).any():
        norms[unknown] = _by_entries(recipe, chunk, block, queries[unknown])
    return norms
