"""Gram matrices and squared distances across the edges of tiles: 192 compiled, 512 in NumPy."""

import numpy as np
import pytest
from kernel_blocks import EPSILON, framed, integers
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from eqk._numerics import linalg
from eqk._numerics.block import Status


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("n", "m", "depth"), [(1, 1, 1), (191, 193, 3), (193, 192, 9), (5, 513, 2)]
)
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_rectangle_and_its_mirror(kernels, rng, n, m, depth, mirrored):
    a, b = integers(rng, n, depth), integers(rng, m, depth)
    (out, out_is_intact), (mirror, mirror_is_intact) = map(framed, map(np.ones, [(n, m), (m, n)]))
    status = kernels.gram_tiles(a, b, 0.5, out, mirror if mirrored else None, False, None, None)
    assert status == Status.OK
    assert_array_equal(out, 0.5 * a @ b.T)
    assert_array_equal(mirror, out.T if mirrored else 1)
    assert out_is_intact() and mirror_is_intact()


@pytest.mark.parametrize(("n", "order"), [(1, "C"), (192, "C"), (193, "F"), (513, "C")])
def test_a_square_is_exactly_symmetric(kernels, rng, n, order):
    a, out = rng.uniform(1, 2, (n, 7)), np.full((n, n), np.nan, order=order)
    assert kernels.gram_tiles(a, a, 0.3, out, out, True, None, None) == Status.OK
    assert_allclose(out, 0.3 * a @ a.T, rtol=9 * EPSILON)
    assert_array_equal(out, out.T)


@pytest.mark.parametrize("diagonal", [False, True])
def test_distances_between_close_points_keep_their_digits(kernels, rng, diagonal):
    x = rng.choice([-1e3, 1e3], (195, 3)) + 1e-6 * rng.normal(size=(195, 3))
    y = x if diagonal else x[::-1][:194].copy()
    out, centre = np.empty((len(x), len(y))), x.mean(axis=0)
    mirror = out if diagonal else None
    assert kernels.gram_tiles(x - centre, y - centre, -2, out, mirror, diagonal, x, y) == Status.OK
    assert_allclose(out, cdist(x, y, "sqeuclidean"), rtol=1e-14)


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_long_rows_are_written_past_the_cache_at_any_alignment(kernels, rng, turn):
    a, b = integers(rng, 75, 3), integers(rng, 2050, 3)
    out, is_intact = framed(np.ones((75, 2050)))
    sides = (a, b) if turn is np.asarray else (b, a)
    assert kernels.gram_tiles(*sides, 1, turn(out), None, False, None, None) == Status.OK
    assert_array_equal(out, a @ b.T)
    assert is_intact()
    for column in (0, 100, 191):
        a[0] = b[column] = 1e200
        status = kernels.gram_tiles(*sides, 1, turn(out), None, False, None, None)
        assert status == Status.NOT_FINITE
        b[column] = 1


def test_an_overflow_in_the_last_tile_is_reported(kernels):
    a, out = np.ones((193, 2)), np.empty((193, 193))
    a[-1] = 1e200
    assert kernels.gram_tiles(a, a, 1, out, None, False, None, None) == Status.NOT_FINITE


@pytest.mark.parametrize("n", [1, 384, 385])
def test_outer_gram_across_stripes(kernels, rng, n):
    a = integers(rng, n, 5)
    assert_array_equal(linalg.outer_gram(a), a @ a.T)
