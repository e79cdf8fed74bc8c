"""Knots at quantiles, and rows that lie beyond the knots."""

import numpy as np
import pytest
from dense_model import DenseModel, assert_close, assert_matches_dense, spline_term
from numpy.testing import assert_array_equal

import eqk
from eqk.basis import Categorical, Gaussian, Sigmoid, Spline

EVEN, QUANTILE = Spline(knots="even"), Spline(knots="quantile")


def log_normal(n=5000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 2, (n, 1))
    return x, np.log(x[:, 0]) + rng.normal(0, 0.3, n)


def wave(low, high, n=2000):
    rng = np.random.default_rng(n)
    t = rng.uniform(low, high, (n, 1))
    return t, np.sin(t[:, 0] / 10) + rng.normal(0, 0.1, n)


def error(post, x, truth):
    return np.sqrt(np.mean((post.predict(x) - truth) ** 2))


def breaks_of(basis):
    return basis.terms[0]._factors[0].knots[3:-3]


@pytest.mark.parametrize("seed", range(3))
def test_quantile_knots_follow_a_skewed_column(backend, seed):
    x, y = log_normal(seed=seed)
    assert error(eqk.fit(x, y, basis=Spline()), x, np.log(x[:, 0])) < 0.05
    assert error(eqk.fit(x, y, basis=QUANTILE), x, np.log(x[:, 0])) < 0.1
    even = eqk.fit(x, y, basis=EVEN)
    assert_close(breaks_of(even.basis), np.linspace(x.min(), x.max(), 18))


def spoiled(kind, n):
    """Return a column of 0 to 10, and the same with values that even knots cannot serve."""
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 10, n)
    if kind == "whole numbers":
        t = np.round(t)
    x = t.copy()
    if kind == "two clusters":
        return t, x + 1000 * (t > 5)
    if kind == "a common code":
        t[::3], x[::3] = 5, -999
    else:
        codes = {"near": [40], "huge": [1e20], "both sides": [-999, 9999, 99999]}.get(kind, [9999])
        x[: len(codes)] = codes
    return t, x


@pytest.mark.parametrize("n", [600, 20_000])
@pytest.mark.parametrize("curve", [np.sin, lambda t: 2 * t], ids=["wave", "line"])
@pytest.mark.parametrize(
    "kind",
    ["9999", "near", "huge", "both sides", "two clusters", "a common code", "whole numbers"],
)
def test_outliers_leave_the_curve_of_the_other_rows(kind, curve, n):
    t, x = spoiled(kind, n)
    y = curve(t) + np.random.default_rng(1).normal(0, 0.3, n)
    # Twenty free coefficients would err by 0.3·√(20/n).
    assert error(eqk.fit(x, y, basis=Spline()), x, curve(t)) < 1.5 * 0.3 * np.sqrt(20 / n)


@pytest.mark.parametrize("basis", [Gaussian(), Sigmoid()], ids=repr)
def test_centres_are_not_spread_out_to_an_outlier(basis):
    t, x = spoiled("9999", 600)
    y = np.sin(t) + np.random.default_rng(1).normal(0, 0.3, len(t))
    assert error(eqk.fit(x, y, basis=basis), x, np.sin(t)) < 0.08


def test_repeated_knots_give_the_dense_model(backend, tmp_path):
    t, x = spoiled("both sides", 600)
    x, y, weights = x[:, None], np.sin(t), 1 + np.arange(600) % 3
    eqk.save(eqk.fit(x, y, basis=Spline(), weights=weights, alpha=2, beta=9), tmp_path / "m.eqk")
    post = eqk.load(tmp_path / "m.eqk")
    assert len(np.unique(breaks_of(post.basis))) == 14
    dense = DenseModel(
        [spline_term(2, 0, post.basis._factors[0].knots)], x, y, beta=9, weights=weights
    )
    assert_matches_dense(post, dense, x, 1e-8)


def test_a_common_value_does_not_use_up_the_knots():
    x, y = log_normal()
    x[500:], y[500:] = 0, -8
    assert error(eqk.fit(x, y, basis=Spline()), x[:500], np.log(x[:500, 0])) < 0.15


@pytest.mark.parametrize("values", [[0] * 99 + [1], [1, 2, 3], range(8), range(30)], ids=len)
def test_a_few_plain_values_keep_even_knots(values):
    x = np.resize(np.array(values, float), 9000)
    assert Spline().settle(x) == EVEN.settle(x)


