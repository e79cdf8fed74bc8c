"""`post.slope`, against marginaleffects and against derivatives worked by hand."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import eqk
from eqk import basis as b

DATA = Path(__file__).parents[1] / "data"
PEER = json.loads((DATA / "marginal_effects.json").read_text())
_READ = np.genfromtxt(
    DATA / "marginal_effects.csv", delimiter=",", names=True, dtype=None, encoding="utf-8"
)
TABLE = {name: _READ[name].copy() for name in _READ.dtype.names}
X, Z, N = TABLE["x"], TABLE["z"], len(_READ)
KNOTS = [0, 0, 0, 0, 2, 4, 6, 8, 10, 10, 10, 10]
MODELS = {
    "logit": ("won ~ log(x) + z + x:z + g", "binomial"),
    "spline": (f"y ~ s(x, knots={KNOTS}, alpha=0) + x:z + z + g", "gaussian"),
    "poisson": ("count ~ x + I(x^2) + z + g + offset(log(w))", "poisson"),
}


def fitted(name):
    formula, family = MODELS[name]
    return eqk.fit(TABLE, formula, family=family)


def figures(post, query, *rows, **options):
    found = eqk.infer(post, *rows, of=query, **options)
    return np.ravel([found.estimate, found.std])


def having(**columns):
    return TABLE | {name: np.full(N, value) for name, value in columns.items()}


@pytest.mark.parametrize("name", MODELS)
def test_marginaleffects(name):
    post = fitted(name)
    found = {
        "x": figures(post, post.slope("x", TABLE)),
        "z": figures(post, post.slope("z", TABLE)),
        "x_weighted": figures(post, post.slope("x", TABLE, weights="w")),
        "b_less_a": figures(post, post.contrast(having(g="b"), having(g="a"))),
        "x_6_less_3": figures(post, post.contrast(having(x=6.0), having(x=3.0))),
    }
    found["x_clustered"] = figures(post, post.slope("x", TABLE), TABLE, groups=np.arange(N) % 30)
    for key, values in found.items():
        assert_allclose(values, PEER[name][key], rtol=1e-6, err_msg=key)


@pytest.mark.parametrize(
    ("column", "rate"),
    [
        ("log(x)", 1 / X),
        ("log1p(2 * x)", 2 / (1 + 2 * X)),
        ("sqrt(x)", 0.5 / X**0.5),
        ("exp(-x / 3)", -np.exp(-X / 3) / 3),
        ("abs(x - 5)", np.sign(X - 5)),
        ("I(z / x / x)", -2 * Z / X**3),
        ("I(x^x / 1e6)", X**X * (np.log(X) + 1) / 1e6),
        ("I((x - 5)^2 * z)", 2 * (X - 5) * Z),
        ("I(x * (x > 4))", X > 4),
        ('I(x * (g == "b"))', TABLE["g"] == "b"),
    ],
)
def test_the_chain_rule(column, rate):
    post = eqk.fit(TABLE, f"y ~ {column}")
    assert_allclose(post.predict(post.slope("x", TABLE)), rate.mean() * post.coef, rtol=1e-12)


def terms(unit, origin):
    return [
        b.Spline(0),
        b.Spline(0, period=8 * unit),
        b.Fourier(0, period=8 * unit, order=3),
        b.Gaussian(0, centers=8),
        b.Sigmoid(0, centers=8),
        b.RandomFourier(0, size=30),
        b.Custom(lambda x: np.sin((x - origin) / unit), 1, columns=0),
        b.Spline(0, size=6) * b.Spline(1, size=5),
    ]


@pytest.mark.parametrize("j", range(8))
@pytest.mark.parametrize(("unit", "origin"), [(1, -5), (1e-9, 0), (1e9, -5e9), (1e3, 1.7e9)])
def test_every_term_in_any_units(j, unit, origin):
    rows = np.column_stack([origin + unit * X, Z])
    post = eqk.fit(rows, TABLE["y"], basis=terms(unit, origin)[j], alpha=1, beta=5)
    step = np.array([unit / 2**10, 0])
    for at in (rows[:20], np.array([[origin + 5 * unit, 0]])):
        near, far = (post.predict(post.contrast(at + k * step, at - k * step)) for k in (1, 2))
        expected = (8 * near - far) / (12 * step[0])
        assert_allclose(post.predict(post.slope(0, at)), expected, rtol=2e-6)


def test_beyond_a_spline_the_walk_adds_to_the_variance():
    post = eqk.fit(X, TABLE["y"], basis=b.Spline(size=11))
    piece = np.ptp(X) / 8
    edge, beyond = (post.predictive(post.slope(0, [X.max() + s * piece])) for s in (0, 3))
    assert_allclose(beyond.mean, edge.mean, rtol=1e-5)
    assert_allclose(beyond.std**2 - edge.std**2, 3 / post.alpha / piece**2, rtol=1e-4)
    with pytest.raises(ValueError, match="read twice"):
        post.slope(0, iter([np.array([[20.0]])]))


def test_an_offset_moves_if_it_has_a_name():
    post = fitted("poisson")
    means = post.predict(TABLE)
    assert_allclose(post.predict(post.slope("w", TABLE)), np.mean(means / TABLE["w"]))
    assert_allclose(post.predict(post.slope("w", TABLE, scale="link")), np.mean(1 / TABLE["w"]))
    with pytest.raises(ValueError, match="does not read"):
        post.slope("w", TABLE, offset=0)


def test_sources():
    post = eqk.fit(TABLE, "won ~ s(x) + log(x):z", family="binomial")
    expected = figures(post, post.slope("x", TABLE))
    batches = [{c: v[i : i + 70] for c, v in TABLE.items()} for i in range(0, N, 70)]
    for rows in (iter(batches), lambda: iter(batches)):
        assert_allclose(figures(post, post.slope("x", rows)), expected, rtol=1e-6)
    frame = pytest.importorskip("pandas").DataFrame(TABLE)
    rows = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    assert_allclose(figures(post, post.slope("x", rows)), expected, rtol=1e-6)


def test_sparse_rows_and_times():
    rows = sparse.csr_array(np.column_stack([X * (Z > 0), Z]))
    post = eqk.fit(rows, TABLE["y"])
    assert_allclose(post.predict(post.slope(1, rows)), post.coef[1])
    hours = np.datetime64("2024-01-01", "s") + (3600 * X).astype("timedelta64[s]")
    timed, plain = (eqk.fit({"t": t}, TABLE["y"], basis=b.Spline("t")) for t in (hours, X))
    per_day = timed.predict(timed.slope("t", {"t": hours}))
    assert_allclose(per_day / 24, plain.predict(plain.slope("t", {"t": X})), rtol=1e-3)


def test_the_set_is_judged_by_a_refit_of_the_slope():
    post = eqk.fit(TABLE, "won ~ x + z", family="binomial")
    query = pickle.loads(pickle.dumps(2 * post.slope("x", TABLE) - post.contrast(coef="z")))
    found = eqk.influential_set(post, query, TABLE, crosses=1e9, most=3)
    rest = {c: np.delete(v, found.index) for c, v in TABLE.items()}
    refit = eqk.fit(rest, "won ~ x + z", family="binomial")
    p = expit(refit.predict(TABLE, scale="link"))
    assert_allclose(found.path[-1], 2 * np.mean(p * (1 - p)) * refit.coef[0] - refit.coef[1], 1e-6)


@pytest.mark.parametrize(
    ("formula", "column", "message"),
    [
        ("y ~ x + g", "g", "category"),
        ("y ~ x + C(count) + count:z", "count", "category"),
        ("y ~ I(x > 3)", "x", "in steps"),
        ("y ~ x", "z", "does not read a column 'z'"),
        ("y ~ log(x)", "log(x)", "It reads 'x'"),
        ("y ~ sqrt(count)", "count", "no finite slope in row"),
    ],
)
def test_refusals(formula, column, message):
    with pytest.raises(ValueError, match=message):
        eqk.fit(TABLE, formula).slope(column, TABLE)


def test_a_jump_is_refused():
    post = eqk.fit(X, TABLE["y"], basis=b.Custom(lambda x: 1.0 * (x >= 5), 1))
    with pytest.raises(ValueError, match="jumps at row 1"):
        post.slope(0, [4.0, 5.0])


def test_slopes_that_the_model_holds_equal_have_no_test():
    post = eqk.fit(TABLE, "y ~ x + x:g + z")
    these, those = (post.slope("x", having(g="b", x=x), weights=X + x) for x in (2.3, 7.1))
    found = eqk.infer(post, of=these - those)
    assert found.estimate == 0
    assert np.isnan(found.p)
