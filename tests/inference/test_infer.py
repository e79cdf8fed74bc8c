"""Estimates and tests, against fixest, statsmodels and the smoother written out."""

import json

import numpy as np
import pytest
from dense_model import DenseModel, assert_close, even_knots, linear_term, spline_term
from numpy.testing import assert_allclose

import eqk
from eqk.basis import Categorical, Linear, Spline

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("backend")

FIXEST = {
    "model": {"errors": "model"},
    "HC1": {},
    "CR1": {"groups": "unit"},
    "two_way": {"groups": ["unit", "year"]},
}


@pytest.mark.parametrize("kind", FIXEST)
@pytest.mark.parametrize("by_name", [True, False])
def test_the_errors_of_fixest(kind, by_name, peer_data):
    fixest, options = json.loads((peer_data / "fe_panel.json").read_text()), dict(FIXEST[kind])
    panel = pd.read_csv(peer_data / "fe_panel.csv")
    if "groups" in options and not by_name:
        options["groups"] = panel[options["groups"]]
    found = eqk.infer(eqk.fit(panel, "y ~ treated + x | unit + year"), panel, **options)
    assert (found.names, found.df) == (["treated", "x"], pytest.approx(fixest[kind]["df"]))
    for name in ("estimate", "std", "p", "low"):
        assert_allclose(getattr(found, name), fixest[kind][name], rtol=1e-8)
    if kind == "CR1":
        assert found.wald()._asdict() == pytest.approx(fixest["wald"], rel=1e-8)


def rows(n=240, seed=0):
    rng = np.random.default_rng(seed)
    X, groups = rng.random((n, 3)), rng.integers(0, 30, n)
    noise = rng.normal(size=n) * (0.3 + X[:, 0]) + rng.normal(size=30)[groups]
    return X, 1 + X @ [1, -2, 0] + noise, rng.uniform(0.5, 2, n), groups


@pytest.mark.parametrize("kind", ["model", "HC1", "HC2", "HC3", "CR1"])
def test_the_tests_of_statsmodels_with_the_intercept(kind):
    sm = pytest.importorskip("statsmodels.api")
    X, y, weights, groups = rows()
    theirs = {"model": {}, "CR1": {"cov_type": "cluster", "cov_kwds": {"groups": groups}}}
    root = np.sqrt(weights)  # by hand, since its HC2 and HC3 take unweighted leverages
    ols = sm.OLS(root * y, root[:, None] * sm.add_constant(X))
    expected = ols.fit(**theirs.get(kind, {"cov_type": kind}), use_t=True)
    post = eqk.fit(X, y, weights=weights, alpha=0)
    groups = groups if kind == "CR1" else None
    found = eqk.infer(post, X, y, weights=weights, groups=groups, errors=kind, level=0.9)
    assert found.names == ["intercept", "x0", "x1", "x2"]
    assert_allclose(found.covariance, expected.cov_params(), rtol=1e-9)
    assert_allclose([found.t, found.p], [expected.tvalues, expected.pvalues], rtol=1e-8)
    assert_allclose(np.stack([found.low, found.high], axis=1), expected.conf_int(0.1), rtol=1e-8)
    assert_allclose(found.wald().statistic, expected.f_test(np.eye(4)).fvalue, rtol=1e-8)
    assert_close(post.r2, sm.WLS(y, sm.add_constant(X), weights).fit().rsquared)


def test_any_query_has_the_errors_of_its_smoother_row():
    X, y, weights, groups = rows()
    knots, queries = even_knots(7), X[:5] + 0.01
    basis = Spline(0, knots=knots, alpha=2) + Linear([1, 2], alpha=0)
    post = eqk.fit(X, y, basis=basis, weights=weights, beta=1.5)
    terms = [spline_term(2, 0, knots), linear_term(0, [1, 2])]
    dense = DenseModel(terms, X, y, beta=1.5, weights=weights)
    points, curve = dense.features(queries), dense.features(queries)
    curve[:, 0] = curve[:, -2:] = 0
    contrast = points.mean(axis=0) - dense.design.mean(axis=0)
    for query, inputs in [
        (queries, points),
        (post.term(0, queries), curve),
        ([post.contrast(queries, X), "x2"], np.stack([contrast, np.eye(10)[-1]])),
    ]:
        scores = 1.5 * inputs @ dense.S @ dense.design.T * weights * dense.residual
        found = eqk.infer(post, X, y, weights=weights, of=query)
        assert_close(found.estimate, inputs @ dense.m)
        assert_close(found.covariance, scores @ scores.T * 240 / (240 - dense.dof))
        sums = scores @ (groups[:, None] == np.arange(30))
        found = eqk.infer(post, X, y, weights=weights, of=query, groups=groups)
        assert_close(found.covariance, sums @ sums.T * 30 / 29 * 239 / (240 - dense.dof))
        plain = eqk.infer(post, of=query)
        assert_close(plain.covariance, inputs @ dense.S @ inputs.T)
        assert plain.df == np.inf
    curve = eqk.infer(post, of=post.term(0, np.linspace(0, 1, 40)))
    assert post.dof - 4 <= curve.wald().df1 < 6  # the rank of the curve's degrees of freedom


