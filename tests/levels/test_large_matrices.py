"""The shortcuts that only a wide rest takes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eqk._numerics.linalg import triangular_gram
from eqk._numerics.moments.submatrix import copy_entries


@pytest.mark.parametrize("order", [0, 1, 256, 600])
def test_a_triangle_times_its_transpose(order):
    r = np.triu(np.random.default_rng(0).integers(-4, 5, (order, order))).astype(float)
    assert_array_equal(triangular_gram(r), r @ r.T)


@pytest.mark.parametrize(
    "source", [np.r_[3, 1], np.r_[199, 5:120, 0, 130:190], np.arange(200)[::-1]]
)
def test_entries_are_copied_in_stretches_or_one_by_one(source):
    old, (new, expected) = np.arange(4e4).reshape(200, 200), np.zeros((2, 210, 210))
    rows, columns = (source, np.roll(np.arange(len(source)), 1)), (source, source + 7)
    copy_entries(old, new, rows, columns)
    expected[np.ix_(rows[1], columns[1])] = old[np.ix_(source, source)]
    assert_array_equal(new, expected)
