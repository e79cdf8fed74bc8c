"""With no basis, the evidence chooses between the raw prior and the standardized one."""

import numpy as np
import pytest
from dense_model import DenseModel, Term, assert_close, assert_matches_dense, assert_same_fit
from scipy import sparse

import eqk
from eqk.basis import Categorical, Linear

STANDARDIZED = Linear(standardize=True)


def with_flag(n=200, m=20, seed=0):
    """Columns of spread 450 that say nothing, and a flag whose effect is 1."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(0, 450, (n, m)), rng.integers(0, 2, n)])
    return X, X[:, -1] + rng.normal(0, 0.3, n)


def in_one_unit(n=200):
    """Columns whose coefficients are alike, however little some of them vary."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 30)) * np.geomspace(1, 1e-3, 30)
    return X, X @ rng.normal(size=30) + rng.normal(0, 0.1, n)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_flag_beside_large_columns_keeps_its_effect(backend, intercept):
    X, y = with_flag()
    weights = np.arange(len(y)) % 3
    post = eqk.fit(X, y, weights=weights, intercept=intercept)
    assert abs(post.coef[-1] - 1) < 0.15
    root = np.diag(np.cov(X.T, aweights=weights, ddof=0).diagonal() ** 0.5)
    terms = [Term(lambda X: X, post.alpha, root)]
    dense = DenseModel(terms, X, y, beta=post.beta, weights=weights, intercept=intercept)
    assert_matches_dense(post, dense, X[:5], 1e-8)
    assert abs(dense.alpha_gradient(0)) < 1e-4
    assert "on standardized columns, which the evidence favours" in post.summary()


def test_columns_in_one_unit_keep_the_raw_prior():
    X, y = in_one_unit()
    post = eqk.fit(X, y)
    assert_same_fit(post, eqk.fit(X, y, basis=Linear()), 0)
    assert post.log_evidence > eqk.fit(X, y, basis=STANDARDIZED).log_evidence
    assert "on the raw columns, which the evidence favours" in post.summary()


@pytest.mark.parametrize("dead", [[0, 0], [1e6, 1e6], [0.3, 0.1 + 0.2]])
def test_dead_columns_and_spreads_within_tenfold_open_no_choice(dead):
    X, y = with_flag()
    X = np.column_stack([X[:, :-1] / 100, X[:, -1], np.resize(dead, len(y))])
    post = eqk.fit(X, y)
    assert post.log_evidence < eqk.fit(X, y, basis=STANDARDIZED).log_evidence
    assert_same_fit(post, eqk.fit(X, y, basis=Linear()), 0)
    assert "prior of" not in post.summary()


def test_a_given_basis_or_alpha_is_fitted_as_asked():
    X, y = with_flag()
    again = eqk.fit(eqk.fit(X, y).moments, alpha=3)
    for post in eqk.fit(X, y, basis=Linear()), eqk.fit(X, y, alpha=3), again:
        dense = DenseModel([Term(lambda X: X, post.alpha)], X, y, beta=post.beta)
        assert_matches_dense(post, dense, X[:5], 1e-8)


def test_a_fit_is_reproduced_by_its_basis_and_precisions():
    X, y = with_flag()
    post = eqk.fit(X, y)
    assert post.basis == STANDARDIZED.settle(X)
    assert_same_fit(eqk.fit(X, y, basis=post.basis, alpha=post.alpha, beta=post.beta), post)


