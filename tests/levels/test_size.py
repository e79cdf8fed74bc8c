"""With many levels, no call makes an object for each, or a matrix that is square in them."""

from unittest import mock

import numpy as np
import pytest
from dense_model import assert_close
from level_models import UNIT, X, panel, pd

import eqk
from eqk._labels import Keys
from eqk.basis import Categorical, Linear

UNITS = 200_000  # a square of these takes 320 GB


@pytest.fixture(scope="module")
def table():
    rng, unit = np.random.default_rng(0), np.arange(2 * UNITS) // 2
    x, noise = rng.normal(size=(2, len(unit)))
    return pd.DataFrame({"unit": unit, "x": x, "y": x + np.sin(unit) + noise})


@pytest.fixture(scope="module")
def post(table):
    return eqk.fit(table, "y", basis=X + UNIT, alpha=1e-3, beta=1)


def test_no_call_lists_the_levels(post, table):
    with mock.patch.object(Keys, "tolist", autospec=True, side_effect=Keys.tolist) as tolist:
        assert len(post.summary().splitlines()) < 150
        assert len(repr(post)) < 300
        assert_close(eqk.infer(post, of="unit[70000]").estimate, post.coef[[70_001]])
        assert_close(post.predict(post.contrast(coef="unit[5]")), post.coef[[6]])
        mean = post.predict(post.contrast(post.term("unit", table[:6])))
        assert_close(mean, [post.coef[1:4].mean()])
        with pytest.raises(ValueError, match=r"none of the coefficients 'x', .* 199,993 more"):
            post.contrast(coef="unit[-1]")
    assert max(len(call.args[0]) for call in tolist.call_args_list) < 100


def test_the_whole_covariance_is_refused(post):
    with pytest.raises(MemoryError, match=r"would take \d+ GB.*eqk\.infer"):
        post.coef_covariance  # noqa: B018


def test_a_second_large_category_needs_no_such_matrix(table):
    rows = table.assign(firm=table.unit // 2)
    both, one = (eqk.fit(rows, f"y ~ x | {effects}") for effects in ("unit + firm", "unit"))
    assert_close([both.coef[0], both.beta], [one.coef[0], one.beta])


@pytest.mark.parametrize(
    "labels", [[1, -2, 10], ["1", "a:b", "]:["], [1.5, 2.0, 3.25], [True, False], [1, "a", 2.5]]
)
def test_each_name_finds_its_feature(labels):
    rows = panel(60).assign(g=pd.Series(labels * 30)[:60])
    g = Categorical("g")
    basis = g + Linear(["x", "t"]) * g + g * Categorical("year")
    post = eqk.fit(rows, "y", basis=basis, alpha=1, beta=1)
    found = [post.predict(post.contrast(coef=name))[0] for name in post.feature_names]
    assert_close(found, post.coef)
    for name in ("g[01]", "g[ 1]", "g[]", f"g[{10**30}]", "x:g[7]", "x:"):
        with pytest.raises(ValueError, match="names none"):
            post.contrast(coef=name)
