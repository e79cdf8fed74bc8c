"""Decompositions that release the GIL, so that Ctrl-C and other threads are not kept waiting.

SciPy's Python wrappers of these routines hold it, so they serve only where a call is brief. NumPy's
do not, and the routines that NumPy lacks are called through the pointers that SciPy has for Cython.
"""

import ctypes
import functools
from collections.abc import Callable

import numpy as np
from scipy.linalg import cython_blas, cython_lapack, lapack

from eqk._numerics.block import Array
from eqk._numerics.threads import checkpoint

_SMALL = 1 << 14  # entries; SciPy's wrappers start sooner, and hold the GIL only for a moment

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def _routine(name: str) -> tuple[Callable[..., None], type]:
    """Return a routine, and the type of its integers."""
    capsule = (cython_blas if name == "dgemm" else cython_lapack).__pyx_capi__[name]
    signature = _capsule_name(capsule)  # such as "void (char *, int *, ...)"
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * signature.count(b"*"))
    is_wide = b"int64" in signature or b"long" in signature
    return prototype(_capsule_pointer(capsule, signature)), np.int64 if is_wide else np.int32


def _cells(integer: type, *arguments: bytes | int | float | Array) -> list[Array]:
    return [np.asarray(a, integer if isinstance(a, int) else None) for a in arguments]


def _call(name: str, *arguments: bytes | int | float | Array) -> int:
    """Pass every argument by reference, arrays in Fortran's order, and return the last, `info`."""
    checkpoint()
    routine, integer = _routine(name)
    cells = _cells(integer, *arguments, 0)
    routine(*(cell.ctypes.data for cell in cells))
    return int(cells[-1])


def eigh(a: Array) -> tuple[Array, Array]:
    """Return a symmetric matrix's eigenvalues, ascending, and its eigenvectors as columns."""
    checkpoint()
    return np.linalg.eigh(a)


def svd(a: Array, *, full: bool = False) -> tuple[Array, Array, Array]:
    """Return U, s and Vᵀ by divide and conquer. Raise LinAlgError if that does not converge."""
    if 0 < a.size <= _SMALL:
        left, values, right, failed = lapack.dgesdd(a, full_matrices=full)
        if failed:
            raise np.linalg.LinAlgError("SVD did not converge")
        return left, values, right
    checkpoint()
    return np.linalg.svd(a, full_matrices=full)


def graded_svd(a: Array) -> tuple[Array, Array, Array]:
    """Return the thin U, s and Vᵀ by QR iteration, which finds a graded matrix's least values."""
    a = np.array(a, np.float64, order="F")
    (m, n), k = a.shape, min(a.shape)
    left, values, right = np.empty((m, k), order="F"), np.empty(k), np.empty((k, n), order="F")
    arguments = (b"S", b"S", m, n, a, m, values, left, m, right, k)
    wanted = np.empty(1)
    _call("dgesvd", *arguments, wanted, -1)
    work = np.empty(int(wanted[0]))
    if _call("dgesvd", *arguments, work, len(work)):
        raise np.linalg.LinAlgError("SVD did not converge")
    return left, values, right


def pivoted_cholesky(a: Array, tolerance: float) -> tuple[Array, Array, int]:
    """Overwrite a's upper triangle with R, where RᵀR = a[order][:, order] in R's first `rank` rows.

    Return R, whose other entries mean nothing, `order` and `rank`.
    """
    a, integer = np.ascontiguousarray(a, np.float64), _routine("dpstrf")[1]
    n = len(a)
    order: Array = np.zeros(n, integer)
    rank: Array = np.zeros((), integer)
    _call("dpstrf", b"L", n, a.T, max(n, 1), order, rank, float(tolerance), np.empty(2 * n))
    return a, order - 1, int(rank)


def stacked_triangle(top: Array, below: Array) -> Array:
    """Return the triangular factor of a triangle `top` over a few rows."""
    return np.ascontiguousarray(lapack.dtpqrt(0, min(32, below.shape[1]), top, below)[0])


def stacked_least_squares(diagonal: Array, r: Array, right: Array) -> tuple[Array, Array, Array]:
    """Factor a diagonal over a triangle as Q·R. Return R, and both halves of Qᵀ·[0; right]."""
    n, columns = right.shape
    block, top, upper = min(32, n), np.diag(diagonal).T, np.zeros(right.shape, order="F")
    if max(r.size, right.size) <= _SMALL:
        top, vectors, reflectors, _ = lapack.dtpqrt(n, block, top, r)
        upper, lower, _ = lapack.dtpmqrt(n, vectors, reflectors, upper, right, "L", "T")
        return top, upper, lower
    vectors, lower = np.array(r, np.float64, order="F"), np.array(right, np.float64, order="F")
    reflectors, work = np.empty(block * n), np.empty(block * max(n, columns))
    _call("dtpqrt", n, n, n, block, top, n, vectors, n, reflectors, block, work)
    q = (n, n, block, vectors, n, reflectors, block)
    _call("dtpmqrt", b"L", b"T", n, columns, *q, upper, n, lower, n, work)
    return top, upper, lower


def subtract_product(c: Array, a: Array, b: Array) -> None:
    """Subtract a·bᵀ from c in place, with no temporary. c is float64, and its rows contiguous."""
    a, b = np.ascontiguousarray(a, np.float64), np.ascontiguousarray(b, np.float64)
    (m, k), n, stride = a.shape, len(b), c.strides[0] // c.itemsize
    if not (c.size and k):
        return
    assert (c.shape, b.shape, c.dtype) == ((m, n), (n, k), np.float64)
    assert stride >= n
    assert n == 1 or c.strides[1] == c.itemsize
    routine, integer = _routine("dgemm")
    cells = _cells(integer, b"T", b"N", n, m, k, -1.0, b, k, a, k, 1.0, c, stride)
    routine(*(cell.ctypes.data for cell in cells))


def reflectors(a: Array) -> tuple[Array, Array, Array]:
    """Return V, T and the thin R of a narrow panel's QR decomposition, where Q = I − V·T·Vᵀ."""
    k = min(a.shape)
    a, t, _ = lapack.dgeqrt(k, a)
    r, v = np.triu(a[:k]), a[:, :k]
    v[:k] = np.tril(v[:k], -1) + np.eye(k)
    return v, np.triu(t), r


def solve_band(band: Array, right: Array) -> tuple[float, Array]:
    """Return log det B and B⁻¹·right, spoiling `band`, which has B[j + i, j] at [j, i].

    Raise LinAlgError unless B is positive definite.
    """
    band, x = np.ascontiguousarray(band, np.float64), np.array(right, np.float64, order="F")
    n, diagonals = band.shape
    if _call("dpbsv", b"L", n, diagonals - 1, x.shape[1], band.T, diagonals, x, n):
        raise np.linalg.LinAlgError("The band is not positive definite.")
    return float(2 * np.log(band[:, 0]).sum()), x
