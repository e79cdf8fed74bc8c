"""Several targets share one smoother, and each is the dense model at the shared ratios."""

import tracemalloc

import numpy as np
import pytest
from dense_model import (
    DenseModel,
    assert_close,
    assert_matches_dense,
    assert_same_fit,
    categorical_term,
    even_knots,
    linear_term,
    spline_term,
)

import eqk
from eqk.basis import Categorical, Linear, Spline

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("backend")

KNOTS = even_knots(8)
BASIS = Spline(0, knots=KNOTS) + Linear([1, 2]) + Categorical(3)
NAMES = ["wage", "hours", "tenure"]


def rows(n=300, seed=0):
    """Three targets of very different units, origins and noise."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.random(n), rng.normal(size=(n, 2)), rng.integers(0, 5, n)])
    signals = np.column_stack([np.sin(6 * X[:, 0]), X[:, 1], X[:, 2], np.cos(3 * X[:, 3])])
    Y = signals @ rng.normal(size=(4, 3)) + rng.normal(size=(n, 3)) * [0.1, 0.5, 1]
    return X, Y * [1, 1e4, 1e-3] + [0, -3e5, 7], rng.uniform(0.5, 2, n)


def dense_of(post, X, y, weights):
    first, second, third = post.alpha
    terms = [spline_term(first, 0, KNOTS), linear_term(second, [1, 2])]
    terms.append(categorical_term(third, 3, range(5)))
    return DenseModel(terms, X, y, beta=post.beta, weights=weights)


def table():
    X, Y, _ = rows()
    return pd.DataFrame(np.column_stack([X[:, :3], Y]), columns=["a", "b", "c", *NAMES])


@pytest.mark.parametrize(("n", "route"), [(300, "stable"), (30_000, "fast")])
def test_each_target_is_the_dense_model_at_the_best_shared_ratios(n, route):
    X, Y, weights = rows(n)
    post = eqk.fit(X, Y, basis=BASIS, weights=weights)
    assert f"route: {route}" in post.summary()
    denses = [dense_of(post.target(j), X, Y[:, j], weights) for j in range(3)]
    for j, dense in enumerate(denses):
        assert_matches_dense(post.target(j), dense, X[:20], 1e-8)
        assert abs(dense.beta_gradient() + sum(map(dense.alpha_gradient, range(3)))) < 1e-4
    for term in range(3):
        assert abs(sum(dense.alpha_gradient(term) for dense in denses)) < 1e-4
    assert_close(post.alpha / post.beta, np.tile(post.alpha[:, :1] / post.beta[0], 3))


def test_results_have_a_last_axis_of_the_targets_own_results():
    X, Y, weights = rows()
    post, queries = eqk.fit(X, Y, basis=BASIS, weights=weights), rows(50, seed=1)[0]
    queries[0, 3] = 17  # an unseen level
    names = "coef coef_std coef_covariance intercept intercept_std alpha beta log_evidence"
    per_row = "residual loo_residual loo_std standardized studentized cooks_distance press"
    diagnostics = eqk.diagnose(post, X, Y, weights=weights)
    for j in range(3):
        one = post.target(j)
        for name in names.split():
            assert_close(getattr(post, name)[..., j], getattr(one, name))
        own = eqk.diagnose(one, X, Y[:, j], weights=weights)
        assert_close(diagnostics.leverage, own.leverage)
        for name in per_row.split():
            assert_close(getattr(diagnostics, name)[..., j], getattr(own, name), 1e-9)
        for query in (queries, queries[:1], post.term(0, queries), post.contrast(queries, X)):
            assert_close(post.predict(query)[:, j], one.predict(query), 1e-9)
            for name in ("mean", "std", "latent_std"):
                found, expected = post.predictive(query), one.predictive(query)
                assert_close(getattr(found, name)[:, j], getattr(expected, name), 1e-9)
    assert "studentized[y2]" in diagnostics.to_frame().columns


def test_one_smoother_makes_every_prediction():
    X, Y, weights = rows()
    post = eqk.fit(X, Y, basis=BASIS, weights=weights)
    smoother = post.smoother(X[:9], X, Y, weights=weights)
    np.testing.assert_allclose(smoother @ Y, post.predict(X[:9]), rtol=1e-8)
    found = eqk.explain(post, X[:9], X, Y, weights=weights, k=3)
    assert_close(found.value, smoother.top_k(3).value)


def test_draws_are_independent_between_targets_and_have_their_spread():
    X, Y, _ = rows()
    post = eqk.fit(X, Y, basis=BASIS)
    draws, expected = post.sample(X[:4], 4000, seed=0), post.predictive(X[:4])
    assert draws.shape == (4000, 4, 3)
    scores = (draws - expected.mean) / expected.latent_std
    assert np.abs(scores.mean(axis=0)).max() < 0.07
    assert np.abs(np.cov(scores[:, 0].T) - np.eye(3)).max() < 0.1


@pytest.mark.parametrize("given", [{"beta": 2.0}, {"alpha": 3.0}])
def test_one_beta_serves_all_when_it_or_a_positive_alpha_is_given(given):
    X, Y, _ = rows()
    post = eqk.fit(X, (Y - Y.mean(axis=0)) / Y.std(axis=0), basis=BASIS, **given)
    assert len(set(post.beta)) == 1


def test_a_targets_moments_learn_its_own_alpha():
    X, Y, _ = rows()
    moments = eqk.accumulate(X[:100], Y[:100], basis=BASIS)
    moments += eqk.accumulate(X[100:], Y[100:], basis=BASIS)
    assert_same_fit(eqk.fit(moments.target(-2)), eqk.fit(X, Y[:, 1], basis=BASIS), 1e-6)


def test_a_column_stays_one_target_and_a_list_of_one_name_keeps_its_axis():
    X, Y, _ = rows()
    assert eqk.fit(X, Y[:, :1]).predict(X).shape == (300,)
    data = table()[["a", "wage"]]
    post = eqk.fit(data, ["wage"])
    assert post.target_names == ["wage"]
    assert post.predict(data).shape == eqk.diagnose(post, data).residual.shape == (300, 1)
    assert post.predictive(data).std.shape == (300, 1)
    assert post.alpha.shape == post.beta.shape == post.intercept.shape == (1,)


def test_targets_are_remembered_and_matched_by_name():
    data = table()
    post, features = eqk.fit(data, NAMES), data[["a", "b", "c"]]
    assert (post.target_names, post.feature_names) == (NAMES, ["a", "b", "c"])
    expected = eqk.diagnose(post, data, NAMES).residual
    for X, y in [(data, None), (data, NAMES[::-1]), (features, data[NAMES[::-1]])]:
        assert_close(eqk.diagnose(post, X, y).residual, expected)
        assert_same_fit(eqk.update(post, X, y), eqk.fit(pd.concat([data, data]), NAMES), 1e-7)
    hours = post.target("hours")
    assert_close(eqk.diagnose(hours, data).residual, expected[:, 1])
    assert_close(eqk.robust_covariance(hours, data), eqk.robust_covariance(hours, data, "hours"))
    assert eqk.explain(hours, data[:2], data, by="deletion").index.shape == (2, 10)
    assert eqk.leave_group_out(hours, data, groups=np.arange(300) % 4).coef.shape == (4, 3)
    with pytest.raises(TypeError, match="y is required"):
        eqk.diagnose(post, features)


def test_batches_may_carry_several_targets_but_always_the_same():
    X, Y, _ = rows()
    batches = [(X[:100], Y[:100]), (X[100:], Y[100:])]
    assert_same_fit(eqk.fit(iter(batches)), eqk.fit(X, Y), 1e-7)
    with pytest.raises(ValueError, match="number of targets is 2 in a batch"):
        eqk.fit(iter([batches[0], (X, Y[:, :2])]))
    data = table()
    with pytest.raises(ValueError, match=r"'tenure', 'hours', 'wage' in a batch"):
        eqk.fit(iter([(X, data[NAMES]), (X, data[NAMES[::-1]])]))


def test_a_list_column_is_as_many_targets():
    pl = pytest.importorskip("polars")
    X, Y, _ = rows()
    post = eqk.fit(pl.DataFrame({"x": X[:, 1], "label": Y}), "label")
    assert post.target_names == ["label[0]", "label[1]", "label[2]"]
    assert_same_fit(post, eqk.fit(X[:, 1], Y))


def test_a_row_that_lacks_a_target_is_dropped_only_if_it_lacks_them_all():
    X, Y, _ = rows()
    Y[3] = np.nan
    holed = Y.copy()
    eqk.fit(X, Y, missing="drop")  # a row with no target at all loses nothing
    holed[7, 1] = np.nan
    with pytest.raises(ValueError, match=r"y has a missing value .* row 3, column 0"):
        eqk.fit(X, holed)
    with pytest.raises(ValueError, match="position 1 in row 7, but has others"):
        eqk.fit(X, holed, missing="drop")
    holed[7] = np.nan
    post = eqk.fit(X, holed, missing="drop")
    assert_same_fit(post, eqk.fit(*(np.delete(a, [3, 7], axis=0) for a in (X, Y))), 1e-8)
    assert np.isnan(eqk.diagnose(post, X, holed).residual[7]).all()


def test_other_targets_than_the_fits_are_refused():
    X, Y, _ = rows()
    post = eqk.fit(X, Y)
    with pytest.raises(ValueError, match="sums with y differ"):
        eqk.diagnose(post, X, np.column_stack([Y[:, :2], Y[::-1, 2]]))
    for call in (eqk.diagnose, eqk.update):
        with pytest.raises(ValueError, match="number of targets is 1 in y, but 3"):
            call(post, X, Y[:, 0])
    with pytest.raises(ValueError, match="number of targets"):
        post.moments + post.moments.target(0)
    with pytest.raises(ValueError, match="no target 'price'"):
        post.target("price")
    with pytest.raises(ValueError, match="twice"):
        eqk.fit(table(), ["wage", "wage"])


@pytest.mark.parametrize(
    "call",
    [
        lambda post, X, Y: post.covariance(X),
        lambda post, X, Y: post.summary(covariance=np.eye(4)),
        lambda post, X, Y: eqk.explain(post, X, X, Y, by="deletion"),
        lambda post, X, Y: eqk.leave_group_out(post, X, Y, X[:, 3]),
        lambda post, X, Y: eqk.robust_covariance(post, X, Y),
    ],
)
def test_a_call_that_needs_one_target_says_how_to_get_one(call):
    X, Y, _ = rows()
    with pytest.raises(ValueError, match=r"post\.target\(j\)"):
        call(eqk.fit(X, Y), X, Y)


def test_results_on_disk_have_the_axis(tmp_path):
    X, Y, _ = rows()
    post = eqk.fit(X, Y)
    assert_close(post.predictive(X, out=tmp_path).std, post.predictive(X).std)
    found = eqk.diagnose(post, X, Y, out=tmp_path)
    assert_close(np.load(tmp_path / "residual.npy"), Y - post.predict(X), 1e-9)
    assert found.leverage.shape == (300,)


def test_ten_thousand_targets_cost_no_square():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    Y = X @ rng.normal(size=(3, 10_000)) + rng.normal(size=(60, 10_000))
    tracemalloc.start()
    post = eqk.fit(X, Y, alpha=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # one T×T matrix takes 800 MB
    assert_close(
        post.coef, np.linalg.lstsq(np.column_stack([X, np.ones(60)]), Y, rcond=None)[0][:3]
    )
    assert len(post.summary().splitlines()) < 120


def test_the_estimator_takes_several_targets():
    pytest.importorskip("sklearn")
    from eqk.sklearn import BayesianRegressor

    X, Y, _ = rows()
    model = BayesianRegressor().fit(X[:100], Y[:100]).partial_fit(X[100:], Y[100:])
    post = eqk.fit(X, Y)
    assert_close(model.coef_, post.coef.T, 1e-7)
    assert_close(model.predict(X, return_std=True)[1], post.predictive(X).std, 1e-7)
