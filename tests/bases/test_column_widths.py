"""A width for each column, given or taken from the columns' spreads."""

import numpy as np
import pytest
from dense_model import assert_close

import eqk
from eqk.basis import Gaussian, RandomFourier

WIDTHS = [0.25, 250]
EACH = [Gaussian(centers=40, width=WIDTHS), RandomFourier(size=64, lengthscale=WIDTHS)]
FOUND = [Gaussian(centers=40), RandomFourier(size=64)]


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
    rescaled = RandomFourier(lengthscale=1)(x / WIDTHS)
    assert_close(RandomFourier(lengthscale=WIDTHS)(x), rescaled, 1e-13)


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


@pytest.mark.parametrize("basis", FOUND, ids=repr)
@pytest.mark.parametrize("odd", ["nothing", "an outlier", "a dead column", "a nearly dead column"])
def test_a_width_that_is_not_given_suits_every_column(basis, odd):
    x, y, truth = rows()
    alike = x / [1, 1000]
    in_one_unit = np.std(eqk.fit(alike, y, basis=basis).predict(alike) - truth)
    if odd == "an outlier":
        x[0, 0] = 9999
    elif odd != "nothing":
        x = np.column_stack([x, np.full(len(x), 7.0)])
        x[0, 2] += 1e6 * (odd == "a nearly dead column")
    error = np.std(eqk.fit(x, y, basis=basis).predict(x[1:]) - truth[1:])
    assert error < min(1.5 * in_one_unit, 0.15 * truth.std())


def test_given_centres_in_different_units_get_a_width_each():
    x, y, truth = rows()
    grid = np.mgrid[0:1:7j, 0:1000:7j].reshape(2, -1).T
    assert np.std(eqk.fit(x, y, basis=Gaussian(centers=grid)).predict(x) - truth) < 0.03
    oblong = np.mgrid[0:12, 0:3].reshape(2, -1).T
    assert Gaussian(centers=oblong) == Gaussian(centers=oblong, width=1)


def test_columns_that_are_alike_share_a_width():
    assert isinstance(Gaussian().settle(rows()[0] / [1, 700])._factors[0].width, float)


@pytest.mark.parametrize("basis", [RandomFourier(), Gaussian(centers=150)], ids=repr)
def test_raw_digits(basis):
    X, digit = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    post = eqk.fit(X[::2], np.eye(10)[digit[::2]], basis=basis)
    assert np.mean(post.predict(X[1::2]).argmax(axis=1) == digit[1::2]) > 0.95


@pytest.mark.parametrize("basis", FOUND, ids=repr)
def test_found_widths_ignore_order_and_dropped_rows_and_are_saved(basis, tmp_path):
    x, y, _ = rows()
    x[0], x[1], y[1] = 1e6, 1e6, np.nan
    post = eqk.fit(x, y, basis=basis, weights=np.minimum(np.arange(len(x)), 1), missing="drop")
    eqk.save(post, tmp_path / "model.eqk")
    settled = basis.settle(iter(np.array_split(x[:1:-1], 7)))
    assert eqk.load(tmp_path / "model.eqk").basis == settled


def test_a_given_lengthscale_needs_no_pass_and_no_distances():
    x, y, _ = rows()
    with pytest.raises(ValueError, match="is an iterator"):
        eqk.fit(iter([(x, y)]), basis=RandomFourier())
    with pytest.raises(ValueError, match="Give lengthscale"):
        RandomFourier().settle(np.ones((9, 2)))
    post = eqk.fit(iter([(x, y)]), basis=RandomFourier(size=32, lengthscale=1))
    assert post.basis == RandomFourier([0, 1], size=32, lengthscale=1)


def test_bad_widths_are_refused():
    for basis in Gaussian(width=[1, 2, 3]), RandomFourier(lengthscale=[]):
        with pytest.raises(ValueError, match="reads 2 columns"):
            basis.settle(rows()[0])
    with pytest.raises(ValueError, match="width must be finite and positive"):
        Gaussian(width=[1, 0])
