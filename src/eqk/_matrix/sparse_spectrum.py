"""The singular pairs of a sparse matrix A, from AAᵀ and without a dense copy of A.

Squaring costs small values their digits. Each route returns None if a wanted value would suffer.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from eqk._numerics.block import Array
from eqk._numerics.lapack import eigh
from eqk._numerics.sparse_rows import used_columns
from eqk._numerics.threads import interruptible
from eqk._support.machine import require_memory

SMALLEST = 1e-13  # singular value that is not zero, as a part of the largest
_RESOLVED = 1e-6  # eigenvalue of AAᵀ, as a part of the largest, that keeps ten digits
_TIED = 1e-12  # eigenvalues this close, as a part of the largest, differ by rounding alone
_LEAST_LANCZOS = 500  # rows; with fewer, the whole of AAᵀ is as quick
_ROWS_A_PAIR = 20  # likewise
_STRIDE = 64  # vectors to multiply at a time

Pairs = tuple[Array, Array]  # eigenvalues of AAᵀ, descending, and their vectors


def _largest_beyond(a: sparse.csr_array, known: Array, k: int) -> Pairs:
    """Return k pairs whose vectors are orthogonal to the known ones, to working precision."""
    order, transposed = a.shape[0], a.T

    def times(vector: Array) -> Array:
        image = a @ (transposed @ (vector - known @ (known.T @ vector)))
        return image - known @ (known.T @ image)

    start = np.random.default_rng(known.shape[1]).standard_normal(order)
    return eigsh(LinearOperator((order, order), times, dtype=np.float64), k, which="LA", v0=start)


def _by_lanczos(a: sparse.csr_array, k: int) -> Pairs | None:
    order = a.shape[0]
    require_memory(48 * k * order, f"{k:,} eigenvectors", "Ask for fewer, with k.")
    values, vectors = np.empty(0), np.empty((order, 0))
    try:
        more, theirs = _largest_beyond(a, vectors, k)
        # One run can miss copies of a repeated value, so look again until nothing larger is left.
        while not len(values) or more[0] > values[-1] + _TIED * values[0]:
            values, vectors = np.append(values, more), np.hstack([vectors, theirs])
            best = np.argsort(-values, kind="stable")[:k]
            values, vectors = values[best], vectors[:, best]
            more, theirs = _largest_beyond(a, vectors, 1)
    except ArpackError:
        return None
    return (values, vectors) if values[-1] > _RESOLVED * values[0] else None


def _are_null(a: sparse.csr_array, doubtful: Array, values: Array, vectors: Array) -> bool:
    """Return whether Aᵀ takes some vectors to zero, but for what rounding mixed in of the pairs."""
    for start in range(0, doubtful.shape[1], _STRIDE):
        images = a.T @ doubtful[:, start : start + _STRIDE]
        images -= a.T @ (vectors @ (vectors.T @ (a @ images) / values[:, None]))
        if np.linalg.norm(images, axis=0).max() > SMALLEST * np.sqrt(values[0]):
            return False
    return True


def _by_gram(a: sparse.csr_array, k: int | None) -> Pairs | None:
    order = a.shape[0]
    what = f"eigh, which decomposes a dense {order:,} × {order:,} matrix,"
    require_memory(40 * order * order, what, "Ask for a few pairs, with k.")
    values, vectors = interruptible(partial(eigh, (a @ a.T).toarray()), order)
    values, vectors = values[::-1], vectors[:, ::-1]
    count = np.count_nonzero(values[:k] > _RESOLVED * values[0])
    pairs = values[:count], np.ascontiguousarray(vectors[:, :count])
    return pairs if count == k or _are_null(a, vectors[:, count:], *pairs) else None


def singular_pairs(rows: sparse.csr_array, k: int | None) -> tuple[Array, Array] | None:
    """Return the largest singular values that are not zero, and their left vectors."""
    size = np.abs(rows.data).max(initial=0)
    if not size:
        return np.empty(0), np.empty((rows.shape[0], 0))
    _, rows = used_columns(rows)
    rows.data = rows.data / size  # so that no square leaves the range of a float
    is_tall = rows.shape[0] > rows.shape[1]
    a, pairs = rows.T.tocsr() if is_tall else rows, None
    if k is not None and a.shape[0] >= max(_LEAST_LANCZOS, _ROWS_A_PAIR * k):
        pairs = _by_lanczos(a, k)
    if (pairs := pairs or _by_gram(a, k)) is None:
        return None
    values, vectors = np.sqrt(pairs[0]), pairs[1]
    if is_tall:
        what = f"{len(values):,} eigenvectors of {rows.shape[0]:,} rows"
        require_memory(8 * len(values) * rows.shape[0], what, "Ask for fewer, with k.")
        vectors = rows @ (vectors / values)
    return size * values, vectors
