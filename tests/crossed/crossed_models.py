"""A small labour market, and a way to force each form and solver."""

import contextlib
from unittest import mock

import numpy as np
import pytest
from dense_model import assert_close

from eqk._posterior.posterior import model_of

pd = pytest.importorskip("pandas")

CROSSED = {"_forms.choose.LEAST_CROSSED": 1, "_forms.crossed.problem.LEAST_APART": 6}
LEAST_CORE = "_numerics.elimination.graph.LEAST_CORE"
LIMITS = {
    "dense": {f"_forms.choose.LEAST_{name}": 10**9 for name in ("CROSSED", "ITERATED", "WIDE")},
    "rounds": CROSSED | {LEAST_CORE: 0},
    "core": CROSSED | {LEAST_CORE: 20},
    "iterated": CROSSED | {LEAST_CORE: 60, "_numerics.elimination.matrices.LARGEST_QUICK_CORE": 0},
    "sparse rows": {"_forms.choose.LEAST_ITERATED": 1, "_forms.crossed.problem.LEAST_APART": 6},
}
every_solver = pytest.mark.parametrize("solver", ["rounds", "core", "iterated"])


@contextlib.contextmanager
def solved_by(solver, **limits):
    """Small sums then take the fast route first, as large ones do."""
    with contextlib.ExitStack() as stack:
        for path, value in (LIMITS[solver] | {"_numerics.moments.gram._SMALL": 0} | limits).items():
            stack.enter_context(mock.patch(f"eqk.{path}", value))
        yield


def solution_of(post):
    return model_of(post).solution


def market(workers=90, firms=30, parts=1, seed=0):
    """Each worker has four rows, all in one of the `parts`. `county` holds whole firms."""
    rng = np.random.default_rng(seed)
    worker, year = np.divmod(np.arange(4 * workers), 4)
    firm = rng.integers(firms // parts, size=len(worker)) * parts + worker % parts
    x, t, noise = rng.normal(size=(3, len(worker)))
    effects = np.sin(worker) + np.cos(firm)
    columns = {"worker": worker, "firm": firm, "year": year, "county": firm % 7, "x": x + effects}
    columns.update(t=t, w=rng.uniform(0.5, 2, len(x)), y=5 + x + 2 * effects + year / 3 + noise)
    return pd.DataFrame(columns).assign(
        job=rng.integers(8 // parts, size=len(x)) * parts + worker % parts
    )


def assert_same_fit(ours, dense, rows, tolerance=1e-9):
    """Compare what does not depend on which levels were dropped, and on no estimate of a trace."""
    assert solution_of(ours).covariance.form == "crossed"
    assert (ours.n_rows, ours.feature_names) == (dense.n_rows, dense.feature_names)
    found, expected = ours.predictive(rows), dense.predictive(rows)
    assert_close(found.mean, expected.mean, tolerance)
    assert_close(found.latent_std, expected.latent_std, tolerance)
    assert_close(ours.coef_std, dense.coef_std, tolerance)
    assert_close(ours.beta, dense.beta, tolerance)
