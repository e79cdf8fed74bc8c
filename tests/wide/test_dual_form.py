"""The form for wide rows, against the dense form and against refits."""

import contextlib
import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eqk
from eqk._forms import choose
from eqk._posterior.posterior import model_of
from eqk.basis import Categorical, Linear, Spline

N, M = 24, 40
WIDE = Linear(list(range(3, M)))
MODELS = {
    "given": {"alpha": 2, "beta": 3},
    "learnt": {},
    "noise learnt": {"alpha": 20},
    "alpha learnt, no intercept": {"beta": 2, "intercept": False},
    "standardized": {"basis": Linear(standardize=True), "beta": 1},
    "flat beside": {"basis": Linear([1, 2], alpha=0) + WIDE + Categorical(0, alpha=0), "beta": 1},
    "several terms": {"basis": Spline(1, size=6) + WIDE + Categorical(0), "alpha": 3, "beta": 1},
    "several learnt": {"basis": Linear([1, 2]) + WIDE},
    "product": {"basis": Spline(1, size=4) * Spline(2, size=4) + WIDE, "alpha": 3, "beta": 1},
}


@contextlib.contextmanager
def in_form(form):
    with mock.patch.object(choose, "LEAST_WIDE", 1 if form == "dual" else 10**9):
        yield


def form_of(post):
    return model_of(post).solution.covariance.form


def rows(n=N, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3)) @ rng.normal(size=(3, M)) + 0.3 * rng.normal(size=(n, M)) + 1
    X[:, 1:3] = rng.random((n, 2))
    X[rng.random((n, M)) < 0.05] = 0
    X[:, 0] = np.arange(n) % 3
    y = 5 + 6 * X[:, 1] + X[:, 3:].mean(axis=1) * 5 + rng.normal(size=n)
    return X, y, rng.uniform(0.5, 2, n)


def both(call):
    found = []
    for form in ("dual", "dense"):
        with in_form(form):
            found.append(call())
        assert form_of(found[-1]) == form
    return found


