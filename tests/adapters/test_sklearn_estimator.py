"""BayesianRegressor against scikit-learn's own checks and estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("sklearn")

from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from eqk.basis import Categorical, Linear, Polynomial, RandomFourier, Spline
from eqk.sklearn import BayesianRegressor


def repeat_count_checks(estimator):
    """Weights are precisions, which differ from repeat counts only in what is learnt."""
    if estimator.beta is not None:
        return {}
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "weights are precisions, not repeat counts")


# Many of the checks use targets without noise, which eqk rightly warns about.
@pytest.mark.filterwarnings("ignore::eqk.EqkWarning")
@parametrize_with_checks(
    [BayesianRegressor(), BayesianRegressor(alpha=0.01, beta=2.0, fit_intercept=False)],
    expected_failed_checks=repeat_count_checks,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3))
    return X, 4 + X @ [1.0, -2.0, 0.5] + 0.3 * rng.normal(size=90), rng.uniform(0.5, 2, 90)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_given_precisions_are_ridge(rows, fit_intercept):
    ours = BayesianRegressor(alpha=6.0, beta=2.0, fit_intercept=fit_intercept).fit(*rows)
    ridge = Ridge(alpha=3.0, fit_intercept=fit_intercept).fit(*rows)
    assert_allclose(ours.coef_, ridge.coef_, rtol=1e-10)
    assert_allclose(ours.intercept_, ridge.intercept_, rtol=1e-10)


def test_std_includes_the_noise(rows):
    X, y, _ = rows
    model = BayesianRegressor(alpha=6.0, beta=2.0, fit_intercept=False).fit(X, y)
    S = np.linalg.inv(6 * np.eye(3) + 2 * X.T @ X)
    mean, std = model.predict(X, return_std=True)
    assert_allclose(mean, X @ S @ (2 * X.T @ y), rtol=1e-10)
    assert_allclose(std**2, 1 / 2 + np.einsum("ni,ij,nj->n", X, S, X), rtol=1e-10)


def test_batches_give_one_fit_and_fit_starts_again(rows):
    model = BayesianRegressor()
    for batch in (slice(0, 30), slice(30, 31), slice(31, None)):
        model.partial_fit(*(array[batch] for array in rows))
    coef, beta = model.coef_, model.posterior_.beta
    model.fit(*rows)
    assert model.posterior_.n_rows == 90
    assert_allclose(coef, model.coef_, rtol=1e-9)
    assert_allclose(beta, model.posterior_.beta, rtol=1e-9)


def test_grid_search_over_bases_in_a_pipeline(rows):
    X, y, _ = rows
    bases = [Polynomial(degree=1), Spline(size=12)]
    search = GridSearchCV(
        make_pipeline(StandardScaler(), BayesianRegressor()), {"bayesianregressor__basis": bases}
    )
    search.fit(X[:, :1], 10 * np.cos(2 * X[:, 0]) + y)
    assert search.best_params_["bayesianregressor__basis"] == bases[1]
    assert search.best_score_ > 0.7


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_table_keeps_its_names_and_text_columns(rows, library):
    X, y, _ = rows
    shop = np.where(X[:, 1] > 0, "north", "south")
    table = pytest.importorskip(library).DataFrame({"x": X[:, 0], "shop": shop})
    basis = Polynomial("x", degree=1) + Categorical("shop")
    model = clone(BayesianRegressor(basis=basis, alpha=0)).fit(table, y)
    design = np.column_stack([np.ones(90), X[:, 0], shop == "south"])
    assert list(model.feature_names_in_) == ["x", "shop"]
    assert_allclose(model.predict(table), design @ np.linalg.lstsq(design, y, rcond=None)[0])


@pytest.mark.filterwarnings("error")
def test_partial_fit_keeps_a_tables_names(rows):
    X, y = rows[:2]
    table = pytest.importorskip("pandas").DataFrame(X).add_prefix("c")
    model = BayesianRegressor().partial_fit(table[:30], y[:30]).partial_fit(table[30:], y[30:])
    assert list(model.feature_names_in_) == list(table)
    assert_allclose(model.coef_, BayesianRegressor().fit(table, y).coef_, rtol=1e-6)
    with pytest.raises(ValueError, match="feature names"):
        model.partial_fit(table.add_prefix("other"), y)


@pytest.mark.parametrize("container", [list, lambda rows: np.array(rows, dtype=object)])
def test_text_beside_numbers_reaches_a_categorical_term(container):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=600), rng.integers(0, 3, 600)
    y = 2 * x + 3 * g + 0.1 * rng.normal(size=600)
    X = container([[value, ("07", "7", "b")[level]] for value, level in zip(x, g, strict=True)])
    model = BayesianRegressor(basis=Linear([0]) + Categorical(1)).fit(X, y)
    assert_allclose(model.predict(X), 2 * x + 3 * g, atol=0.05)


def test_a_search_over_a_terms_option_is_one_over_the_terms():
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (120, 1))
    y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 120)
    scales = [30.0, 0.7, 0.01]
    base = make_pipeline(BayesianRegressor(basis=RandomFourier(size=16), alpha=1.0))
    terms = [RandomFourier(size=16, lengthscale=scale) for scale in scales]
    nested = GridSearchCV(base, {"bayesianregressor__basis__lengthscale": scales}, cv=2).fit(X, y)
    whole = GridSearchCV(base, {"bayesianregressor__basis": terms}, cv=2).fit(X, y)
    assert_allclose(nested.cv_results_["mean_test_score"], whole.cv_results_["mean_test_score"])
    assert nested.best_estimator_[0].basis == terms[1]
    assert base[0].basis == RandomFourier(size=16)


def test_options_of_sums_and_products_go_by_place():
    basis = Linear(0) + Spline(1, size=6) * Categorical(2)
    model = BayesianRegressor(basis=basis)
    assert model.get_params()["basis__1__0__size"] == 6
    assert model.set_params(**model.get_params()).basis is basis
    model.set_params(basis__0=Polynomial(0), basis__0__degree=2, basis__1__0__size=8, beta=2.0)
    assert clone(model).basis == Polynomial(0, degree=2) + Spline(1, size=8) * Categorical(2)
    assert model.beta == 2.0
    assert model.set_params(basis__size=5, basis=Spline()).basis == Spline(size=5)


@pytest.mark.parametrize(
    ("basis", "option", "message"),
    [
        (None, "basis__size", "needs a basis"),
        (Spline(), "basis__sise", "no option 'sise'.*'size'"),
        (Spline(), "basis__size__0", "no option 'size__0'"),
        (Spline() + Linear(), "basis__size", "no option 'size'.*'0__size'"),
        (Spline() + Linear(), "basis__1__size", "no option 'size'"),
        (Spline(), "basis__size", "at least 4"),
    ],
)
def test_a_bad_option_is_refused(basis, option, message):
    with pytest.raises(ValueError, match=message):
        BayesianRegressor(basis=basis).set_params(**{option: 2})


def test_partial_fit_follows_the_parameters_as_they_are_now():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60) + 1
    changes = {"alpha": 50.0, "beta": 2.0, "fit_intercept": False}
    model = BayesianRegressor().partial_fit(X[:30], y[:30], sample_weight=3)
    model.set_params(**changes).partial_fit(X[30:], y[30:])
    whole = BayesianRegressor(**changes).fit(X, y, sample_weight=np.repeat([3, 1], 30))
    assert_allclose(model.predict(X, return_std=True), whole.predict(X, return_std=True))
    with pytest.raises(ValueError, match="basis has changed"):
        model.set_params(basis=Spline()).partial_fit(X, y)


def test_a_series_in_another_order_is_refused():
    X = pytest.importorskip("pandas").DataFrame({"x": np.arange(9.0)})
    with pytest.raises(ValueError, match="labels of X's in another order"):
        BayesianRegressor().fit(X, (X.x**2)[::-1])
