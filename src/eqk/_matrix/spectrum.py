"""The eigenpairs of a symmetric lazy matrix ΨΨᵀ, which are the singular pairs of Ψ."""

from functools import partial

import numpy as np

from eqk._matrix.factor import Factor
from eqk._matrix.product import Product
from eqk._matrix.sparse_spectrum import SMALLEST, singular_pairs
from eqk._numerics.block import Array, Block, Tally, dense_block
from eqk._numerics.lapack import svd
from eqk._numerics.linalg import cholesky, invert_triangular
from eqk._numerics.moments.gram import Gram, Route
from eqk._numerics.threads import interruptible, one_blas_thread, run_all
from eqk._rows import Chunk
from eqk._support.errors import overflow
from eqk._support.machine import require_memory

_STRIDE = 1 << 15  # rows of the vectors to work on at a time
_NEAR_TIE = 1e-6  # relative, and far above rounding, which must not decide a sign
_WIDEST_RANGE = 30  # of singular values; beyond it, rounding leaves the vectors less orthogonal


def _stand_in(factor: Factor) -> Array:
    """Return a few rows B with BᵀB = ΨᵀΨ, in one pass."""
    whiten, recipe, rank = factor.whitener(), factor.recipe, factor.rank
    is_raw = factor.root is None and recipe.scale is None

    def task(chunk: Chunk, block: Block) -> tuple[Gram, Tally | None]:
        tally = None
        if not is_raw:
            tally = whiten(chunk, block, rows := np.empty((chunk.n, rank)))
            block = dense_block(rows)
        gram, outcome = Gram.along(Route.WATCHED, block, alone=True)
        recipe.check(outcome, chunk)
        return gram, tally

    cost = Gram.cost(rank + 1, rank)
    work = recipe.design.work(temporaries=0 if is_raw else rank, **cost)
    gram = factor.fold(task, Gram.absorb, work) or Gram.empty(rank + 1)
    if len(gram.overflowed()):
        raise overflow()
    rows = gram.triangle().inputs
    return (rows + rows[:, :1] * gram.shift[: gram.depth])[:, 1:]


def _leading(matrix: Array, k: int | None) -> tuple[Array, Array]:
    """Return the largest singular values that are not zero, and their right vectors."""
    if not matrix.size:
        return np.empty(0), np.empty((matrix.shape[1], 0))
    _, values, right = interruptible(partial(svd, matrix), min(matrix.shape))
    values = values[values > SMALLEST * values[0]][:k]
    return values, right[: len(values)].T


def _strides(vectors: Array) -> list[Array]:
    return [vectors[start : start + _STRIDE] for start in range(0, len(vectors), _STRIDE)]


def _orthonormalise(vectors: Array) -> None:
    """Take out, in place, what rounding mixed into the vectors of small eigenvalues."""
    parts = map(np.nan_to_num, _strides(vectors))
    correction = invert_triangular(cholesky(sum(part.T @ part for part in parts)))  # type: ignore[arg-type]
    for part in _strides(vectors):
        part[:] = part @ correction


def _peaks(part: Array) -> Array:
    return np.fmax.reduce(np.abs(part.T, order="C"), axis=1)


def _fix_signs(vectors: Array) -> None:
    """Make each vector's largest entry positive; of near ties, the first."""
    parts, signs = _strides(vectors), np.ones(vectors.shape[1])
    is_light = len(parts) == 1
    peaks = np.array(run_all((partial(_peaks, part) for part in parts), light=is_light))
    for j, large in enumerate((1 - _NEAR_TIE) * np.fmax.reduce(peaks)):
        column = parts[int(np.argmax(peaks[:, j] >= large))][:, j]
        if column[np.argmax(np.abs(column) >= large)] < 0:
            signs[j] = -1
    if signs.min() < 0:
        run_all((partial(np.multiply, part, signs, part) for part in parts), light=is_light)


def _require_room(rows: int, columns: int) -> None:
    """Refuse a decomposition that cannot fit, with its copies and its workspace."""
    what = f"eigh, which decomposes a dense {rows:,} × {columns:,} matrix,"
    advice = (
        "Slice the matrix to fewer rows, or find a few pairs from its products, with "
        "scipy.sparse.linalg.eigsh."
    )
    require_memory(8 * (4 * rows * columns + 4 * rows * rows), what, advice)


def _held(product: Product, factor: Factor, count: int) -> Array:
    """Return the factor's rows, without the sparse columns that none of them uses."""
    _require_room(count, factor.shared)
    if not product.is_split:
        return factor.held()
    split = product.split(factor).held()
    _require_room(count, factor.shared + len(np.unique(split.tail.indices)))
    return split.compact()


def _sparse_pairs(product: Product, factor: Factor, k: int | None) -> tuple[Array, Array] | None:
    """Return the singular pairs of plain sparse rows, unless they are too many to hold."""
    rows = factor.rows
    if not product.is_split or factor.root is not None or not rows.source.replayable:
        return None
    if not rows.in_memory and rows.count() > factor.rank:
        return None
    return singular_pairs(product.split(factor).held().tail, k)


def eigh(product: Product, k: int | None) -> tuple[Array, Array]:
    """Solve the smaller of the N×N and M×M problems."""
    factor = product.symmetric_factor
    if factor is None:
        raise ValueError(
            "eigh needs a symmetric matrix: a kernel of some rows with themselves, as from "
            "kern(X) or post.kernel(X), sliced the same way on both axes."
        )
    with one_blas_thread:
        pairs = _sparse_pairs(product, factor, k)
        count = factor.rows.known_count
        if pairs is not None:
            values, vectors = pairs
        elif count is not None and count <= factor.rank:
            rows = _held(product, factor, count)
            values, vectors = _leading(np.nan_to_num(rows).T, k)
            vectors = np.where(np.isnan(rows[:, :1]), np.nan, vectors)
        else:
            _require_room(factor.rank, factor.rank)
            values, right = _leading(_stand_in(factor), k)
            what = f"{len(values):,} eigenvectors of {count or 0:,} rows"
            require_memory(8 * len(values) * (count or 0), what, "Ask for fewer, with k.")
            vectors = factor.project(factor.lifted(right / values), lazy=False)
            if len(values) and values[0] > _WIDEST_RANGE * values[-1]:
                _orthonormalise(vectors)
        if vectors.size:
            _fix_signs(vectors)
    with np.errstate(over="ignore"):
        values = product.scale * values**2
    if np.isinf(values).any():
        raise overflow()
    return values, vectors