def assert_same(a, b, Xq):
    for name in ("coef", "coef_std", "intercept", "intercept_std", "alpha", "beta", "dof", "r2"):
        assert_allclose(getattr(a, name), getattr(b, name), rtol=1e-6, atol=1e-9, err_msg=name)
    assert_allclose(a.log_evidence, b.log_evidence, rtol=1e-9)
    assert (a.n_rows, a.effective_rows) == (b.n_rows, b.effective_rows)
    assert_allclose(a.predictive(Xq).std, b.predictive(Xq).std, rtol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_every_call_agrees_with_the_dense_form(name, backend, tmp_path):
    (X, y, w), Xq, groups = rows(), rows()[0][:5] * 0.9 // 0.01 * 0.01, np.arange(N) // 2
    Xq[:, :3] = X[5:10, :3]
    dual, dense = both(lambda: eqk.fit(X, y, weights=w, **MODELS[name]))
    assert_same(dual, dense, Xq)
    for call in (
        lambda p: p.coef_covariance,
        lambda p: np.asarray(p.kernel(Xq, X)),
        lambda p: np.asarray(p.smoother(Xq, X, weights=w)),
        lambda p: p.smoother(Xq, X, weights=w) @ y,
        lambda p: p.predictive(p.term(0, Xq)).std,
        lambda p: p.predictive(p.contrast(Xq, X)).std,
        lambda p: eqk.diagnose(p, X, y, weights=w).studentized,
        lambda p: eqk.robust_covariance(p, X, y, weights=w),
        lambda p: eqk.infer(p, X, y, of=Xq, weights=w, groups=groups, errors="CR3").std,
        lambda p: eqk.leave_group_out(p, X, y, groups=groups, weights=w).prediction,
        lambda p: eqk.jackknife_plus(p, Xq, X, y, weights=w, level=0.8),
    ):
        assert_allclose(call(dual), call(dense), rtol=1e-6, atol=1e-8)
    eqk.save(dual, tmp_path / "wide.eqk")
    for copy in (eqk.load(tmp_path / "wide.eqk"), pickle.loads(pickle.dumps(dual))):
        assert_array_equal(copy.predictive(Xq).std, dual.predictive(Xq).std)
        assert "hold the training rows" in copy.summary()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_missing_values_targets_and_updates(convert, intercept, backend, tmp_path):
    X, y, w = rows()
    Y = np.column_stack([y, np.cos(y) + X[:, 5]])
    X[2, 7], Y[4], w[6] = np.nan, np.nan, 0
    options = {"missing": "drop", "intercept": intercept}
    dual, dense = both(lambda: eqk.fit(convert(X), Y, weights=w, **options))
    Xq = convert(rows(4, 1)[0])
    assert_same(dual, dense, Xq)
    assert_same(dual.target(1), dense.target(1), Xq)
    for pick, t in ((lambda p: p, Y), (lambda p: p.target(1), Y[:, 1])):
        turned = [convert(X[::-1]), t[::-1]]
        found = [eqk.diagnose(pick(p), *turned, weights=w[::-1]) for p in (dual, dense)]
        assert_allclose(found[0].loo_residual, found[1].loo_residual, rtol=1e-6)
    eqk.save(dual, tmp_path / "wide.eqk")
    for n, form in ((6, "dual"), (30, "dense")):
        new, t, _ = rows(n, 2)
        new, T = convert(new), np.column_stack([t, -t])
        with in_form("dual"):
            updated = eqk.update(
                eqk.load(tmp_path / "wide.eqk"), new, T, weights=np.ones(n), forget=0.9
            )
        assert form_of(updated) == form
        assert_same(updated, eqk.update(dense, new, T, weights=np.ones(n), forget=0.9), Xq)
    more = eqk.accumulate(new, T, weights=np.ones(n))
    assert_same(eqk.fit(dual.moments + more), eqk.fit(dense.moments + more), Xq)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "fitted, asked", [(np.array, sparse.csr_array), (sparse.csr_array, np.array)]
)
def test_later_rows_may_be_stored_otherwise(fitted, asked, intercept, backend):
    X, y, _ = rows()
    X[X < 1] = 0
    dual, dense = both(lambda: eqk.fit(fitted(X), y, alpha=2, beta=1, intercept=intercept))
    assert_same(dual, dense, asked(X))
    for call in (
        lambda p: np.asarray(p.kernel(asked(X))),
        lambda p: eqk.diagnose(p, asked(X), y).loo_residual,
        lambda p: eqk.influential_set(p, X[:1], asked(X), y, most=2).path,
    ):
        assert_allclose(call(dual), call(dense), atol=1e-9)


@pytest.mark.parametrize("by, key", [("abs", np.abs), ("max", np.positive), ("min", np.negative)])
def test_the_largest_weights_of_sparse_rows(by, key, backend):
    rng = np.random.default_rng(0)
    X = rng.random((20, 2100)) * (rng.random((20, 2100)) < 0.05)
    y, w, Xq = rng.normal(size=20), rng.uniform(0.5, 2, 20), X[:3] + X[3:6]
    X[7], w[7], X[9, 5], Xq[2, 0] = X[0], w[0], np.nan, np.nan
    X, Xq = sparse.csr_array(X), sparse.csr_array(Xq)
    post = eqk.fit(X, y, weights=w, alpha=1, beta=1, missing="drop")
    smoother = post.smoother(Xq, X, weights=w)
    top, whole = smoother.top_k(19, by=by), np.asarray(smoother)[:2]
    order = np.argsort(-key(whole), axis=1, kind="stable")
    assert_array_equal(top.index, [*order[order != 9].reshape(2, 19), [-1] * 19])
    assert_allclose(top.value[:2], np.take_along_axis(whole, top.index[:2], 1))
    assert_allclose(top.share, [1, 1, np.nan])


