"""The calls that take ways of their own in the crossed form, against the dense form."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import eqk
from eqk._forms import choose
from eqk._forms.crossed import deletion, problem
from eqk._numerics.elimination import direct, gradients, graph, iterative, matrices
from eqk._posterior.posterior import model_of
from eqk._support import machine

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore::eqk.RankWarning")


def force(patch, *, iterates=False):
    patch.setattr(choose, "LEAST_CROSSED", 1)
    patch.setattr(choose, "LEAST_ITERATED", 1)
    patch.setattr(problem, "LEAST_APART", 1)
    patch.setattr(graph, "LEAST_CORE", 3)
    if iterates:
        patch.setattr(matrices, "LARGEST_QUICK_CORE", 0)


def both(*arguments, iterates=False, **options):
    """Return the crossed form's fit, and the dense form's."""
    with pytest.MonkeyPatch.context() as patch:
        force(patch, iterates=iterates)
        post = eqk.fit(*arguments, **options)
    covariance = model_of(post).solution.covariance
    assert (covariance.form, covariance.is_iterative) == ("crossed", iterates)
    return post, eqk.fit(*arguments, **options)


def panel(n=240, workers=40, firms=12):
    rng = np.random.default_rng(0)
    worker, x, z = np.arange(n) % workers, rng.random(n), rng.normal(size=n)
    firm = np.where(worker % 3, rng.integers(firms, size=n), worker % firms)
    y = np.sin(5 * x) * rng.normal(size=firms)[firm] + rng.normal(size=workers)[worker] + z
    weight = rng.uniform(0.5, 2, n) * (np.arange(n) % 37 > 0)
    columns = {"worker": worker, "firm": firm, "third": rng.integers(3, size=n), "x": x, "z": z}
    return pd.DataFrame(columns | {"y": y + 0.3 * rng.normal(size=n), "w": weight})


def words(n=60, m=90):
    rng = np.random.default_rng(0)
    X = rng.random((n, m)) * (rng.random((n, m)) < np.linspace(0.02, 0.6, n)[:, None])
    return sparse.csr_array(X), X @ rng.normal(size=m) + rng.normal(size=n)


def close(found, expected, tolerance=1e-7):
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


CURVES = [
    "s(x, size=5):re(firm)",
    "s(x, size=5):C(firm)",
    "C(firm) + s(x, size=5):C(firm)",
    "s(x, size=5) + re(firm) + re(worker) + s(x, size=5):re(firm)",
]


@pytest.mark.parametrize("terms", CURVES)
def test_a_curve_for_each_level_is_the_dense_forms(terms):
    table = panel()
    post, dense = both(table, f"y ~ z + {terms}")
    assert model_of(post).solution.covariance.dense.shape[1] <= 6
    close(post.log_evidence, dense.log_evidence)
    close([post.coef, post.coef_std], [dense.coef, dense.coef_std], 1e-4)
    new = table[:20].assign(x=1.2 * table.x[:20], firm=table.firm[:20] + ("re(" in terms))
    for ask in (lambda fit: new, lambda fit: fit.term("x:firm", new)):
        close(post.predictive(ask(post)).std, dense.predictive(ask(dense)).std, 1e-4)
        close(post.covariance(ask(post)).to_numpy(), dense.covariance(ask(dense)).to_numpy(), 1e-4)


def test_curves_without_their_margins_sum_to_zero_and_fit_as_with_them():
    table = panel()
    post = eqk.fit(table, f"y ~ {CURVES[1]}")
    close(post.predict(post.term(0, table)).sum(), 0)
    # The intercept and the centred curves span what the curves alone do.
    close(post.predict(table), eqk.fit(table, f"y ~ 0 + {CURVES[1]}").predict(table), 1e-5)


@pytest.mark.parametrize("terms", CURVES[:2])
def test_thousands_of_curves_need_no_dense_matrix(terms):
    table = panel(12_000, 7, 1)
    table["firm"] = np.arange(len(table)) // 10
    post = eqk.fit(table, f"y ~ {terms}", alpha=1.0, beta=1.0)
    assert model_of(post).solution.covariance.dense.shape[1] == 1
    close(eqk.diagnose(post, table).leverage.sum(), post.dof)


@pytest.mark.parametrize("groups", ["worker", "firm", "third"])
@pytest.mark.parametrize(
    ("formula", "iterates"),
    [("y ~ z | worker + firm", False), ("y ~ z + re(worker) + re(firm)", True)],
)
def test_groups_are_left_out_as_in_the_dense_form(formula, iterates, groups, monkeypatch):
    monkeypatch.setattr(deletion, "_SCRATCH", 1000)
    table, given = panel(), {"alpha": 0.5, "beta": 2.0} if iterates else {}
    fits = both(table, formula, weights="w", iterates=iterates, **given)
    found, expected = (eqk.leave_group_out(fit, table, groups=groups) for fit in fits)
    close(found.prediction, expected.prediction)
    columns = np.s_[:] if iterates else np.s_[:1]  # flat effects have another reference
    close(found.coef[:, columns], expected.coef[:, columns])
    close(*(eqk.infer(fit, table, groups=groups, errors="CR3", of="z").std for fit in fits))


@pytest.mark.parametrize("shape", [(60, 90), (90, 30)])
def test_groups_of_sparse_rows_are_left_out_as_in_the_dense_form(shape):
    X, y = words(*shape)
    fits, groups = both(X, y, alpha=0.5, beta=2.0, iterates=True), np.arange(len(y)) % 7
    found, expected = (eqk.leave_group_out(fit, X, y, groups) for fit in fits)
    close(found.prediction, expected.prediction)
    close(found.coef, expected.coef)


def test_groups_that_would_take_hours_are_refused(monkeypatch):
    table = panel()
    post, _ = both(table, "y ~ z | worker + firm")
    monkeypatch.setattr(deletion, "_MOST_FLOPS", 1e6)
    with pytest.raises(MemoryError, match=r"Leaving out 3 groups .* hours.* errors='CR1'"):
        eqk.leave_group_out(post, table, groups="third")


def iterated(kind):
    """Return both fits, their rows and targets and weights, and a coefficient's name."""
    if kind == "words":
        X, y = words()
        weights = np.linspace(0.5, 2, len(y))
        fits = both(X, y, weights=weights, alpha=0.5, beta=2.0, iterates=True)
        return fits, X, y, weights, fits[0].feature_names[3]
    table, formula = panel(), "y ~ z + re(worker) + re(firm)"
    fits = both(table, formula, weights="w", alpha=0.5, beta=2.0, iterates=True)
    return fits, table, table.y, table.w, "z"


