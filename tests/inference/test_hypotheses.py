"""Linear combinations, as text and as sums of queries, against the coefficients' covariance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk

RNG, N = np.random.default_rng(0), 120
TABLE = {name: RNG.uniform(1, 3, N) for name in ("a", "b", "x", "my col", "y")}
TABLE["g"] = RNG.choice(["p", "q", "r"], N)


@pytest.fixture(scope="module")
def post():
    return eqk.fit(TABLE, "y ~ a + b + log(x) + `my col` + g + x:g")


@pytest.mark.parametrize(
    ("text", "factors", "constant"),
    [
        ("a - 2 * b", {"a": 1, "b": -2}, 0),
        ("a - b - 1", {"a": 1, "b": -1}, -1),
        ("-(a + b * 3 - 1) / 2^2", {"a": -0.25, "b": -0.75}, 0.25),
        ("intercept + g[q]", {"intercept": 1, "g[q]": 1}, 0),
        ("-x:g[q] + 2 * x:g[r]", {"x:g[q]": -1, "x:g[r]": 2}, 0),
        ("log(2) * log(x) - `my col`", {"log(x)": np.log(2), "my col": -1}, 0),
        ("`my col`", {"my col": 1}, 0),
    ],
)
def test_text_and_sums_of_queries(post, text, factors, constant):
    apart, c = eqk.infer(post, TABLE, of=list(factors)), np.array(list(factors.values()))
    query = sum(k * post.contrast(coef=name) for name, k in zip(factors, c, strict=True)) + constant
    found = eqk.infer(post, TABLE, of=[text, query.named("sum"), post.contrast(coef=text)])
    assert found.names == [text, "sum", text]
    assert_allclose(found.estimate, c @ apart.estimate + constant)
    assert_allclose(found.std**2, c @ apart.covariance @ c)


def test_a_coefficient_of_that_very_name_comes_first():
    post = eqk.fit(TABLE | {"a - b": TABLE["x"]}, "y ~ a + b + `a - b`")
    found = eqk.infer(post, of=["a - b", "a-b"]).estimate
    assert_allclose(found, [post.coef[2], post.coef[0] - post.coef[1]])


@pytest.mark.parametrize(
    ("text", "message", "piece"),
    [
        ("1 + a * b", "not linear", "b"),
        ("1 / a", "not linear", "a"),
        ("b - a^2", "not linear", "a^2"),
        ("exp(a) - 1", "none of the coefficients", "exp(a)"),
        ("a - g", "none of the coefficients", "g"),
        ("a / (1 - 1)", "divides by 0", "(1 - 1)"),
        ("a = b", "write a - b", "="),
        ("a - a", "no coefficient", "a - a"),
        ("a -", "missing", "-"),
    ],
)
def test_mistakes_are_pointed_at(post, text, message, piece):
    with pytest.raises(ValueError, match=message) as error:
        eqk.infer(post, of=text)
    line, marks = str(error.value).splitlines()[-2:]
    assert line[marks.index("^") : len(marks)] == piece


@pytest.mark.filterwarnings("ignore::eqk.RankWarning")
@pytest.mark.parametrize("factor", [1e-12, 1, 1e12])
def test_only_what_the_data_determine_has_a_value(factor):
    table = TABLE | {"twice": 2 * TABLE["a"]}
    post = eqk.fit(table, "y ~ a + twice")
    a, twice = (post.contrast(coef=name) for name in ("a", "twice"))
    assert_allclose(post.predict(factor * (a + 2 * twice)), factor * eqk.fit(table, "y ~ a").coef)
    assert np.isnan(post.predict(factor * (a - twice)))
    assert np.isnan(eqk.infer(post, of=f"{factor} * (a - twice)").std)


def test_curves_add_row_by_row():
    post = eqk.fit(TABLE, "y ~ s(x, alpha=1) + s(a, alpha=1)", missing="drop")
    grid = {"x": np.array([1.5, 2, np.nan, 4]), "a": np.array([1.0, 2, 3, 2.5])}
    x, a, base = post.term("x", grid), post.term("a", grid), post.term("x", {"x": [2.2]})
    query, parts = 2 * x - a - base + 1, [(2, x), (-1, a), (-1, base)]
    mean = sum(k * post.predict(own) for k, own in parts) + 1
    covariance = sum(j * k * np.asarray(post.covariance(p, q)) for j, p in parts for k, q in parts)
    for found in (post.predict(query), eqk.infer(post, of=query).estimate):
        assert_allclose(found, mean)
    assert_allclose(post.predictive(query).std ** 2, covariance.diagonal())
    assert_allclose(post.smoother(query, TABLE) @ TABLE["y"] + 1, mean)
    with pytest.raises(ValueError, match="have 4 and 2 rows"):
        x + post.term("x", {"x": [1.5, 2]})


def test_refusals(post):
    query = post.contrast(coef="a", name="first")
    assert repr(-(query + query) / 2) == "<query: (-(first + first)) / 2>"
    with pytest.raises(TypeError, match="linear"):
        query * query
    with pytest.raises(ValueError, match="finite"):
        query * np.nan
    with pytest.raises(ZeroDivisionError):
        query / 0
    with pytest.raises(TypeError, match="name must be text"):
        post.contrast(coef="a", name=1)
    with pytest.raises(ValueError, match="scale"):
        post.contrast(coef="a", scale="response")
    both = eqk.fit(TABLE, "y + b ~ a")
    with pytest.raises(ValueError, match="different models"):
        both.target(0).contrast(coef="a") - both.target(1).contrast(coef="a")
