"""A width for each column, and the warning for one width over columns of different scales."""

import numpy as np
import pytest
from dense_model import assert_close

import eqk
from eqk.basis import Gaussian, RandomFourier

WIDTHS = [0.25, 250]
EACH = [Gaussian(centers=40, width=WIDTHS), RandomFourier(size=64, lengthscale=WIDTHS)]


def rows(n=2000):
    rng = np.random.default_rng(0)
    unit = rng.random((n, 2))
    truth = np.sin(5 * unit[:, 0]) + np.cos(4 * unit[:, 1])
    return unit * [1, 1000], truth + rng.normal(0, 0.1, n), truth


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_gaussian_features(backend, dtype):
    x = (rows(50)[0] * [3, 1] + [0, 1e9]).astype(dtype)
    centers = x[:7].astype(float)
    expected = np.exp(-0.5 * (((x[:, None] - centers) / WIDTHS) ** 2).sum(axis=2))
    assert_close(Gaussian(centers=centers, width=WIDTHS)(x), expected, 1e-13)
    alone = Gaussian(0, centers=centers[:, 0], width=[0.3])
    assert_close(alone(x), Gaussian(0, centers=centers[:, 0], width=0.3)(x), 1e-13)


def test_random_features_are_those_of_rescaled_columns(backend):
    x = rows(50)[0]
    assert_close(RandomFourier(lengthscale=WIDTHS)(x), RandomFourier()(x / WIDTHS), 1e-13)


@pytest.mark.parametrize("basis", EACH, ids=repr)
def test_learns_and_is_saved_and_updated(backend, basis, tmp_path):
    x, y, truth = rows()
    x[3, 0] = np.nan
    first = eqk.fit(x[:1000], y[:1000], basis=basis, missing="drop")
    eqk.save(first, tmp_path / "model.eqk")
    post = eqk.update(eqk.load(tmp_path / "model.eqk"), x[1000:], y[1000:])
    assert post.basis == first.basis
    assert "=(0.25, 250.0)" in repr(post.basis)
    assert np.std(post.predict(x[4:]) - truth[4:]) < 0.03


@pytest.mark.parametrize("basis", [Gaussian(), RandomFourier(size=32)], ids=repr)
def test_one_width_is_loud_only_over_different_scales(basis):
    x, y, _ = rows()
    with pytest.warns(eqk.DataWarning, match=r"each column, such as \w+=\[0.2\d, 2[45]0\]"):
        eqk.fit(x, y, basis=basis)
    alike = np.column_stack([x / [1, 200], np.ones(len(x))])
    alike[0], alike[1], y[1] = 1e6, 1e6, np.nan
    weights = np.minimum(np.arange(len(x)), 1)
    assert eqk.fit(alike, y, basis=basis, weights=weights, missing="drop").dof > 3


def test_one_pass_is_enough_and_sorted_batches_are_quiet():
    x, y, _ = rows()
    basis, parts = RandomFourier(size=32), np.array_split(np.argsort(x[:, 0]), 200)
    with pytest.warns(eqk.DataWarning, match="has one lengthscale"):
        eqk.fit(((x[part], y[part]) for part in parts), basis=basis)
    assert eqk.fit(((x[part] / [1, 1000], y[part]) for part in parts), basis=basis).dof > 3


def test_bad_widths_are_refused():
    for basis in Gaussian(width=[1, 2, 3]), RandomFourier(lengthscale=[]):
        with pytest.raises(ValueError, match="reads 2 columns"):
            basis.settle(rows()[0])
    with pytest.raises(ValueError, match="width must be finite and positive"):
        Gaussian(width=[1, 0])