@pytest.mark.parametrize("share", [0.899, 0.901])
def test_the_choice_is_the_same_however_the_rows_come(share):
    n_close = round(share * 30_000)
    x = np.r_[np.linspace(0, 1.9, n_close), np.linspace(2.1, 16, 30_000 - n_close)][:, None]
    expected = Spline().settle(iter([x]))
    assert (expected == EVEN.settle(x)) == (share < 0.9)
    shuffled = np.random.default_rng(0).permutation(x)
    for rows, parts in [(x, 1), (shuffled, 1), (x[::-1], 3), (shuffled, 50)]:
        assert Spline().settle(lambda: iter(np.array_split(rows, parts))) == expected  # noqa: B023


def test_an_ordinary_column_takes_one_pass_to_settle():
    passes = []

    def batches():
        passes.append(1)
        yield np.random.default_rng(0).normal(size=(50_000, 1))

    EVEN.settle(batches)
    count = len(passes)
    Spline().settle(batches)
    assert len(passes) == 2 * count


@pytest.mark.parametrize("size", [4, 6, 8, 10, 12, 20, 50])
@pytest.mark.parametrize("draw", ["random", "standard_normal", "standard_exponential"])
def test_ordinary_columns_get_even_knots(draw, size):
    rng = np.random.default_rng(0)
    x = getattr(rng, draw)((20_000, 1))
    post = eqk.fit(x, x[:, 0] + rng.normal(0, 0.1, len(x)), basis=Spline(size=size))
    assert_close(post.predict(x), x[:, 0], 0.02)
    assert_close(breaks_of(post.basis), np.linspace(x.min(), x.max(), size - 2))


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


@pytest.mark.parametrize("basis", [Spline(), QUANTILE], ids=repr)
def test_knots_are_the_same_on_dask(basis):
    da = pytest.importorskip("dask.array")
    x, y = log_normal(30_000)
    post = eqk.fit(da.from_array(x, chunks=9000), da.from_array(y, chunks=9000), basis=basis)
    assert post.basis == basis.settle(x)


@pytest.mark.parametrize("basis", [Spline(), QUANTILE], ids=repr)
def test_rows_that_do_not_count_move_no_knot(basis):
    x, y = log_normal()
    weights = np.ones(len(x))
    weights[:500], y[500:1000], x[1000:1100] = 0, np.nan, np.nan
    x[:1000] *= 1000
    post = eqk.fit(x, y, basis=basis, weights=weights, missing="drop")
    assert post.basis == basis.settle(x[1100:])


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
    assert repr(EVEN) == "Spline(0, size=20, knots='even')"
    assert EVEN != Spline() != QUANTILE
    with pytest.raises(ValueError, match="knots must be one of 'even', 'quantile'"):
        Spline(knots="quantiles")


@pytest.mark.parametrize("basis", [Spline(), QUANTILE, Spline(size=4), Spline(size=60)], ids=repr)
@pytest.mark.parametrize("later", [(100, 200), (-100, 0)])
def test_many_rows_beyond_the_range_are_refused(basis, later, tmp_path):
    eqk.save(eqk.fit(*wave(0, 100), basis=basis), tmp_path / "model.eqk")
    post = eqk.load(tmp_path / "model.eqk")
    with pytest.raises(ValueError, match="many rows lie well beyond"):
        eqk.update(post, *wave(*later))
    with pytest.raises(ValueError, match="many rows lie well beyond"):
        eqk.fit(post.moments + eqk.accumulate(*wave(*later), basis=post.basis))
    with pytest.raises(ValueError, match="many rows lie well beyond"):
        eqk.fit(*wave(*later), basis=post.basis)


@pytest.mark.parametrize("basis", [Spline(), QUANTILE, Spline(size=60)], ids=repr)
def test_a_smaller_overshoot_is_refused_too(basis):
    with pytest.raises(ValueError, match="many rows lie well beyond"):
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
    with pytest.raises(ValueError, match="many rows lie well beyond"):
        eqk.update(post, *with_group(*wave(100, 200)))
    t, x = spoiled("9999", 2000)
    noisy = np.sin(t) + np.random.default_rng(1).normal(0, 0.3, len(t))
    for spline, rows in (QUANTILE, log_normal()), (Spline(), log_normal()), (Spline(), (x, noisy)):
        assert eqk.fit(*with_group(*rows), basis=spline * other).beta > 9


def test_a_basis_settled_on_a_wider_range_takes_later_rows():
    basis = Spline().settle(np.array([0.0, 200]))
    post = eqk.update(eqk.fit(*wave(0, 100), basis=basis), *wave(100, 200))
    grid = np.linspace(0, 200, 99)
    assert error(post, grid, np.sin(grid / 10)) < 0.03


def test_knots_that_were_given_are_quiet():
    basis = Spline(knots=np.arange(-30.0, 131, 10))
    assert eqk.update(eqk.fit(*wave(0, 5), basis=basis), *wave(100, 200)).basis == basis
