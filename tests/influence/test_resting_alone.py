"""A sandwich gives no error for a coefficient that rests on one row or one group."""

import numpy as np
import pytest
from dense_model import assert_close

import eqk
from eqk.basis import Categorical, Linear

pytestmark = pytest.mark.usefixtures("backend")

_rng = np.random.default_rng(0)
GROUPS, X, Y = np.arange(120) % 8, _rng.normal(size=120), _rng.normal(size=120)
WEIGHTS = _rng.uniform(0.5, 2, 120)


def test_a_flat_level_of_one_row():
    levels, y = np.repeat([0, 1, 2], [10, 10, 1]), Y[:21]
    post = eqk.fit(levels, y, basis=Categorical(0), alpha=0, intercept=False)
    with pytest.warns(eqk.EqkWarning, match="one row alone"):
        variances = eqk.robust_covariance(post, levels, y, kind="sandwich").diagonal()
    assert_close(variances[:2], y[:20].reshape(2, 10).var(axis=1) / 10 * 21 / 18)
    assert np.isnan(variances[2])


CONFINED = {
    "a column": (None, np.where(GROUPS == 3, 5 + X**2, 0)),
    "a dummy": (None, GROUPS == 3),
    "a centred column": (None, np.where(GROUPS == 3, (-1) ** (np.arange(120) // 8), 0)),
    "a level": (Linear(0) + Categorical(1), np.where(GROUPS == 3, 2, np.arange(120) // 60)),
    "the first level": (
        Linear(0) + Categorical(1),
        np.where(GROUPS == 3, -1, np.arange(120) // 60),
    ),
    "every level": (Linear(0) + Categorical(1), GROUPS),
}


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", CONFINED)
def test_what_lies_in_one_group_is_nan_as_in_the_jackknife(name, weights):
    basis, column = CONFINED[name]
    rows, options = np.column_stack([X, column]), {"groups": GROUPS, "weights": weights}
    post = eqk.fit(rows, Y, basis=basis, weights=weights, alpha=0)
    with pytest.warns(eqk.EqkWarning, match="one group alone"):
        sandwich = eqk.robust_covariance(post, rows, Y, kind="sandwich", **options)
    with pytest.warns(eqk.EqkWarning, match="undetermined"):
        jackknife = eqk.robust_covariance(post, rows, Y, **options)
    np.testing.assert_array_equal(np.isnan(sandwich), np.isnan(jackknife))
    assert sandwich[0, 0] > 0
    assert np.isnan(sandwich[-1, -1])


def test_a_prior_holds_what_lies_in_one_group():
    rows = np.column_stack([X, GROUPS == 3])
    post = eqk.fit(rows, Y, alpha=1, beta=1)
    assert np.isfinite(eqk.robust_covariance(post, rows, Y, groups=GROUPS, kind="sandwich")).all()


def test_rows_fitted_exactly_in_several_groups_are_not_taken_for_one():
    treated = (np.arange(120) < 30).astype(float)
    y = np.where(treated, 1, Y > 0).astype(float)
    post = eqk.fit(treated, y, alpha=0)
    found = eqk.robust_covariance(post, treated, y, groups=GROUPS, kind="sandwich")
    scores = np.bincount(GROUPS[30:], y[30:] - y[30:].mean()) / 90
    assert_close(found[0, 0], scores @ scores * 8 / 7 * 119 / 118)
