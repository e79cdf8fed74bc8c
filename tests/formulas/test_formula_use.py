"""A formula gives the basis that it stands for, on every source and in every call."""

import sys

import numpy as np
import pytest
from formula_data import table
from numpy.testing import assert_allclose

import eqk
from eqk.basis import Categorical, Fourier, Gaussian, Linear, Spline

DATA = table()
FORMULA = "log(y) ~ x*a + flag + I(p**2) + re(g) | k:b"
X, G = Linear("x", alpha=0), Categorical("g", alpha=0)


def assert_same(post, other, data=DATA):
    assert_allclose(post.predict(data), other.predict(data), rtol=1e-7)
    assert post.dof == pytest.approx(other.dof, rel=1e-5)


@pytest.mark.parametrize("alpha", [None, 3.0])
@pytest.mark.parametrize(
    ("right", "basis"),
    [
        ("z + s(x, size=8) + re(k)", Linear("z", alpha=0) + Spline("x", size=8) + Categorical("k")),
        ("s(log(p), knots='quantile', alpha=2)", Spline("log(p)", knots="quantile", alpha=2)),
        ("s(x, period=3.14, size=6)", Spline("x", period=3.14, size=6)),
        ("g + s(x, size=6):g", G + Spline("x", size=6) * G),
        ("x + z:re(a)", X + Linear("z", alpha=0) * Categorical("a")),
        ("Fourier(x, period=3)", Fourier("x", period=3)),
        ("Gaussian(x, z, centers=9)", Gaussian(["x", "z"], centers=9)),
        ("Linear([x, 'z'])", Linear(["x", "z"])),
    ],
)
def test_calls_are_terms_and_take_the_alpha_of_fit(right, basis, alpha):
    post = eqk.fit(DATA, f"y ~ {right}", alpha=alpha)
    assert_same(post, eqk.fit(DATA, "y", basis=basis, alpha=alpha))


def test_the_dot_is_every_column_without_another_role():
    data = DATA[["x", "y", "p", "z", "k", "b"]]
    post = eqk.fit(data, "log(y) ~ . - z | k", weights="p")
    assert post.basis == eqk.fit(data, "log(y) ~ x + b | k", weights="p").basis


def test_odd_names():
    names = {"x": "my x", "z": "Sepal.Length", "p": "1", "a": "class", "y2": "µ", "y": "a ~ b"}
    data = DATA.rename(columns=names)
    post = eqk.fit(data, "`a ~ b` ~ `my x` + I(Sepal.Length**2) + log(`1`) + class + I(µ**3) + `1`")
    plain = eqk.fit(DATA, "y ~ x + I(z**2) + log(p) + a + I(y2**3) + p")
    assert_allclose(post.coef, plain.coef)
    assert list(eqk.fit(data, "a ~ b", basis=Linear("1", alpha=0)).target_names) == ["a ~ b"]


def test_list_columns():
    pa = pytest.importorskip("pyarrow")
    lists = pa.FixedSizeListArray.from_arrays(DATA[["x", "z"]].to_numpy().ravel(), 2)
    data = pa.table({"emb": lists, "y": DATA.y.to_numpy(), "b": DATA.b.tolist()})
    pairs = {"y ~ .": "y ~ x + z + b", "y ~ emb*b": "y ~ (x + z)*b", "emb ~ .": "x + z ~ y + b"}
    for ours, plain in {**pairs, "y ~ emb[1] + I(emb[0]**2)": "y ~ z + I(x**2)"}.items():
        assert_allclose(eqk.fit(data, ours).predict(data), eqk.fit(DATA, plain).predict(DATA))


def test_several_targets():
    post = eqk.fit(DATA, "log(y) + y2 ~ x + a")
    assert_same(post.target("log(y)"), eqk.fit(DATA, "log(y) ~ x + a"))
    again = eqk.update(post, DATA, "y2 + log(y) ~ x + a")
    assert_allclose(again.coef, post.coef)


def test_each_column_has_its_own_curve():
    post = eqk.fit(DATA, "y ~ x + z + p")
    assert_allclose(post.predict(post.term("z", [1.0, 2.0])), post.coef[1] * np.array([1, 2]))


def test_neighbouring_columns_are_read_as_one(backend):
    post = eqk.fit(DATA, "y ~ x + z + b + p + k")
    features = np.column_stack([DATA.x, DATA.z, DATA.b == "u", DATA.b == "v", DATA.p, DATA.k])
    assert_allclose(post.basis(DATA), features)
    assert [offset for _, offset in post.basis._design._runs] == [1, 3, 5]


@pytest.mark.parametrize("kind", ["polars", "arrow", "parquet", "iterator", "function", "dask"])
def test_every_source(kind, tmp_path):
    pa = pytest.importorskip("pyarrow")
    DATA.to_parquet(tmp_path / "rows.parquet")
    batches = [DATA[:5], DATA[5:200], DATA[200:]]
    sources = {
        "polars": lambda: pytest.importorskip("polars").from_pandas(DATA).lazy(),
        "arrow": lambda: pa.table(DATA),
        "parquet": lambda: tmp_path / "rows.parquet",
        "iterator": lambda: iter(batches),
        "function": lambda: lambda: iter(batches),
        "dask": lambda: pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=3),
    }
    for formula in (FORMULA, "y - y2 ~ I((size == 'M') * x / p) + I(a != 's' | flag) + re(g:b)"):
        assert_same(eqk.fit(sources[kind](), formula), eqk.fit(DATA, formula))


@pytest.mark.parametrize("y", [None, FORMULA])
def test_later_calls(y):
    post = eqk.fit(DATA, FORMULA)
    assert_same(eqk.update(eqk.fit(DATA[:250], FORMULA), DATA[250:], y), post)
    residual = np.log(DATA.y) - post.predict(DATA)
    assert_allclose(eqk.diagnose(post, DATA, y).residual, residual, atol=1e-10)


def test_moments_merge():
    moments = eqk.accumulate(DATA[:9], FORMULA) + eqk.accumulate(DATA[9:], FORMULA)
    assert_same(eqk.fit(moments), eqk.fit(DATA, FORMULA))
    with pytest.raises(ValueError, match="intercept=False to fit"):
        eqk.accumulate(DATA, "y ~ x - 1")


def test_a_formula_needs_no_formulaic_and_is_saved(tmp_path, monkeypatch):
    for name in ["formulaic", *(name for name in sys.modules if name.startswith("formulaic."))]:
        monkeypatch.setitem(sys.modules, name, None)
    post = eqk.fit(DATA, FORMULA)
    eqk.save(post, tmp_path / "model.eqk")
    loaded = eqk.load(tmp_path / "model.eqk")
    assert_same(eqk.update(loaded, DATA), eqk.update(post, DATA))


def test_the_intercept_by_argument_and_by_formula():
    without = eqk.fit(DATA, "y ~ x - 1")
    assert_same(eqk.fit(DATA, "y ~ x", intercept=False), without)
    assert_same(eqk.fit(DATA, "y ~ 0 + x", intercept=False), without)
    with pytest.raises(ValueError, match="has an intercept, but intercept=False"):
        eqk.fit(DATA, "y ~ 1 + x", intercept=False)
