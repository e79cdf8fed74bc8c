"""Squared distances keep their digits where ‖x‖² + ‖y‖² − 2·xᵀy loses them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import eqk

pytestmark = pytest.mark.usefixtures("backend")


def normal(n, m):
    return np.random.default_rng(n).normal(size=(n, m))


CLOUDS = {
    "plain": lambda x: x,
    "offset": lambda x: x + 1.7e9,
    "far clusters": lambda x: x + 1e8 * (np.arange(len(x)) % 3 - 1)[:, None],
    "clusters of every size": lambda x: x + 10.0 ** (np.arange(len(x)) % 9)[:, None],
    "near duplicates": lambda x: np.resize(x[:5], x.shape) + 1e-9 * x,
    "duplicates": lambda x: np.resize(x[:5], x.shape),
    "tiny": lambda x: x * 1e-140,
    "huge": lambda x: x * 1e140,
    "float32": lambda x: (x + 1e4).astype(np.float32),
    "uint8": lambda x: (np.abs(x) * 60).astype(np.uint8),
}


@pytest.mark.parametrize("m", [1, 3, 70])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_every_pair_has_its_digits(cloud, m):
    X = CLOUDS[cloud](normal(120, m))
    expected = cdist(X.astype(float), X.astype(float), "sqeuclidean")
    own = eqk.squared_distances(X)
    assert_allclose(own, expected, rtol=1e-9, atol=0)
    assert_array_equal(own, own.T)
    assert_allclose(eqk.squared_distances(X[:50], X[30:]), expected[:50, 30:], rtol=1e-9, atol=0)


def test_many_tiles():
    X = CLOUDS["far clusters"](normal(2_100, 4))
    distances, expected = eqk.squared_distances(X), cdist(X, X, "sqeuclidean")
    assert (np.abs(distances - expected) <= 1e-9 * expected).all()
    assert np.array_equal(distances, distances.T)


@pytest.mark.parametrize("others", [[], [0.0, 0.25, -1.0]])
def test_timestamps_a_second_apart(others):
    X = np.array([1.7e9, 1.7e9 + 1, *others])[:, None]
    assert eqk.squared_distances(X)[0, 1] == 1
    assert eqk.squared_distances(X, X.copy())[1, 0] == 1


def test_two_points_give_a_number():
    distance = eqk.squared_distances([1.7e9, 0], [1.7e9 + 3, 4])
    assert isinstance(distance, float)
    assert distance == 25


def test_no_rows():
    assert eqk.squared_distances(np.empty((0, 3)), normal(4, 3)).shape == (0, 4)
    assert eqk.squared_distances(np.empty((0, 3))).shape == (0, 0)


def test_out_may_be_a_memmap(tmp_path):
    X, Y = normal(30, 3), normal(20, 3)
    out = np.memmap(tmp_path / "distances", float, "w+", shape=(30, 20))
    assert eqk.squared_distances(X, Y, out=out) is out
    assert_allclose(out, cdist(X, Y, "sqeuclidean"), rtol=1e-10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Y": np.ones((2, 4))}, r"3.*4|4.*3"),
        ({"Y": [[0, 0, 0], [0, 0, np.nan]]}, r"Y .*row 1, column 2"),
        ({"Y": np.full((2, 3), 1e200)}, "overflow"),
        ({"out": np.empty((5, 4))}, "out"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        eqk.squared_distances(normal(5, 3), **arguments)


def test_a_result_past_memory_is_refused():
    with pytest.raises(MemoryError, match="TB"):
        eqk.squared_distances(np.broadcast_to(1.0, (2_000_000, 2)))