@pytest.mark.parametrize("kind", ["words", "levels"])
def test_queries_neither_factor_nor_take_a_root(kind, monkeypatch):
    fits, X, y, w, name = iterated(kind)
    groups, (model, exact) = np.arange(len(y)) % 9, map(model_of, fits)
    # Robust errors have a factor N/(N − dof), and dof is an estimate.
    dofs = {"dof": exact.solution.dof, "term_dofs": exact.solution.term_dofs}
    fits = eqk.Posterior(model._replace(solution=replace(model.solution, **dofs))), fits[1]
    monkeypatch.delattr(gradients.Operator, "inverse_root")
    monkeypatch.delattr(iterative.IterativeSolver, "_factored")
    for call in (
        lambda fit: fit.predictive(X[:5]).std,
        lambda fit: fit.predictive(fit.contrast(X[:5], X[5:9])).std,
        lambda fit: fit.intercept_std,
        lambda fit: fit.smoother(X[:5], X, weights=w).to_numpy(),
        lambda fit: fit.smoother(X[:5], X, weights=w) @ np.asarray(y),
        lambda fit: fit.smoother(X[:5], X, weights=w).sum_by(groups)[1],
        lambda fit: fit.smoother(fit.contrast(coef=name), X, weights=w).to_numpy(),
        lambda fit: fit.kernel(fit.term(0, X[:5]), X).to_numpy(),
        lambda fit: eqk.explain(fit, X[:5], X, y, weights=w, by="contribution").value,
        lambda fit: eqk.infer(fit, of=name).std,
        lambda fit: eqk.infer(fit, X, y, weights=w, of=name).std,
        lambda fit: eqk.infer(fit, X, y, weights=w, of=name, groups=groups).std,
    ):
        with warnings.catch_warnings(action="ignore", category=eqk.EqkWarning):
            found, expected = map(call, fits)
        close(found, expected)
    assert fits[0].summary().count("an estimate, from random probes") == 2
    assert "random probes" not in fits[1].summary()
    assert ["conjugate gradients" in fit.summary() for fit in fits] == [True, False]


@pytest.mark.parametrize("kind", ["words", "levels"])
def test_calls_that_factor_keep_to_one_root(kind):
    fits, X, y, w, name = iterated(kind)
    for call in (
        lambda fit: fit.smoother(X, X, weights=w).diagonal(),
        lambda fit: fit.kernel(X[:30], X[30:60]).diagonal(),
        lambda fit: eqk.explain(fit, X[:5], X, y, weights=w, by="deletion").value,
        lambda fit: eqk.jackknife_plus(fit, X[1:5], X, y, weights=w, level=0.8),
        lambda fit: eqk.influential_set(fit, name, X, y, weights=w, most=5).path,
    ):
        close(*map(call, fits))


def test_a_factor_that_cannot_fit_is_refused_with_its_cause(monkeypatch):
    (post, dense), X, y, w, _ = iterated("levels")

    def no_room(size, what, advice):
        machine.require_memory(1 << 60, what, advice)

    monkeypatch.setattr(direct, "require_memory", no_room)
    with pytest.raises(MemoryError, match=r"For every row's leverage.* order .* CR1 errors\.$"):
        eqk.diagnose(post, X, y, weights=w)
    with pytest.raises(MemoryError, match=r"For the variances of all its coeff.* eqk\.infer"):
        post.coef_std  # noqa: B018
    close(post.predictive(X).latent_std, dense.predictive(X).latent_std)
    force(monkeypatch)
    with pytest.raises(MemoryError, match=r"The fit needs an exact factor.* a prior"):
        eqk.fit(X, "y ~ z | worker + firm")


def test_the_likelier_of_two_classes_takes_no_solve(monkeypatch):
    adapters = pytest.importorskip("eqk.sklearn")
    X, y = words()
    force(monkeypatch, iterates=True)
    model = adapters.BayesianClassifier(alpha=0.5).fit(X, y > 0)
    expected = model.predict_proba(X)[:, 1] > 0.5
    monkeypatch.delattr(eqk.Posterior, "predictive")
    assert (model.predict(X) == expected).all()
