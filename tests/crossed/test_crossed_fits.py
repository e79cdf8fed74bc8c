"""Models with several large categories, against the dense form and published figures."""

import numpy as np
import pytest
from crossed_models import assert_same_fit, every_solver, market, pd, solution_of, solved_by
from dense_model import assert_close
from numpy.testing import assert_allclose, assert_array_equal

import eqk
from eqk._evidence.deviance import Evidence

pytestmark = pytest.mark.filterwarnings("ignore::eqk.RankWarning")

GIVEN = {"alpha": 0.5, "beta": 1.2}
MODELS = {
    "two ways": ("x | worker + firm + year", {"weights": "w"}),
    "three ways": ("x | worker + firm + job", {}),
    "nested": ("x | county + worker + firm", {}),
    "no intercept": ("0 + x + C(firm) + C(worker)", {}),
    "random": ("x + re(worker) + re(firm) + s(t)", GIVEN),
    "mixed": ("x + re(worker) + t:re(job) | firm + job", GIVEN),
    "slopes": ("x + t:C(firm) + t | worker + firm", {}),
    "cells": ("x | worker + firm^year", {}),
    "references": ("x + C(firm, reference=4) + C(worker, reference=5)", {}),
    "absorbed": ("x + county + I(worker > 40) | worker + firm", {}),
    "a reference without rows": (
        "x + re(worker) + Categorical(firm, alpha=0, levels={firms})",
        GIVEN | {"weights": "w"},
    ),
    "levels without rows": ("x + Categorical(firm, alpha=0, levels={firms}) + C(worker)", {}),
}


def strangers(table):
    """Return some rows, and pairs of levels that no row has, and that may be in different parts."""
    return pd.concat([table[::9], table[::9].assign(firm=table.firm.to_numpy()[4::9])])


def both(solver, fit):
    with solved_by("dense"):
        dense = fit()
    with solved_by(solver):
        return fit(), dense


@every_solver
@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("name", MODELS)
def test_a_fit_is_the_dense_one(name, parts, solver):
    table, (right, options) = market(parts=parts), MODELS[name]
    formula = "y ~ " + right.format(firms=[40, 41, *range(30)])
    ours, dense = both(solver, lambda: eqk.fit(table, formula, **options))
    assert_same_fit(ours, dense, table[::5] if name == "cells" else strangers(table))
    is_estimate = solver == "iterated" and "alpha" in options
    assert_close(ours.dof, dense.dof, 0.01 if is_estimate else 1e-9)


@every_solver
def test_learnt_precisions_are_those_of_the_dense_form(solver):
    table = market()
    ours, dense = both(solver, lambda: eqk.fit(table, "y ~ x + re(worker) + re(firm)"))
    assert_allclose(ours.alpha, dense.alpha, rtol=0.1 if solver == "iterated" else 1e-7)
    a, b = ours.alpha[1:].tolist()
    with solved_by("dense"):
        formula = f"y ~ x + re(worker, alpha={a}) + re(firm, alpha={b})"
        assert_same_fit(ours, eqk.fit(table, formula, beta=ours.beta), strangers(table))


@every_solver
def test_a_disconnected_panel_stays_on_the_fast_route(solver):
    with solved_by(solver):
        post = eqk.fit(market(parts=5), "y ~ x | worker + firm")
    assert not solution_of(post).stable
    assert solution_of(post).covariance.is_iterative == (solver == "iterated")
    assert post.dof == pytest.approx(1 + 90 + 30 - 5)


@every_solver
@pytest.mark.parametrize("within", [1e-4, 1e-8])
def test_a_column_that_varies_almost_only_between_levels_keeps_its_digits(solver, within):
    """The large part of each value is exact, so the fit without it is the oracle."""
    table = market(parts=2)
    between = table.worker % 5 - table.firm % 3
    table["far"] = between + within * table.x
    table["near"] = table.far - between
    with solved_by(solver):
        ours, near = (eqk.fit(table, f"y ~ {x} + t | worker + firm") for x in ("far", "near"))
    assert solution_of(ours).stable
    assert_allclose([ours.coef[:2], ours.coef_std[:2]], [near.coef[:2], near.coef_std[:2]], 1e-9)


@every_solver
@pytest.mark.filterwarnings("ignore::eqk.AccuracyWarning")
@pytest.mark.parametrize("origin", [2e3, 1e5, 1e7, 1.7e9])
def test_uncentred_slopes_by_level_are_right_or_refused(solver, origin):
    table, formula = market(), "y ~ x + year + year:C(firm) | worker + firm"
    with solved_by("dense"):
        centred = eqk.fit(table, formula)
    try:
        with solved_by(solver):
            ours = eqk.fit(far := table.assign(year=table.year + origin), formula)
    except ValueError as error:
        assert origin > 2e3
        assert "Centre" in str(error)
        return
    assert ours.dof == pytest.approx(centred.dof)
    assert_allclose([ours.coef[0], ours.coef_std[0]], [centred.coef[0], centred.coef_std[0]], 1e-6)
    assert_close(ours.predict(far), centred.predict(table), 1e-6)