def test_cr3_is_the_jackknife_of_refits():
    X, y, weights, groups = rows()
    post = eqk.fit(X, y, weights=weights, alpha=0)
    found = eqk.infer(post, X, y, weights=weights, groups=groups, errors="CR3")
    root = np.sqrt(weights)
    design, target = root[:, None] * np.column_stack([np.ones(240), X]), root * y
    refits = [np.linalg.lstsq(design[groups != g], target[groups != g], None)[0] for g in range(30)]
    moves = found.estimate - refits
    assert_close(found.covariance, moves.T @ moves, 1e-9)
    assert found.df == 29


@pytest.mark.parametrize("kind", ["model", "HC1", "HC3", "CR1", "CR3"])
@pytest.mark.parametrize("of", [None, "x1"])
def test_several_targets_get_each_ones_estimates(kind, of):
    X, y, _, groups = rows()
    Y, options = np.column_stack([y, np.sin(5 * y), 1e6 + y**2]), {"errors": kind, "of": of}
    if kind.startswith("CR"):
        options["groups"] = groups
    post = eqk.fit(X, Y, alpha=0)
    found = eqk.infer(post, X, Y, **options)
    for j in range(3):
        own = eqk.infer(post.target(j), X, Y[:, j], **options)
        for name in ("estimate", "covariance", "p", "high"):
            assert_allclose(getattr(found, name)[..., j], getattr(own, name), rtol=1e-7)
        assert_allclose(found.wald().statistic[j], own.wald().statistic, rtol=1e-6)
    assert list(found.to_frame()["target"][:3]) == ["y0", "y1", "y2"]


def test_rows_that_do_not_count_change_nothing():
    X, y, weights, groups = rows()
    groups[:9] = 99  # a cluster of such rows alone
    X[:3, 0], y[3:6], weights[6:9] = np.nan, np.nan, 0
    post = eqk.fit(X, y, weights=weights, alpha=0, missing="drop")
    for kind in ("HC1", "HC3", "CR1", "CR3"):
        own, kept = (groups, groups[9:]) if kind.startswith("CR") else (None, None)
        found = eqk.infer(post, X, y, weights=weights, groups=own, errors=kind)
        clean = eqk.infer(post, X[9:], y[9:], weights=weights[9:], groups=kept, errors=kind)
        assert_close(found.covariance, clean.covariance)
        assert found.df == clean.df


def panel(units=40, periods=6):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"unit": np.repeat(np.arange(units), periods)})
    table["year"], table["state"] = np.tile(np.arange(periods), units), table["unit"] // 4
    table["x"], table["y"] = rng.normal(size=(2, len(table)))
    return table


def test_nesting_is_found_across_batches_and_only_where_it_holds():
    table = panel().sample(frac=1, random_state=0)
    post = eqk.fit(table, "y", basis=Linear("x") + Categorical("unit"), alpha=0)

    def scale(table):
        batches = [table.iloc[start : start + 7] for start in range(0, 240, 7)]
        found = eqk.infer(post, iter(batches), of="x", groups="state")
        scores = np.asarray(post.smoother(post.contrast(coef="x"), table))[0]
        sums = (scores * (table["y"] - post.predict(table))).groupby(table["state"]).sum()
        return found.covariance[0, 0] / (sums**2).sum() / (10 / 9)

    assert_close(scale(table), 239 / (240 - 2))
    table.iloc[0, table.columns.get_loc("state")] = (table["state"].iloc[0] + 1) % 10
    assert_close(scale(table), 239 / (240 - 41))


def test_the_default_leaves_out_what_is_no_estimate_of_interest():
    table = panel(120, 4)
    year, x = Categorical("year", alpha=0), Linear("x", alpha=0)
    table["z"] = np.cos(np.arange(480))

    def names(basis, **options):
        return eqk.infer(eqk.fit(table, "y", basis=basis), **options).names

    years = ["year[1]", "year[2]", "year[3]"]
    assert names(x + year + Spline("z") + Categorical("unit")) == ["intercept", "x", *years]
    assert names(x + Categorical("unit", alpha=0)) == ["x"]
    assert names(x + year, of=["year", "intercept"]) == [*years, "intercept"]
    with pytest.raises(ValueError, match="'z', which is no coefficient's name"):
        names(x + year, of="z")


