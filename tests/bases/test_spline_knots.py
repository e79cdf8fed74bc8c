"""Knots at quantiles, and the warnings for knots that do not suit the rows."""

import numpy as np
import pytest
from dense_model import assert_close
from numpy.testing import assert_array_equal

import eqk
from eqk.basis import Categorical, Spline

QUANTILE = Spline(knots="quantile")


def log_normal(n=5000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 2, (n, 1))
    return x, np.log(x[:, 0]) + rng.normal(0, 0.3, n)


def wave(low, high, n=2000):
    rng = np.random.default_rng(n)
    t = rng.uniform(low, high, (n, 1))
    return t, np.sin(t[:, 0] / 10) + rng.normal(0, 0.1, n)


def breaks_of(basis):
    return basis.terms[0]._knots[3:-3]


@pytest.mark.parametrize("seed", range(3))
def test_quantile_knots_follow_a_skewed_column(backend, seed):
    x, y = log_normal(seed=seed)
    with pytest.warns(eqk.DataWarning, match='few of its 17 pieces.*knots="quantile"'):
        eqk.fit(x, y, basis=Spline())
    errors = eqk.fit(x, y, basis=QUANTILE).predict(x) - np.log(x[:, 0])
    assert np.sqrt(np.mean(errors**2)) < 0.1


@pytest.mark.parametrize("size", [4, 6, 8, 10, 12, 20, 50])
@pytest.mark.parametrize("draw", ["random", "standard_normal", "standard_exponential"])
def test_even_knots_are_quiet_on_ordinary_columns(draw, size):
    rng = np.random.default_rng(0)
    x = getattr(rng, draw)((20_000, 1))
    post = eqk.fit(x, x[:, 0] + rng.normal(0, 0.1, len(x)), basis=Spline(size=size))
    assert_close(post.predict(x), x[:, 0], 0.02)


@pytest.mark.parametrize(
    "reshape", [np.log, lambda x: -x, lambda x: x**10, lambda x: 1e9 + np.log(x), np.float32]
)
def test_pieces_hold_equal_shares_at_any_scale(reshape):
    x = reshape(log_normal(50_000)[0])
    counts = np.histogram(x, breaks_of(QUANTILE.settle(x)))[0]
    assert_close(counts, np.array([0.5, *[1] * 15, 0.5]) * len(x) / 16, 0.02)


def test_knots_do_not_depend_on_order_or_batches():
    x = log_normal(60_000)[0] - 1
    expected = breaks_of(QUANTILE.settle(x))
    for rows, parts in [(x[::-1], 2), (np.sort(x, axis=0), 3), (x, 50)]:
        assert_array_equal(breaks_of(QUANTILE.settle(iter(np.array_split(rows, parts)))), expected)
    with eqk.config(threads=1):
        assert_array_equal(breaks_of(QUANTILE.settle(x)), expected)


def test_knots_are_the_same_on_dask():
    da = pytest.importorskip("dask.array")
    x, y = log_normal(30_000)
    post = eqk.fit(da.from_array(x, chunks=9000), da.from_array(y, chunks=9000), basis=QUANTILE)
    assert post.basis == QUANTILE.settle(x)


def test_rows_that_do_not_count_move_no_knot():
    x, y = log_normal()
    weights = np.ones(len(x))
    weights[:500], y[500:1000], x[1000:1100] = 0, np.nan, np.nan
    x[:1000] *= 1000
    post = eqk.fit(x, y, basis=QUANTILE, weights=weights, missing="drop")
    assert post.basis == QUANTILE.settle(x[1100:])


def test_ties_give_fewer_pieces(backend):
    x, y = log_normal()
    x = np.clip(np.round(x), 0, 3)
    post = eqk.fit(x, y, basis=QUANTILE)
    assert_array_equal(breaks_of(post.basis), [0, 1, 2, 3])
    assert len(post.coef) == 6
    with pytest.raises(ValueError, match="is constant"):
        QUANTILE.settle(np.ones((9, 1)))


def test_quantile_knots_are_saved_merged_and_printed(backend, tmp_path):
    x, y = log_normal()
    basis = QUANTILE.settle(x)
    eqk.save(eqk.fit(x[:2500], y[:2500], basis=basis), tmp_path / "model.eqk")
    post = eqk.update(eqk.load(tmp_path / "model.eqk"), x[2500:], y[2500:])
    assert_close(post.predict(x), eqk.fit(x, y, basis=QUANTILE).predict(x), 1e-6)
    assert repr(QUANTILE) == "Spline(0, size=20, knots='quantile')"
    assert repr(basis) == "Spline(0, size=20, knots=<24 knots>)"
    assert Spline() != QUANTILE
    with pytest.raises(ValueError, match="knots must be one of 'quantile'"):
        Spline(knots="quantiles")


@pytest.mark.parametrize("basis", [Spline(), QUANTILE, Spline(size=4), Spline(size=60)], ids=repr)
@pytest.mark.parametrize("later", [(100, 200), (-100, 0)])
def test_many_rows_beyond_the_range_are_loud(basis, later, tmp_path):
    eqk.save(eqk.fit(*wave(0, 100), basis=basis), tmp_path / "model.eqk")
    post = eqk.load(tmp_path / "model.eqk")
    with pytest.warns(eqk.DataWarning, match="many rows lie well beyond"):
        eqk.update(post, *wave(*later))
    with pytest.warns(eqk.DataWarning, match="many rows lie well beyond"):
        eqk.fit(post.moments + eqk.accumulate(*wave(*later), basis=post.basis))
    with pytest.warns(eqk.DataWarning, match="many rows lie well beyond"):
        eqk.fit(*wave(*later), basis=post.basis)


@pytest.mark.parametrize("basis", [Spline(), QUANTILE, Spline(size=60)], ids=repr)
def test_a_smaller_overshoot_is_loud_too(basis):
    with pytest.warns(eqk.DataWarning, match="many rows lie well beyond"):
        eqk.update(eqk.fit(*wave(0, 100), basis=basis), *wave(100, 130, 300))


@pytest.mark.parametrize("basis", [Spline(), QUANTILE], ids=repr)
@pytest.mark.parametrize("later", [(0, 100), (-2, 102), (150, 200, 5), (1e4, 2e4, 3)])
def test_stragglers_and_predictions_are_quiet(basis, later):
    post = eqk.update(eqk.fit(*wave(0, 100, 200), basis=basis), *wave(*later))
    assert np.isfinite(post.predict(wave(100, 200)[0])).all()


@pytest.mark.parametrize("other", [Categorical(1), Spline(1, size=5)], ids=repr)
def test_a_spline_in_a_product_is_judged_too(other):
    def with_group(t, y):
        return np.column_stack([t, np.arange(len(t)) % 3]), y

    post = eqk.fit(*with_group(*wave(0, 100)), basis=Spline(0) * other)
    eqk.update(post, *with_group(*wave(1e3, 2e3, 3)))
    with pytest.warns(eqk.DataWarning, match="many rows lie well beyond"):
        eqk.update(post, *with_group(*wave(100, 200)))
    with pytest.warns(eqk.DataWarning, match='knots="quantile"'):
        eqk.fit(*with_group(*log_normal()), basis=Spline(0) * other)
    assert eqk.fit(*with_group(*log_normal()), basis=QUANTILE * other).beta > 9


def test_knots_that_were_given_are_quiet():
    basis = Spline(knots=np.arange(-30.0, 131, 10))
    assert eqk.update(eqk.fit(*wave(0, 5), basis=basis), *wave(100, 200)).basis == basis
