"""The short ways of small calls give what the long ways give, and what they keep stays true."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eqk
from eqk._forms.dense import problem
from eqk._posterior import few_rows

rng = np.random.default_rng(0)
N = 120
X = rng.normal(size=(N, 4))
Y = X @ rng.normal(size=(4, 2)) + rng.normal(size=(N, 2))
TABLE = {
    "g": np.array(list("bcd") * (N // 3)),
    "k": np.arange(N) % 4,
    "x": rng.uniform(1, 2, N),
    "z": X[:, 0],
    "y": Y[:, 0],
}
ROW = {"g": "c", "k": 2, "x": 1.5, "z": -1.0}
CHANGES = [
    {},
    {"g": np.str_("d"), "k": np.int64(1), "z": np.float64(3)},
    {"x": 7.0, "z": 2},
    {"x": -1.0},
    {"g": "new"},
    {"g": "c "},
    {"g": None},
    {"g": 1},
    {"k": "2"},
    {"k": True},
    {"k": 2.0},
    {"k": 2**70},
    {"z": np.nan},
    {"z": np.inf},
    {"z": "1"},
    {"z": 1e308},
    {"other": "text"},
    {"other": [1, 2]},
    {"log(x)": 0.0},
]


def outcome(post, row):
    try:
        return post.predict(row)
    except (TypeError, ValueError) as error:
        return repr(error)


@pytest.mark.parametrize("terms", ["g + s(x) + z", "re(g) + re(k) + log(x) + z", "g:z + k + re(k)"])
def test_a_dict_of_one_row_gives_what_a_pass_gives(terms, monkeypatch):
    post = eqk.fit(TABLE, f"y ~ {terms}")
    rows = [ROW | change for change in CHANGES] * 2 + [{"g": "c"}]
    quick = [outcome(post, row) for row in rows]
    monkeypatch.setattr(few_rows.RecordReader, "chunk", lambda *_: None)
    for row, found in zip(rows, quick, strict=True):
        assert_array_equal(found, outcome(post, row), strict=True)


def test_a_remembered_label_follows_its_level_through_an_update():
    post = eqk.fit(TABLE, "y ~ re(g) + z")
    before = post.predict(ROW)
    later = eqk.update(post, TABLE | {"g": np.array(["a"] * N)})
    assert_array_equal(later.predict(ROW), later.predict([ROW]))
    assert_array_equal(post.predict(ROW), before)


def test_fits_of_one_shape_share_nothing_that_they_learn():
    before = eqk.fit(X, Y[:, 0])
    other = eqk.fit(X * [1, 1e4, 1e-4, 1], Y[:, 0])
    after = eqk.fit(X, Y[:, 0])
    assert repr(after.basis) == repr(before.basis) != repr(other.basis)
    assert_array_equal(after.coef, before.coef)


@pytest.mark.parametrize("y", [Y, Y[:, 0]], ids=["targets", "target"])
def test_a_few_draws_are_those_of_a_pass(y):
    post = eqk.fit(X, y)
    expected = post.sample(X[:2].tolist(), 3, seed=1)
    assert_allclose(post.sample(X[:2], 3, seed=1), expected, rtol=1e-13, strict=True)


@pytest.mark.parametrize("given", [{}, {"alpha": 0}, {"alpha": 2}, {"alpha": 2, "beta": 3}])
def test_a_few_columns_get_what_orthogonal_transformations_give(given, backend, monkeypatch):
    quick = eqk.fit(X, Y, **given)
    monkeypatch.setattr(problem, "_FEW", 0)
    slow = eqk.fit(X, Y, **given)
    for name in ("coef", "coef_std", "intercept", "alpha", "beta", "dof", "log_evidence"):
        assert_allclose(getattr(quick, name), getattr(slow, name), rtol=1e-11)