@pytest.mark.parametrize("kind", ["HC1", "HC3"])
def test_an_error_that_rests_on_one_row_is_nan(kind):
    X, y, *_ = rows()
    X[:, 2] = np.arange(240) == 17
    with pytest.warns(eqk.RankWarning, match="'x2' rests on one row"):
        found = eqk.infer(eqk.fit(X, y, alpha=0), X, y, errors=kind)
    assert np.isnan(found.std).tolist() == [False, False, False, True]
    assert np.isfinite(found.estimate).all()


@pytest.mark.parametrize("kind", ["CR1", "CR3"])
def test_an_error_that_rests_on_one_cluster_is_nan(kind):
    table = panel()
    basis = Linear(["treated", "x"]) + Categorical("unit") + Categorical("year")
    options = {"of": ["treated", "x"], "groups": "unit", "errors": kind}
    table["treated"] = (table["unit"] == 3) & (table["year"] > 2)
    with pytest.warns(eqk.RankWarning, match="'treated' rests on one cluster"):
        found = eqk.infer(eqk.fit(table, "y", basis=basis, alpha=0), table, **options)
    assert np.isnan(found.std).tolist() == [True, False]
    table["treated"] = (table["unit"] < 4) & (table["year"] > 2)
    found = eqk.infer(eqk.fit(table, "y", basis=basis, alpha=0), table, **options)
    assert np.isfinite(found.std).all()


def test_an_absorbed_regressor_is_nan():
    table = panel()
    table["ever"] = table["unit"] % 3
    with pytest.warns(eqk.RankWarning):
        post = eqk.fit(table, "y", basis=Linear(["x", "ever"]) + Categorical("unit"), alpha=0)
    with pytest.warns(eqk.RankWarning, match="do not determine 'ever'"):
        found = eqk.infer(post, table, of=["x", "ever"], groups="unit")
    assert np.isnan([found.estimate, found.std, found.p]).tolist() == [[False, True]] * 3
    assert found.wald()[1:3] == (pytest.approx(found.p[0]), 1)
    with pytest.warns(eqk.RankWarning, match="joint test is NaN|do not determine"):
        assert np.isnan(eqk.infer(post, of="ever").wald().p)


def test_a_negative_two_way_variance_warns():
    signs = np.array([[1, -1], [-1, 1]]).repeat(5, axis=0).repeat(5, axis=1).ravel()
    a, b = np.divmod(np.arange(100), 10)
    post = eqk.fit(np.zeros(100), signs, basis=eqk.basis.Polynomial(degree=0))
    with pytest.warns(eqk.RankWarning, match="negative variance"):
        assert np.isnan(eqk.infer(post, np.zeros(100), signs, groups=[a, b]).std).all()


def test_too_few_clusters_for_a_joint_test():
    X, y, *_ = rows()
    found = eqk.infer(eqk.fit(X, y, alpha=0), X, y, groups=np.arange(240) % 3)
    with pytest.warns(eqk.RankWarning, match="too few clusters"):
        assert np.isnan(found.wald().statistic)


def test_a_shrunk_coefficient_warns():
    X, y, *_ = rows()
    eqk.infer(eqk.fit(X, y, alpha=0.1))
    with pytest.warns(eqk.EvidenceWarning, match="shrunk 'x0', 'x1', 'x2'.*alpha=0"):
        eqk.infer(eqk.fit(X, y, alpha=10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "HC3"}, "needs the training rows"),
        ({"groups": [1, 2]}, "X is required"),
        ({"X": 1, "errors": "CR1"}, "needs groups"),
        ({"X": 1, "errors": "HC1", "groups": "g"}, "takes no groups"),
        ({"X": 1, "errors": "CR3", "groups": ["a", "b"]}, "one way only"),
        ({"X": 1, "groups": ["a", "b", "c"]}, "one column or two"),
        ({"errors": "hc1"}, "errors must be one of"),
        ({"level": 95}, "between 0 and 1"),
        ({"of": []}, "of is empty"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        eqk.infer(eqk.fit(*rows()[:2]), **options)


@pytest.mark.filterwarnings("ignore::eqk.RankWarning")  # the unit of one row leaves a cell empty
@pytest.mark.parametrize("groups", ["g", "h"])
def test_a_row_alone_in_a_level_and_in_its_cell_changes_no_error(groups):
    rng, i = np.random.default_rng(0), np.arange(121)
    x, y = rng.normal(size=(2, 121))
    table = pd.DataFrame({"g": np.where(i < 120, i % 6, 6), "h": i // 6 % 5, "x": x, "y": y})
    found, expected = (
        eqk.infer(eqk.fit(rows, "y ~ x + C(g) * C(h)"), rows, of="x", groups=groups).std
        for rows in (table, table[:120])
    )
    np.testing.assert_allclose(found, expected, rtol=1e-10)
