"""Flows between places, whose two effects share the year: each year is a part of its own."""

import numpy as np
import pytest
from crossed_models import every_solver, solved_by
from numpy.testing import assert_allclose

import eqk

pd = pytest.importorskip("pandas")


def flows(origins, destinations):
    rng = np.random.default_rng(0)
    a, b, year = np.indices((origins, destinations, 4)).reshape(3, -1)
    x = rng.normal(size=len(a))
    y = np.exp(10 - x + 2 * np.sin(a + year) + 2 * np.cos(b * year) + rng.normal(size=len(a)))
    return pd.DataFrame({"a": a, "b": b, "year": year, "x": x, "y": y})


@every_solver
@pytest.mark.parametrize("sizes", [(5, 7), (7, 5), (6, 6)])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_scores_vanish_at_the_rank_of_the_dummies(solver, sizes, family):
    rows = flows(*sizes)
    with solved_by(solver):
        post = eqk.fit(rows, "y ~ x | a^year + b^year", family=family)
    codes = [4 * rows[name] + rows.year for name in "ab"]
    z = np.column_stack([rows.x, *(pd.get_dummies(own) for own in codes)]).astype(float)
    assert post.dof == pytest.approx(np.linalg.matrix_rank(z))
    assert_allclose(z.T @ (rows.y - post.predict(rows)), 0, atol=1e-9 * rows.y.sum())