def test_a_fit_can_start_from_one_row(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(3, 2100)), np.array([1.0, 2, 4])
    eqk.save(eqk.fit(X[:1], y[:1], alpha=2, beta=4), tmp_path / "one.eqk")
    post = eqk.load(tmp_path / "one.eqk")
    assert form_of(post) == "dual"
    assert_allclose(post.predict(X), 1)
    variances = np.square(X - X[0]).sum(axis=1) / 2 + 1 / 4
    assert_allclose(post.covariance(X).diagonal(), variances)
    assert_allclose(post.coef_std**2, 1 / 2)
    assert_allclose(eqk.update(post, X[1:], y[1:]).coef, eqk.fit(X, y, alpha=2, beta=4).coef)


def test_a_formula_may_list_thousands_of_columns():
    X = np.random.default_rng(0).normal(size=(12, 2100))
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(X).add_prefix("gène").assign(y=X[:, 0], batch=list("abc") * 4)
    genes = list(table.columns[:2100])
    listed = ",\n ".join(genes)
    post = eqk.fit(table, f"y ~ Linear({listed}) | batch", alpha=2, beta=1)
    assert list(post.feature_names[:2100]) == genes
    A = X - np.tile(X.reshape(4, 3, -1).mean(axis=0), (4, 1))
    assert_allclose(post.coef[:2100], A.T @ np.linalg.solve(A @ A.T + 2 * np.eye(12), A[:, 0]))


def test_a_refusal_names_its_cause():
    X, y = sparse.csr_array((2, 300_000)), np.ones(2)
    with pytest.raises(ValueError, match="no rows of weight above zero"):
        eqk.fit(X, y, weights=np.zeros(2))
    with pytest.raises(MemoryError, match="pass a function"):
        eqk.fit(iter([(X.toarray(), y)]))


def test_new_levels(backend):
    X, y, _ = rows()
    dual, dense = both(lambda: eqk.fit(X, y, basis=Categorical(0) + WIDE, alpha=2, beta=1))
    new, t, _ = rows(5, 1)
    new[:, 0] -= 2
    assert_allclose(np.asarray(dual.kernel(new)), np.asarray(dense.kernel(new)), atol=1e-9)
    with in_form("dual"):
        assert_same(eqk.update(dual, new, t), eqk.update(dense, new, t), X)