@pytest.mark.parametrize("solver", ["core", "iterated"])
@pytest.mark.parametrize("right", ["x | worker + firm + job", "x + re(worker) + re(firm)"])
def test_threads_do_not_change_a_bit(solver, right):
    table, results = market(parts=3), []
    tasks = {"_engine.local._MOST_ROWS": 50, "_engine.local._WORTH_A_THREAD": 0}
    slabs = {
        f"_numerics.elimination.gradients.{n}": 1 for n in ("_SLAB_ENTRIES", "_ENTRIES_A_NODE")
    }
    for threads in (1, 2, 3):
        with solved_by(solver, **tasks, **slabs), eqk.config(threads=threads):
            post = eqk.fit(table, f"y ~ {right}", **GIVEN if solver == "iterated" else {})
            leverage = eqk.diagnose(post, table).leverage
            results.append(np.hstack([post.coef, post.coef_std, post.log_evidence, leverage]))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_a_solve_that_does_not_converge_gives_way_to_a_factor_or_is_an_error(monkeypatch):
    table, formula = market(), "y ~ x | worker + firm"
    monkeypatch.setattr("eqk._numerics.elimination.gradients.MOST_STEPS", 3)
    ours, dense = both("iterated", lambda: eqk.fit(table, formula))
    assert_same_fit(ours, dense, strangers(table))

    def refuse(size, count):
        raise MemoryError

    monkeypatch.setattr("eqk._numerics.elimination.matrices.require_core_room", refuse)
    with solved_by("iterated"), pytest.raises(ValueError, match="did not converge"):
        eqk.fit(table, formula)


# The solver is the one that the sizes choose, or else iteration on all that the workers leave.
@pytest.fixture(params=["chosen", "iterated"])
def at_size(request, monkeypatch):
    if request.param == "iterated":
        monkeypatch.setattr("eqk._numerics.elimination.matrices.LARGEST_QUICK_CORE", 0)
        monkeypatch.setattr("eqk._numerics.elimination.graph.LEAST_CORE", 1000)


def test_a_chain_of_firms(at_size):
    """Each worker's two firms have an effect to spare, so x is found within each spell."""
    rng, spell = np.random.default_rng(0), np.arange(4 * 2999) // 2
    worker, firm = spell // 2, (spell + 1) // 2
    z = rng.normal(size=3000)[worker] + rng.normal(size=3000).cumsum()[firm]
    x = rng.normal(size=len(z)) + firm / 100
    y = 2 * x + 3 * z + rng.normal(size=len(z))
    table = pd.DataFrame({"worker": worker, "firm": firm, "x": x, "z": z, "y": y})

    post = eqk.fit(table, "y ~ x + z | worker + firm")

    dx, dy = x[::2] - x[1::2], y[::2] - y[1::2]
    slope = dx @ dy / (dx @ dx)
    std = np.linalg.norm(dy - slope * dx) / np.sqrt((len(dx) - 1) * dx @ dx)
    found = eqk.infer(post)
    assert_allclose([found.estimate, found.std], [[slope, np.nan], [std, np.nan]], rtol=1e-10)
    assert_allclose(eqk.diagnose(post, table).leverage, (1 + dx**2 / (dx @ dx)).repeat(2) / 2)


@every_solver
def test_disconnected_blocks_have_the_degrees_of_freedom_of_their_rank(solver):
    block, worker, firm = np.indices((50, 2, 3)).reshape(3, -1)
    x, y = np.random.default_rng(0).normal(size=(2, 300))
    table = pd.DataFrame({"worker": 2 * block + worker, "firm": 3 * block + firm, "x": x, "y": y})
    with solved_by(solver):
        found = eqk.infer(eqk.fit(table, "y ~ x | worker + firm"))
    design = np.column_stack([x, np.eye(100)[table.worker], np.eye(150)[table.firm]])
    gains = np.linalg.pinv(design, 1e-10)
    std = np.linalg.norm(y - design @ gains @ y) * np.linalg.norm(gains[0]) / np.sqrt(99)
    assert_allclose([*found.estimate, *found.std, found.df], [gains[0] @ y, std, 300 - 201])


def test_veneto_matches_a_sparse_lu_solve(reference_data, at_size):
    table = pd.read_csv(reference_data / "veneto.csv.gz")
    post = eqk.fit(table, "y ~ age2 + age3 | worker + firm + year")
    assert not solution_of(post).stable
    assert_allclose(post.coef[:2], [-0.378675415, 1.44077555], rtol=4e-9)  # as printed
    assert_allclose(eqk.infer(post).std, [0.04650969, 0.11370888], rtol=0, atol=5e-9)
    assert_allclose([post.dof, np.sum(eqk.diagnose(post, table).leverage)], 39_211, rtol=1e-12)


def test_a_search_by_probes_ends_soon_where_a_term_shrinks_away(monkeypatch):
    """One variance is 0, so its curvature vanishes beside the error of a probe."""
    rng, points, at = np.random.default_rng(1), [], Evidence.at
    a, b = rng.integers(1050, size=(2, 6000))
    noise = rng.normal(size=6000)
    noise -= 0.5 * (np.bincount(a, noise) / np.maximum(np.bincount(a), 1))[a]
    y = noise + rng.normal(size=1050)[b]
    monkeypatch.setattr(Evidence, "at", lambda self, x: points.append(x) or at(self, x))
    post = eqk.fit({"a": a, "b": b, "y": y}, "y ~ re(a, floor=False) + re(b)")
    assert len(points) < 30
    without = eqk.fit({"b": b, "y": y}, "y ~ re(b)")
    np.testing.assert_allclose(post.alpha[1], without.alpha, rtol=1e-7)
    np.testing.assert_allclose(post.log_evidence, without.log_evidence, atol=1e-7)
