"""Bad input is refused with the argument's name and, where there is one, its row and column."""

import numpy as np
import pytest
from dense_model import regression_rows

import eqk

pytestmark = pytest.mark.usefixtures("backend")

X, Y = regression_rows(20, 3)
non_finite = pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])


def spoilt(array, index, value):
    array = np.array(array, dtype=type(value))
    array[index] = value
    return array


@non_finite
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("n", "row"), [(20, 0), (20, 17), (150_000, 48_211)])
def test_the_first_bad_entry_of_x_is_named(value, order, n, row):
    rows = np.ones((n, 9), order=order)
    rows[row, 5] = rows[row, 7] = rows[row + 1, 0] = rows[-1, 0] = value
    with eqk.config(threads=3), pytest.raises(ValueError, match=rf"^X .*row {row:,}, column 5\b"):
        eqk.fit(rows, np.ones(n))


@non_finite
@pytest.mark.parametrize("argument", ["y", "weights"])
@pytest.mark.parametrize(("n", "row"), [(20, 19), (150_000, 148_211)])
def test_a_bad_target_or_weight_is_named(value, argument, n, row):
    arguments = {"y": np.ones(n), argument: spoilt(np.ones(n), row, value)}
    with pytest.raises(ValueError, match=rf"^{argument} .*row {row:,}\b"):
        eqk.fit(np.ones((n, 9)), **arguments)


@non_finite
@pytest.mark.parametrize("method", ["predict", "predictive", "sample"])
def test_a_bad_query_is_named(value, method):
    with pytest.raises(ValueError, match=r"^Xq .*row 4, column 2\b"):
        getattr(eqk.fit(X, Y), method)(spoilt(X, (4, 2), value))


BAD_FITS = {
    "negative weight": ({"weights": spoilt(np.ones(20), 6, -1e-300)}, r"^weights .*row 6\b"),
    "masked X": ({"X": np.ma.masked_equal(X, X[8, 1])}, r"^X .*row 8, column 1\b"),
    "masked y": ({"y": np.ma.masked_equal(Y, Y[8])}, r"^y .*row 8\b"),
    "text X": ({"X": np.full((20, 3), "a")}, r"\bX\b"),
    "text y": ({"y": ["a"] * 20}, r"\by\b"),
    "text weights": ({"weights": ["a"] * 20}, r"\bweights\b"),
    "complex X": ({"X": X + 1j}, r"\bX\b.*complex"),
    "complex y": ({"y": Y + 1j}, r"\by\b.*complex"),
    "short y": ({"y": Y[:19]}, r"(?=.*\by\b)(?=.*19)(?=.*20)"),
    "long y": ({"y": np.ones(21)}, r"(?=.*\by\b)(?=.*21)(?=.*20)"),
    "short weights": ({"weights": np.ones(19)}, r"(?=.*\bweights\b)(?=.*19)(?=.*20)"),
    "no targets": ({"y": X[:, :0]}, "y has no columns"),
    "no target": ({"y": None}, r"\by\b"),
    "named y of an array": ({"y": "price"}, "price"),
    "three axes": ({"X": X[:, :, None]}, r"\bX\b"),
    "scalar X": ({"X": 3.0}, r"\bX\b"),
    "no X": ({"X": None}, r"\bX\b"),
    "ragged X": ({"X": [[1.0, 2.0], [3.0]] * 10}, r"\bX\b"),
    "negative alpha": ({"alpha": -1}, "alpha"),
    "NaN alpha": ({"alpha": np.nan}, "alpha"),
    "infinite alpha": ({"alpha": np.inf}, "alpha"),
    "text alpha": ({"alpha": "auto"}, "alpha"),
    "zero beta": ({"beta": 0}, "beta"),
    "negative beta": ({"beta": -1}, "beta"),
    "infinite beta": ({"beta": np.inf}, "beta"),
    "unknown policy": ({"missing": "fill"}, "missing"),
    "text basis": ({"basis": "spline"}, "basis"),
}


@pytest.mark.parametrize("name", BAD_FITS)
def test_fit_refuses(name):
    arguments, message = BAD_FITS[name]
    with pytest.raises((ValueError, TypeError), match=message):
        eqk.fit(**{"X": X, "y": Y, **arguments})


BAD_QUERIES = {
    "too few columns": (lambda post: post.predict(X[:, :2]), r"Xq.*2.*3"),
    "too many columns": (lambda post: post.predictive(np.ones((5, 4))), r"Xq.*4.*3"),
    "short point": (lambda post: post.predict(np.ones(2)), "Xq"),
    "short out": (lambda post: post.predict(X, out=np.empty(19)), "out"),
    "integer out": (lambda post: post.predict(X, out=np.empty(20, int)), "out"),
    "read-only out": (lambda post: post.predict(X, out=np.broadcast_to(0.0, 20)), "out"),
    "short weights": (lambda post: post.predictive(X, weights=np.ones(3)), "weights"),
    "negative weights": (lambda post: post.predictive(X, weights=-np.ones(20)), "weights"),
    "negative draws": (lambda post: post.sample(X, -1), r"\bn\b"),
}


@pytest.mark.parametrize("name", BAD_QUERIES)
def test_posterior_refuses(name):
    call, message = BAD_QUERIES[name]
    with pytest.raises((ValueError, TypeError), match=message):
        call(eqk.fit(X, Y))


def test_options_are_keyword_only():
    with pytest.raises(TypeError, match="positional"):
        eqk.fit(X, Y, None)


def test_a_new_row_of_one_dimension_is_called_that():
    post = eqk.fit(np.eye(3), [1.0, 2.0, 3.0], alpha=1, beta=1)
    with pytest.raises(ValueError, match="3 values in one dimension, but the model has 3 columns"):
        eqk.update(post, np.ones(3), 1.0)