@pytest.mark.parametrize("fault", ["X", "y", "weights"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_a_bad_value_is_named(fault, value, convert, backend):
    data = dict(zip(["X", "y", "weights"], rows(), strict=True))
    data[fault][3] = value
    with in_form("dual"), pytest.raises(ValueError, match="row 3"):
        eqk.fit(convert(data.pop("X")), **data)


def test_dependent_flat_columns_take_the_dense_form():
    X, y, _ = rows()
    X[:, 2] = X[:, 1]
    with in_form("dual"), pytest.warns(eqk.RankWarning):
        assert form_of(eqk.fit(X, y, basis=Linear([1, 2], alpha=0) + WIDE, beta=1)) == "dense"


def noisy(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 500))
    return X, X @ rng.normal(size=500) / 5 + 0.5 * rng.normal(size=100), rng.normal(size=(9, 500))


def test_a_repeated_row_leaves_the_weights_their_digits():
    X, y, Xq = noisy(0)
    X[1], y[1] = X[0], y[0]
    with pytest.warns(eqk.EvidenceWarning, match="rows to spare"):
        post = eqk.fit(X, y)
    weights = np.asarray(post.smoother(Xq, X))
    assert_allclose(weights.sum(axis=1), 1, atol=1e-6, rtol=0)
    assert_allclose(weights @ y, post.predict(Xq), atol=1e-6, rtol=0)


def test_an_interpolant_has_the_left_out_values_of_refits():
    X, y, Xq = noisy(1)  # one of the seeds at which the evidence sees no noise
    with pytest.warns(eqk.EvidenceWarning, match="least norm"):
        post = eqk.fit(X, y)
    refits = []
    for n in range(100):
        A, t = np.delete(X, n, axis=0), np.delete(y, n)
        centred = A - A.mean(axis=0)
        kernel = centred @ centred.T + post.alpha / post.beta * np.eye(99) + 1
        coef = centred.T @ np.linalg.solve(kernel, t - t.mean())
        refits.append(t.mean() + (np.stack([X[n], Xq[0]]) - A.mean(axis=0)) @ coef)
    own, asked = np.transpose(refits)
    assert_allclose(eqk.diagnose(post, X, y).loo_residual, y - own, rtol=1e-6, atol=1e-6)
    assert_allclose(eqk.leave_group_out(post, X, y, np.arange(100)).prediction, own, atol=1e-6)
    found = eqk.explain(post, Xq[:1], X, y, by="deletion")
    assert_allclose(found.value[0], post.predict(Xq[:1]) - asked[found.index[0]], atol=1e-6)


def test_a_fit_of_accumulated_rows_is_the_same_and_holds_none():
    X, y, Xq = noisy(0)
    held, summed = eqk.fit(X, y, beta=4), eqk.fit(eqk.accumulate(X, y), beta=4)
    assert_same(held, summed, Xq)
    for call in (lambda p: p.coef_covariance, lambda p: eqk.robust_covariance(p, X, y)):
        assert_allclose(call(held), call(summed), atol=1e-9)
    assert [form_of(eqk.update(p, Xq, y[:9])) for p in (held, summed)] == ["dual", "dense"]


def test_the_gaussian_process_of_wide_rows():
    X, y, _ = noisy(1)
    covariance = 0.3 * X @ X.T + 2 * np.eye(100)
    inverse = np.linalg.inv(covariance)
    slope = (np.outer(inverse @ y, inverse @ y) - inverse) / 2
    value, gradient = eqk.LinearKernel(0.3).log_marginal_likelihood(X, y, noise_variance=2)
    assert_allclose(value, -(y @ inverse @ y + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2)
    assert_allclose(gradient, [np.sum(slope * (X @ X.T)), np.trace(slope)])


def test_the_rows_are_copied_once():
    X = np.random.default_rng(0).normal(size=(100, 100_000))
    tracemalloc.start()
    post = eqk.fit(X, X[:, 0], beta=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert form_of(post) == "dual"
    assert peak < 1.6 * X.nbytes


def test_the_stds_take_no_square_matrix():
    X = np.random.default_rng(0).normal(size=(10, 4000))
    post, A = eqk.fit(X, X[:, 0], alpha=1, beta=1), X - X.mean(axis=0)
    tracemalloc.start()
    stds = post.coef_std
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * X.nbytes
    assert_allclose(stds**2, 1 - np.sum(A * np.linalg.solve(A @ A.T + np.eye(10), A), axis=0))


@pytest.mark.parametrize("shape", [(900_000, 1_000_000), (1_000_000, 900_000)])
def test_a_refusal_gives_both_sizes(shape):
    with pytest.raises(MemoryError, match=f"{shape[0]:,} rows and {shape[1]:,} features"):
        eqk.fit(np.broadcast_to(0.0, shape), np.zeros(shape[0]))


@pytest.mark.parametrize("intercept", [True, False])
def test_batches_and_threads_give_the_same_fit(intercept):
    rng = np.random.default_rng(0)
    X, y = 3 + rng.normal(size=(20, 5000)), rng.normal(size=20)
    options = {"alpha": 50, "beta": 1, "intercept": intercept}
    A, t = (X - X.mean(axis=0), y - y.mean()) if intercept else (X, y)
    expected = A.T @ np.linalg.solve(A @ A.T + 50 * np.eye(20), t)
    batches = eqk.fit(lambda: zip(np.split(X, 4), np.split(y, 4), strict=True), **options)
    assert_allclose(batches.coef, expected, atol=1e-12)
    with eqk.config(threads=1):
        alone = eqk.fit(X, y, **options)
    assert_array_equal(alone.coef, eqk.fit(X, y, **options).coef)
