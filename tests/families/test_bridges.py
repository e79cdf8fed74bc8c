"""Rows that two flat categories separate between them, against a linear program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special

import eqk

pd = pytest.importorskip("pandas")


def separated(levels, y, is_binomial):
    """Return the rows that some direction takes to their bound, while it harms none."""
    signs = np.where(y == 0, -1.0, 1.0)
    is_bound, (n, width) = (y == 0) | is_binomial, levels.shape
    found = optimize.linprog(
        np.append(np.zeros(width), -np.ones(n)),
        A_ub=sparse.hstack([-sparse.diags_array(signs) @ levels, sparse.eye_array(n)]),
        b_ub=np.zeros(n),
        A_eq=sparse.hstack([levels, sparse.csr_array((n, n))], format="csr")[~is_bound],
        b_eq=np.zeros(np.count_nonzero(~is_bound)),
        bounds=[(None, None)] * width + [(0, 1)] * n,
    )
    return found.x[width:] > 0.5


@pytest.mark.filterwarnings("ignore:.*a flat effect for every")
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_thin_market_is_fitted_on_the_rows_that_its_graph_leaves(family):
    rng, n = np.random.default_rng(0), 3600
    worker, x = np.arange(n) // 3, rng.normal(size=n)
    firm = np.where(rng.random(n) < 0.15, rng.integers(400, size=n), worker // 3)
    mean = special.expit if family == "binomial" else np.exp
    y = rng.binomial(1, mean(x / 2)) if family == "binomial" else rng.poisson(mean(x / 2 - 0.5))
    rows = pd.DataFrame({"worker": worker, "firm": firm, "x": x, "y": y})
    levels = sparse.hstack(
        [sparse.csr_array((np.ones(n), (np.arange(n), own))) for own in (worker, firm)], "csr"
    )
    is_out = separated(levels, y, family == "binomial")

    post = eqk.fit(lambda: (rows[:1000], rows[1000:]), "y ~ x | worker + firm", family=family)
    assert post.n_separated == is_out.sum()
    fitted = post.predict(rows)
    assert_array_equal(fitted[is_out], y[is_out])
    assert_allclose(np.append(levels.T @ (y - fitted), x @ (y - fitted)), 0, atol=1e-6)


@pytest.mark.filterwarnings("ignore::eqk.RankWarning")
@pytest.mark.parametrize("size", [2, 60], ids=["found by steps", "found by the graph"])
def test_a_new_pair_has_no_limit_if_the_separated_rows_do_not_order_its_levels(size):
    rings = [
        (f"{ring}{i}", f"{ring}{j % size}", count)
        for ring in "ABCD"
        for i in range(size)
        for j in (i, i + 1)
        for count in (2, 3)
    ]
    # These put A below B, and B and D below C. D may then lie anywhere beside A and B.
    bridges = [("A0", "B0", 0), ("B0", "C0", 0), ("D0", "C0", 0)]
    rows = pd.DataFrame(rings + bridges, columns=["worker", "firm", "y"])
    post = eqk.fit(rows, "y ~ 1 | worker + firm", family="poisson")
    new = pd.DataFrame({"worker": ["D0", "B0", "A0", "D0"], "firm": ["B0", "D0", "D0", "A0"]})
    assert np.isnan(post.predict(new)).all()
    new = pd.DataFrame({"worker": ["A1", "C1", "A1", "C1"], "firm": ["B1", "D1", "C1", "A1"]})
    assert_array_equal(post.predict(new), [0, np.inf, 0, np.inf])
