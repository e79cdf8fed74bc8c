"""Many sparse rows of many columns, as of text, against the dense form."""

import numpy as np
import pytest
from crossed_models import assert_same_fit, solution_of, solved_by
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eqk
from eqk.basis import Linear

pytestmark = pytest.mark.filterwarnings("ignore::eqk.RankWarning")


def documents(n, words=100):
    """The first words are common, and the last is in no document."""
    rng = np.random.default_rng(0)
    X = rng.poisson(3 / np.arange(2, words + 2) ** 0.8, (n, words)) * 1.0
    X[:, -1] = 0
    return sparse.csr_array(X), 4 + X @ rng.normal(size=words) + rng.normal(size=n)


def both(fit):
    with solved_by("dense"):
        dense = fit()
    with solved_by("sparse rows"):
        return fit(), dense


@pytest.mark.parametrize("n", [70, 300])
@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 2},
        {"alpha": 2, "intercept": False},
        {"alpha": 1e-4},
        {"alpha": 0},
        {"basis": Linear(standardize=True, alpha=3)},
        {"basis": Linear([0, 1], alpha=0) + Linear(range(2, 100), alpha=1)},
    ],
    ids=repr,
)
def test_a_fit_is_the_dense_one(n, options):
    (X, y), weights = documents(n), np.arange(n) % 4
    ours, dense = both(lambda: eqk.fit(X, y, weights=weights, beta=1.5, **options))
    for rows in X[:5], sparse.vstack([X, X[:30] + X[30:60]]):
        assert_same_fit(ours, dense, rows, 1e-8)


@pytest.mark.parametrize("n", [70, 300])
def test_the_posterior_is_exact_at_a_learnt_alpha(n):
    X, y = documents(n)
    ours, dense = both(lambda: eqk.fit(X, y, basis=Linear()))
    assert_allclose(ours.alpha, dense.alpha, rtol=0.1)
    assert_allclose([ours.dof, ours.log_evidence], [dense.dof, dense.log_evidence], rtol=0.03)
    with solved_by("dense"):
        exact = eqk.fit(X, y, alpha=float(np.squeeze(ours.alpha)), beta=ours.beta)
    assert_same_fit(ours, exact, X[:20])


def test_an_update_holds_the_new_rows_too():
    X, y = documents(200)
    ours, dense = both(
        lambda: eqk.update(eqk.fit(X[:150], y[:150], alpha=2, beta=1), X[150:], y[150:], forget=0.7)
    )
    assert solution_of(ours).covariance.is_iterative
    assert_same_fit(ours, dense, X[:20])


def test_threads_do_not_change_a_bit():
    (X, y), results = documents(300), []
    tasks = {"_engine.local._MOST_ROWS": 50, "_engine.local._WORTH_A_THREAD": 0}
    tasks["_numerics.elimination.gradients._SLAB_ENTRIES"] = 1
    for threads in (1, 2, 3):
        with solved_by("sparse rows", **tasks), eqk.config(threads=threads):
            post = eqk.fit(X, y, alpha=2, beta=1)
            results.append(np.hstack([post.coef, post.dof, post.predictive(X[:3]).std]))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_a_tiny_alpha_leaves_the_estimate_of_dof_close_and_the_error_known():
    X, y = documents(40)
    with solved_by("sparse rows"):
        post = eqk.fit(X, y, alpha=1e-8, beta=1)
    assert post.dof == pytest.approx(40, abs=2)
    assert solution_of(post).error > 1e-7
