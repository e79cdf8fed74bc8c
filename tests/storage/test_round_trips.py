"""Saved and pickled models are the same after loading."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_checks import assert_identical, reloaded
from saved_rows import columns, every_term, fit_constant, folds, numbers, ripples, table
from scipy import sparse

import eqk
from eqk._posterior.posterior import model_of
from eqk.basis import (
    Custom,
    Gaussian,
    Linear,
    Polynomial,
    Spline,
)


def model(kind):
    """Return a posterior, its functions, and more rows with their targets."""
    (X, y, weights), (Xq, yq, _) = numbers(0, 200), numbers(200, 230)
    options, functions = {}, []
    if kind == "weights":
        options = {"weights": weights * (np.arange(200) % 9 > 0), "alpha": 2.0}
    elif kind == "many rows":
        X, y, _ = numbers(0, 9000)
        options = {"basis": Linear([0, 1]) + Spline(2, size=24)}
    elif kind == "sparse":
        X, Xq = (sparse.csr_array(np.eye(150)[np.arange(len(a)) % 150] * a[:, :1]) for a in (X, Xq))
        options = {"alpha": 1.0}
    elif kind == "missing":
        X[3, 1] = y[5] = Xq[2, 0] = np.nan
        options = {"missing": "drop"}
    elif kind == "dependent":
        X, Xq = (np.column_stack([a[:, 0], 2 * a[:, 0], a[:, 1:]]) for a in (X, Xq))
        options = {"alpha": 0}
    elif kind == "no rows":
        X, y, options = X[:0], y[:0], {"alpha": 2.0, "beta": 3.0, "intercept": False}
    elif kind == "no features":
        options = {"basis": Polynomial(degree=0)}
    elif kind == "one column":
        X, Xq, options = X[:, 2], Xq[:, 2], {"basis": Gaussian(centers=6) + Linear(alpha=0)}
    elif kind == "functions":
        functions = [ripples, folds]
        options = {"basis": Custom(ripples, 2) + Linear([2, 0]) + Custom(folds, 2), "alpha": 1.0}
    elif kind == "every term":
        X, Xq, functions = table(0, 200), table(200, 230), [ripples]
        options = {"basis": every_term()}
    elif kind in ("pandas", "polars", "pyarrow"):
        library = pytest.importorskip(kind)
        make = library.table if kind == "pyarrow" else library.DataFrame
        X, Xq = (
            make({name: columns(*rows)[name].tolist() for name in ("shop", "c", "a")})
            for rows in [(0, 200), (200, 230)]
        )
    return eqk.fit(X, y, **options), functions, Xq, yq


KINDS = [
    "array",
    "weights",
    "many rows",
    "sparse",
    "missing",
    pytest.param("dependent", marks=pytest.mark.filterwarnings("ignore:Under a flat prior")),
    "no rows",
    "no features",
    "one column",
    "functions",
    "every term",
    "pandas",
    "polars",
    "pyarrow",
]


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_or_unpickled_model_is_the_same_to_the_bit(kind, path, backend):
    post, functions, Xq, yq = model(kind)
    ones = np.ones(len(yq)) if kind == "weights" else None
    updated = eqk.update(post, Xq, yq, weights=ones)
    for copy in (reloaded(post, path, functions), pickle.loads(pickle.dumps(post))):
        assert_identical(copy, post, Xq)
        assert_identical(eqk.update(copy, Xq, yq, weights=ones), updated, Xq)


def test_loaded_moments_merge_with_others(path):
    post, functions, Xq, yq = model("functions")
    loaded = pickle.loads(pickle.dumps(reloaded(post, path, functions)))
    new = eqk.accumulate(Xq, yq, basis=post.basis)
    expected = eqk.fit(post.moments + new, alpha=1.0)
    assert expected.n_rows == 230
    assert_identical(eqk.fit(loaded.moments + new, alpha=1.0), expected, Xq)
    assert_identical(eqk.update(loaded, new), expected, Xq)


def test_targets_that_were_missing_are_still_asked_for(path):
    X, y, _ = numbers(0, 40)
    y[5] = np.nan
    post = reloaded(eqk.fit(X, y, missing="drop"), path)
    with pytest.raises(ValueError, match="missing target"):
        post.smoother(X[:2], X).to_numpy()


@pytest.mark.parametrize(
    ("functions", "error", "message"),
    [
        ([], ValueError, "2 Custom terms, but functions has 0. Pass 'ripples', 'folds'"),
        ([ripples], ValueError, "functions has 1"),
        ([ripples, folds, folds], ValueError, "functions has 3"),
        ([folds, ripples], ValueError, "out of order"),
        (ripples, TypeError, "sequence of functions"),
        (["ripples", "folds"], TypeError, "sequence of functions"),
    ],
)
def test_wrong_functions_are_refused(functions, error, message, path):
    with pytest.raises(error, match=message):
        reloaded(model("functions")[0], path, functions)


def test_a_model_without_custom_terms_takes_no_functions(path):
    with pytest.raises(ValueError, match="no Custom term"):
        reloaded(fit_constant(40), path, [ripples])


def test_a_function_may_be_renamed_but_must_keep_its_size(path):
    post, _, Xq, _ = model("functions")
    renamed = reloaded(post, path, [lambda x: ripples(x), folds])
    assert_array_equal(renamed.predict(Xq), post.predict(Xq))
    with pytest.raises(ValueError, match=r"Custom term returned .* shape \(30, 3\)"):
        eqk.load(path, functions=[np.sin, folds]).predict(Xq)


@pytest.mark.parametrize("given", ["array", "table", "names", "list of one name", "one name"])
def test_targets_come_back_with_their_axis_and_names(given, path, backend):
    def rows(start, stop):
        X, y = table(start, stop)[["a", "shop"]], numbers(start, stop)[1]
        both = X.assign(u=y, v=np.cos(y), w=y**2)
        return {
            "array": (X, both[["u", "v", "w"]].to_numpy()),
            "table": (X, both[["u", "v", "w"]]),
            "names": (both, ["w", "u", "v"]),
            "list of one name": (X.assign(u=y), ["u"]),
            "one name": (X.assign(u=y), "u"),
        }[given]

    post, (Xq, yq) = eqk.fit(*rows(0, 200)), rows(200, 230)
    loaded = reloaded(post, path)
    assert model_of(loaded).sums.targets == model_of(post).sums.targets
    assert_identical(loaded, post, Xq)
    assert_identical(eqk.update(loaded, Xq, yq), eqk.update(post, Xq, yq), Xq)


@pytest.mark.parametrize("n_targets", [1, 3])
def test_discounts_come_back(n_targets, path, backend):
    def rows(start, stop):
        X, y, _ = numbers(start, stop)
        return X, np.column_stack([y, np.cos(y), y**2])[:, :n_targets]

    post = eqk.update(eqk.fit(*rows(0, 100)), *rows(100, 200), forget=0.375)
    loaded, (Xq, yq) = reloaded(post, path), rows(200, 230)
    assert (loaded.n_rows, loaded.effective_rows) == (200, 137.5)
    assert_identical(loaded, post, Xq)
    later = eqk.update(post, Xq, yq, forget=0.9)
    assert_identical(eqk.update(loaded, Xq, yq, forget=0.9), later, Xq)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("answer ~ s(x, k=6) + re(g)", eqk.family.Binomial(link="probit")),
        ("count ~ x + offset(log(w)) | g", "poisson"),
        ("count ~ x", "negative_binomial"),
        ("I(count > 0) ~ x", "negative_binomial"),  # whose θ is infinite
        ("I(count + w) ~ x", "gamma"),
    ],
)
def test_a_family_comes_back(formula, family, path):
    rng = np.random.default_rng(0)
    x, g, w = rng.normal(size=120), np.arange(120) % 5, rng.uniform(1, 2, 120)
    count = rng.poisson(np.exp(x)) * (g > 0)  # so that a flat g separates a level
    rows = {"x": x, "g": g, "w": w, "count": count, "answer": np.where(count, "yes", "no")}
    post = eqk.fit(rows, formula, family=family, weights="w")
    loaded = reloaded(post, path)
    assert_identical(loaded, post, rows)
    assert (loaded.family, loaded.deviance) == (post.family, post.deviance)
    assert loaded.n_separated == 24 * ("|" in formula)
    assert_array_equal(*(eqk.diagnose(own, rows).loo_residual for own in (loaded, post)))
    eqk.export(post, path)
    assert_allclose(eqk.load(path).predict(rows), post.predict(rows), rtol=1e-12)
