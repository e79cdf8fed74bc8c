"""Products of terms, against mgcv, dense Kronecker formulas and least squares."""

import json

import numpy as np
import pytest
from dense_model import DenseModel, Term, assert_close, assert_same_fit, even_knots, spline_features
from numpy.testing import assert_allclose
from scipy import linalg

import eqk
from eqk.basis import Categorical, Fourier, Linear, Polynomial, Spline

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("backend")

KNOTS = even_knots(6)
DIFFERENCES = np.diff(np.eye(6), 2, axis=0)


def flat(column):
    return Categorical(column, alpha=0)


def peer_basis(name, splines):
    if name == "random_slopes":
        subject = Categorical("Subject")
        return Linear("Days", alpha=0) + subject + Linear("Days") * subject
    if name == "by_level":
        return flat("Diet") + splines[0] * flat("Diet")
    a, b = splines
    return a * b if name == "tensor" else a + b + a * b


@pytest.mark.parametrize("name", ["anova", "by_level", "random_slopes", "tensor"])
def test_the_fits_of_mgcv(name, peer_data):
    mgcv = json.loads((peer_data / f"product_{name}.json").read_text())
    table = pd.read_csv(peer_data / f"product_{name}.csv")
    splines = [Spline(column, knots=knots) for column, knots in mgcv["knots"].items()]
    post = eqk.fit(table, mgcv["response"], basis=peer_basis(name, splines))
    assert_close(post.predict(table), mgcv["fitted"], 1e-6)
    assert_allclose(post.predictive(table).latent_std, mgcv["se_fit"], rtol=1e-6)
    assert_allclose(eqk.diagnose(post, table).leverage, mgcv["hat"], rtol=1e-6)
    assert_close(post.dof, mgcv["edf_total"], 1e-6)
    assert_close(1 / post.beta, mgcv["scale"], 1e-6)


