"""Later calls use the weights that the fit named, or refuse to guess them."""

import numpy as np
import pytest

import eqk

pd = pytest.importorskip("pandas")

FORMULA = "y ~ x + t"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=200), "t": rng.integers(0, 2, 200)})
    d["w"], d["g"] = 0.001 * rng.lognormal(size=200), np.arange(200) % 10
    d["y"] = 2 * d.x + d.t + rng.normal(size=200) * np.sqrt(0.001 / d.w)
    return d


@pytest.fixture(scope="module")
def post(table):
    return eqk.fit(table, FORMULA, weights="w")


CALLS = {
    "update": lambda post, d, **w: eqk.update(post, d, **w).coef_std,
    "infer": lambda post, d, **w: eqk.infer(post, d, groups="g", **w).std,
    "diagnose": lambda post, d, **w: eqk.diagnose(post, d, **w).studentized,
    "smoother": lambda post, d, **w: post.smoother(d[:2], d, **w).to_numpy(),
    "explain": lambda post, d, **w: eqk.explain(post, d[:2], d, by="deletion", **w).value,
    "robust": lambda post, d, **w: eqk.robust_covariance(post, d, **w),
    "groups": lambda post, d, **w: eqk.leave_group_out(post, d, groups="g", **w).coef,
    "balance": lambda post, d, **w: eqk.balance(post, "t", d, by="t", columns="x", **w).to_numpy(),
    "calibrate": lambda post, d, **w: eqk.calibrate(post, d, **w).interval(d[["x", "t"]]),
    "jackknife": lambda post, d, **w: eqk.jackknife_plus(post, d[["x", "t"]][:3], d, **w),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_column_is_used_and_nothing_else_is_guessed(call, post, table, tmp_path):
    bare, by_array = table.drop(columns="w"), eqk.fit(table, FORMULA, weights=table.w.to_numpy())
    expected = call(by_array, bare, weights=table.w.to_numpy())
    eqk.save(post, tmp_path / "model.eqk")
    np.testing.assert_allclose(call(eqk.load(tmp_path / "model.eqk"), table), expected, rtol=1e-9)
    for model, rows in ((post, bare), (by_array, table)):
        with pytest.raises(ValueError, match="fitted with weights"):
            call(model, rows)


def test_a_query_has_its_own_weight_or_else_the_geometric_mean(post, table):
    typical = np.exp(np.log(table.w).mean())
    for rows, weights in ((table, table.w), (table[["x", "t"]], typical)):
        found = post.predictive(rows)
        np.testing.assert_allclose(found.std**2, found.latent_std**2 + 1 / (post.beta * weights))
    array = table[["x", "t"]].to_numpy()
    few = eqk.fit(array, table.y, weights=table.w, alpha=0).predictive(array[:1])
    np.testing.assert_allclose(few.std, found.std[:1])


@pytest.mark.parametrize("columns", [["x", "t"], ["x", "t", "w"]])
def test_the_scale_of_the_weights_never_matters(columns, table):
    def intervals(d):
        post, queries = eqk.fit(d, FORMULA, weights="w"), d[columns][:5]
        forgetful = eqk.update(post, d, forget=0.5)
        return [
            post.predictive(queries).interval(),
            forgetful.predictive(queries).interval(),
            eqk.calibrate(post, d).interval(queries),
            eqk.jackknife_plus(post, queries, d),
        ]

    np.testing.assert_allclose(intervals(table), intervals(table.assign(w=1e6 * table.w)))


def test_the_jackknife_plus_rescales_to_each_querys_weight(post, table):
    X, y, w = np.column_stack([np.ones(200), table.x, table.t]), table.y.values, table.w.values
    means, sizes = np.empty((200, 3)), np.empty(200)
    for n in range(200):
        root = np.sqrt(w) * (np.arange(200) != n)
        coef = np.linalg.lstsq(X * root[:, None], y * root, rcond=None)[0]
        means[n], sizes[n] = X[:3] @ coef, abs(y[n] - X[n] @ coef) * np.sqrt(w[n])
    reach = sizes[:, None] / np.sqrt(w[:3])
    low, high = eqk.jackknife_plus(post, table[:3], table, level=0.9)
    np.testing.assert_allclose(low, np.sort(means - reach, axis=0)[19])
    np.testing.assert_allclose(high, np.sort(means + reach, axis=0)[-20])


def test_a_contrast_takes_weighted_means(post, table):
    a, b = table[table.t == 1], table[table.t == 0]

    def difference(wa, wb):
        return np.average(post.predict(a), weights=wa) - np.average(post.predict(b), weights=wb)

    assert post.predict(post.contrast(a, b)) == pytest.approx(difference(a.w, b.w))
    assert post.predict(post.contrast(a, b, weights="g")) == pytest.approx(difference(a.g, b.g))
    plain = post.contrast(a[["x", "t"]], b[["x", "t"]])
    assert post.predict(plain) == pytest.approx(difference(None, None))
    with pytest.raises(ValueError, match="Only one of Xa and Xb"):
        post.contrast(a, b[["x", "t"]])


def test_after_forgetting_the_training_rows_need_their_weights(post, table):
    later = eqk.update(eqk.update(post, table, forget=0.5), table)
    rows, discounts = pd.concat([table] * 3), np.repeat([0.5, 1, 1], 200)
    with pytest.raises(ValueError, match="discounted"):
        eqk.diagnose(later, rows)
    found = eqk.diagnose(later, rows, weights=rows.w.to_numpy() * discounts)
    assert found.leverage.sum() == pytest.approx(3)


def test_new_moments_need_weights_too(post, table):
    with pytest.raises(ValueError, match="in column 'w'"):
        eqk.update(post, eqk.accumulate(table, FORMULA))
    ones = eqk.accumulate(table, FORMULA, weights=np.ones(200))
    assert eqk.update(post, ones).n_rows == 400


def test_weights_whose_logarithms_cancel_are_still_weights():
    x, weights = np.arange(4.0), np.array([2, 0.5, 2, 0.5])
    with pytest.raises(ValueError, match="fitted with weights"):
        eqk.update(eqk.fit(x, x**2, weights=weights), x, x**2)


def test_weights_that_are_made_of_a_feature_do_not_enter_its_contrast(table):
    post = eqk.fit(table, FORMULA, weights="exp(x * x / 4)")
    moved = post.contrast(table.assign(x=table.x + 1), table)
    assert post.predict(moved) == pytest.approx(post.coef[0])


def test_a_shard_that_lacks_the_weights_is_refused(table):
    plain, weighted = eqk.accumulate(table, FORMULA), eqk.accumulate(table, FORMULA, weights="w")
    for shards in ([plain, weighted], [weighted, plain]):
        with pytest.raises(ValueError, match="weights='w', and others have none"):
            sum(shards)
    assert eqk.update(eqk.fit(plain), table, weights="w").n_rows == 400


@pytest.mark.parametrize("column", ["w", "y"])
def test_a_remembered_column_in_the_index_is_pointed_out(post, table, column):
    with pytest.raises(ValueError, match="call reset_index"):
        eqk.diagnose(post, table.set_index(column))


def test_a_query_does_not_pass_over_weights_in_its_index(post, table):
    with pytest.raises(ValueError, match="call reset_index"):
        post.predictive(table.set_index("w"))
    assert np.array_equal(post.predict(table.set_index("w")), post.predict(table))


@pytest.mark.parametrize("weights", ["w", "I(w * (1 + t))"])
@pytest.mark.parametrize("source", ["table", "list", "iterator", "function", "dask"])
def test_no_source_passes_over_what_weights_need_of_its_index(table, weights, source):
    post, indexed = eqk.fit(table, FORMULA, weights=weights), table.set_index("w")
    query = {
        "table": lambda: indexed,
        "list": lambda: [indexed[:50], indexed[50:]],
        "iterator": lambda: iter([indexed]),
        "function": lambda: lambda: iter([indexed]),
        "dask": lambda: pytest.importorskip("dask.dataframe").from_pandas(indexed, 2),
    }[source]
    with pytest.raises(ValueError, match="is in the index: call reset_index"):
        post.predictive(query())


def test_an_index_that_a_target_is_derived_from_is_named(table):
    post = eqk.fit(table, "log(w) ~ x")
    with pytest.raises(ValueError, match="'w' is in the index"):
        eqk.update(post, table.set_index("w"))
