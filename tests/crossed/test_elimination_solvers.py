"""Each solver of a sparse matrix, against its dense inverse."""

import numpy as np
import pytest
from dense_model import assert_close
from scipy import sparse

from eqk._numerics.elimination import gradients, graph
from eqk._numerics.elimination.matrices import RowMatrix

N = 90
COLUMNS = np.random.default_rng(2).normal(size=(N, 2)) / 3
SOLVERS = {
    "direct": lambda matrix, penalty: matrix.summed.direct(penalty),
    "iterated on sums": lambda matrix, penalty: matrix.summed.iterative(penalty, 1e-10),
    "iterated on rows": lambda matrix, penalty: matrix.iterative(penalty, 1e-10),
    "exact": lambda matrix, penalty: matrix.exact(penalty),
}


@pytest.fixture(params=[0, 20, 200])
def least_core(request, monkeypatch):
    monkeypatch.setattr(graph, "LEAST_CORE", request.param)
    monkeypatch.setattr(graph, "_DENSE_GAIN", 1)


def problem(n_rows):
    """Return rows of three entries, a penalty that fixes a few nodes, and the inverse."""
    rng = np.random.default_rng(0)
    cells = np.arange(3 * n_rows) // 3, rng.integers(N, size=3 * n_rows)
    rows = sparse.csr_array((0.5 + rng.random(3 * n_rows), cells), (n_rows, N))
    penalty, inverse = 0.1 + rng.random(N), np.zeros((N, N))
    penalty[::17] = np.inf
    free = np.ix_(*[penalty < np.inf] * 2)
    inverse[free] = np.linalg.inv(((rows.T @ rows).toarray() + np.diag(penalty))[free])
    return rows, penalty, inverse


def halves(penalty):
    return np.where(penalty < np.inf, penalty, 0) * (np.arange(N) % 2 == [[0], [1]])


def curvature(parts, inverse):
    return parts @ (inverse * (inverse + COLUMNS @ COLUMNS.T)) @ parts.T


def log_determinant(inverse):
    return -np.linalg.slogdet(inverse + np.diag(inverse.diagonal() == 0))[1]


@pytest.mark.parametrize("n_rows", [60, 150])  # fewer than the columns, and more
@pytest.mark.parametrize("name", SOLVERS)
def test_a_solver_applies_the_inverse_and_a_root_of_it(name, n_rows, least_core, backend):
    rows, penalty, inverse = problem(n_rows)
    solver = SOLVERS[name](RowMatrix(rows), penalty)
    right = np.random.default_rng(1).normal(size=(N, 5)) * [1, 0, 1e-9, 1e9, 1]
    whitened, sizes = solver.whiten(right), np.array([1, 1, 1e-9, 1e9, 1])
    assert_close(solver.solve(right) / sizes, inverse @ right / sizes, 1e-9)
    assert_close(solver.colour(whitened) / sizes, inverse @ right / sizes, 1e-9)
    whitened, right = whitened / sizes, right / sizes
    assert_close(whitened.T @ whitened, right.T @ inverse @ right, 1e-9)
    queries = np.vstack([rows.toarray(), np.eye(N, k=1) - np.eye(N), np.zeros(N)])
    for some in queries[-3:], queries:
        forms = solver.for_rows(len(some)).forms(sparse.csr_array(some))
        assert_close(forms, (some @ inverse * some).sum(axis=1), 1e-9)
    assert_close(solver.for_rows(None).variances(), inverse.diagonal())


def test_a_factor_gives_the_determinant_and_the_traces(least_core, backend):
    rows, penalty, inverse = problem(150)
    solver, parts = RowMatrix(rows).summed.direct(penalty), halves(penalty)
    assert_close(solver.log_determinant, log_determinant(inverse))
    assert_close(solver.curvature(parts, COLUMNS, steers=False), curvature(parts, inverse), 1e-7)


@pytest.mark.parametrize("name", ["iterated on sums", "iterated on rows"])
def test_probes_estimate_them(name, least_core):
    rows, penalty, inverse = problem(150)
    solver, parts = SOLVERS[name](RowMatrix(rows), penalty), halves(penalty)
    assert_close(solver.log_determinant, log_determinant(inverse), 0.03)
    assert_close(parts @ solver.variances(), parts @ inverse.diagonal(), 0.05)
    assert_close(solver.curvature(parts, COLUMNS, steers=False), curvature(parts, inverse), 0.1)


def test_a_singular_matrix_is_seen_to_be_so(least_core):
    rows, penalty, _ = problem(60)
    matrix, flat = RowMatrix(rows), np.zeros(N)
    lost = np.union1d(matrix.summed.direct(flat).lost, np.flatnonzero(matrix.diagonal == 0))
    assert len(lost) == N - np.linalg.matrix_rank(rows.toarray())
    for own in matrix, matrix.summed:
        assert own.iterative(flat, 1e-10).is_singular()
        assert not own.iterative(penalty, 1e-10).is_singular()


def test_a_solve_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(gradients, "MOST_STEPS", 5)
    rows, penalty, _ = problem(150)
    with pytest.raises(ValueError, match="did not converge in 5 steps"):
        RowMatrix(rows).iterative(penalty, 1e-10).solve(np.ones((N, 1)))
