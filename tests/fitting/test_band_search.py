"""Learning one alpha on a band, as large models do, forced at small sizes."""

import numpy as np
import pytest
from dense_model import DenseModel, assert_close, assert_same_fit, linear_term

import eqk
from eqk._evidence import band, band_search, learn

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture
def found(monkeypatch):
    """Force the band, and list what each search on one returns."""
    results = []

    def spy(*arguments):
        results.append(band_search.band_ratio(*arguments))
        return results[-1]

    monkeypatch.setattr(learn, "band_ratio", spy)
    monkeypatch.setattr(band_search, "_FEWEST", 1)
    monkeypatch.setattr(band_search, "_PER_TARGET", 1)
    monkeypatch.setattr(band, "_WIDTH", 4)
    monkeypatch.setattr(band, "_STRIPE", 10)
    return results


def by_spectrum(*data, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(band_search, "_FEWEST", np.inf)
        return eqk.fit(*data, **options)


def rows(targets=(), spread=1.0, n=12_000, m=31):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, m))
    y = X @ rng.standard_normal((m, *targets)) / 20 + rng.standard_normal((n, *targets))
    return (X + 0.5) * np.geomspace(1, spread, m), y


@pytest.mark.parametrize("order", [1, 2, 64, 65, 66, 128, 330])
def test_the_band_keeps_the_eigenvalues_and_the_projections(order):
    rng = np.random.default_rng(order)
    a, right = rng.standard_normal((order, order)), rng.standard_normal((order, 2))
    a, rotated = a + a.T, right.copy()
    packed = band.reduce_to_band(a.copy(), rotated)
    lower = sum(np.diag(packed[: order - i, i], -i) for i in range(packed.shape[1]))
    (values, vectors), (expected, axes) = np.linalg.eigh(lower), np.linalg.eigh(a)
    assert_close(values, expected, 1e-13)
    assert_close(np.abs(vectors.T @ rotated), np.abs(axes.T @ right))
    assert band.band_norm(packed) >= np.abs(values).max()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("given", [{}, {"alpha": 30.0}, {"beta": 0.4}], ids=str)
def test_the_dense_evidence_is_stationary(found, intercept, given):
    X, y = rows()
    options = {"weights": np.linspace(0, 2, len(y)), "intercept": intercept}
    post = eqk.fit(X, y, **given, **options)
    assert found[0] is not None
    dense = DenseModel([linear_term(post.alpha)], X, y, beta=post.beta, **options)
    for name, gradient in {"alpha": dense.alpha_gradient(0), "beta": dense.beta_gradient()}.items():
        assert name in given or abs(gradient) < 1e-7


@pytest.mark.parametrize("spread", [1, 300])
@pytest.mark.parametrize("given", [{}, {"alpha": 30.0}, {"beta": 0.4}], ids=str)
def test_several_targets_agree_with_the_spectrum(found, given, spread):
    X, Y = rows((3,), spread)
    Y *= [1, 3, 0.2]
    assert_same_fit(eqk.fit(X, Y, **given), by_spectrum(X, Y, **given), 1e-9)
    assert found[0] is not None


def test_a_term_between_flat_ones_agrees_with_the_spectrum(found):
    X, y = rows()
    Linear = eqk.basis.Linear
    basis = Linear([0], alpha=0) + Linear(list(range(1, 29))) + Linear([29, 30], alpha=0)
    assert_same_fit(eqk.fit(X, y, basis=basis), by_spectrum(X, y, basis=basis), 1e-9)
    assert found[0] is not None


@pytest.mark.parametrize("beta", [None, 1.0])
@pytest.mark.parametrize("signals", [(5, 3), (5, 3.6), (5, 3.8), (12, 6.5)], ids=str)
def test_the_highest_of_several_maxima_is_found(found, signals, beta):
    n = 200_000
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((n, 3)))[0]
    X, y = axes[:, :2] * [400.0, 1.0], axes @ [*signals, np.sqrt(n - 2)]
    options = {"beta": beta, "intercept": False}
    assert_close(eqk.fit(X, y, **options).alpha, by_spectrum(X, y, **options).alpha, 1e-8)
    assert found[0] is not None


def test_the_inflation_bounds_the_variances_without_the_penalty(found):
    X, y = rows(spread=30)
    post = eqk.fit(X, y, basis=eqk.basis.Linear(), intercept=False)
    inflation = 1 + post.alpha / post.beta / np.linalg.eigvalsh(X.T @ X)[0]
    assert inflation <= found[0].inflation <= 2 * inflation - 1


def test_enough_columns_take_the_band_unforced(monkeypatch):
    X, y = rows(n=2000, m=800)
    moments = eqk.accumulate(X, y)
    expected = by_spectrum(moments)
    monkeypatch.delattr(learn, "best_ratio")
    assert_same_fit(eqk.fit(moments), expected, 1e-9)


def test_without_a_signal_the_term_shrinks_away(found):
    X, y = rows()
    y -= X @ np.linalg.lstsq(X, y, rcond=None)[0]
    assert eqk.fit(X, y, intercept=False).dof < 1e-10
    assert found[0] is not None


@pytest.mark.filterwarnings("ignore::eqk.EvidenceWarning")
@pytest.mark.parametrize("fault", ["graded", "collinear", "repeated", "noiseless"])
def test_what_would_lose_digits_is_left_to_the_spectrum(found, fault):
    X, y = rows(spread=1e8 if fault == "graded" else 1)
    if fault == "collinear":
        X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    elif fault == "repeated":
        X[:, 1] = X[:, 0]
    elif fault == "noiseless":
        y = X.sum(axis=1) + 1e-5 * y
    raw = eqk.basis.Linear()
    assert_same_fit(eqk.fit(X, y, basis=raw), by_spectrum(X, y, basis=raw), 0)
    assert found == [None]


def test_threads_do_not_change_a_bit(found):
    X, Y = rows((2,))
    fits = []
    for threads in (1, 3):
        with eqk.config(threads=threads):
            fits.append(eqk.fit(X, Y))
    assert_same_fit(*fits, 0)
    assert found[0] is not None
