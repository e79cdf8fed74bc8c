"""Each term's features, defaults, names and refusals."""

import numpy as np
import pytest
from dense_model import assert_close, assert_same_fit, gaussian_term
from scipy.spatial.distance import cdist
from scipy.special import expit

import eqk
from eqk.basis import (
    Categorical,
    Constant,
    Custom,
    Fourier,
    Gaussian,
    Linear,
    Polynomial,
    RandomFourier,
    Sigmoid,
    Spline,
)

pytestmark = pytest.mark.usefixtures("backend")

X = np.random.default_rng(0).uniform(-2, 3, (301, 3))
Y = np.sin(X).sum(axis=1)
CENTERS = np.random.default_rng(1).uniform(-2, 3, (11, 2))
PHASES = 2 * np.pi * X[:, [1]] * [1, 2, 3] / 1.7

FORMULAS = {
    "linear": (Linear(), X),
    "chosen columns": (Linear([2, 0]), X[:, [2, 0]]),
    "constant": (Constant(), np.ones((301, 1))),
    "polynomial": (Polynomial(1, degree=5), X[:, [1]] ** np.arange(1, 6)),
    "cubic by default": (Polynomial(), X[:, [0]] ** np.arange(1, 4)),
    "degree zero": (Polynomial(degree=0) + Linear(), X),
    "gaussian": (
        Gaussian([0, 2], centers=CENTERS, width=0.8),
        gaussian_term(1, [0, 2], CENTERS, 0.8).features(X),
    ),
    "gaussian as wide as its spacing": (
        Gaussian([1], centers=[0, 0.5, 1]),
        np.exp(-((X[:, [1]] - [0, 0.5, 1]) ** 2) / (2 * 0.5**2)),
    ),
    "sigmoid": (Sigmoid(2, centers=[-1, 0, 2], width=0.3), expit((X[:, [2]] - [-1, 0, 2]) / 0.3)),
    "fourier": (
        Fourier(1, period=1.7),
        np.stack([np.sin(PHASES), np.cos(PHASES)], axis=2).reshape(301, 6),
    ),
    "custom": (Custom(lambda block: np.tanh(block[:, :2]), 2), np.tanh(X[:, :2])),
    "sum": (Linear([1]) + Constant() + Linear([0]), np.c_[X[:, 1], np.ones(301), X[:, 0]]),
}


def features(basis, rows):
    return basis.settle(rows)(rows)


@pytest.mark.parametrize("name", FORMULAS)
def test_features_follow_their_formula_and_are_what_is_fitted(name):
    basis, expected = FORMULAS[name]
    assert_close(features(basis, X), expected, 1e-14)
    options = {"alpha": 0.5, "beta": 3, "intercept": False}
    post, plain = eqk.fit(X, Y, basis=basis, **options), eqk.fit(expected, Y, **options)
    assert_close(post.coef, plain.coef)
    assert_close(post.kernel(X[:9], X), plain.kernel(expected[:9], expected))
    assert len(set(post.feature_names)) == expected.shape[1]


def test_powers_of_an_int32_column_do_not_wrap_around():
    x = np.arange(99_990, 100_010, dtype=np.int32)
    assert np.array_equal(features(Polynomial(), x), x[:, None].astype(np.int64) ** [1, 2, 3])


@pytest.mark.parametrize("columns", [1, 2, 9, 40])
def test_gaussian_keeps_a_unit_distance_at_a_timestamp(columns):
    centers, rows = np.zeros((2, 2, columns))
    centers[0], rows[0] = 1.7e9, 1.7e9
    rows[:, 0] += 1
    found = features(Gaussian(centers=centers, width=1), rows)
    assert_close(found, np.exp(-0.5) * np.eye(2), 1e-14)


def test_random_features_approximate_the_rbf_kernel():
    size = 20_000
    phi = features(RandomFourier([0, 2], size=size, lengthscale=1.5), X[:30])
    assert phi.shape == (30, size)
    expected = np.exp(-cdist(X[:30, [0, 2]], X[:30, [0, 2]], "sqeuclidean") / (2 * 1.5**2))
    assert_close(phi @ phi.T, expected, 5 / np.sqrt(size))


def test_random_features_depend_on_the_seed_and_not_on_the_rows():
    phi = features(RandomFourier(size=7, lengthscale=1, seed=3), X)
    assert_close(features(RandomFourier(size=7, lengthscale=1, seed=3), X[:5]), phi[:5], 1e-14)
    assert not np.allclose(features(RandomFourier(size=7, lengthscale=1, seed=4), X), phi)


