"""A label that is nearly the one meant, or the only one, does not pass in silence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk

ROWS = {"habit": ["smoker", "never", "never", "smoker", "never"], "y": [1.0, 4, 5, 2, 6]}


@pytest.mark.parametrize(
    "test", ['habit == "Smoker"', '"smoker " != habit', '!(habit == "SMOKER")']
)
def test_a_comparison_with_a_lookalike_is_refused(test):
    with pytest.raises(ValueError, match="has 'smoker', which only looks like it"):
        eqk.fit(ROWS, f"y ~ I({test})")


def test_so_is_a_lookalike_in_a_query():
    post = eqk.fit(ROWS, 'y ~ I(habit == "smoker")')
    assert_allclose(post.predict({"habit": ["smoker", "once"]}), [1.5, 5])
    with pytest.raises(ValueError, match="only looks like it"):
        post.predict({"habit": "Smoker"})


def test_declared_categories_are_taken_as_they_are():
    pd = pytest.importorskip("pandas")
    peas = pd.DataFrame({"genes": pd.Categorical(["aa", "Aa", "aa", "AA"]), "y": [1.0, 5, 2, 7]})
    assert_allclose(eqk.fit(peas, 'y ~ I(genes == "aa")').coef[-1], -4.5)


def test_a_category_of_one_level_says_that_it_has_no_estimate():
    with pytest.warns(eqk.RankWarning, match="has only the level False"):
        post = eqk.fit(ROWS, 'y ~ I(habit == "smokr")')
    assert_allclose(post.intercept, np.mean(ROWS["y"]))