@pytest.mark.parametrize("m", [20, 450], ids=["dense", "wide"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_every_history_gives_the_fit_of_all_the_rows(form, m, tmp_path):
    X, y = with_flag(120, m)
    X[:60, :-1] /= 450  # so that the first rows alone get the raw prior
    y += 2e-4 * X[:, :-1].sum(axis=1) + 3 * X[:, -1]
    first, rest = (form(X[:60]), y[:60]), (form(X[60:]), y[60:])
    expected = eqk.fit(X, y, basis=STANDARDIZED, beta=10)
    eqk.save(eqk.fit(*first, beta=10), tmp_path / "model.eqk")
    posts = [eqk.fit(form(X), y, beta=10), eqk.update(eqk.load(tmp_path / "model.eqk"), *rest)]
    if m == 20:  # these would not be wide
        posts.append(eqk.fit(iter([first, rest]), beta=10))
        posts.append(eqk.fit(eqk.accumulate(*first) + eqk.accumulate(*rest), beta=10))
        posts.append(eqk.update(eqk.fit(*rest, beta=10), eqk.accumulate(*first)))
    for post in posts:
        assert_close(post.predict(X), expected.predict(X), 1e-5)
    eqk.save(post, tmp_path / "model.eqk")
    assert eqk.load(tmp_path / "model.eqk").summary() == post.summary()


def test_an_update_can_go_back_to_the_raw_prior():
    X, y = with_flag()
    later = np.random.default_rng(1).normal(0, 450, X.shape)
    post = eqk.update(eqk.fit(X, y), later, later[:, -1])
    assert_same_fit(post, eqk.fit(np.r_[X, later], np.r_[y, later[:, -1]], basis=Linear()), 1e-6)


@pytest.mark.parametrize("levels", [3, 500])
def test_beside_a_text_column(levels):
    pd = pytest.importorskip("pandas")
    X, y = with_flag(1500)
    g = np.arange(len(y)) % levels
    table = pd.DataFrame(X).add_prefix("x").assign(g=[f"g{j}" for j in g], y=y + np.sin(g))
    expected = eqk.fit(table, "y", basis=STANDARDIZED + Categorical("g"))
    for post in eqk.fit(table, "y"), eqk.update(eqk.fit(table[:900], "y"), table[900:]):
        assert_close(post.predict(table), expected.predict(table), 1e-5)
        assert abs(post.coef[20] - 1) < 0.1


def test_several_targets_choose_together_and_a_noiseless_one_has_no_say():
    X, y = with_flag()
    both = np.column_stack([y, with_flag(seed=1)[1] + 3 * y])
    assert_same_fit(eqk.fit(X, both), eqk.fit(X, both, basis=STANDARDIZED), 0)
    with pytest.warns(eqk.EvidenceWarning, match="position 1") as caught:
        post = eqk.fit(X, np.column_stack([y, X[:, 0]]))
    assert len(caught) == 1
    assert abs(post.coef[-1, 0] - 1) < 0.15


def test_the_choice_takes_no_pass():
    passes = []

    def batches():
        passes.append(1)
        yield with_flag()

    eqk.fit(batches, basis=Linear())
    count = len(passes)
    assert abs(eqk.fit(batches).coef[-1] - 1) < 0.15
    assert len(passes) == 2 * count


@pytest.mark.parametrize("unit", [1e3, 1e12, 1e40])
def test_units_far_apart_change_nothing(unit):
    X, y = with_flag()
    scaled = X * np.r_[np.full(20, unit), 1 / unit]
    assert_close(eqk.fit(scaled, y).predict(scaled), eqk.fit(X, y).predict(X), 1e-6)


def test_the_estimator_chooses_too():
    pytest.importorskip("sklearn")
    from eqk.sklearn import BayesianRegressor

    X, y = with_flag()
    model = BayesianRegressor().fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    assert_close(model.coef_, eqk.fit(X, y, basis=STANDARDIZED).coef, 1e-6)


@pytest.mark.parametrize("n", [30, 450])
def test_a_column_that_only_names_the_rows_is_refused(n):
    X, y = with_flag(n)
    table = {"name": [f"car {j}" for j in range(n)], "flag": X[:, -1], "y": y}
    for rows in (table, "y"), (eqk.accumulate(table, "y"),):
        with pytest.raises(ValueError, match="'name' has a different value in every row"):
            eqk.fit(*rows)
    assert abs(eqk.fit(table, "y", beta=1 / 0.09).coef[0] - 1) < 0.25