@pytest.mark.parametrize("term", [Gaussian, Sigmoid, Spline])
def test_defaults_recover_a_curve_in_any_units(term):
    rng = np.random.default_rng(0)
    x = rng.random(400)
    y = np.sin(6 * x) + 0.1 * rng.standard_normal(400)
    post, moved = eqk.fit(x, y, basis=term()), eqk.fit(1e4 * x - 3e6, y, basis=term())
    assert len(post.coef) == 20
    assert np.std(post.predict(x) - np.sin(6 * x)) < 0.03
    assert_close(moved.predict(1e4 * x - 3e6), post.predict(x), 1e-8)


def test_default_gaussian_centres_cover_several_columns():
    y = np.sin(X[:, 0]) * np.cos(X[:, 1])
    post = eqk.fit(X[:250], y[:250], basis=Gaussian([0, 1], centers=40), beta=1e4)
    assert np.std(post.predict(X[250:]) - y[250:]) < 0.2 * np.std(y)


@pytest.mark.parametrize("term", [Gaussian, Sigmoid, Spline, Categorical], ids=lambda t: t.__name__)
def test_rows_of_no_weight_do_not_settle_a_basis(term):
    x, weights = np.r_[X[:, 0].round(1), 1e3, -1e3], np.r_[np.ones(301), 0, 0]
    found = term(0).settle(x, weights=weights)(x[:301])
    assert_close(found, features(term(0), x[:301]), 1e-14)


def test_a_settled_basis_stays_as_it_is_and_leaves_its_source_unsettled():
    basis = Spline(0, size=8) + Gaussian([1], centers=5)
    post = eqk.fit(X, Y, basis=basis)
    assert_close(post.basis(X), features(basis, X), 0)
    assert_close(eqk.fit(X[:50], Y[:50], basis=post.basis).basis(X), post.basis(X), 0)
    assert_close(features(basis, 2 * X), post.basis(X), 1e-13)


def test_custom_is_called_with_whole_float64_blocks():
    blocks = []

    def squares(block):
        blocks.append((block.dtype, block.ndim))
        return block**2

    rows = np.tile(X, (100, 1)).astype(np.float32)
    post = eqk.fit(rows, np.tile(Y, 100), basis=Custom(squares, 3))
    assert set(blocks) == {(np.dtype(np.float64), 2)}
    assert len(blocks) < len(rows) / 100
    assert_same_fit(post, eqk.fit(rows.astype(float) ** 2, np.tile(Y, 100)))


def test_an_error_in_a_custom_function_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        eqk.fit(X, Y, basis=Custom(lambda block: 1 / 0, 3))


def test_reprs_name_the_terms_and_their_options():
    text = repr(Spline("hour", size=12) + Fourier("day", period=7, alpha=2.0))
    for part in ("Spline(", "'hour'", "size=12", " + Fourier(", "period=7", "alpha=2"):
        assert part in text


BAD_BASES = {
    "negative degree": (lambda: Polynomial(degree=-1), "degree"),
    "fractional degree": (lambda: Polynomial(degree=2.5), "degree"),
    "negative alpha": (lambda: Linear(alpha=-1), "alpha"),
    "no centres": (lambda: Gaussian(centers=0), "centers"),
    "NaN centre": (lambda: Sigmoid(centers=[0, np.nan]), "centers"),
    "centres of other columns": (lambda: Gaussian(centers=CENTERS), "centers"),
    "zero width": (lambda: Gaussian(width=0), "width"),
    "negative width": (lambda: Sigmoid(width=-1), "width"),
    "zero period": (lambda: Fourier(period=0), "period"),
    "zero order": (lambda: Fourier(period=1, order=0), "order"),
    "zero lengthscale": (lambda: RandomFourier(lengthscale=0), "lengthscale"),
    "no random features": (lambda: RandomFourier(size=0), "size"),
    "spline too small": (lambda: Spline(size=3), "size"),
    "too few knots": (lambda: Spline(knots=np.arange(7)), "knots"),
    "falling knots": (lambda: Spline(size=6, knots=-np.arange(10)), "knots"),
    "repeated levels": (lambda: Categorical(0, levels=[1, 1]), "levels"),
    "column out of range": (lambda: Spline(7), "7"),
    "named column of an array": (lambda: Linear(["price"]), "price"),
    "constant beside an intercept": (lambda: Constant() + Linear(), "intercept"),
    "sum with a number": (lambda: Linear() + 1, r"\+"),
    "custom of the wrong size": (lambda: Custom(np.sin, 2), "Custom"),
    "custom gives NaN": (lambda: Custom(lambda block: block * np.nan, 3), "row 0"),
    "powers overflow": (lambda: Polynomial(degree=700), "overflow"),
}


@pytest.mark.parametrize("name", BAD_BASES)
def test_bad_bases_are_refused(name):
    make, message = BAD_BASES[name]
    with pytest.raises((ValueError, TypeError), match=message):
        eqk.fit(X, Y, basis=make())
