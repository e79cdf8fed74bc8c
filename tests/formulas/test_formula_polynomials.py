"""poly() against polynomials that are made orthonormal in high precision."""

import mpmath
import numpy as np
import pytest
from formula_data import pd
from numpy.testing import assert_allclose

import eqk

_rng = np.random.default_rng(0)
DATA = pd.DataFrame({"year": _rng.integers(1990, 2025, 90), "g": list("abc") * 30})
DATA["far"] = np.r_[_rng.uniform(0, 10, 89), 9999]
DATA["stamp"] = 1.7e9 + _rng.uniform(0, 1e4, 90)
DATA["y"] = np.sin(DATA.year / 5) + _rng.normal(size=90)
GROUPS = np.eye(3)[np.arange(90) % 3]


def poly(column, degree):
    """R's columns: the powers by Gram and Schmidt, without the constant."""
    with mpmath.workdps(120):
        done = []
        for k in range(degree + 1):
            v = np.array([mpmath.mpf(float(x)) ** k for x in DATA[column]])
            for q in done:
                v = v - q * (q @ v)
            done.append(v / mpmath.sqrt(v @ v))
    return np.array(done[1:], dtype=float).T


def fitted(*columns):
    features = np.column_stack(columns)
    return features @ np.linalg.lstsq(features, DATA.y, rcond=None)[0]


@pytest.mark.parametrize("column", ["year", "stamp", "far"])
@pytest.mark.parametrize("degree", [1, 3, 5])
def test_fitted_values(column, degree):
    post = eqk.fit(DATA, f"y ~ poly({column}, {degree})")
    assert_allclose(post.predict(DATA), fitted(np.ones(90), poly(column, degree)), atol=1e-9)


def test_the_columns_are_those_of_R_however_the_rows_are_cut():
    batches = [DATA[:2], DATA[2:2], DATA[2:40], DATA[40:]]
    for rows in (DATA, lambda: iter(batches)):
        post = eqk.fit(rows, "y ~ poly(year, degree=5)")
        assert_allclose(post.basis(DATA), poly("year", 5), atol=1e-11)


def test_products_and_no_intercept(backend):
    own = poly("year", 4)
    by_group = (own[:, :, None] * GROUPS[:, None, :]).reshape(90, -1)
    for right, columns in {
        "0 + poly(year, 4)": [own],
        "poly(year, 4):g": [np.ones(90), by_group],
        "poly(year, 4)*g": [GROUPS, by_group],
        "poly(year, 4) | g": [GROUPS, own],
    }.items():
        assert_allclose(eqk.fit(DATA, f"y ~ {right}").predict(DATA), fitted(*columns), atol=1e-9)


def test_a_saved_model_is_updated(tmp_path):
    formula, ordered = "y ~ poly(year, 5) + g", DATA.sort_values("year")
    eqk.save(eqk.fit(ordered[:45], formula), tmp_path / "model.eqk")
    post = eqk.update(eqk.load(tmp_path / "model.eqk"), ordered[45:], formula)
    assert_allclose(post.predict(DATA), fitted(GROUPS, poly("year", 5)), atol=1e-8)
    with pytest.raises(ValueError, match="other terms"):
        eqk.update(post, DATA, "y ~ poly(year, 4) + g")


def test_a_missing_value_is_dropped_and_an_infinite_one_refused():
    gap = pd.concat([DATA, DATA[:1].assign(year=np.nan)], ignore_index=True)
    post = eqk.fit(gap, "y ~ poly(year, 3)", missing="drop")
    assert_allclose(post.predict(gap), np.r_[fitted(np.ones(90), poly("year", 3)), np.nan])
    with pytest.raises(ValueError, match="infinite value in row 90"):
        post.predict(gap.fillna({"year": np.inf}))


@pytest.mark.parametrize("right", ["poly(I(year > 2000), 2)", "poly(far, 12)"])
def test_a_degree_that_the_values_cannot_bear_is_refused(right):
    with pytest.raises(ValueError, match="Use a lower degree"):
        eqk.fit(DATA, f"y ~ {right}")