def rows(n=400, seed=0):
    """Columns 0 and 1 are numbers in 0…1, and 2, 3 and 4 have 4, 3 and 2 levels."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.random((n, 2)), *(rng.integers(0, k, n) for k in (4, 3, 2))])
    y = np.sin(4 * X[:, 0] + X[:, 2]) * (1 + X[:, 1]) + X[:, 3] + rng.normal(0, 0.3, n)
    return X, y, rng.uniform(0.5, 2, n)


def by_row(a, b):
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)


def indicators(X, column, count):
    return (X[:, [column]] == np.arange(count)).astype(float)


def dense_term(features, precision, sums_to_zero=False):
    values, vectors = np.linalg.eigh(precision)
    proper = values > 1e-10 * values.max()
    return Term(features, 1.0, np.sqrt(values[proper, None]) * vectors.T[proper], sums_to_zero)


def assert_same_function(post, dense, queries):
    assert_close(post.predict(queries), dense.predict(queries), 1e-9)
    assert_close(post.predictive(queries).latent_std, dense.latent_std(queries), 1e-9)
    assert_close(post.covariance(queries).to_numpy(), dense.covariance(queries, queries), 1e-9)
    assert_close(post.dof, dense.dof, 1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n", [400, 20_000])
def test_a_tensor_product_is_the_dense_model(intercept, n):
    X, y, weights = rows(n)
    basis = Spline(0, knots=KNOTS) * Spline(1, knots=KNOTS, alpha=0.2)
    post = eqk.fit(X, y, basis=basis, weights=weights, alpha=3, beta=9, intercept=intercept)
    penalty, eye = DIFFERENCES.T @ DIFFERENCES, np.eye(6)
    term = dense_term(
        lambda X: by_row(*(spline_features(X[:, j], KNOTS) for j in (0, 1))),
        3 * np.kron(penalty, eye) + 0.2 * np.kron(eye, penalty),
        sums_to_zero=True,
    )
    dense = DenseModel([term], X, y, beta=9, weights=weights, intercept=intercept)
    assert_same_function(post, dense, X[:30])
    assert_close(post.basis(X), term.features(X))
    assert_close(post.coef, dense.coef, 1e-8)
    assert_close(post.log_evidence, dense.log_evidence)
    assert list(post.alpha) == [3, 0.2]


@pytest.mark.parametrize("level_first", [False, True])
def test_unseen_levels_of_random_curves_have_their_prior(level_first):
    X, y, weights = rows()
    spline, level = Spline(0, knots=KNOTS, alpha=2), Categorical(2, alpha=5)
    basis = Categorical(2, alpha=0.7) + (level * spline if level_first else spline * level)
    post = eqk.fit(X, y, basis=basis, weights=weights, beta=9)
    centred = linalg.null_space([weights @ spline_features(X[:, 0], KNOTS)])
    penalty = centred.T @ DIFFERENCES.T @ DIFFERENCES @ centred
    curves = dense_term(
        lambda X: by_row(spline_features(X[:, 0], KNOTS) @ centred, indicators(X, 2, 6)),
        2 * np.kron(penalty, np.eye(6)) + 5 * np.eye(30),
    )
    terms = [Term(lambda X: indicators(X, 2, 6), 0.7), curves]
    dense = DenseModel(terms, X, y, beta=9, weights=weights)
    queries = X[:12].copy()
    queries[:6, 2] = [4, 4, 5, 5, 4, 0]
    assert_same_function(post, dense, queries)
    curve = post.predictive(post.term(1, queries))
    assert_close(np.stack([curve.mean, curve.std]), np.stack(dense.term_curve(1, queries)), 1e-9)
    assert_close(post.sample(queries, 3000, seed=0).std(axis=0), dense.latent_std(queries), 0.05)


def test_an_unseen_level_of_a_flat_factor_is_refused():
    X, y, _ = rows()
    post = eqk.fit(X, y, basis=Linear(0) * flat(2))
    X[3, 2] = 9
    with pytest.raises(ValueError, match=r"9 in row 3, column 2, a level that the fit did not"):
        post.predict(X)


x, z, a, b, c = Linear(0, alpha=0), Linear(1, alpha=0), flat(2), flat(3), flat(4)
FLAT_MODELS = {
    "x:a": x * a,
    "x*a": x + a + x * a,
    "a*b": a + b + a * b,
    "a:b": a * b,
    "a/b": a + a * b,
    "a:b + a:c": a * b + a * c,
    "a + a:b:c": a + a * b * c,
    "x + x:a:b": x + x * a * b,
    "x:a + x:b": x * a + x * b,
    "three pairs and their product": a * b + a * c + b * c + a * b * c,
    "the product first": a * b + b + a,
    "both slopes": Linear([0, 1], alpha=0) + (x + z) * a + x * z,
}


@pytest.mark.parametrize("name", FLAT_MODELS)
def test_flat_products_are_least_squares_without_a_warning(name):
    X, y, _ = rows()
    post = eqk.fit(X, y, basis=FLAT_MODELS[name])
    design = np.column_stack([np.ones(len(X)), post.basis(X)])
    solution, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-10)
    assert_close(post.predict(X), design @ solution)
    assert_close(post.dof, float(rank))


def test_the_reference_level_is_pinned_and_keeps_its_place():
    X, y, _ = rows()
    level = Categorical(2, reference=2, alpha=0)
    post = eqk.fit(X, y, basis=x + level + x * level)
    pinned = [name for name, value in zip(post.feature_names, post.coef, strict=True) if not value]
    assert pinned == ["x2[2]", "x0:x2[2]"]
    assert_close(post.coef[0], np.polyfit(X[X[:, 2] == 2, 0], y[X[:, 2] == 2], 1)[0])
    with pytest.raises(ValueError, match="reference is 7, but the levels"):
        eqk.fit(X, y, basis=Categorical(2, reference=7, alpha=0))


def test_an_empty_cell_is_named():
    X, y, _ = rows()
    present = (X[:, 2] != 1) | (X[:, 3] != 2)
    for basis in (a * b, a + b + a * b):
        with pytest.warns(eqk.RankWarning, match=r"x2\[1\]:x3\[2\]"):
            assert_close(eqk.fit(X[present], y[present], basis=basis).dof, 11.0)


def test_star_distributes_and_counts_one_alpha_a_penalty():
    assert (x + z) * (a + b) == x * a + x * b + z * a + z * b
    assert (x * a) * b == x * (a * b)
    assert repr(Linear("x") * Categorical("g")) == "Linear(['x']) * Categorical('g')"
    X, y, _ = rows()
    spline = Spline(0, size=5)
    for basis, count in [
        (x * a, 1),
        (Linear(0) * Categorical(2) * Fourier(1, period=1), 1),
        (spline * a, 1),
        (spline * Categorical(2) * Polynomial(1), 2),
        (spline * Spline(1, size=5) * Categorical(4), 3),
    ]:
        post = eqk.fit(X, y, basis=basis, alpha=[1.0] * count)
        assert np.size(post.alpha) == count
    with pytest.raises(ValueError, match="standardize"):
        Linear(standardize=True) * a


MIXED = Linear(0, alpha=0) + Linear(0) * Categorical(2) + Spline(1, knots=KNOTS) * flat(3) + b


def test_parts_with_other_levels_merge_update_and_save(tmp_path):
    X, y, weights = rows()
    order = np.lexsort((X[:, 3], -X[:, 2]))
    X, Y, weights = X[order], np.column_stack([y, y**2])[order], weights[order]
    whole = eqk.fit(X, Y, basis=MIXED, weights=weights)
    batches = [(X[s : s + 50], Y[s : s + 50], weights[s : s + 50]) for s in range(0, 400, 50)]
    assert_same_fit(eqk.fit(iter(batches), basis=MIXED), whole, 1e-7)
    eqk.save(eqk.fit(X[:150], Y[:150], basis=MIXED, weights=weights[:150]), tmp_path / "m.eqk")
    updated = eqk.update(eqk.load(tmp_path / "m.eqk"), X[150:], Y[150:], weights=weights[150:])
    assert_same_fit(updated, whole, 1e-7)
    eqk.save(whole, tmp_path / "m.eqk")
    loaded, X[0, 2] = eqk.load(tmp_path / "m.eqk"), 9
    assert loaded.basis == whole.basis
    assert np.array_equal(loaded.predictive(X).std, whole.predictive(X).std)


def test_missing_values_in_any_factor_drop_the_row():
    X, y, _ = rows()
    X[[1, 2, 3], [0, 2, 3]] = np.nan
    with pytest.raises(ValueError, match="row 1, column 0"):
        eqk.fit(X, y, basis=MIXED)
    post = eqk.fit(X, y, basis=MIXED, missing="drop")
    kept = [np.delete(values, [1, 2, 3], axis=0) for values in (X, y)]
    assert_same_fit(post, eqk.fit(*kept, basis=MIXED), 1e-8)
    assert np.isnan(post.predictive(X).std).nonzero()[0].tolist() == [1, 2, 3]


def test_terms_are_found_by_their_columns_and_summarised():
    X, y, _ = rows()
    table = pd.DataFrame(X[:, :3], columns=["x", "z", "g"])
    spline, level = Spline("x", size=6), flat("g")
    post = eqk.fit(table, y, basis=spline + level + spline * level + Linear("z") * level)
    curves = [post.predict(post.term(name, table)) for name in ("x", "g", "x:g", "z")]
    assert_close(sum(curves) + post.intercept, post.predict(table))
    assert "Spline(x) * Categorical(g)" in post.summary()
    assert "z:g[3]" in post.summary()
