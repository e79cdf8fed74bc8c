"""Factors and solves across the edges of the kernels' blocks (64) and `linalg`'s tiles (256).

Each problem is made from its answer, in small integers with pivots that are powers of two, so that
every step is exact.
"""

import functools

import numpy as np
import pytest
from kernel_blocks import EPSILON, framed, integers
from numpy.testing import assert_array_equal

import eqk
from eqk._numerics import linalg


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@functools.cache
def problem(order):
    """Return R and RᵀR."""
    rng = np.random.default_rng(order)
    r = np.triu(integers(rng, order, order), 1) + np.diag(rng.choice([64.0, 128.0], order))
    a = r.T @ r
    r.flags.writeable = a.flags.writeable = False
    return r, a


def upper_only(a):
    return np.where(np.tri(len(a), k=-1, dtype=bool), np.nan, a)


def spoiled(order, column, pivot):
    """Return a matrix whose factorisation meets this squared pivot at a column."""
    r, a = problem(order)
    a = a.copy()
    a[column, column] += pivot - r[column, column] ** 2
    return a


@pytest.mark.parametrize("order", [0, 1, 2, 63, 64, 65, 128, 129, 193])
def test_cholesky_kernel(kernels, order):
    r, a = problem(order)
    view, is_intact = framed(upper_only(a))
    assert kernels.cholesky(view) == -1
    assert_array_equal(view, r)
    assert is_intact()


@pytest.mark.parametrize("pivot", [0, -1, np.nan, np.inf])
def test_cholesky_kernel_returns_the_failing_column(kernels, pivot):
    columns = [0, 63, 64, 127, 128, 129]
    assert [kernels.cholesky(spoiled(130, column, pivot)) for column in columns] == columns


@pytest.mark.parametrize(
    ("order", "k"), [(0, 2), (3, 0), (1, 1), (64, 3), (65, 1), (193, 9), (3, 8), (7, 16), (62, 59)]
)
@pytest.mark.parametrize("transpose", [False, True])
def test_solve_triangular_kernel(kernels, rng, order, k, transpose):
    r, x = problem(order)[0], integers(rng, order, k)
    b, is_intact = framed((r.T if transpose else r) @ x)
    assert kernels.solve_triangular(framed(upper_only(r))[0], b, transpose) == -1
    assert_array_equal(b, x)
    assert is_intact()


@pytest.mark.parametrize(("depth", "above", "n"), [(1, 0, 1), (5, 0, 65), (64, 7, 1), (9, 70, 33)])
def test_eliminate_kernel(kernels, rng, depth, above, n):
    rows, before = integers(rng, depth, above + n), integers(rng, above + n, n)
    c, is_intact = framed(before)
    kernels.eliminate(framed(rows)[0], c)
    i, j = np.indices(c.shape)
    assert_array_equal(c, np.where(i <= above + j, before - (rows.T @ rows)[:, above:], before))
    assert is_intact()


@pytest.mark.parametrize("order", [0, 1, 255, 256, 257, 513])
def test_tiled_cholesky(kernels, order):
    r, a = problem(order)
    given = upper_only(a)
    assert np.array_equal(linalg.cholesky(given), r)
    assert np.array_equal(given, upper_only(a), equal_nan=True)
    assert linalg.cholesky(given, overwrite=True) is given
    assert np.array_equal(given, r)


@pytest.mark.parametrize("column", [0, 255, 256, 321, 512])
def test_tiled_cholesky_names_the_failing_column(kernels, column):
    with pytest.raises(linalg.SingularError, match=f"at column {column}") as caught:
        linalg.cholesky(spoiled(513, column, 0))
    assert caught.value.column == column


def test_tiled_cholesky_of_inexact_numbers_is_stable_and_ignores_the_thread_count(kernels):
    a, factors = problem(513)[1] / 3, []
    for threads in (1, 3):
        with eqk.config(threads=threads):
            factors.append(linalg.cholesky(a))
    assert np.array_equal(*factors)
    lengths = np.sqrt(a.diagonal())
    bound = len(a) * EPSILON * np.outer(lengths, lengths)
    assert (np.abs(factors[0].T @ factors[0] - a) <= bound).all()


@pytest.mark.parametrize("shape", [(1,), (257,), (257, 2), (65, 256), (65, 257), (3, 513)])
def test_tiled_solves(kernels, rng, shape):
    (r, a), x = problem(shape[0]), integers(rng, *shape)
    assert_array_equal(linalg.solve_triangular(r, r @ x), x)
    assert_array_equal(linalg.solve_triangular(r, r.T @ x, transpose=True), x)
    b = np.asfortranarray(a @ x)
    assert_array_equal(linalg.solve(r, b), x)
    assert_array_equal(b, a @ x)


@pytest.mark.parametrize("order", [1, 256, 257, 513])
def test_tiled_inverse(kernels, order):
    r = problem(order)[0]
    inverse = linalg.invert_triangular(r)
    assert not np.tril(inverse, -1).any()
    bound = order * EPSILON * np.abs(r) @ np.abs(inverse)
    assert (np.abs(r @ inverse - np.eye(order)) <= bound).all()


@pytest.mark.parametrize(("column", "pivot"), [(0, 0), (64, np.nan), (255, np.inf), (256, 0)])
def test_solves_name_the_singular_column(kernels, column, pivot):
    r = problem(257)[0].copy()
    r[column, column] = pivot
    for solve in (
        lambda: linalg.solve(r, np.ones(257)),
        lambda: linalg.solve_triangular(r, np.ones((257, 300))),
        lambda: linalg.invert_triangular(r),
    ):
        with pytest.raises(linalg.SingularError) as caught:
            solve()
        assert caught.value.column == column
